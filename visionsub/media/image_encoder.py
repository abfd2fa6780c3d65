"""Encoding an edited image at its bit depth, with the settings and the metadata of its source."""

import io
import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin
from PIL.TiffTags import ASCII, BYTE, LONG, RATIONAL

from visionsub.errors import InputError, ParameterError, UnavailableError
from visionsub.media.exif_filter import Tag
from visionsub.media.image_encoding import ImageEncoding
from visionsub.media.image_ops import convert_to_pixels, has_alpha
from visionsub.media.photo import JPEG_QUALITY, PNG_COMPRESSION_LEVEL

type MetadataPolicy = Literal["no-gps", "none"]

METADATA_POLICIES = get_args(MetadataPolicy.__value__)
PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
TIFF_RESOLUTION_TAGS = (Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit)
TIFF_PLACEHOLDER_TAG = Tag.ExifOffset - 1  # unassigned, and sorted where ExifOffset is
HEVC_PRESET = "ultrafast"  # of x265, whose default is several times slower
TIFF_DEFLATE_LEVEL = 3  # of 9; higher levels are slower and gain little on photos


@dataclass(frozen=True)
class FileFormat:
    """A writable format: Pillow's name, its suffixes with the default first, and what it holds."""

    name: str
    suffixes: tuple[str, ...]
    has_alpha: bool = False
    has_16_bits: bool = False


FILE_FORMATS = {
    file_format.name: file_format
    for file_format in (
        FileFormat("JPEG", (".jpg",)),
        FileFormat("PNG", (".png",), has_alpha=True, has_16_bits=True),
        FileFormat("TIFF", (".tif", ".tiff"), has_alpha=True, has_16_bits=True),
        FileFormat("WEBP", (".webp",), has_alpha=True),
        FileFormat("AVIF", (".avif",), has_alpha=True),
        FileFormat("HEIF", (".heic", ".heif"), has_alpha=True),
        FileFormat("JPEG2000", (".jp2",), has_alpha=True, has_16_bits=True),
        FileFormat("PPM", (".pnm", ".pgm", ".ppm"), has_16_bits=True),
        FileFormat("BMP", (".bmp",)),
        FileFormat("GIF", (".gif",), has_alpha=True),
    )
}


@dataclass(frozen=True, kw_only=True)
class EncoderOptions:
    """How a copy may differ from its source.

    Attributes
    ----------
    format : str, optional
        A format name or suffix, such as "jpeg" or ".tif". By default that of the source.
    quality : int, optional
        From 1 to 100, for lossy formats. By default that of a JPEG source, else 92.
    metadata : {"no-gps", "none"}
        Keep the credits, captions, dates and exposure settings, or no EXIF and XMP at all.
    """

    format: str | None = None
    quality: int | None = None
    metadata: MetadataPolicy = "no-gps"

    def __post_init__(self) -> None:
        if self.format is not None:
            find_file_format(self.format)
        if self.quality is not None and self.quality not in range(1, 101):
            raise ParameterError(f"quality={self.quality!r} must be an integer from 1 to 100")
        if self.metadata not in METADATA_POLICIES:
            raise ParameterError(f"metadata={self.metadata!r} must be 'no-gps' or 'none'")

    def select_format(self, encoding: ImageEncoding) -> FileFormat:
        """Return the requested format, else that of the source."""
        if self.format is None:
            return FILE_FORMATS.get(encoding.format, FILE_FORMATS["PNG"])
        return find_file_format(self.format)


def find_file_format(name: str) -> FileFormat:
    """Return the format with the name or suffix `name`, or raise `ParameterError`."""
    word = str(name).lower().removeprefix(".")
    for file_format in FILE_FORMATS.values():
        if word == file_format.name.lower() or f".{word}" in file_format.suffixes:
            return file_format
    names = ", ".join(file_format.suffixes[0][1:] for file_format in FILE_FORMATS.values())
    raise ParameterError(f"format={name!r} must be one of {names}")


def encode_copy(samples: NDArray[Any], encoding: ImageEncoding, options: EncoderOptions) -> bytes:
    """Encode `samples` as their source was, as far as `options` and the format allow.

    Parameters
    ----------
    samples : ndarray of shape (height, width) or (height, width, n_channels)
        As in `FullDepthImage`.
    encoding : ImageEncoding
        That of the source.
    options : EncoderOptions

    Returns
    -------
    bytes
        The content of the image file.
    """
    file_format = options.select_format(encoding)
    if options.metadata == "none":
        encoding = encoding.strip_metadata()
    inherited_options = encoding.encoder_options if file_format.name == encoding.format else {}
    if file_format.name == "TIFF":
        return _encode_tiff(samples, encoding, inherited_options)
    samples = _convert_samples(samples, encoding, file_format)
    if file_format.name == "PNG":
        return _encode_png(samples, encoding)
    if samples.dtype == np.uint16:
        return _encode_with_opencv(samples, file_format.suffixes[0])
    settings = _select_pillow_settings(file_format, inherited_options, options.quality)
    return _encode_with_pillow(samples, file_format.name, encoding, settings)


def _convert_samples(
    samples: NDArray[Any], encoding: ImageEncoding, file_format: FileFormat
) -> NDArray[Any]:
    """Reduce the bit depth and composite the alpha channel only where the format requires it."""
    if has_alpha(samples) and not file_format.has_alpha:
        return convert_to_pixels(encoding.convert_to_8_bits(samples), grey=samples.shape[2] == 2)
    if samples.dtype == np.uint16 and file_format.has_16_bits:
        return samples
    return encoding.convert_to_8_bits(samples)


def _select_pillow_settings(
    file_format: FileFormat, inherited_options: dict[str, Any], quality: int | None
) -> dict[str, Any]:
    settings = {"subsampling": 0} if file_format.name == "JPEG" else {}  # 4:4:4
    settings |= inherited_options
    if quality is None and "qtables" in settings:  # a quality would scale the tables
        return settings
    if quality is not None:
        settings = {key: settings[key] for key in settings.keys() - {"qtables", "lossless"}}
    return settings | {"quality": quality or JPEG_QUALITY}


def _encode_with_pillow(
    samples: NDArray[Any], format_name: str, encoding: ImageEncoding, settings: dict[str, Any]
) -> bytes:
    metadata = {
        "icc_profile": encoding.icc_profile,
        "dpi": encoding.dpi,
        "exif": encoding.exif.encode_exif(),
        "xmp": encoding.xmp,
    }
    settings = settings | {key: value for key, value in metadata.items() if value}
    buffer = io.BytesIO()
    try:
        if format_name == "HEIF":
            _save_heif(Image.fromarray(samples), buffer, settings)
        else:
            Image.fromarray(samples).save(buffer, format_name, **settings)
    except (OSError, RuntimeError, ValueError) as error:  # such as a side over the format's limit
        raise InputError(
            f"cannot encode the image as {format_name} ({error}); choose the format png or tif"
        ) from error
    return buffer.getvalue()


def _save_heif(image: Image.Image, file: io.BytesIO, settings: dict[str, Any]) -> None:
    try:
        from pillow_heif import from_pillow  # registering it with Pillow would be process-wide
    except ImportError:
        raise UnavailableError(
            "the format heic requires visionsub's extra `heic` (pip install pillow-heif)"
        ) from None
    heif_file = from_pillow(image)
    heif_file.info.update(settings)
    heif_file.save(file, quality=settings["quality"], enc_params={"preset": HEVC_PRESET})


def _encode_with_opencv(samples: NDArray[Any], suffix: str) -> bytes:
    """Pillow cannot encode 16-bit color."""
    if samples.ndim == 3:
        samples = samples[..., {2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[samples.shape[2]]]
    is_encoded, data = cv2.imencode(suffix, samples)
    if not is_encoded:
        raise InputError(f"cannot encode the image as {suffix}; choose the format tif")
    return data.tobytes()


def _encode_png(samples: NDArray[Any], encoding: ImageEncoding) -> bytes:
    chunks = PngImagePlugin.PngInfo()
    for chunk_type, data in encoding.png_color_chunks.items():
        chunks.add(chunk_type, data)
    for key, text in encoding.png_text.items():
        chunks.add_text(key, text)
    if encoding.xmp:
        chunks.add_itxt("XML:com.adobe.xmp", encoding.xmp.decode())
    settings = {"pnginfo": chunks, "compress_level": PNG_COMPRESSION_LEVEL}
    if samples.dtype == np.uint8 or samples.ndim == 2:
        return _encode_with_pillow(samples, "PNG", encoding, settings)
    # Pillow writes the metadata chunks of a one-pixel image, and OpenCV the pixel data.
    template = _encode_with_pillow(np.zeros((1, 1), np.uint8), "PNG", encoding, settings)
    metadata_end = template.rindex(b"IDAT") - 4  # a chunk's length precedes its type
    image = _encode_with_opencv(samples, ".png")
    header, pixel_data = image[:PNG_HEADER_BYTES], image[PNG_HEADER_BYTES:]
    return header + template[PNG_HEADER_BYTES:metadata_end] + pixel_data


def _encode_tiff(samples: NDArray[Any], encoding: ImageEncoding, settings: dict[str, Any]) -> bytes:
    import tifffile

    channel_count = samples.shape[2] if samples.ndim == 3 else 1
    is_compressed = settings.get("compression", "zlib") is not None
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        samples,
        byteorder="<",
        bigtiff=False,
        photometric="rgb" if channel_count > 2 else "minisblack",
        planarconfig="contig",
        extrasamples=["unassalpha"] if has_alpha(samples) else None,
        compression="zlib" if is_compressed else None,
        compressionargs={"level": TIFF_DEFLATE_LEVEL} if is_compressed else None,
        predictor=is_compressed and samples.dtype.kind == "u",
        resolution=encoding.dpi,
        iccprofile=encoding.icc_profile,
        software=False,
        metadata=None,
        extratags=_make_tiff_tags(encoding),
    )
    if capture_tags := encoding.exif.children.get(Tag.ExifOffset):
        # tifffile writes no Exif IFD, so it is appended, and the placeholder becomes its pointer.
        buffer.seek(0)
        with tifffile.TiffFile(buffer) as tiff:
            entry_offset = tiff.pages.first.tags[TIFF_PLACEHOLDER_TAG].offset
        buffer.write(bytes(buffer.seek(0, io.SEEK_END) % 2))  # an IFD starts at an even offset
        directory_offset = buffer.tell()
        buffer.write(capture_tags.encode_directory(directory_offset))
        buffer.seek(entry_offset)
        buffer.write(struct.pack("<HHII", Tag.ExifOffset, LONG, 1, directory_offset))
    return buffer.getvalue()


def _make_tiff_tags(encoding: ImageEncoding) -> list[tuple[int, int, int | None, Any, bool]]:
    """Return tifffile's `extratags`: code, type, count, value, and whether to write it once."""
    tags: list[tuple[int, int, int | None, Any, bool]] = []
    for tag, (tag_type, value) in encoding.exif.entries.items():
        values = value if isinstance(value, tuple | bytes) else (value,)
        count = len(values)
        if tag_type == RATIONAL:
            fractions = (Fraction(float(number)).limit_denominator() for number in values)
            values = tuple(part for number in fractions for part in number.as_integer_ratio())
        if tag not in TIFF_RESOLUTION_TAGS and (tag_type != ASCII or isinstance(value, bytes)):
            tags.append((tag, tag_type, count, values, True))
    if encoding.xmp:
        tags.append((Tag.XMLPacket.value, BYTE, len(encoding.xmp), encoding.xmp, True))
    if encoding.exif.children:
        tags.append((TIFF_PLACEHOLDER_TAG, LONG, 1, 0, True))
    return tags
