"""Keeping Ctrl-C from breaking into a step that must be whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
)


def install_stop_handlers() -> None:
    """Make SIGTERM and SIGHUP close the outputs as Ctrl-C does, unless they are ignored (nohup).

    Only the first raises `KeyboardInterrupt`: `timeout` and systemd send two in a row, and the
    second would abort the cleanup.
    """
    is_stopping = False

    def handle_signal(*_: object) -> None:
        nonlocal is_stopping
        was_stopping, is_stopping = is_stopping, True
        if not was_stopping:
            raise KeyboardInterrupt

    for number in STOP_SIGNALS:
        if number != signal.SIGINT and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle_signal)


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Put off Ctrl-C until the block ends: a video that loses its key frame cannot be played."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    caught: list[int] = []
    stops = [stop for stop in STOP_SIGNALS if signal.getsignal(stop) != signal.SIG_IGN]
    handlers = [signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops]
    try:
        yield
    finally:
        for stop, handler in zip(stops, handlers, strict=True):
            signal.signal(stop, handler)
        if caught:
            signal.raise_signal(caught[0])
