"""The per-image task of `faces enroll` and `faces import`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visionsub.faces.color_crops import extract_enrollment_faces
from visionsub.faces.extraction import ExtractedFaces, select_face
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel
from visionsub.media.outputs import OutputWriter
from visionsub_apps.tasks.protocol import ProgressCallback, TaskResult


@dataclass(frozen=True, kw_only=True)
class ExtractionOptions:
    """The parameters of `extract_enrollment_faces`, and the `face_number` of `select_face`."""

    cropped: bool = False
    face_number: int | None = None
    model: FaceModel = BUILTIN_MODEL


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtractionResult(TaskResult):
    """The faces, crops and descriptors of one image."""

    extracted: ExtractedFaces

    def to_dict(self) -> dict[str, Any]:
        return {"faces": [face.to_dict() for face in self.extracted.faces]}


def extract_image_faces(
    options: ExtractionOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> ExtractionResult:
    """Detect, align and describe the faces in one image. It writes no file."""
    extracted = extract_enrollment_faces(input_path, cropped=options.cropped, model=options.model)
    if options.face_number is not None:
        extracted = select_face(extracted, options.face_number)
    return ExtractionResult(extracted=extracted)
