"""The frame loops of `faces watch` and of `faces enroll` from a camera."""

from collections.abc import Callable, Generator, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from visionsub.errors import InputError, ParameterError
from visionsub.faces import (
    EnrollmentReport,
    EnrollmentSession,
    EventRecorder,
    FaceTracker,
    Gallery,
    draw_faces,
)
from visionsub.media.camera import CameraStatus
from visionsub.media.video_writer import VideoWriter
from visionsub_apps.tasks.faces.frame_source import CameraOptions, FrameSource
from visionsub_apps.tasks.faces.live_recognizer import (
    EnrollmentProgress,
    FrameResult,
    LiveRecognizer,
)
from visionsub_apps.tasks.interrupts import defer_interrupts

RECORDING_SUFFIXES = (".mp4", ".m4v", ".mov")


def watch_frames(
    recognizer: LiveRecognizer,
    source: FrameSource,
    writer: VideoWriter | None = None,
    recorder: EventRecorder | None = None,
) -> Generator[FrameResult]:
    """Yield the result of each frame of `source`, until it ends or the generator is closed.

    With `writer`, each frame is written, with its boxes and names, before it is yielded. With
    `recorder`, it also advances the visits.
    Between frames, the caller may call `recognizer.start_enrollment`.
    """
    with writer or nullcontext():
        for frame in source.frames:
            result = recognizer.process_frame(frame)
            if writer:
                with defer_interrupts():
                    writer.write(draw_faces(frame.pixels, result.faces), frame.time)
            if recorder:
                with defer_interrupts():
                    recorder.process_frame(frame, result.faces, source.get_wall_time(frame))
            yield result


def connect_recorder(options: CameraOptions, recorder: EventRecorder) -> CameraOptions:
    """Return `options` with callbacks that keep `recorder` running during an outage."""

    def handle_status(status: CameraStatus) -> None:
        options.on_status(status)
        with defer_interrupts():
            recorder.set_online(status.is_online)

    return replace(options, on_status=handle_status, on_wait=recorder.prune_visits)


def check_record_path(record_path: Path, protected_paths: Iterable[Path]) -> None:
    """Raise `ParameterError` unless `record_path` is an MP4 other than the `protected_paths`."""
    if record_path.suffix.lower() not in RECORDING_SUFFIXES or record_path.is_dir():
        raise ParameterError(
            f"--record writes an MP4 file, not {record_path}; end its name in .mp4"
        )
    for path in protected_paths:
        with suppress(OSError):
            if record_path.samefile(path):
                raise ParameterError(f"--record would overwrite {path}; choose another name")


def enroll_from_frames(
    gallery: Gallery,
    name: str,
    source: FrameSource,
    on_frame: Callable[[FrameResult], None] = lambda _: None,
    *,
    force: bool = False,
) -> EnrollmentReport:
    """Run one enrollment session on `source`, and report each of its samples."""
    tracker, session = FaceTracker(gallery.roster()), EnrollmentSession(gallery.model)
    for frame in source.frames:
        faces = tracker.update(frame.pixels, frame.time)
        session.add_frame(faces, frame.time)
        progress = EnrollmentProgress(session.track, session.progress)
        on_frame(FrameResult(frame, faces, not tracker.roster.names, progress))
        if session.is_finished and (session.progress or source.is_live):  # a file needs no timeout
            break
    if not (samples := session.select_samples()):
        raise InputError(
            f"{source.name} showed no single clear face; "
            "face the camera alone, close and in good light"
        )
    return gallery.enroll_samples(name, samples, source.name, force=force)
