"""The write policy: an output appears atomically and replaces only its own earlier version."""

import os
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Self

from visionsub.errors import InputError, OutputError
from visionsub.media.inputs import list_numbered_frames
from visionsub.media.output_ledger import (
    LedgerEntry,
    OutputLedger,
    hash_content,
    hash_inputs,
    lock_ledger,
)
from visionsub.media.temporary_paths import (
    make_temporary_path,
    remove_abandoned_paths,
    remove_path,
    rename_exclusively,
    replace_path,
)

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700

# Listing the directory for each output would make a batch quadratic.
_remove_abandoned_paths_once = lru_cache(maxsize=1024)(remove_abandoned_paths)


@dataclass
class PendingOutput:
    """An output that is being written.

    Attributes
    ----------
    temporary_path : Path
        Where to write. It exists already, as an empty file or directory.
    path : Path
        The final path, which is certain only after the `with` block.
    is_partial : bool
        Set it if the output covers only a part of the input, so that it replaces no complete one.
    frame_count : int
        The number of frames that a partial output covers, so that it replaces no longer one.
    """

    temporary_path: Path
    path: Path
    is_partial: bool = False
    frame_count: int = 0


@dataclass(frozen=True)
class OutputWriter:
    """Write the outputs of one input, or of one collection of inputs.

    An output is named `stem` + suffix. It replaces an existing path only if visionsub wrote that
    from the same sources, it is unmodified, and it neither is nor holds an input of this run.
    Otherwise the stem gets the first free number: `a~2.overlay.jpg`.

    Parameters
    ----------
    stem : Path
        The output path without its suffix.
    sources : tuple of Path
        The inputs that the outputs are computed from.
    run_inputs : frozenset of str
        The `normalize_path` of every other input of the run that could be at an output path.
    first_number : int
        The first number to try; 1 stands for the plain stem.
    first_file : Path, optional
        The file whose content identifies a collection, to which others may be added. By default it
        is the first source, or its first frame.
    """

    stem: Path
    sources: tuple[Path, ...] = ()
    run_inputs: frozenset[str] = frozenset()
    first_number: int = 1
    first_file: Path | None = None

    def with_name(self, name: str) -> Self:
        """Return a writer of the same sources for the stem `name`, in the same directory."""
        return replace(self, stem=self.stem.parent / name)

    def with_common_number(self, names: Collection[str], suffix: str) -> Self:
        """Return a writer that numbers the outputs `names` alike, so that two sets never mix."""
        entry = LedgerEntry(self._compute_owner(), is_partial=False)
        with convert_write_errors(self.stem.parent), lock_ledger() as ledger:
            number = 1
            while any(
                os.path.lexists(path) and not self._is_replaceable(path, entry, ledger)
                for path in (self.with_name(name)._make_path(number, suffix) for name in names)
            ):
                number += 1
        return replace(self, first_number=number)

    def check_writable(self) -> None:
        """Raise `OutputError` unless the output directory is writable; call it before long work."""
        with convert_write_errors(self.stem.parent):
            self.stem.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.stem.parent).close()

    def write_bytes(self, suffix: str, data: bytes, *, private: bool = False) -> Path:
        """Write one file and return its path. See `open_output` for the parameters."""
        with self.open_output(suffix, private=private) as output:
            output.temporary_path.write_bytes(data)
        return output.path

    @contextmanager
    def open_output(
        self, suffix: str, *, is_directory: bool = False, private: bool = False
    ) -> Iterator[PendingOutput]:
        """Start an output, which is published if the block succeeds and discarded otherwise.

        Parameters
        ----------
        suffix : str
            Appended to the stem, such as ".overlay.jpg".
        is_directory : bool
            Whether the output is a directory of files.
        private : bool
            Whether only the user may read it. An output that is replaced keeps its permissions.

        Raises
        ------
        OutputError
            For any `OSError`, also one raised in the block.
        """
        path, owner = Path(f"{self.stem}{suffix}"), self._compute_owner()
        _remove_abandoned_paths_once(path.parent)
        with _create_temporary_path(path, is_directory, private) as temporary_path:
            output = PendingOutput(temporary_path, path)
            yield output
            entry = LedgerEntry(owner, output.is_partial, output.frame_count)
            content_digest = hash_content(temporary_path)
            with lock_ledger() as ledger:
                output.path = self._publish_output(temporary_path, suffix, entry, ledger)
                ledger.add_entry(output.path, entry, content_digest)

    def remove_stale_outputs(self, pattern: str, keep: Collection[Path]) -> None:
        """Delete the earlier outputs of the same sources that match the glob `pattern`."""
        entry = LedgerEntry(self._compute_owner(), is_partial=False)
        with convert_write_errors(self.stem.parent), lock_ledger() as ledger:
            for path in set(self.stem.parent.glob(pattern)).difference(keep):
                if self._is_replaceable(path, entry, ledger):
                    remove_path(path)

    def _compute_owner(self) -> bytes:
        first_file = self.first_file or next(iter(self.sources), None)
        if first_file is not None and first_file.is_dir():
            with suppress(InputError):
                first_file = next(iter(list_numbered_frames(first_file)), None)
        return hash_inputs(self.sources, first_file)

    def _make_path(self, number: int, suffix: str) -> Path:
        return Path(f"{self.stem}{suffix}" if number == 1 else f"{self.stem}~{number}{suffix}")

    def _publish_output(
        self, temporary_path: Path, suffix: str, entry: LedgerEntry, ledger: OutputLedger
    ) -> Path:
        """Rename `temporary_path` to the first path that is free or replaceable."""
        numbers = count(self.first_number)
        while True:
            path = self._make_path(next(numbers), suffix)
            if rename_exclusively(temporary_path, path):
                return path
            if self._is_replaceable(path, entry, ledger):
                replace_path(temporary_path, path)
                return path

    def _is_replaceable(self, path: Path, entry: LedgerEntry, ledger: OutputLedger) -> bool:
        existing = None if path.is_symlink() else ledger.find_entry(path)
        if existing is None or existing.owner != entry.owner:
            return False
        if entry.is_partial and (
            not existing.is_partial or entry.frame_count < existing.frame_count
        ):
            return False
        return not self._contains_input(path)

    def _contains_input(self, path: Path) -> bool:
        normalized = normalize_path(path)
        inputs = self.run_inputs.union(map(normalize_path, self.sources))
        return normalized in inputs or (
            path.is_dir() and any(name.startswith(normalized + os.sep) for name in inputs)
        )


@contextmanager
def write_atomically(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces the file `path` if the block succeeds.

    This is for a path that the caller chose. `OutputWriter` is for paths that visionsub derives.
    """
    if path.exists() and not path.is_file():
        raise make_write_error(path, OSError("it is not a regular file"))
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    with _create_temporary_path(target, False, private) as temporary_path:
        yield temporary_path
        replace_path(temporary_path, target)


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write in the block into an `OutputError` that names `path`."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise make_write_error(path, error) from error


def make_write_error(path: Path, error: Exception) -> OutputError:
    """Return the error to raise when `error` prevents writing `path`."""
    reason = getattr(error, "strerror", None) or error
    return OutputError(f"cannot write {path} ({reason}); free space or choose another directory")


def normalize_path(path: Path) -> str:
    """Return a key that is equal for all spellings of `path`, also on case-insensitive volumes."""
    return os.path.realpath(path).casefold()


@contextmanager
def _create_temporary_path(path: Path, is_directory: bool, private: bool) -> Iterator[Path]:
    temporary_path = make_temporary_path(path)
    try:
        with convert_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if is_directory:
                temporary_path.mkdir(PRIVATE_DIRECTORY_MODE if private else 0o777)
            else:
                temporary_path.touch(PRIVATE_FILE_MODE if private else 0o666, exist_ok=False)
            yield temporary_path
    except OutputError as error:  # a nested writer knows only the temporary path
        error.args = (str(error).replace(temporary_path.name, path.name),)
        raise
    finally:
        with suppress(OSError):
            remove_path(temporary_path)
