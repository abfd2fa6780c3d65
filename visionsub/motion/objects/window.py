"""The tracks of consecutive frames as dense arrays. A point is the complex number x + iy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.least_squares import InexactArray
from visionsub.motion.frames import TrackedFrame
from visionsub.motion.working_frame import TRACKING_SIDE_PX

BORDER_START_FRACTION = 0.83  # of the way from the center to the edge; mostly background beyond it
MIN_INHERITED_FRACTION = 0.2  # of a group's tracks, to make it the successor of their object
SUBINTERVAL_COUNT = 4


@dataclass(frozen=True, eq=False)
class TrackWindow:
    """The tracks that are visible at least twice in a window. A step is a pair of adjacent frames.

    Attributes
    ----------
    ids : ndarray of shape (n_tracks,)
        In ascending order.
    times : ndarray of shape (n_frames,)
        In seconds.
    points : complex ndarray of shape (n_frames, n_tracks)
        Working pixels from the image center; NaN before a track starts and after it ends.
    half_size : complex
        Half the image's width and height, in working pixels.
    """

    ids: IntArray
    times: FloatArray
    points: InexactArray
    half_size: complex

    @classmethod
    def from_frames(cls, frames: Sequence[TrackedFrame], size: tuple[float, float]) -> Self:
        """Build the window of images of `size`, skipping frames that have no tracks."""
        frames = [frame for frame in frames if len(frame.ids)] or frames
        scale = max(1, max(size) / TRACKING_SIDE_PX)
        all_ids = np.concatenate([frame.ids for frame in frames])
        ids, columns = np.unique(all_ids, return_inverse=True)
        rows = np.repeat(np.arange(len(frames)), [len(frame.ids) for frame in frames])
        xy = (np.concatenate([frame.xy for frame in frames]) - np.divide(size, 2)) / scale
        points = np.full((len(frames), len(ids)), np.nan, np.complex64)
        points[rows, columns] = xy[:, 0] + 1j * xy[:, 1]
        has_step = np.bincount(columns) > 1
        times = np.array([frame.time for frame in frames])
        interpolated = _interpolate_gaps(points.compress(has_step, axis=1))
        return cls(ids[has_step], times, interpolated, complex(*size) / (2 * scale))

    @property
    def step_count(self) -> int:
        return len(self.times) - 1

    @cached_property
    def is_active(self) -> BoolArray:
        """(n_steps, n_tracks): whether a track is visible at both ends of a step."""
        is_visible = ~np.isnan(self.points)
        return np.asarray(is_visible[:-1] & is_visible[1:])

    @cached_property
    def track_lengths(self) -> IntArray:
        """(n_tracks,), in steps."""
        return np.asarray(self.is_active.sum(axis=0))

    @cached_property
    def first_frames(self) -> IntArray:
        return np.asarray(self.is_active.argmax(axis=0))

    @cached_property
    def last_frames(self) -> IntArray:
        return self.first_frames + self.track_lengths

    @cached_property
    def flow(self) -> InexactArray:
        """(n_steps, n_tracks) displacements; zero where a track is inactive."""
        return np.where(self.is_active, np.diff(self.points, axis=0), 0)

    @cached_property
    def normalized_points(self) -> InexactArray:
        """(n_steps, n_tracks) positions at the start of each step, scaled into the unit disk."""
        return np.where(self.is_active, self.points[:-1], 0) * (1 / abs(self.half_size))

    @cached_property
    def border_fractions(self) -> FloatArray:
        """The fraction of each track's steps that start in the image border.

        The bottom counts half, because people and vehicles extend into the image from there.
        """
        x, y = self.normalize_axes(self.points[:-1])
        is_side_or_top = (np.abs(x) > BORDER_START_FRACTION) | (y < -BORDER_START_FRACTION)
        weights = np.where(is_side_or_top, 2, y > BORDER_START_FRACTION)
        return np.asarray(np.sum(weights, axis=0, where=self.is_active) / (2 * self.track_lengths))

    def normalize_axes(self, points: InexactArray) -> tuple[FloatArray, FloatArray]:
        """Return the x and y of `points`, each from -1 to 1 across the image."""
        return points.real / self.half_size.real, points.imag / self.half_size.imag

    def find_overlaps(self, first: IntArray, second: IntArray) -> tuple[IntArray, IntArray]:
        """Return the first and the last common frame of each pair of tracks."""
        return (
            np.maximum(self.first_frames[first], self.first_frames[second]),
            np.minimum(self.last_frames[first], self.last_frames[second]),
        )

    def count_steps_by_group(self, groups: IntArray) -> FloatArray:
        """Return the total length of each group's tracks."""
        return np.bincount(groups, self.track_lengths)

    def average_by_group(self, groups: IntArray, values: FloatArray | BoolArray) -> FloatArray:
        """Return each group's mean of per-track `values`, weighted by track length."""
        return np.bincount(groups, values * self.track_lengths) / self.count_steps_by_group(groups)

    def is_successor(self, groups: IntArray, was_object: BoolArray) -> BoolArray:
        """Return whether each group has enough tracks of the previous window's objects."""
        return self.average_by_group(groups, was_object) > MIN_INHERITED_FRACTION


class FrameIntervals:
    """Intervals with their subintervals: abrupt motion shows in a part, slow motion in the whole.

    Results have shape (SUBINTERVAL_COUNT + 1, n_intervals), with the whole interval last.
    """

    def __init__(self, start: IntArray, end: IntArray) -> None:
        parts = np.arange(SUBINTERVAL_COUNT + 1)[:, None]
        self._bounds = start + ((end - start) * parts + SUBINTERVAL_COUNT // 2) // SUBINTERVAL_COUNT
        self.step_counts: FloatArray = _compute_differences(self._bounds).astype(np.float32)

    def compute_displacements(self, paths: InexactArray, tracks: IntArray) -> InexactArray:
        """Return the change of (n_frames, n_tracks) `paths`, given the track of each interval."""
        return _compute_differences(paths.take(self._bounds * paths.shape[1] + tracks))


def integrate_flow(flow: InexactArray) -> InexactArray:
    """Return (n_frames, n_tracks) paths from (n_steps, n_tracks) displacements."""
    return np.cumulative_sum(flow, axis=0, include_initial=True)


def _compute_differences(values: InexactArray | IntArray) -> InexactArray:
    return np.vstack([np.diff(values, axis=0), values[-1] - values[0]])


def _interpolate_gaps(points: InexactArray) -> InexactArray:
    is_visible = ~np.isnan(points)
    run_counts = is_visible[0] + np.count_nonzero(is_visible[1:] & ~is_visible[:-1], axis=0)
    for track in np.flatnonzero(run_counts > 1):
        visible_frames = np.flatnonzero(is_visible[:, track])
        frames = np.arange(visible_frames[0], visible_frames[-1])
        points[frames, track] = np.interp(frames, visible_frames, points[visible_frames, track])
    return points
