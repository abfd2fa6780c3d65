"""The result of a detection: vanishing points, horizon and camera, in pixels."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.errors import InputError, ParameterError
from visionsub.media.image_ops import Size
from visionsub.serialization import to_json_value
from visionsub.vanishing.camera import Camera

type Role = Literal["vertical", "horizontal", "other"]


@dataclass(frozen=True, eq=False, repr=False)
class Perspective:
    """The vanishing points of an image, by decreasing support, with its horizon and camera.

    Attributes
    ----------
    size : (int, int)
        The width and height of the upright, full-size image.
    points : ndarray of shape (n_points, 3)
        Homogeneous pixel coordinates of unit norm. The last one is 0 at infinity. Like the horizon,
        they are undistorted; see `Camera.distort_points`.
    roles : tuple of {"vertical", "horizontal", "other"}
        The orientation in the scene of each point's direction.
    sigmas_deg : ndarray of shape (n_points,)
        The standard deviation of each direction, along its most uncertain axis.
    segments : ndarray of shape (n_segments, 4)
        The line segments x1, y1, x2, y2, as they are in the image.
    labels : ndarray of shape (n_segments,)
        The index of each segment's point, or -1 for an outlier.
    horizon : (float, float, float) or None
        The line (a, b, c), where a·x + b·y + c is the distance above it in pixels.
    camera : Camera or None
        None if nothing is known about the camera.
    """

    size: Size
    points: FloatArray
    roles: tuple[Role, ...]
    sigmas_deg: FloatArray
    segments: FloatArray
    labels: IntArray
    horizon: tuple[float, float, float] | None
    camera: Camera | None

    @property
    def pixels(self) -> FloatArray:
        """The (n_points, 2) positions of the points; NaN at infinity."""
        return self.points[:, :2] / np.where(self.points[:, 2:] == 0, math.nan, self.points[:, 2:])

    def segments_of(self, point: int) -> FloatArray:
        """Return the (n, 4) segments that are assigned to the point with the index `point`."""
        return self.segments.compress(self.labels == point, axis=0)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the JSON record of `visionsub vanishing detect`."""
        null_camera = dict.fromkeys(Camera(self.size, (0, 0)).to_dict())
        fields = {
            "size": self.size,
            "vanishing_points": [self._point_to_dict(index) for index in range(len(self.points))],
            "horizon": self.horizon,
            "camera": self.camera.to_dict() if self.camera else null_camera,
        }
        return dict(to_json_value(fields))

    def _point_to_dict(self, index: int) -> dict[str, Any]:
        segments = self.segments_of(index)
        return {
            "homogeneous": self.points[index],
            "pixel": self.pixels[index] if self.points[index, 2] else None,
            "role": self.roles[index],
            "sigma_deg": self.sigmas_deg[index],
            "segments": len(segments),
            "endpoints": segments.round(1),
        }

    def __repr__(self) -> str:
        return f"Perspective(size={self.size}, roles={self.roles}, camera={self.camera})"


def check_perspective(perspective: object, image_size: Size | None = None) -> None:
    """Raise unless `perspective` is a `Perspective`, of an image of `image_size` if given."""
    if not isinstance(perspective, Perspective):
        raise ParameterError(
            f"perspective must be the result of detect or from_segments, "
            f"not {type(perspective).__name__}"
        )
    if image_size not in (None, perspective.size):
        raise InputError(
            f"perspective.size={perspective.size} differs from the image size {image_size}; "
            "detect it in this image"
        )
