"""The BLOB encodings of a gallery.

Each ends in a CRC-32, because SQLite does not detect corruption inside a value.
"""

import math
import zlib

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.alignment import CROP_SHAPE
from visionsub.media.image_ops import to_gray

DESCRIPTOR_DTYPE = np.dtype("<f4")
CRC_BYTE_COUNT = 4


def encode_crop(crop: ImageArray) -> bytes:
    """Encode a crop as gray bytes in row-major order."""
    return _append_crc32(to_gray(crop).tobytes())


def decode_crop(blob: object) -> ImageArray | None:
    """Return a crop, or None if `blob` is corrupt."""
    data = _verify_crc32(blob, math.prod(CROP_SHAPE))
    return None if data is None else np.frombuffer(data, np.uint8).reshape(CROP_SHAPE)


def encode_descriptor(descriptor: FloatArray) -> bytes:
    """Encode a vector as little-endian float32."""
    return _append_crc32(descriptor.astype(DESCRIPTOR_DTYPE).tobytes())


def decode_descriptor(blob: object, size: int) -> FloatArray | None:
    """Return a vector of `size` elements, or None if `blob` is corrupt."""
    data = _verify_crc32(blob, size * DESCRIPTOR_DTYPE.itemsize)
    return None if data is None else np.frombuffer(data, DESCRIPTOR_DTYPE)


def decode_vector(blob: object) -> FloatArray | None:
    """Like `decode_descriptor`, for a vector of any size."""
    byte_count = len(blob) - CRC_BYTE_COUNT if isinstance(blob, bytes) else 0
    return decode_descriptor(blob, byte_count // DESCRIPTOR_DTYPE.itemsize)


def _append_crc32(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(CRC_BYTE_COUNT, "little")


def _verify_crc32(blob: object, byte_count: int) -> bytes | None:
    if not isinstance(blob, bytes) or len(blob) != byte_count + CRC_BYTE_COUNT:
        return None
    return blob[:byte_count] if _append_crc32(blob[:byte_count]) == blob else None
