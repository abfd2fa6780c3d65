"""The k-nearest-neighbor (kNN) graph, and sparse affinity matrices derived from it.

References
----------
Lim, Vidal and Haeffele, "Doubly Stochastic Subspace Clustering", 2020.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import MATMUL_ROWS, iter_row_blocks

WEIGHT_DECAY_RANKS = 4.0  # an edge's weight falls by a factor of e over this many ranks
DUAL_ASCENT_STEPS = 40  # equalizes the degrees to about 1%
FALLBACK_EDGE_WEIGHT = 1e-4  # keeps a node connected if the projection removes all its edges


@dataclass(frozen=True, eq=False)
class KnnGraph:
    """A directed graph with k edges from each query, nearest neighbor first.

    Attributes
    ----------
    targets : ndarray of shape (n_queries, k)
        Indices of the neighbors.
    values : ndarray of shape (n_queries, k)
        Inner products or distances by which the neighbors were ranked.
    """

    targets: IntArray
    values: FloatArray

    @classmethod
    def from_points(cls, points: FloatArray, neighbor_count: int, *, signed: bool = True) -> Self:
        """Connect each point to the other points with the largest inner products.

        Parameters
        ----------
        points : ndarray of shape (n_samples, n_features)
        neighbor_count : int
            k; it is reduced to n_samples − 1 if larger.
        signed : bool
            If False, rank by absolute inner product.

        Returns
        -------
        KnnGraph
        """
        neighbor_count = min(neighbor_count, len(points) - 1)
        return cls._search_neighbors(points, points, neighbor_count, signed, exclude_self=True)

    @classmethod
    def from_queries(
        cls, queries: FloatArray, points: FloatArray, neighbor_count: int, *, signed: bool = True
    ) -> Self:
        """Connect each query to the points with the largest inner products.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
        points : ndarray of shape (n_samples, n_features)
        neighbor_count : int
            k; it is reduced to n_samples if larger.
        signed : bool
            If False, rank by absolute inner product.

        Returns
        -------
        KnnGraph
        """
        neighbor_count = min(neighbor_count, len(points))
        return cls._search_neighbors(queries, points, neighbor_count, signed, exclude_self=False)

    def to_csr(self, weights: FloatArray, column_count: int | None = None) -> csr_array:
        """Build the adjacency matrix.

        Parameters
        ----------
        weights : ndarray
            Edge weights, broadcastable to (n_queries, k).
        column_count : int, optional
            Number of target nodes; n_queries by default.

        Returns
        -------
        csr_array of shape (n_queries, column_count)
        """
        row_count, neighbor_count = self.targets.shape
        data = np.broadcast_to(weights, self.targets.shape).flatten()
        indptr = np.arange(row_count + 1) * neighbor_count
        shape = row_count, column_count or row_count
        return csr_array((data, self.targets.flatten(), indptr), shape=shape)

    def compute_rank_weights(self) -> FloatArray:
        """Compute (k,) weights that decay exponentially with the neighbor's rank."""
        return np.exp(-np.arange(self.targets.shape[1]) / WEIGHT_DECAY_RANKS)

    @classmethod
    def _search_neighbors(
        cls,
        queries: FloatArray,
        points: FloatArray,
        neighbor_count: int,
        signed: bool,
        exclude_self: bool,
    ) -> Self:
        targets = np.empty((len(queries), neighbor_count), np.intp)
        similarities = np.empty((len(queries), neighbor_count))
        for block in iter_row_blocks(len(queries), len(points), min_rows=MATMUL_ROWS):
            products = queries[block] @ points.T
            if not signed:
                np.abs(products, out=products)
            if exclude_self:
                np.fill_diagonal(products[:, block], -np.inf)
            targets[block], similarities[block] = _select_top_k(products, neighbor_count)
        return cls(targets, similarities)


def symmetrize_graph(adjacency: csr_array) -> csr_array:
    """Return A + Aᵀ for the square matrix A = `adjacency`."""
    return csr_array(adjacency + adjacency.T)


def build_rank_affinity(graph: KnnGraph) -> csr_array:
    """Build a symmetric affinity from neighbor ranks, which is invariant to cluster density."""
    return symmetrize_graph(graph.to_csr(graph.compute_rank_weights()))


def build_doubly_stochastic_affinity(graph: KnnGraph, degree: int) -> csr_array:
    """Project the similarities onto a doubly stochastic matrix with about `degree` edges per row.

    The weights are max(0, sᵢⱼ − aᵢ − aⱼ), with dual variables a that equalize the row sums. This
    suppresses hubs, so curves that pass close to each other stay disconnected.
    """
    node_count, neighbor_count = graph.targets.shape
    directed = graph.to_csr(graph.values)
    edges = directed.maximum(directed.T).tocoo()
    rows, columns = edges.coords
    thresholds = graph.values[:, degree]
    row_sum = (graph.values[:, :degree] - thresholds[:, None]).sum(axis=1).mean() + 1e-12
    duals = thresholds / 2
    for _ in range(DUAL_ASCENT_STEPS):
        weights = np.maximum(edges.data - duals[rows] - duals[columns], 0)
        excess = np.bincount(rows, weights, node_count) - row_sum
        duals = duals + excess / (2 * np.maximum(np.bincount(rows, weights > 0, node_count), 1))
    projected = csr_array((weights / row_sum, (rows, columns)), shape=(node_count, node_count))
    fallback_edges = graph.to_csr(FALLBACK_EDGE_WEIGHT * (np.arange(neighbor_count) < 2))
    return csr_array(projected + symmetrize_graph(fallback_edges))


def _select_top_k(values: FloatArray, k: int) -> tuple[IntArray, FloatArray]:
    """Return the columns and the values of each row's `k` largest entries, descending."""
    columns = np.argpartition(values, -k, axis=1)[:, -k:]
    largest = np.take_along_axis(values, columns, axis=1)
    order = np.argsort(-largest, axis=1)
    return np.take_along_axis(columns, order, axis=1), np.take_along_axis(largest, order, axis=1)
