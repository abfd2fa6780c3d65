"""PCA, LLE and Isomap of the same samples, each with its residual variance by dimension."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import map_rows
from visionsub.engine.decomposition.pca import compute_principal_components
from visionsub.engine.manifolds.embedding import Embedding
from visionsub.engine.manifolds.isomap import DEFAULT_NEIGHBOR_COUNT, fit_isomap
from visionsub.engine.manifolds.lle import fit_lle
from visionsub.engine.manifolds.mds import compute_residual_variances
from visionsub.engine.neighbors import Neighborhood, find_unique_rows
from visionsub.errors import InputError, ParameterError

MAX_DIMENSION = 10
MIN_UNIQUE_SAMPLES = 8
MAX_TRAINING_SAMPLES = 5000  # the rest are embedded out of sample
LANDMARK_COUNT = 1000
SCORED_DISTANCES_SHAPE = 100, 1000  # of the random submatrix that PCA's residual variance uses
MAX_CONNECTED_COMPONENTS = 25  # more, with no dominant one, describe no manifold
MIN_SAMPLES_PER_NEIGHBOR = 4  # in a denser graph, geodesic distances degenerate to Euclidean ones


@dataclass(frozen=True, eq=False)
class ScoredEmbedding:
    """The coordinates of all samples under one method, and how well they preserve distances."""

    title: str
    coordinates: FloatArray  # (n_samples, dimension)
    residual_variances: FloatArray  # (dimension,), of the first 1, 2, … coordinates
    distance_type: str  # the reference of `residual_variances`: Euclidean or geodesic


@dataclass(frozen=True, eq=False)
class EmbeddingComparison:
    """The embeddings "pca", "lle" and "isomap", and the neighbor graph of the last two."""

    embeddings: Mapping[str, ScoredEmbedding]
    neighbor_count: int
    n_connected_components: int


def compare_embeddings(rows: NDArray[Any], neighbor_count: int | None) -> EmbeddingComparison:
    """Fit the three methods on a random subset of `rows`, and embed all rows with each."""
    subset = np.sort(np.random.default_rng(0).permutation(len(rows))[:MAX_TRAINING_SAMPLES])
    points = rows[subset]
    unique_points = find_unique_rows(points.astype(np.float64))[0]
    unique_count = len(unique_points)
    _check_data_size(unique_count, rows.shape[1], neighbor_count)
    dimension = min(MAX_DIMENSION, rows.shape[1], unique_count - 1)
    neighborhood = Neighborhood(neighbor_count or _select_neighbor_count(unique_points))
    isomap = fit_isomap(points, dimension, neighborhood, LANDMARK_COUNT)

    def score_against_geodesics(title: str, model: Embedding) -> ScoredEmbedding:
        residuals = isomap.compute_residual_variances(model.coordinates)
        return ScoredEmbedding(title, _embed_all_rows(model, rows, subset), residuals, "geodesic")

    embeddings = {
        "pca": _fit_and_score_pca(points, rows, dimension),
        "lle": score_against_geodesics("LLE", fit_lle(points, dimension, neighborhood)),
        "isomap": score_against_geodesics("Isomap", isomap),
    }
    return EmbeddingComparison(embeddings, neighborhood.count or 0, isomap.n_connected_components)


def _check_data_size(unique_count: int, feature_count: int, neighbor_count: int | None) -> None:
    if unique_count < MIN_UNIQUE_SAMPLES:
        raise InputError(
            f"too few unique samples ({unique_count}); expected at least {MIN_UNIQUE_SAMPLES}"
        )
    if feature_count < 2:
        raise InputError("the samples have 1 feature; expected at least 2 columns")
    if neighbor_count is not None and neighbor_count >= unique_count:
        raise ParameterError(
            f"--neighbors {neighbor_count} must be less than the {unique_count:,} unique samples"
        )


def _select_neighbor_count(points: FloatArray) -> int:
    """Double the default neighbor count while the graph of the unique `points` is fragmented."""
    count = min(DEFAULT_NEIGHBOR_COUNT, len(points) // MIN_SAMPLES_PER_NEIGHBOR)
    while True:
        graph = Neighborhood(count).build_graph(points)
        sizes = np.bincount(connected_components(graph, directed=False)[1])
        if len(sizes) <= MAX_CONNECTED_COMPONENTS or 2 * sizes.max() >= len(points):
            return count
        count *= 2


def _fit_and_score_pca(points: FloatArray, rows: NDArray[Any], dimension: int) -> ScoredEmbedding:
    transform = compute_principal_components(points, dimension).subspace.coordinates
    rng = np.random.default_rng(0)
    sources, targets = (points[rng.permutation(len(points))[:n]] for n in SCORED_DISTANCES_SHAPE)
    distances = cdist(sources, targets)
    residuals = compute_residual_variances(distances, transform(sources), transform(targets))
    return ScoredEmbedding("PCA", map_rows(transform, rows), residuals, "Euclidean")


def _embed_all_rows(model: Embedding, rows: NDArray[Any], training_indices: IntArray) -> FloatArray:
    coordinates = np.empty((len(rows), model.coordinates.shape[1]))
    coordinates[training_indices] = model.coordinates
    remaining = np.setdiff1d(np.arange(len(rows)), training_indices)
    for start in range(0, len(remaining), MAX_TRAINING_SAMPLES):
        batch = remaining[start : start + MAX_TRAINING_SAMPLES]
        coordinates[batch] = model.transform_points(rows[batch])
    return coordinates
