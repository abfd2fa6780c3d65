"""A Gaussian PPCA mixture with one noise variance for all components, fitted by backward selection.

A point of component k is x = μₖ + Wₖz + ε, with z ~ N(0, I) and ε ~ N(0, σ²I). Unlike the
scale-invariant `Component`, the model accounts for the norm of x, and a component cannot lower its
own σ². A fan of lines is therefore no local optimum for a noisy plane.

References
----------
Tipping and Bishop, "Mixtures of Probabilistic Principal Component Analyzers", 1999.
Figueiredo and Jain, "Unsupervised Learning of Finite Mixture Models", TPAMI 2002.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.mixture.component import Component
from visionsub.engine.clustering.mixture.em import MIN_COMPONENT_POINTS, compute_logsumexp
from visionsub.engine.clustering.self_expression import to_homogeneous
from visionsub.engine.decomposition.rank_selection import MIN_NOISE_VARIANCE
from visionsub.engine.subspace import Subspace

INITIAL_COMPONENT_COUNT = 14  # more noisy subspaces than about ten overlap beyond recognition
INITIAL_OUTLIER_PROBABILITY = 0.05
MAX_EM_STEPS = 40  # per number of components
TOLERANCE_NATS = 0.1  # per EM step; far below the description length of a component


@dataclass(frozen=True, eq=False)
class SharedNoiseMixture:
    """Mixture parameters bound to a set of points. Class 0 is the outliers, a fixed Gaussian.

    Attributes
    ----------
    products : ndarray of shape (n_samples, (n_features + 1)²)
        Outer products of the homogeneous points; both EM steps are linear in them.
    counts : ndarray of shape (n_classes,)
        Expected number of points.
    means, variances : ndarray of shape (n_classes, n_features)
        The variances descend, and equal σ² beyond a component's dimension.
    axes : ndarray of shape (n_classes, n_features, n_features)
    dimensions : ndarray of shape (n_classes,)
    affine : bool
    """

    products: FloatArray
    counts: FloatArray
    means: FloatArray
    variances: FloatArray
    axes: FloatArray
    dimensions: IntArray
    affine: bool

    @classmethod
    def from_labels(cls, points: FloatArray, labels: IntArray, affine: bool) -> Self:
        """Fit one component to each cluster of `labels`. Negative labels are outliers."""
        rows = to_homogeneous(points)
        products = (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
        is_member = labels == np.unique(labels[labels >= 0])[:, None]
        membership = is_member * (1 - INITIAL_OUTLIER_PROBABILITY)
        responsibilities = np.vstack([1 - membership.sum(axis=0), membership])
        return cls._run_m_step(products, responsibilities, None, affine)

    @property
    def component_count(self) -> int:
        return len(self.counts) - 1

    @cached_property
    def log_joint(self) -> FloatArray:
        """log(prior × density), of shape (n_classes, n_samples)."""
        whitening = self.axes / np.sqrt(self.variances)[:, None, :]
        whitening = np.concatenate([whitening, -self.means[:, None, :] @ whitening], axis=1)
        precisions = (whitening @ whitening.mT).reshape(len(whitening), -1)
        log_priors = np.log(self.counts / self.counts.sum())
        log_scales = log_priors - np.log(2 * np.pi * self.variances).sum(axis=1) / 2
        return np.asarray(log_scales[:, None] - precisions @ self.products.T / 2)

    @cached_property
    def log_likelihoods(self) -> FloatArray:
        """The log marginal density, of shape (n_samples,)."""
        return compute_logsumexp(self.log_joint)

    @cached_property
    def responsibilities(self) -> FloatArray:
        """The posterior class probabilities, of shape (n_classes, n_samples)."""
        return np.asarray(np.exp(self.log_joint - self.log_likelihoods))

    @cached_property
    def score(self) -> float:
        """The negative description length of the parameters and the points, in nats."""
        parameter_length = sum(component.description_length for component in self.components)
        return float(self.log_likelihoods.sum()) - parameter_length

    @property
    def has_distinct_subspaces(self) -> bool:
        """False if two components share a subspace, to fit a distribution that is not Gaussian."""
        axes, variances, means = self.axes[1:], self.variances[1:], self.means[1:]
        noise, dimensions = variances[0, -1], self.dimensions[1:]
        normals = axes * (np.arange(axes.shape[1]) >= dimensions[:, None])[:, None, :]
        loadings = axes * np.sqrt(variances - noise)[:, None, :]
        # Entry (j, k) is the mean squared distance of component j, without noise, to subspace k.
        distances = np.square(loadings.mT[:, None] @ normals).sum(axis=(2, 3))
        distances += np.square(np.vecmat(means[:, None] - means, normals)).sum(axis=2)
        is_shared = np.maximum(distances, distances.T) < noise
        return not np.triu(is_shared, 1).any()

    def run_em(self) -> Self:
        """Iterate EM until the likelihood converges."""
        mixture = self
        for _ in range(MAX_EM_STEPS):
            if mixture.responsibilities[1:].sum(axis=1).max() < MIN_COMPONENT_POINTS:
                break
            previous, noise = mixture, float(mixture.variances[1, -1])
            mixture = self._run_m_step(self.products, mixture.responsibilities, noise, self.affine)
            if abs(np.sum(mixture.log_likelihoods - previous.log_likelihoods)) < TOLERANCE_NATS:
                break
        return mixture

    def without_weakest_component(self) -> Self:
        """Delete the component whose deletion lowers the likelihood least."""
        remaining = np.maximum(1 - self.responsibilities[1:], np.finfo(float).eps)
        renormalization = len(self.products) * np.log1p(-self.counts[1:] / self.counts.sum())
        weakest = 1 + (np.log(remaining).sum(axis=1) - renormalization).argmax()
        is_retained = np.arange(len(self.counts)) != weakest
        fields = ("counts", "means", "variances", "axes", "dimensions")
        return replace(self, **{name: getattr(self, name)[is_retained] for name in fields})

    @cached_property
    def components(self) -> list[Component]:
        """The heavy-tailed components of the same shapes; linear ones are scaled to unit norm."""
        components = []
        for index, dimension in enumerate(self.dimensions[1:], start=1):
            variances = self.variances[index] / (1 if self.affine else self.variances[index].sum())
            signal, noise = variances[:dimension], float(variances[-1])
            eigengap = float(signal.min(initial=1) / noise)
            subspace = Subspace(self.axes[index, :, :dimension], self.means[index])
            count = float(self.counts[index])
            components.append(Component(subspace, signal, noise, eigengap, count, self.affine))
        return components

    @classmethod
    def _run_m_step(
        cls, products: FloatArray, responsibilities: FloatArray, noise: float | None, affine: bool
    ) -> Self:
        """Select the dimensions for the previous `noise` variance, then update that variance."""
        counts = responsibilities.sum(axis=1)
        min_count = min(MIN_COMPONENT_POINTS, float(counts[1:].max()))
        is_retained = np.r_[True, counts[1:] >= min_count]
        counts, weights = counts[is_retained], responsibilities[is_retained]
        # One pseudo-point, spread over all points, keeps the outlier class defined.
        counts[0], weights[0] = counts[0] + 1, weights[0] + 1 / len(products)
        size = round(products.shape[1] ** 0.5)
        moments = (weights @ products / counts[:, None]).reshape(-1, size, size)
        means = moments[:, -1, :-1] * affine
        values, axes = np.linalg.eigh(moments[:, :-1, :-1] - means[:, :, None] * means[:, None, :])
        values, axes = np.maximum(values[:, ::-1], MIN_NOISE_VARIANCE), axes[:, :, ::-1]

        dimensions = np.full(len(counts), size - 2)
        if noise is not None:
            dimensions = np.maximum(_select_dimensions(values / noise, counts), not affine)
        is_noise = np.arange(size - 1) >= dimensions[:, None]
        noise = float(np.average(values[1:], weights=counts[1:, None] * is_noise[1:]))
        variances = np.where(is_noise, noise, np.maximum(values, noise))
        variances[0] = max(values[0].mean(), products[:, : -1 : size + 1].mean())
        return cls(products, counts, means, variances, axes, dimensions, affine)


def fit_shared_noise_mixture(
    points: FloatArray, labels: IntArray, n_components: int | None, affine: bool, rng: Generator
) -> SharedNoiseMixture:
    """Select the mixture of distinct subspaces with the minimum description length.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        Of about unit norm on average, but not normalized individually.
    labels : ndarray of shape (n_samples,)
        Initialize one run of EM; -1 marks an outlier.
    n_components : int or None
        If given, mixtures with this number of components are preferred.
    affine : bool
    rng : numpy.random.Generator
        Draws the random hyperplanes that initialize another run.

    Returns
    -------
    SharedNoiseMixture
    """
    normals = rng.standard_normal((points.shape[1], INITIAL_COMPONENT_COUNT))
    offsets = points[rng.integers(len(points), size=INITIAL_COMPONENT_COUNT)] * affine
    nearest = np.abs(points @ normals - np.vecdot(offsets, normals.T)).argmin(axis=1)
    mixtures = (
        mixture
        for initial in (labels, nearest)
        if initial.max() >= 0
        for mixture in _iter_backward_selection(
            SharedNoiseMixture.from_labels(points, initial, affine)
        )
    )
    return max(
        (mixture for mixture in mixtures if mixture.has_distinct_subspaces),
        key=lambda mixture: (mixture.component_count == n_components, mixture.score),
    )


def _iter_backward_selection(initial: SharedNoiseMixture) -> Iterator[SharedNoiseMixture]:
    """Yield converged mixtures with ever fewer components, down to one."""
    mixture = initial.run_em()
    yield mixture
    while mixture.component_count > 1:
        mixture = mixture.without_weakest_component().run_em()
        yield mixture


def _select_dimensions(signal_to_noise: FloatArray, counts: FloatArray) -> IntArray:
    """Count each class's axes that raise the BIC score. The last axis is always noise."""
    ratios = np.maximum(signal_to_noise[:, :-1], 1)
    gains = counts[:, None] * (ratios - 1 - np.log(ratios))
    parameter_counts = np.arange(signal_to_noise.shape[1], 1, -1)
    is_signal = gains > parameter_counts * np.log1p(counts)[:, None]
    return np.asarray(np.cumprod(is_signal, axis=1).sum(axis=1))
