"""Rank selection for probabilistic PCA by minimum description length (MDL).

It also has the fast, approximate eigensolvers that supply the spectra inside EM. Throughout,
`variances` is a descending spectrum, and `sample_count` is the effective number of points, minus
one if they were centered.

References
----------
Tipping and Bishop, "Probabilistic Principal Component Analysis", JRSS B, 1999.
Halko, Martinsson and Tropp, "Finding Structure with Randomness", SIAM Review, 2011.
"""

import numpy as np
import scipy.linalg
from numpy.random import Generator

from visionsub.arrays import FloatArray

MIN_NOISE_VARIANCE = 1e-12  # for unit-scale data; exact and float32 points count as noise-free
MAX_DIMENSIONS_PER_POINT = 0.6  # above it, too few degrees of freedom remain to estimate the noise
# A dimension above that ratio is still accepted if it is small, ends at a sharp eigengap, and
# leaves enough residual degrees of freedom.
MAX_UNDERSAMPLED_DIMENSION = 15
MIN_RESIDUAL_DEGREES_OF_FREEDOM = 25
POWER_ITERATIONS = 2
SHARP_EIGENGAP_RATIO = 20.0  # of consecutive variances; it separates the signal from the noise
MAX_NOISE_ANISOTROPY = 8.0  # largest noise variance over the median one


def compute_principal_axes(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the eigendecomposition of RᵀR from the smaller Gram matrix of R = `rows`.

    It is several times faster than an SVD, but does not resolve eigenvalues below the rounding
    error of the largest.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)

    Returns
    -------
    eigenvalues : ndarray of shape (min(n_samples, n_features),)
        In descending order.
    axes : ndarray of shape (n_features, min(n_samples, n_features))
    """
    is_wide = rows.shape[1] > len(rows)
    gram = rows @ rows.T if is_wide else rows.T @ rows
    eigenvalues, axes = scipy.linalg.eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
    eigenvalues, axes = np.maximum(eigenvalues[::-1], 0), axes[:, ::-1]
    if is_wide:
        is_resolved = eigenvalues > eigenvalues[0] * np.finfo(rows.dtype).eps
        axes = rows.T @ axes / np.sqrt(np.where(is_resolved, eigenvalues, np.inf))
    return eigenvalues, np.ascontiguousarray(axes)


def estimate_leading_axes(rows: FloatArray, axis_count: int, rng: Generator) -> FloatArray:
    """Approximate the leading principal axes by randomized subspace iteration.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
    axis_count : int
        Maximum number of axes. Axes with numerically zero variance are dropped.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray of shape (n_features, n_axes)
    """
    basis = np.eye(rows.shape[1], min(axis_count, rows.shape[1]))
    if rows.shape[1] > axis_count:
        basis = rng.standard_normal(basis.shape)
        for _ in range(POWER_ITERATIONS):
            basis = np.linalg.qr(rows.T @ (rows @ basis)).Q
    eigenvalues, axes = compute_principal_axes(rows @ basis)
    return np.asarray(basis @ axes[:, eigenvalues > MIN_NOISE_VARIANCE * eigenvalues[0]])


def select_dimension(
    variances: FloatArray, sample_count: float, ambient_dimension: int, *, min_dimension: int
) -> int:
    """Select the subspace dimension with the minimum description length under probabilistic PCA.

    Parameters
    ----------
    variances : ndarray of shape (n_axes,)
        Eigenvalues of the sample covariance, descending.
    sample_count : float
        Effective number of points.
    ambient_dimension, min_dimension : int
        Number of features, and the lowest dimension to consider.

    Returns
    -------
    int
    """
    noise = estimate_noise_variances(variances, sample_count, ambient_dimension)
    if len(noise) <= min_dimension:
        return min_dimension
    signal = variances[: len(noise) - 1]
    signal_to_noise = np.maximum(signal / noise[:, None], 1)  # (candidate dimensions, axes)
    codimensions = ambient_dimension - np.arange(len(noise))[:, None]
    axis_costs = sample_count / 2 * np.log(signal_to_noise)
    axis_costs += codimensions * compute_axis_cost(signal_to_noise, sample_count, ambient_dimension)
    covariance_costs = compute_covariance_costs(signal, sample_count, ambient_dimension)
    lengths = _sum_below_diagonal(axis_costs) + covariance_costs
    lengths += sample_count * ambient_dimension / 2 * np.log(noise)

    max_well_sampled = max(min_dimension, int(MAX_DIMENSIONS_PER_POINT * sample_count))
    undersampled = np.arange(max_well_sampled + 1, len(noise))
    lacks_eigengap = variances[undersampled - 1] < SHARP_EIGENGAP_RATIO * variances[undersampled]
    lengths[undersampled[lacks_eigengap]] = np.inf
    dimension = min_dimension + int(lengths[min_dimension:].argmin())
    return _truncate_at_eigengap(variances[: int(sample_count) + 1], dimension)


def estimate_noise_variances(
    variances: FloatArray, sample_count: float, ambient_dimension: int
) -> FloatArray:
    """Estimate the noise variance per coordinate for each candidate dimension 0, 1, ...

    A subspace of dimension d interpolates d points, so the estimate is corrected for that bias.
    """
    dimensions = np.arange(min(len(variances), max(1, int(sample_count))))
    is_well_sampled = dimensions <= MAX_DIMENSIONS_PER_POINT * max(sample_count, 0)
    degrees_of_freedom = (sample_count - dimensions) * (ambient_dimension - dimensions)
    is_estimable = degrees_of_freedom >= MIN_RESIDUAL_DEGREES_OF_FREEDOM
    is_small = dimensions <= MAX_UNDERSAMPLED_DIMENSION
    dimensions = dimensions[is_well_sampled | (is_estimable & is_small)]
    residual_variances = np.cumsum(variances[::-1])[::-1][dimensions]
    bias_correction = max(sample_count, 1) / np.maximum(sample_count - dimensions, 1)
    noise = residual_variances / (ambient_dimension - dimensions) * bias_correction
    return np.asarray(np.maximum(noise, MIN_NOISE_VARIANCE))


def compute_axis_cost(
    signal_to_noise: FloatArray, sample_count: float, ambient_dimension: int
) -> FloatArray:
    """Compute the nats that encode one coordinate of an axis to its statistical precision.

    Unlike BIC's ½ log n, the cost grows as the noise falls, so interpolating a few points exactly
    does not shorten the description.
    """
    return np.asarray((1 + np.log1p(sample_count * signal_to_noise / ambient_dimension)) / 2)


def compute_covariance_costs(
    variances: FloatArray, sample_count: float, ambient_dimension: int
) -> FloatArray:
    """Compute the nats that encode the in-subspace covariance for dimensions 0 to n_axes."""
    floored = np.maximum(variances, MIN_NOISE_VARIANCE)
    pair_costs = compute_axis_cost(floored / floored[:, None], sample_count, ambient_dimension)
    return np.append(0, np.cumsum(_sum_below_diagonal(pair_costs) + np.log1p(sample_count) / 2))


def is_isotropic(variances: FloatArray) -> bool:
    """Return whether the descending `variances` are flat enough to be noise."""
    return bool(variances[0] < MAX_NOISE_ANISOTROPY * variances[len(variances) // 2])


def _truncate_at_eigengap(variances: FloatArray, dimension: int) -> int:
    """Real noise is anisotropic, and with many points MDL counts its strongest axes as signal."""
    floored = np.maximum(variances[: dimension + 1], MIN_NOISE_VARIANCE)
    gaps = 1 + np.flatnonzero(floored[:-1] > SHARP_EIGENGAP_RATIO * floored[1:])
    if len(gaps) and gaps[-1] < dimension and is_isotropic(variances[gaps[-1] :]):
        return int(gaps[-1])
    return dimension


def _sum_below_diagonal(matrix: FloatArray) -> FloatArray:
    """Equal to `np.tril(matrix, -1).sum(axis=1)`, whose overhead is significant inside EM."""
    row_count, column_count = matrix.shape
    is_below_diagonal = np.arange(column_count) < np.arange(row_count)[:, None]
    return np.asarray(matrix.sum(axis=1, where=is_below_diagonal))
