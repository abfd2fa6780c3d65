"""One row of the sweep. Its fields are callables, so that only the inputs in use are created."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.sweep.web_client import WebClient

type Scale = Literal["small", "usual", "large"]  # a large input is ten times the usual one

# Each does the untimed setup of one run, and returns the call to time.
type CallFactory = Callable[[], Callable[[], object]]
type WebCallFactory = Callable[[WebClient], Callable[[], object]]

SCALES: tuple[Scale, ...] = ("small", "usual", "large")
PHOTO_SIZES = {
    "small": ("640 × 480", (640, 480)),
    "usual": ("12 MP", (4000, 3000)),
    "large": ("120 MP", (12_648, 9486)),
}


@dataclass(frozen=True)
class Case:
    """The arguments of the command, and the calls of the library, the web API and the peer."""

    feature: str
    input_description: str
    command: Callable[[], Sequence[object]] | None = None
    python: CallFactory | None = None
    web: WebCallFactory | None = None
    peer: CallFactory | None = None
    max_exit_code: int = 0


def select_by_scale[Value](scale: Scale, small: Value, usual: Value, large: Value) -> Value:
    return (small, usual, large)[SCALES.index(scale)]
