"""Isomap and locally linear embedding."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf
from typing import Any, Literal, Self

from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from visionsub.arrays import FloatArray
from visionsub.engine.manifolds import isomap, lle
from visionsub.engine.manifolds.embedding import DEFAULT_REGULARIZATION
from visionsub.engine.manifolds.mds import check_nonnegative, square_distance_matrix
from visionsub.engine.neighbors import Metric
from visionsub.engine.validation import check_count, check_positive
from visionsub.errors import ParameterError
from visionsub.estimators.base import GraphEmbedder
from visionsub.estimators.metrics import PairwiseMetric, expand_distance_graph, look_up_distances
from visionsub.estimators.validation import (
    validate_fit_input,
    validate_n_components,
    validate_predict_input,
)

MAX_SAMPLES = 1_000_000
MAX_EXACT_SAMPLES = 10_000  # their distances take 400 MB
DEFAULT_LANDMARK_COUNT = 300  # enough for the leading axes of image sets; surfaces need far fewer
LLE_METHODS: dict[str, lle.LleMethod] = {
    "standard": "standard",
    "modified": "modified",
    "ltsa": "ltsa",
    "hessian": "ltsa",
}


class Isomap(GraphEmbedder):
    """Isometric mapping: an embedding that preserves geodesic distances.

    Parameters
    ----------
    n_neighbors : int, optional
        Each point's number of neighbors; 7 if neither this nor `radius` is given.
    radius : float, optional
        Use all points within this distance as neighbors, and at least the nearest one.
    n_components : int
        The number of coordinates.
    n_landmarks : int, None or "auto"
        Compute geodesic distances to this many points only; None is exact. "auto" is exact up to
        10,000 samples, and uses 300 landmarks above.
    metric : str or callable
        The edge length: any metric of scikit-learn's `pairwise_distances`, or "precomputed" if X is
        the distance matrix.
    p : float
        The power of the "minkowski" metric; 2 is Euclidean.
    metric_params : dict, optional
        Keyword arguments of the metric.
    eigen_solver, tol, max_iter, path_method, neighbors_algorithm, n_jobs : ignored
        Accepted for compatibility with scikit-learn.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    dist_matrix_ : ndarray of shape (n_samples, n_samples)
    n_connected_components_ : int
        The connected components of the neighbor graph, which are joined by their shortest edges.

    References
    ----------
    Tenenbaum, de Silva and Langford, "A Global Geometric Framework for Nonlinear Dimensionality
    Reduction", Science, 2000.

    Examples
    --------
    >>> Isomap(n_neighbors=1, n_components=1).fit_transform([[0, 0], [3, 0], [3, 6]]).round(3).T
    array([[-4., -1.,  5.]])
    """

    _model: isomap.IsomapEmbedding

    def __init__(
        self,
        *,
        n_neighbors: int | None = None,
        radius: float | None = None,
        n_components: int = 2,
        n_landmarks: int | Literal["auto"] | None = "auto",
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: Mapping[str, Any] | None = None,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.path_method = path_method
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Compute the embedding.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            With `metric="precomputed"`, the (n_samples, n_samples) distance matrix, or a sparse
            neighbor graph of distances.
        y : ignored

        Returns
        -------
        self
        """
        rows = validate_fit_input(self, X, max_samples=MAX_SAMPLES)
        dimension = validate_n_components(self.n_components, n_samples=rows.shape[0])
        landmark_count = self._resolve_landmark_count(rows.shape[0], dimension)
        neighborhood = self._resolve_neighborhood(rows.shape[0], isomap.DEFAULT_NEIGHBOR_COUNT)
        if self.metric == "precomputed" and issparse(rows):
            rows = expand_distance_graph(rows, neighborhood.count or 1, is_training=True)
        elif self.metric == "precomputed":
            square_distance_matrix(rows)  # validates the matrix
        neighborhood = replace(neighborhood, metric=self._resolve_metric())
        model = isomap.fit_isomap(rows, dimension, neighborhood, landmark_count)
        self._store_model(model, rows, "joined by their shortest edges")
        self._warn_about_zero_components("their eigenvalues are not positive")
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Embed new samples from their neighbors among the training samples.

        Parameters
        ----------
        X : array_like of shape (n_queries, n_features)
            With `metric="precomputed"`, the (n_queries, n_samples) distances to the training set.

        Returns
        -------
        ndarray of shape (n_queries, n_components)
        """
        rows = validate_predict_input(self, X)
        if self.metric == "precomputed" and issparse(rows):
            count = self._model.training_set.neighborhood.count or 1
            rows = expand_distance_graph(rows, count, is_training=False)
        elif self.metric == "precomputed":
            check_nonnegative(rows)
        return self._transform_rows(rows)

    @property
    def dist_matrix_(self) -> FloatArray:
        """The (n_samples, n_samples) geodesic distances, computed on access; not with landmarks."""
        check_is_fitted(self)
        geodesics, indices = self._model.geodesics, self._model.training_set.inverse_indices
        if len(geodesics.landmarks) < len(geodesics.row_indices):
            raise AttributeError("dist_matrix_ needs all distances; fit with n_landmarks=None")
        return geodesics.get_distances(indices, geodesics.row_indices[indices])

    def reconstruction_error(self) -> float:
        """Return ‖B − YYᵀ‖ / n for the geodesic kernel B and embedding Y, as scikit-learn does."""
        check_is_fitted(self)
        return self._model.compute_reconstruction_error()

    def residual_variances(self) -> FloatArray:
        """Compute the residual variance curve, which flattens at the intrinsic dimension.

        Returns
        -------
        ndarray of shape (n_components,)
            1 − r² between the geodesic distances and those in the first 1, 2, … components.
        """
        check_is_fitted(self)
        return self._model.compute_residual_variances(self._model.coordinates)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _resolve_metric(self) -> Metric | None:
        """Return None for the Euclidean metric, for which the engine has faster searches."""
        if self.metric == "precomputed":
            return look_up_distances
        options = dict(self.metric_params or {})
        if self.metric == "minkowski":
            options = {"p": self.p if self.p == inf else check_positive(self.p, "p")} | options
        is_euclidean = (self.metric, options) in (("euclidean", {}), ("minkowski", {"p": 2}))
        return None if is_euclidean else PairwiseMetric(self.metric, options)

    def _resolve_landmark_count(self, n_samples: int, dimension: int) -> int | None:
        if self.n_landmarks is None:
            return None
        if self.n_landmarks == "auto":
            return (
                None
                if n_samples <= MAX_EXACT_SAMPLES
                else max(DEFAULT_LANDMARK_COUNT, 2 * dimension)
            )
        return check_count(self.n_landmarks, "n_landmarks", minimum=dimension + 1)


class LocallyLinearEmbedding(GraphEmbedder):
    """Locally linear embedding (LLE): it preserves each point's barycenter weights.

    Parameters
    ----------
    n_neighbors : int, optional
        Each point's number of neighbors; 10 if neither this nor `radius` is given.
    radius : float, optional
        Use all points within this distance as neighbors, and at least the nearest one.
    n_components : int
        The number of coordinates.
    reg : float
        The regularization penalty on the weights, relative to the trace of the local Gram matrix.
    weighted : bool
        Give zero weight to outliers, which lie far from their neighbors' tangent space. The inliers
        are fitted alone, and the outliers are embedded out of sample.
    method : {"standard", "modified", "ltsa", "hessian"}
        One weight vector per point, several, or local tangent space alignment. As in scikit-learn,
        "hessian" penalizes every non-affine term of a neighborhood, which equals "ltsa".
    eigen_solver, tol, max_iter, hessian_tol, modified_tol : ignored
    neighbors_algorithm, n_jobs, random_state : ignored
        Accepted for compatibility with scikit-learn; the result is deterministic.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    reconstruction_error_ : float
        The sum of squares that the embedding minimizes.
    n_connected_components_ : int
        The connected components of the neighbor graph, which are embedded independently and
        separated along the first axis.

    References
    ----------
    Roweis and Saul, "Nonlinear Dimensionality Reduction by Locally Linear Embedding",
    Science, 2000.
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = None,
        radius: float | None = None,
        n_components: int = 2,
        reg: float = DEFAULT_REGULARIZATION,
        weighted: bool = True,
        method: Literal["standard", "modified", "ltsa", "hessian"] = "standard",
        eigen_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        random_state: object = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.reg = reg
        self.weighted = weighted
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Compute the embedding.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        if not isinstance(self.method, str) or self.method not in LLE_METHODS:
            raise ParameterError(f"method={self.method!r} must be one of {', '.join(LLE_METHODS)}")
        rows = validate_fit_input(self, X, max_samples=MAX_SAMPLES)
        n_samples, n_features = rows.shape
        dimension = validate_n_components(
            self.n_components, n_samples=n_samples, n_features=n_features
        )
        regularization = check_positive(self.reg, "reg")
        neighborhood = self._resolve_neighborhood(n_samples, lle.DEFAULT_NEIGHBOR_COUNT)
        method = LLE_METHODS[self.method]
        min_count = {"standard": 1, "modified": dimension + 1, "ltsa": dimension + 2}[method]
        if neighborhood.count and neighborhood.count < min_count:
            raise ParameterError(
                f"method={self.method!r} with n_components={dimension} needs n_neighbors of at "
                f"least {min_count}, got {neighborhood.count}"
            )
        model = lle.fit_lle(
            rows,
            dimension,
            neighborhood,
            regularization,
            reject_outliers=self.weighted,
            method=method,
        )
        self._store_model(model, rows, "embedded independently")
        self.reconstruction_error_ = model.reconstruction_error
        return self
