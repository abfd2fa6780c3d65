"""Frame differencing, to search for new faces only where the image has changed."""

import numpy as np

from visionsub.arrays import ImageArray
from visionsub.media.image_ops import get_image_size, resize_image

GRID_SIZE = (40, 30)  # columns and rows of cells, each of which averages its pixels' noise away
MAX_STATIC_DIFFERENCE = 6  # gray levels by which a cell changes in a static scene
MAX_REGION_FRACTION = 0.15  # of the frame's area; a larger region saves too little

type Region = tuple[int, int, int, int]  # x1, y1, x2, y2


class ChangeDetector:
    """Compares frames with `reference`, the gray frame of the last full search."""

    def __init__(self, reference: ImageArray) -> None:
        self._reference = reference
        self._reference_cells: ImageArray | None = None  # not needed while a face is visible
        self._is_searched = np.zeros(GRID_SIZE[::-1], bool)

    def select_search_region(self, gray: ImageArray, margin_px: float) -> Region | None:
        """Return the bounding box of all changes plus `margin_px`, or the whole frame if large.

        The result is None unless a cell has changed that no earlier region of this detector was
        selected for, so a blinking lamp costs one small search between two full ones.
        """
        if self._reference_cells is None:
            self._reference_cells = resize_image(self._reference, GRID_SIZE)
        difference = resize_image(gray, GRID_SIZE).astype(int) - self._reference_cells
        is_changed = np.abs(difference) > MAX_STATIC_DIFFERENCE
        if not (is_changed & ~self._is_searched).any():
            return None
        self._is_searched |= is_changed
        size, cells = np.array(get_image_size(gray)), np.argwhere(is_changed)[:, ::-1]
        start = (cells.min(axis=0) * size / GRID_SIZE - margin_px).clip(0, size)
        end = ((cells.max(axis=0) + 1) * size / GRID_SIZE + margin_px).clip(0, size)
        if np.prod(end - start) > MAX_REGION_FRACTION * np.prod(size):
            start, end = np.zeros(2), size
        x1, y1, x2, y2 = map(int, (*start, *end))
        return x1, y1, x2, y2
