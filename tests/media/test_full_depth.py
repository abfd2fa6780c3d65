import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from visionsub.media import read_full_depth_image


@pytest.mark.parametrize("shape", [(6, 9), (6, 9, 3), (6, 9, 4)])
@pytest.mark.parametrize(
    ("suffix", "dtype"), [(".png", "uint8"), (".png", "uint16"), (".tif", "uint16"), (".tif", "f4")]
)
def test_samples_keep_their_dtype_and_channels(tmp_path, shape, suffix, dtype):
    samples = np.random.default_rng(0).uniform(0, 250, shape).astype(dtype)
    path = tmp_path / f"image{suffix}"
    cv2.imwrite(path, samples if len(shape) == 2 else samples[..., [2, 1, 0, 3][: shape[2]]])
    image = read_full_depth_image(path)
    assert image.format == Image.registered_extensions()[suffix]
    np.testing.assert_array_equal(image.samples, samples, strict=True)


@pytest.mark.parametrize(("shape", "dtype"), [((6, 9), "uint16"), ((6, 9, 2), "uint8")])
def test_samples_are_upright(tmp_path, shape, dtype):
    samples = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(samples).save(tmp_path / "image.png", exif=exif)
    image = read_full_depth_image(tmp_path / "image.png")
    np.testing.assert_array_equal(image.samples, np.rot90(samples, -1), strict=True)
