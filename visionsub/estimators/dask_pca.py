"""PCA of a Dask array by TSQR. Each worker factorizes its blocks; only factors are sent."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray
from visionsub.engine.decomposition.tsqr import TsqrFactor, check_factor_size
from visionsub.engine.validation import check_finite, check_unmasked
from visionsub.errors import InputError
from visionsub.estimators.base import get_output_dtype
from visionsub.estimators.validation import validate_features, validate_fit_input


def is_dask_array(X: object) -> bool:
    """Whether `X` is a Dask array; the test does not import Dask."""
    return hasattr(X, "__dask_graph__") and hasattr(X, "chunks")


def factorize_blocks(estimator: object, X: Any) -> TsqrFactor:
    """Merge the factors of the blocks in a fixed binary tree, so the result is deterministic."""
    from dask.delayed import delayed

    validate_fit_input(estimator, _make_placeholder_row(X), min_samples=1)
    check_factor_size(*X.shape)
    level = [delayed(_factorize_block)(block) for block in _rechunk_by_rows(X).to_delayed().ravel()]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [delayed(TsqrFactor.merge)(*pair) for pair in pairs] + level[len(level) & ~1 :]
    factor: TsqrFactor = level[0].compute()
    if factor.row_count < 2:
        raise InputError(
            f"X has {factor.row_count} sample(s), too few for PCA; expected at least 2"
        )
    return factor


def map_blocks(
    estimator: object, transform: Callable[..., FloatArray], X: Any, column_count: int
) -> Any:
    """Return the lazy Dask array `transform(X)`, which has `column_count` columns."""
    validate_features(estimator, _make_placeholder_row(X))
    rows = _rechunk_by_rows(X)
    chunks = rows.chunks[0], (column_count,)
    transform_block = partial(_transform_block, transform)
    return rows.map_blocks(
        transform_block, chunks=chunks, meta=np.empty((0, 0), get_output_dtype(X))
    )


def _make_placeholder_row(X: Any) -> NDArray[Any]:
    """Return one row with the width and dtype of `X`, for validation without computing `X`."""
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise InputError(f"X has shape {X.shape}; expected a 2-D array with a known column count")
    return np.zeros((1, X.shape[1]), X.dtype)


def _rechunk_by_rows(X: Any) -> Any:
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _transform_block(transform: Callable[..., FloatArray], rows: NDArray[Any]) -> FloatArray:
    check_unmasked(rows, "X")
    check_finite(rows, "X")
    return transform(rows, dtype=get_output_dtype(rows))


def _factorize_block(rows: NDArray[Any]) -> TsqrFactor:
    check_unmasked(rows, "X")
    check_finite(rows, "X")
    return TsqrFactor.from_rows(rows) if len(rows) else TsqrFactor(0, np.zeros(rows.shape[1]), rows)
