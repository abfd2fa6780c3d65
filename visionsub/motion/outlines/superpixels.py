"""Watershed superpixels and their region adjacency graph."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.engine.graph.signed import SignedGraph

SEED_SPACING_PX = 4
EDGE_CONTRAST_FRACTION = 0.12  # of the median squared color difference; it halves an edge's weight
COLOR_NOISE_VARIANCE = 10.0  # squared gray levels


@dataclass(frozen=True, eq=False)
class Superpixels:
    """A partition of an image into small regions that cross no edge."""

    labels: IntArray  # (height, width), from 0
    areas: IntArray  # (n_superpixels,)

    @classmethod
    def from_image(cls, image: ImageArray) -> Self:
        """Run the marker-based watershed on an RGB image, from a grid of seeds."""
        padded = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        markers = np.zeros(padded.shape[:2], np.int32)
        seeds = markers[1:-1:SEED_SPACING_PX, 1:-1:SEED_SPACING_PX]
        seeds[:] = np.arange(1, seeds.size + 1).reshape(seeds.shape)
        basins = np.asarray(cv2.watershed(padded, markers))[1:-1, 1:-1]
        dilated = cv2.dilate(basins.astype(np.float32), np.ones((3, 3), np.uint8))
        labels = np.where(basins > 0, basins, np.maximum(dilated, 1).astype(np.int32)) - np.intp(1)
        return cls(labels, np.bincount(labels.ravel()))

    def compute_means(self, image: FloatArray | ImageArray) -> FloatArray:
        """Return the mean of a single-channel image over each superpixel."""
        return np.bincount(self.labels.ravel(), image.ravel()) / self.areas

    def build_adjacency_graph(self, image: ImageArray) -> SignedGraph:
        """Connect adjacent superpixels, with a weight of about 1 where their colors are equal."""
        first, second, lengths = _find_boundaries(self.labels, len(self.areas))
        colors = np.stack([self.compute_means(image[..., channel]) for channel in range(3)])
        contrasts = np.square(colors.take(first, axis=1) - colors.take(second, axis=1)).sum(axis=0)
        median_contrast = np.median(contrasts) if len(contrasts) else 0
        scale = EDGE_CONTRAST_FRACTION * median_contrast + COLOR_NOISE_VARIANCE
        weights = lengths / SEED_SPACING_PX / (1 + contrasts / scale)
        return SignedGraph(len(self.areas), first, second, np.ones_like(weights), weights)


def _find_boundaries(labels: IntArray, count: int) -> tuple[IntArray, IntArray, IntArray]:
    """Return each pair of adjacent labels once, with the length of their boundary in pixels."""
    first = np.concatenate([labels[:, :-1], labels[:-1]], axis=None, dtype=np.int32)
    second = np.concatenate([labels[:, 1:], labels[1:]], axis=None, dtype=np.int32)
    keys = np.minimum(first, second) * count + np.maximum(first, second)  # fits at the mask size
    keys, lengths = np.unique(keys.compress(first != second), return_counts=True)
    return keys // count, keys % count, lengths
