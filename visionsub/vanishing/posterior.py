"""Selection of one camera, and its uncertainty, from the posterior over the competing fits."""

import math
from dataclasses import dataclass

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import normalize_rows
from visionsub.vanishing.joint_fit import INTRINSICS, Fits
from visionsub.vanishing.lines import EPSILON, compute_cross_product
from visionsub.vanishing.priors import FIXED_STD
from visionsub.vanishing.scene_model import SceneModel

TEMPERATURE = 2.0  # of the evidence, whose model of independent lines is overconfident
MODE_TEMPERATURE = 4.0  # higher, so that the estimate is stable
AVERAGING_EXPONENT = 1.5  # of the weights within the mode, where precision matters more
MAX_MODE_FOCAL_SIGMAS = 3.0  # an improbable fit must not bias a well-determined focal length
MIN_MODE_COSINE = 0.97  # 14°: fits with more different verticals are never averaged
HORIZON_BANDWIDTH_DIAGONALS = 0.15  # fits with closer horizons belong to one mode
OCCAM_WINDOW = 3.8  # in log evidence: a less probable fit does not void the focal length
HALF_WIDTH_DIAGONALS = 0.4  # converts a horizon's slope to a distance at the image border

# Systematic errors, which more lines do not reduce; mostly from the principal point.
MIN_ROLL_STD_RAD, MIN_PITCH_STD_RAD, MIN_LOG_FOCAL_STD = 0.0015, 0.003, 0.03


@dataclass(frozen=True, eq=False)
class CameraEstimate:
    """A camera in normalized coordinates, with standard deviations. Angles are in radians."""

    up: FloatArray  # (3,) in camera coordinates
    focal: float
    shift: float
    distortion: float
    roll_std: float
    pitch_std: float
    log_focal_std: float
    distortion_std: float
    log_evidence: float


def estimate_camera(fits: Fits, prior_up: FloatArray) -> tuple[CameraEstimate, SceneModel]:
    """Return the mean camera of the main mode, and the Manhattan frame of its best fit.

    The camera's variances include the spread of all fits.
    """
    hypotheses, weights = fits.hypotheses, _compute_weights(fits, TEMPERATURE)
    frames = hypotheses.frames * np.copysign(1, hypotheses.frames[:, 0] @ prior_up)[:, None, None]
    best, mode_weights = _find_mode(fits, prior_up)
    variances = fits.covariances.diagonal(axis1=1, axis2=2)[:, INTRINSICS]
    focal_deviations = np.square(hypotheses.intrinsics[:, 0] - hypotheses.intrinsics[best, 0])
    window_weights = weights * (fits.log_evidences > fits.log_evidences[best] - OCCAM_WINDOW)
    log_focal_variance = np.average(variances[:, 0] + focal_deviations, weights=window_weights)
    mode_weights *= focal_deviations <= MAX_MODE_FOCAL_SIGMAS**2 * log_focal_variance
    mode_weights /= mode_weights.sum()
    is_free = hypotheses.prior_stds[best] > FIXED_STD
    intrinsics = np.where(is_free, hypotheses.intrinsics, hypotheses.prior_means[best])
    log_focal, shift = (mode_weights @ intrinsics[:, :2]).tolist()
    up = normalize_rows(mode_weights @ frames[:, 0])
    roll_std, pitch_std = _compute_tilt_stds(fits, weights, frames[:, 0], up)
    camera = CameraEstimate(
        up=up,
        focal=math.exp(log_focal),
        shift=shift,
        distortion=float(intrinsics[best, 2]),
        roll_std=math.hypot(roll_std, MIN_ROLL_STD_RAD),
        pitch_std=math.hypot(pitch_std, MIN_PITCH_STD_RAD),
        log_focal_std=math.sqrt(log_focal_variance + MIN_LOG_FOCAL_STD**2),
        distortion_std=math.sqrt(variances[best, 2]),
        log_evidence=float(fits.log_evidences.max()),
    )
    best_log_focal, best_shift, _ = intrinsics[best]
    return camera, SceneModel.from_camera(frames[best], math.exp(best_log_focal), best_shift)


def _compute_weights(fits: Fits, temperature: float) -> FloatArray:
    """Discount duplicates: how many starts reach a fit depends on chance, and on its basin."""
    weights = np.exp((fits.log_evidences - fits.log_evidences.max()) / temperature)
    weights /= np.sqrt(fits.duplicate_counts)
    return np.asarray(weights / weights.sum())


def _find_mode(fits: Fits, prior_up: FloatArray) -> tuple[int, FloatArray]:
    """Return the best fit near the medoid horizon, and the weights of its neighbors.

    The posterior is often flat, and its maximum then jumps with the smallest change of the image.
    """
    hypotheses, weights = fits.hypotheses, _compute_weights(fits, MODE_TEMPERATURE)
    signs = np.copysign(1, hypotheses.frames[:, 0] @ prior_up)[:, None]
    features = hypotheses.horizons * signs * (HALF_WIDTH_DIAGONALS, HALF_WIDTH_DIAGONALS, 1)
    distances = np.linalg.norm(features[:, None] - features, axis=-1)
    medoid = (distances @ weights).argmin()
    weights /= (1 + np.square(distances[medoid] / HORIZON_BANDWIDTH_DIAGONALS)) ** 2
    best = int(weights.argmax())
    weights *= (hypotheses.prior_stds == hypotheses.prior_stds[best]).all(axis=1)
    weights *= np.abs(hypotheses.frames[:, 0] @ hypotheses.frames[best, 0]) > MIN_MODE_COSINE
    return best, weights**AVERAGING_EXPONENT


def _compute_tilt_stds(
    fits: Fits, weights: FloatArray, up_vectors: FloatArray, up: FloatArray
) -> tuple[float, float]:
    """Return the root mean square deviations from the roll and the pitch of `up`."""
    rolls = np.arctan2(
        up[0] * up_vectors[:, 1] - up[1] * up_vectors[:, 0], up_vectors[:, :2] @ up[:2]
    )
    pitches = np.arcsin(up_vectors[:, 2].clip(-1, 1)) - math.asin(np.clip(up[2], -1, 1))
    pitch_cosine = math.hypot(up[0], up[1]) + EPSILON
    roll_axis = np.array([-up[1], up[0], 0]) / pitch_cosine
    gradients = np.array([roll_axis / pitch_cosine, compute_cross_product(up, roll_axis)])
    jacobians = gradients @ fits.hypotheses.up_jacobians
    variances = np.vecdot(jacobians @ fits.covariances[:, 1:3, 1:3], jacobians)
    roll_std, pitch_std = np.sqrt(weights @ (variances + np.column_stack([rolls, pitches]) ** 2))
    return roll_std, pitch_std
