"""The task of `visionsub vanishing upright`: the rectification of one image."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from visionsub.media.image_encoder import EncoderOptions, encode_copy
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import read_photo
from visionsub.vanishing import Perspective, Warp, WarpOptions, from_segments
from visionsub.vanishing.rectification.api import rectify_source
from visionsub_apps.tasks.protocol import Progress, ProgressCallback, TaskResult
from visionsub_apps.tasks.vanishing.options import CameraOptions


@dataclass(frozen=True, kw_only=True)
class RectificationOptions:
    """The options of `rectify_image`."""

    camera: CameraOptions = field(default_factory=CameraOptions)
    warp: WarpOptions = field(default_factory=WarpOptions)
    encoder: EncoderOptions = field(default_factory=EncoderOptions)
    preview: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class RectificationResult(TaskResult):
    """The geometry of a rectified image, whose pixels are in `files["upright"]`."""

    warp: Warp

    def to_dict(self) -> dict[str, Any]:
        return self.warp.to_dict()


def rectify_image(
    options: RectificationOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> RectificationResult:
    """Write a rectified copy of one image, by default in its format and with its metadata."""
    rectified = rectify_source(input_path, options.warp, find_perspective(options, input_path))
    suffixes = options.encoder.select_format(rectified.encoding).suffixes
    suffix = input_path.suffix.lower() if input_path.suffix.lower() in suffixes else suffixes[0]
    encoded = encode_copy(rectified.samples, rectified.encoding, options.encoder)
    path = output_writer.write_bytes(f".upright{suffix}", encoded)
    on_progress(Progress(1, 1, rectified.pixels if options.preview else None))
    return RectificationResult(files={"upright": path}, warp=rectified.warp)


def find_perspective(options: RectificationOptions, input_path: Path) -> Perspective | None:
    """Return the `perspective` to plan with: the detected one, or only the given intrinsics."""
    camera = options.camera
    if options.warp.uses_vanishing_points:
        return camera.detect_perspective(input_path)
    if camera.focal is None and camera.principal_point is None:
        return None
    photo = read_photo(input_path, grey=True, max_side=1)  # only its size and EXIF are needed
    return from_segments([], photo.size, camera.focal or photo.focal_px, camera.principal_point)
