"""The tasks of `faces eigenfaces`: one on each image, and one on the collection."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visionsub.arrays import ImageArray
from visionsub.faces import face_crops
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import encode_image, read_photo
from visionsub_apps.tasks.faces.eigenface_sheet import draw_eigenface_sheet
from visionsub_apps.tasks.protocol import ProgressCallback, TaskResult

if TYPE_CHECKING:
    from visionsub.faces import Eigenfaces

SHEET_SUFFIX, FACE_SPACE_SUFFIX = ".eigenfaces.png", ".eigenfaces.npz"
CROPPED_MAX_SIDE_PX = 128  # of pre-cropped images; the sheet shows no finer detail


@dataclass(frozen=True, kw_only=True)
class EigenfacesOptions:
    """The maximum number of eigenfaces, and whether each image is one pre-cropped face."""

    max_component_count: int = 100
    cropped: bool = False
    model: FaceModel = BUILTIN_MODEL


@dataclass(frozen=True, eq=False, kw_only=True)
class LargestFaceResult(TaskResult):
    """The grayscale crop of an image's largest face; None if it has no face."""

    crop: ImageArray | None

    def to_dict(self) -> dict[str, Any]:
        return {"has_face": self.crop is not None}


@dataclass(frozen=True, eq=False, kw_only=True)
class EigenfacesResult(TaskResult):
    """A fitted face space, and the number of its training images."""

    eigenfaces: Eigenfaces
    image_count: int

    def to_dict(self) -> dict[str, Any]:
        ratios = self.eigenfaces.explained_variance_ratio_
        return {"pictures": self.image_count, "explained_variance_ratio": ratios.tolist()}


def crop_largest_face(
    options: EigenfacesOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> LargestFaceResult:
    """Extract the training image of one input. It writes no file."""
    if options.cropped:
        photo = read_photo(input_path, grey=True, max_side=CROPPED_MAX_SIDE_PX)
        return LargestFaceResult(crop=photo.pixels)
    return LargestFaceResult(crop=next(iter(face_crops(input_path, model=options.model)), None))


def fit_eigenfaces(
    options: EigenfacesOptions, crops: Mapping[Path, ImageArray], output_writer: OutputWriter
) -> EigenfacesResult:
    """Fit a face space to `crops`, labeled by their directories, and write it with its sheet."""
    from visionsub.faces import Eigenfaces  # loads SciPy, which the workers do not need

    images, names = list(crops.values()), [path.parent.name for path in crops]
    eigenfaces = Eigenfaces(options.max_component_count).fit(images, names)
    sheet = encode_image(draw_eigenface_sheet(eigenfaces, images), ".png")
    sheet_path = output_writer.write_bytes(SHEET_SUFFIX, sheet, private=True)
    with output_writer.open_output(FACE_SPACE_SUFFIX, private=True) as output:
        eigenfaces.save(output.temporary_path)
    files = {"sheet": sheet_path, "face_space": output.path}
    return EigenfacesResult(eigenfaces=eigenfaces, image_count=len(images), files=files)
