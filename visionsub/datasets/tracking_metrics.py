"""MOTA and IDF1 of boxes with identities.

References
----------
K. Bernardin and R. Stiefelhagen, "Evaluating multiple object tracking performance: the CLEAR MOT
metrics", EURASIP Journal on Image and Video Processing, 2008.

E. Ristani et al., "Performance measures and a data set for multi-target, multi-camera tracking",
ECCV Workshops 2016.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from visionsub.arrays import FloatArray
from visionsub.motion.frames import Box

MIN_IOU = 0.5
CONTINUITY_BONUS = 1000  # outweighs any IoU, so that a correspondence lasts while it is valid


class TrackingScores(NamedTuple):
    """One minus the rate of misses, false boxes and identity switches; and the identity F1."""

    mota: float
    idf1: float


def compute_tracking_scores(
    frames: Iterable[tuple[Mapping[int, Box], Mapping[int, Box]]],
) -> TrackingScores:
    """Score the (predicted, true) boxes by identity of consecutive frames."""
    last_matches: dict[int, int] = {}
    pair_counts = Counter[tuple[int, int]]()
    true_count = predicted_count = error_count = 0
    for predicted, truth in frames:
        true_ids, ids = list(truth), list(predicted)
        ious = compute_box_ious(truth.values(), predicted.values())
        is_valid = ious >= MIN_IOU
        pair_counts.update((true_ids[row], ids[column]) for row, column in np.argwhere(is_valid))
        is_continued = np.equal.outer([last_matches.get(i, -1) for i in true_ids], ids)
        weights = is_valid * (ious + CONTINUITY_BONUS * is_continued)
        error_count += len(truth) + len(predicted)
        for row, column in zip(*linear_sum_assignment(weights, maximize=True), strict=True):
            if is_valid[row, column]:
                is_switch = last_matches.get(true_ids[row], ids[column]) != ids[column]
                error_count += is_switch - 2
                last_matches[true_ids[row]] = ids[column]
        true_count, predicted_count = true_count + len(truth), predicted_count + len(predicted)
    idf1 = 2 * _count_identity_matches(pair_counts) / (true_count + predicted_count)
    return TrackingScores(1 - error_count / true_count, idf1)


def compute_box_ious(first: Iterable[Box], second: Iterable[Box]) -> FloatArray:
    """Return the (n_first, n_second) intersections over union of (x, y, width, height) boxes."""
    a, b = np.reshape([*first], (-1, 1, 4)).astype(float), np.reshape([*second], (1, -1, 4))
    low, high = (
        np.maximum(a[..., :2], b[..., :2]),
        np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]),
    )
    common = np.maximum(high - low, 0).prod(axis=2)
    return np.asarray(common / (a[..., 2:].prod(axis=2) + b[..., 2:].prod(axis=2) - common))


def _count_identity_matches(pair_counts: Mapping[tuple[int, int], int]) -> float:
    counts = np.zeros(np.max([(0, 0), *pair_counts], axis=0) + 1)
    for pair, count in pair_counts.items():
        counts[pair] = count
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum())
