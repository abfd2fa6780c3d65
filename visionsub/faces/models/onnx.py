"""The neural face model: ONNX networks supply the boxes and, once calibrated, the embeddings."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.alignment import CROP_GRID, CROP_SHAPE
from visionsub.faces.calibration import Calibration
from visionsub.faces.geometry import MEAN_LANDMARKS, Face, to_complex, transform_points
from visionsub.faces.models import neural_detection
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.networks import NetworkFile, run_recognizer
from visionsub.faces.models.protocol import Crops, ModelThresholds
from visionsub.faces.strangers import ImpostorPrior

CONFIDENT_SCORE, FRONTAL_SCORE = 0.8, 0.9  # of YuNet
CROP_FACE = Face.from_landmarks(transform_points(MEAN_LANDMARKS, CROP_GRID.pose), 1, CROP_SHAPE)


@dataclass(frozen=True)
class OnnxFaceModel:
    """The `FaceModel` that `load_model` returns for a pair of networks.

    An uncalibrated network names a quarter of child strangers, so without `statistics` the
    descriptor is the built-in one.

    Attributes
    ----------
    detector, recognizer : NetworkFile
        YuNet, and SFace or a network with the same input.
    statistics : bytes or None
        The float32 values of `Calibration.to_vector` for the recognizer.
    """

    detector: NetworkFile
    recognizer: NetworkFile
    statistics: bytes | None = None
    needs_color = True  # YuNet finds a seventh fewer faces in grayscale

    def __repr__(self) -> str:
        return f"OnnxFaceModel({self.recognizer.path.name!r}, calibration={self.calibration})"

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Omit the cached properties, which would make equal models' checkpoint keys differ."""
        return type(self), (self.detector, self.recognizer, self.statistics)

    @cached_property
    def calibration(self) -> Calibration | None:
        """The cohort statistics; None until the model is calibrated."""
        if self.statistics is None:
            return None
        return Calibration.from_vector(np.frombuffer(self.statistics, np.float32))

    @cached_property
    def model_id(self) -> str:
        if self.statistics is None:
            return BUILTIN_MODEL.model_id
        return f"{self.recognizer.digest}:{hashlib.sha256(self.statistics).hexdigest()[:16]}"

    @property
    def descriptor_size(self) -> int:
        if self.calibration is None:
            return BUILTIN_MODEL.descriptor_size
        return self.calibration.subspace.ambient_dimension + 1  # and the hubness

    @cached_property
    def thresholds(self) -> ModelThresholds:
        thresholds = replace(
            BUILTIN_MODEL.thresholds,
            detection_score=neural_detection.MIN_DETECTION_SCORE,
            confident_score=CONFIDENT_SCORE,
            frontal_score=FRONTAL_SCORE,
        )
        if self.calibration is None:
            return thresholds
        return _scale_similarity_thresholds(thresholds, self.calibration.impostor_std)

    def with_calibration(self, calibration: Calibration) -> OnnxFaceModel:
        """Return this model with the recognizer's descriptors."""
        return replace(self, statistics=calibration.to_vector().tobytes())

    def detect_faces(self, image: ImageArray, min_size: float) -> list[Face]:
        return neural_detection.detect_faces(self.detector, image, min_size)

    def refine_faces(self, image: ImageArray, faces: Sequence[Face]) -> list[Face | None]:
        return [neural_detection.refine_face(self.detector, image, face) for face in faces]

    def align_face(self, image: ImageArray, face: Face) -> ImageArray:
        """Prefer the built-in landmarks: they are more precise, and a gallery's crops have them."""
        [refined] = BUILTIN_MODEL.refine_faces(image, [face])
        return BUILTIN_MODEL.align_face(image, refined or face)

    def compute_descriptors(self, crops: Crops, *, is_aligned: bool = True) -> FloatArray:
        if self.calibration is None:
            return BUILTIN_MODEL.compute_descriptors(crops, is_aligned=is_aligned)
        embeddings = np.reshape(
            self.compute_embeddings(crops, is_aligned=is_aligned), (-1, self.descriptor_size - 1)
        )
        return self.calibration.compute_descriptors(embeddings)

    def compute_embeddings(self, crops: Crops, *, is_aligned: bool = True) -> list[FloatArray]:
        """Return the recognizer's unit vector for each crop, before any calibration."""
        embeddings = []
        for crop in crops:
            face = None if is_aligned else self.refine_faces(crop, [CROP_FACE])[0]
            if face is not None:
                face = BUILTIN_MODEL.refine_faces(crop, [face])[0] or face
            landmarks = to_complex((face or CROP_FACE).landmarks)
            embeddings.append(run_recognizer(self.recognizer, crop, landmarks))
        return embeddings

    def prepare_for_clustering(self, descriptors: FloatArray) -> FloatArray:
        if self.calibration is None:
            return BUILTIN_MODEL.prepare_for_clustering(descriptors)
        return descriptors


def _scale_similarity_thresholds(thresholds: ModelThresholds, std: float) -> ModelThresholds:
    """Set each similarity as a multiple of the cohort's impostor `std`, tuned with MobileFace."""
    prior = ImpostorPrior(  # of people who resemble each other; its 99th percentile is 5.4 std
        pair_mean=2.25 * std,
        cropped_pair_mean=2.25 * std,
        template_mean=2.25 * std,
        base_std=1.35 * std,
        within_class_std=std,
        hubness_slope=1,
    )
    return replace(
        thresholds,
        enrollment_margin=1.5 * std,
        near_copy_similarity=7.2 * std,
        strict_track_similarity=5.4 * std,
        loose_track_similarity=3.6 * std,
        cluster_similarity=6.3 * std,
        impostor_prior=prior,
    )
