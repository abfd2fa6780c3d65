"""A perspective correction: the homography K M K⁻¹, where M rotates the camera.

References
----------
Hartley and Zisserman, "Multiple View Geometry in Computer Vision", 2nd edition, section 8.4.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import normalize_rows
from visionsub.vanishing.camera import Camera
from visionsub.vanishing.homography import get_image_corners
from visionsub.vanishing.rectification.subject import NO_SUBJECT, Subject

MAX_TILT_DEG = 70.0  # of the optical axis; beyond it too few pixels cover the plane
MAX_SCALE_RATIO = 6.0  # between the magnifications of any two corners of the output


@dataclass(frozen=True, eq=False)
class Correction:
    """A linear map of a camera's rays, and what the crop must show.

    Attributes
    ----------
    camera : Camera
        Its intrinsics apply, and its distortion is removed.
    matrix : ndarray of shape (3, 3)
        M: a rotation, sheared if the axes that it aligns are oblique.
    subject : Subject
        What the crop favors, in source pixels.
    corners : ndarray of shape (4, 2) or None
        The quadrilateral to crop to, in source pixels.
    """

    camera: Camera
    matrix: FloatArray
    subject: Subject = NO_SUBJECT
    corners: FloatArray | None = None

    @property
    def homography(self) -> FloatArray:
        """The map of undistorted pixels."""
        intrinsics = self.camera.effective_intrinsics
        return np.asarray(intrinsics @ self.matrix @ np.linalg.inv(intrinsics))

    @property
    def turn_deg(self) -> float:
        """The angle of the rotation."""
        rotation_vector, _ = _decompose_matrix(self.matrix)
        return math.degrees(np.linalg.norm(rotation_vector))

    def scale_strength(self, strength: float) -> Self:
        """Return the fraction `strength` of the rotation, the shear and the lens correction."""
        camera = replace(self.camera, distortion=self.camera.distortion * strength)
        return replace(self, camera=camera, matrix=_interpolate_matrix(self.matrix, strength))

    def scale_tilt(self, strength: float) -> Self:
        """Return the fraction `strength` of the tilt, with the whole in-plane rotation."""
        roll = make_leveling_matrix(np.linalg.inv(self.matrix)[:, 1])
        return replace(self, matrix=_interpolate_matrix(self.matrix @ roll.T, strength) @ roll)

    def compute_scale_ratio(self) -> float:
        """Return the largest magnification ratio of two corners; infinite for an excessive tilt."""
        corners = self.camera.undistort_points(get_image_corners(self.camera.size))
        depths = corners @ self.homography[2, :2] + self.homography[2, 2]
        axis_cosine = normalize_rows(self.matrix[2])[2]
        if depths.min() <= 0 or axis_cosine < math.cos(math.radians(MAX_TILT_DEG)):
            return math.inf
        return float(depths.max() / depths.min())


def align_axes(right: FloatArray, down: FloatArray) -> FloatArray:
    """Return the map of the unit directions `right` to x and `down` to y."""
    return np.linalg.inv(np.column_stack([right, down, normalize_rows(np.cross(right, down))]))


def get_image_right(down: FloatArray) -> FloatArray:
    """Return the unit direction in the image plane that is to the right of `down`."""
    return normalize_rows(np.array([down[1], -down[0], 0]))


def make_leveling_matrix(down: FloatArray) -> FloatArray:
    """Return the in-plane rotation that makes the image of `down` point down."""
    return align_axes(get_image_right(down), normalize_rows(down * (1, 1, 0)))


def make_rotation_matrix(angle_deg: float) -> FloatArray:
    """Return the counterclockwise in-plane rotation by `angle_deg`."""
    angle = math.radians(angle_deg)
    return make_leveling_matrix(np.array([-math.sin(angle), math.cos(angle), 0]))


def backproject_pixels(camera: Camera, points: FloatArray) -> FloatArray:
    """Return the (n, 3) rays of (n, 2) source pixels, at depth 1."""
    homogeneous = np.column_stack([camera.undistort_points(points), np.ones(len(points))])
    return np.asarray(homogeneous @ np.linalg.inv(camera.effective_intrinsics).T)


def _decompose_matrix(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rotation vector of R and the symmetric S of the polar decomposition S R."""
    u, singular_values, vt = np.linalg.svd(matrix)
    rotation_vector = np.asarray(cv2.Rodrigues(u @ vt)[0], np.float64)
    return rotation_vector, (u * singular_values) @ u.T


def _interpolate_matrix(matrix: FloatArray, fraction: float) -> FloatArray:
    if fraction == 1:
        return matrix
    rotation_vector, stretch = _decompose_matrix(matrix)
    partial_stretch = fraction * stretch + (1 - fraction) * np.eye(3)
    return np.asarray(partial_stretch @ cv2.Rodrigues(fraction * rotation_vector)[0])
