"""Enrollment from video: sharp and diverse samples from a few seconds of one track."""

from collections.abc import Sequence

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.alignment import compute_sharpness
from visionsub.faces.enrollment import FaceSample
from visionsub.faces.extraction import compute_digest, find_dominant_face
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel
from visionsub.faces.recognition import DEFAULT_STRANGER_RATE, GallerySnapshot
from visionsub.faces.tracking.track import TrackedFace

CAPTURE_DURATION_S = 3.0  # long enough to turn the head slightly each way
SESSION_TIMEOUT_S = 15.0  # after which a session without a subject ends
SUBJECT_TIMEOUT_S = 1.0  # a subject who is absent for longer has left
MIN_PARTIAL_PROGRESS = 0.3  # at which a capture is kept if its subject leaves and none follows
MAX_SAMPLE_COUNT = 8  # more samples barely change a person's mean descriptor
MIN_RELATIVE_SHARPNESS = 0.8  # of the upper quartile; motion blur is well below it
MAX_SAMPLE_SIMILARITY = 0.9  # more similar frames differ mostly by noise


class EnrollmentSession:
    """Collect the crops of one subject from tracked frames, until `is_finished`.

    The subject is the only or the dominant face. The capture restarts if the subject changes, so
    all samples come from one track.

    Parameters
    ----------
    model : FaceModel
        The model of the gallery that will store the samples.

    Attributes
    ----------
    track : int or None
        The subject's track.
    progress : float
        Completed fraction of the capture, from 0 to 1.
    is_finished : bool
        Whether the capture is complete, or the session has timed out.
    """

    def __init__(self, model: FaceModel = BUILTIN_MODEL) -> None:
        self.track: int | None = None
        self.progress = 0.0
        self.is_finished = False
        self._model = model
        self._crops: list[ImageArray] = []
        self._start_time: float | None = None
        self._capture_start_time = self._last_seen_time = 0.0

    def add_frame(self, faces: Sequence[TrackedFace], time: float) -> None:
        """Add the result of `FaceTracker.update` for the frame at `time` seconds."""
        self._start_time = time if self._start_time is None else self._start_time
        subject = next((face for face in faces if face.track == self.track), None)
        has_left = time - self._last_seen_time > SUBJECT_TIMEOUT_S
        if subject is None and (self.track is None or has_left):
            subject = self._select_subject(faces, time)
        if subject is not None:
            self._last_seen_time = time
            self.progress = min(1, (time - self._capture_start_time) / CAPTURE_DURATION_S)
            self._crops += [] if subject.crop is None else [subject.crop]
        has_timed_out = self.track is None and time - self._start_time > SESSION_TIMEOUT_S
        self.is_finished = self.progress == 1 or has_timed_out

    def select_samples(self) -> list[FaceSample]:
        """Select sharp crops by farthest-point sampling, for `Gallery.add_samples`.

        The result is empty if the samples do not match each other, as with a tiny or blurred face.
        """
        if not self._crops:
            return []
        crops = _rank_sharp_crops(self._crops)
        descriptors = self._model.compute_descriptors(crops)
        selected, similarities = [0], descriptors @ descriptors[0]
        while len(selected) < MAX_SAMPLE_COUNT and similarities.min() < MAX_SAMPLE_SIMILARITY:
            selected.append(int(similarities.argmin()))
            similarities = np.maximum(similarities, descriptors @ descriptors[selected[-1]])
        if not _is_self_consistent(descriptors[selected], self._model):
            return []
        return [FaceSample(crops[i], descriptors[i], compute_digest(crops[i])) for i in selected]

    def _select_subject(self, faces: Sequence[TrackedFace], time: float) -> TrackedFace | None:
        index = find_dominant_face([face.face for face in faces])
        subject = None if index is None else faces[index]
        self.track = None if subject is None else subject.track
        if subject is not None or self.progress < MIN_PARTIAL_PROGRESS:
            self._crops, self._capture_start_time, self.progress = [], time, 0
        return subject


def _rank_sharp_crops(crops: Sequence[ImageArray]) -> list[ImageArray]:
    """Drop the blurred crops, and sort the rest by descending sharpness."""
    sharpness = np.array([compute_sharpness(crop) for crop in crops])
    min_sharpness = MIN_RELATIVE_SHARPNESS * np.quantile(sharpness, 0.75)
    return [crops[index] for index in np.argsort(-sharpness) if sharpness[index] >= min_sharpness]


def _is_self_consistent(descriptors: FloatArray, model: FaceModel) -> bool:
    """Return whether at least half of `descriptors` match their leave-one-out template."""
    if (other_count := len(descriptors) - 1) == 0:
        return True
    margins = [
        GallerySnapshot.from_person(
            descriptors.sum(axis=0) - row, other_count, DEFAULT_STRANGER_RATE, model
        ).compute_margins(row)
        for row in descriptors
    ]
    return bool(np.median(margins) >= 0)
