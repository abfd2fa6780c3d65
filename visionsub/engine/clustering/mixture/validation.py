"""Tests of whether a mixture models true subspaces, or only approximates other data piecewise."""

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.clustering.feature_scales import has_mixed_units
from visionsub.engine.clustering.mixture.component import (
    MAX_SUBSPACE_DIMENSION,
    MIN_EIGENGAP_RATIO,
    Component,
)
from visionsub.engine.clustering.mixture.em import Mixture
from visionsub.engine.clustering.mixture.likelihood import (
    compute_absolute_score,
    compute_independence_score,
    compute_sign_gain,
)
from visionsub.engine.decomposition.rank_selection import (
    MIN_NOISE_VARIANCE,
    SHARP_EIGENGAP_RATIO,
    compute_principal_axes,
)
from visionsub.engine.subspace import Subspace, normalize_rows

MIN_VALID_FRACTION = 0.15  # of the points, in valid subspaces; image sets reach less by chance
MIN_SCREENING_EIGENGAP_RATIO = 4.0  # true subspaces reach it before the search has finished
MIN_SCREENING_FRACTION = 0.25  # of the points; small subclusters of images have that eigengap too
MIN_EXCESS_POINTS = 20  # beyond the dimension; with fewer, a small eigengap occurs by chance
MIN_GAIN_NATS_PER_POINT = 0.4  # fitting the boundary of a uniformly filled box gains less
MAX_AXIS_PARALLEL_DIMENSION = 6  # a larger span of coordinate axes is an artifact of tied values
MIN_TIED_FRACTION = 0.8  # of a component's points, with one value of a feature
MAX_BLOB_OUTLIER_FRACTION = 0.05  # with more, one component separates inliers from outliers
MAX_RESIDUAL_SAMPLES = 1000
MAX_RESIDUAL_COHERENCE = 3.0  # sum of squared cosines, over its expectation for isotropic noise
# Residual variances, as fractions of the total variance.
MAX_UNDERSAMPLED_RESIDUAL_FRACTION = 0.03  # a few similar images have more
LOW_NOISE_RESIDUAL_FRACTION = 0.003  # below it, correlated residuals are accepted
NEGLIGIBLE_RESIDUAL_FRACTION = 1e-5  # real trajectories have less


def is_em_candidate(initial: Mixture) -> bool:
    """Screen the initial mixture, since EM is slow in high dimensions."""
    has_eigengap = [
        _is_low_rank(component, MIN_SCREENING_EIGENGAP_RATIO) for component in initial.components
    ]
    return (
        is_search_candidate(initial) or _sum_priors(initial, has_eigengap) >= MIN_SCREENING_FRACTION
    )


def is_search_candidate(mixture: Mixture) -> bool:
    """Screen a converged mixture before the split-and-merge search."""
    if mixture.points.shape[1] <= MAX_SUBSPACE_DIMENSION:
        return True
    return _compute_valid_fraction(mixture, MIN_SCREENING_EIGENGAP_RATIO) >= MIN_VALID_FRACTION


def has_valid_majority(mixture: Mixture) -> bool:
    """Return whether most inliers belong to components that are valid subspaces."""
    valid_fraction = _compute_valid_fraction(mixture, MIN_EIGENGAP_RATIO)
    invalid_fraction = float(mixture.priors[1:].sum()) - valid_fraction
    return valid_fraction >= max(invalid_fraction, MIN_VALID_FRACTION)


def is_better_than_full_rank(mixture: Mixture) -> bool:
    """Return whether the score significantly exceeds that of one full-covariance component."""
    points, affine = mixture.points, mixture.affine
    center = points.mean(axis=0) * affine
    variances, axes = compute_principal_axes((points - center) / np.sqrt(len(points)))
    variances = np.maximum(variances, MIN_NOISE_VARIANCE)
    hyperplane = Subspace(axes[:, :-1], center)  # PPCA of codimension 1 has a full covariance
    full_rank = Component(
        hyperplane, variances[:-1], float(variances[-1]), 1.0, len(points), affine
    )
    gain = mixture.score - Mixture(points, [full_rank], 0, affine).score
    return gain > MIN_GAIN_NATS_PER_POINT * len(points)


def is_union_of_subspaces(mixture: Mixture, points: FloatArray) -> bool:
    """Validate a mixture in the ambient space; `points` are its points before row normalization."""
    return (
        not _is_single_blob(mixture)
        and not _fits_feature_scales(mixture, points)
        and not _fits_tied_features(mixture, points)
        and has_noise_residuals(mixture)
        and _is_better_than_independent_features(mixture, points)
    )


def has_noise_residuals(mixture: Mixture) -> bool:
    """Return whether the residuals are small or isotropic. Those of images are correlated."""
    points, labels = mixture.points[:MAX_RESIDUAL_SAMPLES], mixture.labels[:MAX_RESIDUAL_SAMPLES]
    cluster_residuals, fitting_bias = [], 0.0
    for label, component in enumerate(mixture.components):
        members = points[labels == label]
        cluster_residuals.append(members - component.subspace.project(members))
        # Fitting a subspace correlates the residuals of its own members.
        rank, sample_count = component.dimension + component.affine, component.sample_count
        fitting_bias += rank * len(members) ** 2 / sample_count / max(sample_count - rank, 1)
    residuals = np.vstack(cluster_residuals)
    total_variance = points.var(axis=0).sum()
    if np.median(np.square(residuals).sum(axis=1)) < LOW_NOISE_RESIDUAL_FRACTION * total_variance:
        return True
    directions = normalize_rows(residuals)
    coherence = np.square(directions @ directions.T).sum() - len(residuals)
    codimension = points.shape[1] - max(component.dimension for component in mixture.components)
    expected_coherence = len(residuals) ** 2 / max(codimension, 1) + fitting_bias
    return bool(coherence < MAX_RESIDUAL_COHERENCE * expected_coherence)


def _is_single_blob(mixture: Mixture) -> bool:
    """Any anisotropic data yields one component with a weak eigengap, whatever its clusters."""
    first, *others = mixture.components
    has_outliers = mixture.priors[0] > MAX_BLOB_OUTLIER_FRACTION
    # A spectrum that decays to almost zero, as that of trajectories does, needs no eigengap.
    max_residual = NEGLIGIBLE_RESIDUAL_FRACTION * mixture.points.var(axis=0).sum()
    is_subspace = first.eigengap >= SHARP_EIGENGAP_RATIO or first.residual_variance < max_residual
    return not (others or has_outliers or is_subspace)


def _fits_feature_scales(mixture: Mixture, points: FloatArray) -> bool:
    """With mixed units, features of small scale give any cluster small residuals and eigengaps."""
    is_weak = [component.eigengap < SHARP_EIGENGAP_RATIO for component in mixture.components]
    return _sum_priors(mixture, is_weak) >= MIN_VALID_FRACTION and has_mixed_units(points)


def _fits_tied_features(mixture: Mixture, points: FloatArray) -> bool:
    """Detect components that only reflect features at a bound, such as blank pixels."""
    is_varying, labels, is_artifact = np.ptp(points, axis=0) > 0, mixture.labels, []
    for label, component in enumerate(mixture.components):
        members = points[labels == label][:, is_varying]
        if component.dimension <= MAX_AXIS_PARALLEL_DIMENSION or not len(members):
            is_artifact.append(False)
            continue
        tied_fractions = np.mean(members == np.median(members, axis=0), axis=0)
        tied_count = int(np.count_nonzero(tied_fractions > MIN_TIED_FRACTION))
        is_artifact.append(2 * tied_count >= max(members.shape[1] - component.dimension, 1))
    return _sum_priors(mixture, is_artifact) >= MIN_VALID_FRACTION


def _is_better_than_independent_features(mixture: Mixture, points: FloatArray) -> bool:
    """Several components may only approximate the boundary of uniform or skewed noise."""
    if len(mixture.components) < 2 or not np.ptp(points, axis=0).all():
        return True
    score = compute_absolute_score(mixture, points) + compute_sign_gain(mixture)
    return score > compute_independence_score(points)


def _compute_valid_fraction(mixture: Mixture, min_eigengap: float) -> float:
    total_variance = float(mixture.points.var(axis=0).sum())
    is_valid = [
        _is_valid_subspace(component, min_eigengap, total_variance)
        for component in mixture.components
    ]
    return _sum_priors(mixture, is_valid)


def _sum_priors(mixture: Mixture, component_mask: list[bool]) -> float:
    return float(mixture.priors[1:] @ np.array(component_mask, float))


def _is_valid_subspace(component: Component, min_eigengap: float, total_variance: float) -> bool:
    # The spectrum of real trajectories has no eigengap, but it decays to almost zero.
    tail_variance = component.variances[MAX_SUBSPACE_DIMENSION:].sum() + component.residual_variance
    if tail_variance < NEGLIGIBLE_RESIDUAL_FRACTION * total_variance:
        return True
    if component.sample_count - component.dimension >= MIN_EXCESS_POINTS:
        return _is_low_rank(component, min_eigengap)
    is_thin = component.residual_variance < MAX_UNDERSAMPLED_RESIDUAL_FRACTION * total_variance
    return is_thin and _is_low_rank(component, SHARP_EIGENGAP_RATIO)


def _is_low_rank(component: Component, min_eigengap: float) -> bool:
    return component.eigengap >= min_eigengap and component.dimension <= MAX_SUBSPACE_DIMENSION
