import numpy as np
import pytest

from visionsub.engine.decomposition import qr_update, tsqr
from visionsub.engine.decomposition.qr_update import update_qr
from visionsub.engine.decomposition.tsqr import TsqrFactor


@pytest.mark.parametrize("use_wrapper", [False, True])
@pytest.mark.parametrize(
    ("row_count", "column_count"), [(1, 1), (1, 5), (3, 40), (300, 7), (90, 300)]
)
def test_update_qr_adds_the_scatter_of_the_rows(row_count, column_count, use_wrapper, monkeypatch):
    if use_wrapper:
        monkeypatch.setattr(qr_update, "_bind_dtpqrt", lambda: None)
    rng = np.random.default_rng(0)
    r = np.asfortranarray(np.triu(rng.normal(size=(column_count, column_count))))
    rows = np.asfortranarray(rng.normal(size=(row_count, column_count)))
    scatter = r.T @ r + rows.T @ rows
    update_qr(r, rows)
    assert np.array_equal(r, np.triu(r))
    assert np.allclose(r.T @ r, scatter)


@pytest.mark.parametrize("thread_count", [1, 2, 5])
def test_factor_is_independent_of_the_thread_count(thread_count, monkeypatch):
    monkeypatch.setattr(tsqr, "get_blas_thread_count", lambda: thread_count)
    rows = np.random.default_rng(0).normal(size=(150_001, 10)).cumsum(axis=0) + 1e6
    factor, centered = TsqrFactor.from_rows(rows), rows - rows.mean(axis=0)
    assert factor.row_count == len(rows)
    assert np.allclose(factor.mean, rows.mean(axis=0), rtol=1e-12)
    assert np.allclose(np.linalg.svdvals(factor.matrix), np.linalg.svdvals(centered), rtol=1e-10)


def test_dtpqrt_is_bound_with_the_installed_scipy():
    assert qr_update._bind_dtpqrt() is not None


@pytest.mark.parametrize(("integer", "is_accepted"), [("int", True), ("int64_t", False)])
def test_only_the_32_bit_integer_signature_is_accepted(integer, is_accepted):
    arguments = 4 * [integer] + 4 * ["__pyx_t_cython_lapack_d", integer]
    signature = f"void ({' *, '.join(arguments)} *)".encode()
    assert bool(qr_update.LP64_SIGNATURE.fullmatch(signature)) == is_accepted
