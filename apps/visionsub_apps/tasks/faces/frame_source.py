"""One interface to the frames of a camera, a stream, a video file or a directory."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from visionsub.media.camera import Camera, CameraStatus, is_live_source
from visionsub.media.image_ops import Size
from visionsub.media.prefetch import prefetch_items
from visionsub.media.video import Frame, Video
from visionsub.media.video_decoder import DEFAULT_FPS


@dataclass(frozen=True)
class CameraOptions:
    """The parameters of `Camera` that apply to a live source."""

    reconnect_timeout: float | None = None
    size: Size | None = None
    ca_file: Path | None = None
    on_status: Callable[[CameraStatus], None] = lambda _: None
    on_wait: Callable[[], None] = lambda: None  # called repeatedly while no frame arrives


DEFAULT_CAMERA_OPTIONS = CameraOptions()


@dataclass(frozen=True)
class FrameSource:
    """An open source. A live one yields its latest frame, and a file yields every frame."""

    name: str  # without credentials, so it is safe to print
    frames: Iterator[Frame]
    is_live: bool
    fps: float = DEFAULT_FPS  # nominal; the timestamps of the frames are exact
    expected_frame_count: int | None = None
    warnings: tuple[str, ...] = ()
    start_time: datetime | None = None  # of a file

    def get_wall_time(self, frame: Frame) -> datetime | None:
        """Return when `frame` of a file was captured; None for a live source."""
        return self.start_time and self.start_time + timedelta(seconds=frame.time)


@contextmanager
def open_frame_source(
    source: str,
    camera_options: CameraOptions = DEFAULT_CAMERA_OPTIONS,
    *,
    needs_color: bool = True,
    on_wait: Callable[[float], None] = lambda _: None,
) -> Iterator[FrameSource]:
    """Open a camera number, a stream URL, a video file or a directory of frames.

    Without `needs_color`, a file is decoded as grayscale, which is faster. While a live source
    stalls, `on_wait` is called with the seconds since its last frame.
    """

    def handle_wait(duration_s: float) -> None:
        camera_options.on_wait()
        on_wait(duration_s)

    if is_live_source(source):
        with Camera(
            source,
            handle_wait,
            on_status=camera_options.on_status,
            reconnect_timeout=camera_options.reconnect_timeout,
            size=camera_options.size,
            ca_file=camera_options.ca_file,
        ) as camera:
            yield FrameSource(camera.name, iter(camera), is_live=True)
    else:
        video = Video(source, grey=not needs_color)
        with closing(prefetch_items(video)) as frames:
            yield FrameSource(
                source,
                frames,
                False,
                video.fps,
                video.expected_frame_count,
                video.warnings,
                video.creation_time or datetime.now().astimezone(),
            )
