"""RANSAC with Tukey's biweight as the score and IRLS refinement, for one model or several.

References
----------
Fischler and Bolles, "Random Sample Consensus", Communications of the ACM, 1981.
Chum, Matas and Kittler, "Locally Optimized RANSAC", DAGM 2003.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.least_squares import run_irls

INLIER_SIGMAS = 3.0  # inlier threshold, in standard deviations of the noise
DEFAULT_IRLS_STEPS = 4  # enough to converge from a hypothesis that was fitted to inliers


class RansacEstimator(Protocol):
    """Minimal solver, residual function and weighted refit, bound to a set of points.

    A model is an array of any fixed shape.
    """

    @property
    def sample_size(self) -> int:
        """The number of points in a minimal sample."""

    def propose(self, subsets: IntArray) -> FloatArray:
        """Return stacked hypotheses, one for each row of (n_models, sample_size) point indices."""

    def residuals(self, models: FloatArray) -> FloatArray:
        """Return (n_models, n_samples) residuals, in standard deviations of each point's noise."""

    def refit(self, model: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the weighted least-squares model, with `model` as the initial estimate."""


@dataclass(frozen=True, eq=False)
class RansacResult:
    """A fitted model and its inliers.

    Attributes
    ----------
    model : ndarray
        The model's parameters.
    inlier_weights : ndarray of shape (n_samples,)
        Tukey weight of each point: 1 for a zero residual, 0 for an outlier.
    score : float
        Sum of `inlier_weights`, each multiplied by the point's prior weight.
    """

    model: FloatArray
    inlier_weights: FloatArray
    score: float

    def __repr__(self) -> str:
        inlier_count = np.count_nonzero(self.inlier_weights)
        return f"RansacResult(inliers={inlier_count}, score={self.score:.4g})"


def find_consensus(
    family: RansacEstimator,
    weights: FloatArray,
    proposals: int,
    rng: Generator,
    steps: int = DEFAULT_IRLS_STEPS,
) -> RansacResult:
    """Fit one model by RANSAC, and refine the highest-scoring hypothesis by IRLS.

    Parameters
    ----------
    family : RansacEstimator
        Minimal solver, residual function and weighted refit.
    weights : ndarray of shape (n_samples,)
        Prior weight of each point in sampling, scoring and refinement; 0 excludes the point.
    proposals : int
        Number of hypotheses.
    rng : numpy.random.Generator
        Source of the minimal samples.
    steps : int
        Number of IRLS iterations.

    Returns
    -------
    RansacResult
    """
    models = family.propose(sample_weighted_subsets(weights, family.sample_size, proposals, rng))
    scores = compute_tukey_weights(family.residuals(models)) @ weights
    return refine_irls(family, models[scores.argmax()], weights, steps)


def run_sequential_ransac(
    estimator: RansacEstimator,
    weights: FloatArray,
    hypothesis_count: int,
    rng: Generator,
    steps: int = DEFAULT_IRLS_STEPS,
) -> Iterator[RansacResult]:
    """Fit models by sequential RANSAC, removing each model's inliers before the next fit.

    Parameters
    ----------
    estimator : RansacEstimator
        Minimal solver, residual function and weighted refit.
    weights : ndarray of shape (n_samples,)
        Prior weight of each point; 0 excludes the point.
    hypothesis_count : int
        Number of hypotheses per model.
    rng : numpy.random.Generator
        Source of the minimal samples.
    steps : int
        Number of IRLS iterations per model.

    Yields
    ------
    RansacResult
        Until less than a minimal sample remains, or the best model has no inliers.
    """

    def fit_model(remaining_weights: FloatArray) -> RansacResult | None:
        if np.count_nonzero(remaining_weights) < estimator.sample_size:
            return None
        result = find_consensus(estimator, remaining_weights, hypothesis_count, rng, steps)
        return None if result.score <= 0 else result

    return fit_models_sequentially(fit_model, weights)


def fit_models_sequentially(
    fit_model: Callable[[FloatArray], RansacResult | None], weights: FloatArray
) -> Iterator[RansacResult]:
    """Run the fit-and-remove loop of sequential RANSAC with a custom single-model fit.

    Parameters
    ----------
    fit_model : callable
        Takes `weights` with all earlier inliers set to 0. Returns the next model, or None to stop.
    weights : ndarray of shape (n_samples,)
        Initial weight of each point.

    Yields
    ------
    RansacResult
    """
    while (result := fit_model(weights)) is not None:
        yield result
        weights = np.where(result.inlier_weights > 0, 0, weights)


def refine_irls(
    estimator: RansacEstimator,
    model: FloatArray,
    weights: FloatArray,
    steps: int = DEFAULT_IRLS_STEPS,
) -> RansacResult:
    """Refine a model by IRLS with Tukey's biweight.

    Parameters
    ----------
    estimator : RansacEstimator
        Residual function and weighted refit.
    model : ndarray
        Initial estimate.
    weights : ndarray of shape (n_samples,)
        Prior weight of each point.
    steps : int
        Number of iterations. Refinement stops early with fewer inliers than a minimal sample.

    Returns
    -------
    RansacResult
    """

    def compute_inlier_weights(model: FloatArray) -> FloatArray:
        return compute_tukey_weights(estimator.residuals(model[None])[0])

    model = run_irls(
        model,
        lambda model: compute_inlier_weights(model) * weights,
        estimator.refit,
        steps,
        min_inlier_count=estimator.sample_size,
    )
    inlier_weights = compute_inlier_weights(model)
    return RansacResult(model, inlier_weights, float(inlier_weights @ weights))


def compute_tukey_weights(residuals: FloatArray) -> FloatArray:
    """Compute Tukey's biweight (1 − (r/c)²)², which is zero beyond c = `INLIER_SIGMAS`.

    Parameters
    ----------
    residuals : ndarray
        Residuals r, in standard deviations of the noise.

    Returns
    -------
    ndarray
        Weights in [0, 1], in the shape of `residuals`.
    """
    squared_ratios: FloatArray = np.minimum(np.square(residuals * (1 / INLIER_SIGMAS)), 1)
    return np.square(1 - squared_ratios)


def sample_weighted_subsets(
    weights: FloatArray, sample_size: int, subset_count: int, rng: Generator
) -> IntArray:
    """Draw minimal samples with replacement.

    A repeated index gives a degenerate hypothesis with a low score, which is cheaper than a check.

    Parameters
    ----------
    weights : ndarray of shape (n_samples,)
        Unnormalized sampling probabilities.
    sample_size, subset_count : int
        Number of indices per subset, and number of subsets.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray of shape (subset_count, sample_size)
        Point indices.
    """
    cumulative_weights = np.cumsum(weights)
    draws = rng.uniform(0, cumulative_weights[-1], (subset_count, sample_size))
    return np.searchsorted(cumulative_weights, draws, side="right")
