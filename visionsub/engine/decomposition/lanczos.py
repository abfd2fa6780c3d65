"""Truncated SVD and symmetric eigendecomposition by block Lanczos with full reorthogonalization.

A block turns matrix-vector products into matrix products, which cost little more, and resolves
repeated values, which a single starting vector cannot.

References
----------
Golub, Luk and Overton, "A Block Lanczos Method for Computing the Singular Values and Corresponding
Singular Vectors of a Matrix", ACM TOMS, 1981.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from visionsub.arrays import FloatArray
from visionsub.engine.threads import use_single_blas_thread

type RowOperator = Callable[[FloatArray], FloatArray]  # applies a matrix to each row

BLOCK_SIZE = 8
RESIDUAL_TOLERANCE = 1e-12  # relative to each singular value; a residual is a backward error
MULTIPLICITY_TOLERANCE = 1e-9  # relative; the iteration may not separate closer values
RESIDUAL_FLOOR = 1e-14  # relative to the largest singular value: the attainable accuracy
CHECK_GROWTH_FACTOR = 1.15  # of the basis size between convergence checks, whose cost is cubic


def compute_truncated_svd(
    multiply: RowOperator, multiply_transposed: RowOperator, shape: tuple[int, int], count: int
) -> tuple[FloatArray, FloatArray] | None:
    """Compute the largest singular values of A by block Golub–Kahan bidiagonalization.

    Parameters
    ----------
    multiply, multiply_transposed : callable
        Apply A and Aᵀ to each row of a matrix.
    shape : (int, int)
        The shape of A.
    count : int
        The number of singular values.

    Returns
    -------
    (ndarray of shape (count,), ndarray of shape (count, shape[1])) or None
        The values, descending, and the right singular vectors. None if a dense SVD is needed: there
        is no convergence within half of the space, or a multiplicity may exceed `BLOCK_SIZE`.
    """
    max_basis_size = min(shape) // 2
    left, right = _KrylovBasis(shape[0]), _KrylovBasis(shape[1])
    projected = np.zeros((0, 0))
    initial_block = np.random.default_rng(0).standard_normal((BLOCK_SIZE, shape[0]))
    right.append_block(multiply_transposed(initial_block))
    next_check_size = 2 * count
    while left.size < max_basis_size:
        projected = np.pad(projected, (0, BLOCK_SIZE))
        projected[:, -BLOCK_SIZE:] = left.append_block(multiply(right.rows[-BLOCK_SIZE:]))
        coupling = right.append_block(multiply_transposed(left.rows[-BLOCK_SIZE:]))[-BLOCK_SIZE:]
        if left.size >= next_check_size:
            next_check_size = int(CHECK_GROWTH_FACTOR * left.size)
            u, values, vh = np.linalg.svd(projected)
            values, floor = values[:count], RESIDUAL_FLOOR * values[0]
            residuals = np.linalg.norm(coupling @ u[-BLOCK_SIZE:, :count], axis=0)
            if (residuals <= RESIDUAL_TOLERANCE * values + floor).all():
                if _has_block_multiplicity(values[values > floor]):
                    return None
                return values, vh[:count] @ right.rows[:-BLOCK_SIZE]
    return None


def compute_leading_eigenpairs(
    multiply: RowOperator, size: int, count: int, tolerance: float
) -> tuple[FloatArray, FloatArray]:
    """Compute the algebraically largest eigenvalues of a symmetric matrix.

    Parameters
    ----------
    multiply : callable
        Applies the (size, size) matrix to each row of its argument.
    size, count : int
        The order of the matrix, and the number of eigenpairs.
    tolerance : float
        The maximum residual norm, relative to the norm of the matrix.

    Returns
    -------
    eigenvalues : ndarray of shape (count,), descending
    eigenvectors : ndarray of shape (count, size)
    """
    block_size = max(BLOCK_SIZE, count)
    basis = _KrylovBasis(size)
    projected = np.zeros((0, 0))
    basis.append_block(np.random.default_rng(0).standard_normal((min(block_size, size), size)))
    while basis.size + block_size <= size // 2:
        coefficients = basis.append_block(multiply(basis.rows[-block_size:]))
        projected = np.pad(projected, (0, block_size))
        projected[:, -block_size:] = coefficients[:-block_size]
        values, vectors = np.linalg.eigh(projected, UPLO="U")
        vectors = vectors[:, ::-1][:, :count]
        residuals = np.linalg.norm(coefficients[-block_size:] @ vectors[-block_size:], axis=0)
        if residuals.max() <= tolerance * np.abs(values).max():
            return values[::-1][:count], vectors.T @ basis.rows[:-block_size]
    dense = np.linalg.eigh(multiply(np.eye(size)))
    return dense.eigenvalues[::-1][:count], dense.eigenvectors.T[::-1][:count]


class _KrylovBasis:
    """Orthonormal rows that grow by one block at a time."""

    def __init__(self, ambient_dimension: int) -> None:
        self._buffer = np.empty((0, ambient_dimension))
        self._rng = np.random.default_rng(1)
        self.size = 0

    @property
    def rows(self) -> FloatArray:
        return self._buffer[: self.size]

    @use_single_blas_thread()
    def append_block(self, block: FloatArray) -> FloatArray:
        """Add `len(block)` rows so as to span `block`; return its coefficients as columns."""
        coefficients = self.rows @ block.T
        residual = block - coefficients.T @ self.rows
        new_rows = self._orthonormalize_residual(residual, float(np.linalg.norm(block)))
        if self.size + len(block) > len(self._buffer):
            buffer = np.empty((2 * self.size + len(block), block.shape[1]))
            buffer[: self.size] = self.rows
            self._buffer = buffer
        self._buffer[self.size : self.size + len(block)] = new_rows
        self.size += len(block)
        return np.vstack([coefficients, new_rows @ block.T])

    def _orthonormalize_residual(self, residual: FloatArray, scale: float) -> FloatArray:
        """Return orthonormal rows that span `residual`, padded randomly if it is rank-deficient."""
        q, r, _ = scipy.linalg.qr(residual.T, mode="economic", pivoting=True, check_finite=False)
        is_negligible = np.abs(r.diagonal()) <= np.finfo(float).eps * scale
        q[:, is_negligible] = self._rng.standard_normal((len(q), is_negligible.sum()))
        reorthogonalized = q.T - (self.rows @ q).T @ self.rows  # one pass leaves rounding error
        q = scipy.linalg.qr(reorthogonalized.T, mode="economic", check_finite=False)[0]
        return np.asarray(q.T)


def _has_block_multiplicity(values: FloatArray) -> bool:
    """Whether `BLOCK_SIZE` of the descending values are equal, and smaller ones follow."""
    first, last = values[: 1 - BLOCK_SIZE], values[BLOCK_SIZE - 1 :]
    is_repeated = first - last <= MULTIPLICITY_TOLERANCE * first
    return bool((is_repeated & (last > (1 + MULTIPLICITY_TOLERANCE) * values[-1:])).any())
