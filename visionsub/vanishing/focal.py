"""The `focal` argument: its units and its valid range."""

import math

from visionsub.errors import ParameterError
from visionsub.media.exif import convert_focal_to_pixels
from visionsub.media.image_ops import Size

type Focal = float | str | None  # pixels, "1450px", "26mm" or "estimate"

ESTIMATE = "estimate"
FOCAL_RANGE_DIAGONALS = (0.01, 1000)  # from half a millimeter to a telescope


def resolve_focal_px(focal: Focal, size: Size) -> float | None:
    """Convert the `focal` argument to pixels, or to None if it gives no value."""
    if focal is None or str(focal) == ESTIMATE:
        return None
    value, unit = parse_focal(focal)
    focal_px = convert_focal_to_pixels(value, size) if unit == "mm" else value
    low, high = (limit * math.hypot(*size) for limit in FOCAL_RANGE_DIAGONALS)
    if not low <= focal_px <= high:
        raise ParameterError(
            f"focal={focal!r} is outside the range of focal lengths for {size[0]} × {size[1]} "
            f"pixels, {low:.0f} to {high:.0f} px; check the unit"
        )
    return focal_px


def parse_focal(focal: float | str) -> tuple[float, str]:
    """Return the value and its unit: "px", or "mm" for a 35 mm equivalent."""
    text = focal.strip().lower() if isinstance(focal, str) else f"{focal}px"
    try:
        value = float(text[:-2])
    except ValueError:
        value = math.nan
    if not text.endswith(("mm", "px")) or not 0 < value < math.inf:
        raise ParameterError(
            f"focal={focal!r} must be a focal length such as 26mm (35 mm equivalent) or 1450px, "
            f"or {ESTIMATE}"
        )
    return value, text[-2:]
