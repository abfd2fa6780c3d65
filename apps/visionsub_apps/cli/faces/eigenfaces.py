"""`faces eigenfaces`."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from visionsub.errors import InputError
from visionsub_apps.cli import console
from visionsub_apps.cli.faces.options import Cropped, Model
from visionsub_apps.cli.options import (
    DEFAULT_OUTPUT_DIRECTORY,
    DEFAULT_WORKER_ARGUMENTS,
    Json,
    Output,
    Show,
    WorkerArguments,
)

if TYPE_CHECKING:
    from visionsub.arrays import ImageArray
    from visionsub_apps.batch.jobs import JobOutcome, Record
    from visionsub_apps.tasks.faces.eigenfaces import LargestFaceResult


def fit_face_space(
    directory: Path,
    /,
    *,
    components: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 100,
    cropped: Cropped = False,
    model: Model = "builtin",
    show: Show = False,
    output: Output = DEFAULT_OUTPUT_DIRECTORY,
    json: Json = False,
    workers: WorkerArguments = DEFAULT_WORKER_ARGUMENTS,
) -> int:
    """Fit a face space to photos, and draw its mean face, eigenfaces and reconstructions.

    With --show, a slider for each eigenface changes a face interactively.

    Parameters
    ----------
    directory
        Photos, searched recursively. Each gives its largest face, labeled by its directory.
    components
        The maximum number of eigenfaces.
    """
    from visionsub.faces.models.loading import load_uncalibrated_model
    from visionsub.media.inputs import list_directory
    from visionsub_apps.batch.jobs import JobOutcome
    from visionsub_apps.batch.planning import create_collection_writer, plan_jobs
    from visionsub_apps.cli.batches import collect_outcomes, print_records
    from visionsub_apps.gui.eigenface_sliders import show_eigenface_sliders
    from visionsub_apps.gui.window import require_display
    from visionsub_apps.tasks.faces import eigenfaces as tasks

    if show:
        require_display()
    list_directory(directory)  # rejects a path that is not a readable directory
    jobs = plan_jobs([directory], output, on_warning=console.print_warning)
    jobs = [job for job in jobs if not job.source.name.endswith(tasks.SHEET_SUFFIX)]
    options = tasks.EigenfacesOptions(
        max_component_count=components, cropped=cropped, model=load_uncalibrated_model(model)
    )
    with closing(collect_outcomes(tasks.crop_largest_face, options, jobs, workers)) as outcomes:
        crops, has_failed = _collect_crops(outcomes)
    if len(crops) < 2:
        raise InputError(
            f"{directory} has {console.format_count(len(crops), 'face')}, and a face space needs "
            "two or more; if its images are pre-cropped faces, add --cropped"
        )
    stem = output / (directory.resolve().name or "input")
    result = tasks.fit_eigenfaces(options, crops, create_collection_writer(stem, [directory], jobs))
    print_records([JobOutcome(directory, result).to_dict()], _format_summary, json=json)
    if show:
        show_eigenface_sliders(result.eigenfaces, list(crops.values()))
    return int(has_failed)


def _collect_crops(
    outcomes: Iterable[JobOutcome[LargestFaceResult]],
) -> tuple[dict[Path, ImageArray], bool]:
    """Return the crop of each image that has a face, and whether any image was unreadable."""
    crops, has_failed = {}, False
    for outcome in outcomes:
        has_failed |= outcome.error is not None
        if outcome.result is None or outcome.result.crop is None:
            console.print_warning(outcome.error or f"skipped {outcome.source}: no face was found")
        else:
            crops[outcome.source] = outcome.result.crop
    return crops, has_failed


def _format_summary(record: Record) -> str:
    ratios = record["explained_variance_ratio"]
    component_count = console.format_count(len(ratios), "eigenface")
    return f"{record['pictures']:,} faces, {sum(ratios):.0%} of their variance in {component_count}"
