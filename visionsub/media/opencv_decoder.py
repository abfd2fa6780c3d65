"""Decoding with OpenCV: color of over 8 bits, and files over the limits of Pillow."""

from dataclasses import replace
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionsub.media.decoded_image import (
    FORMATS,
    DecodedImage,
    parse_exif,
    read_tiff_exif,
    read_tiff_tags,
)
from visionsub.media.exif import Tag
from visionsub.media.jpeg_markers import read_jpeg_size

JPEG_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
REDUCTION_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}


def decode_with_opencv(file: IO[bytes], header: bytes) -> DecodedImage:
    """Decode `file`, which starts with `header`, at its full size and bit depth."""
    samples, metadata = _call_opencv_decoder(file, cv2.IMREAD_UNCHANGED)
    if samples.ndim == 3:
        conversion = cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
        samples = cv2.cvtColor(samples, conversion, dst=samples)
    size, profile = (samples.shape[1], samples.shape[0]), metadata.get(cv2.IMAGE_METADATA_ICCP)
    image_format = identify_format(header)
    if image_format == "TIFF":  # OpenCV applies its orientation, and returns no metadata
        exif = replace(read_tiff_exif(file, size), orientation=1)
        profile = read_tiff_tags(file).get(Tag.InterColorProfile)
    else:
        exif = parse_exif(metadata.get(cv2.IMAGE_METADATA_EXIF, b""), size)
    return DecodedImage(samples, size, exif, profile, image_format)


def decode_reduced_jpeg(file: IO[bytes], max_side: int) -> DecodedImage:
    """Downscale while decoding, as `Image.draft` does: several times as fast as a full decode."""
    file.seek(0)
    size = read_jpeg_size(file.read())
    reduction = max((n for n in REDUCTION_FLAGS if max(size) >= n * max_side), default=1)
    flags = REDUCTION_FLAGS[reduction] | cv2.IMREAD_IGNORE_ORIENTATION
    samples, metadata = _call_opencv_decoder(file, flags)
    exif = parse_exif(metadata.get(cv2.IMAGE_METADATA_EXIF, b""), size)
    return DecodedImage(
        samples[..., ::-1], size, exif, metadata.get(cv2.IMAGE_METADATA_ICCP), "JPEG"
    )


def identify_format(header: bytes) -> str | None:
    """Ask the plugins that Pillow has loaded for this file."""
    for name in FORMATS:
        if (accepts := Image.OPEN.get(name, (None, None))[1]) and accepts(header):
            return name
    return None


def read_metadata_with_opencv(file: IO[bytes]) -> Image.Image:
    """Return a blank image with the EXIF and XMP of `file`."""
    _, metadata = _call_opencv_decoder(file, cv2.IMREAD_REDUCED_GRAYSCALE_8)
    image = Image.new("L", (1, 1))
    image.info["exif"] = metadata.get(cv2.IMAGE_METADATA_EXIF, b"")
    image.info["xmp"] = metadata.get(cv2.IMAGE_METADATA_XMP, b"").removeprefix(JPEG_XMP_PREFIX)
    return image


def _call_opencv_decoder(file: IO[bytes], flags: int) -> tuple[NDArray[Any], dict[int, bytes]]:
    """Return the samples in OpenCV's channel order, and the metadata blocks by kind."""
    file.seek(0)
    samples, kinds, blocks = cv2.imdecodeWithMetadata(np.frombuffer(file.read(), np.uint8), flags)
    if samples is None:
        raise OSError("the pixel data cannot be decoded")
    return samples, {
        int(kind): block.tobytes() for kind, block in zip(np.ravel(kinds), blocks, strict=True)
    }
