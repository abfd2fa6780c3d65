"""The served directory: the boundary of all file access, and the ids of its files."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from visionsub.errors import InputError

OUTPUT_DIRECTORY_NAME = "visionsub-out"
UPLOAD_DIRECTORY_NAME = "visionsub-uploads"


class ForbiddenPathError(InputError):
    """A path leads out of the served directory, or to a hidden file."""


@dataclass(frozen=True)
class FileReference:
    """A file as the page knows it: `id` for requests, and `name` and `path` to display."""

    id: str
    name: str
    path: str


class Workspace:
    """A directory whose files are addressed by id.

    An id is the percent-encoded relative path, so that it is ASCII even if the name is not UTF-8.
    """

    def __init__(self, directory: Path) -> None:
        self.root = Path(os.path.realpath(directory))
        if not self.root.is_dir():
            raise InputError(f"{directory} is not a directory; give the one that holds your files")

    def is_allowed(self, path: Path) -> bool:
        """Return whether `path` resolves to the root or to a path in it that is not hidden."""
        resolved = Path(os.path.realpath(path))
        return resolved.is_relative_to(self.root) and not any(
            part.startswith(".") for part in resolved.parts[len(self.root.parts) :]
        )

    def check_path(self, path: Path) -> Path:
        """Return `path`, or raise `ForbiddenPathError` unless it `is_allowed`."""
        if not self.is_allowed(path):
            raise ForbiddenPathError(
                f"{path} is hidden or leads out of the served directory; "
                "serve the directory that holds it"
            )
        return path

    def resolve_id(self, file_id: str) -> Path:
        """Return the checked path of `file_id`, which need not exist."""
        relative = Path(os.fsdecode(unquote_to_bytes(file_id)))
        if relative.anchor or ".." in relative.parts or "\0" in str(relative):
            raise ForbiddenPathError(f"path={file_id!r} must be inside the served directory")
        return self.check_path(self.root / relative)

    def get_id(self, path: Path) -> str:
        """Return the id of a path under the root."""
        return quote_from_bytes(os.fsencode("/".join(path.parts[len(self.root.parts) :])))

    def describe_file(self, path: Path) -> FileReference:
        """Return the reference to a path under the root."""
        relative = "/".join(path.parts[len(self.root.parts) :])
        return FileReference(self.get_id(path), _to_text(path.name), _to_text(relative))

    def get_output_directory(self, path: Path) -> Path:
        """Return the directory of the outputs of `path`, which mirrors its location."""
        directory = self.root / OUTPUT_DIRECTORY_NAME
        relative = path.relative_to(directory if directory in path.parents else self.root)
        return self.check_path(directory / relative.parent)

    def format_message(self, message: object) -> str:
        """Return an error or a warning as valid Unicode, with its paths relative to the root."""
        return _to_text(str(message).replace(f"{self.root}{os.sep}", ""))


def _to_text(text: str) -> str:
    """Replace the surrogates that stand for the undecodable bytes of a file name."""
    return text.encode(errors="replace").decode()
