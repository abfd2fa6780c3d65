"""Worker processes on this machine, which close their outputs when the batch is interrupted."""

import _thread
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from visionsub_apps.batch.jobs import Job, JobOutcome, JobRunner
from visionsub_apps.diagnostics import silence_library_diagnostics
from visionsub_apps.tasks.interrupts import STOP_SIGNALS

QUEUED_JOBS_PER_WORKER = 16  # keeps the others busy while the job that is next in order runs long
MAX_WINDOWS_WORKER_COUNT = 61  # the limit of ProcessPoolExecutor
POLL_INTERVAL_S = 0.2
EXIT_DELAY_S = 2.0  # lets an interrupted worker finish sending; half a message would hang the pool
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"
)

_is_busy = _is_interrupted = False  # the state of a worker


def run_on_process_pool(
    run: JobRunner, jobs: Iterable[Job], worker_count: int
) -> Iterator[JobOutcome[Any]]:
    """Yield the outcome of each job, in order.

    If a worker dies, the next job is retried alone, and fails if its worker dies again. The others
    continue on a new pool.
    """
    if sys.platform == "win32":
        worker_count = min(worker_count, MAX_WINDOWS_WORKER_COUNT)
    pending = deque(jobs)
    while pending:
        with (
            suppress(BrokenExecutor),
            closing(_map_jobs(run, [*pending], worker_count)) as outcomes,
        ):
            for outcome in outcomes:
                pending.popleft()
                yield outcome
        if pending:
            yield _run_isolated_job(run, pending.popleft())


def _run_isolated_job(run: JobRunner, job: Job) -> JobOutcome[Any]:
    try:
        [outcome] = _map_jobs(run, [job], 1)
    except BrokenExecutor:
        message = f"the worker for {job.source} died; the file is corrupt or needs more memory"
        return JobOutcome(job.source, error=message)
    return outcome


def _map_jobs(run: JobRunner, jobs: list[Job], worker_count: int) -> Generator[JobOutcome[Any]]:
    other_children = set(multiprocessing.active_children())
    with _set_worker_environment():  # starts the resource tracker, which must survive SIGHUP
        pool = ProcessPoolExecutor(
            worker_count, multiprocessing.get_context("spawn"), _start_worker
        )
    try:
        with _set_worker_environment():  # `map` fills its buffer at once, which starts the workers
            outcomes = pool.map(
                partial(_run_in_worker, run), jobs, buffersize=QUEUED_JOBS_PER_WORKER * worker_count
            )
        yield from outcomes
    except BaseException:
        if sys.platform != "win32":  # there it kills at once, and the console delivers Ctrl-C
            for worker in set(multiprocessing.active_children()) - other_children:
                worker.terminate()  # SIGTERM, which `_handle_interrupt` receives
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _set_worker_environment() -> Iterator[None]:
    """Give new workers one thread each, and block stop signals until they have a handler."""
    added = {k: v for k, v in SINGLE_THREAD_ENVIRONMENT.items() if k not in os.environ}
    os.environ.update(added)
    _block_interrupts(True)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        _block_interrupts(False)


def _block_interrupts(block: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):  # not on Windows
        signal.pthread_sigmask(signal.SIG_BLOCK if block else signal.SIG_UNBLOCK, STOP_SIGNALS)


def _start_worker() -> None:
    silence_library_diagnostics()
    for number in STOP_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, _handle_interrupt)
    threading.Thread(target=_exit_when_stopped, daemon=True).start()
    _block_interrupts(False)


def _handle_interrupt(*_: object) -> None:
    """Interrupt the running job once only: a second interrupt would abort its clean-up."""
    global _is_interrupted
    is_first, _is_interrupted = not _is_interrupted, True
    if is_first and _is_busy:
        raise KeyboardInterrupt


def _run_in_worker(run: JobRunner, job: Job) -> JobOutcome[Any]:
    global _is_busy
    _is_busy = True
    try:
        if _is_interrupted:
            raise KeyboardInterrupt
        return run(job)
    finally:
        _is_busy = False


def _exit_when_stopped() -> None:
    """Exit after an interrupt or the parent's death, once the running job has closed its outputs.

    A broken pool sends SIGTERM to its remaining workers, and waits for them to exit.
    """
    parent = multiprocessing.parent_process()
    while not _is_interrupted and parent and parent.is_alive():
        parent.join(POLL_INTERVAL_S)
    _thread.interrupt_main(signal.SIGTERM)
    while _is_busy:
        time.sleep(POLL_INTERVAL_S)
    time.sleep(EXIT_DELAY_S)
    os._exit(1)
