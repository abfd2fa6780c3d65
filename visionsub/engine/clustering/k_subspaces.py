"""K-subspaces: alternate between PCA of each cluster and assignment to the nearest subspace.

References
----------
Tseng, "Nearest q-Flat to m Points", Journal of Optimization Theory and Applications, 2000.
"""

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.solution import (
    NearestSubspaceClassifier,
    Solution,
    normalize_if_linear,
)
from visionsub.engine.clustering.ssc import cluster_single_graph_lsr
from visionsub.engine.decomposition.rank_selection import estimate_leading_axes
from visionsub.engine.subspace import Subspace

MAX_ITERATIONS = 20
MAX_REDUCED_DIMENSION = 200  # principal axes in which the iterations run


def cluster_k_subspaces(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Cluster by K-subspaces. It is a `ClusteringMethod`.

    LSR gives the initial labels and the dimensions, since random ones lead to poor local minima.
    """
    initial = cluster_single_graph_lsr(points, n_clusters, affine, rng)
    labels = initial.labels
    points = normalize_if_linear(points[: len(labels)], affine)
    reduced = points @ estimate_leading_axes(points, MAX_REDUCED_DIMENSION, rng)
    dimensions = [min(subspace.dimension, reduced.shape[1]) for subspace in initial.subspaces]
    for _ in range(MAX_ITERATIONS):
        subspaces = _fit_subspaces(reduced, labels, dimensions, affine)
        new_labels = NearestSubspaceClassifier(subspaces).predict(reduced)
        if np.array_equal(new_labels, labels) or len(np.unique(new_labels)) < len(dimensions):
            break
        labels = new_labels
    subspaces = _fit_subspaces(points, labels, dimensions, affine)
    return Solution(labels, subspaces, NearestSubspaceClassifier(subspaces))


def _fit_subspaces(
    points: FloatArray, labels: IntArray, dimensions: list[int], affine: bool
) -> list[Subspace]:
    clusters = (points[labels == label] for label in range(len(dimensions)))
    return [
        Subspace.fit(members, min(dimension, len(members) - affine), affine=affine)
        for members, dimension in zip(clusters, dimensions, strict=True)
    ]
