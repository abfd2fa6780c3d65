"""Validation of the pixel coordinates of regions and counting lines."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from visionsub.errors import InputError, ParameterError
from visionsub.media.image_ops import Size

type Point = tuple[float, float]

MAX_COORDINATE_PX = 100_000  # far above any frame size, and safe in OpenCV's fixed-point drawing


def convert_to_points(coordinates: ArrayLike, name: str) -> tuple[Point, ...]:
    """Return the points of X,Y,... or of an (n, 2) array, or raise an error about `name`."""
    try:
        xy = np.asarray(coordinates, float).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"{name} {coordinates!r} must be pairs of numbers X,Y") from error
    points = tuple((x, y) for x, y in xy.tolist())
    if not (np.abs(xy) <= MAX_COORDINATE_PX).all():
        raise ParameterError(
            f"{name} {format_points(points)} must have finite coordinates of at most "
            f"{MAX_COORDINATE_PX} pixels"
        )
    return points


def check_inside_frame(points: tuple[Point, ...], size: Size, name: str) -> None:
    """Raise `InputError` about `name` if a point is outside a frame of `size` (width, height)."""
    for x, y in points:
        if not (0 <= x <= size[0] and 0 <= y <= size[1]):
            raise InputError(
                f"{name} {format_points(points)} has the point {x:g},{y:g} outside the frame of "
                f"{size[0]} × {size[1]} pixels; give pixels of the upright frame"
            )


def compute_signed_distance(point: Point, start: Point, end: Point) -> float:
    """Return the distance from the line `start` → `end`; positive on its right, as y is down."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    return (dx * (point[1] - start[1]) - dy * (point[0] - start[0])) / float(np.hypot(dx, dy))


def format_points(points: Iterable[Point]) -> str:
    """Return the points as the command line takes them: X,Y,X,Y."""
    return ",".join(f"{x:g},{y:g}" for x, y in points)
