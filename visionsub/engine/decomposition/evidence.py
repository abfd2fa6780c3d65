"""Selecting the PCA rank by the Laplace approximation of its Bayesian evidence.

References
----------
Minka, "Automatic Choice of Dimensionality for PCA", NIPS, 2000.
"""

import numpy as np
from scipy.special import gammaln

from visionsub.arrays import FloatArray

MIN_RELATIVE_VARIANCE = 1e-28  # of the largest; smaller variances and gaps are rounding error


def select_rank_by_evidence(variances: FloatArray, sample_count: int) -> int:
    """Return the most probable rank below `len(variances)`, the full descending spectrum."""
    size = len(variances)
    if size < 2 or not variances[0]:
        return 1
    spectrum = np.maximum(variances / variances[0], MIN_RELATIVE_VARIANCE)
    if (exact_rank := int((spectrum > MIN_RELATIVE_VARIANCE).sum())) < size:
        return exact_rank
    ranks, logs = np.arange(1, size), np.log(spectrum)
    noise = np.cumsum(spectrum[::-1])[::-1][1:] / (size - ranks)
    halves = (size - ranks + 1) / 2
    log_prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    log_likelihood = -sample_count / 2 * (np.cumsum(logs)[:-1] + (size - ranks) * np.log(noise))
    angle_counts = size * ranks - ranks * (ranks + 1) / 2
    log_volume = (angle_counts + ranks) / 2 * np.log(2 * np.pi / sample_count)
    log_volume -= _compute_log_hessian_determinants(spectrum, noise) / 2
    return 1 + int(np.argmax(log_prior + log_likelihood + log_volume))


def _compute_log_hessian_determinants(spectrum: FloatArray, noise: FloatArray) -> FloatArray:
    """For each rank k, return Σ log (λᵢ − λⱼ)(1/λ̂ⱼ − 1/λ̂ᵢ) over i < k and j > i."""

    def sum_logs(values: FloatArray) -> float:
        return float(np.log(np.maximum(values, MIN_RELATIVE_VARIANCE)).sum())

    precisions, retained_terms, determinants = 1 / spectrum, 0.0, np.empty(len(noise))
    for last, variance in enumerate(noise):
        retained_terms += sum_logs(spectrum[last] - spectrum[last + 1 :])
        retained_terms += sum_logs(precisions[last] - precisions[:last])
        noise_terms = (len(noise) - last) * sum_logs(1 / variance - precisions[: last + 1])
        determinants[last] = retained_terms + noise_terms
    return determinants
