"""Line segment detection: edge chains, Douglas-Peucker splitting and total least-squares fits.

References
----------
Douglas and Peucker, "Algorithms for the reduction of the number of points required to represent a
digitized line or its caricature", The Canadian Cartographer 10(2), 1973.
"""

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.vanishing.edges import (
    BORDER_MARGIN_PX,
    MIN_CHAIN_POINTS,
    EdgeChains,
    detect_edge_chains,
)

MAX_CHORD_DISTANCE_PX = 0.7  # of the points of a straight chain
SPLIT_ROUNDS = 4  # a chain that is not straight after these is a curve
TRIMMED_END_POINTS = 2  # excluded from the fit at both ends, where a blurred corner bends the edge


def detect_segments(gray: ImageArray) -> FloatArray:
    """Return the (n, 4) line segments x1, y1, x2, y2 of a grayscale image."""
    if min(gray.shape) <= 2 * BORDER_MARGIN_PX:
        return np.empty((0, 4))
    chains = detect_edge_chains(gray)
    if not len(chains.start_indices):
        return np.empty((0, 4))
    return _fit_segments(_split_chains(chains))


def _split_chains(chains: EdgeChains) -> EdgeChains:
    """Split all curved chains at once, each at the point that is farthest from its chord."""
    x, y = chains.x, chains.y
    for _ in range(SPLIT_ROUNDS):
        first, counts = chains.start_indices, chains.point_counts
        last = first + counts - 1
        dx, dy = x[last] - x[first], y[last] - y[first]
        offset = dx * y[first] - dy * x[first]
        areas = np.abs(dx.repeat(counts) * y - dy.repeat(counts) * x - offset.repeat(counts))
        max_areas = np.maximum.reduceat(areas, first)
        is_curved = max_areas > MAX_CHORD_DISTANCE_PX * np.hypot(dx, dy)
        split_areas = np.where(is_curved & (counts > MIN_CHAIN_POINTS), max_areas, -1)
        split_indices = np.flatnonzero(areas == split_areas.repeat(counts))
        chains = EdgeChains(x, y, np.sort(np.concatenate([first, split_indices])))
    return chains


def _fit_segments(chains: EdgeChains) -> FloatArray:
    """Project the first and last point of each long, straight chain onto its principal axis."""
    x, y = chains.x.astype(float), chains.y.astype(float)
    is_long = chains.point_counts >= MIN_CHAIN_POINTS
    first, counts = chains.start_indices[is_long], chains.point_counts[is_long]
    last = first + counts - 1
    bounds = np.column_stack([first + TRIMMED_END_POINTS, last + 1 - TRIMMED_END_POINTS]).ravel()
    mean_x, mean_y, xx, xy, yy = (
        np.add.reduceat(moment, bounds)[::2] / (counts - 2 * TRIMMED_END_POINTS)
        for moment in (x, y, x * x, x * y, y * y)
    )
    xx, xy, yy = xx - mean_x * mean_x, xy - mean_x * mean_y, yy - mean_y * mean_y
    angle = np.arctan2(2 * xy, xx - yy) / 2
    residual_variance = (xx + yy - np.hypot(2 * xy, xx - yy)) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    start, end = ((x[index] - mean_x) * cos + (y[index] - mean_y) * sin for index in (first, last))
    segments = np.column_stack(
        [mean_x + start * cos, mean_y + start * sin, mean_x + end * cos, mean_y + end * sin]
    )
    return segments[residual_variance < (MAX_CHORD_DISTANCE_PX / 2) ** 2]
