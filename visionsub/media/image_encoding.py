"""The encoder settings and the metadata of an image file, which an edited copy inherits."""

import io
import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin

from visionsub.arrays import ImageArray
from visionsub.media.exif_filter import Ifd, Tag, filter_exif
from visionsub.media.image_decoder import open_image_metadata
from visionsub.media.image_ops import convert_to_pixels, estimate_white_level, has_alpha
from visionsub.media.photo import FullDepthImage
from visionsub.media.xmp_filter import filter_xmp

UNITS_PER_INCH = {2: 1.0, 3: 2.54}  # by ResolutionUnit
DEFAULT_RESOLUTION_UNIT = 2  # inches
MAX_DPI = 2**16 - 1  # the range of JFIF
TIFF_UNCOMPRESSED = 1  # value of Compression
PNG_TEXT_KEYS = ("Author", "Copyright", "Creation Time", "Description", "Title")
PNG_COLOR_CHUNKS = (b"cHRM", b"cICP", b"gAMA", b"sRGB")


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageEncoding:
    """How an image was stored. The defaults stand for an array.

    Attributes
    ----------
    format : str
        Pillow's name of the file format.
    white_level : float
        The sample value of white. An edit changes the samples from which it is estimated.
    encoder_options : dict
        Keyword arguments that make the encoder of `format` compress as the source was.
    png_color_chunks : dict
        The data of the PNG chunks that define the color space, by chunk type.
    icc_profile : bytes or None
        The color profile.
    dpi : (float, float) or None
        The print resolution.
    exif, xmp, png_text
        The allowed metadata, which never includes a position.
    """

    format: str = "PNG"
    white_level: float = 255
    encoder_options: dict[str, Any] = field(default_factory=dict)
    png_color_chunks: dict[bytes, bytes] = field(default_factory=dict)
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: Ifd = field(default_factory=Ifd)
    xmp: bytes | None = None
    png_text: dict[str, str] = field(default_factory=dict)

    def convert_to_8_bits(self, samples: NDArray[Any]) -> ImageArray:
        """Scale edited `samples` to 8 bits at the source's exposure, keeping their channels."""
        if samples.dtype == np.uint8:
            return samples
        scaled = np.multiply(samples, 255 / self.white_level, dtype=np.float32)
        if has_alpha(samples):
            scaled[..., -1] = convert_to_pixels(samples[..., -1], grey=True)
        return np.asarray(np.rint(scaled.clip(0, 255, out=scaled), out=scaled), np.uint8)

    def strip_metadata(self) -> ImageEncoding:
        """Return the encoding without EXIF, XMP and text; color space and resolution remain."""
        return replace(self, exif=Ifd(), xmp=None, png_text={})


def read_image_encoding(source: object, image: FullDepthImage) -> ImageEncoding:
    """Read the encoding of an image that `read_full_depth_image` has accepted.

    Parameters
    ----------
    source : object
        A path, bytes or a PIL image. Other sources have no metadata.
    image : FullDepthImage
        The decoded `source`.
    """
    encoding = ImageEncoding()
    if isinstance(source, Image.Image):
        encoding = _read_pillow_encoding(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        encoding = _read_file_encoding(io.BytesIO(source), str(image.format))
    elif isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            encoding = _read_file_encoding(file, str(image.format))
    if image.samples.dtype != np.uint8:
        color = image.samples[..., :-1] if has_alpha(image.samples) else image.samples
        white_level = estimate_white_level(color, is_full_range=image.icc_profile is not None)
        encoding = replace(encoding, white_level=white_level)
    return replace(encoding, format=image.format or encoding.format, icc_profile=image.icc_profile)


def _read_file_encoding(file: IO[bytes], image_format: str) -> ImageEncoding:
    if image_format == "TIFF":  # Pillow does not open every TIFF
        return _read_tiff_encoding(file)
    with open_image_metadata(file, image_format) as image:
        encoding = _read_pillow_encoding(image)
        if image_format == "WEBP":
            return replace(encoding, encoder_options={"lossless": _is_lossless_webp(file)})
        if image_format == "PNG":
            return replace(encoding, png_color_chunks=_read_png_color_chunks(file))
    return encoding


def _read_pillow_encoding(image: Image.Image) -> ImageEncoding:
    exif = Image.Exif()
    with suppress(Exception):  # Pillow's EXIF parser raises many exception types on corrupt data
        exif = image.getexif()
    options = {}
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        options = {
            "qtables": list(image.quantization.values()),
            "subsampling": max(JpegImagePlugin.get_sampling(image), 0),  # 4:4:4 if it is unusual
            "progressive": "progressive" in image.info,
        }
    tags = filter_exif(exif)
    return ImageEncoding(
        encoder_options=options,
        dpi=_validate_dpi(image.info.get("dpi"), 1) or _get_exif_dpi(tags),
        exif=tags,
        xmp=_filter_xmp_value(image.info.get("xmp")),
        png_text={key: str(image.info[key]) for key in PNG_TEXT_KEYS if key in image.info},
    )


def _read_tiff_encoding(file: IO[bytes]) -> ImageEncoding:
    exif = Image.Exif()
    exif.bigtiff = file.read(4) in (b"II+\0", b"MM\0+")
    file.seek(0)
    exif.load_from_fp(file)
    tags = filter_exif(exif)
    _, description = tags.entries.get(Tag.ImageDescription, (0, b""))
    if bytes(description).startswith((b"{", b"<?xml", b"ImageJ=")):  # states the array's shape
        del tags.entries[Tag.ImageDescription]
    is_uncompressed = exif.get(Tag.Compression, TIFF_UNCOMPRESSED) == TIFF_UNCOMPRESSED
    return ImageEncoding(
        encoder_options={"compression": None} if is_uncompressed else {},
        dpi=_get_exif_dpi(tags),
        exif=tags,
        xmp=_filter_xmp_value(exif.get(Tag.XMLPacket)),
    )


def _filter_xmp_value(value: object) -> bytes | None:
    """The Python type of the packet depends on the type of the TIFF tag that holds it."""
    match value:
        case bytes(packet) | (bytes(packet),):
            return filter_xmp(packet)
        case str():
            return filter_xmp(value.encode("latin-1", "xmlcharrefreplace"))
    return None


def _get_exif_dpi(exif: Ifd) -> tuple[float, float] | None:
    values = {tag: value for tag, (_, value) in exif.entries.items()}
    factor = UNITS_PER_INCH.get(values.get(Tag.ResolutionUnit, DEFAULT_RESOLUTION_UNIT), 0)
    return _validate_dpi((values.get(Tag.XResolution), values.get(Tag.YResolution)), factor)


def _validate_dpi(resolution: Any, units_per_inch: float) -> tuple[float, float] | None:
    try:
        x, y = (float(value) * units_per_inch for value in resolution)
    except TypeError, ValueError, ZeroDivisionError:
        x = y = math.nan
    return (x, y) if 1 < x <= MAX_DPI and 1 < y <= MAX_DPI else None


def _is_lossless_webp(file: IO[bytes]) -> bool:
    """Walk the RIFF chunks up to the bitstream."""
    file.seek(12)
    while (header := file.read(8)) and not header.startswith(b"VP8 "):
        if header.startswith(b"VP8L"):
            return True
        length = int.from_bytes(header[4:], "little")
        file.seek(length + length % 2, io.SEEK_CUR)
    return False


def _read_png_color_chunks(file: IO[bytes]) -> dict[bytes, bytes]:
    """Walk the chunks up to the pixel data."""
    chunks = {}
    file.seek(8)
    while (header := file.read(8)) and header[4:] != b"IDAT":
        data = file.read(int.from_bytes(header[:4]) + 4)[:-4]  # without the CRC
        if header[4:] in PNG_COLOR_CHUNKS:
            chunks[header[4:]] = data
    return chunks
