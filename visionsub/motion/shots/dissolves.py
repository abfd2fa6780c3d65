"""Detecting dissolves: the middle frame lies in the span of two unrelated frames around it.

Within a shot, a frame that resembles an earlier and a later one makes those two resemble each
other. In a dissolve they do not, although the middle frame resembles both in every quadrant.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from visionsub.arrays import FloatArray
from visionsub.motion.shots.static_cells import CellGrid
from visionsub.motion.working_frame import WorkingFrame, look_ahead

HALF_WIDTHS_S = (0.2, 0.5, 1.0)  # from the middle frame to those that it is compared with
TEST_INTERVAL_S = 0.08
MAX_UNCHANGED_LEVELS = 8.0  # mean difference of the outermost frames, which needs no further test
DETAIL_SIZE, HIGH_PASS_PX, MAX_SHIFT_PX = (64, 48), 7, 6
MAX_DETAIL_RATIO = 2.0  # to the mean, so that one object of high contrast does not decide
MAX_STATIC_FRACTION = 0.15  # of the cells, between the ends
MAX_VARIANCE_RATIO = 0.8  # of the middle to the ends; an even mix of two shots has 0.5
MAX_END_CORRELATION = 0.2
MIN_MIDDLE_CORRELATION = 0.45  # with both ends; it is 0.71 in the dissolve of two static shots
MIN_QUADRANT_CORRELATION = 0.15  # a wipe, or a passing truck, has none in some quadrant
MIXED_FRACTION = 0.8  # of the half width, within which frames are too mixed to analyze


def mark_dissolves(frames: Iterable[WorkingFrame]) -> Iterator[WorkingFrame]:
    """Put a cut in the middle of each dissolve, and make the frames around it unusable."""
    span_s = HALF_WIDTHS_S[-1]
    earlier: deque[WorkingFrame] = deque()
    next_test_time = mixed_until = -np.inf
    for frame, later in look_ahead(frames, span_s, 1):
        if frame.time >= next_test_time:
            next_test_time = frame.time + TEST_INTERVAL_S
            if half_width_s := _find_half_width(earlier, frame, later):
                mixed_s = MIXED_FRACTION * half_width_s
                next_test_time, mixed_until = frame.time + span_s, frame.time + mixed_s
                earlier = deque(
                    replace(old, is_usable=False) if old.time > frame.time - mixed_s else old
                    for old in earlier
                )
                frame = replace(frame, cut=True)
        earlier.append(replace(frame, is_usable=False) if frame.time < mixed_until else frame)
        while len(earlier) > len(later) + 1 and frame.time - earlier[1].time >= span_s:
            yield earlier.popleft()
    yield from earlier


def _find_half_width(
    earlier: Sequence[WorkingFrame], middle: WorkingFrame, later: Sequence[WorkingFrame]
) -> float | None:
    """Return the shortest half width at which `middle` is the middle of a dissolve."""
    if not (earlier and later and middle.is_usable):
        return None
    difference = cv2.norm(earlier[0].thumbnail, later[-1].thumbnail, cv2.NORM_L1)
    if difference < MAX_UNCHANGED_LEVELS * middle.thumbnail.size:
        return None
    for half_width_s in HALF_WIDTHS_S:
        before = [frame for frame in earlier if middle.time - frame.time <= half_width_s]
        after = [frame for frame in later if frame.time - middle.time <= half_width_s]
        if any(frame.cut for frame in (*before, middle, *after)):
            break
        if before and after and _is_blend(before[0], middle, after[-1]):
            return half_width_s
    return None


def _is_blend(first: WorkingFrame, middle: WorkingFrame, last: WorkingFrame) -> bool:
    template = _extract_detail(middle)[MAX_SHIFT_PX:-MAX_SHIFT_PX, MAX_SHIFT_PX:-MAX_SHIFT_PX]
    ends = []
    for frame in (first, last):
        detail = _extract_detail(frame)
        correlations = cv2.matchTemplate(detail, template, cv2.TM_CCOEFF_NORMED)
        _, correlation, _, (x, y) = cv2.minMaxLoc(correlations)
        if correlation < MIN_MIDDLE_CORRELATION:
            return False
        ends.append(detail[y : y + template.shape[0], x : x + template.shape[1]])
    has_variance_dip = template.var() < MAX_VARIANCE_RATIO * (ends[0].var() + ends[1].var()) / 2
    if not has_variance_dip or _correlate(*ends) > MAX_END_CORRELATION:
        return False
    before, after = (CellGrid.from_luma(frame.planes[0]) for frame in (first, last))
    return before.measure_static_fraction(after) <= MAX_STATIC_FRACTION and all(
        _correlate(*quadrants) > MIN_QUADRANT_CORRELATION
        for end in ends
        for quadrants in zip(
            _split_into_quadrants(end), _split_into_quadrants(template), strict=True
        )
    )


def _extract_detail(frame: WorkingFrame) -> FloatArray:
    image = cv2.resize(frame.thumbnail, DETAIL_SIZE, interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    detail = image - cv2.blur(image, (HIGH_PASS_PX, HIGH_PASS_PX))
    limit = MAX_DETAIL_RATIO * float(np.abs(detail).mean())
    return np.asarray(detail.clip(-limit, limit), np.float32)


def _split_into_quadrants(image: FloatArray) -> list[FloatArray]:
    return [quadrant for half in np.vsplit(image, 2) for quadrant in np.hsplit(half, 2)]


def _correlate(first: FloatArray, second: FloatArray) -> float:
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.sum(first * second) / (norms + 1e-6))
