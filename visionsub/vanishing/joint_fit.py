"""Joint fit of orientation, focal length, principal point and distortion, for many hypotheses.

Each line is a sample of a mixture: its angle to one of the vanishing points has Student's t
distribution, or it is an outlier of uniform orientation. Expectation maximization alternates the
soft assignment with a Gauss-Newton step. The parameter vector is a rotation about the three axes of
the frame, the oblique azimuths, and the intrinsics.

References
----------
Schindler and Dellaert, "Atlanta world: an expectation maximization framework for simultaneous
low-level edge grouping and camera calibration in complex man-made environments", CVPR 2004.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from visionsub.arrays import BoolArray, FloatArray
from visionsub.vanishing.hypotheses import (
    DIRECTION_COUNT,
    OBLIQUE_COUNT,
    TILT_DEGREES_OF_FREEDOM,
    Hypotheses,
)
from visionsub.vanishing.lines import (
    JUNCTION_RADIUS_LENGTHS,
    LENGTH_WEIGHT_EXPONENT,
    Lines,
    compute_cross_product,
)

PARAMETER_COUNT = 6 + OBLIQUE_COUNT
INTRINSICS = slice(-3, None)
NOISE_SCALE = 0.5  # of Student's t with 3 degrees of freedom, relative to `Lines.angle_stds`
STUDENT_PEAK_RATIO = 2 / np.sqrt(3)  # its density at 0, over the uniform density 1 / π
FULL_WEIGHT_LENGTH_DIAGONALS = 0.07  # a shorter segment counts as less than one sample
SATURATION_WEIGHT = 20.0  # beyond this total, model errors dominate and more lines add little
PROPORTION_PSEUDOCOUNT = 0.5  # of the Dirichlet prior
OVERRELAXATION = 1.5  # reweighting underestimates the step size
AZIMUTH_STD_RAD = 0.6  # a Gaussian with about the density of a uniform azimuth
MIN_OBLIQUE_LOG_GAIN = 2.0  # the best of all azimuths gains this much by chance
DIRECTION_STD_RAD = 0.005  # of a scene's directions from the model: streets slope, and poles lean
MIN_ORTHOGONAL_PROPORTION = 0.07  # some focal length makes any weak point orthogonal to an axis
DOUBTFUL_AZIMUTH_STD_RAD = 0.2  # of such a point from the right angle
GROUND_SLOPE_STD_RAD = 0.04  # roads have a grade and a camber
OBLIQUE_PENALTY = 1.0  # in log probability, for each oblique direction
PRUNING_NOISE_FACTOR = 2.0  # the hypotheses have not converged yet
MIN_OBLIQUE_ANGLE_RAD = 0.3  # from another direction; a closer one only splits its inliers
TINY = 1e-9  # a divisor whose square is finite in single precision
MAX_STEP = 0.5  # of any parameter; the linearization does not hold beyond it
CROSS_PRODUCT_BASIS = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(3, 9)


@dataclass(frozen=True, eq=False)
class Assignment:
    """The E-step's (h, DIRECTION_COUNT, n) arrays, in single precision."""

    tangents: FloatArray  # of the angular residuals
    inverse_distances: FloatArray  # from the segments to the points
    robust_weights: FloatArray  # of Student's t, including the precision
    densities: FloatArray  # relative to that of a uniform outlier
    totals: FloatArray  # (h, n) the sums of `densities` and the outlier density


@dataclass(frozen=True, eq=False)
class Fits:
    """Converged hypotheses, with their log evidence and the covariance of their parameters."""

    hypotheses: Hypotheses
    log_evidences: FloatArray  # (h,)
    covariances: FloatArray  # (h, PARAMETER_COUNT, PARAMETER_COUNT)

    @property
    def best_index(self) -> int:
        return int(self.log_evidences.argmax())

    @cached_property
    def duplicate_counts(self) -> FloatArray:
        """The (h,) soft count of fits with the same camera and prior, at least 1."""
        similarities = np.exp(-self.hypotheses.compute_squared_distances())
        log_odds = self.hypotheses.log_odds
        return np.asarray(similarities.sum(axis=1, where=log_odds[:, None] == log_odds))

    def concatenate(self, other: Fits) -> Fits:
        return Fits(
            Hypotheses.concatenate([self.hypotheses, other.hypotheses]),
            np.concatenate([self.log_evidences, other.log_evidences]),
            np.concatenate([self.covariances, other.covariances]),
        )


class JointFitter:
    """The likelihood of a fixed set of lines, and its maximization."""

    def __init__(self, lines: Lines) -> None:
        self._coefficients = lines.lifted_coefficients.astype(np.float32)
        self._bisectors = lines.lifted_bisectors.astype(np.float32)
        self._outer_products = (self._coefficients[:, None] * self._coefficients).reshape(25, -1).T
        self._scales = (NOISE_SCALE * lines.angle_stds).astype(np.float32)
        self._radii = (JUNCTION_RADIUS_LENGTHS * lines.lengths).astype(np.float32)
        relative_lengths = np.minimum(lines.lengths / FULL_WEIGHT_LENGTH_DIAGONALS, 1)
        self._weights = (relative_lengths**LENGTH_WEIGHT_EXPONENT).astype(np.float32)
        self._weights /= np.float32(np.sqrt(1 + self._weights.sum() / SATURATION_WEIGHT))

    def refine(self, hypotheses: Hypotheses, noise_factors: Iterable[float]) -> Hypotheses:
        """Run one EM step for each factor. Inflated noise widens the basins of convergence."""
        for noise_factor in noise_factors:
            hypotheses = self._step(hypotheses, self._assign(hypotheses, noise_factor))
        return hypotheses

    def prune_oblique_directions(self, hypotheses: Hypotheses) -> tuple[Hypotheses, FloatArray]:
        """Remove duplicates and those that gain little; also return approximate log posteriors."""
        assignment = self._assign(hypotheses, PRUNING_NOISE_FACTOR)
        proportions, totals = hypotheses.proportions, assignment.totals[:, None]
        odds = _compute_odds(proportions)[:, 3:, None]
        remainders = np.maximum(totals - assignment.densities[:, 3:], 1) + odds
        gains = np.log(totals / remainders) @ self._weights
        cosines = np.tril(hypotheses.directions @ hypotheses.directions.mT, -1)[:, 3:]
        gains *= np.abs(cosines).max(axis=2) < np.cos(MIN_OBLIQUE_ANGLE_RAD)
        is_kept = np.ones_like(proportions)
        is_kept[:, 3:] = gains > MIN_OBLIQUE_LOG_GAIN
        scores = self._compute_log_posteriors(hypotheses, assignment)
        scores += np.maximum(MIN_OBLIQUE_LOG_GAIN - gains, 0).sum(axis=1)
        return replace(hypotheses, proportions=proportions * is_kept), scores

    def evaluate(self, hypotheses: Hypotheses) -> Fits:
        """Apply Laplace's approximation at converged hypotheses."""
        assignment = self._assign(hypotheses, 1)
        grams, _, _ = self._accumulate(assignment)
        jacobians, prior_information = (
            _compute_jacobians(hypotheses),
            _linearize_prior(hypotheses)[0],
        )
        deviations = np.full((len(hypotheses), DIRECTION_COUNT, 3), DIRECTION_STD_RAD)
        information = prior_information + _marginalize_deviations(grams, jacobians, deviations)
        log_volumes = np.linalg.slogdet(information).logabsdet / 2
        log_volumes += np.log(hypotheses.prior_stds).sum(axis=1)
        log_evidences = self._compute_log_posteriors(hypotheses, assignment) - log_volumes
        deviations[:, 1:3, 0][_find_doubtful_axes(hypotheses.proportions)] = (
            DOUBTFUL_AZIMUTH_STD_RAD
        )
        deviations[~hypotheses.has_walls, :, 1:] = GROUND_SLOPE_STD_RAD
        if (deviations > DIRECTION_STD_RAD).any():
            information = prior_information + _marginalize_deviations(grams, jacobians, deviations)
        return Fits(hypotheses, log_evidences, np.linalg.inv(information))

    def _assign(self, hypotheses: Hypotheses, noise_factor: float) -> Assignment:
        points = (hypotheses.directions @ hypotheses.projections).astype(np.float32).reshape(-1, 5)
        shape = len(hypotheses), DIRECTION_COUNT, -1
        offsets = (points @ self._coefficients).reshape(shape)
        distances = (points @ self._bisectors).reshape(shape)
        scales = self._scales * np.float32(noise_factor)
        is_junction = np.abs(distances) <= np.abs(points[:, 2]).reshape(shape) * self._radii + TINY
        distances[is_junction] = np.inf
        inverse_distances = np.reciprocal(distances, out=distances)
        tangents = np.multiply(offsets, inverse_distances, out=offsets)
        weights = 4 / (np.square(tangents) + 3 * np.square(scales))
        weights[is_junction] = 0
        densities = np.square(weights)
        densities *= np.float32(9 / 16 * STUDENT_PEAK_RATIO) * scales**3
        densities *= _compute_odds(hypotheses.proportions)[..., None]
        totals = 1 + densities.sum(axis=1)
        return Assignment(tangents, inverse_distances, weights, densities, totals)

    def _accumulate(self, assignment: Assignment) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each lifted point's (5, 5) Gram matrix, gradient, and total line weight."""
        weights = assignment.densities * (self._weights / assignment.totals)[:, None]
        totals = weights.sum(axis=2)
        weights *= assignment.robust_weights
        weights *= assignment.inverse_distances
        flat_shape = -1, weights.shape[2]
        grams = (weights * assignment.inverse_distances).reshape(flat_shape) @ self._outer_products
        weights *= assignment.tangents
        gradients = weights.reshape(flat_shape) @ self._coefficients.T
        weights *= assignment.tangents
        gradients -= weights.reshape(flat_shape) @ self._bisectors.T
        shape = totals.shape
        return grams.reshape(*shape, 5, 5), gradients.reshape(*shape, 5, 1), totals

    def _step(self, hypotheses: Hypotheses, assignment: Assignment) -> Hypotheses:
        grams, gradients, totals = self._accumulate(assignment)
        jacobians = _compute_jacobians(hypotheses)
        information, gradient = _linearize_prior(hypotheses)
        information += (jacobians @ grams @ jacobians.mT).sum(axis=1) / OVERRELAXATION
        gradient += (jacobians @ gradients).sum(axis=1)
        steps = -np.linalg.solve(information, gradient)[..., 0].clip(-MAX_STEP, MAX_STEP)
        counts = (totals + PROPORTION_PSEUDOCOUNT) * (hypotheses.proportions > 0)
        total_count = self._weights.sum() + PROPORTION_PSEUDOCOUNT * (DIRECTION_COUNT + 2)
        return replace(
            hypotheses,
            frames=_rotate_frames(hypotheses.frames, steps[:, :3]),
            azimuths=hypotheses.azimuths + steps[:, 3:-3],
            intrinsics=hypotheses.intrinsics + steps[:, INTRINSICS],
            proportions=counts / total_count,
        )

    def _compute_log_posteriors(self, hypotheses: Hypotheses, assignment: Assignment) -> FloatArray:
        log_likelihoods = np.log(assignment.totals) @ self._weights
        log_likelihoods += self._weights.sum() * np.log1p(-hypotheses.proportions.sum(axis=1))
        oblique_counts = np.count_nonzero(hypotheses.proportions[:, 3:], axis=1)
        return np.asarray(
            log_likelihoods + hypotheses.compute_log_priors() - OBLIQUE_PENALTY * oblique_counts
        )


def _marginalize_deviations(
    grams: FloatArray, jacobians: FloatArray, stds: FloatArray
) -> FloatArray:
    """Return the information of the lines, if each direction is off by a rotation with `stds`."""
    rotation_jacobians = jacobians[:, :, :3]
    coupling = rotation_jacobians @ grams
    inner = coupling @ rotation_jacobians.mT + np.eye(3) / np.square(stds)[..., None]
    grams = grams - coupling.mT @ np.linalg.solve(inner, coupling)  # the Woodbury identity
    return np.asarray((jacobians @ grams @ jacobians.mT).sum(axis=1))


def _find_doubtful_axes(proportions: FloatArray) -> BoolArray:
    """Return the (h, 2) mask of weak horizontal axes, which may be orthogonal only by chance."""
    axes, strongest_oblique = proportions[:, 1:3], proportions[:, 3:].max(axis=1, keepdims=True)
    is_weak = axes < np.maximum(strongest_oblique, MIN_ORTHOGONAL_PROPORTION)
    return np.asarray(is_weak & (axes < axes[:, ::-1]))


def _compute_odds(proportions: FloatArray) -> FloatArray:
    return (proportions / (1 - proportions.sum(axis=1, keepdims=True))).astype(np.float32)


def _compute_jacobians(hypotheses: Hypotheses) -> FloatArray:
    """Return the (h, DIRECTION_COUNT, PARAMETER_COUNT, 5) derivatives of the lifted points."""
    directions, projections = hypotheses.directions, hypotheses.projections
    count = len(hypotheses)
    velocities = np.zeros((count, DIRECTION_COUNT, PARAMETER_COUNT, 3))
    velocities[:, :, :3] = compute_cross_product(hypotheses.frames[:, None], directions[:, :, None])
    for index in range(3, DIRECTION_COUNT):
        velocities[:, index, index] = velocities[:, index, 0]
    # A change of the intrinsics moves a point as a change of its direction does.
    velocities[:, :, -3] = directions * directions[..., 2:] ** 2
    velocities[:, :, -3, 2] -= directions[..., 2]
    velocities[:, :, -2, 1] = directions[..., 2] / projections[:, :1, 0]
    jacobians = (velocities.reshape(count, -1, 3) @ projections).reshape(*velocities.shape[:3], 5)
    jacobians[:, :, -1, 3:] = directions @ projections[..., :2]
    return jacobians


def _linearize_prior(hypotheses: Hypotheses) -> tuple[FloatArray, FloatArray]:
    """Return the information matrix and the gradient of the negative log prior."""
    information = np.zeros((len(hypotheses), PARAMETER_COUNT, PARAMETER_COUNT))
    gradient = np.zeros((len(hypotheses), PARAMETER_COUNT, 1))
    precisions = hypotheses.prior_stds**-2
    diagonals = np.einsum("hii->hi", information)
    diagonals[:] = AZIMUTH_STD_RAD**-2
    diagonals[:, INTRINSICS] = precisions
    gradient[:, INTRINSICS, 0] = precisions * (hypotheses.intrinsics - hypotheses.prior_means)
    tilts, jacobians = hypotheses.tilts[..., None], hypotheses.tilt_axes @ hypotheses.up_jacobians
    weighted = jacobians * ((TILT_DEGREES_OF_FREEDOM + 1) / (TILT_DEGREES_OF_FREEDOM + tilts**2))
    information[:, 1:3, 1:3] += weighted.mT @ jacobians
    gradient[:, 1:3] = weighted.mT @ tilts
    return information, gradient


def _rotate_frames(frames: FloatArray, rotation_vectors: FloatArray) -> FloatArray:
    """Rotate each frame about its own axes, by the Cayley transform."""
    skew = (rotation_vectors @ CROSS_PRODUCT_BASIS).reshape(-1, 3, 3)
    scales = 4 / (4 + np.vecdot(rotation_vectors, rotation_vectors))
    return np.asarray(frames + scales[:, None, None] * (skew + skew @ skew / 2) @ frames)
