"""PCA from the certified eigenpairs of a Gram matrix, with an SVD of the deflated remainder."""

from dataclasses import dataclass

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows
from visionsub.engine.decomposition.centering import (
    MAX_COPIED_VALUES,
    CenteredMatrix,
)
from visionsub.engine.decomposition.components import PrincipalComponents, count_components
from visionsub.engine.decomposition.gram import GramMatrix
from visionsub.engine.decomposition.svd import (
    compute_dense_svd,
    find_constant_columns,
    is_badly_scaled,
    zero_constant_axes,
)
from visionsub.engine.decomposition.tsqr import MAX_FACTOR_VALUES, TsqrFactor
from visionsub.engine.subspace import normalize_rows

MAX_CACHED_VALUES = 2**18  # a centered copy that stays in the CPU cache saves deflation a pass
MAX_DEFLATED_FRACTION = 0.75  # of the axes; with more left, factorizing all of the data is faster


@dataclass(frozen=True, eq=False)
class PcaFit:
    """Principal components, and the scatter of all rows if the solver has computed it."""

    components: PrincipalComponents
    scatter: TsqrFactor | GramMatrix | None


def try_gram_pca(rows: Rows, count: int | None, fraction: float | None) -> PcaFit | None:
    """Return the components from the smaller Gram matrix, or None if too few are certified.

    The uncertified ones come from an SVD of the data's projection onto their own span.
    """
    data = CenteredMatrix(rows)
    if not count and rows.shape[0] * rows.shape[1] <= MAX_CACHED_VALUES:
        data.materialize()
    is_tall = data.shape[0] > data.shape[1]
    gram = GramMatrix.from_columns(data) if is_tall else GramMatrix.from_rows(data)
    squares, vectors = gram.compute_eigenpairs(count)
    if fraction:
        count = count_components(squares / (gram.squared_norm or 1), fraction)
    count = count or len(squares)
    certified_count = gram.count_certified_pairs(squares[:count], vectors[:, :count])
    if certified_count == count:
        squares, basis = squares[:count], vectors[:, :count]
        basis = basis if is_tall else _compute_right_vectors(data, basis)
        residual = data.compute_residual(basis, float(squares.sum()), gram.squared_norm)
    elif _is_deflation_worthwhile(data, gram, certified_count, len(squares)):
        deflate = _deflate_tall_data if is_tall else _deflate_wide_data
        squares, basis = deflate(data, squares[:certified_count], vectors)
        if is_tall:
            is_constant = find_constant_columns(gram.matrix.diagonal(), gram.mean, gram.row_count)
            squares, basis = zero_constant_axes(squares, basis, is_constant)
        residual = float(squares[count:].sum())
    else:
        return None
    components = PrincipalComponents.from_squares(
        squares[:count], basis[:, :count], residual, gram.mean, gram.row_count
    )
    if len(squares) == len(gram.matrix):
        factor = TsqrFactor(gram.row_count, gram.mean, (basis * np.sqrt(squares)).T)
        return PcaFit(components, factor)
    if is_tall or data.is_sparse:
        return PcaFit(components, gram if is_tall else None)
    centered = data.materialize() - data.shifted_mean
    return PcaFit(components, TsqrFactor(gram.row_count, gram.mean, centered))


def _is_deflation_worthwhile(
    data: CenteredMatrix, gram: GramMatrix, certified_count: int, eigenpair_count: int
) -> bool:
    size, column_squares = len(gram.matrix), gram.matrix.diagonal()
    remaining_count = size - certified_count
    if eigenpair_count < size or remaining_count > MAX_DEFLATED_FRACTION * size:
        return False
    if size == data.shape[0]:
        return size * data.shape[1] <= MAX_FACTOR_VALUES
    is_small = data.shape[0] * remaining_count <= MAX_COPIED_VALUES
    is_constant = find_constant_columns(column_squares, gram.mean, gram.row_count)
    return is_small and not is_badly_scaled(column_squares[~is_constant])


def _deflate_tall_data(
    data: CenteredMatrix, certified_squares: FloatArray, vectors: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return all squared singular values and axes, given all eigenvectors of AᵀA."""
    certified, complement = np.hsplit(vectors, [len(certified_squares)])
    remainder = TsqrFactor.from_rows(data.multiply(complement.T).T)
    values, rotation = compute_dense_svd(remainder.matrix, complement.shape[1])
    return np.append(certified_squares, values**2), np.hstack([certified, complement @ rotation])


def _deflate_wide_data(
    data: CenteredMatrix, certified_squares: FloatArray, vectors: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return all squared singular values and axes, given all eigenvectors of AAᵀ."""
    left, complement = np.hsplit(vectors, [len(certified_squares)])
    certified = _compute_right_vectors(data, left)
    remainder = data.multiply_transposed(complement.T)
    remainder -= remainder @ certified @ certified.T
    values, axes = compute_dense_svd(remainder, len(remainder))
    values[-1] = 0  # n centered rows span at most n − 1 dimensions
    is_null = values <= np.finfo(float).eps * np.sqrt(certified_squares[0])
    axes[:, is_null] = np.random.default_rng(0).standard_normal((len(axes), is_null.sum()))
    for _ in range(2):  # one pass leaves rounding error
        axes = np.linalg.qr(axes - certified @ (certified.T @ axes)).Q
    squares = np.append(certified_squares, np.minimum(values**2, certified_squares[-1]))
    return squares, np.hstack([certified, axes])


def _compute_right_vectors(data: CenteredMatrix, left: FloatArray) -> FloatArray:
    """Return the orthonormal columns Aᵀu / σ, for the certified columns u of `left`."""
    axes = normalize_rows(data.multiply_transposed(left.T))
    # The axes are nearly orthonormal, so a first-order Gram–Schmidt step is exact to rounding.
    axes -= np.tril(axes @ axes.T, -1) @ axes
    return axes.T
