"""Colors, line widths and text labels for overlays on RGB images.

References
----------
M. Okabe and K. Ito, "Color Universal Design (CUD)", 2002, for the palette.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.drawing.fonts import select_font

type Color = tuple[int, int, int]

BLACK, WHITE, GRAY = (0, 0, 0), (255, 255, 255), (150, 150, 150)
# Distinguishable with every common color vision deficiency.
PALETTE: tuple[Color, ...] = (
    (230, 159, 0),
    (86, 180, 233),
    (0, 158, 115),
    (240, 228, 66),
    (204, 121, 167),
    (213, 94, 0),
    (0, 114, 178),
)
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # BT.601
MAX_DARK_LUMA = 110  # text is white on a background up to this luma, and black above it
FONT_WEIGHT = 500  # medium
MIN_TEXT_HEIGHT_PX = 13  # smaller text is illegible
# Relative to the longer image side, so that an overlay looks the same at every resolution.
LINE_WIDTHS_PER_SIDE, TEXT_HEIGHTS_PER_SIDE = 450, 42


def get_palette_color(index: int) -> Color:
    """Return the RGB color of `index`; the palette repeats."""
    return PALETTE[index % len(PALETTE)]


def compute_line_width(image: ImageArray) -> int:
    """Return a line width in pixels, proportional to the size of `image`."""
    return max(1, round(max(image.shape[:2]) / LINE_WIDTHS_PER_SIDE))


def compute_text_height(image: ImageArray) -> int:
    """Return a text height in pixels, proportional to the size of `image`."""
    return max(MIN_TEXT_HEIGHT_PX, round(max(image.shape[:2]) / TEXT_HEIGHTS_PER_SIDE))


def draw_label(
    image: ImageArray,
    text: str,
    corner: Sequence[float],
    background: Color = BLACK,
    height: int | None = None,
) -> None:
    """Draw text on a filled rectangle, in place.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3), uint8
        The RGB image to modify.
    text : str
        Any Unicode text. Unprintable characters are drawn as spaces.
    corner : (float, float)
        Bottom-left corner (x, y) of the rectangle, which is shifted to lie inside the image.
    background : (int, int, int)
        Fill color. The text is black or white, for contrast.
    height : int, optional
        Text height in pixels. Defaults to `compute_text_height(image)`.
    """
    height = height or compute_text_height(image)
    text = "".join(character if character.isprintable() else " " for character in text)
    font, padding = select_font(text), round(height / 4)
    box_width = cv2.getTextSize((0, 0), text, (0, 0), font, height, FONT_WEIGHT)[2] + 2 * padding
    box_height = height + 2 * padding
    left = max(0, min(round(corner[0]), image.shape[1] - box_width))
    bottom = min(image.shape[0], max(round(corner[1]), box_height))
    cv2.rectangle(image, (left, bottom - box_height), (left + box_width, bottom), background, -1)
    text_color = BLACK if np.dot(background, LUMA_WEIGHTS) > MAX_DARK_LUMA else WHITE
    baseline = bottom - round(1.6 * padding)  # leaves room for descenders
    cv2.putText(image, text, (left + padding, baseline), text_color, font, height, FONT_WEIGHT)
