"""What a task takes and returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visionsub.errors import InputError

if TYPE_CHECKING:
    from visionsub.arrays import ImageArray
    from visionsub.media.outputs import OutputWriter


@dataclass(frozen=True, eq=False)
class Progress:
    """How far a task is. `preview` is set only if the task's options request previews."""

    completed: int
    total: int | None = None
    preview: ImageArray | None = None
    time: float | None = None  # of a preview that is a video frame, in seconds


type ProgressCallback = Callable[[Progress], None]


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskResult(ABC):
    """The typed result of a task, with the files that it wrote and its warnings for the user."""

    files: Mapping[str, Path] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the JSON record, other than `source`, `status` and `files`."""


type Task[Options, Result: TaskResult] = Callable[
    [Options, Path, OutputWriter, ProgressCallback], Result
]
"""A module-level function of (options, input_path, output_writer, on_progress).

The options are a small frozen dataclass, because they are sent to worker processes.
"""


class PartialResultError(InputError):
    """A task failed, but has a `result` for a part of its input."""

    def __init__(self, error: object, result: TaskResult) -> None:
        super().__init__(str(error))
        self.result = result


class TaskCancelled(Exception):
    """Raised by a progress callback to stop a task, which keeps what it has finished."""


def ignore_progress(_: Progress) -> None:
    """The progress callback of a caller that shows none."""
