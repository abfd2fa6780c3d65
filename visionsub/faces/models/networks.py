"""Inference with a YuNet detector and an SFace-compatible recognizer, through OpenCV.

References
----------
W. Wu, H. Peng and S. Yu, "YuNet: A tiny millisecond-level face detector", Machine Intelligence
Research, 2023.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.subspace import normalize_rows
from visionsub.errors import UnavailableError
from visionsub.faces.geometry import ComplexArray, to_complex, to_xy
from visionsub.faces.models.download import compute_file_digest
from visionsub.media.image_ops import get_image_size, to_gray

MIN_CANDIDATE_SCORE = 0.4  # of the boxes that YuNet returns; callers apply their own thresholds

_thread_state = threading.local()  # OpenCV's networks keep their buffers between calls


@dataclass(frozen=True)
class NetworkFile:
    """An ONNX file and its SHA-256. Each thread loads the network on first use."""

    path: Path
    digest: str

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Read the digest of the file at `path`."""
        with _convert_errors(path):
            return cls(path.absolute(), compute_file_digest(path))


def run_detector(file: NetworkFile, image: ImageArray) -> tuple[ComplexArray, FloatArray]:
    """Return the (n_faces, 5) landmarks and the scores of a gray or RGB image's faces."""
    conversion = cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR
    with _convert_errors(file.path):
        detector = _get_network(file, _create_detector)
        detector.setInputSize(get_image_size(image))
        _, rows = detector.detect(cv2.cvtColor(image, conversion))
    rows = np.empty((0, 15)) if rows is None else rows.astype(float)
    return to_complex(rows[:, 4:14].reshape(-1, 5, 2)), rows[:, 14]


def run_recognizer(file: NetworkFile, image: ImageArray, landmarks: ComplexArray) -> FloatArray:
    """Return the unit embedding of a face. Color is discarded, as in the gallery's crops."""
    row = np.concatenate([np.zeros(4), to_xy(landmarks).ravel()], dtype=np.float32)
    with _convert_errors(file.path):
        recognizer = _get_network(file, _create_recognizer)
        aligned = recognizer.alignCrop(cv2.cvtColor(to_gray(image), cv2.COLOR_GRAY2BGR), row[None])
        return normalize_rows(np.array(recognizer.feature(aligned), np.float32).ravel())


def _create_detector(model: ImageArray) -> cv2.FaceDetectorYN:
    no_config = np.empty(0, np.uint8)
    return cv2.FaceDetectorYN.create("onnx", model, no_config, (32, 32), MIN_CANDIDATE_SCORE)


def _create_recognizer(model: ImageArray) -> cv2.FaceRecognizerSF:
    return cv2.FaceRecognizerSF.create("onnx", model, np.empty(0, np.uint8))


def _get_network(file: NetworkFile, create_network: Callable[[ImageArray], object]) -> Any:
    networks = vars(_thread_state)
    if (key := f"{create_network.__name__}:{file.digest}") not in networks:
        networks[key] = create_network(np.fromfile(file.path, np.uint8))
    return networks[key]


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"cannot read the network {path} ({error.strerror}); every worker needs that path"
        ) from error
    except cv2.error as error:
        raise UnavailableError(
            f"OpenCV cannot run the network {path}; it is damaged or of another architecture, so "
            "download it again"
        ) from error
