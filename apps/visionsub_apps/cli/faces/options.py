"""The options and messages that several face commands share."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from visionsub_apps.cli import console

if TYPE_CHECKING:
    from visionsub.faces import FaceModel, Gallery

DEFAULT_STRANGER_RATE = 0.01  # the library's default, which --help must show without importing it
ENROLL_HINT = "add someone with `visionsub faces enroll NAME [PHOTO...]`"
EMPTY_GALLERY_WARNING = f"nobody is enrolled, so every face is unknown; {ENROLL_HINT}"

GalleryFile = Annotated[
    Path | None, Parameter(help="The gallery file. By default, one in your user data directory.")
]
StrangerRate = Annotated[
    float,
    Parameter(
        help="Target fraction of unenrolled faces that get a name. A lower rate also identifies "
        "fewer enrolled faces.",
        validator=validators.Number(gt=0, lt=1),
    ),
]
Cropped = Annotated[bool, Parameter(help="Each image is one pre-cropped face: skip detection.")]
MinSize = Annotated[
    int | None,
    Parameter(
        help="Minimum face width, in pixels. By default it depends on the image size.",
        validator=validators.Number(gte=1),
    ),
]
NoWindow = Annotated[bool, Parameter(help="Do not open a window.")]
Model = Annotated[
    str,
    Parameter(
        help="builtin; neural, for OpenCV's YuNet and SFace, downloaded on first use; or a "
        "directory that holds such networks."
    ),
]


def open_model(model: str, gallery: Path | None = None) -> FaceModel:
    """Load the `--model` of a command that compares faces."""
    from visionsub.faces import load_model
    from visionsub.faces.models.onnx import OnnxFaceModel

    face_model = load_model(model, gallery)
    if isinstance(face_model, OnnxFaceModel) and face_model.calibration is None:
        console.print_warning(
            "the network is not calibrated, so faces are compared by the built-in descriptor; run "
            f"`visionsub faces calibrate PHOTOS --model {shlex.quote(model)}` "
            "on photos of at least 100 people"
        )
    return face_model


def open_gallery(gallery: Path | None, model: str) -> Gallery:
    """Open the `--gallery` with the `--model`."""
    from visionsub.faces import Gallery

    return Gallery(gallery, model=open_model(model, gallery))
