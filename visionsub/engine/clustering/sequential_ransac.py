"""Subspace clustering by sequential RANSAC, with hypotheses fitted to local neighborhoods.

References
----------
Yang, Rao and Ma, "Robust Statistical Estimation and Segmentation of Multiple Subspaces", CVPR
Workshops 2006.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.random import Generator

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.clustering.self_expression import compute_whitened_directions, to_homogeneous
from visionsub.engine.clustering.solution import NearestSubspaceClassifier, Solution
from visionsub.engine.consensus import (
    INLIER_SIGMAS,
    RansacResult,
    find_consensus,
    fit_models_sequentially,
    refine_irls,
)
from visionsub.engine.decomposition.rank_selection import (
    estimate_leading_axes,
    estimate_noise_variances,
    select_dimension,
)
from visionsub.engine.graph.knn import KnnGraph
from visionsub.engine.subspace import Subspace, fit_normals, normalize_rows

MAX_SAMPLE_POINTS = 3000
MAX_REDUCED_DIMENSION = 32
MAX_NEIGHBORHOOD_SIZE = 24  # points to which one hypothesis is fitted
HYPOTHESIS_COUNT = 40  # per subspace; few suffice, since most neighborhoods lie on one subspace
NOISE_QUANTILE = 0.3  # of the local noise estimates; outliers and intersections are above it
NOISE_INFLATION_FACTOR = 2.0  # selecting the nearest neighbors biases the local noise downward


@dataclass(frozen=True, eq=False)
class LocalSubspaceEstimator:
    """The `RansacEstimator` of linear subspaces of one dimension. A model's rows are normals."""

    points: FloatArray  # (n_samples, n_features)
    neighbors: IntArray  # (n_samples, neighborhood_size)
    dimension: int
    noise_std: float  # per coordinate
    sample_size: int = 1  # one index selects a whole neighborhood

    def propose(self, subsets: IntArray) -> FloatArray:
        return self._fit_normals(self.points[self.neighbors[subsets[:, 0]]])

    def residuals(self, models: FloatArray) -> FloatArray:
        return np.asarray(np.sqrt(np.square(models @ self.points.T).mean(axis=1)) / self.noise_std)

    def refit(self, model: FloatArray, weights: FloatArray) -> FloatArray:
        return self._fit_normals(self.points * np.sqrt(weights)[:, None])

    def _fit_normals(self, points: FloatArray) -> FloatArray:
        return fit_normals(points, self.points.shape[1] - self.dimension)


def cluster_sequential_ransac(
    points: FloatArray, n_clusters: int | None, affine: bool, rng: Generator
) -> Solution:
    """Cluster by sequential RANSAC. It is a `ClusteringMethod`.

    Local PCA of the neighborhoods estimates the dimensions and the noise.
    """
    points = points[:MAX_SAMPLE_POINTS]
    neighbor_count = max(3, min(MAX_NEIGHBORHOOD_SIZE, len(points) // (2 * (n_clusters or 2))))
    directions = compute_whitened_directions(points, affine)
    neighbors = KnnGraph.from_points(directions, neighbor_count, signed=affine).targets
    rows = to_homogeneous(points) if affine else points
    reduced = rows @ estimate_leading_axes(normalize_rows(rows), MAX_REDUCED_DIMENSION, rng)
    clusters = list(islice(_iter_clusters(reduced, neighbors, rng), n_clusters))
    if not clusters:
        return Solution.from_labels(points, np.zeros(len(points), int), affine)
    subspaces = [
        Subspace.fit(points[is_member], dimension - affine, affine=affine)
        for is_member, dimension in clusters
    ]
    inliers = points[np.any([is_member for is_member, _ in clusters], axis=0)]
    distances = np.min([subspace.distance(inliers) for subspace in subspaces], axis=0)
    max_distance = float(distances.max() + np.median(distances) + 1e-6)
    classifier = NearestSubspaceClassifier(subspaces, max_distance)
    return Solution(classifier.predict(points), subspaces, classifier)


def _iter_clusters(
    points: FloatArray, neighbors: IntArray, rng: Generator
) -> Iterator[tuple[BoolArray, int]]:
    """Yield the inlier mask and the dimension of each subspace."""
    if points.shape[1] <= 1:
        return
    local_dimensions, local_noise = _run_local_pca(points[neighbors])
    noise_std = NOISE_INFLATION_FACTOR * float(np.sqrt(np.quantile(local_noise, NOISE_QUANTILE)))
    is_seed = local_noise < (INLIER_SIGMAS * noise_std) ** 2

    def fit_subspace(weights: FloatArray) -> RansacResult | None:
        """Try the remaining seeds' dimensions, most frequent first, discarding those that fail."""
        is_seed[weights == 0] = False
        while is_seed.any():
            dimension = int(np.bincount(local_dimensions[is_seed]).argmax())
            is_candidate = is_seed & (local_dimensions == dimension)
            estimator = LocalSubspaceEstimator(points, neighbors, dimension, noise_std)
            model = find_consensus(
                estimator, is_candidate.astype(float), HYPOTHESIS_COUNT, rng
            ).model
            result = refine_irls(estimator, model, weights)
            inlier_weights = result.inlier_weights * weights
            has_enough_inliers = np.count_nonzero(inlier_weights) >= neighbors.shape[1] + dimension
            if has_enough_inliers and inlier_weights[is_candidate].any():
                return replace(result, inlier_weights=inlier_weights)
            is_seed[is_candidate] = False
        return None

    for result in fit_models_sequentially(fit_subspace, np.ones(len(points))):
        yield result.inlier_weights > 0, points.shape[1] - len(result.model)


def _run_local_pca(neighborhoods: FloatArray) -> tuple[IntArray, FloatArray]:
    """Estimate the dimension and the noise variance of each of (n_samples, size, n_features)."""
    _, size, ambient_dimension = neighborhoods.shape
    spectra = np.linalg.svd(neighborhoods, compute_uv=False) ** 2 / size
    dimensions = [
        select_dimension(spectrum, size, ambient_dimension, min_dimension=1) for spectrum in spectra
    ]
    noise_variances = [
        estimate_noise_variances(spectrum, size, ambient_dimension)[: dimension + 1][-1]
        for spectrum, dimension in zip(spectra, dimensions, strict=True)
    ]
    return np.array(dimensions), np.array(noise_variances)
