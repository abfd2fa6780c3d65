"""The hidden temporary paths of outputs: naming, renaming into place, and cleanup after a kill."""

import os
import re
import secrets
import shutil
import socket
import stat
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

NAME_PATTERN = re.compile(r"\.visionsub-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}\.part")
MAX_IDLE_S = 7 * 24 * 3600  # after which the writer counts as dead, on whichever host it ran


def make_temporary_path(path: Path) -> Path:
    """Return an unused hidden path beside `path`, with its suffix, that identifies this process."""
    name = f".visionsub-{_get_host_id()}-{os.getpid()}-{secrets.token_hex(4)}.part{path.suffix}"
    return path.with_name(name)


def replace_path(temporary_path: Path, path: Path) -> None:
    """Rename `temporary_path` to `path`, keeping the permissions of what it replaces.

    One complete version is visible at every moment, also after a kill or a power failure.
    """
    if not path.exists():
        temporary_path.replace(path)
        return
    _flush_to_disk(temporary_path)
    with suppress(OSError):  # the file system has no permissions
        temporary_path.chmod(stat.S_IMODE(path.stat().st_mode))
    if not path.is_dir():
        temporary_path.replace(path)
        return
    backup_path = path.with_stem(f"{path.stem}~{secrets.token_hex(4)}")  # no portable atomic swap
    try:
        path.rename(backup_path)
        temporary_path.rename(path)
    finally:
        if not path.exists():
            backup_path.rename(path)
    remove_path(backup_path.rename(temporary_path))


def rename_exclusively(temporary_path: Path, path: Path) -> bool:
    """Rename `temporary_path` to `path` unless that exists, and return whether it was renamed."""
    try:
        path.hardlink_to(temporary_path)  # atomic, also against other users and hosts
    except OSError:  # `path` exists, the output is a directory, or the file system has no links
        if os.path.lexists(path):
            return False
        temporary_path.rename(path)
    else:
        temporary_path.unlink()
    return True


def remove_path(path: Path) -> None:
    """Delete a file, or a directory with its content."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def remove_abandoned_paths(directory: Path) -> None:
    """Delete the temporary paths that killed processes left in `directory`."""
    with suppress(OSError):
        for path in directory.glob(".visionsub-*"):
            with suppress(OSError):
                if (match := NAME_PATTERN.match(path.name)) and (
                    (match["host"] == _get_host_id() and _has_exited(int(match["pid"])))
                    or time.time() - path.lstat().st_mtime > MAX_IDLE_S
                ):
                    remove_path(path)


def _flush_to_disk(path: Path) -> None:
    if path.is_dir():
        for entry in path.iterdir():
            _flush_to_disk(entry)
    else:
        with path.open("r+b") as file:  # Windows requires write access
            os.fsync(file.fileno())


def _has_exited(pid: int) -> bool:
    try:
        if os.name == "posix":  # on Windows, signal 0 is Ctrl-C
            os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@cache
def _get_host_id() -> str:
    """Identify the scope of process IDs: the host and, in a container, its PID namespace."""
    namespace = 0
    with suppress(OSError):
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    return f"{zlib.crc32(os.fsencode(f'{socket.gethostname()}/{namespace}')):08x}"
