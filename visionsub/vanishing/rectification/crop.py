"""The crop of a warped image, by a coarse-to-fine search over its top and bottom row."""

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.vanishing.rectification.subject import WALL_QUANTILES, Subject, compute_quantiles

COARSE_ROW_COUNT = 120  # candidate positions for the top and the bottom of the crop
FINE_ROW_COUNT = 33  # around each of the two best
COVERAGE_BIN_COUNT = 400  # along each axis of the subject's summed-area table
COVERAGE_EXPONENT = 3  # losing a tenth of the subject's lines costs 27% of the area
HEIGHT_QUANTILES = (0.003, 0.997)  # of the subject's y: its top and bottom
HEIGHT_LOSS_COSTS = (5.0, 2.0)  # in log area, per subject height cut off at the top and the bottom
WALL_HEIGHT_LOSS_COSTS = (30.0, 30.0)  # a shorter piece of wall is better than a strip of it
MAX_HEIGHT_COST = 1.8  # in log area: a subject that fills the frame must not become a sliver
HEIGHT_MARGIN_PX = 1.0
WALL_MARGIN_FRACTION = 0.25  # of the wall's width, on each side
WHOLE_SILHOUETTE_GAIN = 1.1  # keeping the subject's corners is worth a tenth of the area
HORIZONTAL_POSITIONS = (0.5, 0.25, 0.75, 0.0, 1.0)  # of a crop that is narrower than its rows allow
OFF_CENTER_PENALTY = 1e-3  # only breaks ties
MIN_COVERAGE = 1e-3  # ranks by area where no crop shows the subject
ROW_TOLERANCE_PX = 1e-7


def find_best_crop(
    outline: FloatArray, depth_row: FloatArray, subject: Subject, aspect_ratio: float | None
) -> FloatArray:
    """Find the rectangle inside `outline` that covers most of the source and of the subject.

    Parameters
    ----------
    outline : ndarray of shape (n, 2)
        The warped border of the source, which need not be convex.
    depth_row : ndarray of shape (3,)
        The last row of the homography from the warped image to the source.
    subject : Subject
        In the warped image.
    aspect_ratio : float or None
        The required width over height.

    Returns
    -------
    ndarray of shape (2, 2)
        The top left and the bottom right corner.
    """
    low, high = outline[:, 1].min(), outline[:, 1].max()

    def search_rows(rows: FloatArray) -> FloatArray:
        boxes = _enumerate_bands(outline, rows)
        if subject.is_wall:
            boxes = _trim_sides(boxes, subject)
        if aspect_ratio is not None:
            boxes = _fit_aspect_ratio(boxes, aspect_ratio)
        scores = _compute_source_areas(boxes, depth_row)
        if len(subject.points):
            scores *= _score_subject(boxes, subject)
        scores *= 1 - OFF_CENTER_PENALTY * np.abs(boxes[1] + boxes[3] - low - high) / (high - low)
        return np.asarray(boxes[:, scores.argmax()].reshape(2, 2))

    coarse_rows, step = np.linspace(low, high, COARSE_ROW_COUNT, retstep=True)
    top_and_bottom = search_rows(coarse_rows)[:, 1:]
    return search_rows((top_and_bottom + np.linspace(-step, step, FINE_ROW_COUNT)).ravel())


def _score_subject(boxes: FloatArray, subject: Subject) -> FloatArray:
    """Return the factor for how much of the subject's lines, height and corners each box shows."""
    left, top, right, bottom = boxes
    limits = compute_quantiles(subject.points[:, 1], subject.weights, HEIGHT_QUANTILES)
    limits += (-HEIGHT_MARGIN_PX, HEIGHT_MARGIN_PX)
    height_losses = np.maximum([top - limits[0], limits[1] - bottom], 0) / np.ptp(limits)
    costs = np.dot(WALL_HEIGHT_LOSS_COSTS if subject.is_wall else HEIGHT_LOSS_COSTS, height_losses)
    scores = _compute_coverages(boxes, subject) ** COVERAGE_EXPONENT * np.exp(
        -np.minimum(costs, MAX_HEIGHT_COST)
    )
    if len(subject.corners):
        (min_x, min_y), (max_x, max_y) = subject.corners.min(axis=0), subject.corners.max(axis=0)
        is_whole = (left <= min_x) & (top <= min_y) & (right >= max_x) & (bottom >= max_y)
        scores[is_whole] *= WHOLE_SILHOUETTE_GAIN
    return np.asarray(scores)


def _enumerate_bands(outline: FloatArray, rows: FloatArray) -> FloatArray:
    """Return the widest rectangle between each pair of rows, as (4, n) left, top, right, bottom."""
    low, high = outline[:, 1].min() + ROW_TOLERANCE_PX, outline[:, 1].max() - ROW_TOLERANCE_PX
    rows = np.unique(np.append(rows, outline[:, 1]).clip(low, high))  # a side bends at a vertex
    starts, ends = _intersect_scanlines(outline, rows)
    is_below = rows >= rows[:, None]
    left = np.maximum.accumulate(np.where(is_below, starts, -np.inf), axis=1)
    right = np.minimum.accumulate(np.where(is_below, ends, np.inf), axis=1)
    top, bottom = np.nonzero((rows > rows[:, None]) & (right > left))
    return np.array([left[top, bottom], rows[top], right[top, bottom], rows[bottom]])


def _intersect_scanlines(polygon: FloatArray, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the x at which the longest interval of each row inside a polygon starts and ends."""
    (x, y), (next_x, next_y) = polygon.T, np.roll(polygon, -1, axis=0).T
    is_crossing = (y <= rows[:, None]) != (next_y <= rows[:, None])
    with np.errstate(divide="ignore", invalid="ignore"):  # a horizontal edge crosses no row
        columns = x + (rows[:, None] - y) * (next_x - x) / (next_y - y)
    crossings = np.sort(np.where(is_crossing, columns, np.nan), axis=1)
    starts, ends = crossings[:, :-1:2], crossings[:, 1::2]
    longest = np.arange(len(rows)), np.nanargmax(ends - starts, axis=1)
    return starts[longest], ends[longest]


def _trim_sides(bands: FloatArray, subject: Subject) -> FloatArray:
    """Exclude what lies far beside a wall: the warp magnifies it, and it is not in the plane."""
    low, high = compute_quantiles(subject.points[:, 0], subject.weights, WALL_QUANTILES)
    margin = WALL_MARGIN_FRACTION * (high - low)
    trimmed = bands.copy()
    trimmed[::2] = bands[::2].clip(low - margin, high + margin)
    is_nonempty = trimmed[2] > trimmed[0]
    return np.asarray(trimmed[:, is_nonempty]) if is_nonempty.any() else bands


def _fit_aspect_ratio(bands: FloatArray, aspect_ratio: float) -> FloatArray:
    """Return the largest rectangles of `aspect_ratio` in the bands, at several x."""
    left, top, right, bottom = bands
    width = np.minimum(right - left, aspect_ratio * (bottom - top))
    inset = (bottom - top - width / aspect_ratio) / 2
    lefts = [left + position * (right - left - width) for position in HORIZONTAL_POSITIONS]
    return np.hstack([[x, top + inset, x + width, bottom - inset] for x in lefts])


def _compute_source_areas(boxes: FloatArray, depth_row: FloatArray) -> FloatArray:
    """Return the area in the source, up to a factor, of each rectangle.

    With w = `depth_row` · (x, y, 1), it is the rectangle's own area, times w at its center, over
    the product of w at its corners.
    """
    left, top, right, bottom = boxes
    a, b, c = depth_row
    w = [a * x + b * y + c for x in (left, right) for y in (top, bottom)]
    areas = (right - left) * (bottom - top) * (w[0] + w[3]) / np.prod(w, axis=0)
    return np.asarray((areas / areas.max()).round(9))  # equal areas must tie exactly


def _compute_coverages(boxes: FloatArray, subject: Subject) -> FloatArray:
    """Return the weighted fraction of the subject in each rectangle, from a summed-area table."""
    low, high = subject.points.min(axis=0) - 1, subject.points.max(axis=0) + 1
    x, y = subject.points.T
    histogram, _, _ = np.histogram2d(
        x, y, COVERAGE_BIN_COUNT, np.transpose([low, high]), weights=subject.weights
    )
    table = np.pad(histogram.cumsum(axis=0).cumsum(axis=1), (1, 0)) / subject.weights.sum()
    fractions = (boxes - np.tile(low, 2)[:, None]) / np.tile(high - low, 2)[:, None]
    bins = fractions.clip(0, 1) * COVERAGE_BIN_COUNT
    (left, top), (right, bottom) = np.ceil(bins[:2]).astype(np.intp), bins[2:].astype(np.intp)
    coverages = table[right, bottom] - table[left, bottom] - table[right, top] + table[left, top]
    return np.asarray(np.maximum(coverages, MIN_COVERAGE))
