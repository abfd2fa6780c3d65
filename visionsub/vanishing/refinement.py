"""Gauss-Newton refinement of each vanishing point, softly constrained by the camera's axes."""

from dataclasses import replace

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.least_squares import run_irls
from visionsub.engine.subspace import normalize_rows
from visionsub.vanishing.lines import Lines
from visionsub.vanishing.scene_model import SceneModel

# Deviations from the camera's axes, caused by construction tolerances and lens distortion.
VERTICAL_STD_RAD = 0.025  # of the vertical from the up direction
HORIZONTAL_STD_RAD = 0.008  # of a horizontal from the ground plane
ORTHOGONALITY_STD_RAD = 0.018  # of a horizontal axis in azimuth
CAUCHY_SCALE_SIGMAS = 3.0  # of the constraints' robust loss: streets slope, and corners are oblique
CORRELATED_LINE_COUNT = 4.0  # segments of one edge or wall that share their error
DAMPING = 1.0  # regularizes a point that its lines do not determine
POINT_OVERRELAXATION = 1.6  # reweighting underestimates the step size
RADIAL_VARIANCE = 1e-6  # of a unit vector along itself; makes its information matrix invertible
STEP_COUNT = 2  # more change little


def refine_points(model: SceneModel, lines: Lines) -> SceneModel:
    """Let each point fit its own inliers, which are reassigned in each step."""
    precisions = np.zeros((len(model.points), 3))  # of a point's cosine with each axis
    precisions[0, 1:] = VERTICAL_STD_RAD**-2
    precisions[model.is_horizontal, 0] = HORIZONTAL_STD_RAD**-2
    precisions[1, 2] = precisions[2, 1] = ORTHOGONALITY_STD_RAD**-2

    def take_step(model: SceneModel, memberships: FloatArray) -> SceneModel:
        information, gradients = lines.build_normal_equations(model.points, memberships)
        jacobians = model.frame @ compute_direction_jacobians(model)
        cosines = model.directions @ model.frame.T
        weights = precisions / (1 + precisions * np.square(cosines / CAUCHY_SCALE_SIGMAS))
        weighted = jacobians.mT * weights[:, None]
        information = _regularize(information / POINT_OVERRELAXATION + weighted @ jacobians, model)
        steps = np.linalg.solve(information, gradients[..., None] + weighted @ cosines[..., None])
        return replace(model, points=normalize_rows(model.points - steps[..., 0]))

    return run_irls(model, lambda model: model.compute_memberships(lines), take_step, STEP_COUNT)


def estimate_direction_variances(
    model: SceneModel, lines: Lines, memberships: FloatArray
) -> FloatArray:
    """Return each direction's variance along its most uncertain axis, from its inliers only."""
    information, _ = lines.build_normal_equations(model.points, memberships / CORRELATED_LINE_COUNT)
    jacobians = compute_direction_jacobians(model)
    covariances = jacobians @ np.linalg.solve(_regularize(information, model), jacobians.mT)
    return np.asarray(np.linalg.eigvalsh(covariances)[:, -1])


def compute_direction_jacobians(model: SceneModel) -> FloatArray:
    """Return the (m, 3, 3) derivatives of the unit directions by the points."""
    norms = np.linalg.norm(model.points @ model.inverse_intrinsics.T, axis=1)
    projectors = np.eye(3) - model.directions[:, :, None] * model.directions[:, None]
    return np.asarray(projectors @ model.inverse_intrinsics / norms[:, None, None])


def _regularize(information: FloatArray, model: SceneModel) -> FloatArray:
    radial_information = model.points[:, :, None] * model.points[:, None] / RADIAL_VARIANCE
    return np.asarray(information + radial_information + DAMPING * np.eye(3))
