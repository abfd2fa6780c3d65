"""Terminal output: summaries and records on stdout, progress and warnings on stderr."""

import io
import json
import multiprocessing
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TextIO

from visionsub.errors import OutputError
from visionsub.redaction import is_url_like, redact_url
from visionsub.serialization import to_json_value
from visionsub_apps.diagnostics import escape_control_characters, format_warning
from visionsub_apps.tasks.protocol import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from rich.progress import Progress

_open_displays: list[Progress] = []  # the display of progress bars, while one is open


def prepare_standard_streams() -> None:
    """Replace closed standard streams with the null device, and let stdout print any name.

    An output file would otherwise get a closed stream's descriptor, and native libraries' logs.
    """
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # the lowest free one
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_text(text: str) -> None:
    """Print a summary for people."""
    _print_line(escape_control_characters(text), sys.stdout)


def print_json(record: Mapping[str, Any]) -> None:
    """Print one line of JSON."""
    _print_line(json.dumps(to_json_value(record)), sys.stdout)


def print_warning(text: str) -> None:
    """Print one line on stderr. The command continues if that is closed or full."""
    with suppress(OutputError):
        _print_line(format_warning(text), sys.stderr)


def format_count(count: int, noun: str, plural_noun: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural_noun or noun + 's'}"


@contextmanager
def show_progress(title: str, total: int | None = None) -> Iterator[ProgressCallback]:
    """Show a progress bar on a terminal, and yield the callback that updates it. Bars nest."""
    if not sys.stderr.isatty() or multiprocessing.parent_process() or total == 1:
        yield ignore_progress
        return
    with _open_progress_display() as display:
        bar = display.add_task(escape_control_characters(title), total=total, visible=bool(total))
        try:
            yield lambda progress: display.update(
                bar, completed=progress.completed, total=progress.total, visible=True
            )
        finally:
            display.remove_task(bar)


@contextmanager
def _open_progress_display() -> Iterator[Progress]:
    if _open_displays:
        yield _open_displays[0]
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # lines then scroll above the bar
    ) as display:
        _open_displays.append(display)
        try:
            yield display
        finally:
            _open_displays.clear()


def _redact_arguments(line: str) -> str:
    """Redact each URL of the command line, also where it is echoed as a path, a repr or JSON."""
    values = [re.sub(r"^--[\w-]+=", "", argument) for argument in sys.argv[1:]]
    for url in sorted(filter(is_url_like, values), key=len, reverse=True):
        for text in (url, str(PurePath(url))):
            for spelling in (json.dumps(text)[1:-1], repr(text)[1:-1], text):
                line = line.replace(spelling, redact_url(url))
    return line


def flush_stdout() -> None:
    """Flush stdout, and discard what cannot be written."""
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output(sys.stdout)


def _discard_output(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes again at exit


def _print_line(line: str, stream: TextIO) -> None:
    try:
        print(_redact_arguments(line), file=stream, flush=True)
    except OSError as error:
        _discard_output(stream)
        raise OutputError(
            f"stopped, as the output cannot be written ({error.strerror}); check where it goes"
        ) from error
