"""The contract that PCA and the manifold estimators share."""

import doctest
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import visionsub
from visionsub import PCA, ClassicalMDS, Isomap, LocallyLinearEmbedding
from visionsub.errors import InputError, ParameterError

ESTIMATORS = [PCA(2), ClassicalMDS(), Isomap(), Isomap(n_landmarks=20), LocallyLinearEmbedding()]
VARIANTS = [PCA(), ClassicalMDS(metric="precomputed"), ClassicalMDS(metric="cityblock")]
VARIANTS += [Isomap(metric="precomputed"), Isomap(p=1)]
ROWS = np.random.default_rng(0).normal(size=(150, 4)) * [4, 3, 2, 1]

each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
pytestmark = pytest.mark.filterwarnings("ignore:the neighbor graph", "ignore:.*are zero")


@pytest.mark.parametrize("estimator", ESTIMATORS + VARIANTS, ids=repr)
def test_sklearn_estimator_checks_pass(estimator):
    check_estimator(estimator, on_skip=None)


@each_estimator
def test_pipeline_classifies_digits(estimator):
    X, y = load_digits(n_class=4, return_X_y=True)
    pipeline = make_pipeline(clone(estimator).set_params(n_components=5), KNeighborsClassifier())
    assert pipeline.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


@each_estimator
def test_fit_is_deterministic_and_does_not_modify_the_input(estimator):
    rows = ROWS.copy()
    rows.flags.writeable = False
    assert_array_equal(clone(estimator).fit_transform(rows), clone(estimator).fit_transform(rows))


@each_estimator
def test_model_is_independent_of_later_changes_to_the_input(estimator):
    rows = ROWS.copy()
    model = clone(estimator).fit(rows)
    before = model.transform(ROWS[:9] + 0.1)
    rows[:] = 0
    assert_array_equal(model.transform(ROWS[:9] + 0.1), before)


@each_estimator
@pytest.mark.parametrize("max_densified_values", [0, 10**6])
def test_sparse_input_gives_the_dense_result(estimator, max_densified_values, monkeypatch):
    limit = "visionsub.engine.manifolds.embedding.MAX_DENSIFIED_VALUES"
    monkeypatch.setattr(limit, max_densified_values)
    rows = np.where(ROWS > -2, ROWS, 0)[[*range(150), 0, 1]]
    options = {"weighted": False} if isinstance(estimator, LocallyLinearEmbedding) else {}
    dense = clone(estimator).set_params(**options).fit(rows[20:])
    sparse = clone(dense).fit(csr_array(rows[20:]))
    coordinates = dense.transform(rows)
    assert_allclose(sparse.transform(csr_array(rows)), coordinates, atol=1e-4)
    assert_allclose(sparse.transform(rows), coordinates, atol=1e-4)
    if hasattr(dense, "inverse_transform"):
        assert sparse.inverse_transform(coordinates).shape == rows.shape


@each_estimator
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_embedding_is_scale_invariant(estimator, scale):
    unscaled, scaled = (clone(estimator).fit_transform(ROWS * factor) for factor in (1, scale))
    assert_allclose(scaled / scaled.std(), unscaled / unscaled.std(), atol=1e-3)


@each_estimator
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.where(ROWS > 5, np.nan, ROWS), "NaN"),
        (ROWS * 1e200, "scale it down"),
        (ROWS[:, 0], "2D"),
        (ROWS.reshape(10, 15, 4), "dim 3"),
        (ROWS[:1], "too few"),
        ([[{}, 1], [2, 3]], "array of numbers"),
        (csr_array(np.where(ROWS > 5, np.nan, ROWS)), "NaN"),
        (np.ma.masked_greater(ROWS, 5), "masked"),
    ],
)
def test_invalid_input_raises_a_one_line_error(estimator, rows, cause):
    with pytest.raises(InputError, match=cause) as raised:
        clone(estimator).fit(rows)
    assert "\n" not in str(raised.value)


@each_estimator
@pytest.mark.parametrize("n_components", [0, -1, 2.5, "two", True, 151])
def test_invalid_n_components_is_rejected(estimator, n_components):
    if isinstance(estimator, PCA) and n_components == 0:
        pytest.skip("PCA(0) is the isotropic model")
    with pytest.raises(ParameterError, match="n_components"):
        clone(estimator).set_params(n_components=n_components).fit(ROWS)


@pytest.mark.parametrize(
    ("estimator", "shape"),
    [
        (PCA(), (20_000, 20_000)),
        (ClassicalMDS(metric="cityblock"), (30_000, 2)),
        (Isomap(n_landmarks=None), (40_000, 2)),
        (Isomap(), (2_000_000, 2)),
        (LocallyLinearEmbedding(), (2_000_000, 2)),
    ],
    ids=repr,
)
def test_input_over_the_limits_is_rejected(estimator, shape):
    with pytest.raises(visionsub.VisionsubError, match="over"):
        estimator.fit(np.broadcast_to(np.uint8(0), shape))


@pytest.mark.parametrize("name", visionsub.__all__)
def test_public_names_load_and_their_doctests_pass(name):
    value = getattr(visionsub, name)
    if callable(value):
        assert doctest.testmod(import_module(value.__module__)).failed == 0
