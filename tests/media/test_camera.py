import socket
import threading
import time
import traceback
from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionsub.datasets.mjpeg_server import MjpegServer
from visionsub.errors import ParameterError, UnavailableError
from visionsub.media import device_reader, stream_reader
from visionsub.media.camera import Camera, is_live_source
from visionsub.redaction import redact_url

RED = np.full((48, 64, 3), (200, 0, 0), np.uint8)


@pytest.fixture
def server():
    with MjpegServer([RED], fps=100) as running:
        yield running


def test_slow_consumer_receives_the_latest_frame(server):
    with Camera(server.url) as camera:
        frames = iter(camera)
        first = next(frames)
        while camera._frame_count <= first.index + 20:
            time.sleep(0.01)
        second = next(frames)
    assert second.index >= first.index + 20
    assert second.time > first.time
    assert np.abs(first.pixels - RED.astype(int)).max() < 5


def test_stream_reconnects_after_a_disconnection(server):
    wait_times = []

    def restore_server(seconds):
        wait_times.append(seconds)
        server.online = seconds > 0.3 or server.online

    with Camera(server.url, restore_server) as camera:
        frames = iter(camera)
        next(frames)
        server.online = False
        indices = [frame.index for frame in islice(frames, 30)]
    assert max(wait_times) > 0.3
    assert indices == sorted(set(indices))
    assert len(indices) == 30


def test_reconnection_timeout_error_omits_the_password(server, capfd):
    url = server.url.replace("//", "//ada:hunter2@") + "?pwd=hunter2"
    with (
        pytest.raises(UnavailableError, match="no frame for") as error_info,
        Camera(url, reconnect_timeout=0.2) as camera,
    ):
        for _ in camera:
            server.online = False
    assert "hunter2" not in "".join(traceback.format_exception(error_info.value, limit=0))
    assert "hunter2" not in "".join(capfd.readouterr())


@pytest.mark.parametrize(("is_listening", "reason"), [(False, "refused"), (True, "timed out")])
def test_connection_error_names_the_cause(is_listening, reason, monkeypatch):
    monkeypatch.setattr(stream_reader, "READ_TIMEOUT_S", 0.3)
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        if is_listening:
            server_socket.listen()
        url = f"http://127.0.0.1:{server_socket.getsockname()[1]}/"
        with pytest.raises(UnavailableError, match=reason), Camera(url) as camera:
            next(iter(camera))


class FakeVideoCapture:
    """A fake `cv2.VideoCapture`: a failed read returns (False, None) and leaves it open."""

    def __init__(self, frame_count, is_opened=True):
        self.frame_count, self.is_opened, self.is_released = frame_count, is_opened, False
        self.properties = {}

    def set(self, name, value):
        self.properties[name] = value

    def isOpened(self):
        return self.is_opened

    def read(self):
        self.frame_count -= 1
        return (True, RED[..., ::-1]) if self.frame_count >= 0 else (False, None)

    def release(self):
        self.is_released = True


@pytest.mark.parametrize(
    ("device", "message"),
    [
        (FakeVideoCapture(0, is_opened=False), "camera 97"),
        (FakeVideoCapture(0), "program that is using it"),
        (FakeVideoCapture(3), "no frame for"),
    ],
)
def test_absent_busy_or_unplugged_device_raises_unavailable_error(device, message, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: device)
    monkeypatch.setattr(device_reader, "READ_TIMEOUT_S", 0.2)
    camera = Camera(97, reconnect_timeout=0)
    with pytest.raises(UnavailableError, match=message), camera:
        for frame in camera:
            assert np.array_equal(frame.pixels, RED)
    if device.is_opened:
        camera._thread.join()
    assert device.is_released == device.is_opened


@given(st.text(st.sampled_from("Z@:/?#%= "), max_size=6))
def test_redact_url_removes_every_password(middle):
    password = f"Z{middle}Z"
    for url in ("rtsp://ada:{}@cam:554/a", "http://cam/a?pwd={}", "rtsp://cam/password={}&a"):
        assert "Z" not in redact_url(url.format(password))
    assert redact_url("rtsp://ada:pw@[::1]:554/a") == "rtsp://[::1]:554"


def test_is_live_source_distinguishes_streams_from_files():
    assert all(map(is_live_source, ["0", "12", "rtsp://cam/1", "ada:pw@cam/1", "rtsp:/ada:pw@cam"]))
    assert not any(
        map(is_live_source, ["clip.mp4", "0.mp4", "./0", "C:/clips/a.mp4", "me@home.mp4"])
    )


@pytest.mark.parametrize("source", ["ada:hunter2@cam/1", "file:///hunter2.mp4", "concat:a|b"])
def test_non_network_schemes_raise_parameter_error(source):
    with pytest.raises(ParameterError) as error_info:
        Camera(source)
    assert "hunter2" not in str(error_info.value)


@pytest.mark.parametrize("failure", ["disconnection", "undecodable frames"])
def test_offline_and_online_are_reported_between_the_frames(server, failure, monkeypatch):
    statuses = []

    def restore_server(status):
        statuses.append(status)
        server.set_images([RED])
        server.online = True

    with Camera(server.url, on_status=restore_server) as camera:
        frames = iter(camera)
        first = next(frames)
        if failure == "disconnection":
            server.online = False
        else:
            monkeypatch.setattr(stream_reader, "DECODE_TIMEOUT_S", 0.5)
            server._jpegs = [b"not a JPEG"]
        frame = next(frame for frame in frames if statuses)
    offline, online = statuses
    assert (offline.is_online, online.is_online) == (False, True)
    assert camera.name in offline.reason
    assert first.time < offline.time <= online.time <= frame.time


def test_device_opens_on_the_calling_thread_with_its_path_and_size(monkeypatch):
    device, calls = FakeVideoCapture(10**6), []

    def open_device(source, _backend):
        calls.append((source, threading.current_thread()))
        return device

    monkeypatch.setattr(cv2, "VideoCapture", open_device)
    with Camera("/dev/v4l/by-id/usb-door", size=(1280, 720)) as camera:
        assert np.array_equal(next(iter(camera)).pixels, RED)
    assert calls == [("/dev/v4l/by-id/usb-door", threading.current_thread())]
    assert device.properties[cv2.CAP_PROP_FRAME_WIDTH] == 1280
    assert device.properties[cv2.CAP_PROP_FRAME_HEIGHT] == 720


def test_read_that_outlasts_the_timeout_is_retried(monkeypatch):
    device, results = FakeVideoCapture(0), iter([(False, None), (True, RED)])
    device.read = lambda: next(results, (False, None))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: device)
    monkeypatch.setattr(device_reader, "READ_TIMEOUT_S", 0)
    with Camera(97) as camera:
        assert next(iter(camera)).index == 0


def test_replugged_device_is_reopened(monkeypatch):
    devices = iter([FakeVideoCapture(1), FakeVideoCapture(0, is_opened=False)])
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: next(devices, FakeVideoCapture(10**6)))
    monkeypatch.setattr(device_reader, "READ_TIMEOUT_S", 0)
    statuses = []
    with Camera(97, on_status=statuses.append) as camera:
        next(frame for frame in camera if frame.index > 0)
    assert [status.is_online for status in statuses] == [False, True]


def test_numeric_directory_is_not_a_camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("0", "04", "2024"):
        (tmp_path / name).mkdir()
    assert [is_live_source(name) for name in ("0", "04", "2024")] == [True, False, False]
