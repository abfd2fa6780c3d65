"""One run of the live view: its source, the recognizer and the recorder of visits."""

import struct
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from itertools import count, cycle
from pathlib import Path
from queue import Empty, Full, Queue, SimpleQueue
from typing import Any

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.errors import InputError, ParameterError
from visionsub.faces import EventRecorder, Gallery
from visionsub.faces.names import check_name
from visionsub.media.camera import CameraStatus
from visionsub.media.image_ops import get_image_size, shrink_image
from visionsub.media.photo import encode_image
from visionsub.media.video import Frame, Video
from visionsub.redaction import is_url_like, redact_url
from visionsub_apps.tasks.faces.frame_source import CameraOptions, FrameSource, open_frame_source
from visionsub_apps.tasks.faces.live_recognizer import FrameResult, LiveRecognizer
from visionsub_apps.tasks.faces.watch import connect_recorder, watch_frames
from visionsub_apps.tasks.protocol import TaskCancelled
from visionsub_apps.web.limits import FRAME_HEADER_BYTES, MAX_FRAME_SIDE_PX
from visionsub_apps.web.messages import StartMessage

MAX_QUEUED_FRAME_COUNT = 4  # the page keeps at most three unanswered
POLL_INTERVAL_S = 0.1

type SessionMessage = dict[str, Any] | bytes


class LiveSession:
    """`run_until_stopped` blocks one thread; the other methods may be called from any other.

    It sends a "frame" message for each processed frame, preceded by its JPEG unless the page has
    the image already; "visit" when the visits change; and "status" when a stream drops or returns.
    """

    def __init__(
        self, gallery: Gallery, start: StartMessage, send_message: Callable[[SessionMessage], None]
    ) -> None:
        self._gallery, self._start, self._send_message = gallery, start, send_message
        self._url = start.url.get_secret_value().strip()
        if start.source == "stream" and not ("://" in self._url and is_url_like(self._url)):
            raise ParameterError("a stream URL starts with a scheme such as rtsp:// or http://")
        self._frames: Queue[tuple[float, bytes]] = Queue(MAX_QUEUED_FRAME_COUNT)
        self._enrollment_requests: SimpleQueue[str | None] = SimpleQueue()
        self._stopped = threading.Event()

    def add_frame(self, data: bytes) -> None:
        """Queue a webcam frame: its width and height as little-endian uint16, then RGBA pixels."""
        with suppress(Full):
            self._frames.put_nowait((time.perf_counter(), data))

    def request_enrollment(self, name: str | None) -> None:
        """Enroll the face in view as `name`, or cancel the enrollment if that is None."""
        self._enrollment_requests.put(None if name is None else check_name(name))

    def stop(self) -> None:
        self._stopped.set()

    def run_until_stopped(self) -> None:
        """Process frames until `stop` or the end of the stream, and then end the open visits."""
        with suppress(TaskCancelled), ExitStack() as stack:
            recognizer, recorder = LiveRecognizer(self._gallery), None
            options = CameraOptions(on_status=self._report_status)
            if self._start.records_visits:
                recorder = stack.enter_context(self._create_recorder())
                options = connect_recorder(options, recorder)
            source = stack.enter_context(self._open_source(options))
            for result in stack.enter_context(
                closing(watch_frames(recognizer, source, None, recorder))
            ):
                self._report_frame(result)
                self._apply_enrollment_requests(recognizer)
                self._check_stopped()

    def _create_recorder(self) -> EventRecorder:
        camera = redact_url(self._url) if self._start.source == "stream" else self._start.source
        return EventRecorder(
            self._gallery, lambda _: self._send_message({"type": "visit"}), camera=camera
        )

    @contextmanager
    def _open_source(self, options: CameraOptions) -> Iterator[FrameSource]:
        if self._start.source == "stream":
            with open_frame_source(
                self._url, options, on_wait=lambda _: self._check_stopped()
            ) as source:
                yield source
        else:
            frames = self._receive_frames() if self._start.source == "webcam" else _play_sample()
            yield FrameSource(self._start.source, frames, is_live=True)

    def _receive_frames(self) -> Iterator[Frame]:
        indices, start_time = count(), time.perf_counter()
        while not self._stopped.is_set():
            try:
                arrival_time, data = self._frames.get(timeout=POLL_INTERVAL_S)
            except Empty:
                continue
            yield Frame(next(indices), arrival_time - start_time, _decode_frame(data))

    def _apply_enrollment_requests(self, recognizer: LiveRecognizer) -> None:
        while not self._enrollment_requests.empty():
            if (name := self._enrollment_requests.get()) is None:
                recognizer.cancel_enrollment()
            else:
                recognizer.start_enrollment(name)

    def _report_frame(self, result: FrameResult) -> None:
        pixels, completion = result.frame.pixels, result.completed_enrollment
        if self._start.source != "webcam":
            self._send_message(encode_image(shrink_image(pixels, MAX_FRAME_SIDE_PX), ".jpg"))
        fields = {
            "type": "frame",
            "size": get_image_size(pixels),
            "enrollment": result.enrollment and asdict(result.enrollment),
            "completed_enrollment": completion and asdict(completion),
        }
        self._send_message(result.to_dict() | fields)

    def _report_status(self, status: CameraStatus) -> None:
        self._send_message(
            {"type": "status", "is_online": status.is_online, "reason": status.reason}
        )

    def _check_stopped(self) -> None:
        if self._stopped.is_set():
            raise TaskCancelled


def _decode_frame(data: bytes) -> ImageArray:
    width, height = struct.unpack_from("<HH", data.ljust(FRAME_HEADER_BYTES, b"\0"))
    if not (0 < width <= MAX_FRAME_SIDE_PX and 0 < height <= MAX_FRAME_SIDE_PX):
        raise InputError(
            f"a frame of {width} × {height} pixels is outside the limit of 1 to "
            f"{MAX_FRAME_SIDE_PX} pixels a side"
        )
    if len(data) != FRAME_HEADER_BYTES + 4 * width * height:
        raise InputError(f"{len(data)} bytes are not an RGBA frame of {width} × {height} pixels")
    rgba = np.frombuffer(data, np.uint8, offset=FRAME_HEADER_BYTES).reshape(height, width, 4)
    return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), np.uint8)


def _play_sample() -> Iterator[Frame]:
    """Loop the demo's clip in real time."""
    from visionsub_apps.tasks.samples import write_face_clip

    with tempfile.TemporaryDirectory() as directory:
        video = Video(write_face_clip(Path(directory)))
        images = [frame.pixels for frame in video]
    start_time = time.perf_counter()
    for index, pixels in enumerate(cycle(images)):
        frame_time = time.perf_counter()
        yield Frame(index, frame_time - start_time, pixels)
        time.sleep(max(0, frame_time + 1 / video.fps - time.perf_counter()))
