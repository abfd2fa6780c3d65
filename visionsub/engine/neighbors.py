"""Exact nearest-neighbor search: a k-d tree in low dimensions, matrix products in high ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import iter_row_blocks
from visionsub.engine.graph.knn import KnnGraph
from visionsub.errors import ParameterError

MAX_KD_TREE_FEATURES = 15  # with more, a query visits most of the leaves
EXTRA_CANDIDATES = 3  # beyond the requested count, to verify that rounding hid no nearer point
MAX_BLOCK_PAIRS = 2**23  # distances in memory at once: 100 MB with their ranks
MAX_EDGE_COUNT = 50_000_000  # under 1 GB

type Metric = Callable[[FloatArray, FloatArray], FloatArray]  # (queries, points) → their distances


def find_nearest_neighbors(
    points: FloatArray, count: int, queries: FloatArray | None = None, metric: Metric | None = None
) -> tuple[FloatArray, IntArray]:
    """Find the exact k nearest neighbors of each query, nearest first.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
    count : int
        The number of neighbors, k.
    queries : ndarray of shape (n_queries, n_features), optional
        By default the points themselves, each excluded from its own neighbors.
    metric : callable, optional
        Returns the (n_queries, n_points) distances. By default Euclidean.

    Returns
    -------
    distances, indices : ndarray of shape (n_queries, count)
    """
    if queries is None:
        distances, indices = find_nearest_neighbors(points, count + 1, points, metric)
        is_other = indices != np.arange(points.shape[0])[:, None]
        is_other[is_other.all(axis=1), -1] = False  # duplicates displaced the point itself
        return distances[is_other].reshape(-1, count), indices[is_other].reshape(-1, count)
    if metric is not None:
        return _search_with_metric(points, count, queries, metric)
    if points.shape[1] > MAX_KD_TREE_FEATURES:
        return _search_with_matmul(points, count, queries)
    tree = KDTree(points, balanced_tree=False)
    order = tree.indices if queries is points else np.arange(queries.shape[0])  # for cache locality
    distances, indices = (
        np.empty((queries.shape[0], count)),
        np.empty((queries.shape[0], count), int),
    )
    distances[order], indices[order] = tree.query(queries[order], list(range(1, count + 1)))
    return distances, indices


@dataclass(frozen=True)
class Neighborhood:
    """The rule that selects a point's neighbors.

    Parameters
    ----------
    count : int, optional
        Select this many nearest neighbors.
    radius : float, optional
        Instead select all points within this distance, and at least the nearest one.
    metric : callable, optional
        As for `find_nearest_neighbors`.
    """

    count: int | None = None
    radius: float | None = None
    metric: Metric | None = None

    def build_graph(self, points: FloatArray, queries: FloatArray | None = None) -> csr_array:
        """Return the (n_queries, n_points) edge lengths; without `queries`, between the points."""
        if self.radius is not None:
            return _build_radius_graph(points, self.radius, queries, self.metric)
        row_count = (points if queries is None else queries).shape[0]
        count = min(self.count or 1, points.shape[0] - (queries is None))
        _check_edge_count(row_count * count)
        distances, indices = find_nearest_neighbors(points, count, queries, self.metric)
        return KnnGraph(indices, distances).to_csr(distances, points.shape[0])


def find_unique_rows(rows: FloatArray) -> tuple[FloatArray, IntArray]:
    """Deduplicate rows, in order of first occurrence.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_columns)

    Returns
    -------
    unique_rows : ndarray of shape (n_unique, n_columns)
    inverse_indices : ndarray of shape (n_rows,)
        `unique_rows[inverse_indices]` equals `rows`.
    """
    if len(np.unique(rows[:, 0])) == len(rows):
        return rows, np.arange(len(rows))
    canonical = np.ascontiguousarray(rows + 0.0)  # converts -0.0 to 0.0
    indices: dict[bytes, int] = {}
    inverse = np.array([indices.setdefault(row.tobytes(), len(indices)) for row in canonical])
    return rows[np.unique(inverse, return_index=True)[1]], inverse


def _search_with_metric(
    points: FloatArray, count: int, queries: FloatArray, metric: Metric
) -> tuple[FloatArray, IntArray]:
    distances, indices = (
        np.empty((queries.shape[0], count)),
        np.empty((queries.shape[0], count), int),
    )
    for block, pairwise in _iter_metric_distances(points, queries, metric):
        nearest = np.argpartition(pairwise, count - 1, axis=1)[:, :count]
        order = np.lexsort((nearest, np.take_along_axis(pairwise, nearest, axis=1)))
        indices[block] = np.take_along_axis(nearest, order, axis=1)
        distances[block] = np.take_along_axis(pairwise, indices[block], axis=1)
    return distances, indices


def _iter_metric_distances(
    points: FloatArray, queries: FloatArray, metric: Metric
) -> Iterator[tuple[slice, FloatArray]]:
    min_rows = MAX_BLOCK_PAIRS // points.shape[0]
    for block in iter_row_blocks(queries.shape[0], points.shape[0], min_rows=min_rows):
        yield block, metric(queries[block], points)


def _search_with_matmul(
    points: FloatArray, count: int, queries: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Select candidates in float32, and rerank them in float64."""
    distances, indices = (
        np.empty((queries.shape[0], count)),
        np.empty((queries.shape[0], count), int),
    )
    candidate_count = min(count + EXTRA_CANDIDATES, points.shape[0])
    for block, squares, error_bounds, _ in _iter_approximate_distances(points, queries):
        candidates = np.argpartition(squares, candidate_count - 1, axis=1)[:, :candidate_count]
        candidate_squares = np.sort(np.take_along_axis(squares, candidates, axis=1), axis=1)
        distances[block], indices[block] = _rerank_candidates(
            points, queries[block], candidates, count
        )
        thresholds = candidate_squares[:, count - 1] + 2 * error_bounds
        for row in np.flatnonzero(candidate_squares[:, -1] <= thresholds):
            query = slice(block.start + row, block.start + row + 1)
            all_candidates = np.flatnonzero(squares[row] <= thresholds[row])[None]
            distances[query], indices[query] = _rerank_candidates(
                points, queries[query], all_candidates, count
            )
    return distances, indices


def _iter_approximate_distances(
    points: FloatArray, queries: FloatArray
) -> Iterator[tuple[slice, FloatArray, FloatArray, float]]:
    """Yield a block of queries, its float32 squared distances, their error bounds and their scale.

    One matrix product gives |q|² − 2q·p + |p|², from the rows (q, |q|², 1) and (−2p, 1, |p|²).
    """
    center = points.mean(axis=0, dtype=np.float64)
    extremes = [reduce(rows, axis=0) for rows in (points, queries) for reduce in (np.min, np.max)]
    scale = float(np.abs(extremes - center).max()) or 1
    targets = _augment_rows(points, center, scale)
    sources = targets.copy() if queries is points else _augment_rows(queries, center, scale)
    targets[:, :-2] *= -2
    targets[:, -2:] = targets[:, :-3:-1]
    relative_error = np.finfo(np.float32).eps * (4 + np.sqrt(points.shape[1]))
    error_bounds = relative_error * (sources[:, -2] + targets[:, -1].max())
    min_rows = int(np.clip(MAX_BLOCK_PAIRS // points.shape[0], 1, max(64, points.shape[1])))
    for block in iter_row_blocks(queries.shape[0], points.shape[0], min_rows=min_rows):
        yield block, sources[block] @ targets.T, error_bounds[block], scale


def _augment_rows(rows: FloatArray, center: FloatArray, scale: float) -> FloatArray:
    """Return the float32 rows (x, |x|², 1), where x = (row − center) / scale."""
    augmented = np.ones((len(rows), rows.shape[1] + 2), np.float32)
    for block in iter_row_blocks(*rows.shape):
        augmented[block, :-2] = scaled = (rows[block] - center) / scale
        augmented[block, -2] = np.vecdot(scaled, scaled)
    return augmented


def _rerank_candidates(
    points: FloatArray, queries: FloatArray, candidates: IntArray, count: int
) -> tuple[FloatArray, IntArray]:
    """Return the `count` nearest of each query's candidates; the lower index wins a tie."""
    rows = np.repeat(np.arange(queries.shape[0]), candidates.shape[1])
    distances = _compute_paired_distances(queries, rows, points, candidates.ravel())
    distances = distances.reshape(candidates.shape)
    order = np.lexsort((candidates, distances))[:, :count]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(candidates, order, 1)


def _compute_paired_distances(
    queries: FloatArray, rows: IntArray, points: FloatArray, columns: IntArray
) -> FloatArray:
    """Return |queries[rows[i]] − points[columns[i]]| for each i, in float64."""
    squares = np.empty(len(rows))
    for block in iter_row_blocks(len(rows), 4 * points.shape[1]):
        differences = points[columns[block]].astype(np.float64, copy=False)
        differences -= queries[rows[block]]
        squares[block] = np.vecdot(differences, differences)
    return np.sqrt(squares)


def _build_radius_graph(
    points: FloatArray, radius: float, queries: FloatArray | None, metric: Metric | None
) -> csr_array:
    sources = points if queries is None else queries
    if metric is None:
        is_low_dimensional = points.shape[1] <= MAX_KD_TREE_FEATURES
        find_pairs = _find_pairs_with_tree if is_low_dimensional else _find_pairs_with_matmul
        rows, columns = find_pairs(points, radius, sources)
        distances = _compute_paired_distances(sources, rows, points, columns)
    else:
        distances, rows, columns = _find_edges_with_metric(points, radius, sources, metric)
    is_edge = (distances <= radius) & ((rows != columns) | (queries is not None))
    isolated = np.setdiff1d(np.arange(sources.shape[0]), rows[is_edge])
    if queries is None and 2 * len(isolated) > points.shape[0]:
        raise ParameterError(
            f"{len(isolated):,} of {points.shape[0]:,} points have no neighbor within "
            f"radius={radius:g}; increase radius"
        )
    edges = [(distances[is_edge], rows[is_edge], columns[is_edge])]
    if len(isolated):
        count = 1 + (queries is None)
        lengths, nearest = find_nearest_neighbors(points, count, sources[isolated], metric)
        edges.append((lengths[:, -1], isolated, nearest[:, -1]))
    distances, rows, columns = map(np.concatenate, zip(*edges, strict=True))
    return csr_array((distances, (rows, columns)), shape=(sources.shape[0], points.shape[0]))


def _find_edges_with_metric(
    points: FloatArray, radius: float, queries: FloatArray, metric: Metric
) -> tuple[FloatArray, IntArray, IntArray]:
    edges, edge_count = [], 0
    for block, pairwise in _iter_metric_distances(points, queries, metric):
        rows, columns = np.nonzero(pairwise <= radius)
        edges.append((pairwise[rows, columns], block.start + rows, columns))
        _check_edge_count(edge_count := edge_count + len(rows))
    distances, rows, columns = map(np.concatenate, zip(*edges, strict=True))
    return distances, rows, columns


def _find_pairs_with_tree(
    points: FloatArray, radius: float, queries: FloatArray
) -> tuple[IntArray, IntArray]:
    point_tree, query_tree = KDTree(points), KDTree(queries)
    _check_edge_count(int(query_tree.count_neighbors(point_tree, radius)))
    pairs = query_tree.sparse_distance_matrix(point_tree, radius, output_type="ndarray")
    return pairs["i"], pairs["j"]


def _find_pairs_with_matmul(
    points: FloatArray, radius: float, queries: FloatArray
) -> tuple[IntArray, IntArray]:
    """Return a superset of the pairs within `radius`, allowing for float32 rounding."""
    pairs, pair_count = [], 0
    for block, squares, error_bounds, scale in _iter_approximate_distances(points, queries):
        rows, columns = np.nonzero(squares <= ((radius / scale) ** 2 + error_bounds)[:, None])
        pairs.append((block.start + rows, columns))
        _check_edge_count(pair_count := pair_count + len(rows))
    rows, columns = map(np.concatenate, zip(*pairs, strict=True))
    return rows, columns


def _check_edge_count(edge_count: int) -> None:
    if edge_count > MAX_EDGE_COUNT:
        raise ParameterError(
            f"the neighbor graph would have over {MAX_EDGE_COUNT:,} edges; "
            "decrease n_neighbors or radius"
        )
