"""Outlier detection on a manifold, by the residual from each point's local PCA tangent space.

LLE's own reconstruction error is uninformative: with more neighbors than features, the barycenter
weights reconstruct any point exactly, including one that short-circuits two folds.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.blocks import iter_row_blocks
from visionsub.engine.manifolds.embedding import iter_rows_by_degree
from visionsub.engine.neighbors import find_nearest_neighbors

MAX_RESIDUAL_MEDIANS = 3  # the inlier threshold, in multiples of the median residual
MIN_THRESHOLD_EDGES = 0.25  # its floor on noiseless data, in median edge lengths
SCREENING_THRESHOLD_EDGES = 0.5  # in median edge lengths: smaller residuals short-circuit no folds
MEDIAN_SAMPLE_SIZE = 200  # points from which the median residual is estimated
MAX_ITERATIONS = 5  # outliers mask each other, so each iteration exposes more
RANK_TOLERANCE = 1e-7  # relative singular value: the resolution of a float64 Gram matrix


def find_inliers(graph: csr_array, points: FloatArray, dimension: int) -> BoolArray:
    """Return the mask of points near the `dimension`-D tangent space of their inlier neighbors."""
    is_inlier, edge_length = np.ones(len(points), bool), float(np.median(graph.data))
    degree = int(np.median(np.diff(graph.indptr)))
    if degree <= dimension or len(points) <= 2 * (degree + 1):  # the fit is underdetermined
        return is_inlier
    if _threshold_residuals(
        graph, points, dimension, SCREENING_THRESHOLD_EDGES * edge_length
    ).all():
        return is_inlier
    labels = connected_components(graph, directed=False)[1]
    for _ in range(MAX_ITERATIONS):
        previous, graph = is_inlier, _build_inlier_graph(points, is_inlier, degree)
        is_inlier = _threshold_residuals(
            graph, points, dimension, MIN_THRESHOLD_EDGES * edge_length
        )
        # A connected component that is mostly rejected has another distribution, not outliers.
        is_inlier |= (2 * np.bincount(labels, is_inlier) < np.bincount(labels))[labels]
        if (is_inlier == previous).all():
            break
    return is_inlier


def _threshold_residuals(
    graph: csr_array, points: FloatArray, dimension: int, min_threshold: float
) -> BoolArray:
    """Return the inlier mask. The threshold grows with the neighborhood radius."""
    radii = np.add.reduceat(graph.data, graph.indptr[:-1]) / np.diff(graph.indptr)
    subset = np.random.default_rng(0).permutation(len(points))[:MEDIAN_SAMPLE_SIZE]
    subset_residuals = _compute_tangent_residuals(graph, points, subset, dimension)
    expected_residuals = np.maximum(
        np.median(subset_residuals), np.median(subset_residuals / radii[subset]) * radii
    )
    thresholds = np.maximum(MAX_RESIDUAL_MEDIANS * expected_residuals, min_threshold)
    residuals = _compute_centroid_distances(graph, points)  # an upper bound that avoids most fits
    candidates = np.flatnonzero(residuals > thresholds)
    residuals[candidates] = _compute_tangent_residuals(graph, points, candidates, dimension)
    return np.asarray(residuals <= thresholds)


def _compute_centroid_distances(graph: csr_array, points: FloatArray) -> FloatArray:
    degrees = np.diff(graph.indptr)
    weights = csr_array((np.repeat(1 / degrees, degrees), graph.indices, graph.indptr), graph.shape)
    offsets = (points[rows] - weights[rows] @ points for rows in iter_row_blocks(*points.shape))
    return np.concatenate([np.linalg.norm(block, axis=1) for block in offsets])


def _compute_tangent_residuals(
    graph: csr_array, points: FloatArray, indices: IntArray, dimension: int
) -> FloatArray:
    """Return each indexed point's distance from the least-squares subspace of its neighbors."""
    graph, residuals = graph[indices], np.empty(len(indices))
    for rows, edges in iter_rows_by_degree(graph, points.shape[1]):
        neighbors = points[graph.indices[edges]]
        centroids = neighbors.mean(axis=1)
        neighbors -= centroids[:, None]
        bases = _compute_tangent_bases(neighbors, dimension)
        offsets = points[indices[rows]] - centroids
        projections = (offsets[:, None] @ bases.mT @ bases)[:, 0]
        residuals[rows] = np.linalg.norm(offsets - projections, axis=1)
    return residuals


def _compute_tangent_bases(matrices: FloatArray, dimension: int) -> FloatArray:
    """Return each matrix's leading principal axes as rows, from its smaller Gram matrix."""
    if matrices.shape[2] < matrices.shape[1]:
        return np.asarray(np.linalg.eigh(matrices.mT @ matrices).eigenvectors.mT[:, -dimension:])
    axes = np.linalg.eigh(matrices @ matrices.mT).eigenvectors.mT[:, -dimension:] @ matrices
    norms = np.linalg.norm(axes, axis=2, keepdims=True)
    return np.asarray(axes / np.where(norms > RANK_TOLERANCE * norms[:, -1:], norms, np.inf))


def _build_inlier_graph(points: FloatArray, is_inlier: BoolArray, degree: int) -> csr_array:
    """Join each point to its `degree` nearest inliers other than itself."""
    lengths, nearest = find_nearest_neighbors(points[is_inlier], degree + 1, points)
    lengths = np.where(is_inlier[:, None], lengths[:, 1:], lengths[:, :-1])
    nearest = np.where(is_inlier[:, None], nearest[:, 1:], nearest[:, :-1])
    columns, indptr = np.flatnonzero(is_inlier)[nearest], np.arange(len(points) + 1) * degree
    return csr_array((lengths.ravel(), columns.ravel(), indptr), shape=(len(points), len(points)))
