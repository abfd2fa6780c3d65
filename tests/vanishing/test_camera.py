import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from visionsub.datasets.pinhole import Pinhole, make_segments
from visionsub.datasets.street_corner import render_street_corner
from visionsub.datasets.vanishing_sets import compute_direction_errors, compute_horizon_error
from visionsub.errors import ParameterError
from visionsub.media.photo import read_photo
from visionsub.vanishing import Camera, detect, draw_perspective, from_segments, fspy_project
from visionsub.vanishing.lines import Lines

X, Y, Z = AXES = np.eye(3)
CAMERA = Pinhole()
CENTER = (479.5, 359.5)
Tag = ExifTags.Base


def distort_segments(segments, k):
    lens = Camera(CAMERA.size, CENTER, distortion=k)
    return lens.distort_points(segments.reshape(-1, 2, 2)).reshape(-1, 4)


def save_with_sensor_tags(path, pixels, focal_px, *, tagged_scale=1, has_maker_note=False):
    """Write a JPEG whose focal length follows from the resolution of the sensor."""
    height, width = pixels.shape[:2]
    exif = Image.Exif()
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    tags[Tag.FocalLength] = 10.0
    tags[Tag.FocalPlaneXResolution] = 25.4 * focal_px * tagged_scale / 10
    tags[Tag.ExifImageWidth], tags[Tag.ExifImageHeight] = (
        width * tagged_scale,
        height * tagged_scale,
    )
    if has_maker_note:
        tags[Tag.MakerNote] = b"maker note"
    Image.fromarray(pixels).save(path, exif=exif, quality=95)
    return path


@given(st.floats(-1.5, 0.3), st.floats(0, 959), st.floats(0, 719))
def test_distort_points_inverts_undistort_points(k, x, y):
    camera = Camera(CAMERA.size, CENTER, distortion=k)
    assert camera.distort_points(camera.undistort_points([x, y])) == pytest.approx([x, y], abs=1e-6)


@given(st.floats(-1.5, 0.3))
def test_distorted_lines_pass_through_their_undistorted_point(k):
    segments = make_segments(CAMERA, [X], outlier_count=0, noise_px=0)
    normalized = (distort_segments(segments, k) - np.tile(CENTER, 2)) / 1200
    lines = Lines.from_segments(normalized, 1 / 1200, 0.4).with_distortion(k)
    point = CAMERA.rotation[:, 0] * (CAMERA.focal_px / 1200, CAMERA.focal_px / 1200, 1)
    assert np.median(lines.residuals(point[None])) < 0.05


@pytest.mark.parametrize("k", [-0.35, -0.8, -1.3])
@pytest.mark.parametrize("focal", [None, 520])
def test_barrel_distortion_is_recovered(k, focal):
    camera = replace(CAMERA, focal_px=520)
    perspective = from_segments(
        distort_segments(make_segments(camera, AXES), k), camera.size, focal
    )
    assert perspective.camera.distortion == pytest.approx(k, abs=0.06)
    assert perspective.camera.focal_px == pytest.approx(520, rel=0.03)
    assert perspective.camera.pitch_deg == pytest.approx(camera.pitch_deg, abs=0.5)
    errors = compute_direction_errors(perspective.points, camera.rotation.T, camera.intrinsics)
    assert errors.max() < 1


def test_a_pinhole_camera_has_no_distortion():
    assert from_segments(make_segments(CAMERA, AXES), CAMERA.size).camera.distortion == 0


def test_overlay_bends_the_horizon_with_the_lens():
    camera = replace(CAMERA, focal_px=520, pitch_deg=25, roll_deg=0)
    perspective = from_segments(distort_segments(make_segments(camera, AXES), -1), camera.size)
    is_white = (draw_perspective(np.zeros((720, 960)), perspective) == 255).all(axis=2)
    center_row, side_row = (np.flatnonzero(is_white[400:, x]).max() for x in (480, 150))
    assert center_row - side_row > 10


@pytest.mark.parametrize("pitch", [-12, 20])
def test_oblique_walls_determine_the_horizon(pitch):
    camera = Pinhole(focal_px=900, pitch_deg=pitch, roll_deg=-6)
    directions = [Z, X, (0.5, 0.87, 0), (-0.42, 0.91, 0)]
    perspective = from_segments(make_segments(camera, directions), camera.size)
    assert compute_horizon_error(perspective.horizon, camera.horizon, camera.size) < 0.01


@pytest.mark.parametrize("focal_px", [600, 900, 1400])
def test_pitch_sigma_covers_an_undetermined_focal_length(focal_px):
    camera = Pinhole(focal_px=focal_px, yaw_deg=0, pitch_deg=10, roll_deg=2)
    estimate = from_segments(make_segments(camera, [Z]), camera.size).camera
    assert estimate.focal_px is None
    assert abs(estimate.pitch_deg - 10) < 2 * estimate.pitch_sigma_deg
    assert abs(estimate.roll_deg - 2) < 2 * estimate.roll_sigma_deg < 1
    assert estimate.effective_intrinsics[0, 0] == estimate.assumed_focal_px


@pytest.mark.parametrize(
    ("up", "roll", "pitch"),
    [
        ("right", 93, 14),
        ("left", -87, 14),
        ("bottom", 170, 14),
        ("toward", 3, -75),
        ("away", 3, 70),
    ],
)
def test_up_selects_the_vertical_axis(up, roll, pitch):
    camera = replace(CAMERA, roll_deg=roll, pitch_deg=pitch)
    estimate = from_segments(make_segments(camera, AXES), camera.size, up=up).camera
    assert estimate.pitch_deg == pytest.approx(pitch, abs=0.5)
    assert estimate.roll_deg == pytest.approx(roll, abs=1)
    assert not estimate.may_be_sideways


def test_roll_sigma_allows_for_sloping_ground_without_verticals():
    camera = replace(CAMERA, pitch_deg=-12)
    ground, walls = (
        from_segments(make_segments(camera, axes, outlier_count=0), camera.size, camera.focal_px)
        for axes in ([X, Y], AXES)
    )
    assert walls.camera.roll_sigma_deg < 0.5 < 1 < ground.camera.roll_sigma_deg


def test_invalid_up_raises_parameter_error():
    with pytest.raises(ParameterError, match="up='north' must be one of top"):
        from_segments([], (640, 480), up="north")


def test_a_sideways_image_gets_no_confident_angles():
    camera = replace(CAMERA, pitch_deg=4)
    image = render_street_corner(camera)
    assert not detect(image).camera.may_be_sideways
    perspective = detect(np.rot90(image))
    assert perspective.camera.may_be_sideways
    assert perspective.horizon is perspective.camera.rotation is None
    assert abs(perspective.camera.pitch_deg - 4) < 2 * perspective.camera.pitch_sigma_deg
    assert detect(np.rot90(image), up="left").camera.pitch_deg == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(("factor", "source"), [(1, "exif"), (1.3, "lines")])
def test_lines_must_confirm_a_focal_length_from_editable_tags(tmp_path, factor, source):
    image = render_street_corner(CAMERA)
    camera = detect(
        save_with_sensor_tags(tmp_path / "a.jpg", image, factor * CAMERA.focal_px)
    ).camera
    assert camera.focal_source == source
    assert camera.focal_px == pytest.approx(CAMERA.focal_px, rel=0.01)


@pytest.mark.parametrize(
    ("tags", "is_reliable"),
    [({}, False), ({"has_maker_note": True}, True), ({"tagged_scale": 2}, True)],
)
def test_a_frontal_wall_takes_only_a_reliable_exif_focal_length(tmp_path, tags, is_reliable):
    board = ((np.indices((600, 800)) // 50).sum(axis=0) % 2 * 200).astype(np.uint8)
    path = save_with_sensor_tags(tmp_path / "a.jpg", board, 700, **tags)
    assert read_photo(path, max_side=100).is_focal_reliable == is_reliable
    assert detect(path).camera.focal_px == (pytest.approx(700) if is_reliable else None)


def test_exif_uncertainty_is_propagated_to_the_pitch(tmp_path):
    image = render_street_corner(CAMERA)
    path = save_with_sensor_tags(tmp_path / "a.jpg", image, CAMERA.focal_px, has_maker_note=True)
    from_exif, given = detect(path).camera, detect(path, CAMERA.focal_px).camera
    expected = math.hypot(given.pitch_sigma_deg, math.degrees(0.02 * math.sin(math.radians(28))))
    assert from_exif.pitch_sigma_deg == pytest.approx(expected, rel=0.02)


def test_fspy_project_embeds_the_undistorted_image():
    perspective = from_segments(distort_segments(make_segments(CAMERA, AXES), -0.8), CAMERA.size)
    image = np.zeros((720, 960), np.uint8)
    image[195:206, 195:206] = 255
    project = fspy_project(image, perspective)
    embedded = read_photo(project[project.index(b"\xff\xd8\xff") :], grey=True).pixels
    expected = perspective.camera.undistort_points([200, 200])
    assert np.argwhere(embedded > 128).mean(axis=0)[::-1] == pytest.approx(expected, abs=1)
