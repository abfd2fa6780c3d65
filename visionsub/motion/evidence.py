"""What the background subspace or the trajectories say about one frame, in one form."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.motion.blobs import Blob
from visionsub.motion.frames import SegmentedFrame

HISTOGRAM_BINS = (8, 9, 9)  # of Y, Cb and Cr
HISTOGRAM_RANGES = (0, 256, 74, 183, 74, 183)  # clothes and paint seldom have a stronger chroma


@dataclass(frozen=True, eq=False)
class Instance:
    """One candidate object in one frame, in the pixels of the mask size.

    Attributes
    ----------
    key : int
        Identifies its tracklet: the instances that were followed from frame to frame.
    blob : Blob
        Its visible pixels.
    bounds : ndarray of shape (4,)
        Left, top, right and bottom. They enclose `blob`, and the part that others hide.
    histograms : ndarray or None
        From `compute_color_histograms`; None where it is not measured.
    has_moved : bool
        Whether the tracklet has so far moved as only an object does.
    """

    key: int
    blob: Blob
    bounds: FloatArray
    histograms: FloatArray | None
    has_moved: bool

    @classmethod
    def from_blob(cls, key: int, blob: Blob, planes: ImageArray, *, has_moved: bool) -> Self:
        return cls(key, blob, blob.bounds, compute_color_histograms(blob, planes), has_moved)


@dataclass(frozen=True, eq=False)
class FrameEvidence:
    """The candidate objects of one frame.

    Attributes
    ----------
    frame : SegmentedFrame
        Its tracks, in full-size pixels, with instance keys as the labels of objects.
    instances : tuple of Instance
    merged_keys : tuple of (int, int)
        Each (part, whole): two tracklets that have turned out to be one object all along.
    """

    frame: SegmentedFrame
    instances: tuple[Instance, ...] = ()
    merged_keys: tuple[tuple[int, int], ...] = ()

    @property
    def time(self) -> float:
        return self.frame.time


def compute_color_histograms(blob: Blob, planes: ImageArray) -> FloatArray:
    """Return the color distributions of the upper and the lower half of a blob."""
    pixels = cv2.merge([plane[blob.roi] for plane in planes])
    middle = len(pixels) // 2
    counts = np.array(
        [
            cv2.calcHist(
                [pixels[rows]], (0, 1, 2), blob.mask[rows], HISTOGRAM_BINS, HISTOGRAM_RANGES
            )
            for rows in (slice(middle + 1), slice(middle, None))
        ]
    ).reshape(2, -1)
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def compute_color_distance(first: FloatArray, second: FloatArray) -> float:
    """Return the Hellinger distance of two results of `compute_color_histograms`, from 0 to 1."""
    return float(max(1 - np.sqrt(first * second).sum() / len(first), 0) ** 0.5)
