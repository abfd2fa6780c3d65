"""The parameters of a rectification, validated independently of any image."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray
from visionsub.engine.validation import as_float_array
from visionsub.errors import InputError, ParameterError
from visionsub.media.image_ops import Size
from visionsub.vanishing.homography import compute_corner_sines

type Mode = Literal["vertical", "level", "wall", "document"]
type Aspect = str | float | tuple[float, float]
type Guide = tuple[float, float, float, float]
type Point = tuple[float, float]

MODES = get_args(Mode.__value__)
MIN_LENGTH_PX = 2.0  # of a guide or a side; a shorter one has no direction
MIN_CORNER_SINE = 0.03  # a corner within 2° of a straight or a zero angle is degenerate
MAX_ASPECT_RATIO = 100.0


@dataclass(frozen=True, kw_only=True)
class WarpOptions:
    """The geometric parameters of `upright`, as immutable values. `from_arguments` validates."""

    mode: Mode = "vertical"
    crop: bool = True
    guides: tuple[Guide, ...] = ()
    angle: float | None = None
    corners: tuple[Point, ...] | None = None
    strength: float | None = None
    aspect: Literal["free", "original"] | float = "free"

    @classmethod
    def from_arguments(
        cls,
        mode: Mode = "vertical",
        *,
        crop: bool = True,
        guides: ArrayLike | None = None,
        angle: float | None = None,
        corners: ArrayLike | None = None,
        strength: float | None = None,
        aspect: Aspect = "free",
    ) -> Self:
        """Validate and convert the arguments of `upright`, or raise `ParameterError`."""
        if not isinstance(mode, str) or mode not in MODES:
            raise ParameterError(f"mode={mode!r} must be one of {', '.join(MODES)}")
        options = cls(
            mode=mode,
            crop=bool(crop),
            guides=() if guides is None else _validate_guides(guides),
            angle=_validate_number(angle, "angle", -360, 360),
            corners=None if corners is None else _validate_corners(corners),
            strength=_validate_number(strength, "strength", 0, 1),
            aspect=_parse_aspect(aspect),
        )
        if len(names := options._get_manual_names()) > 1:
            raise ParameterError(f"{' and '.join(names)} exclude each other; give one of them")
        return options

    @property
    def uses_vanishing_points(self) -> bool:
        """Whether the correction comes from `detect`."""
        return self.mode != "document" and not self._get_manual_names()

    def get_aspect_ratio(self, source_size: Size) -> float | None:
        """Return the requested width over height, or None if it is free."""
        if isinstance(self.aspect, str):
            return source_size[0] / source_size[1] if self.aspect == "original" else None
        return self.aspect

    def _get_manual_names(self) -> list[str]:
        values = {"guides": self.guides or None, "angle": self.angle, "corners": self.corners}
        return [name for name, value in values.items() if value is not None]


def format_coordinates(values: ArrayLike) -> str:
    """Format points for an error message, as the command takes them."""
    return ",".join(f"{value:g}" for value in np.ravel(values))


def _validate_number(value: object, name: str, minimum: float, maximum: float) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not minimum <= float(value) <= maximum:
        raise ParameterError(f"{name}={value!r} must be a number from {minimum} to {maximum}")
    return float(value)


def _as_coordinates(values: ArrayLike, name: str) -> FloatArray:
    try:
        return as_float_array(values, name).astype(np.float64)
    except InputError as error:
        raise ParameterError(str(error)) from None


def _validate_guides(guides: ArrayLike) -> tuple[Guide, ...]:
    array = _as_coordinates(guides, "guides")
    if array.size and array.shape != (4,) and array.shape[1:] not in [(4,), (2, 2)]:
        raise ParameterError(f"guides has shape {array.shape}; expected rows of x1, y1, x2, y2")
    rows = array.reshape(-1, 4).tolist()
    for row in rows:
        if math.dist(row[:2], row[2:]) < MIN_LENGTH_PX:
            raise ParameterError(
                f"the endpoints of guide {format_coordinates(row)} must be at least "
                f"{MIN_LENGTH_PX:g} pixels apart"
            )
    return tuple((x1, y1, x2, y2) for x1, y1, x2, y2 in rows)


def _validate_corners(corners: ArrayLike) -> tuple[Point, ...]:
    """Return the corners clockwise, from the same first one."""
    array = _as_coordinates(corners, "corners")
    if array.shape not in [(8,), (4, 2), (4, 1, 2)]:
        raise ParameterError(f"corners has shape {array.shape}; expected four points x, y")
    points, name = array.reshape(4, 2), f"corners {format_coordinates(array)}"
    if np.hypot(*(points - np.roll(points, 1, axis=0)).T).min() < MIN_LENGTH_PX:
        raise ParameterError(f"two of the {name} coincide; give four distinct points")
    sines = compute_corner_sines(points)
    if np.abs(sines).min() < MIN_CORNER_SINE:
        raise ParameterError(f"three of the {name} are collinear; give a convex quadrilateral")
    if sines.min() < 0 < sines.max():
        raise ParameterError(
            f"the {name} are not a convex quadrilateral; give them in the order top left, "
            "top right, bottom right, bottom left"
        )
    return tuple(map(tuple, (points if sines[0] > 0 else points[[0, 3, 2, 1]]).tolist()))


def _parse_aspect(aspect: Aspect) -> Literal["free", "original"] | float:
    match aspect:
        case str("free" | "original" as keyword):
            return keyword
        case str():
            sides: object = aspect.split(":")
        case _:
            sides = (aspect, 1) if isinstance(aspect, Real) else aspect
    try:
        width, height = np.asarray(sides, np.float64).tolist()
        ratio = width / height if height > 0 else math.nan
    except TypeError, ValueError:
        ratio = math.nan
    if not 1 / MAX_ASPECT_RATIO <= ratio <= MAX_ASPECT_RATIO:
        raise ParameterError(
            f"aspect={aspect!r} must be 'free', 'original' or width:height such as '3:2', "
            f"between 1:{MAX_ASPECT_RATIO:g} and {MAX_ASPECT_RATIO:g}:1"
        )
    return float(ratio)
