"""The pipeline from lines to a camera and its validated vanishing points."""

import math
from dataclasses import dataclass, replace

import numpy as np

from visionsub.vanishing.camera import FocalSource
from visionsub.vanishing.candidates import (
    MAX_HORIZONTAL_SLOPE_RAD,
    add_non_manhattan_points,
    reject_insignificant_axes,
    suppress_duplicate_points,
)
from visionsub.vanishing.lines import Lines
from visionsub.vanishing.posterior import CameraEstimate, estimate_camera
from visionsub.vanishing.priors import EXIF_LOG_FOCAL_STD, CameraPrior, ExifFocal
from visionsub.vanishing.refinement import refine_points
from visionsub.vanishing.scene_model import SceneModel
from visionsub.vanishing.search import MAX_JOINT_FIT_LINES, search_cameras
from visionsub.vanishing.sideways import SidewaysVertical, find_sideways_vertical
from visionsub.vanishing.significance import is_scene_significant

MAX_LOG_FOCAL_STD = 0.15  # a less certain estimate is reported as undetermined
MIN_REPORTED_DISTORTION = 0.15  # moves an image corner by 4%; less is within a scene's tolerances
MIN_DISTORTION_SIGMAS = 3.0
RELIABLE_EXIF_LOG_ODDS = 8.0  # a false vanishing point gains less evidence than this
UNRELIABLE_EXIF_LOG_ODDS = -1.0  # the lines must confirm the value
MIN_EXIF_CONFLICT_SIGMAS = 3.0


@dataclass(frozen=True, eq=False)
class Scene:
    """A camera, and the significant vanishing points of its undistorted lines."""

    camera: CameraEstimate
    model: SceneModel
    sideways: SidewaysVertical | None  # `camera` holds only if this is not the true vertical

    @property
    def is_probably_sideways(self) -> bool:
        return self.sideways is not None and self.sideways.is_probable


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fitted scene and its focal length, which is only the most probable if `source` is None."""

    scene: Scene | None
    focal: float  # in diagonals
    source: FocalSource | None = None
    log_focal_std: float | None = None


def calibrate_camera(
    lines: Lines, prior: CameraPrior, exif: ExifFocal | None, allow_shift: bool
) -> Calibration:
    """Fit a scene to lines sorted by decreasing length, with the best available focal length."""
    if prior.is_focal_known:
        return Calibration(_fit_scene(lines, prior, False), prior.focal, "option")
    scene = _fit_scene(lines, prior, allow_shift)
    if exif is not None and (calibration := _calibrate_from_exif(lines, prior, exif, scene)):
        return calibration
    if scene is None:
        return Calibration(None, prior.focal)
    if scene.camera.log_focal_std > MAX_LOG_FOCAL_STD:
        return Calibration(scene, scene.camera.focal)
    return Calibration(scene, scene.camera.focal, "lines", scene.camera.log_focal_std)


def _calibrate_from_exif(
    lines: Lines, prior: CameraPrior, exif: ExifFocal, free_scene: Scene | None
) -> Calibration | None:
    """Return None if the evidence favors `free_scene`, whose focal length was estimated."""
    if free_scene is None:
        return (
            Calibration(None, exif.focal, "exif", EXIF_LOG_FOCAL_STD) if exif.is_reliable else None
        )
    scene = _fit_scene(lines, prior.with_known_focal(exif.focal), False)
    free = free_scene.camera
    log_bayes_factor = (scene.camera.log_evidence if scene else 0) - free.log_evidence
    log_ratio = abs(math.log(free.focal / exif.focal))
    if not exif.is_reliable:
        is_confirmed = log_bayes_factor + UNRELIABLE_EXIF_LOG_ODDS > 0
        log_std = max(EXIF_LOG_FOCAL_STD, log_ratio)
        return Calibration(scene, exif.focal, "exif", log_std) if is_confirmed else None
    tolerance = MIN_EXIF_CONFLICT_SIGMAS * math.hypot(EXIF_LOG_FOCAL_STD, free.log_focal_std)
    is_conflicting = log_ratio > tolerance or free.shift != 0
    has_two_axes = free_scene.model.is_observed[0] and free_scene.model.is_observed[1:3].any()
    if is_conflicting and has_two_axes and log_bayes_factor + RELIABLE_EXIF_LOG_ODDS < 0:
        return None
    return Calibration(scene, exif.focal, "exif", EXIF_LOG_FOCAL_STD)


def _fit_scene(lines: Lines, prior: CameraPrior, allow_shift: bool) -> Scene | None:
    """Estimate the camera, then find its vanishing points; None if they are not significant."""
    fits = search_cameras(lines, prior, allow_shift)
    if fits is None:
        return None
    camera, model = estimate_camera(fits, prior.up_vector)
    camera = _discard_weak_distortion(camera)
    lines = lines.with_distortion(camera.distortion)
    model = reject_insignificant_axes(model, lines, prior)
    model = add_non_manhattan_points(model, lines, prior, fits.hypotheses.horizontal_points)
    model = refine_points(suppress_duplicate_points(model), lines)
    if not is_scene_significant(model, lines, camera.log_evidence):
        return None
    is_level = np.abs(model.directions @ model.frame[0]) < MAX_HORIZONTAL_SLOPE_RAD
    sideways = (
        None if prior.up else find_sideways_vertical(model, lines.take_first(MAX_JOINT_FIT_LINES))
    )
    return Scene(camera, replace(model, is_horizontal=model.is_horizontal & is_level), sideways)


def _discard_weak_distortion(camera: CameraEstimate) -> CameraEstimate:
    threshold = max(MIN_REPORTED_DISTORTION, MIN_DISTORTION_SIGMAS * camera.distortion_std)
    return camera if abs(camera.distortion) > threshold else replace(camera, distortion=0.0)
