"""Telling a directory of people (Family/Ada) from one person's albums (Ada/Holiday), by faces."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from visionsub.faces import FaceModel
from visionsub.faces.enrollment import EnrollmentCandidate
from visionsub.faces.enrollment_checks import is_one_person
from visionsub.faces.extraction import find_dominant_face
from visionsub_apps.tasks.faces.people_directory import LAYOUT_HINT, PersonImages

type Candidates = list[EnrollmentCandidate]


def split_nested_people(
    entries: Sequence[PersonImages],
    candidates: Iterator[EnrollmentCandidate],
    model: FaceModel,
    on_warning: Callable[[str], None],
) -> Iterator[tuple[str, Candidates]]:
    """Yield the name and the candidates of each person under the top-level `entries`.

    `candidates` has one item for each image of `entries`, in order. A nested person is named by
    their directory or, if that name occurs twice in the tree, by its relative path.
    """
    directories = {path for entry in entries for path in _list_directories(entry)}
    name_counts = Counter(path.name.strip() for path in directories)
    has_groups, ambiguous = False, []

    def name_person(directory: Path, entry: PersonImages) -> str:
        is_unique = name_counts[directory.name.strip()] == 1
        return (
            directory.name if is_unique else directory.relative_to(entry.source.parent).as_posix()
        )

    for entry in entries:
        own = list(islice(candidates, len(entry.image_paths)))
        if all(path.parent in (entry.source, entry.source.parent) for path in entry.image_paths):
            yield entry.name, own
            continue
        people = _split_directory(entry.source, own, model)
        if len(people) > 1:
            has_groups = True
            yield from ((name_person(path, entry), items) for path, items in people.items())
            assigned = {item for items in people.values() for item in items}
            for source in (item.source for item in own if item not in assigned):
                on_warning(f"skipped {source}: it belongs to no person; {LAYOUT_HINT}")
        elif entry.source in people:
            yield entry.name, own
        else:
            ambiguous.append((entry, next(iter(people)), own))
    # Faces cannot tell Work/Cy from Cy/Holiday, so these follow the rest of the tree.
    for entry, directory, own in ambiguous:
        yield name_person(directory, entry) if has_groups else entry.name, own


def _list_directories(entry: PersonImages) -> set[Path]:
    parents = {parent for path in entry.image_paths for parent in path.parents}
    return {parent for parent in parents if parent.is_relative_to(entry.source)}


def _split_directory(
    directory: Path, candidates: Candidates, model: FaceModel
) -> dict[Path, Candidates]:
    """Return the directory of each person under `directory`, with their candidates."""
    parts = defaultdict[Path, Candidates](list)
    for candidate in candidates:
        names = Path(candidate.source).relative_to(directory).parts[:-1]
        is_named = bool(names) and names[0].lstrip()[:1].isalpha()  # unlike a year or a date
        parts[directory / names[0] if is_named else directory].append(candidate)
    people = {
        path: items
        for child in sorted(parts.keys() - {directory})
        for path, items in _split_directory(child, parts[child], model).items()
    }
    if len(parts) == 1 and people:
        return people
    if len(people) < 2 or _has_one_person(people.values(), model):
        return {directory: candidates}
    return people


def _has_one_person(albums: Iterable[Candidates], model: FaceModel) -> bool:
    images = [[item.extracted for item in album if item.extracted] for album in albums]
    descriptors = [
        [
            image.descriptors[index]
            for image in album
            if (index := find_dominant_face(image.faces)) is not None
        ]
        for album in images
    ]
    cropped = any(not image.is_aligned for album in images for image in album)
    return is_one_person([album for album in descriptors if album], model, cropped)
