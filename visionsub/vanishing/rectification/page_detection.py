"""Detection of a page: the quadrilateral of long lines whose sides best follow color edges."""

from itertools import combinations

import cv2
import numpy as np

from visionsub.arrays import BoolArray, FloatArray, ImageArray, IntArray
from visionsub.engine.subspace import normalize_rows
from visionsub.media.image_ops import get_image_size, rescale_points, shrink_image
from visionsub.vanishing.homography import compute_corner_sines, intersect_sides

SEARCH_SIDE_PX = 480
MEDIAN_KERNEL_PX = 7  # erases text and the texture of a desk at that size
CHROMA_GAIN = 4  # white paper on light wood differs by a few levels of chroma only
MAX_LINE_COUNT = 24  # the longest distinct ones
MIN_SEGMENT_LENGTH_PX = 20
DUPLICATE_DISTANCE_PX = 2.0  # of both endpoints from a longer line
STEP_RADIUS_PX = 3  # colors are compared at this distance on both sides of a line
MIN_STEP_LEVELS = 6.0
MIN_STEP_RATIO = 2.0  # of the color step across a line to that along it
MIN_OPPOSITE_COSINE = 0.7  # opposite sides differ by less than 45°
MIN_CORNER_SINE = 0.6  # corners are between 37° and 143°
MAX_OVERHANG_FRACTION = 0.05  # of the image side, for a corner outside the image
MIN_AREA_FRACTION = 0.05
MIN_SIDE_SUPPORT = 0.6  # a hand or glare may hide the rest
UNSUPPORTED_PENALTY = 3.0  # per pixel, relative to the gain of a supported one
REFINEMENT_SAMPLE_COUNT = 60  # along each side
REFINEMENT_STEP_PX = 0.25


def detect_page(pixels: ImageArray) -> FloatArray | None:
    """Return the (4, 2) corners of the page in an RGB image, clockwise from the top left."""
    reduced = cv2.medianBlur(shrink_image(pixels, SEARCH_SIDE_PX), MEDIAN_KERNEL_PX)
    image = np.asarray(reduced, np.uint8)
    if min(image.shape[:2]) < MIN_SEGMENT_LENGTH_PX:
        return None
    lines = _detect_lines(image)
    side_indices, corners = _enumerate_quadrilaterals(lines, image)
    if not len(corners):
        return None
    lengths, supports = _measure_sides(image, lines, side_indices, corners)
    scores = (supports - UNSUPPORTED_PENALTY * (lengths - supports)).sum(axis=1)
    scores[(supports < MIN_SIDE_SUPPORT * lengths).any(axis=1)] = 0
    if scores.max() <= 0:
        return None
    best = rescale_points(corners[scores.argmax()], get_image_size(image), get_image_size(pixels))
    radius = STEP_RADIUS_PX * pixels.shape[1] / image.shape[1]
    return _order_corners(_refine_corners(pixels, best, radius))


def _detect_lines(image: ImageArray) -> FloatArray:
    """Return the longest (n, 4) segments of luma and chroma that lie on distinct lines."""
    luma, _, chroma = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
    amplified = cv2.addWeighted(
        chroma, CHROMA_GAIN, chroma, 0, 128 - CHROMA_GAIN * float(chroma.mean())
    )
    detector = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE, scale=0.5, quant=1.0)
    results = [detector.detect(channel)[0] for channel in (luma, amplified)]
    found = [result.reshape(-1, 4) for result in results if result is not None]
    segments = np.vstack([np.empty((0, 4)), *found])
    lengths = np.hypot(*(segments[:, 2:] - segments[:, :2]).T)
    segments = segments[np.argsort(-lengths)[: (lengths >= MIN_SEGMENT_LENGTH_PX).sum()]]
    lines: list[FloatArray] = []
    while len(segments) and len(lines) < MAX_LINE_COUNT:
        lines.append(line := segments[0])
        normal = _get_normals(normalize_rows(line[2:] - line[:2]))
        distances = np.abs((segments.reshape(-1, 2, 2) - line[:2]) @ normal).max(axis=1)
        segments = segments[distances > DUPLICATE_DISTANCE_PX]
    return np.reshape(lines, (-1, 4))


def _enumerate_quadrilaterals(lines: FloatArray, image: ImageArray) -> tuple[IntArray, FloatArray]:
    """Return the (n, 4) line indices and the (n, 4, 2) corners of the plausible pages."""
    directions = normalize_rows(lines[:, 2:] - lines[:, :2])
    pairs = np.array(list(combinations(range(len(lines)), 2)), np.intp).reshape(-1, 2)
    cosines = np.vecdot(directions[pairs[:, 0]], directions[pairs[:, 1]])
    pairs = pairs[np.abs(cosines) > MIN_OPPOSITE_COSINE]
    first, second = np.triu_indices(len(pairs), 1)
    side_indices = np.stack([pairs[first], pairs[second]], axis=2).reshape(-1, 4)
    corners = intersect_sides(lines[side_indices])
    size = np.array(get_image_size(image))
    with np.errstate(invalid="ignore"):  # two sides on one line have no corner
        is_inside = (np.abs(corners / size - 0.5) < 0.5 + MAX_OVERHANG_FRACTION).all(axis=(1, 2))
        sines = compute_corner_sines(corners)
        diagonals = corners[:, 2:] - corners[:, :2]
        areas = np.abs(np.vecdot(_get_normals(diagonals[:, 0]), diagonals[:, 1])) / 2
    is_convex = (sines.min(axis=1) > MIN_CORNER_SINE) | (sines.max(axis=1) < -MIN_CORNER_SINE)
    is_plausible = is_inside & is_convex & (areas > MIN_AREA_FRACTION * size.prod())
    return side_indices[is_plausible], corners[is_plausible]


def _measure_sides(
    image: ImageArray, lines: FloatArray, side_indices: IntArray, corners: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the (n, 4) length of each side, and the length of its part on an edge."""
    origins, directions = lines[:, :2], normalize_rows(lines[:, 2:] - lines[:, :2])
    radius = 2 * SEARCH_SIDE_PX  # exceeds the distance from any origin to any corner
    points = origins[:, None] + np.arange(-radius, radius)[:, None] * directions[:, None]
    cumulative_support = _find_edge_samples(image, points, directions[:, None]).cumsum(axis=1)
    start, end = (
        np.vecdot(vertices - origins[side_indices], directions[side_indices]).astype(int) + radius
        for vertices in (corners, np.roll(corners, -1, axis=1))
    )
    supports = cumulative_support[side_indices, end] - cumulative_support[side_indices, start]
    return np.abs(end - start).astype(float), np.abs(supports).astype(float)


def _find_edge_samples(image: ImageArray, points: FloatArray, directions: FloatArray) -> BoolArray:
    across, along = (
        np.linalg.norm(
            _sample_image(image, points + step) - _sample_image(image, points - step), axis=-1
        )
        for step in (STEP_RADIUS_PX * _get_normals(directions), STEP_RADIUS_PX * directions)
    )
    is_inside = ((points >= 0) & (points < get_image_size(image))).all(axis=-1)
    return np.asarray(is_inside & (across > np.maximum(MIN_STEP_LEVELS, MIN_STEP_RATIO * along)))


def _refine_corners(pixels: ImageArray, corners: FloatArray, radius: float) -> FloatArray:
    """Fit each side to the strongest color gradients within `radius` of it."""
    image = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1.0)
    fractions = np.linspace(0.03, 0.97, REFINEMENT_SAMPLE_COUNT)[:, None]
    offsets = np.arange(-radius, radius, REFINEMENT_STEP_PX)
    sides = []
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        normal = _get_normals(normalize_rows(end - start))
        points = (start + fractions * (end - start))[:, None] + offsets[:, None] * normal
        steps = _sample_image(image, points + normal) - _sample_image(image, points - normal)
        peaks = points[np.arange(len(points)), np.linalg.norm(steps, axis=-1).argmax(axis=1)]
        dx, dy, x, y = cv2.fitLine(peaks.astype(np.float32), cv2.DIST_L1, 0, 0.01, 0.01).ravel()
        sides.append([x, y, x + radius * dx, y + radius * dy])
    return intersect_sides(np.array(sides, np.float64))


def _order_corners(corners: FloatArray) -> FloatArray:
    """Order clockwise, starting with the side that needs the least rotation to become the top."""
    if compute_corner_sines(corners)[0] < 0:
        corners = corners[::-1]
    directions = normalize_rows(np.roll(corners, -1, axis=0) - corners)
    alignments = sum(
        np.roll(directions, -index, axis=0) @ axis
        for index, axis in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)])
    )
    return np.roll(corners, -int(np.argmax(alignments)), axis=0)


def _sample_image(image: cv2.typing.MatLike, points: FloatArray) -> FloatArray:
    x, y = np.moveaxis(points, -1, 0).astype(np.float32, order="C")
    colors = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return colors.astype(np.float64)


def _get_normals(directions: FloatArray) -> FloatArray:
    return np.asarray(directions[..., ::-1] * (-1, 1))
