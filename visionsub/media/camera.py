"""Live frames from a camera device or a network stream, with minimal latency and reconnection."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Self

from visionsub.arrays import ImageArray
from visionsub.errors import ParameterError, UnavailableError
from visionsub.media.device_reader import DeviceReader, is_device
from visionsub.media.image_ops import Size
from visionsub.media.stream_reader import StreamReader
from visionsub.media.video import Frame
from visionsub.redaction import is_url_like

WAIT_CALLBACK_INTERVAL_S = 0.1
JOIN_TIMEOUT_S = 1.0  # a blocked read cannot be interrupted
OFFLINE_TIMEOUT_S = 8.0  # without a frame; allows for one read timeout and one reconnection
MIN_RETRY_INTERVAL_S = 0.1  # also the polling interval of a snapshot URL
MAX_RETRY_INTERVAL_S = 5.0
BACKOFF_FACTOR = 1.5


@dataclass(frozen=True)
class CameraStatus:
    """A transition of a camera between online and offline.

    Attributes
    ----------
    is_online : bool
        The new state.
    time : float
        When the transition was detected, on the clock of `Frame.time`.
    reason : str, optional
        Why the camera is offline. It contains no credentials.
    """

    is_online: bool
    time: float
    reason: str | None = None


class Camera:
    """A context manager that iterates over the latest frames of a camera or a stream.

    A thread reads continuously and keeps only the latest frame, so a slow consumer skips frames
    and accumulates no latency. `Frame.index` counts the skipped frames too, and `Frame.time` is
    the arrival time. A source that has delivered a frame is reconnected with exponential backoff.
    Both callbacks run on the consumer's thread, during iteration.

    Parameters
    ----------
    source : int or str
        A device index, a path such as `/dev/video2`, or the URL of a stream or of a snapshot.
    while_waiting : callable, optional
        Called about ten times a second while no frame arrives, with the seconds since the last
        frame, so that a window can stay responsive.
    on_status : callable, optional
        Called with a `CameraStatus` when the source goes offline, and again before its next frame.
        It is offline once a reconnection has failed, or after 8 s without a decodable frame.
    reconnect_timeout : float, optional
        Seconds since the last frame after which an offline source is an error. By default, never.
    size : (int, int), optional
        The width and height to request from a device.
    ca_file : str or path-like, optional
        A PEM file of the certificates to trust, by default the system's. The camera's own
        certificate is accepted whatever host it names.

    Attributes
    ----------
    name : str
        The source without credentials, which is safe to print.

    Raises
    ------
    UnavailableError
        If the source delivers no first frame, or `reconnect_timeout` expires.
    """

    def __init__(
        self,
        source: int | str = 0,
        while_waiting: Callable[[float], None] = lambda _: None,
        *,
        on_status: Callable[[CameraStatus], None] = lambda _: None,
        reconnect_timeout: float | None = None,
        size: Size | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._reconnect_timeout = math.inf if reconnect_timeout is None else reconnect_timeout
        if not self._reconnect_timeout >= 0:
            raise ParameterError(f"reconnect_timeout={reconnect_timeout} must be at least 0 s")
        self._reader = _create_reader(str(source), size, ca_file)
        self.name = self._reader.name
        self._while_waiting, self._on_status = while_waiting, on_status
        self._events: deque[Frame | CameraStatus | Exception] = deque()  # at most one is a frame
        self._frame_count, self._start_time, self._frame_time = 0, 0.0, 0.0
        self._offline_reason: str | None = None
        self._condition, self._closed = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run_capture, daemon=True)

    def __enter__(self) -> Self:
        self._reader.open()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(JOIN_TIMEOUT_S)

    def __iter__(self) -> Iterator[Frame]:
        last_frame_time = time.monotonic()
        while True:
            with self._condition:
                self._condition.wait_for(
                    lambda: self._events or self._closed.is_set(), WAIT_CALLBACK_INTERVAL_S
                )
                if not self._events:
                    if self._closed.is_set():
                        return
                    self._check_timeouts()
                event = self._events.popleft() if self._events else None
            match event:
                case Frame():
                    yield event
                    last_frame_time = time.monotonic()
                case CameraStatus():
                    self._on_status(event)
                case Exception():
                    raise event
                case None:
                    self._while_waiting(time.monotonic() - last_frame_time)

    def _check_timeouts(self) -> None:
        """Runs on the consumer's thread, since the capture thread may be blocked in a read."""
        stall_s = self._get_time() - self._frame_time if self._frame_count else 0
        if self._offline_reason is not None and stall_s > self._reconnect_timeout:
            raise UnavailableError(f"no frame for {stall_s:.0f} s: {self._offline_reason}")
        if self._offline_reason is None and stall_s > OFFLINE_TIMEOUT_S:
            self._publish_offline(f"{self.name} sends no decodable frames; check the camera")

    def _run_capture(self) -> None:
        try:
            self._read_with_reconnection()
        except Exception as error:  # re-raised on the consumer's thread
            with self._condition:
                self._events.append(error)
        with self._condition:
            self._closed.set()
            self._condition.notify()

    def _read_with_reconnection(self) -> None:
        retry_interval = MIN_RETRY_INTERVAL_S
        while True:
            previous_frame_count = self._frame_count
            try:
                self._read_connection()
                return
            except UnavailableError as error:
                if self._frame_count == 0:  # probably a wrong URL, which retries would hide
                    raise
                if self._frame_count > previous_frame_count:
                    retry_interval = MIN_RETRY_INTERVAL_S
                else:
                    retry_interval = min(BACKOFF_FACTOR * retry_interval, MAX_RETRY_INTERVAL_S)
                    self._publish_offline(str(error))
            if self._closed.wait(retry_interval):
                return

    def _read_connection(self) -> None:
        with closing(self._reader.read_images()) as images:
            for pixels in images:
                if self._closed.is_set():
                    return
                self._publish_frame(pixels)

    def _publish_frame(self, pixels: ImageArray) -> None:
        with self._condition:
            if self._frame_count == 0:
                self._start_time = time.perf_counter()
            else:
                self._frame_time = self._get_time()
            self._events = deque(event for event in self._events if not isinstance(event, Frame))
            if self._offline_reason is not None:
                self._offline_reason = None
                self._events.append(CameraStatus(True, self._frame_time))
            self._events.append(Frame(self._frame_count, self._frame_time, pixels))
            self._frame_count += 1
            self._condition.notify()

    def _publish_offline(self, reason: str) -> None:
        with self._condition:
            if self._offline_reason is None:
                self._events.append(CameraStatus(False, self._get_time(), reason))
                self._condition.notify()
            self._offline_reason = reason

    def _get_time(self) -> float:
        return round(time.perf_counter() - self._start_time, 6)


def is_live_source(source: str) -> bool:
    """Return whether `source` is a camera device or a stream URL, and not a file or a directory.

    A malformed URL counts as a stream, so that no "file not found" error echoes its password.
    """
    return is_device(source) or is_url_like(source)


def _create_reader(
    source: str, size: Size | None, ca_file: str | os.PathLike[str] | None
) -> DeviceReader | StreamReader:
    if source.isdecimal() or is_device(source):
        return DeviceReader(source, size)
    if size is not None:
        raise ParameterError(f"size={size} applies to a device; set a stream's size in its camera")
    return StreamReader(source, ca_file)
