"""Correlation clustering of a sparse signed graph by parallel average-linkage edge contraction.

References
----------
Bailoni et al., "GASP, a Generalized Framework for Agglomerative Clustering of Signed Graphs",
CVPR 2022.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from visionsub.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class SignedGraph:
    """An undirected multigraph with attractive and repulsive edges, stored as an edge list.

    `graph[mask]` selects edges, and `graph + other` concatenates the edges of two graphs.

    Attributes
    ----------
    size : int
        Number of nodes.
    first, second : ndarray of shape (n_edges,)
        Endpoints of each edge.
    affinity : ndarray of shape (n_edges,)
        Positive for an attractive edge, negative for a repulsive one.
    weight : ndarray of shape (n_edges,)
        Weight of the edge's affinity in an average.
    """

    size: int
    first: IntArray
    second: IntArray
    affinity: FloatArray
    weight: FloatArray

    def __getitem__(self, mask: BoolArray) -> Self:
        endpoints = self.first[mask], self.second[mask]
        return type(self)(self.size, *endpoints, self.affinity[mask], self.weight[mask])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.size,
            np.concatenate([self.first, other.first]),
            np.concatenate([self.second, other.second]),
            np.concatenate([self.affinity, other.affinity]),
            np.concatenate([self.weight, other.weight]),
        )

    @cached_property
    def adjacency(self) -> csr_array:
        """The symmetric (size, size) matrix of the weights."""
        endpoints = np.concatenate([[self.first, self.second], [self.second, self.first]], axis=1)
        weights = np.tile(self.weight.astype(float), 2)
        return csr_array((weights, (endpoints[0], endpoints[1])), (self.size, self.size))

    def compute_degrees(self) -> FloatArray:
        """Compute the (size,) weighted node degrees."""
        first_degrees = np.bincount(self.first, self.weight, self.size)
        return np.asarray(first_degrees + np.bincount(self.second, self.weight, self.size), float)

    def contract_nodes(self, labels: IntArray) -> Self:
        """Build the quotient graph, with one node per label.

        Parameters
        ----------
        labels : ndarray of shape (size,)
            The new index of each node.

        Returns
        -------
        SignedGraph
            Without self-loops. Parallel edges are merged: their weights are summed, and their
            affinities averaged.
        """
        size = int(labels.max(initial=-1)) + 1
        first, second = labels[self.first], labels[self.second]
        is_cut = first != second
        first, second, weight = first[is_cut], second[is_cut], self.weight[is_cut]
        # Packed as real and imaginary parts, both sums take one pass of SciPy's counting sort.
        sums = coo_array(
            (
                weight * (self.affinity[is_cut] + 1j),
                (np.minimum(first, second), np.maximum(first, second)),
            ),
            shape=(size, size),
        )
        edges = sums.tocsr().tocoo()
        weighted_affinity, weight = edges.data.real, edges.data.imag
        return type(self)(size, edges.row, edges.col, weighted_affinity / weight, weight)


def contract_graph(graph: SignedGraph, thresholds: Iterable[float], shrinkage: float) -> IntArray:
    """Cluster the nodes by average linkage, with all merges of a round applied in parallel.

    In each round, a cluster merges along its strongest edge whose mean affinity exceeds the
    threshold, if that edge leads to a larger cluster.

    Parameters
    ----------
    graph : SignedGraph
    thresholds : iterable of float
        Minimum mean affinity in each round. A descending schedule defers ambiguous edges until the
        clusters are large and their mean affinities have low variance.
    shrinkage : float
        A mean affinity is shrunk toward 0 by a pseudo-weight of `shrinkage` × √volume of the
        smaller cluster, so that one outlier edge does not merge two large clusters.

    Returns
    -------
    ndarray of shape (graph.size,)
        Labels, consecutive from 0.
    """
    labels: IntArray = np.arange(graph.size)
    volumes = graph.compute_degrees()
    for threshold in thresholds:
        min_volumes = np.minimum(volumes[graph.first], volumes[graph.second])
        means = graph.affinity * graph.weight / (graph.weight + shrinkage * np.sqrt(min_volumes))
        if np.any(means > threshold):
            merged = _merge_along_strongest_edges(graph[means > threshold], volumes)
            labels, graph = merged[labels], graph.contract_nodes(merged)
            volumes = np.asarray(np.bincount(merged, volumes), float)
    return labels


def diffuse_values(
    graph: SignedGraph, values: FloatArray, data_weights: FloatArray, steps: int = 15
) -> FloatArray:
    """Smooth node values by Jacobi iteration on (L + diag(w)) x = w × `values`.

    Parameters
    ----------
    graph : SignedGraph
        Its weights define the Laplacian L. Its affinities are ignored.
    values : ndarray of shape (graph.size,)
    data_weights : ndarray of shape (graph.size,)
        w, the weight of each node's initial value.
    steps : int
        Number of iterations.

    Returns
    -------
    ndarray of shape (graph.size,)
    """
    data_term, diagonal = data_weights * values, data_weights + graph.compute_degrees()
    for _ in range(steps):
        values = (data_term + graph.adjacency @ values) / diagonal
    return values


def _merge_along_strongest_edges(graph: SignedGraph, volumes: FloatArray) -> IntArray:
    first, second, strengths = graph.first, graph.second, graph.affinity * graph.weight
    max_strengths = np.full(graph.size, -np.inf, strengths.dtype)
    np.maximum.at(max_strengths, first, strengths)
    np.maximum.at(max_strengths, second, strengths)
    smaller_endpoints = np.where(volumes[first] <= volumes[second], first, second)
    selected = strengths == max_strengths[smaller_endpoints]
    shape = graph.size, graph.size
    edges = coo_array((strengths[selected], (first[selected], second[selected])), shape)
    return np.asarray(connected_components(edges, directed=False)[1])
