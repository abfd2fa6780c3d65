"""The alignment matrices of LLE's variants, and their null spaces.

Each neighborhood contributes a positive semidefinite block that vanishes on affine functions of its
tangent coordinates. The embedding is the smallest nonconstant eigenvectors of the blocks' sum.

References
----------
Zhang and Zha, "Principal Manifolds and Nonlinear Dimensionality Reduction via Tangent Space
Alignment", SIAM Journal on Scientific Computing, 2004.
Zhang and Wang, "MLLE: Modified Locally Linear Embedding Using Multiple Weights", NIPS, 2006.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array, csc_array, csr_array, eye_array
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.blocks import Rows
from visionsub.engine.manifolds.embedding import iter_local_grams
from visionsub.engine.subspace import fix_signs, normalize_rows
from visionsub.engine.threads import use_single_blas_thread
from visionsub.errors import ParameterError

MAX_BLOCK_ENTRIES = 2**27  # over all neighborhoods: 3 GB with their indices
MAX_DENSE_POINTS = 200  # up to this size a dense eigh is faster than Lanczos
DIAGONAL_SHIFT = 1e-12  # relative to the mean diagonal; it makes the matrix positive definite
LANCZOS_TOLERANCE = 1e-10

type Blocks = tuple[IntArray, FloatArray]  # (n, k) point indices, and their (n, k, k) matrices


def build_ltsa_matrix(graph: csr_array, points: Rows, dimension: int) -> csr_array:
    """Sum the projectors onto the complement of each neighborhood's tangent coordinates."""
    _check_entry_count(graph)
    # A point that is in no neighborhood would be unconstrained, so it joins its own.
    orphans = np.flatnonzero(np.bincount(graph.indices, minlength=graph.shape[0]) == 0)
    graph = csr_array(graph + coo_array((np.ones(len(orphans)), (orphans, orphans)), graph.shape))
    return _sum_blocks(_iter_ltsa_blocks(graph, points, dimension), graph.shape[0])


def build_modified_matrix(
    graph: csr_array, points: Rows, weights: csr_array, dimension: int
) -> csr_array:
    """Sum the residuals of several nearly optimal weight vectors for each point."""
    _check_entry_count(graph)
    spectra = [
        (rows, edges, *np.linalg.eigh(grams))
        for rows, edges, grams in iter_local_grams(graph, points, points)
    ]
    ratios = [_compute_tail_ratios(values, points.shape[1]) for _, _, values, _ in spectra]
    threshold = np.median(np.concatenate([r[:, max(0, r.shape[1] - dimension)] for r in ratios]))
    blocks = []
    for (rows, edges, _, vectors), tail_ratios in zip(spectra, ratios, strict=True):
        is_used = (tail_ratios[:, 1:] < threshold) | (tail_ratios[:, 1:] == 0)
        is_used = np.pad(is_used, ((0, 0), (0, vectors.shape[1] - is_used.shape[1])))
        is_used[:, 0] = True
        multiple = _compute_multiple_weights(vectors, is_used, weights.data[edges])
        residuals = np.concatenate([-1.0 * is_used[:, None], multiple], axis=1)
        blocks.append((np.column_stack([rows, graph.indices[edges]]), residuals @ residuals.mT))
    return _sum_blocks(blocks, graph.shape[0])


@use_single_blas_thread()
def solve_alignment(matrix: csr_array, dimension: int) -> tuple[FloatArray, float]:
    """Return the smallest nonconstant eigenvectors of `matrix`, and their eigenvalues' sum."""
    size = matrix.shape[0]
    if size <= max(MAX_DENSE_POINTS, 4 * dimension):
        complement = np.linalg.qr(np.ones((size, 1)), mode="complete").Q[:, 1:]
        vectors = (
            complement @ np.linalg.eigh(complement.T @ (matrix @ complement))[1][:, :dimension]
        )
    else:
        shift = DIAGONAL_SHIFT * (matrix.diagonal().mean() or 1)
        shifted = csc_array(matrix + shift * eye_array(size))
        lu = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

        def apply_inverse(vector: FloatArray) -> FloatArray:
            solution = lu.solve(vector - vector.mean())
            return np.asarray(solution - solution.mean())

        operator = LinearOperator(shape=(size, size), matvec=apply_inverse, dtype=float)
        initial_vector = np.random.default_rng(0).standard_normal(size)
        vectors = eigsh(operator, dimension, v0=initial_vector, tol=LANCZOS_TOLERANCE)[1][:, ::-1]
    return fix_signs(vectors), max(0.0, float(np.vdot(vectors, matrix @ vectors)))


def _iter_ltsa_blocks(graph: csr_array, points: Rows, dimension: int) -> Iterator[Blocks]:
    for _, edges, grams in iter_local_grams(graph, points, points):
        degree = edges.shape[1]
        complement = np.linalg.qr(np.ones((degree, 1)), mode="complete").Q[:, 1:]
        vectors = np.linalg.eigh(complement.T @ grams @ complement).eigenvectors
        normals = complement @ vectors[..., :-dimension]
        yield graph.indices[edges], normals @ normals.mT


def _compute_tail_ratios(values: FloatArray, feature_count: int) -> FloatArray:
    """Return the sum of the s smallest ascending `values` over that of the rest, for each s."""
    values = np.maximum(values, 0)
    values[:, : max(0, values.shape[1] - feature_count)] = 0
    tails = np.cumsum(values, axis=1) - values
    heads = np.cumsum(values[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(tails / np.maximum(heads, np.finfo(float).tiny))


def _compute_multiple_weights(
    vectors: FloatArray, is_used: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return a column that sums to 1 for each used eigenvector, by a Householder reflection."""
    vectors = vectors * is_used[:, None]
    sums = vectors.sum(axis=1)
    alphas = np.sqrt(np.vecdot(sums, sums) / is_used.sum(axis=1))[:, None]
    reflectors = normalize_rows(alphas * is_used - sums)
    reflected = vectors - 2 * (vectors @ reflectors[..., None]) * reflectors[:, None]
    return np.asarray(reflected + ((1 - alphas) * weights)[..., None] * is_used[:, None])


def _sum_blocks(blocks: Iterable[Blocks], size: int) -> csr_array:
    entries = [
        [array.ravel() for array in np.broadcast_arrays(values, ids[..., None], ids[:, None])]
        for ids, values in blocks
    ]
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return csr_array((values, (rows, columns)), shape=(size, size))


def _check_entry_count(graph: csr_array) -> None:
    if (count := int(np.square(np.diff(graph.indptr), dtype=int).sum())) > MAX_BLOCK_ENTRIES:
        raise ParameterError(
            f"the alignment matrix would sum {count:,} entries, over the limit of "
            f"{MAX_BLOCK_ENTRIES:,}; decrease n_neighbors or radius, or use method='standard'"
        )
