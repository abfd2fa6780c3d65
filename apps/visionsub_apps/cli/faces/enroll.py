"""`faces enroll` and `faces import`."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from visionsub.errors import InputError, ParameterError, UnavailableError
from visionsub_apps.cli import console
from visionsub_apps.cli.faces.camera_options import DEFAULT_CAMERA_ARGUMENTS, CameraArguments
from visionsub_apps.cli.faces.options import Cropped, GalleryFile, Model, NoWindow, open_gallery
from visionsub_apps.cli.options import DEFAULT_WORKER_ARGUMENTS, Json, WorkerArguments
from visionsub_apps.tasks.protocol import TaskCancelled

if TYPE_CHECKING:
    from visionsub.faces import EnrollmentReport, FaceModel, Gallery
    from visionsub.faces.enrollment import EnrollmentCandidate
    from visionsub_apps.tasks.faces.live_recognizer import FrameResult
    from visionsub_apps.tasks.faces.people_directory import PersonImages

Force = Annotated[
    bool,
    Parameter(help="Also add faces that do not match the person, or that match someone else."),
]


def enroll_person(
    name: str,
    /,
    *photos: Annotated[Path, Parameter(name="PHOTO")],
    face: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    camera: str | None = None,
    event: str | None = None,
    no_window: NoWindow = False,
    cropped: Cropped = False,
    force: Force = False,
    gallery: GalleryFile = None,
    model: Model = "builtin",
    json: Json = False,
    workers: WorkerArguments = DEFAULT_WORKER_ARGUMENTS,
    camera_arguments: CameraArguments = DEFAULT_CAMERA_ARGUMENTS,
) -> int:
    """Add a person, or more photos of them, to the gallery.

    Parameters
    ----------
    name
        Any text.
    photos
        Photos of the person, or directories of them. With none, the camera captures a few seconds.
    face
        Which face of one group photo to take, counted from the left; the first is 1.
    camera
        A camera number (by default 0), a stream URL or a video file, instead of photos.
    event
        The id of a visit in `faces events`, instead of photos. The visit gets the name too.
    """
    if event is not None and (photos or camera is not None):
        raise ParameterError("--event excludes photos and --camera; give one of them")
    if photos and camera is not None:
        raise ParameterError("give photos or --camera, not both")
    if face is not None and (len(photos) != 1 or photos[0].is_dir()):
        raise ParameterError(f"--face {face} selects a face of one photo; give exactly one file")
    if cropped and not photos:
        raise ParameterError("--cropped applies to photos; give some, or omit it")
    from visionsub.faces.names import check_name
    from visionsub.media.inputs import IMAGE_SUFFIXES, find_files

    if Path(name).suffix.lower() in IMAGE_SUFFIXES and os.path.lexists(name):
        raise ParameterError(f"{name} is a photo; give the person's name first")
    name = check_name(name)
    store = open_gallery(gallery, model)
    if event is not None:
        from visionsub.faces import enroll_visit

        return _print_report(enroll_visit(store, name, event, force=force), json)
    if not photos:
        report = _enroll_from_camera(
            store, name, camera or "0", camera_arguments, not no_window, force
        )
        return _print_report(report, json)
    paths: list[Path] = []
    for path in photos:
        paths += find_files(path, on_warning=console.print_warning) if path.is_dir() else [path]
    with closing(_extract_candidates(paths, cropped, store.model, workers, face)) as candidates:
        report = store.enroll_candidates(name, candidates, force=force)
    return _print_report(report, json)


def import_people(
    directory: Path,
    /,
    *,
    cropped: Cropped = False,
    force: Force = False,
    gallery: GalleryFile = None,
    model: Model = "builtin",
    json: Json = False,
    workers: WorkerArguments = DEFAULT_WORKER_ARGUMENTS,
) -> int:
    """Enroll everyone in a directory of people. Running it again adds only what is new.

    Parameters
    ----------
    directory
        Contains a directory of photos for each person (Ada/1.jpg), or one photo each (Ada.jpg).
        The directories may be nested (Family/Ada/1.jpg).
    """
    from visionsub_apps.tasks.faces.nested_people import split_nested_people
    from visionsub_apps.tasks.faces.people_directory import find_people

    store, people = open_gallery(gallery, model), find_people(directory, console.print_warning)
    valid_people = [person for person in people if _validate_name(person, json)]
    exit_code = int(len(valid_people) < len(people))
    paths = [path for person in valid_people for path in person.image_paths]
    with closing(_extract_candidates(paths, cropped, store.model, workers)) as candidates:
        named = split_nested_people(valid_people, candidates, store.model, console.print_warning)
        for report in store.enroll_people(named, force=force):
            exit_code |= _print_report(report, json)
        next(candidates, None)  # shuts the workers down without interrupting them
    return exit_code


def _validate_name(person: PersonImages, json: bool) -> bool:
    """Report an invalid name as an error of that input, so that the others are still imported."""
    from visionsub.faces.names import check_name
    from visionsub_apps.batch.jobs import JobOutcome
    from visionsub_apps.cli.batches import print_records

    try:
        check_name(person.name)
    except (InputError, ParameterError) as error:
        record = JobOutcome(person.source, error=f"{person.source}: {error}").to_dict()
        print_records([record], str, json=json)
        return False
    return True


def _extract_candidates(
    paths: Sequence[Path],
    cropped: bool,
    model: FaceModel,
    workers: WorkerArguments,
    face_number: int | None = None,
) -> Generator[EnrollmentCandidate]:
    """Extract faces in the batch runner. Only this process writes to the gallery."""
    from visionsub.faces.enrollment import EnrollmentCandidate
    from visionsub.media.outputs import OutputWriter
    from visionsub_apps.batch.jobs import Job
    from visionsub_apps.cli.batches import collect_outcomes
    from visionsub_apps.tasks.faces.extraction import ExtractionOptions, extract_image_faces

    jobs = [Job(path, OutputWriter(path, (path,))) for path in paths]
    options = ExtractionOptions(cropped=cropped, face_number=face_number, model=model)
    with closing(collect_outcomes(extract_image_faces, options, jobs, workers)) as outcomes:
        for outcome in outcomes:
            extracted = None if outcome.result is None else outcome.result.extracted
            yield EnrollmentCandidate(str(outcome.source), extracted, outcome.error)


def _enroll_from_camera(
    gallery: Gallery, name: str, source: str, arguments: CameraArguments, show: bool, force: bool
) -> EnrollmentReport:
    from visionsub_apps.gui.face_view import open_source_and_view
    from visionsub_apps.tasks.faces.watch import enroll_from_frames

    show = show and _has_display()
    with open_source_and_view(
        source,
        arguments.to_options(),
        show=show,
        key_help="Q cancel",
        needs_color=gallery.model.needs_color,
    ) as (
        frames,
        view,
    ):
        needs_instruction = frames.is_live

        def on_frame(result: FrameResult) -> None:
            nonlocal needs_instruction
            if needs_instruction:
                needs_instruction = False
                console.print_warning(
                    "look at the camera for a few seconds; turn your head a little"
                )
            if view is not None:
                view.show_result(result)

        try:
            return enroll_from_frames(gallery, name, frames, on_frame, force=force)
        except TaskCancelled:
            raise KeyboardInterrupt from None


def _has_display() -> bool:
    from visionsub_apps.gui.face_view import NO_DISPLAY_REMEDY
    from visionsub_apps.gui.window import require_display

    try:
        require_display(NO_DISPLAY_REMEDY)  # cached, so the window does not probe again
    except UnavailableError:
        return False
    return True


def _print_report(report: EnrollmentReport, json: bool) -> int:
    """Print the results, and return 1 if a file is unreadable or none was usable."""
    from visionsub.faces import EnrollmentOutcome

    for result in report.results if json else ():
        console.print_json(result.to_dict())
    skips = (item.error or f"skipped {item.source}: {item.reason}" for item in report.skipped)
    for message in dict.fromkeys(skips):  # a camera's samples share their source
        console.print_warning(message)
    outcomes = {result.outcome for result in report.results}
    is_doubted = not outcomes.isdisjoint(
        {EnrollmentOutcome.MISMATCH, EnrollmentOutcome.OTHER_PERSON}
    )
    force_hint = f"if the skipped faces are {report.name}'s, add --force"
    if outcomes.isdisjoint({EnrollmentOutcome.ADDED, EnrollmentOutcome.DUPLICATE}):
        hint = (
            force_hint
            if is_doubted
            else "give a photo that shows their face alone, or select one with --face"
        )
        console.print_warning(f"nothing was added for {report.name}; {hint}")
        return 1
    if is_doubted:
        console.print_warning(force_hint)
    if not json:
        total = console.format_count(len(report.results), "photo")
        console.print_text(f"{report.name}: added {report.added} of {total}")
    return int(EnrollmentOutcome.UNREADABLE in outcomes)
