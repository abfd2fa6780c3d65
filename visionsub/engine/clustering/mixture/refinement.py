"""A mixture initialized from given clusters, for subspaces too large for the projected search."""

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.mixture.component import MAX_SUBSPACE_DIMENSION, Component
from visionsub.engine.clustering.mixture.em import Mixture
from visionsub.engine.clustering.mixture.initialization import (
    INITIAL_OUTLIER_FRACTION,
    MIN_SUBCLUSTER_SIZE,
)
from visionsub.engine.clustering.mixture.pruning import remove_diffuse_components
from visionsub.engine.clustering.mixture.search import run_em
from visionsub.engine.clustering.mixture.validation import MIN_EXCESS_POINTS, has_noise_residuals
from visionsub.engine.clustering.self_expression import SelfExpression, to_homogeneous
from visionsub.engine.clustering.solution import Solution
from visionsub.engine.subspace import normalize_rows

MAX_ISOTROPIC_COHERENCE = 1.15  # mean squared cosine × n_features; 1 for isotropic outliers
CORE_FRACTION = 0.7  # of a cluster's points; the others may be outliers
SCREENED_CLUSTER_COUNT = 2  # the largest cluster may consist of outliers
MAX_SCREENING_POINTS = 600  # per cluster; enough for 250 dimensions


def may_lack_large_subspace(points: FloatArray, solution: Solution, affine: bool) -> bool:
    """Return whether the search may have truncated a large subspace, or labeled it as outliers."""
    if max(subspace.dimension for subspace in solution.subspaces) > MAX_SUBSPACE_DIMENSION:
        return solution.n_clusters > 1
    outliers = points[np.flatnonzero(solution.labels < 0)[:MAX_SCREENING_POINTS]]
    if min(outliers.shape) <= MAX_SUBSPACE_DIMENSION:
        return False
    directions = normalize_rows(outliers - affine * outliers.mean(axis=0))
    squared_cosines = np.square(directions @ directions.T)[np.triu_indices(len(outliers), 1)]
    return bool(squared_cosines.mean() * points.shape[1] > MAX_ISOTROPIC_COHERENCE)


def fit_mixture_to_clusters(points: FloatArray, labels: IntArray, affine: bool) -> Mixture | None:
    """Run EM from the cores of the clusters, or return None if they are not large subspaces.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Of unit norm unless `affine`.
    labels : ndarray of shape (n_samples,)
        Consecutive from 0. Outliers may have any label.
    affine : bool

    Returns
    -------
    Mixture or None
    """
    sizes = np.bincount(labels)
    order = np.argsort(-sizes)[: np.count_nonzero(sizes >= MIN_EXCESS_POINTS)]
    screened = (points[labels == label] for label in order[:SCREENED_CLUSTER_COUNT])
    if not any(_is_noisy_subspace(members[:MAX_SCREENING_POINTS], affine) for members in screened):
        return None
    cores = (_select_core(points[labels == label], affine) for label in order)
    components = [Component.fit_robustly(core, affine) for core in cores]
    mixture = Mixture(points, components, INITIAL_OUTLIER_FRACTION * len(points), affine)
    return remove_diffuse_components(run_em(mixture.run_em_steps(2)))


def _is_noisy_subspace(members: FloatArray, affine: bool) -> bool:
    core = _select_core(members, affine)
    component = Component.fit(core, np.ones(len(core)), len(core), affine)
    if component.dimension < MIN_SUBCLUSTER_SIZE and not component.has_eigengap:
        return False
    component = component.refit(core, np.ones(len(core)))
    return component.has_eigengap and has_noise_residuals(Mixture(core, [component], 0, affine))


def _select_core(members: FloatArray, affine: bool) -> FloatArray:
    """Select the points of lowest ridge leverage, which the other members express best."""
    expression = SelfExpression.from_points(to_homogeneous(members) if affine else members)
    whitened = expression.whiten_points(float(expression.eigenvalues.mean()))
    order = np.argsort(np.square(whitened).sum(axis=1))
    return members[order[: round(CORE_FRACTION * len(members))]]
