"""Tall-skinny QR (TSQR) of centered rows: a mergeable sufficient statistic for PCA.

References
----------
Demmel, Grigori, Hoemmen and Langou, "Communication-Optimal Parallel and Sequential QR and LU
Factorizations", SIAM Journal on Scientific Computing, 2012.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows, densify_rows, iter_row_blocks
from visionsub.engine.decomposition.qr_update import update_qr
from visionsub.engine.threads import (
    MIN_MULTITHREADED_COLUMNS,
    get_blas_thread_count,
    limit_blas_threads,
)
from visionsub.errors import InputError

MAX_FACTOR_VALUES = 2**28  # 2 GB of float64: 16,384 features, or that many values of wide data
MIN_BLOCK_ROWS = 512  # LAPACK's updates are inefficient on smaller blocks
MIN_THREAD_VALUES = 2**18  # amortizes starting a thread
MIN_THREAD_ROWS_PER_COLUMN = 3  # amortizes merging its factor


@dataclass(frozen=True, eq=False)
class TsqrFactor:
    """The count, mean and scatter of a set of rows. Factors merge exactly, in any order."""

    row_count: int
    mean: FloatArray  # (n_features,)
    matrix: FloatArray  # F, with FᵀF the scatter about the mean; at most n_features rows

    @classmethod
    def from_rows(cls, rows: Rows) -> Self:
        """Factorize (n_samples, n_features) `rows`, which may be memory-mapped, in one pass.

        BLAS does not parallelize a narrow factorization well, so its rows are split among threads.
        """
        row_count, column_count = rows.shape
        check_factor_size(row_count, column_count)
        thread_count = min(
            row_count * column_count // MIN_THREAD_VALUES,
            row_count // (MIN_THREAD_ROWS_PER_COLUMN * column_count),
            get_blas_thread_count() if column_count < MIN_MULTITHREADED_COLUMNS else 1,
        )
        with limit_blas_threads(column_count):
            if thread_count < 2:
                return cls._factorize_serially(rows)
            with ThreadPoolExecutor(thread_count) as pool:
                step = -(-row_count // thread_count)
                parts = (rows[start : start + step] for start in range(0, row_count, step))
                return reduce(cls.merge, pool.map(cls._factorize_serially, parts))

    @classmethod
    def _factorize_serially(cls, rows: Rows) -> Self:
        row_count, column_count = rows.shape
        first_rows = densify_rows(rows[: max(MIN_BLOCK_ROWS, column_count)])
        shift = first_rows.mean(axis=0, dtype=np.float64)
        if row_count <= column_count:
            centered = np.subtract(first_rows, shift, dtype=np.float64)
            centered -= (rounding_error := centered.mean(axis=0))
            return cls(row_count, shift + rounding_error, centered)
        # Eliminating a leading column of ones removes the remaining mean from the other columns.
        r: FloatArray = np.zeros((column_count + 1, column_count + 1), order="F")
        for block in iter_row_blocks(row_count, 2 * column_count, min_rows=MIN_BLOCK_ROWS):
            shifted = np.empty((block.stop - block.start, column_count + 1), order="F")
            shifted[:, 0] = 1
            np.subtract(densify_rows(rows[block]).T, shift[:, None], out=shifted.T[1:])
            update_qr(r, shifted)
        return cls(row_count, shift + r[0, 1:] / r[0, 0], r[1:, 1:])

    @property
    def has_rows(self) -> bool:
        """Whether `matrix` may consist of the centered rows themselves."""
        return self.row_count <= len(self.mean)

    def discard_rows(self) -> Self:
        """Return the equivalent factor ΣVᵀ, which depends on the scatter alone."""
        _, values, axes = np.linalg.svd(self.matrix, full_matrices=False)
        return type(self)(self.row_count, self.mean, values[:, None] * axes)

    def merge(self, other: Self) -> Self:
        """Return the factor of the union of both sets of rows."""
        if not self.row_count or not other.row_count:
            return self if self.row_count else other
        row_count = self.row_count + other.row_count
        mean_difference = other.mean - self.mean
        between_scatter = np.sqrt(self.row_count * other.row_count / row_count) * mean_difference
        matrix = np.vstack([self.matrix, other.matrix, between_scatter])
        if len(matrix) > len(self.mean):
            matrix = _compute_r_factor(matrix)
        mean = self.mean + mean_difference * (other.row_count / row_count)
        return type(self)(row_count, mean, matrix)


def check_factor_size(
    row_count: int, column_count: int, *, component_count: int | None = None
) -> None:
    """Raise `InputError` if the factor of a matrix of this shape exceeds `MAX_FACTOR_VALUES`.

    With `component_count`, check only that many components and the smaller Gram matrix.
    """
    rank = min(row_count, column_count)
    if max((component_count or rank) * column_count, rank**2) > MAX_FACTOR_VALUES:
        raise InputError(
            f"a full PCA of {row_count:,} × {column_count:,} values needs a factor over the limit "
            f"of {MAX_FACTOR_VALUES:,} values; call fit with a small n_components, or use fewer "
            "features"
        )


def _compute_r_factor(rows: FloatArray) -> FloatArray:
    r = np.zeros((rows.shape[1], rows.shape[1]), order="F")
    with limit_blas_threads(len(r)):
        update_qr(r, np.asfortranarray(rows, np.float64))
    return r
