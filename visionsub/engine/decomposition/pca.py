"""PCA with the accuracy of an SVD of the centered data, by the cheapest solver that attains it.

The Gram matrix serves where its error bound certifies every returned component, and block Lanczos
where its residuals do. Otherwise the data is factorized by TSQR and SVD.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows
from visionsub.engine.decomposition.centering import (
    MAX_COPIED_VALUES,
    CenteredMatrix,
    estimate_effective_rank,
)
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.engine.decomposition.gram_pca import PcaFit, try_gram_pca
from visionsub.engine.decomposition.lanczos import RowOperator, compute_truncated_svd
from visionsub.engine.decomposition.svd import (
    compute_dense_svd,
    find_constant_columns,
    zero_constant_axes,
)
from visionsub.engine.decomposition.tsqr import TsqrFactor, check_factor_size
from visionsub.engine.threads import use_single_blas_thread

EIGH_COST_RATIO = 1.5  # the time of a partial eigh of order m, over that of an m × m Gram matrix
MAX_SMALL_VALUES = 2**15  # all components of smaller data cost less than a failed certificate
FLAT_RANK_FRACTION = 0.5  # of the shorter side; with a higher effective rank, Lanczos is slow
FLAT_SLOWDOWN = 5  # the measured factor by which it then is


class _LanczosCrossover(NamedTuple):
    """The measured matrix size above which Lanczos is faster than a dense factorization."""

    base_columns: int
    columns_per_component: int

    def is_exceeded(self, column_count: float, component_count: int | None) -> bool:
        if component_count is None:
            return False
        return self.base_columns + self.columns_per_component * component_count <= column_count


SVD_CROSSOVER = _LanczosCrossover(200, 8)  # against an SVD
GRAM_CROSSOVER = _LanczosCrossover(1500, 50)  # against the Gram matrix and its eigh
QR_CROSSOVER = _LanczosCrossover(450, 10)  # against a QR of tall data, followed by Lanczos


def compute_principal_components(rows: Rows, count: int | None = None) -> PrincipalComponents:
    """Compute PCA with the fastest exact solver; k ≪ d components cost about O(ndk).

    Parameters
    ----------
    rows : ndarray or csr_array of shape (n_samples, n_features)
        Finite values of any real dtype. It may be memory-mapped.
    count : int, optional
        The number of leading components. By default, min(n_samples, n_features).

    Returns
    -------
    PrincipalComponents
    """
    return fit_pca(rows, count).components


def fit_pca(rows: Rows, count: int | None = None, fraction: float | None = None) -> PcaFit:
    """Compute `count` components, or all, or at least enough for a `fraction` of the variance."""
    count = min(count, *rows.shape) if count else None
    can_iterate = SVD_CROSSOVER.is_exceeded(min(rows.shape), count)
    if not can_iterate:
        check_factor_size(*rows.shape, component_count=count if issparse(rows) else None)
    is_small = not count and rows.shape[0] * rows.shape[1] <= MAX_SMALL_VALUES
    prefers_lanczos = can_iterate and _is_lanczos_faster_than_gram(rows, count)
    if not (is_small or prefers_lanczos) and (fit := try_gram_pca(rows, count, fraction)):
        return fit
    if count and can_iterate and (issparse(rows) or QR_CROSSOVER.is_exceeded(rows.shape[1], count)):
        if components := _try_lanczos(rows, count):
            return PcaFit(components, None)
        check_factor_size(*rows.shape, component_count=count if issparse(rows) else None)
        if prefers_lanczos and (fit := try_gram_pca(rows, count, fraction)):
            return fit
    factor = TsqrFactor.from_rows(rows)
    return PcaFit(decompose_factor(factor, count), factor)


def decompose_factor(
    factor: TsqrFactor, count: int | None = None, *, allow_lanczos: bool = True
) -> PrincipalComponents:
    """Return the `count` leading principal components, or all, of the rows in `factor`."""
    matrix = factor.matrix
    if count and allow_lanczos and SVD_CROSSOVER.is_exceeded(len(matrix), count):
        svd = _run_lanczos(lambda v: v @ matrix.T, lambda u: u @ matrix, matrix.shape, count)
        if svd:
            squares, basis = svd
            residual = float(np.square(matrix - matrix @ basis @ basis.T).sum())
            return PrincipalComponents.from_squares(
                squares, basis, residual, factor.mean, factor.row_count
            )
    count = min(count or factor.row_count, factor.row_count, len(factor.mean))
    values, basis = compute_dense_svd(matrix, count)
    values[factor.row_count - 1 :] = 0  # n centered rows span at most n − 1 dimensions
    is_constant = find_constant_columns(
        np.vecdot(matrix.T, matrix.T), factor.mean, factor.row_count
    )
    squares, basis = zero_constant_axes(values[:count] ** 2, basis, is_constant)
    residual = float(values[count:] @ values[count:])
    return PrincipalComponents.from_squares(squares, basis, residual, factor.mean, factor.row_count)


def _is_lanczos_faster_than_gram(rows: Rows, count: int | None) -> bool:
    short_side, long_side = sorted(rows.shape)
    if issparse(rows) or (len(rows) == short_side and rows.size > MAX_COPIED_VALUES):
        return True  # it needs no copy
    cost = short_side * (1 + EIGH_COST_RATIO * short_side / long_side)
    if not GRAM_CROSSOVER.is_exceeded(cost, count):
        return False
    is_flat = estimate_effective_rank(rows) > FLAT_RANK_FRACTION * short_side
    return not is_flat or GRAM_CROSSOVER.is_exceeded(cost / FLAT_SLOWDOWN, count)


def _try_lanczos(rows: Rows, count: int) -> PrincipalComponents | None:
    data = CenteredMatrix(rows, allow_offset=True)
    if data.shape[0] * data.shape[1] <= MAX_COPIED_VALUES:
        data.materialize()
    if not (svd := _run_lanczos(data.multiply, data.multiply_transposed, data.shape, count)):
        return None
    squares, basis = svd
    residual = data.compute_residual(basis, float(squares.sum()), data.compute_squared_norm())
    return PrincipalComponents.from_squares(squares, basis, residual, data.mean, data.shape[0])


@use_single_blas_thread()
def _run_lanczos(
    multiply: RowOperator, multiply_transposed: RowOperator, shape: tuple[int, int], count: int
) -> tuple[FloatArray, FloatArray] | None:
    svd = compute_truncated_svd(multiply, multiply_transposed, shape, count)
    return svd and (svd[0] ** 2, svd[1].T)
