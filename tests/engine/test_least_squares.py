import numpy as np
from sklearn.linear_model import Ridge

from visionsub.engine.decomposition.pca import compute_principal_components
from visionsub.engine.least_squares import (
    fit_linear_discriminants,
    fit_regularized_whitening,
    fit_ridge_regression,
    predict_targets,
    solve_irls,
    solve_weighted_least_squares,
)

ROWS = np.random.default_rng(0).normal(size=(500, 4)) @ np.triu(np.ones((4, 4))) + 7


def test_ridge_regression_matches_scikit_learn():
    targets = np.sin(ROWS[:, :2])
    reference = Ridge(alpha=0.3 * len(ROWS) * ROWS.var(axis=0).mean()).fit(ROWS, targets)
    np.testing.assert_allclose(
        fit_ridge_regression(ROWS, targets, 0.3)(ROWS), reference.predict(ROWS)
    )


def test_linear_discriminants_score_the_mahalanobis_distance():
    differences = np.array([[1.0, 0, 0, 0], [0, 2, 0, -1]])
    discriminants = fit_linear_discriminants(ROWS.mean(axis=0) + differences, ROWS, 0)
    distances = np.sqrt(
        np.diag(differences @ np.linalg.inv(np.cov(ROWS.T, bias=True)) @ differences.T)
    )
    np.testing.assert_allclose(np.diag(discriminants(ROWS.mean(axis=0) + differences)), distances)
    np.testing.assert_allclose(discriminants(ROWS).std(axis=0), 1)


def test_regularized_whitening_shrinks_the_variances():
    components = compute_principal_components(ROWS)
    variances = components.variances
    expected = np.diag(variances / (variances + 0.5 * variances.mean()))
    np.testing.assert_allclose(
        np.cov(fit_regularized_whitening(components, 0.5)(ROWS).T), expected, atol=1e-9
    )


def make_complex_problems(rng):
    design = rng.normal(size=(5, 200, 3)) + 1j * rng.normal(size=(5, 200, 3))
    truth = rng.normal(size=(5, 3)) + 1j * rng.normal(size=(5, 3))
    return design, truth, predict_targets(design, truth)


def test_solve_irls_tolerates_one_third_outliers():
    design, truth, targets = make_complex_problems(np.random.default_rng(0))
    targets[:, ::3] += 20
    coefficients = solve_irls(design, targets, np.ones((5, 200)), noise=0.01, steps=10)
    assert np.allclose(coefficients, truth, atol=0.01)


def test_weighted_least_squares_ignores_zero_weight_rows():
    design, truth, targets = make_complex_problems(np.random.default_rng(1))
    weights = np.ones((5, 200))
    weights[:, :50], weights[0], targets[:, :50] = 0, 0, 99
    coefficients = solve_weighted_least_squares(design, targets, weights)
    assert np.allclose(coefficients[1:], truth[1:], atol=1e-3)
    assert not coefficients[0].any()
