"""A test for clusters: compare the cuts of a kNN graph with those of data that has no clusters.

In few dimensions, even the graph of noise has cheap cuts, so no absolute threshold applies.

References
----------
Tibshirani, Walther and Hastie, "Estimating the Number of Clusters in a Data Set via the Gap
Statistic", JRSS B, 2001.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from visionsub.arrays import FloatArray
from visionsub.engine.graph.spectral import compute_spectrum

MAX_TEST_POINTS = 1000
MAX_CLUSTER_COUNT = 10  # the cuts into 2 to this many clusters are compared
MIN_CUT_COST = 0.003  # mean Laplacian eigenvalue; smaller ones vary too much between samples
# Cut costs of the points over those of a null model.
MAX_CLUSTERED_RATIO = 0.7  # uniform noise has about 0.8 against a Gaussian
MIN_SKEWED_NOISE_RATIO = 0.25  # against a Gaussian; exponential noise has about 0.5


def has_clusters(
    points: FloatArray,
    build_affinities: Callable[[FloatArray], Iterable[csr_array]],
    rng: Generator,
) -> bool:
    """Return whether the points are easier to cut than a Gaussian and than independent features.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Shuffled points.
    build_affinities : callable
        Builds the graphs of a set of points. One graph with cheaper cuts suffices.
    rng : numpy.random.Generator

    Returns
    -------
    bool
    """

    def compute_cut_costs(rows: FloatArray) -> FloatArray:
        return np.array([_compute_cut_costs(affinity) for affinity in build_affinities(rows)])

    points = points[:MAX_TEST_POINTS].astype(np.float32)
    costs = compute_cut_costs(points)
    gaussian_ratio = (costs / compute_cut_costs(_sample_gaussian(points, rng))).min()
    # The second model retains multimodal features, so it decides only the ambiguous cases.
    if not MIN_SKEWED_NOISE_RATIO < gaussian_ratio < MAX_CLUSTERED_RATIO:
        return bool(gaussian_ratio < MAX_CLUSTERED_RATIO)
    independent_ratio = (costs / compute_cut_costs(rng.permuted(points, axis=0))).min()
    return bool(independent_ratio < MAX_CLUSTERED_RATIO)


def _sample_gaussian(points: FloatArray, rng: Generator) -> FloatArray:
    """Sample as many points from the Gaussian with the mean and the covariance of `points`."""
    mean, count = points.mean(axis=0), len(points)
    weights = rng.standard_normal((count, count), np.float32) / count**0.5
    return np.asarray(mean + weights @ (points - mean))


def _compute_cut_costs(affinity: csr_array) -> FloatArray:
    """Compute the relaxed normalized cut per cluster, for 2, 3, ... clusters."""
    values = compute_spectrum(affinity, min(MAX_CLUSTER_COUNT, affinity.shape[0]))[0]
    costs = np.cumsum(1 - values[1:]) / np.arange(1, len(values))
    return np.asarray(costs + MIN_CUT_COST)
