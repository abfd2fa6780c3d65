"""Decoding an image file to its stored samples, at full bit depth."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import PurePath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, TiffImagePlugin, UnidentifiedImageError

from visionsub.errors import InputError, InputWarning, VisionsubError
from visionsub.media.decoded_image import FORMATS, DecodedImage, read_tiff_exif
from visionsub.media.exif import Tag, read_exif
from visionsub.media.image_ops import MAX_PIXELS, Size, check_image_size, compute_fitted_size
from visionsub.media.inputs import RAW_SUFFIXES, make_raw_error
from visionsub.media.jpeg_markers import has_zero_filled_end, restore_end_marker
from visionsub.media.opencv_decoder import (
    decode_reduced_jpeg,
    decode_with_opencv,
    identify_format,
    read_metadata_with_opencv,
)

ANIMATED_FORMATS = ("PNG", "GIF", "WEBP", "AVIF")
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
TIFF_MIN_IS_WHITE = 0  # value of PhotometricInterpretation
PNG_MULTICHANNEL_COLOR_TYPES = (2, 4, 6)  # RGB, grayscale with alpha, and RGBA
PNG_SIZE_OFFSET = 16  # of the width and height in the IHDR chunk
HEADER_BYTES = 64
STRIP_PIXELS = 2**22  # copied from Pillow at a time; a single copy triples the peak memory


def decode_image(file: IO[bytes], name: str, *, grey: bool, max_side: int | None) -> DecodedImage:
    """Decode an image, identifying its format by content.

    Parameters
    ----------
    file : binary file object
        Seekable, and positioned at its start.
    name : str
        Identifies the file in error messages.
    grey, max_side
        Hints that let the JPEG decoder skip work. The result may still be in color, or larger.

    Returns
    -------
    DecodedImage
    """
    if PurePath(name).suffix.lower() in RAW_SUFFIXES:  # many open as a TIFF of their thumbnail
        raise make_raw_error(name)
    with _convert_decoder_errors(name):
        header = file.read(HEADER_BYTES)
        if header[4:8] == b"ftyp" and header[8:12] in HEIF_BRANDS and b"avif" not in header:
            with _open_heif(file, name) as image:
                return convert_pil_image(image, name)
        is_tiff = header.startswith(tuple(TiffImagePlugin.PREFIXES))
        if is_tiff and (decoded := _decode_high_depth_tiff(file, name)):
            return decoded
        try:
            return _decode_with_pillow(file, header, name, grey, max_side)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            # Pillow's limits are module globals, which a library must not change.
            pixel_count = re.search(r"\((\d+) pixels\)", str(error))
            if pixel_count is None or int(pixel_count[1]) > MAX_PIXELS:
                raise
            if max_side is not None and identify_format(header) == "JPEG":
                return decode_reduced_jpeg(file, max_side)
        except ValueError as error:
            if "MAX_TEXT" not in str(error):  # a PNG with megabytes of XMP, such as edit history
                raise
            check_image_size(struct.unpack_from(">II", header, PNG_SIZE_OFFSET), name)
        return decode_with_opencv(file, header)


def convert_pil_image(image: Image.Image, name: str) -> DecodedImage:
    """Return the samples and metadata of the caller's PIL image; `name` is for error messages."""
    check_image_size(image.size, name)
    with _convert_decoder_errors(name):
        return _load_samples(image)


def open_image_metadata(file: IO[bytes], image_format: str) -> Image.Image:
    """Open a file that `decode_image` accepts, other than a TIFF, for its metadata only.

    If the file is over Pillow's limits, the result is a blank image with its EXIF and XMP.
    """
    if image_format == "HEIF":
        return _open_heif(file, "the image")
    with suppress(Image.DecompressionBombError, Image.DecompressionBombWarning, ValueError):
        return Image.open(file, formats=[image_format])
    return read_metadata_with_opencv(file)


@contextmanager
def _convert_decoder_errors(name: str) -> Iterator[None]:
    try:
        yield
    except VisionsubError, MemoryError, InputWarning:
        raise
    except UnidentifiedImageError:
        raise InputError(
            f"{name} is not an image, or its header is corrupt; "
            "expected a JPEG, PNG, TIFF, WebP, AVIF, HEIC, GIF, BMP or PGM file"
        ) from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise InputError(
            f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels; downscale it"
        ) from None
    except Exception as error:  # each of Pillow's decoders has its own exception types
        reason = " ".join(str(error).split())
        raise InputError(f"{name} is truncated or corrupt ({reason}); copy it again") from error


def _decode_with_pillow(
    file: IO[bytes], header: bytes, name: str, grey: bool, max_side: int | None
) -> DecodedImage:
    with Image.open(file, formats=FORMATS) as image:
        check_image_size(image.size, name)
        if image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False):
            message = f"{name} is animated; only its first frame is read"
            warnings.warn(message, InputWarning, stacklevel=1)
        if _is_high_depth_color_png(image, header) or _is_high_depth_color_ppm(image):
            if image.format == "PNG":
                image.load()  # detects corruption before libpng logs it to stderr
            return decode_with_opencv(file, header)
        if image.format == "AVIF":
            try:
                image.load()
            except RuntimeError:  # it is corrupt, or over half of Pillow's pixel limit
                decoded, profile = decode_with_opencv(file, header), image.info.get("icc_profile")
                return replace(decoded, exif=read_exif(image), icc_profile=profile)
        if image.format not in ("JPEG", "MPO"):
            return _load_samples(image)
        if not has_zero_filled_end(file):
            with suppress(OSError):
                return _load_jpeg_samples(image, grey, max_side)
        file.seek(0)
        if (restored := restore_end_marker(file.read())) is None:
            raise OSError("the pixel data is incomplete")
    with Image.open(io.BytesIO(restored), formats=["JPEG"]) as image:
        return _load_jpeg_samples(image, grey, max_side)


def _load_jpeg_samples(image: Image.Image, grey: bool, max_side: int | None) -> DecodedImage:
    stored_size = image.size
    image.draft("L" if grey else None, compute_fitted_size(stored_size, max_side))
    return _load_samples(image, stored_size)


def _open_heif(file: IO[bytes], name: str) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile  # registering it with Pillow would be process-wide
    except ImportError:
        raise InputError(
            f"{name} is a HEIC image, which requires visionsub's extra `heic` "
            "(pip install pillow-heif)"
        ) from None
    file.seek(0)
    return HeifImageFile(file)  # type: ignore[no-untyped-call]


def _load_samples(image: Image.Image, stored_size: Size | None = None) -> DecodedImage:
    image.load()  # applies and deletes a TIFF's orientation tag, so EXIF is read afterward
    exif, profile = read_exif(image), image.info.get("icc_profile")
    image_format = "JPEG" if image.format == "MPO" else image.format
    if image.mode in ("CMYK", "LAB"):
        image, profile = _convert_to_srgb(image, profile), None
    elif image.has_transparency_data and not image.mode.startswith("I"):
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
    elif image.mode not in ("L", "RGB", "F") and not image.mode.startswith("I"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    profile = profile if isinstance(profile, bytes) else None
    return DecodedImage(
        _copy_samples(image), stored_size or image.size, exif, profile, image_format
    )


def _copy_samples(image: Image.Image) -> NDArray[Any]:
    width, height = image.size
    first_pixel = np.asarray(image.crop((0, 0, 1, 1)))
    samples = np.empty((height, width, *first_pixel.shape[2:]), first_pixel.dtype)
    strip_height = max(1, STRIP_PIXELS // max(1, width))
    for top in range(0, height, strip_height):
        bottom = min(top + strip_height, height)
        samples[top:bottom] = np.asarray(image.crop((0, top, width, bottom)))
    return ~samples if _is_16_bit_min_is_white(image) else samples


def _is_16_bit_min_is_white(image: Image.Image) -> bool:
    """Some scanners write such TIFFs, and Pillow inverts them only up to 8 bits."""
    return (
        image.format == "TIFF"
        and image.mode.startswith("I;16")
        and image.getexif().get(Tag.PhotometricInterpretation) == TIFF_MIN_IS_WHITE
    )


def _convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and profile[16:20] == b"CMYK":
        from PIL import ImageCms

        srgb = ImageCms.createProfile("sRGB")
        converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        return converted or image
    return image.convert("RGB")


# Pillow keeps only the high byte of 16-bit color, which leaves 4 bits of a 12-bit image, and it
# cannot open floating-point color. OpenCV and tifffile decode these.


def _is_high_depth_color_png(image: Image.Image, header: bytes) -> bool:
    if image.format != "PNG":
        return False
    bit_depth, color_type = header[24:26]
    return bit_depth == 16 and color_type in PNG_MULTICHANNEL_COLOR_TYPES


def _is_high_depth_color_ppm(image: ImageFile.ImageFile) -> bool:
    return image.format == "PPM" and image.tile[0].args == ("RGB", 2**16 - 1)


def _decode_high_depth_tiff(file: IO[bytes], name: str) -> DecodedImage | None:
    """Reject raw and multi-page files, and return None for a file that Pillow reads correctly."""
    from tifffile import TiffFile

    from visionsub.media.tiff_decoder import get_only_page, has_high_bit_depth, read_page_samples

    file.seek(0)
    with TiffFile(file) as tiff:
        page = get_only_page(tiff, name)
        if not has_high_bit_depth(page):
            return None
        samples, profile = read_page_samples(page, name), page.iccprofile
    if samples is None:
        file.seek(0)
        return decode_with_opencv(file, file.read(HEADER_BYTES))
    size = samples.shape[1], samples.shape[0]
    return DecodedImage(samples, size, read_tiff_exif(file, size), profile, "TIFF")
