"""The arguments that the `vanishing` commands share."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from visionsub.errors import ParameterError

if TYPE_CHECKING:
    from visionsub_apps.tasks.vanishing.options import CameraOptions


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CameraArguments:
    """What is known about the camera."""

    focal: Annotated[
        str | None,
        Parameter(
            help="Focal length, such as 26mm (35 mm equivalent) or 1450px, or estimate to ignore "
            "EXIF. By default from EXIF, else from the lines."
        ),
    ] = None
    principal_point: Annotated[
        str | None, Parameter(help="X,Y in pixels of the upright image. By default its center.")
    ] = None
    up: Annotated[
        Literal["top", "bottom", "left", "right", "toward", "away"] | None,
        Parameter(
            help="Where the scene's up direction points: to a border of the photo, toward a "
            "camera that looks down, or away from one that looks up."
        ),
    ] = None


DEFAULT_CAMERA_ARGUMENTS = CameraArguments()


def to_camera_options(arguments: CameraArguments) -> CameraOptions:
    """Convert the parsed arguments to the options of a task."""
    from visionsub_apps.tasks.vanishing.options import CameraOptions

    text = arguments.principal_point
    principal_point = None if text is None else _parse_principal_point(text)
    return CameraOptions(focal=arguments.focal, principal_point=principal_point, up=arguments.up)


def _parse_principal_point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        x = y = math.nan
    if not math.isfinite(x + y):
        raise ParameterError(f"--principal-point takes X,Y such as 2016,1400, but not {text!r}")
    return x, y
