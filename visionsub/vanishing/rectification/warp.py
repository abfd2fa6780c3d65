"""A planned warp: the map between a source and its rectified copy, and the resampling."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from visionsub.arrays import FloatArray, ImageArray
from visionsub.errors import InputError
from visionsub.media.image_ops import Size, compute_fitted_size, get_image_size, has_alpha
from visionsub.media.photo import Photo
from visionsub.serialization import to_json_value
from visionsub.vanishing.camera import Camera
from visionsub.vanishing.homography import make_rescaling, transform_points

MAP_STEP_PX = 4  # the lens map is exact on this grid, and interpolated in between
STRIP_HEIGHT_PX = 256  # bounds the memory of the lens map; a multiple of MAP_STEP_PX
OUTSIDE_COORDINATE_PX = -1e6  # stands for a point of which the lens has no image


@dataclass(frozen=True, eq=False, repr=False)
class Warp:
    """The geometry of a rectification, in pixels of the full-size source and copy.

    Attributes
    ----------
    camera : Camera
        The camera of the source. Its distortion is removed before `homography` applies.
    homography : ndarray of shape (3, 3)
        From undistorted source pixels to the copy.
    size : (int, int)
        The width and height of the copy.
    turn_deg : float
        The angle of the camera rotation.
    strength : float
        The fraction of the correction that is applied.
    corners : ndarray of shape (4, 2) or None
        The page that the copy is cropped to, in the source, clockwise from its top left.
    is_padded : bool
        Whether the copy extends beyond the source.
    """

    camera: Camera
    homography: FloatArray
    size: Size
    turn_deg: float
    strength: float = 1.0
    corners: FloatArray | None = None
    is_padded: bool = False

    def map_points(self, points: ArrayLike) -> FloatArray:
        """Map (..., 2) pixels from the source to the copy."""
        return transform_points(self.homography, self.camera.undistort_points(points))

    def unmap_points(self, points: ArrayLike) -> FloatArray:
        """Map (..., 2) pixels from the copy to the source."""
        inverse = np.linalg.inv(self.homography)
        return self.camera.distort_points(transform_points(inverse, np.asarray(points, np.float64)))

    def render_preview(self, photo: Photo, max_side: int | None = None) -> ImageArray:
        """Warp a downscaled image of the source.

        Parameters
        ----------
        photo : Photo
            The source, as `read_photo(source, max_side=...)` returns it.
        max_side : int, optional
            The limit on the sides of the result. By default the longer side of `photo.pixels`.

        Returns
        -------
        ndarray of uint8
            A downscaled image of the copy.
        """
        if photo.size != self.camera.size:
            raise InputError(
                f"photo.size={photo.size} differs from the warp's source size {self.camera.size}"
            )
        size = compute_fitted_size(self.size, max_side or max(photo.pixels.shape[:2]))
        return self._resample(photo.pixels, size, cv2.INTER_LINEAR)

    def render_samples(self, samples: NDArray[Any]) -> NDArray[Any]:
        """Warp the `samples` of a `FullDepthImage` bicubically, keeping their dtype and range."""
        if has_alpha(samples):
            warped = self._resample_with_alpha(samples)
        else:
            warped = self._resample(samples, self.size, cv2.INTER_CUBIC)
        if samples.dtype != np.uint8:  # overshoot would exceed the range of a 12-bit image
            warped.clip(min(samples.min(), 0), samples.max(), out=warped)
        return warped

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the JSON record of `visionsub vanishing upright`."""
        distortion = {
            "k": self.camera.distortion,
            "center": self.camera.principal_point,
            "unit_px": np.hypot(*self.camera.size),
        }
        fields = {
            "size": self.size,
            "turn_deg": self.turn_deg,
            "strength": self.strength,
            "homography": self.homography,
            "distortion": distortion if self.camera.distortion else None,
            "corners": self.corners,
        }
        return dict(to_json_value(fields))

    def __repr__(self) -> str:
        return f"Warp(size={self.size}, turn_deg={self.turn_deg:.1f})"

    def _resample_with_alpha(self, samples: NDArray[Any]) -> NDArray[Any]:
        """Premultiply, so that the color of transparent pixels does not leak into visible ones."""
        if samples[..., -1].min() == samples[..., -1].max() and not self.is_padded:
            return self._resample(samples, self.size, cv2.INTER_CUBIC)
        premultiplied = samples.astype(np.float32)
        premultiplied[..., :-1] *= premultiplied[..., -1:]
        warped = self._resample(premultiplied, self.size, cv2.INTER_CUBIC)
        color, alpha = warped[..., :-1], warped[..., -1:]
        np.divide(color, alpha, out=color, where=alpha > 0)
        if samples.dtype.kind == "u":
            np.rint(warped.clip(0, np.iinfo(samples.dtype).max, out=warped), out=warped)
        return warped.astype(samples.dtype, copy=False)

    def _resample(self, image: NDArray[Any], size: Size, interpolation: int) -> NDArray[Any]:
        """Warp an image of the source, at any scale, to an image of the copy of `size`."""
        to_copy = make_rescaling(size, self.size)
        to_image = make_rescaling(self.camera.size, get_image_size(image))
        border = cv2.BORDER_CONSTANT if self.is_padded else cv2.BORDER_REPLICATE
        if not self.camera.distortion:
            inverse = to_image @ np.linalg.inv(self.homography) @ to_copy
            flags = interpolation | cv2.WARP_INVERSE_MAP
            return cv2.warpPerspective(image, inverse, size, flags=flags, borderMode=border)
        warped = np.empty((size[1], size[0], *image.shape[2:]), image.dtype)
        for top in range(0, size[1], STRIP_HEIGHT_PX):
            strip = warped[top : top + STRIP_HEIGHT_PX]
            x, y = self._compute_strip_map(top, get_image_size(strip), to_copy, to_image)
            strip[...] = cv2.remap(image, x, y, interpolation, borderMode=border)
        return warped

    def _compute_strip_map(
        self, top: int, size: Size, to_copy: FloatArray, to_image: FloatArray
    ) -> list[NDArray[Any]]:
        """Return the source x and y of each pixel in the rows from `top`."""
        step, (width, height) = MAP_STEP_PX, size
        # The nodes are where `cv2.resize` assumes them, with one more beyond each border.
        columns, rows = (np.arange(-step, side + 2 * step, step) + (step - 1) / 2 for side in size)
        nodes = np.stack(np.meshgrid(columns, rows + top), axis=-1)
        points = transform_points(to_image, self.unmap_points(transform_points(to_copy, nodes)))
        planes = np.nan_to_num(np.moveaxis(points, -1, 0), nan=OUTSIDE_COORDINATE_PX)
        maps = (cv2.resize(plane.astype(np.float32), None, fx=step, fy=step) for plane in planes)
        return [values[step : step + height, step : step + width] for values in maps]
