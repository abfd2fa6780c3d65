"""The Camera page: live recognition on frames from the browser or a stream, and the visits."""

from collections.abc import Callable
from typing import Any

from visionsub.errors import InputError
from visionsub.faces import EnrollmentOutcome, Gallery, enroll_visit
from visionsub_apps.web.messages import StartMessage
from visionsub_apps.web.services.live_session import LiveSession, SessionMessage


class CameraService:
    """Creates live sessions, and reads and edits the visits that any recorder has stored."""

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery

    def create_session(
        self, start: StartMessage, send_message: Callable[[SessionMessage], None]
    ) -> LiveSession:
        return LiveSession(self.gallery, start, send_message)

    def list_names(self) -> list[str]:
        return [person.name for person in self.gallery.list_people()]

    def list_visits(self, limit: int) -> list[dict[str, Any]]:
        """Return the records of `faces events` without their file paths, the latest first."""
        records = (visit.to_dict() for visit in self.gallery.events.list_visits(limit=limit))
        return [{k: v for k, v in record.items() if k != "files"} for record in records][::-1]

    def name_visitor(self, visit_id: str, name: str) -> None:
        """Enroll the face of a visit, or raise `InputError` with the reason that it is rejected."""
        report = enroll_visit(self.gallery, name, visit_id)
        outcomes = {result.outcome for result in report.results}
        if outcomes.isdisjoint([EnrollmentOutcome.ADDED, EnrollmentOutcome.DUPLICATE]):
            reason = report.results[0].reason if report.results else "it has no clear face"
            raise InputError(f"the visit was not enrolled: {reason}; check the name")
