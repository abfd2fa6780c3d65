"""Candidate vanishing points by sequential RANSAC, and the tests that reject them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray
from visionsub.engine.consensus import RansacResult, run_sequential_ransac
from visionsub.vanishing.lines import Lines
from visionsub.vanishing.priors import CameraPrior
from visionsub.vanishing.scene_model import SceneModel
from visionsub.vanishing.significance import compute_exclusive_significances, compute_significances

RANSAC_SEED = 0
MAX_SEARCH_LINES = 280  # the longest; the others only take part in the refinement
HYPOTHESES_PER_POINT = 48
IRLS_ITERATIONS = 2  # sufficient, because the joint refinement follows
MAX_ADDITIONAL_POINTS = 5
DUPLICATE_ANGLE_RAD = 0.06  # points that are closer are the same point
SUPPRESSION_ANGLE_RAD = 0.2  # the near misses of a strong point cluster this close to it
MAX_HORIZONTAL_SLOPE_RAD = 0.06

# The required significance grows with the degrees of freedom that the search had for the point.
MIN_UNCONSTRAINED_SIGNIFICANCE = 14.0
MIN_HORIZONTAL_SIGNIFICANCE = 8.0  # the point can only move along the horizon
MIN_HORIZONTAL_SIGNIFICANCE_FREE_HORIZON = 10.0
LINE_PAIR_SIGNIFICANCE = 8.0  # any two lines meet; few outliers need only ln(pair count) more
MIN_AXIS_SIGNIFICANCES = (6.0, 4.5, 1.5)  # strongest first; two axes determine the third
MIN_AXIS_SIGNIFICANCES_FREE_FOCAL = (7.5, 7.5, 5.5)


def generate_candidates(lines: Lines, rng: Generator) -> Iterator[RansacResult]:
    """Yield vanishing points by decreasing support, each with a disjoint set of inliers."""
    return run_sequential_ransac(lines, lines.lengths, HYPOTHESES_PER_POINT, rng, IRLS_ITERATIONS)


def reject_insignificant_axes(model: SceneModel, lines: Lines, prior: CameraPrior) -> SceneModel:
    """Mark the axes of a Manhattan frame as unobserved unless they are significant."""
    thresholds = (
        MIN_AXIS_SIGNIFICANCES if prior.is_focal_known else MIN_AXIS_SIGNIFICANCES_FREE_FOCAL
    )
    significances = compute_exclusive_significances(lines, model.points)
    order = np.argsort(-significances)
    is_significant = np.logical_and.accumulate(significances[order] > thresholds)
    return replace(model, is_observed=is_significant[np.argsort(order)])


def add_non_manhattan_points(
    model: SceneModel, lines: Lines, prior: CameraPrior, seed_points: FloatArray
) -> SceneModel:
    """Add the significant vanishing points of the Manhattan frame's outliers."""
    outliers = lines.select_outliers(model.points[model.is_observed], MAX_SEARCH_LINES)
    outliers = replace(outliers, seed_points=seed_points)
    is_horizon_fixed = prior.is_focal_known and model.is_observed.all()
    threshold = (
        MIN_HORIZONTAL_SIGNIFICANCE
        if is_horizon_fixed
        else MIN_HORIZONTAL_SIGNIFICANCE_FREE_HORIZON
    )
    rng = np.random.default_rng(RANSAC_SEED)
    pair_count = max(1, math.comb(len(outliers), 2))
    max_threshold = LINE_PAIR_SIGNIFICANCE + math.log(pair_count)
    available = np.ones((1, len(outliers)))
    for candidate in islice(generate_candidates(outliers, rng), MAX_ADDITIONAL_POINTS):
        point, memberships = candidate.model, candidate.inlier_weights * available
        (significance,) = compute_significances(outliers, point[None], memberships, available)
        if significance < min(threshold, max_threshold):
            break
        available *= candidate.inlier_weights == 0
        direction = model.backproject_points(point)
        is_horizontal = bool(abs(direction @ model.frame[0]) < MAX_HORIZONTAL_SLOPE_RAD)
        cosines = np.abs(model.directions[model.is_observed] @ direction)
        is_duplicate = (cosines > np.cos(DUPLICATE_ANGLE_RAD)).any()
        if not is_duplicate and (
            is_horizontal or significance > min(MIN_UNCONSTRAINED_SIGNIFICANCE, max_threshold)
        ):
            model = model.with_point(point, is_horizontal=is_horizontal)
    return model


def suppress_duplicate_points(model: SceneModel) -> SceneModel:
    """Apply non-maximum suppression to the additional points that are not horizontal."""
    cosines = np.abs(model.directions @ model.directions.T) * model.is_observed
    has_earlier_neighbor = np.tril(cosines > np.cos(SUPPRESSION_ANGLE_RAD), -1).any(axis=1)
    is_duplicate = has_earlier_neighbor & ~model.is_horizontal
    is_duplicate[:3] = False
    return model.take(np.flatnonzero(~is_duplicate))
