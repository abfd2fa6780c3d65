"""Classical multidimensional scaling (MDS), with the landmark out-of-sample extension.

References
----------
Torgerson, "Multidimensional Scaling: I. Theory and Method", Psychometrika, 1952.
De Silva and Tenenbaum, "Sparse Multidimensional Scaling Using Landmark Points", 2004.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import iter_row_blocks
from visionsub.engine.decomposition.lanczos import compute_leading_eigenpairs
from visionsub.engine.subspace import compute_column_signs
from visionsub.errors import InputError

SYMMETRY_TOLERANCE = 1e-5  # relative to the largest squared distance; allows float32 rounding
TOLERANCE_EXPONENT = 0.75  # the eigensolver's tolerance is eps to this power: 2e-12, float32 6e-6


@dataclass(frozen=True, eq=False)
class MdsModel:
    """The leading eigenpairs of B = −½ J D² J, where J is the centering matrix."""

    eigenvalues: FloatArray  # (dimension,), descending; non-positive ones are set to 0
    eigenvectors: FloatArray  # (n_points, dimension), orthonormal columns
    mean_squared_distances: FloatArray  # (n_points,), the row means of D²

    @property
    def coordinates(self) -> FloatArray:
        return self.eigenvectors * np.sqrt(self.eigenvalues)

    def transform_points(self, squared_distances: FloatArray) -> FloatArray:
        """Embed new points from their (n_queries, n_points) squared distances."""
        scales = np.where(self.eigenvalues > 0, np.sqrt(self.eigenvalues), np.inf)
        centered = self.mean_squared_distances - squared_distances
        return np.asarray(centered @ (self.eigenvectors / (2 * scales)))


def square_distance_matrix(distances: NDArray[Any]) -> FloatArray:
    """Return the elementwise squares; raise `InputError` unless it is a valid distance matrix."""
    size = len(distances)
    check_nonnegative(distances)
    if distances.shape != (size, size):
        raise InputError(f"the distances have shape {distances.shape}; expected a square matrix")
    squares: FloatArray = np.square(distances, dtype=np.float64)
    tolerance = SYMMETRY_TOLERANCE * squares.max()
    if squares.diagonal().max() > tolerance:
        raise InputError("the matrix has a nonzero diagonal; expected distances, not similarities")
    for rows in iter_row_blocks(size, size, min_rows=64):
        transposed = squares[: rows.stop, rows].T
        if np.abs(squares[rows, : rows.stop] - transposed).max() > tolerance:
            raise InputError("the distance matrix is not symmetric; use (D + D.T) / 2")
    return squares


def check_nonnegative(distances: NDArray[Any]) -> None:
    """Raise `InputError`, with the prefix that scikit-learn's checks require, for a value < 0."""
    if (minimum := distances.min()) < 0:
        raise InputError(f"Negative values in data: distances must be >= 0, got {minimum:g}")


def fit_classical_mds(squared_distances: FloatArray, dimension: int) -> MdsModel:
    """Fit MDS to a symmetric (n_points, n_points) matrix D², by Lanczos without forming B."""
    size, dtype = len(squared_distances), squared_distances.dtype

    def multiply_double_centered(rows: FloatArray) -> FloatArray:
        product = (squared_distances @ _center_rows(rows).T.astype(dtype, order="C")).T
        return -0.5 * _center_rows(product.astype(np.float64))

    tolerance = float(np.finfo(dtype).eps) ** TOLERANCE_EXPONENT
    values, vectors = compute_leading_eigenpairs(
        multiply_double_centered, size, dimension, tolerance
    )
    row_means = (squared_distances @ np.ones(size, dtype)).astype(float) / size
    is_positive = values > tolerance * values[0]
    eigenvectors = _center_rows(vectors).T * compute_column_signs(vectors.T)
    return MdsModel(values * is_positive, eigenvectors, row_means)


def compute_residual_variances(
    distances: FloatArray, sources: FloatArray, targets: FloatArray
) -> FloatArray:
    """Measure how well each number of leading coordinates preserves the given distances.

    Parameters
    ----------
    distances : ndarray of shape (n_sources, n_targets)
    sources, targets : ndarray of shape (n_sources, dimension) and (n_targets, dimension)
        The embedded points.

    Returns
    -------
    ndarray of shape (dimension,)
        1 − r² between `distances` and the Euclidean distances in the first 1, 2, … coordinates.
    """
    reference = (distances - distances.mean()).ravel()
    squares = np.zeros(distances.shape)
    residuals = []
    for source, target in zip(sources.T, targets.T, strict=True):
        squares += np.square(source[:, None] - target)
        embedded = np.sqrt(squares).ravel()
        embedded -= embedded.mean()
        norm_product = np.linalg.norm(reference) * np.linalg.norm(embedded)
        residuals.append(1 - (reference @ embedded / norm_product) ** 2 if norm_product else 1)
    return np.array(residuals, float).clip(min=0)


def _center_rows(rows: FloatArray) -> FloatArray:
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))
