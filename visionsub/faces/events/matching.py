"""Finding a person among the visits that have no name."""

from collections.abc import Callable
from contextlib import suppress

from visionsub.errors import InputError
from visionsub.faces.events.store import EventStore
from visionsub.faces.recognition import GallerySnapshot

FALSE_MATCH_RATE = 1e-4  # a false match erases another person's visit


def find_matching_visits(
    store: EventStore, name: str, load_roster: Callable[[float], GallerySnapshot]
) -> list[str]:
    """Return the ids of the unnamed visits that match `name`, such as those before the enrollment.

    `load_roster` takes a stranger rate, and is called only if there are unnamed visits.
    """
    if not (visit_ids := [visit.id for visit in store.list_visits() if visit.name is None]):
        return []
    roster = load_roster(FALSE_MATCH_RATE)
    index, matching_ids = roster.names.index(name), []
    for visit_id in visit_ids:
        with suppress(InputError):  # erased meanwhile
            descriptor = roster.model.compute_descriptors(store.read_crops(visit_id)).mean(axis=0)
            scores, thresholds = (
                roster.compute_scores(descriptor),
                roster.compute_thresholds(descriptor),
            )
            if scores.argmax() == index and scores[index] >= thresholds[index]:
                matching_ids.append(visit_id)
    return matching_ids
