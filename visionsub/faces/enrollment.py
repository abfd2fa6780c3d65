"""Enrollment from still images: selecting the subject's face in each image."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.subspace import normalize_rows
from visionsub.errors import InputError
from visionsub.faces.color_crops import extract_enrollment_faces
from visionsub.faces.enrollment_checks import EnrolledPeople, find_consistent_faces
from visionsub.faces.extraction import ExtractedFaces, find_dominant_face
from visionsub.faces.image_sources import ImageSources, expand_directories, iterate_images
from visionsub.faces.models.protocol import FaceModel, ModelThresholds
from visionsub.faces.strangers import threshold

GROUP_PHOTO_STRANGER_RATE = 0.1  # lenient, since the user says that the person is in the photo


class EnrollmentOutcome(StrEnum):
    """What enrollment did with an image. The values begin the JSON's `skipped` reasons."""

    ADDED = "added"
    DUPLICATE = "it is enrolled already"
    NO_FACE = "no face was found in it"
    SEVERAL_FACES = "it has several faces, and none is plainly this person"
    MISMATCH = "its face does not match this person's other photos"
    OTHER_PERSON = "its face is that of another enrolled person"
    UNREADABLE = "it cannot be read"


@dataclass(frozen=True, repr=False)
class EnrollmentResult:
    """The outcome for one image.

    Attributes
    ----------
    name : str
        The person.
    source : str
        The image's path, or "array N" for the in-memory image at index N.
    outcome : EnrollmentOutcome
        Whether it was added, or why not.
    error : str or None
        Why the image is unreadable.
    other_name : str or None
        The enrolled person whom the face matches, for the outcome `OTHER_PERSON`.
    """

    name: str
    source: str
    outcome: EnrollmentOutcome
    error: str | None = None
    other_name: str | None = None

    def __repr__(self) -> str:
        return f"EnrollmentResult(source={self.source!r}, outcome={self.outcome.value!r})"

    @property
    def is_added(self) -> bool:
        """Whether a face of this image was stored."""
        return self.outcome == EnrollmentOutcome.ADDED

    @property
    def reason(self) -> str | None:
        """Why the image was skipped; None if it was added."""
        if self.other_name is not None:
            return f"{self.outcome}, {self.other_name}"
        return None if self.is_added else self.outcome.value

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record of `faces enroll` for this image."""
        return {
            "source": self.source,
            **({"status": "error", "error": self.error} if self.error else {"status": "ok"}),
            "files": {},
            "name": self.name,
            "added": self.is_added,
            "skipped": self.reason,
        }


@dataclass(frozen=True, repr=False)
class EnrollmentReport:
    """The result of `Gallery.enroll`.

    Attributes
    ----------
    name : str
        The person.
    results : tuple of EnrollmentResult
        One for each image, in input order.
    """

    name: str
    results: tuple[EnrollmentResult, ...]

    def __repr__(self) -> str:
        counts = f"added={self.added}, skipped={len(self.skipped)}"
        return f"EnrollmentReport(name={self.name!r}, {counts})"

    @property
    def added(self) -> int:
        """The number of images that were added."""
        return sum(result.is_added for result in self.results)

    @property
    def skipped(self) -> list[EnrollmentResult]:
        """The results of the images that were not added."""
        return [result for result in self.results if not result.is_added]

    def to_dict(self) -> dict[str, Any]:
        """Return `name`, the count `added`, and the JSON record of each image under `photos`."""
        photos = [result.to_dict() for result in self.results]
        return {"name": self.name, "added": self.added, "photos": photos}


@dataclass(frozen=True, eq=False)
class EnrollmentCandidate:
    """An image to enroll: its extracted faces, or the error that prevented reading it."""

    source: str
    extracted: ExtractedFaces | None = None
    error: str | None = None


@dataclass(frozen=True, eq=False)
class FaceSample:
    """A face to store in a gallery. `digest` identifies its image, and `source` names it."""

    crop: ImageArray
    descriptor: FloatArray
    digest: bytes
    is_aligned: bool = True
    source: str | None = None


def extract_candidates(
    images: ImageSources, cropped: bool, model: FaceModel
) -> Iterator[EnrollmentCandidate]:
    """Run the face pipeline on each of `images`, and on each image under a directory in them."""
    for index, image in enumerate(expand_directories(iterate_images(images))):
        source = os.fspath(image) if isinstance(image, str | os.PathLike) else f"array {index}"
        try:
            yield EnrollmentCandidate(
                source, extract_enrollment_faces(image, cropped=cropped, model=model)
            )
        except InputError as error:
            yield EnrollmentCandidate(source, error=str(error))


def select_samples(
    name: str,
    candidates: Iterable[EnrollmentCandidate],
    enrolled_sum: FloatArray | None,
    enrolled_digests: Collection[bytes],
    thresholds: ModelThresholds,
) -> tuple[dict[int, FaceSample], list[EnrollmentResult]]:
    """Select the face of `name` in each candidate.

    Parameters
    ----------
    name : str
        The person.
    candidates : iterable of EnrollmentCandidate
        The images.
    enrolled_sum : ndarray of shape (descriptor_size,) or None
        The sum of the person's stored descriptors.
    enrolled_digests : collection of bytes
        The digests of the person's stored images.
    thresholds : ModelThresholds
        Of the model that computed the descriptors.

    Returns
    -------
    samples : dict of int to FaceSample
        The selected faces, by the index of their candidate.
    results : list of EnrollmentResult
        The outcome for each candidate.
    """
    results: list[EnrollmentResult] = []
    pending: dict[int, ExtractedFaces] = {}
    digests = set(enrolled_digests)
    for index, candidate in enumerate(candidates):
        if (extracted := candidate.extracted) is None:
            outcome = EnrollmentOutcome.UNREADABLE
        elif extracted.digest in digests:
            outcome = EnrollmentOutcome.DUPLICATE
        elif not extracted.faces:
            outcome = EnrollmentOutcome.NO_FACE
        else:
            outcome = EnrollmentOutcome.SEVERAL_FACES  # unless a face is selected below
            pending[index] = extracted
            digests.add(extracted.digest)
        results.append(EnrollmentResult(name, candidate.source, outcome, candidate.error))
    samples = _select_subject_faces(pending, enrolled_sum, thresholds)
    for index in samples:
        results[index] = replace(results[index], outcome=EnrollmentOutcome.ADDED)
        if (path := Path(results[index].source)).is_file():
            samples[index] = replace(samples[index], source=path.name)
    return samples, results


def reject_wrong_faces(
    samples: Mapping[int, FaceSample],
    results: Sequence[EnrollmentResult],
    people: EnrolledPeople,
    model: FaceModel,
    find_owner: Callable[[FaceSample], str | None],
) -> list[EnrollmentResult]:
    """Return `results`, with the `samples` that show somebody else marked as skipped.

    `find_owner` returns the person who has a sample's face from the same image, if anyone does.
    """
    checked = list(results)
    for index, sample in samples.items():
        name, cropped = checked[index].name, not sample.is_aligned
        other_name = find_owner(sample) or people.find_other_person(
            name, sample.descriptor, cropped
        )
        if other_name is not None:
            outcome = EnrollmentOutcome.OTHER_PERSON
            checked[index] = replace(checked[index], outcome=outcome, other_name=other_name)
    if indices := [index for index in samples if checked[index].is_added]:
        descriptors = np.array([samples[index].descriptor for index in indices])
        person, cropped = people.get_person(checked[0].name), not samples[indices[0]].is_aligned
        for index in compress(indices, ~find_consistent_faces(descriptors, person, model, cropped)):
            checked[index] = replace(checked[index], outcome=EnrollmentOutcome.MISMATCH)
    return checked


def _select_subject_faces(
    images: Mapping[int, ExtractedFaces],
    enrolled_sum: FloatArray | None,
    thresholds: ModelThresholds,
) -> dict[int, FaceSample]:
    """Select unambiguous faces first, since each improves the reference for the group photos."""
    samples: dict[int, FaceSample] = {}
    # Similarity precedes size, since the largest face of an image may be someone else's.
    for criterion in ("single", "similarity", "size", "similarity"):
        descriptors = [sample.descriptor for sample in samples.values()]
        descriptors += [] if enrolled_sum is None else [enrolled_sum]
        reference = normalize_rows(np.sum(descriptors, axis=0)) if descriptors else None
        for index in sorted(images.keys() - samples.keys()):
            image, face_index = images[index], None
            if criterion == "similarity" and reference is not None:
                face_index = _find_unique_match(image.descriptors @ reference, thresholds)
            elif criterion == "size" or len(image.faces) == 1:
                face_index = find_dominant_face(image.faces)
            if face_index is not None:
                crop, descriptor = image.crops[face_index], image.descriptors[face_index]
                samples[index] = FaceSample(crop, descriptor, image.digest, image.is_aligned)
    return samples


def _find_unique_match(scores: FloatArray, thresholds: ModelThresholds) -> int | None:
    """Return the index of the best of several scores, if it passes the threshold and the margin."""
    second_best, best = np.sort(scores)[-2:]
    min_score = threshold(len(scores), GROUP_PHOTO_STRANGER_RATE, prior=thresholds.impostor_prior)
    is_unique_match = best >= max(min_score, second_best + thresholds.enrollment_margin)
    return int(scores.argmax()) if is_unique_match else None
