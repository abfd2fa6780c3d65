"""Marking cuts, dissolves, flashes and blank frames. Fast motion or a change of light is no cut."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

import cv2
import numpy as np

from visionsub.arrays import FloatArray
from visionsub.motion.shots.dissolves import mark_dissolves
from visionsub.motion.shots.static_cells import CellGrid
from visionsub.motion.tracking.klt import ActiveTracks, replenish_tracks, track_klt
from visionsub.motion.working_frame import WorkingFrame, look_ahead

MAX_BLANK_RANGE = 4  # gray levels of the thumbnail
MAX_FLASH_S = 0.25
MIN_FLASH_LEVELS = 25  # by which a flash raises the mean luma over the frames before and after it
MAX_TRACKED_FRACTION = 0.15  # of the tracks, which find a false match across a cut
MAX_STATIC_FRACTION = 0.2  # of the cells, across a cut
NCC_SIZE = (48, 36)  # so coarse that blur and parallax hardly change the image
MAX_SHIFT_PX = 8  # at that size: a sixth of the width, as in a whip pan
MIN_NCC_DISTANCE = 0.2  # a change of focus gives less
MIN_NCC_DISTANCE_RATIO = 2.0  # to the distance of the previous pair of frames
MAX_UNCHANGED_LEVELS = 2.0  # mean difference of two thumbnails, which needs no further test


def mark_transitions(frames: Iterable[WorkingFrame]) -> Iterator[WorkingFrame]:
    """Set `cut` on the first frame of each new shot, and clear `is_usable` where it applies."""
    return mark_dissolves(_mark_cuts(_mark_unusable_frames(frames)))


def _mark_unusable_frames(frames: Iterable[WorkingFrame]) -> Iterator[WorkingFrame]:
    level = np.inf  # the mean luma of the last usable frame
    for frame, later in look_ahead(frames, MAX_FLASH_S, 1):
        darkest, brightest = cv2.minMaxLoc(frame.thumbnail)[:2]
        if brightest - darkest <= MAX_BLANK_RANGE or _is_flash(frame, level, later):
            yield replace(frame, is_usable=False)
        else:
            level = _get_mean_level(frame)
            yield frame


def _is_flash(frame: WorkingFrame, previous_level: float, later: Iterable[WorkingFrame]) -> bool:
    rise = _get_mean_level(frame) - previous_level
    if rise < MIN_FLASH_LEVELS:
        return False
    soon = takewhile(lambda other: other.time - frame.time <= MAX_FLASH_S, later)
    return any(abs(_get_mean_level(other) - previous_level) < rise / 3 for other in soon)


def _get_mean_level(frame: WorkingFrame) -> float:
    return float(cv2.mean(frame.thumbnail)[0])


def _mark_cuts(frames: Iterable[WorkingFrame]) -> Iterator[WorkingFrame]:
    recent: deque[WorkingFrame] = deque(maxlen=2)
    for frame in frames:
        is_cut = frame.is_usable and bool(recent) and _is_cut(recent, frame)
        if frame.is_usable:
            recent.append(frame)
        yield replace(frame, cut=True) if is_cut else frame


def _is_cut(recent: Sequence[WorkingFrame], frame: WorkingFrame) -> bool:
    """A cut is abrupt, unlike a whip pan; and neither texture nor tracks continue across it."""
    previous = recent[-1]
    difference = cv2.norm(previous.thumbnail, frame.thumbnail, cv2.NORM_L1) / frame.thumbnail.size
    if difference < MAX_UNCHANGED_LEVELS:
        return False
    distance = _compute_ncc_distance(previous, frame)
    if distance <= MIN_NCC_DISTANCE:
        return False
    if len(recent) > 1 and distance <= MIN_NCC_DISTANCE_RATIO * _compute_ncc_distance(*recent):
        return False
    before, after = (CellGrid.from_luma(image.planes[0]) for image in (previous, frame))
    if before.measure_static_fraction(after) > MAX_STATIC_FRACTION:
        return False
    tracks = replenish_tracks(ActiveTracks.create_empty(), previous.gray, 0)
    tracked_count = len(track_klt(tracks, previous.gray, frame.gray).ids) if len(tracks.ids) else 0
    return tracked_count <= MAX_TRACKED_FRACTION * len(tracks.ids)


def _compute_ncc_distance(previous: WorkingFrame, current: WorkingFrame) -> float:
    """Return one minus the normalized cross-correlation, at the best shift."""
    template = _shrink_frame(previous)[MAX_SHIFT_PX:-MAX_SHIFT_PX, MAX_SHIFT_PX:-MAX_SHIFT_PX]
    return 1 - float(
        cv2.matchTemplate(_shrink_frame(current), template, cv2.TM_CCOEFF_NORMED).max()
    )


def _shrink_frame(frame: WorkingFrame) -> FloatArray:
    return np.asarray(
        cv2.resize(frame.thumbnail, NCC_SIZE, interpolation=cv2.INTER_AREA), np.float32
    )
