"""Line segments as homogeneous lines, and the RANSAC estimator of their vanishing points.

A homogeneous line is a point of R³. The lines through one vanishing point span a plane, whose
normal is that point.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.consensus import INLIER_SIGMAS, compute_tukey_weights
from visionsub.engine.subspace import fit_normals, normalize_rows

EPSILON = 1e-12
MIN_ANGLE_STD_RAD = 0.008  # at any length: from lens distortion and construction tolerances
MAX_ANGLE_STD_RAD = 0.1  # a very short segment must not be an inlier of every point
REFERENCE_LENGTH_DIAGONALS = 0.05
LENGTH_WEIGHT_EXPONENT = 0.8  # long segments are more often structural edges
JUNCTION_RADIUS_LENGTHS = 0.4  # a point this close to a segment's midpoint lies on the segment
GENERIC_DIRECTION = np.array([0.4813, 0.6007, 0.6383])  # parallel to no direction of a real scene
NEXT_AXES, PREVIOUS_AXES = np.array([1, 2, 0]), np.array([2, 0, 1])


@dataclass(frozen=True, eq=False)
class Lines:
    """The segments of an image in normalized coordinates, as a `RansacEstimator`.

    The origin is the principal point, and the unit is the image diagonal. A model is a homogeneous
    point v. From a segment's midpoint, v is offset by `v @ coefficients` across the segment and by
    `v @ bisectors` along it. Their ratio is the angular residual, also for points at infinity.
    """

    coefficients: FloatArray  # (3, n) homogeneous lines
    bisectors: FloatArray  # (3, n) their perpendicular bisectors
    midpoints: FloatArray  # (3, n) homogeneous
    lengths: FloatArray
    angle_stds: FloatArray  # radians
    pixel_size: float  # of the image in which the segments were detected
    sample_size: int = 2
    seed_points: FloatArray | None = None  # (m, 3) hypotheses that every RANSAC round also scores

    @classmethod
    def from_segments(cls, segments: FloatArray, pixel_size: float, endpoint_std_px: float) -> Self:
        """Convert (n, 4) segments, whose endpoints have a relative error of `endpoint_std_px`."""
        x1, y1, x2, y2 = segments.T
        lengths = np.hypot(x2 - x1, y2 - y1) + EPSILON
        cos, sin, x, y = (x2 - x1) / lengths, (y2 - y1) / lengths, (x1 + x2) / 2, (y1 + y2) / 2
        angle_stds = np.hypot(endpoint_std_px * pixel_size / lengths, MIN_ANGLE_STD_RAD)
        return cls(
            coefficients=np.array([-sin, cos, sin * x - cos * y]),
            bisectors=np.array([cos, sin, -cos * x - sin * y]),
            midpoints=np.array([x, y, np.ones_like(x)]),
            lengths=lengths,
            angle_stds=angle_stds.clip(max=MAX_ANGLE_STD_RAD),
            pixel_size=pixel_size,
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def precisions(self) -> FloatArray:
        """The least-squares weight of each line's squared angular residual."""
        length_weights = (self.lengths / REFERENCE_LENGTH_DIAGONALS) ** LENGTH_WEIGHT_EXPONENT
        return length_weights / self.angle_stds**2

    @cached_property
    def lifted_coefficients(self) -> FloatArray:
        """The (5, n) lines for the points (x, y, w, k x, k y) of a lens with the distortion k.

        Under the division model, the undistorted tangent of a segment is linear in k.
        """
        return self._lift(self.coefficients)

    @cached_property
    def lifted_bisectors(self) -> FloatArray:
        return self._lift(self.bisectors)

    def _lift(self, lines: FloatArray) -> FloatArray:
        midpoints = self.midpoints[:2]
        slopes = np.square(midpoints).sum(axis=0) * lines[:2]
        tangential = midpoints[0] * lines[1] - midpoints[1] * lines[0]
        slopes += 2 * tangential * np.array([midpoints[1], -midpoints[0]])
        return np.vstack([lines, slopes])

    def with_distortion(self, k: float) -> Lines:
        """Return lines for undistorted points, whose residuals are still angles in the image."""
        if not k:
            return self
        unlift = np.eye(3, 5) + k * np.eye(3, 5, 3)
        midpoints = self.midpoints.copy()
        midpoints[2] += k * np.square(midpoints[:2]).sum(axis=0)
        return replace(
            self,
            coefficients=unlift @ self.lifted_coefficients,
            bisectors=unlift @ self.lifted_bisectors,
            midpoints=midpoints,
        )

    def take(self, indices: IntArray) -> Lines:
        return Lines(
            self.coefficients.take(indices, -1),
            self.bisectors.take(indices, -1),
            self.midpoints.take(indices, -1),
            self.lengths.take(indices),
            self.angle_stds.take(indices),
            self.pixel_size,
        )

    def take_first(self, count: int) -> Lines:
        return self if count >= len(self) else self.take(np.arange(count))

    def select_outliers(self, points: FloatArray, max_count: int) -> Lines:
        """Return the first `max_count` lines that are inliers of none of the (m, 3) points."""
        is_outlier = (self.residuals(points) > INLIER_SIGMAS).all(axis=0)
        return self.take(np.flatnonzero(is_outlier)[:max_count])

    def propose(self, subsets: IntArray) -> FloatArray:
        """Return the intersection of each pair of lines, and the `seed_points`."""
        points = compute_cross_product(*self.coefficients.T[subsets.T])
        if self.seed_points is not None:
            points = np.concatenate([points, self.seed_points])
        return normalize_rows(points)

    def residuals(self, models: FloatArray) -> FloatArray:
        """Return (m, n) residuals in sigmas; infinite for a point on a segment, a junction."""
        distances, offsets = np.abs(models @ self.bisectors), np.abs(models @ self.coefficients)
        is_junction = distances <= np.abs(JUNCTION_RADIUS_LENGTHS * models[:, 2:]) * self.lengths
        distances *= self.angle_stds
        distances += EPSILON
        offsets /= distances
        offsets[is_junction] = np.inf
        return np.asarray(offsets)

    def refit(self, model: FloatArray, weights: FloatArray) -> FloatArray:
        """Fit the plane of the lines, after converting `weights` from length to precision."""
        variances = np.square(self.angle_stds * (model @ self.bisectors))
        scales = weights / (self.lengths * variances + EPSILON**2)
        scatter_matrix = self.coefficients * scales @ self.coefficients.T
        return fit_normals(scatter_matrix).ravel()

    def compute_inlier_weights(self, points: FloatArray) -> FloatArray:
        """Return the (m, n) Tukey weight of each line for each point."""
        return compute_tukey_weights(self.residuals(points))

    def compute_memberships(self, points: FloatArray, prior_odds: FloatArray) -> FloatArray:
        """Return (m, n) inlier weights, with shared inliers divided according to `prior_odds`."""
        inlier_weights = self.compute_inlier_weights(points)
        odds = inlier_weights * prior_odds[:, None]
        return np.asarray(inlier_weights * odds / (odds.sum(axis=0) + EPSILON))

    def linearize_residuals(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (m, n) tangents of the signed angular errors, and (m, 3, n) Jacobians."""
        distances = points @ self.bisectors + EPSILON
        tangents = points @ self.coefficients / distances
        jacobians = (self.coefficients - tangents[:, None] * self.bisectors) / distances[:, None]
        return tangents, jacobians

    def build_normal_equations(
        self, points: FloatArray, memberships: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each point's (3, 3) information matrix JᵀWJ and gradient JᵀWr."""
        tangents, jacobians = self.linearize_residuals(points)
        weighted = jacobians * (memberships * self.precisions)[:, None]
        return weighted @ jacobians.swapaxes(1, 2), (weighted @ tangents[..., None])[..., 0]


def compute_cross_product(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return a × b along the last axis. For few vectors it is faster than `np.cross`."""
    forward = a.take(NEXT_AXES, -1) * b.take(PREVIOUS_AXES, -1)
    return forward - a.take(PREVIOUS_AXES, -1) * b.take(NEXT_AXES, -1)


def complete_basis(vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return two vectors that extend each unit vector to a right-handed orthonormal basis."""
    second = normalize_rows(compute_cross_product(vectors, GENERIC_DIRECTION))
    return second, compute_cross_product(vectors, second)
