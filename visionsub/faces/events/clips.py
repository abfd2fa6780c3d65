"""Routing frames to the clips of visits, with a pre-roll."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from visionsub.arrays import ImageArray
from visionsub.faces.events.visit_tracker import UNKNOWN_DELAY_S, VisitState
from visionsub.faces.events.visit_writer import VisitWriter
from visionsub.media.image_ops import shrink_image
from visionsub.media.video import Frame

PRE_ROLL_S = 2.0  # before the face is first seen
PRE_ROLL_INTERVAL_S = 0.11  # between buffered frames, which are not compressed
MAX_CLIP_SIDE_PX = 1280  # bounds the pre-roll to about 100 MB, and the encoder's CPU time


@dataclass(frozen=True, eq=False)
class _ClipFrame:
    pixels: ImageArray
    time: float
    visible_visits: Sequence[VisitState]

    def belongs_to(self, visit: VisitState) -> bool:
        """A frame that shows only other visitors is left to their clips, and erased with them."""
        return visit in self.visible_visits or not self.visible_visits


class ClipRouter:
    """Buffers the last seconds of video, and writes each frame to the clips that it belongs to."""

    def __init__(self) -> None:
        self._buffer: deque[_ClipFrame] = deque()

    def add_frame(
        self,
        frame: Frame,
        visible_visits: Sequence[VisitState],
        writers: Mapping[VisitState, VisitWriter],
    ) -> None:
        """Append `frame` to the open clips of `writers`, and to the pre-roll."""
        elapsed_s = frame.time - self._buffer[-1].time if self._buffer else math.inf
        if not writers and elapsed_s < PRE_ROLL_INTERVAL_S:
            return
        pixels = shrink_image(frame.pixels, MAX_CLIP_SIDE_PX).copy()
        clip_frame = _ClipFrame(pixels, frame.time, visible_visits)
        for visit, writer in writers.items():
            if clip_frame.belongs_to(visit):
                writer.extend_clip(pixels, frame.time)
        if elapsed_s >= PRE_ROLL_INTERVAL_S:
            self._buffer.append(clip_frame)
        while frame.time - self._buffer[0].time > PRE_ROLL_S + UNKNOWN_DELAY_S:
            self._buffer.popleft()

    def start_clip(self, visit: VisitState, writer: VisitWriter) -> None:
        """Create the clip of `visit` from the pre-roll."""
        start_time = visit.start_time - PRE_ROLL_S
        frames = [f for f in self._buffer if f.time >= start_time and f.belongs_to(visit)]
        for index, frame in enumerate(frames):
            (writer.extend_clip if index else writer.start_clip)(frame.pixels, frame.time)
