"""The per-image task of `faces cluster` and `faces identify --name`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visionsub.errors import InputError
from visionsub.faces.index import FaceIndex, IndexedPhoto
from visionsub.media.outputs import OutputWriter
from visionsub_apps.tasks.protocol import ProgressCallback, TaskResult


@dataclass(frozen=True, eq=False, kw_only=True)
class AnalysisResult(TaskResult):
    """The faces, descriptors and color crops of one photo."""

    photo: IndexedPhoto

    def to_dict(self) -> dict[str, Any]:
        return {"faces": [item.face.to_dict() for item in self.photo.faces]}


def analyze_image(
    index: FaceIndex, input_path: Path, output_writer: OutputWriter, on_progress: ProgressCallback
) -> AnalysisResult:
    """Analyze one photo with the settings of `index`. Only the caller writes to the index."""
    photo = index.analyze_photo(input_path)
    if photo.error is not None:
        raise InputError(photo.error)
    return AnalysisResult(photo=photo)
