"""The tasks of `faces detect` and `faces identify`, on one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from visionsub.errors import GalleryError, InputError
from visionsub.faces import Face, Gallery, GallerySnapshot, Identity, detect, draw_faces
from visionsub.faces.index import FaceIndex, IndexedPhoto
from visionsub.faces.labeling import FaceLabeler
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel
from visionsub.faces.recognition import DEFAULT_STRANGER_RATE
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import encode_image, read_photo
from visionsub_apps.tasks.protocol import PartialResultError, Progress, ProgressCallback, TaskResult

OVERLAY_MAX_SIDE_PX = 4096  # keeps a 12 MP image at full size, and bounds the memory of larger ones


@dataclass(frozen=True, kw_only=True)
class DetectOptions:
    """Options of `detect_faces`. `preview_side_px` requests a preview of at most that size."""

    min_size: int | None = None
    save_overlay: bool = False
    preview_side_px: int | None = None
    model: FaceModel = BUILTIN_MODEL


@dataclass(frozen=True, kw_only=True)
class IdentifyOptions(DetectOptions):
    """Options of `identify_faces`. `gallery_revision` is the result of `Gallery.get_revision`."""

    gallery_path: Path
    gallery_revision: int | None
    stranger_rate: float = DEFAULT_STRANGER_RATE
    cropped: bool = False
    save_xmp: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class FacesResult[Item: Face | Identity](TaskResult):
    """The detections or the identities of one image."""

    faces: Sequence[Item]

    def to_dict(self) -> dict[str, Any]:
        return {"faces": [face.to_dict() for face in self.faces]}


def detect_faces(
    options: DetectOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> FacesResult[Face]:
    """Detect the faces in one image."""
    faces = detect(input_path, options.min_size, model=options.model)
    return _publish_result(faces, options, input_path, output_writer, on_progress)


def identify_faces(
    options: IdentifyOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> FacesResult[Identity]:
    """Identify the faces in one image."""
    path, model = options.gallery_path, options.model
    revision = Gallery(path, model=model).get_revision() or options.gallery_revision
    snapshot = _load_snapshot(path, revision, options.stranger_rate, model)
    if options.save_xmp:  # sidecars follow the user's corrections, which refer to color crops
        index = FaceIndex(model=model, cropped=options.cropped, min_size=options.min_size)
        if (photo := index.analyze_photo(input_path)).error is not None:
            raise InputError(photo.error)
        labeler = _load_labeler(path, revision, options.stranger_rate, model, options.cropped)
        return publish_indexed_photo(
            labeler, photo, options, input_path, output_writer, on_progress
        )
    identities = snapshot.identify(input_path, cropped=options.cropped, min_size=options.min_size)
    return _publish_result(identities, options, input_path, output_writer, on_progress)


def publish_indexed_photo(
    labeler: FaceLabeler,
    photo: IndexedPhoto,
    options: IdentifyOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> FacesResult[Identity]:
    """The task of `identify_faces`, for a photo that is already analyzed."""
    identities = labeler.identify_photo(photo)
    result = _publish_result(identities, options, input_path, output_writer, on_progress)
    if not options.save_xmp:
        return result
    try:
        sidecar = labeler.export_xmp(photo)
    except InputError as error:
        raise PartialResultError(error, result) from error
    if sidecar is None:
        return result
    return replace(result, files={**result.files, "xmp": sidecar.path}, warnings=sidecar.warnings)


def _publish_result[Item: Face | Identity](
    faces: Sequence[Item],
    options: DetectOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> FacesResult[Item]:
    """Write the overlay and report the preview, if the options request them."""
    files = {}
    if options.save_overlay:
        photo = read_photo(input_path, max_side=OVERLAY_MAX_SIDE_PX)
        overlay = draw_faces(photo, faces, max_side=OVERLAY_MAX_SIDE_PX)
        data = encode_image(overlay, ".jpg", photo.icc_profile)
        files["overlay"] = output_writer.write_bytes(".faces.jpg", data, private=True)
    if options.preview_side_px:
        on_progress(Progress(1, 1, draw_faces(input_path, faces, max_side=options.preview_side_px)))
    return FacesResult(faces=faces, files=files)


@lru_cache(maxsize=1)
def _load_labeler(
    path: Path, revision: int | None, stranger_rate: float, model: FaceModel, cropped: bool
) -> FaceLabeler:
    return FaceLabeler(Gallery(path, model=model), stranger_rate, cropped)


@lru_cache(maxsize=1)
def _load_snapshot(
    path: Path, revision: int | None, stranger_rate: float, model: FaceModel
) -> GallerySnapshot:
    """Cache by `revision` too, so that `faces forget` takes effect in a running batch."""
    if revision is not None and not path.exists():
        raise GalleryError(f"a worker cannot access the gallery {path}; give all workers that path")
    return Gallery(path, model=model).roster(stranger_rate)
