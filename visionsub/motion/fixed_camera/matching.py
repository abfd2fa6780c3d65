"""Matching the predicted boxes of tracklets with the boxes of blobs.

A box is left, top, right and bottom. An object's size is the geometric mean of its two sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.motion.blobs import Blob
from visionsub.motion.evidence import compute_color_distance, compute_color_histograms
from visionsub.motion.fixed_camera.splitting import are_separate_vehicles
from visionsub.motion.fixed_camera.tracklet import Tracklet

UNMATCHED = -1
POSITION_STD, MAX_POSITION_STD = 0.25, 1.5  # of a prediction, in object sizes
SHARED_POSITION_STD = 0.6  # of an object that has shared its blob
SPEED_STD, INITIAL_SPEED_STD = 1.0, 4.0  # in object sizes per second
LOG_SIZE_STD = 0.4  # plus a quarter of the position's
MAX_COST = 7.0  # of a match: the sum of the squared normalized differences
MAX_CONTESTED_COST = 3.0  # if the tracklet could also be inside another blob
MAX_OVERLAP_STD = 0.9  # a less certain prediction says nothing about the blobs that it overlaps
MIN_COVERAGE = 0.45  # of the smaller of a predicted box and a blob's box, by the other
FRAGMENT_MARGIN = 0.15  # of a predicted box's width and height, in which its fragments lie
MAX_FRAGMENT_GAP = 0.3  # from a fragment to the main blob, over the object's longer side
MAX_AMBIGUOUS_COST = 4.0  # above the best match of a tracklet or blob, which color can outweigh
COLOR_STD = 0.25  # of the Hellinger distance between two views of one object


@dataclass(frozen=True, eq=False)
class _BoxPairs:
    """Arrays of shape (n_tracklets, n_blobs)."""

    costs: FloatArray  # infinite if the two cannot match
    coverages: FloatArray  # the fraction of the predicted box that is in the blob's
    insides: FloatArray  # the fraction of the blob's box in the predicted one plus its margin


def match_blobs(
    tracklets: Sequence[Tracklet], blobs: Sequence[Blob], planes: ImageArray, time: float
) -> tuple[list[tuple[list[Tracklet], Blob]], list[Blob]]:
    """Match one to one, then let tracklets share blobs, then attach the remaining fragments.

    Returns
    -------
    groups : list of (list of Tracklet, Blob)
        The tracklets that are in one blob, and that blob with its fragments.
    new_blobs : list of Blob
        Those that belong to no tracklet.
    """
    if not (tracklets and blobs):
        return [], list(blobs)
    pairs = _compare_boxes(tracklets, blobs, time)
    _add_color_costs(pairs.costs, tracklets, blobs, planes)
    main_blobs = _match_greedily(pairs.costs)
    overlaps = pairs.coverages * (np.maximum(pairs.coverages, pairs.insides) > MIN_COVERAGE)
    groups: dict[int, tuple[list[Tracklet], list[Blob]]] = {}
    for row, tracklet in enumerate(tracklets):
        if main_blobs[row] == UNMATCHED and overlaps[row].any():
            main_blobs[row] = int(overlaps[row].argmax())
        if (column := main_blobs[row]) != UNMATCHED:
            groups.setdefault(column, ([], [blobs[column]]))[0].append(tracklet)
    new_blobs: list[Blob] = []
    for column in sorted(set(range(len(blobs))) - groups.keys()):
        row = int(pairs.insides[:, column].argmax())
        is_inside = pairs.insides[row, column] > MIN_COVERAGE and main_blobs[row] != UNMATCHED
        bounds, main_bounds = (blobs[index].bounds.tolist() for index in (column, main_blobs[row]))
        is_fragment = (
            is_inside
            and compute_gap(bounds, main_bounds) < MAX_FRAGMENT_GAP * tracklets[row].length
        )
        # The box of a queue contains vehicles that are no fragments of it.
        is_fragment = is_fragment and not are_separate_vehicles(
            blobs[main_blobs[row]], blobs[column]
        )
        (groups[main_blobs[row]][1] if is_fragment else new_blobs).append(blobs[column])
    return [(group, Blob.from_union(parts)) for group, parts in groups.values()], new_blobs


def compute_coverages(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return (n_first, n_second): the fraction of each `first` box inside each `second` box."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(
        first[:, None, :2], second[:, :2]
    )
    fractions = np.maximum(sides, 0) / (first[:, None, 2:] - first[:, None, :2])
    return np.asarray(fractions[..., 0] * fractions[..., 1])


def compute_gap(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the larger of two boxes' horizontal and vertical gaps; negative if they overlap."""
    return max(
        first[0] - second[2], second[0] - first[2], first[1] - second[3], second[1] - first[3]
    )


def _compare_boxes(tracklets: Sequence[Tracklet], blobs: Sequence[Blob], time: float) -> _BoxPairs:
    predicted = np.array([tracklet.predict_bounds(time) for tracklet in tracklets])
    boxes = np.array([blob.bounds for blob in blobs])
    stds = np.array([[_compute_position_std(tracklet, time)] for tracklet in tracklets])
    margins = FRAGMENT_MARGIN * (predicted[:, 2:] - predicted[:, :2])
    coverages = compute_coverages(predicted, boxes) * (stds < MAX_OVERLAP_STD)
    insides = compute_coverages(boxes, predicted + np.hstack([-margins, margins])).T
    costs = _compute_costs(predicted, stds, boxes)
    is_contested = coverages.max(axis=1, keepdims=True) > np.maximum(coverages, MIN_COVERAGE)
    costs[costs > np.where(is_contested, MAX_CONTESTED_COST, MAX_COST)] = np.inf
    return _BoxPairs(costs, coverages, insides * (stds < MAX_OVERLAP_STD))


def _compute_position_std(tracklet: Tracklet, time: float) -> float:
    std = SHARED_POSITION_STD if tracklet.is_shared else POSITION_STD
    speed_std = SPEED_STD if tracklet.step_count else INITIAL_SPEED_STD
    return min(std + speed_std * (time - tracklet.time), MAX_POSITION_STD)


def _compute_costs(predicted: FloatArray, stds: FloatArray, boxes: FloatArray) -> FloatArray:
    sides, blob_sides = (bounds[:, 2:] - bounds[:, :2] for bounds in (predicted, boxes))
    shifts = boxes - predicted[:, None]
    offsets, log_ratios = (
        (shifts[..., :2] + shifts[..., 2:]) / 2,
        np.log(blob_sides / sides[:, None]),
    )
    squared_sizes = np.sqrt(sides[:, :1] * sides[:, 1:] * blob_sides[:, 0] * blob_sides[:, 1])
    position_costs = np.vecdot(offsets, offsets) / (squared_sizes * stds**2)
    size_costs = np.vecdot(log_ratios, log_ratios) / (LOG_SIZE_STD + stds / 4) ** 2
    return np.asarray(position_costs + size_costs)


def _add_color_costs(
    costs: FloatArray, tracklets: Sequence[Tracklet], blobs: Sequence[Blob], planes: ImageArray
) -> None:
    """Compare colors only where the boxes leave a choice, as histograms are slow."""
    best_costs = np.maximum(costs.min(axis=0), costs.min(axis=1, keepdims=True))
    costs[costs > best_costs + MAX_AMBIGUOUS_COST] = np.inf
    is_candidate = np.isfinite(costs)
    is_ambiguous = is_candidate & (is_candidate.sum(axis=0) + is_candidate.sum(axis=1)[:, None] > 2)
    for column in np.flatnonzero(is_ambiguous.any(axis=0)).tolist():
        histograms = compute_color_histograms(blobs[column], planes)
        for row in np.flatnonzero(is_ambiguous[:, column]).tolist():
            known = tracklets[row].histograms
            distance = 2 * COLOR_STD if known is None else compute_color_distance(known, histograms)
            costs[row, column] += (distance / COLOR_STD) ** 2


def _match_greedily(costs: FloatArray) -> list[int]:
    matches = [UNMATCHED] * len(costs)
    rows, columns = np.nonzero(np.isfinite(costs))
    order = np.argsort(costs[rows, columns])
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if matches[row] == UNMATCHED and column not in matches:
            matches[row] = column
    return matches
