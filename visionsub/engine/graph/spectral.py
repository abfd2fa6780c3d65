"""Normalized spectral clustering, and the eigengap heuristic for the number of clusters.

References
----------
von Luxburg, "A Tutorial on Spectral Clustering", Statistics and Computing, 2007.
Damle, Minden and Ying, "Simple, Direct and Efficient Multi-Way Spectral Clustering", 2019.
"""

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from visionsub.arrays import FloatArray, IntArray

MAX_DENSE_NODES = 400  # up to this size a dense eigensolver is faster than Lanczos
LANCZOS_TOLERANCE = 1e-6  # label assignment needs the eigenspace only approximately
# A Laplacian eigenvalue approximates the fraction of a cluster's edge weight that a cut removes.
MAX_FIEDLER_VALUE = 0.3  # a graph with a larger second Laplacian eigenvalue is one cluster
EIGENGAP_REGULARIZER = 0.05  # discounts relative gaps between eigenvalues far below it
MAX_ESTIMATED_CLUSTERS = 100
MIN_MEAN_CLUSTER_SIZE = 4  # nodes; bounds the estimated number of clusters


def cluster_spectrally(affinity: FloatArray | csr_array, n_clusters: int) -> IntArray:
    """Partition a graph by normalized spectral clustering.

    Parameters
    ----------
    affinity : ndarray or csr_array of shape (n_nodes, n_nodes)
        Symmetric, non-negative edge weights.
    n_clusters : int

    Returns
    -------
    ndarray of shape (n_nodes,)
        Labels below `n_clusters`. A label may be unused.
    """
    return assign_labels_by_qr(compute_spectrum(affinity, n_clusters)[1])


def estimate_cluster_count(*affinities: csr_array) -> int:
    """Count the Laplacian eigenvalues before the largest relative eigengap of any of the graphs."""
    max_count = compute_max_cluster_count(affinities[0].shape[0])
    spectra = [compute_spectrum(affinity, max_count + 1)[0][1:] for affinity in affinities]
    laplacian_eigenvalues = 1 - np.array(spectra)
    if max_count == 1 or laplacian_eigenvalues[:, 0].min() > MAX_FIEDLER_VALUE:
        return 1
    gaps = np.diff(laplacian_eigenvalues) / (laplacian_eigenvalues[:, 1:] + EIGENGAP_REGULARIZER)
    return int(gaps.max(axis=0).argmax()) + 2


def compute_max_cluster_count(node_count: int) -> int:
    """Compute the largest number of clusters that an estimate considers."""
    return int(np.clip(node_count // MIN_MEAN_CLUSTER_SIZE, 1, MAX_ESTIMATED_CLUSTERS))


def compute_spectrum(affinity: FloatArray | csr_array, count: int) -> tuple[FloatArray, FloatArray]:
    """Compute the `count` largest eigenvalues of D^-½ A D^-½, descending, and their vectors."""
    scale = 1 / np.sqrt(np.maximum(affinity.sum(axis=1), np.finfo(affinity.dtype).tiny))
    if isinstance(affinity, csr_array):
        return _solve_sparse(csr_array(diags_array(scale) @ affinity @ diags_array(scale)), count)
    return _solve_dense(scale[:, None] * affinity * scale, count)


def assign_labels_by_qr(eigenvectors: FloatArray) -> IntArray:
    """Discretize (n_nodes, n_clusters) `eigenvectors` by pivoted QR, which is deterministic."""
    pivots = scipy.linalg.qr(eigenvectors.T, mode="r", pivoting=True)[1][: eigenvectors.shape[1]]
    left, _, right = np.linalg.svd(eigenvectors[pivots].T)
    return np.asarray(np.abs(eigenvectors @ left @ right).argmax(axis=1))


def _solve_dense(matrix: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    size = len(matrix)
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    return values[::-1], vectors[:, ::-1]


def _solve_sparse(matrix: csr_array, count: int) -> tuple[FloatArray, FloatArray]:
    """Solve each connected component separately: Lanczos misses repeated eigenvalues."""
    component_count, component_labels = connected_components(matrix, directed=False)
    eigenpairs = []
    for component in np.argsort(-np.bincount(component_labels), kind="stable")[:count]:
        nodes = np.flatnonzero(component_labels == component)
        requested_count = min(len(nodes), count if component_count < count else 1)
        values, vectors = _solve_connected(matrix[nodes][:, nodes], requested_count)
        eigenpairs += [(value, nodes, vectors[:, index]) for index, value in enumerate(values)]
    eigenpairs = sorted(eigenpairs, key=lambda pair: -pair[0])[:count]
    eigenvectors = np.zeros((len(component_labels), count))
    for column, (_, nodes, vector) in enumerate(eigenpairs):
        eigenvectors[nodes, column] = vector
    return np.array([value for value, _, _ in eigenpairs]), eigenvectors


def _solve_connected(matrix: csr_array, count: int) -> tuple[FloatArray, FloatArray]:
    size = matrix.shape[0]
    if size <= max(MAX_DENSE_NODES, 5 * count):
        return _solve_dense(matrix.toarray(), count)
    start = np.random.default_rng(0).random(size)
    values, vectors = eigsh(
        matrix, count, which="LA", v0=start, ncv=min(size, 2 * count + 30), tol=LANCZOS_TOLERANCE
    )
    return values[::-1], vectors[:, ::-1]
