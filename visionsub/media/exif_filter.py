"""Reduction of EXIF to the tags that stay true after a geometric edit, by an allow-list.

The list omits the position, the thumbnail, maker notes, serial numbers, and whatever describes the
frame: orientation, dimensions, subject area, focal plane resolution and equivalent focal length.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import ASCII, BYTE, LONG, RATIONAL, SHORT, SIGNED_RATIONAL, UNDEFINED

Tag = ExifTags.Base

TIFF_HEADER = b"II*\0\x08\0\0\0"  # little-endian, with the first IFD at offset 8
EXIF_PREFIX = b"Exif\0\0"
ALLOWED_IMAGE_TAGS = {
    ASCII: "Artist Copyright DateTime ImageDescription Make Model",
    BYTE: "XPAuthor XPKeywords XPSubject XPTitle",
    RATIONAL: "PrimaryChromaticities WhitePoint XResolution YResolution",
    SHORT: "Rating ResolutionUnit",
}
ALLOWED_CAPTURE_TAGS = {
    ASCII: "DateTimeDigitized DateTimeOriginal LensMake LensModel OffsetTime OffsetTimeDigitized "
    "OffsetTimeOriginal SubsecTime SubsecTimeDigitized SubsecTimeOriginal",
    RATIONAL: "ApertureValue ExposureTime FNumber FocalLength Gamma LensSpecification",
    SHORT: "ColorSpace ExposureMode ExposureProgram Flash ISOSpeedRatings MeteringMode "
    "WhiteBalance",
    SIGNED_RATIONAL: "ExposureBiasValue ShutterSpeedValue",
    UNDEFINED: "ExifVersion",
}
ALLOWED_INTEROP_TAGS = {ASCII: "InteropIndex"}  # a camera marks Adobe RGB here, without a profile


@dataclass(frozen=True)
class Ifd:
    """An image file directory: the TIFF type and the value of each tag, and the nested IFDs."""

    entries: dict[int, tuple[int, Any]] = field(default_factory=dict)
    children: dict[int, Ifd] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.entries or self.children)

    def encode_directory(self, offset: int) -> bytes:
        """Serialize the IFD and its children for the position `offset` of a little-endian TIFF."""
        directory = ImageFileDirectory_v2(TIFF_HEADER)
        pointers = dict.fromkeys(self.children, (LONG, 0))
        for tag, (tag_type, value) in (self.entries | pointers).items():
            directory.tagtype[tag] = tag_type
            directory[tag] = value
        children_offset, children = offset + len(directory.tobytes(offset)), b""
        for tag, child in self.children.items():
            directory[tag] = children_offset + len(children)
            children += child.encode_directory(directory[tag])
        return directory.tobytes(offset) + children

    def encode_exif(self) -> bytes:
        """Return the EXIF block with this as its first IFD; it is empty if there are no tags."""
        return EXIF_PREFIX + TIFF_HEADER + self.encode_directory(len(TIFF_HEADER)) if self else b""


def filter_exif(exif: Image.Exif) -> Ifd:
    """Return the allowed tags of `exif`. Corrupt entries are treated as absent."""
    children = {}
    with suppress(Exception):  # Pillow's EXIF parser raises many exception types on corrupt data
        tags = exif.get_ifd(ExifTags.IFD.Exif)
        if capture := _select_entries(tags, ALLOWED_CAPTURE_TAGS):
            children[ExifTags.IFD.Exif.value] = capture
            interop_tags = exif.get_ifd(ExifTags.IFD.Interop)
            if interop := _select_entries(interop_tags, ALLOWED_INTEROP_TAGS):
                capture.children[ExifTags.IFD.Interop.value] = interop
    return Ifd(_select_entries(exif, ALLOWED_IMAGE_TAGS).entries, children)


def _select_entries(tags: Image.Exif | dict[int, Any], allowed_tags: dict[int, str]) -> Ifd:
    entries = {}
    for tag_type, names in allowed_tags.items():
        for tag in (getattr(Tag, name).value for name in names.split()):
            with suppress(Exception):  # the tag is absent, or its value does not fit its type
                value = tags[tag]
                if isinstance(value, str):  # Pillow decodes Latin-1, but would encode ASCII
                    value = value.encode("latin-1")
                Ifd({tag: (tag_type, value)}).encode_directory(0)
                entries[tag] = (tag_type, value)
    return Ifd(entries)
