import numpy as np
import pytest

from visionsub.faces.orientations import BIN_COUNT, compute_hog_features


@pytest.mark.parametrize("bin_index", range(BIN_COUNT))
def test_ramp_peaks_in_the_bin_of_its_gradient(bin_index):
    y, x = np.mgrid[-16:16, -16:16]
    angle = 2 * np.pi * bin_index / BIN_COUNT
    ramp = (128 + 5 * (x * np.cos(angle) + y * np.sin(angle))).astype(np.uint8)
    assert (compute_hog_features(ramp[None])[0, :BIN_COUNT].argmax(axis=0) == bin_index).all()


def test_features_are_independent_of_the_batch():
    images = np.random.default_rng(0).integers(0, 256, (30, 44, 44), np.uint8)
    unbatched = np.concatenate([compute_hog_features(image[None]) for image in images])
    np.testing.assert_allclose(compute_hog_features(images), unbatched, atol=1e-4)
