import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionsub.engine.decomposition.robust_projection import RobustProjector, compute_masked_median


@pytest.mark.parametrize("outlier_fraction", [0, 0.35])
def test_planted_point_is_recovered_despite_outliers(outlier_fraction):
    rng = np.random.default_rng(0)
    offset, basis = rng.normal(size=5000), rng.normal(size=(4, 5000))
    expected = offset + np.array([3, -2, 1, 5]) @ basis
    point = expected + rng.normal(0, 0.1, 5000) + 80 * (rng.random(5000) < outlier_fraction)
    projector = RobustProjector.from_basis(offset, basis, np.arange(0, 5000, 5))
    coordinates = projector.fit_coordinates(point, 0.1, steps=6)
    assert projector.reconstruct_point(coordinates) == pytest.approx(expected, abs=0.2)


@given(st.integers(1, 40), st.integers(0, 1000))
def test_masked_median_is_the_lower_median_of_the_valid_entries(row_count, seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice(np.array([0, 1, 90, 128, 254, 255], np.uint8), (row_count, 20))
    is_valid = rng.random(rows.shape) < 0.6
    is_valid[0] = True
    columns = (np.sort(column[valid]) for column, valid in zip(rows.T, is_valid.T, strict=True))
    expected = [column[(len(column) - 1) // 2] for column in columns]
    assert compute_masked_median(rows, is_valid).tolist() == expected
