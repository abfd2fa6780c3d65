"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from visionsub.errors import ParameterError

DEFAULT_OUTPUT_DIRECTORY = Path("visionsub-out")

Inputs = Annotated[
    list[Path], Parameter(name="INPUT", help="Files, or directories to search recursively.")
]
Output = Annotated[
    Path, Parameter(name=["--output", "-o"], help="Directory for the files written.")
]
Json = Annotated[bool, Parameter(help="Print JSON Lines in place of the summary.")]
Show = Annotated[bool, Parameter(help="Show the result in a window.")]
Jobs = Annotated[
    int | None,
    Parameter(
        help="Worker processes. By default one a core, if the batch is long enough to gain.",
        validator=validators.Number(gte=1),
    ),
]
Scheduler = Annotated[
    str | None, Parameter(help="Run on the Dask cluster at this address, such as tcp://host:8786.")
]
Resume = Annotated[bool, Parameter(help="Skip what the same command finished before it stopped.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class WorkerArguments:
    """Where a batch runs."""

    jobs: Jobs = None
    scheduler: Scheduler = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class BatchArguments(WorkerArguments):
    """The options of a command that gives one record an input."""

    output: Output = DEFAULT_OUTPUT_DIRECTORY
    json: Json = False
    resume: Resume = False


DEFAULT_WORKER_ARGUMENTS = WorkerArguments()
DEFAULT_BATCH_ARGUMENTS = BatchArguments()


def parse_save(text: str, kinds: tuple[str, ...]) -> tuple[str, ...]:
    """Return the members of `kinds` that a `--save` list names, in the order of `kinds`."""
    requested = {word.strip().lower() for word in text.split(",")}
    if requested != {"none"} and not requested <= set(kinds):
        raise ParameterError(f"--save takes none, or any of {','.join(kinds)}, but not {text!r}")
    return tuple(kind for kind in kinds if kind in requested)
