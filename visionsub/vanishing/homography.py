"""Points and polygons under a homography."""

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size


def get_image_corners(size: Size) -> FloatArray:
    """Return the (4, 2) outer corners of an image's corner pixels, clockwise."""
    return np.asarray(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size - 0.5)


def transform_points(homography: FloatArray, points: FloatArray) -> FloatArray:
    """Map (..., 2) points by a (3, 3) homography."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(mapped[..., :2] / mapped[..., 2:])


def clip_to_near_plane(vertices: FloatArray, min_depth: float) -> FloatArray:
    """Clip a convex polygon by the Sutherland-Hodgman algorithm.

    Parameters
    ----------
    vertices : ndarray of shape (n, 3)
        Homogeneous pixels, whose last coordinate is the depth.
    min_depth : float
        The depth of the near plane.

    Returns
    -------
    ndarray of shape (m, 3)
        The vertices of the part at or beyond the plane; empty if there is none.
    """
    if (vertices[:, 2] >= min_depth).all():
        return vertices
    clipped = []
    for start, end in zip(vertices, np.roll(vertices, -1, axis=0), strict=True):
        if start[2] >= min_depth:
            clipped.append(start)
        if (start[2] >= min_depth) != (end[2] >= min_depth):
            clipped.append(start + (end - start) * (min_depth - start[2]) / (end[2] - start[2]))
    return np.array(clipped)


def compute_corner_sines(polygons: FloatArray) -> FloatArray:
    """Return the sine of the turn at each vertex of (..., n, 2) polygons; clockwise is positive."""
    outgoing = np.roll(polygons, -1, axis=-2) - polygons
    outgoing /= np.linalg.norm(outgoing, axis=-1, keepdims=True)
    incoming = np.roll(outgoing, 1, axis=-2)
    return np.asarray(incoming[..., 0] * outgoing[..., 1] - incoming[..., 1] * outgoing[..., 0])


def intersect_sides(sides: FloatArray) -> FloatArray:
    """Return the (..., n, 2) vertices of polygons with (..., n, 4) segments along their sides.

    Vertex i joins the sides i - 1 and i. It is not finite if they are parallel.
    """
    endpoints = np.insert(sides, [2, 4], 1, axis=-1)
    lines = np.cross(endpoints[..., :3], endpoints[..., 3:])
    vertices = np.cross(np.roll(lines, 1, axis=-2), lines)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(vertices[..., :2] / vertices[..., 2:])


def make_rescaling(source: Size, target: Size) -> FloatArray:
    """Return the homography between the pixels of two sizes of an image."""
    x, y = np.divide(target, source)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
