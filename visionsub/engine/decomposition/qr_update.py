"""Row-block update of a QR factorization: LAPACK's `dtpqrt`, callable from parallel threads.

SciPy's Python wrapper holds the GIL during the call, so the routine is bound through SciPy's Cython
interface with ctypes, which releases it. The wrapper serves if that interface has another ABI.
"""

import ctypes
import re
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_void_p, py_object
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cython_lapack, lapack

# The columns eliminated at once. A wider panel suits matrix products, but costs more to factorize.
PANEL_FRACTION, PANEL_COLUMN_RANGE = 1 / 8, (8, 32)
# Cython names a capsule by its C signature. An ILP64 build of SciPy has a type other than `int`.
LP64_SIGNATURE = re.compile(rb"void \((int \*, ){4}(\w+_d \*, int \*(, |\))){4}")


def update_qr(r: NDArray[Any], rows: NDArray[Any]) -> None:
    """Replace `r` with the R factor of `vstack([r, rows])`, in place.

    Parameters
    ----------
    r : ndarray of shape (n_columns, n_columns)
        Upper triangular, float64, in Fortran order.
    rows : ndarray of shape (n_rows, n_columns)
        Float64, in Fortran order. It is overwritten.
    """
    row_count, column_count = rows.shape
    panel_size = min(column_count, int(np.clip(PANEL_FRACTION * column_count, *PANEL_COLUMN_RANGE)))
    dtpqrt = _bind_dtpqrt()
    if dtpqrt is None:
        r[:] = lapack.dtpqrt(0, panel_size, r, rows, overwrite_a=True, overwrite_b=True)[0]
        return
    m, n, nb = c_int(row_count), c_int(column_count), c_int(panel_size)
    block_factors, workspace = np.empty((2, panel_size * column_count))
    dtpqrt(m, n, c_int(0), nb, r, n, rows, m, block_factors, nb, workspace, c_int())


@cache
def _bind_dtpqrt() -> Callable[..., None] | None:
    """Return the C function, or None unless SciPy exports it with 32-bit integer arguments."""
    capsule = getattr(cython_lapack, "__pyx_capi__", {}).get("dtpqrt")
    if capsule is None:
        return None
    get_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = get_name(capsule)
    if not LP64_SIGNATURE.fullmatch(signature):
        return None
    integer, array = POINTER(c_int), np.ctypeslib.ndpointer(np.float64, flags="F_CONTIGUOUS")
    prototype = ctypes.CFUNCTYPE(None, *4 * [integer], *4 * [array, integer])
    return prototype(get_pointer(capsule, signature))
