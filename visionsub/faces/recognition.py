"""Open-set identification by the cosine similarity between descriptors and templates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import normalize_rows
from visionsub.errors import ParameterError
from visionsub.faces import strangers
from visionsub.faces.extraction import ExtractedFaces, extract_faces
from visionsub.faces.geometry import Face
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel
from visionsub.faces.templates import Templates
from visionsub.media.photo import ImageSource

DEFAULT_STRANGER_RATE = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Identity:
    """The identification of one face. With an empty gallery, only `face` is set.

    Attributes
    ----------
    face : Face
        The detection.
    name : str or None
        `nearest` if `score` reaches that person's threshold, and no other face of the image
        matches them better; None for an unknown face.
    nearest : str or None
        The person with the highest score.
    score : float or None
        Cosine similarity to the template of `nearest`.
    """

    face: Face
    name: str | None = None
    nearest: str | None = None
    score: float | None = None

    def __repr__(self) -> str:
        return f"Identity({self._format_fields()})"

    @property
    def xyxy(self) -> tuple[int, int, int, int]:
        """The integer corners of `face`, clipped to the image."""
        return self.face.xyxy

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON fields of `face`, and `name`, `nearest` and `score`."""
        score = None if self.score is None else round(self.score, 4)
        return self.face.to_dict() | {"name": self.name, "nearest": self.nearest, "score": score}

    def _format_fields(self) -> str:
        score = None if self.score is None else round(self.score, 3)
        return f"name={self.name!r}, score={score}, xyxy={self.xyxy}"


@dataclass(frozen=True, eq=False, repr=False)
class GallerySnapshot:
    """An immutable copy of a gallery's people, for identification. `Gallery.roster` creates it.

    Attributes
    ----------
    names : tuple of str
        The enrolled people.
    descriptor_sums : ndarray of shape (n_people, descriptor_size)
        The sum of each person's descriptors.
    photo_counts : tuple of int
        The number of descriptors in each sum.
    stranger_rate : float
        Target fraction of impostors that get any name (the FPIR).
    model : FaceModel
        The model that computed the descriptors.
    """

    names: tuple[str, ...]
    descriptor_sums: FloatArray
    photo_counts: tuple[int, ...]
    stranger_rate: float = DEFAULT_STRANGER_RATE
    model: FaceModel = BUILTIN_MODEL

    def __post_init__(self) -> None:
        rate: object = self.stranger_rate
        if not (isinstance(rate, Real) and 0 < float(rate) < 1):
            raise ParameterError(
                f"stranger_rate={rate!r} must be a fraction between 0 and 1, such as 0.01 for 1%"
            )

    @classmethod
    def from_person(
        cls, descriptor_sum: FloatArray, photo_count: int, stranger_rate: float, model: FaceModel
    ) -> Self:
        """Create the snapshot of a gallery with one unnamed person, for verification."""
        return cls(("",), descriptor_sum[None], (photo_count,), stranger_rate, model)

    def __repr__(self) -> str:
        return f"GallerySnapshot(people={len(self.names)}, stranger_rate={self.stranger_rate:g})"

    @cached_property
    def templates(self) -> Templates:
        """The template of each person."""
        return Templates(self.descriptor_sums)

    @cached_property
    def thresholds(self) -> FloatArray:
        """The minimum score of a match with each person, for aligned faces of high hubness."""
        return self._compute_thresholds(cropped=False)

    @cached_property
    def cropped_thresholds(self) -> FloatArray:
        """The same for pre-cropped faces, whose common framing makes them more similar."""
        return self._compute_thresholds(cropped=True)

    def identify(
        self, photo: ImageSource, *, cropped: bool = False, min_size: float | None = None
    ) -> list[Identity]:
        """Detect and identify the faces in an image.

        Parameters
        ----------
        photo : path, array, Photo, bytes or file object
            The image.
        cropped : bool
            Treat the whole image as one pre-cropped face, and skip detection.
        min_size : float, optional
            Width in pixels of the smallest face, as in `detect`.

        Returns
        -------
        list of Identity
            By descending detection score.
        """
        extracted = extract_faces(photo, cropped=cropped, min_size=min_size, model=self.model)
        return self.identify_extracted(extracted, cropped)

    def identify_extracted(self, extracted: ExtractedFaces, cropped: bool) -> list[Identity]:
        """Like `identify`, for the faces of one image that this model has already extracted."""
        identities = self.assign_identities(extracted.faces, extracted.descriptors, cropped=cropped)
        for index in self.find_name_conflicts(identities, extracted.descriptors):
            identities[index] = replace(identities[index], name=None)
        return identities

    def compute_scores(self, descriptors: FloatArray) -> FloatArray:
        """Return the (..., n_people) scores of `descriptors` of shape (..., descriptor_size)."""
        return descriptors @ self.templates.vectors.T

    def compute_thresholds(self, descriptors: FloatArray, *, cropped: bool = False) -> FloatArray:
        """Return the thresholds for `compute_scores`. A face of low hubness lowers them."""
        excess_hubness = strangers.get_hubness(descriptors)[..., None] - self._hubness
        slope = self.model.thresholds.impostor_prior.hubness_slope
        thresholds = self.cropped_thresholds if cropped else self.thresholds
        return np.asarray(thresholds + slope * np.minimum(excess_hubness, 0))

    def compute_margins(self, descriptors: FloatArray, *, cropped: bool = False) -> FloatArray:
        """Return the scores of `descriptors` minus their thresholds."""
        thresholds = self.compute_thresholds(descriptors, cropped=cropped)
        return self.compute_scores(descriptors) - thresholds

    def assign_identities(
        self, faces: Sequence[Face], descriptors: FloatArray, *, cropped: bool = False
    ) -> list[Identity]:
        """Apply the threshold to each face's highest score, regardless of the other faces."""
        if not self.names:
            return [Identity(face) for face in faces]
        all_scores = self.compute_scores(descriptors)
        all_thresholds = self.compute_thresholds(descriptors, cropped=cropped)
        identities = []
        for face, scores, thresholds in zip(faces, all_scores, all_thresholds, strict=True):
            index = scores.argmax()
            nearest, score = self.names[index], float(scores[index])
            name = nearest if score >= thresholds[index] else None
            identities.append(Identity(face, name, nearest, score))
        return identities

    def find_name_conflicts(
        self, identities: Sequence[Identity], descriptors: FloatArray
    ) -> dict[int, int]:
        """Map the index of each face that must yield its name to that of the face that keeps it.

        Of the faces of one image, the best match keeps a name, and so do its near copies.
        """
        unit_vectors, best_by_name, conflicts = normalize_rows(descriptors), dict[str, int](), {}
        for index in sorted(range(len(identities)), key=lambda i: -(identities[i].score or 0)):
            if (name := identities[index].name) is not None:
                best = best_by_name.setdefault(name, index)
                similarity = unit_vectors[index] @ unit_vectors[best]
                if similarity < self.model.thresholds.near_copy_similarity:
                    conflicts[index] = best
        return conflicts

    @cached_property
    def _hubness(self) -> FloatArray:
        centroids = self.descriptor_sums / np.array(self.photo_counts, np.float32)[:, None]
        return strangers.get_hubness(centroids)

    def _compute_thresholds(self, *, cropped: bool) -> FloatArray:
        prior = self.model.thresholds.impostor_prior
        return strangers.thresholds(
            self.templates, self.photo_counts, self.stranger_rate, cropped=cropped, prior=prior
        )
