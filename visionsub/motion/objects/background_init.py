"""Initializing the background from a boundary prior: objects seldom occupy the image border.

Motion alone is ambiguous. A car that a panning camera follows has the same flow as a near wall
under a translating camera. Relative flow is a track's mean flow minus that of the dominant motion.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.least_squares import (
    InexactArray,
    predict_targets,
    solve_weighted_least_squares,
)
from visionsub.motion.objects.flow_shear import estimate_central_shear, find_receding_surfaces
from visionsub.motion.objects.plane_parallax import (
    FLOW_NOISE_PX,
    SAMPLE_TRACKS,
    build_affine_basis,
    predict_affine_flow,
)
from visionsub.motion.objects.window import TrackWindow

# The dominant motion
INTERIOR_WEIGHT = 0.05  # of a track in the interior, relative to one in the border
OBJECT_WEIGHT = 0.1  # of a track that was on an object in the previous window
HYPOTHESIS_COUNT = 4  # subclusters whose affine motion is tried
MAX_RESIDUAL_RATIO = 1.5  # of an inlier subcluster, to the residual of the best one
MIN_WEIGHT_FRACTION = 0.01  # a lighter subcluster is left to the plane-plus-parallax model
MIN_EXPANSION_FRACTION = 0.3  # of the dominant flow, under forward or backward translation

# Background at other depths
MIN_BORDER_FRACTION = 0.05  # of a candidate's steps
MIN_CANDIDATE_STEPS = 30  # the total length of its tracks
MAX_PARALLAX_RATIO = 10.0  # of near background, to the dominant flow
MAX_RECEDING_RATIO = 2.5  # or, if that allows more, to the relative flow of a receding surface
SIGNIFICANT_PARALLAX_PX = 0.3  # per frame,
SIGNIFICANT_PARALLAX_FRACTION = 0.1  # plus this fraction of the dominant flow
MIN_BORDER_COVERAGE = 0.2  # of the border's length: more than a car or a person occupies
BORDER_SECTOR_COUNT = 24
BORDER_SECTOR_DEPTH = 0.25  # of the way to the center
MIN_SURFACE_TRACKS = 20  # per frame, to estimate a subcluster's slant
MIN_SHEAR_FRACTION = 0.1  # of the dominant flow, if the dominant surface is slanted
MAX_PARALLAX_SHEAR_RATIO = 8.0  # of background in front of that surface, to its shear

# A subject that the camera follows
MIN_SUBJECT_WEIGHT_FRACTION = 0.03
MAX_SUBJECT_BORDER_FRACTION = 0.6
MAX_SUBJECT_X_STD = 0.38  # in half image widths: it spans less than two thirds of the image
MAX_SUBJECT_COSINE = -0.7  # between its relative flow and the dominant flow

# A textureless background
OCCUPANCY_GRID_CELLS = 10  # per side
OCCUPANCY_STRIDE_STEPS = 8
MAX_OCCUPIED_FRACTION = 0.25  # of the cells
MIN_TRACKS_PER_OCCUPIED_CELL = 5


@dataclass(frozen=True, eq=False)
class _DominantMotion:
    """The affine motion of most of the border, and the flow of all tracks relative to it."""

    is_inlier: BoolArray  # (n_subclusters,)
    flow: InexactArray  # (n_tracks,), its mean flow along each track
    relative_flow: InexactArray  # (n_tracks,)
    relative_speeds: FloatArray  # (n_subclusters,)
    speed: float  # pixels per frame, with camera shake averaged out
    is_radial: bool  # it expands or contracts, as under translation along the optical axis


def initialize_background(
    window: TrackWindow, subclusters: IntArray, was_object: BoolArray, rng: Generator
) -> BoolArray:
    """Return which subclusters follow the dominant motion or are static at another depth.

    `was_object` marks the tracks that were on objects in the previous window.
    """
    weights = (window.border_fractions + INTERIOR_WEIGHT) * window.track_lengths
    weights = weights * np.where(was_object, OBJECT_WEIGHT, 1)
    weights /= weights.sum()
    dominant = _fit_dominant_motion(window, subclusters, weights, rng)
    is_candidate = ~dominant.is_inlier & _is_in_border(window, subclusters, was_object)
    is_heavy = np.bincount(subclusters, weights) > MIN_SUBJECT_WEIGHT_FRACTION
    is_subject = is_heavy & _is_followed_by_camera(window, subclusters, dominant)
    has_parallax = _select_parallax(window, subclusters, dominant, is_candidate, is_subject)
    return dominant.is_inlier | has_parallax


def has_textureless_background(window: TrackWindow) -> bool:
    """Return whether the tracks are concentrated in a small part of the image."""
    is_active = window.is_active[::OCCUPANCY_STRIDE_STEPS]
    samples, tracks = np.nonzero(is_active)
    x, y = window.normalize_axes(window.points[OCCUPANCY_STRIDE_STEPS * samples, tracks])
    side = OCCUPANCY_GRID_CELLS
    occupied_count = len(np.unique((samples * side + y * side // 2) * side + x * side // 2))
    max_count = MAX_OCCUPIED_FRACTION * side**2 * len(is_active)
    return occupied_count < min(max_count, len(tracks) / MIN_TRACKS_PER_OCCUPIED_CELL)


def _fit_dominant_motion(
    window: TrackWindow, subclusters: IntArray, weights: FloatArray, rng: Generator
) -> _DominantMotion:
    best, coefficients = _select_best_hypothesis(window, subclusters, weights, rng)
    flow = predict_affine_flow(window, coefficients).sum(axis=0) / window.track_lengths
    relative_flow = window.flow.sum(axis=0) / window.track_lengths - flow
    relative_speeds = window.average_by_group(subclusters, np.abs(relative_flow))
    subcluster_weights = np.bincount(subclusters, weights)
    is_inlier = relative_speeds <= MAX_RESIDUAL_RATIO * relative_speeds[best] + FLOW_NOISE_PX / 5
    is_inlier &= subcluster_weights >= min(MIN_WEIGHT_FRACTION, subcluster_weights[best])
    translation, similarity, shear = coefficients.mean(axis=0)
    speed = abs(translation) + abs(similarity)
    expansion = abs(similarity.real) - abs(shear.real)  # common to both axes
    is_radial = expansion >= MIN_EXPANSION_FRACTION * speed
    return _DominantMotion(is_inlier, flow, relative_flow, relative_speeds, speed, is_radial)


def _select_parallax(
    window: TrackWindow,
    subclusters: IntArray,
    dominant: _DominantMotion,
    is_candidate: BoolArray,
    is_subject: BoolArray,
) -> BoolArray:
    """Return the candidates whose relative flow is small or is supported by a depth cue.

    The cues are a receding surface, parallax in much of the border, and a slanted dominant surface.
    """

    def covers_border(is_selected: BoolArray) -> bool:
        return _compute_border_coverage(window, is_selected[subclusters]) > MIN_BORDER_COVERAGE

    speeds, max_speed = dominant.relative_speeds, MAX_PARALLAX_RATIO * dominant.speed
    threshold = SIGNIFICANT_PARALLAX_PX + SIGNIFICANT_PARALLAX_FRACTION * dominant.speed
    is_significant = speeds > threshold
    is_large = window.count_steps_by_group(subclusters) > MIN_SURFACE_TRACKS * window.step_count
    is_receding = find_receding_surfaces(
        window, subclusters, is_candidate & is_large, dominant.relative_flow
    )
    if is_receding.any() and covers_border(is_candidate & is_significant):
        max_speed = max(max_speed, float(MAX_RECEDING_RATIO * speeds[is_receding].max()))
        return is_receding | (is_candidate & ~is_subject & (speeds < max_speed))
    is_candidate = is_candidate & ~is_subject & (speeds < max_speed)
    if covers_border(is_candidate & is_significant):
        return is_candidate
    if np.any(is_candidate & is_significant & is_large):
        shear = estimate_central_shear(window, dominant.is_inlier[subclusters])
        if shear > MIN_SHEAR_FRACTION * dominant.speed:
            is_significant &= ~is_large | (speeds > MAX_PARALLAX_SHEAR_RATIO * shear)
    return is_candidate & ~is_significant


def _select_best_hypothesis(
    window: TrackWindow, subclusters: IntArray, weights: FloatArray, rng: Generator
) -> tuple[int, InexactArray]:
    """Return the subcluster whose affine motion best fits a weighted sample, and that motion."""
    candidates = np.argsort(-np.bincount(subclusters, weights))[:HYPOTHESIS_COUNT]
    test_tracks = rng.choice(len(subclusters), SAMPLE_TRACKS, p=weights)
    members = (np.flatnonzero(subclusters == candidate) for candidate in candidates)
    hypotheses = [
        _fit_affine_flow(window, rng.permutation(tracks)[:SAMPLE_TRACKS]) for tracks in members
    ]
    costs = [_compute_robust_cost(window, test_tracks, hypothesis) for hypothesis in hypotheses]
    best = int(np.argmin(costs))
    return int(candidates[best]), hypotheses[best]


def _fit_affine_flow(window: TrackWindow, tracks: IntArray) -> InexactArray:
    basis = build_affine_basis(window.normalized_points[:, tracks])
    weights = window.is_active[:, tracks].astype(np.float32)
    return solve_weighted_least_squares(basis, window.flow[:, tracks], weights)


def _compute_robust_cost(
    window: TrackWindow, tracks: IntArray, coefficients: InexactArray
) -> float:
    basis = build_affine_basis(window.normalized_points[:, tracks])
    residuals = window.flow[:, tracks] - predict_targets(basis, coefficients)
    distances = np.abs((residuals * window.is_active[:, tracks]).sum(axis=0))
    return float(np.log(distances / window.track_lengths[tracks] + FLOW_NOISE_PX / 2).mean())


def _is_in_border(window: TrackWindow, subclusters: IntArray, was_object: BoolArray) -> BoolArray:
    return (
        (window.count_steps_by_group(subclusters) > MIN_CANDIDATE_STEPS)
        & (window.average_by_group(subclusters, window.border_fractions) > MIN_BORDER_FRACTION)
        & ~window.is_successor(subclusters, was_object)
    )


def _is_followed_by_camera(
    window: TrackWindow, subclusters: IntArray, dominant: _DominantMotion
) -> BoolArray:
    """Select narrow, mostly interior subclusters whose relative flow opposes the dominant flow."""
    cosines = np.sign(dominant.relative_flow * dominant.flow.conj()).real
    border_fractions = window.average_by_group(subclusters, window.border_fractions)
    return (
        (window.average_by_group(subclusters, cosines) < MAX_SUBJECT_COSINE)
        & (border_fractions < MAX_SUBJECT_BORDER_FRACTION)
        & (_compute_x_std(window, subclusters) < MAX_SUBJECT_X_STD)
        & (not dominant.is_radial)
    )


def _compute_border_coverage(window: TrackWindow, is_selected: BoolArray) -> float:
    """Return the fraction of the border that the selected tracks occupy, whatever their density."""
    steps, tracks = np.nonzero(window.is_active & (window.border_fractions > 0))
    x, y = window.normalize_axes(window.points[steps, tracks])
    is_outer = np.maximum(np.abs(x), np.abs(y)) > 1 - BORDER_SECTOR_DEPTH
    sectors = np.floor(np.arctan2(y, x) / (2 * np.pi) * BORDER_SECTOR_COUNT).astype(int)
    cells = (BORDER_SECTOR_COUNT * steps + sectors % BORDER_SECTOR_COUNT)[is_outer]
    counts, selected_counts = np.bincount(cells), np.bincount(cells, is_selected[tracks[is_outer]])
    fractions = selected_counts / np.maximum(counts, 2)
    return float(np.sum(fractions) / np.maximum(np.count_nonzero(counts), 1))


def _compute_x_std(window: TrackWindow, subclusters: IntArray) -> FloatArray:
    """Return the std of each subcluster's x in the middle frame, in half image widths."""
    middle = window.step_count // 2
    is_active = window.is_active[middle]
    x, _ = window.normalize_axes(window.points[middle, is_active])
    counts, sums, squares = (
        np.bincount(subclusters[is_active], x**power, subclusters.max() + 1) for power in range(3)
    )
    return np.sqrt(np.maximum(squares * counts - sums**2, 0)) / np.maximum(counts, 1)
