"""Training the proposal filters: one logistic regression a view, with hard negative mining."""

from collections.abc import Sequence

import numpy as np
from examples import TrainingFaces, perturb_poses
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.decomposition.pca import compute_principal_components
from visionsub.engine.least_squares import (
    AffineMap,
    fit_linear_discriminants,
    fit_regularized_whitening,
)
from visionsub.faces.geometry import ImagePyramid, Poses, to_complex
from visionsub.faces.orientations import HogWindow, compute_hog_features
from visionsub.faces.proposals import FILTER_SIDE_CELLS, FILTER_SIDE_PX, FILTER_VIEWS, propose_faces

FILTER_WINDOW = HogWindow(FILTER_SIDE_CELLS + 2, FILTER_SIDE_CELLS)  # a border for normalization
SCAN_ERROR_STD = np.array([0.036, 0.07, 0.09])  # shift, scale and roll between scanned poses
MIN_TURNED_OFFSET_WIDTHS = 0.06  # nose offset from which a face counts as turned
MAX_ROLLED_OFFSET_WIDTHS = 0.14  # the rolled views include moderately turned faces
RANDOM_NEGATIVES_PER_IMAGE = 12
MINING_ROUND_COUNT = 2
DISCRIMINANT_RIDGE, WHITENING_RIDGE = 0.05, 0.5  # fractions of the mean variance
WHITENED_RANK = 600
L2_PENALTY = 1 / 0.003


def train_filters(faces: TrainingFaces, clutter: Sequence[ImageArray], rng: Generator) -> AffineMap:
    """Start from Fisher discriminants, and refit on the proposals in each part of `clutter`."""
    views = [_extract_view_features(faces, yaw_sign, roll, rng) for yaw_sign, roll in FILTER_VIEWS]
    images = [ImagePyramid(image) for image in clutter]
    background = np.vstack(
        [_extract_features(image, _sample_random_poses(image, rng)) for image in images]
    )
    means = np.array([view.mean(axis=0) for view in views])
    filters = fit_linear_discriminants(means, background, DISCRIMINANT_RIDGE)
    components = compute_principal_components(background, WHITENED_RANK)
    whitening = fit_regularized_whitening(components, WHITENING_RIDGE)
    negatives = [whitening(background)]
    for round_index in range(MINING_ROUND_COUNT):
        rows = [
            _extract_features(image, propose_faces(image, filters, FILTER_SIDE_PX))
            for image in images[round_index::MINING_ROUND_COUNT]
        ]
        negatives.append(whitening(np.vstack(rows)))
        logits = _fit_logistic_regressions(list(map(whitening, views)), np.vstack(negatives))
        filters = AffineMap(whitening.matrix @ logits.matrix, logits(whitening.offset))
    return filters


def _fit_logistic_regressions(views: Sequence[FloatArray], negatives: FloatArray) -> AffineMap:
    models = [
        LogisticRegression(alpha=L2_PENALTY, class_weight="balanced").fit(
            np.vstack([view, negatives]), np.repeat([1, 0], [len(view), len(negatives)])
        )
        for view in views
    ]
    return AffineMap(
        np.vstack([model.coef_ for model in models], dtype=np.float32).T,
        np.hstack([model.intercept_ for model in models], dtype=np.float32),
    )


def _extract_view_features(
    faces: TrainingFaces, yaw_sign: float, roll: float, rng: Generator
) -> FloatArray:
    """Return the features of the faces of one view, with the pose errors of the scan."""
    if yaw_sign:
        is_selected = yaw_sign * faces.nose_offsets > MIN_TURNED_OFFSET_WIDTHS
    else:
        max_offset = MAX_ROLLED_OFFSET_WIDTHS if roll else MIN_TURNED_OFFSET_WIDTHS
        is_selected = np.abs(faces.nose_offsets) <= max_offset
    poses = perturb_poses(faces.poses * [1, np.exp(-1j * roll)], SCAN_ERROR_STD, rng)
    return _compute_features(faces.sample_patches(poses, FILTER_WINDOW.grid)[is_selected])


def _extract_features(image: ImagePyramid, poses: Poses) -> FloatArray:
    upright = np.column_stack([poses[:, 0], np.abs(poses[:, 1])])
    return _compute_features(image.sample_patches(upright, FILTER_WINDOW.grid))


def _compute_features(patches: ImageArray) -> FloatArray:
    features = compute_hog_features(patches)[..., 1:-1, 1:-1]
    return features.reshape(len(patches), int(np.prod(features.shape[1:])))


def _sample_random_poses(image: ImagePyramid, rng: Generator) -> Poses:
    count = RANDOM_NEGATIVES_PER_IMAGE
    centers = to_complex(rng.uniform(0.1, 0.9, (count, 2)) * image.shape[::-1])
    return np.column_stack([centers, FILTER_SIDE_PX * 2 ** rng.uniform(0, 1.5, count)])
