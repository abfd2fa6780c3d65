"""The commands of docs/door-camera.md, and the webhook, against servers on loopback."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from string import Template

import av
import pytest

from visionsub.datasets.face_scenes import render_face_scene
from visionsub.datasets.mjpeg_server import MjpegServer
from visionsub.errors import ParameterError
from visionsub.faces import Event, Gallery, Visit, Webhook
from visionsub.faces.events import webhook as webhook_module
from visionsub.media import Camera, CameraStatus, Frame, write_image
from visionsub_apps.cli.main import app

PAGE = (Path(__file__).parents[3] / "docs/door-camera.md").read_text("utf-8")
SECRET = "s3cret-id"
EVENT = Event("new", Visit("1", "door", None, None, datetime.now(UTC)))
ADA, BOB = (render_face_scene((person, 160, 120, 100), size=(320, 240)) for person in (0, 1))


@contextmanager
def serve_webhook(get_status=lambda: 200):
    """Yield the URL of a receiver, and the list of the paths and bodies that it has received."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.path, json.loads(body)))
            self.send_response(get_status())
            self.send_header("Location", "/redirected")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{SECRET}", requests
        finally:
            server.shutdown()


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("VISIONSUB_WEBHOOK", raising=False)

    def run(line, **variables):
        arguments = shlex.split(Template(line).substitute(variables))[1:]
        assert app(arguments, exit_on_error=False) == 0
        return capsys.readouterr().out

    return run


def write_video(path, images, **metadata):
    with av.open(path, "w") as container:
        container.metadata.update(metadata)
        stream = container.add_stream("libx264", 10)
        stream.cctx.width, stream.cctx.height = 320, 240
        for image in images:
            pixel_format = "rgb24" if image.ndim == 3 else "gray"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, pixel_format)))
        container.mux(stream.encode(None))


def test_walk_through(run_command):
    write_image("ada.jpg", ADA)
    write_video("door.mp4", [ADA] * 12 + [BOB] * 20)
    enroll, watch, list_all, name_visit, list_bob, forget = re.findall(r"(?m)^visionsub .*", PAGE)
    run_command(enroll)
    lines = run_command(watch, CAMERA="door.mp4").splitlines()
    assert [line.split()[2] for line in lines] == ["new", "new", "end", "end"]
    visit_id = re.search(r"(\S+)  door: unknown", run_command(list_all))[1]
    run_command(name_visit, ID=visit_id)
    record = json.loads(run_command(list_bob))
    paths = [Path(record["files"][kind]) for kind in ("snapshot", "clip")]
    assert record["id"] == visit_id and all(path.exists() for path in paths)
    run_command(forget)
    assert not any(path.exists() for path in paths)
    assert [visit.name for visit in Gallery().events.list_visits()] == ["Ada"]


def test_times_of_a_file_count_from_its_creation_time(run_command):
    write_video("door.mp4", [BOB] * 5, creation_time="2026-05-01T12:00:00Z")
    run_command("visionsub faces watch door.mp4 --no-window")
    assert not Gallery().events.directory.exists()
    output = run_command("visionsub faces watch door.mp4 --no-window --events --json")
    new, end = map(json.loads, output.splitlines())
    assert datetime.fromisoformat(new["start_time"]) == datetime(2026, 5, 1, 12, tzinfo=UTC)
    assert datetime.fromisoformat(end["end_time"]) == datetime(2026, 5, 1, 12, 0, 0, 400_000, UTC)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("watch a.mp4 --save clips", "add --events"),
        ("watch a.mp4 --events --save videos", "videos"),
        ("watch a.mp4 --events --retain-days -1", "-1"),
        (f"watch a.mp4 --events --webhook http://127.0.0.1:{SECRET}", "must have the form"),
        ("events --since soon", "soon"),
    ],
)
def test_invalid_options_are_rejected_before_anything_is_stored(run_command, arguments, message):
    with pytest.raises(ParameterError, match=message) as error:
        run_command(f"visionsub faces {arguments}")
    assert SECRET not in str(error.value) and not Path("home").exists()


def test_service_posts_events_and_ends_its_visit_on_sigterm(run_command):
    Gallery().enroll("Ada", ADA)
    with MjpegServer([ADA], fps=10) as camera, serve_webhook() as (url, requests):
        line = re.search(r"ExecStart=\S+ (.*)", PAGE)[1]
        with subprocess.Popen(
            [sys.executable, "-m", "visionsub_apps", *line.split()],
            env=os.environ | {"VISIONSUB_CAMERA": camera.url, "VISIONSUB_WEBHOOK": url},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            first_line = process.stdout.readline()
            process.send_signal(signal.SIGTERM)
            output = first_line + "".join(process.communicate(timeout=60))
    assert f"SuccessExitStatus={process.returncode}" in PAGE and SECRET not in output
    records = [record for _, record in requests]
    assert [records[0]["type"], records[-1]["type"], records[-1]["name"]] == ["new", "end", "Ada"]
    assert records[-1] == {"type": "end"} | Gallery().events.list_visits()[0].to_dict()
    assert set(re.findall(r"trigger\.json\.(\w+)", PAGE)) <= records[0].keys()


def test_outage_is_reported_between_two_visits(run_command, monkeypatch):
    def iterate_frames(camera):
        for start_index, is_online in ((0, False), (100, True)):
            if is_online:
                camera._on_status(CameraStatus(True, 10))
            yield from (Frame(i, i / 10, BOB) for i in range(start_index, start_index + 5))
            if not is_online:
                camera._on_status(CameraStatus(False, 1, "unplugged"))

    monkeypatch.setattr(Camera, "__iter__", iterate_frames)
    with MjpegServer([BOB], fps=10) as camera:
        output = run_command(f"visionsub faces watch {camera.url} --no-window --events --json")
    types = [json.loads(line)["type"] for line in output.splitlines()]
    assert types == ["new", "end", "offline", "online", "new", "end"]


@pytest.mark.parametrize(
    ("statuses", "expected_warning"),
    [
        ([503, 200], "works again"),
        ([500] * 4, "missed 1"),
        ([307], "missed 1"),
        ([404], "missed 1"),
    ],
)
def test_webhook_bounds_its_retries_and_follows_no_redirect(
    monkeypatch, statuses, expected_warning
):
    monkeypatch.setattr(webhook_module, "RETRY_DELAYS_S", (0, 0, 0))
    warnings = []
    with (
        serve_webhook(iter(statuses).__next__) as (url, requests),
        Webhook(url, warnings.append) as webhook,
    ):
        webhook.post_event(EVENT)
    assert requests == [(f"/{SECRET}", EVENT.to_dict())] * len(statuses)
    assert len(warnings) == 2 and expected_warning in warnings[1] and SECRET not in str(warnings)


def test_stalled_receiver_blocks_nothing_and_the_queue_is_bounded(monkeypatch):
    monkeypatch.setattr(webhook_module, "MAX_QUEUE_LENGTH", 3)
    release, warnings = threading.Event(), []
    with (
        serve_webhook(lambda: release.wait(60) and 200) as (url, requests),
        Webhook(url, warnings.append) as webhook,
    ):
        for _ in range(50):
            webhook.post_event(EVENT)
        release.set()
    assert len(requests) in (3, 4) and f"missed {50 - len(requests)} of 50" in warnings[-1]
