"""A clean plate: the temporal median of the pixels that no object covers."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.media.photo import ImageSource
from visionsub.media.video import Frame
from visionsub.motion.drawing import read_frame_image
from visionsub.motion.exports import render_background_mask
from visionsub.motion.frames import BACKGROUND, SegmentedFrame

MIN_SAMPLES, MAX_SAMPLES = 6, 32  # frames; between half of this capacity and all of it are in use
MAX_SAMPLE_BYTES = 256 * 2**20  # which lowers the capacity above 1080p
STRIP_ROWS = 32  # sorted at a time, to bound the temporary arrays
MAX_CAMERA_SHIFT = 1 / 200  # of the longer side; above the tracks' drift and a mast's vibration
MIN_COMMON_TRACKS = 20  # for a reliable median shift
MIN_DURATION_S = 2.0  # of a part of a video; in less, a slow pan passes for a fixed camera
OCCLUDED = 256  # sorts after every 8-bit value


@dataclass(frozen=True, eq=False)
class CleanPlate:
    """The scene without its moving objects.

    Attributes
    ----------
    pixels : ndarray of shape (height, width, 3)
        8-bit RGB.
    start, end : float
        The time range that it is computed from, in seconds.
    is_whole_video : bool
        Whether that range has every frame: the camera never moved, and there was no cut.
    occluded_fraction : float
        The fraction of the pixels that an object covers in every frame. They still show it.
    """

    pixels: ImageArray
    start: float
    end: float
    is_whole_video: bool
    occluded_fraction: float

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute except `pixels`."""
        return {
            "start": self.start,
            "end": self.end,
            "is_whole_video": self.is_whole_video,
            "occluded_fraction": self.occluded_fraction,
        }


class CleanPlateEstimator:
    """Estimate the clean plate of the longest fixed view in a stream of frames, in bounded memory.

    A view ends at a cut, and when the background's tracks show that the camera has moved.
    """

    def __init__(self) -> None:
        self._view: _FixedView | None = None
        self._best_plate: CleanPlate | None = None
        self._has_multiple_views = False

    def add(self, image: ImageSource | Frame, frame: SegmentedFrame) -> None:
        """Add the next frame, segmented with `masks=True`, and its full-size image."""
        pixels, background_mask = read_frame_image(image, frame), render_background_mask(frame)
        if self._view is not None and (frame.cut or self._view.has_camera_moved(frame)):
            self._has_multiple_views = True
            self._best_plate, self._view = self.compute_plate(), None
        if self._view is None:
            self._view = _FixedView(pixels, frame)
        self._view.add(pixels, background_mask, frame)

    def compute_plate(self) -> CleanPlate | None:
        """Return the plate so far, or None if the camera moves and is never fixed for 2 s."""
        view, best = self._view, self._best_plate
        if view is None:
            return None
        min_duration_s = MIN_DURATION_S if best is None else best.end - best.start
        if self._has_multiple_views and view.end - view.start <= min_duration_s:
            return best
        occluded_fraction = float(np.mean(view.uncovered_mask == 0))
        is_whole_video = not self._has_multiple_views
        pixels = view.compute_median()
        return CleanPlate(pixels, view.start, view.end, is_whole_video, occluded_fraction)


class _FixedView:
    """Evenly spaced samples of consecutive frames; the stride doubles when the buffer is full."""

    def __init__(self, pixels: ImageArray, frame: SegmentedFrame) -> None:
        self.start = self.end = frame.time
        self.uncovered_mask = np.zeros(pixels.shape[:2], np.uint8)
        self._last_uncovered = pixels.copy()  # for the pixels that every sample has covered
        self._reference = frame
        self._samples: list[tuple[ImageArray, ImageArray]] = []
        self._frame_count, self._stride = 0, 1
        capacity = MAX_SAMPLE_BYTES // (pixels.nbytes + self.uncovered_mask.nbytes)
        self._capacity = min(max(capacity, MIN_SAMPLES), MAX_SAMPLES)

    def has_camera_moved(self, frame: SegmentedFrame) -> bool:
        shifts_px = _compute_background_shifts(self._reference, frame)
        max_shift_px = MAX_CAMERA_SHIFT * max(self.uncovered_mask.shape)
        return len(shifts_px) >= MIN_COMMON_TRACKS and bool(np.median(shifts_px) > max_shift_px)

    def add(self, pixels: ImageArray, background_mask: ImageArray, frame: SegmentedFrame) -> None:
        self.end = frame.time
        if len(_compute_background_shifts(self._reference, frame)) < MIN_COMMON_TRACKS:
            self._reference = frame
        cv2.copyTo(pixels, background_mask, self._last_uncovered)
        self.uncovered_mask |= background_mask
        if self._frame_count % self._stride == 0:
            self._samples.append((pixels.copy(), background_mask))
            if len(self._samples) > self._capacity:
                self._samples, self._stride = self._samples[::2], 2 * self._stride
        self._frame_count += 1

    def compute_median(self) -> ImageArray:
        plate = self._last_uncovered.copy()
        for top in range(0, len(plate), STRIP_ROWS):
            rows = slice(top, top + STRIP_ROWS)
            values = np.stack([pixels[rows] for pixels, _ in self._samples], -1, dtype=np.uint16)
            is_visible = np.stack([mask[rows, :, None] > 0 for _, mask in self._samples], -1)
            np.copyto(values, OCCLUDED, where=~is_visible)
            values.sort()
            counts = is_visible.sum(axis=-1, keepdims=True)
            medians = np.take_along_axis(values, counts // 2, -1)[..., 0]
            np.copyto(plate[rows], medians.astype(np.uint8), where=counts[..., 0] > 0)
        return plate


def _compute_background_shifts(reference: SegmentedFrame, frame: SegmentedFrame) -> FloatArray:
    """Return the displacement, in pixels, of each background track that both frames have."""
    _, reference_rows, rows = np.intersect1d(
        reference.ids, frame.ids, assume_unique=True, return_indices=True
    )
    shifts_px = np.linalg.norm(frame.xy[rows] - reference.xy[reference_rows], axis=1)
    return np.asarray(shifts_px[frame.labels[rows] == BACKGROUND])
