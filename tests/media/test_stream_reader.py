"""Kinds of network source, each served on the loopback interface."""

import itertools
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import av
import numpy as np
import pytest

from tests.media.video_fixtures import encode_video, make_frame, read_frame_index
from visionsub.errors import ParameterError, UnavailableError
from visionsub.media import Camera, Video, stream_reader, write_image
from visionsub.media.stream_reader import StreamReader

TIMEOUT_S = 60
MEDIAMTX_CONFIGURATION = """
{{logLevel: error, rtspAddress: "127.0.0.1:{port}", rtspTransports: [tcp],
rtmp: false, hls: false, webrtc: false, srt: false, paths: {{door: }},
authInternalUsers: [{{user: ada, pass: "p@ss",
  permissions: [{{action: publish}}, {{action: read}}]}}]}}
"""


class FileHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve_directory(directory, tls_context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(FileHandler, directory=directory)) as server:
        server.handle_error = lambda *_: None
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def base_url(tmp_path):
    with serve_directory(tmp_path) as url:
        yield url


def create_tls_context(directory, subject):
    """Return a server's context, with a new self-signed certificate in `cert.pem`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj"
    subprocess.run(f"{command} {subject}".split(), cwd=directory, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "cert.pem", directory / "key.pem")
    return context


@pytest.fixture
def tls_context(tmp_path):
    return create_tls_context(tmp_path, "/CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1")


def read_first_image(url, **options):
    with Camera(url, **options) as camera:
        return next(iter(camera)).pixels


def encode_live_playlist(path):
    options = {"hls_flags": "omit_endlist", "hls_time": "10"}
    return encode_video(str(path), muxer_options=options)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("a.ts", {"sample_aspect_ratio": Fraction(2)}), ("a.mkv", {"rotation": 90})],
)
def test_recording_at_a_url_equals_the_file_and_ends(tmp_path, base_url, name, settings):
    path = encode_video(tmp_path / name, frame_count=5, **settings)
    images = list(StreamReader(f"{base_url}/{name}").read_images())
    assert np.array_equal(images, [frame.pixels for frame in Video(path)])


@pytest.mark.parametrize("name", ["snapshot.jpg", "snapshot.cgi"])
def test_snapshot_url_is_polled_and_stays_online(tmp_path, base_url, name):
    def publish_snapshot(index):
        write_image(tmp_path / "next.jpg", make_frame(index))
        (tmp_path / "next.jpg").replace(tmp_path / name)

    publish_snapshot(10)
    statuses = []
    with Camera(f"{base_url}/{name}?user=a%40d", on_status=statuses.append) as camera:
        indices = map(read_frame_index, camera)
        assert next(indices) == 10
        publish_snapshot(20)
        assert 20 in islice(indices, 100)
    assert not statuses


def test_live_hls_is_paced_by_its_timestamps(tmp_path, base_url):
    encode_live_playlist(tmp_path / "live.m3u8")
    with closing(StreamReader(f"{base_url}/live.m3u8").read_images()) as images:
        start_time = time.monotonic()
        assert len(list(islice(images, 16))) == 16
        assert time.monotonic() - start_time >= 15 / 25


def test_local_camera_bypasses_the_proxy(tmp_path, base_url, monkeypatch):
    encode_live_playlist(tmp_path / "live.m3u8")
    with socket.socket() as refusing_proxy:
        refusing_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{refusing_proxy.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        assert read_first_image(f"{base_url}/live.m3u8").shape == (64, 96, 3)


@pytest.mark.parametrize("name", ["live0.ts", "live.m3u8"])
def test_https_requires_a_trusted_certificate(tmp_path, tls_context, name, monkeypatch):
    encode_live_playlist(tmp_path / "live.m3u8")
    with serve_directory(tmp_path, tls_context) as base_url:
        url = f"{base_url}/{name}"
        with pytest.raises(UnavailableError, match=r"self.signed.*--ca-file"):
            read_first_image(url)
        with pytest.raises(ParameterError, match="PEM"):
            read_first_image(url, ca_file=tmp_path / name)
        assert read_first_image(url, ca_file=tmp_path / "cert.pem").shape == (64, 96, 3)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert read_first_image(url).shape == (64, 96, 3)


@pytest.mark.parametrize("name", ["live0.ts", "live.m3u8"])
def test_own_certificate_is_pinned_whatever_host_it_names(tmp_path, name):
    encode_live_playlist(tmp_path / "live.m3u8")
    with serve_directory(tmp_path, create_tls_context(tmp_path, "/CN=IPC-1234")) as base_url:
        url = f"{base_url}/{name}"
        assert read_first_image(url, ca_file=tmp_path / "cert.pem").shape == (64, 96, 3)
        create_tls_context(tmp_path, "/CN=IPC-1234")  # the same name with another key
        with pytest.raises(UnavailableError, match="not trusted"):
            read_first_image(url, ca_file=tmp_path / "cert.pem")


@pytest.mark.parametrize("segment_type", ["mpegts", "fmp4"])
def test_https_playlist_is_read_to_its_end(tmp_path, tls_context, segment_type, monkeypatch):
    monkeypatch.setattr(stream_reader, "MAX_PACING_ERROR_S", 0)
    options = {"hls_time": "0.3", "hls_list_size": "0", "hls_segment_type": segment_type}
    encode_video(str(tmp_path / "a.m3u8"), muxer_options=options)
    with serve_directory(tmp_path, tls_context) as base_url:
        url = base_url.replace("//", "//ada:hunter2@")
        assert len(list(StreamReader(f"{url}/a.m3u8", tmp_path / "cert.pem").read_images())) == 30
        with pytest.raises(UnavailableError, match="404"):
            next(StreamReader(f"{url}/absent.m3u8", tmp_path / "cert.pem").read_images())


def test_fuzzed_stream_yields_images_or_unavailable_error(tmp_path, base_url, monkeypatch):
    monkeypatch.setattr(stream_reader, "MAX_PACING_ERROR_S", 0)
    path = encode_video(tmp_path / "a.ts", frame_count=10, options={"flags": "+ildct"})
    original, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    trial_count, readable_count = 30, 0
    for _ in range(trial_count):
        content = original.copy()
        content[rng.integers(len(content), size=20)] = rng.integers(256, size=20)
        content.tofile(path)
        with suppress(UnavailableError):
            images = list(StreamReader(f"{base_url}/a.ts").read_images())
            assert all(image.shape[2] == 3 for image in images)
            readable_count += 1
    assert readable_count > trial_count / 2


@contextmanager
def run_rtsp_camera(directory, port):
    """Run a MediaMTX server, and publish H.264 to it from a thread."""
    (directory / "mediamtx.yml").write_text(MEDIAMTX_CONFIGURATION.format(port=port))
    url, stopped = f"rtsp://ada:p%40ss@127.0.0.1:{port}/door", threading.Event()
    publishing = threading.Event()

    def publish_frames():
        with av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
            stream = container.add_stream("libx264", 25, options={"tune": "zerolatency", "g": "5"})
            stream.cctx.width, stream.cctx.height = 96, 64
            for index in itertools.count():
                container.mux(stream.encode(av.VideoFrame.from_ndarray(make_frame(index % 50))))
                publishing.set()
                if stopped.wait(1 / 25):
                    return

    def run_publisher():
        while not stopped.wait(0.05):
            with suppress(av.FFmpegError):  # the server is starting or stopping
                publish_frames()

    with subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=directory) as server:
        publisher = threading.Thread(target=run_publisher)
        publisher.start()
        try:
            assert publishing.wait(TIMEOUT_S)
            yield url
        finally:
            server.kill()
            stopped.set()
            publisher.join()


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="mediamtx is not installed")
def test_rtsp_camera_authenticates_and_reconnects_after_a_restart(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as reservation:
        port = reservation.getsockname()[1]
    statuses = []
    with ExitStack() as server, ExitStack() as client:

        def restart_server(status):
            statuses.append(status)
            if not status.is_online:
                server.enter_context(run_rtsp_camera(tmp_path, port))

        url = server.enter_context(run_rtsp_camera(tmp_path, port))
        with pytest.raises(UnavailableError, match="user name and password"):
            read_first_image(url.replace("p%40ss", "wrong"))
        camera = Camera(url, on_status=restart_server, reconnect_timeout=TIMEOUT_S)
        frames = iter(client.enter_context(camera))
        assert next(frames).pixels.shape == (64, 96, 3)
        server.close()
        frame = next(frame for frame in frames if statuses)
    assert [status.is_online for status in statuses] == [False, True]
    assert frame.pixels.shape == (64, 96, 3)
