"""Conversion of a scene model in normalized coordinates to a `Perspective` in pixels."""

import math
from dataclasses import replace

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.subspace import normalize_rows
from visionsub.media.image_ops import Size
from visionsub.vanishing.calibration import Calibration, Scene
from visionsub.vanishing.camera import Camera, ImageCoordinates
from visionsub.vanishing.lines import Lines, compute_cross_product
from visionsub.vanishing.perspective import Perspective, Role
from visionsub.vanishing.refinement import estimate_direction_variances
from visionsub.vanishing.scene_model import SceneModel

INFINITY_ANGLE_RAD = 5e-4  # from the image plane; below the precision of any measurement
MAX_HORIZON_STD_DEG = 15.0  # the horizon has no σ of its own, so it needs more certain angles
SYSTEMATIC_STD_RAD = 0.003  # of every direction, from lens distortion; more lines do not reduce it


def build_perspective(
    calibration: Calibration, segments: FloatArray, lines: Lines, coordinates: ImageCoordinates
) -> Perspective:
    """Return the public result. `lines` are all the `segments` normalized, in the same order."""
    camera, scene = _build_camera(calibration, coordinates), calibration.scene
    if scene is None:
        known_camera = camera if calibration.source else None
        return _build_empty_perspective(segments, coordinates.size, known_camera)
    camera, model = _add_orientation(camera, scene), scene.model
    lines = lines.with_distortion(camera.distortion)
    memberships = model.compute_memberships(lines)
    order = _rank_points(memberships, memberships @ lines.lengths * model.prior_odds)
    variances = estimate_direction_variances(model, lines, memberships) + SYSTEMATIC_STD_RAD**2
    has_horizon = not scene.is_probably_sideways and (
        math.degrees(max(scene.camera.roll_std, scene.camera.pitch_std)) < MAX_HORIZON_STD_DEG
    )
    intrinsics = coordinates.to_pixel_matrix @ np.linalg.inv(model.inverse_intrinsics)
    return Perspective(
        size=coordinates.size,
        points=_project_directions(model.directions[order], intrinsics),
        roles=tuple(_get_role(model, index) for index in order),
        sigmas_deg=np.degrees(np.sqrt(variances[order])),
        segments=segments,
        labels=np.where(memberships.any(axis=0), memberships[order].argmax(axis=0), -1),
        horizon=_compute_horizon(scene.camera.up, camera.effective_intrinsics)
        if has_horizon
        else None,
        camera=camera,
    )


def _build_empty_perspective(
    segments: FloatArray, size: Size, camera: Camera | None
) -> Perspective:
    labels = np.full(len(segments), -1)
    return Perspective(size, np.empty((0, 3)), (), np.empty(0), segments, labels, None, camera)


def _build_camera(calibration: Calibration, coordinates: ImageCoordinates) -> Camera:
    """Return the camera with its intrinsics only."""
    estimate = calibration.scene and calibration.scene.camera
    camera = Camera(
        coordinates.size,
        coordinates.compute_principal_point(estimate.shift if estimate else 0),
        distortion=estimate.distortion if estimate else 0.0,
    )
    focal_px = calibration.focal * coordinates.diagonal
    if calibration.source is None:
        return replace(camera, assumed_focal_px=focal_px)
    sigma_px = calibration.log_focal_std and calibration.log_focal_std * focal_px
    return replace(
        camera, focal_px=focal_px, focal_source=calibration.source, focal_sigma_px=sigma_px
    )


def _rank_points(memberships: FloatArray, support: FloatArray) -> IntArray:
    """Return the indices by decreasing support, omitting points to which no line is assigned."""
    indices = np.unique(memberships.argmax(axis=0)[memberships.any(axis=0)])
    return indices[np.argsort(-support[indices], kind="stable")]


def _get_role(model: SceneModel, index: int) -> Role:
    if index == 0:
        return "vertical"
    return "horizontal" if model.is_horizontal[index] else "other"


def _project_directions(directions: FloatArray, intrinsics: FloatArray) -> FloatArray:
    directions = directions * np.copysign(1, directions[:, 2:])
    directions[directions[:, 2] < INFINITY_ANGLE_RAD, 2] = 0
    return normalize_rows(directions @ intrinsics.T)


def _compute_horizon(up: FloatArray, intrinsics: FloatArray) -> tuple[float, float, float]:
    line = np.linalg.solve(intrinsics.T, up)
    a, b, c = (line / math.hypot(line[0], line[1])).tolist()
    return a, b, c


def _add_orientation(camera: Camera, scene: Scene) -> Camera:
    up = scene.camera.up
    pitch = math.atan2(up[2], math.hypot(up[0], up[1]))
    roll_std, pitch_std = min(scene.camera.roll_std, math.pi), scene.camera.pitch_std
    if camera.focal_source == "exif" and camera.focal_px and camera.focal_sigma_px:
        # The fit held the focal length constant, so its error is propagated here.
        log_focal_std = camera.focal_sigma_px / camera.focal_px
        pitch_std = math.hypot(pitch_std, log_focal_std * math.sin(2 * pitch) / 2)
    if scene.sideways is not None:  # the standard deviations cover both verticals
        pitch_change = math.asin(min(1, abs(up[2]) + abs(scene.sideways.direction[2])))
        roll_std, pitch_std = math.pi / 2, max(pitch_std, pitch_change)
    is_rotation_known = camera.focal_px is not None and not scene.is_probably_sideways
    return replace(
        camera,
        roll_deg=math.degrees(math.atan2(up[0], -up[1])),
        roll_sigma_deg=math.degrees(roll_std),
        pitch_deg=math.degrees(pitch),
        pitch_sigma_deg=math.degrees(pitch_std),
        rotation=_compute_rotation(scene.model, up) if is_rotation_known else None,
        may_be_sideways=scene.sideways is not None,
    )


def _compute_rotation(model: SceneModel, up: FloatArray) -> FloatArray | None:
    """Of the four equivalent rotations, return the one whose X axis points most to the right."""
    indices = np.flatnonzero(model.is_observed & model.is_horizontal)
    if not len(indices):
        return None
    wall = model.frame[1] if indices[0] < 3 else model.directions[indices[0]]
    wall_normal = normalize_rows(compute_cross_product(up, wall))
    x_axis = max(wall_normal, compute_cross_product(up, wall_normal), key=lambda axis: abs(axis[0]))
    x_axis = x_axis * math.copysign(1, x_axis[0])
    return np.column_stack([x_axis, compute_cross_product(up, x_axis), up])
