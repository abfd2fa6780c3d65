"""Finding and opening input files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from visionsub.errors import InputError
from visionsub.media.output_ledger import OutputLedger, open_ledger

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov"}
    | {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
    | {".264", ".265", ".3g2", ".dav", ".h264", ".h265", ".hevc", ".ivf", ".m2v", ".qt"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".gpr", ".iiq", ".nef", ".nrw", ".orf"}
    | {".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"}
)
UNSUPPORTED_SUFFIXES = frozenset(
    {".braw", ".dcm", ".dpx", ".exr", ".fits", ".hdr", ".jxl", ".psb", ".psd", ".r3d", ".tga"}
)
SKIP_REASONS = {  # of a directory search, for the media that it does not look for
    "this command does not look for still images": IMAGE_SUFFIXES,
    "this command does not look for videos": VIDEO_SUFFIXES,
    "camera raw files are not read; export them as JPEG or TIFF": RAW_SUFFIXES,
    "the format is not supported; convert to JPEG, PNG, TIFF or MP4": UNSUPPORTED_SUFFIXES,
}
MEDIA_SUFFIXES = frozenset[str]().union(*SKIP_REASONS.values())
OUTPUT_SKIP_REASON = "written by visionsub; give the path itself to read it"
MAX_LISTED_PATH_COUNT = 3  # in a warning
# Archivers, file servers and Windows keep thumbnails, snapshots and deleted files in these.
SYSTEM_DIRECTORIES = frozenset(
    {"__macosx", "$recycle.bin", "recycler", "system volume information", "lost+found"}
    | {"@eadir", "@tmp", "#recycle", "#snapshot", "@sharesnap"}  # Synology
    | {"@recycle", "@recently-snapshot", "@__thumb", "@transcode"}  # QNAP
    | {"~snapshot", "network trash folder", "temporary items"}  # NetApp and Netatalk
)
DEFAULT_OUTPUT_DIRECTORY_NAME = "visionsub-out"
# The name of an output that is drawn from an input, unlike a demo sample.
DERIVED_NAME = re.compile(
    r"\.((overlay|faces?|upright|sheet|explore|eigenfaces|background)\.\w+|masks|matte|clips|colmap)$"
)


def list_directory(directory: Path) -> list[Path]:
    """Return the entries of `directory` in name order, except hidden and system entries."""
    try:
        names = sorted(entry.name for entry in directory.iterdir())
    except OSError as error:
        raise make_read_error(directory, error) from error
    return [
        directory / name
        for name in names
        if name[0] != "." and name.casefold() not in SYSTEM_DIRECTORIES
    ]


def find_files(
    directory: Path,
    suffixes: Collection[str] = IMAGE_SUFFIXES,
    *,
    exclude: Collection[Path] = (),
    on_warning: Callable[[str], None] = lambda _: None,
    is_allowed: Callable[[Path], bool] = lambda _: True,
) -> Iterator[Path]:
    """Search a directory recursively, in name order.

    The outputs of visionsub are skipped, unless `directory` holds no other media.

    Parameters
    ----------
    directory : Path
        The root of the search.
    suffixes : collection of str
        Lowercase suffixes, with the dot. They match in any case.
    exclude : collection of Path
        Output directories. In them, as in `visionsub-out`, a file that is named like an output is
        skipped even if the ledger does not list it. Other files in them are found.
    on_warning : callable
        Called with one message for each reason for which media files are skipped.
    is_allowed : callable
        The files and subdirectories that it rejects are skipped without being opened.

    Yields
    ------
    Path
        Each matching file, and each unreadable subdirectory, so that it fails as a single input
        and does not abort the search.
    """
    searched_suffixes = MEDIA_SUFFIXES.union(suffixes)
    with open_ledger() as ledger:
        output_directories = set(map(os.path.realpath, exclude))
        search = _DirectorySearch(searched_suffixes, is_allowed, ledger, output_directories)
        paths = list(search.walk_directory(directory))
    outputs = search.outputs
    if outputs and not paths and not search.has_output_subdirectory:
        paths, outputs = _select_outputs_as_inputs(outputs, searched_suffixes, is_allowed)
    skipped = defaultdict(list)
    for path in paths:
        if (suffix := path.suffix.lower()) in suffixes or path.is_dir():
            yield path
        else:
            skipped[next(key for key in SKIP_REASONS if suffix in SKIP_REASONS[key])].append(path)
    skipped[OUTPUT_SKIP_REASON] = [p for p in outputs if p.suffix.lower() in suffixes or p.is_dir()]
    for reason, skipped_paths in skipped.items():
        if skipped_paths:
            on_warning(f"skipped {_format_paths(skipped_paths)}: {reason}")


@dataclass
class _DirectorySearch:
    """A recursive search that sets the outputs of visionsub aside, if it has a `ledger`."""

    suffixes: Collection[str]
    is_allowed: Callable[[Path], bool]
    ledger: OutputLedger | None = None
    output_directories: Collection[str] = ()  # resolved
    outputs: list[Path] = field(default_factory=list)
    has_output_subdirectory: bool = False

    def walk_directory(
        self, directory: Path, ancestors: tuple[str, ...] = (), is_output_directory: bool = False
    ) -> Iterator[Path]:
        resolved = os.path.realpath(directory)
        if resolved in ancestors:  # a cycle of symbolic links
            return
        if ancestors and (
            directory.name == DEFAULT_OUTPUT_DIRECTORY_NAME or resolved in self.output_directories
        ):
            is_output_directory = self.has_output_subdirectory = True
        for path in filter(self.is_allowed, list_directory(directory)):
            is_directory = path.is_dir()
            if not is_directory and path.suffix.lower() not in self.suffixes:
                continue
            if self.ledger and _is_output(path, self.ledger, is_output_directory):
                self.outputs.append(path)
            elif is_directory and os.access(path, os.R_OK):
                yield from self.walk_directory(path, (*ancestors, resolved), is_output_directory)
            else:
                yield path


def _is_output(path: Path, ledger: OutputLedger, is_in_output_directory: bool = False) -> bool:
    """A sample that the user has moved is an input; a moved overlay is not."""
    is_derived = bool(DERIVED_NAME.search(path.name))
    if is_derived and is_in_output_directory:
        return True
    return ledger.has_output(path, may_have_moved=is_derived)


def _select_outputs_as_inputs(
    outputs: list[Path], suffixes: Collection[str], is_allowed: Callable[[Path], bool]
) -> tuple[list[Path], list[Path]]:
    """Return the files to read, which are the samples and crops if any, and the skipped outputs."""
    derived = [path for path in outputs if DERIVED_NAME.search(path.name)]
    skipped = dict.fromkeys(derived if len(derived) < len(outputs) else ())
    search = _DirectorySearch(suffixes, is_allowed)
    selected = (path for path in outputs if path not in skipped)
    groups = (search.walk_directory(path) if path.is_dir() else [path] for path in selected)
    return list(chain.from_iterable(groups)), list(skipped)


def _format_paths(paths: list[Path]) -> str:
    """List a few paths, with different suffixes first, and count the others."""
    first_by_suffix = {path.suffix.lower(): path for path in reversed(paths)}
    listed = list(dict.fromkeys([*sorted(first_by_suffix.values()), *paths]))
    listed = listed[: max(MAX_LISTED_PATH_COUNT, len(first_by_suffix))]
    unlisted_count = len(paths) - len(listed)
    return ", ".join(map(str, listed)) + (f" and {unlisted_count:,} more" if unlisted_count else "")


def list_numbered_frames(directory: Path) -> list[Path]:
    """Return the image files directly in `directory`, in natural sort order (2 before 10).

    Outputs that visionsub wrote beside them, such as their overlays, are left out.
    """
    paths = [path for path in list_directory(directory) if path.suffix.lower() in IMAGE_SUFFIXES]
    with open_ledger() as ledger:
        frames = [path for path in paths if not _is_output(path, ledger)]
    return sorted(frames or paths, key=_make_natural_sort_key)


def read_header(path: Path, size: int) -> bytes:
    """Read the first `size` bytes of an input file.

    Raises
    ------
    InputError
        If `path` is missing, unreadable, empty or not a regular file.
    """
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe could block forever
            raise InputError(f"{path} is not a regular file; give the path of one")
        with path.open("rb") as file:
            header = file.read(size)
    except OSError as error:
        raise make_read_error(path, error) from error
    if not header:
        raise InputError(f"{path} is empty; copy it again")
    return header


def make_raw_error(name: str) -> InputError:
    """Return the error to raise for the camera raw file `name`."""
    return InputError(f"{name} is a camera raw file; export it as JPEG or TIFF")


def make_read_error(path: Path, error: OSError) -> InputError:
    """Return the error to raise when `error` prevents reading `path`."""
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path} does not exist; check the path")
    return InputError(f"cannot read {path} ({error.strerror}); check the path and its permissions")


def _make_natural_sort_key(path: Path) -> list[str | int]:
    tokens = re.split(r"(\d+)", path.stem.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)]
