"""scikit-learn's `metric` parameter, adapted to the engine's `Metric` type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, safely_cast_index_arrays
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import pairwise_distances

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows, densify_rows
from visionsub.engine.manifolds.mds import check_nonnegative
from visionsub.engine.validation import MAX_DENSIFIED_VALUES
from visionsub.errors import InputError, ParameterError

SPARSE_METRICS = ("cityblock", "cosine", "euclidean", "l1", "l2", "manhattan")


@dataclass(frozen=True)
class PairwiseMetric:
    """A picklable callable that returns the (n_queries, n_points) distances."""

    metric: str | Callable[..., float]
    options: Mapping[str, Any]

    def __call__(self, queries: Rows, points: Rows) -> FloatArray:
        if self.metric not in SPARSE_METRICS:
            queries, points = densify_rows(queries), densify_rows(points)
        queries, points = _narrow_indices(queries), _narrow_indices(points)
        try:
            distances = pairwise_distances(queries, points, self.metric, **self.options)
        except (TypeError, ValueError) as error:
            raise ParameterError(f"metric={self.metric!r} cannot be used: {error}") from error
        if not np.isfinite(distances).all():
            raise InputError(f"metric={self.metric!r} is undefined for some rows of X; remove them")
        return np.asarray(distances)


def _narrow_indices(rows: Rows) -> Rows:
    """scikit-learn's sparse Manhattan distance needs 32-bit indices, and writable arrays."""
    if isinstance(rows, np.ndarray):
        return rows
    return csr_array((rows.data.copy(), *safely_cast_index_arrays(rows.copy())), rows.shape)


def check_dense_distances(X: object) -> None:
    """Raise `InputError` for sparse precomputed distances, whose absent entries are not zeros."""
    if issparse(X):
        raise InputError("metric='precomputed' needs all distances, but X is sparse")


def expand_distance_graph(graph: Rows, neighbor_count: int, *, is_training: bool) -> FloatArray:
    """Return sparse precomputed distances as a dense matrix, with infinity for absent entries."""
    if graph.shape[0] * graph.shape[1] > MAX_DENSIFIED_VALUES:
        raise InputError(
            f"the sparse distances of shape {graph.shape} are over the limit of "
            f"{MAX_DENSIFIED_VALUES:,} pairs; pass the samples and their metric"
        )
    check_nonnegative(graph)
    distances, edges = np.full(graph.shape, np.inf), graph.tocoo()
    distances[edges.row, edges.col] = edges.data
    if is_training:
        if graph.shape[0] != graph.shape[1]:
            raise InputError(f"the distances have shape {graph.shape}; expected a square matrix")
        if (component_count := connected_components(graph, directed=False)[0]) > 1:
            raise InputError(
                f"the sparse distances have {component_count} connected components, with no "
                "distance between them; store more neighbors, or pass a dense matrix"
            )
        np.fill_diagonal(distances, 0)
    if (stored_count := np.isfinite(distances).sum(axis=1).min() - is_training) < neighbor_count:
        raise InputError(
            f"a row of the sparse distances has {stored_count} neighbors; store at least "
            f"{neighbor_count}, or decrease n_neighbors"
        )
    return distances


def look_up_distances(queries: FloatArray, points: FloatArray) -> FloatArray:
    """The `Metric` for rows of a distance matrix; each point's zero entry identifies its column."""
    return queries[:, points.argmin(axis=1)]
