"""Batched sparse coding of points over each other: orthogonal matching pursuit and the lasso.

Both solvers use only the Gram matrix, and add one atom per step to each code of a block.

References
----------
Pati, Rezaiifar and Krishnaprasad, "Orthogonal Matching Pursuit", Asilomar 1993.
Lee, Battle, Raina and Ng, "Efficient Sparse Coding Algorithms", NIPS 2006 (feature-sign search).
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, vstack

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.blocks import MATMUL_ROWS, iter_row_blocks
from visionsub.engine.graph.knn import KnnGraph

LASSO_RIDGE = 1e-7  # keeps the system of a linearly dependent support nonsingular
OMP_RIDGE = 0.01  # stops OMP from fitting noise with large, canceling atoms of other subspaces
CORRELATION_TOLERANCE = 1e-5  # a smaller residual correlation is float32 rounding error


def compute_omp_codes(gram: FloatArray, support_size: int, excluded: csr_array) -> csr_array:
    """Encode each point by ridge-regularized orthogonal matching pursuit (OMP).

    Parameters
    ----------
    gram : ndarray of shape (n_samples, n_samples)
        Inner products of unit-norm points.
    support_size : int
        Maximum number of atoms per code.
    excluded : csr_array of shape (n_samples, n_samples)
        Nonzero where point i must not use atom j. It must include the diagonal.

    Returns
    -------
    csr_array of shape (n_samples, n_samples)
        One code per row.
    """
    return _encode_in_blocks(gram, lambda rows: _run_omp(gram, rows, excluded[rows], support_size))


def compute_lasso_codes(
    gram: FloatArray, relative_penalty: float, max_steps: int, excluded: csr_array
) -> csr_array:
    """Minimize ½‖xᵢ − Σⱼ cⱼxⱼ‖² + λ‖c‖₁ for each point by an active-set method.

    Parameters
    ----------
    gram : ndarray of shape (n_samples, n_samples)
        Inner products of unit-norm points.
    relative_penalty : float
        λ, as a fraction of the smallest λ that gives c = 0.
    max_steps : int
        Maximum number of atom insertions. A code that needs no more is exact.
    excluded : csr_array of shape (n_samples, n_samples)
        Nonzero where point i must not use atom j. It must include the diagonal.

    Returns
    -------
    csr_array of shape (n_samples, n_samples)
        One code per row.
    """
    return _encode_in_blocks(
        gram, lambda rows: _run_lasso(gram, rows, excluded[rows], relative_penalty, max_steps)
    )


def _encode_in_blocks(
    gram: FloatArray, encode: Callable[[IntArray], tuple[IntArray, FloatArray]]
) -> csr_array:
    blocks = (np.r_[rows] for rows in iter_row_blocks(*gram.shape, min_rows=MATMUL_ROWS))
    return csr_array(vstack([_to_csr(*encode(rows), len(gram)) for rows in blocks]))


def _run_omp(
    gram: FloatArray, rows: IntArray, excluded: csr_array, support_size: int
) -> tuple[IntArray, FloatArray]:
    support: IntArray = np.empty((len(rows), 0), np.intp)
    codes: FloatArray = np.empty((len(rows), 0))
    is_active = np.empty((len(rows), 0), bool)
    for _ in range(support_size):
        atoms, correlations = _select_atoms(gram, rows, excluded, support, codes)
        support = np.column_stack([support, atoms])
        is_active = np.column_stack([is_active, np.abs(correlations) > CORRELATION_TOLERANCE])
        codes = _solve_on_support(gram, support, gram[rows[:, None], support], is_active, OMP_RIDGE)
    return support, codes


def _run_lasso(
    gram: FloatArray, rows: IntArray, excluded: csr_array, relative_penalty: float, max_steps: int
) -> tuple[IntArray, FloatArray]:
    support, codes = np.zeros((len(rows), max_steps), np.intp), np.zeros((len(rows), max_steps))
    _, max_correlations = _select_atoms(gram, rows, excluded, support[:, :0], codes[:, :0])
    penalties = relative_penalty * np.abs(max_correlations)
    pending = np.arange(len(rows))
    for step in range(max_steps):
        atoms, correlations = _select_atoms(
            gram, rows[pending], excluded[pending], support[pending, :step], codes[pending, :step]
        )
        violates_kkt = np.abs(correlations) > penalties[pending] + CORRELATION_TOLERANCE
        pending = pending[violates_kkt]
        if not len(pending):
            break
        support[pending, step] = atoms[violates_kkt]
        signs = np.sign(np.column_stack([codes[pending, :step], correlations[violates_kkt]]))
        active_set, initial = support[pending, : step + 1], codes[pending, : step + 1]
        targets = gram[rows[pending, None], active_set] - penalties[pending, None] * signs
        codes[pending, : step + 1] = _solve_with_signs(gram, active_set, targets, signs, initial)
    return support, codes


def _solve_with_signs(
    gram: FloatArray, support: IntArray, targets: FloatArray, signs: FloatArray, codes: FloatArray
) -> FloatArray:
    """Step toward the optimum for fixed `signs`, deactivating coefficients that reach zero."""
    codes, is_active, pending = codes.copy(), signs != 0, np.arange(len(codes))
    while len(pending):
        current = codes[pending]
        optimum = _solve_on_support(
            gram, support[pending], targets[pending], is_active[pending], LASSO_RIDGE
        )
        changes_sign = optimum * signs[pending] < 0
        crossings = np.divide(
            current, current - optimum, out=np.ones_like(optimum), where=changes_sign
        )
        step_sizes = crossings.min(axis=1, keepdims=True)
        is_active[pending] &= ~(changes_sign & (crossings == step_sizes))
        codes[pending] = (current + step_sizes * (optimum - current)) * is_active[pending]
        pending = pending[step_sizes[:, 0] < 1]
    return codes


def _select_atoms(
    gram: FloatArray, rows: IntArray, excluded: csr_array, support: IntArray, codes: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the admissible atom most correlated with each residual, and that correlation."""
    correlations = gram[rows] - _to_csr(support, codes.astype(gram.dtype), len(gram)) @ gram
    correlations[excluded.nonzero()] = 0
    np.put_along_axis(correlations, np.where(codes != 0, support, rows[:, None]), 0, axis=1)
    atoms = np.abs(correlations).argmax(axis=1)
    return atoms, correlations[np.arange(len(rows)), atoms]


def _solve_on_support(
    gram: FloatArray, support: IntArray, targets: FloatArray, is_active: BoolArray, ridge: float
) -> FloatArray:
    """Solve (G + ridge × I) c = targets on each support's active atoms, with c = 0 elsewhere."""
    is_active_pair = is_active[:, :, None] & is_active[:, None, :]
    system = gram[support[:, :, None], support[:, None, :]] * is_active_pair
    system = system + np.eye(support.shape[1]) * np.where(is_active, ridge, 1)[:, None]
    return np.asarray(np.linalg.solve(system, (targets * is_active)[..., None])[..., 0])


def _to_csr(support: IntArray, codes: FloatArray, atom_count: int) -> csr_array:
    matrix = KnnGraph(support, codes).to_csr(codes, atom_count)
    matrix.eliminate_zeros()
    return matrix
