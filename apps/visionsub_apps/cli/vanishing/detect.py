"""`visionsub vanishing detect`. The task is imported on use, to keep `--help` fast."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from visionsub_apps.cli import console
from visionsub_apps.cli.options import (
    DEFAULT_BATCH_ARGUMENTS,
    BatchArguments,
    Inputs,
    Show,
    parse_save,
)
from visionsub_apps.cli.vanishing.options import (
    DEFAULT_CAMERA_ARGUMENTS,
    CameraArguments,
    to_camera_options,
)

if TYPE_CHECKING:
    from visionsub_apps.batch.jobs import Record

FOCAL_SOURCE_LABELS = {"option": "given", "exif": "from EXIF", "lines": "from the lines"}


def run_detect(
    inputs: Inputs,
    /,
    *,
    camera: CameraArguments = DEFAULT_CAMERA_ARGUMENTS,
    save: Annotated[str, Parameter(help="Any of overlay,fspy, or none.")] = "overlay",
    show: Show = False,
    batch: BatchArguments = DEFAULT_BATCH_ARGUMENTS,
) -> int:
    """Find the vanishing points, the horizon and the camera of photos."""
    from visionsub_apps.batch.planning import plan_jobs
    from visionsub_apps.cli.batches import run_batch
    from visionsub_apps.tasks.vanishing.detect import (
        OUTPUT_KINDS,
        DetectionOptions,
        detect_perspective,
    )

    options = DetectionOptions(
        camera=to_camera_options(camera), save=parse_save(save, OUTPUT_KINDS), preview=show
    )
    jobs = plan_jobs(inputs, batch.output, on_warning=console.print_warning)
    return run_batch(detect_perspective, options, jobs, batch, format_detection, show=show)


def format_detection(record: Record) -> str:
    """Summarize a record of `vanishing detect` in one line."""
    camera, point_count = record["camera"], len(record["vanishing_points"])
    if not point_count:
        return "no vanishing points"
    parts = [console.format_count(point_count, "vanishing point"), _format_focal_length(record)]
    if camera["may_be_sideways"]:
        parts.append("the photo may lie on its side: give --up")
    else:
        parts += [
            f"{name} {camera[f'{name}_deg']:z.1f}° ± {camera[f'{name}_sigma_deg']:.1f}°"
            for name in ("roll", "pitch")
        ]
    if camera["distortion"]:
        parts.append(f"distortion {camera['distortion']:.2f}")
    return ", ".join(parts)


def _format_focal_length(record: Record) -> str:
    from visionsub.media.exif import convert_focal_to_pixels

    camera = record["camera"]
    if camera["focal_px"] is None:
        return "focal length not determined"
    sigma = f" ± {camera['focal_sigma_px']:.0f}" if camera["focal_sigma_px"] else ""
    focal_mm = camera["focal_px"] / convert_focal_to_pixels(1, record["size"])
    source = FOCAL_SOURCE_LABELS[camera["focal_source"]]
    return f"focal length {camera['focal_px']:.0f}{sigma} px ({focal_mm:.0f} mm, {source})"
