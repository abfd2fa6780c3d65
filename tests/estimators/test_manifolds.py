import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import KNeighborsTransformer

from visionsub import Isomap, LocallyLinearEmbedding, VisionsubError, principal_angles

ROLL, ROLL_ANGLE = make_swiss_roll(1500, random_state=0)
ARC_LENGTH = ROLL_ANGLE**2  # up to a constant factor

each_method = pytest.mark.parametrize("method", [Isomap, LocallyLinearEmbedding])


def compute_max_correlation(coordinates, truth):
    """Return the largest absolute correlation of any axis with `truth`."""
    return np.abs(np.corrcoef(coordinates.T, truth)[-1, :-1]).max()


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": 8, "eigen_solver": "dense", "n_jobs": 1},
        {"n_neighbors": None, "radius": 3.2},
        {"n_neighbors": 8, "p": 1},
        {"n_neighbors": None, "radius": 3.0, "metric": "chebyshev"},
    ],
)
def test_isomap_matches_sklearn(options):
    train, test = ROLL[:900], ROLL[900:950]
    model, reference = Isomap(**options).fit(train), manifold.Isomap(**options).fit(train)
    assert_allclose(model.embedding_, reference.embedding_, atol=2e-3)
    assert_allclose(model.transform(test), reference.transform(test), atol=2e-3)
    assert_allclose(model.reconstruction_error(), reference.reconstruction_error(), rtol=1e-3)


def test_precomputed_isomap_matches_points_with_duplicates_and_components():
    train, test = np.vstack([ROLL[:400], ROLL[:30], ROLL[:200] + 100]), ROLL[900:950]
    with pytest.warns(UserWarning, match="2 connected components"):
        by_points = Isomap(p=1).fit(train)
        by_distances = Isomap(metric="precomputed").fit(cdist(train, train, "cityblock"))
    assert_allclose(by_distances.embedding_, by_points.embedding_, atol=1e-3)
    transformed = by_distances.transform(cdist(test, train, "cityblock"))
    assert_allclose(transformed, by_points.transform(test), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Isomap(metric="unknown_metric"), "unknown_metric"),
        (Isomap(p=-1), "p must"),
        (Isomap(metric="precomputed"), "square"),
        (LocallyLinearEmbedding(method="unknown"), "standard"),
        (LocallyLinearEmbedding(method="ltsa", n_neighbors=3), "at least 4"),
    ],
)
def test_unsupported_sklearn_options_are_rejected(model, cause):
    with pytest.raises(VisionsubError, match=cause):
        model.fit(np.abs(ROLL))


@each_method
def test_fragmented_graph_is_embedded_with_a_warning(method):
    with pytest.warns(UserWarning, match="100 connected components"):
        embedding = method().fit_transform(np.repeat(ROLL[:100], 15, axis=0) + 1e-6 * ROLL)
    assert np.isfinite(embedding).all()


def test_sparse_precomputed_graph_gives_the_embedding_of_the_points():
    train, test = ROLL[:500], ROLL[500:520]
    graph = KNeighborsTransformer(n_neighbors=7).fit(train)
    by_graph = Isomap(metric="precomputed").fit(graph.transform(train))
    by_distances = Isomap(metric="precomputed").fit(cdist(train, train))
    expected = by_distances.transform(cdist(test, train))
    assert_allclose(by_graph.transform(graph.transform(test)), expected, atol=1e-3)
    with pytest.raises(VisionsubError, match="store at least 9"):
        Isomap(metric="precomputed", n_neighbors=9).fit(graph.transform(train))


def test_dist_matrix_matches_sklearn():
    points = ROLL[[*range(300), 0]]
    expected = manifold.Isomap(n_neighbors=9, p=1).fit(points[:-1]).dist_matrix_
    actual = Isomap(n_neighbors=9, p=1).fit(points).dist_matrix_
    assert_allclose(actual[:-1, :-1], expected, rtol=1e-5)
    assert_allclose(actual[-1], actual[0])


@pytest.mark.parametrize("method", ["standard", "modified", "ltsa", "hessian"])
@pytest.mark.parametrize("size", [80, 700])
def test_unweighted_lle_matches_sklearn(size, method):
    options = {"n_neighbors": 12, "eigen_solver": "dense", "method": method, "n_jobs": 1}
    model = LocallyLinearEmbedding(**options, weighted=False).fit(ROLL[:size])
    reference = manifold.LocallyLinearEmbedding(**options).fit(ROLL[:size])
    assert principal_angles(model.embedding_, reference.embedding_).max() < 1e-4
    assert_allclose(model.reconstruction_error_, reference.reconstruction_error_, rtol=1e-4)


def test_weighted_lle_is_robust_to_outliers_between_folds():
    outliers = np.random.default_rng(0).uniform(ROLL.min(axis=0), ROLL.max(axis=0), (100, 3))
    points = np.vstack([ROLL, outliers])
    unweighted, weighted = (LocallyLinearEmbedding(weighted=w).fit(points) for w in (False, True))
    assert compute_max_correlation(unweighted.embedding_[:-100], ARC_LENGTH) < 0.96
    assert compute_max_correlation(weighted.embedding_[:-100], ARC_LENGTH) > 0.98
    assert_allclose(weighted.transform(points), weighted.embedding_)


def test_lle_keeps_a_sparse_component_as_inliers():
    cloud = np.random.default_rng(0).normal(100, 10, (200, 3))
    with pytest.warns(UserWarning, match="2 connected components"):
        embedding = LocallyLinearEmbedding().fit_transform(np.vstack([ROLL, cloud]))
    assert np.linalg.matrix_rank(embedding[-200:] - embedding[-1], rtol=0.1) == 2


def test_lle_weighting_does_not_change_clean_data():
    unweighted, weighted = (LocallyLinearEmbedding(weighted=w).fit(ROLL) for w in (False, True))
    assert_allclose(weighted.embedding_, unweighted.embedding_)


def test_landmark_isomap_approximates_exact_isomap():
    exact, approximate = (Isomap(n_landmarks=count).fit(ROLL) for count in (None, 50))
    assert np.abs(exact.embedding_ - approximate.embedding_).mean() < 0.01 * np.ptp(
        exact.embedding_
    )
    assert_allclose(approximate.transform(ROLL + 1e-9), approximate.embedding_, atol=1e-3)


def test_residual_variance_flattens_at_the_intrinsic_dimension():
    one, two, three = Isomap(n_components=3).fit(ROLL).residual_variances()
    assert one > 10 * two and two < 2 * three


@each_method
@pytest.mark.parametrize("options", [{}, {"radius": 3.0}])
def test_inverse_transform_recovers_new_points(method, options):
    model = method(**options).fit(ROLL[:1400])
    transformed = model.transform(ROLL[1400:])
    assert compute_max_correlation(transformed, ARC_LENGTH[1400:]) > 0.98
    assert (
        np.median(np.linalg.norm(model.inverse_transform(transformed) - ROLL[1400:], axis=1)) < 0.5
    )
    assert_allclose(model.inverse_transform(model.transform(ROLL[:20])), ROLL[:20])


@each_method
def test_duplicate_rows_do_not_change_the_embedding(method):
    indices = np.append(np.arange(1000), np.repeat(np.arange(50), 30))
    assert_allclose(
        method().fit_transform(ROLL[indices]), method().fit_transform(ROLL[:1000])[indices]
    )


@each_method
def test_connected_components_are_unrolled_and_separated(method):
    with pytest.warns(UserWarning, match="2 connected components"):
        first, second = np.split(method().fit_transform(np.vstack([ROLL, ROLL + 100])), 2)
    for component in first, second:
        coefficients = np.linalg.lstsq(np.column_stack([component, np.ones(1500)]), ARC_LENGTH)[0]
        assert compute_max_correlation(component @ coefficients[:2, None], ARC_LENGTH) > 0.85
    assert cdist(first, second).min() > 0.02 * np.ptp(first)


def test_lle_does_not_collapse_sink_components():
    line = np.concatenate([np.linspace(0, 1, 100), [2], np.linspace(3, 4, 100)])
    embedded = LocallyLinearEmbedding(n_components=1).fit_transform(line[:, None])
    assert compute_max_correlation(embedded[:100], line[:100]) > 0.99
    assert np.ptp(embedded[:100]) > 0.05 * np.ptp(embedded)


def test_isomap_removes_the_short_circuit_of_an_outlier():
    outlier = [(6 + np.pi) * np.cos(6), 10, (6 + np.pi) * np.sin(6)]
    embedded = Isomap(n_neighbors=10).fit_transform(np.vstack([ROLL, outlier]))
    assert compute_max_correlation(embedded[:-1], ARC_LENGTH) > 0.999


def test_isomap_keeps_the_edges_of_a_point_in_a_sampling_gap():
    angles = np.append(np.linspace(0.3, 2 * np.pi - 0.3, 300), 0)
    radii = np.hypot(*Isomap().fit_transform(np.column_stack([np.cos(angles), np.sin(angles)])).T)
    assert radii.min() > 0.7 * radii.max()


@each_method
@pytest.mark.parametrize(
    ("options", "points", "cause"),
    [
        ({}, np.ones((50, 3)), "unique"),
        ({"n_neighbors": 20}, ROLL[:20], "too few for n_neighbors"),
        ({"n_neighbors": 0}, ROLL, "n_neighbors"),
        ({"n_neighbors": 5, "radius": 1}, ROLL, "both"),
        ({"radius": -1}, ROLL, "radius"),
        ({"radius": 0.01}, ROLL, "no neighbor"),
    ],
)
def test_invalid_input_error_names_the_cause(method, options, points, cause):
    with pytest.raises(VisionsubError, match=cause):
        method(**options).fit(points)


def test_isomap_axes_of_rendered_faces_correlate_with_light_and_pose(data):
    faces = np.load(data / "engine" / "isomap_faces_32x32.npz")
    axes = Isomap(n_components=3).fit_transform(faces["images"].reshape(-1, 32 * 32))
    assert min(compute_max_correlation(axes, truth) for truth in faces["truth"].T) >= 0.9
