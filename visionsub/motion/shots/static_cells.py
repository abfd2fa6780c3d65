"""Comparing two frames cell by cell, to tell whether they show the same view.

The normalized correlation of band-passed luma ignores changes of light. Only cells with
two-dimensional texture vote: black bars and lane markings look static under a moving camera too.
"""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import BoolArray, FloatArray, ImageArray
from visionsub.media.optical_flow import LucasKanadeOptions, track_points

CELL_PX = 16
SECTOR_CELLS = (3, 4)  # rows and columns of cells in each of the 3 × 3 sectors
IMAGE_SIZE = (3 * SECTOR_CELLS[1] * CELL_PX, 3 * SECTOR_CELLS[0] * CELL_PX)
MIN_EIGENVALUE = 0.15  # (gray levels / 2 pixels)², of a textured cell's structure tensor
MIN_EIGENVALUE_FRACTION = 0.06  # of the cell's own trace
MIN_RELATIVE_EIGENVALUE = 0.01  # of the upper quartile of all traces; less is noise
MIN_STATIC_CORRELATION = 0.75
MIN_SECTOR_CELLS = 2
MAX_OBJECT_CELL_FRACTION = 0.1  # so few changed cells are objects, whatever the rest shows
MIN_SHIFT_PX, MAX_SHIFTED_CORRELATION = 0.5, 0.93  # a smaller shift leaves a higher correlation
MAX_RESIDUAL_FRACTION = 0.7  # of a cell's contrast, after it is aligned
BAND_GAIN = 6  # of the band-passed image in bytes
FLOW_OPTIONS = LucasKanadeOptions(CELL_PX, max_level=2, max_iterations=8, tolerance_px=0.05)


@dataclass(frozen=True, eq=False)
class CellGrid:
    """The band-passed luma of one frame, as a unit vector for each cell."""

    image: ImageArray  # of `IMAGE_SIZE`, offset by 128
    vectors: FloatArray  # (n_cells, CELL_PX²)
    is_textured: BoolArray  # (n_cells,)

    @classmethod
    def from_luma(cls, luma: ImageArray) -> Self:
        image = cv2.resize(luma, IMAGE_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
        band = np.asarray(cv2.GaussianBlur(image, (5, 5), 1) - cv2.blur(image, (9, 9)), np.float32)
        dx, dy = (
            _split_into_cells(cv2.Sobel(band, -1, *order, ksize=1)) for order in ((1, 0), (0, 1))
        )
        xx, xy, yy = (np.vecdot(a, b) / CELL_PX**2 for a, b in ((dx, dx), (dx, dy), (dy, dy)))
        trace = xx + yy
        noise = max(MIN_EIGENVALUE, MIN_RELATIVE_EIGENVALUE * np.sort(trace)[3 * len(trace) // 4])
        min_eigenvalue = trace / 2 - np.hypot((xx - yy) / 2, xy)
        vectors = _split_into_cells(band)
        vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None] + 1e-6
        return cls(
            np.asarray(cv2.add(BAND_GAIN * band, 128, dtype=cv2.CV_8U), np.uint8),
            vectors,
            min_eigenvalue > np.maximum(MIN_EIGENVALUE_FRACTION * trace, noise),
        )

    def measure_static_fraction(
        self, other: Self, min_correlation: float = MIN_STATIC_CORRELATION
    ) -> float:
        """Return the fraction of textured cells that are unchanged, in the median sector.

        The median discounts what is static in a few sectors only: a caption or a dashboard.
        """
        is_textured = self.is_textured | other.is_textured
        is_static = is_textured & (np.vecdot(self.vectors, other.vectors) > min_correlation)
        if np.mean(is_textured & ~is_static) < MAX_OBJECT_CELL_FRACTION:
            return 1.0
        static_counts, counts = _count_by_sector(is_static), _count_by_sector(is_textured)
        is_voting = counts >= MIN_SECTOR_CELLS
        return float(np.median(static_counts[is_voting] / counts[is_voting]))

    def find_shifted_sectors(self, later: Self, min_sector_count: int) -> BoolArray:
        """Return (3, 3): the sectors in which most textured cells have been translated.

        The tracking is skipped if fewer than `min_sector_count` sectors have changed at all.
        """
        min_counts = np.maximum(_count_by_sector(self.is_textured), MIN_SECTOR_CELLS) / 2
        correlations = np.vecdot(self.vectors, later.vectors)
        is_shifted = self.is_textured & (correlations < MAX_SHIFTED_CORRELATION)
        if np.sum(_count_by_sector(is_shifted) > min_counts) >= min_sector_count:
            rows, columns = np.divmod(np.flatnonzero(is_shifted), IMAGE_SIZE[0] // CELL_PX)
            xy = (np.column_stack([columns, rows]) + 0.5) * CELL_PX - 0.5
            later_xy, residuals = track_points(self.image, later.image, xy, FLOW_OPTIONS)
            contrasts = np.abs(_split_into_cells(self.image)[is_shifted] - 128.0).mean(axis=1)
            has_moved = np.linalg.norm(later_xy - xy, axis=1) > MIN_SHIFT_PX
            is_shifted[is_shifted] = has_moved & (residuals < MAX_RESIDUAL_FRACTION * contrasts)
            return np.asarray(_count_by_sector(is_shifted) > min_counts)
        return np.zeros((3, 3), bool)


def _split_into_cells(image: NDArray[Any]) -> NDArray[Any]:
    cells = image.reshape(len(image) // CELL_PX, CELL_PX, -1, CELL_PX).swapaxes(1, 2)
    return cells.reshape(-1, CELL_PX**2)


def _count_by_sector(is_selected: BoolArray) -> FloatArray:
    return np.asarray(is_selected.reshape(3, SECTOR_CELLS[0], 3, -1).sum(axis=(1, 3)))
