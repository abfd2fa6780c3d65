"""A mixture component: heavy-tailed probabilistic PCA (PPCA).

With Σ = U Λ Uᵀ + σ²(I − UUᵀ) and q = (x − μ)ᵀ Σ⁻¹ (x − μ) in D dimensions,

    log p(x) = −½ log|Σ| − ½ (ν + D) log(ν + q) + a constant common to all components.

For an affine subspace this is Student's t. For a linear one μ and ν are zero, and it is the angular
central Gaussian, which depends only on the direction of x.

References
----------
Tipping and Bishop, "Mixtures of Probabilistic Principal Component Analyzers", 1999.
Tyler, "Statistical Analysis for the Angular Central Gaussian Distribution on the Sphere", 1987.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.rank_selection import (
    MIN_NOISE_VARIANCE,
    compute_axis_cost,
    compute_covariance_costs,
    compute_principal_axes,
    estimate_noise_variances,
    select_dimension,
)
from visionsub.engine.subspace import Subspace

AFFINE_DEGREES_OF_FREEDOM = 4.0  # ν; tails this heavy keep an outlier from rotating the subspace
MAX_RELATIVE_WEIGHT = (
    3.0  # over the geometric mean; unbounded, a small cluster collapses to a point
)
MIN_EFFECTIVE_WEIGHT = 0.1  # of the largest weight; lighter points do not count in rank selection
MIN_EIGENGAP_RATIO = 2.0  # true subspaces exceed it, even in strong noise
MAX_SUBSPACE_DIMENSION = 40  # above it, an eigengap only reflects a few constant features
MAX_LEVERAGE = 0.9  # fraction of an axis's variance that one point may contribute
INLIER_VARIANCE_FACTOR = 4.0  # an inlier's maximum squared distance, over the residual variance
MIN_INLIER_FRACTION = 0.8  # noise leaves a larger fraction of the members within that distance
ROBUST_FIT_STEPS = 5
MIN_RESPONSIBILITY = 0.02  # points with a lower one are excluded from the M-step


@dataclass(frozen=True, eq=False)
class Component:
    """A subspace with the variances within it and orthogonal to it.

    Attributes
    ----------
    subspace : Subspace
        U and μ.
    variances : ndarray of shape (dimension,)
        Λ, descending.
    noise_variance : float
        σ².
    eigengap : float
        Ratio of the smallest variance within the subspace to the largest outside it.
    sample_count : float
        Sum of the responsibilities of the points to which it was fitted.
    affine : bool
    """

    subspace: Subspace
    variances: FloatArray
    noise_variance: float
    eigengap: float
    sample_count: float
    affine: bool

    @classmethod
    def for_outliers(cls, ambient_dimension: int, affine: bool) -> Self:
        """Create the isotropic outlier density, for points of about unit norm."""
        origin = Subspace(np.empty((ambient_dimension, 0)), np.zeros(ambient_dimension))
        return cls(origin, np.empty(0), 1 / ambient_dimension, 1.0, 0.0, affine)

    @classmethod
    def fit(
        cls,
        points: FloatArray,
        weights: FloatArray,
        sample_count: float,
        affine: bool,
        max_dimension: int | None = None,
    ) -> Self:
        """Fit weighted PPCA, selecting the dimension by MDL up to `max_dimension`."""
        ambient_dimension = points.shape[1]
        weights = weights / weights.sum()
        offset = weights @ points if affine else np.zeros(ambient_dimension)
        variances, axes = compute_principal_axes((points - offset) * np.sqrt(weights)[:, None])

        weighted_count = int(np.count_nonzero(weights >= MIN_EFFECTIVE_WEIGHT * weights.max()))
        effective_count = max(min(sample_count, weighted_count) - affine, 0)  # the mean costs one
        dimension = select_dimension(
            variances, effective_count, ambient_dimension, min_dimension=int(not affine)
        )
        dimension = dimension if max_dimension is None else min(dimension, max_dimension)
        noise_variances = estimate_noise_variances(variances, effective_count, ambient_dimension)
        noise = float(noise_variances[min(dimension, len(noise_variances) - 1)])

        # The padding defines the eigengap for dimension 0 and for full rank.
        padded = np.concatenate([[1 / ambient_dimension], variances, [0]])
        padded = np.maximum(padded, MIN_NOISE_VARIANCE)
        eigengap = float(padded[dimension] / max(padded[dimension + 1], noise))
        is_wide = len(points) < ambient_dimension  # the weakest axes are then not quite orthogonal
        basis = np.linalg.qr(axes[:, :dimension]).Q if is_wide else axes[:, :dimension].copy()
        signal = np.maximum(variances[:dimension], noise)
        return cls(Subspace(basis, offset), signal, noise, eigengap, sample_count, affine)

    @classmethod
    def fit_robustly(cls, points: FloatArray, affine: bool) -> Self:
        """Fit PPCA, and refine it with Tyler's weights if it is a low-dimensional subspace."""
        responsibilities = np.ones(len(points))
        component = cls.fit(points, responsibilities, len(points), affine)
        if component.has_eigengap and component.dimension <= MAX_SUBSPACE_DIMENSION:
            for _ in range(ROBUST_FIT_STEPS):
                component = component.refit(points, responsibilities)
        return component

    @property
    def dimension(self) -> int:
        return len(self.variances)

    @property
    def residual_variance(self) -> float:
        """The total variance orthogonal to the subspace."""
        return self.noise_variance * (self.subspace.ambient_dimension - self.dimension)

    @property
    def has_eigengap(self) -> bool:
        """Whether the spectrum drops by `MIN_EIGENGAP_RATIO` after the last axis."""
        return self.eigengap >= MIN_EIGENGAP_RATIO

    @cached_property
    def description_length(self) -> float:
        """The nats that encode the parameters."""
        ambient_dimension, sample_count = self.subspace.ambient_dimension, self.sample_count
        variances = np.append([1] * self.affine, self.variances)  # the offset counts as an axis
        signal_to_noise = variances / self.noise_variance
        axis_cost = compute_axis_cost(signal_to_noise, sample_count, ambient_dimension).sum()
        covariance_cost = compute_covariance_costs(variances, sample_count, ambient_dimension)[-1]
        prior_and_noise_cost = np.log1p(sample_count)
        codimension = ambient_dimension - self.dimension
        return float(codimension * axis_cost + covariance_cost + prior_and_noise_cost)

    def refit(self, points: FloatArray, responsibilities: FloatArray) -> Self:
        """Run one M-step with the (n_samples,) `responsibilities` of this component."""
        is_member = responsibilities >= min(MIN_RESPONSIBILITY, float(responsibilities.max()))
        points = points[is_member]
        responsibilities = responsibilities[is_member] + np.finfo(float).tiny
        weights = self.compute_tyler_weights(points, responsibilities)
        sample_count = float(responsibilities.sum())
        fitted = self.fit(points, weights, sample_count, self.affine)
        # An outlier that spans an axis alone has a zero residual, so reweighting cannot reject it.
        is_outlier = fitted._compute_leverages(points, weights) > MAX_LEVERAGE
        outlier_count = is_outlier.sum()
        inlier_dimension = fitted.dimension - outlier_count
        if outlier_count and sample_count - outlier_count > 2 * (inlier_dimension + 1):
            return self.fit(points[~is_outlier], weights[~is_outlier], sample_count, self.affine)
        return fitted

    def compute_tyler_weights(self, points: FloatArray, responsibilities: FloatArray) -> FloatArray:
        """Compute weights proportional to `responsibilities` / (ν + q), with an upper bound."""
        log_distances = self._compute_log_mahalanobis(points)
        mean_log_distance = log_distances @ responsibilities / responsibilities.sum()
        relative_weights = np.exp(mean_log_distance - log_distances)
        return np.asarray(responsibilities * np.minimum(relative_weights, MAX_RELATIVE_WEIGHT))

    def compute_log_density(self, points: FloatArray) -> FloatArray:
        """Compute log p(x) of each row, up to the common constant."""
        ambient_dimension, noise = points.shape[1], self.noise_variance
        log_determinant = np.log(self.variances / noise).sum() + ambient_dimension * np.log(noise)
        exponent = self._degrees_of_freedom + ambient_dimension
        return np.asarray(-(log_determinant + exponent * self._compute_log_mahalanobis(points)) / 2)

    def contains_most(self, points: FloatArray) -> bool:
        """Return whether the component has an eigengap, and most `points` are its inliers."""
        squared_distances = np.square(self.subspace.distance(points))
        is_inlier = squared_distances < INLIER_VARIANCE_FACTOR * self.residual_variance
        return bool(self.has_eigengap and is_inlier.sum() > MIN_INLIER_FRACTION * len(points))

    @property
    def _degrees_of_freedom(self) -> float:
        return AFFINE_DEGREES_OF_FREEDOM if self.affine else MIN_NOISE_VARIANCE

    def _compute_leverages(self, points: FloatArray, weights: FloatArray) -> FloatArray:
        squared_coordinates = np.square(self.subspace.coordinates(points))
        return np.asarray(weights / weights.sum() * (squared_coordinates @ (1 / self.variances)))

    def _compute_log_mahalanobis(self, points: FloatArray) -> FloatArray:
        """Compute log(ν + q)."""
        centered = points - self.subspace.offset if self.affine else points
        squared_coordinates = np.square(centered @ self.subspace.basis)
        squared_norms = np.einsum("ij,ij->i", centered, centered)
        squared_residuals = squared_norms - squared_coordinates @ np.ones(self.dimension)
        signal_term = squared_coordinates @ (1 / self.variances)
        noise_term = np.maximum(squared_residuals, 0) / self.noise_variance
        return np.asarray(np.log(self._degrees_of_freedom + (signal_term + noise_term)))
