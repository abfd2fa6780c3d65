"""Contact sheets of grouped faces."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from visionsub.arrays import ImageArray
from visionsub.drawing.contact_sheet import SHEET_BACKGROUND, draw_contact_sheet
from visionsub.drawing.primitives import draw_label
from visionsub.faces.index import IndexedFace
from visionsub.media.image_ops import shrink_image
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import encode_image, read_photo
from visionsub_apps.tasks.faces.group_crops import index_groups_by_name
from visionsub_apps.tasks.protocol import Progress, ProgressCallback

SHEET_SUFFIX = ".sheet.jpg"
FACES_PER_SHEET = 400  # about 2,000 px square; a larger group continues on further pages
THUMBNAIL_SIDE_PX = 96
CAPTION_HEIGHT_PX, CAPTION_STRIP_HEIGHT_PX = 11, 18
MAX_CAPTION_LENGTH = 14
CELL_SIZE = (THUMBNAIL_SIDE_PX, THUMBNAIL_SIDE_PX + CAPTION_STRIP_HEIGHT_PX)


def write_group_sheets(
    faces: Sequence[IndexedFace],
    groups: Sequence[int],
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> list[Path]:
    """Write a sheet for each group and one for all singletons; return each face's sheet."""
    pages = dict(_paginate_groups(groups))
    output_writer = output_writer.with_common_number(pages, SHEET_SUFFIX)
    paths: dict[int, Path] = {}
    for count, (name, indices) in enumerate(pages.items(), 1):
        sheet = draw_contact_sheet([_draw_cell(faces[index]) for index in indices], CELL_SIZE)
        data = encode_image(sheet, ".jpg")
        path = output_writer.with_name(name).write_bytes(SHEET_SUFFIX, data, private=True)
        paths |= dict.fromkeys(indices, path)
        on_progress(Progress(count, len(pages)))
    # An earlier run may have had more groups, whose sheets would be mistaken for this run's.
    output_writer.remove_stale_outputs(f"group-*{SHEET_SUFFIX}", keep=set(paths.values()))
    return [paths[index] for index in range(len(faces))]


def _paginate_groups(groups: Sequence[int]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the name of each sheet with the indices of its faces."""
    for name, indices in index_groups_by_name(groups).items():
        for page, page_indices in enumerate(batched(indices, FACES_PER_SHEET, strict=False), 1):
            yield name if page == 1 else f"{name}-page{page}", page_indices


def _draw_cell(face: IndexedFace) -> ImageArray:
    """Caption the crop with the end of its photo's path, where a camera puts the number."""
    caption = f"{face.path.parent.name}/{face.path.stem}".lstrip("/")
    if len(caption) > MAX_CAPTION_LENGTH:
        caption = "…" + caption[1 - MAX_CAPTION_LENGTH :]
    thumbnail = shrink_image(read_photo(face.crop).pixels, THUMBNAIL_SIDE_PX)
    cell = np.full((*CELL_SIZE[::-1], 3), SHEET_BACKGROUND, np.uint8)
    height, width = thumbnail.shape[:2]
    left = (CELL_SIZE[0] - width) // 2
    cell[:height, left : left + width] = thumbnail
    draw_label(cell, caption, (0, CELL_SIZE[1]), SHEET_BACKGROUND, CAPTION_HEIGHT_PX)
    return cell
