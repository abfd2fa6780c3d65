"""Estimating the background by alternating a plane-plus-parallax fit with inlier selection."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.least_squares import InexactArray
from visionsub.motion.objects.background_init import (
    has_textureless_background,
    initialize_background,
)
from visionsub.motion.objects.oversegmentation import DRIFT_PX
from visionsub.motion.objects.plane_parallax import ResidualFlow, subtract_background_flow
from visionsub.motion.objects.window import FrameIntervals, TrackWindow, integrate_flow

STATIC_TOLERANCE_PX = 0.4  # of a static track's distance from the model, over any interval
PARALLAX_ERROR_FRACTION = 0.06  # due to an inexact epipole
NOISE_FACTOR = 2.0  # multiple of the model's own residual, which accumulates as a random walk
RESIDUAL_RANGE = (0.5, 8.0)  # normalized; the evidence saturates outside it
MAX_INLIER_RESIDUAL = 1.3  # normalized, of a subcluster that joins the background
MAX_ITERATIONS = 3
CONVERGENCE_FRACTION = 0.1  # of the background; a smaller change does not need a refit


@dataclass(frozen=True, eq=False)
class BackgroundResiduals:
    """The motion of each track relative to the background.

    Attributes
    ----------
    paths : complex ndarray of shape (n_frames, n_tracks)
        The integrated residual flow.
    log_residuals : ndarray of shape (n_tracks,)
        The log normalized residual: log(distance from the model's subspace / tolerance).
    """

    paths: InexactArray
    log_residuals: FloatArray


def compute_background_residuals(
    window: TrackWindow, subclusters: IntArray, was_object: BoolArray, rng: Generator
) -> BackgroundResiduals:
    """Fit the background model, select its inlier subclusters, and refit until convergence.

    A textureless background does not constrain the camera, which is then assumed to be fixed.
    """
    if has_textureless_background(window):
        zeros = np.zeros(window.flow.shape, np.float32)
        return _normalize_residuals(window, ResidualFlow(window.flow, zeros, zeros[:, :1]))
    is_background = initialize_background(window, subclusters, was_object, rng)[subclusters]
    for _ in range(MAX_ITERATIONS):
        residual_flow = subtract_background_flow(window, is_background, rng)
        residuals = _normalize_residuals(window, residual_flow)
        means = window.average_by_group(subclusters, residuals.log_residuals)[subclusters]
        was_background, is_background = is_background, means < np.log(MAX_INLIER_RESIDUAL)
        changed_steps = window.track_lengths[was_background != is_background].sum()
        if changed_steps < CONVERGENCE_FRACTION * window.track_lengths[is_background].sum():
            break
    return residuals


def _normalize_residuals(window: TrackWindow, residual: ResidualFlow) -> BackgroundResiduals:
    intervals = FrameIntervals(window.first_frames, window.last_frames)
    tracks = np.arange(len(window.ids))

    def sum_over_intervals(values: FloatArray) -> FloatArray:
        return intervals.compute_displacements(integrate_flow(values), tracks).real

    tolerance = (
        STATIC_TOLERANCE_PX
        + DRIFT_PX * np.sqrt(intervals.step_counts)
        + NOISE_FACTOR * np.sqrt(sum_over_intervals(residual.noise**2 * window.is_active))
        + sum_over_intervals(PARALLAX_ERROR_FRACTION * residual.parallax)
    )
    paths = integrate_flow(residual.flow)
    normalized = (np.abs(intervals.compute_displacements(paths, tracks)) / tolerance).max(axis=0)
    return BackgroundResiduals(paths, np.log(normalized.clip(*RESIDUAL_RANGE)))
