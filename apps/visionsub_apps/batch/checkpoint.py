"""The finished records of a batch, kept in the user's cache directory until it is complete."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from visionsub import __version__
from visionsub.media.inputs import IMAGE_SUFFIXES
from visionsub.media.outputs import PRIVATE_FILE_MODE
from visionsub_apps.batch.jobs import Job, Record
from visionsub_apps.batch.planning import find_common_parts


class Checkpoint:
    """The finished records of one task over one set of inputs.

    It is a convenience: if it cannot be written or read, the work is just done again. The file is
    created once, here, so that a running batch does not restore what `discard_checkpoints` erased.
    """

    def __init__(self, task: object, jobs: Sequence[Job], dependency: Path | None) -> None:
        import joblib

        self._dependency, self._dependency_state = dependency, _get_file_state(dependency)
        self._keys = {job: _compute_key(job) for job in jobs}  # before the inputs are read
        inputs = find_common_parts([job.source.absolute() for job in jobs])
        key = joblib.hash((__version__, Path.cwd(), inputs, task, self._dependency_state))
        self.path = _get_directory(dependency) / f"{key}.jsonl"
        with suppress(OSError):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # records hold names
            self.path.touch(PRIVATE_FILE_MODE)

    def load_records(self) -> dict[Job, Record]:
        """Return the records whose inputs and outputs are unchanged."""
        entries = {key: (record, digest) for key, record, digest in self._read_entries()}
        found = ((job, *entries[key]) for job, key in self._keys.items() if key in entries)
        return {job: record for job, record, digest in found if digest == _hash_outputs(record)}

    def add_record(self, job: Job, record: Record) -> None:
        """Append the record of a finished job, unless the checkpoint is outdated or erased."""
        if _get_file_state(self._dependency) != self._dependency_state:
            self.discard()
        line = json.dumps([self._keys[job], record, _hash_outputs(record)])
        with suppress(OSError), self.path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(f"\n{line}".encode())

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _read_entries(self) -> Iterator[tuple[str, Record, str]]:
        with suppress(OSError), self.path.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # a killed process leaves half a line
                    key, record, outputs_digest = json.loads(line)
                    yield key, record, outputs_digest


def discard_checkpoints(dependency: Path) -> None:
    """Delete what unfinished batches have recorded from this file, such as a gallery's names."""
    shutil.rmtree(_get_directory(dependency), ignore_errors=True)


def _get_directory(dependency: Path | None) -> Path:
    source = os.fsencode(dependency.resolve() if dependency else "")
    name = f"batches-{hashlib.sha256(source).hexdigest()[:16]}"
    return platformdirs.user_cache_path("visionsub") / name


def _compute_key(job: Job) -> str:
    return repr((str(job.source), str(job.output_writer.stem), _hash_file_states([job.source])))


def _hash_outputs(record: Record) -> str:
    return _hash_file_states(map(Path, record["files"].values()))


def _hash_file_states(paths: Iterable[Path]) -> str:
    """Hash the sizes and modification times of files, and of the images in directories."""
    digest = hashlib.sha256()
    for path in paths:
        files = [path]
        with suppress(OSError):  # not a directory
            files = sorted(file for file in path.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
        for file in files:
            digest.update(repr((file.name, _get_file_state(file))).encode())
    return digest.hexdigest()


def _get_file_state(path: Path | None) -> tuple[int, int] | None:
    with suppress(OSError):
        if path is not None:
            status = path.stat()
            return status.st_size, status.st_mtime_ns
    return None
