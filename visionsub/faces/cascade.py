"""The built-in detector: HOG proposals, then two stages of alignment, classification and NMS."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.engine.least_squares import AffineMap
from visionsub.faces.exposure import compensate_exposure
from visionsub.faces.geometry import (
    ComplexArray,
    Face,
    ImagePyramid,
    Poses,
    fit_poses,
    suppress_non_maxima,
)
from visionsub.faces.proposals import propose_faces
from visionsub.faces.stages import CascadeStage, SubspaceClassifier, regress_landmarks
from visionsub.media.image_ops import get_image_size

SCORE_PER_LOGIT, SCORE_AT_ZERO_LOGIT = 0.065, -0.1  # a sharp frontal face scores about 1
MIN_DETECTION_SCORE = 0.06  # gives about one false positive per 100 images
MIN_REFINEMENT_SCORE = -0.2  # clutter is unlikely where the previous frame had a face
MIN_GATE_LOGITS = (-3.5, -2.0)  # low, since a coarsely aligned face can score far below 0
HEAD_NMS_RADIUS_WIDTHS = 0.08  # the next regressor would align closer poses to the same face
FINAL_NMS_RADIUS_WIDTHS = 0.6  # two faces are farther apart, even cheek to cheek


@dataclass(frozen=True, eq=False)
class CascadeDetector:
    """Proposal filters, a stage on the whole head, and a stage on the inner face."""

    proposal_filters: AffineMap
    head_gates: list[SubspaceClassifier]  # each shares the features of one head regressor
    head_stage: CascadeStage
    inner_stage: CascadeStage

    def detect_faces(self, gray: ImageArray, min_size: float) -> list[Face]:
        """Return the faces at least `min_size` pixels wide, by descending score."""
        pyramid, size = ImagePyramid(compensate_exposure(gray)), get_image_size(gray)
        poses = propose_faces(pyramid, self.proposal_filters, min_size)
        landmarks, scores = self._run_inner_stage(pyramid, self._run_head_stage(pyramid, poses))
        poses = fit_poses(landmarks)
        kept = _select_maxima(poses, scores, MIN_DETECTION_SCORE, FINAL_NMS_RADIUS_WIDTHS)
        # The highest score does not mark the best alignment, so the selected faces are realigned.
        landmarks = self.inner_stage.locate_landmarks(pyramid, poses[kept])
        return [
            Face.from_landmarks(points, score, size)
            for points, score in zip(landmarks, scores[kept], strict=True)
        ]

    def refine_faces(self, gray: ImageArray, faces: Sequence[Face]) -> list[Face | None]:
        """Align and score `faces` as the only proposals; None for each that is rejected."""
        pyramid, size = ImagePyramid(compensate_exposure(gray)), get_image_size(gray)
        poses = np.array([face.pose for face in faces]).reshape(-1, 2)
        poses = fit_poses(self.head_stage.locate_landmarks(pyramid, poses))
        return [
            Face.from_landmarks(landmarks, score, size) if score >= MIN_REFINEMENT_SCORE else None
            for landmarks, score in zip(*self._run_inner_stage(pyramid, poses), strict=True)
        ]

    def _run_head_stage(self, pyramid: ImagePyramid, poses: Poses) -> Poses:
        """Align the proposals, and reject clutter before each regression."""
        steps = zip(self.head_gates, MIN_GATE_LOGITS, self.head_stage.regressors, strict=True)
        for gate, min_logit, regressor in steps:
            features = self.head_stage.window.extract_features(pyramid, poses)
            logits = gate.compute_logits(features)
            poses = fit_poses(regress_landmarks(regressor, features, poses))
            poses = poses[_select_maxima(poses, logits, min_logit, HEAD_NMS_RADIUS_WIDTHS)]
        return poses

    def _run_inner_stage(
        self, pyramid: ImagePyramid, poses: Poses
    ) -> tuple[ComplexArray, FloatArray]:
        """Return the final landmarks, and the score of both stages' classifiers at them."""
        landmarks = self.inner_stage.locate_landmarks(pyramid, poses)
        poses = fit_poses(landmarks)
        logits = self.head_stage.compute_logits(pyramid, poses)
        logits += self.inner_stage.compute_logits(pyramid, poses)
        return landmarks, SCORE_AT_ZERO_LOGIT + SCORE_PER_LOGIT * logits


def _select_maxima(poses: Poses, scores: FloatArray, min_score: float, radius: float) -> IntArray:
    """Return the indices that pass `min_score` and NMS, by descending score."""
    order = np.argsort(-scores)[: np.count_nonzero(scores >= min_score)]
    return order[suppress_non_maxima(poses[order], radius)]
