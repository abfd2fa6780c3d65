"""The interface of a clustering method, and the out-of-sample classifiers that methods share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.mixture.component import Component
from visionsub.engine.decomposition.rank_selection import compute_principal_axes
from visionsub.engine.graph.knn import KnnGraph
from visionsub.engine.labels import build_membership_matrix
from visionsub.engine.subspace import Subspace, normalize_rows

MAX_LANDMARK_COUNT = 5000  # nodes of an affinity graph; the other points are classified from them
VOTING_NEIGHBOR_COUNT = 8
RETAINED_VARIANCE_FRACTION = 0.99  # sets the dimension of a cluster with no eigengap, as of images

# (points, n_clusters, affine, rng): the points are distinct, shuffled and of about unit norm, and
# n_clusters is None if it is to be estimated.
type ClusteringMethod = Callable[[FloatArray, int | None, bool, Generator], Solution]


class Classifier(Protocol):
    """The out-of-sample extension of a clustering."""

    def predict(self, points: FloatArray) -> IntArray:
        """Return the label of each row of `points`; -1 marks an outlier."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The output of a `ClusteringMethod`.

    Attributes
    ----------
    labels : ndarray of shape (n_labeled,)
        Labels of the first n_labeled points; -1 marks an outlier.
    subspaces : sequence of Subspace
        Indexed by label.
    classifier : Classifier
        Labels all other points.
    """

    labels: IntArray
    subspaces: Sequence[Subspace]
    classifier: Classifier

    @classmethod
    def from_labels(cls, points: FloatArray, labels: IntArray, affine: bool) -> Self:
        """Fit a subspace to each cluster, and classify new points by the nearest subspace."""
        subspaces = fit_subspaces(points, labels, affine)
        return cls(labels, subspaces, NearestSubspaceClassifier(subspaces))

    @property
    def n_clusters(self) -> int:
        """The number of non-empty clusters."""
        return len(np.unique(self.labels[self.labels >= 0]))


@dataclass(frozen=True, eq=False)
class NearestSubspaceClassifier:
    """Assigns a point to the nearest subspace, or to the outliers beyond `max_distance`."""

    subspaces: Sequence[Subspace]
    max_distance: float = np.inf

    def predict(self, points: FloatArray) -> IntArray:
        distances = [subspace.distance(points) for subspace in self.subspaces]
        outlier_distances = np.full(len(points), self.max_distance)
        return np.asarray(np.argmin([outlier_distances, *distances], axis=0) - 1)


@dataclass(frozen=True, eq=False)
class KnnClassifier:
    """Assigns a point by a rank-weighted vote of its nearest landmarks in the whitened space."""

    whitening: FloatArray  # (n_features, rank)
    bias: FloatArray  # (rank,)
    landmarks: FloatArray  # (n_landmarks, rank), whitened, of unit norm
    labels: IntArray  # (n_landmarks,)
    signed: bool  # False if x and −x are equivalent, as on a linear subspace

    @classmethod
    def from_points(
        cls, whitening: FloatArray, points: FloatArray, labels: IntArray, signed: bool
    ) -> Self:
        """Whiten the landmarks. A row of `whitening` for a homogeneous coordinate is the bias."""
        linear, bias = whitening[: points.shape[1]], whitening[points.shape[1] :].sum(axis=0)
        landmarks = normalize_rows(points.astype(np.float32) @ linear + bias)
        return cls(linear, bias, landmarks, labels, signed)

    def predict(self, points: FloatArray) -> IntArray:
        queries = points.astype(np.float32) @ self.whitening + self.bias
        graph = KnnGraph.from_queries(
            queries, self.landmarks, VOTING_NEIGHBOR_COUNT, signed=self.signed
        )
        weights = graph.to_csr(graph.compute_rank_weights(), len(self.landmarks))
        votes = weights @ build_membership_matrix(self.labels)
        return np.asarray(votes.toarray().argmax(axis=1))


def fit_subspaces(points: FloatArray, labels: IntArray, affine: bool) -> list[Subspace]:
    """Fit one subspace per label, selecting its dimension from the cluster's spectrum."""
    clusters = (points[labels == label] for label in range(labels.max() + 1))
    return [_fit_subspace(normalize_if_linear(members, affine), affine) for members in clusters]


def normalize_if_linear(points: FloatArray, affine: bool) -> FloatArray:
    """Scale the rows to unit norm unless `affine`: linear subspaces are scale-invariant."""
    return points if affine else normalize_rows(points)


def _fit_subspace(points: FloatArray, affine: bool) -> Subspace:
    component = Component.fit_robustly(points, affine)
    subspace, variances = component.subspace, component.variances
    if component.has_eigengap:
        return subspace
    total_variance = variances.sum() + component.residual_variance
    if component.dimension <= 1:  # a flat spectrum: the points fill their span
        variances, axes = compute_principal_axes((points - subspace.offset) / np.sqrt(len(points)))
        subspace, total_variance = Subspace(np.linalg.qr(axes).Q, subspace.offset), variances.sum()
    retained_variance = RETAINED_VARIANCE_FRACTION * total_variance
    dimension = np.searchsorted(np.cumsum(variances), retained_variance) + 1
    return Subspace(subspace.basis[:, :dimension], subspace.offset)
