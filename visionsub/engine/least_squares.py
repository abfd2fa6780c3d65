"""Least squares: batched weighted solves, IRLS, and ridge-regularized affine maps.

This module is on the import path of the one-image commands, so it must not import SciPy.

References
----------
Holland and Welsch, "Robust Regression Using Iteratively Reweighted Least-Squares", 1977.
Hariharan, Malik and Ramanan, "Discriminative Decorrelation for Clustering and Classification",
ECCV 2012.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.components import PrincipalComponents

type InexactArray = NDArray[np.inexact[Any]]  # real or complex

# Relative to one unit-weight row. An underdetermined problem gets the minimum-norm solution.
NORMAL_EQUATIONS_RIDGE = 1e-3
IRLS_WEIGHT_EXPONENT = 1.5  # 1 would give the L1 fit; above 1 the influence function redescends


@dataclass(frozen=True, eq=False)
class AffineMap:
    """The callable map `rows @ matrix + offset`.

    Attributes
    ----------
    matrix : ndarray of shape (n_inputs, n_outputs)
    offset : ndarray of shape (n_outputs,)
    """

    matrix: FloatArray
    offset: FloatArray

    def __call__(self, rows: FloatArray) -> FloatArray:
        return rows @ self.matrix + self.offset


def solve_weighted_least_squares(
    design: InexactArray, targets: InexactArray, weights: FloatArray
) -> InexactArray:
    """Solve a batch of small weighted least-squares problems by their normal equations.

    Parameters
    ----------
    design : ndarray of shape (..., n_samples, n_coefficients)
        Real or complex design matrices, with entries of order one.
    targets, weights : ndarray of shape (..., n_samples)

    Returns
    -------
    ndarray of shape (..., n_coefficients)
    """
    weighted = (design.conj() * weights[..., None]).swapaxes(-1, -2)
    ridge = NORMAL_EQUATIONS_RIDGE * np.eye(design.shape[-1], dtype=np.float32)
    return np.linalg.solve(weighted @ design + ridge, weighted @ targets[..., None])[..., 0]


def predict_targets(design: InexactArray, coefficients: InexactArray) -> InexactArray:
    """Evaluate a batch of linear models.

    Parameters
    ----------
    design : ndarray of shape (..., n_samples, n_coefficients)
    coefficients : ndarray of shape (..., n_coefficients)

    Returns
    -------
    ndarray of shape (..., n_samples)
    """
    return np.asarray(design @ coefficients[..., None])[..., 0]


def run_irls[Model](
    model: Model,
    compute_weights: Callable[[Model], FloatArray],
    refit: Callable[[Model, FloatArray], Model],
    steps: int,
    *,
    min_inlier_count: int = 0,
) -> Model:
    """Run iteratively reweighted least squares (IRLS) on any type of model.

    Parameters
    ----------
    model : object
        Initial estimate.
    compute_weights : callable
        Maps a model to the weights of the observations.
    refit : callable
        Maps a model and weights to the weighted least-squares model.
    steps : int
        Number of iterations.
    min_inlier_count : int
        Stop early if fewer weights than this are nonzero.

    Returns
    -------
    object
        The last model.
    """
    for _ in range(steps):
        weights = compute_weights(model)
        if min_inlier_count and np.count_nonzero(weights) < min_inlier_count:
            break
        model = refit(model, weights)
    return model


def compute_irls_weights(residuals: InexactArray, noise: float) -> FloatArray:
    """Compute the redescending weights (|r| + `noise`) ** −`IRLS_WEIGHT_EXPONENT`.

    Parameters
    ----------
    residuals : ndarray
        Real or complex residuals r.
    noise : float
        Scale of the inliers' residuals, in the same unit.

    Returns
    -------
    ndarray
        Weights, in the shape of `residuals`.
    """
    return np.asarray((np.abs(residuals) + noise) ** -IRLS_WEIGHT_EXPONENT)


def solve_irls(
    design: InexactArray, targets: InexactArray, weights: FloatArray, noise: float, steps: int
) -> InexactArray:
    """Solve a batch of robust linear regressions by IRLS, starting from least squares.

    Parameters
    ----------
    design : ndarray of shape (..., n_samples, n_coefficients)
        Real or complex design matrices, with entries of order one.
    targets, weights : ndarray of shape (..., n_samples)
        Observations and their prior weights.
    noise : float
        Scale of the inliers' residuals, in the unit of `targets`.
    steps : int
        Number of iterations.

    Returns
    -------
    ndarray of shape (..., n_coefficients)
    """

    def compute_weights(coefficients: InexactArray) -> FloatArray:
        residuals = targets - predict_targets(design, coefficients)
        return weights * compute_irls_weights(residuals, noise)

    def refit(_: InexactArray, robust_weights: FloatArray) -> InexactArray:
        return solve_weighted_least_squares(design, targets, robust_weights)

    initial = solve_weighted_least_squares(design, targets, weights)
    return run_irls(initial, compute_weights, refit, steps)


def fit_ridge_regression(rows: FloatArray, targets: FloatArray, ridge: float) -> AffineMap:
    """Fit a multi-output ridge regression with an intercept.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
    targets : ndarray of shape (n_samples, n_targets)
    ridge : float
        Regularization, as a fraction of the mean feature variance.

    Returns
    -------
    AffineMap
        From rows to predicted targets.
    """
    row_mean, target_mean = rows.mean(axis=0), targets.mean(axis=0)
    centered = rows - row_mean
    cross_covariance = centered.T @ (targets - target_mean).astype(rows.dtype) / len(rows)
    matrix = np.linalg.solve(_compute_regularized_covariance(centered, ridge), cross_covariance)
    return AffineMap(matrix, target_mean - row_mean @ matrix)


def fit_linear_discriminants(
    class_means: FloatArray, background: FloatArray, ridge: float
) -> AffineMap:
    """Fit one LDA direction per class against a shared background distribution.

    Parameters
    ----------
    class_means : ndarray of shape (n_classes, n_features)
    background : ndarray of shape (n_samples, n_features)
        Negative samples, whose covariance is assumed for every class.
    ridge : float
        Regularization, as a fraction of the mean feature variance.

    Returns
    -------
    AffineMap
        From rows to one score per class. On `background`, each score has mean 0 and, for
        `ridge` = 0, variance 1.
    """
    mean = background.mean(axis=0)
    differences = (class_means - mean).T
    matrix = np.linalg.solve(_compute_regularized_covariance(background - mean, ridge), differences)
    matrix /= np.sqrt(np.sum(matrix * differences, axis=0))
    return AffineMap(matrix, -mean @ matrix)


def fit_regularized_whitening(components: PrincipalComponents, ridge: float) -> AffineMap:
    """Fit PCA whitening that maps a variance λ to λ / (λ + r).

    Parameters
    ----------
    components : PrincipalComponents
        Principal axes, mean and variances λ.
    ridge : float
        r, as a fraction of the mean λ.

    Returns
    -------
    AffineMap
        From rows to whitened coordinates.
    """
    variances = components.variances
    matrix = components.subspace.basis / np.sqrt(variances + ridge * variances.mean())
    return AffineMap(matrix, -components.subspace.offset @ matrix)


def _compute_regularized_covariance(centered: FloatArray, ridge: float) -> FloatArray:
    """The ridge bounds the condition number, so forming the Gram matrix is numerically safe."""
    covariance = centered.T @ centered / len(centered)
    covariance[np.diag_indices_from(covariance)] += ridge * covariance.diagonal().mean()
    return covariance
