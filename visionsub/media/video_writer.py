"""Writing H.264 video that browsers can play: atomically, or as a crash-safe recording."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, Self

import av
import cv2

from visionsub.arrays import ImageArray
from visionsub.errors import InputError, ParameterError
from visionsub.media.frame_converter import MATRIX_BT601
from visionsub.media.image_ops import Size, convert_to_pixels, get_image_size
from visionsub.media.letterbox import letterbox_image
from visionsub.media.outputs import (
    PRIVATE_FILE_MODE,
    convert_write_errors,
    make_write_error,
    write_atomically,
)
from visionsub.media.video_decoder import DEFAULT_FPS

CLOCK_RATE_HZ = 90_000  # the MPEG clock, which represents every common frame rate exactly
TIME_BASE = Fraction(1, CLOCK_RATE_HZ)
MAX_FRAME_DURATION_S = 3600  # MP4 stores a duration in 31 bits, which is 6.6 hours at this clock
MAX_SIDE_PX = 16_384  # of libx264
ENCODER_OPTIONS = {"preset": "superfast", "crf": "22", "bf": "0"}
DRAFT_ENCODER_OPTIONS = {"preset": "ultrafast", "qp": "25", "deblock": "0,0"}  # no rate control
SUBPIXEL_MOTION_OPTIONS = {"x264-params": "subme=1"}  # two thirds of the size; 50 MB more at 4K
MAX_SMALL_FRAME_PIXELS = 2560 * 1440  # larger frames are encoded for low memory
MUXER_OPTIONS = {"movflags": "+faststart"}
# Self-contained fragments of one second, which closing the file turns into a regular MP4.
RECORDING_MUXER_OPTIONS = {
    "movflags": "+hybrid_fragmented",
    "frag_duration": "1000000",
    "flush_packets": "1",
}
SYNC_INTERVAL_S = 1.0  # of a recording; the kernel alone would buffer half a minute
RECORDING_THREAD_COUNT = 2  # each encoder thread holds one frame that a crash would lose


class VideoWriter:
    """A context manager that writes an MP4 file.

    The file is finalized when the `with` block exits, also by an exception such as
    `KeyboardInterrupt`. No file is created if no frame was written.

    Parameters
    ----------
    path : str or path-like
        The output file. Unless `recording` is set, it is replaced atomically if it exists.
    fps : float
        Nominal frame rate.
    private : bool
        Whether only the user may read a new file.
    recording : bool
        Write frames that cannot be produced again. The file is written in place, so all but about
        its last second survives a crash, a power failure or a full disk. An existing file is never
        replaced: the name gets the first free number, as in `door~2.mp4`.
    draft : bool
        Encode in about half the time, to a larger file of about the same quality.

    Attributes
    ----------
    path : Path
        The output file. That of a recording is final after the first frame.
    frame_count : int
        Number of frames written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fps: float = DEFAULT_FPS,
        *,
        private: bool = False,
        recording: bool = False,
        draft: bool = False,
    ) -> None:
        if not fps > 0:
            raise ParameterError(f"fps={fps} must be positive")
        self.path, self.fps = Path(path), fps
        self.frame_count = 0
        self._private, self._is_recording, self._is_draft = private, recording, draft
        self._stream: av.VideoStream | None = None
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._stream is not None:
            self._encode_frame(None)  # flushes the encoder
            self._stream = None
            self._exit_stack.close()

    def write(self, pixels: ImageArray, time: float | None = None) -> None:
        """Append a frame.

        Parameters
        ----------
        pixels : ndarray of shape (height, width) or (height, width, 3)
            Grayscale or RGB. The first frame sets the size, and later ones are letterboxed to it.
            An odd side is padded by one pixel, as H.264 requires.
        time : float, optional
            Timestamp in seconds, stored relative to the first. Defaults to `frame_count / fps`.
            A gap of more than an hour is shortened to one hour.

        Raises
        ------
        InputError
            If a side of the first frame exceeds 16,384 pixels.
        OutputError
            If the file cannot be written.
        """
        rgb = convert_to_pixels(pixels, grey=False)
        time = self.frame_count / self.fps if time is None else time
        if self.frame_count == 0:
            self._size, self._start_time, self._pts = get_image_size(rgb), time, -1
            self._open_stream(self._size)
        frame = _convert_to_yuv_frame(letterbox_image(rgb, self._size))
        frame.pts, frame.time_base = self._advance_pts(time), TIME_BASE
        self._encode_frame(frame)
        self.frame_count += 1

    def _advance_pts(self, time: float) -> int:
        gap_s = time - self._start_time - self._pts / CLOCK_RATE_HZ
        self._start_time += max(0, gap_s - MAX_FRAME_DURATION_S)
        self._pts = max(self._pts + 1, round((time - self._start_time) * CLOCK_RATE_HZ))
        return self._pts

    def _open_stream(self, size: Size) -> None:
        if max(size) > MAX_SIDE_PX:
            raise InputError(
                f"frames of {size[0]} × {size[1]} pixels cannot be written as H.264, whose limit "
                f"is {MAX_SIDE_PX:,} pixels a side; downscale the input"
            )
        with ExitStack() as stack:
            if self._is_recording:
                path = self.path = _create_numbered_file(self.path, self._private)
                stack.enter_context(_sync_periodically(path))
            else:
                path = stack.enter_context(write_atomically(self.path, private=self._private))
            self._container = stack.enter_context(self._open_container(path))
            rate = Fraction(self.fps).limit_denominator(1001)
            is_large = size[0] * size[1] > MAX_SMALL_FRAME_PIXELS
            options = _select_encoder_options(self._is_draft, is_large)
            stream = self._container.add_stream("libx264", rate, options=options)
            assert isinstance(stream, av.VideoStream)
            stream.cctx.width, stream.cctx.height = (side + side % 2 for side in size)
            stream.cctx.time_base = TIME_BASE
            stream.cctx.colorspace = MATRIX_BT601  # of OpenCV's conversion
            # Frame threads encode concurrently with the caller, but each holds 100 MB at 4K.
            stream.cctx.thread_type = "SLICE" if is_large else "FRAME"
            if self._is_recording:
                stream.cctx.thread_count = RECORDING_THREAD_COUNT
            self._stream, self._exit_stack = stream, stack.pop_all()

    @contextmanager
    def _open_container(self, path: Path) -> Iterator[av.container.OutputContainer]:
        options = RECORDING_MUXER_OPTIONS if self._is_recording else MUXER_OPTIONS
        with convert_write_errors(self.path):
            container = av.open(f"file:{path.absolute()}", "w", "mp4", options=options)
            try:
                yield container
                container.close()
            finally:
                with suppress(av.FFmpegError):  # a failed write fails again in the trailer
                    container.close()

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        assert self._stream is not None
        try:
            for packet in self._stream.encode(frame):
                # The muxer derives durations from timestamps, except for the last frame.
                packet.duration = round(1 / (self.fps * float(packet.time_base)))
                self._container.mux(packet)
        except av.FFmpegError as error:
            self._stream = None
            with self._exit_stack:  # deletes a temporary file, and keeps a recording
                raise make_write_error(self.path, error) from error


def _select_encoder_options(is_draft: bool, is_large: bool) -> dict[str, str]:
    if not is_draft:
        return ENCODER_OPTIONS
    return DRAFT_ENCODER_OPTIONS if is_large else DRAFT_ENCODER_OPTIONS | SUBPIXEL_MOTION_OPTIONS


def _create_numbered_file(path: Path, private: bool) -> Path:
    """Create `path`, or else the first of `name~2`, `name~3`, ... that does not exist."""
    candidate, numbers = path, count(2)
    with convert_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(FileExistsError):
                candidate.touch(PRIVATE_FILE_MODE if private else 0o666, exist_ok=False)
                return candidate
            candidate = path.with_stem(f"{path.stem}~{next(numbers)}")


@contextmanager
def _sync_periodically(path: Path) -> Iterator[None]:
    """Flush `path` to the disk during and after the block, on a thread, as an SD card may stall."""
    stopped = threading.Event()

    def sync_until_stopped() -> None:
        with suppress(OSError):  # the next write reports it
            while not stopped.wait(SYNC_INTERVAL_S):
                os.fsync(file.fileno())

    with convert_write_errors(path), path.open("r+b") as file:  # Windows requires write access
        thread = threading.Thread(target=sync_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
        os.fsync(file.fileno())


def _convert_to_yuv_frame(rgb: ImageArray) -> av.VideoFrame:
    height, width = rgb.shape[:2]
    padded: Any = rgb
    if height % 2 or width % 2:
        padded = cv2.copyMakeBorder(rgb, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    planes: Any = cv2.cvtColor(padded, cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
