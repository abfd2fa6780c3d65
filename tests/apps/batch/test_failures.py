"""Inputs that fail alone, and checkpoints that must not be reused."""

import os
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from operator import call, methodcaller

import pytest

from visionsub.media.outputs import OutputWriter
from visionsub_apps.batch.checkpoint import discard_checkpoints
from visionsub_apps.batch.jobs import Job
from visionsub_apps.batch.process_pool import run_on_process_pool
from visionsub_apps.batch.runner import WorkerOptions, run_resumable_jobs
from visionsub_apps.tasks.protocol import TaskResult


@dataclass(frozen=True, kw_only=True)
class TextResult(TaskResult):
    text: str

    def to_dict(self):
        return {"text": self.text}


def copy_frame(_, input_path, output_writer, on_progress):
    data = (input_path / "0.png").read_bytes()
    return TextResult(text=data.decode(), files={"copy": output_writer.write_bytes(".txt", data)})


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in "abc":
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.png").write_text("Zelda")
    return [Job(tmp_path / name, OutputWriter(tmp_path / "out" / name)) for name in "abc"]


def start_batch(jobs, **options):
    return run_resumable_jobs(copy_frame, None, jobs, WorkerOptions(jobs=1), **options)


def test_unexpected_exception_fails_its_input_alone(jobs):
    (jobs[1].source / "0.png").write_bytes(b"\xff")
    records = list(start_batch(jobs))
    assert [record["status"] for record in records] == ["ok", "error", "ok"]
    assert "UnicodeDecodeError" in records[1]["error"]


def test_job_that_kills_its_worker_fails_alone():
    calls = [partial(abs, -1), partial(os._exit, 1), partial(abs, -3)]
    calls[1].source = "crash.jpg"
    first, crashed, last = run_on_process_pool(call, calls, 2)
    assert (first, last) == (1, 3)
    assert "crash.jpg died" in crashed.error


@pytest.mark.parametrize("changed_path", ["a/0.png", "out/a.txt"])
def test_resume_repeats_a_job_whose_frames_or_outputs_changed(jobs, tmp_path, changed_path):
    with closing(start_batch(jobs)) as records:
        first, _ = next(records), next(records)
    unchanged_inode = (tmp_path / "out/b.txt").stat().st_ino
    (tmp_path / changed_path).write_text("changed")
    assert next(start_batch(jobs, resume=True)) != first
    list(start_batch(jobs, resume=True))
    assert (tmp_path / "out/b.txt").stat().st_ino == unchanged_inode


@pytest.mark.parametrize("erase", [discard_checkpoints, methodcaller("write_text", "changed")])
def test_running_batch_does_not_restore_an_erased_name(jobs, tmp_path, erase):
    gallery = tmp_path / "gallery"
    gallery.touch()
    with closing(start_batch(jobs, dependency=gallery)) as records:
        next(records)
        assert "Zelda" in next(tmp_path.rglob("*.jsonl")).read_text()
        erase(gallery)
        next(records)
    assert not list(tmp_path.rglob("*.jsonl"))
