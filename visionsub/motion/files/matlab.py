"""A reader of the real numeric arrays in Level 5 MAT-files, as used by Hopkins 155.

SciPy's reader is not used, because one corrupt byte can make it crash the process.
"""

import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.errors import InputError

HEADER_BYTES = 128
BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}  # by the header's version and endian fields
MI_MATRIX, MI_COMPRESSED = 14, 15  # data element types
DTYPES = {1: "b", 2: "B", 3: "h", 4: "H", 5: "i", 6: "I", 7: "f", 9: "d", 12: "q", 13: "Q"}
NUMERIC_CLASSES = range(6, 16)
CLASS_AND_COMPLEX_MASK = 0x8FF  # of the array flags
MAX_BYTES = 250_000_000  # of all variables, decompressed: ten million observations
TOO_LARGE_MESSAGE = f"it holds over {MAX_BYTES // 10**6} MB; save only the tracks in it"


def read_mat_tracks(path: Path) -> FloatArray:
    """Return (n_tracks, n_frames, 2) from the homogeneous (3, n_tracks, n_frames) `y`, else `x`."""
    arrays = read_mat_arrays(path)
    for points in (arrays[name] for name in "yx" if name in arrays):
        if points.ndim == 3 and len(points) in (2, 3) and points.size:
            with np.errstate(all="ignore"):
                xy = points[:2] / (points[2].astype(float) if len(points) == 3 else 1.0)
            return np.asarray(xy.transpose(1, 2, 0))
    raise InputError("it has no array y or x of shape (3, n_tracks, n_frames); add one")


def read_mat_arrays(path: Path) -> dict[str, FloatArray]:
    """Return the file's real numeric arrays by name, in their stored types."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(TOO_LARGE_MESSAGE)
    data = memoryview(path.read_bytes())
    byte_order = BYTE_ORDERS.get(bytes(data[HEADER_BYTES - 4 : HEADER_BYTES]))
    if byte_order is None:
        raise InputError("it is not a MATLAB file of version 5 to 7; save it with -v7")
    try:
        return dict(_parse_real_arrays(data[HEADER_BYTES:], byte_order))
    except InputError:
        raise
    except (KeyError, ValueError, struct.error, zlib.error) as error:
        raise InputError("it is truncated or corrupt; copy it again") from error


def _parse_real_arrays(data: memoryview, byte_order: str) -> Iterator[tuple[str, FloatArray]]:
    for matrix in _parse_matrices(data, byte_order):
        elements = _parse_elements(matrix, byte_order)
        (_, flags), (_, dimensions), (_, name) = islice(elements, 3)
        array_class = struct.unpack_from(f"{byte_order}I", flags)[0] & CLASS_AND_COMPLEX_MASK
        if array_class in NUMERIC_CLASSES:
            [(data_type, payload)] = elements
            values = np.frombuffer(payload, byte_order + DTYPES[data_type])
            shape = np.frombuffer(dimensions, f"{byte_order}u4").tolist()
            yield bytes(name).decode(errors="replace"), values.reshape(shape, order="F")


def _parse_matrices(data: memoryview, byte_order: str) -> Iterator[memoryview]:
    remaining_bytes = MAX_BYTES
    for data_type, payload in _parse_elements(data, byte_order):
        if data_type == MI_COMPRESSED:
            payload = memoryview(zlib.decompressobj().decompress(payload, remaining_bytes))
        if (remaining_bytes := remaining_bytes - len(payload)) <= 0:
            raise InputError(TOO_LARGE_MESSAGE)
        if data_type == MI_COMPRESSED:
            [(data_type, payload)] = islice(_parse_elements(payload, byte_order), 1)
        if data_type == MI_MATRIX:
            yield payload


def _parse_elements(data: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield each data element's type and payload. Uncompressed elements are padded to 8 bytes."""
    while data:
        data_type, size = struct.unpack_from(f"{byte_order}II", data)
        if data_type >> 16:  # the small data element format: the size is in the upper half
            yield data_type & 0xFFFF, data[4 : 4 + (data_type >> 16)]
            data = data[8:]
        elif 8 + size > len(data):
            raise ValueError(f"an element of {size} bytes extends past the end of the data")
        else:
            yield data_type, data[8 : 8 + size]
            data = data[8 + size + (0 if data_type == MI_COMPRESSED else -size % 8) :]
