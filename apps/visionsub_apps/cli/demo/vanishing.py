"""The vanishing point demo: calibrate and rectify a rendered street corner."""

from pathlib import Path

from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import read_photo
from visionsub_apps.cli.demo import DemoResult
from visionsub_apps.cli.vanishing.detect import format_detection
from visionsub_apps.tasks.protocol import ignore_progress
from visionsub_apps.tasks.samples import STREET_CAMERA, write_street_photo
from visionsub_apps.tasks.vanishing.detect import OUTPUT_KINDS, DetectionOptions, detect_perspective
from visionsub_apps.tasks.vanishing.upright import RectificationOptions, rectify_image


def run_demo(directory: Path) -> DemoResult:
    """Write the sample image and its outputs to `directory`."""
    camera, input_path = STREET_CAMERA, write_street_photo(directory)
    writer = OutputWriter(input_path.with_suffix(""), (input_path,))
    options = DetectionOptions(save=OUTPUT_KINDS)
    result = detect_perspective(options, input_path, writer, ignore_progress)
    rectify_image(RectificationOptions(), input_path, writer, ignore_progress)
    truth = f"{camera.focal_px:.0f} px, {camera.roll_deg:.1f}°, {camera.pitch_deg:.1f}°"
    summary = f"{format_detection(result.to_dict())}; rendered with {truth}"
    return DemoResult(summary, read_photo(result.files["overlay"]).pixels)
