"""Grids of thumbnails."""

import math
from collections.abc import Sequence

import numpy as np

from visionsub.arrays import ImageArray
from visionsub.media.image_ops import Size, get_image_size, resize_image, to_rgb

SHEET_BACKGROUND = (32, 32, 32)


def draw_contact_sheet(
    images: Sequence[ImageArray], cell_size: Size, column_count: int | None = None, gap: int = 4
) -> ImageArray:
    """Arrange images in a grid, in row-major order.

    Parameters
    ----------
    images : sequence of ndarray
        Grayscale or RGB images. Each is centered in its cell and keeps its aspect ratio.
    cell_size : (int, int)
        Width and height of a cell, in pixels.
    column_count : int, optional
        By default, the count that makes the sheet approximately square.
    gap : int
        Pixels between cells and around the grid.

    Returns
    -------
    ndarray of shape (height, width, 3), uint8
        A new RGB image.
    """
    cell_width, cell_height = cell_size
    if not column_count:
        column_count = max(1, math.ceil(math.sqrt(len(images) * cell_height / cell_width)))
    row_count = max(1, math.ceil(len(images) / column_count))
    x_stride, y_stride = cell_width + gap, cell_height + gap
    shape = (row_count * y_stride + gap, column_count * x_stride + gap, 3)
    sheet = np.full(shape, SHEET_BACKGROUND, np.uint8)
    for index, image in enumerate(images):
        thumbnail = _fit_to_cell(image, cell_size)
        width, height = get_image_size(thumbnail)
        row, column = divmod(index, column_count)
        left = gap + column * x_stride + (cell_width - width) // 2
        top = gap + row * y_stride + (cell_height - height) // 2
        sheet[top : top + height, left : left + width] = thumbnail
    return sheet


def _fit_to_cell(image: ImageArray, cell_size: Size) -> ImageArray:
    width, height = get_image_size(image)
    scale = min(cell_size[0] / width, cell_size[1] / height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return to_rgb(resize_image(image, size))
