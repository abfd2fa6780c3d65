import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

from visionsub import ClassicalMDS
from visionsub.errors import InputError, ParameterError

POINTS = np.random.default_rng(0).normal(size=(220, 3)) * [3, 2, 1]
TRAIN, TEST = POINTS[:200], POINTS[200:]


@pytest.mark.parametrize("metric", ["euclidean", "minkowski", "precomputed"])
def test_euclidean_distances_are_preserved_in_and_out_of_sample(metric):
    inputs = cdist(POINTS, TRAIN) if metric == "precomputed" else POINTS
    model = ClassicalMDS(3, metric=metric).fit(inputs[:200])
    assert_allclose(model.embedding_, ClassicalMDS(3).fit_transform(TRAIN), atol=1e-8)
    assert_allclose(pdist(model.transform(inputs)), pdist(POINTS), atol=1e-8)


def test_repeated_eigenvalue_of_a_circle_is_resolved():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    arcs = np.pi - np.abs(np.pi - np.abs(angles[:, None] - angles))
    radii = np.hypot(*ClassicalMDS(metric="precomputed").fit_transform(arcs).T)
    assert_allclose(radii, radii.mean())


def test_negative_eigenvalues_give_zero_components():
    star = 2 * (1 - np.eye(5))
    star[0, 1:] = star[1:, 0] = 1
    with pytest.warns(UserWarning, match="2 of the components are zero"):
        model = ClassicalMDS(5, metric="precomputed").fit(star)
    assert_allclose(model.eigenvalues_, [2, 2, 2, 0, 0])
    assert_allclose(model.transform(star), model.embedding_, atol=1e-12)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (cdist(TRAIN, TEST), "square"),
        (-cdist(TEST, TEST), "Negative"),
        (np.triu(cdist(TRAIN, TRAIN)), "symmetric"),
        (np.exp(-cdist(TEST, TEST)), "similarities"),
    ],
)
def test_invalid_distance_matrix_is_rejected(matrix, cause):
    with pytest.raises(InputError, match=cause):
        ClassicalMDS(metric="precomputed").fit(matrix)


def test_unknown_metric_is_rejected():
    with pytest.raises(ParameterError, match="unknown_metric"):
        ClassicalMDS(metric="unknown_metric").fit(TRAIN)
