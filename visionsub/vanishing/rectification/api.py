"""The entry point of rectification: plan a warp, and apply it at the stored bit depth."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from visionsub.arrays import FloatArray, ImageArray
from visionsub.errors import ParameterError
from visionsub.media.image_encoder import EncoderOptions, MetadataPolicy, encode_copy
from visionsub.media.image_encoding import ImageEncoding, read_image_encoding
from visionsub.media.image_ops import convert_to_pixels, get_image_size
from visionsub.media.outputs import write_atomically
from visionsub.media.photo import (
    ImageSource,
    Photo,
    buffer_stream,
    read_full_depth_image,
    read_photo,
)
from visionsub.vanishing.detection import detect
from visionsub.vanishing.perspective import Perspective, check_perspective
from visionsub.vanishing.rectification.automatic import ANALYSIS_SIDE_PX
from visionsub.vanishing.rectification.options import Aspect, Mode, WarpOptions
from visionsub.vanishing.rectification.planning import plan_warp
from visionsub.vanishing.rectification.warp import Warp


@dataclass(frozen=True, eq=False, repr=False)
class RectifiedImage:
    """The result of `upright`.

    Attributes
    ----------
    samples : ndarray of shape (height, width) or (height, width, n_channels)
        The copy, with the bit depth and the channels of the source.
    warp : Warp
        The geometry, which maps points between the source and the copy.
    encoding : ImageEncoding
        The format and the metadata of the source.
    """

    samples: NDArray[Any]
    warp: Warp
    encoding: ImageEncoding

    @cached_property
    def pixels(self) -> ImageArray:
        """The copy as 8-bit RGB, of shape (height, width, 3)."""
        return convert_to_pixels(self.encoding.convert_to_8_bits(self.samples), grey=False)

    @property
    def homography(self) -> FloatArray:
        """The (3, 3) map from undistorted pixels of the upright, full-size source to the copy."""
        return self.warp.homography

    @property
    def turn_deg(self) -> float:
        """The angle of the camera rotation."""
        return self.warp.turn_deg

    @property
    def icc_profile(self) -> bytes | None:
        """The color profile of the source."""
        return self.encoding.icc_profile

    def encode(
        self,
        format: str | None = None,
        *,
        quality: int | None = None,
        metadata: MetadataPolicy = "no-gps",
    ) -> bytes:
        """Return the content of an image file that is encoded as the source was.

        Parameters
        ----------
        format : str, optional
            Such as "jpg", "png" or "tif". By default that of the source, and PNG for an array.
        quality : int, optional
            From 1 to 100, for lossy formats. By default that of a JPEG source, else 92.
        metadata : {"no-gps", "none"}
            Keep the credits, captions, dates and exposure settings, or no EXIF and XMP at all.
        """
        options = EncoderOptions(format=format, quality=quality, metadata=metadata)
        return encode_copy(self.samples, self.encoding, options)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        quality: int | None = None,
        metadata: MetadataPolicy = "no-gps",
    ) -> None:
        """Write the result of `encode` atomically to `path`, whose suffix selects the format."""
        if not isinstance(path, str | os.PathLike):
            raise ParameterError(f"path has type {type(path).__name__}; expected a str or a Path")
        data = self.encode(Path(path).suffix, quality=quality, metadata=metadata)
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(data)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the JSON record of `visionsub vanishing upright`."""
        return self.warp.to_dict()

    def __repr__(self) -> str:
        return f"RectifiedImage(size={self.warp.size}, turn_deg={self.turn_deg:.1f})"


def upright(
    source: ImageSource,
    mode: Mode = "vertical",
    *,
    crop: bool = True,
    perspective: Perspective | None = None,
    guides: ArrayLike | None = None,
    angle: float | None = None,
    corners: ArrayLike | None = None,
    strength: float | None = None,
    aspect: Aspect = "free",
) -> RectifiedImage:
    """Rectify the perspective of an image, at the resolution of its center.

    Coordinates are pixels of the upright, full-size image. `guides`, `angle` and `corners` each
    replace the detection, and exclude each other.

    Parameters
    ----------
    source : path, array, Photo, bytes or file object
        The image.
    mode : {"vertical", "level", "wall", "document"}
        Make vertical lines vertical, only level the horizon, make the dominant wall frontal, or
        crop to a page and make it a rectangle.
    crop : bool
        Whether to crop to a rectangle inside the warped image. Otherwise it is padded with black.
    perspective : Perspective, optional
        By default `detect(source)`. Where nothing is detected, only its camera is used, and by
        default the focal length comes from EXIF.
    guides : array-like of shape (n, 4), optional
        Lines x1, y1, x2, y2 to make vertical or horizontal, whichever each is nearer to.
    angle : float, optional
        Only rotate, counterclockwise by this many degrees.
    corners : array-like of shape (4, 2), optional
        A rectangle to crop to: its top left, top right, bottom right and bottom left corner.
    strength : float, optional
        The fraction of the correction to apply, from 0 to 1. By default all of it, unless only a
        partial correction of a steep view keeps the subject whole.
    aspect : {"free", "original"}, str or float
        The aspect ratio of the result: any, that of the source, or such as "3:2" or 1.5.

    Returns
    -------
    RectifiedImage

    Raises
    ------
    InputError
        If the image does not determine the correction, or the result would be too distorted.
    ParameterError
        If a parameter is invalid for any image, such as collinear corners.
    """
    options = WarpOptions.from_arguments(
        mode,
        crop=crop,
        guides=guides,
        angle=angle,
        corners=corners,
        strength=strength,
        aspect=aspect,
    )
    return rectify_source(source, options, perspective)


def rectify_source(
    source: ImageSource, options: WarpOptions, perspective: Perspective | None = None
) -> RectifiedImage:
    """Do what `upright` does, with validated `options`."""
    source = buffer_stream(source)
    if perspective is None and options.uses_vanishing_points:
        perspective = detect(source)
    warp = plan_source_warp(source, options, perspective)
    image = read_full_depth_image(source)
    if perspective is not None:
        check_perspective(perspective, get_image_size(image.samples))
    encoding = read_image_encoding(source, image)
    return RectifiedImage(warp.render_samples(image.samples), warp, encoding)


def plan_source_warp(
    source: ImageSource, options: WarpOptions, perspective: Perspective | None
) -> Warp:
    """Call `plan_warp` on `source`, at the resolution that `upright` analyzes."""
    if isinstance(perspective, Perspective) and options.mode == "vertical":
        photo = Photo(np.zeros((1, 1), np.uint8), perspective.size)  # this mode reads no pixels
    else:
        photo = read_photo(source, max_side=ANALYSIS_SIDE_PX)
    return plan_warp(photo, options, perspective)
