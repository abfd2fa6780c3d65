"""Recognizing two objects in one silhouette, by a neck between two parts that both look whole."""

import numpy as np

from visionsub.arrays import IntArray
from visionsub.motion.blobs import Blob

MIN_AREA_PX = 150  # a smaller silhouette has no reliable shape
MAX_NECK_RATIO = 0.6  # of the silhouette's thickness at the neck, to the lower maximum beside it
MIN_AREA_RATIO = 0.3  # of the smaller part to the larger
MIN_UPRIGHT_ASPECT = 1.7  # height over width, of a person; half an animal or a bicycle has less
MAX_PAIR_ASPECT = 2.0  # a narrower silhouette is one person with the legs apart
MIN_HEIGHT_RATIO = 0.6  # of the taller of two upright neighbors, that both have in common
COMPACT_ASPECTS = (0.4, 1.15)  # of a vehicle; a torso or a pair of legs is taller
MIN_COMPACT_FILL = 0.6  # of its bounding box


def split_silhouette(blob: Blob) -> tuple[Blob, Blob] | None:
    """Return the two parts that a cut separates, the larger first. One may hold several objects."""
    if blob.area < MIN_AREA_PX:
        return None
    is_wide = _compute_aspect(blob) < MAX_PAIR_ASPECT
    for column in _find_necks(blob.mask.sum(axis=0, dtype=np.int32)) if is_wide else ():
        left = Blob.from_mask(blob.mask[:, :column], blob.left, blob.top)
        right = Blob.from_mask(blob.mask[:, column:], blob.left + column, blob.top)
        if are_whole_neighbors(left, right) or (_is_upright(left) and _is_row_of_people(right)):
            return _sort_by_area(left, right)
    for row in _find_necks(blob.mask.sum(axis=1, dtype=np.int32))[::-1]:
        top = Blob.from_mask(blob.mask[:row], blob.left, blob.top)
        bottom = Blob.from_mask(blob.mask[row:], blob.left, blob.top + row)
        if _is_compact(bottom) and _have_similar_areas(top, bottom):  # the nearest of a queue
            return _sort_by_area(top, bottom)
    return None


def count_whole_objects(blob: Blob) -> int:
    """Return how many people or vehicles a silhouette appears to hold; 0 for a fragment."""
    if parts := split_silhouette(blob):
        return sum(max(count_whole_objects(part), 1) for part in parts)
    return int(blob.area >= MIN_AREA_PX and (_is_upright(blob) or _is_compact(blob)))


def are_whole_neighbors(first: Blob, second: Blob) -> bool:
    """Return whether two blobs look like two people side by side, or like two vehicles."""
    if not _have_similar_areas(first, second):
        return False
    if _is_compact(first) and _is_compact(second):
        return True
    common_height = min(first.bottom, second.bottom) - max(first.top, second.top)
    is_side_by_side = common_height > MIN_HEIGHT_RATIO * max(len(first.mask), len(second.mask))
    return is_side_by_side and _is_upright(first) and _is_upright(second)


def are_separate_vehicles(queue: Blob, other: Blob) -> bool:
    """Return whether `other` looks like a vehicle, and `queue` like several objects."""
    return other.area >= MIN_AREA_PX and _is_compact(other) and count_whole_objects(queue) > 1


def _find_necks(thickness: IntArray) -> list[int]:
    """Return the thinnest index of each stretch that is thin compared with both sides of it."""
    before, after = np.maximum.accumulate(thickness), np.maximum.accumulate(thickness[::-1])[::-1]
    is_thin = thickness < MAX_NECK_RATIO * np.minimum(before, after)
    stretches = np.flatnonzero(is_thin[1:] != is_thin[:-1]).reshape(-1, 2) + 1
    return [int(start + thickness[start:end].argmin()) for start, end in stretches]


def _is_row_of_people(blob: Blob) -> bool:
    parts = split_silhouette(blob)
    return parts is not None and _is_upright(parts[1])


def _have_similar_areas(first: Blob, second: Blob) -> bool:
    return min(first.area, second.area) > MIN_AREA_RATIO * max(first.area, second.area)


def _sort_by_area(first: Blob, second: Blob) -> tuple[Blob, Blob]:
    return (first, second) if first.area >= second.area else (second, first)


def _is_upright(blob: Blob) -> bool:
    return _compute_aspect(blob) > MIN_UPRIGHT_ASPECT


def _is_compact(blob: Blob) -> bool:
    is_wide = COMPACT_ASPECTS[0] < _compute_aspect(blob) < COMPACT_ASPECTS[1]
    return is_wide and blob.area > MIN_COMPACT_FILL * blob.mask.size


def _compute_aspect(blob: Blob) -> float:
    return float(blob.mask.shape[0] / blob.mask.shape[1])
