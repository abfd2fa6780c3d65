"""Finding the people in the directory that `faces import` reads."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from visionsub.errors import InputError
from visionsub.media.inputs import (
    DEFAULT_OUTPUT_DIRECTORY_NAME,
    OUTPUT_SKIP_REASON,
    find_files,
    list_directory,
)
from visionsub_apps.tasks.faces.group_crops import GROUP_OUTPUT_NAME

LAYOUT_HINT = "give each person a directory of photos, named after them"


@dataclass(frozen=True)
class PersonImages:
    """A person's name and images, and the directory or file that the name comes from."""

    name: str
    source: Path
    image_paths: tuple[Path, ...]


def find_people(directory: Path, on_warning: Callable[[str], None]) -> list[PersonImages]:
    """Return a person for each subdirectory with images or, if there is none, for each image."""
    if directory.is_file():
        raise InputError(
            f"{directory} is not a directory; for one photo use `visionsub faces enroll`"
        )
    images_by_entry = _find_images_by_entry(directory, on_warning)
    subdirectories = [
        path
        for path in list_directory(directory)
        if path.is_dir()
        and not GROUP_OUTPUT_NAME.fullmatch(path.name)
        and path.name != DEFAULT_OUTPUT_DIRECTORY_NAME
    ]
    images = [path for path in images_by_entry if path.is_file()]
    people = [
        PersonImages(path.name, path, tuple(images_by_entry[path]))
        for path in subdirectories
        if path in images_by_entry
    ] or [
        PersonImages(path.stem, path, (path,))
        for path in images
        if not any(map(str.isdigit, path.stem))  # a camera's file name, such as IMG_0042
    ]
    if not people:
        raise InputError(f"{directory} contains no people; {LAYOUT_HINT}")
    for path in sorted({*subdirectories, *images} - {person.source for person in people}):
        on_warning(f"skipped {path}: it belongs to no person; {LAYOUT_HINT}")
    return people


def _find_images_by_entry(
    directory: Path, on_warning: Callable[[str], None]
) -> dict[Path, list[Path]]:
    """Map each entry of `directory` to its images, except the unrenamed outputs of `cluster`."""
    images_by_entry = defaultdict(list)
    warnings: list[str] = []
    groups = {path for path in list_directory(directory) if GROUP_OUTPUT_NAME.fullmatch(path.name)}
    for path in find_files(directory, on_warning=warnings.append):
        parts = path.relative_to(directory).parts
        if not GROUP_OUTPUT_NAME.fullmatch(parts[0]):
            images_by_entry[directory / parts[0]].append(path)
    for warning in warnings:
        if not (groups and warning.endswith(OUTPUT_SKIP_REASON)):
            on_warning(warning)
    if group_count := sum(path.is_dir() for path in groups):
        on_warning(
            f"skipped the group directories that are not renamed to a person ({group_count})"
        )
    return images_by_entry
