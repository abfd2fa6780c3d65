"""Orientation and focal length from EXIF. Corrupt entries are treated as absent."""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from PIL import ExifTags, Image

from visionsub.media.image_ops import Size

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MIN_SENSOR_DIAGONAL_MM, MAX_SENSOR_DIAGONAL_MM = 3, 70  # from phones to medium format
RESOLUTION_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # by FocalPlaneResolutionUnit
DEFAULT_RESOLUTION_UNIT = 2  # inches

Tag = ExifTags.Base


@dataclass(frozen=True)
class Exif:
    """The EXIF orientation (1 to 8) and the 35 mm equivalent focal length in millimeters."""

    orientation: int = 1
    focal_35mm: float | None = None
    editable_side_px: float | None = None  # from tags that give the focal length, if editable

    def is_focal_reliable(self, size: Size) -> bool:
        """Return False if a resize to `size` may have invalidated the focal length.

        Editors update the dimension tags but keep FocalPlaneXResolution, so the sensor size that
        follows from both is too small. Dimensions larger than `size` were evidently not updated.
        """
        return self.editable_side_px is None or self.editable_side_px > max(size)


def convert_focal_to_pixels(focal_35mm: float, size: Size) -> float:
    """Convert a 35 mm equivalent focal length to pixels.

    The equivalence is defined on the diagonal, so it is invariant to rotation and resizing.

    Parameters
    ----------
    focal_35mm : float
        Equivalent focal length, in millimeters.
    size : (int, int)
        Image width and height, in pixels.

    Returns
    -------
    float
        Focal length, in pixels.
    """
    return focal_35mm * math.hypot(*size) / FULL_FRAME_DIAGONAL_MM


def read_exif(image: Image.Image) -> Exif:
    """Return the orientation and focal length of `image`, with defaults for missing tags."""
    orientation, focal_35mm, editable_side_px = 1, None, None
    with suppress(Exception):  # Pillow's EXIF parser raises many exception types on corrupt data
        tags = image.getexif()
        if tags.get(Tag.Orientation) in range(1, 9):
            orientation = int(tags[Tag.Orientation])
        lens_tags = tags.get_ifd(ExifTags.IFD.Exif)
        stated_focal_35mm = _get_positive_value(lens_tags, Tag.FocalLengthIn35mmFilm)
        focal_35mm = stated_focal_35mm or _derive_focal_35mm(lens_tags)
        is_camera_file = Tag.MakerNote in lens_tags and Tag.Software not in tags
        if focal_35mm and not stated_focal_35mm and not is_camera_file:
            editable_side_px = max(_get_dimensions(lens_tags))
    return Exif(orientation, focal_35mm, editable_side_px)


def _get_dimensions(tags: dict[int, Any]) -> tuple[float, float]:
    return _get_positive_value(tags, Tag.ExifImageWidth), _get_positive_value(
        tags, Tag.ExifImageHeight
    )


def _derive_focal_35mm(tags: dict[int, Any]) -> float | None:
    """Compute the equivalent focal length from the physical one and the sensor size."""
    focal_mm = _get_positive_value(tags, Tag.FocalLength)
    resolution = _get_positive_value(tags, Tag.FocalPlaneXResolution)
    if not focal_mm or not resolution:
        return None
    unit = tags.get(Tag.FocalPlaneResolutionUnit, DEFAULT_RESOLUTION_UNIT)
    diagonal_mm = math.hypot(*_get_dimensions(tags)) / resolution * RESOLUTION_UNIT_MM.get(unit, 0)
    if not MIN_SENSOR_DIAGONAL_MM <= diagonal_mm <= MAX_SENSOR_DIAGONAL_MM:
        return None
    return focal_mm * FULL_FRAME_DIAGONAL_MM / diagonal_mm


def _get_positive_value(tags: dict[int, Any], tag: int) -> float:
    """Return the value of `tag` if it is a positive finite number, and 0 otherwise."""
    value = tags.get(tag)
    return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else 0
