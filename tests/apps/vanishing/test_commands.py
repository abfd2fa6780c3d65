import json
import re
from unittest.mock import MagicMock

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from visionsub.datasets.pinhole import Pinhole
from visionsub.datasets.street_corner import render_street_corner
from visionsub.media.outputs import OutputWriter
from visionsub.vanishing import detect, upright
from visionsub_apps.cli.demo.vanishing import run_demo
from visionsub_apps.gui import viewer
from visionsub_apps.tasks.protocol import Progress
from visionsub_apps.tasks.vanishing.detect import DetectionOptions, detect_perspective
from visionsub_apps.tasks.vanishing.upright import RectificationOptions, rectify_image

CAMERA = Pinhole()
ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GPS_MARKER = "Latitude of my home"


@pytest.fixture(scope="module")
def street_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "street.jpg"
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = GPS_MARKER
    Image.fromarray(render_street_corner(CAMERA)).save(path, exif=exif, icc_profile=ICC_PROFILE)
    assert GPS_MARKER.encode() in path.read_bytes()
    return path


@pytest.fixture
def blank_path(tmp_path):
    Image.new("L", (200, 100), 90).save(tmp_path / "blank.png")
    return "blank.png"


def test_detect_reports_the_camera_and_strips_gps_metadata(cli, tmp_path, street_path):
    run = cli("vanishing", "detect", street_path, "--json", "--save", "overlay,fspy")
    (record,) = run.records
    assert run.code == 0
    assert record["camera"]["focal_px"] == pytest.approx(CAMERA.focal_px, rel=0.01)
    assert np.allclose(record["camera"]["rotation"], CAMERA.rotation, atol=0.005)
    best = record["vanishing_points"][0]
    assert best["pixel"] == pytest.approx(
        np.divide(best["homogeneous"][:2], best["homogeneous"][2])
    )
    assert best["segments"] == len(best["endpoints"]) > 50
    assert Image.open(tmp_path / record["files"]["overlay"]).size == CAMERA.size
    for kind in ("overlay", "fspy"):
        assert GPS_MARKER.encode() not in (tmp_path / record["files"][kind]).read_bytes()


def test_image_without_points_succeeds(cli, blank_path):
    run = cli("vanishing", "detect", blank_path, "--json")
    (record,) = run.records
    assert (run.code, record["vanishing_points"], record["horizon"]) == (0, [], None)
    assert set(record["camera"].values()) == {None}


def test_the_summary_names_a_given_focal_length(cli, tmp_path, street_path):
    options = "--focal", "23mm", "--principal-point", "480,360", "--save", "none"
    assert "23 mm, given" in cli("vanishing", "detect", street_path, *options).out
    assert not (tmp_path / "visionsub-out").exists()


def test_upright_continues_after_a_failed_input(cli, tmp_path, street_path, blank_path):
    run = cli("vanishing", "upright", blank_path, street_path, "--json")
    failure, success = run.records
    assert (run.code, failure["status"], failure["files"]) == (1, "error", {})
    output_path = tmp_path / success["files"]["upright"]
    assert Image.open(output_path).info["icc_profile"] == ICC_PROFILE
    assert GPS_MARKER.encode() not in output_path.read_bytes()
    perspective = detect(output_path)
    x, y, w = perspective.points[perspective.roles.index("vertical")]
    assert np.abs(x - w * np.array([0, success["size"][0]])).max() < np.radians(0.2) * abs(y)


@pytest.mark.parametrize(
    ("options", "code"), [(["--focal", "26"], 2), (["--principal-point", "3"], 2), (["--show"], 3)]
)
def test_invalid_options_give_a_one_line_error(cli, blank_path, options, code):
    run = cli("vanishing", "detect", blank_path, *options)
    assert (run.code, len(run.err.splitlines())) == (code, 1)


def test_demo_recovers_the_rendering_camera_and_replaces_its_own_outputs(tmp_path):
    run_demo(tmp_path)
    assert re.search(r"roll 3.0° ± 0.\d°, pitch 14.0° ± 0.\d°", run_demo(tmp_path).summary)
    expected_names = {"street.jpg", "street.overlay.jpg", "street.fspy", "street.upright.jpg"}
    assert {path.name for path in tmp_path.iterdir()} == expected_names


@pytest.mark.parametrize(
    ("task", "options_type", "compute_result"),
    [
        (detect_perspective, DetectionOptions, detect),
        (rectify_image, RectificationOptions, upright),
    ],
)
@pytest.mark.parametrize("preview", [False, True])
def test_task_fields_equal_to_dict_and_previews_are_optional(
    tmp_path, street_path, task, options_type, compute_result, preview
):
    updates = []
    result = task(
        options_type(preview=preview), street_path, OutputWriter(tmp_path / "a"), updates.append
    )
    assert json.loads(json.dumps(result.to_dict())) == compute_result(street_path).to_dict()
    assert [update.preview is not None for update in updates] == [preview]


def test_failed_fspy_export_keeps_the_partial_result(cli, tmp_path, blank_path):
    run = cli("vanishing", "detect", blank_path, "--json", "--save", "overlay,fspy")
    (record,) = run.records
    assert (run.code, record["status"], record["vanishing_points"]) == (1, "error", [])
    assert record["files"].keys() == {"overlay"}


def test_quit_key_hides_the_remaining_previews(monkeypatch):
    window_type = MagicMock()
    show_until_key = window_type.return_value.__enter__.return_value.show_until_key
    show_until_key.side_effect = " q "
    monkeypatch.setattr(viewer, "DisplayWindow", window_type)
    monkeypatch.setattr(viewer, "require_display", lambda: None)
    with viewer.PreviewViewer() as preview_viewer:
        for _ in range(3):
            preview_viewer.show_preview(Progress(1, 1, np.zeros((2, 2), np.uint8)))
    assert show_until_key.call_count == 2
