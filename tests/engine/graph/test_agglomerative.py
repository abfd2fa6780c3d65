import numpy as np
import pytest
from scipy.sparse import csr_array

from visionsub.engine.graph.agglomerative import (
    agglomerate_by_cosine,
    merge_by_edge_density,
    merge_clusters,
    reassign_points,
)
from visionsub.engine.labels import clustering_accuracy, relabel_by_size
from visionsub.engine.subspace import normalize_rows

VALUES = np.repeat([0.0, 0.1, 5.0, 5.2, 9.0, 99.0], 3)
SUBCLUSTERS = np.repeat([0, 1, 2, 3, 4, -1], 3)
UNIFORM_AFFINITY = np.ones((18, 18))


@pytest.fixture
def labeled_rows():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(24), [200, 30, 5, 2, *[1] * 20])
    rows = rng.normal(size=(24, 300))[truth] + rng.normal(size=(len(truth), 300))
    return normalize_rows(rows), truth


def test_agglomerate_by_cosine_recovers_imbalanced_clusters(labeled_rows):
    rows, truth = labeled_rows
    assert np.array_equal(relabel_by_size(agglomerate_by_cosine(rows, 0.3)), truth)
    assert clustering_accuracy(truth, agglomerate_by_cosine(rows, n_clusters=24)) == 1


@pytest.mark.parametrize("count", [1, 2, 100, 257])
def test_agglomerate_by_cosine_returns_n_clusters_despite_duplicates(labeled_rows, count):
    rows = labeled_rows[0][np.arange(257) // 2]
    assert len(np.unique(agglomerate_by_cosine(rows, n_clusters=count))) == count


def test_reassign_points_corrects_labels_and_keeps_singletons(labeled_rows):
    rows, truth = labeled_rows
    labels = truth.copy()
    labels[[0, 1, 210]] = 1, 2, 0
    assert np.array_equal(reassign_points(rows, labels), truth)


class RangeCriterion:
    """The cost is negative if the range of the union's values is below about 1."""

    def compute_lower_bound(self, first, second, log_connectivity):
        return -1.0 - 0.01 * log_connectivity

    def compute_model_cost(self, first, second):
        return np.ptp(VALUES[np.isin(SUBCLUSTERS, list(first | second))])


class ConnectivityCriterion:
    def compute_lower_bound(self, first, second, log_connectivity):
        return -log_connectivity

    def compute_model_cost(self, first, second):
        return 0.0


def test_merge_clusters_stops_at_a_positive_merge_cost():
    affinity = np.exp(-np.abs(VALUES - VALUES[:, None]))
    labels = merge_clusters(affinity, SUBCLUSTERS, RangeCriterion(), None)[::3]
    assert labels[0] == labels[1] != labels[2] == labels[3] != labels[4]
    assert labels[5] == -1


def test_merge_clusters_returns_n_clusters_regardless_of_merge_cost():
    assert set(merge_clusters(UNIFORM_AFFINITY, SUBCLUSTERS, RangeCriterion(), 1)) == {0, -1}
    assert set(merge_clusters(UNIFORM_AFFINITY, SUBCLUSTERS, RangeCriterion(), 5)) == {
        0,
        1,
        2,
        3,
        4,
        -1,
    }


def test_merge_clusters_merges_the_most_connected_pair_first():
    is_connected = np.isin(SUBCLUSTERS, [0, 4])
    labels = merge_clusters(
        0.01 + np.outer(is_connected, is_connected), SUBCLUSTERS, ConnectivityCriterion(), 4
    )
    assert np.array_equal(labels == labels[0], is_connected)


def test_merge_by_edge_density_reassembles_oversegmented_blocks():
    truth = np.repeat([0, 1, 2], 6)
    affinity = csr_array(0.01 + (truth[:, None] == truth))
    labels = merge_by_edge_density(affinity, np.arange(18) // 2, n_clusters=3)
    assert clustering_accuracy(truth, labels) == 1
