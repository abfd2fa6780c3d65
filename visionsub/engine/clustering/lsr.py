"""Subspace clustering by least-squares regression (LSR), with selection among several graphs.

It suits data that lies only near subspaces, such as images.

References
----------
Lu et al., "Robust and Efficient Subspace Segmentation via Least Squares Regression", ECCV 2012.
Fan et al., "A Simple Approach to Automated Spectral Clustering", NeurIPS 2022 (relative eigengap).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.null_models import has_clusters
from visionsub.engine.clustering.self_expression import SelfExpression
from visionsub.engine.clustering.solution import (
    MAX_LANDMARK_COUNT,
    Solution,
    fit_subspaces,
)
from visionsub.engine.clustering.views import View, Views
from visionsub.engine.graph.agglomerative import merge_by_edge_density
from visionsub.engine.graph.knn import (
    build_doubly_stochastic_affinity,
    build_rank_affinity,
)
from visionsub.engine.graph.modularity import compute_balance, select_cluster_count
from visionsub.engine.graph.spectral import (
    assign_labels_by_qr,
    compute_spectrum,
    estimate_cluster_count,
)
from visionsub.engine.labels import build_membership_matrix, relabel_consecutively

REFINEMENT_RIDGE_FACTOR = 0.02  # of `SelfExpression.select_ridge`
CURVE_DEGREE = 3  # edges per node for 1-D manifolds, such as the views of a rotating object
SURFACE_DEGREE = 6  # edges per node for 2-D manifolds, such as a face under a moving light
MIN_DOUBLY_STOCHASTIC_CLUSTER_SIZE = 20  # mean; in smaller clusters such sparse graphs are noise
MAX_EXTRA_SUBCLUSTERS = 12  # they absorb fragments that are cheaper to cut than the true clusters
MIN_RELATIVE_EIGENGAP = 0.15  # graphs without clusters reach this value too
EIGENGAP_REGULARIZER = 1e-3  # gaps among smaller Laplacian eigenvalues come from tiny fragments


@dataclass(frozen=True, eq=False)
class _Partition:
    """A candidate clustering, the affinity and the view that produced it, and its score."""

    affinity: csr_array
    view: View
    labels: IntArray
    score: float


def cluster_lsr(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Partition the graphs of several views, select the best partition, and refine its labels.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Distinct, shuffled points of about unit norm.
    n_clusters : int or None
        Number of clusters; estimated if None.
    affine : bool
        Whether the subspaces are affine rather than linear.
    rng : numpy.random.Generator
        Samples the null models, if `n_clusters` is None.

    Returns
    -------
    Solution
        With labels for the first `MAX_LANDMARK_COUNT` points.
    """
    points = points[:MAX_LANDMARK_COUNT]
    views = Views.from_points(points, affine)
    n_clusters = n_clusters or _estimate_cluster_count(views, rng)
    ridge = views.expression.select_ridge(n_clusters)
    partitions = (
        partition
        for affinity, view in _iter_affinities(views, ridge, len(points) / n_clusters)
        for partition in _iter_partitions(affinity, view, n_clusters)
    )
    best = max(partitions, key=lambda partition: partition.score)
    labels = best.labels
    if views.signed:
        labels = _refine_labels(best, views.expression, REFINEMENT_RIDGE_FACTOR * ridge)
    classifier = views.build_classifier(best.view, ridge, labels)
    return Solution(labels, fit_subspaces(points, labels, affine), classifier)


def _estimate_cluster_count(views: Views, rng: Generator) -> int:
    """Select the count by modularity or by the eigengap, if the points have clusters at all."""

    def build_test_affinities(points: FloatArray) -> list[csr_array]:
        sample_views = replace(views, points=points)
        sample_ridge = sample_views.expression.select_ridge(None)
        graphs = (sample_views.get_graph(view, sample_ridge) for view in test_views)
        return list(map(build_rank_affinity, graphs))

    test_views = [view for view in views.names if view in (View.STRONG_RIDGE, View.CENTERED)]
    if not views.is_sparse and not has_clusters(views.points, build_test_affinities, rng):
        return 1
    ridge = views.expression.select_ridge(None)
    affinities = [build_rank_affinity(views.get_graph(view, ridge)) for view in views.names]
    # Rows that share a few rare or extreme values form many small communities of high modularity.
    if views.is_sparse or views.feature_weights is not None:
        return estimate_cluster_count(*affinities)
    # With fewer points than features, the best graph is often one of a few coarse, shared modes,
    # such as the lighting directions of faces.
    point_count, feature_count = views.points.shape
    return select_cluster_count(*affinities, average=point_count < feature_count)


def _iter_affinities(
    views: Views, ridge: float, mean_cluster_size: float
) -> Iterator[tuple[csr_array, View]]:
    """Yield each candidate affinity with the view that it is built from."""
    yield from ((build_rank_affinity(views.get_graph(view, ridge)), view) for view in views.names)
    if mean_cluster_size >= MIN_DOUBLY_STOCHASTIC_CLUSTER_SIZE:
        for view, degree in ((View.STRONG_RIDGE, CURVE_DEGREE), (View.DEFAULT, SURFACE_DEGREE)):
            yield build_doubly_stochastic_affinity(views.get_graph(view, ridge), degree), view


def _iter_partitions(affinity: csr_array, view: View, n_clusters: int) -> Iterator[_Partition]:
    """Yield the direct spectral partition, and an oversegmentation merged to `n_clusters`.

    The score is the relative eigengap times the squared balance of the cluster sizes, which
    penalizes cuts that only separate tiny fragments.
    """
    extra_count = min(n_clusters // 2 + 2, MAX_EXTRA_SUBCLUSTERS)
    values, vectors = compute_spectrum(affinity, min(n_clusters + extra_count, affinity.shape[0]))
    eigengap = values[n_clusters - 1] - values[n_clusters]
    relative_eigengap = eigengap / (1 - values[n_clusters] + EIGENGAP_REGULARIZER)
    direct_labels = relabel_consecutively(assign_labels_by_qr(vectors[:, :n_clusters]))
    subclusters = relabel_consecutively(assign_labels_by_qr(vectors))
    for labels in (direct_labels, merge_by_edge_density(affinity, subclusters, n_clusters)):
        balance = compute_balance(labels, n_clusters)
        score = float(max(relative_eigengap, MIN_RELATIVE_EIGENGAP) * balance**2)
        yield _Partition(affinity, view, labels, score)


def _refine_labels(partition: _Partition, expression: SelfExpression, ridge: float) -> IntArray:
    """Reassign points by their neighbors' votes plus their dense coefficients' sums per cluster."""
    membership = build_membership_matrix(partition.labels).toarray().astype(np.float32)
    votes = partition.affinity @ membership
    coefficient_sums = expression.predict_leave_one_out(ridge, membership)
    scores = votes / votes.sum(axis=1, keepdims=True) + coefficient_sums
    labels = np.asarray(scores.argmax(axis=1))
    return labels if len(np.unique(labels)) == membership.shape[1] else partition.labels
