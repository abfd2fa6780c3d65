"""Training the detector cascade, each part on the output of the previous ones."""

from collections.abc import Callable, Sequence

import numpy as np
from augmentation import CANVAS
from classifier import fit_whitening, train_classifier
from examples import TrainingFaces, perturb_poses
from filters import train_filters
from numpy.random import Generator
from training_set import TrainingSet

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.least_squares import AffineMap, fit_ridge_regression
from visionsub.faces.cascade import CascadeDetector
from visionsub.faces.geometry import ImagePyramid, PatchGrid, Poses, fit_poses, to_xy
from visionsub.faces.orientations import HogWindow
from visionsub.faces.proposals import propose_faces
from visionsub.faces.stages import HEAD_WINDOW, INNER_WINDOW, CascadeStage, regress_landmarks

ALIGNMENT_RIDGE = 0.3  # of the mean variance
PROPOSAL_ERROR_STD = np.array([0.08, 0.12, 0.2])  # shift, scale and roll of a proposal
HEAD_ERROR_FRACTIONS = (1, 0.5)  # added before each regressor, against overfitting
INNER_ERROR_FRACTIONS = (0.4, 0.25, 0.12)
POSITIVE_ERROR_FRACTION = 0.8  # from which the cascade aligns the classifiers' positives
MAX_ALIGNMENT_ERROR_WIDTHS = 0.3  # a face with a larger error is not used as a positive
FILTER_CLUTTER_COUNT = 1000
HARD_NEGATIVES_PER_IMAGE = 20
MINING_MIN_SIZE_PX = 26

type PatchSampler = Callable[[Poses, PatchGrid], ImageArray]


def train_inner_regressors(faces: TrainingFaces, rng: Generator) -> list[AffineMap]:
    """Fit the final landmark regressors, starting from the errors that a head stage leaves."""
    _, poses = _train_regressors(faces, faces.poses, HEAD_WINDOW, HEAD_ERROR_FRACTIONS, rng)
    return _train_regressors(faces, poses, INNER_WINDOW, INNER_ERROR_FRACTIONS, rng)[0]


def train_detector(
    images: TrainingSet, inner_regressors: list[AffineMap], rng: Generator
) -> CascadeDetector:
    """Train the proposal filters, the head regressors and all classifiers."""
    faces = images.portrait_faces + images.photo_faces
    filters = train_filters(faces, images.clutter[:FILTER_CLUTTER_COUNT], rng)
    regressors, _ = _train_regressors(faces, faces.poses, HEAD_WINDOW, HEAD_ERROR_FRACTIONS, rng)
    positives = _extract_positives(faces, regressors, inner_regressors, rng)
    negatives = _mine_negatives(images, filters, regressors, inner_regressors)
    *head_pairs, inner_pair = zip(positives, negatives, strict=True)
    head_whitening = fit_whitening(*head_pairs[-1], rng)
    *gates, head_classifier = (train_classifier(*pair, head_whitening, rng) for pair in head_pairs)
    inner_classifier = train_classifier(*inner_pair, fit_whitening(*inner_pair, rng), rng)
    return CascadeDetector(
        filters,
        gates,
        CascadeStage(HEAD_WINDOW, regressors, head_classifier),
        CascadeStage(INNER_WINDOW, inner_regressors, inner_classifier),
    )


def _train_regressors(
    faces: TrainingFaces, poses: Poses, window: HogWindow, errors: Sequence[float], rng: Generator
) -> tuple[list[AffineMap], Poses]:
    """Fit cascaded regressors from `poses` to the landmarks; also return the final poses."""
    regressors = []
    for fraction in errors:
        poses = perturb_poses(poses, fraction * PROPOSAL_ERROR_STD, rng)
        rows = window.compute_patch_features(faces.sample_patches(poses, window.grid))
        targets = to_xy((faces.landmarks - poses[:, :1]) / poses[:, 1:]).reshape(len(poses), -1)
        regressors.append(fit_ridge_regression(rows, targets, ALIGNMENT_RIDGE))
        poses = fit_poses(regress_landmarks(regressors[-1], rows, poses))
    return regressors, poses


def _extract_positives(
    faces: TrainingFaces,
    head_regressors: Sequence[AffineMap],
    inner_regressors: Sequence[AffineMap],
    rng: Generator,
) -> list[FloatArray]:
    """Return each classifier's features of the faces that the cascade aligns correctly."""
    initial = perturb_poses(faces.poses, POSITIVE_ERROR_FRACTION * PROPOSAL_ERROR_STD, rng)
    features, poses = _trace_cascade(
        faces.sample_patches, initial, head_regressors, inner_regressors
    )
    errors = np.abs(poses - faces.poses).max(axis=1) / CANVAS.box_px
    return [rows[errors < MAX_ALIGNMENT_ERROR_WIDTHS] for rows in features]


def _mine_negatives(
    images: TrainingSet,
    filters: AffineMap,
    head_regressors: Sequence[AffineMap],
    inner_regressors: Sequence[AffineMap],
) -> list[FloatArray]:
    """Return each classifier's features of the proposals in clutter, and of the faceless heads."""
    locations = [
        (image, propose_faces(image, filters, MINING_MIN_SIZE_PX)[:HARD_NEGATIVES_PER_IMAGE])
        for image in map(ImagePyramid, images.clutter)
    ]
    locations += [(image, CANVAS.pose[None]) for image in images.faceless_heads]
    traces = [
        _trace_cascade(image.sample_patches, poses, head_regressors, inner_regressors)[0]
        for image, poses in locations
    ]
    return [np.vstack(rows) for rows in zip(*traces, strict=True)]


def _trace_cascade(
    sample_patches: PatchSampler,
    poses: Poses,
    head_regressors: Sequence[AffineMap],
    inner_regressors: Sequence[AffineMap],
) -> tuple[list[FloatArray], Poses]:
    """Align `poses`; return the inputs of the gates and of both classifiers, and the poses."""

    def extract_features(window: HogWindow, at: Poses) -> FloatArray:
        return window.compute_patch_features(sample_patches(at, window.grid))

    features = []
    for regressor in head_regressors:
        features.append(extract_features(HEAD_WINDOW, poses))
        poses = fit_poses(regress_landmarks(regressor, features[-1], poses))
    for regressor in inner_regressors:
        poses = fit_poses(
            regress_landmarks(regressor, extract_features(INNER_WINDOW, poses), poses)
        )
    features += [extract_features(window, poses) for window in (HEAD_WINDOW, INNER_WINDOW)]
    return features, poses
