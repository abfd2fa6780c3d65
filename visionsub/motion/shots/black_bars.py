"""Finding the part of a frame that is not a letterbox or pillarbox bar."""

from collections.abc import Sequence

import numpy as np

from visionsub.arrays import BoolArray, ImageArray

MAX_BLACK_LEVEL = 24  # video black that was not expanded to full range, plus ringing
MIN_BAR_FRACTION = 0.02  # of the side; a thinner bar does not hide the border of the image
EDGE_MARGIN_PX = 3  # inside a bar's edge, which scaling and compression blur
MIN_LIT_EDGE_FRACTION = 0.5  # of the first line of content; a bar ends in a straight edge


def find_content_roi(images: Sequence[ImageArray]) -> tuple[slice, slice]:
    """Return the rows and columns of grayscale `images` that lie between black bars."""
    is_lit = np.array([image > MAX_BLACK_LEVEL for image in images])
    rows = _find_content_range(is_lit)
    return rows, _find_content_range(is_lit[:, rows].swapaxes(1, 2))


def _find_content_range(is_lit: BoolArray) -> slice:
    """Return the range along the second axis of (n_images, n_lines, line_length)."""
    start, end = _measure_bar(is_lit), is_lit.shape[1] - _measure_bar(is_lit[:, ::-1])
    return slice(start, end) if end - start > 2 * EDGE_MARGIN_PX else slice(0, is_lit.shape[1])


def _measure_bar(is_lit: BoolArray) -> int:
    width = int(is_lit.any(axis=(0, 2)).argmax()) + EDGE_MARGIN_PX
    if not MIN_BAR_FRACTION * is_lit.shape[1] < width - EDGE_MARGIN_PX or width >= is_lit.shape[1]:
        return 0
    return width if is_lit[:, width].mean() > MIN_LIT_EDGE_FRACTION else 0
