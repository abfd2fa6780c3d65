"""Subspace clustering as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state

from visionsub.arrays import IntArray
from visionsub.engine.clustering.pipeline import METHODS, cluster_subspaces
from visionsub.engine.validation import check_count
from visionsub.errors import InputError, ParameterError
from visionsub.estimators.validation import validate_fit_input, validate_predict_input

MAX_CLUSTERS = 1000  # an affinity graph has at most 5,000 nodes, and a subspace needs several


class SubspaceClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Cluster points by the linear or affine subspace that they lie on.

    Parameters
    ----------
    n_clusters : int or None, default=None
        Number of subspaces, at most 1,000. If None, it is estimated.
    method : str, default="auto"
        - "auto": "mixture" if its residuals are noise, otherwise multi-graph LSR.
        - "mixture": EM on a mixture of robust probabilistic PCA components and outliers.
        - "ssc-omp", "ssc-lasso": sparse subspace clustering by OMP or by the lasso.
        - "least-squares": least-squares regression (LSR) with one graph.
        - "k-subspaces": alternating PCA and assignment, initialized by LSR.
        - "consensus": sequential RANSAC.
    affine : bool, default=False
        Whether the subspaces are affine. Linear subspaces contain the origin.
    random_state : int, RandomState or None, default=0
        Seed of the sampling. An int gives reproducible results.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Cluster indices in descending order of cluster size; -1 marks an outlier.
    subspaces_ : list of Subspace
        Indexed by label, each with its `dimension`, `basis` and `offset`.
    n_clusters_ : int
        Number of clusters found.
    dimensions_ : ndarray of shape (n_clusters_,)
        Dimension of each subspace.

    Examples
    --------
    >>> from visionsub import make_union
    >>> union = make_union([2, 4], [300, 200], noise=0.01)
    >>> SubspaceClustering().fit(union.points).dimensions_
    array([2, 4])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        method: str = "auto",
        affine: bool = False,
        *,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.affine = affine
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of `X`, and fit a subspace to each cluster.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Finite values. The array may be memory-mapped.
        y : ignored

        Returns
        -------
        self
        """
        self._check_parameters()
        rows = validate_fit_input(self, X)
        row_count = rows.shape[0]
        if self.n_clusters is not None and self.n_clusters > row_count:
            raise InputError(f"n_clusters={self.n_clusters} must not exceed n_samples={row_count}")
        method = METHODS[self.method]
        self._clustering = cluster_subspaces(
            rows, self.n_clusters, method, affine=bool(self.affine), seed=self._resolve_seed()
        )
        self.labels_ = self._clustering.labels
        self.subspaces_ = self._clustering.subspaces
        self.n_clusters_ = len(self.subspaces_)
        self.dimensions_ = np.array([subspace.dimension for subspace in self.subspaces_], int)
        return self

    def predict(self, X: ArrayLike) -> IntArray:
        """Assign new points to the fitted clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
            Cluster indices; -1 marks an outlier.
        """
        rows = validate_predict_input(self, X)
        return self._clustering.predict(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        if (
            self.n_clusters is not None
            and check_count(self.n_clusters, "n_clusters") > MAX_CLUSTERS
        ):
            raise ParameterError(f"n_clusters={self.n_clusters} must be at most {MAX_CLUSTERS:,}")
        if not isinstance(self.method, str) or self.method not in METHODS:
            raise ParameterError(f"method={self.method!r} must be one of {', '.join(METHODS)}")
        if not isinstance(self.affine, bool | np.bool_):
            raise ParameterError(f"affine={self.affine!r} must be True or False")

    def _resolve_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return check_count(self.random_state, "random_state", minimum=0)
        if not isinstance(self.random_state, np.random.RandomState | None):
            raise ParameterError(
                f"random_state={self.random_state!r} must be an integer, a RandomState or None"
            )
        return int(check_random_state(self.random_state).randint(2**31 - 1))
