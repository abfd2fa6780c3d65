"""Hough voting for the Manhattan frame: the three orthogonal directions of a man-made scene.

References
----------
Coughlan and Yuille, "Manhattan world: compass direction from a single image by Bayesian inference",
ICCV 1999.
"""

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import normalize_rows
from visionsub.vanishing.lines import Lines, complete_basis, compute_cross_product
from visionsub.vanishing.priors import CameraPrior

ANGLE_BIN_COUNT = 90  # in 90°
NEIGHBOR_BIN_WEIGHT = 0.7
PENALTY_PER_SQUARED_SIGMA = 0.03  # an unlikely focal length needs slightly more support
MIN_PRIOR_WEIGHT = 0.8


def find_manhattan_frames(
    lines: Lines, axes: FloatArray, prior: CameraPrior, count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the best frames that include one of the (m, 3) points `axes`, and their focal lengths.

    Given one axis and a focal length, only the rotation about that axis is free, and each outlier
    of the axis votes for one angle. The rows of a frame are its directions, the vertical first.
    """
    focals = prior.focal_grid
    scales = np.column_stack([focals, focals, np.ones_like(focals)])  # the diagonals of K
    inlier_weights = lines.compute_inlier_weights(axes)
    frames, votes = _vote_for_rotations(
        lines, axes[:, None] / scales, scales, (inlier_weights == 0) * lines.lengths
    )
    z_scores = np.log(focals / prior.focal) / prior.log_focal_std
    prior_weights = np.maximum(1 - PENALTY_PER_SQUARED_SIGMA * z_scores**2, MIN_PRIOR_WEIGHT)
    scores = (votes + (inlier_weights @ lines.lengths)[:, None]) * prior_weights
    axis_indices, focal_indices = np.divmod(np.argsort(-scores, axis=None)[:count], len(focals))
    frames = frames[axis_indices, focal_indices]
    vertical_indices = np.abs(frames @ prior.up_vector).argmax(axis=1, keepdims=True)
    order = (vertical_indices + np.arange(3)) % 3
    return frames[np.arange(len(frames))[:, None], order], focals[focal_indices]


def _vote_for_rotations(
    lines: Lines, directions: FloatArray, scales: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the best (3, 3) frame and its votes, for each of (n_axes, n_focals, 3) directions."""
    first = normalize_rows(directions)
    second, third = complete_basis(first)
    coefficients = lines.coefficients.astype(np.float32)
    sines, cosines = (
        (axis * scales).astype(np.float32) @ coefficients for axis in (-second, third)
    )
    votes = _accumulate_hough_votes(np.arctan2(sines, cosines) * (2 / np.pi), weights)
    angles = (votes.argmax(axis=-1, keepdims=True) + 0.5) * (np.pi / 2 / ANGLE_BIN_COUNT)
    rotated = np.cos(angles) * second + np.sin(angles) * third
    frames = np.stack([first, rotated, compute_cross_product(first, rotated)], axis=-2)
    return frames, votes.max(axis=-1)


def _accumulate_hough_votes(angles: FloatArray, weights: FloatArray) -> FloatArray:
    """Bin (n_axes, n_focals, n) angles, in units of 90°, with (n_axes, n) weights."""
    axis_count, focal_count, _ = angles.shape
    histogram_count = axis_count * focal_count
    bins = ((angles - np.floor(angles)) * (ANGLE_BIN_COUNT - 1e-3)).astype(np.intp)
    bins += ANGLE_BIN_COUNT * np.arange(histogram_count).reshape(axis_count, focal_count, 1)
    votes = np.bincount(
        bins.ravel(), weights.repeat(focal_count, 0).ravel(), histogram_count * ANGLE_BIN_COUNT
    ).reshape(axis_count, focal_count, ANGLE_BIN_COUNT)
    wrapped = np.concatenate([votes[..., -1:], votes, votes[..., :1]], axis=-1)
    return votes + NEIGHBOR_BIN_WEIGHT * (wrapped[..., :-2] + wrapped[..., 2:])
