"""Subspace clustering by a PPCA mixture, for points that lie on subspaces up to isotropic noise.

References
----------
Tipping and Bishop, "Mixtures of Probabilistic Principal Component Analyzers", 1999.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.mixture.component import Component
from visionsub.engine.clustering.mixture.em import Mixture
from visionsub.engine.clustering.mixture.initialization import initialize_mixture
from visionsub.engine.clustering.mixture.refinement import fit_mixture_to_clusters
from visionsub.engine.clustering.mixture.search import (
    enforce_component_count,
    run_em,
    search_components,
    search_shared_noise,
)
from visionsub.engine.clustering.mixture.validation import (
    has_valid_majority,
    is_better_than_full_rank,
    is_em_candidate,
    is_search_candidate,
    is_union_of_subspaces,
)
from visionsub.engine.clustering.solution import Solution, normalize_if_linear
from visionsub.engine.decomposition.rank_selection import estimate_leading_axes
from visionsub.engine.subspace import normalize_rows
from visionsub.engine.threads import use_single_blas_thread

MAX_SEARCH_POINTS = 3000
MAX_SEARCH_DIMENSION = 64  # the projection keeps subspaces of lower dimension distinct
STRATIFIED_POINTS_PER_CLUSTER = 200  # the second search weights small and large clusters equally
MAX_CLUSTER_COUNT_RATIO = 3  # a larger mismatch with n_clusters means the classes are not subspaces
MAX_DISTANCE_FACTOR = 5.0  # of the members' median distance to their subspace


@dataclass(frozen=True, eq=False)
class MixtureClassifier:
    """Assigns a point to the maximum a posteriori class: a component or the outliers."""

    mixture: Mixture
    max_distances: FloatArray  # (n_components,), beyond which a low-density point is an outlier

    @classmethod
    def from_mixture(cls, mixture: Mixture, points: FloatArray) -> Self:
        """Calibrate the distances on `points`, the mixture's points before row normalization."""
        labels, median_distances = mixture.labels, []
        for label, component in enumerate(mixture.components):
            distances = component.subspace.distance(points[labels == label])
            median_distances.append(np.median(np.r_[distances, component.residual_variance**0.5]))
        parameters_only = mixture.with_points(points[:0].copy())
        return cls(parameters_only, MAX_DISTANCE_FACTOR * np.array(median_distances))

    def predict(self, points: FloatArray) -> IntArray:
        mixture = self.mixture.with_points(normalize_if_linear(points, self.mixture.affine))
        labels = mixture.labels
        # With a small outlier prior the heavy tails would absorb new outliers, so distant points
        # are classified by density alone.
        log_densities = mixture.log_joint - np.log(mixture.priors)[:, None]
        is_outlier_by_density = log_densities.argmax(axis=0) == 0
        for label, component in enumerate(mixture.components):
            indices = np.flatnonzero(is_outlier_by_density & (labels == label))
            is_distant = component.subspace.distance(points[indices]) > self.max_distances[label]
            labels[indices[is_distant]] = -1
        return labels


@use_single_blas_thread()
def cluster_mixture(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Cluster by the mixture of minimum description length. It is a `ClusteringMethod`."""
    projected = _reduce_dimension(points, rng)
    initial = initialize_mixture(normalize_if_linear(projected[:MAX_SEARCH_POINTS], affine), affine)
    mixture = _search_mixture(run_em(initial), projected, n_clusters, rng)
    if n_clusters in (None, 1) and _is_single_exact_subspace(mixture, points):
        return _build_single_cluster(points, affine)
    return _build_solution(mixture, points, projected, n_clusters)


def cluster_validated_mixture(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution | None:
    """Run `cluster_mixture`, but return None if the points are not a union of subspaces."""
    projected = _reduce_dimension(points, rng)
    mixture = initialize_mixture(normalize_if_linear(projected[:MAX_SEARCH_POINTS], affine), affine)
    if not is_em_candidate(mixture):
        return None
    mixture = run_em(mixture)
    if not is_search_candidate(mixture):
        return None
    mixture = _search_mixture(mixture, projected, n_clusters, rng)
    if n_clusters in (None, 1) and _is_single_exact_subspace(mixture, points):
        return _build_single_cluster(points, affine)
    count_ratio = len(mixture.components) / n_clusters if n_clusters else 1
    if not 1 / MAX_CLUSTER_COUNT_RATIO <= count_ratio <= MAX_CLUSTER_COUNT_RATIO:
        return None
    if not has_valid_majority(mixture):
        return None
    sample = points[:MAX_SEARCH_POINTS]
    ambient = _refit_in_ambient_space(mixture, normalize_if_linear(sample, affine))
    if not is_union_of_subspaces(ambient, sample):
        return None
    return _build_solution(mixture, points, projected, n_clusters)


def refine_solution(points: FloatArray, labels: IntArray, affine: bool) -> Solution | None:
    """Fit the mixture in the ambient space from the `labels` of the first points.

    Returns None if the clusters are not subspaces.
    """
    sample = points[: len(labels)]
    mixture = fit_mixture_to_clusters(normalize_if_linear(sample, affine), labels, affine)
    if mixture is None or not mixture.components:
        return None
    if not all(component.has_eigengap for component in mixture.components):
        return None
    return _wrap_mixture(mixture, sample) if is_union_of_subspaces(mixture, sample) else None


def _search_mixture(
    converged: Mixture, projected: FloatArray, n_clusters: int | None, rng: Generator
) -> Mixture:
    sample = projected[:MAX_SEARCH_POINTS]
    return search_shared_noise(search_components(converged), sample, n_clusters, rng)


def _reduce_dimension(points: FloatArray, rng: Generator) -> FloatArray:
    """Project onto the leading axes, padded to two so that a line is a proper subspace."""
    sample = normalize_rows(points[:MAX_SEARCH_POINTS])
    projected = points @ estimate_leading_axes(sample, MAX_SEARCH_DIMENSION, rng)
    return np.pad(projected, ((0, 0), (0, max(0, 2 - projected.shape[1]))))


def _is_single_exact_subspace(mixture: Mixture, points: FloatArray) -> bool:
    """The search runs within the points' span, so it cannot return that span as a component."""
    max_rank = min(points.shape[1], len(points) - 1, MAX_SEARCH_DIMENSION)
    return mixture.points.shape[1] < max_rank and not is_better_than_full_rank(mixture)


def _build_solution(
    mixture: Mixture, points: FloatArray, projected: FloatArray, n_clusters: int | None
) -> Solution:
    """Search a stratified sample for rare subspaces, enforce `n_clusters`, and fit all points."""
    reduced = normalize_if_linear(projected, mixture.affine)
    if mixture.components and len(reduced) > MAX_SEARCH_POINTS:
        sample = reduced[_sample_stratified(mixture.with_points(reduced).labels)]
        stratified = search_components(run_em(mixture.with_points(sample).run_em_steps()))
        candidates = (fit.with_points(reduced).run_em_steps() for fit in (stratified, mixture))
        mixture = max(candidates, key=lambda candidate: candidate.score)
    if n_clusters is not None:
        mixture = enforce_component_count(mixture, n_clusters)
    mixture = mixture.with_points(reduced).run_em_steps(2)
    mixture = _refit_in_ambient_space(mixture, normalize_if_linear(points, mixture.affine))
    if not mixture.components:
        return _build_single_cluster(points, mixture.affine)
    return _wrap_mixture(mixture, points)


def _wrap_mixture(mixture: Mixture, points: FloatArray) -> Solution:
    subspaces = [component.subspace for component in mixture.components]
    classifier = MixtureClassifier.from_mixture(mixture, points)
    return Solution(classifier.predict(points), subspaces, classifier)


def _build_single_cluster(points: FloatArray, affine: bool) -> Solution:
    return Solution.from_labels(points, np.zeros(len(points), int), affine)


def _sample_stratified(labels: IntArray) -> IntArray:
    """Select equally many indices per cluster, and many outliers, which may hold rare subspaces."""
    strata = [
        np.flatnonzero(labels == label)[:STRATIFIED_POINTS_PER_CLUSTER]
        for label in range(labels.max() + 1)
    ]
    return np.sort(np.concatenate([*strata, np.flatnonzero(labels < 0)[:MAX_SEARCH_POINTS]]))


def _refit_in_ambient_space(mixture: Mixture, points: FloatArray) -> Mixture:
    """Refit each component to `points`, the mixture's points before dimensionality reduction."""
    labels, affine = mixture.labels, mixture.affine
    components = []
    for label in np.unique(labels[labels >= 0]):
        indices, component = np.flatnonzero(labels == label), mixture.components[label]
        responsibilities = mixture.responsibilities[label + 1, indices]
        weights = component.compute_tyler_weights(mixture.points[indices], responsibilities)
        components.append(
            Component.fit(points[indices], weights, len(indices), affine, component.dimension)
        )
    return Mixture(points, components, float(np.sum(labels < 0)), affine)
