"""The People page: the groups of an album, and the edits that the gallery stores."""

import threading
from base64 import b64encode
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path

from visionsub.errors import InputError
from visionsub.faces import Album, Gallery, IndexedFace, IndexedPhoto
from visionsub.faces.names import check_name, make_name_key
from visionsub.media.photo import encode_image
from visionsub_apps.batch.checkpoint import discard_checkpoints
from visionsub_apps.batch.indexing import analyze_on_workers
from visionsub_apps.batch.runner import WorkerOptions
from visionsub_apps.web.jobs import BackgroundJob, JobQueue, JobReport, JobStatus
from visionsub_apps.web.services.files import FileService

ENROLLED_PREFIX = "enrolled-"  # of the id of a gallery photo that is in none of the album's photos
NAMING_BATCH_SIZE = 50  # faces between two checks for cancellation
UNSCANNED = "the scan was cancelled"


@dataclass(frozen=True)
class FaceEntry:
    """A face, and the ids of its photos: none for a gallery photo, and several for copies."""

    id: str
    photos: list[str]


@dataclass(frozen=True)
class GroupEntry:
    """A person, or an unnamed group."""

    name: str | None
    faces: list[FaceEntry]


@dataclass(frozen=True)
class PeopleOverview:
    """Everything that the page shows."""

    groups: list[GroupEntry]
    removed: list[FaceEntry]
    photo_count: int
    unscanned_count: int
    errors: list[str]


class PeopleService:
    """An `Album` of the page's photos. It follows the changes that commands make to `gallery`."""

    def __init__(self, files: FileService, jobs: JobQueue, gallery: Gallery) -> None:
        self._files, self._jobs, self._gallery = files, jobs, gallery
        self._workspace = files.workspace
        self._album, self._lock = Album(self._workspace.root, gallery), threading.Lock()
        self._overview: PeopleOverview | None = None
        self._revision = gallery.get_revision()
        self._naming_jobs: dict[int, str] = {}  # the name key of each active job, by its id

    def get_overview(self) -> PeopleOverview:
        """Return the groups, which are computed again only after a change."""
        with self._lock:
            revision = self._gallery.get_revision()
            if self._overview is None or revision != self._revision:
                self._overview, self._revision = self._build_overview(), revision
            return self._overview

    def read_crops(self, face_ids: Iterable[str]) -> dict[str, str]:
        """Return the Base64 JPEG of each face that still exists, without waiting for an edit."""
        crops = {}
        for face_id in face_ids:
            with suppress(InputError):
                crops[face_id] = b64encode(self._read_crop(face_id)).decode()
        return crops

    def start_scan(self) -> JobStatus:
        """Queue loading the photos. Only the new and changed ones are analyzed."""
        return self._jobs.submit_job("photos", "people", "Finding faces", self._scan_photos)

    def start_naming(self, face_ids: Sequence[str], name: str) -> JobStatus:
        """Queue moving the faces to the new or enrolled person `name`."""
        function = partial(self._name_faces, face_ids, check_name(name))
        with self._lock:
            status = self._jobs.submit_job("edits", "people", "Naming faces", function)
            self._naming_jobs[status.id] = make_name_key(name)
        return status

    def start_xmp_export(self) -> JobStatus:
        """Queue writing a sidecar beside each photo that has a face."""
        return self._jobs.submit_job("photos", "people", "Exporting XMP", self._export_xmp)

    def remove_faces(self, face_ids: Sequence[str]) -> None:
        """Take faces out of their groups, and erase those that only the gallery has."""
        with self._edit_gallery():
            self._album.remove_faces(_select_album_ids(face_ids))
            for photo_id in _select_photo_ids(face_ids):
                self._gallery.forget_photo(self._gallery.get_photo(photo_id).name, photo_id)

    def rename_person(self, name: str, new_name: str) -> None:
        with self._edit_gallery():
            self._gallery.rename(name, new_name)

    def merge_people(self, source: str, target: str) -> None:
        with self._edit_gallery():
            self._gallery.merge(source, target)

    def forget_person(self, name: str) -> None:
        """Erase a person as `faces forget` does."""
        with self._edit_gallery():
            self._gallery.forget(name)

    @contextmanager
    def _edit_gallery(self) -> Iterator[None]:
        """Hold the lock, then erase what would keep or restore a name that the edit deleted."""
        with self._lock:
            self._overview, previous_keys = None, self._list_name_keys()
            try:
                yield
            finally:
                if deleted_keys := previous_keys - self._list_name_keys():
                    self._cancel_naming(deleted_keys)
                    discard_checkpoints(self._gallery.path)

    def _list_name_keys(self) -> set[str]:
        return {make_name_key(person.name) for person in self._gallery.list_people()}

    def _cancel_naming(self, name_keys: set[str]) -> None:
        active_ids = {job.id for job in self._jobs.list_statuses() if job.is_active}
        self._naming_jobs = {k: v for k, v in self._naming_jobs.items() if k in active_ids}
        for job_id, name_key in self._naming_jobs.items():
            if name_key in name_keys:
                self._jobs.cancel_job(job_id)

    def _read_crop(self, face_id: str) -> bytes:
        if not face_id.startswith(ENROLLED_PREFIX):
            return self._album.get_face(face_id).crop
        [photo_id] = _select_photo_ids([face_id])
        return encode_image(self._gallery.get_photo(photo_id).crop, ".jpg")

    def _scan_photos(self, job: BackgroundJob) -> JobReport:
        def analyze_photos(paths: Sequence[Path]) -> Generator[IndexedPhoto]:
            """Skip the rest after a cancellation, so that all indexed photos are still loaded."""
            photos = analyze_on_workers(self._album.index, WorkerOptions(), paths)
            yield from job.track_items(photos, len(paths))
            yield from (IndexedPhoto(p, error=UNSCANNED) for p in paths[job.status.completed :])

        warnings: list[str] = []
        paths = self._files.find_inputs("people", warnings.append)
        photos = list(self._album.index.load_photos(paths, analyze_photos))
        with self._lock:
            self._album.set_photos(photos)
            self._overview = None
        return JobReport(warnings=warnings if job.status.total or not paths else ())

    def _name_faces(self, face_ids: Sequence[str], name: str, job: BackgroundJob) -> JobReport:
        def name_batches() -> Generator[str]:
            for batch in batched(face_ids, NAMING_BATCH_SIZE, strict=False):
                with self._edit_gallery():
                    if job.cancellation.is_set():
                        return
                    self._album.name_faces(_select_album_ids(batch), name)
                    self._gallery.move_photos(_select_photo_ids(batch), name)
                yield from batch

        list(job.track_items(name_batches(), len(face_ids)))
        return JobReport()

    def _export_xmp(self, job: BackgroundJob) -> JobReport:
        warnings: list[str] = []

        def write_sidecar(photo: IndexedPhoto) -> bool:
            try:
                self._workspace.check_path(photo.path)
                self._workspace.check_path(Path(f"{photo.path}.xmp"))
                with self._lock:
                    sidecar = self._album.export_xmp(photo)
            except InputError as error:
                warnings.append(str(error))
                return False
            warnings.extend(sidecar.warnings if sidecar else ())
            return sidecar is not None

        photos = [photo for photo in self._album.photos if photo.error is None]
        count = sum(job.track_items((write_sidecar(photo) for photo in photos), len(photos)))
        return JobReport(f"Wrote XMP beside {count:,} of {len(photos):,} photos", warnings)

    def _build_overview(self) -> PeopleOverview:
        album, groups = self._album, self._album.list_groups()
        named = {group.name: self._list_entries(group.faces) for group in groups if group.name}
        album_ids = {face.id for photo in album.photos for face in photo.faces}
        for photo_id, name, digest in self._gallery.list_digests():
            if digest.hex() not in album_ids:
                named.setdefault(name, []).append(FaceEntry(f"{ENROLLED_PREFIX}{photo_id}", []))
        errors = [photo.error for photo in album.photos if photo.error]
        return PeopleOverview(
            [GroupEntry(name, named[name]) for name in sorted(named, key=str.casefold)]
            + [GroupEntry(None, self._list_entries(g.faces)) for g in groups if g.name is None],
            self._list_entries(album.list_removed_faces()),
            len(album.photos),
            errors.count(UNSCANNED),
            [self._workspace.format_message(error) for error in errors if error != UNSCANNED],
        )

    def _list_entries(self, faces: Iterable[IndexedFace]) -> list[FaceEntry]:
        photo_ids = defaultdict(list)
        for face in faces:
            photo_ids[face.id].append(self._workspace.get_id(face.path))
        return [FaceEntry(face_id, photos) for face_id, photos in photo_ids.items()]


def _select_album_ids(face_ids: Iterable[str]) -> list[str]:
    return [face_id for face_id in face_ids if not face_id.startswith(ENROLLED_PREFIX)]


def _select_photo_ids(face_ids: Iterable[str]) -> list[int]:
    enrolled_ids = (face_id for face_id in face_ids if face_id.startswith(ENROLLED_PREFIX))
    return [int(face_id.removeprefix(ENROLLED_PREFIX)) for face_id in enrolled_ids]
