"""The scene model: vanishing points and their orientation, under a fixed camera."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.subspace import normalize_rows
from visionsub.vanishing.camera import make_intrinsics
from visionsub.vanishing.lines import Lines

MANHATTAN_PRIOR_ODDS = 4.0  # that a line belongs to an axis, if it also fits an additional point


@dataclass(frozen=True, eq=False)
class SceneModel:
    """Vanishing points and a camera, in the normalized coordinates of `Lines`.

    The first three points are the Manhattan frame: the vertical and two horizontals. Additional
    points may follow.
    """

    points: FloatArray  # (m, 3) homogeneous, of unit norm
    is_observed: BoolArray  # (m,) has significant inliers
    is_horizontal: BoolArray  # (m,)
    frame: FloatArray  # (3, 3) the camera's exactly orthogonal axes as rows, the vertical first
    inverse_intrinsics: FloatArray  # (3, 3)

    @classmethod
    def from_camera(cls, frame: FloatArray, focal: float, shift: float) -> Self:
        intrinsics = make_intrinsics(focal, (0, shift))
        points = normalize_rows(frame @ intrinsics.T)
        return cls(points, np.ones(3, bool), np.arange(3) > 0, frame, np.linalg.inv(intrinsics))

    @cached_property
    def directions(self) -> FloatArray:
        return self.backproject_points(self.points)

    @cached_property
    def prior_odds(self) -> FloatArray:
        return np.where(np.arange(len(self.points)) < 3, MANHATTAN_PRIOR_ODDS, 1.0)

    def backproject_points(self, points: FloatArray) -> FloatArray:
        return normalize_rows(points @ self.inverse_intrinsics.T)

    def compute_memberships(self, lines: Lines) -> FloatArray:
        """Return the (m, n) soft assignment of the lines to the observed points."""
        return lines.compute_memberships(self.points * self.is_observed[:, None], self.prior_odds)

    def take(self, indices: IntArray) -> Self:
        return replace(
            self,
            points=self.points[indices],
            is_observed=self.is_observed[indices],
            is_horizontal=self.is_horizontal[indices],
        )

    def with_point(self, point: FloatArray, *, is_horizontal: bool) -> Self:
        return replace(
            self,
            points=np.vstack([self.points, point]),
            is_observed=np.append(self.is_observed, True),
            is_horizontal=np.append(self.is_horizontal, is_horizontal),
        )
