"""Expectation-maximization (EM) for a mixture of PPCA components and an outlier class.

References
----------
Tipping and Bishop, "Mixtures of Probabilistic Principal Component Analyzers", 1999.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.mixture.component import Component

MIN_COMPONENT_POINTS = 3.0  # fewer do not determine a noise variance
EM_STEPS_PER_ROUND = 3  # between two changes to the set of components


@dataclass(frozen=True, eq=False)
class Mixture:
    """Mixture parameters bound to a set of points. The cached properties are the E-step.

    In the per-class arrays, row 0 is the outlier class and row i + 1 is component i.

    Attributes
    ----------
    points : ndarray of shape (n_samples, n_features)
        Of about unit norm.
    components : sequence of Component
    outlier_count : float
        Expected number of outliers.
    affine : bool
    """

    points: FloatArray
    components: Sequence[Component]
    outlier_count: float
    affine: bool

    @classmethod
    def from_labels(cls, points: FloatArray, labels: IntArray, affine: bool) -> Self:
        """Fit a component to each cluster that is large enough. Negative labels are outliers."""
        clusters = (points[labels == label] for label in np.unique(labels[labels >= 0]))
        components = [
            Component.fit(members, np.ones(len(members)), len(members), affine)
            for members in clusters
            if len(members) >= MIN_COMPONENT_POINTS
        ]
        return cls(points, components, float(np.sum(labels < 0)), affine)

    def with_points(self, points: FloatArray) -> Self:
        """Return the same parameters, bound to `points`."""
        return type(self)(points, self.components, self.outlier_count, self.affine)

    def with_components(self, components: Sequence[Component]) -> Self:
        """Return a mixture of `components` on the same points."""
        return type(self)(self.points, components, self.outlier_count, self.affine)

    def without_component(self, index: int) -> Self:
        """Return the mixture with component `index` deleted."""
        return self.with_components([*self.components[:index], *self.components[index + 1 :]])

    def run_em_steps(self, step_count: int = 1) -> Self:
        """Run `step_count` EM iterations, dropping components with too few points."""
        mixture = self
        for _ in range(step_count):
            mixture = mixture._run_m_step()
        return mixture

    @cached_property
    def priors(self) -> FloatArray:
        """The mixing proportions, of shape (1 + n_components,)."""
        # Without the pseudo-count, EM could not recover from a zero outlier prior.
        sample_counts = (component.sample_count for component in self.components)
        counts = np.array([self.outlier_count + 1, *sample_counts])
        return np.asarray(counts / counts.sum())

    @cached_property
    def log_joint(self) -> FloatArray:
        """log(prior × density), of shape (1 + n_components, n_samples)."""
        classes = Component.for_outliers(self.points.shape[1], self.affine), *self.components
        log_densities = [component.compute_log_density(self.points) for component in classes]
        return np.asarray(np.log(self.priors)[:, None] + log_densities)

    @cached_property
    def log_likelihoods(self) -> FloatArray:
        """The log marginal density, of shape (n_samples,)."""
        return compute_logsumexp(self.log_joint)

    @cached_property
    def responsibilities(self) -> FloatArray:
        """The posterior class probabilities, of shape (1 + n_components, n_samples)."""
        return np.asarray(np.exp(self.log_joint - self.log_likelihoods))

    @property
    def labels(self) -> IntArray:
        """The maximum a posteriori component of each point; -1 marks an outlier."""
        return np.asarray(self.log_joint.argmax(axis=0) - 1)

    @property
    def score(self) -> float:
        """The negative description length of the parameters and the points, in nats."""
        parameter_length = sum(component.description_length for component in self.components)
        return float(self.log_likelihoods.sum()) - parameter_length

    def _run_m_step(self) -> Self:
        components = [
            component.refit(self.points, row)
            for component, row in zip(self.components, self.responsibilities[1:], strict=True)
            if row.sum() >= MIN_COMPONENT_POINTS
        ]
        outlier_count = float(self.responsibilities[0].sum())
        return type(self)(self.points, components, outlier_count, self.affine)


def compute_logsumexp(log_values: FloatArray) -> FloatArray:
    """Compute log Σ exp along axis 0, several times faster than `scipy.special.logsumexp`."""
    maxima = log_values.max(axis=0)
    return np.asarray(maxima + np.log(np.exp(log_values - maxima).sum(axis=0)))
