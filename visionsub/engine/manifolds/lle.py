"""Locally linear embedding (LLE), with outlier rejection.

With W the barycenter weights of the points, the orthonormal coordinates y minimize
Σ |yᵢ − Σⱼ Wᵢⱼ yⱼ|².

References
----------
Roweis and Saul, "Nonlinear Dimensionality Reduction by Locally Linear Embedding", Science, 2000.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array, issparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import Rows
from visionsub.engine.manifolds import alignment
from visionsub.engine.manifolds.embedding import (
    DEFAULT_REGULARIZATION,
    Embedding,
    TrainingSet,
    compute_barycenter_weights,
)
from visionsub.engine.manifolds.outliers import find_inliers
from visionsub.engine.neighbors import Neighborhood
from visionsub.engine.subspace import fix_signs, normalize_rows
from visionsub.engine.threads import use_single_blas_thread
from visionsub.errors import ParameterError

type LleMethod = Literal["standard", "modified", "ltsa"]
type ComponentSolver = Callable[[csr_array, int], tuple[FloatArray, float]]

DEFAULT_NEIGHBOR_COUNT = 10  # with fewer, neighborhoods overlap too little to constrain each other
MAX_NEIGHBOR_COUNT = 1000  # the cost of a point's weights is cubic in it
MAX_DENSE_POINTS = 100  # up to this size a dense SVD is faster than Lanczos
LANCZOS_TOLERANCE = 1e-10
MIN_PIVOT_RATIO = 1e-4  # to the largest entry of the left null vector; the solves lose that factor
COMPONENT_GAP_RATIO = 0.25  # the gap between connected components, over their mean width


@dataclass(frozen=True, eq=False, repr=False)
class LleEmbedding(Embedding):
    """The result of `fit_lle`."""

    regularization: float
    reconstruction_error: float  # the minimized cost

    def _embed_queries(self, graph: csr_array, queries: FloatArray) -> FloatArray:
        points = self.training_set.points
        weights = compute_barycenter_weights(graph, points, queries, self.regularization)
        return np.asarray(weights @ self.point_coordinates)


def fit_lle(
    rows: Rows,
    dimension: int,
    neighborhood: Neighborhood,
    regularization: float = DEFAULT_REGULARIZATION,
    *,
    reject_outliers: bool = True,
    method: LleMethod = "standard",
) -> LleEmbedding:
    """Embed samples so that each keeps its barycenter weights among its neighbors.

    Parameters
    ----------
    rows : ndarray or csr_array of shape (n_samples, n_features)
    dimension : int
        The number of coordinates.
    neighborhood : Neighborhood
        Defines the edges of the neighbor graph.
    regularization : float
        The ridge penalty on the weights, relative to the trace of the local Gram matrix.
    reject_outliers : bool
        Fit the inliers only, and embed the outliers out of sample. Large sparse data is exempt.
    method : {"standard", "modified", "ltsa"}
        One weight vector per point, several, or local tangent space alignment.

    Returns
    -------
    LleEmbedding
    """
    training_set = TrainingSet.from_rows(rows, dimension, neighborhood)
    points, graph = training_set.points, training_set.build_graph()
    _check_max_degree(graph)
    if (
        not reject_outliers
        or issparse(points)
        or (is_inlier := find_inliers(graph, points, dimension)).all()
    ):
        return _embed_training_set(training_set, graph, dimension, regularization, method)
    inliers = TrainingSet.from_rows(points[is_inlier], dimension, neighborhood)
    model = _embed_training_set(inliers, inliers.build_graph(), dimension, regularization, method)
    embedded = np.empty((len(points), dimension))
    embedded[is_inlier] = model.point_coordinates
    embedded[~is_inlier] = model.transform_points(points[~is_inlier])
    return replace(model, coordinates=embedded[training_set.inverse_indices])


def _embed_training_set(
    training_set: TrainingSet,
    graph: csr_array,
    dimension: int,
    regularization: float,
    method: LleMethod,
) -> LleEmbedding:
    points = training_set.points
    component_count, labels = connected_components(graph, directed=False)
    graph = _symmetrize_if_degenerate(graph, component_count)
    if method == "ltsa":
        matrix = alignment.build_ltsa_matrix(graph, points, dimension)
    else:
        matrix = compute_barycenter_weights(graph, points, points, regularization)
    if method == "modified":
        matrix = alignment.build_modified_matrix(graph, points, matrix, dimension)
    solve = _solve_embedding if method == "standard" else alignment.solve_alignment
    embedded, error = _embed_components(matrix, labels, dimension, solve)
    coordinates = embedded[training_set.inverse_indices]
    return LleEmbedding(training_set, embedded, coordinates, component_count, regularization, error)


def _check_max_degree(graph: csr_array) -> None:
    if (max_degree := int(np.diff(graph.indptr).max())) > MAX_NEIGHBOR_COUNT:
        raise ParameterError(
            f"a point has {max_degree:,} neighbors, over LLE's limit of {MAX_NEIGHBOR_COUNT:,}; "
            "decrease n_neighbors or radius"
        )


def _symmetrize_if_degenerate(graph: csr_array, component_count: int) -> csr_array:
    """Symmetrize `graph` if a connected component contains several sink components.

    Each sink could take any constant coordinate at zero cost, and would collapse to a point.
    """
    sink_count = len(np.unique(_find_sink_components(graph)[1]))
    return graph if sink_count == component_count else graph.maximum(graph.T)


def _find_sink_components(graph: csr_array) -> tuple[IntArray, IntArray]:
    """Return the vertices and labels of the strongly connected components with no outgoing edge."""
    labels = connected_components(graph, connection="strong")[1]
    sources, targets = np.repeat(labels, np.diff(graph.indptr)), labels[graph.indices]
    vertices = np.flatnonzero(~np.isin(labels, sources[sources != targets]))
    return vertices, labels[vertices]


def _embed_components(
    matrix: csr_array, labels: IntArray, dimension: int, solve: ComponentSolver
) -> tuple[FloatArray, float]:
    """Embed each connected component independently; return the coordinates and the total cost."""
    embedded, error = np.zeros((len(labels), dimension)), 0.0
    order, ends = np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()
    components = np.split(order, ends[:-1])
    block_diagonal = matrix if len(components) == 1 else matrix[order][:, order]
    for indices, end in zip(components, ends, strict=True):
        fraction, block = len(indices) / len(labels), slice(int(end) - len(indices), int(end))
        vectors, cost = solve(block_diagonal[block, block], min(dimension, len(indices) - 1))
        embedded[indices, : vectors.shape[1]] = np.sqrt(fraction) * vectors
        error += fraction * cost
    if len(components) > 1:
        _separate_components(embedded[:, 0], components)
    return embedded, error


def _separate_components(axis: FloatArray, components: Sequence[IntArray]) -> None:
    """Translate the components along `axis`, in place, so that they do not overlap."""
    widths = np.array([np.ptp(axis[indices]) for indices in components])
    ends = np.cumsum(widths + COMPONENT_GAP_RATIO * widths.mean())
    for indices, end in zip(components, ends, strict=True):
        axis[indices] += end - axis[indices].max()
    axis -= axis.mean()


def _solve_embedding(weights: csr_array, dimension: int) -> tuple[FloatArray, float]:
    """Return the smallest nonconstant right singular vectors of I − W, and their cost."""
    size = weights.shape[0]
    matrix, constant = csc_array(eye_array(size) - weights), normalize_rows(np.ones(size))
    if size <= max(MAX_DENSE_POINTS, 4 * dimension):
        complement = np.linalg.qr(constant[:, None], mode="complete").Q[:, 1:]
        vectors = complement @ np.linalg.svd(matrix @ complement).Vh[::-1][:dimension].T
    else:
        sink = _find_sink_components(weights)[0]  # the support of the left null vector
        pivot = int(sink[np.diff(matrix.indptr)[sink].argmax()])
        vectors = _compute_smallest_singular_vectors(matrix, constant, pivot, dimension)
    return fix_signs(vectors), float(np.square(matrix @ vectors).sum())


@use_single_blas_thread()
def _compute_smallest_singular_vectors(
    matrix: csc_array, right_null: FloatArray, pivot: int, count: int
) -> FloatArray:
    """Run Lanczos on (AᵀA)⁺ with an LU of A; AᵀA has more fill-in and squares the condition."""
    lu, left_null = _factorize_singular_matrix(matrix, pivot)

    def project_out(vector: FloatArray, direction: FloatArray) -> FloatArray:
        return np.asarray(vector - direction * (direction @ vector))

    def apply_pseudoinverse(vector: FloatArray) -> FloatArray:
        intermediate = project_out(lu.solve(project_out(vector, right_null), "T"), left_null)
        return project_out(lu.solve(intermediate), right_null)

    operator = LinearOperator(matrix.shape, apply_pseudoinverse, dtype=float)
    initial_vector = np.random.default_rng(0).standard_normal(len(right_null))
    basis_size = min(len(right_null), 2 * count + 6)
    _, vectors = eigsh(operator, count, v0=initial_vector, ncv=basis_size, tol=LANCZOS_TOLERANCE)
    return vectors[:, ::-1]


def _factorize_singular_matrix(matrix: csc_array, pivot: int) -> tuple[Any, FloatArray]:
    """Return the LU of A + eₚeₚᵀ, which solves any consistent Ax = b, and A's left null vector."""
    size = matrix.shape[0]
    shifted = matrix + csc_array(([1.0], ([pivot], [pivot])), shape=matrix.shape)
    lu: Any  # SciPy's stubs omit the transposed solve
    lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    left_null = normalize_rows(lu.solve(np.eye(1, size, pivot)[0], "T"))
    best_pivot = int(np.abs(left_null).argmax())
    if abs(left_null[pivot]) < MIN_PIVOT_RATIO * abs(left_null[best_pivot]):
        return _factorize_singular_matrix(matrix, best_pivot)
    return lu, left_null
