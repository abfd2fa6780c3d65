"""Scalable subspace clustering: cluster a random sample, then classify the other rows in blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import issparse

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import MATMUL_ROWS, Rows, densify_rows, iter_row_blocks
from visionsub.engine.clustering.feature_scales import has_mixed_units
from visionsub.engine.clustering.k_subspaces import cluster_k_subspaces
from visionsub.engine.clustering.lsr import cluster_lsr
from visionsub.engine.clustering.mixture.fit import (
    cluster_mixture,
    cluster_validated_mixture,
    refine_solution,
)
from visionsub.engine.clustering.mixture.refinement import may_lack_large_subspace
from visionsub.engine.clustering.sequential_ransac import cluster_sequential_ransac
from visionsub.engine.clustering.solution import (
    MAX_LANDMARK_COUNT,
    Classifier,
    ClusteringMethod,
    Solution,
)
from visionsub.engine.clustering.ssc import (
    cluster_single_graph_lsr,
    cluster_ssc_lasso,
    cluster_ssc_omp,
)
from visionsub.engine.labels import relabel_consecutively
from visionsub.engine.neighbors import find_nearest_neighbors, find_unique_rows
from visionsub.engine.subspace import Subspace, fix_signs
from visionsub.engine.threads import use_single_blas_thread
from visionsub.engine.validation import MAX_DENSIFIED_VALUES
from visionsub.errors import InputError

MAX_SAMPLE_POINTS = 50_000  # a cluster with one point in 2,000 still has 25 in the sample
MAX_SAMPLE_VALUES = 2**23  # points × features; bounds the memory for high-dimensional data
MIN_POINT_COUNT = 3  # fewer points do not identify a subspace
# Two points are near-duplicates if their distance is below this fraction of the distance to the
# neighbor of this rank.
DUPLICATE_DISTANCE_FRACTION = 1e-3
DUPLICATE_REFERENCE_RANK = 10
SKETCH_DIMENSION = 4  # of a random projection; enough to make false near-duplicates improbable


@use_single_blas_thread()
def cluster_auto(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Cluster by the PPCA mixture if it passes validation, and by LSR otherwise.

    The mixture's own search misses subspaces of high dimension, so LSR initializes a second one.
    """

    def match_count(solution: Solution | None) -> Solution | None:
        return solution if solution and n_clusters in (None, solution.n_clusters) else None

    searched = match_count(cluster_validated_mixture(points, n_clusters, affine, rng))
    if searched and searched.n_clusters == 1 and not n_clusters and has_mixed_units(points):
        # Such a table lies near the span of its largest features, whatever its clusters.
        spectral = cluster_lsr(points, n_clusters, affine, rng)
        return spectral if spectral.n_clusters > 1 else searched
    if searched and not may_lack_large_subspace(points, searched, affine):
        return searched
    spectral = cluster_lsr(points, n_clusters, affine, rng)
    refined = match_count(refine_solution(points, spectral.labels, affine))
    if searched and refined and refined.n_clusters < searched.n_clusters:
        return searched
    return refined or searched or spectral


METHODS: dict[str, ClusteringMethod] = {
    "auto": cluster_auto,
    "mixture": cluster_mixture,
    "ssc-omp": cluster_ssc_omp,
    "ssc-lasso": cluster_ssc_lasso,
    "least-squares": cluster_single_graph_lsr,
    "k-subspaces": cluster_k_subspaces,
    "consensus": cluster_sequential_ransac,
}


@dataclass(frozen=True, eq=False)
class Normalizer:
    """An isotropic scaling to about unit norm, preceded by centering for affine subspaces."""

    center: FloatArray
    scale: float

    @classmethod
    def from_points(cls, points: FloatArray, affine: bool) -> Self:
        """Estimate a robust center and scale."""
        max_magnitude = float(np.abs(points).max()) or 1.0  # unscaled squares could underflow
        if not affine:
            median_norm = float(np.median(np.linalg.norm(points / max_magnitude, axis=1)))
            return cls(np.zeros(points.shape[1]), median_norm * max_magnitude or max_magnitude)
        # Unlike the coordinate-wise median, a trimmed mean lies in the points' affine hull.
        distances = np.linalg.norm((points - np.median(points, axis=0)) / max_magnitude, axis=1)
        radius = float(np.median(distances))
        center = points[distances <= radius].mean(axis=0)
        return cls(center, radius * max_magnitude or max_magnitude)

    def normalize_points(self, points: FloatArray) -> FloatArray:
        """Map points from input coordinates to normalized coordinates."""
        return (points - self.center) / self.scale

    def denormalize_subspace(self, subspace: Subspace) -> Subspace:
        """Map a subspace from normalized coordinates to input coordinates."""
        return Subspace(fix_signs(subspace.basis), self.center + self.scale * subspace.offset)


@dataclass(frozen=True, eq=False)
class ClusteringResult:
    """Clusters in descending order of size, and the classifier for new points.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        Cluster indices; -1 marks an outlier.
    subspaces : list of Subspace
        Indexed by label, in input coordinates.
    normalizer : Normalizer
        Maps input coordinates to those of `classifier`.
    classifier : Classifier
    label_map : ndarray
        The final label for each label of `classifier`. The last entry is for its -1.
    """

    labels: IntArray
    subspaces: list[Subspace]
    normalizer: Normalizer
    classifier: Classifier
    label_map: IntArray

    def predict(self, points: Rows) -> IntArray:
        """Return the label of each row of (n_queries, n_features) `points`."""
        indices = np.arange(points.shape[0])
        return self.label_map[_classify_rows(points, indices, self.normalizer, self.classifier)]

    def __repr__(self) -> str:
        return f"ClusteringResult(n_samples={len(self.labels)}, n_clusters={len(self.subspaces)})"


def cluster_subspaces(
    points: Rows,
    n_clusters: int | None = None,
    method: ClusteringMethod = cluster_auto,
    *,
    affine: bool = False,
    seed: int | Generator = 0,
) -> ClusteringResult:
    """Cluster points by the subspace that they lie on.

    Parameters
    ----------
    points : ndarray or csr_array of shape (n_samples, n_features)
        Finite values. The array may be memory-mapped. Of sparse input, only the sample and one
        block of rows at a time are densified.
    n_clusters : int, optional
        Number of subspaces; estimated if None.
    method : callable
        A `ClusteringMethod`, such as a value of `METHODS`.
    affine : bool
        Whether the subspaces are affine rather than linear.
    seed : int or numpy.random.Generator

    Returns
    -------
    ClusteringResult

    Raises
    ------
    InputError
        If there are fewer distinct points than clusters, or the sample of sparse input has
        over `MAX_DENSIFIED_VALUES` values.
    """
    rng = np.random.default_rng(seed)
    sample_indices, distinct, inverse = _sample_distinct_points(points, affine, rng)
    if len(distinct) < (n_clusters or 1):
        raise InputError(
            f"the input has {len(distinct)} distinct{'' if affine else ' nonzero'} point(s), "
            f"but n_clusters={n_clusters} requires at least {n_clusters or 1}"
        )
    normalizer = Normalizer.from_points(distinct, affine)
    if len(distinct) < max(MIN_POINT_COUNT, (n_clusters or 0) + 1):
        method = _cluster_trivially
    solution = method(normalizer.normalize_points(distinct), n_clusters, affine, rng)

    labels = np.empty(points.shape[0], np.intp)
    is_labeled = inverse < len(solution.labels)
    labels[sample_indices[is_labeled]] = solution.labels[inverse[is_labeled]]
    unlabeled = np.delete(np.arange(len(labels)), sample_indices[is_labeled])
    labels[unlabeled] = _classify_rows(points, unlabeled, normalizer, solution.classifier)
    return _sort_clusters_by_size(labels, solution, normalizer)


def _sample_distinct_points(
    points: Rows, affine: bool, rng: Generator
) -> tuple[IntArray, FloatArray, IntArray]:
    """Return random row indices, the distinct points among them, and each row's index in those.

    Duplicates would express each other exactly, and the origin lies on every linear subspace.
    """
    size = np.clip(MAX_SAMPLE_VALUES // points.shape[1], MAX_LANDMARK_COUNT, MAX_SAMPLE_POINTS)
    indices = rng.permutation(points.shape[0])[:size]
    feature_count = points.shape[1]
    if issparse(points) and len(indices) * feature_count > MAX_DENSIFIED_VALUES:
        raise InputError(
            f"a sample of {len(indices):,} sparse rows with {feature_count:,} features is over "
            f"the limit of {MAX_DENSIFIED_VALUES:,} dense values; reduce them with PCA first"
        )
    sample = np.asarray(densify_rows(points[indices]), float)
    if not affine and not (is_nonzero := sample.any(axis=1)).all():
        indices, sample = indices[is_nonzero], sample[is_nonzero]
    distinct, inverse = find_unique_rows(sample)
    # The methods subsample a larger set, which seldom draws two near-duplicates.
    if DUPLICATE_REFERENCE_RANK < len(distinct) <= MAX_LANDMARK_COUNT:
        representatives = _find_duplicate_representatives(distinct)
        distinct = distinct[np.unique(representatives)]
        inverse = relabel_consecutively(representatives)[inverse]
    return indices, distinct, inverse


def _find_duplicate_representatives(points: FloatArray) -> IntArray:
    """Return the lowest index among each point and its near-duplicates."""
    sketch = points @ np.random.default_rng(0).normal(size=(points.shape[1], SKETCH_DIMENSION))
    sketch /= np.abs(sketch).max()
    distances, neighbors = find_nearest_neighbors(sketch, DUPLICATE_REFERENCE_RANK)
    indices = np.arange(len(points))[:, None]
    is_duplicate = distances < DUPLICATE_DISTANCE_FRACTION * distances[:, -1:]
    return np.asarray(np.where(is_duplicate, np.minimum(neighbors, indices), indices).min(axis=1))


def _cluster_trivially(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Return singletons if `n_clusters` equals the number of points, and one cluster otherwise."""
    labels = np.arange(len(points)) if n_clusters == len(points) else np.zeros(len(points), int)
    return Solution.from_labels(points, labels, affine)


def _classify_rows(
    points: Rows, indices: IntArray, normalizer: Normalizer, classifier: Classifier
) -> IntArray:
    labels = np.empty(len(indices), np.intp)
    for block in iter_row_blocks(len(indices), points.shape[1], min_rows=MATMUL_ROWS):
        rows = densify_rows(points[indices[block]])
        labels[block] = classifier.predict(normalizer.normalize_points(rows))
    return labels


def _sort_clusters_by_size(
    labels: IntArray, solution: Solution, normalizer: Normalizer
) -> ClusteringResult:
    sizes = np.bincount(labels[labels >= 0], minlength=len(solution.subspaces))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    label_map = np.full(len(sizes) + 1, -1)
    label_map[order] = np.arange(len(order))
    subspaces = [normalizer.denormalize_subspace(solution.subspaces[label]) for label in order]
    return ClusteringResult(
        label_map[labels], subspaces, normalizer, solution.classifier, label_map
    )
