"""`faces cluster`."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from visionsub_apps.cli import console
from visionsub_apps.cli.faces.options import Cropped, MinSize, Model, open_model
from visionsub_apps.cli.options import (
    DEFAULT_OUTPUT_DIRECTORY,
    DEFAULT_WORKER_ARGUMENTS,
    Inputs,
    Json,
    Output,
    Resume,
    WorkerArguments,
    parse_save,
)

if TYPE_CHECKING:
    from visionsub.faces.index import IndexedPhoto
    from visionsub_apps.tasks.faces.clustering import ClusterResult

MAX_LISTED_GROUP_COUNT = 20  # in the summary

People = Annotated[
    int | None,
    Parameter(
        help="The number of people, including bystanders. By default it is estimated.",
        validator=validators.Number(gte=1),
    ),
]
CalibrationGallery = Annotated[
    Path | None, Parameter(help="The gallery file that holds the calibration of --model.")
]
Save = Annotated[
    str,
    Parameter(
        help="sheets, for a contact sheet of each group; crops, for a directory of each group "
        "to rename and import; or none."
    ),
]


def cluster_faces(
    inputs: Inputs,
    /,
    *,
    people: People = None,
    cropped: Cropped = False,
    min_size: MinSize = None,
    model: Model = "builtin",
    gallery: CalibrationGallery = None,
    save: Save = "sheets",
    output: Output = DEFAULT_OUTPUT_DIRECTORY,
    json: Json = False,
    resume: Resume = False,
    workers: WorkerArguments = DEFAULT_WORKER_ARGUMENTS,
) -> int:
    """Group the faces in photos by person, and write a contact sheet for each group."""
    from visionsub.faces.index import FaceIndex
    from visionsub.media.output_ledger import hash_paths
    from visionsub_apps.batch.jobs import JobOutcome
    from visionsub_apps.batch.planning import create_collection_writer, plan_jobs
    from visionsub_apps.cli.batches import print_records
    from visionsub_apps.cli.faces.indexing import load_indexed_photos
    from visionsub_apps.tasks.faces.clustering import ClusterOptions, cluster_images

    kinds = parse_save(save, ("sheets", "crops"))
    if not (jobs := plan_jobs(inputs, output, on_warning=console.print_warning)):
        return 1
    writer = create_collection_writer(output / "group", inputs, jobs)
    if kinds:
        writer.check_writable()
    face_model = open_model(model, gallery)
    options = ClusterOptions(
        people=people,
        cropped=cropped,
        save_sheets="sheets" in kinds,
        save_crops="crops" in kinds,
        model=face_model,
    )
    checkpoint_name = f"cluster-{hash_paths(*inputs).hex()}"
    checkpoint = FaceIndex(
        model=face_model, cropped=cropped, min_size=min_size, name=checkpoint_name
    )
    if not resume:
        checkpoint.delete_file()
    errors: list[str | None] = []
    with (
        console.show_progress("Saving") as on_progress,
        closing(load_indexed_photos(checkpoint, jobs, workers)) as photos,
    ):
        result = cluster_images(options, _select_readable(photos, errors), writer, on_progress)
    checkpoint.delete_file()

    group_sizes = Counter(group for image in result.images for _, group in image.faces)
    if people is not None and people > group_sizes.total():
        face_count = console.format_count(group_sizes.total(), "face")
        console.print_warning(f"--people is {people}, but the photos contain only {face_count}")
    if not json:
        _print_summary(result, group_sizes)
        if result.crop_directories:
            command = f"visionsub faces import {shlex.quote(str(output))}"
            console.print_text(f"Rename a group's directory to the person's name, then: {command}")
    images = iter(result.images)
    records = (
        JobOutcome(job.source, None if error else next(images), error).to_dict()
        for job, error in zip(jobs, errors, strict=True)
        if json or error
    )
    return print_records(records, str, json=json)


def _select_readable(
    photos: Iterable[IndexedPhoto], errors: list[str | None]
) -> Iterator[IndexedPhoto]:
    """Yield each readable photo, and append every photo's `error` to `errors`."""
    for photo in photos:
        errors.append(photo.error)
        if photo.error is None:
            yield photo


def _print_summary(result: ClusterResult, sizes: Counter[int]) -> None:
    def print_line(text: str, group: int) -> None:
        paths = result.sheet_paths.get(group), result.crop_directories.get(group)
        files = ", ".join(str(path) for path in paths if path)
        console.print_text(f"{text} → {files}" if files else text)

    faces = console.format_count(sizes.total(), "face")
    photos = console.format_count(len(result.images), "photo")
    console.print_text(f"{faces} in {photos}: {console.format_count(len(sizes), 'group')}")
    listed = [group for group in sorted(sizes)[:MAX_LISTED_GROUP_COUNT] if sizes[group] > 1]
    for group in listed:
        print_line(f"group {group}: {sizes[group]:,} faces", group)
    singletons = [group for group in sorted(sizes) if sizes[group] == 1]
    if unlisted_count := len(sizes) - len(listed) - len(singletons):
        console.print_text(f"and {console.format_count(unlisted_count, 'smaller group')}")
    if singletons:
        print_line(f"{console.format_count(len(singletons), 'face')} with no match", singletons[0])
