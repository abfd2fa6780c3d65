"""The centroid trajectory of a group of tracks, and the gating tests between two of them.

Distances are in radii: multiples of the sum of the two groups' RMS radii.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.least_squares import InexactArray
from visionsub.motion.objects.window import TrackWindow

MIN_VISIBLE_FRACTION = 0.25  # of a group's maximum track count, for a frame to be included
MAX_OCCLUDED_FRACTION = 0.75  # of that count; below it, the group is partly occluded
MIN_RADIUS_PX = 8.0
MAX_OVERLAPPING_RADII = 0.9  # from an object to a part that overlaps it
MAX_ADJACENT_RADII = 1.5  # to a part at a constant offset
MAX_OCCLUDER_RADII = 4.0  # to a part on the other side of an occluder
MAX_DRIFT_RADII = 0.7  # of an offset that counts as constant
MIN_SEPARATION_RADII, MIN_SEPARATION_FRAMES = 1.8, 4  # that show two objects to be distinct
MAX_RELATIVE_FLOW = 0.15  # between two groups with the same velocity
MAX_HEADING_ERROR_RAD = 0.5
MAX_TIME_OVERLAP = 0.3  # fraction of a successor's frames in which its predecessor is visible


@dataclass(frozen=True, eq=False)
class ObjectTrajectory:
    """A group of tracks, in the frames of one window in which enough of it is visible."""

    times: FloatArray
    centroids: InexactArray
    track_counts: IntArray
    radius: float
    flow: complex  # of its tracks, in pixels per second; the centroid lags during an occlusion

    @classmethod
    def from_tracks(cls, window: TrackWindow, members: BoolArray) -> Self:
        points = window.points[:, members]
        counts = np.isfinite(points).sum(axis=1)
        is_visible = counts >= MIN_VISIBLE_FRACTION * counts.max()
        centroids = np.nanmean(points[is_visible], axis=1)
        variance = np.nanmean(np.abs(points[is_visible] - centroids[:, None]) ** 2)
        radius = float(max(variance**0.5, MIN_RADIUS_PX))
        first, last = window.first_frames[members], window.last_frames[members]
        duration_s = np.sum(window.times[last] - window.times[first])
        flow = window.flow[:, members].sum() / np.maximum(duration_s, np.finfo(np.float32).eps)
        return cls(window.times[is_visible], centroids, counts[is_visible], radius, complex(flow))

    def compute_offsets(self, other: Self) -> InexactArray:
        """Return `other`'s centroids minus this one's constant-velocity prediction, in radii."""
        extrapolated_s = other.times - other.times.clip(self.times[0], self.times[-1])
        predicted = np.interp(other.times, self.times, self.centroids) + extrapolated_s * self.flow
        return np.asarray((other.centroids - predicted) / (self.radius + other.radius))

    def has_attached_part(self, part: Self) -> bool:
        """Return whether `part` overlaps this group or stays at a constant offset beside it."""
        drift = abs(self._fit_velocity() - part._fit_velocity()) * np.ptp(part.times)
        is_constant = drift < MAX_DRIFT_RADII * (self.radius + part.radius)
        max_distance = MAX_ADJACENT_RADII if is_constant else MAX_OVERLAPPING_RADII
        return self._compute_median_distance(part) < max_distance

    def is_comoving_with(self, other: Self) -> bool:
        """Return whether both have the same flow, at a distance that an occluder can explain."""
        has_same_flow = abs(other.flow - self.flow) < MAX_RELATIVE_FLOW * abs(self.flow)
        return has_same_flow and self._compute_median_distance(other) < MAX_OCCLUDER_RADII

    def is_reappearing_as(self, other: Self) -> bool:
        """Return whether this group passes behind an occluder while `other` emerges ahead of it."""
        heading_error = abs(np.angle(self.compute_offsets(other)[0] * self.flow.conjugate()))
        return bool(
            self.track_counts[-1] < MAX_OCCLUDED_FRACTION * self.track_counts.max()
            and other.track_counts[0] < MAX_OCCLUDED_FRACTION * other.track_counts.max()
            and heading_error < MAX_HEADING_ERROR_RAD
            and self.is_comoving_with(other)
        )

    def is_separated_from(self, other: Self) -> bool:
        """Return whether both are visible at once, farther apart than parts of one object."""
        distances = np.abs(self.compute_offsets(other))[np.isin(other.times, self.times)]
        return bool(np.sum(distances > MIN_SEPARATION_RADII) >= MIN_SEPARATION_FRAMES)

    def compute_succession_distance(self, other: Self) -> float:
        """Return the prediction error where `other` takes over; infinity if the two coexist."""
        is_concurrent = (other.times >= self.times[0]) & (other.times <= self.times[-1])
        if is_concurrent.mean() > MAX_TIME_OVERLAP:
            return np.inf
        return float(abs(self.compute_offsets(other)[0 if other.times[0] > self.times[0] else -1]))

    def _compute_median_distance(self, other: Self) -> float:
        return float(np.median(np.abs(self.compute_offsets(other))))

    def _fit_velocity(self) -> complex:
        times = self.times - self.times.mean()
        return complex(times @ self.centroids / np.maximum(times @ times, np.finfo(float).eps))
