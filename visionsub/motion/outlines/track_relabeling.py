"""Correcting track labels with the masks, and giving each track a final id with one label."""

from dataclasses import replace

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.motion.frames import OUTLIER, SegmentedFrame
from visionsub.motion.outlines.masks import ObjectMask

SCORE_DECAY = 0.8  # per frame, of a track's running score of being inside its object's mask
MIN_INSIDE_FRACTION = 0.5  # of an object's tracks, for its mask to be considered reliable


class TrackRelabeler:
    """Renumber tracks from 0, splitting a track in two where its label changes.

    A corner just outside an object moves with the occluding edge, but stays outside the mask, so it
    becomes an outlier. An outlier inside a mask, such as a track on a fast limb, joins that object.
    """

    def __init__(self) -> None:
        self._input_ids: IntArray = np.empty(0, int)
        self._output_ids: IntArray = np.empty(0, int)
        self._labels: IntArray = np.empty(0, int)
        self._scores: FloatArray = np.empty(0)
        self._next_id = 0

    def relabel_frame(self, frame: SegmentedFrame, masks: list[ObjectMask]) -> SegmentedFrame:
        """Return the next frame with its final ids and labels."""
        if not len(frame.ids):
            return frame
        _, previous_rows, rows = np.intersect1d(
            self._input_ids, frame.ids, assume_unique=True, return_indices=True
        )
        labels, scores = _compare_with_masks(masks, frame.labels)
        scores[rows] += SCORE_DECAY * self._scores[previous_rows] * np.abs(scores[rows])
        labels = np.where(scores < 0, OUTLIER, labels)
        ids = np.full(len(labels), -1)
        is_unchanged = self._labels[previous_rows] == labels[rows]
        ids[rows] = np.where(is_unchanged, self._output_ids[previous_rows], -1)
        new_rows = np.flatnonzero(ids < 0)
        ids[new_rows] = self._next_id + np.arange(len(new_rows))
        self._next_id += len(new_rows)
        self._input_ids, self._output_ids = frame.ids, ids
        self._labels, self._scores = labels, scores
        return replace(frame, ids=ids, labels=labels)


def _compare_with_masks(masks: list[ObjectMask], labels: IntArray) -> tuple[IntArray, FloatArray]:
    """Assign outliers to their masks, and score object tracks as inside (1) or outside (−1)."""
    labels, scores = labels.copy(), np.zeros(len(labels))
    for mask in masks:
        is_reliable = mask.is_track_inside[labels == mask.label].mean() >= MIN_INSIDE_FRACTION
        labels[mask.is_track_inside & (labels == OUTLIER)] = mask.label
        is_member = labels == mask.label
        scores[is_member] = np.where(mask.is_track_inside[is_member] | ~is_reliable, 1, -1)
    return labels, scores
