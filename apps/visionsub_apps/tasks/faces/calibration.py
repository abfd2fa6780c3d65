"""The per-image task of `faces calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visionsub.arrays import FloatArray
from visionsub.faces.models.loading import extract_embeddings
from visionsub.faces.models.onnx import OnnxFaceModel
from visionsub.media.outputs import OutputWriter
from visionsub_apps.tasks.protocol import ProgressCallback, TaskResult


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddingResult(TaskResult):
    """The uncalibrated embedding of each face of one image."""

    embeddings: Sequence[FloatArray]

    def to_dict(self) -> dict[str, Any]:
        return {"face_count": len(self.embeddings)}


def embed_image_faces(
    model: OnnxFaceModel,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> EmbeddingResult:
    """Detect and embed the faces in one image. It writes no file."""
    return EmbeddingResult(embeddings=extract_embeddings(input_path, model))
