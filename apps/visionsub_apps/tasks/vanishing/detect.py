"""The task of `visionsub vanishing detect`: the points and the camera of one image."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from visionsub.errors import InputError
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import encode_image, read_photo
from visionsub.vanishing import Perspective, draw_perspective, fspy_project
from visionsub_apps.tasks.protocol import (
    PartialResultError,
    Progress,
    ProgressCallback,
    TaskResult,
)
from visionsub_apps.tasks.vanishing.options import CameraOptions

OUTPUT_KINDS = ("overlay", "fspy")
OVERLAY_MAX_SIDE_PX = 2000  # fills a screen, and a 12 MP JPEG then decodes at half size


@dataclass(frozen=True, kw_only=True)
class DetectionOptions:
    """The options of `detect_perspective`. `save` is a subset of `OUTPUT_KINDS`."""

    camera: CameraOptions = field(default_factory=CameraOptions)
    save: tuple[str, ...] = ("overlay",)
    preview: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class DetectionResult(TaskResult):
    """The vanishing points, horizon and camera of one image."""

    perspective: Perspective

    def to_dict(self) -> dict[str, Any]:
        return self.perspective.to_dict()


def detect_perspective(
    options: DetectionOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> DetectionResult:
    """Detect the vanishing points of one image, and write its overlay and fSpy project."""
    perspective = options.camera.detect_perspective(input_path)
    files: dict[str, Path] = {}
    overlay = None
    if options.preview or "overlay" in options.save:
        photo = read_photo(input_path, max_side=OVERLAY_MAX_SIDE_PX)
        overlay = draw_perspective(photo.pixels, perspective)
        if "overlay" in options.save:
            encoded = encode_image(overlay, ".jpg", _select_rgb_profile(photo.icc_profile))
            files["overlay"] = output_writer.write_bytes(".overlay.jpg", encoded)
    on_progress(Progress(1, 1, overlay if options.preview else None))
    if "fspy" in options.save:
        try:
            project = fspy_project(input_path, perspective)
        except InputError as error:
            partial_result = DetectionResult(files=files, perspective=perspective)
            raise PartialResultError(error, partial_result) from error
        files["fspy"] = output_writer.write_bytes(".fspy", project)
    return DetectionResult(files=files, perspective=perspective)


def _select_rgb_profile(icc_profile: bytes | None) -> bytes | None:
    """Drop a grayscale profile, which would convert the overlay to grayscale."""
    return icc_profile if icc_profile and icc_profile[16:20] == b"RGB " else None
