"""Principal component analysis."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows, map_rows
from visionsub.engine.decomposition.centering import project_rows
from visionsub.engine.decomposition.components import PrincipalComponents, compute_whitening_scales
from visionsub.engine.decomposition.evidence import select_rank_by_evidence
from visionsub.engine.decomposition.gram import GramMatrix
from visionsub.engine.decomposition.pca import decompose_factor, fit_pca
from visionsub.engine.decomposition.tsqr import TsqrFactor, check_factor_size
from visionsub.engine.subspace import Subspace
from visionsub.engine.validation import as_float_array
from visionsub.errors import ParameterError
from visionsub.estimators import dask_pca
from visionsub.estimators.base import Transformer, get_output_dtype
from visionsub.estimators.validation import (
    validate_coordinates,
    validate_features,
    validate_fit_input,
    validate_n_components,
    validate_predict_input,
)

SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")


class PCA(Transformer):
    """Principal component analysis with the accuracy of an SVD of the centered data.

    X may be dense, sparse, memory-mapped, or a Dask array, which is factorized on its cluster.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        The number of components, the fraction of variance to explain in (0, 1), "mle" for the
        number with the highest Bayesian evidence, or None for all.
    whiten : bool
        Scale the coordinates to unit variance.
    svd_solver : "auto", "full", "covariance_eigh", "arpack" or "randomized"
        "full" always factorizes the data by QR and SVD. All others take the Gram matrix or Lanczos
        where an error bound certifies the result.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state : ignored
        Accepted for compatibility with scikit-learn; X is never modified, and the result is exact.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
    mean_ : ndarray of shape (n_features,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components_,)
    singular_values_ : ndarray of shape (n_components_,)
    noise_variance_ : float
        The mean variance of the discarded directions.
    subspace_ : Subspace
        The affine subspace through `mean_` that `components_` span.
    n_components_, n_samples_ : int

    References
    ----------
    Tipping and Bishop, "Probabilistic Principal Component Analysis", JRSS B, 1999.

    Examples
    --------
    >>> PCA(1).fit([[0, 5], [1, 5], [2, 5]]).transform([[4, 9]])
    array([[3.]])
    """

    _training_data: TsqrFactor | GramMatrix | tuple[Rows, FloatArray] | None

    def __init__(
        self,
        n_components: float | Literal["mle"] | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: object = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Compute the principal components.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        if dask_pca.is_dask_array(X):
            self._resolve_component_count()
            return self._fit_factor(dask_pca.factorize_blocks(self, X))
        return self._fit_rows(validate_fit_input(self, X))

    def fit_transform(self, X: ArrayLike, y: object = None) -> FloatArray:
        """Compute the principal components, and project the samples onto them.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        if dask_pca.is_dask_array(X):
            return self.fit(X).transform(X)
        rows = validate_fit_input(self, X)
        self._fit_rows(rows)
        return self._make_projection()(rows, dtype=get_output_dtype(rows))

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Update the model; the result equals that of `fit` on all samples so far.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            A batch of one or more samples.
        y : ignored

        Returns
        -------
        self
        """
        is_first_batch = not hasattr(self, "_training_data")
        rows = (
            validate_fit_input(self, X, min_samples=1)
            if is_first_batch
            else validate_features(self, X)
        )
        count = self._resolve_component_count(n_features=rows.shape[1])
        if is_first_batch:
            factor = TsqrFactor.from_rows(rows)
        else:
            previous = self._get_accumulated_factor()
            check_factor_size(previous.row_count + rows.shape[0], rows.shape[1])
            factor = previous.merge(TsqrFactor.from_rows(rows))
        self._training_data, self._is_factor_pickled = factor, True
        min_samples = rows.shape[1] if self.n_components == "mle" else count or 0
        return self._fit_factor(factor) if factor.row_count >= max(2, min_samples) else self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Project samples onto the components.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A lazy Dask array if `X` is one.
        """
        check_is_fitted(self)
        project = self._make_projection()
        if dask_pca.is_dask_array(X):
            return cast(FloatArray, dask_pca.map_blocks(self, project, X, self._n_features_out))
        rows = validate_features(self, X)
        return project(rows, dtype=get_output_dtype(rows))

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Map coordinates back to feature space.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        values = as_float_array(X, "X")
        is_single_sample = values.ndim == 1
        coordinates = validate_coordinates(np.atleast_2d(values), self._n_features_out)
        if self.whiten:
            coordinates = coordinates * np.sqrt(self.explained_variance_)
        points = (coordinates @ self.components_ + self.mean_).astype(values.dtype, copy=False)
        return cast(FloatArray, points[0] if is_single_sample else points)

    def get_covariance(self) -> FloatArray:
        """Compute the covariance matrix of the probabilistic PCA model.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        check_is_fitted(self)
        return self._model.compute_covariance()

    def get_precision(self) -> FloatArray:
        """Compute the inverse of `get_covariance()`.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        check_is_fitted(self)
        return self._model.compute_precision()

    def distance(self, X: ArrayLike) -> FloatArray:
        """Compute each sample's Euclidean distance from `subspace_`.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = validate_predict_input(self, X)
        return map_rows(self.subspace_.distance, rows)

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Compute each sample's log-likelihood under probabilistic PCA.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rows = validate_predict_input(self, X)
        return map_rows(self._model.compute_log_likelihood, rows)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Compute the mean log-likelihood, with which cross-validation can select `n_components`.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).mean())

    @property
    def subspace_(self) -> Subspace:
        """The affine subspace through `mean_` that `components_` span."""
        check_is_fitted(self)
        return Subspace(self.components_.T, self.mean_)

    def __getstate__(self) -> dict[str, Any]:
        """Exclude the training rows from a pickle."""
        state = dict(super().__getstate__())
        match state.get("_training_data"):
            case None | GramMatrix() | TsqrFactor(has_rows=False):
                return state
            case TsqrFactor() as factor if self._is_factor_pickled:
                return state | {"_training_data": factor.discard_rows()}
            case _:
                return state | {"_training_data": None}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _model(self) -> PrincipalComponents:
        """Built from the public attributes, which a caller may have assigned."""
        subspace = self.subspace_
        residual = self.noise_variance_ * (subspace.ambient_dimension - subspace.dimension)
        return PrincipalComponents(subspace, self.explained_variance_, residual)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def _variance_fraction(self) -> float | None:
        if not isinstance(self.n_components, float | np.floating):
            return None
        if not 0 < self.n_components < 1:
            raise ParameterError(
                f"n_components={self.n_components} must be a fraction in (0, 1) or an integer"
            )
        return float(self.n_components)

    def _resolve_component_count(self, **limits: int) -> int | None:
        """Validate the parameters; return None if the component count depends on the data."""
        if self.svd_solver not in SOLVERS:
            raise ParameterError(
                f"svd_solver={self.svd_solver!r} must be one of {', '.join(SOLVERS)}"
            )
        is_wide = limits.get("n_samples", np.inf) < limits.get("n_features", 0)
        if self.n_components == "mle" and is_wide:
            raise ParameterError(
                "n_components='mle' is only supported if n_samples >= n_features, got "
                f"n_samples={limits['n_samples']} and n_features={limits['n_features']}"
            )
        if self.n_components in (None, "mle") or self._variance_fraction:
            return None
        return max(1, validate_n_components(self.n_components, 0, **limits))  # truncated later

    def _make_projection(self) -> Callable[..., FloatArray]:
        """Return the picklable function from samples and a `dtype` to coordinates."""
        basis, mean = np.asarray(self.components_).T, np.asarray(self.mean_)
        if self.whiten:
            scales = compute_whitening_scales(basis, mean, self.explained_variance_)
            return partial(project_rows, mean=mean, axes=basis * scales)
        variance = float(np.sum(getattr(self, "explained_variance_", 0)))
        return partial(project_rows, mean=mean, axes=basis, variance=variance)

    def _get_accumulated_factor(self) -> TsqrFactor:
        match self._training_data:
            case TsqrFactor() as factor:
                return factor
            case GramMatrix() as gram:
                return gram.to_factor()
            case (rows, checksums) if np.array_equal(_sum_columns(rows), checksums):
                return TsqrFactor.from_rows(rows)
            case _ if self.n_components_ == self.n_samples_:
                matrix = self.singular_values_[:, None] * self.components_
                return TsqrFactor(self.n_samples_, self.mean_, matrix)
        raise ParameterError(
            "the array passed to fit was modified, or the model was pickled without it; "
            "to use partial_fit, fit with svd_solver='full'"
        )

    def _fit_rows(self, rows: Rows) -> Self:
        count = self._resolve_component_count(n_samples=rows.shape[0], n_features=rows.shape[1])
        if self.svd_solver == "full":
            return self._fit_factor(TsqrFactor.from_rows(rows))
        fit = fit_pca(rows, count, self._variance_fraction)
        self._training_data = fit.scatter or (rows, _sum_columns(rows))  # for partial_fit
        self._is_factor_pickled = False  # that of wide data is as large as the data
        return self._store_model(fit.components, rows.shape[0])

    def _fit_factor(self, factor: TsqrFactor) -> Self:
        count = self._resolve_component_count(
            n_samples=factor.row_count, n_features=len(factor.mean)
        )
        self._training_data, self._is_factor_pickled = factor, True
        model = decompose_factor(factor, count, allow_lanczos=self.svd_solver != "full")
        return self._store_model(model, factor.row_count)

    def _store_model(self, model: PrincipalComponents, n_samples: int) -> Self:
        if fraction := self._variance_fraction:
            model = model.truncate_to_variance(fraction)
        elif self.n_components == 0:
            model = model.truncate_to_rank(0)
        elif self.n_components == "mle":
            model = model.truncate_to_rank(select_rank_by_evidence(model.variances, n_samples))
        self.components_ = model.subspace.basis.T
        self.mean_ = model.subspace.offset.copy()
        self.n_components_, self.n_samples_ = model.subspace.dimension, n_samples
        self.explained_variance_ = model.variances
        self.explained_variance_ratio_ = model.variance_ratios
        self.singular_values_ = np.sqrt(model.variances * (n_samples - 1))
        self.noise_variance_ = model.noise_variance
        return self


def _sum_columns(rows: Rows) -> FloatArray:
    return np.asarray(rows.sum(axis=0, dtype=np.float64))
