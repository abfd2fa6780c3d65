"""Counting the objects that cross a line segment, by direction, with a Schmitt trigger."""

import math
from bisect import insort
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from visionsub.errors import ParameterError
from visionsub.media.image_ops import Size
from visionsub.motion.coordinates import (
    Point,
    check_inside_frame,
    compute_signed_distance,
    convert_to_points,
    format_points,
)
from visionsub.motion.frames import Box, SegmentedFrame, check_segmented_frame

HYSTERESIS = 0.2  # on each side of the line, in box extents across it; above the jitter of a mask
OBJECT_TIMEOUT_S = 5.0  # after which an absent object is forgotten, as its id may be reused
MIN_LINE_LENGTH_PX = 2  # a shorter line is degenerate, or given in fractions of the frame


@dataclass(frozen=True)
class Crossing:
    """One object's passage over the line.

    Attributes
    ----------
    time : float
        When the center of its box was on the line, in seconds.
    id : int
        The object.
    direction : str
        In the image: "left" or "right" across a line that is at least as tall as it is wide,
        otherwise "up" or "down".
    """

    time: float
    id: int
    direction: str

    def to_dict(self) -> dict[str, Any]:
        """Return the entry of `crossings` in the JSON of `visionsub motion segment`."""
        return {"time": round(self.time, 3), "id": self.id, "direction": self.direction}


@dataclass
class _ObjectState:
    time: float
    center: Point
    side: int = 0  # ±1 once the object has been outside the hysteresis band
    intersection_time: float | None = None  # of its last one, unless that missed the segment


class LineCounter:
    """Count the objects that cross a line segment in a stream of frames.

    The center of an object's box must go from a fifth of the box on one side to a fifth of the box
    on the other, between the end points. An object that lingers on the line is counted once.

    Parameters
    ----------
    line : array_like
        The end points X1,Y1,X2,Y2 in pixels, in either order.

    Attributes
    ----------
    line : ((float, float), (float, float))
        The end points.
    directions : (str, str)
        ("left", "right") or ("up", "down").
    crossings : list of Crossing
        The crossings so far, in order of time.
    counts : dict of str to int
        Their number in each direction.
    """

    def __init__(self, line: ArrayLike) -> None:
        self._points = points = convert_to_points(line, "line")
        if len(points) != 2 or math.dist(*points) < MIN_LINE_LENGTH_PX:
            raise ParameterError(
                f"line {format_points(points)} must be two distinct points X1,Y1,X2,Y2, in pixels"
            )
        (x1, y1), (x2, y2) = start, end = points
        is_vertical = abs(y2 - y1) >= abs(x2 - x1)
        self.directions = ("left", "right") if is_vertical else ("up", "down")
        # Oriented so that the signed distance increases in the second direction.
        self.line = (start, end) if (y1 > y2 if is_vertical else x1 < x2) else (end, start)
        self.crossings: list[Crossing] = []
        self.counts = dict.fromkeys(self.directions, 0)
        self._states: dict[int, _ObjectState] = {}

    def check_frame_size(self, size: Size) -> None:
        """Raise `InputError` if the line extends outside a frame of `size` (width, height)."""
        check_inside_frame(self._points, size, "line")

    def add(self, frame: SegmentedFrame) -> None:
        """Add the next frame of the video."""
        if check_segmented_frame(frame).cut:
            self._states.clear()
        for label, box in frame.boxes.items():
            self._update_object(label, box, frame.time)
        self._states = {
            label: state
            for label, state in self._states.items()
            if frame.time - state.time <= OBJECT_TIMEOUT_S
        }

    def to_dict(self) -> dict[str, Any]:
        """Return `crossings` and `counts`, as in the JSON of `visionsub motion segment`."""
        crossings = [crossing.to_dict() for crossing in self.crossings]
        return {"crossings": crossings, "counts": dict(self.counts)}

    def _update_object(self, label: int, box: Box, time: float) -> None:
        center = box[0] + box[2] / 2, box[1] + box[3] / 2
        state = self._states.setdefault(label, _ObjectState(time, center))
        previous, distance = (
            compute_signed_distance(point, *self.line) for point in (state.center, center)
        )
        if (previous > 0) != (distance > 0):
            fraction = previous / (previous - distance)
            is_on_segment = self._is_between_end_points(state.center, center)
            time_on_line = state.time + fraction * (time - state.time)
            state.intersection_time = time_on_line if is_on_segment else None
        state.time, state.center = time, center
        if abs(distance) > HYSTERESIS * self._compute_extent(box):
            side = 1 if distance > 0 else -1
            if side == -state.side and state.intersection_time is not None:
                crossing = Crossing(state.intersection_time, label, self.directions[side > 0])
                insort(self.crossings, crossing, key=lambda crossing: crossing.time)
                self.counts[crossing.direction] += 1
            state.side = side

    def _is_between_end_points(self, origin: Point, target: Point) -> bool:
        """Return whether the path `origin` → `target` has an end point on each side."""
        return math.prod(compute_signed_distance(end, origin, target) for end in self.line) <= 0

    def _compute_extent(self, box: Box) -> float:
        """Return the width, across the line, of the ellipse inscribed in `box`."""
        (x1, y1), (x2, y2) = self.line
        return math.hypot(box[2] * (y2 - y1), box[3] * (x2 - x1)) / math.dist(*self.line)
