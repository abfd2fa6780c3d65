"""Blockwise iteration over the rows of a large matrix, for cache locality and bounded memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray

type Rows = Any  # a 2-D ndarray of any real dtype or a `csr_array`, whose stubs do not unify

BLOCK_VALUES = 2**17  # 1 MB of float64, the size of a core's L2 cache
MATMUL_ROWS = 256  # with fewer, a matrix product is bound by reading its other operand


def iter_row_blocks(row_count: int, column_count: int, *, min_rows: int = 1) -> Iterator[slice]:
    """Partition the rows of a matrix into blocks of about `BLOCK_VALUES` values.

    Parameters
    ----------
    row_count, column_count : int
        The shape of the matrix.
    min_rows : int
        The minimum size of every block but the last.

    Returns
    -------
    iterator of slice
    """
    step = max(min_rows, BLOCK_VALUES // max(1, column_count))
    return (slice(start, min(start + step, row_count)) for start in range(0, row_count, step))


def densify_rows(rows: Rows) -> NDArray[Any]:
    """Return a sparse array as a dense one, and a dense array unchanged."""
    return rows if isinstance(rows, np.ndarray) else np.asarray(rows.toarray())


def map_rows(
    function: Callable[[FloatArray], FloatArray], rows: Rows, dtype: type = np.float64
) -> FloatArray:
    """Evaluate `function(rows)` block by block.

    Parameters
    ----------
    function : callable
        Takes a dense float64 block, and treats each row independently.
    rows : ndarray or csr_array of shape (n_rows, n_columns)
    dtype : type
        The dtype of the result.

    Returns
    -------
    ndarray of shape (n_rows, ...)
    """
    row_shape = function(densify_rows(rows[:1]).astype(np.float64)).shape[1:]
    result: FloatArray = np.empty((rows.shape[0], *row_shape), dtype)
    for block in iter_row_blocks(*rows.shape, min_rows=MATMUL_ROWS):
        result[block] = function(densify_rows(rows[block]).astype(np.float64, copy=False))
    return result
