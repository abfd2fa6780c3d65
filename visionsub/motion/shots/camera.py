"""The camera test: dividing each shot into runs with a fixed or with a moving camera.

Probe frames are compared with `CellGrid`. A fixed run starts where a probe matches another one
seconds later. It lasts while the probes match one of those two, or will again once an object that
covers the view has passed, and ends where the view shifts.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, pairwise

import numpy as np

from visionsub.motion.frames import CameraState
from visionsub.motion.shots.static_cells import CellGrid
from visionsub.motion.working_frame import WorkingFrame, is_span_reached

PROBE_INTERVAL_S = 0.5
MEDIAN_SPAN_S = 0.25
MIN_FIXED_S = 2.0  # a camera that rests for less, in a longer shot, counts as moving
LOOKAHEAD_PROBES = 8
MIN_START_FRACTION = 0.4  # of static cells, to start a fixed run; night noise leaves about this
MIN_CONTINUE_FRACTION, MIN_CONTINUE_CORRELATION = 0.2, 0.45  # of cells, to continue it
MIN_PAN_SECTORS, MIN_PARALLAX_SECTORS = 7, 3  # of nine
SHIFT_INTERVALS = 4  # in all of which parallax shifts the same sectors; objects move on


@dataclass(frozen=True, eq=False)
class _Interval:
    """The frames from one probe up to the next."""

    frames: list[WorkingFrame]

    @property
    def time(self) -> float:
        return self.frames[0].time

    @property
    def usable_frames(self) -> list[WorkingFrame]:
        return [frame for frame in self.frames if frame.is_usable]

    @cached_property
    def probe(self) -> CellGrid:
        """The median of three nearby frames, which removes rain and snow."""
        frames = self.usable_frames
        nearby = [frame for frame in frames if frame.time - frames[0].time <= MEDIAN_SPAN_S]
        a, b, c = (nearby[index].planes[0] for index in (0, len(nearby) // 2, -1))
        return CellGrid.from_luma(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))


@dataclass(frozen=True, eq=False)
class _Run:
    camera: CameraState
    references: tuple[CellGrid, ...] = ()


def split_into_runs(
    frames: Iterable[WorkingFrame],
) -> Iterator[tuple[CameraState, Iterator[WorkingFrame]]]:
    """Yield the state of the camera and the frames of each run. No run crosses a cut."""
    shot_index = 0

    def get_shot_index(frame: WorkingFrame) -> int:
        nonlocal shot_index
        shot_index += frame.cut
        return shot_index

    for _, shot in groupby(frames, get_shot_index):
        for run, intervals in groupby(_assign_runs(shot), lambda pair: pair[0]):
            yield run.camera, (frame for _, interval in intervals for frame in interval.frames)


def _assign_runs(shot: Iterable[WorkingFrame]) -> Iterator[tuple[_Run, _Interval]]:
    run: _Run | None = None
    for window in _slide_window(_split_into_intervals(shot)):
        probes = [interval for interval in window if interval.usable_frames]
        if len(probes) > 1:
            run = _select_run(run, probes)
        run = run or _Run("fixed")
        yield run, window[0]


def _select_run(run: _Run | None, intervals: Sequence[_Interval]) -> _Run:
    """Return the run of the first of `intervals`, given that of the interval before it."""
    if not _is_view_shifting(intervals[: SHIFT_INTERVALS + 1]):
        if run and any(_is_same_view(a, b.probe) for b in intervals[1:] for a in run.references):
            return run
        if references := _find_references(intervals, is_shot_start=run is None):
            return _Run("fixed", references)
    return run if run and run.camera == "moving" else _Run("moving")


def _is_view_shifting(intervals: Sequence[_Interval]) -> bool:
    """Return whether most sectors shift at once, or a few keep shifting, as under parallax."""
    is_shifted = np.ones((3, 3), bool)
    pairs = [
        pair for pair in pairwise(intervals) if pair[1].time - pair[0].time > PROBE_INTERVAL_S / 2
    ]
    for first, second in pairs or pairwise(intervals):
        is_shifted &= first.probe.find_shifted_sectors(second.probe, MIN_PARALLAX_SECTORS)
        if not MIN_PARALLAX_SECTORS <= is_shifted.sum() < MIN_PAN_SECTORS:
            break
    return bool(is_shifted.sum() >= MIN_PARALLAX_SECTORS)


def _is_same_view(first: CellGrid, second: CellGrid) -> bool:
    return first.measure_static_fraction(second, MIN_CONTINUE_CORRELATION) >= MIN_CONTINUE_FRACTION


def _find_references(
    intervals: Sequence[_Interval], *, is_shot_start: bool
) -> tuple[CellGrid, ...]:
    """Return the two probes that show a fixed run to start at the first interval, or none."""
    interval, *later = intervals
    probe = interval.probe
    if not _is_same_view(probe, later[0].probe):
        return ()
    candidates = [other for other in later if other.time - interval.time >= MIN_FIXED_S]
    if is_shot_start or len(later) == LOOKAHEAD_PROBES:
        candidates = candidates or list(later[-1:])
    for other in candidates:
        if probe.measure_static_fraction(other.probe) >= MIN_START_FRACTION:
            return probe, other.probe
    return ()


def _split_into_intervals(shot: Iterable[WorkingFrame]) -> Iterator[_Interval]:
    """The last frames are an interval of their own, so that every other one ends in a probe."""
    frames: list[WorkingFrame] = []
    for frame in shot:
        duration_s = frame.time - frames[0].time if frames else 0
        if is_span_reached(len(frames), duration_s, PROBE_INTERVAL_S, 1):
            yield _Interval(frames)
            frames = []
        frames.append(frame)
    tail = sum(frames[-1].time - frame.time <= MEDIAN_SPAN_S for frame in frames[1:]) or 1
    yield from (_Interval(part) for part in (frames[:-tail], frames[-tail:]) if part)


def _slide_window(intervals: Iterator[_Interval]) -> Iterator[list[_Interval]]:
    """Yield each interval, followed by the next `LOOKAHEAD_PROBES` as far as they exist."""
    window = list(islice(intervals, LOOKAHEAD_PROBES + 1))
    while window:
        yield window
        window = [*window[1:], *islice(intervals, 1)]
