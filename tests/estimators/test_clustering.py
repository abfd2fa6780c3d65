import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from visionsub.datasets.image_sets import load_labeled_images
from visionsub.datasets.labeled_tracks import read_hopkins
from visionsub.datasets.unions import make_union
from visionsub.engine.angles import principal_angles
from visionsub.engine.clustering.pipeline import METHODS
from visionsub.engine.labels import clustering_accuracy
from visionsub.errors import InputError, ParameterError
from visionsub.estimators.clustering import SubspaceClustering

MIXED_DIMENSIONS = [2, 3, 4, 5, 6, 7]
parametrize_affine = pytest.mark.parametrize("affine", [False, True], ids=["linear", "affine"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("method", METHODS)
def test_passes_scikit_learn_estimator_checks(method):
    check_estimator(SubspaceClustering(method=method, affine=method in ("auto", "consensus")))


@parametrize_affine
def test_recovers_cluster_count_dimensions_subspaces_and_outliers(affine):
    union = make_union(MIXED_DIMENSIONS, 200, noise=0.01, outliers=500, affine=affine)
    model = SubspaceClustering(affine=affine).fit(union.points)
    assert clustering_accuracy(union.labels, model.labels_) > 0.99
    assert sorted(model.dimensions_) == MIXED_DIMENSIONS
    for fitted in model.subspaces_:
        planted = union.subspaces[MIXED_DIMENSIONS.index(fitted.dimension)]
        assert principal_angles(fitted, planted).max() < 0.03
        assert fitted.distance(planted.offset) < 0.02


@parametrize_affine
@pytest.mark.parametrize(
    ("dimensions", "sizes", "ambient", "noise"),
    [
        pytest.param([2, 3, 4], 12, 30, 0.01, id="few points"),
        pytest.param([2, 5], 30, 300, 0.0, id="fewer points than features"),
        pytest.param([10, 10, 10], 15, 100, 0.0, id="undersampled"),
        pytest.param([5, 5, 5, 5], 12, 500, 0.001, id="undersampled and noisy"),
        pytest.param([1, 1, 2], 100, 3, 0.001, id="lines and a plane"),
        pytest.param([4, 4, 4], 200, 5, 0.001, id="hyperplanes"),
        pytest.param([3, 5], 200, 50, 0.06, id="strong noise"),
        pytest.param([3, 4, 2], [20_000, 200, 40], 15, 0.01, id="rare clusters"),
        pytest.param([3], 100, 10, 0.0, id="one exact subspace"),
        pytest.param([3], 100, 10, 0.01, id="one noisy subspace"),
    ],
)
def test_defaults_recover_varied_unions(dimensions, sizes, ambient, noise, affine):
    union = make_union(dimensions, sizes, ambient=ambient, noise=noise, affine=affine)
    model = SubspaceClustering(affine=affine).fit(union.points)
    assert clustering_accuracy(union.labels, model.labels_) > 0.98
    assert sorted(model.dimensions_) == sorted(dimensions)


@parametrize_affine
@pytest.mark.parametrize("method", METHODS)
def test_each_method_clusters_and_predicts(method, affine):
    union = make_union([2, 3, 4], 200, noise=0.005, affine=affine)
    model = SubspaceClustering(3, method, affine).fit(union.points[:300])
    labels = np.r_[model.labels_, model.predict(union.points[300:])]
    assert clustering_accuracy(union.labels, labels) > 0.97
    assert sorted(model.dimensions_) == [2, 3, 4]


@pytest.mark.parametrize("method", ["auto", "consensus"])
def test_predict_labels_new_outliers(method):
    union = make_union([2, 3], 150, noise=0.005)
    model = SubspaceClustering(method=method).fit(union.points)
    assert np.all(model.predict(np.random.default_rng(0).normal(size=(50, 20))) == -1)


def test_circle_is_clustered_as_one_plane():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 300)
    circle = np.pad(np.c_[np.cos(angles), np.sin(angles)], ((0, 0), (0, 8)))
    other = make_union([4], 300, ambient=10, affine=True).points
    points = np.vstack([circle, other]) + rng.normal(scale=0.01, size=(600, 10))
    assert sorted(SubspaceClustering(affine=True).fit(points).dimensions_) == [2, 4]


@parametrize_affine
@pytest.mark.parametrize("n_clusters", [None, 1])
def test_single_exact_subspace_is_recovered_under_anisotropic_scaling(n_clusters, affine):
    rng = np.random.default_rng(0)
    for dimension in (2, 2, 3, 5):
        points = rng.uniform(size=(150, dimension)) @ rng.normal(size=(dimension, 7)) + affine
        model = SubspaceClustering(n_clusters, affine=affine).fit(points)
        assert model.dimensions_.tolist() == [dimension]
        assert not model.labels_.any()


def test_blobs_are_affine_subspaces_of_dimension_zero():
    rng = np.random.default_rng(0)
    points = np.repeat(8 * np.eye(3, 5), 100, axis=0) + rng.normal(size=(300, 5))
    assert SubspaceClustering(affine=True).fit(points).dimensions_.tolist() == [0, 0, 0]


def test_grid_diagonals_are_not_clusters():
    steps = np.linspace(-1, 1, 8)
    grid = [(x, y, 0) for x in steps for y in steps]
    lines = [np.outer(np.linspace(-1, 1, 40), line) for line in ([1, 2, 3], [0, 0, 1])]
    assert SubspaceClustering().fit(np.vstack([grid, *lines])).dimensions_.tolist() == [2, 1, 1]


@pytest.mark.parametrize("count", [2, 5])
def test_close_parallel_lines_are_separated(count):
    points = np.array([(x, y) for y in range(count) for x in range(30)])
    labels = SubspaceClustering(affine=True).fit_predict(points)
    assert clustering_accuracy(points[:, 1], labels) == 1


def test_isotropic_gaussian_has_full_dimension():
    points = np.random.default_rng(0).normal(size=(300, 10))
    assert SubspaceClustering().fit(points).dimensions_.tolist() == [10]


@pytest.mark.parametrize("method", METHODS)
def test_no_method_splits_a_single_subspace(method):
    points = make_union([2], 100, ambient=10, noise=0.005).points
    assert SubspaceClustering(method=method).fit(points).n_clusters_ == 1


def test_near_duplicates_count_once():
    union = make_union([2, 3, 4], 40, ambient=15, noise=0.01)
    points = np.repeat(union.points, 3, axis=0)
    points += np.random.default_rng(0).normal(scale=1e-6, size=points.shape)
    labels = SubspaceClustering().fit_predict(points)
    assert clustering_accuracy(np.repeat(union.labels, 3), labels) == 1


def test_off_center_outliers_are_not_a_cluster():
    union = make_union([2, 3], 200, noise=0.01, outliers=150)
    points = np.where(union.labels[:, None] < 0, np.abs(union.points), union.points)
    assert clustering_accuracy(union.labels, SubspaceClustering().fit_predict(points)) > 0.99


@parametrize_affine
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_labels_are_scale_invariant(scale, affine):
    points = make_union([2, 3], [60, 90], noise=0.01, affine=affine).points
    model = SubspaceClustering(affine=affine)
    scaled = (points * scale).astype(np.float32)
    assert np.array_equal(model.fit_predict(scaled), model.fit_predict(points))


def test_duplicates_zero_rows_and_constant_features_are_tolerated():
    union = make_union([2, 3], 60, noise=0.01)
    points = np.pad(np.repeat(union.points, 5, axis=0), ((0, 10), (0, 4)))
    points.flags.writeable = False
    model = SubspaceClustering().fit(points)
    assert clustering_accuracy(np.repeat(union.labels, 5), model.labels_[:-10]) == 1
    assert sorted(model.dimensions_) == [2, 3]


@pytest.mark.parametrize("n_clusters", [1, 2, 5])
def test_returns_n_clusters_in_descending_size(n_clusters):
    points = make_union([2, 3, 4], [50, 150, 100], noise=0.01).points
    labels = SubspaceClustering(n_clusters).fit_predict(points)
    sizes = np.bincount(labels[labels >= 0])
    assert len(sizes) == n_clusters
    assert np.all(np.diff(sizes) <= 0)


@parametrize_affine
@pytest.mark.parametrize("method", METHODS)
def test_tiny_inputs_give_consistent_results(method, affine):
    rng = np.random.default_rng(0)
    for size, features, n_clusters in [(2, 3, None), (3, 1, 2), (3, 5, 3), (4, 2, None), (7, 9, 2)]:
        points = rng.normal(size=(size, features))
        model = SubspaceClustering(n_clusters, method, affine).fit(points)
        assert model.labels_.max() + 1 == len(model.subspaces_) <= (n_clusters or size)
        assert model.predict(points).shape == (size,)


def test_pipeline_is_deterministic_and_pickles_without_the_points():
    union = make_union([2, 3], 100, noise=0.002, affine=True)
    pipeline = make_pipeline(StandardScaler(), SubspaceClustering(affine=True))
    labels = pipeline.fit_predict(union.points)
    assert clustering_accuracy(union.labels, labels) == 1
    assert np.array_equal(pipeline.fit_predict(union.points), labels)
    assert len(pickle.dumps(pipeline)) < union.points.nbytes / 2


def test_peak_memory_is_below_the_input_size():
    union = make_union([2, 7], 300_000, ambient=40, noise=0.01)
    tracemalloc.start()
    labels = SubspaceClustering().fit_predict(union.points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert clustering_accuracy(union.labels, labels) > 0.999
    assert peak < 0.7 * union.points.nbytes


@pytest.mark.parametrize(
    ("parameters", "points", "error", "cause"),
    [
        ({"method": "best"}, np.eye(4), ParameterError, "ssc-omp"),
        ({"n_clusters": 0}, np.eye(4), ParameterError, "n_clusters"),
        ({"n_clusters": 2.5}, np.eye(4), ParameterError, "n_clusters"),
        ({"affine": "yes"}, np.eye(4), ParameterError, "affine"),
        ({"n_clusters": 1001}, np.eye(4), ParameterError, "n_clusters=1001"),
        ({"random_state": "seed"}, np.eye(4), ParameterError, "random_state='seed'"),
        ({"n_clusters": 5}, np.eye(4), InputError, "n_clusters=5"),
        ({"n_clusters": 2}, np.ones((9, 3)), InputError, "distinct"),
        ({}, np.zeros((9, 3)), InputError, "zero"),
        ({}, np.full((9, 3), np.nan), InputError, "NaN"),
        ({}, np.ones(9), InputError, "2D"),
    ],
)
def test_errors_name_their_cause(parameters, points, error, cause):
    with pytest.raises(error, match=cause):
        SubspaceClustering(**parameters).fit(points)


@pytest.mark.parametrize(
    ("name", "method", "min_accuracy"),
    [
        ("yaleb_48x42", "auto", 0.985),
        ("coil20_32x32", "auto", 0.9),
        ("orl_32x32", "auto", 0.81),
        ("mnist_5k", "auto", 0.7),
        ("yaleb_48x42", "ssc-omp", 0.78),
    ],
)
def test_accuracy_on_raw_pixels(data, name, method, min_accuracy):
    points, truth = load_labeled_images(data / "engine", name)
    labels = SubspaceClustering(len(set(truth)), method).fit_predict(points)
    assert clustering_accuracy(truth, labels) >= min_accuracy


def test_accuracy_on_small_face_subsets(data):
    points, truth = load_labeled_images(data / "engine", "orl_32x32")
    subset_masks = (np.isin(truth, people) for people in np.split(np.unique(truth), 4))
    scores = [
        clustering_accuracy(truth[rows], SubspaceClustering(10).fit_predict(points[rows]))
        for rows in subset_masks
    ]
    assert np.mean(scores) > 0.78


@pytest.mark.parametrize(("method", "min_accuracy"), [("auto", 0.93), ("ssc-omp", 0.88)])
def test_accuracy_on_trajectories_without_an_eigengap(data, method, min_accuracy):
    scores = []
    for tracks in read_hopkins(data / "motion" / "hopkins155")[::16]:
        model = SubspaceClustering(len(set(tracks.labels)), method)
        labels = model.fit_predict(tracks.xy.reshape(len(tracks.xy), -1))
        scores.append(clustering_accuracy(tracks.labels, labels))
    assert np.mean(scores) > min_accuracy
