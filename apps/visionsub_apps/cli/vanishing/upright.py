"""`visionsub vanishing upright`. The task is imported on use, to keep `--help` fast."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from visionsub.errors import ParameterError
from visionsub_apps.cli import console
from visionsub_apps.cli.options import (
    DEFAULT_BATCH_ARGUMENTS,
    BatchArguments,
    Inputs,
    Show,
)
from visionsub_apps.cli.vanishing.options import (
    DEFAULT_CAMERA_ARGUMENTS,
    CameraArguments,
    to_camera_options,
)

if TYPE_CHECKING:
    from visionsub.vanishing import WarpOptions
    from visionsub_apps.batch.jobs import Record


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class WarpArguments:
    """The geometry of the copy."""

    mode: Annotated[
        Literal["vertical", "level", "wall", "document"],
        Parameter(
            help="Make verticals vertical, only level the horizon, make a wall frontal, or crop "
            "to a page."
        ),
    ] = "vertical"
    guide: Annotated[
        list[str] | None,
        Parameter(
            help="X1,Y1,X2,Y2 of a line to make vertical or horizontal, in pixels. Repeat it: one "
            "rotates, and two of one orientation correct the perspective.",
            negative=(),
            allow_leading_hyphen=True,
        ),
    ] = None
    angle: Annotated[
        float | None, Parameter(help="Only rotate, counterclockwise by this many degrees.")
    ] = None
    corners: Annotated[
        str | None,
        Parameter(
            help="X,Y of the four corners of a rectangle to crop to, clockwise from its top left.",
            allow_leading_hyphen=True,
        ),
    ] = None
    strength: Annotated[
        float | None,
        Parameter(
            help="Fraction of the correction to apply, from 0 to 1. By default 1, or less if only "
            "that keeps the subject of a steep view whole."
        ),
    ] = None
    aspect: Annotated[
        str, Parameter(help="Aspect ratio of the copy: free, original, or W:H such as 3:2.")
    ] = "free"
    keep_all: Annotated[
        bool, Parameter(help="Do not crop: keep the whole image, padded with black.")
    ] = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EncoderArguments:
    """The file of the copy."""

    format: Annotated[
        str | None,
        Parameter(help="Such as jpg, png, tif, webp, avif or heic. By default that of the photo."),
    ] = None
    quality: Annotated[
        int | None,
        Parameter(help="From 1 to 100, for lossy formats. By default that of a JPEG, else 92."),
    ] = None
    metadata: Annotated[
        Literal["no-gps", "none"],
        Parameter(help="Keep credits, captions and dates but no position, or no EXIF and XMP."),
    ] = "no-gps"


DEFAULT_WARP_ARGUMENTS = WarpArguments()
DEFAULT_ENCODER_ARGUMENTS = EncoderArguments()


def run_upright(
    inputs: Inputs,
    /,
    *,
    warp: WarpArguments = DEFAULT_WARP_ARGUMENTS,
    encoder: EncoderArguments = DEFAULT_ENCODER_ARGUMENTS,
    camera: CameraArguments = DEFAULT_CAMERA_ARGUMENTS,
    show: Show = False,
    batch: BatchArguments = DEFAULT_BATCH_ARGUMENTS,
) -> int:
    """Write straightened copies of photos, at full resolution and in their own format."""
    from visionsub.media.image_encoder import EncoderOptions
    from visionsub_apps.batch.planning import plan_jobs
    from visionsub_apps.cli.batches import run_batch
    from visionsub_apps.tasks.vanishing.upright import RectificationOptions, rectify_image

    options = RectificationOptions(
        camera=to_camera_options(camera),
        warp=_to_warp_options(warp),
        encoder=EncoderOptions(
            format=encoder.format, quality=encoder.quality, metadata=encoder.metadata
        ),
        preview=show,
    )
    jobs = plan_jobs(inputs, batch.output, on_warning=console.print_warning)
    return run_batch(rectify_image, options, jobs, batch, format_rectification, show=show)


def format_rectification(record: Record) -> str:
    """Summarize a record of `vanishing upright` in one line."""
    width, height = record["size"]
    parts = [f"rotated by {record['turn_deg']:.1f}°"]
    if record["strength"] < 1:
        parts.append(f"strength {record['strength']:g}")
    if record["distortion"]:
        parts.append("lens distortion removed")
    return ", ".join([*parts, f"{width} × {height} pixels"])


def _to_warp_options(arguments: WarpArguments) -> WarpOptions:
    from visionsub.vanishing import WarpOptions

    corners = arguments.corners
    return WarpOptions.from_arguments(
        arguments.mode,
        crop=not arguments.keep_all,
        guides=[_parse_coordinates(text, "--guide", 2) for text in arguments.guide or ()],
        angle=arguments.angle,
        corners=None if corners is None else _parse_coordinates(corners, "--corners", 4),
        strength=arguments.strength,
        aspect=arguments.aspect,
    )


def _parse_coordinates(text: str, option: str, point_count: int) -> list[float]:
    try:
        values = [float(word) for word in text.split(",")]
    except ValueError:
        values = []
    if len(values) != 2 * point_count:
        pattern = ",".join(f"X{number},Y{number}" for number in range(1, point_count + 1))
        raise ParameterError(f"{option} takes {pattern} in pixels, but not {text!r}")
    return values
