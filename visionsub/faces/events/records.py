"""Visits, and the events that report them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

type EventType = Literal["new", "update", "end", "offline", "online"]


@dataclass(frozen=True)
class Visit:
    """The continuous presence of one person at one camera.

    Attributes
    ----------
    id : str
        The local start time and a random suffix, such as "20270107-083015-4f2a9c".
    camera : str
        The name of the camera.
    name : str or None
        None for an unknown face.
    score : float or None
        The highest similarity to the template of `name`; None unless it was recognized.
    start_time, end_time : datetime
        When the face was first and last visible, with a UTC offset. `end_time` is None while the
        visit is open.
    files : mapping of str to Path
        The "snapshot" and the "clip", if they exist.
    """

    id: str
    camera: str
    name: str | None
    score: float | None
    start_time: datetime
    end_time: datetime | None = None
    files: Mapping[str, Path] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record of `faces events`."""
        return {
            "id": self.id,
            "camera": self.camera,
            "name": self.name,
            "score": None if self.score is None else round(self.score, 4),
            "start_time": _format_time(self.start_time),
            "end_time": self.end_time and _format_time(self.end_time),
            "files": {kind: str(path) for kind, path in self.files.items()},
        }


@dataclass(frozen=True)
class Event:
    """A change of a visit, or of the availability of a camera.

    Attributes
    ----------
    type : {"new", "update", "end", "offline", "online"}
        A visit has one "new", an "update" for each change of its name, and one "end".
    visit : Visit
        Its state after the change. For "offline" and "online" it is the outage, without a name.
    """

    type: EventType
    visit: Visit

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record of `faces watch --events`."""
        return {"type": self.type} | self.visit.to_dict()


def to_local_time(timestamp: float) -> datetime:
    """Convert a POSIX `timestamp` to local time with its UTC offset, rounded to 1 ms."""
    return datetime.fromtimestamp(round(timestamp, 3)).astimezone()


def _format_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")
