"""A-contrario validation of vanishing points.

The significance of a point is −ln of the Chernoff bound on the probability that lines of uniformly
random orientation give it as many inliers. Waves, clouds and foreshortened ground violate that null
hypothesis, but share a direction only approximately. Sharpness, the ratio of inliers to near
misses, separates them from man-made lines.

References
----------
Almansa, Desolneux and Vamech, "Vanishing point detection without any a priori information", IEEE
TPAMI 25(4), 2003.
"""

import math

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.consensus import INLIER_SIGMAS, compute_tukey_weights
from visionsub.vanishing.lines import EPSILON, Lines, complete_basis
from visionsub.vanishing.scene_model import SceneModel

NULL_INLIER_RATE_PER_RAD = 2 * INLIER_SIGMAS / np.pi * 8 / 15  # the mean Tukey weight is 8/15
COLLINEAR_ANGLE_RAD = 0.004  # seen from a point, segments this close are parts of one line
FULL_WEIGHT_LENGTH_DIAGONALS = 0.06  # a shorter segment has proportionally less weight
LONG_LINE_DIAGONALS = 0.12  # natural scenes have few segments this long
LONG_LINE_WEIGHT_EXPONENT = 1.5  # a shorter one is weighted by this power of its length
MAX_TEXTURE_LENGTH_PX = 20  # shorter segments align by chance in any texture
MIN_SHORT_LINE_LOG_EVIDENCE = 25.0  # of the camera; above it they count, as on distant buildings
MAX_TESTED_LINES = 280  # the longest
MIN_LONG_LINE_SCORE = 4.0  # foliage, fur and open landscapes rarely exceed 3.5
MAX_CENTRAL_RADIUS_DIAGONALS = 0.3  # lines reach such a point from all sides, as no texture does
MIN_CENTRAL_SIGNIFICANCE = 8.0  # a road reaches 12; natural scenes stay below 4
MIN_VERTICAL_SIGNIFICANCE = 17.0  # a waterfall reaches 14; a distant house among trees has 21


def compute_significances(
    lines: Lines, points: FloatArray, memberships: FloatArray, available: FloatArray
) -> FloatArray:
    """Return the significance of each point's (m, n) `memberships`, among its `available` lines."""
    weights = np.minimum(lines.lengths / FULL_WEIGHT_LENGTH_DIAGONALS, 1)
    null_weights = NULL_INLIER_RATE_PER_RAD * lines.angle_stds * weights
    observed = _count_distinct_lines(lines, points, memberships * weights)
    expected = available @ null_weights
    # Dividing by the mean weight of a chance inlier converts the weighted sums to counts.
    mean_weights = (available @ (null_weights * weights) + EPSILON) / (expected + EPSILON)
    return _compute_chernoff_exponents(observed / mean_weights, expected / mean_weights)


def compute_exclusive_significances(lines: Lines, points: FloatArray) -> FloatArray:
    """Return each point's significance among the lines that are outliers of all stronger points."""
    inlier_weights = lines.compute_inlier_weights(points)
    support = inlier_weights @ lines.lengths
    available = (support > support[:, None]) @ inlier_weights == 0
    return compute_significances(lines, points, inlier_weights * available, available)


def is_scene_significant(model: SceneModel, lines: Lines, log_evidence: float) -> bool:
    """Return whether long lines, as in a room, or many verticals support the model."""
    longest = lines.take_first(MAX_TESTED_LINES)
    if _has_long_line_support(model, longest):
        return True
    if log_evidence > MIN_SHORT_LINE_LOG_EVIDENCE and _has_vertical_support(model, lines, 0):
        return True
    return _has_vertical_support(model, longest, MAX_TEXTURE_LENGTH_PX)


def _has_vertical_support(model: SceneModel, lines: Lines, min_length_px: float) -> bool:
    weights = (lines.lengths > min_length_px * lines.pixel_size).astype(float)
    return bool(_compute_local_significances(model, lines, weights)[0] > MIN_VERTICAL_SIGNIFICANCE)


def _has_long_line_support(model: SceneModel, lines: Lines) -> bool:
    """The score sums square roots, because several directions are stronger evidence than one."""
    weights = np.minimum(lines.lengths / LONG_LINE_DIAGONALS, 1) ** LONG_LINE_WEIGHT_EXPONENT
    significances = _compute_local_significances(model, lines, weights)
    if np.sqrt(np.sort(significances)[-3:]).sum() > MIN_LONG_LINE_SCORE:
        return True
    x, y, w = model.points.T
    is_central = model.is_horizontal & (np.hypot(x, y) < MAX_CENTRAL_RADIUS_DIAGONALS * np.abs(w))
    return bool((significances[is_central] > MIN_CENTRAL_SIGNIFICANCE).any())


def _compute_local_significances(
    model: SceneModel, lines: Lines, weights: FloatArray
) -> FloatArray:
    """Test each point against the larger of the uniform null rate and its rate of near misses."""
    memberships = model.compute_memberships(lines) * weights
    observed = _count_distinct_lines(lines, model.points, memberships)
    distinct_fraction = observed / (memberships.sum(axis=1) + EPSILON)
    uniform_expected = NULL_INLIER_RATE_PER_RAD * (lines.angle_stds @ weights) * distinct_fraction
    local_expected = _compute_near_miss_weights(model, lines) @ weights
    return _compute_chernoff_exponents(observed, np.maximum(local_expected, uniform_expected))


def _compute_near_miss_weights(model: SceneModel, lines: Lines) -> FloatArray:
    """Return (m, n) Tukey weights, averaged over the two bands adjacent to the inlier band."""
    return compute_tukey_weights(lines.residuals(model.points) - 2 * INLIER_SIGMAS) / 2


def _compute_chernoff_exponents(observed: FloatArray, expected: FloatArray) -> FloatArray:
    """Return −ln of the bound on P(X ≥ observed), for a Poisson X with the mean `expected`."""
    return np.array(
        [
            count * math.log(count / mean) - count + mean if count > mean > 0 else 0.0
            for count, mean in zip(observed, expected, strict=True)
        ]
    )


def _count_distinct_lines(lines: Lines, points: FloatArray, memberships: FloatArray) -> FloatArray:
    """Sum each point's memberships, counting collinear segments once."""
    rows, columns = np.nonzero(memberships)
    sines, cosines = ((axes @ lines.midpoints)[rows, columns] for axes in complete_basis(points))
    bins = (np.arctan2(sines, cosines) % np.pi / COLLINEAR_ANGLE_RAD).astype(np.intp)
    maxima = np.zeros((len(points), int(np.pi / COLLINEAR_ANGLE_RAD) + 1))
    np.maximum.at(maxima.ravel(), rows * maxima.shape[1] + bins, memberships[rows, columns])
    return np.asarray(maxima.sum(axis=1))
