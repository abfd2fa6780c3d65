"""Background jobs that report their progress and can be cancelled."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, get_args

from visionsub.errors import InputError, VisionsubError
from visionsub_apps.tasks.protocol import TaskCancelled
from visionsub_apps.web.state import Page
from visionsub_apps.web.workspace import FileReference

type Lane = Literal["video", "photos", "edits"]
"""The jobs of a lane run in order. Short edits thus never wait for a video or a batch."""

MAX_FINISHED_JOB_COUNT = 20
MAX_WARNING_COUNT = 100

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobReport:
    """What a job has to tell the user: a summary, problems with single inputs, and a download."""

    message: str = ""
    warnings: Sequence[str] = ()
    download: FileReference | None = None


@dataclass(frozen=True)
class JobStatus:
    """A job as the page sees it. `subject` is the id of the file that it works on, if only one."""

    id: int
    page: Page
    title: str
    subject: str | None = None
    state: Literal["queued", "running", "done", "cancelled", "failed"] = "queued"
    completed: int = 0
    total: int | None = None
    report: JobReport = JobReport()

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


@dataclass
class BackgroundJob:
    """The handle that the function of a job receives."""

    status: JobStatus
    preview: bytes | None = None  # a JPEG
    cancellation: threading.Event = field(default_factory=threading.Event)

    def set_progress(self, completed: int, total: int | None) -> None:
        self.status = replace(self.status, completed=completed, total=total)

    def track_items[Item](self, items: Generator[Item], total: int) -> Iterator[Item]:
        """Yield and count `items`, and close them early if the job is cancelled."""
        self.set_progress(0, total)
        with closing(items):
            for completed, item in enumerate(items, 1):
                yield item
                self.set_progress(completed, total)
                if self.cancellation.is_set() and completed < total:
                    return


type JobFunction = Callable[[BackgroundJob], JobReport]


class JobQueue:
    """One thread for each lane, and the statuses of the active and the latest finished jobs."""

    def __init__(self, format_message: Callable[[object], str]) -> None:
        self._format_message = format_message
        self._executors = {lane: ThreadPoolExecutor(1) for lane in get_args(Lane.__value__)}
        self._jobs: dict[int, BackgroundJob] = {}
        self._ids, self._lock = count(1), threading.Lock()

    def submit_job(
        self, lane: Lane, page: Page, title: str, function: JobFunction, subject: str | None = None
    ) -> JobStatus:
        """Queue `function`. `title` must contain no person's name, since it outlives `forget`."""
        with self._lock:
            finished_ids = [key for key, job in self._jobs.items() if not job.status.is_active]
            for job_id in finished_ids[:-MAX_FINISHED_JOB_COUNT]:
                del self._jobs[job_id]
            job = BackgroundJob(status := JobStatus(next(self._ids), page, title, subject))
            self._jobs[status.id] = job
        self._executors[lane].submit(self._run_job, job, function)
        return status

    def list_statuses(self) -> list[JobStatus]:
        with self._lock:
            return [job.status for job in self._jobs.values()]

    def get_job(self, job_id: int) -> BackgroundJob:
        if (job := self._jobs.get(job_id)) is None:
            raise InputError(f"no job has the id {job_id}; reload the page")
        return job

    def cancel_job(self, job_id: int) -> None:
        """Drop a queued job, or ask a running one to stop and keep what it has finished."""
        with self._lock:
            job = self.get_job(job_id)
            job.cancellation.set()
            if job.status.state == "queued":
                job.status = replace(job.status, state="cancelled")

    def close(self) -> None:
        """Cancel all jobs, and wait until they have closed their outputs."""
        for status in self.list_statuses():
            self.cancel_job(status.id)
        for executor in self._executors.values():
            executor.shutdown()

    def _run_job(self, job: BackgroundJob, function: JobFunction) -> None:
        with self._lock:
            if job.cancellation.is_set():
                return
            job.status = replace(job.status, state="running")
        state: Literal["done", "cancelled", "failed"]
        try:
            report = function(job)
            state = "cancelled" if job.cancellation.is_set() else "done"
        except TaskCancelled, KeyboardInterrupt:  # Ctrl-C reaches the worker processes too
            report, state = JobReport(), "cancelled"
        except (VisionsubError, OSError) as error:
            report, state = JobReport(str(error)), "failed"
        except Exception:
            logger.exception("a job failed unexpectedly")
            report, state = JobReport("an unexpected error occurred; see the terminal"), "failed"
        report = replace(
            report,
            message=self._format_message(report.message),
            warnings=list(map(self._format_message, report.warnings[:MAX_WARNING_COUNT])),
        )
        job.preview, job.status = None, replace(job.status, state=state, report=report)
