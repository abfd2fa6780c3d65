"""A sunny street corner, rendered through a known camera. Lengths are in meters."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets.pinhole import Pinhole
from visionsub.drawing.primitives import Color
from visionsub.media.image_ops import resize_image
from visionsub.vanishing.homography import clip_to_near_plane

type Polygon = tuple[FloatArray, FloatArray]  # (n, 3) corners of a convex polygon, and its color

CAMERA_POSITION_M = np.array([-10.5, -15.0, 1.9])  # the corner of the block is the origin
SUPERSAMPLING_FACTOR = 3
FRACTION_BITS = 4
NEAR_PLANE_M = 0.5  # nearer polygons are clipped
STORY_HEIGHT_M, BAY_WIDTH_M, GROUND_FLOOR_HEIGHT_M = 3.2, 2.6, 4.2
AMBIENT_LIGHT = np.array([0.70, 0.72, 0.82])  # skylight only
SUNLIGHT = np.array([1.03, 1.0, 0.94])
CREAM, GLASS, INK = (245, 238, 220), (52, 78, 104), (36, 38, 46)
ASPHALT, PAVING, REFLECTION = (96, 100, 112), (206, 196, 182), (128, 164, 196)
# For each house, starting at the corner: bay count, upper story count, wall and accent color.
CORNER_HOUSE = (4, 4, (232, 150, 112), (46, 104, 108))
HOUSES_ALONG_X = [
    (3, 3, (244, 214, 140), (188, 62, 58)),
    (4, 5, (156, 192, 200), (52, 72, 120)),
    (3, 4, (236, 226, 208), (58, 116, 84)),
    (5, 3, (200, 116, 100), (226, 170, 70)),
    (6, 5, (226, 200, 170), (52, 72, 120)),
]
HOUSES_ALONG_Y = [
    (3, 5, (240, 228, 206), (188, 62, 58)),
    (4, 3, (168, 196, 160), (226, 170, 70)),
    (4, 4, (238, 186, 172), (52, 72, 120)),
    (5, 6, (206, 212, 226), (58, 116, 84)),
    (6, 4, (244, 214, 140), (188, 62, 58)),
]


def render_street_corner(camera: Pinhole, seed: int = 0) -> ImageArray:
    """Render the scene by the painter's algorithm.

    Parameters
    ----------
    camera : Pinhole
        The walls run along the axes of its world, and their corner is at a yaw of 35°.
    seed : int
        Determines the clouds, windows, trees and sensor noise.

    Returns
    -------
    ndarray of shape (height, width, 3)
        8-bit RGB, of `camera.size`.
    """
    rng = np.random.default_rng(seed)
    canvas = cv2.resize(
        _render_sky(camera, rng), None, fx=SUPERSAMPLING_FACTOR, fy=SUPERSAMPLING_FACTOR
    )
    for corners, color in (*_generate_ground(), *_generate_block(rng), *_generate_trees(rng)):
        clipped = clip_to_near_plane(
            camera.project_directions(corners - CAMERA_POSITION_M), NEAR_PLANE_M
        )
        if len(clipped):
            xy = (clipped[:, :2] / clipped[:, 2:] + 0.5) * SUPERSAMPLING_FACTOR - 0.5
            fixed_point = np.rint(xy * 2**FRACTION_BITS).astype(np.int32)
            cv2.fillPoly(canvas, [fixed_point], color.tolist(), cv2.LINE_8, FRACTION_BITS)
    image = resize_image(np.asarray(canvas, np.uint8), camera.size)
    noise = 1.5 * rng.standard_normal((*image.shape[:2], 1), np.float32)
    return np.asarray(np.clip(image + noise, 0, 255), np.uint8)


@dataclass(frozen=True, eq=False)
class Plane:
    """A lit plane, whose third coordinate is the distance along its normal."""

    origin: FloatArray
    axes: FloatArray  # (3, 3) rows
    light: FloatArray

    def make_polygon(
        self, corners: list[tuple[float, float, float]], color: Color | FloatArray
    ) -> Polygon:
        return self.origin + np.array(corners) @ self.axes, self.light * color

    def make_rectangle(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        color: Color | FloatArray,
        offset: float = 0,
    ) -> Polygon:
        corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
        return self.make_polygon([(*corner, offset) for corner in corners], color)

    def generate_ledge(self, x: float, y: float, width: float, depth: float) -> Iterator[Polygon]:
        yield self.make_rectangle(x, y - depth / 2, width, depth / 2, (150, 124, 112))
        underside = [(x, y, 0), (x + width, y, 0), (x + width, y, depth), (x - depth, y, depth)]
        yield self.make_polygon(underside, 0.72 * np.array(CREAM))
        yield self.make_rectangle(x - depth, y, width + depth, 0.7 * depth, CREAM, offset=depth)


def _make_corner_walls(x: float, y: float) -> tuple[Plane, Plane]:
    """Return the sunlit and the shaded wall that meet at (x, y)."""
    origin = np.array([x, y, 0])
    return (
        Plane(origin, np.array([(1, 0, 0), (0, 0, 1), (0, -1, 0)]), SUNLIGHT),
        Plane(origin, np.array([(0, 1, 0), (0, 0, 1), (-1, 0, 0)]), AMBIENT_LIGHT),
    )


def _generate_block(rng: Generator) -> Iterator[Polygon]:
    """Yield the houses from back to front."""
    depth = CORNER_HOUSE[0] * BAY_WIDTH_M
    for street, houses in enumerate([HOUSES_ALONG_X, HOUSES_ALONG_Y]):
        starts = depth + BAY_WIDTH_M * np.cumsum([0, *(house[0] for house in houses[:-1])])
        for start, (bay_count, story_count, wall_color, accent_color) in zip(
            starts[::-1], houses[::-1], strict=True
        ):
            walls = _make_corner_walls(0, start) if street else _make_corner_walls(start, 0)
            yield walls[1 - street].make_rectangle(
                0, 0, depth, GROUND_FLOOR_HEIGHT_M + story_count * STORY_HEIGHT_M + 0.9, wall_color
            )
            yield from _generate_facade(
                walls[street], bay_count, story_count, wall_color, accent_color, rng
            )
    for wall in _make_corner_walls(0, 0):
        yield from _generate_facade(wall, *CORNER_HOUSE, rng)


def _generate_facade(
    wall: Plane,
    bay_count: int,
    story_count: int,
    wall_color: Color,
    accent_color: Color,
    rng: Generator,
) -> Iterator[Polygon]:
    width, height = (
        bay_count * BAY_WIDTH_M,
        GROUND_FLOOR_HEIGHT_M + story_count * STORY_HEIGHT_M + 0.6,
    )
    yield wall.make_rectangle(0, 0, width, height, wall_color)
    yield wall.make_rectangle(
        0, 0, width, GROUND_FLOOR_HEIGHT_M, 0.35 * np.array(wall_color) + 0.6 * np.array(CREAM)
    )
    yield from wall.generate_ledge(0, GROUND_FLOOR_HEIGHT_M, width, 0.25)
    for x in (BAY_WIDTH_M * bay for bay in reversed(range(bay_count))):
        yield from _generate_shop_window(wall, x, accent_color)
        for story in range(story_count):
            yield from _generate_window(
                wall,
                x + 0.7,
                GROUND_FLOOR_HEIGHT_M + 0.9 + story * STORY_HEIGHT_M,
                accent_color,
                rng.random(),
            )
    yield from wall.generate_ledge(0, height, width, 0.5)


def _generate_window(
    wall: Plane, x: float, y: float, shutter_color: Color, reflectance: float
) -> Iterator[Polygon]:
    glass = GLASS + reflectance**2 * np.subtract(REFLECTION, GLASS)
    yield wall.make_rectangle(x - 0.4, y, 2.0, 1.9, shutter_color)
    yield wall.make_rectangle(x, y, 1.2, 1.95, CREAM)
    for across in (0.1, 0.64):
        yield wall.make_rectangle(x + across, y + 0.08, 0.46, 1.15, glass)
        yield wall.make_rectangle(x + across, y + 1.31, 0.46, 0.52, 1.12 * glass)
    yield from wall.generate_ledge(x - 0.1, y - 0.12, 1.4, 0.16)


def _generate_shop_window(wall: Plane, x: float, accent_color: Color) -> Iterator[Polygon]:
    yield wall.make_rectangle(x + 0.3, 0.4, 2.0, 2.9, INK)
    for across in (0.4, 1.35):
        yield wall.make_rectangle(x + across, 0.5, 0.85, 2.0, (240, 200, 128))
    for stripe in range(7):
        left, stripe_color = x + 0.25 + 0.3 * stripe, CREAM if stripe % 2 else accent_color
        slope = [(left, 3.6, 0), (left + 0.3, 3.6, 0), (left + 0.3, 2.9, 0.9), (left, 2.9, 0.9)]
        yield wall.make_polygon(slope, stripe_color)
        yield wall.make_rectangle(left, 2.65, 0.3, 0.25, 0.88 * np.array(stripe_color), offset=0.9)


def _generate_ground() -> Iterator[Polygon]:
    yield Plane(np.zeros(3), np.eye(3), SUNLIGHT).make_rectangle(-3e3, -3e3, 6e3, 6e3, ASPHALT)
    for axes in (np.eye(3), np.eye(3)[[1, 0, 2]]):
        street = Plane(np.zeros(3), axes, SUNLIGHT)
        yield street.make_rectangle(-3.8, -3.8, 300, 0.3, (232, 226, 214))
        yield street.make_rectangle(-3.5, -3.5, 300, 10, PAVING)
        for stripe in range(8):
            yield street.make_rectangle(-3.0, -5.0 - 1.1 * stripe, 3.5, 0.55, CREAM)
        for dash in range(30):
            yield street.make_rectangle(3 + 5 * dash, -8.6, 2.5, 0.2, (240, 204, 96))


def _generate_trees(rng: Generator) -> Iterator[Polygon]:
    """Yield billboards, whose edges are outliers for the detector."""
    across = np.array([(1, -1, 0), (0, 0, np.sqrt(2)), (-1, -1, 0)]) / np.sqrt(2)
    circle = np.exp(2j * np.pi * np.arange(12) / 12)
    for x, y in [(44, -2.8), (29, -2.8), (15, -2.8), (-2.8, 38), (-2.8, 20)]:
        tree = Plane(np.array([x, y, 0]), across, SUNLIGHT)
        yield tree.make_rectangle(-0.12, 0, 0.24, 4, (92, 68, 52))
        for angle_fraction, squared_radius, light in rng.random((130, 3)):
            center = 1.7 * np.sqrt(squared_radius) * np.exp(2j * np.pi * angle_fraction)
            green = np.add((62, 112, 58), (40 * light + 12 * (center.real + center.imag)))
            leaves = center + 0.34 * circle
            yield tree.make_polygon(
                [(z.real, 4.9 + z.imag, 0) for z in leaves], green * (1, 1, 0.75)
            )


def _render_sky(camera: Pinhole, rng: Generator) -> ImageArray:
    """Render a gradient toward the horizon, with fractal noise as clouds."""
    columns, rows = np.meshgrid(
        np.linspace(0, camera.size[0], 160), np.linspace(0, camera.size[1], 120)
    )
    a, b, c = camera.horizon
    height = np.clip(1.5 * (a * columns + b * rows + c), 0, 1)[..., None]
    clouds = sum(
        cv2.resize(rng.normal(size=(2 * cells, cells)), (160, 120), interpolation=cv2.INTER_CUBIC)
        / cells**0.9
        for cells in (4, 8, 16, 32)
    )
    blue = (214, 230, 242) + height * np.subtract((62, 128, 208), (214, 230, 242))
    cover = np.clip(1.5 * np.atleast_3d(clouds) - 0.1, 0, 0.85)
    return resize_image(np.asarray(blue + cover * (252 - blue), np.uint8), camera.size)
