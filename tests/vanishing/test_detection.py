from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from visionsub.datasets.pinhole import Pinhole, make_segments
from visionsub.datasets.street_corner import render_street_corner
from visionsub.datasets.vanishing_sets import compute_direction_errors, compute_horizon_error
from visionsub.errors import InputError, ParameterError
from visionsub.media.exif import convert_focal_to_pixels
from visionsub.media.image_ops import resize_image
from visionsub.vanishing import detect, from_segments

X, Y, Z = AXES = np.eye(3)
CAMERA = Pinhole()
FRONTAL = Pinhole(yaw_deg=0, pitch_deg=0, roll_deg=0)


@pytest.fixture(scope="module")
def street_image():
    pixels = render_street_corner(CAMERA)
    pixels.flags.writeable = False
    return pixels


def compute_errors(perspective, camera, directions=AXES):
    return compute_direction_errors(
        perspective.points, directions @ camera.rotation.T, camera.intrinsics
    )


def scale_segments(endpoints, factor):
    midpoints = endpoints.mean(axis=1, keepdims=True)
    return midpoints + factor * (endpoints - midpoints)


@given(st.floats(20, 44), st.floats(-25, 25), st.floats(-15, 15), st.floats(400, 3000))
def test_from_segments_recovers_the_camera(yaw, pitch, roll, focal):
    camera = Pinhole((960, 720), focal, yaw, pitch, roll)
    perspective = from_segments(make_segments(camera, AXES), camera.size)
    assert compute_errors(perspective, camera).max() < 1.5
    assert perspective.camera.roll_deg == pytest.approx(roll, abs=0.3)
    assert perspective.camera.pitch_deg == pytest.approx(pitch, abs=1)
    if perspective.camera.focal_px is None:  # the same lines as an obtuse corner at a usual length
        assert abs(pitch) < 5 and focal > 2400
        return
    assert abs(perspective.camera.focal_px - focal) < 2 * perspective.camera.focal_sigma_px
    assert np.abs(perspective.camera.rotation.T @ camera.rotation).max(axis=1).min() > 0.999
    assert np.linalg.det(perspective.camera.rotation) == pytest.approx(1)


@pytest.mark.parametrize("focal", [260, 8000])
def test_extreme_focal_lengths_are_recovered(focal):
    camera = replace(CAMERA, focal_px=focal)
    perspective = from_segments(make_segments(camera, AXES), camera.size)
    assert perspective.camera.focal_px == pytest.approx(focal, rel=0.08)


def test_roll_pitch_and_horizon_follow_the_sign_conventions():
    perspective = from_segments(make_segments(CAMERA, AXES), CAMERA.size)
    x, y = perspective.pixels[perspective.roles.index("vertical")]
    assert min(perspective.camera.roll_deg, perspective.camera.pitch_deg) > 0
    assert x > 480, "with positive roll the scene leans right"
    assert y < 0, "looking up, the verticals meet above"
    a, b, c = perspective.horizon
    assert np.hypot(a, b) == pytest.approx(1)
    assert a * 480 + b * 0 + c > 0


def test_labels_index_the_vanishing_points():
    perspective = from_segments(make_segments(CAMERA, AXES), CAMERA.size)
    assert np.mean(perspective.labels[80:120] == perspective.roles.index("vertical")) > 0.9
    assert np.mean(perspective.labels[120:] == -1) > 0.7


def test_non_manhattan_directions_are_classified_as_horizontal_or_other():
    directions = np.array([*AXES, (0.6, 0.8, 0), (0.8, 0, 0.6)])
    perspective = from_segments(make_segments(CAMERA, directions), CAMERA.size)
    assert compute_errors(perspective, CAMERA, directions).max() < 0.5
    assert sorted(perspective.roles[:5]) == ["horizontal"] * 3 + ["other", "vertical"]


@pytest.mark.parametrize(
    ("directions", "max_sigma_deg"), [([X, Z], 1), ([X, Y, Z], 1), ([Y], 2.5), ([Z], 1)]
)
def test_a_frontal_view_has_a_pitch_but_no_focal_length(directions, max_sigma_deg):
    perspective = from_segments(make_segments(FRONTAL, directions), FRONTAL.size)
    assert compute_errors(perspective, FRONTAL, np.array(directions)).max() < 0.5
    camera = perspective.camera
    assert camera.focal_px is camera.rotation is None
    assert abs(camera.pitch_deg) < 2 * camera.pitch_sigma_deg < 2 * max_sigma_deg


def test_parallel_lines_meet_at_infinity():
    perspective = from_segments(
        make_segments(FRONTAL, [X, Z], outlier_count=0, noise_px=0), FRONTAL.size
    )
    assert perspective.points[:, 2].tolist() == [0, 0]
    assert np.isnan(perspective.pixels).all()


def test_three_segments_per_axis_are_sufficient():
    perspective = from_segments(
        make_segments(CAMERA, AXES, count_per_direction=3, outlier_count=0, noise_px=0), CAMERA.size
    )
    assert compute_errors(perspective, CAMERA).max() < 0.5


def test_off_center_crop_shifts_horizon_and_principal_point():
    camera = replace(CAMERA, pitch_deg=0, roll_deg=0)
    perspective = from_segments(
        make_segments(camera, AXES) + np.array([0, 200, 0, 200]), camera.size
    )
    assert compute_horizon_error(perspective.horizon, (0, 1, -559.5), camera.size) < 0.01
    assert perspective.camera.principal_point[1] == pytest.approx(559.5, abs=10)


def test_given_intrinsics_are_not_modified():
    perspective = from_segments(make_segments(CAMERA, AXES) + 50, CAMERA.size, 640, (529.5, 409.5))
    assert perspective.camera.focal_px == pytest.approx(640)
    assert perspective.camera.focal_source == "option"
    assert perspective.camera.principal_point == (529.5, 409.5)
    assert perspective.camera.pitch_deg == pytest.approx(CAMERA.pitch_deg, abs=0.2)


def test_sigma_increases_with_fewer_segments():
    many, few = (
        from_segments(
            make_segments(CAMERA, AXES, count_per_direction=n, outlier_count=0), CAMERA.size
        )
        for n in (80, 5)
    )
    assert many.sigmas_deg.max() < few.sigmas_deg.min()


@pytest.mark.parametrize("count", [0, 1, 2, 3, 10, 300])
def test_random_segments_have_no_points(count):
    perspective = from_segments(
        make_segments(CAMERA, np.empty((0, 3)), outlier_count=count), CAMERA.size
    )
    assert perspective.points.shape == (0, 3)
    assert perspective.horizon is perspective.camera is None


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 200, 319.5, 479])] * 4), max_size=30))
def test_degenerate_segments_give_finite_points(segments):
    for focal in (None, 500):
        assert np.isfinite(from_segments(segments, (640, 480), focal).points).all()


@pytest.mark.parametrize("shape", [(1, 1), (7, 7), (8, 900), (240, 320)])
def test_blank_and_noise_images_have_no_points(shape):
    assert not len(detect(np.zeros(shape)).points)
    assert not len(detect(np.random.default_rng(0).random(shape)).points)


@pytest.mark.parametrize("scale", [0.5, 1, 3])
def test_detect_is_invariant_to_image_scale(street_image, scale):
    perspective = detect(resize_image(street_image, (round(960 * scale), round(720 * scale))))
    assert perspective.camera.focal_px / scale == pytest.approx(CAMERA.focal_px, rel=0.01)
    assert np.abs(perspective.camera.rotation - CAMERA.rotation).max() < np.radians(0.2)


def test_detect_is_invariant_to_contrast(street_image):
    assert detect(street_image // 8).camera.focal_px == pytest.approx(CAMERA.focal_px, rel=0.01)


def test_detect_is_deterministic_across_dtypes(street_image):
    assert np.array_equal(detect(street_image).points, detect(street_image / 255).points)


@pytest.mark.parametrize(("exif_focal_mm", "source"), [(24, "exif"), (70, "lines"), (12, "lines")])
def test_exif_focal_is_used_unless_contradicted(street_image, tmp_path, exif_focal_mm, source):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = exif_focal_mm
    Image.fromarray(np.rot90(street_image)).save(tmp_path / "a.jpg", exif=exif, quality=92)
    camera = detect(tmp_path / "a.jpg").camera
    assert camera.focal_source == source
    expected = (
        convert_focal_to_pixels(exif_focal_mm, CAMERA.size) if source == "exif" else CAMERA.focal_px
    )
    assert camera.focal_px == pytest.approx(expected, rel=0.01)
    assert detect(tmp_path / "a.jpg", "estimate").camera.focal_source == "lines"


@pytest.mark.parametrize("focal", [0, -5, np.nan, 1e12, "26", "wide", "infmm"])
def test_invalid_focal_raises_parameter_error(focal):
    with pytest.raises(ParameterError, match="focal length"):
        from_segments([], (640, 480), focal)


@pytest.mark.parametrize("segments", [[[1, 2, 3]], [[0, 0, np.nan, 1]], [[0, 0, 1e30, 1]], "text"])
def test_invalid_segments_raise_input_error(segments):
    with pytest.raises(InputError, match="segments"):
        from_segments(segments, (640, 480))


@pytest.mark.parametrize("focal", [None, 700])
def test_chessboard_junctions_are_not_vanishing_points(focal):
    board = (np.indices((600, 800)) // 50).sum(axis=0) % 2
    assert sorted(detect(board.astype(float), focal).roles) == ["horizontal", "vertical"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("focal", [None, 700])
def test_anisotropic_texture_has_no_points(focal, seed):
    rng = np.random.default_rng(seed)
    midpoints, slopes = rng.random((400, 2)) * CAMERA.size, rng.normal(0, 0.1, 400)
    half_vectors = rng.uniform(10, 30, (400, 1)) * np.column_stack([np.cos(slopes), np.sin(slopes)])
    streaks = np.hstack([midpoints - half_vectors, midpoints + half_vectors])
    assert not len(from_segments(streaks, CAMERA.size, focal).points)


def test_ambiguous_orthogonal_pair_gives_no_focal_length():
    camera = replace(CAMERA, pitch_deg=0)
    directions = np.array([X, Z, (0.34, 0.94, 0), (-0.26, 0.97, 0)])
    perspective = from_segments(make_segments(camera, directions), camera.size)
    assert compute_errors(perspective, camera, directions).max() < 0.5
    assert perspective.camera.focal_px is None


@pytest.mark.parametrize("camera", [CAMERA, FRONTAL])
@pytest.mark.parametrize("focal", [None, 640])
def test_outliers_rarely_give_a_false_positive(camera, focal):
    walls = (make_segments(camera, [X, Z], seed=seed) for seed in range(20))
    counts = [len(from_segments(wall, camera.size, focal).points) for wall in walls]
    assert min(counts) == 2
    assert sum(counts) <= 2 * len(counts) + 1


@pytest.mark.parametrize("seed", range(3))
def test_few_long_segments_are_significant_among_short_outliers(seed):
    edges = make_segments(CAMERA, AXES, count_per_direction=8, outlier_count=0, seed=seed).reshape(
        -1, 2, 2
    )
    short_outliers = make_segments(
        CAMERA, np.empty((0, 3)), outlier_count=80, seed=seed + 10
    ).reshape(-1, 2, 2)
    segments = np.vstack([scale_segments(edges, 2), scale_segments(short_outliers, 0.35)])
    assert compute_errors(from_segments(segments, CAMERA.size), CAMERA).max() < 1
