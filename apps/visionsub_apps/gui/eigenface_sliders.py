"""A window with a slider for the coefficient of each eigenface."""

from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.drawing.contact_sheet import SHEET_BACKGROUND
from visionsub.drawing.primitives import GRAY, draw_label, get_palette_color
from visionsub.faces import Eigenfaces
from visionsub_apps.gui.window import QUIT_KEYS, DisplayWindow
from visionsub_apps.tasks.faces.eigenface_sheet import render_gray_levels, scale_to_gray_levels

SLIDER_RANGE_STD = 3.0  # from the center of a slider to each end
ROW_COUNT, COLUMN_COUNT = 6, 2  # of sliders on a page
FACE_SIDE_PX, ROW_HEIGHT_PX, COLUMN_WIDTH_PX = 432, 72, 270
THUMBNAIL_SIDE_PX, RAIL_OFFSET_PX, RAIL_LENGTH_PX = 64, 90, 160
FOOTER_HEIGHT_PX, TEXT_HEIGHT_PX = 28, 15
REDRAW_INTERVAL_MS = 20
KEY_HELP = "Drag a slider  ·  N next face  ·  M mean face  ·  Space more sliders  ·  Q quit"


def show_eigenface_sliders(eigenfaces: Eigenfaces, faces: Sequence[ImageArray]) -> None:
    """Run the window until the user quits. The N key loads the coefficients of `faces` in turn."""
    panel, examples = SliderPanel(eigenfaces), cycle(faces)
    with DisplayWindow("visionsub eigenfaces") as window:
        cv2.setMouseCallback(window.title, panel.on_mouse)
        while (key := window.show_image(panel.draw_panel(), REDRAW_INTERVAL_MS)) not in QUIT_KEYS:
            if key in ("n", "N"):
                panel.coefficients = eigenfaces.transform(next(examples))
            elif key in ("m", "M"):
                panel.coefficients = np.zeros_like(panel.coefficients)
            elif key == " ":
                panel.advance_page()


class SliderPanel:
    """Custom sliders, since OpenCV's trackbars cannot show the eigenface that they control."""

    def __init__(self, eigenfaces: Eigenfaces) -> None:
        self.coefficients: FloatArray = np.zeros(len(eigenfaces.eigenfaces_))
        self._eigenfaces = eigenfaces
        self._limits = SLIDER_RANGE_STD * np.sqrt(eigenfaces.explained_variance_)
        self._first_index = 0
        self._dragged_index: int | None = None

    def advance_page(self) -> None:
        self._first_index = self._visible_indices.stop % len(self.coefficients)
        self._dragged_index = None

    def on_mouse(self, event: int, x: int, y: int, flags: int, _: object = None) -> None:
        if event == cv2.EVENT_LBUTTONDOWN:
            hits = (index for index in self._visible_indices if self._is_on_slider(index, x, y))
            self._dragged_index = next(hits, None)
        elif not flags & cv2.EVENT_FLAG_LBUTTON:
            self._dragged_index = None
        if (index := self._dragged_index) is not None:
            fraction = (x - self._get_origin(index)[0] - RAIL_OFFSET_PX) / RAIL_LENGTH_PX
            self.coefficients[index] = np.clip(2 * fraction - 1, -1, 1) * self._limits[index]

    def draw_panel(self) -> ImageArray:
        shape = FACE_SIDE_PX + FOOTER_HEIGHT_PX, FACE_SIDE_PX + COLUMN_COUNT * COLUMN_WIDTH_PX, 3
        panel = np.full(shape, SHEET_BACKGROUND, np.uint8)
        face = self._eigenfaces.inverse_transform(self.coefficients)
        _paste_centered(panel, face, (0, 0), FACE_SIDE_PX)
        for index in self._visible_indices:
            self._draw_slider(panel, index)
        draw_label(panel, KEY_HELP, (0, len(panel)), SHEET_BACKGROUND, TEXT_HEIGHT_PX)
        return panel

    @property
    def _visible_indices(self) -> range:
        stop = min(self._first_index + ROW_COUNT * COLUMN_COUNT, len(self.coefficients))
        return range(self._first_index, stop)

    def _draw_slider(self, panel: ImageArray, index: int) -> None:
        left, top = self._get_origin(index)
        thumbnail = scale_to_gray_levels(self._eigenfaces.eigenfaces_[index])
        _paste_centered(panel, thumbnail, (left + 8, top + 4), THUMBNAIL_SIDE_PX)
        value = float(self.coefficients[index] / self._limits[index])
        rail_x, rail_y = left + RAIL_OFFSET_PX, top + 2 * ROW_HEIGHT_PX // 3
        handle_x = rail_x + round(RAIL_LENGTH_PX * (np.clip(value, -1, 1) + 1) / 2)
        cv2.line(panel, (rail_x, rail_y), (rail_x + RAIL_LENGTH_PX, rail_y), GRAY, 2)
        cv2.circle(panel, (handle_x, rail_y), 8, get_palette_color(1), cv2.FILLED, cv2.LINE_AA)
        label = f"{index + 1}:  {SLIDER_RANGE_STD * value:+.1f} sd"
        draw_label(panel, label, (rail_x - 4, rail_y - 12), SHEET_BACKGROUND, TEXT_HEIGHT_PX)

    def _get_origin(self, index: int) -> tuple[int, int]:
        column, row = divmod(index - self._first_index, ROW_COUNT)
        return FACE_SIDE_PX + column * COLUMN_WIDTH_PX, row * ROW_HEIGHT_PX

    def _is_on_slider(self, index: int, x: int, y: int) -> bool:
        left, top = self._get_origin(index)
        return THUMBNAIL_SIDE_PX + 8 <= x - left < COLUMN_WIDTH_PX and 0 <= y - top < ROW_HEIGHT_PX


def _paste_centered(
    panel: ImageArray, levels: FloatArray, origin: tuple[int, int], side_px: int
) -> None:
    image = render_gray_levels(levels, side_px)
    height, width = image.shape[:2]
    left, top = origin[0] + (side_px - width) // 2, origin[1] + (side_px - height) // 2
    panel[top : top + height, left : left + width] = image
