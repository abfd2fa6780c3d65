"""Model selection moves that reduce the number of components: deletion and merging."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from visionsub.arrays import FloatArray
from visionsub.engine.clustering.mixture.component import Component
from visionsub.engine.clustering.mixture.em import MIN_COMPONENT_POINTS, Mixture, compute_logsumexp

MAX_MERGED_NOISE_RATIO = 1.3  # components share a subspace if merging raises the noise by less
MAX_NESTED_SIZE_FRACTION = 0.3  # of the enclosing component's points; a larger one is a cluster
MAX_THIN_RESIDUAL_RATIO = 0.15  # residual variance over the variance within the subspace
MAX_NOISE_RATIO = 10.0  # over the median noise of the subspaces; noisier components are outliers
MIN_PATCH_OVERLAP = 0.02  # inner product of the responsibilities of two adjacent components
MAX_PATCH_VARIANCE_FRACTION = 0.3  # of the variance of the manifold that the patches cover


def prune_components(mixture: Mixture) -> Mixture:
    """Remove or merge the components that do not reduce the description length."""
    return _delete_redundant_components(_merge_component_pairs(_reassign_to_outliers(mixture)))


def remove_diffuse_components(mixture: Mixture) -> Mixture:
    """Move components that are much noisier than the thin subspaces to the outlier class."""
    with_eigengap = [component for component in mixture.components if component.has_eigengap]
    references = [component for component in with_eigengap if _is_thin(component)] or with_eigengap
    noise_variances = [component.noise_variance for component in references]
    max_noise = MAX_NOISE_RATIO * np.median(noise_variances) if noise_variances else np.inf
    # An off-center blob has the eigengap of a line, so a component must also be thin.
    retained = [
        component
        for component in mixture.components
        if component.noise_variance <= max_noise or (component.has_eigengap and _is_thin(component))
    ]
    inlier_count = sum(component.sample_count for component in retained)
    outlier_count = max(len(mixture.points) - inlier_count, 0)
    return Mixture(mixture.points, retained, outlier_count, mixture.affine)


def remove_nested_components(mixture: Mixture) -> Mixture:
    """Delete small subspaces that are contained in large ones, such as the diagonals of a grid."""
    labels, retained = mixture.labels, []
    for label, component in enumerate(mixture.components):
        is_nested = any(
            component.sample_count < MAX_NESTED_SIZE_FRACTION * other.sample_count
            and other.contains_most(mixture.points[labels == label])
            for other in mixture.components
        )
        if not is_nested:
            retained.append(component)
    if len(retained) == len(mixture.components):
        return mixture
    return mixture.with_components(retained).run_em_steps()


def merge_manifold_patches(mixture: Mixture) -> Mixture:
    """Merge adjacent components that are local patches of a curved manifold within one subspace.

    For example, points on a circle have a higher likelihood under many lines than under one plane.
    """
    # The pass with equal dimensions excludes subspaces that only intersect the manifold. The last
    # pass attaches the patches that a gap had disconnected.
    for max_dimension_difference in (1, 0, 1):
        mixture = _merge_connected_patches(mixture, max_dimension_difference)
    return mixture


def compute_mdl_gains(mixture: Mixture) -> FloatArray:
    """Compute the increase in description length, in nats, from deleting each component."""
    gains = np.empty(len(mixture.components))
    for row, component in enumerate(mixture.components, start=1):
        responsibilities = mixture.responsibilities[row]
        # log(1 − responsibility) is inaccurate near 1, so it is recomputed for the members.
        is_member = responsibilities > 0.5
        remaining = compute_logsumexp(np.delete(mixture.log_joint[:, is_member], row, axis=0))
        member_loss = np.sum(mixture.log_likelihoods[is_member] - remaining)
        loss = member_loss - np.log1p(-responsibilities[~is_member]).sum()
        prior_renormalization = len(mixture.points) * np.log1p(-mixture.priors[row])
        gains[row - 1] = loss + prior_renormalization - component.description_length
    return gains


def _is_thin(component: Component) -> bool:
    return bool(component.residual_variance < MAX_THIN_RESIDUAL_RATIO * component.variances.sum())


def _delete_redundant_components(mixture: Mixture) -> Mixture:
    while mixture.components and (gains := compute_mdl_gains(mixture)).min() < 0:
        mixture = mixture.without_component(int(gains.argmin()))
    return mixture


def _reassign_to_outliers(mixture: Mixture) -> Mixture:
    """Remove components with no eigengap that fit no better than the outlier density."""
    retained, outlier_count = [], mixture.outlier_count
    for row, component in enumerate(mixture.components, start=1):
        log_joint = mixture.log_joint[0] + np.log(mixture.priors[row] / mixture.priors[0])
        if (
            component.has_eigengap
            or _compute_likelihood_gain(mixture, [row], log_joint) + component.description_length
            < 0
        ):
            retained.append(component)
        else:
            outlier_count += component.sample_count
    if len(retained) == len(mixture.components):
        return mixture
    return Mixture(mixture.points, retained, outlier_count, mixture.affine)


def _compute_likelihood_gain(mixture: Mixture, rows: list[int], log_joint: FloatArray) -> float:
    """Compute the change in log likelihood if `log_joint` replaced the classes in `rows`."""
    remaining = np.delete(mixture.responsibilities, rows, axis=0).sum(axis=0)
    log_remaining = np.log(remaining + np.finfo(float).tiny)
    return float(np.logaddexp(log_remaining, log_joint - mixture.log_likelihoods).sum())


def _merge_component_pairs(mixture: Mixture) -> Mixture:
    """Try to merge each component with the one under which its members are next most likely."""
    unmerged = dict(enumerate(mixture.components))
    if len(unmerged) < 2:
        return mixture
    log_densities = mixture.log_joint[1:] - np.log(mixture.priors[1:, None])
    cross_likelihoods = mixture.responsibilities[1:] @ log_densities.T
    np.fill_diagonal(cross_likelihoods, -np.inf)
    merged = []
    for first, likelihoods in enumerate(cross_likelihoods):
        second = int(likelihoods.argmax())
        if first not in unmerged or likelihoods[second] == -np.inf:
            continue
        if component := _merge_pair(mixture, first, second):
            merged.append(component)
            del unmerged[first], unmerged[second]
            cross_likelihoods[:, [first, second]] = -np.inf
    return mixture.with_components([*unmerged.values(), *merged]) if merged else mixture


def _merge_pair(mixture: Mixture, first_index: int, second_index: int) -> Component | None:
    """Return the merged component if both share a subspace, or if it shortens the description."""
    first, second = mixture.components[first_index], mixture.components[second_index]
    rows = [first_index + 1, second_index + 1]
    responsibilities = mixture.responsibilities[rows].sum(axis=0)
    larger = max(first, second, key=lambda component: component.sample_count)
    merged = larger.refit(mixture.points, responsibilities).refit(mixture.points, responsibilities)
    pooled_noise = (
        first.sample_count * first.noise_variance + second.sample_count * second.noise_variance
    ) / (first.sample_count + second.sample_count)
    if (
        merged.has_eigengap
        and merged.dimension <= min(first.dimension, second.dimension)
        and merged.noise_variance <= MAX_MERGED_NOISE_RATIO * pooled_noise
    ):
        return merged
    log_joint = np.log(mixture.priors[rows].sum()) + merged.compute_log_density(mixture.points)
    gain = _compute_likelihood_gain(mixture, rows, log_joint)
    is_shorter = (
        gain + first.description_length + second.description_length > merged.description_length
    )
    return merged if is_shorter else None


def _merge_connected_patches(mixture: Mixture, max_dimension_difference: int) -> Mixture:
    responsibilities = mixture.responsibilities[1:]
    dimensions = np.array([component.dimension for component in mixture.components])
    is_adjacent = responsibilities @ responsibilities.T > MIN_PATCH_OVERLAP
    is_adjacent &= np.abs(dimensions[:, None] - dimensions) <= max_dimension_difference
    group_count, group_labels = connected_components(is_adjacent, directed=False)
    components = []
    for group in range(group_count):
        indices = np.flatnonzero(group_labels == group).tolist()
        patches = [mixture.components[index] for index in indices]
        components += _merge_patches(patches, mixture.points[np.isin(mixture.labels, indices)])
    return mixture.with_components(components)


def _merge_patches(patches: list[Component], members: FloatArray) -> list[Component]:
    """Return one component if the `patches` lie in a common subspace, and `patches` otherwise."""
    if len(patches) < 2 or len(members) < MIN_COMPONENT_POINTS:
        return patches
    affine = patches[0].affine
    merged = Component.fit_robustly(members, affine)
    if Mixture(members, [merged], 0, affine).score > Mixture(members, patches, 0, affine).score:
        return [merged]
    variances = [patch.variances.sum() for patch in patches if patch.dimension < merged.dimension]
    median_noise = np.median([patch.noise_variance for patch in patches])
    max_dimension = max(patch.dimension for patch in patches) + (len(patches) > 2)
    is_one_subspace = (
        merged.has_eigengap
        and np.median(variances or 0) < MAX_PATCH_VARIANCE_FRACTION * merged.variances.sum()
        and merged.noise_variance <= MAX_MERGED_NOISE_RATIO * median_noise
        and merged.dimension <= max_dimension
    )
    return [merged] if is_one_subspace else patches
