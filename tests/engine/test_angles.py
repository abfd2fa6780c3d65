import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from visionsub import (
    Subspace,
    are_affinely_independent,
    are_disjoint,
    are_independent,
    principal_angles,
    principal_vectors,
)
from visionsub.errors import InputError, ParameterError

ANGLES = st.sampled_from([0, 1e-12, 1e-10, 1e-8, 1e-3, 0.5, np.pi / 4, 1.2, np.pi / 2 - 1e-9])


@given(st.lists(ANGLES, min_size=1, max_size=4), st.integers(0, 999))
def test_principal_angles_and_vectors_match_ground_truth(angles, seed):
    rng, angles, count = np.random.default_rng(seed), np.sort(angles), len(angles)
    basis = np.linalg.qr(rng.normal(size=(10, 10))).Q
    a = basis[:, : count + 1] @ np.linalg.qr(rng.normal(size=(count + 1,) * 2)).Q
    b = basis[:, :count] * np.cos(angles) + basis[:, -count:] * np.sin(angles)
    for pair in (a, b), (b, a):
        assert_allclose(principal_angles(*pair), angles, atol=1e-14)
        u, v = principal_vectors(*pair)
        assert_allclose(2 * np.arcsin(np.linalg.norm(u - v, axis=0) / 2), angles, atol=1e-14)
        assert_allclose(u.T @ u, np.eye(count), atol=1e-12)
        assert Subspace.spanned_by(pair[0]).contains(u.T).all()


def test_mismatched_ambient_dimensions_are_rejected():
    with pytest.raises(InputError, match="different ambient dimensions"):
        principal_angles(np.eye(3), np.eye(4))


def test_coplanar_lines_are_disjoint_but_not_independent():
    lines = [[1, 0, 0], [0, 1, 0], [1, 1, 0]]
    assert are_disjoint(lines) and not are_independent(lines)
    assert are_independent(lines[:2])
    assert not are_disjoint([np.eye(3)[:, :2], np.eye(3)[:, 1:]])


@pytest.mark.parametrize("shift", [0, 1e6])
def test_affine_lines_are_independent_only_if_skew(shift):
    def make_line(direction, point):
        return Subspace.spanned_by(direction, np.add(point, shift))

    first = make_line([1, 0, 0], [0, 0, 1])
    assert are_independent([first, make_line([0, 1, 0], [0, 0, 2])])
    assert not are_disjoint([first, make_line([0, 1, 0], [3, 4, 1])])
    assert not are_disjoint([first, make_line([1, 0, 0], [0, 0, 2])])


def test_affine_independence_of_points():
    assert are_affinely_independent([[5, 5]])
    assert are_affinely_independent([[0, 0], [1, 0], [0, 1]])
    assert not are_affinely_independent([[1, 1], [2, 2], [3, 3]])
    assert not are_affinely_independent([[1, 1], [1, 1]])
    assert not are_affinely_independent([[0, 0], [1, 0], [0, 1], [1, 1]])


def test_rounding_error_does_not_count_as_independence():
    plane = np.random.default_rng(0).normal(size=(5, 2))
    nested = [plane.astype(np.float32), (plane @ [0.3, 2]).astype(np.float32)]
    assert not are_independent(nested) and not are_disjoint(nested)
    collinear = np.outer([0, 0.1, 0.7], [1, 0.3])
    assert not are_affinely_independent((collinear + 1).astype(np.float32))
    assert not are_affinely_independent(collinear + 1e9)
    assert are_affinely_independent(np.eye(3) + 1e9)


@pytest.mark.parametrize("predicate", [are_independent, are_disjoint, are_affinely_independent])
def test_wrong_argument_types_raise_visionsub_errors(predicate):
    with pytest.raises(InputError):
        predicate(None)
    with pytest.raises(ParameterError, match="tolerance"):
        predicate(np.eye(3), tolerance="small")
