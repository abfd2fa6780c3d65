"""Principal angles between subspaces, and independence tests for subspace arrangements.

References
----------
Björck and Golub, "Numerical Methods for Computing Angles Between Linear Subspaces",
Mathematics of Computation, 1973.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import (
    RELATIVE_TOLERANCE,
    ROUNDING_ERROR_EPS,
    Subspace,
    compute_column_signs,
)
from visionsub.engine.validation import as_float_array, as_matrix, check_tolerance
from visionsub.errors import InputError

type SubspaceLike = Subspace | ArrayLike  # a subspace, or a matrix whose columns span one


def principal_angles(a: SubspaceLike, b: SubspaceLike) -> FloatArray:
    """Compute the principal angles between two subspaces, ignoring their offsets.

    Each angle is atan2(sine, cosine), because the cosine alone cannot distinguish 1e-8 from 0.

    Parameters
    ----------
    a, b : Subspace or array_like of shape (ambient_dimension, n_vectors)
        A matrix stands for the span of its columns.

    Returns
    -------
    ndarray of shape (min(a.dimension, b.dimension),)
        The angles in radians, ascending.

    Examples
    --------
    >>> principal_angles([1, 0], [1, 1e-12])
    array([1.e-12])
    """
    bases = (subspace.basis for subspace in _as_subspaces([a, b]))
    smaller, larger = sorted(bases, key=lambda basis: basis.shape[1])
    coefficients = larger.T @ smaller
    cosines = np.linalg.svdvals(coefficients)
    sines = np.linalg.svdvals(smaller - larger @ coefficients)[::-1]
    return np.asarray(np.arctan2(sines, cosines))


def principal_vectors(a: SubspaceLike, b: SubspaceLike) -> tuple[FloatArray, FloatArray]:
    """Compute the pairs of unit vectors that form the principal angles.

    Parameters
    ----------
    a, b : Subspace or array_like of shape (ambient_dimension, n_vectors)
        A matrix stands for the span of its columns.

    Returns
    -------
    vectors_a, vectors_b : ndarray of shape (ambient_dimension, min(a.dimension, b.dimension))
        Orthonormal columns in `a` and in `b`. The i-th columns form the i-th principal angle.
    """
    basis_a, basis_b = (subspace.basis for subspace in _as_subspaces([a, b]))
    u, cosines, vh = np.linalg.svd(basis_a.T @ basis_b, full_matrices=False)
    vectors_a, vectors_b = basis_a @ u, basis_b @ vh.T
    # Cosines near 1 do not separate the vectors of small angles; the sines do.
    is_small = cosines > np.sqrt(0.5)
    residuals = vectors_b[:, is_small] - basis_a @ (basis_a.T @ vectors_b[:, is_small])
    rotation = np.linalg.svd(residuals, full_matrices=False).Vh[::-1].T
    vectors_b[:, is_small] = vectors_b[:, is_small] @ rotation
    vectors_a[:, is_small] = basis_a @ (basis_a.T @ vectors_b[:, is_small]) / cosines[is_small]
    signs = compute_column_signs(vectors_a)
    return vectors_a * signs, vectors_b * signs


def are_independent(subspaces: Iterable[SubspaceLike], tolerance: float | None = None) -> bool:
    """Test whether the dimension of the sum of subspaces is the sum of their dimensions.

    Parameters
    ----------
    subspaces : iterable of Subspace or array_like
        If any does not contain the origin, the test applies to the homogeneous lifts of all.
    tolerance : float, optional
        The approximate angle in radians below which directions are dependent. The default allows
        only for the rounding of the input's dtype.

    Returns
    -------
    bool
    """
    spans = _as_list(subspaces)
    bases, tolerance = _get_linear_bases(spans), _resolve_tolerance(spans, tolerance)
    return len(bases) < 2 or _has_full_rank(np.hstack(bases), tolerance)


def are_disjoint(subspaces: Iterable[SubspaceLike], tolerance: float | None = None) -> bool:
    """Test whether every pair of subspaces intersects only at the origin.

    Parameters
    ----------
    subspaces : iterable of Subspace or array_like
        Affine subspaces are disjoint if they have no point and no direction in common.
    tolerance : float, optional
        As for `are_independent`.

    Returns
    -------
    bool
    """
    spans = _as_list(subspaces)
    bases, tolerance = _get_linear_bases(spans), _resolve_tolerance(spans, tolerance)
    return all(_has_full_rank(np.hstack(pair), tolerance) for pair in combinations(bases, 2))


def are_affinely_independent(points: ArrayLike, tolerance: float | None = None) -> bool:
    """Test whether no point lies in the affine hull of the others.

    Parameters
    ----------
    points : array_like of shape (n_points, ambient_dimension)
    tolerance : float, optional
        As for `are_independent`.

    Returns
    -------
    bool
    """
    rows = as_matrix(points)
    rounding_error = _get_epsilon(points) * float(np.linalg.norm(rows))  # grows with the offset
    tolerance = _resolve_tolerance([points], tolerance)
    return _has_full_rank((rows[1:] - rows[0]).T, tolerance, rounding_error)


def _resolve_tolerance(spans: Sequence[SubspaceLike], tolerance: float | None) -> float:
    if tolerance is not None:
        return check_tolerance(tolerance)
    return max([RELATIVE_TOLERANCE, *(ROUNDING_ERROR_EPS * _get_epsilon(span) for span in spans)])


def _get_epsilon(span: SubspaceLike) -> float:
    values = span.basis if isinstance(span, Subspace) else as_float_array(span, "vectors")
    return float(np.finfo(values.dtype).eps)


def _has_full_rank(
    columns: FloatArray, relative_tolerance: float, absolute_tolerance: float = 0
) -> bool:
    if columns.shape[1] > len(columns):
        return False
    singular_values = np.linalg.svdvals(columns)
    threshold = max(relative_tolerance * singular_values.max(initial=0), absolute_tolerance)
    return bool((singular_values > threshold).all())


def _get_linear_bases(spans: Iterable[SubspaceLike]) -> list[FloatArray]:
    subspaces = _as_subspaces(spans)
    if not all(subspace.is_linear for subspace in subspaces):
        subspaces = _lift_subspaces(subspaces)
    return [subspace.basis for subspace in subspaces]


def _lift_subspaces(subspaces: Sequence[Subspace]) -> list[Subspace]:
    """Center and scale the offsets before lifting; large ones make the lifts nearly parallel."""
    centered = [Subspace(each.basis, each.offset - subspaces[0].offset) for each in subspaces]
    extent = max(np.linalg.norm(each.offset) for each in centered)
    magnitude = max(np.linalg.norm(each.offset) for each in subspaces)
    scale = extent if extent > RELATIVE_TOLERANCE * magnitude else magnitude
    return [Subspace(each.basis, each.offset / scale).lift() for each in centered]


def _as_list(subspaces: Iterable[SubspaceLike]) -> list[SubspaceLike]:
    if not np.iterable(subspaces):
        raise InputError(f"subspaces has type {type(subspaces).__name__}; expected an iterable")
    return list(subspaces)


def _as_subspaces(spans: Iterable[SubspaceLike]) -> list[Subspace]:
    subspaces = [
        span if isinstance(span, Subspace) else Subspace.spanned_by(span) for span in spans
    ]
    dimensions = sorted({subspace.ambient_dimension for subspace in subspaces})
    if len(dimensions) > 1:
        raise InputError(
            f"the subspaces have different ambient dimensions, {dimensions}; "
            "pass the spanning vectors as columns of equal length"
        )
    return subspaces
