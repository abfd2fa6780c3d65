"""Converting a path, a `Video` or an iterable of images to a stream of working frames."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, takewhile
from numbers import Real

import numpy as np

from visionsub.errors import CutOffError, InputError, ParameterError
from visionsub.media.image_ops import Size, compute_fitted_size, resize_image
from visionsub.media.photo import ImageSource, read_photo
from visionsub.media.video import Frame, Video, YCbCrFrame
from visionsub.media.video_decoder import DEFAULT_FPS
from visionsub.motion.shots.camera import split_into_runs
from visionsub.motion.working_frame import (
    MASK_SIDE_PX,
    TRACKING_SIDE_PX,
    WorkingFrame,
    is_span_reached,
)

THUMBNAIL_STEP_PX = 4
CAMERA_TEST_S = 0.75  # at the start of a video; it holds two probes of the camera test

type VideoSource = str | os.PathLike[str] | Video | Iterable[ImageSource | Frame]


@dataclass(frozen=True, eq=False)
class FrameSource:
    """A one-pass stream of frames."""

    frames: Iterator[WorkingFrame]
    size: Size  # the full size
    name: str  # for error messages
    has_time_range: bool = False

    @property
    def mask_size(self) -> Size:
        return compute_fitted_size(self.size, MASK_SIDE_PX)


def open_frame_source(
    video: VideoSource,
    *,
    fps: float | None = None,
    start: float | None = None,
    end: float | None = None,
) -> FrameSource:
    """Validate `video` and open it. `segment_video` describes the parameters."""
    if fps is not None and not (isinstance(fps, Real) and 0 < fps < math.inf):
        raise ParameterError(f"fps={fps!r} must be a positive, finite number")
    start, end = _validate_time_range(start, end)
    if fps is not None and isinstance(video, str | os.PathLike | Video):
        raise ParameterError(f"fps={fps} applies only to an iterable of images; omit it for a file")
    if isinstance(video, str | os.PathLike):
        return _open_video(Video(video, start=start, end=end))  # which seeks to `start`
    source = _open_video(video) if isinstance(video, Video) else _open_images(video, fps)
    if start == 0 and end == math.inf:
        return source
    frames = dropwhile(lambda frame: frame.time < start, source.frames)
    frames_in_range = takewhile(lambda frame: frame.time < end, frames)
    return replace(source, frames=frames_in_range, has_time_range=True)


def _validate_time_range(start: float | None, end: float | None) -> tuple[float, float]:
    start, end = 0.0 if start is None else start, math.inf if end is None else end
    if not (isinstance(start, Real) and isinstance(end, Real) and 0 <= start < end):
        raise ParameterError(
            f"start={start!r} and end={end!r} must satisfy 0 <= start < end (seconds)"
        )
    return start, end


def _open_video(video: Video) -> FrameSource:
    has_time_range = video.start > 0 or video.end < math.inf
    return FrameSource(_decode_video(video), video.size, str(video.path), has_time_range)


def _decode_video(video: Video) -> Iterator[WorkingFrame]:
    """Decode to RGB, as for arrays, unless the video is downscaled and starts with a fixed camera.

    Scaling to RGB costs little beside dense tracking, but as much as the fixed-camera analysis.
    """
    tracking_size = compute_fitted_size(video.size, TRACKING_SIDE_PX)
    mask_size = compute_fitted_size(video.size, MASK_SIDE_PX)
    if tracking_size != video.size:
        with closing(video.read_ycbcr_frames(tracking_size, mask_size)) as decoded:
            frames = map(_make_working_frame, decoded)
            if first_frames := _read_fixed_start(frames):
                yield from chain(first_frames, frames)
                return
    for frame in video.read_frames(tracking_size):
        yield _make_working_frame(YCbCrFrame.from_rgb(frame, mask_size))


def _read_fixed_start(frames: Iterator[WorkingFrame]) -> list[WorkingFrame]:
    """Return the first `CAMERA_TEST_S` of `frames` if the camera is fixed in them, or else none."""
    first_frames: list[WorkingFrame] = []
    with suppress(CutOffError):  # the second pass raises it again
        for frame in frames:
            first_frames.append(frame)
            duration_s = frame.time - first_frames[0].time
            if is_span_reached(len(first_frames), duration_s, CAMERA_TEST_S, 2):
                camera, _ = next(split_into_runs(first_frames))
                return first_frames if camera == "fixed" else []
    return []


def _open_images(images: Iterable[ImageSource | Frame], fps: float | None) -> FrameSource:
    if not isinstance(images, Iterable) or isinstance(images, bytes) or hasattr(images, "read"):
        raise InputError(
            "the video must be a path, a Video or an iterable of images, "
            f"not {type(images).__name__}"
        )
    if isinstance(images, np.ndarray) and _is_single_image(images.shape):
        raise InputError(
            f"the video array has shape {images.shape}, which is a single image; "
            "give (n_frames, height, width) or (n_frames, height, width, 3)"
        )
    decoded = (_read_frame(image, index, fps or DEFAULT_FPS) for index, image in enumerate(images))
    if (first := next(decoded, None)) is None:
        raise InputError("the frame sequence is empty; an iterator can be consumed only once")
    size = first[1]
    frames = (
        _make_working_frame(YCbCrFrame.from_rgb(frame, compute_fitted_size(size, MASK_SIDE_PX)))
        for frame in _check_sequence(chain([first], decoded), size)
    )
    return FrameSource(frames, size, "the frame sequence")


def _make_working_frame(frame: YCbCrFrame) -> WorkingFrame:
    gray, planes = frame
    height, width = (max(1, length // THUMBNAIL_STEP_PX) for length in planes.shape[1:])
    whole_cells = planes[0, : THUMBNAIL_STEP_PX * height, : THUMBNAIL_STEP_PX * width]
    thumbnail = resize_image(whole_cells, (width, height))  # fast, as the factor is an integer
    return WorkingFrame(gray.index, gray.time, gray.pixels, planes, thumbnail)


def _is_single_image(shape: tuple[int, ...]) -> bool:
    return len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4)


def _read_frame(image: ImageSource | Frame, index: int, fps: float) -> tuple[Frame, Size]:
    """Return the frame at the tracking size, and its full size. A `Frame` keeps its timing."""
    time = index / fps
    if isinstance(image, Frame):
        index, time, image = image.index, image.time, image.pixels
    try:
        photo = read_photo(image, max_side=TRACKING_SIDE_PX)
    except InputError as error:
        raise InputError(f"frame {index}: {error}") from error
    return Frame(index, time, photo.pixels), photo.size


def _check_sequence(frames: Iterable[tuple[Frame, Size]], expected_size: Size) -> Iterator[Frame]:
    previous = None
    for frame, size in frames:
        if size != expected_size:
            raise InputError(
                f"frame {frame.index} has size {size}, but the first frame has size "
                f"{expected_size}; resize the frames to one size"
            )
        if previous is not None and (frame.index <= previous.index or frame.time <= previous.time):
            raise InputError(
                f"frame {frame.index} at {frame.time:g} s follows frame {previous.index} at "
                f"{previous.time:g} s; give frames in increasing order, or only their pixels"
            )
        previous = frame
        yield frame
