"""Reading a camera device with OpenCV."""

import os
import re
import sys
import time
from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.errors import ParameterError, UnavailableError
from visionsub.media.image_ops import Size

READ_TIMEOUT_S = 2.0  # some webcams fail their first reads during initialization
MIN_READ_ATTEMPTS = 3  # one failed read can block for 10 s in V4L2 and MSMF
RETRY_INTERVAL_S = 0.1
PERMISSION_TIMEOUT_S = 15.0  # on macOS, opening fails while the permission prompt shows
MAX_DEVICE_INDEX = 99  # OpenCV interprets the hundreds of an index as the backend
MAX_SIDE_PX = 16_384  # above any camera, and within the drivers' integer range
DEVICE_PATH = re.compile(r"/dev/(video\d+|v4l/.+)")


class DeviceReader:
    """A camera with an index or a `/dev` path. `size` is requested, and the driver may round it."""

    def __init__(self, source: str, size: Size | None = None) -> None:
        if size is not None and not all(0 < side <= MAX_SIDE_PX for side in size):
            raise ParameterError(f"size={size} must have sides of 1 to {MAX_SIDE_PX:,} pixels")
        self.name = f"camera {source}"
        self._device = int(source) if source.isdecimal() else source
        self._size = size
        self._capture: cv2.VideoCapture | None = None

    def open(self) -> None:
        """Open the device on this thread: macOS asks for permission only on the main thread."""
        deadline = time.monotonic() + (PERMISSION_TIMEOUT_S if sys.platform == "darwin" else 0)
        while self._capture is None:
            try:
                self._capture = self._open_capture()
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(RETRY_INTERVAL_S)

    def read_images(self) -> Generator[ImageArray]:
        """Yield RGB images until reads fail, then release the device; a new call reopens it."""
        capture, self._capture = self._capture or self._open_capture(), None
        problem = "sends no frames; close any program that is using it"
        try:
            while (rgb := _read_image(capture)) is not None:
                problem = "stopped sending frames; plug it in again"
                yield rgb
        finally:
            capture.release()
        raise UnavailableError(f"{self.name} {problem}")

    def _open_capture(self) -> cv2.VideoCapture:
        capture = None
        if isinstance(self._device, str):
            capture = cv2.VideoCapture(self._device, cv2.CAP_V4L2)
        elif self._device <= MAX_DEVICE_INDEX:
            capture = cv2.VideoCapture(self._device)
        if capture is None or not capture.isOpened():
            raise UnavailableError(f"{self.name} {_diagnose_device(self._device)}")
        if self._size is not None:
            # Uncompressed HD exceeds the bandwidth of USB 2 at the full frame rate.
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
        return capture


def is_device(source: str) -> bool:
    """Return whether `source` names a camera device.

    A number that also names a directory is that directory, unless it is 0 or a connected camera.
    """
    if source.isdecimal():
        return source == "0" or not Path(source).is_dir() or Path(f"/dev/video{source}").exists()
    return any(map(DEVICE_PATH.fullmatch, (source, os.path.realpath(source))))


def _read_image(capture: cv2.VideoCapture) -> ImageArray | None:
    deadline, attempt_count = time.monotonic() + READ_TIMEOUT_S, 0
    while attempt_count < MIN_READ_ATTEMPTS or time.monotonic() < deadline:
        is_read, bgr = capture.read()
        if is_read:
            return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)
        attempt_count += 1
        time.sleep(RETRY_INTERVAL_S)
    return None


def _diagnose_device(device: int | str) -> str:
    node = Path(f"/dev/video{device}" if isinstance(device, int) else device)
    if sys.platform != "linux":
        reason = "cannot be opened; plug it in, close programs that use it, and allow camera access"
    elif not node.exists():
        reason = "does not exist; plug it in, or give another index, a stream URL or a video file"
    elif not os.access(node, os.R_OK | os.W_OK):
        reason = f"is not accessible; join the group that owns {node}, usually 'video'"
    else:
        reason = "is busy or provides no video; close programs that use it, or try another index"
    return reason
