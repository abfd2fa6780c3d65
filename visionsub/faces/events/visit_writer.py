"""Writing one open visit to the store: its record, face, snapshot and clip."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

import cv2

from visionsub.arrays import ImageArray
from visionsub.errors import InputError, OutputError
from visionsub.faces.events.records import Visit, to_local_time
from visionsub.faces.events.visit_tracker import VisitState
from visionsub.faces.gallery import Gallery
from visionsub.media.image_ops import shrink_image, to_rgb
from visionsub.media.outputs import PRIVATE_FILE_MODE, convert_write_errors
from visionsub.media.video_writer import VideoWriter

THUMBNAIL_SIDE_PX = 192
THUMBNAIL_MARGIN_WIDTHS = 0.3  # around the face's box, to include the hair and the chin
JPEG_QUALITY = 90
MIN_FREE_BYTES = 16 * 2**20  # left for the database, so that events continue on a full disk


@dataclass(frozen=True)
class RecorderContext:
    """What all visits of one recorder share."""

    gallery: Gallery
    camera: str
    recorder_id: str
    saves_snapshots: bool
    on_warning: Callable[[str], None]


class VisitWriter:
    """Stores a confirmed visit, and follows what other processes do to it.

    `clock_offset` is the POSIX timestamp of the frame time 0.

    Attributes
    ----------
    visit : Visit
        As last read from the store. Once it is erased there, it has no name and no files.
    """

    def __init__(self, state: VisitState, context: RecorderContext, clock_offset: float) -> None:
        self._state, self._context, self._store = state, context, context.gallery.events
        self._clock_offset = clock_offset
        start_time = to_local_time(clock_offset + state.start_time)
        visit_id = make_event_id(start_time.timestamp())
        self.visit = Visit(visit_id, context.camera, state.name, state.score, start_time)
        self._clip: VideoWriter | None = None
        self._clip_stack = ExitStack()
        self._saved_view: object = None
        self._has_free_space = True
        self._store.add_visit(
            self.visit, context.recorder_id, _encode_thumbnail(state), state.crops
        )
        self._erase_unless_enrolled()

    def synchronize(self) -> None:
        """Store a name that was recognized, and read one that another process has set."""
        name = self._state.name
        if self.visit.name is None and name is not None:
            self._store.set_name(self.visit.id, name, self._state.score)
            self._erase_unless_enrolled()
        try:
            self.visit = self._store.get_visit(self.visit.id)
        except InputError:
            self.visit = replace(self.visit, name=None, score=None, files={})
        self._state.name = self.visit.name
        if "clip" not in self.visit.files:
            self._close_clip()

    def save_progress(self, *, is_open: bool = True) -> None:
        """Store the time at which the face was last seen, and its best view if that is new."""
        state = self._state
        if not is_open or (self._clip is not None and not self._check_free_space()):
            self._close_clip()
        if not is_open or state.best_view is not self._saved_view:
            self._store.update_face(self.visit.id, _encode_thumbnail(state), state.crops)
        if state.best_view is not self._saved_view and self._context.saves_snapshots:
            self._write_snapshot()
        self._saved_view = state.best_view
        last_seen_time = self._clock_offset + state.last_seen_time
        self._store.update_visit(self.visit.id, last_seen_time, state.score, is_open=is_open)
        if not is_open:
            self.visit = replace(self.visit, end_time=to_local_time(last_seen_time))
        self.synchronize()

    def start_clip(self, pixels: ImageArray, time: float) -> None:
        """Create the clip with its first frame, unless the visit was erased."""
        with self._store.lock_media(self.visit.id) as is_allowed:
            if is_allowed and self._check_free_space():
                path = self._store.get_file_path(self.visit.id, "clip")
                writer = VideoWriter(path, private=True, recording=True)
                self._clip = self._clip_stack.enter_context(writer)
                self.extend_clip(pixels, time)

    def extend_clip(self, pixels: ImageArray, time: float) -> None:
        """Append a frame to the clip, if one is open."""
        if (clip := self._clip) is not None:
            with self._report_write_errors():
                self._clip = None  # a clip that fails is not continued
                clip.write(pixels, time)
                self._clip = clip

    def _check_free_space(self) -> bool:
        """Return whether the visit may still write files, and warn once when it may not."""
        directory = self._store.directory
        assert directory is not None
        if self._has_free_space and shutil.disk_usage(directory).free < MIN_FREE_BYTES:
            self._has_free_space = False
            self._context.on_warning(
                f"the disk of {directory} is full, so visit {self.visit.id} gets no further "
                "snapshot or clip; free space, or keep visits for fewer days"
            )
        return self._has_free_space

    def _close_clip(self) -> None:
        self._clip = None
        with self._report_write_errors():
            self._clip_stack.close()

    def _write_snapshot(self) -> None:
        assert self._state.best_view is not None
        path = self._store.get_file_path(self.visit.id, "snapshot")
        partial_path = self._store.get_file_path(self.visit.id, "partial")  # erased with the visit
        data = _encode_jpeg(self._state.best_view[0])
        with self._store.lock_media(self.visit.id) as is_allowed:
            if is_allowed and self._check_free_space():
                with self._report_write_errors(), convert_write_errors(path):
                    partial_path.touch(PRIVATE_FILE_MODE)
                    with partial_path.open("wb") as file:
                        file.write(data)
                        file.flush()
                        os.fsync(file.fileno())
                    partial_path.replace(path)

    def _erase_unless_enrolled(self) -> None:
        """The name may come from a snapshot of the gallery that predates a `forget`."""
        if (name := self._state.name) is not None:
            try:
                self._context.gallery.get_person(name)
            except InputError:
                with suppress(InputError):
                    self._store.delete_visit(self.visit.id)

    @contextmanager
    def _report_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OutputError as error:
            self._context.on_warning(str(error))


def make_event_id(timestamp: float) -> str:
    """Return a unique id that sorts by the POSIX `timestamp`."""
    return f"{to_local_time(timestamp):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def _encode_thumbnail(state: VisitState) -> bytes:
    assert state.best_view is not None
    pixels, (x1, y1, x2, y2) = state.best_view[0], state.best_view[1].xyxy
    margin = max(1, round(THUMBNAIL_MARGIN_WIDTHS * (x2 - x1)))
    region = pixels[max(0, y1 - margin) : y2 + margin, max(0, x1 - margin) : x2 + margin]
    return _encode_jpeg(shrink_image(region, THUMBNAIL_SIDE_PX))


def _encode_jpeg(pixels: ImageArray) -> bytes:
    bgr = cv2.cvtColor(to_rgb(pixels), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
