"""The singular values and right singular vectors of a dense factor, by LAPACK.

References
----------
Drmač and Veselić, "New Fast and Accurate Jacobi SVD Algorithm I", SIAM Journal on Matrix Analysis
and Applications, 2008.
"""

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dgejsv, dgemqrt, dgeqrt

from visionsub.arrays import BoolArray, FloatArray
from visionsub.engine.threads import limit_blas_threads

QR_PANEL_COLUMNS = 64
MAX_COLUMN_NORM_RATIO = 1e10  # beyond it, bidiagonalization leaves the small columns few digits


def compute_dense_svd(matrix: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Return all singular values and `count` right vectors as columns; via QR if it is wide."""
    row_count, column_count = matrix.shape
    with limit_blas_threads(min(matrix.shape)):
        if row_count == column_count and is_badly_scaled(np.vecdot(matrix.T, matrix.T)):
            square = np.asarray(matrix, np.float64)
            values, _, vectors, scaling, _, status = dgejsv(square, joba=0, jobu=0, jobv=0)
            if status == 0:
                return values * (scaling[0] / scaling[1]), vectors[:, :count]
        if 2 * row_count > column_count:
            vectors, values, _ = scipy.linalg.svd(matrix.T, full_matrices=False, check_finite=False)
            return values, vectors[:, :count]
        panel_size = min(QR_PANEL_COLUMNS, row_count)
        reflectors, block_factors, _ = dgeqrt(panel_size, np.asarray(matrix.T, float))
        vectors, values, _ = scipy.linalg.svd(np.triu(reflectors[:row_count]))
        padded = np.zeros((column_count, count), order="F")
        padded[:row_count] = vectors[:, :count]
        return values, dgemqrt(reflectors, block_factors, padded, overwrite_c=True)[0]


def is_badly_scaled(squared_column_norms: FloatArray) -> bool:
    """Whether the nonzero columns differ so much in scale that they need a Jacobi SVD."""
    smallest = squared_column_norms.min(where=squared_column_norms > 0, initial=np.inf)
    return bool(squared_column_norms.max() > MAX_COLUMN_NORM_RATIO**2 * smallest)


def find_constant_columns(squares: FloatArray, mean: FloatArray, row_count: int) -> BoolArray:
    """Flag the columns whose centered sum of `squares` is below the rounding of their mean."""
    return squares <= row_count * np.square(np.finfo(float).eps / 4 * mean)


def zero_constant_axes(
    squares: FloatArray, basis: FloatArray, is_constant: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Give exactly zero variance to the axes that lie along constant columns, and sort them."""
    squares = np.where(np.square(basis[is_constant]).sum(axis=0) > 0.5, 0, squares)
    order = np.argsort(-squares, kind="stable")
    return squares[order], basis[:, order]
