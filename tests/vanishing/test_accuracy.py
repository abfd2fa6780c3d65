import numpy as np
import pytest

from benchmarks import vanishing as benchmark
from benchmarks.vanishing_camera import evaluate_cameras
from visionsub.datasets.vanishing_sets import read_panorama_views, read_views
from visionsub.vanishing import detect, upright


@pytest.fixture
def dataset_directory(data):
    return data / "vanishing"


def test_yud_accuracy_with_known_intrinsics(dataset_directory):
    metrics = dict(benchmark.evaluate_calibrated(read_views(dataset_directory / "yud")))
    assert metrics["AUC@5"] > 82.5
    assert metrics["Horizon AUC"] > 95
    assert metrics["YUD+ AUC@10, test split"] > 80


def test_yud_accuracy_with_unknown_intrinsics(dataset_directory):
    metrics = dict(benchmark.evaluate_uncalibrated(read_views(dataset_directory / "yud")))
    assert metrics["AUC@5"] > 80.5
    assert metrics["Median focal error where stated, %"] < 2.6
    assert metrics["Within twice the stated σ, %"] > 85
    assert metrics["Photos given no point"] == 0


def test_ecd_horizon_accuracy(dataset_directory):
    metrics = dict(benchmark.evaluate_ecd(read_views(dataset_directory / "ecd")))
    assert metrics["Horizon AUC"] > 89
    assert metrics["Median tilt after `upright`, degrees"] < 0.5
    assert metrics["Photos given no point"] == 0


@pytest.mark.parametrize("name", ["pano_handheld", "pano_barrel"])
def test_panorama_views_get_an_accurate_and_honest_camera(dataset_directory, name):
    metrics = evaluate_cameras(read_panorama_views(dataset_directory / name)[::2])
    assert metrics["Pitch AUC@5"] > 76
    assert min(metrics["Pitch within 2σ, %"], metrics["Focal length within 2σ, %"]) > 80
    assert metrics["Median pitch σ, degrees"] < 1


def test_a_curved_facade_is_not_taken_for_barrel_distortion(dataset_directory):
    assert detect(dataset_directory / "pano_tilted" / "schadowplatz_1.jpg").camera.distortion == 0


def test_slanted_ribs_are_not_taken_for_verticals(dataset_directory):
    camera = detect(dataset_directory / "pano_handheld" / "adams_place_bridge_2.jpg").camera
    assert camera.roll_deg == pytest.approx(-4.3, abs=1)


def test_nyu_vp_accuracy(dataset_directory):
    assert (
        dict(benchmark.evaluate_nyu(read_views(dataset_directory / "nyu_vp")))["AUC@10, test split"]
        > 72
    )


def test_natural_scenes_have_no_vanishing_points(dataset_directory):
    assert [
        path.name for path in (dataset_directory / "no_vp").iterdir() if len(detect(path).points)
    ] == []


def test_focal_source_of_real_photos(dataset_directory):
    scenes = dataset_directory / "scenes"
    assert detect(scenes / "corridor_one_point.jpg").camera.focal_px is None
    assert detect(scenes / "alley_103mm.jpg").camera.focal_source == "exif"
    assert detect(scenes / "skyline_fisheye.jpg").camera.focal_source == "lines"
    phone = detect(scenes / "building_iphone6s.jpg", "estimate").camera
    assert phone.focal_px == pytest.approx(3378, rel=0.04)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_landscape_has_no_vanishing_points_in_any_exif_orientation(data, orientation):
    perspective = detect(data / "formats" / f"Landscape_{orientation}.jpg")
    assert not len(perspective.points)
    assert perspective.camera is None


def test_wall_mode_crop_retains_the_wall(dataset_directory):
    perspective = detect(shed := dataset_directory / "scenes" / "shed.jpg")
    rectified = upright(shed, "wall", perspective=perspective)
    segments = perspective.segments_of(0)
    endpoints = segments[np.abs(segments[:, 0] - segments[:, 2]) > 100].reshape(-1, 2)
    mapped = rectified.warp.map_points(endpoints)
    is_retained = ((mapped >= 0) & (mapped <= rectified.pixels.shape[1::-1])).all(axis=1)
    assert is_retained.mean() > 0.95
    # The other inliers are on a footpath beside the shed.
    x, y = endpoints.T
    is_siding = (x < 490) & (y < 525 + 0.23 * x)
    assert is_siding.sum() > 60
    assert is_retained[is_siding].all()
