"""A batch of camera hypotheses in an Atlanta world: one vertical and several horizontals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.vanishing.lines import EPSILON
from visionsub.vanishing.priors import CameraPrior

OBLIQUE_COUNT = 3  # horizontal directions besides the two axes; with more, any horizon fits
DIRECTION_COUNT = 3 + OBLIQUE_COUNT
INITIAL_AXIS_PROPORTIONS, INITIAL_OBLIQUE_PROPORTION = (0.25, 0.15, 0.15), 0.05
TILT_DEGREES_OF_FREEDOM = 6  # of Student's t for roll and pitch
MAX_SQUARED_TILT_SINE = 0.55  # beyond 48°, another axis is usually nearer to the prior's up
EXCESS_TILT_PENALTY = 400.0  # in log probability, per unit of squared sine
VERTICAL_PROPORTION_RANGE = (0.01, 0.15)  # the prior rises in it: most scenes have verticals
MIN_WALL_PROPORTION = 0.04  # of verticals; with fewer, the horizontal lines lie on the ground
# Two walls are usually orthogonal, so an oblique direction is unlikely while an axis has no lines.
AXIS_PROPORTION_RANGE, AXIS_PRIOR_EXPONENT = (0.01, 0.08), 1.7

# Non-maximum suppression: hypotheses within these distances converge to the same fit.
SIMILAR_TILT_RAD, SIMILAR_INTRINSICS = 0.03, (0.15, 0.02, 0.15)
DUPLICATE_PENALTY = 10.0  # in log probability


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Cameras and scene directions. The first axis of every array is the hypothesis.

    The directions are the vertical, two orthogonal horizontal axes, and the oblique horizontals.
    """

    frames: FloatArray  # (h, 3, 3) the first three directions as rows, in camera coordinates
    azimuths: FloatArray  # (h, OBLIQUE_COUNT) from the first horizontal axis, in radians
    intrinsics: FloatArray  # (h, 3) ln(focal), the principal point's downward shift, and k
    proportions: FloatArray  # (h, DIRECTION_COUNT) of the lines; the remainder are outliers
    prior_means: FloatArray  # (h, 3) of `intrinsics`
    prior_stds: FloatArray  # (h, 3)
    tilt_axes: FloatArray  # (h, 2, 3) as in `CameraPrior`
    log_odds: FloatArray  # (h,)

    @classmethod
    def from_prior(
        cls,
        prior: CameraPrior,
        frames: FloatArray,
        intrinsics: FloatArray,
        azimuths: FloatArray | None = None,
    ) -> Self:
        """Without `azimuths`, the oblique directions are disabled by a proportion of zero."""
        oblique_proportion = 0 if azimuths is None else INITIAL_OBLIQUE_PROPORTION
        if azimuths is None:
            azimuths = np.zeros((len(frames), OBLIQUE_COUNT))
        shared = [
            INITIAL_AXIS_PROPORTIONS + (oblique_proportion,) * OBLIQUE_COUNT,
            (math.log(prior.focal), 0, prior.distortion),
            (prior.log_focal_std, prior.shift_std, prior.distortion_std),
            prior.tilt_axes,
            prior.log_odds,
        ]
        repeated = (np.array([value], float).repeat(len(frames), axis=0) for value in shared)
        return cls(frames, azimuths, intrinsics, *repeated)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        names = (field.name for field in fields(cls))
        return cls(*(np.concatenate([getattr(batch, name) for batch in batches]) for name in names))

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, indices: IntArray | BoolArray) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))

    def select_diverse(self, scores: FloatArray, count: int) -> Self:
        """Return the best `count`, after a penalty for each similar hypothesis that is better."""
        order = np.argsort(-scores, kind="stable")
        duplicate_counts = np.tril(self.take(order).compute_squared_distances() < 1, -1).sum(axis=1)
        ranks = np.argsort(DUPLICATE_PENALTY * duplicate_counts - scores[order], kind="stable")
        return self.take(order[ranks[:count]])

    def compute_squared_distances(self) -> FloatArray:
        """Return the (h, h) squared distances of the cameras; below 1 for similar ones."""
        up_vectors, features = self.frames[:, 0], self.intrinsics / SIMILAR_INTRINSICS
        squared_norms = np.vecdot(features, features)
        distances = squared_norms[:, None] + squared_norms - 2 * features @ features.T
        return np.asarray(
            distances + (1 - np.square(up_vectors @ up_vectors.T)) / SIMILAR_TILT_RAD**2
        )

    @cached_property
    def directions(self) -> FloatArray:
        """The (h, DIRECTION_COUNT, 3) unit directions in camera coordinates."""
        azimuths, frames = self.azimuths[..., None], self.frames
        oblique = np.cos(azimuths) * frames[:, 1:2] + np.sin(azimuths) * frames[:, 2:]
        return np.concatenate([frames, oblique], axis=1)

    @cached_property
    def projections(self) -> FloatArray:
        return make_projections(self.intrinsics)

    @property
    def has_walls(self) -> BoolArray:
        return self.proportions[:, 0] > MIN_WALL_PROPORTION

    @property
    def horizontal_points(self) -> FloatArray:
        """The (m, 3) vanishing points of all enabled horizontal directions."""
        points = self.directions[:, 1:] @ self.projections[..., :3]
        return np.asarray(points[self.proportions[:, 1:] > 0])

    @property
    def up_jacobians(self) -> FloatArray:
        """The (h, 3, 2) derivatives of the vertical by rotations about the horizontal axes."""
        return self.frames[:, :0:-1].mT * (-1, 1)

    @property
    def tilts(self) -> FloatArray:
        """The (h, 2) roll and pitch, in units of their prior scales."""
        return np.asarray(np.matvec(self.tilt_axes, self.frames[:, 0]))

    def compute_log_priors(self) -> FloatArray:
        """Return the log prior densities, without the normalization of the intrinsics."""
        z_scores = (self.intrinsics - self.prior_means) / self.prior_stds
        squared_tilts, precisions = np.square(self.tilts), np.vecdot(self.tilt_axes, self.tilt_axes)
        tails = (TILT_DEGREES_OF_FREEDOM + 1) * np.log1p(squared_tilts / TILT_DEGREES_OF_FREEDOM)
        excess_tilts = (squared_tilts / precisions).sum(axis=1) - MAX_SQUARED_TILT_SINE
        weaker_axes = self.proportions[:, 1:3].min(axis=1).clip(*AXIS_PROPORTION_RANGE)
        has_oblique = self.proportions[:, 3:].any(axis=1)
        return np.asarray(
            self.log_odds
            + has_oblique * AXIS_PRIOR_EXPONENT * np.log(weaker_axes / AXIS_PROPORTION_RANGE[1])
            + ((np.log(precisions) - tails).sum(axis=1) - np.vecdot(z_scores, z_scores)) / 2
            - EXCESS_TILT_PENALTY * np.maximum(excess_tilts, 0)
            + np.log(self.proportions[:, 0].clip(*VERTICAL_PROPORTION_RANGE))
        )

    @property
    def horizons(self) -> FloatArray:
        """The (h, 3) horizons with unit normals, in undistorted normalized coordinates."""
        (x, y, z), (log_focal, shift, _) = self.frames[:, 0].T, self.intrinsics.T
        lines = np.array([x, y, np.exp(log_focal) * z - shift * y])
        return np.asarray((lines / np.maximum(np.hypot(x, y), EPSILON)).T)


def stack_intrinsics(focal: ArrayLike, shift: ArrayLike, k: float) -> FloatArray:
    """Return (h, 3) `Hypotheses.intrinsics`; the arguments are broadcast."""
    return np.column_stack(np.broadcast_arrays(np.log(focal), shift, k))


def make_projections(intrinsics: FloatArray) -> FloatArray:
    """Return (h, 3, 5) matrices that map a direction (a row) to its lifted vanishing point.

    The lifted point is (x, y, w, k x, k y); see `Lines.lifted_coefficients`.
    """
    log_focal, shift, k = intrinsics.T
    projections = np.zeros((len(intrinsics), 3, 5))
    projections[:, 0, 0] = projections[:, 1, 1] = np.exp(log_focal)
    projections[:, 2, 1], projections[:, 2, 2] = shift, 1
    projections[..., 3:] = k[:, None, None] * projections[..., :2]
    return projections
