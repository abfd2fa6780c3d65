"""Distances, deduplication and local Gram matrices of points that are rows of a CSR array."""

import numpy as np
from scipy.sparse import csr_array

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import Rows

MIN_RELATIVE_SQUARE = 1e-14  # of the squared norms; a smaller squared distance is rounding error


def compute_sparse_distances(queries: Rows, points: Rows) -> FloatArray:
    """The Euclidean `Metric` for sparse rows. Identical rows have a distance of exactly 0."""
    norm_sums = queries.power(2).sum(axis=1)[:, None] + points.power(2).sum(axis=1)
    squares = norm_sums - 2 * (queries @ points.T).toarray()
    squares[squares <= MIN_RELATIVE_SQUARE * norm_sums] = 0
    return np.asarray(np.sqrt(squares))


def find_unique_sparse_rows(rows: Rows) -> tuple[csr_array, IntArray]:
    """The equivalent of `find_unique_rows`; the result is a float64 copy."""
    rows = csr_array(rows, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    columns, values = (np.split(array, rows.indptr[1:-1]) for array in (rows.indices, rows.data))
    keys = (a.tobytes() + b.tobytes() for a, b in zip(columns, values, strict=True))
    indices: dict[bytes, int] = {}
    inverse = np.array([indices.setdefault(key, len(indices)) for key in keys])
    return rows[np.unique(inverse, return_index=True)[1]], inverse


def compute_sparse_grams(points: Rows, neighbors: IntArray, queries: Rows) -> FloatArray:
    """Return the (n, k, k) Gram matrices of `points[neighbors] - queries[:, None]`."""
    query_count, degree = neighbors.shape
    owners = np.repeat(np.arange(query_count), degree)
    differences = (points[neighbors.ravel()] - queries[owners]).tocoo()
    # Giving each query its own columns makes the product block diagonal.
    keys = owners[differences.row] * points.shape[1] + differences.col
    columns = np.unique(keys, return_inverse=True)[1]
    stacked = csr_array(
        (differences.data, (differences.row, columns)), (len(owners), len(keys) + 1)
    )
    products = (stacked @ stacked.T).tocoo()
    grams = np.zeros((len(owners), degree))
    grams[products.row, products.col % degree] = products.data
    return grams.reshape(query_count, degree, degree)
