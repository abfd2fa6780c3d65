import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from visionsub import Hyperplane, Subspace
from visionsub.errors import InputError, ParameterError


@given(st.integers(0, 999), st.integers(0, 5), st.booleans())
def test_fit_contains_its_points_and_projects_orthogonally(seed, dimension, affine):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(20, dimension)) @ rng.normal(size=(dimension, 6))
    points += affine * rng.normal(size=6)
    subspace = Subspace.fit(points, dimension, affine=affine)
    queries = rng.normal(size=(4, 6))
    projections = subspace.project(queries)

    assert subspace.contains(points).all() and subspace.contains(projections).all()
    assert not subspace.contains(queries).any()
    assert subspace.is_linear != affine
    assert_allclose((queries - projections) @ subspace.basis, 0, atol=1e-12)
    assert_allclose(subspace.distance(queries), np.linalg.norm(queries - projections, axis=1))
    assert_allclose(subspace.point_at(subspace.coordinates(points)), points, atol=1e-12)
    assert subspace.lift().dimension == dimension + 1
    assert subspace.lift().contains(np.column_stack([points, np.ones(20)])).all()


def test_spanned_by_ignores_dependent_columns_but_not_short_ones():
    assert Subspace.spanned_by([[1, 2, 0], [1, 2, 0], [0, 0, 0]]).dimension == 1
    assert Subspace.spanned_by([[1, 0], [0, 1e-20], [0, 0]]).dimension == 2


def test_contains_allows_float32_rounding_or_a_given_tolerance():
    line = Subspace.spanned_by([1, 3, 7])
    assert line.contains(np.float32([0.1, 0.3, 0.7]))
    assert not line.contains([0.1, 0.3, 0.7001])
    assert line.contains([0.1, 0.3, 0.7001], tolerance=1e-3)


def test_hyperplane_signed_distance_and_foot():
    plane = Hyperplane([0, 0, -2], offset=[5, 6, 1])
    assert plane.dimension == 2
    assert_allclose(plane.signed_distance([[0, 0, 4], [9, 9, -1]]), [-3, 2])
    assert_allclose(plane.foot(), [0, 0, 1], atol=1e-15)
    assert_allclose(plane.foot([2, 3, 8]), [2, 3, 1])


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: Subspace.fit([[0, np.nan]], 1), InputError, "NaN"),
        (lambda: Subspace.fit([1, 2, 3], 1), InputError, "2-D"),
        (lambda: Subspace.fit([[1, 2], [3]], 1), InputError, "differ in length"),
        (lambda: Subspace.fit([[1, 2]], 1, affine=True), InputError, "too few"),
        (lambda: Subspace.fit(np.eye(3), 4), ParameterError, "ambient dimension 3"),
        (lambda: Subspace.fit(np.eye(3), -1), ParameterError, "integer"),
        (lambda: Subspace([[1], [1]]), InputError, "orthonormal"),
        (lambda: Subspace(np.eye(2), [1]), InputError, "offset"),
        (lambda: Subspace(np.eye(2)).distance([[1], [2]]), InputError, r"expected \(\.\.\., 2\)"),
        (lambda: Hyperplane([0, 0]), InputError, "zero vector"),
    ],
)
def test_invalid_input_error_names_the_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_subspace_import_does_not_load_scipy_sklearn_or_numba():
    script = (
        "import sys, visionsub; assert 'numpy' not in sys.modules\n"
        "visionsub.Subspace, visionsub.principal_angles\n"
        "assert not {'scipy', 'sklearn', 'numba'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_rounded_basis_is_reorthonormalized():
    assert Subspace([[0.707], [0.707]]).contains([100, 100])


def test_tiny_normal_is_normalized():
    assert Hyperplane([1e-200, 0]).signed_distance([3, 1]) == 3


def test_object_array_of_numbers_is_accepted():
    table = np.array([[0, 1.0], [1, 1.0], [True, 1.0]], object)
    assert Subspace.fit(table, 1, affine=True).distance([7, 4]) == pytest.approx(3)


@pytest.mark.parametrize(
    "subspace", [Subspace.spanned_by([1, 2, 3], [4, 0, 1]), Hyperplane([1, 2, 3], [4, 0, 1])]
)
def test_to_dict_round_trips_through_json(subspace):
    restored = type(subspace)(**json.loads(json.dumps(subspace.to_dict())))
    assert_allclose(restored.project(np.eye(3)), subspace.project(np.eye(3)))


def test_repr_omits_the_arrays():
    assert repr(Hyperplane(np.ones(50))) == "Hyperplane(dimension=49, ambient_dimension=50)"
