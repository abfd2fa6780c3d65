import numpy as np
import pytest
from scipy.sparse import csr_array

from visionsub.engine.graph.modularity import compute_modularity, select_cluster_count


@pytest.mark.parametrize("count", [1, 2, 5])
def test_modularity_of_disjoint_cliques(count):
    labels = np.repeat(np.arange(count), 6)
    affinity = csr_array((labels[:, None] == labels).astype(float))
    assert compute_modularity(affinity, labels) == pytest.approx(1 - 1 / count)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("count", [2, 7, 20])
def test_select_cluster_count_recovers_a_planted_partition(count, average):
    labels = np.repeat(np.arange(count), 20)
    probabilities = np.where(labels[:, None] == labels, 0.5, 0.1 / count)
    edges = np.triu(np.random.default_rng(0).random(probabilities.shape) < probabilities, 1)
    affinity = csr_array((edges | edges.T).astype(float))
    assert select_cluster_count(affinity, affinity, average=average) == count
