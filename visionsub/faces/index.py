"""The face index: a private cache of each photo's faces, descriptors and color crops."""

import json
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import numpy as np

from visionsub import __version__
from visionsub.arrays import FloatArray
from visionsub.errors import InputError
from visionsub.faces.color_crops import encode_color_crops
from visionsub.faces.detection import read_working_photo
from visionsub.faces.extraction import ExtractedFaces, compute_digest, extract_faces
from visionsub.faces.geometry import Face
from visionsub.faces.index_store import IndexStore, get_file_state, get_index_directory
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel

DESCRIPTOR_DTYPE = np.dtype("<f4")


@dataclass(frozen=True, eq=False)
class IndexedFace:
    """A face of an indexed photo.

    Attributes
    ----------
    path : Path
        The photo.
    face : Face
        The detection, with its `box`.
    id : str
        The hexadecimal digest of the crop's pixels, under which a gallery stores the crop. It
        survives reindexing and moving the photo. Copies of a photo share it.
    crop : bytes
        A color JPEG of at most 192 × 192 pixels.
    """

    path: Path
    face: Face
    id: str
    crop: bytes = field(repr=False)


@dataclass(frozen=True, eq=False)
class IndexedPhoto:
    """The faces of one photo, or the error that prevented reading it.

    Attributes
    ----------
    path : Path
        The photo.
    faces : sequence of IndexedFace
        By descending detection score.
    descriptors : ndarray of shape (n_faces, descriptor_size), float32
        Those of `extract_faces`.
    digest : bytes
        As in `ExtractedFaces`.
    error : str or None
        Why the photo is unreadable.
    """

    path: Path
    faces: Sequence[IndexedFace] = ()
    descriptors: FloatArray = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    digest: bytes = field(default=b"", repr=False)
    error: str | None = None

    def to_extracted_faces(self) -> ExtractedFaces:
        """Return the input of grouping and identification, which need no aligned crops."""
        return ExtractedFaces([item.face for item in self.faces], [], self.descriptors, self.digest)


type PhotoAnalyzer = Callable[[Sequence[Path]], Generator[IndexedPhoto]]
"""Yields `FaceIndex.analyze_photo` of each path in order, for example from worker processes."""


@dataclass(frozen=True, kw_only=True)
class FaceIndex:
    """A cache of the faces in photos, readable only by the user. It holds no names.

    `Gallery.forget` erases it, and each use deletes the entries of changed and deleted photos.

    Parameters
    ----------
    model, cropped, min_size
        As in `encode_faces`. Each combination has its own entries.
    name : str
        The stem of the file in the user's cache directory.
    """

    model: FaceModel = BUILTIN_MODEL
    cropped: bool = False
    min_size: float | None = None
    name: str = "photos"

    @property
    def path(self) -> Path:
        """The SQLite file."""
        return get_index_directory() / f"{self.name}.sqlite"

    def load_photos(
        self, paths: Sequence[Path], analyze_photos: PhotoAnalyzer | None = None
    ) -> Generator[IndexedPhoto]:
        """Yield each photo in order, and analyze and store those that are new or changed.

        Parameters
        ----------
        paths : sequence of Path
            The photos.
        analyze_photos : callable, optional
            Analyzes the new and changed photos. By default they are analyzed in this thread.

        Yields
        ------
        IndexedPhoto
            Already stored, so that closing the generator loses no finished work.
        """
        # An uncalibrated neural model has the built-in `model_id`, but another detector.
        model_key = type(self.model).__name__, self.model.model_id
        settings = json.dumps([__version__, *model_key, self.cropped, self.min_size])
        keys = [os.fsencode(os.path.realpath(path)) for path in paths]
        states = list(map(get_file_state, keys))  # before the photos are read
        with closing(IndexStore(self.path, settings)) as store:
            stored_keys = store.prune_entries()
            new_paths = [p for p, key in zip(paths, keys, strict=True) if key not in stored_keys]
            with closing((analyze_photos or self._analyze_photos)(new_paths)) as new_photos:
                for path, key, state in zip(paths, keys, states, strict=True):
                    if key in stored_keys and (entry := store.load_entry(key)):
                        yield _decode_entry(path, entry)
                        continue
                    photo = self.analyze_photo(path) if key in stored_keys else next(new_photos)
                    if photo.error is None:
                        digests = [photo.digest.hex(), *(face.id for face in photo.faces)]
                        store.save_entry(key, state, digests, _encode_entry(photo))
                    yield photo
                next(new_photos, None)  # lets workers shut down without being interrupted

    def analyze_photo(self, path: Path) -> IndexedPhoto:
        """Extract the faces of one photo and cut their crops, without using the cache."""
        try:
            extracted = extract_faces(
                path, cropped=self.cropped, min_size=self.min_size, model=self.model
            )
            crops = encode_color_crops(path, extracted.faces, cropped=self.cropped)
        except InputError as error:
            return IndexedPhoto(path, error=str(error))
        faces = [
            IndexedFace(path, face, self._compute_face_id(crop), crop)
            for face, crop in zip(extracted.faces, crops, strict=True)
        ]
        return IndexedPhoto(path, faces, extracted.descriptors, extracted.digest)

    def delete_file(self) -> None:
        """Delete the file, with the entries of all models."""
        with suppress(OSError):
            self.path.unlink()

    def _analyze_photos(self, paths: Sequence[Path]) -> Generator[IndexedPhoto]:
        yield from map(self.analyze_photo, paths)

    def _compute_face_id(self, crop: bytes) -> str:
        return compute_digest(read_working_photo(crop, None, self.model).pixels).hex()


def _encode_entry(photo: IndexedPhoto) -> bytes:
    """Encode a line of JSON, then the JPEG crops, then the descriptors."""
    records = [
        {
            "id": item.id,
            "box": [float(value) for value in item.face.box],
            "landmarks": item.face.landmarks.tolist(),
            "score": item.face.score,
            "image_size": item.face.image_size,
            "crop_bytes": len(item.crop),
        }
        for item in photo.faces
    ]
    header = json.dumps(
        {"faces": records, "shape": photo.descriptors.shape, "digest": photo.digest.hex()}
    ).encode()
    crops = (item.crop for item in photo.faces)
    return b"".join([header, b"\n", *crops, photo.descriptors.astype(DESCRIPTOR_DTYPE).tobytes()])


def _decode_entry(path: Path, entry: bytes) -> IndexedPhoto:
    stream = BytesIO(entry)
    header = json.loads(stream.readline())

    def decode_faces() -> Iterator[IndexedFace]:
        for record in header["faces"]:
            box, size = tuple(record["box"]), tuple(record["image_size"])
            face = Face(box, np.array(record["landmarks"]), record["score"], size)
            yield IndexedFace(path, face, record["id"], stream.read(record["crop_bytes"]))

    faces = list(decode_faces())
    descriptors = np.frombuffer(stream.read(), DESCRIPTOR_DTYPE).reshape(header["shape"])
    return IndexedPhoto(path, faces, descriptors, bytes.fromhex(header["digest"]))
