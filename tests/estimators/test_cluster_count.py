import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from visionsub.datasets.image_sets import load_labeled_images
from visionsub.datasets.unions import make_union
from visionsub.engine.labels import clustering_accuracy
from visionsub.errors import InputError
from visionsub.estimators.clustering import SubspaceClustering


@pytest.mark.parametrize("n_clusters", [None, 4])
@pytest.mark.parametrize(("ambient", "noise"), [(3, 0.05), (3, 0.1), (4, 0.05)])
def test_noisy_planes_reach_the_accuracy_of_the_true_planes(ambient, noise, n_clusters):
    union = make_union([2] * 4, 200, ambient=ambient, noise=noise)
    nearest = np.argmin([plane.distance(union.points) for plane in union.subspaces], axis=0)
    model = SubspaceClustering(n_clusters).fit(union.points)
    assert model.dimensions_.tolist() == [2] * 4
    expected = clustering_accuracy(union.labels, nearest)
    assert clustering_accuracy(union.labels, model.labels_) > expected - 0.04


@pytest.mark.parametrize(
    ("dimensions", "affine"), [([45, 50], False), ([45, 50], True), ([5, 5, 70], False)]
)
def test_large_subspaces_keep_their_dimensions_and_outliers(dimensions, affine):
    union = make_union(dimensions, 250, ambient=150, noise=0.01, outliers=80, affine=affine)
    model = SubspaceClustering(affine=affine).fit(union.points)
    assert sorted(model.dimensions_) == dimensions
    assert clustering_accuracy(union.labels, model.labels_) > 0.99


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("feature_count", [2, 6, 80])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential"])
def test_noise_is_one_cluster(distribution, feature_count, affine):
    points = getattr(np.random.default_rng(0), distribution)(size=(300, feature_count))
    assert SubspaceClustering(affine=affine).fit(points).n_clusters_ == 1


@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential"])
def test_noise_with_mixed_units_is_one_cluster(distribution):
    points = getattr(np.random.default_rng(0), distribution)(size=(200, 12)) * np.logspace(0, 3, 12)
    assert SubspaceClustering().fit(points).n_clusters_ == 1


@pytest.mark.parametrize("has_constant_column", [False, True])
@pytest.mark.parametrize("load_table", [load_wine, load_breast_cancer])
def test_unscaled_table_is_clustered_and_predicted(load_table, has_constant_column):
    points, truth = load_table(return_X_y=True)
    points = np.c_[points, np.full(len(points), 7.0)] if has_constant_column else points
    model = SubspaceClustering().fit(points)
    assert clustering_accuracy(truth, model.labels_) > 0.85
    assert clustering_accuracy(truth, model.predict(points)) > 0.85


def test_sparse_input_gives_the_dense_labels_and_is_predicted_in_blocks():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.3, 0.1, size=(2, 1000))[rng.integers(2, size=200)])
    counts[0] = 0
    model = SubspaceClustering().fit(sparse.csr_array(counts))
    assert model.labels_.tolist() == SubspaceClustering().fit_predict(counts).tolist()
    queries = sparse.vstack([sparse.csr_array(counts)] * 30)
    tracemalloc.start()
    labels = model.predict(queries)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels[-199:].tolist() == model.predict(counts[1:]).tolist()
    assert peak_bytes < 8 * np.prod(queries.shape) / 3


def test_sparse_input_with_too_many_features_is_refused():
    with pytest.raises(InputError, match="1,000,000 features"):
        SubspaceClustering().fit(sparse.eye_array(1000, 1_000_000))


def test_opposite_blobs_are_separated_and_predicted():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)
    points = rng.normal(size=(600, 20)) + 1.2 * truth[:, None] - 0.6
    model = SubspaceClustering().fit(points[:400])
    assert clustering_accuracy(truth, np.r_[model.labels_, model.predict(points[400:])]) > 0.95


def test_sparse_word_counts_are_not_split_into_subtopics():
    rng = np.random.default_rng(0)
    truth, subtopics = rng.integers(2, size=400), rng.integers(20, size=400)
    class_rates = rng.gamma(0.3, 0.1, size=(2, 800))
    subtopic_rates = rng.gamma(0.02, 0.5, size=(2, 20, 800))
    counts = rng.poisson(class_rates[truth] + subtopic_rates[truth, subtopics])
    assert clustering_accuracy(truth, SubspaceClustering().fit_predict(counts)) > 0.95


def test_count_of_digits_is_near_ten():
    assert 9 <= SubspaceClustering().fit(load_digits().data).n_clusters_ <= 13


@pytest.mark.parametrize(
    ("name", "min_count", "max_count"),
    [("usps_2k", 7, 14), ("salinas_a_2k", 4, 10), ("yaleb_48x42", 38, 38), ("ar_10_people", 8, 14)],
)
def test_count_of_real_data(data, name, min_count, max_count):
    points = load_labeled_images(data / "engine", name)[0]
    assert min_count <= SubspaceClustering().fit(points).n_clusters_ <= max_count


def test_accuracy_on_spectra(data):
    points, truth = load_labeled_images(data / "engine", "salinas_a_2k")
    assert clustering_accuracy(truth, SubspaceClustering(6).fit_predict(points)) >= 0.83
