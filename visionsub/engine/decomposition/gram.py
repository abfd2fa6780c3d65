"""Eigendecomposition of the smaller Gram matrix, AᵀA or AAᵀ, with an a-posteriori error bound.

The computed matrix Ĝ differs from the exact G by at most δ in norm, by the worst-case bound on
inner products. A computed pair (λ, v) therefore has ‖Gv − λv‖ ≤ η = ‖Ĝv − λv‖ + δ, so √λ and v are
an exact singular value and vector of some A + E with ‖E‖ ≤ η / √λ. That is the guarantee of an SVD.
A pair is certified if this backward error is at most `MAX_BACKWARD_ERROR` · ‖A‖_F. By Weyl's
inequality, the i-th eigenvalue of Ĝ is within δ of that of G, so none is skipped.

References
----------
Higham, "Accuracy and Stability of Numerical Algorithms", 2nd edition, 2002, chapters 3 and 19.
Parlett, "The Symmetric Eigenvalue Problem", 1998, chapters 4 and 11.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows, densify_rows, iter_row_blocks
from visionsub.engine.decomposition.centering import CenteredMatrix
from visionsub.engine.decomposition.partial_eigh import compute_partial_eigh
from visionsub.engine.decomposition.tsqr import TsqrFactor

UNIT_ROUNDOFF = 2.0**-53
# Householder QR's own worst-case bound, n·d·u, for 200,000 values. It admits singular values above
# about ‖A‖_F / 200, whose actual errors are within a few hundred roundoffs of the largest value.
MAX_BACKWARD_ERROR = 2.5e-11
SUMMATION_LENGTH = 1024  # the bound grows with the length of the inner products in one block
EXTRA_ROUNDING_COUNT = 16  # the shift, the mean correction, and second-order terms
MIN_SQUARED_NORM = 1e-250  # the bound assumes that underflow is negligible


@dataclass(frozen=True, eq=False)
class GramMatrix:
    """The computed Gram matrix of centered rows, and the bound δ on its rounding error."""

    matrix: FloatArray  # AᵀA if there are more rows than columns, otherwise AAᵀ
    error_bound: float
    row_count: int
    mean: FloatArray

    @classmethod
    def from_columns(cls, data: CenteredMatrix) -> Self:
        """Compute AᵀA in one pass."""
        row_count, size = data.shape
        gram_sum, totals, ones = _GramSum(), np.zeros(size), np.ones(SUMMATION_LENGTH)
        for _, block in data.iter_shifted_blocks(SUMMATION_LENGTH):
            matrix = gram_sum.add_block(block)
            totals += ones[: block.shape[0]] @ block
        data.shifted_mean = mean = totals / row_count
        trace = float(matrix.trace())
        magnitude = trace + 2 * np.sqrt(trace) * np.sqrt(totals @ mean)
        for rows in iter_row_blocks(size, 8 * size):
            matrix[rows] -= totals[rows, None] * mean
        return cls(matrix, _bound_rounding_error(row_count, size) * magnitude, row_count, data.mean)

    @classmethod
    def from_rows(cls, data: CenteredMatrix) -> Self:
        """Compute AAᵀ = J S Sᵀ J."""
        size, column_count = data.shape
        shifted = data.materialize().tocsc() if data.is_sparse else data.materialize()
        gram_sum = _GramSum()
        for start in range(0, column_count, SUMMATION_LENGTH):
            matrix = gram_sum.add_block(shifted[:, start : start + SUMMATION_LENGTH].T)
        error_bound = _bound_rounding_error(column_count, 3 * size) * float(matrix.trace())
        matrix -= matrix.mean(axis=0)
        matrix -= matrix.mean(axis=1, keepdims=True)
        return cls(matrix, error_bound, size, data.mean)

    @property
    def squared_norm(self) -> float:
        """‖A‖_F²."""
        return float(self.matrix.trace())

    def compute_eigenpairs(self, count: int | None = None) -> tuple[FloatArray, FloatArray]:
        """Return at least `count` leading eigenvalues, or all, and the eigenvectors as columns."""
        values, vectors = compute_partial_eigh(self.matrix, count)
        return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])

    def count_certified_pairs(self, values: FloatArray, vectors: FloatArray) -> int:
        """Return the number of leading eigenpairs whose backward error is within the limit."""
        if (squared_norm := self.squared_norm) < MIN_SQUARED_NORM:
            return 0
        residuals = (self.matrix @ vectors - vectors * values) / squared_norm
        bounds = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
        bounds += self.error_bound / squared_norm
        is_certified = bounds <= MAX_BACKWARD_ERROR * np.sqrt(values / squared_norm)
        return len(values) if is_certified.all() else int(is_certified.argmin())

    def to_factor(self) -> TsqrFactor:
        """Return a square root of AᵀA. More rows only raise the values that were certified."""
        values, vectors = self.compute_eigenpairs()
        return TsqrFactor(self.row_count, self.mean, (vectors * np.sqrt(values)).T)


class _GramSum:
    """The running sum of BᵀB over blocks B. It reuses its memory, as page faults are costly."""

    def __init__(self) -> None:
        self._total: FloatArray | None = None
        self._buffer: FloatArray | None = None

    def add_block(self, block: Rows) -> FloatArray:
        if self._total is None:
            self._total = densify_rows(block.T @ block)
        elif isinstance(block, np.ndarray):
            self._buffer = np.matmul(block.T, block, out=self._buffer)
            self._total += self._buffer
        else:
            self._total += densify_rows(block.T @ block)
        return self._total


def _bound_rounding_error(term_count: int, later_term_count: int) -> float:
    """Return the relative error of blocked sums, followed by sums such as the residual's."""
    length = SUMMATION_LENGTH + term_count // SUMMATION_LENGTH + later_term_count
    return (length + EXTRA_ROUNDING_COUNT) * UNIT_ROUNDOFF
