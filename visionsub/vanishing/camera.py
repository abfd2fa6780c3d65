"""The camera model: intrinsics, lens distortion and normalized image coordinates."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size
from visionsub.serialization import to_json_value
from visionsub.vanishing.division_model import distort_points, undistort_points
from visionsub.vanishing.priors import DEFAULT_FOCAL_DIAGONALS

type FocalSource = Literal["option", "exif", "lines"]


@dataclass(frozen=True, eq=False, repr=False)
class Camera:
    """A camera with x right, y down and z forward. Undetermined fields are None.

    Attributes
    ----------
    size : (int, int)
        The width and height of the image.
    principal_point : (float, float)
        x and y, in pixels.
    focal_px : float or None
        The focal length, in pixels.
    focal_source : {"option", "exif", "lines"} or None
        Where the focal length comes from.
    focal_sigma_px : float or None
        Its standard deviation; None if the caller gave it.
    roll_deg : float or None
        Positive if the scene leans to the right.
    pitch_deg : float or None
        Positive if the camera looks up.
    rotation : ndarray of shape (3, 3) or None
        From world to camera coordinates. World Z is up, and X and Y run along the walls.
    roll_sigma_deg, pitch_sigma_deg : float or None
        The standard deviations of the two angles.
    distortion : float
        k of the division model: a pixel p, in image diagonals from the principal point, is where
        a pinhole camera has p / (1 + k |p|²). Negative for barrel distortion.
    assumed_focal_px : float or None
        If `focal_px` is None, the most probable focal length, under which `pitch_deg` holds.
    may_be_sideways : bool
        The lines suggest that the image lies on its side. The angles then hold only if it does
        not, and their standard deviations cover both cases. The argument `up` resolves it.
    """

    size: Size
    principal_point: tuple[float, float]
    focal_px: float | None = None
    focal_source: FocalSource | None = None
    focal_sigma_px: float | None = None
    roll_deg: float | None = None
    pitch_deg: float | None = None
    rotation: FloatArray | None = None
    roll_sigma_deg: float | None = None
    pitch_sigma_deg: float | None = None
    distortion: float = 0.0
    assumed_focal_px: float | None = None
    may_be_sideways: bool = False

    @property
    def intrinsics(self) -> FloatArray | None:
        """The (3, 3) matrix K, which maps a direction to its homogeneous vanishing point."""
        if self.focal_px is None:
            return None
        return make_intrinsics(self.focal_px, self.principal_point)

    @property
    def effective_intrinsics(self) -> FloatArray:
        """The K under which the angles hold: `intrinsics`, else with `assumed_focal_px`."""
        default_focal_px = DEFAULT_FOCAL_DIAGONALS * math.hypot(*self.size)
        focal_px = self.focal_px or self.assumed_focal_px or default_focal_px
        return make_intrinsics(focal_px, self.principal_point)

    def undistort_points(self, points: ArrayLike) -> FloatArray:
        """Map (..., 2) pixels of the image to the pixels of a pinhole camera.

        Vanishing points, the horizon and `intrinsics` refer to the latter.
        """
        offsets = np.asarray(points, np.float64) - self.principal_point
        return undistort_points(offsets, self._distortion_per_px2) + self.principal_point

    def distort_points(self, points: ArrayLike) -> FloatArray:
        """Map (..., 2) pixels of a pinhole camera to the image; NaN where the lens has no image."""
        offsets = np.asarray(points, np.float64) - self.principal_point
        return distort_points(offsets, self._distortion_per_px2) + self.principal_point

    @property
    def _distortion_per_px2(self) -> float:
        return self.distortion / math.hypot(*self.size) ** 2

    def to_dict(self) -> dict[str, Any]:
        """Return the `camera` field of the JSON record of `visionsub vanishing detect`."""
        fields = {
            "principal_point": self.principal_point,
            "focal_px": self.focal_px,
            "focal_source": self.focal_source,
            "focal_sigma_px": self.focal_sigma_px,
            "distortion": self.distortion,
            "roll_deg": self.roll_deg,
            "roll_sigma_deg": self.roll_sigma_deg,
            "pitch_deg": self.pitch_deg,
            "pitch_sigma_deg": self.pitch_sigma_deg,
            "rotation": self.rotation,
            "may_be_sideways": self.may_be_sideways,
        }
        return dict(to_json_value(fields))

    def __repr__(self) -> str:
        focal, roll, pitch = (
            None if value is None else f"{value:z.1f}"
            for value in (self.focal_px, self.roll_deg, self.pitch_deg)
        )
        return f"Camera(focal_px={focal}, roll_deg={roll}, pitch_deg={pitch})"


@dataclass(frozen=True)
class ImageCoordinates:
    """The map between pixels and normalized coordinates, whose unit is the image diagonal."""

    size: Size
    origin: tuple[float, float]  # in pixels: the given principal point, else the image center

    @property
    def diagonal(self) -> float:
        return math.hypot(*self.size)

    @property
    def to_pixel_matrix(self) -> FloatArray:
        """The (3, 3) map of homogeneous points from normalized coordinates to pixels."""
        return make_intrinsics(self.diagonal, self.origin)

    def normalize_segments(self, segments: FloatArray) -> FloatArray:
        """Convert (n, 4) segments from pixels to normalized coordinates."""
        return (segments - np.tile(self.origin, 2)) / self.diagonal

    def compute_principal_point(self, shift: float) -> tuple[float, float]:
        """Return the pixel that lies `shift` diagonals below the origin."""
        return self.origin[0], self.origin[1] + float(shift) * self.diagonal


def make_intrinsics(focal: float, principal_point: tuple[float, float]) -> FloatArray:
    """Return the (3, 3) matrix K of a camera with square pixels and no skew."""
    return np.array([[focal, 0, principal_point[0]], [0, focal, principal_point[1]], [0, 0, 1]])
