from dataclasses import replace

import cv2
import numpy as np
import pytest

from visionsub.datasets.pinhole import Pinhole, make_segments
from visionsub.errors import InputError
from visionsub.vanishing import from_segments, upright
from visionsub.vanishing.homography import get_image_corners, transform_points
from visionsub.vanishing.rectification.correction import MAX_SCALE_RATIO

CAMERA = Pinhole((480, 360), 400)


def rectify_scene(camera=CAMERA, directions=(0, 1, 2), **options):
    perspective = from_segments(
        make_segments(camera, np.eye(3)[list(directions)], noise_px=0.1), camera.size
    )
    return upright(np.full(camera.size[::-1], 255, np.uint8), perspective=perspective, **options)


def compute_rectified_axes(rectified):
    """Return the world axes in the rectified camera, which has the same focal length."""
    points = CAMERA.project_directions(np.eye(3)) @ rectified.homography.T
    center = np.divide(rectified.pixels.shape[1::-1], 2)
    rays = np.column_stack([points[:, :2] - points[:, 2:] * center, points[:, 2] * CAMERA.focal_px])
    return np.abs(rays) / np.linalg.norm(rays, axis=1, keepdims=True)


def test_verticals_become_vertical():
    assert np.allclose(compute_rectified_axes(rectify_scene())[2], [0, 1, 0], atol=0.004)


def test_wall_mode_makes_the_wall_frontal():
    horizontal, _, up = compute_rectified_axes(rectify_scene(mode="wall", directions=(0, 2)))
    assert np.allclose([horizontal, up], [[1, 0, 0], [0, 1, 0]], atol=0.005)


def test_level_mode_is_an_in_plane_rotation():
    rectified = rectify_scene(mode="level")
    a, b, _ = np.linalg.solve(rectified.homography.T, CAMERA.horizon)
    assert abs(a / b) < 0.002
    assert np.allclose(rectified.homography[:2, :2] @ rectified.homography[:2, :2].T, np.eye(2))


@pytest.mark.parametrize("mode", ["vertical", "level", "wall"])
def test_crop_is_inscribed_and_padded_output_is_circumscribed(mode):
    cropped, padded = rectify_scene(mode=mode), rectify_scene(mode=mode, crop=False)
    inside = transform_points(
        np.linalg.inv(cropped.homography), get_image_corners(cropped.pixels.shape[1::-1])
    )
    assert (np.abs(inside + 0.5 - (240, 180)) <= (240.01, 180.01)).all()
    assert np.ptp(inside, axis=0).prod() > 0.5 * 480 * 360
    corners = transform_points(padded.homography, get_image_corners(CAMERA.size)) + 0.5
    assert ((corners >= -0.01) & (corners <= np.add(padded.pixels.shape[1::-1], 0.01))).all()


def test_level_image_keeps_its_size():
    rectified = rectify_scene(Pinhole((480, 360), 400, 30, 0, 0))
    assert np.allclose(rectified.pixels.shape[:2], (360, 480), atol=2)


def test_errors_name_their_cause():
    with pytest.raises(InputError, match="vertical direction"):
        upright(np.zeros((100, 100)))
    with pytest.raises(InputError, match="too steep"):
        rectify_scene(Pinhole((480, 360), 200, 30, 42, 0))
    with pytest.raises(InputError, match="no horizontal lines"):
        rectify_scene(mode="wall", directions=[2])


def test_crop_limits_the_scale_ratio_of_an_oblique_wall():
    oblique = Pinhole((480, 360), 400, 55, 5, 0)
    perspective = from_segments(
        make_segments(oblique, np.eye(3)[[0, 2]]), oblique.size, oblique.focal_px
    )
    image = np.zeros(oblique.size[::-1])
    rectified = upright(image, "wall", perspective=perspective)
    inside = transform_points(
        np.linalg.inv(rectified.homography), get_image_corners(rectified.pixels.shape[1::-1])
    )
    depths = inside @ rectified.homography[2, :2] + rectified.homography[2, 2]
    assert rectified.turn_deg == pytest.approx(55, abs=2)
    assert depths.max() / depths.min() <= MAX_SCALE_RATIO
    with pytest.raises(InputError, match="too oblique"):
        upright(image, "wall", perspective=perspective, crop=False)


def test_wall_axes_are_orthogonal_without_a_focal_length():
    camera = replace(CAMERA, focal_px=900)
    perspective = from_segments(make_segments(camera, np.eye(3)[[0, 2]], noise_px=0.1), camera.size)
    perspective = replace(perspective, camera=replace(perspective.camera, focal_px=None))
    rectified = upright(np.zeros(camera.size[::-1]), "wall", perspective=perspective)
    horizontal, _, up = camera.project_directions(np.eye(3)) @ rectified.homography.T
    assert max(abs(horizontal[1] / horizontal[0]), abs(up[0] / up[1])) < 0.005


def make_perspective(camera, directions=(0, 1, 2)):
    segments = make_segments(camera, np.eye(3)[list(directions)], noise_px=0.1)
    return from_segments(segments, camera.size, camera.focal_px, up="top")


def test_large_rotation_without_vertical_lines_is_refused():
    perspective = make_perspective(Pinhole((480, 360), 400, 40, 15, 20), (0, 1))
    assert "vertical" not in perspective.roles
    for mode in ("vertical", "level", "wall"):
        with pytest.raises(InputError, match="too few vertical lines"):
            upright(np.zeros((360, 480)), mode, perspective=perspective)


def test_large_roll_needs_more_vertical_lines_than_a_small_one():
    def keep_few_verticals(perspective):
        labels = perspective.labels.copy()
        labels[np.flatnonzero(labels == perspective.roles.index("vertical"))[12:]] = -1
        return replace(perspective, labels=labels)

    image = np.zeros((360, 480))
    small, large = (make_perspective(Pinhole((480, 360), 400, 30, 10, roll)) for roll in (2, 25))
    assert upright(image, perspective=large).turn_deg > 25
    assert upright(image, perspective=keep_few_verticals(small)).turn_deg > 9
    with pytest.raises(InputError, match="too few vertical lines"):
        upright(image, perspective=keep_few_verticals(large))


@pytest.mark.parametrize("mode", ["vertical", "level", "wall"])
def test_strength_scales_the_rotation(mode):
    full, half, none = (rectify_scene(mode=mode, strength=value) for value in (1, 0.5, 0))
    assert half.turn_deg == pytest.approx(full.turn_deg / 2, abs=0.01)
    assert np.allclose(none.homography, np.eye(3), atol=1e-5)


@pytest.mark.parametrize("crop", [True, False])
@pytest.mark.parametrize(("aspect", "ratio"), [("original", 4 / 3), ("16:9", 16 / 9), (0.5, 0.5)])
def test_output_has_the_requested_aspect_ratio(crop, aspect, ratio):
    rectified = rectify_scene(mode="wall", aspect=aspect, crop=crop)
    width, height = rectified.warp.size
    assert width / height == pytest.approx(ratio, rel=0.01)
    assert (rectified.pixels.min() == 255) == crop


def test_steep_correction_is_reduced_to_keep_the_corners_of_a_building():
    camera = Pinhole((480, 360), 400, 0, 28, 0)
    zenith = camera.project_directions(np.eye(3))[2]
    zenith = zenith[:2] / zenith[2]
    tops = np.column_stack([np.linspace(80, 400, 30), np.full(30, 45)])
    segments = np.hstack([tops, tops + 0.2 * (tops - zenith)])
    perspective = from_segments(segments, camera.size, camera.focal_px)
    default, full = (
        upright(np.zeros((360, 480)), perspective=perspective, strength=value).warp
        for value in (None, 1)
    )
    assert 0.5 <= default.strength < full.strength == 1
    corners = default.map_points(tops[[0, -1]])
    assert ((corners > 0) & (corners < default.size)).all()
    assert rectify_scene(Pinhole((480, 360), 400, 30, 28, 0)).warp.strength == 1  # fills the frame


@pytest.mark.parametrize("angle_deg", [-9, -0.7, 4])
def test_level_mode_levels_a_sea_horizon(angle_deg):
    y, x = np.mgrid[:400, :600]
    depth = y - 180 - np.tan(np.radians(angle_deg)) * (x - 300)
    noise = np.random.default_rng(0).normal(0, 1, depth.shape)
    waves = 150 * cv2.GaussianBlur(noise, (0, 0), 6, sigmaY=1)
    image = 190 + (depth + 0.5).clip(0, 1) * (waves - 60)
    homography = upright(image.clip(0, 255).astype(np.uint8), "level").homography
    assert np.degrees(np.arcsin(homography[0, 1])) == pytest.approx(angle_deg, abs=0.1)


@pytest.mark.parametrize("mode", ["vertical", "level", "wall", "document"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (400, 3), (200, 300)])
def test_noise_is_refused(mode, shape):
    with pytest.raises(InputError):
        upright(np.random.default_rng(0).integers(0, 256, shape, np.uint8), mode)
