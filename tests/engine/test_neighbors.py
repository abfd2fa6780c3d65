import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from visionsub.engine.manifolds.graph_repair import connect_components
from visionsub.engine.manifolds.shortest_paths import compute_all_pairs_distances
from visionsub.engine.neighbors import Neighborhood, find_nearest_neighbors, find_unique_rows
from visionsub.errors import ParameterError

TRANSFORMS = {
    "identity": lambda rows: rows,
    "large offset": lambda rows: rows + 1e8,
    "small scale": lambda rows: rows * 1e-60,
    "distant clusters": lambda rows: rows + 1e6 * np.sign(rows[:, :1]),
    "tied": lambda rows: np.round(rows / 3),
    "uint8": lambda rows: np.abs(rows * 50).astype(np.uint8),
}


@pytest.mark.parametrize("n_features", [3, 40])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_nearest_neighbors_match_brute_force(transform, n_features):
    points = TRANSFORMS[transform](np.random.default_rng(0).normal(size=(200, n_features)))
    expected = cdist(points, points)
    assert_allclose(
        find_nearest_neighbors(points[50:], 4, points[:50])[0], np.sort(expected[:50, 50:])[:, :4]
    )
    np.fill_diagonal(expected, np.inf)
    distances, indices = find_nearest_neighbors(points, 6)
    assert_allclose(distances, np.sort(expected)[:, :6])
    assert_allclose(distances, np.take_along_axis(expected, indices, axis=1))


@pytest.mark.parametrize("n_features", [3, 40])
def test_radius_graph_includes_at_least_the_nearest_neighbor(n_features):
    points = np.random.default_rng(0).normal(size=(200, n_features))
    expected = cdist(points, points) + np.diag(np.full(200, np.inf))
    radius = np.quantile(expected.min(axis=1), 0.8) * 1.001
    is_edge = (expected <= radius) | (expected == expected.min(axis=1, keepdims=True))
    assert_allclose(
        Neighborhood(radius=radius).build_graph(points).toarray(), np.where(is_edge, expected, 0)
    )
    with pytest.raises(ParameterError, match="increase radius"):
        Neighborhood(radius=radius / 100).build_graph(points)


def test_unique_rows_keep_their_order():
    rows, inverse_indices = find_unique_rows(np.array([[2, 0.0], [1, 5], [2, -0.0], [1, 6]]))
    assert_array_equal(rows, [[2, 0], [1, 5], [1, 6]])
    assert_array_equal(inverse_indices, [0, 1, 0, 2])


@given(st.integers(0, 999), st.integers(2, 120), st.integers(1, 8), st.integers(1, 6))
def test_all_pairs_distances_match_dijkstra(seed, size, count, n_features):
    points = np.random.default_rng(seed).normal(size=(size, n_features))
    graph = connect_components(Neighborhood(count).build_graph(points), points)
    distances, order = compute_all_pairs_distances(graph)
    assert np.isfinite(distances).all()
    assert_allclose(distances, dijkstra(graph)[order][:, order], rtol=1e-5)
