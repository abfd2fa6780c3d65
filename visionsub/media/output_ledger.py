"""The ledger of the outputs that visionsub wrote: the paths that it may replace, and does not read.

It is an SQLite file in the user's state directory, and holds digests only: no path and no name.
Without it no existing path counts as an output, so losing it never costs a file. Outputs are
compared by content, because FAT and SMB volumes round and shift modification times.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import platformdirs

LOCK_TIMEOUT_S = 120.0  # the holder may be hashing a video of several gigabytes
MAX_ENTRY_COUNT = 1_000_000  # about 160 MB; older entries are dropped, and their files are kept
DIGEST_BYTES = 16
SAMPLE_BLOCK_COUNT, SAMPLE_BLOCK_BYTES = 16, 2**16  # of an input, which may have many gigabytes
FILE_MANAGER_CACHES = (".DS_Store", "Thumbs.db")  # created by merely viewing a directory
SCHEMA = """
CREATE TABLE IF NOT EXISTS outputs (
    path BLOB UNIQUE, name_and_size BLOB, content BLOB, owner BLOB,
    is_partial INTEGER, frame_count INTEGER
);
CREATE INDEX IF NOT EXISTS outputs_by_name ON outputs (name_and_size);
"""


@dataclass(frozen=True)
class LedgerEntry:
    """An output that is still as visionsub wrote it."""

    owner: bytes  # `hash_inputs` of what it was computed from
    is_partial: bool
    frame_count: int = 0  # that a partial output covers


class OutputLedger:
    """A connection to the ledger; `open_ledger` and `lock_ledger` create it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def find_entry(self, path: Path) -> LedgerEntry | None:
        """Return the entry of `path`, or None if it is no output or was modified since."""
        query = "SELECT content, owner, is_partial, frame_count FROM outputs WHERE path = ?"
        row = self._connection.execute(query, [hash_paths(path)]).fetchone()
        with suppress(OSError):
            if row is not None and row[0] == hash_content(path):
                return LedgerEntry(row[1], bool(row[2]), row[3])
        return None

    def has_output(self, path: Path, *, may_have_moved: bool) -> bool:
        """Return whether `path` is an output or, with `may_have_moved`, a copy of the same name."""
        with suppress(OSError, sqlite3.Error):
            query = "SELECT path, content FROM outputs WHERE name_and_size = ?"
            contents = dict(self._connection.execute(query, [_hash_name_and_size(path)]))
            return bool(contents) and (
                hash_paths(path) in contents
                or (may_have_moved and hash_content(path) in contents.values())
            )
        return False

    def add_entry(self, path: Path, entry: LedgerEntry, content_digest: bytes) -> None:
        """Record `path` as an output whose `hash_content` is `content_digest`."""
        digests = hash_paths(path), _hash_name_and_size(path), content_digest
        with suppress(sqlite3.Error):  # a full disk; the output is complete nevertheless
            row_id = self._connection.execute(
                "REPLACE INTO outputs VALUES (?, ?, ?, ?, ?, ?)", [*digests, *astuple(entry)]
            ).lastrowid
            self._connection.execute(
                "DELETE FROM outputs WHERE rowid <= ? - ?", [row_id, MAX_ENTRY_COUNT]
            )


@contextmanager
def open_ledger() -> Iterator[OutputLedger]:
    """Open the ledger for queries, without locking or creating it."""
    try:
        uri = f"{_get_ledger_path().absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, timeout=LOCK_TIMEOUT_S, uri=True, autocommit=True)
    except sqlite3.Error:
        connection = _begin_transaction(":memory:")
    with closing(connection):
        yield OutputLedger(connection)


@contextmanager
def lock_ledger() -> Iterator[OutputLedger]:
    """Open the ledger for one transaction, which excludes those of other threads and runs."""
    try:
        connection = _open_or_recreate_ledger(_get_ledger_path())
    except OSError, sqlite3.Error:  # such as a read-only home directory
        connection = _begin_transaction(":memory:")
    try:
        yield OutputLedger(connection)
    finally:
        with closing(connection), suppress(sqlite3.Error):
            connection.execute("COMMIT")


def hash_paths(*paths: Path) -> bytes:
    """Return a digest that identifies this set of paths, however they are spelled."""
    resolved = sorted({os.fsencode(os.path.realpath(path)) for path in paths})
    return _hash_bytes(b"\0".join(resolved))


def hash_inputs(paths: Sequence[Path], first_file: Path | None) -> bytes:
    """Return a digest of `paths`, and of the size and evenly spaced blocks of `first_file`.

    The content distinguishes inputs that have the same path, as on a reused memory card.
    """
    parts = [hash_paths(*paths)]
    with suppress(OSError):
        if first_file is not None and first_file.is_file():
            size = first_file.stat().st_size
            parts.append(size.to_bytes(8))
            with first_file.open("rb") as file:
                for offset in range(0, size, max(SAMPLE_BLOCK_BYTES, size // SAMPLE_BLOCK_COUNT)):
                    file.seek(offset)
                    parts.append(file.read(SAMPLE_BLOCK_BYTES))
    return _hash_bytes(b"".join(parts))


def hash_content(path: Path) -> bytes:
    """Return a digest of a file's bytes, or of the names and contents in a directory."""
    if path.is_symlink() or not (path.is_dir() or path.is_file()):
        return bytes(DIGEST_BYTES)  # never written by visionsub, and a pipe would block
    if path.is_dir():
        entries = sorted(entry for entry in path.iterdir() if entry.name not in FILE_MANAGER_CACHES)
        parts = (os.fsencode(entry.name) + b"/" + hash_content(entry) for entry in entries)
        return _hash_bytes(b"/" + b"".join(parts))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:DIGEST_BYTES]


def _hash_name_and_size(path: Path) -> bytes:
    return _hash_bytes(os.fsencode(f"{path.name}/{'' if path.is_dir() else path.stat().st_size}"))


def _hash_bytes(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:DIGEST_BYTES]


def _get_ledger_path() -> Path:
    return platformdirs.user_state_path("visionsub") / "ledger.sqlite"


def _open_or_recreate_ledger(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        return _begin_transaction(path)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
    path.unlink()  # it is not synchronized, so a power failure can corrupt it
    return _begin_transaction(path)


def _begin_transaction(database: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(database, timeout=LOCK_TIMEOUT_S, autocommit=True)
    try:
        connection.executescript(f"PRAGMA synchronous = OFF; BEGIN IMMEDIATE; {SCHEMA}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection
