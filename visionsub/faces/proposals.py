"""Face proposals: the local maxima of linear HOG filters over a scale pyramid."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.least_squares import AffineMap
from visionsub.faces.geometry import ImagePyramid, Poses, suppress_non_maxima
from visionsub.faces.orientations import (
    CELL_PX,
    CHANNEL_COUNT,
    FIRST_CELL_CENTER_PX,
    compute_hog_features,
)

FILTER_SIDE_CELLS = 8  # a filter spans the face's box
FILTER_SIDE_PX = FILTER_SIDE_CELLS * CELL_PX
FILTER_VIEWS = ((0, 0), (-1, 0), (1, 0), (0, -0.35), (0, 0.35))  # sign of the yaw, roll in rad
SCALE_STEP = 2 ** (1 / 3)
PADDING_PX = 12  # around each level, so that a face truncated by the image border is found
BAND_HEIGHT_PX = 256  # rows scanned at once, which bounds the memory
MIN_RESPONSE = 0.2  # a logit at equal priors, like all responses
STRONG_RESPONSE = 2.8  # rare in clutter, so such proposals are exempt from the budget below
BASE_WEAK_PROPOSAL_COUNT = 10
WEAK_PROPOSALS_PER_PIXEL = 1 / 6000  # of the finest level
MAX_PEAK_COUNT = 10_000  # bounds the time for any image
NMS_RADIUS_WIDTHS = 0.25  # closer proposals would be aligned to the same face
_FILTER_ROTATIONS = np.exp(1j * np.array(FILTER_VIEWS)[:, 1])


def propose_faces(pyramid: ImagePyramid, filters: AffineMap, min_size: float) -> Poses:
    """Return coarse poses of faces at least `min_size` pixels wide, by descending response."""
    peaks = [
        _find_peaks(band, filters, origin, step)
        for band, origin, step in _iterate_bands(pyramid, min_size)
    ]
    if not peaks:
        return np.empty((0, 2), complex)
    poses, responses = map(np.concatenate, zip(*peaks, strict=True))
    order = np.argsort(-responses)[:MAX_PEAK_COUNT]
    strong_poses = poses[order[responses[order] > STRONG_RESPONSE]]
    strong_count = len(suppress_non_maxima(strong_poses, NMS_RADIUS_WIDTHS))
    pixel_count = np.prod(pyramid.shape) * (FILTER_SIDE_PX / min_size) ** 2
    weak_count = int(BASE_WEAK_PROPOSAL_COUNT + WEAK_PROPOSALS_PER_PIXEL * pixel_count)
    kept = suppress_non_maxima(poses[order], NMS_RADIUS_WIDTHS, strong_count + weak_count)
    return poses[order[kept]]


def _iterate_bands(
    pyramid: ImagePyramid, min_size: float
) -> Iterator[tuple[ImageArray, complex, float]]:
    """Yield overlapping bands of every level, with their origin and pixel size in the image."""
    step = min_size / FILTER_SIDE_PX
    while step * (FILTER_SIDE_PX - PADDING_PX / 2) <= min(pyramid.shape):
        height, width = (
            CELL_PX * round((side / step + 2 * PADDING_PX) / CELL_PX) for side in pyramid.shape
        )
        for top in range(0, height - FILTER_SIDE_PX, BAND_HEIGHT_PX):
            band = np.empty((min(BAND_HEIGHT_PX + FILTER_SIDE_PX, height - top), width), np.uint8)
            origin = step * complex(-PADDING_PX, top - PADDING_PX)
            pyramid.resample_into(origin, step, band)
            yield band, origin, step
        step *= SCALE_STEP


def _find_peaks(
    band: ImageArray, filters: AffineMap, origin: complex, step: float
) -> tuple[Poses, FloatArray]:
    responses = _correlate_filters(compute_hog_features(band[None])[0], filters)
    best = responses.max(axis=0)
    local_maxima = cv2.dilate(best, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero((best >= local_maxima) & (best > MIN_RESPONSE))
    offset = FIRST_CELL_CENTER_PX + CELL_PX * (FILTER_SIDE_CELLS - 1) / 2
    centers = origin + step * (CELL_PX * (columns + 1j * rows) + complex(offset, offset))
    sides = step * FILTER_SIDE_PX * _FILTER_ROTATIONS[responses[:, rows, columns].argmax(axis=0)]
    return np.column_stack([centers, sides]), best[rows, columns]


def _correlate_filters(features: FloatArray, filters: AffineMap) -> FloatArray:
    """Return (filters, rows, columns) responses: one matrix product, then shifted sums."""
    column_count, strip_size = features.shape[2], CHANNEL_COUNT * FILTER_SIDE_CELLS
    strips = sliding_window_view(features, FILTER_SIDE_CELLS, axis=1).transpose(0, 3, 1, 2)
    terms = filters.matrix.reshape(strip_size, -1).T @ strips.reshape(strip_size, -1)
    terms = terms.reshape(FILTER_SIDE_CELLS, len(FILTER_VIEWS), -1, column_count)
    width = column_count - FILTER_SIDE_CELLS + 1
    responses = sum(term[..., shift : shift + width] for shift, term in enumerate(terms))
    return np.asarray(responses + filters.offset[:, None, None])
