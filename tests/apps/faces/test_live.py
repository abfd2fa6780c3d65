"""The real commands, on a stream from loopback and in a window under Xvfb."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import ImageGrab

from visionsub.datasets.face_scenes import render_face_scene
from visionsub.datasets.mjpeg_server import MjpegServer
from visionsub.faces import Gallery
from visionsub.faces.drawing import ENROLLING_COLOR, NAMED_COLOR, UNKNOWN_COLOR
from visionsub.media.photo import write_image
from visionsub.media.video import Video
from visionsub.media.video_writer import VideoWriter

ADA, BOB = 0, 1
TIMEOUT_S = 60


def render_frames(person):
    return [
        render_face_scene((person, 100 + x, 120, 100), size=(320, 240), seed=x) for x in (0, 2, 4)
    ]


@pytest.fixture
def gallery(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enroll("Ada", render_frames(ADA)[0])
    return gallery


@pytest.fixture
def camera():
    with MjpegServer(render_frames(ADA), fps=10) as server:
        yield server


@pytest.fixture
def clip(tmp_path):
    with VideoWriter(tmp_path / "clip.mp4") as writer:
        for image in render_frames(ADA) * 3 + render_frames(BOB) * 3:
            writer.write(image)
    return tmp_path / "clip.mp4"


@pytest.fixture(scope="module")
def display():
    """A screen with a window manager: without one, Qt on a busy machine may never paint."""
    if not all(map(shutil.which, ("Xvfb", "openbox", "xdotool"))):
        pytest.skip("Xvfb, openbox and xdotool are not installed")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        name = f":{server.stdout.readline().strip()}"
        command, env = ["openbox", "--startup", "echo ready"], os.environ | {"DISPLAY": name}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as manager:
            manager.stdout.readline()
            yield name
            manager.terminate()
        server.terminate()


@contextmanager
def start_command(directory, *arguments, display=""):
    with subprocess.Popen(
        [sys.executable, "-m", "visionsub_apps", "faces", *map(str, arguments)],
        cwd=directory,
        env=os.environ | {"DISPLAY": display},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_name(process, name):
    deadline = time.monotonic() + TIMEOUT_S
    for line in process.stdout:
        if faces := [face for face in json.loads(line)["faces"] if face["name"] == name]:
            return faces[0]
        assert time.monotonic() < deadline
    raise AssertionError(process.stderr.read())


def run_xdotool(display, *arguments, check=True):
    command, env = ["xdotool", *map(str, arguments)], os.environ | {"DISPLAY": display}
    completed = subprocess.run(
        command, env=env, capture_output=True, text=True, check=check, timeout=TIMEOUT_S
    )
    return completed.stdout.strip()


def get_active_title(display):
    """Empty if the query fails, as it does while windows come and go."""
    return run_xdotool(display, "getactivewindow", "getwindowname", check=False)


def wait_for_window(display, title, color):
    """Return the screen once this window has the focus and shows `color`."""
    return wait_for_screen(
        display, lambda screen: has_color(screen, color) and get_active_title(display) == title
    )


def wait_for_screen(display, condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition(screen := np.asarray(ImageGrab.grab(xdisplay=display))):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return screen


def type_keys(display, *keys):
    """One at a time, each once the last has shown: OpenCV keeps only the latest key."""
    for key in keys:
        before = wait_for_screen(display, lambda screen: has_color(screen, ENROLLING_COLOR))
        run_xdotool(display, "key", key)
        wait_for_screen(display, lambda screen, before=before: (screen != before).any())


def has_color(screen, color):
    return (screen == color).all(axis=2).any()


def test_every_frame_of_a_file_is_reported_and_recorded(cli, gallery, clip, tmp_path):
    run = cli(
        "faces", "watch", clip, "--gallery", "g", "--no-window", "--json", "--record", "o.mp4"
    )
    assert [record["frame"] for record in run.records] == list(range(18))
    identities = [[(face["track"], face["name"]) for face in r["faces"]] for r in run.records]
    assert identities == [[(0, None)]] + [[(0, "Ada")]] * 8 + [[(1, None)]] * 9
    recorded = [frame.time for frame in Video(tmp_path / "o.mp4")]
    assert recorded == pytest.approx([record["time"] for record in run.records])
    assert (run.code, run.err) == (0, "")


def test_empty_gallery_prints_enrollment_hint(cli, clip):
    run = cli("faces", "watch", clip, "--no-window")
    assert "faces enroll" in run.err
    assert (run.code, run.out.count("unknown")) == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["97", "--no-window"], 3, "camera 97"),
        (["clip.mp4"], 3, "--no-window"),
        (["gone.mp4", "--no-window"], 1, "does not exist"),
        (["clip.mp4", "--no-window", "--record", "./clip.mp4"], 2, "overwrite"),
    ],
)
def test_errors_print_one_line(cli, clip, arguments, code, message):
    run = cli("faces", "watch", *arguments)
    assert (run.code, run.err.count("\n")) == (code, 1)
    assert message in run.err


def test_watch_reloads_gallery_and_finalizes_recording_on_sigint(gallery, camera, tmp_path):
    arguments = camera.url, "--gallery", "g", "--no-window", "--json", "--record", "o.mp4"
    with start_command(tmp_path, "watch", *arguments) as process:
        ada = wait_for_name(process, "Ada")
        gallery.rename("Ada", "Countess")
        assert wait_for_name(process, "Countess")["track"] == ada["track"]
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == 130
    assert len(list(Video(tmp_path / "o.mp4"))) > 1


def test_dropped_stream_exits_without_leaking_password(gallery, camera, tmp_path):
    url = camera.url.replace("//", "//ada:hunter2@")
    arguments = url, "--gallery", "g", "--no-window", "--json", "--record", "o.mp4"
    with start_command(tmp_path, "watch", *arguments, "--reconnect-timeout", 1) as process:
        wait_for_name(process, "Ada")
        camera.online = False
        out, err = process.communicate(timeout=TIMEOUT_S)
    assert (process.returncode, err.count("\n")) == (3, 2)
    assert "offline, reconnecting" in err
    assert "no frame for" in err
    assert b"hunter2" not in (out + err).encode() + (tmp_path / "o.mp4").read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        ("faces", "watch", "--stranger-rate=http://127.0.0.1/user=ada&password=hunter2"),
        ("faces", "detect", "--json", "rtsp://ada:é 'hunter2\"@127.0.0.1//1"),
        ("motion", "segment", "--json", "ada:hunter2@127.0.0.1/1"),
    ],
)
def test_no_command_prints_a_stream_password(cli, arguments):
    run = cli(*arguments)
    assert run.code != 0
    assert "hunter2" not in run.out + run.err


def test_enrollment_from_a_stream_needs_no_display(cli, camera, tmp_path):
    run = cli("faces", "enroll", "Ada", "--camera", camera.url, "--gallery", "g")
    assert run.code == 0
    assert Gallery(tmp_path / "g").identify(render_frames(ADA)[1])[0].name == "Ada"


def test_window_mirrors_enrolls_and_quits(camera, display, tmp_path):
    arguments = camera.url, "--gallery", "g", "--json", "--record", "o.mp4"
    with start_command(tmp_path, "watch", *arguments, display=display) as process:
        wait_for_name(process, None)
        wait_for_window(display, "visionsub", UNKNOWN_COLOR)
        run_xdotool(display, "key", "e")
        type_keys(display, *"qx", "BackSpace", "u", "Return")
        left, _, width, _ = wait_for_name(process, "Qu")["box"]
        screen = wait_for_screen(display, lambda screen: has_color(screen, NAMED_COLOR))
        window_left = np.nonzero(screen)[1].min()
        assert (
            left + width
            < 160
            < np.nonzero((screen == NAMED_COLOR).all(axis=2))[1].min() - window_left
        )
        run_xdotool(display, "key", "q")
        process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == 0
    assert [person.name for person in Gallery(tmp_path / "g").list_people()] == ["Qu"]
    assert len(list(Video(tmp_path / "o.mp4"))) > 1


def test_slider_changes_the_face(display, tmp_path):
    for person in range(4):
        write_image(
            tmp_path / f"faces/{person}.png", render_face_scene((person, 40, 40, 80), size=(80, 80))
        )
    with start_command(
        tmp_path, "eigenfaces", "faces", "--cropped", "--show", display=display
    ) as process:
        wait_for_window(display, "visionsub eigenfaces", NAMED_COLOR)

        def drag_first_slider(screen):
            """Return whether the face changed. The window may still be moving."""
            if not has_color(screen, NAMED_COLOR):
                return False
            y, x = np.argwhere((screen == NAMED_COLOR).all(axis=2))[0]
            top, left = np.argwhere(screen.any(axis=2)).min(axis=0)
            faces.append(screen[top + 40 : top + 400, left : left + 400].astype(int))
            drag = "mousemove", x, y, "mousedown", 1, "mousemove", x + 60, y, "mouseup", 1
            run_xdotool(display, *drag)
            return np.abs(faces[-1] - faces[0]).mean() > 3

        faces = []
        wait_for_screen(display, drag_first_slider)
        run_xdotool(display, "key", "q")
        process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == 0
