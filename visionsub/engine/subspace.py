"""Linear and affine subspaces as immutable values, and their least-squares fit by SVD."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import BoolArray, FloatArray
from visionsub.engine.validation import as_float_array, as_matrix, check_count, check_tolerance
from visionsub.errors import InputError, ParameterError

ORTHONORMALITY_TOLERANCE = 2e-3  # admits a basis that was stored as float16
RELATIVE_TOLERANCE = 1e-9  # far above float64 rounding, far below any measurement error
ROUNDING_ERROR_EPS = 10  # the error of a few operations, in machine epsilons of the input's dtype


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Subspace:
    """The set of points `offset + basis @ c`, for all coordinate vectors c.

    The methods take one point, or an array of shape (..., ambient_dimension).

    Parameters
    ----------
    basis : array_like of shape (ambient_dimension, dimension)
        Orthonormal columns. For arbitrary vectors use `Subspace.spanned_by`.
    offset : array_like of shape (ambient_dimension,), optional
        A point of the subspace. By default the origin.

    Examples
    --------
    >>> line = Subspace.fit([[0, 1], [1, 1], [2, 1]], 1, affine=True)
    >>> float(line.distance([7, 4]))
    3.0
    """

    basis: FloatArray
    offset: FloatArray

    def __init__(self, basis: ArrayLike, offset: ArrayLike | None = None) -> None:
        basis = _as_orthonormal_basis(basis)
        offset = np.zeros(len(basis)) if offset is None else as_float_array(offset, "offset")
        if offset.shape != (len(basis),):
            raise InputError(f"offset has shape {offset.shape}; expected ({len(basis)},)")
        object.__setattr__(self, "basis", basis)
        object.__setattr__(self, "offset", offset)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(dimension={self.dimension}, "
            f"ambient_dimension={self.ambient_dimension})"
        )

    @staticmethod
    def fit(points: ArrayLike, dimension: int, *, affine: bool = False) -> Subspace:
        """Fit the subspace that minimizes the sum of squared distances to `points`.

        Parameters
        ----------
        points : array_like of shape (n_points, ambient_dimension)
        dimension : int
        affine : bool
            Whether the subspace passes through the centroid rather than the origin.

        Returns
        -------
        Subspace
        """
        points = as_matrix(points)
        if check_count(dimension, "dimension", minimum=0) > points.shape[1]:
            raise ParameterError(
                f"dimension={dimension} exceeds the ambient dimension {points.shape[1]} of points"
            )
        if len(points) < dimension + affine:
            raise InputError(
                f"too few points ({len(points)}) for dimension={dimension}; "
                f"expected at least {dimension + affine}"
            )
        offset = points.mean(axis=0) if affine else np.zeros(points.shape[1])
        rows = points - offset
        factor = np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows
        directions = np.linalg.svd(factor, full_matrices=False).Vh
        return Subspace(fix_signs(directions[:dimension].T), offset)

    @staticmethod
    def spanned_by(vectors: ArrayLike, offset: ArrayLike | None = None) -> Subspace:
        """Construct the span of arbitrary vectors.

        Parameters
        ----------
        vectors : array_like of shape (ambient_dimension,) or (ambient_dimension, n_vectors)
            One vector, or columns that may be linearly dependent.
        offset : array_like of shape (ambient_dimension,), optional
            A translation of the span.

        Returns
        -------
        Subspace
        """
        vectors = as_float_array(vectors, "vectors")
        columns = as_matrix(vectors[:, None] if vectors.ndim == 1 else vectors, "vectors")
        u, singular_values, _ = np.linalg.svd(normalize_rows(columns.T).T, full_matrices=False)
        tolerance = np.finfo(vectors.dtype).eps * np.sqrt(sum(columns.shape)) * singular_values[0]
        return Subspace(fix_signs(u[:, singular_values > tolerance]), offset)

    @property
    def dimension(self) -> int:
        """The number of basis vectors."""
        return int(self.basis.shape[1])

    @property
    def ambient_dimension(self) -> int:
        """The dimension of the enclosing space."""
        return len(self.basis)

    @property
    def is_linear(self) -> bool:
        """Whether the subspace contains the origin."""
        return bool(self.contains(np.zeros(self.ambient_dimension)))

    def coordinates(self, points: ArrayLike) -> FloatArray:
        """Return the (..., dimension) coordinates of each point's orthogonal projection."""
        return self._subtract_offset(points) @ self.basis

    def point_at(self, coordinates: ArrayLike) -> FloatArray:
        """Return the points that have these (..., dimension) coordinates."""
        return self.offset + _as_vectors(coordinates, self.dimension, "coordinates") @ self.basis.T

    def project(self, points: ArrayLike) -> FloatArray:
        """Return the orthogonal projection of each point onto the subspace."""
        return self.point_at(self.coordinates(points))

    def distance(self, points: ArrayLike) -> FloatArray:
        """Return the Euclidean distance of each point from the subspace, with shape (...)."""
        centered = self._subtract_offset(points)
        return np.asarray(np.linalg.norm(centered - centered @ self.basis @ self.basis.T, axis=-1))

    def contains(self, points: ArrayLike, tolerance: float | None = None) -> BoolArray:
        """Test whether points lie in the subspace.

        Parameters
        ----------
        points : array_like of shape (..., ambient_dimension)
        tolerance : float, optional
            The maximum distance. The default allows only for the rounding of the input's dtype.

        Returns
        -------
        ndarray of bool, of shape (...)
        """
        points = as_float_array(points, "points")
        if tolerance is not None:
            return self.distance(points) <= check_tolerance(tolerance)
        epsilon = max(float(np.finfo(array.dtype).eps) for array in (points, self.basis))
        relative_tolerance = max(RELATIVE_TOLERANCE, ROUNDING_ERROR_EPS * epsilon)
        magnitudes = np.linalg.norm(np.atleast_1d(points), axis=-1) + np.linalg.norm(self.offset)
        return np.asarray(self.distance(points) <= relative_tolerance * magnitudes)

    def lift(self) -> Subspace:
        """Return the homogeneous embedding: the linear span of (x, 1) for all x in the subspace."""
        nearest_to_origin = self.project(np.zeros(self.ambient_dimension))
        directions = np.vstack([self.basis, np.zeros(self.dimension)])
        return Subspace.spanned_by(np.column_stack([directions, np.append(nearest_to_origin, 1)]))

    def to_dict(self) -> dict[str, Any]:
        """Return `basis` and `offset` as lists; `Subspace(**fields)` restores the subspace."""
        return {"basis": self.basis.tolist(), "offset": self.offset.tolist()}

    def _subtract_offset(self, points: ArrayLike) -> FloatArray:
        return _as_vectors(points, self.ambient_dimension, "points") - self.offset


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Hyperplane(Subspace):
    """The set of points x with `normal @ (x - offset) == 0`.

    Parameters
    ----------
    normal : array_like of shape (ambient_dimension,)
        Any nonzero vector. The attribute of the same name has unit length.
    offset : array_like of shape (ambient_dimension,), optional
        A point of the hyperplane. By default the origin.
    """

    normal: FloatArray

    def __init__(self, normal: ArrayLike, offset: ArrayLike | None = None) -> None:
        normal = as_float_array(normal, "normal").astype(np.float64)
        if normal.ndim != 1:
            raise InputError(f"normal has shape {normal.shape}; expected a 1-D array")
        if not normal.any():
            raise InputError("normal is the zero vector; expected a nonzero one")
        super().__init__(np.linalg.qr(normal[:, None], mode="complete").Q[:, 1:], offset)
        object.__setattr__(self, "normal", normalize_rows(normal / np.abs(normal).max()))

    def signed_distance(self, points: ArrayLike) -> FloatArray:
        """Return each point's distance, positive on the side to which `normal` points."""
        return self._subtract_offset(points) @ self.normal

    def foot(self, points: ArrayLike | None = None) -> FloatArray:
        """Return the foot of the perpendicular from each point, by default from the origin."""
        return self.project(np.zeros_like(self.normal) if points is None else points)

    def to_dict(self) -> dict[str, Any]:
        """Return `normal` and `offset` as lists; `Hyperplane(**fields)` restores the hyperplane."""
        return {"normal": self.normal.tolist(), "offset": self.offset.tolist()}


def fit_normals(points: FloatArray, count: int = 1) -> FloatArray:
    """Fit a linear subspace of codimension `count` to each point set, by total least squares.

    Parameters
    ----------
    points : ndarray of shape (..., n_points, ambient_dimension)
        To weight a point, scale its row by the square root of the weight.
    count : int
        The number of normals.

    Returns
    -------
    ndarray of shape (..., count, ambient_dimension)
        Orthonormal rows: the right singular vectors of the smallest singular values.
    """
    is_underdetermined = points.shape[-2] < points.shape[-1]
    return np.linalg.svd(points, full_matrices=is_underdetermined).Vh[..., -count:, :]


def normalize_rows(vectors: FloatArray) -> FloatArray:
    """Scale to unit L2 norm along the last axis. Zero vectors stay zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(norms > 0, norms, 1))


def fix_signs(columns: FloatArray) -> FloatArray:
    """Resolve a solver's sign ambiguity: make each column's largest-magnitude entry positive."""
    return columns * compute_column_signs(columns)


def compute_column_signs(columns: FloatArray) -> FloatArray:
    """Return the sign of each column's largest-magnitude entry; the first one wins a near tie."""
    magnitudes = np.abs(columns)
    rows = (magnitudes >= (1 - RELATIVE_TOLERANCE) * magnitudes.max(axis=0)).argmax(axis=0)
    return np.asarray(np.copysign(1, columns[rows, np.arange(columns.shape[1])]))


def _as_orthonormal_basis(columns: ArrayLike) -> FloatArray:
    """Validate a basis, and reorthonormalize float64 values that were rounded to a few digits."""
    basis = as_float_array(columns, "basis")
    error = _estimate_orthonormality_error(basis) if basis.ndim == 2 else np.inf
    if error > ORTHONORMALITY_TOLERANCE:
        raise InputError(
            f"basis of shape {basis.shape} is not a matrix with orthonormal columns; "
            "use Subspace.spanned_by"
        )
    if error <= RELATIVE_TOLERANCE or np.asarray(columns).dtype != np.float64:
        return basis
    u, _, vh = np.linalg.svd(basis, full_matrices=False)
    return np.asarray(u @ vh)


def _estimate_orthonormality_error(basis: FloatArray) -> float:
    probe = np.cos(np.arange(basis.shape[1]))  # forming BᵀB would cost as much as computing B
    return float(np.abs(basis @ probe @ basis - probe).max(initial=0))


def _as_vectors(values: ArrayLike, length: int, name: str) -> FloatArray:
    array = as_float_array(values, name)
    if array.shape[-1:] != (length,):
        raise InputError(f"{name} has shape {array.shape}; expected (..., {length})")
    return array
