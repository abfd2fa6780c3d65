"""Validation of the arrays and scalars that callers pass. `name` identifies them in errors."""

from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from visionsub.arrays import FloatArray
from visionsub.errors import InputError, ParameterError

MAX_DENSIFIED_VALUES = 2**28  # of sparse input; 2 GB of float64
MAX_MAGNITUDE = 1e100  # keeps sums of squares far from overflow


def as_float_array(values: ArrayLike, name: str) -> FloatArray:
    """Convert to a finite floating-point array of any shape, or raise `InputError`.

    A float32 or float64 array is returned without a copy; everything else becomes float64.
    """
    check_unmasked(values, name)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length; expected an array") from None
    if array.dtype == object:  # such as a data frame with mixed column types
        with suppress(TypeError, ValueError):
            array = array.astype(np.float64)
    check_finite(array, name)
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def as_matrix(values: ArrayLike, name: str = "points") -> FloatArray:
    """Convert to a finite, non-empty, 2-D float64 array, or raise `InputError`."""
    array = as_float_array(values, name)
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} has shape {array.shape}; expected a non-empty 2-D array")
    return array.astype(np.float64, copy=False)


def check_finite(array: NDArray[Any], name: str) -> None:
    """Raise `InputError` unless all values are real and within ±`MAX_MAGNITUDE`.

    It allocates no temporary array, so it suits memory-mapped input.
    """
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} has dtype {array.dtype}; expected real numbers")
    if array.dtype.kind != "f" or not array.size:
        return
    magnitude = float(np.maximum(array.max(), -array.min()))
    if not np.isfinite(magnitude):
        invalid_value = "NaN" if np.isnan(magnitude) else "infinity"
        raise InputError(f"{name} contains {invalid_value}; remove or impute those values")
    if magnitude > MAX_MAGNITUDE:
        raise InputError(
            f"{name} has magnitude {magnitude:g}, above {MAX_MAGNITUDE:g}; scale it down"
        )


def check_unmasked(values: object, name: str) -> None:
    """Raise `InputError` if `values` has masked entries, whose fill values are not data."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(
            f"{name} has {np.ma.count_masked(values):,} masked value(s); remove or impute them"
        )


def check_count(value: object, name: str, *, minimum: int = 1) -> int:
    """Return `value` as an int; raise `ParameterError` unless it is an integer >= `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ParameterError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    return int(value)


def check_positive(value: object, name: str) -> float:
    """Return `value` as a float; raise `ParameterError` unless it is finite and positive."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ParameterError(f"{name} must be a finite number above 0, got {value!r}")
    return float(value)


def check_tolerance(tolerance: object) -> float:
    """Return `tolerance` as a float; raise `ParameterError` unless it is a number >= 0."""
    if not isinstance(tolerance, Real) or not float(tolerance) >= 0:
        raise ParameterError(f"tolerance must be a number of at least 0, got {tolerance!r}")
    return float(tolerance)
