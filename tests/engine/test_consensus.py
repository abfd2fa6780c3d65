from dataclasses import dataclass
from itertools import islice

import numpy as np

from visionsub.engine.consensus import find_consensus, refine_irls, run_sequential_ransac
from visionsub.engine.subspace import fit_normals


@dataclass
class PlaneEstimator:
    points: np.ndarray
    sample_size = 2

    def propose(self, subsets):
        return fit_normals(self.points[subsets])[:, 0]

    def residuals(self, models):
        return np.abs(models @ self.points.T) / 0.01

    def refit(self, model, weights):
        return fit_normals(self.points * np.sqrt(weights)[:, None])[0]


def test_sequential_ransac_finds_planes_among_outliers_largest_first():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(600, 3))
    points[:200, 2] *= 0.01
    points[200:300, 0] *= 0.01
    first, second = islice(run_sequential_ransac(PlaneEstimator(points), np.ones(600), 200, rng), 2)
    assert abs(first.model[2]) > 0.9999
    assert abs(second.model[0]) > 0.9999


def test_sequential_ransac_stops_when_all_points_are_inliers():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(50, 3)) * [1, 1, 0]
    assert len(list(run_sequential_ransac(PlaneEstimator(points), np.ones(50), 20, rng))) == 1


def test_refine_irls_keeps_a_model_without_inliers():
    normal = np.array([0.0, 0, 1])
    result = refine_irls(PlaneEstimator(np.ones((9, 3))), normal, np.ones(9))
    assert np.array_equal(result.model, normal)
    assert result.score == 0


def test_ransac_result_repr_omits_the_arrays():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(50, 3)) * [1, 1, 0]
    result = find_consensus(PlaneEstimator(points), np.ones(50), 20, rng)
    assert repr(result) == "RansacResult(inliers=50, score=50)"
