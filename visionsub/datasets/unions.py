"""Synthetic points on a union of random subspaces, with ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.subspace import Subspace
from visionsub.engine.validation import check_count
from visionsub.errors import ParameterError

MAX_BLOCK_VALUES = 2**20  # sampled at once; bounds the temporary memory


@dataclass(frozen=True, eq=False)
class SubspaceUnion:
    """Shuffled points and the subspaces from which they were sampled.

    Attributes
    ----------
    points : ndarray of shape (n_samples, n_features)
    labels : ndarray of shape (n_samples,)
        Indices into `subspaces`; -1 marks an outlier.
    subspaces : list of Subspace
    """

    points: FloatArray
    labels: IntArray
    subspaces: list[Subspace]

    def __repr__(self) -> str:
        n_samples, n_features = self.points.shape
        dimensions = [subspace.dimension for subspace in self.subspaces]
        return f"SubspaceUnion({n_samples=}, {n_features=}, {dimensions=})"


def make_union(
    dimensions: Sequence[int],
    sizes: int | Sequence[int] = 100,
    *,
    ambient: int = 20,
    noise: float = 0.0,
    outliers: int = 0,
    affine: bool = False,
    seed: int = 0,
) -> SubspaceUnion:
    """Sample Gaussian points of about unit norm from random subspaces.

    Parameters
    ----------
    dimensions : sequence of int
        Dimension of each subspace, from 1 to `ambient` − 1.
    sizes : int or sequence of int, default=100
        Number of points per subspace: one value for all, or one for each.
    ambient : int, default=20
        Number of features.
    noise : float, default=0.0
        Standard deviation of the Gaussian noise added to each coordinate.
    outliers : int, default=0
        Number of additional points, Gaussian in the ambient space.
    affine : bool, default=False
        Whether each subspace has a random offset, of about unit norm.
    seed : int, default=0

    Returns
    -------
    SubspaceUnion
        With `points`, `labels` and `subspaces`.

    Raises
    ------
    ParameterError
        If an argument has the wrong type or is out of range.

    Examples
    --------
    >>> make_union([1, 2], 50, ambient=3, outliers=10).points.shape
    (110, 3)
    """
    dimensions = _check_dimensions(dimensions, check_count(ambient, "ambient"))
    counts = [check_count(outliers, "outliers", minimum=0), *_check_sizes(sizes, len(dimensions))]
    if not isinstance(noise, Real) or not 0 <= float(noise) < np.inf:
        raise ParameterError(f"noise={noise!r} must be a finite number of at least 0")
    if affine not in (True, False):
        raise ParameterError(f"affine={affine!r} must be True or False")
    try:
        rng = np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"seed={seed!r} must be a non-negative integer") from error

    subspaces = [_sample_subspace(ambient, dimension, affine, rng) for dimension in dimensions]
    labels = rng.permutation(np.repeat(np.arange(-1, len(dimensions)), counts))
    points = np.empty((len(labels), ambient))
    ambient_space = Subspace(np.eye(ambient), np.zeros(ambient))
    for label, subspace in enumerate([ambient_space, *subspaces], start=-1):
        indices = np.flatnonzero(labels == label)
        for block in np.array_split(indices, 1 + len(indices) * ambient // MAX_BLOCK_VALUES):
            points[block] = _sample_points(subspace, len(block), float(noise), rng)
    return SubspaceUnion(points, labels, subspaces)


def _check_dimensions(dimensions: object, ambient: int) -> list[int]:
    values = np.asarray(dimensions, object)
    if values.ndim != 1 or not len(values):
        raise ParameterError(f"dimensions={dimensions!r} must be a non-empty sequence of integers")
    checked = [check_count(value, "each value of dimensions") for value in values]
    if max(checked) >= ambient:
        raise ParameterError(f"dimensions={checked} must all be below ambient={ambient}")
    return checked


def _check_sizes(sizes: object, subspace_count: int) -> list[int]:
    values = np.asarray(sizes, object)
    if values.shape not in ((), (subspace_count,)):
        raise ParameterError(
            f"sizes={sizes!r} must be one integer, or {subspace_count} to match dimensions"
        )
    values = np.broadcast_to(values, subspace_count)
    return [check_count(value, "each value of sizes", minimum=0) for value in values]


def _sample_subspace(ambient: int, dimension: int, affine: bool, rng: Generator) -> Subspace:
    basis = np.linalg.qr(rng.standard_normal((ambient, dimension))).Q
    offset = rng.normal(scale=ambient**-0.5, size=ambient) if affine else np.zeros(ambient)
    return Subspace(basis, offset)


def _sample_points(subspace: Subspace, count: int, noise: float, rng: Generator) -> FloatArray:
    coordinates = rng.normal(scale=subspace.dimension**-0.5, size=(count, subspace.dimension))
    noise_free = subspace.offset + coordinates @ subspace.basis.T
    return noise_free + rng.normal(scale=noise, size=noise_free.shape)
