import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from visionsub.engine.graph.signed import SignedGraph, contract_graph, diffuse_values
from visionsub.engine.labels import clustering_accuracy

THRESHOLDS = (0.5, 0.4, 0.3, 0.2, 0.1, 0.1, 0, 0, 0, 0)


def make_planted_graph(truth, rng, noise=0.3):
    first, second = rng.integers(len(truth), size=(2, 40 * len(truth)))
    affinity = np.where(truth[first] == truth[second], 0.6, -0.6) + rng.normal(0, noise, len(first))
    graph = SignedGraph(len(truth), first, second, affinity, np.ones(len(first)))
    return graph[first != second]


@given(st.integers(1, 5), st.integers(0, 1000))
def test_contract_graph_recovers_planted_clusters(count, seed):
    truth = np.arange(200) % count
    labels = contract_graph(
        make_planted_graph(truth, np.random.default_rng(seed)), THRESHOLDS, shrinkage=0.3
    )
    assert clustering_accuracy(truth, labels) > 0.97


def test_contract_nodes_averages_parallel_edges_by_weight():
    endpoints = np.array([0, 2, 0]), np.array([2, 1, 1])
    graph = SignedGraph(3, *endpoints, np.array([1.0, -1, 9]), np.array([3.0, 1, 1]))
    merged = graph.contract_nodes(np.array([0, 0, 1]))
    assert (merged.size, *merged.affinity, *merged.weight) == (2, 0.5, 4)


def test_contract_graph_keeps_isolated_nodes_as_singletons():
    no_edges = np.empty(0, int)
    graph = SignedGraph(3, no_edges, no_edges, np.empty(0), np.empty(0))
    assert contract_graph(graph, THRESHOLDS, shrinkage=1).tolist() == [0, 1, 2]


def test_diffuse_values_solves_the_screened_laplace_equation():
    rng = np.random.default_rng(0)
    graph, values = make_planted_graph(np.zeros(30), rng), rng.normal(size=30)
    adjacency = np.zeros((30, 30))
    np.add.at(adjacency, (graph.first, graph.second), graph.weight)
    laplacian = np.diag(graph.compute_degrees()) - adjacency - adjacency.T
    exact = np.linalg.solve(laplacian + 20 * np.eye(30), 20 * values)
    assert np.allclose(diffuse_values(graph, values, np.full(30, 20.0), steps=200), exact)
