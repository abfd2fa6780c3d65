"""Every solver that `fit_pca` selects is as accurate as an SVD of the centered data."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from visionsub.engine.decomposition import partial_eigh, pca
from visionsub.engine.decomposition.centering import CenteredMatrix
from visionsub.engine.decomposition.gram import GramMatrix


def make_rows(shape, log_condition, cluster_size, cluster_width, offset, seed):
    rng, rank = np.random.default_rng(seed), min(shape[0] - 1, shape[1])
    levels = np.arange(rank) // cluster_size
    values = 10 ** (-log_condition * levels / max(1, levels[-1]))
    values *= 1 + cluster_width * rng.random(rank)
    noise = rng.normal(size=(shape[0], rank))
    left = np.linalg.qr(noise - noise.mean(axis=0)).Q
    right = np.linalg.qr(rng.normal(size=(shape[1], rank))).Q
    return left * values @ right.T + offset * rng.normal(size=shape[1])


def center_rows(rows):
    centered = rows - rows.mean(axis=0)
    return centered - centered.mean(axis=0)


def assert_svd_accuracy(model, rows):
    """Check the values, and that each axis errs by at most the backward error over its gap."""
    _, expected, axes = np.linalg.svd(center_rows(rows), full_matrices=False)
    basis, count, tolerance = model.subspace.basis, len(model.variances), 1e-12 * expected[0]
    values = np.sqrt(model.variances * (len(rows) - 1))
    assert_allclose(values, expected[:count], rtol=0, atol=tolerance / 5)
    assert_allclose(basis.T @ basis, np.eye(count), atol=1e-13)
    assert (np.abs((axes @ basis) * (expected[:, None] - values)) <= tolerance).all()
    assert (np.linalg.norm(basis - axes.T @ (axes @ basis), axis=0) * values <= tolerance).all()
    residual_norm = np.sqrt(model.residual_variance * (len(rows) - 1))
    assert abs(residual_norm - np.linalg.norm(expected[count:])) <= tolerance


spectra = {
    "log_condition": st.sampled_from([0, 1, 2, 2.5, 3, 5, 8, 12, 16]),
    "cluster_size": st.sampled_from([1, 3, 10]),
    "cluster_width": st.sampled_from([0, 1e-13, 1e-8, 1e-3]),
    "offset": st.sampled_from([0, 0.003, 1, 1e4, 1e9]),
    "seed": st.integers(0, 1000),
}


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from([(3000, 12), (600, 64), (61, 60), (60, 60), (30, 1200)]),
    count=st.sampled_from([None, 1, 5, 11]),
    **spectra,
)
def test_dense_solvers_have_the_accuracy_of_an_svd(shape, count, **spectrum):
    rows = make_rows(shape, **spectrum)
    assert_svd_accuracy(pca.compute_principal_components(rows, count), rows)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(count=st.sampled_from([2, 12]), **spectra)
def test_lanczos_has_the_accuracy_of_an_svd(count, **spectrum):
    rows = make_rows((300, 460), **spectrum)
    with mock.patch.object(pca, "try_gram_pca", return_value=None):
        assert_svd_accuracy(pca.compute_principal_components(rows, count), rows)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(shape=st.sampled_from([(400, 120), (120, 400)]), count=st.sampled_from([1, 7]), **spectra)
def test_lanczos_on_the_gram_matrix_has_the_accuracy_of_an_svd(shape, count, **spectrum):
    rows = make_rows(shape, **spectrum)
    with mock.patch.object(partial_eigh, "MIN_LANCZOS_SIZE", 0):
        assert_svd_accuracy(pca.compute_principal_components(rows, count), rows)


@pytest.mark.parametrize(("indices", "expected"), [([0, 1, 2], True), ([0, 1, 3], False)])
def test_are_leading_eigenpairs_detects_a_skipped_eigenvalue(indices, expected):
    values = np.array([5, 3, 2 + 1e-9, 2, 1, 0])
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6))).Q
    matrix = vectors * values @ vectors.T
    eigenpairs = values[indices], vectors[:, indices]
    assert partial_eigh.are_leading_eigenpairs(matrix, *eigenpairs) == expected


@settings(max_examples=15, deadline=None, derandomize=True)
@given(shape=st.sampled_from([(260, 300), (300, 260), (40, 90), (90, 40)]), **spectra)
def test_sparse_solvers_have_the_accuracy_of_an_svd(shape, **spectrum):
    rows = make_rows(shape, **spectrum)
    rows[np.arange(len(rows)) % 3 > 0, ::2] = 0
    assert_svd_accuracy(pca.compute_principal_components(sparse.csr_array(rows), 3), rows)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(shape=st.sampled_from([(3000, 8), (8, 3000)]), **spectra)
def test_gram_error_is_within_its_bound(shape, **spectrum):
    rows = make_rows(shape, **spectrum)
    centered, data = center_rows(rows.astype(np.longdouble)), CenteredMatrix(rows)
    if shape[0] > shape[1]:
        gram, expected = GramMatrix.from_columns(data), centered.T @ centered
    else:
        gram, expected = GramMatrix.from_rows(data), centered @ centered.T
    assert np.linalg.norm((gram.matrix - expected).astype(float), 2) <= gram.error_bound


@pytest.mark.parametrize(("log_condition", "is_certified"), [(1, True), (8, False)])
def test_gram_matrix_serves_only_well_conditioned_components(log_condition, is_certified):
    fit = pca.fit_pca(make_rows((2000, 100), log_condition * 10, 1, 0, 5, 0), 10)
    assert isinstance(fit.scatter, GramMatrix) == is_certified


def test_wide_data_with_duplicate_rows_has_orthonormal_null_axes():
    rows = np.random.default_rng(0).normal(size=(40, 1000))[[*range(40), 0, 1, 2]]
    assert_svd_accuracy(pca.compute_principal_components(rows), rows)


@pytest.mark.parametrize("shape", [(100, 200_000), (1000, 20_000), (200_000, 100)])
def test_sparse_data_is_not_densified(shape):
    rows = sparse.random_array(shape, density=0.001, format="csr", rng=0)
    rows.data **= -0.5
    tracemalloc.start()
    pca.compute_principal_components(rows, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * shape[0] * shape[1] / 3
