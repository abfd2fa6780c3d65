"""Choosing where the jobs of a batch run, and yielding their outcomes in input order."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from visionsub_apps.batch.checkpoint import Checkpoint
from visionsub_apps.batch.jobs import Job, JobOutcome, JobRunner, Record, run_job
from visionsub_apps.batch.process_pool import run_on_process_pool
from visionsub_apps.tasks.protocol import ProgressCallback, Task, TaskResult, ignore_progress

WARM_UP_S = 0.4  # of the first job, spent on imports and models rather than on its input
MIN_REMAINING_WORK_S = 1.0  # that justifies workers, which take under half a second to start


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Where a batch runs: on a Dask scheduler, in `jobs` processes, or as its duration requires."""

    jobs: int | None = None
    scheduler: str | None = None


def run_jobs[Options, Result: TaskResult](
    task: Task[Options, Result],
    options: Options,
    jobs: Sequence[Job],
    workers: WorkerOptions,
    on_progress: ProgressCallback = ignore_progress,
) -> Generator[JobOutcome[Result]]:
    """Yield the outcome of each job, in order. Only jobs in this process call `on_progress`."""
    run_remotely = partial(run_job, task, options)
    if workers.scheduler is not None:
        from visionsub_apps.batch.dask_pool import run_on_dask_cluster

        yield from run_on_dask_cluster(run_remotely, jobs, workers.scheduler)
        return
    run_locally = partial(run_job, task, options, on_progress=on_progress)
    pending = deque(jobs)
    if workers.jobs is None:
        yield from _run_until_workers_pay_off(run_locally, pending)
    worker_count = min(len(pending), workers.jobs or _count_cores()) if pending else 0
    if worker_count > 1:
        yield from run_on_process_pool(run_remotely, pending, worker_count)
    else:
        yield from map(run_locally, pending)


def run_resumable_jobs[Options, Result: TaskResult](
    task: Task[Options, Result],
    options: Options,
    jobs: Sequence[Job],
    workers: WorkerOptions,
    on_progress: ProgressCallback = ignore_progress,
    *,
    resume: bool = False,
    dependency: Path | None = None,
) -> Generator[Record]:
    """Yield the JSON record of each job, in order, and keep a checkpoint until the last.

    With `resume`, the records of jobs that an earlier run finished come from the checkpoint, unless
    `dependency`, a file that the task reads besides its input, has changed.
    """
    checkpoint = Checkpoint((task, options), jobs, dependency) if len(jobs) > 1 else None
    finished = checkpoint.load_records() if checkpoint and resume else {}
    remaining = [job for job in jobs if job not in finished]
    with closing(run_jobs(task, options, remaining, workers, on_progress)) as outcomes:
        for job in jobs:
            record = finished.get(job) or next(outcomes).to_dict()
            if checkpoint and job not in finished and record["status"] == "ok":
                checkpoint.add_record(job, record)
            yield record
        next(outcomes, None)  # shuts the workers down without interrupting them
    if checkpoint:
        checkpoint.discard()


def _run_until_workers_pay_off(run: JobRunner, pending: deque[Job]) -> Iterator[JobOutcome[Any]]:
    elapsed_s, finished_count = 0.0, 0
    while pending and elapsed_s * len(pending) <= MIN_REMAINING_WORK_S * finished_count:
        start_time = time.perf_counter()
        outcome = run(pending.popleft())
        elapsed_s += max(0, time.perf_counter() - start_time - (0 if finished_count else WARM_UP_S))
        finished_count += 1
        yield outcome


def _count_cores() -> int:
    import joblib

    return int(joblib.cpu_count())  # unlike os.process_cpu_count, it respects container quotas
