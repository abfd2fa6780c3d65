"""Recognition and enrollment on consecutive frames, wherever they come from."""

from dataclasses import dataclass
from typing import Any

from visionsub.faces import EnrollmentSession, FaceTracker, Gallery, TrackedFace
from visionsub.faces.names import check_name
from visionsub.faces.recognition import DEFAULT_STRANGER_RATE
from visionsub.media.video import Frame

GALLERY_POLL_INTERVAL_S = 1.0  # between checks for changes by another program


@dataclass(frozen=True)
class EnrollmentProgress:
    """The subject's track, if there is one, and the completed fraction of the capture."""

    track: int | None
    fraction: float


@dataclass(frozen=True)
class EnrollmentCompletion:
    """How many samples an enrollment captured, and how many of them were new to the gallery."""

    name: str
    sample_count: int
    added_count: int
    skip_reason: str | None = None  # why none was added


@dataclass(frozen=True, eq=False)
class FrameResult:
    """The faces of one frame, and the state of the gallery and of an enrollment after it."""

    frame: Frame
    faces: list[TrackedFace]
    is_gallery_empty: bool
    enrollment: EnrollmentProgress | None = None
    completed_enrollment: EnrollmentCompletion | None = None  # only in the frame that ends one

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record of `faces watch`."""
        faces = [face.to_dict() for face in self.faces]
        return {"frame": self.frame.index, "time": self.frame.time, "faces": faces}


class LiveRecognizer:
    """A face tracker that follows changes to `gallery`, and enrolls into it on request."""

    def __init__(
        self,
        gallery: Gallery,
        stranger_rate: float = DEFAULT_STRANGER_RATE,
        min_size: float | None = None,
    ) -> None:
        self.gallery = gallery
        self._revision, self._poll_time = gallery.get_revision(), 0.0
        self._tracker = FaceTracker(gallery.roster(stranger_rate), min_size)
        self._session: EnrollmentSession | None = None
        self._subject_name = ""

    @property
    def names(self) -> tuple[str, ...]:
        """The people that are currently recognized."""
        return self._tracker.roster.names

    def start_enrollment(self, name: str) -> None:
        """Enroll the dominant face of the next few seconds of frames as `name`."""
        self._subject_name, self._session = check_name(name), EnrollmentSession(self.gallery.model)

    def cancel_enrollment(self) -> None:
        """Discard the enrollment in progress, if there is one."""
        self._session = None

    def process_frame(self, frame: Frame) -> FrameResult:
        """Track and identify the faces of the next frame, and advance the enrollment."""
        if frame.time - self._poll_time >= GALLERY_POLL_INTERVAL_S:
            self._reload_gallery(frame.time)
        faces = self._tracker.update(frame.pixels, frame.time)
        progress = completion = None
        if (session := self._session) is not None:
            session.add_frame(faces, frame.time)
            if session.is_finished:
                completion = self._store_samples(session, frame.time)
            else:
                progress = EnrollmentProgress(session.track, session.progress)
        return FrameResult(frame, faces, not self.names, progress, completion)

    def _store_samples(self, session: EnrollmentSession, time: float) -> EnrollmentCompletion:
        samples, self._session = session.select_samples(), None
        report = self.gallery.enroll_samples(self._subject_name, samples, "camera")
        self._reload_gallery(time)
        reason = report.results[0].reason if samples and not report.added else None
        return EnrollmentCompletion(self._subject_name, len(samples), report.added, reason)

    def _reload_gallery(self, time: float) -> None:
        self._poll_time = time
        if (revision := self.gallery.get_revision()) != self._revision:
            self._revision = revision
            self._tracker.roster = self.gallery.roster(self._tracker.roster.stranger_rate)
