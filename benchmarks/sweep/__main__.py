"""Time every feature by input size. The inputs are created in DIRECTORY on first use."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.harness import VISIONSUB, print_table, run_process, time_call
from benchmarks.sweep.case import SCALES, CallFactory, Case, Scale, WebCallFactory
from benchmarks.sweep.engine_cases import generate_engine_cases
from benchmarks.sweep.face_cases import generate_face_cases
from benchmarks.sweep.inputs import InputFactory
from benchmarks.sweep.motion_cases import generate_motion_cases
from benchmarks.sweep.vanishing_cases import generate_vanishing_cases
from benchmarks.sweep.web_client import serve_directory

MAX_REPEATED_DURATION_S = 0.25  # of a shorter run, setup included, the median is reported
MAX_WARM_UP_S = 1.5  # a shorter first call is discarded, as it may consist of imports
REPEAT_COUNT = 3
HEADER = ("Feature", "Input", "Command, s", "Peak, MB", "Python, s", "Web API, s", "Peer, s")


def generate_cases(inputs: InputFactory, scale: Scale) -> Iterator[Case]:
    if scale == "small":
        yield Case("--help", "", lambda: ["--help"])
        yield Case("demo", "", lambda: ["demo", *inputs.output_option])
    yield from generate_vanishing_cases(inputs, scale)
    yield from generate_face_cases(inputs, scale)
    yield from generate_motion_cases(inputs, scale)
    yield from generate_engine_cases(inputs, scale)


def measure_case(inputs: InputFactory, case: Case) -> Sequence[object]:
    """Return the table row of `case`."""
    return (
        case.feature,
        case.input_description,
        *measure_command(inputs, case),
        case.python and measure_call(inputs, case.python),
        case.web and measure_web_call(inputs, case.web),
        case.peer and measure_call(inputs, case.peer),
    )


def measure_command(inputs: InputFactory, case: Case) -> tuple[float, int] | tuple[None, None]:
    """Return the seconds and the peak memory in MB, if `case` has a command."""
    if (make_arguments := case.command) is None:
        return None, None
    peaks_mb = []

    def run_command() -> float:
        inputs.reset_state()
        run = run_process(*VISIONSUB, *make_arguments(), max_exit_code=case.max_exit_code)
        peaks_mb.append(run.peak_mb)
        return run.seconds

    return measure_median(run_command), round(max(peaks_mb))


def measure_call(inputs: InputFactory, make_call: CallFactory) -> float:
    def run_call() -> float:
        inputs.reset_state()
        return time_call(make_call())[1]

    seconds = run_call()
    return measure_median(run_call) if seconds < MAX_WARM_UP_S else seconds


def measure_web_call(inputs: InputFactory, make_call: WebCallFactory) -> float:
    """Time one call on a new server, which includes the imports of its first request."""
    inputs.reset_state()
    with serve_directory(inputs.state_directory / "served") as client:
        return time_call(make_call(client))[1]


def measure_median(run: Callable[[], float]) -> float:
    seconds, total_seconds = time_call(run)
    if total_seconds >= MAX_REPEATED_DURATION_S:
        return seconds
    return statistics.median([seconds, *(run() for _ in range(REPEAT_COUNT - 1))])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument(
        "--cases",
        nargs="+",
        default=[""],
        metavar="TEXT",
        help="run the cases whose feature and input contain any TEXT (default: all)",
    )
    parser.add_argument(
        "--sizes", nargs="+", choices=SCALES, default=SCALES[:2], help="default: small usual"
    )
    arguments, start_time = parser.parse_args(), time.perf_counter()
    inputs = InputFactory(arguments.directory.resolve())
    for kind in ("DATA", "CACHE", "STATE"):  # keeps the user's gallery and face index out of it
        os.environ[f"XDG_{kind}_HOME"] = str(inputs.state_directory / kind.lower())
    cases = [
        case
        for scale in arguments.sizes
        for case in generate_cases(inputs, scale)
        if any(text in f"{case.feature} {case.input_description}" for text in arguments.cases)
    ]
    features = [case.feature for case in cases]
    cases.sort(key=lambda case: features.index(case.feature))
    print_table(HEADER, map(partial(measure_case, inputs), cases))
    print(f"\n{len(cases)} cases in {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    main()
