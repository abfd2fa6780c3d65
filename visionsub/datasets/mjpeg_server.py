"""A simulated network camera: an MJPEG stream on the loopback interface."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from visionsub.arrays import ImageArray
from visionsub.media.photo import encode_image

SHUTDOWN_POLL_INTERVAL_S = 0.05


class MjpegServer:
    """A context manager that serves images in a loop, as MJPEG over HTTP.

    Parameters
    ----------
    images : sequence of ndarray
        Grayscale or RGB frames.
    fps : float
        Frames per second.

    Attributes
    ----------
    url : str
        The address of the stream, on a free port of 127.0.0.1.
    online : bool
        While it is False, the server closes every connection.
    send_times : list of float
        The scheduled `time.monotonic` of each frame that was sent.
    """

    def __init__(self, images: Sequence[ImageArray], fps: float = 30) -> None:
        self.fps = fps
        self.online = True
        self.send_times: list[float] = []
        self.set_images(images)
        send_stream = self._send_stream

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with suppress(OSError):  # the client disconnected
                    send_stream(self)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/video"

    def __enter__(self) -> Self:
        threading.Thread(
            target=self._server.serve_forever, args=[SHUTDOWN_POLL_INTERVAL_S], daemon=True
        ).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.online = False
        self._server.shutdown()
        self._server.server_close()

    def set_images(self, images: Sequence[ImageArray]) -> None:
        """Replace the frames, also for the clients that are connected."""
        self._jpegs = [encode_image(image, ".jpg") for image in images]

    def _send_stream(self, request: BaseHTTPRequestHandler) -> None:
        if not self.online:
            return
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        send_time = time.monotonic()
        while self.online:
            jpegs = self._jpegs
            jpeg = jpegs[len(self.send_times) % len(jpegs)]
            self.send_times.append(send_time)
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            request.wfile.write(header.encode() + jpeg + b"\r\n")
            send_time += 1 / self.fps
            time.sleep(max(0, send_time - time.monotonic()))
