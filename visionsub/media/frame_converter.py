"""Converting the decoded frames of a file or a stream to the images that a player shows."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import Any

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from visionsub.arrays import ImageArray
from visionsub.errors import InputError
from visionsub.media.image_ops import (
    Size,
    apply_orientation,
    compute_oriented_size,
    to_gray,
    to_ycbcr_planes,
)
from visionsub.media.letterbox import compute_letterboxed_size, pad_image
from visionsub.media.tone_mapping import HDR_TRANSFERS, apply_tone_mapping

MAX_SAMPLE_ASPECT_RATIO = 4  # anamorphic formats reach 2; more implies a corrupt header
MIN_HD_LONG_SIDE_PX, MAX_SD_SHORT_SIDE_PX = 1280, 576
# EXIF orientations, by whether a display matrix swaps the axes, reverses x and reverses y.
ORIENTATIONS = {
    (False, False, False): 1,
    (False, True, False): 2,
    (False, True, True): 3,
    (False, False, True): 4,
    (True, False, False): 5,
    (True, True, False): 6,
    (True, True, True): 7,
    (True, False, True): 8,
}
# Matrix coefficients, as numbered by ITU-T H.273.
MATRIX_BT709, MATRIX_BT601, MATRIX_YCGCO, MATRIX_BT2020, MATRIX_BT2020_CL = 1, 6, 8, 9, 10
UNTAGGED_MATRICES = (0, 2, 3)  # identity, which is invalid for YUV; unspecified; reserved
PLANAR_8_BIT_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p")
PLANAR_YCBCR_FORMATS = (*PLANAR_8_BIT_FORMATS, "yuv420p10le")
MAX_UNCHANGED_LEVELS = 4  # quantization noise, as a codec refines a static scene
YCGCO_TO_RGB = np.array([[1.0, -1, 1, 0], [1, 1, 0, -128], [1, -1, -1, 256]])  # affine


class FrameConverter:
    """Converts the frames of one video stream to upright 8-bit SDR images with square pixels.

    Size, orientation, sample aspect ratio and color tags may change from frame to frame.
    `name` identifies the source in error messages.
    """

    def __init__(self, stream: av.VideoStream, name: object) -> None:
        self._stream, self._name = stream, name
        self._reformatter = VideoReformatter()
        self._ycbcr_reformatter = VideoReformatter()  # each caches the filters of one size
        self._orientation = 1
        self._initial_codec_ratio: float | None = None

    def compute_display_size(self, frame: av.VideoFrame) -> Size:
        """Return the width and height at which a player shows `frame`."""
        # H.264 and HEVC may attach the matrix to keyframes only.
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            self._orientation = _parse_display_matrix(bytes(matrix))
        width = max(1, round(frame.width * self._get_sample_aspect_ratio()))
        return compute_oriented_size((width, frame.height), self._orientation)

    def convert_frame(
        self, frame: av.VideoFrame, size: Size | None = None, *, grey: bool = False
    ) -> ImageArray:
        """Return `frame` as RGB or grayscale, at its display size or letterboxed to `size`."""
        display_size = self.compute_display_size(frame)
        size = size or display_size
        fitted_size = compute_letterboxed_size(display_size, size)
        stored_size = compute_oriented_size(fitted_size, self._orientation)
        try:
            pixels = self._convert_colors(frame, stored_size, grey)
        except av.FFmpegError as error:
            raise InputError(
                f"{self._name} has {frame.format.name} frames that cannot be converted to RGB "
                f"({error.strerror}); convert it to H.264"
            ) from error
        return pad_image(apply_orientation(pixels, self._orientation), size)

    def convert_to_ycbcr(self, frame: av.VideoFrame, size: Size) -> ImageArray:
        """Return `frame` as full-range Y, Cb and Cr planes, of shape (3, height, width)."""
        is_direct = (
            frame.format.name in PLANAR_YCBCR_FORMATS
            and frame.colorspace <= MATRIX_BT601
            and frame.color_trc not in HDR_TRANSFERS
            and compute_letterboxed_size(self.compute_display_size(frame), size) == size
        )
        if not is_direct:
            return to_ycbcr_planes(self.convert_frame(frame, size))
        frame.colorspace = self._select_matrix(frame)
        planes = self._ycbcr_reformatter.reformat(
            frame,
            *compute_oriented_size(size, self._orientation),
            "yuv444p",
            interpolation="AREA",
            dst_color_range=ColorRange.JPEG,
        ).to_ndarray()
        if self._orientation == 1:
            return np.ascontiguousarray(planes, np.uint8)
        return np.array([apply_orientation(plane, self._orientation) for plane in planes])

    def _get_sample_aspect_ratio(self) -> float:
        """The container's ratio has precedence, until the codec's changes mid-stream."""
        ratio = float(self._stream.cctx.sample_aspect_ratio or 1)
        self._initial_codec_ratio = self._initial_codec_ratio or ratio
        if ratio == self._initial_codec_ratio:
            ratio = float(self._stream.sample_aspect_ratio or ratio)
        return ratio if 1 / MAX_SAMPLE_ASPECT_RATIO <= ratio <= MAX_SAMPLE_ASPECT_RATIO else 1

    def _convert_colors(self, frame: av.VideoFrame, size: Size, grey: bool) -> ImageArray:
        if not (frame.format.is_rgb or frame.format.has_palette):
            frame.colorspace = self._select_matrix(frame)
        if frame.colorspace == MATRIX_YCGCO:
            rgb = self._convert_ycgco(frame, size)
        elif frame.color_trc in HDR_TRANSFERS:
            deep_rgb = self._reformat_frame(frame, size, "rgb48le")
            rgb = apply_tone_mapping(deep_rgb, frame.color_trc, frame.color_primaries)
        else:
            return self._reformat_frame(frame, size, "gray" if grey else "rgb24")
        return to_gray(rgb) if grey else rgb

    def _select_matrix(self, frame: av.VideoFrame) -> int:
        if frame.colorspace > MATRIX_BT2020_CL:
            raise InputError(
                f"{self._name} uses color matrix {frame.colorspace} of ITU-T H.273, which is not "
                "supported; convert it to BT.709"
            )
        if frame.colorspace == MATRIX_BT2020_CL:  # differs only in saturated colors
            return MATRIX_BT2020
        if frame.colorspace not in UNTAGGED_MATRICES:
            return frame.colorspace
        if frame.color_trc in HDR_TRANSFERS:
            return MATRIX_BT2020
        short_side, long_side = sorted((frame.width, frame.height))
        is_hd = long_side >= MIN_HD_LONG_SIDE_PX or short_side > MAX_SD_SHORT_SIDE_PX
        return MATRIX_BT709 if is_hd else MATRIX_BT601  # as players assume

    def _convert_ycgco(self, frame: av.VideoFrame, size: Size) -> ImageArray:
        frame.colorspace = MATRIX_BT709  # the scaler rejects YCgCo even if it only resamples
        planes = self._reformatter.reformat(
            frame, *size, "yuv444p", interpolation="AREA", dst_color_range=ColorRange.JPEG
        ).to_ndarray(channel_last=True)
        return np.asarray(cv2.transform(np.ascontiguousarray(planes), YCGCO_TO_RGB), np.uint8)

    def _reformat_frame(self, frame: av.VideoFrame, size: Size, pixel_format: str) -> NDArray[Any]:
        converted = self._reformatter.reformat(frame, *size, pixel_format, interpolation="AREA")
        return np.ascontiguousarray(converted.to_ndarray())


def is_frame_unchanged(previous: av.VideoFrame, frame: av.VideoFrame) -> bool:
    """Return whether two 8-bit planar frames differ by at most `MAX_UNCHANGED_LEVELS` anywhere."""
    layouts = {(item.format.name, item.width, item.height) for item in (previous, frame)}
    if len(layouts) > 1 or frame.format.name not in PLANAR_8_BIT_FORMATS:
        return False
    return all(
        cv2.norm(_view_plane(first), _view_plane(second), cv2.NORM_INF) <= MAX_UNCHANGED_LEVELS
        for first, second in zip(previous.planes, frame.planes, strict=True)
    )


def _view_plane(plane: VideoPlane) -> ImageArray:
    rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
    return rows[:, : plane.width]


def deinterlace_frames(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Yield one progressive frame for each frame. Only interlaced ones are delayed, by one."""
    for layout, run in groupby(frames, _get_interlaced_layout):
        if layout is None:
            yield from run
        else:
            yield from _apply_bwdif(run, *layout)


def _get_interlaced_layout(frame: av.VideoFrame) -> tuple[int, int, str] | None:
    return (frame.width, frame.height, frame.format.name) if frame.interlaced_frame else None


def _apply_bwdif(
    frames: Iterable[av.VideoFrame], width: int, height: int, pixel_format: str
) -> Iterator[av.VideoFrame]:
    graph = Graph()
    source = graph.add_buffer(
        width=width, height=height, format=av.VideoFormat(pixel_format), time_base=Fraction(1)
    )
    graph.link_nodes(source, graph.add("bwdif", "send_frame"), graph.add("buffersink")).configure()
    pending: deque[av.VideoFrame] = deque()
    for frame in chain(frames, [None]):  # None flushes the filter
        graph.push(frame)
        if frame is not None:
            pending.append(frame)
        while len(pending) > (frame is not None):
            original, filtered = pending.popleft(), graph.vpull()
            filtered.pts = original.pts  # the filter doubles the clock rate
            yield filtered


def _parse_display_matrix(data: bytes) -> int:
    """Return the nearest EXIF orientation. The matrix maps (x, y) to (ax + cy, bx + dy)."""
    a, b, _, c, d = np.frombuffer(data, np.int32, count=5).tolist()
    is_transposed = abs(b) > abs(a)
    return ORIENTATIONS[(True, c < 0, b < 0) if is_transposed else (False, a < 0, d < 0)]
