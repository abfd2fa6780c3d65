"""Reading a network camera with FFmpeg: a live stream, a snapshot URL or a recording."""

import ipaddress
import os
import socket
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import getproxies

import av

from visionsub.arrays import ImageArray
from visionsub.errors import ParameterError, UnavailableError
from visionsub.media.frame_converter import FrameConverter, deinterlace_frames
from visionsub.media.hls_fetcher import DEMUXER_OPTIONS, HlsFetcher
from visionsub.media.tls import TlsTrust
from visionsub.media.video_decoder import MAX_FRAME_PIXELS, select_video_stream
from visionsub.redaction import redact_url

STREAM_SCHEMES = ("http", "https", "rtmp", "rtmps", "rtp", "rtsp", "rtsps", "srt", "tcp", "udp")
READ_TIMEOUT_S = 5.0  # a stream that sends nothing for this long is disconnected
PLAYLIST_READ_TIMEOUT_S = 30.0  # HLS sends nothing between segments, which last up to 10 s
DECODE_TIMEOUT_S = 15.0  # without a decodable frame; longer than a camera's keyframe interval
MAX_PACING_ERROR_S = 2.0  # a frame that is earlier or later than this restarts the schedule
STREAM_OPTIONS = {
    "analyzeduration": "1",  # by default FFmpeg probes five seconds before the first frame
    "fpsprobesize": "0",
    "rtsp_flags": "prefer_tcp",
    "pattern_type": "none",  # a percent-encoded snapshot URL is not an image sequence
}
DEFAULT_REMEDY = "check the camera, its URL and the network"


class StreamReader:
    """A stream URL. `ca_file` holds the certificates to trust, in place of the system's."""

    def __init__(self, url: str, ca_file: str | os.PathLike[str] | None = None) -> None:
        scheme, separator, remainder = url.partition("://")
        if not separator or scheme.lower() not in STREAM_SCHEMES:
            raise ParameterError(  # omits the value, which may contain a password
                "source is not a camera index, a video file or a stream URL; "
                "a stream URL starts with a scheme such as rtsp://, http:// or https://"
            )
        self.name = redact_url(url)
        self._scheme, self._url = scheme.lower(), f"{scheme.lower()}://{remainder}"
        self._trust = TlsTrust(self._url, ca_file)

    def open(self) -> None:
        """Do nothing: connecting can block, so `read_images` does it."""

    def read_images(self) -> Generator[ImageArray]:
        """Connect and yield RGB images. Return at the end of a recording, and otherwise raise.

        A snapshot URL is a stream that disconnects after each image.
        """
        has_frames, error = False, None
        try:
            with self._open_container() as container:
                for pixels in _read_container(container, self.name):
                    has_frames = True
                    yield pixels
                if has_frames and _is_recording(container):
                    return
        except (av.FFmpegError, OSError, HTTPException) as caught:  # never chained: it has the URL
            error = caught
        problem = (
            f"dropped the connection; {DEFAULT_REMEDY}" if has_frames else self._diagnose(error)
        )
        raise UnavailableError(f"the stream at {self.name} {problem}")

    def _open_container(self) -> av.container.InputContainer:
        options = STREAM_OPTIONS | self._trust.build_ffmpeg_options()
        if bypass_proxy := bool(getproxies()) and _is_local_url(self._url):
            options["http_proxy"] = "direct"  # FFmpeg ignores a proxy that is not an http:// URL
        is_playlist = ".m3u8" in self._url.lower()
        timeout = PLAYLIST_READ_TIMEOUT_S if is_playlist else READ_TIMEOUT_S
        if not (is_playlist and self._scheme == "https"):
            return av.open(self._url, options=options, timeout=timeout)
        try:
            context = self._trust.create_context()
            fetcher = HlsFetcher(self._url, context, timeout, use_proxy=not bypass_proxy)
            url = fetcher.resolve_url()
        except ValueError:  # a malformed URL, which the message would echo
            raise HTTPException from None
        options |= DEMUXER_OPTIONS
        return av.open(
            url, format="hls", options=options, timeout=timeout, io_open=fetcher.fetch_url
        )

    def _diagnose(self, error: Exception | None) -> str:
        cause = getattr(error, "reason", error)  # urllib wraps the errors of sockets
        reason, remedy = getattr(cause, "strerror", None) or "invalid URL or data", DEFAULT_REMEDY
        match error:
            case None:
                reason = "it sends no decodable video"
            case av.ExitError() | TimeoutError():
                reason = "timed out"
            case HTTPError():
                reason = f"HTTP status {error.code}"
            case av.ProtocolNotFoundError():
                reason = f"this build of PyAV has no {self._scheme} protocol"
                remedy = "use the camera's rtsp:// or http:// URL"
            case av.HTTPUnauthorizedError() | av.HTTPForbiddenError():
                remedy = "check the user name and password, and percent-encode their @ / ? # and %"
            case _ if problem := self._trust.find_certificate_problem():
                reason = f"its TLS certificate is not trusted: {problem}"
                remedy = "give the camera's own certificate as --ca-file (ca_file in Python)"
            case _ if self._scheme in ("rtmps", "rtsps") and "http_proxy" in os.environ:
                remedy += "; to bypass http_proxy, add the host to no_proxy"
        return f"cannot be opened ({reason}); {remedy}"


def _is_local_url(url: str) -> bool:
    """Return whether the host has a private or loopback address, which a proxy cannot reach."""
    try:
        addresses = socket.getaddrinfo(urlsplit(url).hostname, None)
        return not any(ipaddress.ip_address(address[0]).is_global for *_, address in addresses)
    except OSError, ValueError:
        return False


def _is_recording(container: av.container.InputContainer) -> bool:
    """Return whether the source is finite. A still image is not: it is a camera's snapshot."""
    name = container.format.name
    if name in ("image2", "mjpeg", "mpjpeg") or name.endswith("_pipe"):
        return False
    return bool(container.duration or (name != "hls" and (container.size or 0) > 0))


def _read_container(container: av.container.InputContainer, name: str) -> Iterator[ImageArray]:
    stream = select_video_stream(container)
    if stream is None or stream.cctx is None:
        return
    stream.cctx.options = {"max_pixels": MAX_FRAME_PIXELS}
    for other in container.streams:
        if other.index != stream.index:  # HLS would download every variant
            other.discard = av.stream.Discard.all
    frames = deinterlace_frames(_decode_frames(container, stream))
    if container.format.name == "hls" or _is_recording(container):
        frames = _pace_frames(frames, float(stream.time_base))
    yield from map(FrameConverter(stream, name).convert_frame, frames)


def _decode_frames(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """Yield frames until the stream ends, or none was decodable for `DECODE_TIMEOUT_S`."""
    deadline = time.monotonic() + DECODE_TIMEOUT_S
    for packet in container.demux():  # of every stream, so that audio cannot defeat the timeout
        if packet.stream_index == stream.index:
            with suppress(av.FFmpegError):  # one corrupt frame does not require a reconnection
                for frame in stream.cctx.decode(packet):
                    yield frame
                    deadline = time.monotonic() + DECODE_TIMEOUT_S
        if time.monotonic() > deadline:
            return


def _pace_frames(frames: Iterator[av.VideoFrame], time_base: float) -> Iterator[av.VideoFrame]:
    """Yield frames that arrive in bursts at the rate of their timestamps."""
    origin = None  # the monotonic time of timestamp 0
    for frame in frames:
        if frame.pts is not None:
            now, timestamp = time.monotonic(), frame.pts * time_base
            if origin is None or abs(origin + timestamp - now) > MAX_PACING_ERROR_S:
                origin = now - timestamp
            time.sleep(max(0, origin + timestamp - now))
        yield frame
