"""Candidate segmentations from independent sets of hypotheses, and the choice among them.

Greedy merging handles parallax and partial tracks, but cannot undo one wrong merge. A direct
spectral partition varies little with the hypotheses, but may cut a deep background in two. The
failures of the two differ, so their agreement ends the search.
"""

from statistics import median_high

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.graph.agglomerative import merge_clusters
from visionsub.engine.graph.spectral import assign_labels_by_qr, compute_spectrum
from visionsub.motion.frames import OUTLIER
from visionsub.motion.rigid.assignment import MultibodyModel, reject_outliers
from visionsub.motion.rigid.merge_cost import RigidMergeCriterion
from visionsub.motion.rigid.preference import compute_track_affinity
from visionsub.motion.rigid.reconstruction import TrackSpans, select_span_frames

MAX_HYPOTHESIS_SETS = 3  # an odd number, so that the median motion count is a majority's
MIN_AGREEMENT_IOU = 0.9  # of every group with its counterpart, between equivalent segmentations
MIN_MEAN_SUBCLUSTER_TRACKS = 20  # so that a subcluster can be fitted
INITIAL_SUBCLUSTER_COUNT = 9
MIN_MERGE_COUNT = 3  # with fewer merges, some subcluster may contain two motions


def select_model(
    xy: FloatArray, frame_pairs: IntArray, n_motions: int | None, rng: Generator
) -> tuple[MultibodyModel, FloatArray]:
    """Draw sets of hypotheses until two candidates agree on the one with the lowest energy.

    Returns
    -------
    model : MultibodyModel
        Of the (n_tracks, n_frames, 2) positions `xy`, which have unit std.
    affinity : ndarray of shape (n_tracks, n_tracks)
        The sum over the sets of hypotheses.
    """
    candidates: list[MultibodyModel] = []
    motion_counts: list[int] = []
    total_affinity = np.zeros((len(xy), len(xy)), np.float32)
    for _ in range(MAX_HYPOTHESIS_SETS):
        affinity = compute_track_affinity(xy, frame_pairs, rng)
        total_affinity += affinity
        merged, direct = _propose_groups(xy, affinity, n_motions)
        model = MultibodyModel(xy, merged).reassign_and_refit(affinity)
        candidates.append(model)
        if model.body_count not in motion_counts:  # else it would repeat an earlier direct one
            is_identical = _compute_min_iou(model.labels, direct) == 1
            candidates.append(
                model if is_identical else MultibodyModel(xy, direct).reassign_and_refit(affinity)
            )
        motion_counts.append(model.body_count)
        best = _find_best(candidates, n_motions or median_high(motion_counts), total_affinity)
        ious = [_compute_min_iou(best.labels, other.labels) for other in candidates]
        if sum(iou > MIN_AGREEMENT_IOU for iou in ious) > 1:
            break
    return best, total_affinity


def _propose_groups(
    xy: FloatArray, affinity: FloatArray, n_motions: int | None
) -> tuple[IntArray, IntArray]:
    """Return the merged subclusters, and a direct spectral partition into as many groups."""
    spans = TrackSpans.from_tracks(xy, select_span_frames(xy))
    max_count = max(len(xy) // MIN_MEAN_SUBCLUSTER_TRACKS, n_motions or 2)
    count = max(INITIAL_SUBCLUSTER_COUNT, 2 * (n_motions or 0))
    while True:
        eigenvectors = compute_spectrum(affinity, min(count, max_count))[1]
        subclusters = reject_outliers(xy, spans, assign_labels_by_qr(eigenvectors))
        criterion = RigidMergeCriterion(xy, spans, subclusters)
        groups = merge_clusters(affinity, subclusters, criterion, n_motions)
        if n_motions or count >= max_count or groups.max() + MIN_MERGE_COUNT < count:
            return groups, assign_labels_by_qr(eigenvectors[:, : n_motions or groups.max() + 1])
        count *= 2


def _find_best(
    candidates: list[MultibodyModel], body_count: int, affinity: FloatArray
) -> MultibodyModel:
    """Return the lowest energy among the candidates that are closest to `body_count` bodies."""
    return min(
        candidates,
        key=lambda model: (abs(model.body_count - body_count), model.compute_energy(affinity)),
    )


def _compute_min_iou(first: IntArray, second: IntArray) -> float:
    """Return the lowest IoU of a group in `first` with its best match, ignoring outliers."""
    is_inlier = (first != OUTLIER) & (second != OUTLIER)
    overlaps = np.zeros((first.max(initial=0) + 1, second.max(initial=0) + 1))
    np.add.at(overlaps, (first[is_inlier], second[is_inlier]), 1)
    unions = overlaps.sum(axis=0) + overlaps.sum(axis=1, keepdims=True) - overlaps
    return float((overlaps / np.maximum(unions, 1)).max(axis=1).min())
