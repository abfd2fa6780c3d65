"""Fitting an image into a frame of another aspect ratio, without distortion."""

import numpy as np

from visionsub.arrays import ImageArray
from visionsub.media.image_ops import Size, get_image_size, resize_image

MAX_ASPECT_RATIO_ERROR = 0.02  # relative; 1920 × 1088 counts as 1920 × 1080


def compute_letterboxed_size(size: Size, canvas_size: Size) -> Size:
    """Return the largest size within `canvas_size` that has the aspect ratio of `size`."""
    scale = min(canvas_size[0] / size[0], canvas_size[1] / size[1])
    width, height = (max(1, round(side * scale)) for side in size)
    is_filled = all(
        canvas_side - side <= max(1, MAX_ASPECT_RATIO_ERROR * canvas_side)
        for side, canvas_side in zip((width, height), canvas_size, strict=True)
    )
    return canvas_size if is_filled else (width, height)


def letterbox_image(pixels: ImageArray, canvas_size: Size) -> ImageArray:
    """Scale an image to fit `canvas_size` (width, height), and center it between black bars."""
    size = compute_letterboxed_size(get_image_size(pixels), canvas_size)
    return pad_image(resize_image(pixels, size), canvas_size)


def pad_image(pixels: ImageArray, canvas_size: Size) -> ImageArray:
    """Center an image on a black canvas; return one of `canvas_size` unchanged."""
    width, height = get_image_size(pixels)
    if (width, height) == canvas_size:
        return pixels
    canvas = np.zeros((canvas_size[1], canvas_size[0], *pixels.shape[2:]), np.uint8)
    left, top = (canvas_size[0] - width) // 2, (canvas_size[1] - height) // 2
    canvas[top : top + height, left : left + width] = pixels
    return canvas
