import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionsub.engine.labels import clustering_accuracy, compute_bcubed_scores
from visionsub.errors import InputError


@given(st.lists(st.integers(-1, 5), min_size=1), st.permutations(range(6)))
def test_accuracy_is_invariant_to_label_permutation(truth, permutation):
    assert clustering_accuracy(truth, np.array([*permutation, -1])[truth]) == 1


def test_accuracy_matches_clusters_one_to_one():
    assert clustering_accuracy([0, 0, 1, 1], [0, 0, 0, 0]) == 0.5
    assert clustering_accuracy([0, 0, 0, 0], [0, 1, 2, 2]) == 0.5


def test_accuracy_matches_outliers_only_to_outliers():
    assert clustering_accuracy([0, 0, 1, 1], [0, 0, -1, -1]) == 0.5
    assert clustering_accuracy([0, 0, -1, -1], [0, 0, 1, 1]) == 0.5


def test_bcubed_merge_lowers_precision_and_split_lowers_recall():
    assert compute_bcubed_scores([0, 0, 1, 1], [0, 0, 0, 0]) == (0.5, 1)
    assert compute_bcubed_scores([0, 0, 1, 1], [0, 1, 2, 2]) == (1, 0.75)


def test_accuracy_accepts_string_labels():
    assert clustering_accuracy(["Ada", "Ada", "Bo"], [1, 1, 0]) == 1


@pytest.mark.parametrize(
    ("truth", "labels"),
    [([0, 1], [0]), ([], []), ([0, np.nan], [0, 1]), ([[0], [1, 2]], [0, 1]), ([0, None], [0, 1])],
)
def test_accuracy_rejects_invalid_labels(truth, labels):
    with pytest.raises(InputError):
        clustering_accuracy(truth, labels)
