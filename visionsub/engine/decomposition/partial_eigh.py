"""The leading eigenpairs of a dense positive semidefinite matrix, by the fastest solver.

Lanczos iteration can skip an eigenvalue, so its result (Λ, V) is verified: if τI − G + VΛVᵀ has a
Cholesky factor, then by interlacing G has at most `len(Λ)` eigenvalues above τ.

References
----------
Rump, "Verification of Positive Definiteness", BIT Numerical Mathematics, 2006.
"""

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from visionsub.arrays import FloatArray
from visionsub.engine.threads import limit_blas_threads

# The matrix order, and the order per eigenpair, above which a solver is faster than the next.
MIN_BISECTION_SIZE, MIN_BISECTION_SIZE_RATIO = 48, 8
MIN_LANCZOS_SIZE, MIN_LANCZOS_SIZE_RATIO = 350, 15
LANCZOS_TOLERANCE = 1e-13  # residual norm over the eigenvalue
EXTRA_LANCZOS_VECTORS = 30  # beyond two per eigenpair; fewer need more restarts on a flat spectrum


def compute_partial_eigh(matrix: FloatArray, count: int | None) -> tuple[FloatArray, FloatArray]:
    """Return at least `count` leading eigenvalues, or all, ascending, and column vectors."""
    size = len(matrix)
    with limit_blas_threads(size):
        if count and size >= max(MIN_LANCZOS_SIZE, MIN_LANCZOS_SIZE_RATIO * count):
            eigenpairs = _try_lanczos(matrix, count)
            if eigenpairs and are_leading_eigenpairs(matrix, *eigenpairs):
                return eigenpairs
        if count and size >= max(MIN_BISECTION_SIZE, MIN_BISECTION_SIZE_RATIO * count):
            values, vectors = scipy.linalg.eigh(
                matrix.T, subset_by_index=(size - count, size - 1), check_finite=False
            )
            if len(values) == count:  # bisection can miss values of a tight cluster
                return values, vectors
        return np.linalg.eigh(matrix)


def are_leading_eigenpairs(matrix: FloatArray, values: FloatArray, vectors: FloatArray) -> bool:
    """Prove that all other eigenvalues of `matrix` are below the given ones, or return False."""
    size, smallest = len(matrix), values.min()
    # The worst-case rounding errors of the factorization and of the deflation.
    margin = np.finfo(float).eps * (size**2 * smallest + (len(values) + 2) * matrix.trace())
    if smallest <= margin:
        return False
    factor = np.asarray(vectors * np.sqrt(values), np.float64)
    shifted = blas.dsyrk(1.0, factor, beta=-1.0, c=np.asarray(matrix.T, np.float64), lower=True)
    shifted[np.diag_indices(size)] += smallest - margin
    return bool(lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)[1] == 0)


def _try_lanczos(matrix: FloatArray, count: int) -> tuple[FloatArray, FloatArray] | None:
    """Return None if ARPACK does not converge in about the time of a dense solver."""
    size, basis_size = len(matrix), 2 * count + EXTRA_LANCZOS_VECTORS
    scale = max(matrix.trace(), np.finfo(float).tiny)  # ARPACK's tolerance has an absolute floor
    column_major = np.asfortranarray(matrix.T, np.float64)
    operator = LinearOperator(
        (size, size), lambda vector: blas.dsymv(1 / scale, column_major, vector), dtype=np.float64
    )
    try:
        values, vectors = eigsh(
            operator,
            count,
            which="LA",
            ncv=basis_size,
            maxiter=size // basis_size,
            tol=LANCZOS_TOLERANCE,
            rng=0,
        )
    except ArpackError:
        return None
    return scale * values, vectors
