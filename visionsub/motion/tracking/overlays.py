"""Removing the tracks on burnt-in text and logos, which stay put while the camera moves."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size
from visionsub.motion.frames import TrackedFrame
from visionsub.motion.working_frame import look_ahead

BASELINE_S = 0.12  # over which displacements are measured
STILL_S, MAX_STILL_PX = 0.4, 0.25  # a scene point may pause, but text stays in position
MIN_CAMERA_SHIFT_PX = 2.0  # the median displacement, above which a still track is remarkable
MAX_STILL_RATIO, MIN_MOVING_RATIO = 0.08, 0.25  # to that median; text is partly transparent
BAND_FRACTION = 0.16  # of the height, at the top and the bottom
CELL_PX = 8
MIN_STILL_TRACKS = 3  # in one frame; fewer are still by chance
MIN_OVERLAY_COUNT = 0.5  # the decayed count of still tracks in a cell and its neighbors
NEIGHBORHOOD_CELLS = (9, 3)  # columns and rows; text is wide, and changing digits have no tracks
COUNT_DECAY = 0.98  # per frame with camera motion


def remove_overlay_tracks(frames: Iterable[TrackedFrame], size: Size) -> Iterator[TrackedFrame]:
    """Drop the tracks at the top and bottom where some have been still under a moving camera."""
    counts = np.zeros((size[1] // CELL_PX + 1, size[0] // CELL_PX + 1), np.float32)
    for frame, later in look_ahead(frames, STILL_S, 1):
        columns, rows = (frame.xy // CELL_PX).astype(int).T
        soon = next((other for other in later if other.time - frame.time >= BASELINE_S), None)
        if soon and (shifts := _measure_relative_shifts(frame, soon)) is not None:
            is_in_band = np.abs(frame.xy[:, 1] / size[1] - 0.5) > 0.5 - BAND_FRACTION
            is_still = is_in_band & (_measure_shifts(frame, later[-1]) < MAX_STILL_PX)
            is_slow, is_moving = shifts < MAX_STILL_RATIO, shifts > MIN_MOVING_RATIO
            is_still &= is_slow
            is_scene_still = 2 * np.sum(is_slow & is_in_band) < is_slow.sum()
            if is_scene_still or is_still.sum() < MIN_STILL_TRACKS:
                is_still[:] = False
            counts *= COUNT_DECAY
            counts[rows[is_moving], columns[is_moving]] = 0
            counts[rows[is_still], columns[is_still]] = 1
        nearby_counts = cv2.boxFilter(counts, -1, NEIGHBORHOOD_CELLS, normalize=False)
        is_kept = nearby_counts[rows, columns] < MIN_OVERLAY_COUNT
        yield replace(frame, ids=frame.ids[is_kept], xy=frame.xy[is_kept])


def _measure_relative_shifts(frame: TrackedFrame, later: TrackedFrame) -> FloatArray | None:
    """Return each track's displacement over the median, or None if the camera hardly moves."""
    shifts = _measure_shifts(frame, later)
    known = shifts[np.isfinite(shifts)]
    if not len(known) or (camera_shift := np.median(known)) < MIN_CAMERA_SHIFT_PX:
        return None
    return np.asarray(shifts / camera_shift)


def _measure_shifts(frame: TrackedFrame, later: TrackedFrame) -> FloatArray:
    """Return each track's displacement in pixels, or NaN if it ends before `later`."""
    _, rows, later_rows = np.intersect1d(frame.ids, later.ids, True, return_indices=True)
    shifts = np.full(len(frame.ids), np.nan)
    shifts[rows] = np.linalg.norm(later.xy[later_rows] - frame.xy[rows], axis=1)
    return shifts
