"""Recognition of an image that lies on its side, in which a horizontal axis poses as the vertical.

The geometry of a Manhattan frame is the same with any axis as up, so the test is statistical: a
logistic regression on two cues, fitted to street and indoor photos and their 90° rotations.
"""

from typing import NamedTuple

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.vanishing.lines import EPSILON, Lines
from visionsub.vanishing.scene_model import SceneModel

HORIZON_DISTANCE_COEFFICIENT = 9.5  # per diagonal: the lines of a scene gather near its horizon
SHARPNESS_COEFFICIENT = 1.7  # verticals are exactly parallel, whereas horizontals fan out
MIN_POSSIBLE_LOG_ODDS = 1.0  # exceeded by about 2% of upright photos, and nearly all rotated ones
MIN_PROBABLE_LOG_ODDS = 2.0  # by under 1% of upright photos
MAX_HORIZON_DISTANCE_DIAGONALS = 0.5
FULL_WEIGHT_DIAGONALS = 0.05
INLIER_MAX_SIGMAS, OUTLIER_MIN_SIGMAS, NEAR_MISS_MAX_RAD = 1.0, 2.0, 0.25
PSEUDOCOUNT = 2.0


class SidewaysVertical(NamedTuple):
    """A horizontal axis that may be the true vertical."""

    direction: FloatArray  # (3,) in camera coordinates
    is_probable: bool


def find_sideways_vertical(model: SceneModel, lines: Lines) -> SidewaysVertical | None:
    """Return the axis across the image, if it is more likely the vertical than the first axis."""
    index = 1 + int(np.abs(model.frame[1:, 0]).argmax())
    if not model.is_observed[index]:
        return None
    scores = _score_verticals(model, lines)
    log_odds = float(scores[index] - scores[0])
    if log_odds < MIN_POSSIBLE_LOG_ODDS:
        return None
    # A shifted principal point moves the horizon away from the lines of an upright image too.
    is_centered = not model.inverse_intrinsics[1, 2]
    return SidewaysVertical(model.frame[index], is_centered and log_odds > MIN_PROBABLE_LOG_ODDS)


def _score_verticals(model: SceneModel, lines: Lines) -> FloatArray:
    """Return the log probability that each axis is the vertical, up to a constant."""
    horizons = model.frame @ model.inverse_intrinsics
    distances = np.abs(horizons @ lines.midpoints) @ lines.lengths / lines.lengths.sum()
    distances /= np.hypot(horizons[:, 0], horizons[:, 1]) + EPSILON
    residuals = lines.residuals(model.points[:3])
    is_outlier = (residuals > OUTLIER_MIN_SIGMAS).all(axis=0)
    is_near_miss = is_outlier & (residuals * lines.angle_stds < NEAR_MISS_MAX_RAD)
    weights = np.minimum(lines.lengths / FULL_WEIGHT_DIAGONALS, 1)
    inlier_counts = (residuals < INLIER_MAX_SIGMAS) @ weights + PSEUDOCOUNT
    return np.asarray(
        SHARPNESS_COEFFICIENT * np.log(inlier_counts / (is_near_miss @ weights + PSEUDOCOUNT))
        - HORIZON_DISTANCE_COEFFICIENT * np.minimum(distances, MAX_HORIZON_DISTANCE_DIAGONALS)
    )
