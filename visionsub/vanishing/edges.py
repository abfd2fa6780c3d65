"""Subpixel edge detection and edge linking.

Edge points are the gradient maxima that survive non-maximum suppression (NMS) along the dominant
image axis, refined by parabolic interpolation. List ranking by pointer jumping orders the chains.

References
----------
Devernay, "A non-maxima suppression method for edge detection with sub-pixel accuracy", INRIA
research report 2724, 1995.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from visionsub.arrays import BoolArray, FloatArray, ImageArray, IntArray

SOBEL_GAIN = 48  # response of the 5 × 5 kernel to a step of one gray level
MIN_EDGE_CONTRAST_LEVELS = 14  # weaker edges are mostly noise and JPEG block artifacts
FULL_CONTRAST_LEVELS = 200  # the threshold is scaled down for an image with a smaller range
BORDER_MARGIN_PX = 3  # the kernel extends past the border here, and scans have a dark border
MIN_LINK_COSINE = 0.87  # the gradients of neighbors differ by less than 30°, except at a corner
MIN_CHAIN_POINTS = 10  # a shorter chain has no reliable direction
POINTER_JUMP_ROUNDS = 11  # cover 2,048 points, more than a smooth edge has at the working size
DENSE_POINTER_JUMP_ROUNDS = 4  # after these, it is faster to select the unfinished points


@dataclass(frozen=True, eq=False)
class EdgeChains:
    """Ordered chains of edge points, concatenated."""

    x: FloatArray
    y: FloatArray
    start_indices: IntArray  # of each chain's first point

    @cached_property
    def point_counts(self) -> IntArray:
        return np.asarray(np.append(self.start_indices[1:], len(self.x)) - self.start_indices)


def detect_edge_chains(gray: ImageArray) -> EdgeChains:
    """Detect the edge points of a grayscale image, and link them into chains."""
    indices, x, y, dx, dy = _detect_edge_points(gray)
    order, start_indices = _order_chains(_link_edge_points(indices, dx, dy, gray.shape))
    return EdgeChains(x.take(order), y.take(order), start_indices)


def _detect_edge_points(
    gray: ImageArray,
) -> tuple[IntArray, FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the flat pixel indices, the subpixel x and y, and the gradients dx and dy.

    The image-sized arrays are released on return, so linking reuses their memory pages.
    """
    dx, dy, magnitude, is_x_dominant = _compute_gradients(gray)
    is_edge = _suppress_non_maxima(magnitude, is_x_dominant, _compute_edge_threshold(gray))
    indices = np.flatnonzero(is_edge)
    x, y = _interpolate_peaks(indices, is_x_dominant.take(indices), magnitude)
    return indices, x, y, dx.take(indices).astype(np.float32), dy.take(indices).astype(np.float32)


def _compute_gradients(gray: ImageArray) -> tuple[IntArray, IntArray, IntArray, BoolArray]:
    """Return dx, dy, the maximum norm of the gradient, and where |dx| ≥ |dy|."""
    dx, dy, abs_dx, abs_dy = np.empty((4, *gray.shape), np.int16)  # one allocation is faster
    cv2.Sobel(gray, cv2.CV_16S, 1, 0, dx, ksize=5)
    cv2.Sobel(gray, cv2.CV_16S, 0, 1, dy, ksize=5)
    is_x_dominant = np.abs(dx, out=abs_dx) >= np.abs(dy, out=abs_dy)
    return dx, dy, np.maximum(abs_dx, abs_dy, out=abs_dx), is_x_dominant


def _compute_edge_threshold(gray: ImageArray) -> int:
    relative_contrast = min(1, float(np.ptp(gray[::4, ::4])) / FULL_CONTRAST_LEVELS)
    return round(SOBEL_GAIN * max(2, MIN_EDGE_CONTRAST_LEVELS * relative_contrast))


def _suppress_non_maxima(
    magnitude: IntArray, is_x_dominant: BoolArray, threshold: int
) -> BoolArray:
    """Return the mask of maxima along each gradient's dominant axis, which is one pixel thick."""
    width, values = magnitude.shape[1], magnitude.ravel()
    is_edge = magnitude > threshold
    rises_in_x, rises_in_y = values[1:] > values[:-1], values[width:] > values[:-width]
    interior = slice(width, -width)
    is_x_peak = rises_in_x[width - 1 : -width] > rises_in_x[width : 1 - width or None]
    is_y_peak = rises_in_y[:-width] > rises_in_y[width:]
    is_x_dominant = is_x_dominant.ravel()[interior]
    is_edge.ravel()[interior] &= (is_x_peak & is_x_dominant) | (is_y_peak > is_x_dominant)
    margin = BORDER_MARGIN_PX
    is_edge[:margin] = is_edge[-margin:] = is_edge[:, :margin] = is_edge[:, -margin:] = False
    return is_edge


def _interpolate_peaks(
    indices: IntArray, is_x_dominant: BoolArray, magnitude: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return x and y of the vertex of the parabola through each peak and its two neighbors."""
    width = magnitude.shape[1]
    stride = width - is_x_dominant * (width - 1)
    before, peak, after = (
        magnitude.take(neighbors).astype(np.float32)
        for neighbors in (indices - stride, indices, indices + stride)
    )
    offset = (after - before) / (2 * (2 * peak - before - after))
    row = indices // width
    x, y = (indices - row * width).astype(np.float32), row.astype(np.float32)
    return x + offset * is_x_dominant, y + offset * ~is_x_dominant


def _link_edge_points(
    indices: IntArray, dx: FloatArray, dy: FloatArray, shape: tuple[int, ...]
) -> IntArray:
    """Return each point's successor, with the bright side on the left; itself at a chain's end."""
    point_at_pixel = np.full(shape[0] * shape[1], -1, np.int32)
    point_at_pixel[indices] = np.arange(len(indices))
    # Arithmetic in int32 halves the memory traffic.
    x_step = 1 - 2 * (dy > 0).astype(np.int32)
    y_step = shape[1] * (2 * (dx > 0).astype(np.int32) - 1)
    minor_step = y_step + (np.abs(dx) >= np.abs(dy)) * (x_step - y_step)
    next_pixels = indices + (x_step + y_step - minor_step)
    successors = np.maximum(
        point_at_pixel.take(next_pixels), point_at_pixel.take(next_pixels + minor_step)
    ).astype(np.intp)
    unlinked = np.flatnonzero(successors < 0)
    successors[unlinked] = point_at_pixel.take(next_pixels[unlinked] - minor_step[unlinked])
    norm = np.sqrt(dx * dx + dy * dy)
    dx, dy = dx / norm, dy / norm
    cosines = dx * dx.take(successors) + dy * dy.take(successors)
    return _remove_merging_links(successors, (successors >= 0) & (cosines > MIN_LINK_COSINE))


def _remove_merging_links(successors: IntArray, is_linked: BoolArray) -> IntArray:
    """Of two points with the same successor, one keeps the link and the other ends its chain."""
    indices = np.arange(len(successors))
    predecessors = np.empty(len(successors) + 1, np.intp)
    predecessors[(successors + 1) * is_linked] = indices
    is_kept = is_linked & (predecessors.take(successors + 1) == indices)
    return np.asarray(indices + is_kept * (successors - indices))


def _order_chains(successors: IntArray) -> tuple[IntArray, IntArray]:
    """Return the points of the long chains in order, and the index at which each chain starts.

    Each round doubles the span of every pointer, until it reaches the end of its chain and the
    rank is the distance from that end. Closed loops have no end and are dropped.
    """
    is_end = successors == np.arange(len(successors))
    pointers, ranks = successors, (~is_end).astype(np.intp)
    for _ in range(DENSE_POINTER_JUMP_ROUNDS):
        ranks += ranks.take(pointers)
        pointers = pointers.take(pointers)
    active = np.flatnonzero(~is_end.take(pointers))
    for _ in range(POINTER_JUMP_ROUNDS - DENSE_POINTER_JUMP_ROUNDS):
        targets = pointers.take(active)
        ranks[active] += ranks.take(targets)
        pointers[active] = next_targets = pointers.take(targets)
        active = active.compress(~is_end.take(next_targets))
    point_counts = np.bincount(pointers, minlength=len(pointers))
    point_counts *= is_end & (point_counts >= MIN_CHAIN_POINTS)
    start_indices = np.cumsum(point_counts) - point_counts
    kept = np.flatnonzero(point_counts.take(pointers) > 0)
    order = np.empty_like(kept)
    order[start_indices.take(pointers.take(kept)) + ranks.take(kept)] = kept
    return order, start_indices[point_counts > 0]
