"""Browsing, uploading and downloading files, and the inputs that each page shows."""

import filecmp
import io
import zipfile
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from visionsub.errors import InputError
from visionsub.media.inputs import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files, list_directory
from visionsub.media.outputs import PendingOutput, convert_write_errors
from visionsub.media.photo import encode_image, read_photo
from visionsub.media.temporary_paths import (
    make_temporary_path,
    remove_abandoned_paths,
    rename_exclusively,
)
from visionsub_apps.batch.jobs import Job
from visionsub_apps.batch.planning import plan_jobs
from visionsub_apps.web.state import Page, StateStore
from visionsub_apps.web.workspace import (
    OUTPUT_DIRECTORY_NAME,
    UPLOAD_DIRECTORY_NAME,
    FileReference,
    ForbiddenPathError,
    Workspace,
)

SUFFIXES_BY_PAGE = {
    "people": IMAGE_SUFFIXES,
    "video": VIDEO_SUFFIXES,
    "perspective": IMAGE_SUFFIXES,
}
ARCHIVE_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class DirectoryListing:
    """A directory with its ancestors from the root, its subdirectories and its media files."""

    ancestors: list[FileReference]
    directories: list[FileReference]
    files: list[FileReference]


class FileService:
    """File access for all pages, confined to `workspace`."""

    def __init__(self, workspace: Workspace, store: StateStore) -> None:
        self.workspace, self.store = workspace, store

    def browse_directory(self, directory_id: str, page: Page) -> DirectoryListing:
        """List the subdirectories, and the files that `page` reads."""
        workspace, directory = self.workspace, self.workspace.resolve_id(directory_id)
        paths = list(filter(workspace.is_allowed, list_directory(directory)))
        files = (path for path in paths if path.suffix.lower() in SUFFIXES_BY_PAGE[page])
        ancestors = [*reversed(directory.parents), directory][len(workspace.root.parts) - 1 :]
        return DirectoryListing(
            list(map(workspace.describe_file, ancestors)),
            [workspace.describe_file(path) for path in paths if path.is_dir()],
            [workspace.describe_file(path) for path in files if path.is_file()],
        )

    def add_sources(self, page: Page, file_ids: Sequence[str]) -> None:
        """Add files and directories to the inputs of `page`."""
        paths = list(map(self.workspace.resolve_id, file_ids))
        with self.store.edit_state() as state:
            added_ids = map(self.workspace.get_id, paths)
            state.sources[page] = list(dict.fromkeys([*state.sources.get(page, ()), *added_ids]))

    def clear_sources(self, page: Page) -> None:
        """Empty the inputs of `page`. The files, and their settings and outputs, are kept."""
        with self.store.edit_state() as state:
            state.sources.pop(page, None)

    def add_samples(self, page: Page) -> list[FileReference]:
        """Write the demo's samples for `page`, and add them to its inputs."""
        from visionsub_apps.tasks import samples

        directory = self.workspace.resolve_id(f"{OUTPUT_DIRECTORY_NAME}/samples")
        match page:
            case "people":
                paths = list(samples.write_face_photos(directory))
            case "video":
                paths = [samples.write_road_video(directory)]
            case "perspective":
                paths = [samples.write_street_photo(directory)]
        self.add_sources(page, list(map(self.workspace.get_id, paths)))
        return list(map(self.workspace.describe_file, paths))

    def find_inputs(
        self, page: Page, on_warning: Callable[[str], None] = lambda _: None
    ) -> list[Path]:
        """Return the existing inputs of `page`, searching its directories recursively."""
        paths: list[Path] = []
        for file_id in self.store.load_state().sources.get(page, ()):
            try:
                if (path := self.workspace.resolve_id(file_id)).is_dir():
                    paths += find_files(
                        path,
                        SUFFIXES_BY_PAGE[page],
                        on_warning=on_warning,
                        is_allowed=self.workspace.is_allowed,
                    )
                elif path.exists():
                    paths.append(path)
            except InputError as error:
                on_warning(str(error))
        for directory in filter(Path.is_dir, paths):  # `find_files` yields the unreadable ones
            on_warning(f"cannot read {directory}; check its permissions")
        return [path for path in dict.fromkeys(paths) if not path.is_dir()]

    def create_job(self, path: Path) -> Job:
        """Return the batch job of `path`, with the writer of its outputs."""
        if self.workspace.check_path(path).is_dir():
            raise InputError(f"{path} is a directory; select a file")
        [job] = plan_jobs([path], self.workspace.get_output_directory(path))
        return job

    def render_thumbnail(self, file_id: str, max_side: int) -> bytes:
        """Return an upright JPEG of a photo in any format."""
        photo = read_photo(self.workspace.resolve_id(file_id), max_side=max_side)
        return encode_image(photo.pixels, ".jpg", photo.icc_profile)

    @contextmanager
    def open_upload(self, name: str, page: Page) -> Iterator[PendingOutput]:
        """Yield a temporary file, and publish it under a free name if the block succeeds."""
        if Path(name).name != name or "\0" in name:
            raise ForbiddenPathError(f"name={name!r} must be a file name without a directory")
        if Path(name).suffix.lower() not in SUFFIXES_BY_PAGE[page]:
            kind = "a video, such as MP4" if page == "video" else "a photo, such as JPEG"
            raise InputError(f"{name} has an unsupported type; this page takes {kind}")
        path = self.workspace.resolve_id(UPLOAD_DIRECTORY_NAME) / name.lstrip(".")
        upload = PendingOutput(make_temporary_path(path), path)
        try:
            with convert_write_errors(path):
                path.parent.mkdir(exist_ok=True)
                remove_abandoned_paths(path.parent)
                yield upload
                upload.path = _publish_upload(upload.temporary_path, path)
        finally:
            with suppress(OSError):
                upload.temporary_path.unlink()

    def resolve_output(self, file_id: str) -> Path:
        """Return an existing path under the output directory. No other file can be downloaded."""
        path = self.workspace.resolve_id(file_id)
        output_directory = self.workspace.resolve_id(OUTPUT_DIRECTORY_NAME)
        if not path.resolve().is_relative_to(output_directory.resolve()):
            raise ForbiddenPathError(f"{path} is not in {OUTPUT_DIRECTORY_NAME}")
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} no longer exists; create it again")
        return path

    def stream_archive(self, directory: Path) -> Iterator[bytes]:
        """Yield an uncompressed ZIP archive of `directory`, in constant memory."""
        paths = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
        buffer = _ChunkBuffer()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path in sorted(filter(self.workspace.is_allowed, paths)):
                name = self.workspace.format_message(path.relative_to(directory.parent))
                member = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
                with path.open("rb") as source, archive.open(member, "w") as target:
                    while chunk := source.read(ARCHIVE_CHUNK_BYTES):
                        target.write(chunk)
                        yield buffer.take_bytes()
        yield buffer.take_bytes()


class _ChunkBuffer(io.RawIOBase):
    """An unseekable stream, which makes `zipfile` write strictly forward."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Buffer) -> int:
        self._chunks.append(bytes(data))
        return len(self._chunks[-1])

    def take_bytes(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def _publish_upload(temporary_path: Path, path: Path) -> Path:
    """Return the first numbered path that is free, or that has the same content already."""
    candidate, numbers = path, count(2)
    while not rename_exclusively(temporary_path, candidate):
        if not candidate.is_symlink() and filecmp.cmp(temporary_path, candidate, shallow=False):
            break
        candidate = path.with_stem(f"{path.stem}~{next(numbers)}")
    return candidate


def get_file_state(path: Path) -> str:
    """Return a value that changes when the file is replaced or edited; empty if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
