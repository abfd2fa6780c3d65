import numpy as np
import pytest
from scipy.sparse import eye_array
from sklearn.linear_model import Lasso

from visionsub.datasets.unions import make_union
from visionsub.engine.clustering.self_expression import SelfExpression
from visionsub.engine.clustering.sparse_coding import compute_lasso_codes, compute_omp_codes
from visionsub.engine.subspace import normalize_rows


@pytest.mark.parametrize("shape", [(30, 8), (12, 40)])
def test_closed_form_matches_leave_one_out_ridge_regression(shape):
    points = normalize_rows(np.random.default_rng(0).normal(size=shape))
    expression, size = SelfExpression.from_points(points), len(points)
    coefficients = np.zeros((size, size))
    for row in range(size):
        others = np.delete(points, row, axis=0)
        system = others @ others.T + 0.3 * np.eye(size - 1)
        coefficients[row, np.arange(size) != row] = np.linalg.solve(system, others @ points[row])
    assert np.allclose(expression.predict_leave_one_out(0.3, np.eye(size)), coefficients, atol=1e-4)
    codes = expression.compute_codes(0.3)
    partial_correlations = np.sign(coefficients) * np.sqrt(coefficients * coefficients.T)
    assert np.allclose(np.triu(codes @ codes.T, 1), np.triu(partial_correlations, 1), atol=1e-4)


def test_lasso_codes_match_scikit_learn():
    points = normalize_rows(np.random.default_rng(0).normal(size=(40, 10)))
    codes = compute_lasso_codes(points @ points.T, 0.1, 60, eye_array(40, format="csr")).toarray()
    for row in range(10):
        others = np.delete(points, row, axis=0)
        alpha = 0.1 * np.abs(others @ points[row]).max() / 10
        reference = Lasso(alpha, fit_intercept=False, tol=1e-12, max_iter=100_000)
        expected = reference.fit(others.T, points[row]).coef_
        assert np.allclose(np.delete(codes[row], row), expected, atol=1e-3)


def test_omp_codes_are_subspace_preserving():
    union = make_union([3, 3, 4], 40, ambient=30)
    points = normalize_rows(union.points)
    codes = compute_omp_codes(points @ points.T, 4, eye_array(120, format="csr")).toarray()
    assert not codes.diagonal().any()
    assert np.abs(codes[union.labels[:, None] != union.labels]).max() < 0.01
    assert np.linalg.norm(codes @ points - points, axis=1).max() < 0.05
