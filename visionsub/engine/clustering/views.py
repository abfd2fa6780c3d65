"""Similarity measures of one set of points, each with its kNN graph and its classifier."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.feature_scales import compute_feature_weights, has_mixed_units
from visionsub.engine.clustering.self_expression import SelfExpression, to_homogeneous
from visionsub.engine.clustering.solution import KnnClassifier
from visionsub.engine.decomposition.rank_selection import compute_principal_axes
from visionsub.engine.graph.knn import KnnGraph
from visionsub.engine.subspace import normalize_rows

NEIGHBOR_COUNT = 24
TRUNCATED_ENERGY_FRACTION = 1e-4  # of the squared Frobenius norm of the codes' Gram matrix
MAX_SPARSE_DENSITY = 0.1  # fraction of nonzero values; word counts have less, and digits more


class View(Enum):
    """A similarity measure."""

    DEFAULT = auto()  # the coefficients of ridge self-expression
    WEAK_RIDGE = auto()  # suppresses variation common to all clusters, such as illumination
    STRONG_RIDGE = auto()  # approaches the raw cosine similarity
    CENTERED = auto()  # the cosine about the mean, of standardized features if their units differ


# Multiples of `SelfExpression.select_ridge`.
RIDGE_FACTORS = {View.DEFAULT: 1.0, View.WEAK_RIDGE: 0.1, View.STRONG_RIDGE: 10.0}


@dataclass(frozen=True, eq=False)
class Views:
    """The views of a set of points. Each graph is built once, on request.

    Attributes
    ----------
    points : ndarray of shape (n_samples, n_features)
    affine : bool
    is_sparse : bool
        Whether most values are zero, as in word counts.
    feature_weights : ndarray of shape (n_features,) or None
        The reciprocal standard deviations of a dense table with mixed units.
    """

    points: FloatArray
    affine: bool
    is_sparse: bool
    feature_weights: FloatArray | None
    _graphs: dict[tuple[View, float], KnnGraph] = field(default_factory=dict, init=False)

    @classmethod
    def from_points(cls, points: FloatArray, affine: bool) -> Self:
        """Create the views of (n_samples, n_features) `points`."""
        # Affine points are centered, which maps a feature's zeros to its median.
        background = np.median(points, axis=0) if affine else 0
        is_sparse = bool(np.mean(points != background) < MAX_SPARSE_DENSITY)
        needs_weights = not is_sparse and has_mixed_units(points)
        weights = compute_feature_weights(points) if needs_weights else None
        return cls(points, affine, is_sparse, weights)

    @property
    def names(self) -> list[View]:
        """The applicable views. Affine points are centered; sparse ones vary mostly in norm."""
        is_centered = self.affine and self.feature_weights is None
        return list(RIDGE_FACTORS if is_centered or self.is_sparse else View)

    @cached_property
    def expression(self) -> SelfExpression:
        return SelfExpression.from_points(
            to_homogeneous(self.points) if self.affine else self.points
        )

    @property
    def signed(self) -> bool:
        """False if x and −x are equivalent in the ridge views."""
        return self.affine or self.expression.is_in_cone

    def get_graph(self, view: View, ridge: float) -> KnnGraph:
        """Return the kNN graph of `view`, where `ridge` is the λ of the default view."""
        key = view, ridge * RIDGE_FACTORS.get(view, 0)
        if key not in self._graphs:
            codes, signed = self._compute_codes(*key), self.signed or view is View.CENTERED
            self._graphs[key] = KnnGraph.from_points(
                _truncate_columns(codes), NEIGHBOR_COUNT, signed=signed
            )
        return self._graphs[key]

    def build_classifier(self, view: View, ridge: float, labels: IntArray) -> KnnClassifier:
        """Build the classifier that extends `labels` by the similarity of `view`."""
        if view is View.CENTERED:
            axes = self._centered_axes
            centering = np.vstack([axes, -self.points.mean(axis=0).astype(axes.dtype) @ axes])
            return KnnClassifier.from_points(centering, self.points, labels, signed=True)
        whitening = self.expression.compute_whitening_matrix(ridge * RIDGE_FACTORS[view])
        return KnnClassifier.from_points(whitening, self.points, labels, self.signed)

    @cached_property
    def _centered_axes(self) -> FloatArray:
        """The (n_features, rank) map from centered points to the coordinates of their view."""
        if self.feature_weights is None:
            return self.expression.axes
        standardized = (self.points - self.points.mean(axis=0)) * self.feature_weights
        axes = compute_principal_axes(standardized)[1]
        return (self.feature_weights[:, None] * axes).astype(np.float32)

    def _compute_codes(self, view: View, ridge: float) -> FloatArray:
        """Compute rows whose inner products are the similarities."""
        if view is View.CENTERED:
            if self.feature_weights is None:  # the projection is already known, up to the norms
                norms = np.linalg.norm(self.points, axis=1, keepdims=True).astype(np.float32)
                coordinates = self.expression.coordinates * norms
                return normalize_rows(coordinates - coordinates.mean(axis=0))
            centered = (self.points - self.points.mean(axis=0)).astype(np.float32)
            return normalize_rows(centered @ self._centered_axes)
        if view is View.DEFAULT:
            return self.expression.compute_codes(ridge)
        return normalize_rows(self.expression.whiten_points(ridge))


def _truncate_columns(codes: FloatArray) -> FloatArray:
    """Drop the trailing columns whose contribution to the inner products is negligible."""
    energies = np.cumsum(np.square(np.einsum("ij,ij->j", codes, codes)))
    return codes[:, : np.searchsorted(energies, (1 - TRUNCATED_ENERGY_FRACTION) * energies[-1]) + 1]
