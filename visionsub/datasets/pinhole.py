"""A ground-truth pinhole camera, and synthetic line segments with known vanishing points."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size
from visionsub.vanishing.camera import make_intrinsics

HALF_LENGTH_RANGE = (0.02, 0.08)  # of a segment, as fractions of the image's long side


@dataclass(frozen=True)
class Pinhole:
    """A camera in a world with Z up. With all angles zero, it looks along Y.

    Parameters
    ----------
    size : (int, int)
        The width and height of the image. The principal point is its center.
    focal_px : float
        The focal length, in pixels.
    yaw_deg, pitch_deg, roll_deg : float
        Yaw is positive to the right; pitch and roll are as in `visionsub.vanishing.Camera`.
    """

    size: Size = (960, 720)
    focal_px: float = 640.0
    yaw_deg: float = 33.0
    pitch_deg: float = 14.0
    roll_deg: float = 3.0

    @property
    def intrinsics(self) -> FloatArray:
        return make_intrinsics(self.focal_px, ((self.size[0] - 1) / 2, (self.size[1] - 1) / 2))

    @property
    def rotation(self) -> FloatArray:
        """The (3, 3) map from world to camera coordinates."""
        roll, pitch = make_rotation(2, self.roll_deg), make_rotation(0, 90 - self.pitch_deg)
        return np.asarray(roll @ pitch @ make_rotation(2, self.yaw_deg))

    @property
    def horizon(self) -> FloatArray:
        return np.linalg.solve(self.intrinsics.T, self.rotation[:, 2])

    def project_directions(self, directions: ArrayLike) -> FloatArray:
        """Return the homogeneous pixels of (n, 3) directions in world coordinates."""
        return np.asarray(np.dot(directions, (self.intrinsics @ self.rotation).T))


def make_rotation(axis: int, angle_deg: float) -> FloatArray:
    """Return the right-handed (3, 3) rotation about the coordinate axis 0, 1 or 2."""
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    return np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], (axis, axis), (0, 1))


def make_segments(
    camera: Pinhole,
    directions: ArrayLike,
    *,
    count_per_direction: int = 40,
    outlier_count: int = 40,
    noise_px: float = 0.3,
    seed: int = 0,
) -> FloatArray:
    """Generate line segments that converge to the vanishing points of `directions`.

    Parameters
    ----------
    camera : Pinhole
    directions : array-like of shape (n_directions, 3)
        In world coordinates.
    count_per_direction, outlier_count : int
        The numbers of inliers of each point, and of randomly oriented segments.
    noise_px : float
        The standard deviation of the endpoint coordinates.
    seed : int

    Returns
    -------
    ndarray of shape (n_segments, 4)
        x1, y1, x2, y2: the inliers of each direction in order, then the outliers.
    """
    rng = np.random.default_rng(seed)
    points = camera.project_directions(np.reshape(directions, (-1, 3)))
    points = points.repeat(count_per_direction, axis=0)
    midpoints = rng.random((len(points) + outlier_count, 2)) * camera.size
    vectors = points[:, :2] - points[:, 2:] * midpoints[: len(points)]
    vectors = np.vstack([vectors, rng.normal(size=(outlier_count, 2))])
    half_lengths = rng.uniform(*HALF_LENGTH_RANGE, (len(vectors), 1)) * max(camera.size)
    half_vectors = half_lengths * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return rng.normal(np.hstack([midpoints - half_vectors, midpoints + half_vectors]), noise_px)
