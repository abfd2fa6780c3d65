"""Reading video files and directories of numbered frames."""

import math
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray, ImageArray
from visionsub.errors import InputError, ParameterError
from visionsub.media.frame_converter import is_frame_unchanged
from visionsub.media.frame_directory import FrameDirectory
from visionsub.media.image_ops import (
    Size,
    compute_fitted_size,
    rescale_points,
    to_gray,
    to_ycbcr_planes,
)
from visionsub.media.video_decoder import EXPECTED_INPUT, VideoDecoder
from visionsub.redaction import is_url_like, redact_url


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """One frame of a video or a camera.

    Attributes
    ----------
    index : int
        Counted from the first frame of the source, also when reading starts later.
    time : float
        Seconds since the first frame of the source; strictly increasing.
    pixels : ndarray of shape (height, width) or (height, width, 3), uint8
        Grayscale or RGB.
    """

    index: int
    time: float
    pixels: ImageArray

    def __repr__(self) -> str:
        return f"Frame(index={self.index}, time={self.time:g}, pixels=<array {self.pixels.shape}>)"


class YCbCrFrame(NamedTuple):
    """A grayscale frame, with full-range Y, Cb and Cr planes at a size of their own."""

    gray: Frame
    planes: ImageArray  # (3, height, width)

    @classmethod
    def from_rgb(cls, frame: Frame, planes_size: Size) -> Self:
        """Convert an RGB frame of under twice `planes_size`, sharing no memory with it.

        At that ratio, bilinear interpolation reads every pixel, and is faster than area averaging.
        """
        planes = to_ycbcr_planes(np.asarray(cv2.resize(frame.pixels, planes_size), np.uint8))
        return cls(Frame(frame.index, frame.time, to_gray(frame.pixels)), planes)


class Video:
    """An iterable of upright `Frame` objects with square pixels and a constant size.

    Interlaced video is deinterlaced, and HDR is tone-mapped. If the size changes mid-stream, later
    frames are letterboxed to the first size.

    Each iteration decodes the source again. If the source is truncated or corrupt, iteration
    yields the decodable frames and then raises `CutOffError`.

    Parameters
    ----------
    path : str or path-like
        A video file, or a directory of numbered images, which plays at 25 frames per second.
    grey : bool
        Yield grayscale instead of RGB.
    max_side : int, optional
        Downscale the frames so that neither side exceeds this many pixels.
    start, end : float, optional
        Yield only the frames with `start <= time < end`, in seconds.

    Attributes
    ----------
    size : (int, int)
        Width and height at full size.
    frame_size : (int, int)
        Width and height of the yielded frames.
    fps : float
        Nominal frame rate. `Frame.time` is exact also when the rate is variable.
    warnings : tuple of str
        Names the images of a directory that are skipped, as they are not part of its sequence.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        grey: bool = False,
        max_side: int | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"path has type {type(path).__name__}; "
                "expected the path of a video file or of a directory of frames"
            )
        if is_url_like(str(path)):
            raise InputError(f"{redact_url(str(path))} is a URL; {EXPECTED_INPUT}")
        self.start, self.end = start or 0.0, math.inf if end is None else end
        if not 0 <= self.start < self.end:
            raise ParameterError(
                f"start={self.start} and end={self.end} must satisfy 0 <= start < end (seconds)"
            )
        self.path, self.grey = Path(path), grey
        self._decoder = FrameDirectory(self.path) if self.path.is_dir() else VideoDecoder(self.path)
        self.size: Size = self._decoder.size
        self.frame_size: Size = compute_fitted_size(self.size, max_side)
        self.fps: float = self._decoder.fps
        self.warnings = self._decoder.warnings if isinstance(self._decoder, FrameDirectory) else ()

    def __repr__(self) -> str:
        return f"Video({str(self.path)!r}, size={self.size}, fps={self.fps:g})"

    def __iter__(self) -> Iterator[Frame]:
        return self.read_frames(self.frame_size, grey=self.grey)

    def read_frames(self, size: Size, *, grey: bool = False) -> Iterator[Frame]:
        """Decode the same time range at `size` (width, height), in RGB unless `grey` is set."""
        frames = self._decoder.read_frames(self.start, self.end, size, grey)
        return (Frame(*frame) for frame in frames)

    def read_ycbcr_frames(self, gray_size: Size, planes_size: Size) -> Generator[YCbCrFrame]:
        """Decode the same time range without RGB, which costs more than the decoding itself.

        An unchanged frame shares its arrays with the last one that was converted.
        """
        if isinstance(self._decoder, FrameDirectory):
            yield from (YCbCrFrame.from_rgb(f, planes_size) for f in self.read_frames(gray_size))
            return
        converted = None
        for index, time, frame, converter in self._decoder.decode_frames(self.start, self.end):
            if converted is None or not is_frame_unchanged(converted, frame):
                gray = converter.convert_frame(frame, gray_size, grey=True)
                planes, converted = converter.convert_to_ycbcr(frame, planes_size), frame
            yield YCbCrFrame(Frame(index, time, gray), planes)

    @property
    def creation_time(self) -> datetime | None:
        """When the recording started, if the file's metadata states it."""
        return None if isinstance(self._decoder, FrameDirectory) else self._decoder.creation_time

    @property
    def expected_frame_count(self) -> int | None:
        """An estimate from the header, for progress reports; None if it states no duration."""
        if self._decoder.duration is None:
            return None
        return max(0, round((min(self.end, self._decoder.duration) - self.start) * self.fps))

    def to_full_size(self, xy: ArrayLike) -> FloatArray:
        """Map points of shape (..., 2) from a yielded frame to the full-size frame."""
        return rescale_points(xy, self.frame_size, self.size)
