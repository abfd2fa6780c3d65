"""Eigenfaces: the principal components of a set of face images.

References
----------
M. Turk and A. Pentland, "Eigenfaces for recognition", Journal of Cognitive Neuroscience, 1991.
"""

import os
from collections.abc import Callable, Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.engine.decomposition.pca import compute_principal_components
from visionsub.engine.manifolds.embedding import Embedding
from visionsub.engine.manifolds.isomap import fit_isomap
from visionsub.engine.manifolds.lle import fit_lle
from visionsub.engine.neighbors import Neighborhood, find_nearest_neighbors
from visionsub.engine.validation import as_float_array, check_count
from visionsub.errors import InputError, ParameterError
from visionsub.faces.face_space import FaceSpace, read_face_space, write_face_space
from visionsub.faces.image_sources import ImageSources, is_single_image, iterate_images
from visionsub.media.image_ops import Size, compute_fitted_size, resize_image
from visionsub.media.photo import read_photo

type SpaceName = Literal["pca", "lle", "isomap"]

MAX_SIDE_PX = 256  # finer detail is specific to each image
MIN_VARIANCE = 1e-6  # gray levels squared; a component with less is rounding error
MANIFOLD_DIMENSION = 60  # recognition needs many more dimensions than visualization
MANIFOLD_NEIGHBOR_COUNT = 30  # more than the images of one person, so that the graph is connected
EMBEDDING_METHODS: dict[str, Callable[[FloatArray, int, Neighborhood], Embedding]] = {
    "lle": fit_lle,
    "isomap": fit_isomap,
}


class Eigenfaces(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A face space, fitted to images that each contain one face with the same framing.

    Every `pictures` argument is one image (a path, array, Photo, bytes or file object) or a
    sequence of them; for a sequence, the result has a leading axis. Images are converted to gray
    levels from 0 to 255, and resized to the size of the first training image. It is a
    scikit-learn classifier, so `clone`, `cross_val_score` and pipelines accept it.

    Parameters
    ----------
    n_components : int or float
        The number of eigenfaces, or the fraction of the variance to retain.
    """

    _fitted_space: FaceSpace | None = None
    _embeddings: dict[str, Embedding]

    def __init__(self, n_components: float = 0.95) -> None:
        self.n_components = n_components

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_space is not None

    def fit(self, pictures: ImageSources, names: Iterable[Any] | None = None) -> Self:
        """Fit the face space.

        Parameters
        ----------
        pictures : sequence of images
            At least two.
        names : iterable of str or int, optional
            The label of each image, for `predict`.

        Returns
        -------
        Eigenfaces
            This object.
        """
        if len(images := list(iterate_images(pictures))) < 2:
            raise InputError(f"pictures must contain at least two images, not {len(images)}")
        images[0] = first = read_photo(images[0], grey=True)  # a stream can be read only once
        size = compute_fitted_size(first.size, MAX_SIDE_PX)
        vectors = _read_vectors(images, size)
        components = self._fit_components(vectors)
        if names is not None:
            names = [name.item() if isinstance(name, np.generic) else name for name in names]
        coordinates = components.subspace.coordinates(vectors)
        self._fitted_space, self._embeddings = FaceSpace(size, components, coordinates, names), {}
        return self

    def fit_transform(
        self, pictures: ImageSources, names: Iterable[Any] | None = None
    ) -> FloatArray:
        """Fit the face space as `fit` does, and return the coordinates of `pictures`."""
        return self.fit(pictures, names)._space.coordinates.copy()

    @property
    def classes_(self) -> NDArray[Any]:
        """The distinct names, sorted. It is absent if the face space has no names."""
        if self._fitted_space is None or self._fitted_space.names is None:
            raise AttributeError("classes_ is set by fit with names")
        return np.unique(self._fitted_space.names)

    @property
    def mean_face_(self) -> FloatArray:
        """The mean image, of shape (height, width)."""
        return self._reshape_to_images(self._space.components.subspace.offset)

    @property
    def eigenfaces_(self) -> FloatArray:
        """The orthonormal basis, of shape (n_components, height, width), by descending variance."""
        return self._reshape_to_images(self._space.components.subspace.basis.T)

    @property
    def explained_variance_(self) -> FloatArray:
        """The variance along each eigenface, in gray levels squared."""
        return self._space.components.variances

    @property
    def explained_variance_ratio_(self) -> FloatArray:
        """The fraction of the total variance along each eigenface."""
        return self._space.components.variance_ratios

    def transform(self, pictures: ImageSources, space: SpaceName = "pca") -> FloatArray:
        """Compute the coordinates of images.

        Parameters
        ----------
        pictures : image or sequence of images
            The faces.
        space : {"pca", "lle", "isomap"}
            The face space itself, or a manifold embedding of the training images in it.

        Returns
        -------
        ndarray of shape (..., n_dimensions)
        """
        vectors = _read_vectors(pictures, self._space.image_size)
        coordinates = self._space.components.subspace.coordinates(vectors)
        if space == "pca":
            return coordinates
        embedded = self._get_embedding(space).transform_points(np.atleast_2d(coordinates))
        return embedded.reshape(*vectors.shape[:-1], -1)

    def inverse_transform(self, coordinates: ArrayLike) -> FloatArray:
        """Return the (..., height, width) images at `coordinates`; omitted trailing ones are 0."""
        leading = np.atleast_1d(as_float_array(coordinates, "coordinates"))
        subspace = self._space.components.subspace
        padding = np.zeros((*leading.shape[:-1], max(0, subspace.dimension - leading.shape[-1])))
        return self._reshape_to_images(subspace.point_at(np.concatenate([leading, padding], -1)))

    def reconstruct(self, pictures: ImageSources, rank: int | None = None) -> FloatArray:
        """Return the projections of `pictures` onto the first `rank` eigenfaces, by default all."""
        rank = None if rank is None else check_count(rank, "rank", minimum=0)
        return self.inverse_transform(self.transform(pictures)[..., :rank])

    def distance(self, pictures: ImageSources) -> FloatArray:
        """Return the distance of `pictures` from the face space, in RMS gray levels."""
        vectors = _read_vectors(pictures, self._space.image_size)
        return self._space.components.subspace.distance(vectors) / float(np.sqrt(vectors.shape[-1]))

    def predict(self, pictures: ImageSources, space: SpaceName = "pca") -> Any:
        """Return the name of the nearest training image in `space`; a list for several images."""
        if (names := self._space.names) is None:
            raise ParameterError("this face space has no names; pass names to fit")
        queries = self.transform(pictures, space)
        training = (self._space if space == "pca" else self._get_embedding(space)).coordinates
        _, indices = find_nearest_neighbors(training, 1, np.atleast_2d(queries))
        predictions = [names[index] for index in indices[:, 0]]
        return predictions if queries.ndim == 2 else predictions[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the face space and its names to an `.npz` file that only the user can read."""
        write_face_space(Path(path), self._space)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote, or raise `InputError`."""
        space = read_face_space(Path(path))
        eigenfaces = cls(space.components.subspace.dimension)
        eigenfaces._fitted_space, eigenfaces._embeddings = space, {}
        return eigenfaces

    @property
    def _space(self) -> FaceSpace:
        if self._fitted_space is None:
            raise ParameterError("this face space is not fitted; call fit, or use Eigenfaces.load")
        return self._fitted_space

    def _fit_components(self, vectors: FloatArray) -> PrincipalComponents:
        requested = self.n_components
        if isinstance(requested, Integral):
            count = min(check_count(requested, "n_components"), len(vectors))
            components = compute_principal_components(vectors, count)
        elif isinstance(requested, float) and 0 < requested < 1:
            components = compute_principal_components(vectors).truncate_to_variance(requested)
        else:
            raise ParameterError(
                f"n_components={requested!r} must be an integer, or a fraction between 0 and 1"
            )
        if not (rank := int((components.variances > MIN_VARIANCE).sum())):
            raise InputError("pictures are all the same; a face space needs different images")
        return components.truncate_to_rank(rank)

    def _get_embedding(self, space: str) -> Embedding:
        if space not in EMBEDDING_METHODS:
            raise ParameterError(f"space={space!r} must be 'pca', 'lle' or 'isomap'")
        if space not in self._embeddings:
            coordinates = self._space.coordinates
            dimension = min(MANIFOLD_DIMENSION, coordinates.shape[1])
            neighborhood = Neighborhood(count=MANIFOLD_NEIGHBOR_COUNT)
            self._embeddings[space] = EMBEDDING_METHODS[space](coordinates, dimension, neighborhood)
        return self._embeddings[space]

    def _reshape_to_images(self, vectors: FloatArray) -> FloatArray:
        return vectors.reshape(*vectors.shape[:-1], *self._space.image_size[::-1])


def _read_vectors(pictures: ImageSources, size: Size) -> FloatArray:
    if not (images := list(iterate_images(pictures))):
        raise InputError("pictures is empty; pass at least one image")
    vectors = np.empty((len(images), size[0] * size[1]), np.float32)
    for vector, image in zip(vectors, images, strict=True):
        vector[:] = resize_image(read_photo(image, grey=True).pixels, size).ravel()
    return vectors[0] if is_single_image(pictures) else vectors
