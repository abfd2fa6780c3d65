"""Neighbor graph repair for Isomap: short-circuit edge removal, and Borůvka component joining."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.neighbors import Metric, find_nearest_neighbors
from visionsub.engine.subspace import normalize_rows

MAX_OUTLIER_DEGREE_RATIO = 0.4  # in-degree over out-degree: few points have an outlier as neighbor
MIN_TANGENT_COSINE = 0.7  # cos 45°
MIN_SHORT_CIRCUIT_RATIO = 4  # geodesic over direct length; gaps in a uniform sample give less
LANDMARK_COUNT = 8  # their distances bound any geodesic from below, by the triangle inequality


def remove_short_circuits(graph: csr_array, points: FloatArray) -> csr_array:
    """Keep only each outlier's edges to the fold of the manifold that is nearest to it."""
    candidates = _find_outlier_candidates(graph)
    outliers = np.array([index for index in candidates if _is_off_manifold(index, graph, points)])
    if not len(outliers):
        return graph
    repaired = graph.maximum(graph.T)
    landmark_distances = _compute_landmark_distances(repaired, outliers)
    for outlier in outliers:
        edges = _get_edge_slice(repaired, outlier)
        neighbors, lengths = repaired.indices[edges], repaired.data[edges]
        nearest = neighbors[[lengths.argmin()]]
        geodesic_bounds = np.abs(landmark_distances[:, neighbors] - landmark_distances[:, nearest])
        thresholds = MIN_SHORT_CIRCUIT_RATIO * (lengths + lengths.min())
        lengths[(geodesic_bounds > thresholds).any(axis=0)] = 0
    return repaired.minimum(repaired.T)


def connect_components(
    graph: csr_array, points: FloatArray, metric: Metric | None = None
) -> csr_array:
    """Symmetrize `graph`, and join its connected components by a spanning tree of short edges."""
    while True:
        graph = graph.maximum(graph.T)
        component_count, labels = connected_components(graph, directed=False)
        if component_count == 1:
            return graph
        graph = csr_array(graph + _find_spanning_edges(points, labels, component_count, metric))


def _get_edge_slice(graph: csr_array, vertex: int) -> slice:
    return slice(*graph.indptr[vertex : vertex + 2])


def _find_outlier_candidates(graph: csr_array) -> IntArray:
    """Find points of low in-degree that lie beyond their neighbors' mean neighborhood radius."""
    degrees, row_starts = np.diff(graph.indptr), graph.indptr[:-1]
    radii = np.maximum.reduceat(graph.data, row_starts)
    nearest_distances = np.minimum.reduceat(graph.data, row_starts)
    neighbor_radii = np.add.reduceat(radii[graph.indices], row_starts) / degrees
    in_degrees = np.bincount(graph.indices, minlength=len(degrees))
    has_low_in_degree = in_degrees < MAX_OUTLIER_DEGREE_RATIO * degrees
    return np.flatnonzero(has_low_in_degree & (nearest_distances > neighbor_radii))


def _is_off_manifold(index: int, graph: csr_array, points: FloatArray) -> bool:
    """Whether the offset from the nearest neighbor is not tangent, as it is in a sampling gap."""
    edges = _get_edge_slice(graph, index)
    nearest = graph.indices[edges][graph.data[edges].argmin()]
    neighbors = graph.indices[_get_edge_slice(graph, nearest)]
    tangents = normalize_rows(points[neighbors[neighbors != index]] - points[nearest])
    cosines = np.abs(tangents @ normalize_rows(points[index] - points[nearest]))
    return bool(len(cosines) and cosines.max() < MIN_TANGENT_COSINE)


def _compute_landmark_distances(graph: csr_array, outliers: IntArray) -> FloatArray:
    """Return geodesic distances from random landmarks among the inliers; NaN if unreachable."""
    inliers = np.setdiff1d(np.arange(graph.shape[0]), outliers)
    landmarks = np.random.default_rng(0).choice(len(inliers), LANDMARK_COUNT)
    distances = np.full((LANDMARK_COUNT, graph.shape[0]), np.nan)
    distances[:, inliers] = dijkstra(graph[inliers][:, inliers], indices=landmarks)
    return np.where(np.isinf(distances), np.nan, distances)


def _find_spanning_edges(
    points: FloatArray, labels: IntArray, component_count: int, metric: Metric | None
) -> coo_array:
    """Return an acyclic set of edges that includes the shortest edge out of each component."""
    lengths, sources, targets = _find_crossing_edges(points, labels, component_count, metric)
    pairs = np.sort([labels[sources], labels[targets]], axis=0)
    order = np.argsort(lengths, kind="stable")
    pair_ids = pairs[0, order] * component_count + pairs[1, order]
    shortest = order[np.unique(pair_ids, return_index=True)[1]]
    shortest = shortest[np.argsort(lengths[shortest], kind="stable")]
    # The spanning tree depends only on the order of the lengths, and ranks identify its edges.
    ranks = csr_array(
        (np.arange(len(shortest)) + 1, tuple(pairs[:, shortest])),
        shape=(component_count, component_count),
    )
    tree = shortest[minimum_spanning_tree(ranks).data.astype(int) - 1]
    lengths = np.maximum(lengths[tree], np.finfo(float).tiny)
    return coo_array((lengths, (sources[tree], targets[tree])), shape=(len(labels), len(labels)))


def _find_crossing_edges(
    points: FloatArray, labels: IntArray, component_count: int, metric: Metric | None
) -> tuple[FloatArray, IntArray, IntArray]:
    """For each label bit, join each point to the nearest point whose label differs in that bit."""
    edges = []
    for bit in range((component_count - 1).bit_length()):
        halves = [np.flatnonzero(labels >> bit & 1 == value) for value in (0, 1)]
        for queries, candidates in (halves, halves[::-1]):
            lengths, nearest = find_nearest_neighbors(
                points[candidates], 1, points[queries], metric
            )
            edges.append((lengths[:, 0], queries, candidates[nearest[:, 0]]))
    lengths, sources, targets = map(np.concatenate, zip(*edges, strict=True))
    is_known = np.isfinite(lengths)  # a precomputed graph lacks most distances
    return lengths[is_known], sources[is_known], targets[is_known]
