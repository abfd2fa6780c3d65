"""Where and when the image is at rest, from the difference of each sample to a frame just after it.

References
----------
B. Laugraud, S. Piérard and M. Van Droogenbroeck, "LaBGen: a method based on motion detection for
generating the background of a scene", Pattern Recognition Letters, 2017.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from visionsub.arrays import BoolArray, FloatArray, ImageArray
from visionsub.media.image_ops import Size

CELL_PX = 4
PATCH_FRACTION = 0.06  # of the longer side, over which differences are averaged
REST_MEDIAN_FRACTION = 0.6  # of the median motion above the noise, which a patch at rest may add
MAX_CREEP_RATIO = 0.4  # of the most short-term motion to the least long-term motion
RESTLESS_FACTOR, MIN_RESTLESS_LEVELS = 3.0, 1.5  # above the least motion of the median patch


@dataclass(frozen=True, eq=False)
class PatchMotion:
    """The mean absolute frame difference around each cell of each sample."""

    levels: FloatArray  # (n_samples, n_rows, n_columns)
    size: Size  # of the images

    @classmethod
    def from_pairs(cls, pairs: Sequence[tuple[ImageArray, ImageArray]]) -> Self:
        height, width = pairs[0][0].shape
        grid_size = max(1, width // CELL_PX), max(1, height // CELL_PX)
        patch_cells = max(1, round(PATCH_FRACTION * max(grid_size)))
        levels = []
        for pair in pairs:
            difference = cv2.absdiff(*pair).astype(np.float32)
            cells = cv2.resize(difference, grid_size, interpolation=cv2.INTER_AREA)
            levels.append(cv2.blur(cells, (patch_cells, patch_cells)))
        return cls(np.array(levels), (width, height))

    def find_patches_at_rest(self) -> BoolArray:
        """Return (n_samples, height, width): where a sample changes about as little as any does."""
        least = self.levels.min(axis=0)
        noise = np.median(least)
        limits = (
            least
            + np.maximum(least - noise, 0)
            + REST_MEDIAN_FRACTION * (np.median(self.levels) - noise)
        )
        return np.array([self._upsample(is_at_rest) for is_at_rest in self.levels <= limits])

    def find_restless_patches(self) -> BoolArray:
        """Return (height, width): where no sample is at rest, so that none shows the background."""
        least = self.levels.min(axis=0)
        return self._upsample(least > RESTLESS_FACTOR * np.median(least) + MIN_RESTLESS_LEVELS)

    def find_creeping_patches(self, long_term: Self) -> BoolArray:
        """Return (height, width): what hardly changes here, yet always does over `long_term`."""
        is_slow = self.levels.max(axis=0) < MAX_CREEP_RATIO * long_term.levels.min(axis=0)
        return long_term.find_restless_patches() & self._upsample(is_slow)

    def _upsample(self, is_selected: BoolArray) -> BoolArray:
        cells = is_selected.view(np.uint8)
        return np.asarray(cv2.resize(cells, self.size, interpolation=cv2.INTER_NEAREST) > 0)
