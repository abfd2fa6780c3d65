"""The built-in face model: a HOG and subspace cascade, and a whitened Gabor descriptor."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.errors import ParameterError
from visionsub.faces.alignment import aligned_crop
from visionsub.faces.cascade import MIN_DETECTION_SCORE, CascadeDetector
from visionsub.faces.gabor_descriptor import (
    DESCRIPTOR_VERSION,
    compute_gabor_descriptors,
    remove_wavelength_weights,
)
from visionsub.faces.geometry import Face
from visionsub.faces.models.protocol import Crops, FaceModel, ModelThresholds
from visionsub.faces.models.weights import WEIGHTS_PATH, load_detector, load_nuisance_subspace
from visionsub.faces.strangers import BUILTIN_IMPOSTOR_PRIOR
from visionsub.media.image_ops import to_gray


class BuiltinFaceModel:
    """The default `FaceModel`. Each part of the weights is loaded on first use.

    Parameters
    ----------
    weights_path : Path
        A file written by `datasets/face_model`. Defaults to the one in the package.
    """

    needs_color = False
    thresholds = ModelThresholds(
        detection_score=MIN_DETECTION_SCORE,
        confident_score=0.3,
        frontal_score=0.5,
        enrollment_margin=0.08,  # about one standard deviation of the impostor scores
        near_copy_similarity=0.5,
        strict_track_similarity=0.32,
        loose_track_similarity=0.235,
        cluster_similarity=None,
        impostor_prior=BUILTIN_IMPOSTOR_PRIOR,
    )

    def __init__(self, weights_path: Path = WEIGHTS_PATH) -> None:
        self.weights_path = weights_path

    def __repr__(self) -> str:
        return "BuiltinFaceModel()"

    def __reduce__(self) -> str | tuple[type, tuple[Path]]:
        """Send a worker process a reference, so that it loads its own weights once."""
        return "BUILTIN_MODEL" if self is BUILTIN_MODEL else (type(self), (self.weights_path,))

    @cached_property
    def model_id(self) -> str:
        mean_features = self._nuisance.subspace.offset
        return hashlib.sha256(DESCRIPTOR_VERSION + mean_features.tobytes()).hexdigest()[:16]

    @property
    def descriptor_size(self) -> int:
        return self._nuisance.subspace.ambient_dimension + 1  # and the hubness

    def detect_faces(self, image: ImageArray, min_size: float) -> list[Face]:
        return self._detector.detect_faces(to_gray(image), min_size)

    def refine_faces(self, image: ImageArray, faces: Sequence[Face]) -> list[Face | None]:
        return self._detector.refine_faces(to_gray(image), faces)

    def align_face(self, image: ImageArray, face: Face) -> ImageArray:
        return aligned_crop(to_gray(image), face)

    def compute_descriptors(self, crops: Crops, *, is_aligned: bool = True) -> FloatArray:
        landmark_stage = self._detector.inner_stage if is_aligned else None
        return compute_gabor_descriptors(list(map(to_gray, crops)), self._nuisance, landmark_stage)

    def prepare_for_clustering(self, descriptors: FloatArray) -> FloatArray:
        return remove_wavelength_weights(descriptors)

    @cached_property
    def _detector(self) -> CascadeDetector:
        return load_detector(self.weights_path)

    @cached_property
    def _nuisance(self) -> PrincipalComponents:
        return load_nuisance_subspace(self.weights_path)


BUILTIN_MODEL: FaceModel = BuiltinFaceModel()


def check_model(model: object) -> None:
    """Raise `ParameterError` unless `model` implements `FaceModel`."""
    if not isinstance(model, FaceModel):
        raise ParameterError(f"model={model!r} does not implement visionsub.faces.FaceModel")
