"""Checks that the faces to enroll show the named person, and nobody else in the gallery."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionsub.arrays import BoolArray, FloatArray
from visionsub.engine.subspace import normalize_rows
from visionsub.faces.models.protocol import FaceModel
from visionsub.faces.names import make_name_key
from visionsub.faces.recognition import GallerySnapshot

OTHER_PERSON_RATE = 1e-4  # at which a new person's face is mistaken for anyone in the gallery
MISMATCH_RATE = 0.3  # of impostors that pass a threshold so low that the person rarely fails it
SAME_PERSON_RATE = 0.03  # at which two sets of photos of different people pass for one person's
MIN_MAJORITY_FACE_COUNT = 3  # of two faces that differ, either may be the wrong one
MAX_SEED_FACE_COUNT = 200  # searched for the most similar pair


@dataclass(frozen=True, eq=False)
class PersonSum:
    """A person's name, and the sum and number of their descriptors."""

    name: str
    descriptor_sum: FloatArray
    photo_count: int


class EnrolledPeople:
    """The people of a gallery, which an import updates without reading the gallery again."""

    def __init__(self, snapshot: GallerySnapshot) -> None:
        self._model = snapshot.model
        self._people = list(
            map(
                PersonSum,
                snapshot.names,
                snapshot.descriptor_sums,
                snapshot.photo_counts,
                strict=True,
            )
        )
        self._indices = {make_name_key(name): index for index, name in enumerate(snapshot.names)}
        self._means = normalize_rows(snapshot.descriptor_sums)  # may have spare rows

    def get_person(self, name: str) -> PersonSum | None:
        """Return the person called `name`, if they are enrolled."""
        index = self._indices.get(make_name_key(name))
        return None if index is None else self._people[index]

    def add_descriptor(self, name: str, descriptor: FloatArray) -> None:
        """Record a face that was stored."""
        index = self._indices.setdefault(make_name_key(name), len(self._people))
        if index == len(self._people):
            self._people.append(PersonSum(name, np.zeros_like(descriptor), 0))
        if index == len(self._means):
            self._means = np.pad(self._means, ((0, index + 1), (0, 0)))
        person = self._people[index]
        total = person.descriptor_sum + descriptor
        self._people[index] = PersonSum(person.name, total, person.photo_count + 1)
        self._means[index] = normalize_rows(total)

    def find_other_person(self, name: str, descriptor: FloatArray, cropped: bool) -> str | None:
        """Return the name of someone who matches `descriptor` clearly, and better than `name`."""
        if not self._people:
            return None
        nearest = self._people[int((self._means[: len(self._people)] @ descriptor).argmax())]
        if nearest is self.get_person(name):
            return None
        rate = OTHER_PERSON_RATE / len(self._people)
        snapshot = GallerySnapshot.from_person(
            nearest.descriptor_sum, nearest.photo_count, rate, self._model
        )
        [margin] = snapshot.compute_margins(descriptor, cropped=cropped)
        return nearest.name if margin >= 0 else None


def find_consistent_faces(
    descriptors: FloatArray, person: PersonSum | None, model: FaceModel, cropped: bool
) -> BoolArray:
    """Return which `descriptors` may show the person, by region growing.

    The seed is the person's stored faces or, for a new person, the majority of `descriptors`. So
    several photos of one wrong person do not confirm each other.
    """
    is_accepted = np.zeros(len(descriptors), bool)
    if person is None:
        if len(descriptors) < MIN_MAJORITY_FACE_COUNT:
            return ~is_accepted
        is_accepted[_find_seed_pair(descriptors[:MAX_SEED_FACE_COUNT])] = True
        person = PersonSum("", np.zeros_like(descriptors[0]), 0)
    while not is_accepted.all():
        total = person.descriptor_sum + descriptors[is_accepted].sum(axis=0)
        count, rate = person.photo_count + int(is_accepted.sum()), MISMATCH_RATE
        if count == 1:  # one photo is weak evidence of what a person looks like
            rate = 1 - (1 - rate) ** 2
        snapshot = GallerySnapshot.from_person(total, count, rate, model)
        is_match = snapshot.compute_margins(descriptors, cropped=cropped)[:, 0] >= 0
        if not (is_match & ~is_accepted).any():
            break
        is_accepted |= is_match
    return is_accepted


def is_one_person(albums: Sequence[Sequence[FloatArray]], model: FaceModel, cropped: bool) -> bool:
    """Return whether the descriptors of each of `albums` match those of the others on average."""
    sums, counts = np.array([np.sum(album, axis=0) for album in albums]), list(map(len, albums))
    if len(albums) < 2:
        return True
    total, total_count = sums.sum(axis=0), sum(counts)
    for album_sum, count in zip(sums, counts, strict=True):
        others = GallerySnapshot.from_person(
            total - album_sum, total_count - count, SAME_PERSON_RATE, model
        )
        if others.compute_margins(album_sum / count, cropped=cropped)[0] < 0:
            return False
    return True


def _find_seed_pair(descriptors: FloatArray) -> Sequence[int]:
    """Return the indices of the medoid and of its nearest neighbor."""
    similarities = descriptors @ descriptors.T
    np.fill_diagonal(similarities, 0)
    medoid = int(similarities.sum(axis=1).argmax())
    similarities[medoid, medoid] = -np.inf
    return [medoid, int(similarities[medoid].argmax())]
