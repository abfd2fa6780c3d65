"""Metrics of face detection and identification. Boxes are rows of x, y, width, height."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import BoolArray, FloatArray

MIN_IOU = 0.3  # low, since data sets differ in how much of the head a box covers
EYE_ZONE_FRACTION = 0.65  # the upper fraction of a box in which the eyes must lie
WIDTH_RANGE_EYE_DISTANCES = 1.4, 4.0


def compute_iou(boxes: ArrayLike, truth: ArrayLike) -> FloatArray:
    """Return the intersection over union, of shape (n_boxes, n_true_boxes)."""
    a, b = np.reshape(boxes, (-1, 1, 4)), np.reshape(truth, (1, -1, 4))
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    intersections = (ends - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)
    return np.asarray(
        intersections / (a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - intersections)
    )


def count_detected(boxes: ArrayLike, truth: ArrayLike) -> int:
    """Count the true boxes that are detected. A box matches only the one with its highest IoU."""
    iou = compute_iou(boxes, truth)
    return len(set(iou.argmax(axis=1)[iou.max(axis=1) > MIN_IOU]))


def match_eyes(boxes: ArrayLike, eyes: FloatArray) -> BoolArray:
    """Return which boxes match the face with these `eyes`, of shape (2, 2)."""
    box_array = np.reshape(boxes, (-1, 4))
    relative_xy = (eyes - box_array[:, None, :2]) / box_array[:, None, 2:]
    widths = box_array[:, 2] / np.linalg.norm(eyes[0] - eyes[1])
    min_width, max_width = WIDTH_RANGE_EYE_DISTANCES
    is_inside = ((relative_xy >= 0) & (relative_xy <= (1, EYE_ZONE_FRACTION))).all(axis=(1, 2))
    return np.asarray(is_inside & (widths >= min_width) & (widths <= max_width))


def find_central_box(boxes: ArrayLike, shape: tuple[int, ...]) -> int:
    """Return the index of the box nearest to the center of an image of this `shape`."""
    box_array = np.reshape(boxes, (-1, 4))
    offsets = box_array[:, :2] + box_array[:, 2:] / 2 - np.divide(shape[1::-1], 2)
    return int(np.linalg.norm(offsets, axis=1).argmin())


@dataclass(frozen=True, eq=False)
class IdentificationTrial:
    """The scores of probes against a gallery. An undetected face scores −∞ with everyone."""

    scores: FloatArray  # (probes, people)
    is_genuine: BoolArray  # (probes, people); an impostor's row is all False

    def compute_rank_one_rate(self) -> float:
        """Return the fraction of genuine probes whose nearest person is correct."""
        return self.compute_tpir(np.full(self.scores.shape[1], -np.inf))

    def compute_tpir(self, thresholds: FloatArray) -> float:
        """Return the TPIR at per-person or per-pair thresholds."""
        return float(
            (self._compute_matches(thresholds) & self.is_genuine).sum() / self._is_enrolled.sum()
        )

    def compute_fpir(self, thresholds: FloatArray) -> float | None:
        """Return the false positive identification rate; None if there is no impostor."""
        matches = self._compute_matches(thresholds)[~self._is_enrolled]
        return float(matches.sum() / len(matches)) if len(matches) else None

    def compute_verification_rates(self, thresholds: FloatArray) -> tuple[float, float]:
        """Return the true and the false accept rate, with each person enrolled alone in turn."""
        is_accepted = self.scores > thresholds
        return float(is_accepted[self.is_genuine].mean()), float(
            is_accepted[~self.is_genuine].mean()
        )

    def _compute_matches(self, thresholds: FloatArray) -> BoolArray:
        is_nearest = np.arange(self.scores.shape[1]) == self.scores.argmax(axis=1)[:, None]
        return np.asarray(is_nearest & (self.scores > thresholds))

    @property
    def _is_enrolled(self) -> BoolArray:
        return np.asarray(self.is_genuine.any(axis=1))
