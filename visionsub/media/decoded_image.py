"""What the image decoders return, and the EXIF of the files that Pillow does not decode."""

from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from numpy.typing import NDArray
from PIL import Image

from visionsub.media.exif import Exif, read_exif
from visionsub.media.image_ops import Size

# Pillow supports more formats, but some of them (EPS) run external programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """The samples and metadata of an image, before its EXIF orientation is applied."""

    samples: NDArray[Any]
    size: Size  # as stored; `samples` may be downscaled
    exif: Exif
    icc_profile: bytes | None
    format: str | None  # Pillow's name, such as "JPEG"


def read_tiff_tags(file: IO[bytes]) -> Image.Exif:
    """Return the tags of the first page; they are read lazily, so `file` must stay open."""
    tags = Image.Exif()
    file.seek(0)
    tags.bigtiff = b"+" in file.read(4)
    file.seek(0)
    with suppress(Exception):  # Pillow's EXIF parser raises many exception types on corrupt data
        tags.load_from_fp(file)
    return tags


def read_tiff_exif(file: IO[bytes], size: Size) -> Exif:
    """Return the EXIF of a TIFF `file` whose pixels have `size`."""
    return read_exif(_ImageMetadata(read_tiff_tags(file), size))


def parse_exif(block: bytes, size: Size) -> Exif:
    """Return the EXIF in `block`, of an image whose pixels have `size`."""
    tags = Image.Exif()
    with suppress(Exception):
        tags.load(block)
    return read_exif(_ImageMetadata(tags, size))


class _ImageMetadata(Image.Image):
    """The size and EXIF tags of an image whose pixels Pillow does not decode."""

    def __init__(self, tags: Image.Exif, size: Size) -> None:
        super().__init__()
        self._tags, self._size = tags, size

    def getexif(self) -> Image.Exif:
        return self._tags
