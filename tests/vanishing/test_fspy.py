import io
import json
import struct

import numpy as np
import pytest
from PIL import Image

from visionsub.datasets.pinhole import Pinhole, make_segments
from visionsub.errors import InputError
from visionsub.vanishing import Camera, Perspective, from_segments, fspy_project
from visionsub.vanishing.fspy import build_fspy_state


def parse_project(project):
    magic, version, state_size, image_size = struct.unpack_from("<4sIII", project)
    assert (magic, version, len(project)) == (b"fspy", 1, 16 + state_size + image_size)
    return json.loads(project[16 : 16 + state_size]), project[16 + state_size :]


def import_blender_camera(state):
    """Return the size, K and world-to-camera rotation of the camera that the importer builds."""
    camera = state["cameraParameters"]
    size = np.array([camera["imageWidth"], camera["imageHeight"]])
    focal = size.max() / 2 / np.tan(camera["horizontalFieldOfView"] / 2)
    shift = np.array([camera["principalPoint"]["x"], -camera["principalPoint"]["y"]])
    x, y = (size - 1) / 2 + shift * size.max() / 2
    rotation = np.diag([1, -1, -1]) @ np.array(camera["cameraTransform"]["rows"])[:3, :3].T
    return tuple(size.tolist()), np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]]), rotation


def assert_handles_match_axes(state):
    size, intrinsics, rotation = import_blender_camera(state)
    handles = state["controlPointsStateBase"] | state["controlPointsState2VP"]
    is_quad_mode = state["calibrationSettings2VP"]["quadModeEnabled"]  # one pair serves both points
    for name in ["firstVanishingPoint"] + ["secondVanishingPoint"] * (not is_quad_mode):
        axis = state["calibrationSettingsBase"][f"{name}Axis"]
        direction = rotation[:, "xyz".index(axis[0])] * (1 if "Positive" in axis else -1)
        assert direction[2] > 0
        for handle in handles[name]["lineSegments"]:
            endpoints = [(end["x"] * size[0] - 0.5, end["y"] * size[1] - 0.5, 1) for end in handle]
            normal = intrinsics.T @ np.cross(*endpoints)
            assert abs(normal @ direction) < 1e-5 * np.linalg.norm(normal)


def get_key_structure(value):
    return (
        {key: get_key_structure(item) for key, item in value.items()}
        if isinstance(value, dict)
        else None
    )


@pytest.mark.parametrize("size", [(640, 480), (480, 640)])
def test_axes_project_onto_the_vanishing_points(size):
    camera = Pinhole(size)
    center = camera.intrinsics[:2, 2] + 30
    perspective = from_segments(
        make_segments(camera, np.eye(3), noise_px=0) + 30, size, None, center
    )
    state, image = parse_project(fspy_project(np.zeros(size[::-1]), perspective))
    assert Image.open(io.BytesIO(image)).size == size
    _, intrinsics, rotation = import_blender_camera(state)
    projected, expected = (intrinsics @ rotation).T, camera.project_directions(np.eye(3))
    assert np.allclose(
        projected[:, :2] / projected[:, 2:], expected[:, :2] / expected[:, 2:] + 30, atol=15
    )
    assert state["cameraParameters"]["cameraTransform"]["rows"][2][3] > 0, "above the ground"
    assert_handles_match_axes(state)


@pytest.mark.parametrize("name", ["shifted_landscape", "shifted_portrait"])
def test_state_matches_a_project_saved_by_fspy(data, name):
    expected, _ = parse_project((data / "vanishing" / "fspy" / f"{name}.fspy").read_bytes())
    assert_handles_match_axes(expected)
    size, intrinsics, rotation = import_blender_camera(expected)
    camera = Camera((1, 1), tuple(intrinsics[:2, 2]), intrinsics[0, 0], rotation=rotation)
    actual = build_fspy_state(Perspective(size, *[None] * 6, camera))
    assert get_key_structure(actual) == get_key_structure(expected)
    actual, expected = actual["cameraParameters"], expected["cameraParameters"]
    for key in ("principalPoint", "relativeFocalLength", "verticalFieldOfView"):
        assert actual[key] == pytest.approx(expected[key])
    for axis, point in zip(
        expected["vanishingPointAxes"], expected["vanishingPoints"], strict=True
    ):
        assert actual["vanishingPoints"]["xyz".index(axis[0])] == pytest.approx(point)


def test_frontal_view_requires_a_focal_length():
    camera = Pinhole(yaw_deg=0, pitch_deg=0, roll_deg=0)
    segments = make_segments(camera, np.eye(3), outlier_count=0, noise_px=0)
    with pytest.raises(InputError, match="focal length"):
        build_fspy_state(from_segments(segments, camera.size))
    state = build_fspy_state(from_segments(segments, camera.size, 640))
    assert json.loads(json.dumps(state, allow_nan=False)) == state
