"""A dry run of `vanishing upright`, which tells whether an image would be refused."""

from pathlib import Path

from visionsub.media.outputs import OutputWriter
from visionsub.vanishing.rectification.api import plan_source_warp
from visionsub_apps.tasks.protocol import ProgressCallback
from visionsub_apps.tasks.vanishing.upright import (
    RectificationOptions,
    RectificationResult,
    find_perspective,
)


def plan_rectification(
    options: RectificationOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> RectificationResult:
    """Return the warp that `rectify_image` would apply, or raise its error. Nothing is written."""
    perspective = find_perspective(options, input_path)
    return RectificationResult(warp=plan_source_warp(input_path, options.warp, perspective))
