"""Classical multidimensional scaling."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows, map_rows
from visionsub.engine.decomposition.centering import project_rows
from visionsub.engine.decomposition.pca import compute_principal_components
from visionsub.engine.manifolds.mds import (
    check_nonnegative,
    fit_classical_mds,
    square_distance_matrix,
)
from visionsub.engine.subspace import compute_column_signs
from visionsub.estimators.base import Embedder, get_output_dtype
from visionsub.estimators.metrics import PairwiseMetric, check_dense_distances
from visionsub.estimators.validation import (
    validate_fit_input,
    validate_n_components,
    validate_predict_input,
)

MAX_PAIRWISE_SAMPLES = 20_000  # their squared distances take 3.2 GB


class ClassicalMDS(Embedder):
    """Classical multidimensional scaling (principal coordinates analysis).

    Parameters
    ----------
    n_components : int
        The number of coordinates.
    metric : str or callable
        "euclidean", which forms no distance matrix; "precomputed", if X is that matrix; or
        any metric of scikit-learn's `pairwise_distances`.
    metric_params : dict, optional
        Keyword arguments of the metric.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
        Each component's sum of squares. Negative eigenvalues are set to zero.

    References
    ----------
    Torgerson, "Multidimensional Scaling: I. Theory and Method", Psychometrika, 1952.

    Examples
    --------
    >>> distances = [[0, 3, 9], [3, 0, 6], [9, 6, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(distances).round(3).T
    array([[-4., -1.,  5.]])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: Mapping[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.metric_params = metric_params

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Compute the embedding.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            With `metric="precomputed"`, the (n_samples, n_samples) distance matrix.
        y : ignored

        Returns
        -------
        self
        """
        if self.metric == "precomputed":
            check_dense_distances(X)
        is_euclidean = self.metric == "euclidean"
        rows = validate_fit_input(
            self, X, max_samples=None if is_euclidean else MAX_PAIRWISE_SAMPLES
        )
        dimension = validate_n_components(self.n_components, n_samples=rows.shape[0])
        embedding = (self._fit_euclidean if is_euclidean else self._fit_with_metric)(
            rows, dimension
        )
        self.eigenvalues_ = np.square(embedding).sum(axis=0)
        self.embedding_ = embedding.astype(get_output_dtype(rows), copy=False)
        self._warn_about_zero_components("their eigenvalues are not positive")
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Embed new samples.

        Parameters
        ----------
        X : array_like of shape (n_queries, n_features)
            With `metric="precomputed"`, the (n_queries, n_samples) distances to the training set.

        Returns
        -------
        ndarray of shape (n_queries, n_components)
        """
        if self.metric == "precomputed":
            check_dense_distances(X)
        rows = validate_predict_input(self, X)
        if self.metric == "euclidean":
            axes = self._subspace.basis @ self._output_matrix
            return project_rows(rows, self._subspace.offset, axes, get_output_dtype(rows))
        return map_rows(self._transform_with_metric, rows, get_output_dtype(rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = self.metric != "precomputed"
        return tags

    def _fit_euclidean(self, rows: Rows, dimension: int) -> FloatArray:
        """Classical MDS of Euclidean distances is equivalent to PCA."""
        self._subspace = compute_principal_components(rows, dimension).subspace
        coordinates = project_rows(rows, self._subspace.offset, self._subspace.basis, np.float64)
        self._output_matrix = (
            np.eye(self._subspace.dimension, dimension) * compute_column_signs(coordinates)[:, None]
        )
        return coordinates @ self._output_matrix

    def _fit_with_metric(self, rows: Rows, dimension: int) -> FloatArray:
        self._points = None if self.metric == "precomputed" else rows.astype(np.float64)
        distances = (
            rows if self._points is None else self._compute_distances(self._points, self._points)
        )
        self._mds = fit_classical_mds(square_distance_matrix(distances), dimension)
        return self._mds.coordinates

    def _transform_with_metric(self, rows: FloatArray) -> FloatArray:
        distances = rows if self._points is None else self._compute_distances(rows, self._points)
        check_nonnegative(distances)
        return self._mds.transform_points(np.square(distances))

    def _compute_distances(self, rows: FloatArray, points: FloatArray) -> FloatArray:
        return PairwiseMetric(self.metric, self.metric_params or {})(rows, points)
