"""The built-in descriptor: Gabor features after within-class covariance normalization (WCCN).

The features are the sum of the two halves of the face. A face is nearly symmetric, so their
difference estimates the noise in that sum. Noise lowers a face's similarity to everyone, so the log
signal-to-noise ratio serves as its hubness.

References
----------
A. O. Hatch, S. Kajarekar and A. Stolcke, "Within-class covariance normalization for SVM-based
speaker recognition", Interspeech 2006.
"""

import math
from collections.abc import Sequence

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.engine.subspace import normalize_rows
from visionsub.faces.frontalization import estimate_nose_offset, frontalize_crop
from visionsub.faces.gabor import FILTER_COUNT, ORIENTATION_COUNT, compute_half_features
from visionsub.faces.stages import CascadeStage
from visionsub.faces.strangers import append_hubness

DESCRIPTOR_VERSION = b"3"  # change it with the algorithm, so that galleries recompute descriptors
RELATIVE_RIDGE = 0.2  # of the mean variance; directions with less variance are scaled equally
OCCLUSION_OFFSET_WIDTHS = 0.2  # nose offset at which the far half has lost most of its weight
WAVELENGTH_WEIGHTS = (0.7, 1, 0.7, 0.4)  # lookalikes share the coarse features, cameras the finest
MIN_FEATURE_NORM = 1e-6  # keeps the SNR of a blank or exactly symmetric crop finite
BATCH_SIZE = 256  # crops, which bounds the memory
_FILTER_WEIGHTS = np.repeat(np.array(WAVELENGTH_WEIGHTS, np.float32), ORIENTATION_COUNT)


def compute_gabor_descriptors(
    crops: Sequence[ImageArray], nuisance: PrincipalComponents, landmark_stage: CascadeStage | None
) -> FloatArray:
    """Compute the descriptors of grayscale crops.

    Parameters
    ----------
    crops : sequence of ndarray of shape (128, 128), uint8
        Face crops.
    nuisance : PrincipalComponents
        Within-class principal components of the Gabor features.
    landmark_stage : CascadeStage or None
        Estimates the head rotation. None skips frontalization, which needs aligned crops.

    Returns
    -------
    ndarray of shape (n_crops, 1921), float32
        Unit vectors: 1,920 features, and the hubness of `strangers.append_hubness`.
    """
    descriptors = np.empty((len(crops), nuisance.subspace.ambient_dimension + 1), np.float32)
    for start in range(0, len(crops), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        features = np.array([_compute_features(crop, landmark_stage) for crop in crops[batch]])
        features[:, 1] += nuisance.subspace.offset  # the whitening subtracts this mean
        whitened = _whiten_within_class(features.reshape(2 * len(features), -1), nuisance)
        sums, differences = whitened[::2], whitened[1::2]
        signal, noise = np.linalg.norm([sums, differences], axis=2).clip(MIN_FEATURE_NORM)
        descriptors[batch] = append_hubness(_normalize_cells(sums), np.log(signal / noise))
    return descriptors


def remove_wavelength_weights(descriptors: FloatArray) -> FloatArray:
    """Return the 1,920 features of each descriptor with equal weights, as unit vectors."""
    features = descriptors[:, :-1]
    return normalize_rows(np.asarray(features / np.resize(_FILTER_WEIGHTS, features.shape[1])))


def _compute_features(crop: ImageArray, landmark_stage: CascadeStage | None) -> FloatArray:
    """Return the sum of the halves, the nearer one weighing more, and their difference."""
    halves, asymmetry = compute_half_features(crop), 0.0
    if landmark_stage is not None:
        nose_offset = estimate_nose_offset(crop, landmark_stage)
        asymmetry = math.tanh(nose_offset.real / OCCLUSION_OFFSET_WIDTHS)
        # An asymmetric nose is indistinguishable from yaw, so both hypotheses are averaged.
        halves = (halves + compute_half_features(frontalize_crop(crop, nose_offset))) / 2
    return np.array([[1 + asymmetry, 1 - asymmetry], [1, -1]], np.float32) @ halves


def _whiten_within_class(features: FloatArray, nuisance: PrincipalComponents) -> FloatArray:
    """Scale each nuisance direction by its inverse std, and keep the orthogonal complement."""
    ridge = RELATIVE_RIDGE * nuisance.total_variance / nuisance.subspace.ambient_dimension
    attenuation = 1 - np.sqrt((nuisance.noise_variance + ridge) / (nuisance.variances + ridge))
    coordinates = nuisance.subspace.coordinates(features)
    return features - nuisance.subspace.point_at(attenuation * coordinates)


def _normalize_cells(features: FloatArray) -> FloatArray:
    """Give every cell the same norm, so that no occlusion or specular highlight dominates."""
    cells = features.reshape(len(features), FILTER_COUNT, -1).swapaxes(1, 2)
    return normalize_rows((normalize_rows(cells) * _FILTER_WEIGHTS).reshape(features.shape))
