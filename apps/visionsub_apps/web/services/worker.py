"""Running one long task in a process of its own, so that it never holds the server's GIL."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from visionsub.media.image_ops import shrink_image
from visionsub.media.photo import encode_image
from visionsub_apps.batch.jobs import Job, JobOutcome, run_job
from visionsub_apps.batch.process_pool import run_on_process_pool
from visionsub_apps.tasks.interrupts import STOP_SIGNALS
from visionsub_apps.tasks.protocol import Progress, Task, TaskCancelled, TaskResult
from visionsub_apps.web.jobs import BackgroundJob

REPORT_INTERVAL_S = 0.2
PREVIEW_MAX_SIDE_PX = 960
CANCELLED = "the task was cancelled"  # the `error` of an outcome, which has a partial result
WORKER_NICENESS = 10  # the live view gets the CPU first


def run_task_in_worker[Options, Result: TaskResult](
    task: Task[Options, Result], options: Options, batch_job: Job, job: BackgroundJob
) -> JobOutcome[Result]:
    """Run `task`, and relay its progress and previews to `job`, and a cancellation to the task."""
    connection, worker_connection = multiprocessing.Pipe()
    run = partial(_run_task, task, options, worker_connection, WORKER_NICENESS)
    with connection, worker_connection, ThreadPoolExecutor(1) as executor:
        future = executor.submit(lambda: list(run_on_process_pool(run, [batch_job], 1)))
        is_cancellation_sent = False
        while not future.done():
            if job.cancellation.is_set() and not is_cancellation_sent:
                connection.send(None)
                is_cancellation_sent = True
            if connection.poll(REPORT_INTERVAL_S):
                completed, total, preview = connection.recv()
                job.set_progress(completed, total)
                job.preview = preview or job.preview
    return future.result()[0]


def _run_task(
    task: Task[Any, Any], options: object, connection: Connection, niceness: int, batch_job: Job
) -> JobOutcome[Any]:
    """Stop when the server cancels or dies. Signals are ignored, as they would lose the result."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(niceness)
    report_time, is_cancelled = 0.0, False

    def report_progress(progress: Progress) -> None:
        nonlocal report_time, is_cancelled
        if is_cancelled := connection.poll():  # a cancellation, or the end of the pipe
            raise TaskCancelled
        if time.monotonic() - report_time < REPORT_INTERVAL_S:
            return
        report_time, preview = time.monotonic(), None
        if progress.preview is not None:
            preview = encode_image(shrink_image(progress.preview, PREVIEW_MAX_SIDE_PX), ".jpg")
        try:
            connection.send((progress.completed, progress.total, preview))
        except OSError:
            raise TaskCancelled from None

    outcome = run_job(task, options, batch_job, report_progress)
    return replace(outcome, error=CANCELLED) if is_cancelled else outcome
