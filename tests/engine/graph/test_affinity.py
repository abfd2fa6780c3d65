import numpy as np

from visionsub.engine.graph.affinity import (
    compute_preference_affinity,
    compute_shape_interaction,
    mark_top_k_hypotheses,
)


def test_top_k_hypotheses_depend_only_on_residual_rank():
    residuals = np.random.default_rng(0).random((5, 50))
    preferences = mark_top_k_hypotheses(residuals)
    assert (preferences.sum(axis=1) == 5).all()
    assert np.array_equal(
        preferences, mark_top_k_hypotheses(residuals**3 * np.arange(1, 6)[:, None])
    )


def test_preference_affinity_connects_only_points_with_shared_hypotheses():
    preferences = np.zeros((4, 2, 6), bool)
    preferences[:2, :, :3] = preferences[2, 0, 3:] = True  # the last point is in no view
    expected = np.zeros((4, 4))
    expected[0, 1] = expected[1, 0] = 1
    np.testing.assert_allclose(compute_preference_affinity(preferences), expected, atol=1e-5)


def test_shape_interaction_is_zero_between_independent_affine_subspaces():
    rng = np.random.default_rng(0)
    clusters = [
        rng.normal(size=(20, 2)) @ rng.normal(size=(2, 9)) + rng.normal(size=9) for _ in "ab"
    ]
    affinity = compute_shape_interaction(np.vstack(clusters), [5])
    assert affinity[:20, 20:].max() < 1e-9 < 1 < affinity[:20, :20].mean()
