"""Spectral clustering of one self-expressive affinity: sparse subspace clustering (SSC) and LSR.

References
----------
Elhamifar and Vidal, "Sparse Subspace Clustering: Algorithm, Theory, and Applications", TPAMI 2013.
You, Robinson and Vidal, "Scalable Sparse Subspace Clustering by Orthogonal Matching Pursuit",
CVPR 2016.
Lu et al., "Robust and Efficient Subspace Segmentation via Least Squares Regression", ECCV 2012.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, diags_array, eye_array

from visionsub.arrays import FloatArray
from visionsub.engine.clustering.mixture.fit import cluster_validated_mixture
from visionsub.engine.clustering.self_expression import SelfExpression, to_homogeneous
from visionsub.engine.clustering.solution import (
    MAX_LANDMARK_COUNT,
    KnnClassifier,
    Solution,
    fit_subspaces,
)
from visionsub.engine.clustering.sparse_coding import compute_lasso_codes, compute_omp_codes
from visionsub.engine.clustering.views import NEIGHBOR_COUNT
from visionsub.engine.graph.knn import KnnGraph, build_rank_affinity, symmetrize_graph
from visionsub.engine.graph.spectral import cluster_spectrally, estimate_cluster_count
from visionsub.engine.labels import relabel_consecutively
from visionsub.engine.subspace import normalize_rows

OMP_SUPPORT_SIZE = 10  # nonzero coefficients per code
LASSO_RELATIVE_PENALTY = 0.05  # of the smallest penalty that gives a zero code
LASSO_MAX_STEPS = 30
CODING_PASS_COUNT = 4  # codes per point, with disjoint supports
CODING_PASS_DECAY = 0.2  # weight of a pass relative to the previous one
# Multiples of `SelfExpression.select_ridge`.
LSR_RIDGE_FACTOR = 0.3
PRECONDITIONING_RIDGE_FACTOR = 1000.0  # shrinks only dominant axes, such as those of trajectories


def cluster_ssc_omp(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Cluster by SSC with orthogonal matching pursuit (OMP). It is a `ClusteringMethod`."""
    return _cluster_affinity(points, n_clusters, affine, rng, _build_omp_affinity)


def cluster_ssc_lasso(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Cluster by SSC with the lasso. It is a `ClusteringMethod`."""
    return _cluster_affinity(points, n_clusters, affine, rng, _build_lasso_affinity)


def cluster_single_graph_lsr(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Cluster the kNN graph of the LSR coefficients for one ridge. It is a `ClusteringMethod`."""
    return _cluster_affinity(points, n_clusters, affine, rng, _build_lsr_affinity)


def _cluster_affinity(
    points: FloatArray,
    n_clusters: int | None,
    affine: bool,
    rng: Generator,
    build_affinity: Callable[[SelfExpression, float, bool], csr_array],
) -> Solution:
    points = points[:MAX_LANDMARK_COUNT]
    # The graph of a line or a plane has many cheap cuts, so the eigengap is only the fallback.
    if n_clusters is None and (mixture := cluster_validated_mixture(points, None, affine, rng)):
        n_clusters = mixture.n_clusters
    expression = SelfExpression.from_points(to_homogeneous(points) if affine else points)
    ridge = LSR_RIDGE_FACTOR * expression.select_ridge(n_clusters)
    signed = affine or expression.is_in_cone
    affinity = build_affinity(expression, ridge, signed)
    n_clusters = n_clusters or estimate_cluster_count(affinity)
    labels = relabel_consecutively(cluster_spectrally(affinity, n_clusters))
    whitening = expression.compute_whitening_matrix(ridge)
    classifier = KnnClassifier.from_points(whitening, points, labels, signed)
    return Solution(labels, fit_subspaces(points, labels, affine), classifier)


def _build_omp_affinity(expression: SelfExpression, ridge: float, signed: bool) -> csr_array:
    encode = partial(compute_omp_codes, support_size=OMP_SUPPORT_SIZE)
    return _build_sparse_affinity(expression, encode)


def _build_lasso_affinity(expression: SelfExpression, ridge: float, signed: bool) -> csr_array:
    encode = partial(
        compute_lasso_codes, relative_penalty=LASSO_RELATIVE_PENALTY, max_steps=LASSO_MAX_STEPS
    )
    return _build_sparse_affinity(expression, encode)


def _build_lsr_affinity(expression: SelfExpression, ridge: float, signed: bool) -> csr_array:
    codes = expression.compute_codes(ridge)
    return build_rank_affinity(KnnGraph.from_points(codes, NEIGHBOR_COUNT, signed=signed))


def _build_sparse_affinity(
    expression: SelfExpression, encode: Callable[..., csr_array]
) -> csr_array:
    """Sum several codes with disjoint supports: one code leaves a subspace's graph disconnected."""
    ridge = PRECONDITIONING_RIDGE_FACTOR * expression.select_ridge(None)
    rows = normalize_rows(expression.whiten_points(ridge))
    gram = rows @ rows.T
    identity = eye_array(len(rows), format="csr")
    affinity = csr_array(gram.shape)
    for pass_index in range(CODING_PASS_COUNT):
        weights: csr_array = encode(gram, excluded=affinity + identity).power(2)
        norms = np.sqrt(weights.power(2).sum(axis=1))
        row_scales = CODING_PASS_DECAY**pass_index / np.where(norms > 0, norms, 1)
        affinity = affinity + diags_array(row_scales) @ weights
    return symmetrize_graph(affinity)
