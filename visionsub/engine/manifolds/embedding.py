"""What Isomap and LLE share: the training set, barycenter weights and the out-of-sample maps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, issparse

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import Rows, densify_rows, iter_row_blocks, map_rows
from visionsub.engine.manifolds.sparse_points import (
    compute_sparse_distances,
    compute_sparse_grams,
    find_unique_sparse_rows,
)
from visionsub.engine.neighbors import Neighborhood, find_unique_rows
from visionsub.errors import InputError

DEFAULT_REGULARIZATION = 1e-3  # relative to the trace of the local Gram matrix (Saul and Roweis)
MAX_DENSIFIED_VALUES = 2**24  # 128 MB; smaller sparse data is faster to process as dense
INVERSE_EXTRA_NEIGHBORS = 10  # the inverse map interpolates `dimension` plus this many neighbors


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The unique rows of the data. Duplicates would fill each other's neighborhoods."""

    points: Rows  # (n_points, n_features)
    inverse_indices: IntArray  # (n_samples,), the index in `points` of each input row
    neighborhood: Neighborhood

    @classmethod
    def from_rows(cls, rows: Rows, dimension: int, neighborhood: Neighborhood) -> Self:
        """Copy and deduplicate `rows`, of which more than `dimension` must be unique."""
        points: Rows
        if rows.shape[0] * rows.shape[1] > MAX_DENSIFIED_VALUES and issparse(rows):
            points, inverse_indices = find_unique_sparse_rows(rows)
            metric = neighborhood.metric or compute_sparse_distances
            neighborhood = replace(neighborhood, metric=metric)
        else:
            dense = np.array(densify_rows(rows), np.float64, order="C")
            points, inverse_indices = find_unique_rows(dense)
        if points.shape[0] <= dimension:
            raise InputError(
                f"too few unique points ({points.shape[0]}) for n_components={dimension}; "
                f"expected at least {dimension + 1}"
            )
        return cls(points, inverse_indices, neighborhood)

    def build_graph(self) -> csr_array:
        """Return the directed neighbor graph, with strictly positive edge lengths."""
        graph = self.neighborhood.build_graph(self.points)
        np.maximum(graph.data, np.finfo(float).tiny, out=graph.data)
        return graph


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(ABC):
    """A fitted manifold embedding, with its out-of-sample extension and inverse map.

    Attributes
    ----------
    training_set : TrainingSet
    point_coordinates : ndarray of shape (n_points, dimension)
        The embedding of `training_set.points`.
    coordinates : ndarray of shape (n_samples, dimension)
        The embedding of every input row, including duplicates and outliers.
    n_connected_components : int
        The number of connected components of the neighbor graph.
    """

    training_set: TrainingSet
    point_coordinates: FloatArray
    coordinates: FloatArray
    n_connected_components: int

    def __repr__(self) -> str:
        n_samples, dimension = self.coordinates.shape
        return f"{type(self).__name__}({n_samples=}, {dimension=})"

    def transform_points(self, queries: Rows) -> FloatArray:
        """Embed new points from their neighbors in the training set.

        Parameters
        ----------
        queries : ndarray or csr_array of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, dimension)
        """
        if issparse(self.training_set.points):
            queries = csr_array(queries, dtype=np.float64)
        elif issparse(queries):
            return map_rows(self.transform_points, queries)
        else:
            queries = np.asarray(queries, np.float64)
        graph = self.training_set.neighborhood.build_graph(self.training_set.points, queries)
        estimates = self._embed_queries(graph, queries)
        return _substitute_exact_matches(estimates, graph, self.point_coordinates)

    def reconstruct_points(self, coordinates: FloatArray) -> FloatArray:
        """Map coordinates back to feature space by barycentric interpolation.

        Parameters
        ----------
        coordinates : ndarray of shape (n_queries, dimension)

        Returns
        -------
        ndarray of shape (n_queries, n_features)
        """
        embedded, points = self.point_coordinates, self.training_set.points
        neighborhood = Neighborhood(count=embedded.shape[1] + INVERSE_EXTRA_NEIGHBORS)
        graph = neighborhood.build_graph(embedded, coordinates)
        weights = compute_barycenter_weights(graph, embedded, coordinates, DEFAULT_REGULARIZATION)
        return _substitute_exact_matches(densify_rows(weights @ points), graph, points)

    @abstractmethod
    def _embed_queries(self, graph: csr_array, queries: FloatArray) -> FloatArray:
        """Return the coordinates of `queries`, given their edges to the training points."""


def compute_barycenter_weights(
    graph: csr_array, points: Rows, queries: Rows, regularization: float
) -> csr_array:
    """Return the least-squares weights, summing to 1, that reconstruct each query.

    The result has the sparsity pattern of `graph`, whose shape is (n_queries, n_points).
    """
    weights = np.empty(graph.nnz)
    for _, edges, gram in iter_local_grams(graph, points, queries):
        degree = edges.shape[1]
        trace = np.trace(gram, axis1=1, axis2=2)
        gram /= np.where(trace > 0, trace, 1)[:, None, None]
        solution = np.linalg.solve(gram + regularization * np.eye(degree), np.ones(degree))
        weights[edges] = solution / solution.sum(axis=1, keepdims=True)
    return csr_array((weights, graph.indices.copy(), graph.indptr), shape=graph.shape)


def iter_local_grams(
    graph: csr_array, points: Rows, queries: Rows
) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    """Yield the batches of `iter_rows_by_degree`, with the Gram matrices of their edge vectors."""
    is_sparse = issparse(points)
    values_per_edge = points.nnz // points.shape[0] if is_sparse else points.shape[1]
    for rows, edges in iter_rows_by_degree(graph, values_per_edge):
        if is_sparse:
            yield rows, edges, compute_sparse_grams(points, graph.indices[edges], queries[rows])
        else:
            differences = points[graph.indices[edges]]
            differences -= queries[rows, None]
            yield rows, edges, differences @ differences.mT


def iter_rows_by_degree(
    graph: csr_array, values_per_edge: int
) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield batches of rows of equal degree, and their (n_rows, degree) indices in `graph.data`.

    A batch with `values_per_edge` floats for each edge fits in the CPU cache.
    """
    degrees = np.diff(graph.indptr)
    for degree in np.unique(degrees).tolist():
        rows = np.flatnonzero(degrees == degree)
        for block in iter_row_blocks(len(rows), degree * max(degree, values_per_edge)):
            yield rows[block], graph.indptr[rows[block], None] + np.arange(degree)


def _substitute_exact_matches(
    estimates: FloatArray, graph: csr_array, training_values: Rows
) -> FloatArray:
    """Give a query that coincides with a training point exactly that point's value."""
    edges = graph.tocoo()
    is_match = edges.data == 0
    estimates[edges.row[is_match]] = densify_rows(training_values[edges.col[is_match]])
    return estimates
