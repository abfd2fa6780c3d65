"""Detection of one long, nearly horizontal edge, by a Hough transform of each edge polarity.

It is accurate at sea, but a ridge or a shore passes too, so it serves only for leveling on request.
"""

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray

WORKING_SIDE_PX = 512
BLUR_SIGMAS_PX = (2.5, 1.0)  # along x and y: waves average out along the horizon
MIN_GRADIENT_LEVELS = 0.5  # per pixel; a hazy horizon has little more
MIN_GRADIENT_RATIO = 2.0  # of the vertical to the horizontal component
BORDER_MARGIN_PX = 4  # excludes the frame of a scan
SLOPES = np.tan(np.radians(np.arange(-15, 15.01, 0.125)))
INLIER_DISTANCE_PX = 1.0
REFIT_COUNT = 3
MIN_WIDTH_FRACTION = 0.5  # that the inliers must cover


def detect_sea_horizon(gray: ImageArray) -> FloatArray | None:
    """Return the (2, 2) points of the horizon at the left and right border, or None."""
    width = gray.shape[1]
    lines = [_fit_line(points, width) for points in _find_edge_points(gray) if len(points)]
    inlier_count, slope, offset = max(lines, default=(0, 0.0, 0.0))
    if inlier_count < MIN_WIDTH_FRACTION * width:
        return None
    return np.array([(x, offset + slope * x) for x in (0, width - 1)])


def _find_edge_points(gray: ImageArray) -> list[FloatArray]:
    """Return the (n, 2) subpixel maxima of the vertical gradient, for each of its signs."""
    if min(gray.shape) <= 2 * BORDER_MARGIN_PX:
        return []
    sigma_x, sigma_y = BLUR_SIGMAS_PX
    dy, dx = np.gradient(cv2.GaussianBlur(gray.astype(np.float32), (0, 0), sigma_x, sigmaY=sigma_y))
    threshold = np.maximum(MIN_GRADIENT_RATIO * np.abs(dx), MIN_GRADIENT_LEVELS)
    threshold[:BORDER_MARGIN_PX] = threshold[-BORDER_MARGIN_PX:] = np.inf
    point_sets = []
    for gradient in (dy, -dy):
        above, below = np.roll(gradient, 1, axis=0), np.roll(gradient, -1, axis=0)
        y, x = np.nonzero((gradient > threshold) & (gradient > above) & (gradient >= below))
        rise, fall = (gradient - above)[y, x], (gradient - below)[y, x]
        point_sets.append(np.column_stack([x, y + (rise - fall) / (rise + fall) / 2]))
    return point_sets


def _fit_line(points: FloatArray, width: int) -> tuple[int, float, float]:
    """Return the inlier count, the slope and the offset of the line with the most votes."""
    x, y = points.T
    peaks = []
    for slope in SLOPES:
        counts = np.bincount((y - slope * x + width).astype(np.intp), minlength=2)
        votes = counts[:-1] + counts[1:]  # a window of two bins
        peaks.append((votes.max(), slope, votes.argmax() + 1.0 - width))
    _, slope, offset = max(peaks)
    for _ in range(REFIT_COUNT):
        is_inlier = np.abs(y - slope * x - offset) <= INLIER_DISTANCE_PX
        if len(np.unique(x[is_inlier])) < 2:
            break
        slope, offset = np.polyfit(x[is_inlier], y[is_inlier], 1)
    return int(is_inlier.sum()), float(slope), float(offset)
