"""`faces watch`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from visionsub_apps.cli import console
from visionsub_apps.cli.faces.camera_options import DEFAULT_CAMERA_ARGUMENTS, CameraArguments
from visionsub_apps.cli.faces.events import (
    DEFAULT_EVENT_ARGUMENTS,
    EventArguments,
    open_event_recorder,
)
from visionsub_apps.cli.faces.options import (
    DEFAULT_STRANGER_RATE,
    EMPTY_GALLERY_WARNING,
    GalleryFile,
    MinSize,
    Model,
    NoWindow,
    StrangerRate,
    open_gallery,
)
from visionsub_apps.cli.options import Json
from visionsub_apps.tasks.protocol import Progress, TaskCancelled

if TYPE_CHECKING:
    from visionsub_apps.gui.face_view import FaceView
    from visionsub_apps.tasks.faces.live_recognizer import FrameResult, LiveRecognizer

MAX_REMEMBERED_TRACK_COUNT = 1000  # bounds the memory of a run that lasts for weeks


def watch_source(
    source: Annotated[str, Parameter(env_var="VISIONSUB_CAMERA")] = "0",
    /,
    *,
    no_window: NoWindow = False,
    record: Path | None = None,
    json: Json = False,
    gallery: GalleryFile = None,
    model: Model = "builtin",
    stranger_rate: StrangerRate = DEFAULT_STRANGER_RATE,
    min_size: MinSize = None,
    event_arguments: EventArguments = DEFAULT_EVENT_ARGUMENTS,
    camera: CameraArguments = DEFAULT_CAMERA_ARGUMENTS,
) -> None:
    """Identify the faces on a camera or in a video. In the window, E enrolls a face and Q quits.

    Parameters
    ----------
    source
        A camera number or /dev path, a stream or snapshot URL, a video file or a directory of
        frames. The environment variable keeps a password out of the process list.
    record
        Write the frames, with boxes and names, to this MP4 file. If it exists, the new one is
        numbered: door~2.mp4.
    """
    from visionsub.media.video_writer import VideoWriter
    from visionsub_apps.gui.face_view import open_source_and_view
    from visionsub_apps.tasks.faces.live_recognizer import LiveRecognizer
    from visionsub_apps.tasks.faces.watch import check_record_path, connect_recorder, watch_frames

    store = open_gallery(gallery, model)
    if record is not None:
        check_record_path(record, [Path(source), store.path])
    recognizer, camera_options = LiveRecognizer(store, stranger_rate, min_size), camera.to_options()
    printer = ResultPrinter(json, prints_faces=not event_arguments.events)
    with ExitStack() as stack, suppress(TaskCancelled):
        if recorder := stack.enter_context(open_event_recorder(store, event_arguments, json)):
            camera_options = connect_recorder(camera_options, recorder)
        frames, view = stack.enter_context(
            open_source_and_view(
                source,
                camera_options,
                show=not no_window,
                key_help="E enroll  ·  Q quit",
                needs_color=bool(record or recorder) or store.model.needs_color,
            )
        )
        for warning in frames.warnings:
            console.print_warning(warning)
        writer = VideoWriter(record, frames.fps, private=True, recording=True) if record else None
        total = frames.expected_frame_count
        update_bar = stack.enter_context(console.show_progress(frames.name, total))
        results = watch_frames(recognizer, frames, writer, recorder)
        for result in stack.enter_context(closing(results)):
            if writer and writer.path != record and printer.frame_count == 0:
                console.print_warning(f"{record} exists, so this recording is {writer.path}")
            printer.print_result(result)
            if view is not None:
                _update_view(view, result, recognizer)
            update_bar(Progress(printer.frame_count, total))
    if writer and printer.frame_count and not json:
        frame_count = console.format_count(printer.frame_count, "frame")
        console.print_text(f"Recorded {frame_count} → {writer.path}")


class ResultPrinter:
    """Prints a JSON record for each frame, or a line for each new track and change of name."""

    def __init__(self, json: bool, *, prints_faces: bool = True) -> None:
        self.frame_count = 0
        self._json, self._prints_faces = json, prints_faces
        self._names_by_track: dict[int, str] = {}

    def print_result(self, result: FrameResult) -> None:
        if self.frame_count == 0 and result.is_gallery_empty:
            console.print_warning(EMPTY_GALLERY_WARNING)
        self.frame_count += 1
        if not self._prints_faces:
            return
        if self._json:
            console.print_json(result.to_dict())
            return
        for face in result.faces:
            if face.is_pending:
                continue
            if self._names_by_track.get(face.track) != (name := face.name or "unknown"):
                self._names_by_track[face.track] = name
                console.print_text(f"{result.frame.time:8.1f} s  track {face.track}: {name}")
        if len(self._names_by_track) > MAX_REMEMBERED_TRACK_COUNT:
            self._names_by_track = dict(
                list(self._names_by_track.items())[-MAX_REMEMBERED_TRACK_COUNT // 2 :]
            )


def _update_view(view: FaceView, result: FrameResult, recognizer: LiveRecognizer) -> None:
    """Show a frame, and handle the E key."""
    if (completion := result.completed_enrollment) is not None:
        has_samples = completion.sample_count > 0
        notice = f"Enrolled {completion.name}" if has_samples else "Nobody enrolled: no clear face"
        if completion.skip_reason:
            notice = f"Capture skipped: {completion.skip_reason}"
        console.print_warning(notice)
        view.set_notice(notice, result.frame.time)
    if view.show_result(result) in ("e", "E"):
        if name := view.prompt_for_name():
            recognizer.start_enrollment(_match_enrolled_name(name, recognizer.names))
        else:
            recognizer.cancel_enrollment()


def _match_enrolled_name(typed_name: str, names: Sequence[str]) -> str:
    """The window cannot read case, so a typed "Mcleod" means an enrolled "McLeod"."""
    return next((name for name in names if name.casefold() == typed_name.casefold()), typed_name)
