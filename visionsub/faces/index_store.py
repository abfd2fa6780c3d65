"""The SQLite files of the face index, in the user's cache directory, and their erasure."""

import os
import sqlite3
import zlib
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

import platformdirs

from visionsub.errors import OutputError

BUSY_TIMEOUT_S = 120  # another process may be rebuilding a large index
CORRUPTION_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
SCHEMA = """
PRAGMA secure_delete = ON;
PRAGMA synchronous = OFF;
PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS photos (
    path BLOB, settings TEXT, state TEXT, digests TEXT, crc INTEGER, entry BLOB,
    PRIMARY KEY (path, settings)
);
"""


class IndexStore:
    """One run's connection to an index file. It is a cache: a failed read or write is a miss.

    `erase_indexes` increments the file's `user_version`. A store that was opened earlier then
    writes nothing, so that a running search cannot restore what was erased.
    """

    def __init__(self, path: Path, settings: str) -> None:
        self._settings = settings
        try:
            self._database = _open_or_recreate_database(path)
        except OSError, sqlite3.Error:  # such as a read-only home directory
            self._database, self._generation = _connect(":memory:"), -1
        else:
            self._generation = _get_generation(self._database)

    def close(self) -> None:
        self._database.close()

    def prune_entries(self) -> set[bytes]:
        """Delete the entries of all changed and deleted photos; return the paths of the others."""
        with suppress(sqlite3.Error):
            rows = self._database.execute("SELECT path, settings, state FROM photos").fetchall()
            stale = {(path, state) for path, _, state in rows if state != get_file_state(path)}
            if stale:
                with self._database:
                    self._database.execute("BEGIN IMMEDIATE")
                    self._database.executemany(
                        "DELETE FROM photos WHERE path = ? AND state = ?", stale
                    )
                self._database.execute("VACUUM")  # SQLite leaves copies of the rows it has moved
            return {
                path
                for path, settings, state in rows
                if settings == self._settings and (path, state) not in stale
            }
        return set()

    def load_entry(self, path: bytes) -> bytes | None:
        """Return the entry of the photo at `path`, unless it is missing, outdated or corrupt."""
        query = "SELECT crc, entry FROM photos WHERE path = ? AND settings = ? AND state = ?"
        with suppress(sqlite3.Error):
            parameters = path, self._settings, get_file_state(path)
            for crc, entry in self._database.execute(query, parameters).fetchall():
                if isinstance(entry, bytes) and zlib.crc32(entry) == crc:
                    return entry
        return None

    def save_entry(self, path: bytes, state: str, digests: Collection[str], entry: bytes) -> None:
        """Store the entry of a photo, if it still has the `state` from before it was read."""
        if not state or state != get_file_state(path):
            return
        row = path, self._settings, state, " ".join(digests), zlib.crc32(entry), entry
        with suppress(sqlite3.Error), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            if _get_generation(self._database) == self._generation:
                self._database.execute("REPLACE INTO photos VALUES (?, ?, ?, ?, ?, ?)", row)


def get_index_directory() -> Path:
    """Return the directory of all index files."""
    return platformdirs.user_cache_path("visionsub") / "face-index"


def get_file_state(path: bytes) -> str:
    """Return a value that changes with the file; empty if it is missing."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    # Metadata editors can preserve the size and the modification time, but not the change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def erase_indexes(digest: str = "") -> None:
    """Erase all index entries, or those of the photo or face with the hexadecimal `digest`."""
    for path in get_index_directory().glob("*.sqlite"):
        try:
            with closing(_open_or_recreate_database(path)) as database:
                with database:
                    database.execute("BEGIN IMMEDIATE")
                    database.execute("DELETE FROM photos WHERE instr(digests, ?)", [digest])
                    database.execute(f"PRAGMA user_version = {_get_generation(database) + 1}")
                database.execute("VACUUM")
        except (OSError, sqlite3.Error) as error:
            try:
                path.unlink(missing_ok=True)
            except OSError:
                raise OutputError(f"cannot erase the index {path} ({error}); delete it") from error


def _open_or_recreate_database(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        return _connect(path)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in CORRUPTION_ERROR_CODES:
            raise
    path.unlink()
    return _connect(path)


def _connect(target: Path | str) -> sqlite3.Connection:
    if isinstance(target, Path):
        target.touch(mode=0o600)
    database = sqlite3.connect(
        target, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
    )
    try:
        database.executescript(SCHEMA)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _get_generation(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
