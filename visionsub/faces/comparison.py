"""Face verification: whether two faces belong to the same person."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import normalize_rows
from visionsub.errors import InputError
from visionsub.faces.detection import MIN_FACE_WIDTH_PX
from visionsub.faces.extraction import extract_faces, find_dominant_face
from visionsub.faces.models.builtin import BUILTIN_MODEL, check_model
from visionsub.faces.models.protocol import FaceModel
from visionsub.faces.recognition import DEFAULT_STRANGER_RATE, GallerySnapshot
from visionsub.media.photo import ImageSource


@dataclass(frozen=True, repr=False)
class FaceComparison:
    """The result of `compare_faces`. Its truth value is `is_match`.

    Attributes
    ----------
    score : float
        Cosine similarity of the two descriptors.
    threshold : float
        Minimum score of a match. It is higher for a pair of clean frontal images.
    """

    score: float
    threshold: float

    def __repr__(self) -> str:
        return (
            f"FaceComparison(is_match={self.is_match}, score={self.score:.3f}, "
            f"threshold={self.threshold:.3f})"
        )

    def __bool__(self) -> bool:
        return self.is_match

    @property
    def is_match(self) -> bool:
        """Whether `score` reaches `threshold`."""
        return self.score >= self.threshold

    def to_dict(self) -> dict[str, Any]:
        """Return `score`, `threshold` and `is_match` as JSON values."""
        return {
            "score": round(self.score, 4),
            "threshold": round(self.threshold, 4),
            "is_match": self.is_match,
        }


def compare_faces(
    a: ImageSource,
    b: ImageSource,
    *,
    stranger_rate: float = DEFAULT_STRANGER_RATE,
    cropped: bool = False,
    model: FaceModel = BUILTIN_MODEL,
) -> FaceComparison:
    """Compare two faces, with the decision of a gallery that contains only `a`.

    Parameters
    ----------
    a, b : path, array, Photo, bytes or file object
        An image with one face, or with one that is at least 1.5 times as wide as the others; or
        a descriptor, which is one row of `encode_faces`.
    stranger_rate : float
        Target fraction of pairs of different people that match.
    cropped : bool
        Treat each image as one pre-cropped face, and skip detection.
    model : FaceModel
        The model that detects and describes the faces.

    Returns
    -------
    FaceComparison
        The score, the threshold and the decision.

    Raises
    ------
    InputError
        If an image has no face, or several of similar size.
    """
    check_model(model)
    first, second = _encode_face(a, "a", cropped, model), _encode_face(b, "b", cropped, model)
    snapshot = GallerySnapshot.from_person(first, 1, stranger_rate, model)
    [threshold] = snapshot.compute_thresholds(second, cropped=cropped)
    return FaceComparison(float(first @ second), float(threshold))


def _encode_face(source: ImageSource, name: str, cropped: bool, model: FaceModel) -> FloatArray:
    if isinstance(source, np.ndarray) and source.dtype.kind == "f":
        size = model.descriptor_size
        is_descriptor_matrix = source.shape[1:] == (size,) and len(source) < MIN_FACE_WIDTH_PX
        if source.ndim == 1 or is_descriptor_matrix:
            return _check_descriptor(source, name, size)
    extracted = extract_faces(source, cropped=cropped, model=model)
    if not extracted.faces:
        raise InputError(f"no face was found in {name}; for a pre-cropped face, pass cropped=True")
    if (index := find_dominant_face(extracted.faces)) is None:
        raise InputError(
            f"{name} has {len(extracted.faces)} faces and none is dominant; "
            "crop the image, or pass one row of encode_faces"
        )
    return np.asarray(extracted.descriptors[index])


def _check_descriptor(descriptor: FloatArray, name: str, size: int) -> FloatArray:
    if descriptor.size != size or not (np.isfinite(descriptor).all() and descriptor.any()):
        raise InputError(
            f"{name} has shape {descriptor.shape} and is not one finite, nonzero descriptor of "
            f"size {size}; pass one row of encode_faces"
        )
    return normalize_rows(descriptor.ravel().astype(np.float32))
