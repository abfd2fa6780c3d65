"""The gallery of enrolled people."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import platformdirs

from visionsub.arrays import ImageArray
from visionsub.errors import GalleryError, InputError, ParameterError
from visionsub.faces.calibration import Calibration
from visionsub.faces.descriptor_sums import DescriptorSumCache
from visionsub.faces.enrollment import (
    EnrollmentCandidate,
    EnrollmentOutcome,
    EnrollmentReport,
    EnrollmentResult,
    FaceSample,
    extract_candidates,
    reject_wrong_faces,
    select_samples,
)
from visionsub.faces.enrollment_checks import EnrolledPeople
from visionsub.faces.events.matching import find_matching_visits
from visionsub.faces.events.store import EventStore
from visionsub.faces.gallery_blobs import decode_crop, decode_vector, encode_crop, encode_descriptor
from visionsub.faces.gallery_schema import make_corruption_error, move_photos
from visionsub.faces.gallery_store import MEMORY_PATH, GalleryStore
from visionsub.faces.image_sources import ImageSources
from visionsub.faces.index_store import erase_indexes
from visionsub.faces.models.builtin import BUILTIN_MODEL, check_model
from visionsub.faces.models.protocol import FaceModel
from visionsub.faces.names import check_name, make_name_key
from visionsub.faces.recognition import DEFAULT_STRANGER_RATE, GallerySnapshot, Identity
from visionsub.media.photo import ImageSource


@dataclass(frozen=True)
class Person:
    """An enrolled person.

    Attributes
    ----------
    name : str
        As given at enrollment, without surrounding whitespace.
    photo_count : int
        Number of stored face crops.
    """

    name: str
    photo_count: int

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record of `faces list`."""
        return {"name": self.name, "photos": self.photo_count}


@dataclass(frozen=True, eq=False)
class EnrolledPhoto:
    """A face that a gallery stores.

    Attributes
    ----------
    id : int
        Unique in its gallery. It survives renaming and merging, and is never reused.
    name : str
        The person.
    source : str or None
        The file name of the image. None for a camera, an array, or a gallery of format 1.
    is_aligned : bool
        False if it was enrolled as a pre-cropped face.
    crop : ndarray of shape (128, 128), uint8
        The grayscale face.
    """

    id: int
    name: str
    source: str | None
    is_aligned: bool
    crop: ImageArray = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return `id`, `name`, `source` and `cropped` as JSON values."""
        cropped = not self.is_aligned
        return {"id": self.id, "name": self.name, "source": self.source, "cropped": cropped}


class Gallery:
    """An SQLite database of people and their face crops.

    Each call is on disk when it returns, and any number of threads and processes may share the
    file. The first enrollment creates it.

    Parameters
    ----------
    path : path or ":memory:", optional
        The gallery file. Defaults to the one that the commands use, in the user's data directory.
        ":memory:" gives a gallery that writes no file and lasts as long as this object.
    model : FaceModel
        The model that detects and describes faces. The gallery keeps each model's descriptors
        side by side, and computes missing ones from the crops.

    Attributes
    ----------
    events : EventStore
        The visits recorded with this gallery. They follow `rename`, `merge` and `forget`.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, model: FaceModel = BUILTIN_MODEL
    ) -> None:
        if path is None:
            path = platformdirs.user_data_path("visionsub") / "gallery.sqlite"
        if not isinstance(path, str | os.PathLike):
            raise ParameterError(f"path={path!r} must be a file path, {MEMORY_PATH!r} or None")
        check_model(model)
        self.path, self.model = Path(path), model
        is_in_memory = os.fspath(path) == MEMORY_PATH
        self._store = GalleryStore(self.path, is_in_memory=is_in_memory)
        self.events = EventStore(None if is_in_memory else Path(f"{os.path.realpath(path)}.events"))
        self._sums = DescriptorSumCache(model, self.path)
        with self._store.open_transaction():  # rejects a foreign file, and migrates an old one
            pass

    def __repr__(self) -> str:
        return f"Gallery({str(self.path)!r})"

    def enroll(
        self, name: str, photos: ImageSources, *, cropped: bool = False, force: bool = False
    ) -> EnrollmentReport:
        """Add a person's face from each image, in one transaction.

        Parameters
        ----------
        name : str
            Any text that is not blank. An existing person gains the images.
        photos : image, directory, or iterable of them
            An image is a path, array, Photo, bytes or file object. A directory is searched
            recursively.
        cropped : bool
            Treat each image as one pre-cropped face, and skip detection.
        force : bool
            Also add a face that plainly is not this person, or that is another enrolled person.

        Returns
        -------
        EnrollmentReport
            The number of images `added`, and those `skipped`, each with its reason.
        """
        candidates = extract_candidates(photos, cropped, self.model)
        return self.enroll_candidates(name, candidates, force=force)

    def enroll_candidates(
        self, name: str, candidates: Iterable[EnrollmentCandidate], *, force: bool = False
    ) -> EnrollmentReport:
        """Like `enroll`, for faces that were already extracted with this gallery's model."""
        [report] = self.enroll_people([(name, candidates)], force=force)
        return report

    def enroll_people(
        self, people: Iterable[tuple[str, Iterable[EnrollmentCandidate]]], *, force: bool = False
    ) -> Iterator[EnrollmentReport]:
        """Yield `enroll_candidates` of each name and its candidates, reading the gallery once."""
        enrolled = EnrolledPeople(self.roster())
        for name, candidates in people:
            person, digests = enrolled.get_person(name), self._read_digests(name)
            total = None if person is None else person.descriptor_sum
            samples, results = select_samples(
                check_name(name), candidates, total, digests, self.model.thresholds
            )
            yield self._store_results(check_name(name), samples, results, enrolled, force)

    def enroll_samples(
        self, name: str, samples: Sequence[FaceSample], source: str, *, force: bool = False
    ) -> EnrollmentReport:
        """Like `enroll`, for the samples that an `EnrollmentSession` took from `source`."""
        name, digests = check_name(name), self._read_digests(name)
        new_samples = {
            i: sample for i, sample in enumerate(samples) if sample.digest not in digests
        }
        added, duplicate = EnrollmentOutcome.ADDED, EnrollmentOutcome.DUPLICATE
        results = [
            EnrollmentResult(name, source, added if index in new_samples else duplicate)
            for index in range(len(samples))
        ]
        enrolled = EnrolledPeople(self.roster())
        return self._store_results(name, new_samples, results, enrolled, force)

    def add_samples(self, name: str, samples: Sequence[FaceSample]) -> int:
        """Store `samples` unchecked, in one transaction, and return the number that were new."""
        name, key, added_count = check_name(name), make_name_key(name), 0
        if not samples:
            return 0
        with self._store.open_transaction(write=True) as database:
            total = self._sums.load_sum(database, key)
            database.execute("INSERT OR IGNORE INTO people VALUES (?, ?)", [key, name])
            for sample in samples:
                if _insert_photo(database, key, sample):
                    total = sample.descriptor + (0 if total is None else total)
                    added_count += 1
            if added_count:
                self._sums.invalidate_sums(database, key)
                self._sums.save_sum(database, key, total)
        return added_count

    def identify(
        self,
        photo: ImageSource,
        *,
        stranger_rate: float = DEFAULT_STRANGER_RATE,
        cropped: bool = False,
        min_size: float | None = None,
    ) -> list[Identity]:
        """Identify the faces in one image: `roster(stranger_rate).identify(photo, ...)`.

        Each call reads the gallery. For many images, call `roster` once.
        """
        return self.roster(stranger_rate).identify(photo, cropped=cropped, min_size=min_size)

    def roster(self, stranger_rate: float = DEFAULT_STRANGER_RATE) -> GallerySnapshot:
        """Read the current people, for identification and tracking.

        Parameters
        ----------
        stranger_rate : float
            Target fraction of faces of unenrolled people that get a name.

        Returns
        -------
        GallerySnapshot
            Unaffected by later changes to the gallery.
        """
        with suppress(GalleryError):  # a read-only gallery recomputes them on every call
            self._store_missing_sums()
        with self._store.open_transaction() as database:
            people = self._read_people(database)
            sums = [self._sums.load_sum(database, make_name_key(p.name)) for p in people]
        return GallerySnapshot(
            tuple(person.name for person in people),
            np.array(sums, np.float32).reshape(-1, self.model.descriptor_size),
            tuple(person.photo_count for person in people),
            stranger_rate,
            self.model,
        )

    def get_revision(self) -> int | None:
        """Return a cheap value that changes with every write; None if the file does not exist."""
        return self._store.get_revision()

    def list_people(self) -> list[Person]:
        """Return all enrolled people, sorted by name."""
        with self._store.open_transaction() as database:
            return self._read_people(database)

    def get_person(self, name: str) -> Person:
        """Return the person called `name`, or raise `InputError`."""
        with self._store.open_transaction() as database:
            key = self._find_key(database, name)
            return next(p for p in self._read_people(database) if make_name_key(p.name) == key)

    def list_photos(self, name: str) -> list[EnrolledPhoto]:
        """Return the photos of the person called `name`, oldest first."""
        with self._store.open_transaction() as database:
            return self._read_photos(database, "key", self._find_key(database, name))

    def get_photo(self, photo_id: int) -> EnrolledPhoto:
        """Return the photo with the id `photo_id`, or raise `InputError`."""
        with self._store.open_transaction() as database:
            if not (photos := self._read_photos(database, "id", int(photo_id))):
                raise InputError(f"no photo has the id {photo_id!r} in {self.path}")
        return photos[0]

    def list_digests(self) -> list[tuple[int, str, bytes]]:
        """Return the id, the person's name and the image digest of every photo, oldest first."""
        query = "SELECT id, name, digest FROM photos JOIN people ON person = key ORDER BY id"
        with self._store.open_transaction() as database:
            return database.execute(query).fetchall()

    def rename(self, old: str, new: str) -> None:
        """Change a name. An existing `new` is an `InputError`, since merging is irreversible."""
        self.get_person(old)
        with self._store.open_transaction(write=True) as database:
            parameters = make_name_key(new), check_name(new), self._find_key(database, old)
            statement = "UPDATE OR IGNORE people SET key = ?, name = ? WHERE key = ?"
            if not database.execute(statement, parameters).rowcount:
                raise InputError(f"{new!r} is enrolled already; choose another name")
        self.events.rename_person(old, new)

    def merge(self, source: str, target: str) -> Person:
        """Move the photos of `source` to `target`, delete `source`, and return `target`.

        The photos keep their ids. Of a photo that both people have, the target's copy is kept.
        """
        if self.get_person(source) == self.get_person(target):
            raise InputError(f"source and target are both {target!r}; give two different people")
        with self._store.open_transaction(write=True) as database:
            keys = self._find_key(database, source), self._find_key(database, target)
            move_photos(database, *keys)
        self.events.rename_person(source, self.get_person(target).name)
        self._store.vacuum_database()
        return self.get_person(target)

    def find_visit_ids(self, name: str) -> list[str]:
        """Return the visits that `forget` erases: the person's, and unnamed ones of their face."""
        name = self.get_person(name).name
        named_ids = [visit.id for visit in self.events.list_visits(name=name)]
        return named_ids + find_matching_visits(self.events, name, self.roster)

    def forget(self, name: str) -> None:
        """Delete a person and their visits, leaving no trace, and erase the face index.

        The snapshots and clips of `events.list_companions` show the person, so they are erased too.
        """
        for visit_id in find_matching_visits(self.events, self.get_person(name).name, self.roster):
            self.events.set_name(visit_id, name)
        self.events.forget_person(name)  # first, so that an interrupted call can be repeated
        with self._store.open_transaction(write=True) as database:
            database.execute("DELETE FROM people WHERE key = ?", [make_name_key(name)])
        self.events.forget_person(name)  # those that a running recorder has added meanwhile
        self._store.vacuum_database()
        self._erase_indexes()

    def forget_photo(self, name: str, photo_id: int) -> None:
        """Delete one photo of a person, leaving no trace; see `delete_photos` for the last one."""
        name = self.get_person(name).name
        digests = {row_id: digest for row_id, owner, digest in self.list_digests() if owner == name}
        if photo_id not in list(digests):
            raise InputError(f"{name!r} has no photo with the id {photo_id!r} in {self.path}")
        self.delete_photos([photo_id])
        self._erase_indexes(digests[photo_id].hex() if len(digests) > 1 else "")

    def move_photos(self, photo_ids: Collection[int], name: str) -> None:
        """Give photos to the new or enrolled person `name`, under new ids; see `delete_photos`."""
        key = make_name_key(name)
        photos = [p for p in map(self.get_photo, photo_ids) if make_name_key(p.name) != key]
        digests = {photo_id: digest for photo_id, _, digest in self.list_digests()}
        samples = []
        for photo in photos:
            [descriptor] = self.model.compute_descriptors([photo.crop], is_aligned=photo.is_aligned)
            samples.append(
                FaceSample(
                    photo.crop, descriptor, digests[photo.id], photo.is_aligned, photo.source
                )
            )
        self.add_samples(name, samples)
        self.delete_photos([photo.id for photo in photos])

    def delete_photos(self, photo_ids: Collection[int]) -> None:
        """Delete photos of any people, and the people left without one.

        The visits of those people are kept, without their name. So is the face index.
        """
        if not photo_ids:
            return
        with self._store.open_transaction(write=True) as database:
            for photo_id in photo_ids:
                statement = "DELETE FROM photos WHERE id = ? RETURNING person"
                for (key,) in database.execute(statement, [int(photo_id)]).fetchall():
                    self._sums.invalidate_sums(database, key)
            deleted_people = database.execute(
                "DELETE FROM people WHERE key NOT IN (SELECT person FROM photos) RETURNING name"
            ).fetchall()
        for (name,) in deleted_people:
            self.events.clear_name(name)
        self._store.vacuum_database()

    def _erase_indexes(self, digest: str = "") -> None:
        if str(self.path) != MEMORY_PATH:
            erase_indexes(digest)

    def load_calibration(self, network_digest: str) -> Calibration | None:
        """Return the stored calibration of the recognizer with this SHA-256, if there is one."""
        with self._store.open_transaction() as database:
            query = "SELECT statistics FROM calibrations WHERE network = ?"
            for (blob,) in database.execute(query, [network_digest]):
                if (vector := decode_vector(blob)) is None:
                    raise make_corruption_error(self.path)
                return Calibration.from_vector(vector)
        return None

    def save_calibration(self, network_digest: str, calibration: Calibration) -> None:
        """Replace a recognizer's calibration, and delete the descriptors of the previous one."""
        row = network_digest, encode_descriptor(calibration.to_vector())
        with self._store.open_transaction(write=True) as database:
            database.execute("INSERT OR REPLACE INTO calibrations VALUES (?, ?)", row)
            database.execute("DELETE FROM descriptor_sums WHERE model GLOB ? || ':*'", row[:1])

    def _store_results(
        self,
        name: str,
        samples: Mapping[int, FaceSample],
        results: Sequence[EnrollmentResult],
        enrolled: EnrolledPeople,
        force: bool,
    ) -> EnrollmentReport:
        """Store the `samples` that pass the checks, and record them in `enrolled`."""
        if not force:
            results = reject_wrong_faces(samples, results, enrolled, self.model, self._find_owner)
        accepted = [samples[index] for index in sorted(samples) if results[index].is_added]
        self.add_samples(name, accepted)
        for sample in accepted:
            enrolled.add_descriptor(name, sample.descriptor)
        return EnrollmentReport(name, tuple(results))

    def _find_owner(self, sample: FaceSample) -> str | None:
        """Return who has this face of this image. Its other faces may belong to other people."""
        with self._store.open_transaction() as database:
            query = "SELECT name, crop FROM photos JOIN people ON person = key WHERE digest = ?"
            rows = database.execute(query, [sample.digest]).fetchall()
        for name, blob in rows:
            if (crop := decode_crop(blob)) is not None:
                [descriptor] = self.model.compute_descriptors([crop], is_aligned=sample.is_aligned)
                if descriptor @ sample.descriptor >= self.model.thresholds.near_copy_similarity:
                    return str(name)
        return None

    def _read_digests(self, name: str) -> set[bytes]:
        with self._store.open_transaction() as database:
            query = "SELECT digest FROM photos WHERE person = ?"
            return {digest for (digest,) in database.execute(query, [make_name_key(name)])}

    def _read_photos(
        self, database: sqlite3.Connection, column: Literal["key", "id"], value: str | int
    ) -> list[EnrolledPhoto]:
        photos = []
        for photo_id, name, source, is_aligned, blob in database.execute(
            "SELECT id, name, source, is_aligned, crop FROM photos JOIN people ON person = key "
            f"WHERE {column} = ? ORDER BY id",
            [value],
        ):
            if (crop := decode_crop(blob)) is None:
                raise make_corruption_error(self.path)
            photos.append(EnrolledPhoto(photo_id, name, source, bool(is_aligned), crop))
        return photos

    def _read_people(self, database: sqlite3.Connection) -> list[Person]:
        rows = database.execute(
            "SELECT key, name, (SELECT count(*) FROM photos WHERE person = key) FROM people"
        ).fetchall()
        for key, name, photo_count in rows:
            is_valid_name = isinstance(name, str) and name.strip() and key == make_name_key(name)
            if not (is_valid_name and photo_count):
                raise make_corruption_error(self.path)
        people = (Person(name, photo_count) for _, name, photo_count in rows)
        return sorted(people, key=lambda person: (person.name.casefold(), person.name))

    def _find_key(self, database: sqlite3.Connection, name: str) -> str:
        key = make_name_key(name)
        if not database.execute("SELECT 1 FROM people WHERE key = ?", [key]).fetchone():
            raise InputError(
                f"nobody called {name!r} is in {self.path}; see `visionsub faces list`"
            )
        return key

    def _store_missing_sums(self) -> None:
        """Fill this model's cache, with one short transaction for each person."""
        with self._store.open_transaction() as database:
            keys = self._sums.list_missing_keys(database)
        for key in keys:
            with self._store.open_transaction(write=True) as database:
                self._sums.save_sum(database, key, self._sums.load_sum(database, key))


def _insert_photo(database: sqlite3.Connection, key: str, sample: FaceSample) -> bool:
    """Insert `sample` unless the person has its image already; return whether it was new."""
    query = "SELECT 1 FROM photos WHERE person = ? AND digest = ?"
    if database.execute(query, [key, sample.digest]).fetchone():
        return False
    # SQLite rejects the surrogates that stand for the undecodable bytes of a file name.
    source = sample.source and sample.source.encode(errors="replace").decode()
    database.execute(
        "INSERT INTO photos (person, digest, source, is_aligned, crop) VALUES (?, ?, ?, ?, ?)",
        [key, sample.digest, source, sample.is_aligned, encode_crop(sample.crop)],
    )
    return True
