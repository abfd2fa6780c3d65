"""The centered data A = X − mean as an operator, for dense, memory-mapped or sparse X.

A = J S, where S = X − shift is formed explicitly and J, which removes the remaining mean, is
applied to products. The shift is so near the mean that J cancels no significant digits.
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import BLOCK_VALUES, Rows, densify_rows, iter_row_blocks

MAX_COPIED_VALUES = 2**25  # 256 MB of float64; larger data is shifted again on each pass
SHIFT_SAMPLE_COUNT = 256  # the standard error of their mean is 0.06 standard deviations
MAX_UNSHIFTED_MEAN_RATIO = 0.3  # of a column's root mean square; a smaller mean needs no shift
MAX_UNSHIFTED_NORM_RATIO = 5  # ‖X‖ / ‖A‖ up to which plain products lose under one digit
MAX_PROJECTED_OFFSET_RATIO = 50  # ‖mean‖ / std; uncentered products then err by about 1e-14 std
FLATNESS_SAMPLE_COUNT = 48  # their 1,128 inner products estimate tr(C²) within about 10%
MIN_BROADCAST_COLUMNS = 64  # NumPy broadcasts a shorter row more slowly than it reads a tiled one
MIN_RESIDUAL_FRACTION = 1e-4  # a smaller residual loses digits if it is computed as a difference


class CenteredMatrix:
    """The matrix `rows - mean` in float64. Sparse rows stay sparse.

    `allow_offset` saves the shift of moderately offset data, at the cost of a looser Gram bound.
    """

    def __init__(self, rows: Rows, *, allow_offset: bool = False) -> None:
        self.shape: tuple[int, int] = rows.shape
        self.is_sparse = issparse(rows)
        self._rows: Rows
        if self.is_sparse:
            self._rows, self.shift = _shift_dense_columns(rows)
        else:
            self._rows, self.shift = rows, _estimate_shift(rows, allow_offset=allow_offset)
        self._is_shifted = self.is_sparse or (rows.dtype == np.float64 and not self.shift.any())

    def materialize(self) -> Rows:
        """Return S, and keep it for later passes."""
        if not self._is_shifted:
            self._rows = np.subtract(self._rows, self.shift, dtype=np.float64)
            self._is_shifted = True
        return self._rows

    def iter_shifted_blocks(self, row_count: int) -> Iterator[tuple[slice, Rows]]:
        """Yield each block's row range and its rows of S, valid until the next iteration."""
        blocks = [slice(start, start + row_count) for start in range(0, self.shape[0], row_count)]
        if self._is_shifted:
            yield from ((block, self._rows[block]) for block in blocks)
        else:
            yield from iter_differences(self._rows, self.shift, blocks)

    @cached_property
    def shifted_mean(self) -> FloatArray:
        """The column means of S. A pass that has computed them may assign them."""
        totals = sum(np.ones(rows.shape[0]) @ rows for _, rows in self._iter_product_blocks())
        return np.asarray(totals / self.shape[0])

    @property
    def mean(self) -> FloatArray:
        """The column means of X."""
        return self.shift + self.shifted_mean

    def multiply(self, vectors: FloatArray) -> FloatArray:
        """Apply A to each row of `vectors`."""
        blocks = self._iter_product_blocks(len(vectors))
        return _center_rows(np.hstack([vectors @ rows.T for _, rows in blocks]))

    def multiply_transposed(self, vectors: FloatArray) -> FloatArray:
        """Apply Aᵀ to each row of `vectors`."""
        centered, blocks = _center_rows(vectors), self._iter_product_blocks(len(vectors))
        return np.asarray(reduce(iadd, (centered[:, block] @ rows for block, rows in blocks)))

    def compute_squared_norm(self) -> float:
        """Return the squared Frobenius norm of A."""
        blocks = (rows.data if self.is_sparse else rows for _, rows in self._iter_product_blocks())
        mean_term = self.shape[0] * self.shifted_mean @ self.shifted_mean
        return float(sum(np.vdot(values, values) for values in blocks) - mean_term)

    def compute_residual(self, basis: FloatArray, explained: float, total: float) -> float:
        """Return ‖A − A B Bᵀ‖² for B = `basis`, given `explained` = ‖A B‖² and `total` = ‖A‖²."""
        if basis.shape[1] >= min(self.shape[0] - 1, self.shape[1]):
            return 0.0
        if total - explained >= MIN_RESIDUAL_FRACTION * total:
            return total - explained
        residual = 0.0
        for _, rows in self.iter_shifted_blocks(max(16, BLOCK_VALUES // self.shape[1])):
            centered = densify_rows(rows) - self.shifted_mean
            centered -= centered @ basis @ basis.T
            residual += float(np.vdot(centered, centered))
        return residual

    def _iter_product_blocks(self, vector_count: int = 1) -> Iterator[tuple[slice, Rows]]:
        if self.is_sparse:
            return iter([(slice(None), self._rows)])
        row_count = max(8 * vector_count, BLOCK_VALUES // self.shape[1])
        return self.iter_shifted_blocks(row_count)


def iter_differences(
    rows: Rows, shift: FloatArray, blocks: list[slice]
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield each block and the dense `rows[block] - shift`, in one buffer that is overwritten."""
    buffer = np.empty_like(rows[blocks[0]], np.float64, subok=False)
    shifts: FloatArray
    if len(blocks) > 2 and len(shift) < MIN_BROADCAST_COLUMNS:
        shifts = np.empty_like(buffer)
        shifts[:] = shift
    else:
        shifts = shift[None]
    for block in blocks:
        count = len(values := rows[block])
        yield block, np.subtract(values, shifts[:count], out=buffer[:count])


def project_rows(
    rows: Rows, mean: FloatArray, axes: FloatArray, dtype: type, variance: float = 0
) -> FloatArray:
    """Return `(rows - mean) @ axes` as `dtype`, computed in float64 without a copy of `rows`.

    If the mean is small beside the total `variance`, it is subtracted after the product.
    """
    if issparse(rows):
        shifted, shift = _shift_dense_columns(rows, mean)
        return np.asarray(shifted @ axes - (mean - shift) @ axes, dtype)
    if rows.dtype == np.float64 and mean @ mean < MAX_PROJECTED_OFFSET_RATIO**2 * variance:
        products = axes.T @ rows.T
        products -= (mean @ axes)[:, None]
        return np.asarray(products.T, dtype)
    result: FloatArray = np.empty((len(rows), axes.shape[1]), dtype)
    min_rows = max(16, 4 * axes.shape[1])  # with fewer, the product is bound by reading `axes`
    blocks = list(iter_row_blocks(len(rows), 4 * rows.shape[1], min_rows=min_rows))
    for block, centered in iter_differences(rows, mean, blocks) if blocks else ():
        np.matmul(centered, axes, out=result[block])
    return result


def estimate_effective_rank(rows: Rows) -> float:
    """Estimate tr(C)² / tr(C²) for the covariance C of dense `rows`, from a few inner products."""
    sample = rows[:: max(1, len(rows) // (2 * FLATNESS_SAMPLE_COUNT))][: 2 * FLATNESS_SAMPLE_COUNT]
    first, second = np.split(sample[: len(sample) & ~1].astype(np.float64), 2)
    differences = first - second  # independent, and centered without a mean
    products = differences @ differences.T
    products /= products.diagonal().mean() or 1
    return 1 / (float(np.square(products[np.triu_indices_from(products, 1)]).mean()) or 1)


def _estimate_shift(rows: Rows, *, allow_offset: bool) -> FloatArray:
    """Return the mean of evenly spaced rows, or zero if it is negligible."""
    sample = np.asarray(rows[:: max(1, len(rows) // SHIFT_SAMPLE_COUNT)], np.float64)
    mean = np.ones(len(sample)) @ sample / len(sample)
    mean_squares = np.einsum("ij,ij->j", sample, sample) / len(sample)
    if allow_offset:
        total = mean_squares.sum()
        is_negligible = total <= MAX_UNSHIFTED_NORM_RATIO**2 * (total - mean @ mean)
    else:
        is_negligible = (np.square(mean) <= MAX_UNSHIFTED_MEAN_RATIO**2 * mean_squares).all()
    return np.zeros_like(mean) if is_negligible else mean


def _shift_dense_columns(rows: Any, mean: FloatArray | None = None) -> tuple[csr_array, FloatArray]:
    """Center the columns of a CSR array that are over half full.

    In any other column the mean is at most the standard deviation, so it causes no cancellation.
    """
    row_count, column_count = rows.shape
    rows, shift = rows.astype(np.float64, copy=False), np.zeros(column_count)
    columns = np.flatnonzero(2 * np.bincount(rows.indices, minlength=column_count) > row_count)
    if not len(columns):
        return rows, shift
    shift[columns] = rows[:, columns].mean(axis=0) if mean is None else mean[columns]
    return csr_array(rows - csr_array(np.ones((row_count, 1))) @ csr_array(shift[None])), shift


def _center_rows(rows: FloatArray) -> FloatArray:
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))
