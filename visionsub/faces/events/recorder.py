"""Turning tracked faces into stored visits and their events, frame by frame."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from itertools import permutations
from typing import Self

from visionsub.errors import ParameterError
from visionsub.faces.events.clips import ClipRouter
from visionsub.faces.events.records import Event, Visit, to_local_time
from visionsub.faces.events.visit_tracker import VisitState, VisitTracker
from visionsub.faces.events.visit_writer import RecorderContext, VisitWriter, make_event_id
from visionsub.faces.gallery import Gallery
from visionsub.faces.tracking.track import TrackedFace
from visionsub.media.video import Frame

DEFAULT_CAMERA_NAME = "camera"
SYNCHRONIZE_INTERVAL_S = 0.25  # below the name's debounce, so that a rename splits no visit
SAVE_INTERVAL_S = 2.0  # the error of a visit's end time after a kill
PRUNE_INTERVAL_S = 60.0
SECONDS_PER_DAY = 86_400


class EventRecorder:
    """A context manager that stores the visits at one camera in `gallery.events`.

    Entering it ends the visits that a killed recorder of the same camera left open. Leaving it,
    also by an exception, ends its own.

    Parameters
    ----------
    gallery : Gallery
        The gallery that names the faces. It must have a file path.
    on_event : callable
        Called with each `Event`, after it is stored.
    camera : str
        The name of the camera.
    snapshots, clips : bool
        Whether to save the best frame, and a video, of each visit.
    retain_days : float, optional
        Erase the visits of `camera` this many days after their end. By default, never.
    on_warning : callable, optional
        Called with a message if a snapshot or a clip cannot be written. Recording continues.
    """

    def __init__(
        self,
        gallery: Gallery,
        on_event: Callable[[Event], None] = lambda _: None,
        *,
        camera: str = DEFAULT_CAMERA_NAME,
        snapshots: bool = False,
        clips: bool = False,
        retain_days: float | None = None,
        on_warning: Callable[[str], None] = lambda _: None,
    ) -> None:
        if retain_days is not None and not retain_days > 0:
            raise ParameterError(f"retain_days={retain_days} must be above 0")
        if not (camera.strip() and camera.isprintable()):
            raise ParameterError(f"camera={camera!r} must be a name of printable characters")
        self._context = RecorderContext(gallery, camera, "", snapshots, on_warning)
        self._on_event, self._retain_days = on_event, retain_days
        self._tracker, self._clips = VisitTracker(gallery.model), ClipRouter() if clips else None
        self._writers: dict[VisitState, VisitWriter] = {}
        self._companions: set[tuple[VisitState, VisitState]] = set()  # that shared a frame
        self._stored_companions: set[tuple[VisitState, VisitState]] = set()
        self._outage: Visit | None = None
        self._clock_offset = 0.0
        self._synchronize_time = self._save_time = self._prune_time = -math.inf
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        store = self._context.gallery.events
        with ExitStack() as stack:
            recorder_id = stack.enter_context(store.register_recorder())
            self._context = replace(self._context, recorder_id=recorder_id)
            self.prune_visits()  # first, since a full disk fails any other write
            for visit in store.end_abandoned_visits(self._context.camera):
                self._on_event(Event("end", visit))
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._exit_stack:
            self.end_visits()

    def process_frame(
        self, frame: Frame, faces: Sequence[TrackedFace], wall_time: datetime | None = None
    ) -> None:
        """Advance the visits by one frame.

        Parameters
        ----------
        frame : Frame
            The next frame.
        faces : sequence of TrackedFace
            The result of `FaceTracker.update` for it.
        wall_time : datetime, optional
            When it was captured. Defaults to now.
        """
        if not self._context.recorder_id:
            raise ParameterError("process_frame must be called inside `with EventRecorder(...)`")
        timestamp = time.time() if wall_time is None else wall_time.timestamp()
        self._clock_offset = timestamp - frame.time
        self._tracker.update(faces, frame.pixels, frame.time)
        visible = [visit for visit in self._tracker.visits if visit.last_seen_time == frame.time]
        self._companions.update(permutations(visible, 2))
        if self._clips is not None:
            self._clips.add_frame(frame, visible, self._writers)
        for state in [state for state in self._writers if state not in self._tracker.visits]:
            self._end_visit(state)
        self._start_confirmed_visits()
        self._update_visits(frame.time)
        self.prune_visits()

    def set_online(self, is_online: bool) -> None:
        """Report that the camera went offline, which ends its visits, or is online again."""
        now = to_local_time(time.time())
        if not is_online and self._outage is None:
            self.end_visits()
            outage_id = make_event_id(now.timestamp())
            self._outage = Visit(outage_id, self._context.camera, None, None, now)
            self._on_event(Event("offline", self._outage))
        elif is_online and self._outage is not None:
            outage, self._outage = replace(self._outage, end_time=now), None
            self._on_event(Event("online", outage))

    def end_visits(self) -> None:
        """End all open visits now, including those that were too recent to be reported."""
        with ExitStack() as stack:  # ends every visit even if one fails
            try:
                self._tracker.confirm_visits(math.inf)
                self._start_confirmed_visits()
            finally:
                self._tracker = VisitTracker(self._context.gallery.model)
                for state in reversed(self._writers):
                    stack.callback(self._end_visit, state)

    def prune_visits(self) -> None:
        """Apply `retain_days`, at most once a minute. Call it while no frames arrive."""
        now = time.time()
        if self._retain_days is not None and abs(now - self._prune_time) >= PRUNE_INTERVAL_S:
            self._prune_time, min_time = now, now - self._retain_days * SECONDS_PER_DAY
            self._context.gallery.events.delete_visits_before(self._context.camera, min_time)

    def _start_confirmed_visits(self) -> None:
        for state in self._tracker.visits:
            if state.is_confirmed and state not in self._writers:
                writer = VisitWriter(state, self._context, self._clock_offset)
                self._writers[state] = writer
                if self._clips is not None:
                    self._clips.start_clip(state, writer)
                writer.save_progress()
                self._on_event(Event("new", writer.visit))
        self._store_companions()

    def _store_companions(self) -> None:
        """Store the pairs of visits that shared a frame, once both are confirmed."""
        open_visits = set(self._tracker.visits)
        self._companions = {pair for pair in self._companions if open_visits.issuperset(pair)}
        pairs = {pair for pair in self._companions if all(s in self._writers for s in pair)}
        if new_pairs := pairs - self._stored_companions:
            ids = [(self._writers[a].visit.id, self._writers[b].visit.id) for a, b in new_pairs]
            self._context.gallery.events.add_companions(ids)
        self._stored_companions = pairs

    def _update_visits(self, frame_time: float) -> None:
        if frame_time - self._synchronize_time < SYNCHRONIZE_INTERVAL_S:
            return
        self._synchronize_time = frame_time
        if is_save_due := frame_time - self._save_time >= SAVE_INTERVAL_S:
            self._save_time = frame_time
        for writer in self._writers.values():
            previous_name = writer.visit.name
            (writer.save_progress if is_save_due else writer.synchronize)()
            if writer.visit.name not in (None, previous_name):
                self._on_event(Event("update", writer.visit))

    def _end_visit(self, state: VisitState) -> None:
        writer = self._writers.pop(state)
        writer.save_progress(is_open=False)
        self._on_event(Event("end", writer.visit))
