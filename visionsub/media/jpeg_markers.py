"""The JPEG markers that Pillow does not handle: a missing end (EOI), and an oversized frame."""

import io
import re
import struct
from typing import IO

from PIL import Image

EOI_MARKER = b"\xff\xd9"
START_OF_FRAME_CODES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
START_OF_SCAN = b"\xff\xda"
END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # any marker but stuffing and restarts
MAX_TRAILING_ZERO_COUNT = 8  # bytes; more are the unwritten end of an interrupted copy
FILLER = bytes(range(7, 255, 6))  # arbitrary scan data, without a marker
RESTART_MARKER = re.compile(rb"\xff[\xd0-\xd7]")  # numbered cyclically within a scan


def restore_end_marker(data: bytes) -> bytes | None:
    """Return the JPEG file `data` with an EOI marker after its scan, or None if it is truncated.

    libjpeg completes a truncated scan in gray, and Pillow hides its warning. So the scan is decoded
    with and without filler before the marker: the pixels agree only if no data is missing.
    """
    file = io.BytesIO(data)
    with Image.open(file, formats=["JPEG"]) as image:  # reads up to the first scan
        scan_offset, is_progressive = file.tell(), "progressive" in image.info
    if is_progressive and not any(data[-MAX_TRAILING_ZERO_COUNT:]):
        return None  # the zeros may replace whole scans
    if not is_progressive and (marker := END_OF_SCAN.search(data, scan_offset)):
        data = data[: marker.start()].rstrip(b"\xff")  # drops a trailer, such as a motion photo
    data = data[: len(data.rstrip(b"\0")) + MAX_TRAILING_ZERO_COUNT]
    if END_OF_SCAN.findall(data, scan_offset)[-1:] not in ([], [START_OF_SCAN]):
        return None  # it ends in the tables between two scans
    restart_count = len(RESTART_MARKER.findall(data, max(data.rfind(START_OF_SCAN), 0)))
    filler = FILLER + bytes([0xFF, 0xD0 + restart_count % 8]) + FILLER
    restored = data + EOI_MARKER
    is_complete = _decode_pixels(restored) == _decode_pixels(data + filler + EOI_MARKER)
    return restored if is_complete else None


def has_zero_filled_end(file: IO[bytes]) -> bool:
    """Return whether zeros replace the EOI marker of a JPEG `file` positioned at its first scan.

    An interrupted copy or download leaves them, and libjpeg decodes them without an error.
    """
    scan_offset = file.tell()
    file.seek(-MAX_TRAILING_ZERO_COUNT, io.SEEK_END)
    if any(file.read()):
        return False
    file.seek(scan_offset)
    return EOI_MARKER not in file.read()


def read_jpeg_size(data: bytes) -> tuple[int, int]:
    """Return the width and height in the frame header of the JPEG file `data`."""
    offset = 2
    while (code := data[offset + 1]) not in START_OF_FRAME_CODES:
        is_fill_byte = code == 0xFF or data[offset] != 0xFF
        offset += 1 if is_fill_byte else 2 + int.from_bytes(data[offset + 2 : offset + 4])
    height, width = struct.unpack_from(">HH", data, offset + 5)
    return width, height


def _decode_pixels(data: bytes) -> bytes:
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        return image.tobytes()
