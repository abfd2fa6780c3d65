from dataclasses import replace

import cv2
import numpy as np
import pytest

from visionsub.datasets.pinhole import Pinhole, make_segments
from visionsub.errors import InputError
from visionsub.media import read_photo
from visionsub.vanishing import Camera, WarpOptions, from_segments, plan_warp, upright
from visionsub.vanishing.homography import transform_points

CAMERA = Pinhole((640, 480), 500)
SPOTS = np.array([(200, 150), (320, 240), (470, 380), (150, 330)])


def make_perspective(distortion):
    segments = make_segments(CAMERA, np.eye(3), noise_px=0.1)
    perspective = from_segments(segments, CAMERA.size, CAMERA.focal_px)
    return replace(perspective, camera=replace(perspective.camera, distortion=distortion))


@pytest.fixture(scope="module")
def image():
    impulses = np.zeros(CAMERA.size[::-1], np.float32)
    impulses[SPOTS[:, 1], SPOTS[:, 0]] = 12000
    return cv2.GaussianBlur(impulses, (0, 0), 3).round().astype(np.uint8)


def measure_centroid(gray, point):
    y, x = np.indices(gray.shape)
    weights = gray * (np.hypot(x - point[0], y - point[1]) < 25)
    return np.average(x, weights=weights), np.average(y, weights=weights)


@pytest.mark.parametrize("distortion", [0, -0.8, 0.2])
@pytest.mark.parametrize("crop", [True, False])
def test_record_maps_points_to_where_the_copy_shows_them(image, distortion, crop):
    rectified = upright(image, perspective=make_perspective(distortion), crop=crop)
    record, points = rectified.to_dict(), SPOTS
    assert (record["distortion"] is None) == (distortion == 0)
    if lens := record["distortion"]:
        offsets = SPOTS - lens["center"]
        squared_radii = np.square(offsets / lens["unit_px"]).sum(axis=1, keepdims=True)
        points = lens["center"] + offsets / (1 + lens["k"] * squared_radii)
    expected = transform_points(np.array(record["homography"]), points)
    actual = [measure_centroid(rectified.samples, point) for point in expected]
    assert np.allclose(actual, expected, atol=0.15)
    assert np.allclose(rectified.warp.map_points(SPOTS), expected)
    assert np.allclose(rectified.warp.unmap_points(expected), SPOTS)


@pytest.mark.parametrize("distortion", [-0.8, 0.2])
@pytest.mark.parametrize("mode", ["level", "vertical", "wall"])
def test_crop_lies_inside_a_curved_border(image, distortion, mode):
    options = WarpOptions.from_arguments(mode)
    warp = plan_warp(read_photo(image), options, make_perspective(distortion))
    points = warp.unmap_points(np.indices(warp.size).T[::3, ::3])
    assert ((points > -1) & (points < CAMERA.size)).all()
    assert np.ptp(points, axis=(0, 1)).prod() > 0.5 * np.prod(CAMERA.size)


@pytest.mark.parametrize("distortion", [0, -0.8])
def test_preview_of_a_downscaled_photo_matches_the_copy(image, distortion):
    photo, perspective = read_photo(image, max_side=320), make_perspective(distortion)
    preview = plan_warp(photo, perspective=perspective).render_preview(photo)
    copy = upright(image, perspective=perspective).pixels
    expected = cv2.resize(copy, preview.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert max(preview.shape) == 320
    assert np.abs(preview - expected.astype(int)).max() < 25


@pytest.mark.parametrize(("size", "distortion"), [((40000, 8), -0.1), ((80, 60), -4.5)])
def test_panorama_and_fisheye_give_a_bounded_copy(size, distortion):
    camera = Camera(size, (size[0] / 2, size[1] / 2), distortion=distortion)
    perspective = replace(from_segments([], size), camera=camera)
    rectified = upright(np.ones(size[::-1]), angle=0, crop=False, perspective=perspective)
    assert size[0] <= rectified.warp.size[0] <= 4 * size[0] + 1


def test_preview_rejects_another_photo(image):
    warp = plan_warp(read_photo(image), WarpOptions.from_arguments(angle=3))
    with pytest.raises(InputError, match="source size"):
        warp.render_preview(read_photo(image[:100]))


def test_12_bit_samples_stay_within_their_range():
    samples = (np.indices((60, 80)).sum(axis=0) // 9 % 2 * 4095).astype(np.uint16)
    rectified = upright(samples, angle=7)
    assert (rectified.samples.dtype, rectified.samples.max()) == (np.uint16, 4095)


def test_dark_crop_of_a_16_bit_image_keeps_its_exposure_in_8_bits():
    samples = np.full((60, 80), 3000, np.uint16)
    samples[0, 0] = 60000
    rectified = upright(samples, corners=[(20, 20), (60, 20), (60, 50), (20, 50)])
    for pixels in (rectified.pixels, read_photo(rectified.encode("jpg")).pixels):
        assert np.unique(pixels).tolist() == [round(3000 / 257)]


def test_color_of_transparent_pixels_does_not_leak():
    rgba = np.full((60, 80, 4), (255, 0, 0, 0), np.uint8)
    rgba[20:40, 20:60] = (0, 0, 255, 255)
    samples = upright(rgba, angle=10).samples
    assert np.unique(samples[samples[..., 3] > 0, :3], axis=0).tolist() == [[0, 0, 255]]
