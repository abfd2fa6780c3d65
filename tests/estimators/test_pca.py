import copy
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import circulant
from scipy.stats import multivariate_normal
from sklearn import decomposition

from visionsub import PCA
from visionsub.errors import InputError, ParameterError


def make_decaying_data(n_samples, n_features):
    return (
        np.random.default_rng(0).normal(size=(n_samples, n_features)) / np.arange(1, n_features + 1)
        + 7
    )


def make_data_with_spectrum(values, n_samples, n_features):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(n_samples, len(values)))
    right = np.linalg.qr(rng.normal(size=(n_features, len(values)))).Q
    return np.linalg.qr(noise - noise.mean(axis=0)).Q * values @ right.T


def assert_same_fit(actual, expected):
    assert_allclose(actual.mean_, expected.mean_)
    assert_allclose(actual.explained_variance_, expected.explained_variance_)
    assert_allclose(actual.explained_variance_ratio_, expected.explained_variance_ratio_)
    assert_allclose(actual.components_, expected.components_, atol=1e-8)


@pytest.mark.parametrize("shape", [(3000, 30), (30, 300), (40, 50), (900, 600), (400, 900)])
@pytest.mark.parametrize("n_components", [5, 0.9])
def test_pca_matches_sklearn_full_svd(shape, n_components):
    rows = make_decaying_data(*shape)
    model = PCA(n_components, whiten=True).fit(rows)
    reference = decomposition.PCA(n_components, whiten=True, svd_solver="full").fit(rows)
    assert_same_fit(model, reference)
    coordinates = model.transform(rows)
    assert_allclose(coordinates, reference.transform(rows), atol=1e-7)
    assert_allclose(model.inverse_transform(coordinates), reference.inverse_transform(coordinates))
    residuals = np.linalg.norm(rows - model.inverse_transform(coordinates), axis=1)
    assert_allclose(model.distance(rows), residuals)


def test_variances_are_accurate_for_float32_with_a_large_offset():
    rows = (make_data_with_spectrum([300, 200, 100], 10_001, 3) + 1000).astype(np.float32)
    assert_allclose(PCA().fit(rows).explained_variance_, [9, 4, 1], rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "count"), [((5000, 20), None), ((50, 900), 20), ((600, 400), 20)]
)
def test_singular_values_are_accurate_at_condition_1e10(shape, count):
    values = np.logspace(0, -10, 20)
    actual = PCA(count).fit(make_data_with_spectrum(values, *shape)).singular_values_
    assert_allclose(actual, values, rtol=1e-5)


@pytest.mark.parametrize(
    "rows",
    [
        circulant(np.exp(-(np.linspace(-9, 9, 400) ** 2))),
        make_data_with_spectrum([5] * 12 + list(np.linspace(2, 1, 50)), 500, 400),
        make_data_with_spectrum([3, 2, 1], 500, 400),
        np.random.default_rng(0).normal(size=(500, 400)),
        np.eye(400),
        np.ones((500, 400)),
    ],
    ids=["pairs", "twelvefold", "rank three", "noise", "one-hot", "constant"],
)
def test_lanczos_matches_full_svd_on_degenerate_spectra(rows):
    lanczos, full = PCA(15).fit(rows), PCA(15, svd_solver="full").fit(rows)
    assert_allclose(lanczos.singular_values_, full.singular_values_, atol=1e-11)
    assert_allclose(lanczos.noise_variance_, full.noise_variance_, atol=1e-25)
    assert_allclose(lanczos.components_ @ lanczos.components_.T, np.eye(15), atol=1e-12)


@pytest.mark.parametrize("shape", [(200, 6), (8, 20)])
def test_score_samples_is_the_probabilistic_pca_density(shape):
    rows = make_decaying_data(*shape)
    model = PCA(3).fit(rows)
    excess = model.explained_variance_ - model.noise_variance_
    covariance = model.components_.T * excess @ model.components_
    covariance += model.noise_variance_ * np.eye(shape[1])
    assert_allclose(np.trace(covariance), rows.var(axis=0, ddof=1).sum())
    density = multivariate_normal(model.mean_, covariance)
    assert_allclose(model.score_samples(rows), density.logpdf(rows))


def test_rank_deficient_data_gives_finite_whitening_and_scores():
    rows = make_data_with_spectrum([3, 2], 50, 4) + 10
    model = PCA(whiten=True).fit(rows)
    assert_allclose(model.transform(rows).var(axis=0, ddof=1), [1, 1, 0, 0], atol=1e-12)
    assert np.isfinite(model.score_samples(rows)).all()


@given(st.sets(st.integers(1, 59), max_size=8), st.sampled_from([5, 25, 90]))
def test_partial_fit_matches_fit(split_indices, n_features):
    rows, model = make_decaying_data(60, n_features), PCA(4)
    for batch in np.split(rows, sorted(split_indices)):
        model.partial_fit(batch)
    assert_same_fit(model, PCA(4).fit(rows))


@pytest.mark.parametrize("solver", ["auto", "full"])
def test_partial_fit_continues_from_fit(solver):
    rows = make_decaying_data(600, 500)
    updated = PCA(2, svd_solver=solver, random_state=0).fit(rows[:400]).partial_fit(rows[400:])
    assert_same_fit(updated, PCA(2).fit(rows))


def test_partial_fit_rejects_a_missing_or_modified_training_array():
    rows = make_decaying_data(900, 800)  # large enough for block Lanczos
    model = PCA(2).fit(rows)
    saved = pickle.dumps(model)
    assert len(saved) < rows.nbytes / 10
    rows[0] += 1
    for stale in (model, copy.deepcopy(model)):
        with pytest.raises(ParameterError, match="svd_solver='full'"):
            stale.partial_fit(rows)


def test_memmap_fit_uses_bounded_memory(tmp_path):
    rows = make_decaying_data(200_000, 20).astype(np.float32)
    np.save(tmp_path / "rows.npy", rows)
    expected = PCA().fit(rows).components_
    tracemalloc.start()
    actual = PCA().fit(np.load(tmp_path / "rows.npy", mmap_mode="r")).components_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(actual, expected)
    assert peak < rows.nbytes / 5


def test_streamed_lanczos_matches_in_memory_lanczos(monkeypatch):
    rows = make_decaying_data(300, 1200).astype(np.float32)
    copied = PCA(3).fit(rows)
    monkeypatch.setattr("visionsub.engine.decomposition.pca.MAX_COPIED_VALUES", 0)
    assert_same_fit(PCA(3).fit(rows), copied)


def test_dask_fit_matches_local_fit_after_a_worker_failure(tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask.array

    def exit_worker_once(block):
        if len(block) == 1500 and not (tmp_path / "exited").exists():
            (tmp_path / "exited").touch()
            os._exit(1)
        return block

    rows = make_decaying_data(3000, 30)
    blocks = dask.array.from_array(rows, chunks=((1, 0, 9, 1490, 1500), (20, 10)))
    loopback = {"processes": True, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **loopback) as cluster, cluster.get_client():
        model = PCA(5).fit(blocks.map_blocks(exit_worker_once, meta=rows[:0]))
        coordinates = model.transform(blocks).compute()
        with pytest.raises(InputError, match="NaN"):
            PCA(5).fit(blocks * np.nan)
    assert (tmp_path / "exited").exists()
    assert_same_fit(model, PCA(5).fit(rows))
    assert_allclose(coordinates, model.transform(rows), atol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "arpack", "randomized"])
def test_covariance_and_precision_match_sklearn(solver):
    rows = make_decaying_data(200, 8)
    model = PCA(3, svd_solver=solver, copy=False, tol=0.1).fit(rows)
    reference = decomposition.PCA(3, svd_solver="full").fit(rows)
    assert_allclose(model.get_covariance(), reference.get_covariance(), atol=1e-12)
    assert_allclose(model.get_precision(), reference.get_precision(), atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_mle_selects_the_rank_that_sklearn_does(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(60, 12)) * (1 + 3 * 0.6 ** np.arange(12))
    assert PCA("mle").fit(rows).n_components_ == decomposition.PCA("mle").fit(rows).n_components_


def test_assigned_attributes_take_effect_after_a_pickle():
    rows = make_decaying_data(50, 4)
    model = pickle.loads(pickle.dumps(PCA(3).fit(rows)))
    coordinates = model.transform(rows)
    model.components_ = -model.components_[:2]
    assert_allclose(model.transform(rows), -coordinates[:, :2])
    assert_allclose(model.inverse_transform(-coordinates[:, :2]), model.subspace_.project(rows))


@pytest.mark.parametrize("solver", ["auto", "full"])
@pytest.mark.parametrize("n_components", [3, 0.5, None])
def test_pickle_of_wide_data_has_no_training_row(solver, n_components):
    rows = make_decaying_data(20, 2000)
    model = PCA(n_components, svd_solver=solver).fit(rows)
    saved = pickle.dumps(model)
    factor = pickle.loads(saved)._training_data
    assert rows[0].tobytes() not in saved
    assert factor is None or np.abs(factor.matrix[0] + factor.mean - rows).max(axis=1).min() > 0.01


@pytest.mark.parametrize(
    ("shape", "count", "solver"),
    [((900, 200), 3, "auto"), ((900, 50), None, "auto"), ((30, 2000), 3, "full")],
)
def test_partial_fit_continues_after_a_pickle(shape, count, solver):
    rows = make_decaying_data(*shape)
    model = pickle.loads(pickle.dumps(PCA(count, svd_solver=solver).fit(rows[:-9])))
    assert_same_fit(model.partial_fit(rows[-9:]), PCA(count).fit(rows))


@pytest.mark.parametrize("n_samples", [500, 5000])
@pytest.mark.parametrize(("origin", "step"), [(1.7e15, 1e6), (1.7e18, 1e14)])
def test_whitening_keeps_the_axes_beside_timestamps(n_samples, origin, step):
    rows = np.random.default_rng(0).normal(size=(n_samples, 30))
    rows[:, 7], rows[:, 3], rows[:, 4] = origin + step * np.arange(n_samples), 0, 0.1
    coordinates = PCA(whiten=True).fit_transform(rows)
    assert_allclose(coordinates.std(axis=0, ddof=1), [1] * 28 + [0, 0], atol=1e-5)


def test_dask_transform_preserves_float32():
    dask_array = pytest.importorskip("dask.array")
    rows = make_decaying_data(40, 5).astype(np.float32)
    coordinates = PCA(2).fit(rows).transform(dask_array.from_array(rows, chunks=20))
    assert coordinates.dtype == coordinates.compute().dtype == np.float32


def test_zero_components_give_the_isotropic_model():
    rows = make_decaying_data(50, 4)
    model = PCA(0).fit(rows)
    assert_allclose(model.score(rows), decomposition.PCA(0).fit(rows).score(rows))
    assert_allclose(model.inverse_transform(model.transform(rows))[0], rows.mean(axis=0))
