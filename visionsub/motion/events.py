"""Events: the time ranges in which something moves."""

from dataclasses import dataclass
from typing import Any

from visionsub.motion.frames import Box, SegmentedFrame, check_segmented_frame

MAX_GAP_S = 2.0  # without motion inside one event; it spans an occlusion or a missed detection
STATIONARY_TIMEOUT_S = 10.0  # after which an object that has stopped, such as a parked car, is idle
MIN_DISPLACEMENT = 0.1  # of a box's edge, relative to its longer side; less is mask noise


@dataclass(frozen=True)
class Event:
    """A time range in which something moves.

    Attributes
    ----------
    start, end : float
        The times of its first and last frames, in seconds.
    ids : tuple of int
        The objects that move in it, in increasing order.
    """

    start: float
    end: float
    ids: tuple[int, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the entry of `events` in the JSON of `visionsub motion segment`."""
        return {"start": self.start, "end": self.end, "ids": list(self.ids)}


class EventDetector:
    """Group a stream of frames into events, which are separated by over 2 s without motion.

    Attributes
    ----------
    events : list of Event
        The events so far, in order.
    is_active : bool
        Whether later frames can still extend the last event.
    """

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.is_active = False
        self._last_displacements: dict[int, tuple[float, Box]] = {}  # time and box, by object id

    def add(self, frame: SegmentedFrame) -> None:
        """Add the next frame of the video."""
        boxes = check_segmented_frame(frame).boxes
        ids = {label for label, box in boxes.items() if self._update_object(label, box, frame.time)}
        if ids and self.is_active:
            event = self.events[-1]
            self.events[-1] = Event(event.start, frame.time, tuple(sorted(ids.union(event.ids))))
        elif ids:
            self.events.append(Event(frame.time, frame.time, tuple(sorted(ids))))
            self.is_active = True
        elif self.is_active and frame.time - self.events[-1].end > MAX_GAP_S:
            self.is_active = False

    def _update_object(self, label: int, box: Box, time: float) -> bool:
        """Record a displacement of the object, and return whether its last one is recent."""
        last = self._last_displacements.get(label)
        if last is None or _is_displaced(box, last[1]):
            last = self._last_displacements[label] = time, box
        return time - last[0] <= STATIONARY_TIMEOUT_S


def _is_displaced(box: Box, reference: Box) -> bool:
    dx, dy, dw, dh = (new - old for new, old in zip(box, reference, strict=True))
    return max(map(abs, (dx, dy, dx + dw, dy + dh))) > MIN_DISPLACEMENT * max(reference[2:])
