"""Rendering a face space as one image."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.drawing.contact_sheet import SHEET_BACKGROUND, draw_contact_sheet
from visionsub.drawing.primitives import draw_label
from visionsub.media.image_ops import get_image_size, resize_image, to_rgb

if TYPE_CHECKING:
    from visionsub.faces import Eigenfaces

COLUMN_COUNT = 10
BASIS_ROW_COUNT = 2
EXAMPLE_COUNT = 4
TILE_SIDE_PX = 120  # the longer side
CAPTION_HEIGHT_PX, CAPTION_STRIP_HEIGHT_PX, HEADING_HEIGHT_PX = 13, 20, 18


def draw_eigenface_sheet(eigenfaces: Eigenfaces, faces: Sequence[ImageArray]) -> ImageArray:
    """Draw the mean face, the leading eigenfaces, and reconstructions of some of `faces`."""
    ratios = eigenfaces.explained_variance_ratio_
    basis_tiles = [_draw_tile(eigenfaces.mean_face_, "mean")] + [
        _draw_tile(scale_to_gray_levels(eigenface), f"{index + 1}: {ratios[index]:.1%}")
        for index, eigenface in enumerate(
            eigenfaces.eigenfaces_[: BASIS_ROW_COUNT * COLUMN_COUNT - 1]
        )
    ]
    ranks, example_count = _select_ranks(len(ratios)), min(EXAMPLE_COUNT, len(faces))
    example_tiles = []
    for index in np.linspace(0, len(faces), example_count, endpoint=False, dtype=int):
        for rank in ranks:
            example_tiles.append(_draw_tile(eigenfaces.reconstruct(faces[index], rank), str(rank)))
        original = resize_image(faces[index], eigenfaces.mean_face_.shape[::-1])
        example_tiles.append(_draw_tile(original.astype(np.float32), "photo"))
    return _stack_sections(
        {
            "Mean face and eigenfaces, with their explained variance": (basis_tiles, COLUMN_COUNT),
            "Reconstructions by number of eigenfaces": (example_tiles, len(ranks) + 1),
        }
    )


def scale_to_gray_levels(eigenface: FloatArray) -> FloatArray:
    """Scale a signed image to the range 0 to 255, with zero at mid-gray."""
    return np.asarray(127.5 * (1 + eigenface / np.abs(eigenface).max()))


def render_gray_levels(levels: FloatArray, side_px: int) -> ImageArray:
    """Convert floating-point gray `levels` to an RGB image whose longer side is `side_px`."""
    height, width = (max(1, round(side * side_px / max(levels.shape))) for side in levels.shape)
    return to_rgb(resize_image(levels.clip(0, 255).round().astype(np.uint8), (width, height)))


def _select_ranks(max_rank: int) -> list[int]:
    """Return distinct, geometrically spaced ranks."""
    ranks = np.geomspace(1, max_rank, min(max_rank, COLUMN_COUNT - 1))
    return [max(round(rank), min_rank) for min_rank, rank in enumerate(ranks, 1)]


def _draw_tile(levels: FloatArray, caption: str) -> ImageArray:
    image = render_gray_levels(levels, TILE_SIDE_PX)
    strip = np.full((CAPTION_STRIP_HEIGHT_PX, image.shape[1], 3), SHEET_BACKGROUND, np.uint8)
    tile = np.vstack([image, strip])
    draw_label(tile, caption, (0, len(tile)), SHEET_BACKGROUND, CAPTION_HEIGHT_PX)
    return tile


def _stack_sections(sections: dict[str, tuple[list[ImageArray], int]]) -> ImageArray:
    """Draw each heading above its tiles, which are laid out in the given number of columns."""
    grids = [
        draw_contact_sheet(tiles, get_image_size(tiles[0]), column_count)
        for tiles, column_count in sections.values()
    ]
    height = sum(len(grid) + 2 * HEADING_HEIGHT_PX for grid in grids)
    sheet, top = np.full((height, grids[0].shape[1], 3), SHEET_BACKGROUND, np.uint8), 0
    for heading, grid in zip(sections, grids, strict=True):
        top += 2 * HEADING_HEIGHT_PX
        draw_label(sheet, heading, (0, top), SHEET_BACKGROUND, HEADING_HEIGHT_PX)
        sheet[top : top + len(grid), : grid.shape[1]] = grid
        top += len(grid)
    return sheet
