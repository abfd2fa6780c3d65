"""Batches through the real command: on all cores, interrupted, resumed and on a cluster."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from visionsub_apps.tasks.interrupts import STOP_SIGNALS

COMMAND = ("vanishing", "detect", "photos", "--json")
IMAGE_COUNT = 24


@pytest.fixture(autouse=True)
def input_images(tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(IMAGE_COUNT):
        image = np.full((480, 640), 200, np.uint8)
        for end in np.random.default_rng(index).integers(0, 480, 12):
            cv2.line(image, (900, 10 * index), (0, 2 * int(end)), 0, 3, cv2.LINE_AA)
        cv2.imwrite(str(tmp_path / f"photos/{index:02}.png"), image)
    (tmp_path / "photos/05.png").write_text("not an image")


@contextmanager
def start_command(tmp_path, *options):
    with subprocess.Popen(
        [sys.executable, "-m", "visionsub_apps", *COMMAND, *options],
        cwd=tmp_path,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: [signal.signal(number, signal.SIG_DFL) for number in STOP_SIGNALS],
        start_new_session=True,
    ) as process:
        yield process


def add_duplicate_images(tmp_path):
    """Make the batch long enough to be still running when a test sends a signal."""
    for index in range(100, 200):
        (tmp_path / f"photos/{index}.png").hardlink_to(tmp_path / "photos/00.png")


def test_parallel_records_equal_serial_records_despite_a_corrupt_file(cli):
    serial, parallel = cli(*COMMAND, "--jobs", 1), cli(*COMMAND, "--jobs", 2)
    assert (serial.code, parallel.code) == (1, 1)
    assert serial.records == parallel.records
    assert [r["source"] for r in parallel.records] == [
        f"photos/{i:02}.png" for i in range(IMAGE_COUNT)
    ]
    assert [i for i, r in enumerate(parallel.records) if r["status"] == "error"] == [5]
    assert len(parallel.err.splitlines()) == 1


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_an_interrupted_batch_resumes(cli, tmp_path, jobs):
    add_duplicate_images(tmp_path)
    with start_command(tmp_path, "--jobs", jobs) as process:
        first = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130
    assert errors.endswith("visionsub: interrupted\n")
    assert "Traceback" not in errors
    assert not list(tmp_path.glob("visionsub-out/.*"))
    overlay = tmp_path / first["files"]["overlay"]
    mtime_ns = overlay.stat().st_mtime_ns
    resumed = cli(*COMMAND, "--resume")
    assert resumed.records[0] == first
    assert len(resumed.records) == IMAGE_COUNT + 100
    assert overlay.stat().st_mtime_ns == mtime_ns
    assert not list(tmp_path.glob("cache/**/*.jsonl"))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_signal_to_the_process_group_closes_the_outputs(tmp_path, name):
    add_duplicate_images(tmp_path)
    with start_command(tmp_path, "--jobs", "2") as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.Signals[name])
        errors = process.communicate()[1]
    assert process.returncode == 130
    assert all(line.startswith("visionsub: ") for line in errors.splitlines())
    assert not list(tmp_path.glob("visionsub-out/.*"))


def test_broken_pipe_gives_a_one_line_error(tmp_path):
    (tmp_path / "photos/05.png").unlink()
    with start_command(tmp_path) as process:
        process.stdout.close()
        errors = process.stderr.read()
    assert process.returncode == 1
    assert len(errors.splitlines()) == 1
    assert "Broken pipe" in errors


def test_unwritable_output_directory_gives_a_one_line_error(cli, tmp_path):
    (tmp_path / "file").touch()
    run = cli(*COMMAND, "-o", "file/out", "--jobs", 2)
    assert run.code == 1
    assert len(run.err.splitlines()) == 1
    assert "cannot write" in run.err


def test_dask_records_equal_local_records_after_a_worker_is_killed(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    add_duplicate_images(tmp_path)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        start_command(tmp_path, "--scheduler", cluster.scheduler_address) as process,
    ):
        lines = [process.stdout.readline()]
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        lines += process.stdout.readlines()
    assert [json.loads(line) for line in lines] == cli(*COMMAND).records


def test_unreachable_scheduler_gives_a_one_line_error(cli):
    pytest.importorskip("distributed")
    with socket.socket() as reserved:  # bound and not listening, so that connections are refused
        reserved.bind(("127.0.0.1", 0))
        run = cli(*COMMAND, "--scheduler", f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert (run.code, run.out) == (3, "")
    assert len(run.err.splitlines()) == 1
    assert "dask scheduler" in run.err


def test_missing_cluster_extra_is_named(cli, tmp_path):
    (tmp_path / "distributed.py").write_text("raise ImportError")
    run = cli(*COMMAND, "--scheduler", "tcp://127.0.0.1:8786", env={"PYTHONPATH": str(tmp_path)})
    assert run.code == 3
    assert "extra `cluster`" in run.err
