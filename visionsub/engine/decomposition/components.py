"""The result of PCA, which is also a Gaussian model of the data (probabilistic PCA).

References
----------
Tipping and Bishop, "Probabilistic Principal Component Analysis", JRSS B, 1999.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import Subspace, fix_signs

MIN_RELATIVE_STD = 1e-14  # relative to a column's spread; anything smaller is the solver's error


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """The affine subspace of maximum variance, and the variance inside and outside it.

    The methods take points of shape (..., n_features).

    Attributes
    ----------
    subspace : Subspace
        Its offset is the mean, and the columns of its basis are the principal axes.
    variances : ndarray of shape (dimension,)
        The variance along each axis, in descending order.
    residual_variance : float
        The variance summed over all directions orthogonal to the subspace.
    """

    subspace: Subspace
    variances: FloatArray
    residual_variance: float

    @classmethod
    def from_squares(
        cls,
        squares: FloatArray,
        basis: FloatArray,
        residual: float,
        mean: FloatArray,
        row_count: int,
    ) -> Self:
        """Construct from the sums of squares of `row_count` rows along `basis`, and outside it."""
        degrees_of_freedom = max(1, row_count - 1)
        subspace = Subspace(fix_signs(basis), mean)
        return cls(subspace, squares / degrees_of_freedom, residual / degrees_of_freedom)

    @property
    def total_variance(self) -> float:
        """The trace of the covariance matrix."""
        return float(self.variances.sum()) + self.residual_variance

    @property
    def variance_ratios(self) -> FloatArray:
        """The fraction of the total variance along each axis."""
        return self.variances / (self.total_variance or 1)

    @property
    def noise_variance(self) -> float:
        """The mean variance of the directions orthogonal to the subspace."""
        return self.residual_variance / max(1, self._codimension)

    def truncate_to_rank(self, rank: int) -> PrincipalComponents:
        """Return the first `rank` components."""
        subspace = Subspace(self.subspace.basis[:, :rank].copy(), self.subspace.offset)
        residual_variance = self.residual_variance + float(self.variances[rank:].sum())
        return PrincipalComponents(subspace, self.variances[:rank], residual_variance)

    def truncate_to_variance(self, fraction: float) -> PrincipalComponents:
        """Return the shortest prefix that explains more than `fraction` of the variance."""
        return self.truncate_to_rank(count_components(self.variance_ratios, fraction))

    def whiten(self, points: FloatArray) -> FloatArray:
        """Return coordinates of unit variance; 0 along an axis of zero variance."""
        return self.subspace.coordinates(points) * self._whitening_scales

    def unwhiten(self, coordinates: FloatArray) -> FloatArray:
        """Return the points of the subspace that have these whitened coordinates."""
        return self.subspace.point_at(coordinates * np.sqrt(self.variances))

    def compute_squared_mahalanobis(self, points: FloatArray) -> FloatArray:
        """Return Σ yᵢ²/λᵢ + r²/σ², for coordinates y, residual r and noise variance σ²."""
        variances, noise = self._floored_variances
        inside = np.square(self.subspace.coordinates(points)) @ (1 / variances)
        outside = np.square(self.subspace.distance(points)) / noise if self._codimension else 0
        return np.asarray(inside + outside)

    def compute_log_likelihood(self, points: FloatArray) -> FloatArray:
        """Return the log density of each point under probabilistic PCA."""
        variances, noise = self._floored_variances
        log_determinant = np.log(variances).sum() + self._codimension * np.log(noise)
        constant = log_determinant + self.subspace.ambient_dimension * np.log(2 * np.pi)
        return np.asarray(-0.5 * (self.compute_squared_mahalanobis(points) + constant))

    def compute_covariance(self) -> FloatArray:
        """Return the (n_features, n_features) covariance matrix under probabilistic PCA."""
        return self._compose_matrix(self.variances, self.noise_variance)

    def compute_precision(self) -> FloatArray:
        """Return the inverse of the covariance matrix, as `compute_log_likelihood` uses it."""
        variances, noise = self._floored_variances
        return self._compose_matrix(1 / variances, 1 / noise if self._codimension else 0)

    def _compose_matrix(self, axis_values: FloatArray, complement_value: float) -> FloatArray:
        basis = self.subspace.basis
        matrix = basis * (axis_values - complement_value) @ basis.T
        matrix[np.diag_indices_from(matrix)] += complement_value
        return matrix

    @property
    def _codimension(self) -> int:
        return self.subspace.ambient_dimension - self.subspace.dimension

    @cached_property
    def _whitening_scales(self) -> FloatArray:
        return compute_whitening_scales(self.subspace.basis, self.subspace.offset, self.variances)

    @cached_property
    def _floored_variances(self) -> tuple[FloatArray, float]:
        """The axis and noise variances, kept positive so that rank-deficient data has a density."""
        basis, mean, noise = self.subspace.basis, self.subspace.offset, self.noise_variance
        squared_magnitude = float(self.variances.max(initial=0) + np.square(mean).max())
        floor = MIN_RELATIVE_STD**2 * (squared_magnitude or 1)
        errors = _estimate_column_errors(basis, mean, self.variances)
        outside_fractions = np.maximum(1 - np.square(basis).sum(axis=1), 0)
        if self.residual_variance <= np.square(errors) @ outside_fractions:
            noise = floor
        return np.where(self._whitening_scales > 0, self.variances, floor), noise


def count_components(variance_ratios: FloatArray, fraction: float) -> int:
    """Return the length of the shortest prefix of `variance_ratios` that exceeds `fraction`."""
    count = int(np.searchsorted(variance_ratios.cumsum(), fraction, "right")) + 1
    return min(count, len(variance_ratios))


def compute_whitening_scales(
    basis: FloatArray, mean: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return 1 / std for each axis, or 0 if its std is only the rounding error of its columns."""
    stds = np.sqrt(variances)
    is_real = stds > _estimate_column_errors(basis, mean, variances) @ np.abs(basis)
    return np.asarray(1 / np.where(is_real, stds, np.inf))


def _estimate_column_errors(
    basis: FloatArray, mean: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return each column's rounding error: that of storing its offset, and that of the solver."""
    stds = np.sqrt(np.square(basis) @ variances)
    return np.asarray(np.finfo(float).eps * np.abs(mean) + MIN_RELATIVE_STD * stds)
