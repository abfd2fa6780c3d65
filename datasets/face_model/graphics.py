"""Negative training images that are not photographic: text, tables, maps, diagrams and lights."""

import string
from functools import cache
from pathlib import Path

import cv2
import matplotlib as mpl
import numpy as np
from clutter import (
    SIDE_PX,
    apply_gaussian_blur,
    choose_item,
    generate_smooth_noise,
    render_photo_crop,
    simulate_camera,
    to_uint8,
)
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from visionsub.arrays import FloatArray, ImageArray

FONT_NAMES = (  # among those that Matplotlib bundles
    "DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSerif",
    "DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralItalic",
)  # fmt: skip
ALPHABETS = (
    string.ascii_lowercase + "aeiounrst",
    string.ascii_uppercase,
    string.digits + "0.,",
    string.ascii_letters + string.digits + string.punctuation,
)
SHAPE = (SIDE_PX, SIDE_PX)


def render_random_graphic(rng: Generator) -> ImageArray:
    """Render a square image, either as a screenshot or as seen by a camera."""
    if rng.random() < 0.25:
        scene = render_lights(rng)
    else:
        render_ink = choose_item((render_text, render_table, render_map, render_diagram), rng)
        scene = _print_on_background(render_ink(rng), rng)
    scene = np.rot90(scene, int(rng.integers(4)) if rng.random() < 0.3 else 0).copy()
    return to_uint8(scene) if rng.random() < 0.4 else simulate_camera(scene, rng.random() ** 2, rng)


def render_text(rng: Generator) -> FloatArray:
    """Return the ink coverage of a paragraph."""
    size_px = 7 * 2 ** rng.uniform(0, 3)
    ys = np.arange(0, SIDE_PX, size_px * rng.uniform(1, 2))
    return _draw_labels([(0, y) for y in ys], size_px, round(2.2 * SIDE_PX / size_px), rng)


def render_table(rng: Generator) -> FloatArray:
    """Return the ink coverage of a grid of short entries, with optional rules."""
    size_px, length = 7 * 2 ** rng.uniform(0, 1.8), int(rng.integers(1, 6))
    xs = np.arange(0, SIDE_PX, size_px * (0.6 * length + rng.uniform(0.4, 2.5)))
    ys = np.arange(0, SIDE_PX, size_px * rng.uniform(1.2, 2.6))
    margin = rng.uniform(0.1, 0.5) * size_px
    ink = _draw_labels([(x + margin, y + margin) for x in xs for y in ys], size_px, length, rng)
    for lines, offsets in ((ink, ys), (ink.T, xs)):
        if rng.random() < 0.7:
            lines[offsets.astype(int)] = rng.uniform(0.2, 1)
    return ink


def render_map(rng: Generator) -> FloatArray:
    """Return the ink coverage of filled regions with contour lines, roads and labels."""
    field = sum(0.5**k * generate_smooth_noise(SHAPE, 5 * 2**k, rng) for k in range(4))
    regions = np.floor(rng.uniform(0.3, 2) * field).astype(int)
    ink = rng.uniform(0, rng.random(), 16).astype(np.float32)[regions % 16]
    ink[(regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, 1, 1))] = rng.random()
    for _ in range(rng.integers(15)):
        steps = rng.normal(rng.normal(0, 10, 2), 8, (15, 2))
        road = (rng.uniform(0, SIDE_PX, 2) + steps.cumsum(axis=0)).astype(np.int32)
        cv2.polylines(ink, [road], False, rng.random(), int(rng.integers(1, 4)))
    return np.asarray(np.maximum(ink, _scatter_labels(rng)))


def render_diagram(rng: Generator) -> FloatArray:
    """Return the ink coverage of boxes, circles, markers, connectors and labels."""
    layer = np.zeros(SHAPE, np.uint8)
    for _ in range(rng.integers(8, 50)):
        corner, size = rng.integers(0, SIDE_PX, 2), (2 ** rng.uniform(1.5, 6.3, 2)).astype(int)
        start, end = corner.tolist(), (corner + size * rng.choice([-1, 1], 2)).tolist()
        level, thickness = int(rng.integers(60, 256)), int(rng.choice([-1, 1, 1, 2, 3]))
        match rng.integers(3):
            case 0:
                cv2.rectangle(layer, start, end, level, thickness)
            case 1:
                cv2.circle(layer, start, int(size[0] // 2), level, thickness, cv2.LINE_AA)
            case _:
                cv2.arrowedLine(layer, start, end, level, abs(thickness), cv2.LINE_AA)
    return np.maximum(layer / np.float32(255), _scatter_labels(rng))


def render_lights(rng: Generator) -> FloatArray:
    """Render bright blobs on black, such as lamps, stars, flames and lit objects at night."""
    image = np.zeros(SHAPE, np.float32)
    for _ in range(3):
        layer, radius = np.zeros(SHAPE, np.float32), 2 ** rng.uniform(0.5, 4.7)
        for center in rng.uniform(0, SIDE_PX, (round(rng.uniform(30, 200) / radius), 2)):
            size = 2 * radius * np.exp(rng.normal(0, 0.3, 2))
            cv2.ellipse(layer, (tuple(center), tuple(size), rng.normal(0, 40)), rng.random(), -1)
        image += apply_gaussian_blur(layer, 0.5 + min(4, radius / 2) * rng.random())
    texture = 1 + rng.random() * (render_photo_crop(rng) / 128 - 1)
    return np.asarray((rng.uniform(0, 20) + rng.uniform(150, 400) * image * texture).clip(0, 255))


def _print_on_background(ink: FloatArray, rng: Generator) -> FloatArray:
    background = rng.uniform(170, 255) + rng.random() ** 6 * (render_photo_crop(rng) - 200)
    page = np.asarray(background + ink * (rng.uniform(0, 110) - background), np.float32)
    return 255 - page if rng.random() < 0.3 else page


def _scatter_labels(rng: Generator) -> FloatArray:
    positions = rng.uniform(0, SIDE_PX, (rng.integers(25), 2)).tolist()
    return _draw_labels(positions, rng.uniform(7, 18), int(rng.integers(1, 9)), rng)


def _draw_labels(
    positions: list[tuple[float, float]], size_px: float, length: int, rng: Generator
) -> FloatArray:
    """Return the ink coverage of `length` random characters at each position, in one font."""
    font = _load_font(choose_item(FONT_NAMES, rng), round(size_px))
    alphabet = choose_item(ALPHABETS, rng)
    characters = list(alphabet + " " * (len(alphabet) // 6))
    layer = Image.new("L", SHAPE)
    canvas = ImageDraw.Draw(layer)
    for position in positions:
        canvas.text(position, "".join(rng.choice(characters, length)), 255, font)
    return np.asarray(layer, np.float32) / 255


@cache
def _load_font(name: str, size_px: int) -> ImageFont.FreeTypeFont:
    path = Path(mpl.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(path, size_px, layout_engine=ImageFont.Layout.BASIC)
