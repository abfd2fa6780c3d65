"""Running a batch from the command line: progress bars, previews and printed records."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from visionsub_apps.batch.jobs import Job, JobOutcome, Record
from visionsub_apps.batch.runner import WorkerOptions, run_jobs, run_resumable_jobs
from visionsub_apps.cli import console
from visionsub_apps.cli.options import BatchArguments, WorkerArguments
from visionsub_apps.gui.viewer import PreviewViewer
from visionsub_apps.tasks.protocol import Progress, ProgressCallback, Task, TaskResult

FAILURE_FIELDS = {"source", "status", "error", "files"}  # a record with more has partial results


def run_batch[Options, Result: TaskResult](
    task: Task[Options, Result],
    options: Options,
    jobs: Sequence[Job],
    arguments: BatchArguments,
    format_summary: Callable[[Record], str],
    *,
    show: bool = False,
    dependency: Path | None = None,
) -> int:
    """Run the jobs, print a record for each, and return the exit code.

    With `show`, the batch stays in this process and its previews are displayed. `dependency` is a
    file that the task reads besides its input; a change to it invalidates the checkpoint.
    """
    workers = WorkerOptions(jobs=1) if show else to_worker_options(arguments)
    with open_progress_callback(show=show) as on_progress:
        records = run_resumable_jobs(
            task,
            options,
            jobs,
            workers,
            on_progress,
            resume=arguments.resume,
            dependency=dependency,
        )
        with closing(count_files(records, len(jobs))) as counted_records:
            exit_code = print_records(counted_records, format_summary, json=arguments.json)
    return exit_code if jobs else 1


def collect_outcomes[Options, Result: TaskResult](
    task: Task[Options, Result], options: Options, jobs: Sequence[Job], arguments: WorkerArguments
) -> Generator[JobOutcome[Result]]:
    """Yield typed outcomes under a progress bar, for a command that combines them."""
    return count_files(run_jobs(task, options, jobs, to_worker_options(arguments)), len(jobs))


def print_records(
    records: Iterable[Record], format_summary: Callable[[Record], str] | None, *, json: bool
) -> int:
    """Print each record as JSON or as "source: summary → files", and return the exit code.

    If `format_summary` is None, the text is the source alone.
    """
    has_failed = False
    for record in records:
        for warning in record.get("warnings", ()):
            console.print_warning(warning)
        if json:
            console.print_json(record)
        elif record["status"] == "ok" or record.keys() - FAILURE_FIELDS:
            for line in _format_lines(record, format_summary):
                console.print_text(line)
        if record["status"] == "error":
            has_failed = True
            prefix = "" if record["source"] in record["error"] else f"{record['source']}: "
            console.print_warning(prefix + record["error"])
    return int(has_failed)


@contextmanager
def open_progress_callback(*, show: bool = False) -> Iterator[ProgressCallback]:
    """Yield a callback that drives a progress bar and, with `show`, the preview window."""
    with ExitStack() as stack:
        viewer = stack.enter_context(PreviewViewer()) if show else None
        update_bar = stack.enter_context(console.show_progress("Progress"))

        def on_progress(progress: Progress) -> None:
            if progress.total != 1:
                update_bar(progress)
            if viewer is not None:
                viewer.show_preview(progress)

        yield on_progress


def to_worker_options(arguments: WorkerArguments) -> WorkerOptions:
    """Convert the parsed `--jobs` and `--scheduler`."""
    return WorkerOptions(jobs=arguments.jobs, scheduler=arguments.scheduler)


def _format_lines(record: Record, format_summary: Callable[[Record], str] | None) -> list[str]:
    if format_summary is None:
        return [record["source"]]
    summary, *details = format_summary(record).split("\n")
    files = ", ".join(record["files"].values())
    return [f"{record['source']}: {summary}" + (f" → {files}" if files else ""), *details]


def count_files[Item](items: Generator[Item], total: int) -> Generator[Item]:
    """Yield `items` under a progress bar."""
    with closing(items), console.show_progress("Files", total) as update_bar:
        for count, item in enumerate(items, 1):
            update_bar(Progress(count, total))
            yield item
