"""Workers on a Dask cluster, which see the same paths as this machine."""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import chdir
from itertools import islice
from pathlib import Path
from typing import Any

from visionsub.errors import ParameterError, UnavailableError
from visionsub_apps.batch.jobs import Job, JobOutcome, JobRunner
from visionsub_apps.batch.process_pool import QUEUED_JOBS_PER_WORKER

CONNECT_TIMEOUT_S = 5
WORKER_TIMEOUT_S = 20  # for a first worker to join, or a lost one to return

_working_directory_lock = threading.Lock()  # all threads of a worker share one working directory


def run_on_dask_cluster(
    run: JobRunner, jobs: Iterable[Job], address: str
) -> Iterator[JobOutcome[Any]]:
    """Yield the outcome of each job, in order."""
    with _connect_client(address) as client:
        submitted = (
            (client.submit(_run_in_directory, Path.cwd(), run, job, pure=False), job)
            for job in jobs
        )
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
            pending = deque(islice(submitted, QUEUED_JOBS_PER_WORKER * len(client.nthreads())))
            while pending:
                outcome = _wait_for_outcome(client, *pending.popleft())
                pending.extend(islice(submitted, 1))
                yield outcome
        except TimeoutError:
            raise UnavailableError(
                f"the scheduler has no workers; start one with `dask worker {address}`"
            ) from None
        except CancelledError, OSError:
            raise UnavailableError(
                f"lost the scheduler at {address}; run the command again when it is back"
            ) from None


def _connect_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UnavailableError(
            "--scheduler needs visionsub's extra `cluster` (pip install 'dask[distributed]')"
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its errors are reported below
    if not address:  # Dask would start a cluster of its own
        raise ParameterError("--scheduler takes an address such as tcp://host:8786")
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except ValueError:
        raise ParameterError(
            f"--scheduler takes an address such as tcp://host:8786, but not {address!r}"
        ) from None
    except OSError:
        raise UnavailableError(
            f"no scheduler answers at {address}; start one with `dask scheduler`"
        ) from None


def _wait_for_outcome(client: Any, future: Any, job: Job) -> JobOutcome[Any]:
    """Dask reassigns the job of a lost worker; this only checks that a worker remains."""
    from distributed import KilledWorker

    while True:
        try:
            outcome: JobOutcome[Any] = future.result(timeout=WORKER_TIMEOUT_S)
            return outcome
        except TimeoutError:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except KilledWorker:
            message = f"every worker that tried {job.source} died; check their memory"
            return JobOutcome(job.source, error=message)


def _run_in_directory(directory: Path, run: JobRunner, job: Job) -> JobOutcome[Any]:
    """Run in the command's working directory, so that relative paths resolve alike."""
    if not directory.is_dir():
        raise UnavailableError(f"a worker cannot see {directory}; give all workers the same paths")
    with _working_directory_lock, chdir(directory):
        return run(job)
