"""Base classes of the dimensionality reduction estimators."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from visionsub.arrays import FloatArray
from visionsub.engine.blocks import Rows
from visionsub.engine.manifolds.embedding import Embedding
from visionsub.engine.neighbors import Neighborhood
from visionsub.engine.validation import check_count, check_positive
from visionsub.errors import InputError, ParameterError
from visionsub.estimators.validation import validate_coordinates, validate_predict_input


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that takes sparse input, and preserves float32 and float64."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


def get_output_dtype(rows: NDArray[Any]) -> type:
    """Return the dtype of the transformed `rows`. The computation itself is in float64."""
    return np.float32 if rows.dtype == np.float32 else np.float64


class Embedder(Transformer, ABC):
    """A transformer whose `fit` stores the coordinates of the training samples in `embedding_`."""

    embedding_: FloatArray

    @abstractmethod
    def fit(self, X: ArrayLike, y: object = None) -> Self: ...

    def fit_transform(self, X: ArrayLike, y: object = None) -> FloatArray:
        """Fit the model, and return the embedding of the training samples.

        Parameters
        ----------
        X : array_like
            As for `fit`.
        y : ignored

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self.fit(X).embedding_.copy()

    @property
    def _n_features_out(self) -> int:
        return int(self.embedding_.shape[1])

    def _warn_about_zero_components(self, cause: str) -> None:
        if zero_count := int((np.ptp(self.embedding_, axis=0) == 0).sum()):
            warnings.warn(f"{zero_count} of the components are zero, because {cause}", stacklevel=3)


class GraphEmbedder(Embedder):
    """An embedder based on a neighbor graph, with an out-of-sample extension and an inverse."""

    n_neighbors: int | None
    radius: float | None
    _model: Embedding

    def transform(self, X: ArrayLike) -> FloatArray:
        """Embed new samples from their neighbors among the training samples.

        Parameters
        ----------
        X : array_like of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_components)
        """
        return self._transform_rows(validate_predict_input(self, X))

    def _transform_rows(self, rows: Rows) -> FloatArray:
        return self._model.transform_points(rows).astype(get_output_dtype(rows), copy=False)

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Map coordinates to feature space, by interpolating the nearest training samples.

        Parameters
        ----------
        X : array_like of shape (n_queries, n_components)

        Returns
        -------
        ndarray of shape (n_queries, n_features)
        """
        check_is_fitted(self)
        return self._model.reconstruct_points(validate_coordinates(X, self._n_features_out))

    def _resolve_neighborhood(self, n_samples: int, default_count: int) -> Neighborhood:
        if self.radius is not None:
            if self.n_neighbors is not None:
                raise ParameterError(
                    f"both n_neighbors={self.n_neighbors!r} and radius={self.radius!r} are set; "
                    "set one to None"
                )
            if self.radius == np.inf:
                return Neighborhood(count=n_samples - 1)
            return Neighborhood(radius=check_positive(self.radius, "radius"))
        if self.n_neighbors is None:
            return Neighborhood(count=default_count)
        if (count := check_count(self.n_neighbors, "n_neighbors")) >= n_samples:
            raise InputError(
                f"X has {n_samples} samples, too few for n_neighbors={count}; decrease n_neighbors"
            )
        return Neighborhood(count=count)

    def _store_model(self, model: Embedding, rows: NDArray[Any], component_handling: str) -> None:
        self._model = model
        self.embedding_ = model.coordinates.astype(get_output_dtype(rows), copy=False)
        self.n_connected_components_ = model.n_connected_components
        if model.n_connected_components > 1:
            warnings.warn(
                f"the neighbor graph is disconnected: its {model.n_connected_components} connected "
                f"components were {component_handling}; increase n_neighbors or radius",
                stacklevel=3,
            )
