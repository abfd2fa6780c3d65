"""The stored visits of a gallery, with their faces, snapshots and clips."""

import json
import math
import secrets
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from visionsub.arrays import ImageArray
from visionsub.errors import InputError, ParameterError
from visionsub.faces.alignment import CROP_SHAPE
from visionsub.faces.events.database import (
    acquire_lock,
    convert_store_errors,
    is_locked,
    open_connection,
    open_transaction,
)
from visionsub.faces.events.records import Visit, to_local_time
from visionsub.faces.names import check_name, make_name_key
from visionsub.media.image_ops import to_gray
from visionsub.media.outputs import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE

FILE_SUFFIXES = {"snapshot": ".jpg", "clip": ".mp4", "partial": ".partial"}
LOCK_SUFFIX = ".recorder-lock"


class EventStore:
    """The visits that were recorded with a gallery. `Gallery.events` is its instance.

    Any number of threads and processes may share it. The first `EventRecorder` creates it.

    Attributes
    ----------
    directory : Path or None
        Contains the database, the snapshots and the clips. None for a gallery in memory.
    """

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        self._path = directory and directory / "events.sqlite"

    def __repr__(self) -> str:
        return f"EventStore({self.directory!r})"

    def list_visits(
        self, *, since: datetime | None = None, name: str | None = None, limit: int | None = None
    ) -> list[Visit]:
        """Return visits by ascending start time.

        Parameters
        ----------
        since : datetime, optional
            Only visits that lasted until this time or later. Without an offset it is local time.
        name : str, optional
            Only this person's visits.
        limit : int, optional
            Only this many of the latest visits.
        """
        key = None if name is None else make_name_key(name)
        min_time = -math.inf if since is None else since.timestamp()
        with open_transaction(self._path) as database:
            rows = database.execute(
                "SELECT * FROM visits WHERE last_seen_time >= ? AND (? OR person = ?) "
                "ORDER BY start_time DESC, id LIMIT ?",
                [min_time, key is None, key, -1 if limit is None else limit],
            ).fetchall()
        return [self._make_visit(row) for row in reversed(rows)]

    def get_visit(self, visit_id: str) -> Visit:
        """Return the visit with this id, or raise `InputError`."""
        return self._make_visit(self._read_row(visit_id))

    def read_thumbnail(self, visit_id: str) -> bytes:
        """Return a color JPEG of the visitor's face, or raise `InputError`."""
        return bytes(self._read_row(visit_id)["thumbnail"])

    def read_crops(self, visit_id: str) -> list[ImageArray]:
        """Return the aligned gray crops of the visitor's face, or raise `InputError`."""
        crops = np.frombuffer(self._read_row(visit_id)["crops"], np.uint8)
        return list(crops.reshape(-1, *CROP_SHAPE))

    def delete_visit(self, visit_id: str) -> None:
        """Erase one visit with its face, snapshot and clip, or raise `InputError`."""
        self._read_row(visit_id)
        with open_transaction(self._path, write=True) as database:
            self._delete_visits(database, [visit_id])

    def delete_visits_before(self, camera: str, timestamp: float) -> None:
        """Erase the visits of `camera` that ended before the POSIX `timestamp`."""
        with open_transaction(self._path, write=True) as database:
            query = "SELECT * FROM visits WHERE camera = ? AND last_seen_time < ?"
            rows = database.execute(query, [camera, timestamp]).fetchall()
            self._delete_visits(database, [row["id"] for row in rows if not self._is_open(row)])

    def forget_person(self, name: str) -> None:
        """Erase a person's visits, and the snapshots and clips of the visitors seen with them."""
        key = make_name_key(name)
        with open_transaction(self._path, write=True) as database:
            for (other_id,) in database.execute(
                "SELECT DISTINCT other FROM companions JOIN visits ON visit = id WHERE person = ?",
                [key],
            ).fetchall():
                self._delete_files(other_id)
                database.execute("UPDATE visits SET is_media_erased = 1 WHERE id = ?", [other_id])
            rows = database.execute("SELECT id FROM visits WHERE person = ?", [key]).fetchall()
            self._delete_visits(database, [row["id"] for row in rows])
        self._vacuum_database()

    def list_companions(self, visit_ids: Collection[str]) -> list[Visit]:
        """Return the other visits whose snapshot or clip may show the visitors of `visit_ids`."""
        with open_transaction(self._path) as database:
            rows = database.execute(
                "WITH ids AS (SELECT value FROM json_each(?)) SELECT * FROM visits "
                "WHERE id NOT IN ids AND id IN (SELECT other FROM companions WHERE visit IN ids)",
                [json.dumps(list(visit_ids))],
            ).fetchall()
        return [visit for visit in map(self._make_visit, rows) if visit.files]

    def clear_name(self, name: str) -> None:
        """Make a person's visits unnamed, and keep their faces and files."""
        with open_transaction(self._path, write=True) as database:
            statement = (
                "UPDATE visits SET person = NULL, name = NULL, score = NULL WHERE person = ?"
            )
            database.execute(statement, [make_name_key(name)])
        self._vacuum_database()

    def rename_person(self, old: str, new: str) -> None:
        """Give the visits of `old` to `new`."""
        with open_transaction(self._path, write=True) as database:
            parameters = make_name_key(new), check_name(new), make_name_key(old)
            database.execute("UPDATE visits SET person = ?, name = ? WHERE person = ?", parameters)

    def set_name(self, visit_id: str, name: str, score: float | None = None) -> None:
        """Give one visit to the enrolled person `name`."""
        with open_transaction(self._path, write=True) as database:
            database.execute(
                "UPDATE visits SET person = ?, name = ?, score = ? WHERE id = ?",
                [make_name_key(name), check_name(name), score, visit_id],
            )

    # The remaining methods serve `EventRecorder`.

    @contextmanager
    def register_recorder(self) -> Iterator[str]:
        """Create the store, and yield a recorder id whose visits count as open during the block."""
        if self.directory is None or self._path is None:
            raise ParameterError("a gallery in memory stores no visits; give it a file path")
        with convert_store_errors(self._path):
            self.directory.parent.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            self.directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
            if not self._path.exists():  # closing a descriptor would release this process's locks
                self._path.touch(PRIVATE_FILE_MODE)
        recorder_id = secrets.token_hex(8)
        lock_path = self.directory / f"{recorder_id}{LOCK_SUFFIX}"
        with open_transaction(self._path, write=True):
            for path in self.directory.glob(f"*{LOCK_SUFFIX}"):
                if not is_locked(path):
                    path.unlink(missing_ok=True)
            lock_path.touch(PRIVATE_FILE_MODE)
            lock = acquire_lock(lock_path)
        try:
            with closing(lock):
                yield recorder_id
        finally:
            with suppress(OSError):
                lock_path.unlink()

    def end_abandoned_visits(self, camera: str) -> list[Visit]:
        """End and return the visits of `camera` whose recorder was killed."""
        with open_transaction(self._path, write=True) as database:
            query = "SELECT * FROM visits WHERE camera = ? AND recorder NOT NULL"
            rows = [row for row in database.execute(query, [camera]) if not self._is_open(row)]
            for row in rows:
                database.execute("UPDATE visits SET recorder = NULL WHERE id = ?", [row["id"]])
        return [self._make_visit(row) for row in rows]

    def add_visit(
        self, visit: Visit, recorder_id: str, thumbnail: bytes, crops: Sequence[ImageArray]
    ) -> None:
        """Store an open visit."""
        key, start_time = visit.name and make_name_key(visit.name), visit.start_time.timestamp()
        values = visit.id, visit.camera, key, visit.name, visit.score, start_time, start_time
        with open_transaction(self._path, write=True) as database:
            statement = "INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)"
            database.execute(statement, [*values, recorder_id])
            parameters = visit.id, thumbnail, _encode_crops(crops)
            database.execute("INSERT INTO faces VALUES (?, ?, ?)", parameters)

    def update_visit(
        self, visit_id: str, last_seen_time: float, score: float | None, *, is_open: bool
    ) -> None:
        """Store the progress of a visit, unless it was erased."""
        with open_transaction(self._path, write=True) as database:
            database.execute(
                "UPDATE visits SET last_seen_time = max(start_time, ?), "
                "score = iif(person IS NULL, NULL, ?), recorder = iif(?, recorder, NULL) "
                "WHERE id = ?",
                [last_seen_time, score, is_open, visit_id],
            )

    def update_face(self, visit_id: str, thumbnail: bytes, crops: Sequence[ImageArray]) -> None:
        """Replace the face of a visit, unless it was erased."""
        with open_transaction(self._path, write=True) as database:
            statement = "UPDATE faces SET thumbnail = ?, crops = ? WHERE visit = ?"
            database.execute(statement, [thumbnail, _encode_crops(crops), visit_id])

    def add_companions(self, id_pairs: Sequence[tuple[str, str]]) -> None:
        """Record for each pair that the files of the second visit may show the first visitor."""
        with open_transaction(self._path, write=True) as database:
            database.executemany(
                "INSERT OR IGNORE INTO companions SELECT own.id, other.id "
                "FROM visits AS own, visits AS other WHERE own.id = ? AND other.id = ?",
                id_pairs,
            )

    @contextmanager
    def lock_media(self, visit_id: str) -> Iterator[bool]:
        """Yield whether the visit may have files, and block their erasure meanwhile."""
        with open_transaction(self._path, write=True) as database:
            query = "SELECT 1 FROM visits WHERE id = ? AND NOT is_media_erased"
            yield database.execute(query, [visit_id]).fetchone() is not None

    def get_file_path(self, visit_id: str, kind: str) -> Path:
        """Return the path of a visit's file, where `kind` is a key of `FILE_SUFFIXES`."""
        assert self.directory is not None
        return self.directory / Path(f"{visit_id}{FILE_SUFFIXES[kind]}").name

    def _vacuum_database(self) -> None:
        with open_connection(self._path) as database:
            database.execute("VACUUM")  # SQLite leaves stale copies of the rows that it has moved

    def _delete_files(self, visit_id: str) -> None:
        """Delete the snapshot and the clip of a visit."""
        for kind in FILE_SUFFIXES:
            self.get_file_path(visit_id, kind).unlink(missing_ok=True)

    def _delete_visits(self, database: sqlite3.Connection, visit_ids: Sequence[str]) -> None:
        """Delete the files first: a crash leaves none without its row, and a full disk has room."""
        for visit_id in visit_ids:
            self._delete_files(visit_id)
        database.executemany("DELETE FROM visits WHERE id = ?", zip(visit_ids))

    def _read_row(self, visit_id: str) -> sqlite3.Row:
        with open_transaction(self._path) as database:
            query = "SELECT * FROM visits JOIN faces ON visit = id WHERE id = ?"
            parameter = str(visit_id).encode(errors="replace").decode()
            row: sqlite3.Row | None = database.execute(query, [parameter]).fetchone()
        if row is None:
            raise InputError(f"no visit has the id {visit_id!r}; see `visionsub faces events`")
        return row

    def _is_open(self, row: sqlite3.Row) -> bool:
        assert self.directory is not None
        recorder_id = row["recorder"]
        return recorder_id is not None and is_locked(self.directory / f"{recorder_id}{LOCK_SUFFIX}")

    def _make_visit(self, row: sqlite3.Row) -> Visit:
        paths = {kind: self.get_file_path(row["id"], kind) for kind in ("snapshot", "clip")}
        return Visit(
            row["id"],
            row["camera"],
            row["name"],
            row["score"],
            to_local_time(row["start_time"]),
            None if self._is_open(row) else to_local_time(row["last_seen_time"]),
            {kind: path for kind, path in paths.items() if path.exists()},
        )


def _encode_crops(crops: Sequence[ImageArray]) -> bytes:
    return b"".join(to_gray(crop).tobytes() for crop in crops)
