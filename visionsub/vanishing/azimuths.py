"""Hough voting for the horizontal directions of cameras whose vertical is given.

References
----------
Zhai, Workman and Jacobs, "Detecting vanishing points using global image context in a non-Manhattan
world", CVPR 2016.
"""

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.vanishing.hypotheses import OBLIQUE_COUNT, make_projections
from visionsub.vanishing.lines import EPSILON, Lines, complete_basis

BIN_COUNT = 180  # in 180°
VOTE_WIDTH_SIGMAS = 2.0  # a line votes for all azimuths within this residual
SECOND_AXIS_WEIGHT = 0.8  # below 1, so that the stronger axis is first, and exactly on its peak
OBLIQUE_WEIGHT = 0.7  # a free azimuth collects more votes by chance


def vote_for_azimuths(
    lines: Lines, up_vectors: FloatArray, intrinsics: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each camera's `Hypotheses.frames` and `azimuths`, and the length of its inliers."""
    first, second = complete_basis(up_vectors)
    points = np.stack([up_vectors, first, second]).swapaxes(0, 1) @ make_projections(intrinsics)
    points = points.swapaxes(0, 1).astype(np.float32)
    offsets = points @ lines.lifted_coefficients.astype(np.float32)
    distances = points @ lines.lifted_bisectors.astype(np.float32)
    tolerances = distances * (VOTE_WIDTH_SIGMAS * lines.angle_stds).astype(np.float32)
    weights = (np.abs(offsets[0]) > np.abs(tolerances[0])) * lines.lengths
    first_bins, last_bins = _compute_vote_intervals(offsets[1:], tolerances[1:])
    is_wrapped = first_bins > last_bins

    row_starts = (BIN_COUNT + 1) * np.arange(len(weights))[:, None]
    intervals = (row_starts + first_bins).ravel(), (row_starts + 1 + last_bins).ravel()

    def remove_inliers(weights: FloatArray, peaks: IntArray) -> FloatArray:
        peaks = peaks.astype(np.int16)
        return weights * ((peaks < first_bins) ^ (peaks > last_bins) ^ is_wrapped)

    votes = _accumulate_votes(*intervals, weights)
    pair_votes = votes + SECOND_AXIS_WEIGHT * np.roll(votes, BIN_COUNT // 2, axis=1)
    peaks = [pair_votes.argmax(axis=1, keepdims=True)]
    weights = remove_inliers(weights, peaks[0])
    weights = remove_inliers(weights, (peaks[0] + BIN_COUNT // 2) % BIN_COUNT)
    axis_outliers = weights.sum(axis=1)
    for _ in range(OBLIQUE_COUNT):
        peaks.append(_accumulate_votes(*intervals, weights).argmax(axis=1, keepdims=True))
        weights = remove_inliers(weights, peaks[-1])
    angles = (np.hstack(peaks) + 0.5) * (np.pi / BIN_COUNT)
    cos, sin = np.cos(angles[:, :1]), np.sin(angles[:, :1])
    frames = np.stack([up_vectors, cos * first + sin * second, cos * second - sin * first], axis=1)
    oblique_support = axis_outliers - weights.sum(axis=1)
    support = lines.lengths.sum() - axis_outliers + OBLIQUE_WEIGHT * oblique_support
    return frames, angles[:, 1:] - angles[:, :1], support


def _compute_vote_intervals(
    offsets: FloatArray, tolerances: FloatArray
) -> tuple[IntArray, IntArray]:
    """Return the (h, n) first and last bins of the azimuths where |offset| < |tolerance|."""
    low, high = (_compute_bins(*bounds) for bounds in (offsets - tolerances, offsets + tolerances))
    is_ascending = offsets[0] * tolerances[1] > offsets[1] * tolerances[0]
    return np.where(is_ascending, low, high), np.where(is_ascending, high, low)


def _compute_bins(first_offsets: FloatArray, second_offsets: FloatArray) -> IntArray:
    """Return the bin of the azimuth at which a combination of the two axes has no offset."""
    angles = np.arctan(second_offsets / (first_offsets + EPSILON))
    return np.asarray((angles / np.pi + 0.5) * (BIN_COUNT - 1e-3), np.int16)


def _accumulate_votes(starts: IntArray, stops: IntArray, weights: FloatArray) -> FloatArray:
    """Return (h, BIN_COUNT) votes up to a constant, smoothed so that plateaus have a peak."""
    row_count, flat_weights = len(weights), weights.ravel()
    size = (BIN_COUNT + 1) * row_count
    differences = np.bincount(starts, flat_weights, size) - np.bincount(stops, flat_weights, size)
    votes = differences.reshape(row_count, -1)[:, :-1].cumsum(axis=1)
    wrapped = np.concatenate([votes[:, -1:], votes, votes[:, :1]], axis=1)
    return np.asarray(2 * votes + wrapped[:, :-2] + wrapped[:, 2:])
