"""Initialization of EM by spectral oversegmentation of the kNN graph."""

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.mixture.component import Component
from visionsub.engine.clustering.mixture.em import EM_STEPS_PER_ROUND, Mixture
from visionsub.engine.clustering.self_expression import compute_whitened_directions
from visionsub.engine.decomposition.rank_selection import compute_principal_axes
from visionsub.engine.graph.knn import KnnGraph, build_rank_affinity, symmetrize_graph
from visionsub.engine.graph.spectral import cluster_spectrally, estimate_cluster_count

MAX_SUBCLUSTERS = 32  # further subspaces are found by splitting components
MIN_SUBCLUSTER_SIZE = 12  # mean; fewer points seldom identify a subspace's dimension
NEIGHBOR_COUNT = 10
INITIAL_OUTLIER_FRACTION = 0.2  # high, because EM lowers it faster than it raises it
MAX_MULTIMODAL_KURTOSIS = 2.2  # Gaussian residuals have 3; those of parallel subspaces, under 1.8


def initialize_mixture(points: FloatArray, affine: bool) -> Mixture:
    """Build the initial mixture of the model search."""
    oversegmented = initialize_by_oversegmentation(points, affine, MAX_SUBCLUSTERS)
    has_many_points = len(points) >= MAX_SUBCLUSTERS * MIN_SUBCLUSTER_SIZE
    if has_many_points or points.shape[1] <= MIN_SUBCLUSTER_SIZE:
        return oversegmented
    # An undersampled subspace is identifiable only from a subcluster with all its points.
    coarse = _initialize_from_labels(points, _partition_by_eigengap(points, affine), affine)
    return max(oversegmented, coarse, key=lambda mixture: mixture.score)


def initialize_by_oversegmentation(points: FloatArray, affine: bool, max_count: int) -> Mixture:
    """Fit one component to each of up to `max_count` subclusters of the kNN graph."""
    count = min(max_count, max(2, len(points) // MIN_SUBCLUSTER_SIZE), len(points))
    return _initialize_from_labels(points, partition_knn_graph(points, affine, count), affine)


def initialize_parallel_subspaces(component: Component, members: FloatArray) -> Mixture | None:
    """Split `members` along their main residual axis, or return None if it is unimodal.

    This separates parallel affine subspaces that are close enough for kNN edges to connect them.
    """
    if not component.affine:
        return None
    residuals = members - component.subspace.project(members)
    offsets = residuals @ compute_principal_axes(residuals)[1][:, 0]
    if np.mean(offsets**4) >= MAX_MULTIMODAL_KURTOSIS * np.mean(offsets**2) ** 2:
        return None
    sorted_offsets = np.sort(offsets)
    gaps = np.diff(sorted_offsets)
    boundaries = sorted_offsets[:-1][gaps >= gaps.max() / 2]
    return _initialize_from_labels(members, np.searchsorted(boundaries, offsets), affine=True)


def partition_knn_graph(points: FloatArray, affine: bool, n_clusters: int) -> IntArray:
    """Label the points by spectral clustering of their rank-weighted kNN graph."""
    if len(points) <= n_clusters:
        return np.arange(len(points))
    directions = compute_whitened_directions(points, affine)
    graph = KnnGraph.from_points(directions, NEIGHBOR_COUNT, signed=affine)
    return cluster_spectrally(build_rank_affinity(graph), n_clusters)


def _partition_by_eigengap(points: FloatArray, affine: bool) -> IntArray:
    """Edges are weighted by similarity, not rank, since a cluster may have fewer than k points."""
    directions = compute_whitened_directions(points, affine)
    graph = KnnGraph.from_points(directions, NEIGHBOR_COUNT, signed=False)
    affinity = symmetrize_graph(graph.to_csr(graph.values**2))
    return cluster_spectrally(affinity, estimate_cluster_count(affinity))


def _initialize_from_labels(points: FloatArray, labels: IntArray, affine: bool) -> Mixture:
    components = Mixture.from_labels(points, labels, affine).components
    mixture = Mixture(points, components, INITIAL_OUTLIER_FRACTION * len(points), affine)
    return mixture.run_em_steps(EM_STEPS_PER_ROUND)
