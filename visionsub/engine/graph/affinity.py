"""Dense affinity matrices from hypothesis preferences and from the shape interaction matrix.

References
----------
Chin, Wang and Suter, "The Ordered Residual Kernel for Robust Motion Subspace Clustering", 2009.
Costeira and Kanade, "A Multibody Factorization Method for Independently Moving Objects", IJCV 1998.
Ji, Salzmann and Li, "Shape Interaction Matrix Revisited and Robustified", ICCV 2015.
"""

from collections.abc import Sequence

import numpy as np

from visionsub.arrays import BoolArray, FloatArray
from visionsub.engine.subspace import normalize_rows

TOP_K_FRACTION = 0.1  # of the hypotheses; ranking them needs no noise scale


def mark_top_k_hypotheses(residuals: FloatArray) -> BoolArray:
    """Mark the `TOP_K_FRACTION` of the hypotheses with the smallest residuals for each point.

    Parameters
    ----------
    residuals : ndarray of shape (n_samples, n_hypotheses)

    Returns
    -------
    ndarray of bool, of shape (n_samples, n_hypotheses)
    """
    kth = max(0, round(TOP_K_FRACTION * residuals.shape[1]) - 1)
    return residuals <= np.partition(residuals, kth, axis=1)[:, kth, None]


def compute_preference_affinity(preferences: BoolArray) -> FloatArray:
    """Count the top-k hypotheses that two points share, per view in which both are visible.

    Parameters
    ----------
    preferences : ndarray of bool, of shape (n_samples, n_views, n_hypotheses)
        From `mark_top_k_hypotheses`; all False where a point is not visible in a view.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        Symmetric, with a zero diagonal and row maxima of about 1.
    """
    flattened = preferences.reshape(len(preferences), -1).astype(np.float32)
    visibility = np.asarray(preferences.any(axis=2), np.float32)
    # Adding 1 shrinks the affinity of pairs with few common views.
    overlap = flattened @ flattened.T / (visibility @ visibility.T + 1)
    np.fill_diagonal(overlap, 0)
    scale = np.sqrt(overlap.max(axis=1)) + np.float32(1e-6)
    return np.asarray(overlap / scale / scale[:, None])


def compute_shape_interaction(points: FloatArray, dimensions: Sequence[int]) -> FloatArray:
    """Compute the row-normalized shape interaction matrix UUᵀ, to the elementwise fourth power.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Points on a union of affine subspaces.
    dimensions : sequence of int
        Candidate dimensions of the union's affine hull.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        The sum over `dimensions` of the matrices, each scaled to mean 1.
    """
    left_vectors = np.linalg.svd(points - points.mean(axis=0), full_matrices=False).U
    homogeneous = np.insert(left_vectors, 0, len(points) ** -0.5, axis=1).astype(np.float32)
    affinity = np.zeros((len(points), len(points)), np.float32)
    for dimension in dimensions:
        rows = normalize_rows(homogeneous[:, : dimension + 1])
        interaction = rows @ np.ascontiguousarray(rows.T)
        np.square(np.square(interaction, out=interaction), out=interaction)
        affinity += np.multiply(interaction, 1 / interaction.mean(), out=interaction)
    return affinity
