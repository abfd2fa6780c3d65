"""Split-and-merge EM: a greedy search for the mixture with the minimum description length (MDL).

References
----------
Ueda, Nakano, Ghahramani and Hinton, "SMEM Algorithm for Mixture Models", Neural Computation, 2000.
Figueiredo and Jain, "Unsupervised Learning of Finite Mixture Models", TPAMI 2002.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.mixture.component import Component
from visionsub.engine.clustering.mixture.em import EM_STEPS_PER_ROUND, MIN_COMPONENT_POINTS, Mixture
from visionsub.engine.clustering.mixture.initialization import (
    MAX_SUBCLUSTERS,
    MIN_SUBCLUSTER_SIZE,
    initialize_by_oversegmentation,
    initialize_mixture,
    initialize_parallel_subspaces,
    partition_knn_graph,
)
from visionsub.engine.clustering.mixture.likelihood import compute_absolute_score
from visionsub.engine.clustering.mixture.pruning import (
    compute_mdl_gains,
    merge_manifold_patches,
    prune_components,
    remove_diffuse_components,
    remove_nested_components,
)
from visionsub.engine.clustering.mixture.shared_noise import fit_shared_noise_mixture

MAX_SHARED_NOISE_DIMENSION = 10  # in more dimensions, subspaces overlap too little to fragment
SPLIT_SUBCLUSTER_COUNT = 4  # more than two, so that a small embedded subspace gets a subcluster
MAX_SPLIT_POINTS = 600  # per component; enough to detect an embedded subspace
MAX_EM_ROUNDS = 12
MAX_SPLIT_ROUNDS = 5
MAX_POOLED_COMPONENTS = 6
MIN_SPLIT_GAIN_NATS = 5.0
EM_TOLERANCE_NATS_PER_POINT = 0.01  # EM has converged when a round gains less


def run_em(mixture: Mixture) -> Mixture:
    """Alternate pruning and EM steps until the components and the score converge."""
    tolerance = EM_TOLERANCE_NATS_PER_POINT * len(mixture.points)
    for _ in range(MAX_EM_ROUNDS):
        previous = mixture
        mixture = prune_components(mixture).run_em_steps(EM_STEPS_PER_ROUND)
        has_same_count = len(mixture.components) == len(previous.components)
        if has_same_count and mixture.score - previous.score < tolerance:
            break
    return mixture


def search_components(mixture: Mixture) -> Mixture:
    """Improve a converged mixture by splitting, merging and deleting components."""
    mixture = _split_components(mixture)
    mixture = _pool_weakest_components(mixture)
    mixture = merge_manifold_patches(mixture)
    return remove_nested_components(mixture)


def search_shared_noise(
    mixture: Mixture, points: FloatArray, n_components: int | None, rng: Generator
) -> Mixture:
    """Return a mixture derived from the shared-noise model if it is better than `mixture`.

    In few dimensions, noisy subspaces overlap so much that the greedy search keeps fragments of
    them. `points` are the points of `mixture` before their normalization to unit norm.
    """
    if points.shape[1] > MAX_SHARED_NOISE_DIMENSION or len(points) < MIN_SUBCLUSTER_SIZE:
        return mixture
    affine = mixture.affine
    gaussian = fit_shared_noise_mixture(points, mixture.labels, n_components, affine, rng)
    proposal = Mixture(mixture.points, gaussian.components, float(gaussian.counts[0]), affine)
    refined = remove_nested_components(merge_manifold_patches(run_em(proposal)))
    best = max(mixture, refined, key=lambda candidate: candidate.score)
    if affine:
        return best
    # Where the norms follow the Gaussian model, they are evidence that the directions lack.
    has_requested_count = len(proposal.components) == n_components != len(best.components)
    is_better = gaussian.score > compute_absolute_score(best, points)
    return proposal if is_better or has_requested_count else best


def enforce_component_count(mixture: Mixture, n_components: int) -> Mixture:
    """Greedily delete or bisect components by MDL gain until there are `n_components`.

    The result has fewer if no component can be bisected.
    """
    while len(mixture.components) > n_components:
        mixture = mixture.without_component(int(compute_mdl_gains(mixture).argmin())).run_em_steps()
    for _ in range(n_components - len(mixture.components)):
        labels = mixture.labels
        splits = {
            int(label): _bisect_cluster(mixture, labels, label) for label in np.unique(labels)
        }
        best_label = max(splits, key=lambda label: splits[label][0])
        gain, children = splits[best_label]
        if gain == -np.inf:
            break
        others = [other for label, other in enumerate(mixture.components) if label != best_label]
        mixture = mixture.with_components([*others, *children])
    return mixture


def _split_components(mixture: Mixture) -> Mixture:
    """Add subspaces found within the components and among the outliers while the score rises."""
    mixture = remove_diffuse_components(mixture)
    for _ in range(MAX_SPLIT_ROUNDS):
        labels = mixture.labels
        components = _fit_outlier_components(mixture.points[labels < 0], mixture.affine)
        for label, component in enumerate(mixture.components):
            components += _split_component(component, mixture.points[labels == label])
        candidate = remove_diffuse_components(mixture.with_components(components))
        if len(candidate.components) == len(mixture.components):
            break
        candidate = remove_diffuse_components(run_em(candidate))
        if candidate.score < mixture.score + MIN_SPLIT_GAIN_NATS:
            break
        mixture = candidate
    return mixture


def _fit_outlier_components(outliers: FloatArray, affine: bool) -> list[Component]:
    if len(outliers) <= MIN_COMPONENT_POINTS:
        return []
    initializations = [
        initialize_by_oversegmentation(outliers, affine, 2),
        initialize_mixture(outliers, affine),
    ]
    return list(max(map(run_em, initializations), key=lambda mixture: mixture.score).components)


def _split_component(component: Component, members: FloatArray) -> list[Component]:
    """Return the children of `component` if they shorten the description of its `members`."""
    if len(members) < MIN_SUBCLUSTER_SIZE:
        return [component]
    sample = members[:MAX_SPLIT_POINTS] if component.has_eigengap else members
    unsplit = Mixture(sample, [component], 0, component.affine).run_em_steps()
    subcluster_count = SPLIT_SUBCLUSTER_COUNT if component.has_eigengap else MAX_SUBCLUSTERS
    initializations = [initialize_by_oversegmentation(sample, component.affine, subcluster_count)]
    if parallel := initialize_parallel_subspaces(component, sample):
        initializations.append(parallel)
    split = max(map(run_em, initializations), key=lambda mixture: mixture.score)
    if len(split.components) < 2 or split.score < unsplit.score + MIN_SPLIT_GAIN_NATS:
        return [component]
    return list(split.with_points(members).run_em_steps().components)


def _pool_weakest_components(mixture: Mixture) -> Mixture:
    """Try multi-way merges: pairwise ones cannot reassemble a plane from parallel strips."""
    order = np.argsort(compute_mdl_gains(mixture))
    pool_sizes = range(2, min(len(order), MAX_POOLED_COMPONENTS) + 1)
    candidates = [_pool_components(mixture, order[:size]) for size in pool_sizes]
    outliers_only = mixture.with_components([])
    best = max([outliers_only, *candidates], key=lambda candidate: candidate.score)
    return run_em(best) if best.score > mixture.score else mixture


def _pool_components(mixture: Mixture, indices: IntArray) -> Mixture:
    members = mixture.points[np.isin(mixture.labels, indices)]
    others = [other for index, other in enumerate(mixture.components) if index not in indices]
    pooled = Mixture.from_labels(members, np.zeros(len(members), int), mixture.affine)
    return mixture.with_components([*others, *pooled.components])


def _bisect_cluster(
    mixture: Mixture, labels: IntArray, label: int
) -> tuple[float, Sequence[Component]]:
    """Return the gain in nats and two children; for `label` -1, one component of the outliers."""
    members, affine = mixture.points[labels == label], mixture.affine
    parents = [mixture.components[label]] if label >= 0 else []
    subclusters = partition_knn_graph(members, affine, len(parents) + 1)
    split = Mixture.from_labels(members, subclusters, affine).run_em_steps(EM_STEPS_PER_ROUND)
    if len(split.components) <= len(parents):
        return -np.inf, []
    return split.score - Mixture(members, parents, 0, affine).score, split.components
