"""The gallery's SQLite database: connections, and transactions that reject any other file."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from visionsub.errors import GalleryError
from visionsub.faces.gallery_schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    check_schema,
    make_corruption_error,
    upgrade_schema,
)

MEMORY_PATH = ":memory:"
BUSY_TIMEOUT_S = 60  # another process may be recomputing the descriptors of a large gallery
PRAGMAS = (
    "foreign_keys = ON",
    "secure_delete = ON",
    "synchronous = EXTRA",  # a commit survives an immediate power failure
    "temp_store = MEMORY",  # no copy of the faces in the temporary directory
    "cell_size_check = ON",
)
ACCESS_ERROR_CODES = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)

# Closing any descriptor of a file releases all of the process's POSIX locks on it, so one thread
# must not read the header while another is in a transaction.
_process_lock = threading.RLock()


class GalleryStore:
    """The database of a gallery: a file that is open only during a transaction, or memory."""

    def __init__(self, path: Path, *, is_in_memory: bool) -> None:
        self.path = path
        self._memory_database = _connect(MEMORY_PATH) if is_in_memory else None
        if self._memory_database is not None:
            weakref.finalize(self, self._memory_database.close)

    @contextmanager
    def open_transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection in one atomic transaction. Only a writer creates a missing file."""
        with ExitStack() as stack:
            database = stack.enter_context(self._open_connection(write))
            if database.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                database = self._upgrade_database(database, stack, write)
            with database:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                check_schema(database, self.path)
                yield database

    def vacuum_database(self) -> None:
        """Rebuild the database, since SQLite leaves stale copies of the rows that it has moved."""
        with self._open_connection(write=True) as database:
            database.execute("VACUUM")

    def get_revision(self) -> int | None:
        """Return a value that changes with every write; None if the file does not exist."""
        if self._memory_database is not None:
            return self._memory_database.total_changes
        with suppress(OSError):
            return self.path.stat().st_mtime_ns
        return None

    def _upgrade_database(
        self, database: sqlite3.Connection, stack: ExitStack, write: bool
    ) -> sqlite3.Connection:
        """Upgrade `database` in place or, for a reader that cannot write it, a copy in memory."""
        try:
            upgrade_schema(database, self.path)
        except sqlite3.OperationalError as error:
            if write or error.sqlite_errorcode & 0xFF not in ACCESS_ERROR_CODES:
                raise
            copy = stack.enter_context(closing(_connect(MEMORY_PATH)))
            database.backup(copy)
            upgrade_schema(copy, self.path)
            return copy
        return database

    @contextmanager
    def _open_connection(self, write: bool) -> Iterator[sqlite3.Connection]:
        with _convert_errors(self.path), _process_lock:
            if self._memory_database is not None:
                yield self._memory_database
                return
            if write and not _has_gallery_header(self.path):
                _create_private_file(self.path)
            exists = write or _has_gallery_header(self.path)
            with closing(_connect(self.path.absolute() if exists else MEMORY_PATH)) as database:
                yield database


def _connect(target: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(
        target, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
    )
    database.text_factory = bytes.decode
    try:
        for pragma in PRAGMAS:
            database.execute(f"PRAGMA {pragma}")
    except BaseException:
        database.close()
        raise
    return database


def _has_gallery_header(path: Path) -> bool:
    """Read the header without SQLite, which would recover or checkpoint a foreign database.

    An empty file is a gallery whose first writer has not committed. Any other file is an error.
    """
    if not path.exists():
        return False
    if path.is_file():
        with path.open("rb") as file:
            header = file.read(72)
        if not header or (header[:16], header[68:]) == (b"SQLite format 3\0", APPLICATION_ID):
            return bool(header)
        if not any(header) and path.with_name(f"{path.name}-journal").exists():
            return True  # format 1's first writer was killed; SQLite rolls its pages back
    raise GalleryError(f"{path} is not a visionsub gallery; specify a gallery or a new file")


def _create_private_file(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    if path.stat().st_mode & 0o077:
        path.chmod(0o600)


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _make_access_error(path, error.strerror) from error
    except UnicodeDecodeError as error:
        raise make_corruption_error(path) from error
    except sqlite3.DatabaseError as error:
        raise _convert_database_error(error, path) from error


def _convert_database_error(error: sqlite3.DatabaseError, path: Path) -> GalleryError:
    code = error.sqlite_errorcode & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return GalleryError(f"another program keeps the gallery {path} locked; close it")
    if code in ACCESS_ERROR_CODES:
        return _make_access_error(path, error)
    return make_corruption_error(path)


def _make_access_error(path: Path, reason: object) -> GalleryError:
    return GalleryError(
        f"cannot use the gallery {path} ({reason}); check its permissions and the free space"
    )
