"""Two-view motion hypotheses from minimal samples: affine maps and fundamental matrices.

An affine map is a 2-dimensional affine subspace of the correspondences (x, y, x', y'), and the
epipolar constraint is a hyperplane in the nine products of their homogeneous coordinates.
Coordinates should be of order one.

References
----------
R. Hartley and A. Zisserman, "Multiple View Geometry in Computer Vision", 2nd edition, 2004: the
eight-point algorithm, the Sampson distance and canonical cameras.
"""

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.subspace import fit_normals

AFFINE_SAMPLE_SIZE, EPIPOLAR_SAMPLE_SIZE = 3, 8
RIDGE = 1e-15  # makes a degenerate sample give a poor model instead of an error
EPIPOLE_REGULARIZER = 1e-4  # squared distance from the epipole within which depth is unobservable
INITIAL_VECTOR = np.sin(np.arange(1.0, 10))  # not orthogonal to any common fundamental matrix
SKEW_BASIS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # maps e to the flattened [e]×


def to_homogeneous(points: FloatArray) -> FloatArray:
    """Append a coordinate of one along the last axis."""
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def compute_outer_products(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return the flattened outer products along the last axis."""
    outer = left[..., :, None] * right[..., None, :]
    return outer.reshape(*left.shape[:-1], left.shape[-1] * right.shape[-1])


def compute_affine_residuals(
    previous: FloatArray, current: FloatArray, samples: IntArray
) -> FloatArray:
    """Return (n_points, n_samples) squared transfer errors under each sample's affine map."""
    source, flow = to_homogeneous(previous), current - previous
    maps = np.linalg.solve(_compute_gram(source[samples]), source[samples].mT @ flow[samples])
    error_x, error_y = (source @ maps[..., axis].T - flow[:, axis, None] for axis in range(2))
    return np.asarray(error_x**2 + error_y**2, np.float32)


def compute_sampson_residuals(
    previous: FloatArray, current: FloatArray, samples: IntArray
) -> FloatArray:
    """Return (n_points, n_samples) squared Sampson distances under each eight-point fit."""
    source, target = to_homogeneous(previous), to_homogeneous(current)
    design = compute_outer_products(target, source)
    # One step of inverse iteration gives the null vector.
    normals = np.linalg.solve(_compute_gram(design[samples]), INITIAL_VECTOR) * RIDGE
    rows, columns = normals.reshape(-1, 3, 3)[:, :2], normals.reshape(-1, 3, 3)[..., :2]
    gradients = compute_outer_products(source, source) @ (rows.mT @ rows).reshape(-1, 9).T
    gradients += compute_outer_products(target, target) @ (columns @ columns.mT).reshape(-1, 9).T
    return np.asarray((design @ normals.T) ** 2 / (np.abs(gradients) + RIDGE**2), np.float32)


def estimate_projective_depths(
    previous: FloatArray, current: FloatArray, is_visible: BoolArray
) -> FloatArray:
    """Return each point's parallax relative to the best-fitting plane, scaled to unit std.

    The points have shape (n_sets, n_points, 2); `is_visible` and the result (n_sets, n_points, 1).
    """
    source, target = to_homogeneous(previous) * is_visible, to_homogeneous(current)
    fundamental = fit_normals(compute_outer_products(target, source)).reshape(-1, 3, 3)
    epipole = fit_normals(fundamental.mT)
    # With the cameras [I | 0] and [[e]× F | e], the depth k solves x' × ([e]× Fx + ke) = 0.
    homography = (epipole @ SKEW_BASIS).reshape(-1, 3, 3) @ fundamental
    projections = np.vecdot(target, epipole)
    numerators = np.vecdot(target @ homography, source) * projections
    denominators = np.vecdot(target, target) - projections**2 + EPIPOLE_REGULARIZER
    depths = (numerators / denominators)[..., None]
    depths -= source @ np.linalg.solve(_compute_gram(source), source.mT @ depths)
    return np.asarray(depths / (depths.std(axis=1, keepdims=True) + RIDGE))


def _compute_gram(rows: FloatArray) -> FloatArray:
    """Return AᵀA, with a ridge, for each matrix A in a stack."""
    gram = rows.mT @ rows
    return np.asarray(gram + RIDGE * (1 + gram.max(initial=0)) * np.eye(rows.shape[-1]))
