"""Limiting BLAS to one thread where its calls are too small to parallelize.

NumPy and SciPy each load a thread pool that busy-waits between calls, so a loop of small calls to
both can run many times slower on two cores than on one.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache

import numpy as np  # noqa: F401  The controller detects only the libraries that are loaded.
from threadpoolctl import LibController, ThreadpoolController

MIN_MULTITHREADED_COLUMNS = 1000  # a narrower factorization is faster on one BLAS thread

_lock = threading.Lock()
_references: list[None] = []  # the limit is process-wide, so it is reference-counted
_active_limit = ExitStack()


@contextmanager
def use_single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread, in a `with` block or as a decorator. Reentrant and thread-safe."""
    with _lock:
        if not _references:
            for library in _get_libraries():  # threadpoolctl's `limit` costs as much as a small SVD
                if (thread_count := library.num_threads) != 1:
                    library.set_num_threads(1)
                    _active_limit.callback(library.set_num_threads, thread_count)
        _references.append(None)
    try:
        yield
    finally:
        with _lock:
            _references.pop()
            if not _references:
                _active_limit.close()


def limit_blas_threads(column_count: int) -> AbstractContextManager[None]:
    """Return a context that limits BLAS to one thread if the factorization is narrow."""
    return use_single_blas_thread() if column_count < MIN_MULTITHREADED_COLUMNS else nullcontext()


def get_blas_thread_count() -> int:
    """Return the current BLAS thread limit, which reflects the settings of a user or a batch."""
    return min((library.num_threads for library in _get_libraries()), default=1)


def _get_libraries() -> list[LibController]:
    return _find_libraries(has_scipy="scipy.linalg" in sys.modules)


@cache
def _find_libraries(*, has_scipy: bool) -> list[LibController]:
    """SciPy brings a BLAS of its own, so the search is repeated once it is imported."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
