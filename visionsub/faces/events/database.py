"""The SQLite database of visits, and the locks that tell which recorders are running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from visionsub.errors import GalleryError
from visionsub.faces.gallery_store import BUSY_TIMEOUT_S

FORMAT_VERSION = 1
SCHEMA = (
    """CREATE TABLE visits (
        id TEXT PRIMARY KEY NOT NULL CHECK (id NOT GLOB '*[^0-9a-f-]*'),
        camera TEXT NOT NULL,
        person TEXT,
        name TEXT,
        score REAL,
        start_time REAL NOT NULL,
        last_seen_time REAL NOT NULL,
        recorder TEXT,
        is_media_erased INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX visits_by_time ON visits (camera, last_seen_time)",
    """CREATE TABLE faces (
        visit TEXT PRIMARY KEY NOT NULL REFERENCES visits ON DELETE CASCADE,
        thumbnail BLOB NOT NULL,
        crops BLOB NOT NULL
    )""",
    """CREATE TABLE companions (
        visit TEXT NOT NULL REFERENCES visits ON DELETE CASCADE,
        other TEXT NOT NULL REFERENCES visits ON DELETE CASCADE,
        PRIMARY KEY (visit, other)
    )""",
    "CREATE INDEX companions_by_other ON companions (other)",
)
PRAGMAS = ("foreign_keys = ON", "secure_delete = ON", "temp_store = MEMORY")


@contextmanager
def open_transaction(path: Path | None, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a connection in one transaction. A missing file reads as an empty database."""
    with open_connection(path) as database, database:
        is_new = _read_version(database, path) == 0
        database.execute("BEGIN IMMEDIATE" if write or is_new else "BEGIN")
        if is_new and _read_version(database, path) == 0:  # unless another process was first
            for statement in SCHEMA:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        yield database


@contextmanager
def open_connection(path: Path | None) -> Iterator[sqlite3.Connection]:
    """Yield a connection in autocommit mode, whose rows are `sqlite3.Row`."""
    with convert_store_errors(path):
        target = path if path is not None and path.exists() else ":memory:"
        with closing(
            sqlite3.connect(target, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        ) as database:
            database.row_factory = sqlite3.Row
            for pragma in PRAGMAS:
                database.execute(f"PRAGMA {pragma}")
            yield database


@contextmanager
def convert_store_errors(path: Path | None) -> Iterator[None]:
    """Turn a failure of SQLite or of the file system into a `GalleryError`."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise GalleryError(
            f"cannot use the event store {path} ({reason}); "
            "check its permissions and the free space, or restore a copy"
        ) from error


def acquire_lock(path: Path) -> sqlite3.Connection:
    """Lock `path` until the result is closed or the process dies, on any operating system."""
    lock = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    lock.execute("PRAGMA journal_mode = MEMORY")
    lock.execute("BEGIN EXCLUSIVE")
    return lock


def is_locked(path: Path) -> bool:
    """Return whether any process, including this one, holds `acquire_lock(path)`."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=0, uri=True)) as probe:
            probe.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _read_version(database: sqlite3.Connection, path: Path | None) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise GalleryError(f"{path} has the newer format {version}; upgrade visionsub")
    return int(version)
