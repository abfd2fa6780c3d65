"""Detecting truncated video files, which FFmpeg reads to their end without an error."""

from pathlib import Path
from typing import BinaryIO

EBML_SIGNATURE = b"\x1a\x45\xdf\xa3"
MP4_MEDIA_BOX_TYPES = (b"mdat", b"moov", b"moof")
RIFF_UNKNOWN_SIZE = 0xFFFFFFFF


def is_truncated(path: Path) -> bool:
    """Return whether an MP4, QuickTime, Matroska, WebM or AVI file is shorter than it declares."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(8)
        if header.startswith(b"RIFF"):
            return file_size < int.from_bytes(header[4:], "little") < RIFF_UNKNOWN_SIZE
        if header.startswith(EBML_SIGNATURE):
            return file_size < _read_matroska_end_offset(file)
        is_mp4 = header[4:] in (b"ftyp", *MP4_MEDIA_BOX_TYPES)
        return is_mp4 and _has_truncated_mp4_box(file, file_size)


def _read_matroska_end_offset(file: BinaryIO) -> int:
    """Skip the header and the segment: each is a 4-byte ID, a variable-length size and data."""
    offset = 0
    for _ in range(2):
        file.seek(offset + 4)
        size_field = file.read(8).ljust(8, b"\xff")
        field_length = min(8, 9 - size_field[0].bit_length())  # encoded by the leading zero bits
        value_mask = 2 ** (7 * field_length) - 1
        size = int.from_bytes(size_field[:field_length]) & value_mask
        if size == value_mask:  # unknown size, as in a live recording
            return 0
        offset += 4 + field_length + size
    return offset


def _has_truncated_mp4_box(file: BinaryIO, file_size: int) -> bool:
    """Skip the top-level boxes: each is a size (1 if a 64-bit size follows), a type and data."""
    offset, box_type = 0, b""
    while offset < file_size:
        file.seek(offset)
        header = file.read(16)
        size, box_type = int.from_bytes(header[:4]), header[4:8]
        size = int.from_bytes(header[8:]) if size == 1 else size
        if size < 8:  # the box extends to the end of the file
            return False
        offset += size
    return offset > file_size and box_type in MP4_MEDIA_BOX_TYPES  # phones append non-box data
