import numpy as np
import pytest
from scipy.sparse import block_diag, csr_array

from visionsub.engine.graph.knn import (
    KnnGraph,
    build_doubly_stochastic_affinity,
    build_rank_affinity,
)
from visionsub.engine.graph.spectral import (
    cluster_spectrally,
    compute_spectrum,
    estimate_cluster_count,
)
from visionsub.engine.labels import clustering_accuracy
from visionsub.engine.subspace import normalize_rows


def make_blobs(count, size):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(count), size)
    return normalize_rows(np.eye(30)[truth] + rng.normal(scale=0.15, size=(len(truth), 30))), truth


@pytest.mark.parametrize("signed", [True, False])
def test_blockwise_knn_search_matches_brute_force(signed):
    points = np.random.default_rng(0).normal(size=(600, 6))
    products = points @ points.T if signed else np.abs(points @ points.T)
    np.fill_diagonal(products, -np.inf)
    graph = KnnGraph.from_points(points, 4, signed=signed)
    assert np.array_equal(graph.targets, np.argsort(-products, axis=1)[:, :4])


def test_doubly_stochastic_affinity_is_symmetric_with_unit_row_sums():
    graph = build_doubly_stochastic_affinity(
        KnnGraph.from_points(make_blobs(3, 60)[0], 40), 6
    ).toarray()
    assert np.allclose(graph, graph.T)
    assert np.median(np.abs(graph.sum(axis=1) - 1)) < 0.02


def test_sparse_spectrum_matches_dense_on_a_disconnected_graph():
    component = build_rank_affinity(KnnGraph.from_points(make_blobs(2, 250)[0], 10))
    graph = csr_array(block_diag([component, component, component]))
    assert np.allclose(
        compute_spectrum(graph, 8)[0], compute_spectrum(graph.toarray(), 8)[0], atol=1e-6
    )


@pytest.mark.parametrize("count", [1, 2, 9])
def test_spectral_clustering_recovers_cluster_count_and_labels(count):
    points, truth = make_blobs(count, 40)
    graph = build_rank_affinity(KnnGraph.from_points(points, 24))
    assert estimate_cluster_count(graph) == count
    assert clustering_accuracy(truth, cluster_spectrally(graph, count)) > 0.98
