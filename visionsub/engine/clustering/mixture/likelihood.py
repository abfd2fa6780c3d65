"""Normalized scores in nats, by which a mixture is compared with models of other families."""

import numpy as np
from scipy.special import entr, gammaln, xlogy

from visionsub.arrays import FloatArray
from visionsub.engine.clustering.mixture.component import AFFINE_DEGREES_OF_FREEDOM
from visionsub.engine.clustering.mixture.em import Mixture
from visionsub.engine.decomposition.rank_selection import MIN_NOISE_VARIANCE

HISTOGRAM_BIN_COUNT = 8  # few, so that a histogram cannot resolve subspaces parallel to the axes


def compute_absolute_score(mixture: Mixture, points: FloatArray) -> float:
    """Add to `mixture.score` the terms that make it a log density of the unnormalized `points`.

    For linear subspaces, the squared norm has a gamma distribution independent of the direction.
    """
    half_dimension = points.shape[1] / 2
    if mixture.affine:
        half_freedom = AFFINE_DEGREES_OF_FREEDOM / 2
        constant = gammaln(half_freedom + half_dimension) - gammaln(half_freedom)
        constant += xlogy(half_freedom, 2 * half_freedom) - xlogy(half_dimension, np.pi)
        return mixture.score + len(points) * float(constant)
    squared_norms = np.maximum(np.square(points).sum(axis=1), MIN_NOISE_VARIANCE)
    shape = squared_norms.mean() ** 2 / max(squared_norms.var(), MIN_NOISE_VARIANCE)
    standardized = shape * squared_norms / squared_norms.mean()
    log_densities = xlogy(shape, standardized) - standardized - gammaln(shape)
    log_jacobians = gammaln(half_dimension) - xlogy(half_dimension, np.pi * squared_norms)
    return mixture.score + float(np.sum(log_densities + log_jacobians))


def compute_sign_gain(mixture: Mixture) -> float:
    """Compute the nats gained by modeling the sign of each component's first coordinate.

    Linear components are symmetric about the origin, which costs log 2 per point of a cone.
    """
    if mixture.affine:
        return 0.0
    first_axes = np.array([component.subspace.basis[:, 0] for component in mixture.components])
    weights = mixture.responsibilities[1:] + np.finfo(float).tiny
    fractions = np.average(first_axes @ mixture.points.T > 0, axis=1, weights=weights)
    return float(weights.sum(axis=1) @ (np.log(2) - entr(fractions) - entr(1 - fractions)))


def compute_independence_score(points: FloatArray) -> float:
    """Compute the BIC score of independent features, each with a histogram of equal bins."""
    ranges = np.ptp(points, axis=0)
    bins = ((points - points.min(axis=0)) / ranges * HISTOGRAM_BIN_COUNT).astype(int)
    bins = np.minimum(bins, HISTOGRAM_BIN_COUNT - 1) + HISTOGRAM_BIN_COUNT * np.arange(len(ranges))
    counts = np.bincount(bins.ravel())
    log_likelihood = xlogy(counts, counts / len(points)).sum()
    log_likelihood -= len(points) * np.log(ranges / HISTOGRAM_BIN_COUNT).sum()
    return float(log_likelihood - len(counts) * np.log(len(points)) / 2)
