"""Conversion of image arrays: bit depth, channels, size and orientation."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from visionsub.arrays import FloatArray, ImageArray
from visionsub.errors import InputError, ParameterError

type Size = tuple[int, int]  # width, height

MAX_PIXELS = 270_000_000  # above a 200-megapixel phone image and a 16,384 px square
SENSOR_WHITE_LEVELS = (2**8 - 1, 2**10 - 1, 2**12 - 1)  # as 16-bit exposures, these are black
WHITE_LEVEL_14_BITS, WHITE_LEVEL_16_BITS = 2**14 - 1, 2**16 - 1
MIN_SATURATION_FRACTION = 0.98  # of the white level, which a saturated sensor reaches
HDR_PERCENTILE = 90  # of the positive samples; the brighter ones may be highlights above white
MAX_FLOAT_OVERSHOOT = 1.25  # of the white level; caused by resampling and sharpening
MIN_FLOAT_PEAK_FRACTION = 1 / 16  # of the white level; a lower peak implies an arbitrary scale
FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # of cv2.flip, by EXIF orientation
MIN_TRANSPOSED_ORIENTATION = 5  # EXIF orientations 5 to 8 swap the axes


def check_image_size(size: Size, name: object, limit: int = MAX_PIXELS) -> None:
    """Raise an `InputError` about `name` if `size` (width, height) exceeds `limit` pixels."""
    if size[0] * size[1] > limit:
        raise InputError(
            f"{name} is {size[0]} × {size[1]} pixels, over the limit of {limit // 10**6} "
            "megapixels; downscale it"
        )


def convert_to_pixels(
    image: ArrayLike, *, grey: bool, name: object = "the image array", is_full_range: bool = False
) -> ImageArray:
    """Validate an image array and convert it to contiguous 8-bit grayscale or RGB.

    Parameters
    ----------
    image : array_like of shape (height, width) or (height, width, n_channels)
        Grayscale or RGB of any bit depth. An alpha channel is composited over white.
    grey : bool
        Return grayscale instead of RGB.
    name : object
        Identifies the image in error messages.
    is_full_range : bool
        As in `estimate_white_level`.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3), uint8
        It shares memory with `image` if no conversion is needed.
    """
    array = validate_image_array(image, name)
    channel_count = array.shape[2] if array.ndim == 3 else 1
    if channel_count in (2, 4):
        color, alpha = (
            _scale_to_8_bits(part, name, is_full_range)
            for part in (array[..., :-1], array[..., -1:])
        )
        pixels = _composite_over_white(color, alpha)
    else:
        pixels = _scale_to_8_bits(array, name, is_full_range)
    pixels = np.ascontiguousarray(pixels if channel_count > 2 else pixels.reshape(array.shape[:2]))
    return to_gray(pixels) if grey else to_rgb(pixels)


def validate_image_array(image: ArrayLike, name: object) -> NDArray[Any]:
    """Return `image` as a numeric array of 1 to 4 channels, or raise `InputError` about `name`."""
    expected = "expected numbers of shape (height, width) or (height, width, 3)"
    try:
        array = np.asarray(image)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths; {expected}") from None
    has_image_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if array.dtype.kind not in "buif" or not has_image_shape or not array.size:
        raise InputError(f"{name} has shape {array.shape} and dtype {array.dtype}; {expected}")
    check_image_size(get_image_size(array), name)
    return array


def to_gray(pixels: ImageArray) -> ImageArray:
    """Convert RGB to grayscale (BT.601 luma); return a grayscale array unchanged."""
    return pixels if pixels.ndim == 2 else _as_uint8(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def to_rgb(pixels: ImageArray) -> ImageArray:
    """Convert grayscale to RGB; return an RGB array unchanged."""
    return pixels if pixels.ndim == 3 else _as_uint8(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB))


def to_ycbcr_planes(pixels: ImageArray) -> ImageArray:
    """Convert RGB to full-range Y, Cb and Cr planes (BT.601), of shape (3, height, width)."""
    luma, red_difference, blue_difference = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    return np.array([luma, blue_difference, red_difference], np.uint8)


def get_image_size(pixels: ImageArray) -> Size:
    """Return (width, height)."""
    return pixels.shape[1], pixels.shape[0]


def compute_fitted_size(size: Size, max_side: int | None) -> Size:
    """Scale `size` (width, height) down so that neither side exceeds `max_side`, if it is given."""
    if max_side is not None and max_side < 1:
        raise ParameterError(f"max_side={max_side} must be at least 1 (pixels)")
    scale = 1 if max_side is None else min(1, max_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize_image(pixels: ImageArray, size: Size) -> ImageArray:
    """Resample an image, by area averaging when downscaling and bilinearly otherwise.

    Parameters
    ----------
    pixels : ndarray of shape (height, width) or (height, width, n_channels), uint8
    size : (int, int)
        Width and height of the result.

    Returns
    -------
    ndarray
        `pixels` itself if it already has that size.
    """
    if size == get_image_size(pixels):
        return pixels
    interpolation = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR
    return _as_uint8(cv2.resize(pixels, size, interpolation=interpolation))


def shrink_image(pixels: ImageArray, max_side: int | None) -> ImageArray:
    """Downscale an image so that neither side exceeds `max_side`; return a smaller one as is."""
    return resize_image(pixels, compute_fitted_size(get_image_size(pixels), max_side))


def rescale_points(xy: ArrayLike, source: Size, target: Size) -> FloatArray:
    """Map pixel coordinates between two sizes of an image.

    Parameters
    ----------
    xy : array_like of shape (..., 2)
        Coordinates at size `source`, where (0, 0) is the center of the top-left pixel.
    source, target : (int, int)
        Width and height.

    Returns
    -------
    ndarray of shape (..., 2)
        Coordinates at size `target`.
    """
    return np.asarray((np.asarray(xy) + 0.5) * np.divide(target, source) - 0.5)


def apply_orientation(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return the upright image of stored `pixels` with an EXIF `orientation` from 1 to 8."""
    buffer = None
    if orientation >= MIN_TRANSPOSED_ORIENTATION:
        pixels = buffer = cv2.transpose(pixels)  # flipped in place, to save a copy
    flip_code = FLIP_CODES.get(orientation)
    return pixels if flip_code is None else cv2.flip(pixels, flip_code, dst=buffer)


def compute_oriented_size(size: Size, orientation: int) -> Size:
    """Return the size after `apply_orientation`. The mapping is its own inverse."""
    return (size[1], size[0]) if orientation >= MIN_TRANSPOSED_ORIENTATION else size


def convert_to_samples(image: ArrayLike, name: object) -> NDArray[Any]:
    """Validate an image array and convert it to contiguous uint8, uint16 or float32.

    Values are kept, and the channel axis of a grayscale image is dropped. `name` identifies the
    image in error messages.
    """
    array = validate_image_array(image, name)
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.dtype.kind == "b":
        array = array * np.uint8(255)
    if array.dtype == np.uint8:
        return np.ascontiguousarray(array)
    fits_16_bits = array.dtype.kind != "f" and array.min() >= 0 and array.max() < 2**16
    return np.ascontiguousarray(array, np.uint16 if fits_16_bits else np.float32)


def has_alpha(samples: NDArray[Any]) -> bool:
    """Return whether the last channel of `samples` is alpha."""
    return samples.shape[2:] in [(2,), (4,)]


def _scale_to_8_bits(array: NDArray[Any], name: object, is_full_range: bool) -> ImageArray:
    if array.dtype == np.uint8:
        return array
    if not np.isfinite([float(array.max()), float(array.min())]).all():
        raise InputError(f"{name} contains NaN or infinite values; replace them")
    scaled = np.multiply(array, 255 / estimate_white_level(array, is_full_range), dtype=np.float32)
    return _as_uint8(np.rint(scaled.clip(0, 255, out=scaled), out=scaled))


def estimate_white_level(samples: NDArray[Any], is_full_range: bool = False) -> float:
    """Return the sample value that stands for white.

    The dtype does not determine it: 12-bit samples are often stored as uint16, and floats range
    from 0 to 1 or from 0 to 255.

    Parameters
    ----------
    samples : ndarray
        Finite samples of any numeric dtype.
    is_full_range : bool
        Whether uint16 samples are known to span 16 bits, as in a file with a color profile.

    Returns
    -------
    float
    """
    peak = float(samples.max())
    if samples.dtype.kind in "bf":
        return _estimate_float_white_level(samples, peak)
    if samples.dtype.itemsize == 2 and (is_full_range or _is_converted_from_8_bits(samples, peak)):
        return WHITE_LEVEL_16_BITS
    if MIN_SATURATION_FRACTION * WHITE_LEVEL_14_BITS <= peak <= WHITE_LEVEL_14_BITS:
        return WHITE_LEVEL_14_BITS
    levels = (*SENSOR_WHITE_LEVELS, WHITE_LEVEL_16_BITS)
    return next((level for level in levels if peak <= level), peak)


def _is_converted_from_8_bits(samples: NDArray[Any], peak: float) -> bool:
    """Converters either repeat the byte, which multiplies it by 257, or shift it."""
    return peak > 255 and any(
        peak % step == 0 and not np.any(samples % step) for step in (257, 256)
    )


def _estimate_float_white_level(samples: NDArray[Any], peak: float) -> float:
    if peak <= MAX_FLOAT_OVERSHOOT or (
        np.percentile(samples[samples > 0], HDR_PERCENTILE) <= MAX_FLOAT_OVERSHOOT
    ):
        return 1
    levels = (*SENSOR_WHITE_LEVELS, WHITE_LEVEL_14_BITS, WHITE_LEVEL_16_BITS)
    level = next((level for level in levels if peak <= MAX_FLOAT_OVERSHOOT * level), peak)
    return peak if peak < MIN_FLOAT_PEAK_FRACTION * level else level


def _composite_over_white(color: ImageArray, alpha: ImageArray) -> ImageArray:
    premultiplied_inverse = (255 - color).astype(np.uint16) * alpha
    return _as_uint8(255 - (premultiplied_inverse + 127) // 255)


def _as_uint8(array: NDArray[Any]) -> ImageArray:
    return np.asarray(array, dtype=np.uint8)
