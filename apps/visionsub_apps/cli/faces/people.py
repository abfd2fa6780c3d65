"""`faces list`, `faces rename`, `faces merge` and `faces forget`."""

import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from visionsub.errors import InputError, ParameterError
from visionsub_apps.cli import console
from visionsub_apps.cli.faces.options import ENROLL_HINT, GalleryFile
from visionsub_apps.cli.options import Json

if TYPE_CHECKING:
    from visionsub.faces import Gallery

Yes = Annotated[bool, Parameter(name=["--yes", "-y"], help="Do not ask for confirmation.")]


def list_people(
    name: str | None = None, /, *, gallery: GalleryFile = None, json: Json = False
) -> None:
    """List the enrolled people, or the photos of one person.

    Parameters
    ----------
    name
        The person whose photos to list, each with the id that `forget --photo` takes.
    """
    from visionsub.faces import Gallery

    store = Gallery(gallery)
    if name is not None:
        _print_photos(store, name, json)
        return
    people = store.list_people()
    for person in people:
        if json:
            console.print_json(person.to_dict())
        else:
            photo_count = console.format_count(person.photo_count, "photo")
            console.print_text(f"{person.name}: {photo_count}")
    if not people:
        console.print_warning(f"nobody is enrolled in {store.path}; {ENROLL_HINT}")
    elif not json:
        person_count = console.format_count(len(people), "person", "people")
        console.print_text(f"{person_count} in {store.path}")


def rename_person(old: str, new: str, /, *, gallery: GalleryFile = None) -> None:
    """Change a person's name.

    Parameters
    ----------
    old
        The current name.
    new
        The new name.
    """
    from visionsub.faces import Gallery

    Gallery(gallery).rename(old, new)
    console.print_text(f"{old} is now {new}")


def merge_people(
    source: str, target: str, /, *, yes: Yes = False, gallery: GalleryFile = None
) -> None:
    """Move all photos of a person to another person. This cannot be undone.

    Parameters
    ----------
    source
        The person who is deleted.
    target
        The person who gets the photos.
    """
    from visionsub.faces import Gallery
    from visionsub_apps.batch.checkpoint import discard_checkpoints

    store = Gallery(gallery)
    descriptions = _describe_person(store, source), _describe_person(store, target)
    if store.get_person(source) == store.get_person(target):
        raise InputError(f"SOURCE and TARGET are both {target!r}; give two different people")
    if yes or _ask_confirmation("permanently merge {} into {}? [y/N]".format(*descriptions)):
        store.merge(source, target)
        discard_checkpoints(store.path)
        console.print_text(f"Merged {source} into {_describe_person(store, target)}")
    else:
        console.print_text("Kept {} and {}".format(*descriptions))


def forget_person(
    name: str,
    /,
    *,
    photo: int | None = None,
    yes: Yes = False,
    gallery: GalleryFile = None,
) -> None:
    """Permanently erase a person, with their visits, snapshots and clips; or one photo.

    Parameters
    ----------
    name
        The person to erase.
    photo
        Erase only the photo with this id, from `faces list NAME`.
    """
    from visionsub.faces import Gallery
    from visionsub_apps.batch.checkpoint import discard_checkpoints

    store = Gallery(gallery)
    description = _describe_person(store, name)
    if photo is not None:
        photo_ids = [item.id for item in store.list_photos(name)]
        if photo not in photo_ids:
            raise InputError(
                f"{name!r} has no photo with the id {photo}; see `visionsub faces list NAME`"
            )
        if len(photo_ids) > 1:  # erasing the only photo erases the person, so it is confirmed
            store.forget_photo(name, photo)
            console.print_text(f"Forgot photo {photo} of {name}")
            return
    erased = description + _describe_visits(store, name)
    if yes or _ask_confirmation(f"permanently erase {erased}? [y/N]"):
        store.forget(name)
        discard_checkpoints(store.path)  # those of an interrupted `identify` contain names
        console.print_text(f"Forgot {erased}")
    else:
        console.print_text(f"Kept {description}")


def _print_photos(gallery: Gallery, name: str, json: bool) -> None:
    for photo in gallery.list_photos(name):
        if json:
            console.print_json(photo.to_dict())
        else:
            console.print_text(f"{photo.id}: {photo.source or '(no file name)'}")


def _describe_person(gallery: Gallery, name: str) -> str:
    return f"{name} ({console.format_count(gallery.get_person(name).photo_count, 'photo')})"


def _describe_visits(gallery: Gallery, name: str) -> str:
    if not (visit_ids := gallery.find_visit_ids(name)):
        return ""
    text = f", with {console.format_count(len(visit_ids), 'visit')}"
    if companions := gallery.events.list_companions(visit_ids):
        visits = console.format_count(len(companions), "visit")
        text += f", and the snapshots and clips of {visits} by others who were in the frame"
    return text


def _ask_confirmation(question: str) -> bool:
    console.print_warning(question)
    if not (answer := sys.stdin.readline() if sys.stdin else ""):
        raise ParameterError("stdin gave no answer, so nothing was changed; add --yes")
    return answer.strip().lower() in ("y", "yes")
