"""A fitted face space, and its file format: an uncompressed `.npz` without pickled objects."""

import io
import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.components import PrincipalComponents
from visionsub.engine.subspace import Subspace
from visionsub.errors import InputError
from visionsub.media.image_ops import Size
from visionsub.media.inputs import read_header
from visionsub.media.outputs import write_atomically

FORMAT_VERSION = 1
MAX_ABS_VALUE = 1e12  # far above any variance of gray levels, and its square fits in float32


@dataclass(frozen=True, eq=False)
class FaceSpace:
    """Principal components of face images, with the training images' coordinates and names."""

    image_size: Size
    components: PrincipalComponents
    coordinates: FloatArray  # (n_images, n_components)
    names: list[str | int] | None

    def __post_init__(self) -> None:
        if self.names is None:
            return
        image_count = len(self.coordinates)
        if not (isinstance(self.names, list) and len(self.names) == image_count):
            raise InputError(f"names must have one name for each of the {image_count} images")
        if not all(isinstance(name, str | int) for name in self.names):
            raise InputError("names must contain only strings and integers")


def write_face_space(path: Path, space: FaceSpace) -> None:
    """Write `space` to a private file: it can reconstruct every training face."""
    subspace, shape = space.components.subspace, space.image_size[::-1]
    with write_atomically(path, private=True) as temporary_path, temporary_path.open("wb") as file:
        np.savez(
            file,
            version=FORMAT_VERSION,
            mean=subspace.offset.reshape(shape),
            eigenfaces=subspace.basis.T.reshape(-1, *shape),
            variances=np.append(space.components.variances, space.components.residual_variance),
            coordinates=space.coordinates,
            names=np.frombuffer(json.dumps(space.names).encode(), np.uint8),
        )


def read_face_space(path: Path) -> FaceSpace:
    """Read and validate a file from `write_face_space`, or raise `InputError`."""
    read_header(path, 1)
    try:
        with zipfile.ZipFile(path) as archive:
            if (version := _read_array(archive, "version", "i", 0).item()) == FORMAT_VERSION:
                return _parse_archive(archive)
    except Exception as error:  # zipfile and NumPy's header parser raise many exception types
        raise InputError(
            f"{path} is damaged or is not a saved face space; save it again with Eigenfaces.save"
        ) from error
    raise InputError(f"{path} has the unknown format version {version}; upgrade visionsub")


def _parse_archive(archive: zipfile.ZipFile) -> FaceSpace:
    mean = _read_array(archive, "mean", "f", 2)
    eigenfaces = _read_array(archive, "eigenfaces", "f", 3)
    variances = _read_array(archive, "variances", "f", 1)
    coordinates = _read_array(archive, "coordinates", "f", 2)
    rank = len(eigenfaces)
    if (eigenfaces.shape[1:], len(variances), coordinates.shape[1]) != (mean.shape, rank + 1, rank):
        raise ValueError("the array shapes are inconsistent")
    if variances.min() < 0 or rank > mean.size:
        raise ValueError(f"a variance is negative, or rank={rank} exceeds the pixel count")
    subspace = Subspace(eigenfaces.reshape(rank, -1).T, mean.ravel())
    components = PrincipalComponents(subspace, variances[:-1], float(variances[-1]))
    names = json.loads(_read_array(archive, "names", "u", 1).tobytes())
    return FaceSpace((mean.shape[1], mean.shape[0]), components, coordinates, names)


def _read_array(archive: zipfile.ZipFile, name: str, dtype_kind: str, ndim: int) -> NDArray[Any]:
    """Unlike `np.load`, this never allocates more than the size of the file."""
    member = archive.getinfo(f"{name}.npy")
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    content = io.BytesIO(archive.read(member))
    npy.read_magic(content)
    shape, is_fortran_order, dtype = npy.read_array_header_1_0(content)
    values = np.frombuffer(content.getbuffer()[content.tell() :], dtype)
    if (dtype.kind, len(shape), values.size) != (dtype_kind, ndim, math.prod(shape)):
        raise ValueError(f"{name} has the invalid dtype {dtype} or shape {shape}")
    if not float(np.abs(values).max()) < MAX_ABS_VALUE:
        raise ValueError(f"{name} has values beyond ±{MAX_ABS_VALUE:g}")
    return values.reshape(shape, order="F" if is_fortran_order else "C")
