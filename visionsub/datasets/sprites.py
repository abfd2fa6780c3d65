"""Procedural RGBA sprites of a country road, with grain so that all of them can be tracked."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, ImageArray

type Color = tuple[int, int, int]

CREAM, WINDOW_COLOR, CHARCOAL = (245, 238, 220), (52, 78, 104), (36, 38, 46)


def render_sky(rng: Generator) -> ImageArray:
    """Render clouds over two mountain ranges."""
    shape = (640, 1600)
    height = np.linspace(0, 1, shape[0])[:, None, None]
    base_color = _blend_colors((58, 118, 196), (214, 230, 240), height * np.ones((*shape, 1)))
    cloud = _make_fractal_noise(rng, (2 * shape[0], shape[1]), 160, 0.6)[::2, :, None]
    image = _to_rgba(
        _blend_colors(base_color, (255, 253, 248), np.clip(0.55 * cloud - 0.1, 0, 0.9))
    )
    for baseline, amplitude, rock_color in [(440, 36, (136, 154, 188)), (520, 22, (92, 124, 148))]:
        ridge = baseline + amplitude * _make_fractal_noise(rng, (1, shape[1]), 200, 0.52)
        rows, rock_noise = np.arange(shape[0])[:, None], _make_fractal_noise(rng, shape, 40, 0.75)
        snow = np.clip((425 - rows + 12 * rock_noise) / 8, 0, 1)[..., None]
        mountain = _to_rgba(
            _blend_colors(rock_color, (236, 241, 250), snow) + 7 * rock_noise[..., None]
        )
        image[:] = _blend_colors(image, mountain, np.clip(rows - ridge, 0, 1)[..., None])
    return _add_grain(image, rng, 2)


def render_meadow(rng: Generator, road: tuple[float, float]) -> ImageArray:
    """Render a top view, with a road between two fractions of the height."""
    shape = (700, 2400)
    grass_noise = np.clip(0.5 + 0.3 * _make_fractal_noise(rng, shape, 90, 0.85), 0, 1)[..., None]
    image = _to_rgba(_blend_colors((74, 124, 60), (160, 182, 92), grass_noise))
    for x, y in rng.integers(0, shape[::-1], (7000, 2)).tolist():
        _draw_disk(image, (x, y), 1, CREAM if x % 2 else (240, 210, 90))
    far, near = (round(fraction * shape[0]) for fraction in road)
    image[far:near, :, :3] = CREAM
    image[far + 3 : near - 3, :, :3] = (104, 106, 114)
    for x in range(0, shape[1], 70):
        _draw_rectangle(image, (x, (far + near) // 2 - 2, 36, 4), CREAM)
    return _add_grain(image, rng, 6)


def render_tree(rng: Generator) -> ImageArray:
    image = _create_transparent(200, 300)
    _draw_rectangle(image, (91, 150, 18, 150), (96, 70, 50))
    for angle, squared_radius, brightness in rng.random((420, 3)):
        x, y = np.sqrt(squared_radius) * np.array(
            [np.cos(angle * 2 * np.pi), np.sin(angle * 2 * np.pi)]
        )
        leaf = _blend_colors(
            (30, 76, 48), (130, 172, 78), np.array(0.35 + 0.3 * brightness - 0.2 * (x + y))
        )
        _draw_disk(image, (round(100 + 82 * x), round(108 + 92 * y)), 11, leaf.tolist())
    return _add_grain(image, rng, 6)


def render_balloon(rng: Generator) -> ImageArray:
    """Render a checkered envelope, lit from the left, over a basket."""
    y, x = np.mgrid[-1.02:1.78:420j, -1.02:1.02:306j]
    radius = np.where(y < 0.55, np.sqrt(np.maximum(1 - y**2, 1e-6)), 0.835 - 0.8 * (y - 0.55))
    normalized_x = np.clip(x / np.maximum(radius, 1e-3), -1, 1)
    panel = (np.floor(3.5 * np.arcsin(normalized_x)) + np.floor(4 * y)).astype(int)
    panel_colors = np.array([(206, 60, 62), CREAM, (48, 70, 128), CREAM])[panel % 4]
    image = _to_rgba(
        panel_colors * (0.86 - 0.14 * normalized_x - 0.12 * normalized_x**4)[..., None]
    )
    image[..., 3] = 255 * np.clip(150 * (radius - np.abs(x)), 0, 1) * (y < 1.32)
    for side in (-1, 1):
        cv2.line(image, (153 + 30 * side, 348), (153 + 20 * side, 385), (*CHARCOAL, 255), 3)
    _draw_rectangle(image, (129, 382, 48, 36), (140, 98, 56))
    return _add_grain(image, rng, 4)


def render_bus(rng: Generator, base_color: Color, window_count: int) -> ImageArray:
    """Render a side view."""
    width = 70 * window_count + 40
    image = _create_transparent(width, 200)
    _draw_rectangle(image, (2, 2, width - 4, 168), CREAM, corner_radius=26)
    _draw_rectangle(image, (2, 92, width - 4, 80), base_color, corner_radius=10)
    for x in range(26, width - 60, 70):
        _draw_rectangle(image, (x, 24, 56, 54), WINDOW_COLOR, corner_radius=8)
        cv2.line(image, (x + 14, 64), (x + 34, 34), (150, 182, 206, 255), 5, cv2.LINE_AA)
    for x in range(18, width - 24, 24):
        _draw_rectangle(image, (x, 104 + 12 * (x // 24 % 2), 12, 12), CREAM)
    for x in (64, width - 64):
        for radius, color in [(32, CHARCOAL), (17, CREAM), (6, CHARCOAL)]:
            _draw_disk(image, (x, 166), radius, color)
    return _add_grain(image, rng, 5)


def _make_fractal_noise(
    rng: Generator, shape: tuple[int, int], cell_px: int, persistence: float
) -> FloatArray:
    """Sum octaves of value noise, the coarsest of `cell_px`, to about unit variance."""
    total, gain, variance = np.zeros((1, 1), np.float32), 1.0, 0.0
    for size in (cell_px >> octave for octave in range(cell_px.bit_length() - 1)):
        grid = rng.standard_normal((-(-shape[0] // size), -(-shape[1] // size)), np.float32)
        total = cv2.resize(total, grid.shape[::-1], interpolation=cv2.INTER_CUBIC) + gain * grid
        gain, variance = gain * persistence, variance + gain**2
    return np.asarray(cv2.resize(total, shape[::-1]) / variance**0.5, np.float32)


def _add_grain(image: ImageArray, rng: Generator, strength: float) -> ImageArray:
    grain = strength * _make_fractal_noise(rng, (len(image), image.shape[1]), 8, 1)
    image[..., :3] = np.clip(image[..., :3] + grain[..., None], 0, 255)
    return image


def _blend_colors(
    first: Color | FloatArray | ImageArray, second: Color | ImageArray, fraction: FloatArray
) -> FloatArray:
    start = np.asarray(first, np.float32)
    return np.asarray(
        start + (np.asarray(second, np.float32) - start) * fraction.astype(np.float32)
    )


def _create_transparent(width: int, height: int) -> ImageArray:
    return np.zeros((height, width, 4), np.uint8)


def _to_rgba(rgb: FloatArray) -> ImageArray:
    return np.asarray(cv2.cvtColor(np.clip(rgb, 0, 255).astype(np.uint8), cv2.COLOR_RGB2RGBA))


def _draw_disk(
    image: ImageArray, center: tuple[int, int], radius: int, color: Sequence[float]
) -> None:
    cv2.circle(image, center, radius, (*color, 255), -1, cv2.LINE_AA)


def _draw_rectangle(
    image: ImageArray, box: Sequence[int], color: Color, corner_radius: int = 0
) -> None:
    x, y, width, height = box
    corners = (
        (x + corner_radius, y + corner_radius),
        (x + width - corner_radius, y + height - corner_radius),
    )
    cv2.rectangle(image, *corners, (*color, 255), -1)
    if corner_radius:
        cv2.rectangle(image, *corners, (*color, 255), 2 * corner_radius, cv2.LINE_AA)
