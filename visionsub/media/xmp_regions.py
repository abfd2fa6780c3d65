"""Face regions in XMP sidecars, in the schema of the Metadata Working Group (MWG)."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.dom.minidom import Element
from xml.parsers.expat import ExpatError

from visionsub.errors import InputError, OutputError
from visionsub.media.image_ops import Size
from visionsub.media.inputs import make_read_error
from visionsub.media.outputs import write_atomically
from visionsub.media.stored_geometry import read_stored_geometry
from visionsub.media.xmp_document import XmpDocument, find_children, find_field, get_field_text

MAX_SIDECAR_BYTES = 16 * 2**20  # an edit history with masks has a few megabytes
MIN_SAME_FACE_OVERLAP = 0.5  # of the smaller area, since programs frame a face differently
INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A sidecar that visionsub created ends in its own digest, which any edit invalidates.
CHECKSUM_COMMENT = b"\n<!-- visionsub %s -->\n"


@dataclass(frozen=True)
class FaceRegion:
    """A rectangle by its center and size, as fractions of the image's width and height."""

    x: float
    y: float
    width: float
    height: float
    name: str | None = None

    @classmethod
    def from_corners(cls, xyxy: tuple[int, int, int, int], size: Size, name: str | None) -> Self:
        """Create a region from pixel corners in an image of `size`."""
        x1, y1, x2, y2 = (value / side for value, side in zip(xyxy, 2 * size, strict=True))
        return cls((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, name)

    def to_stored(self, orientation: int) -> FaceRegion:
        """Map a region of the upright image to the image as stored with this EXIF orientation."""
        x = 1 - self.x if orientation in (2, 3, 6, 7) else self.x
        y = 1 - self.y if orientation in (3, 4, 7, 8) else self.y
        if orientation >= 5:
            return FaceRegion(y, x, self.height, self.width, self.name)
        return FaceRegion(x, y, self.width, self.height, self.name)

    def compute_overlap(self, other: FaceRegion) -> float:
        """Return the area of the intersection as a fraction of the smaller area."""
        overlap_x = (self.width + other.width) / 2 - abs(self.x - other.x)
        overlap_y = (self.height + other.height) / 2 - abs(self.y - other.y)
        width = max(0, min(overlap_x, self.width, other.width))
        height = max(0, min(overlap_y, self.height, other.height))
        min_area = min(self.width * self.height, other.width * other.height)
        return width * height / min_area if min_area > 0 else 0


@dataclass(frozen=True)
class SidecarResult:
    """The path of a sidecar, and a warning for each face that it already names otherwise."""

    path: Path
    warnings: tuple[str, ...] = ()


def write_sidecar(photo_path: Path, regions: Sequence[FaceRegion]) -> SidecarResult | None:
    """Write upright `regions` beside the photo. See `faces.write_face_regions`."""
    path = Path(f"{photo_path}.xmp")
    existing = _read_sidecar(path) if regions or path.is_file() else b""
    is_replaceable = existing == _append_checksum(existing.rpartition(b"\n<!--")[0])
    if not regions and not is_replaceable:
        return None
    for name in filter(None, (region.name for region in regions)):
        if INVALID_XML_CHARACTER.search(name):
            raise InputError(f"XMP cannot hold the control character in {name!r}; change the name")
    size, orientation = read_stored_geometry(photo_path)
    stored = [region.to_stored(orientation) for region in regions]
    stored.sort(key=lambda region: region.name is None)  # digiKam expects named regions first
    is_merged = bool(existing) and not is_replaceable
    try:
        document = XmpDocument(existing if is_merged else None)
        conflicts = _merge_regions(document, stored, size)
        data = document.to_bytes() if is_merged else _append_checksum(document.to_bytes())
    except (ExpatError, LookupError, RecursionError, ValueError) as error:
        raise InputError(f"cannot merge faces into {path} ({error}); repair or move it") from error
    if data != existing and (document.is_modified or not is_merged):
        _replace_sidecar(path, data)
    return SidecarResult(path, tuple(f"{path} {conflict}" for conflict in conflicts))


def _read_sidecar(path: Path) -> bytes:
    if not os.path.lexists(path):
        return b""
    try:
        if not path.is_file() or path.stat().st_size > MAX_SIDECAR_BYTES:
            raise InputError(f"{path} is not a file of up to {MAX_SIDECAR_BYTES:,} bytes; move it")
        return path.read_bytes()
    except OSError as error:
        raise make_read_error(path, error) from error


def _replace_sidecar(path: Path, data: bytes) -> None:
    """Raise `InputError` on failure, since the photos in other directories may be writable."""
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only; change its permissions")
    try:
        with write_atomically(path, private=True) as temporary_path:
            temporary_path.write_bytes(data)
    except OutputError as error:
        raise InputError(str(error)) from error


def _append_checksum(data: bytes) -> bytes:
    return data + CHECKSUM_COMMENT % hashlib.sha256(data).hexdigest().encode()


def _merge_regions(document: XmpDocument, regions: Sequence[FaceRegion], size: Size) -> list[str]:
    """Add new regions and missing names, and describe the existing names that differ."""
    bag = _find_or_create_region_list(document, size)
    items = find_children(bag, "rdf:li")
    unmatched = {item: region for item in items if (region := _parse_face_region(item))}
    first_unnamed = next((item for item in items if not get_field_text(item, "mwg-rs:Name")), None)
    conflicts = []
    for region in regions:
        overlaps = {item: region.compute_overlap(other) for item, other in unmatched.items()}
        item = max(overlaps, key=overlaps.__getitem__, default=None)
        if item is None or overlaps[item] < MIN_SAME_FACE_OVERLAP:
            item = _append_region(document, bag, region)
            bag.insertBefore(item, first_unnamed if region.name else None)
        elif (name := unmatched.pop(item).name) is None and region.name:
            document.set_field(item, "mwg-rs:Name", region.name)
        elif region.name not in (None, name):
            conflicts.append(f"keeps the name {name!r} for a face identified as {region.name!r}")
    return conflicts


def _find_or_create_region_list(document: XmpDocument, size: Size) -> Element:
    regions = document.find_property("mwg-rs:Regions")
    if regions is None:
        regions = document.append_struct(document.append_description(), "mwg-rs:Regions")
        fields = {"stDim:w": str(size[0]), "stDim:h": str(size[1]), "stDim:unit": "pixel"}
        document.append_struct(regions, "mwg-rs:AppliedToDimensions", fields)
    region_list = find_field(regions, "mwg-rs:RegionList")
    if region_list is None:
        return document.append_element(document.set_field(regions, "mwg-rs:RegionList"), "rdf:Bag")
    arrays = find_children(region_list, "rdf:Bag") + find_children(region_list, "rdf:Seq")
    if not arrays:
        raise ValueError("its mwg-rs:RegionList is not an array")
    return arrays[0]


def _parse_face_region(item: Element) -> FaceRegion | None:
    """Return None for other types, such as pets and focus areas, and for points and circles."""
    area = find_field(item, "mwg-rs:Area")
    if area is None or get_field_text(item, "mwg-rs:Type") not in ("Face", ""):
        return None
    values = [get_field_text(area, f"stArea:{key}") for key in "xywh"]
    if not all(values):
        return None
    x, y, width, height = map(float, values)
    return FaceRegion(x, y, width, height, get_field_text(item, "mwg-rs:Name") or None)


def _append_region(document: XmpDocument, bag: Element, region: FaceRegion) -> Element:
    name_field = {"mwg-rs:Name": region.name} if region.name else {}
    item = document.append_struct(bag, "rdf:li", name_field | {"mwg-rs:Type": "Face"})
    values = region.x, region.y, region.width, region.height
    fields = {f"stArea:{key}": f"{value:.6f}" for key, value in zip("xywh", values, strict=True)}
    document.append_struct(item, "mwg-rs:Area", fields | {"stArea:unit": "normalized"})
    return item
