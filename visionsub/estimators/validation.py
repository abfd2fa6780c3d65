"""scikit-learn's input validation, with errors converted to one-line `InputError`s."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from visionsub.engine.blocks import Rows
from visionsub.engine.validation import (
    MAX_MAGNITUDE,
    as_matrix,
    check_count,
    check_finite,
    check_unmasked,
)
from visionsub.errors import InputError, ParameterError


class InputTypeError(InputError, TypeError):
    """An `InputError` that is also the `TypeError` that the scikit-learn API specifies."""


def validate_fit_input(
    estimator: object,
    X: ArrayLike,
    *,
    min_samples: int = 2,
    max_samples: int | None = None,
) -> Rows:
    """Return the argument of `fit` as a finite 2-D array, in its own dtype and without a copy.

    Sparse input becomes a `csr_array`. Sets `n_features_in_` and `feature_names_in_` on the
    estimator.
    """
    rows = _as_numeric_matrix(estimator, X)
    name, row_count = type(estimator).__name__, rows.shape[0]
    if row_count < min_samples:
        raise InputError(
            f"X has {row_count} sample(s), too few for {name}; expected at least {min_samples}"
        )
    if max_samples is not None and row_count > max_samples:
        raise InputError(
            f"X has {row_count:,} rows, over {name}'s limit of {max_samples:,}; fit a subset"
        )
    return _check_values_and_features(estimator, X, rows, reset=True)


def validate_features(estimator: object, X: ArrayLike) -> Rows:
    """Return `X` as a finite 2-D array whose features match the estimator's."""
    rows = _as_numeric_matrix(estimator, X)
    return _check_values_and_features(estimator, X, rows, reset=False)


def validate_predict_input(estimator: object, X: ArrayLike) -> Rows:
    """Validate the argument of `transform` or `predict`, and that the estimator is fitted."""
    check_is_fitted(estimator)
    return validate_features(estimator, X)


def validate_coordinates(X: ArrayLike, n_components: int) -> NDArray[Any]:
    """Validate the argument of `inverse_transform`."""
    rows = as_matrix(X, "X") if n_components else np.asarray(X, float)
    if rows.shape[1] != n_components:
        raise InputError(f"X has {rows.shape[1]} columns; expected n_components={n_components}")
    return rows


def validate_n_components(n_components: object, minimum: int = 1, /, **limits: int) -> int:
    """Return `n_components` as an int within the named upper limits, such as `n_features=3`."""
    count = check_count(n_components, "n_components", minimum=minimum)
    for name, limit in limits.items():
        if count > limit:
            raise ParameterError(f"n_components={count} must be at most {name}={limit}")
    return count


def _as_numeric_matrix(estimator: object, X: ArrayLike) -> Rows:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X  # `check_array` would take longer than a small PCA
    check_unmasked(X, "X")
    with _convert_sklearn_errors():
        rows = check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=estimator)
        if isinstance(rows, np.ndarray):
            return rows.astype(np.float64) if rows.dtype.kind == "O" else rows
    canonical = csr_array(rows, copy=not rows.has_canonical_format)
    canonical.sum_duplicates()
    return canonical


def _check_values_and_features(estimator: Any, X: ArrayLike, rows: Rows, *, reset: bool) -> Rows:
    if not _has_small_norm(values := rows if isinstance(rows, np.ndarray) else rows.data):
        check_finite(values, "X")
    if reset and type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_"):
        estimator.n_features_in_ = rows.shape[1]
        return rows
    with _convert_sklearn_errors():
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return rows


def _has_small_norm(values: NDArray[Any]) -> bool:
    """A sufficient test for `check_finite` that takes one BLAS pass."""
    if values.dtype.char not in "fd" or not values.flags.forc:
        return False
    flat = values.ravel(order="K")
    return float(np.vdot(flat, flat)) < MAX_MAGNITUDE**2


@contextmanager
def _convert_sklearn_errors() -> Iterator[None]:
    """scikit-learn's messages span many lines, and some include the whole array."""
    try:
        yield
    except TypeError as error:
        message = str(error).strip().splitlines()[0]
        raise InputTypeError(f"X must be an array of numbers: {message}") from error
    except ValueError as error:
        lines = str(error).strip().splitlines()
        hints = [line for line in lines[1:] if line.startswith("Reshape")]
        raise InputError(" ".join([lines[0], *hints])) from error
