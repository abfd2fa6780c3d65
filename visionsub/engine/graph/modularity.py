"""Selection of the number of clusters by the modularity of spectral partitions.

References
----------
Newman and Girvan, "Finding and Evaluating Community Structure in Networks", Phys. Rev. E, 2004.
White and Smyth, "A Spectral Clustering Approach to Finding Communities in Graphs", SDM 2005.
"""

import numpy as np
from scipy.sparse import csr_array

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.graph.spectral import (
    assign_labels_by_qr,
    compute_max_cluster_count,
    compute_spectrum,
)

EIGENVALUE_OFFSET = 0.01  # discounts ratios of Laplacian eigenvalues far below it
EIGENGAP_EXPONENT = 0.75  # at 0, large clusters are subdivided; above 1, similar ones are merged


def select_cluster_count(*affinities: csr_array, average: bool = False) -> int:
    """Select the number of clusters whose spectral partitions of the graphs score best.

    The score of k clusters is modularity × balance × eigengap^`EIGENGAP_EXPONENT`. The eigengap is
    λₖ₊₁ / λₖ for Laplacian eigenvalues λ, over the k / (k − 1) of a surface without clusters, whose
    eigenvalues grow linearly (Weyl's law). The eigengap alone favors the coarsest level of a
    hierarchy. Modularity alone favors 10 to 20 clusters in any neighborhood graph.

    Parameters
    ----------
    *affinities : csr_array of shape (n_nodes, n_nodes)
        Symmetric, non-negative edge weights.
    average : bool
        Whether to maximize the graphs' mean score, rather than that of the best graph.

    Returns
    -------
    int
        At least 2, unless there are too few nodes for two clusters.
    """
    max_count = compute_max_cluster_count(affinities[0].shape[0])
    if max_count == 1:
        return 1
    counts = np.arange(2, max_count + 1)
    spectra = [compute_spectrum(affinity, max_count + 1) for affinity in affinities]
    values = np.array([spectrum[0] for spectrum in spectra])
    offset_laplacian = 1 - values + EIGENVALUE_OFFSET
    ratios = offset_laplacian[:, counts] / offset_laplacian[:, counts - 1]
    eigengaps = (ratios * (counts - 1) / counts) ** EIGENGAP_EXPONENT
    # The spectral relaxation bounds the modularity of k equal clusters. A bound is replaced by the
    # exact score only while its count is the best.
    scores = eigengaps * (values.cumsum(axis=1)[:, counts - 1] - 1) / counts
    is_exact = np.zeros(scores.shape, bool)
    while True:
        column = (scores.mean(axis=0) if average else scores.max(axis=0)).argmax()
        if is_exact[:, column].all():
            return int(counts[column])
        graph = np.where(is_exact[:, column], -np.inf, scores[:, column]).argmax()
        labels = assign_labels_by_qr(spectra[graph][1][:, : counts[column]])
        modularity = compute_modularity(affinities[graph], labels)
        balance = compute_balance(labels, counts[column])
        scores[graph, column] = modularity * balance * eigengaps[graph, column]
        is_exact[graph, column] = True


def compute_modularity(affinity: csr_array, labels: IntArray) -> float:
    """Compute the fraction of edge weight within clusters, minus its expectation by the degrees."""
    source_labels = np.repeat(labels, np.diff(affinity.indptr))
    weights: FloatArray = affinity.data / affinity.data.sum()
    volumes = np.bincount(source_labels, weights)
    return float(weights @ (source_labels == labels[affinity.indices]) - volumes @ volumes)


def compute_balance(labels: IntArray, n_clusters: int) -> float:
    """Compute the perplexity of the cluster sizes over `n_clusters`; 1 means equal sizes."""
    fractions = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(np.exp(-fractions @ np.log(fractions)) / n_clusters)
