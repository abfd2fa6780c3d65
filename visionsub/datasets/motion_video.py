"""Clips with ground-truth masks, such as those of DAVIS, BMS and SBI, and their metrics."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from visionsub.arrays import ImageArray, IntArray
from visionsub.motion.frames import BACKGROUND, SegmentedFrame

IGNORE_LABEL = 255  # of a pixel that is not annotated
MIN_REGION_FRACTION = 0.005  # of the annotated area; smaller regions are not scored


@dataclass(frozen=True, eq=False)
class AnnotatedClip:
    """`NAME.mp4`, next to `NAME_masks.npz` with the arrays `frames` and `masks`."""

    path: Path

    def read_masks(self) -> dict[int, ImageArray]:
        """Return the ground truth by frame index. Region 0 is the background."""
        with np.load(self.path.with_name(f"{self.path.stem}_masks.npz")) as arrays:
            return dict(zip(arrays["frames"].tolist(), arrays["masks"], strict=True))


def find_annotated_clips(directory: Path) -> list[AnnotatedClip]:
    """Return the clips in `directory`, sorted by name."""
    return [AnnotatedClip(path) for path in sorted(directory.glob("*.mp4"))]


def compute_object_f_measure(
    frames: Iterable[SegmentedFrame], truth: dict[int, ImageArray]
) -> float:
    """Return the mean F-measure of the true objects, over the track points in annotated frames.

    Labels are matched one-to-one to regions, including the background. An unmatched object scores
    0, and an outlier on an object lowers its recall.
    """
    annotated = [frame for frame in frames if frame.index in truth]
    labels = np.concatenate([frame.labels for frame in annotated])
    regions = np.concatenate([_sample_mask(truth[frame.index], frame) for frame in annotated])
    labels, regions = labels[regions != IGNORE_LABEL], regions[regions != IGNORE_LABEL]
    confusion = np.zeros((IGNORE_LABEL, labels.max(initial=0) + 2))
    np.add.at(confusion, (regions, labels + 1), 1)
    size_sums = confusion.sum(axis=1, keepdims=True) + confusion.sum(axis=0)
    scored_regions = _find_large_regions(truth.values())
    f_measures = (2 * confusion / np.maximum(size_sums, 1))[scored_regions, 1:]
    matched = np.zeros(len(scored_regions))
    rows, columns = linear_sum_assignment(f_measures, maximize=True)
    matched[rows] = f_measures[rows, columns]
    return float(matched[scored_regions != BACKGROUND].mean())


def compute_mask_iou(mask: IntArray, truth: ImageArray) -> float:
    """Return the Jaccard index J of the union of all objects; 1 if both masks are empty."""
    is_annotated = truth != IGNORE_LABEL
    predicted, expected = (mask != BACKGROUND) & is_annotated, (truth != BACKGROUND) & is_annotated
    union = np.count_nonzero(predicted | expected)
    return np.count_nonzero(predicted & expected) / union if union else 1.0


def compute_pixel_f_measure(pairs: Iterable[tuple[IntArray, ImageArray]]) -> float:
    """Return the F-measure of the foreground, pooled over (mask, truth) pairs."""
    common_count = total_count = 0
    for mask, truth in pairs:
        is_annotated = truth != IGNORE_LABEL
        predicted, expected = (mask != 0) & is_annotated, (truth != 0) & is_annotated
        common_count += int(np.count_nonzero(predicted & expected))
        total_count += int(np.count_nonzero(predicted) + np.count_nonzero(expected))
    return 2 * common_count / total_count if total_count else 1.0


def _sample_mask(mask: ImageArray, frame: SegmentedFrame) -> IntArray:
    columns, rows = np.rint(frame.xy).astype(int).clip(0, np.subtract(mask.shape[::-1], 1)).T
    return np.asarray(mask[rows, columns])


def _find_large_regions(masks: Iterable[ImageArray]) -> IntArray:
    counts = [np.bincount(mask.ravel(), minlength=IGNORE_LABEL + 1) for mask in masks]
    areas = np.sum(counts, axis=0)[:IGNORE_LABEL]
    return np.flatnonzero(areas > MIN_REGION_FRACTION * areas.sum())
