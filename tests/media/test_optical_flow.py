import numpy as np
import pytest
from skimage import data

from visionsub.media.optical_flow import LucasKanadeOptions, track_points

IMAGE = data.gravel()[:128, :128].copy()
XY = np.array([[40.0, 40.0], [64.0, 80.0]])


@pytest.mark.parametrize("compute_residuals", [True, False])
def test_track_points_recovers_a_translation_from_an_initial_estimate(compute_residuals):
    options = LucasKanadeOptions(9, max_level=0, compute_residuals=compute_residuals)
    initial_xy = (XY + np.array([19.5, 0.5])).astype(np.float32)
    tracked_xy, residuals = track_points(IMAGE, np.roll(IMAGE, 20, 1), XY, options, initial_xy)
    assert np.allclose(tracked_xy - XY, [20, 0], atol=0.05)
    assert (residuals < 1).all()
    assert np.array_equal(initial_xy - XY, [[19.5, 0.5]] * 2)


def test_textureless_points_have_infinite_residuals():
    blank = np.zeros_like(IMAGE)
    assert np.isinf(track_points(blank, blank, XY, LucasKanadeOptions(9, 2))[1]).all()


def test_track_points_accepts_no_points():
    tracked_xy, residuals = track_points(IMAGE, IMAGE, XY[:0], LucasKanadeOptions(9, 2))
    assert (tracked_xy.shape, residuals.shape) == ((0, 2), (0,))
