"""Selecting a face model by the name that `--model` takes, and calibrating a neural one."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.errors import ParameterError
from visionsub.faces.calibration import Calibration
from visionsub.faces.extraction import extract_faces
from visionsub.faces.gallery import Gallery
from visionsub.faces.image_sources import ImageSources, expand_directories, iterate_images
from visionsub.faces.models import download
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.networks import NetworkFile
from visionsub.faces.models.onnx import OnnxFaceModel
from visionsub.faces.models.protocol import FaceModel
from visionsub.media.photo import ImageSource

NETWORK_PATTERNS = ("face_detection_yunet*.onnx", "face_recognition*.onnx")

type GalleryPath = str | os.PathLike[str] | None


def load_model(name: str | os.PathLike[str] = "builtin", gallery: GalleryPath = None) -> FaceModel:
    """Load a face model, for the `model` parameter of the other functions.

    Parameters
    ----------
    name : "builtin", "neural" or path
        "neural" is OpenCV's YuNet and SFace, which are downloaded on first use. A directory must
        contain one `face_detection_yunet*.onnx` and one `face_recognition*.onnx`.
    gallery : path, optional
        A gallery whose calibration takes precedence over that of the default gallery.

    Returns
    -------
    FaceModel
        Networks without a calibration give the neural detector with the built-in descriptor.
    """
    model = load_uncalibrated_model(name)
    if isinstance(model, OnnxFaceModel):
        for path in dict.fromkeys([gallery, None]):
            if (calibration := Gallery(path).load_calibration(model.recognizer.digest)) is not None:
                return model.with_calibration(calibration)
    return model


def load_uncalibrated_model(name: str | os.PathLike[str]) -> FaceModel:
    """Like `load_model`, but without opening a gallery. Detection needs no calibration."""
    if name == "builtin":
        return BUILTIN_MODEL
    if name == "neural":
        files = download.DETECTOR_FILE, download.RECOGNIZER_FILE
        detector, recognizer = (NetworkFile(download.fetch_file(f), f.sha256) for f in files)
    elif isinstance(name, str | os.PathLike) and os.path.isdir(name):  # noqa: PTH112, "" is not one
        detector, recognizer = (_find_network(Path(name), glob) for glob in NETWORK_PATTERNS)
    else:
        raise ParameterError(f"model={name!r} must be builtin, neural or a directory of networks")
    return OnnxFaceModel(detector, recognizer)


def calibrate_model(
    model: FaceModel, images: ImageSources, gallery: GalleryPath = None
) -> OnnxFaceModel:
    """Measure a cohort, so that a neural model can use its network's descriptors.

    Parameters
    ----------
    model : FaceModel
        A neural model from `load_model`.
    images : image, directory, or iterable of them
        Photos of at least 100 different people. Only statistics of them are kept.
    gallery : path or ":memory:", optional
        The gallery that stores the statistics for `load_model`. Those of the default gallery
        serve every gallery that has none.

    Returns
    -------
    FaceModel
        The calibrated model. Its `calibration` has `person_count` and `impostor_std`.

    Raises
    ------
    InputError
        If the cohort is too small or too alike.
    """
    neural_model, store = check_neural_model(model), Gallery(gallery)
    embeddings = [
        embedding
        for image in expand_directories(iterate_images(images))
        for embedding in extract_embeddings(image, neural_model)
    ]
    return calibrate_from_embeddings(neural_model, embeddings, store)


def extract_embeddings(image: ImageSource, model: OnnxFaceModel) -> list[FloatArray]:
    """Return the uncalibrated embedding of each face in `image`."""
    return model.compute_embeddings(extract_faces(image, model=model).crops)


def calibrate_from_embeddings(
    model: OnnxFaceModel, embeddings: Sequence[FloatArray], gallery: Gallery
) -> OnnxFaceModel:
    """Like `calibrate_model`, for the results of `extract_embeddings`."""
    calibration = Calibration.from_embeddings(np.array(embeddings))
    gallery.save_calibration(model.recognizer.digest, calibration)
    return model.with_calibration(calibration)


def check_neural_model(model: FaceModel) -> OnnxFaceModel:
    """Return `model`, or raise `ParameterError` if it has no network to calibrate."""
    if not isinstance(model, OnnxFaceModel):
        raise ParameterError(
            f"model={model!r} needs no calibration; select neural, or a directory of networks"
        )
    return model


def _find_network(directory: Path, pattern: str) -> NetworkFile:
    if len(paths := list(directory.glob(pattern))) != 1:
        raise ParameterError(
            f"the model directory {directory} has {len(paths)} files named {pattern}; "
            "it needs exactly one"
        )
    return NetworkFile.from_path(paths[0])
