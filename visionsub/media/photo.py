"""Reading and writing still images."""

import io
import os
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from visionsub.arrays import FloatArray, ImageArray
from visionsub.errors import InputError, InputWarning, ParameterError
from visionsub.media.decoded_image import DecodedImage
from visionsub.media.exif import convert_focal_to_pixels
from visionsub.media.image_decoder import convert_pil_image, decode_image
from visionsub.media.image_ops import (
    WHITE_LEVEL_16_BITS,
    Size,
    apply_orientation,
    compute_fitted_size,
    compute_oriented_size,
    convert_to_pixels,
    convert_to_samples,
    estimate_white_level,
    get_image_size,
    has_alpha,
    rescale_points,
    resize_image,
    shrink_image,
    validate_image_array,
)
from visionsub.media.inputs import read_header
from visionsub.media.outputs import write_atomically

type ImageSource = str | os.PathLike[str] | bytes | IO[bytes] | NDArray[Any] | Image.Image | Photo

ALPHA_SUFFIXES = (".avif", ".png", ".tif", ".tiff", ".webp")
JPEG_QUALITY = 92
PNG_COMPRESSION_LEVEL = 3  # of 9: three times as fast as the default, and 10% larger


@dataclass(frozen=True, eq=False, repr=False)
class Photo:
    """An upright image, possibly downscaled, with its metadata.

    Attributes
    ----------
    pixels : ndarray of shape (height, width) or (height, width, 3), uint8
        Grayscale or RGB. It may be read-only or the caller's own array: copy it before drawing.
    size : (int, int)
        Width and height of the upright, full-size image.
    focal_px : float or None
        Focal length from EXIF, in full-size pixels.
    icc_profile : bytes or None
        The embedded color profile.
    is_focal_reliable : bool
        False if `focal_px` follows from the sensor's resolution and the file may have been resized.
    """

    pixels: ImageArray
    size: Size
    focal_px: float | None = None
    icc_profile: bytes | None = None
    is_focal_reliable: bool = True

    def __repr__(self) -> str:
        return f"Photo(size={self.size}, pixels=<array {self.pixels.shape}>)"

    def to_full_size(self, xy: ArrayLike) -> FloatArray:
        """Map points of shape (..., 2) from `pixels` to the full-size image."""
        return rescale_points(xy, get_image_size(self.pixels), self.size)

    def from_full_size(self, xy: ArrayLike) -> FloatArray:
        """Map points of shape (..., 2) from the full-size image to `pixels`."""
        return rescale_points(xy, self.size, get_image_size(self.pixels))


@dataclass(frozen=True, eq=False)
class FullDepthImage:
    """An upright, full-size image at its stored bit depth.

    Attributes
    ----------
    samples : ndarray of shape (height, width) or (height, width, n_channels)
        The stored values as uint8, uint16 or float32: grayscale, grayscale with alpha, RGB or
        RGBA. Alpha is not premultiplied. It may be read-only or the caller's own array.
    format : str or None
        Pillow's name of the file format, such as "JPEG", "PNG" or "TIFF"; None for an array.
    icc_profile : bytes or None
        The embedded color profile.
    """

    samples: NDArray[Any] = field(repr=False)
    format: str | None = None
    icc_profile: bytes | None = field(default=None, repr=False)


def read_photo(source: ImageSource, *, grey: bool = False, max_side: int | None = None) -> Photo:
    """Read an image as upright 8-bit pixels.

    Parameters
    ----------
    source : path, bytes, binary file object, ndarray, PIL image or Photo
        Encoded data is identified by its content, and a seekable file is read from its start.
        An array is grayscale or RGB, with optional alpha, of any bit depth. A downscaled `Photo`
        stands for its full-size image, and is resampled to the size that `max_side` implies.
    grey : bool
        Return grayscale instead of RGB.
    max_side : int, optional
        Downscale the image so that neither side exceeds this many pixels.

    Returns
    -------
    Photo
        The pixels, the full size and the metadata.

    Raises
    ------
    InputError
        If `source` has an unsupported type, or is missing, corrupt or too large.
    """
    match source:
        case Photo():
            pixels = convert_to_pixels(source.pixels, grey=grey)
            size = compute_fitted_size(source.size, max_side)
            return replace(source, pixels=resize_image(pixels, size))
        case Image.Image():
            name = "the PIL image"
            decoded = convert_pil_image(source, name)
        case list() | tuple() | object(__array__=_):
            pixels = convert_to_pixels(cast(ArrayLike, source), grey=grey)
            return Photo(shrink_image(pixels, max_side), get_image_size(pixels))
        case _:
            file, name = _open_source(source)
            with file:
                decoded = decode_image(file, name, grey=grey, max_side=max_side)
    return _make_photo(decoded, name, grey, max_side)


def read_full_depth_image(source: ImageSource) -> FullDepthImage:
    """Read an image upright, keeping its bit depth and its alpha channel.

    Parameters
    ----------
    source : path, bytes, binary file object, ndarray, PIL image or Photo
        As for `read_photo`. Palette, CMYK and Lab images become RGB.

    Returns
    -------
    FullDepthImage
        The samples, the file format and the color profile.

    Raises
    ------
    InputError
        If `source` has an unsupported type, or is missing, corrupt or too large.
    """
    match source:
        case Photo():
            pixels = read_photo(source, grey=source.pixels.ndim == 2).pixels
            return FullDepthImage(pixels, icc_profile=source.icc_profile)
        case Image.Image():
            name = "the PIL image"
            decoded = convert_pil_image(source, name)
        case list() | tuple() | object(__array__=_):
            return FullDepthImage(convert_to_samples(cast(ArrayLike, source), "the image array"))
        case _:
            file, name = _open_source(source)
            with file:
                decoded = decode_image(file, name, grey=False, max_side=None)
    samples = apply_orientation(convert_to_samples(decoded.samples, name), decoded.exif.orientation)
    return FullDepthImage(samples, decoded.format, decoded.icc_profile)


def buffer_stream(source: ImageSource) -> ImageSource:
    """Return the content of a file object, which may be readable only once; else `source`."""
    if not hasattr(source, "read"):
        return source
    file, _ = _open_source(source)
    with file:
        return file.read()


def encode_image(pixels: ImageArray, suffix: str, icc_profile: bytes | None = None) -> bytes:
    """Encode an image without EXIF, and therefore without a GPS position.

    Parameters
    ----------
    pixels : ndarray of shape (height, width), (height, width, 3) or (height, width, 4), uint8
        Grayscale, RGB or RGBA.
    suffix : str
        File suffix that selects the format, such as ".jpg".
    icc_profile : bytes, optional
        Color profile to embed.

    Returns
    -------
    bytes
        The content of the image file.
    """
    image_format = Image.registered_extensions().get(suffix.lower())
    if image_format not in Image.SAVE:
        raise ParameterError(
            f"suffix={suffix!r} is not a writable image format; use .jpg, .png, .tif or .webp"
        )
    image = Image.fromarray(pixels)
    if icc_profile:  # a profile is valid only in its own color space
        mode = "L" if icc_profile[16:20] == b"GRAY" else "RGB"
        image = image if image.mode in (mode, "RGBA") else image.convert(mode)
    buffer = io.BytesIO()
    image.save(
        buffer,
        image_format,
        quality=JPEG_QUALITY,
        compress_level=PNG_COMPRESSION_LEVEL,
        icc_profile=icc_profile,
    )
    return buffer.getvalue()


def write_image(
    path: str | os.PathLike[str], pixels: ArrayLike, icc_profile: bytes | None = None
) -> None:
    """Write an 8-bit image file atomically, without EXIF.

    Parameters
    ----------
    path : str or path-like
        The output file, whose suffix selects the format. An existing file is replaced, and missing
        directories are created.
    pixels : array_like of shape (height, width) or (height, width, n_channels)
        Grayscale or RGB. Other dtypes than uint8 are scaled to 8 bits as in `read_photo`. RGBA of
        dtype uint8 keeps its alpha in PNG, TIFF, WebP and AVIF; other alpha is composited over
        white.
    icc_profile : bytes, optional
        Color profile to embed, such as `Photo.icc_profile`.

    Raises
    ------
    InputError
        If `pixels` is not an image array.
    ParameterError
        If `path` is not a path with the suffix of a writable format.
    OutputError
        If the file cannot be written.
    """
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(f"path has type {type(path).__name__}; expected a str or a Path")
    path, array = Path(path), validate_image_array(pixels, "pixels")
    channel_count = array.shape[2] if array.ndim == 3 else 1
    if not (
        channel_count == 4 and array.dtype == np.uint8 and path.suffix.lower() in ALPHA_SUFFIXES
    ):
        array = convert_to_pixels(array, grey=channel_count <= 2, name="pixels")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_image(array, path.suffix, icc_profile))


def _open_source(source: object) -> tuple[IO[bytes], str]:
    """Return a seekable file that the caller must close, and its name for error messages."""
    match source:
        case str() | os.PathLike():
            path = Path(source)
            read_header(path, 1)  # rejects missing, empty and special files
            return path.open("rb"), str(path)
        case bytes() | bytearray() | memoryview():
            return io.BytesIO(source), "the image data"
        case io.TextIOBase():
            raise InputError("source is a file in text mode; open it with mode 'rb'")
        case object(read=_):
            name = str(getattr(source, "name", "the image file object"))
            return io.BytesIO(_read_file_object(source, name)), name
    raise InputError(
        f"source has type {type(source).__name__}; "
        "expected a path, bytes, a binary file object, an array, a PIL image or a Photo"
    )


def _read_file_object(file: Any, name: str) -> bytes:
    try:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        return bytes(file.read())
    except (OSError, TypeError, ValueError) as error:  # such as a closed or write-only file
        raise InputError(f"cannot read {name} ({error}); open it with mode 'rb'") from error


def _make_photo(decoded: DecodedImage, name: str, grey: bool, max_side: int | None) -> Photo:
    exif = decoded.exif
    is_full_range = decoded.icc_profile is not None
    pixels = convert_to_pixels(decoded.samples, grey=grey, name=name, is_full_range=is_full_range)
    if decoded.format and decoded.samples.dtype == np.uint16 and not is_full_range:
        _warn_if_sensor_range(decoded.samples)
    pixels = resize_image(pixels, compute_fitted_size(decoded.size, max_side))
    size = compute_oriented_size(decoded.size, exif.orientation)
    focal_px = exif.focal_35mm and convert_focal_to_pixels(exif.focal_35mm, size)
    pixels = apply_orientation(pixels, exif.orientation)
    return Photo(pixels, size, focal_px, decoded.icc_profile, exif.is_focal_reliable(size))


def _warn_if_sensor_range(samples: NDArray[Any]) -> None:
    """Such a file may also be a very dark photo. No name is given, so a batch warns once."""
    color = samples[..., :-1] if has_alpha(samples) else samples
    if (white_level := estimate_white_level(color)) < WHITE_LEVEL_16_BITS and color.any():
        message = (
            f"16-bit images with no color profile and no sample above {white_level} are read as "
            f"{int(white_level).bit_length()}-bit sensor data; embed a profile in a dark photo"
        )
        warnings.warn(message, InputWarning, stacklevel=1)
