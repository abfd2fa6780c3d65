"""Ridge self-expression in closed form: each point regressed on all the other points.

With the hat matrix H = X(XᵀX + λI)⁻¹Xᵀ, the coefficient of point j for point i is Hᵢⱼ / (1 − Hᵢᵢ).
Scaled symmetrically to partial correlations, the coefficients are inner products of low-rank codes.
One eigendecomposition therefore serves every λ, and no (n_samples, n_samples) matrix is stored.

References
----------
Lu et al., "Robust and Efficient Subspace Segmentation via Least Squares Regression", ECCV 2012.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.rank_selection import (
    SHARP_EIGENGAP_RATIO,
    compute_principal_axes,
    is_isotropic,
)
from visionsub.engine.subspace import normalize_rows

MAX_RANK = 1000  # further eigenvalues are below any useful ridge
MIN_RELATIVE_RIDGE = 1e-6  # of the largest eigenvalue; above the float32 rounding error
RELATIVE_ROUNDING_ERROR = 1e-7  # of the largest eigenvalue: a null eigenvalue in float32
SHARED_AXIS_COUNT = 20  # leading axes that may be common to all clusters, whatever their number
SOFT_WHITENING_RIDGE = 0.3  # of the mean eigenvalue; equalizes the signal but not the noise
MIN_CONE_MEAN_FRACTION = 0.8  # squared mean over the second moment, along the first axis


@dataclass(frozen=True, eq=False)
class SelfExpression:
    """The eigendecomposition of XᵀX for unit-norm rows X.

    Attributes
    ----------
    axes : ndarray of shape (n_features, rank)
    eigenvalues : ndarray of shape (rank,)
        In descending order.
    coordinates : ndarray of shape (n_samples, rank)
        The rows of X in the basis `axes`.
    """

    axes: FloatArray
    eigenvalues: FloatArray
    coordinates: FloatArray

    @classmethod
    def from_points(cls, points: FloatArray) -> Self:
        """Normalize the rows of (n_samples, n_features) `points`, and decompose them in float32."""
        rows = normalize_rows(points).astype(np.float32)
        eigenvalues, axes = compute_principal_axes(rows)
        return cls(axes[:, :MAX_RANK], eigenvalues[:MAX_RANK], rows @ axes[:, :MAX_RANK])

    @property
    def is_in_cone(self) -> bool:
        """Whether the points lie in a cone, as images do. Coefficient signs then matter."""
        first_coordinates = self.coordinates[:, 0]
        second_moment = np.mean(first_coordinates**2)
        return bool(first_coordinates.mean() ** 2 > MIN_CONE_MEAN_FRACTION * second_moment)

    def select_ridge(self, n_clusters: int | None) -> float:
        """Select λ: the eigenvalue after one axis per cluster, or the last one above the noise."""
        eigenvalues = self.eigenvalues
        index = min(max(n_clusters or 0, SHARED_AXIS_COUNT), len(eigenvalues) // 2)
        # The gap after the first eigenvalue is skipped, since that axis may be only the mean.
        is_gap = eigenvalues[1:index] > SHARP_EIGENGAP_RATIO * eigenvalues[2 : index + 1]
        floored = np.maximum(eigenvalues, RELATIVE_ROUNDING_ERROR * eigenvalues[0])
        signal_ends = [
            gap + 1 for gap in np.flatnonzero(is_gap) if is_isotropic(floored[gap + 2 :])
        ]
        return float(eigenvalues[signal_ends[0] if signal_ends else index])

    def compute_whitening_matrix(self, ridge: float) -> FloatArray:
        """Compute the regularized whitening W, with WWᵀ = (XᵀX + λI)⁻¹ on the span of `axes`.

        Parameters
        ----------
        ridge : float
            λ, in the unit of `eigenvalues`.

        Returns
        -------
        ndarray of shape (n_features, rank)
        """
        return self.axes * self._compute_axis_scales(ridge)

    def whiten_points(self, ridge: float) -> FloatArray:
        """Compute (n_samples, rank) rows whose Gram matrix is H."""
        return self.coordinates * self._compute_axis_scales(ridge)

    def compute_codes(self, ridge: float) -> FloatArray:
        """Compute rows whose inner products are Hᵢⱼ / √((1 − Hᵢᵢ)(1 − Hⱼⱼ))."""
        whitened = self.whiten_points(ridge)
        return np.asarray(whitened / np.sqrt(_compute_leverage_complements(whitened)))

    def predict_leave_one_out(self, ridge: float, values: FloatArray) -> FloatArray:
        """Multiply (n_samples, n_columns) `values` by the zero-diagonal coefficient matrix."""
        whitened = self.whiten_points(ridge)
        complements = _compute_leverage_complements(whitened)
        fitted = whitened @ (whitened.T @ values)
        return np.asarray((fitted - (1 - complements) * values) / complements)

    def _compute_axis_scales(self, ridge: float) -> FloatArray:
        min_ridge = MIN_RELATIVE_RIDGE * max(float(self.eigenvalues[0]), 1)
        return np.asarray(1 / np.sqrt(self.eigenvalues + max(ridge, min_ridge)))


def to_homogeneous(points: FloatArray) -> FloatArray:
    """Append a coordinate of 1 to points of about unit norm, making affine subspaces linear."""
    return np.hstack([points, np.ones((len(points), 1), points.dtype)])


def compute_whitened_directions(points: FloatArray, affine: bool) -> FloatArray:
    """Compute softly whitened unit rows, in which independent subspaces are nearly orthogonal."""
    if affine:
        centered = points - points.mean(axis=0)
        points = to_homogeneous(centered / (np.median(np.linalg.norm(centered, axis=1)) or 1))
    expression = SelfExpression.from_points(points)
    ridge = SOFT_WHITENING_RIDGE * float(expression.eigenvalues.mean())
    return normalize_rows(expression.whiten_points(ridge))


def _compute_leverage_complements(whitened: FloatArray) -> FloatArray:
    """Compute 1 − Hᵢᵢ, as a column."""
    leverages = np.square(whitened).sum(axis=1, keepdims=True)
    return np.asarray(np.maximum(1 - leverages, MIN_RELATIVE_RIDGE))
