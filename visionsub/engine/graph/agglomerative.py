"""Agglomerative clustering by centroid cosine, average linkage, edge density or a custom cost."""

from functools import cache
from itertools import combinations
from typing import Protocol

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import MATMUL_ROWS, iter_row_blocks
from visionsub.engine.graph.knn import KnnGraph
from visionsub.engine.labels import (
    build_membership_matrix,
    compute_cluster_sums,
    relabel_consecutively,
)
from visionsub.engine.subspace import normalize_rows

THRESHOLD_DECAY_FRACTION = 0.05  # per round; a smaller one approaches sequential merging
MIN_THRESHOLD_DECREMENT = 0.002  # of the cosine, per round
MAX_MERGE_CANDIDATES = 4  # pairs whose model cost is evaluated per merge
MIN_EDGE_FRACTION = 1e-5  # keeps the log connectivity of disconnected clusters finite

type ClusterMembers = frozenset[int]  # subcluster indices
type _ClusterPair = tuple[ClusterMembers, ClusterMembers]


class MergeCriterion(Protocol):
    """The cost of merging two clusters, as the sum of two terms. A negative cost favors a merge."""

    def compute_lower_bound(
        self, first: ClusterMembers, second: ClusterMembers, log_connectivity: float, /
    ) -> float:
        """Compute the cheap term.

        `log_connectivity` is the log of the edge weight between the clusters over the smaller of
        their volumes.
        """

    def compute_model_cost(self, first: ClusterMembers, second: ClusterMembers, /) -> float:
        """Compute the non-negative term that requires fitting a model to the union."""


def agglomerate_by_cosine(
    rows: FloatArray, min_cosine: float = -np.inf, n_clusters: int = 1
) -> IntArray:
    """Cluster by centroid linkage under cosine similarity, in linear memory.

    In each round, every cluster merges with its nearest neighbor if their cosine reaches a
    decreasing threshold. A centroid's noise falls with the cluster's size, so a large cluster
    absorbs points that are not similar enough to any single member.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
        Unit vectors.
    min_cosine : float
        Stop when no two centroids have this cosine.
    n_clusters : int
        Stop when this many clusters remain.

    Returns
    -------
    ndarray of shape (n_samples,)
        Labels, consecutive from 0.
    """
    labels: IntArray = np.arange(len(rows))
    sums, threshold = rows, 1.0
    if len(rows) <= n_clusters:
        return labels
    neighbors, cosines = _find_nearest_clusters(sums, labels)
    while cosines.max() >= min_cosine:
        decrement = max(THRESHOLD_DECAY_FRACTION * threshold, MIN_THRESHOLD_DECREMENT)
        threshold = max(min(threshold - decrement, float(cosines.max())), min_cosine)
        merge_count = min(np.sum(cosines >= threshold), len(sums) - n_clusters)
        sources = np.argsort(-cosines)[:merge_count]
        edges = coo_array((np.ones(len(sources)), (sources, neighbors[sources])), (len(sums),) * 2)
        merged = connected_components(edges, directed=False)[1]
        labels, sums = merged[labels], compute_cluster_sums(sums, merged)
        if len(sums) <= n_clusters:
            break
        # Repeat the search only for the clusters that changed, or whose nearest neighbor did.
        has_changed = np.bincount(merged) > 1
        previous_indices = np.unique(merged, return_index=True)[1]
        neighbors, cosines = merged[neighbors[previous_indices]], cosines[previous_indices]
        stale = np.flatnonzero(has_changed | has_changed[neighbors])
        neighbors[stale], cosines[stale] = _find_nearest_clusters(sums, stale)
    return labels


def reassign_points(rows: FloatArray, labels: IntArray) -> IntArray:
    """Reassign each point to the most similar centroid, leaving it out of its own centroid.

    This corrects early merges. Singletons are unchanged, and no cluster becomes empty.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
        Unit vectors.
    labels : ndarray of shape (n_samples,)
        Non-negative cluster indices.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    sums = compute_cluster_sums(rows, labels)
    centroids, is_singleton = normalize_rows(sums), np.bincount(labels) == 1
    new_labels = labels.copy()
    for block in iter_row_blocks(len(rows), len(sums), min_rows=MATMUL_ROWS):
        block_labels, points = labels[block], rows[block]
        cosines = points @ centroids.T
        cosines[:, is_singleton] = -np.inf
        leave_one_out = normalize_rows(sums[block_labels] - points)
        cosines[np.arange(len(points)), block_labels] = np.sum(points * leave_one_out, axis=1)
        best_labels = cosines.argmax(axis=1)
        new_labels[block] = np.where(is_singleton[block_labels], block_labels, best_labels)
    is_emptied = np.bincount(labels[new_labels == labels], minlength=len(sums)) == 0
    return np.where(is_emptied[labels], labels, new_labels)


def cluster_by_average_linkage(rows: FloatArray, min_cosine: float) -> IntArray:
    """Cluster by average linkage (UPGMA) under cosine similarity, in quadratic memory.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
        Unit vectors.
    min_cosine : float
        Minimum mean pairwise cosine of two clusters that merge.

    Returns
    -------
    ndarray of shape (n_samples,)
        Labels, consecutive from 0.
    """
    dendrogram = linkage(squareform(np.maximum(1 - rows @ rows.T, 0), checks=False), "average")
    return np.asarray(fcluster(dendrogram, 1 - min_cosine, "distance") - 1)


def merge_by_edge_density(affinity: csr_array, subclusters: IntArray, n_clusters: int) -> IntArray:
    """Greedily merge the pair with the largest cut(A, B) / (vol(A) × vol(B)).

    Parameters
    ----------
    affinity : csr_array of shape (n_samples, n_samples)
    subclusters : ndarray of shape (n_samples,)
        Initial labels, consecutive from 0.
    n_clusters : int
        Stop when this many clusters remain.

    Returns
    -------
    ndarray of shape (n_samples,)
        Labels, consecutive from 0.
    """
    membership = build_membership_matrix(subclusters)
    cuts = (membership.T @ affinity @ membership).toarray()
    volumes, labels = cuts.sum(axis=1), np.arange(len(cuts))
    np.fill_diagonal(cuts, -np.inf)
    for _ in range(len(cuts) - n_clusters):
        target, source = divmod(int((cuts / np.outer(volumes, volumes)).argmax()), len(cuts))
        cuts[target] = cuts[:, target] = cuts[target] + cuts[source]
        cuts[source] = cuts[:, source] = -np.inf
        volumes[target] += volumes[source]
        labels[labels == source] = target
    return relabel_consecutively(labels[subclusters])


def merge_clusters(
    affinity: FloatArray, subclusters: IntArray, criterion: MergeCriterion, n_clusters: int | None
) -> IntArray:
    """Greedily merge the pair of clusters with the lowest cost under `criterion`.

    Parameters
    ----------
    affinity : ndarray of shape (n_samples, n_samples)
    subclusters : ndarray of shape (n_samples,)
        Initial labels. A negative label marks an outlier.
    criterion : MergeCriterion
    n_clusters : int or None
        Stop when this many clusters remain. If None, stop when the lowest cost is positive.

    Returns
    -------
    ndarray of shape (n_samples,)
        Labels, consecutive from 0, and -1 for the outliers.
    """
    membership = (subclusters[:, None] == np.arange(subclusters.max() + 1)).astype(affinity.dtype)
    cuts = membership.T @ affinity @ membership

    @cache
    def compute_lower_bound(pair: _ClusterPair) -> float:
        first, second = map(list, pair)
        fraction = cuts[first][:, second].sum() / min(cuts[first].sum(), cuts[second].sum())
        return criterion.compute_lower_bound(*pair, float(np.log(fraction + MIN_EDGE_FRACTION)))

    @cache
    def compute_cost(pair: _ClusterPair) -> float:
        return compute_lower_bound(pair) + criterion.compute_model_cost(*pair)

    clusters = [frozenset({index}) for index in np.unique(subclusters[subclusters >= 0]).tolist()]
    while len(clusters) > (n_clusters or 1):
        best, *candidates = sorted(combinations(clusters, 2), key=compute_lower_bound)
        for pair in candidates[: MAX_MERGE_CANDIDATES - 1]:
            if compute_lower_bound(pair) < compute_cost(best):
                best = min(best, pair, key=compute_cost)
        if n_clusters is None and compute_cost(best) > 0:
            break
        clusters = [*(cluster for cluster in clusters if cluster not in best), best[0] | best[1]]
    labels = np.full(len(subclusters), -1)
    for label, cluster in enumerate(clusters):
        labels[np.isin(subclusters, list(cluster))] = label
    return labels


def _find_nearest_clusters(sums: FloatArray, queries: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the most similar other cluster, and its cosine, for each index in `queries`."""
    centroids = normalize_rows(sums)
    graph = KnnGraph.from_queries(centroids[queries], centroids, 2)
    first_non_self = np.arange(len(queries)), (graph.targets[:, 0] == queries).astype(int)
    return graph.targets[first_non_self], graph.values[first_non_self]
