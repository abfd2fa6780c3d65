"""Isomap and landmark Isomap: classical MDS of geodesic distances.

References
----------
Tenenbaum, de Silva and Langford, "A Global Geometric Framework for Nonlinear Dimensionality
Reduction", Science, 2000.
De Silva and Tenenbaum, "Global versus Local Methods in Nonlinear Dimensionality Reduction",
NIPS, 2002.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra, reverse_cuthill_mckee

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import Rows, iter_row_blocks, map_rows
from visionsub.engine.manifolds.embedding import (
    Embedding,
    TrainingSet,
    iter_rows_by_degree,
)
from visionsub.engine.manifolds.graph_repair import connect_components, remove_short_circuits
from visionsub.engine.manifolds.mds import MdsModel, compute_residual_variances, fit_classical_mds
from visionsub.engine.neighbors import Neighborhood
from visionsub.engine.subspace import Subspace, compute_column_signs
from visionsub.errors import ParameterError

DEFAULT_NEIGHBOR_COUNT = 7  # fewer leave holes in a surface; more short-circuit its folds
MAX_GEODESIC_COUNT = 900_000_000  # points × landmarks: 3.6 GB of float32, or 30,000 points exactly
EXTRA_MDS_DIMENSIONS = (
    10  # oversampling, so the landmarks' axes span the leading ones of all points
)
SCORED_LANDMARK_COUNT, SCORED_POINT_COUNT = 200, 2000  # the subset for the residual variance


@dataclass(frozen=True, eq=False)
class GeodesicDistances:
    """The shortest-path distances from every point to the landmarks, which may be all points."""

    squared_distances: FloatArray  # (n_points, n_landmarks), float32, in units of `scale`²
    scale: float  # keeps the squares within the range of float32
    row_indices: IntArray  # (n_points,), the row of each point
    landmarks: IntArray  # (n_landmarks,), the point of each column

    def get_distances(
        self, points: IntArray, columns: IntArray | slice = slice(None)
    ) -> FloatArray:
        """Return the float64 distances from the indexed points to the landmarks in `columns`."""
        squares = self.squared_distances[self.row_indices[points]][..., columns]
        return self.scale * np.sqrt(squares, dtype=float)


@dataclass(frozen=True, eq=False, repr=False)
class IsomapEmbedding(Embedding):
    """The result of `fit_isomap`."""

    geodesics: GeodesicDistances
    mds: MdsModel  # of the landmarks
    principal_subspace: Subspace  # of all points, in the coordinates of `mds`

    def compute_residual_variances(self, coordinates: FloatArray) -> FloatArray:
        """Return 1 − r² between geodesic distances and those in the first 1, 2, … coordinates.

        `coordinates` is any (n_samples, dimension) embedding of the rows that were fitted.
        """
        rng = np.random.default_rng(0)
        columns = rng.permutation(len(self.geodesics.landmarks))[:SCORED_LANDMARK_COUNT]
        points = rng.permutation(len(self.point_coordinates))[:SCORED_POINT_COUNT]
        embedded = coordinates[np.unique(self.training_set.inverse_indices, return_index=True)[1]]
        distances = self.geodesics.get_distances(points, columns)
        landmarks = self.geodesics.landmarks[columns]
        return compute_residual_variances(distances, embedded[points], embedded[landmarks])

    def compute_reconstruction_error(self) -> float:
        """Return ‖B − YYᵀ‖ / n, with B the double-centered squared distances of the n landmarks."""
        geodesics, means = self.geodesics, self.mds.mean_squared_distances
        rows, squared_norm = geodesics.row_indices[geodesics.landmarks], 0.0
        for block in iter_row_blocks(len(rows), len(rows)):
            squares = geodesics.squared_distances[rows[block]]
            centered = squares - means[block, None] - means + means.mean()
            squared_norm += np.square(centered / 2).sum()
        explained = np.square(self.mds.eigenvalues[: self.coordinates.shape[1]]).sum()
        return float(geodesics.scale**2 * np.sqrt(max(squared_norm - explained, 0)) / len(rows))

    def _embed_queries(self, graph: csr_array, queries: FloatArray) -> FloatArray:
        """A query's shortest path to a landmark passes through one of its neighbors."""
        scale = self.geodesics.scale
        embedded = np.empty((graph.shape[0], self.principal_subspace.ambient_dimension))
        for rows, edges in iter_rows_by_degree(graph, len(self.geodesics.landmarks)):
            lengths = self.geodesics.get_distances(graph.indices[edges])
            distances = (lengths + graph.data[edges][..., None]).min(axis=1)
            embedded[rows] = scale * self.mds.transform_points(np.square(distances / scale))
        return self.principal_subspace.coordinates(embedded)


def fit_isomap(
    rows: Rows, dimension: int, neighborhood: Neighborhood, n_landmarks: int | None = None
) -> IsomapEmbedding:
    """Embed samples so that Euclidean distances approximate their geodesic distances.

    Parameters
    ----------
    rows : ndarray or csr_array of shape (n_samples, n_features)
    dimension : int
        The number of coordinates.
    neighborhood : Neighborhood
        Defines the edges of the neighbor graph.
    n_landmarks : int, optional
        Compute geodesic distances to this many points only. By default, to all.

    Returns
    -------
    IsomapEmbedding
    """
    _check_geodesic_count(rows.shape[0], n_landmarks)
    training_set = TrainingSet.from_rows(rows, dimension, neighborhood)
    graph = training_set.build_graph()
    component_count = int(connected_components(graph, directed=False)[0])
    metric = training_set.neighborhood.metric
    if metric is None:  # the outlier test uses the Euclidean angles of dense points
        graph = remove_short_circuits(graph, training_set.points)
    graph = connect_components(graph, training_set.points, metric)
    geodesics = _compute_geodesic_distances(graph, n_landmarks)
    mds, mds_coordinates = _fit_landmark_mds(geodesics, dimension)
    subspace = _fit_principal_subspace(mds_coordinates, dimension)
    embedded = subspace.coordinates(mds_coordinates)
    coordinates = embedded[training_set.inverse_indices]
    return IsomapEmbedding(
        training_set, embedded, coordinates, component_count, geodesics, mds, subspace
    )


def _check_geodesic_count(n_points: int, n_landmarks: int | None) -> None:
    if n_points * min(n_points, n_landmarks or n_points) > MAX_GEODESIC_COUNT:
        raise ParameterError(
            f"Isomap of {n_points:,} points with n_landmarks={n_landmarks} would store over "
            f"{MAX_GEODESIC_COUNT:,} distances; "
            f"set n_landmarks to at most {MAX_GEODESIC_COUNT // n_points:,}"
        )


def _compute_geodesic_distances(graph: csr_array, n_landmarks: int | None) -> GeodesicDistances:
    scale, n_points = float(graph.max()), graph.shape[0]
    graph = csr_array(graph / scale)
    if n_landmarks is None or n_landmarks >= n_points:
        # Imported here because numba is slow to load.
        from visionsub.engine.manifolds.shortest_paths import compute_all_pairs_distances

        distances, order = compute_all_pairs_distances(graph)
        squares = np.square(distances, out=distances)
        return GeodesicDistances(squares, scale, np.argsort(order), order)
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)  # improves cache locality
    reordered = graph[order][:, order]
    # Equal strides through that order cover the manifold more uniformly than a random sample.
    sources = ((np.arange(n_landmarks) + 0.5) * n_points / n_landmarks).astype(int)
    squares = np.empty((n_points, n_landmarks), np.float32)
    for block in iter_row_blocks(n_landmarks, n_points, min_rows=16):
        squares[:, block] = np.square(dijkstra(reordered, indices=sources[block])).T
    return GeodesicDistances(squares, scale, np.argsort(order), order[sources])


def _fit_landmark_mds(geodesics: GeodesicDistances, dimension: int) -> tuple[MdsModel, FloatArray]:
    """Fit MDS to the landmarks, and triangulate every point from its distances to them."""
    squares = geodesics.squared_distances
    if squares.shape[0] == squares.shape[1]:
        mds = fit_classical_mds(squares, dimension)
        coordinates = mds.coordinates
    else:
        mds_dimension = min(dimension + EXTRA_MDS_DIMENSIONS, squares.shape[1] - 1)
        mds = fit_classical_mds(squares[geodesics.row_indices[geodesics.landmarks]], mds_dimension)
        coordinates = map_rows(mds.transform_points, squares)
    return mds, geodesics.scale * coordinates[geodesics.row_indices]


def _fit_principal_subspace(coordinates: FloatArray, dimension: int) -> Subspace:
    """Fit PCA to all points, so that the choice of landmarks does not rotate the result."""
    subspace = Subspace.fit(coordinates, dimension, affine=True)
    signs = compute_column_signs(subspace.coordinates(coordinates))
    return Subspace(subspace.basis * signs, subspace.offset)
