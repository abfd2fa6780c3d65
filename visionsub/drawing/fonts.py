"""Font fallback. OpenCV's built-in font lacks Greek, Vietnamese and Asian scripts."""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

BUILT_IN_FONT = "sans"


@lru_cache(maxsize=4096)
def select_font(text: str) -> cv2.FontFace:
    """Return the first font that has every glyph of `text`, trying OpenCV's built-in one first."""
    if text.isascii() or all(map(_has_built_in_glyph, text)):
        return _load_font(BUILT_IN_FONT)
    code_points = frozenset(map(ord, text))
    candidates = (path for path in _list_installed_fonts() if _has_glyphs(path, code_points))
    return _load_font(next(candidates, BUILT_IN_FONT))


@cache
def _load_font(name: str) -> cv2.FontFace:
    return cv2.FontFace(name)


@cache
def _has_built_in_glyph(character: str) -> bool:
    """OpenCV has no coverage query, but renders a missing glyph as a question mark."""
    glyph, question_mark = np.zeros((2, 32, 32), np.uint8)
    cv2.putText(glyph, character, (4, 24), (255,), _load_font(BUILT_IN_FONT), 16)
    cv2.putText(question_mark, "?", (4, 24), (255,), _load_font(BUILT_IN_FONT), 16)
    return character == "?" or not np.array_equal(glyph, question_mark)


@cache
def _list_installed_fonts() -> list[str]:
    """List Matplotlib's DejaVu Sans, then the system fonts with regular styles first."""
    import matplotlib
    from matplotlib.font_manager import findSystemFonts

    bundled_path = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    paths = (path for path in findSystemFonts() if "lastresort" not in path.casefold())
    return [str(bundled_path), *sorted(paths, key=lambda path: ("Regular" not in path, path))]


def _has_glyphs(path: str, code_points: frozenset[int]) -> bool:
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):  # FreeType cannot read the file
        return all(map(FT2Font(path).get_char_index, code_points))
    return False
