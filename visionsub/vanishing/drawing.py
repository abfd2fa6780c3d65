"""The overlay: line segments colored by vanishing point, the points, and the horizon."""

from collections.abc import Sequence

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.drawing.primitives import (
    BLACK,
    LUMA_WEIGHTS,
    WHITE,
    Color,
    compute_line_width,
    compute_text_height,
    draw_label,
    get_palette_color,
)
from visionsub.engine.subspace import normalize_rows
from visionsub.media.image_ops import get_image_size, rescale_points
from visionsub.media.photo import ImageSource, read_photo
from visionsub.vanishing.perspective import Perspective, check_perspective

BRIGHTNESS_FACTOR, SATURATION_FACTOR = 0.72, 0.6  # dim the image, so that the lines stand out
FRACTION_BITS = 4  # OpenCV takes subpixel positions as fixed-point numbers
HORIZON_RADIUS_DIAGONALS = 2.0  # reaches the image border under strong barrel distortion too
LABEL_SIZE = (6.5, 1.7)  # width and height, in text heights
MAX_SEGMENTS_PER_POINT = 160  # the longest; more would hide the image


def draw_perspective(image: ImageSource, perspective: Perspective) -> ImageArray:
    """Draw the vanishing points, their line segments and the horizon on a copy of an image.

    Parameters
    ----------
    image : path, array, Photo, bytes or file object
        The image in which `perspective` was detected, at any scale.
    perspective : Perspective
        The result of `detect` or `from_segments`.

    Returns
    -------
    ndarray of shape (height, width, 3)
        A new 8-bit RGB array of the size of `image`; for a `Photo`, of its full size.
    """
    check_perspective(perspective)
    desaturation = SATURATION_FACTOR * np.eye(3) + (1 - SATURATION_FACTOR) * np.array(LUMA_WEIGHTS)
    dimmed = cv2.transform(read_photo(image).pixels, BRIGHTNESS_FACTOR * desaturation)
    canvas = np.asarray(dimmed, np.uint8)
    indices = range(len(perspective.points))
    for index in reversed(indices):
        _draw_segments(canvas, perspective, index)
    if perspective.horizon is not None:
        _draw_horizon(canvas, np.array(perspective.horizon), perspective)
    label_positions = [_draw_point(canvas, perspective, index) for index in indices]
    _draw_labels(canvas, label_positions, perspective.roles)
    return canvas


def _draw_segments(canvas: ImageArray, perspective: Perspective, index: int) -> None:
    endpoints = perspective.segments_of(index).reshape(-1, 2, 2)
    lengths = np.linalg.norm(endpoints[:, 0] - endpoints[:, 1], axis=1)
    longest = endpoints[np.argsort(-lengths)[:MAX_SEGMENTS_PER_POINT]]
    scaled = rescale_points(longest, perspective.size, get_image_size(canvas))
    _draw_polylines(canvas, scaled, get_palette_color(index), compute_line_width(canvas))


def _draw_horizon(canvas: ImageArray, horizon: FloatArray, perspective: Perspective) -> None:
    size = perspective.size
    normal, center, radius = horizon[:2], np.divide(size, 2), np.hypot(*size)
    distance = normal @ center + horizon[2]
    if abs(distance) < radius:
        offsets = np.linspace(-HORIZON_RADIUS_DIAGONALS, HORIZON_RADIUS_DIAGONALS, 129) * radius
        line = center - distance * normal + np.outer(offsets, [-normal[1], normal[0]])
        curve = _project_to_canvas(line, perspective, canvas)
        if len(curve := curve[np.isfinite(curve).all(axis=1)]):
            _draw_outlined(canvas, curve[None], WHITE)


def _project_to_canvas(
    pixels: FloatArray, perspective: Perspective, canvas: ImageArray
) -> FloatArray:
    """Map pinhole pixels through the lens to the canvas; NaN where the lens has no image."""
    if perspective.camera is not None:
        pixels = perspective.camera.distort_points(pixels)
    return rescale_points(pixels, perspective.size, get_image_size(canvas))


def _draw_point(canvas: ImageArray, perspective: Perspective, index: int) -> FloatArray:
    """Draw a circle on the point, or an arrow toward it, and return the position of its label."""
    unit, center = compute_text_height(canvas), np.divide(get_image_size(canvas), 2)
    point = perspective.points[index]
    position = _project_to_canvas(perspective.pixels[index], perspective, canvas)
    if (np.abs(position - center) < center).all():
        angles = np.linspace(0, 2 * np.pi, 33)
        circle = position + 0.6 * unit * np.column_stack([np.cos(angles), np.sin(angles)])
        _draw_outlined(canvas, circle[None], get_palette_color(index))
        return np.asarray(position + np.array([0.9, -0.5]) * unit)
    direction = normalize_rows(point[:2] - point[2] * np.divide(perspective.size, 2))
    tip = center + direction / np.max(np.abs(direction) / np.maximum(center - unit / 2, 1))
    base, normal = tip - unit * direction, 0.55 * unit * np.array([-direction[1], direction[0]])
    tail = tip - 3 * unit * direction
    arrow = np.array([[tail, tip], [base + normal, tip], [base - normal, tip]])
    _draw_outlined(canvas, arrow, get_palette_color(index))
    label_offset = (0.7, 0.7) if abs(direction[1]) > 0.7 else (-1.5, -0.9)
    return np.asarray(tail + np.multiply(label_offset, unit))


def _draw_labels(canvas: ImageArray, positions: Sequence[FloatArray], roles: Sequence[str]) -> None:
    """A label that overlaps an earlier one moves toward the center row of the image."""
    if not roles:
        draw_label(canvas, "no vanishing points", (0, 0))
    width, height = np.multiply(LABEL_SIZE, compute_text_height(canvas))
    occupied = np.empty((0, 2))
    for index, (position, role) in enumerate(zip(positions, roles, strict=True)):
        position = np.clip(position, (0, height), (canvas.shape[1] - width, canvas.shape[0]))
        step = (0, np.copysign(height / 4, len(canvas) / 2 - position[1]))
        while (np.abs(occupied - position) < (width, height)).all(axis=1).any():
            position = position + step
        occupied = np.vstack([occupied, position])
        draw_label(canvas, f"{index + 1} {role}", position.tolist(), get_palette_color(index))


def _draw_outlined(canvas: ImageArray, polylines: FloatArray, color: Color) -> None:
    width = compute_line_width(canvas) + 1
    _draw_polylines(canvas, polylines, BLACK, 2 * width)
    _draw_polylines(canvas, polylines, color, width)


def _draw_polylines(canvas: ImageArray, polylines: FloatArray, color: Color, width: int) -> None:
    fixed_point = np.rint(polylines * 2**FRACTION_BITS).astype(np.int32)
    cv2.polylines(canvas, list(fixed_point), False, color, width, cv2.LINE_AA, FRACTION_BITS)
