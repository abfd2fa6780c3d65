"""Evidence of camera translation: the flow of a slanted surface, such as the ground, has shear.

A pan, a roll or a zoom preserves shapes at the image center, and so does a passing object. Written
as a + bz + cz̄, their flow has c = 0.
"""

import numpy as np

from visionsub.arrays import BoolArray, IntArray
from visionsub.engine.least_squares import (
    InexactArray,
    predict_targets,
    solve_irls,
    solve_weighted_least_squares,
)
from visionsub.motion.objects.plane_parallax import FLOW_NOISE_PX, SAMPLE_TRACKS, build_affine_basis
from visionsub.motion.objects.window import TrackWindow

MIN_SHEAR_RATIO = 0.3  # |c| / |b|; the ground under a camera that moves forward has a third
# The std of the fitted relative flow over a receding surface must exceed the sum of:
MIN_VARIATION_RESIDUALS = 1.5  # a multiple of the median residual,
MIN_VARIATION_PX = 0.03  # a constant, per frame,
MIN_VARIATION_FRACTION = 0.1  # and a fraction of its mean.


def find_receding_surfaces(
    window: TrackWindow, subclusters: IntArray, is_candidate: BoolArray, relative_flow: InexactArray
) -> BoolArray:
    """Return the candidate subclusters whose per-track `relative_flow` has a sheared gradient."""
    mean_points = window.normalized_points.sum(axis=0) / window.track_lengths
    is_receding = np.zeros_like(is_candidate)
    for subcluster in np.flatnonzero(is_candidate):
        members = subclusters == subcluster
        basis, flow = build_affine_basis(mean_points[members]), relative_flow[members]
        weights = window.track_lengths[members].astype(np.float32)
        coefficients = solve_irls(basis, flow, weights, FLOW_NOISE_PX, 4)
        fitted_flow = predict_targets(basis, coefficients)
        min_variation = (
            MIN_VARIATION_RESIDUALS * np.median(np.abs(flow - fitted_flow))
            + MIN_VARIATION_PX
            + MIN_VARIATION_FRACTION * abs(fitted_flow.mean())
        )
        _, similarity, shear = np.abs(coefficients)
        is_sheared = shear > MIN_SHEAR_RATIO * similarity
        is_receding[subcluster] = fitted_flow.std() > min_variation and is_sheared
    return is_receding


def estimate_central_shear(window: TrackWindow, is_on_surface: BoolArray) -> float:
    """Return |c| of the `is_on_surface` tracks, in pixels per frame at the image corner.

    The fit has quadratic terms, because a pan does shear the sides of the image.
    """
    tracks = np.flatnonzero(is_on_surface)
    tracks = tracks[:: 1 + len(tracks) // (2 * SAMPLE_TRACKS)]
    z, weights = window.normalized_points[:, tracks], window.is_active[:, tracks].astype(np.float32)
    basis = np.dstack([build_affine_basis(z), z * z, z * z.conj()])
    coefficients = solve_weighted_least_squares(basis, window.flow[:, tracks], weights)
    return float(abs(coefficients[:, 2].mean()))
