import numpy as np
import pytest

from visionsub.engine.subspace import normalize_rows
from visionsub.faces.strangers import append_hubness, threshold, thresholds
from visionsub.faces.templates import Templates


def make_descriptors(person_count, dimension=600, bias=0.2, seed=0):
    """Return unit vectors with a common component along the first axis."""
    rows = normalize_rows(np.random.default_rng(seed).normal(size=(person_count, dimension)))
    features = normalize_rows(rows + bias * np.eye(dimension)[0])[:, :-1]
    descriptors = append_hubness(features, np.full(person_count, 0.23))
    return normalize_rows(descriptors).astype(np.float32)


def compute_thresholds(sums, photos=1, **options):
    return thresholds(Templates(sums), np.full(len(sums), photos), **options)


@pytest.mark.parametrize("person_count", [1, 5, 30])
def test_templates_equal_ridge_regression(person_count):
    means = make_descriptors(person_count, dimension=12)
    expected = np.linalg.solve(means.T @ means + np.eye(12), means.T).T
    templates, face = Templates(3 * means), make_descriptors(1, dimension=12, seed=1)[0]
    np.testing.assert_allclose(templates.vectors, normalize_rows(expected), atol=1e-4)
    np.testing.assert_allclose(
        templates.convert_to_scores(means @ face), templates.vectors @ face, atol=1e-4
    )


def test_leave_one_out_scores_match_a_gallery_without_the_person():
    means = make_descriptors(20, bias=0.5)
    expected = Templates(means[1:]).vectors @ means[0]
    np.testing.assert_allclose(
        Templates(means).compute_leave_one_out_scores(3)[0, 1:], expected, atol=0.003
    )


def test_templates_suppress_the_common_component():
    means, impostors = make_descriptors(40, bias=0.5), make_descriptors(100, bias=0.5, seed=1)
    assert (impostors @ means.T).mean() > 0.15
    assert (impostors @ Templates(means).vectors.T).mean() < 0.05


@pytest.mark.parametrize("dimension", [250, 1900])
def test_large_gallery_estimates_the_impostor_std(dimension):
    means, impostors = make_descriptors(60, dimension), make_descriptors(2000, dimension, seed=1)
    scores = impostors @ Templates(means).vectors.T
    assert (scores > compute_thresholds(means, stranger_rate=0.05)).any(axis=1).mean() < 0.05
    assert compute_thresholds(means, stranger_rate=0.05).mean() < scores.max() * 1.1


def test_duplicate_person_barely_changes_other_thresholds():
    means = make_descriptors(10)
    with_duplicate = np.vstack([means, means[-1:]])
    np.testing.assert_allclose(
        compute_thresholds(with_duplicate)[:9], compute_thresholds(means)[:9], rtol=0.15
    )


def test_hubness_raises_a_threshold_unless_the_whole_gallery_has_it():
    def compute_at_hubness(person_count, hubness):
        features = make_descriptors(person_count)
        return compute_thresholds(append_hubness(features, np.full(person_count, hubness))).mean()

    assert compute_at_hubness(1, 0) < compute_at_hubness(1, 0.5) - 0.05
    assert compute_at_hubness(100, 0) > compute_at_hubness(100, 0.5) - 0.01


def test_threshold_increases_with_gallery_size_and_lower_rate():
    assert threshold(1) < threshold(100) < threshold(1000) < threshold(1000, 1e-4) < 1


def test_thresholds_increase_with_photo_count_lookalikes_and_cropping():
    orthogonal = np.eye(3, 50)
    assert (
        compute_thresholds(5 * 0.7 * orthogonal, photos=5) > compute_thresholds(orthogonal)
    ).all()
    assert (
        compute_thresholds(normalize_rows(orthogonal + 0.1)) > compute_thresholds(orthogonal)
    ).all()
    assert (compute_thresholds(orthogonal, cropped=True) > compute_thresholds(orthogonal)).all()
    assert compute_thresholds(np.empty((0, 50))).shape == (0,)
