"""One input of a batch, and the outcome of running a task on it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visionsub.errors import InputError, VisionsubError
from visionsub.media.outputs import OutputWriter
from visionsub.serialization import to_json_value
from visionsub_apps.tasks.protocol import (
    PartialResultError,
    ProgressCallback,
    Task,
    TaskCancelled,
    TaskResult,
    ignore_progress,
)

type Record = dict[str, Any]  # a line of JSON output


@dataclass(frozen=True)
class Job:
    """An input, and the writer of its outputs."""

    source: Path
    output_writer: OutputWriter


@dataclass(frozen=True, eq=False)
class JobOutcome[Result: TaskResult]:
    """A result, an error, or both if the input could be processed in part."""

    source: Path
    result: Result | None = None
    error: str | None = None

    def to_dict(self) -> Record:
        """Return the JSON record."""
        status = (
            {"status": "ok"} if self.error is None else {"status": "error", "error": self.error}
        )
        record: Record = {"source": self.source, **status, "files": {}}
        if self.result is not None:
            record |= {"files": self.result.files} | self.result.to_dict()
            if self.result.warnings:
                record["warnings"] = self.result.warnings
        return dict(to_json_value(record))


type JobRunner = Callable[[Job], JobOutcome[Any]]


def run_job[Options, Result: TaskResult](
    task: Task[Options, Result],
    options: Options,
    job: Job,
    on_progress: ProgressCallback = ignore_progress,
) -> JobOutcome[Result]:
    """Run `task` on one input. A bad input is reported in the outcome, so the batch continues."""
    try:
        return JobOutcome(job.source, task(options, job.source, job.output_writer, on_progress))
    except PartialResultError as error:
        partial_result: Any = error.result
        return JobOutcome(job.source, partial_result, str(error))
    except InputError as error:
        return JobOutcome(job.source, error=str(error))
    except MemoryError:
        message = f"{job.source} needs more memory than is free; scale it down"
        return JobOutcome(job.source, error=message)
    except VisionsubError, TaskCancelled, ImportError:  # these would recur with every input
        raise
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        return JobOutcome(job.source, error=f"{job.source} failed unexpectedly ({reason})")
