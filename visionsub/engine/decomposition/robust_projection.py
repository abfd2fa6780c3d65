"""Projection onto a subspace when up to half of a point's features are outliers.

The coordinates are an M-estimate on a fixed sample of the features, so their cost does not depend
on the ambient dimension. This module does not import SciPy.

References
----------
M. J. Black and A. D. Jepson, "EigenTracking: robust matching and tracking of articulated objects
using a view-based representation", IJCV 1998.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.least_squares import run_irls, solve_weighted_least_squares

IRLS_STEPS = 3
MAD_TO_STD = 1.4826  # of a normal distribution


@dataclass(frozen=True, eq=False)
class RobustProjector:
    """An affine subspace, with the sample of features from which coordinates are estimated.

    Attributes
    ----------
    offset : ndarray of shape (n_features,)
    basis : ndarray of shape (dimension, n_features)
        Directions with entries of order one. They need not be orthogonal or independent.
    sample_indices : ndarray of shape (n_sampled,)
        The sampled features.
    design : ndarray of shape (n_sampled, dimension)
        The basis at those features.
    """

    offset: FloatArray
    basis: FloatArray
    sample_indices: IntArray
    design: FloatArray

    @classmethod
    def from_basis(cls, offset: FloatArray, basis: FloatArray, sample_indices: IntArray) -> Self:
        """Return the projector that reads the features `sample_indices`."""
        return cls(offset, basis, sample_indices, basis.T[sample_indices].astype(float))

    def fit_coordinates(
        self,
        point: NDArray[Any],
        min_noise: float,
        initial: FloatArray | None = None,
        steps: int = IRLS_STEPS,
    ) -> FloatArray:
        """Estimate the coordinates of a point by IRLS with Cauchy weights.

        Parameters
        ----------
        point : ndarray of shape (n_features,)
        min_noise : float
            The lower bound of the Cauchy scale, which is estimated from the median residual.
        initial : ndarray of shape (dimension,), optional
            The starting coordinates, such as those of the previous point. Zero by default.
        steps : int
            The number of iterations.

        Returns
        -------
        ndarray of shape (dimension,)
        """
        targets = point[self.sample_indices] - self.offset[self.sample_indices]
        middle = len(targets) // 2

        def compute_weights(coordinates: FloatArray) -> FloatArray:
            squares = np.square(targets - self.design @ coordinates)
            variance = max(MAD_TO_STD**2 * np.partition(squares, middle)[middle], min_noise**2)
            return np.asarray(variance / (variance + squares))

        def refit(_: FloatArray, weights: FloatArray) -> FloatArray:
            return np.asarray(solve_weighted_least_squares(self.design, targets, weights), float)

        initial = np.zeros(len(self.basis)) if initial is None else initial
        return run_irls(initial, compute_weights, refit, steps)

    def reconstruct_point(self, coordinates: FloatArray) -> FloatArray:
        """Return the (n_features,) point of the subspace that has `coordinates`."""
        point = coordinates.astype(self.basis.dtype) @ self.basis
        point += self.offset
        return point


def compute_masked_median(rows: NDArray[np.uint8], is_valid: BoolArray) -> NDArray[np.uint8]:
    """Compute the lower median of the valid entries along the first axis.

    Bisection on the eight bits is several times faster than sorting each column.

    Parameters
    ----------
    rows : uint8 ndarray of shape (n_rows, ...)
        At most 255 rows.
    is_valid : bool ndarray that broadcasts to the shape of `rows`

    Returns
    -------
    uint8 ndarray of shape (...)
        Undefined where no entry is valid.
    """
    validity = is_valid.view(np.uint8)
    rank = (validity.sum(axis=0, dtype=np.uint8) - np.uint8(1)) // 2
    values = rows | (validity - np.uint8(1))  # an invalid entry is 255, so never below a threshold
    median = np.zeros(rows.shape[1:], np.uint8)
    for bit in np.array([128, 64, 32, 16, 8, 4, 2, 1], np.uint8):
        counts = (values < median + bit).view(np.uint8).sum(axis=0, dtype=np.uint8)
        median += bit * (counts <= rank).view(np.uint8)
    return median
