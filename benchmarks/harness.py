"""Shared benchmark code: the data directory, timers and Markdown tables."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

VISIONSUB = (sys.executable, "-m", "visionsub_apps")


def get_data_directory() -> Path:
    """Return the directory that `VISIONSUB_DATA` names, or exit if it is not set."""
    if "VISIONSUB_DATA" not in os.environ:
        sys.exit("Set VISIONSUB_DATA to the directory that datasets/README.md describes.")
    return Path(os.environ["VISIONSUB_DATA"]).resolve()


def time_call[Result](call: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """Return the last result of `repeats` calls, and their median wall-clock time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


@dataclass(frozen=True)
class ProcessMeasurement:
    """The resource usage and output of one command."""

    seconds: float  # wall clock, start-up included
    peak_mb: float  # resident memory of the largest process
    stdout: str


def run_process(*command: object, max_exit_code: int = 0) -> ProcessMeasurement:
    """Run and measure `command`; exit if it crashes or its code exceeds `max_exit_code`."""
    # A child inherits its parent's peak memory, so a minimal wrapper process launches it.
    wrapper_source = (
        "import resource, subprocess, sys, time\n"
        "start = time.perf_counter()\n"
        "code = subprocess.call(sys.argv[2:])\n"
        "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss\n"
        "print(time.perf_counter() - start, peak, file=open(sys.argv[1], 'w'), flush=True)\n"
        "sys.exit(code)"
    )
    with tempfile.NamedTemporaryFile("r") as report_file:
        arguments = [sys.executable, "-c", wrapper_source, report_file.name, *map(str, command)]
        completed = subprocess.run(arguments, capture_output=True, text=True)
        if completed.returncode > max_exit_code or "Traceback" in completed.stderr:
            sys.exit(f"{command} failed:\n{completed.stderr}")
        seconds, max_rss = map(float, report_file.read().split())
    rss_units_per_mb = 2**20 if sys.platform == "darwin" else 2**10
    return ProcessMeasurement(seconds, max_rss / rss_units_per_mb, completed.stdout)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each row as it is produced."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(_format_cell, row)) + " |", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)
