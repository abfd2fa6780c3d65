"""Training the descriptor: the nuisance subspace of within-class variation."""

from collections.abc import Sequence

import numpy as np
from augmentation import HeadImage, augment_portrait
from clutter import choose_item, to_uint8
from examples import perturb_poses
from numpy.random import Generator

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.engine.decomposition.pca import compute_principal_components
from visionsub.faces.alignment import CROP_GRID
from visionsub.faces.gabor import compute_gabor_features
from visionsub.faces.geometry import ImagePyramid, fit_poses
from visionsub.faces.stages import CascadeStage

VIEWS_PER_PORTRAIT = 20  # of a portrait
YAW_STD_RAD = 0.27
MAX_SEVERITY = 0.8  # beyond this a face can be detected but not recognized
POSE_ERROR_STD = np.array([0.03, 0.04, 0.07])  # after the detector's first stage
NUISANCE_RANK = 700
BETWEEN_CLASS_FRACTION = 0.05  # of the between-class variance, which is whitened too


def train_nuisance(
    portraits: Sequence[HeadImage],
    people: IntArray,
    clutter: Sequence[ImageArray],
    stage: CascadeStage,
    rng: Generator,
) -> PrincipalComponents:
    """Return the principal components of each view's deviation from its person's mean."""
    features = np.array(
        [
            _compute_augmented_features(view, clutter, stage, rng)
            for view in portraits
            for _ in range(VIEWS_PER_PORTRAIT)
        ]
    )
    labels = np.repeat(people, VIEWS_PER_PORTRAIT)
    means = np.array([features[labels == person].mean(axis=0) for person in np.unique(people)])
    identities = means[labels] - means.mean(axis=0)
    return compute_principal_components(
        features - (1 - BETWEEN_CLASS_FRACTION**0.5) * identities, NUISANCE_RANK
    )


def _compute_augmented_features(
    portrait: HeadImage, clutter: Sequence[ImageArray], stage: CascadeStage, rng: Generator
) -> FloatArray:
    """Return the Gabor features of a random view, aligned as by the detector."""
    background = choose_item(clutter, rng)
    view = augment_portrait(
        portrait, rng.normal(0, YAW_STD_RAD), background, MAX_SEVERITY * rng.random(), rng
    )
    image = ImagePyramid(to_uint8(view.gray))
    landmarks = stage.locate_landmarks(
        image, perturb_poses(fit_poses(view.landmarks[None]), POSE_ERROR_STD, rng)
    )
    return compute_gabor_features(image.sample_patches(fit_poses(landmarks), CROP_GRID)[0])
