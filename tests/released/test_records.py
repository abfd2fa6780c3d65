"""The JSON keys, file names and demo results of release 0.1.0."""

from pathlib import Path

import pytest

BATCH_KEYS = {"source", "status", "files"}
FACE_KEYS = {"box", "landmarks"}
IDENTITY_KEYS = FACE_KEYS | {"name", "nearest", "score"}


@pytest.fixture
def run_json(cli, demo_directory):
    def run(command, source, *options):
        result = cli(*command.split(), demo_directory / source, *options, "--json")
        assert result.code == 0, result.err
        return result.records[-1]

    return run


def get_file_names(record):
    return {kind: Path(path).name for kind, path in record["files"].items()}


def test_face_recognition_records(cli, run_json):
    enrollment = run_json("faces enroll Eileen", "faces/portrait.jpg")
    assert enrollment.keys() >= BATCH_KEYS | {"name", "added", "skipped"}
    [person] = cli("faces", "list", "--json").records
    assert (person["name"], person["photos"]) == ("Eileen", 1)

    record = run_json("faces identify", "faces/wall.jpg", "--save", "overlay")
    assert get_file_names(record) == {"overlay": "wall.faces.jpg"}
    assert all(face.keys() >= IDENTITY_KEYS for face in record["faces"])
    assert [face["name"] for face in record["faces"]] == ["Eileen"] * 3

    frame = run_json("faces watch", "faces/clip.mp4", "--no-window")
    assert (frame["frame"], frame["time"]) == (24, 0.96)
    [face] = frame["faces"]
    assert face.keys() >= IDENTITY_KEYS
    assert (face["name"], face["track"]) == ("Eileen", 0)


def test_face_detection_and_clustering_records(run_json):
    faces = run_json("faces detect", "faces/wall.jpg")["faces"]
    assert all(face.keys() >= FACE_KEYS for face in faces)
    expected_boxes = [[107, 72, 111, 111], [424, 74, 108, 108], [441, 327, 73, 73]]
    assert sorted(face["box"] for face in faces) == [
        pytest.approx(box, abs=8) for box in expected_boxes
    ]
    record = run_json("faces cluster", "faces/wall.jpg")
    assert get_file_names(record) == {"group-0": "group-000.sheet.jpg"}
    assert [face["group"] for face in record["faces"]] == [0, 0, 0]


def test_eigenfaces_record(run_json):
    record = run_json("faces eigenfaces", "faces")
    assert record.keys() >= BATCH_KEYS | {"pictures", "explained_variance_ratio"}
    expected_names = {"sheet": "faces.eigenfaces.png", "face_space": "faces.eigenfaces.npz"}
    assert get_file_names(record) == expected_names


def test_motion_record(run_json):
    record = run_json("motion segment", "motion/road.mp4", "--save", "overlay,tracks,masks")
    assert get_file_names(record) == {
        "overlay": "road.overlay.mp4",
        "tracks": "road.tracks.csv",
        "masks": "road.masks",
    }
    assert (record["frames"], record["cuts"]) == (40, [])
    assert [motion["id"] for motion in record["motions"]] == [0, 1, 2, 3]
    keys = {"id", "tracks", "start", "end", "frames", "boxes", "dimension", "residual"}
    assert all(motion.keys() >= keys for motion in record["motions"])


def test_vanishing_records(run_json):
    record = run_json("vanishing detect", "vanishing/street.jpg", "--save", "overlay,fspy")
    assert get_file_names(record) == {"overlay": "street.overlay.jpg", "fspy": "street.fspy"}
    assert record["size"] == [960, 720]
    assert record["horizon"] == pytest.approx([0.05, -1, 494], rel=0.02, abs=0.01)
    point_keys = {"homogeneous", "pixel", "role", "sigma_deg", "segments", "endpoints"}
    assert all(point.keys() >= point_keys for point in record["vanishing_points"])
    camera = record["camera"]
    assert camera.keys() >= {"principal_point", "focal_source", "focal_sigma_px", "rotation"}
    assert camera["focal_px"] == pytest.approx(640, rel=0.02)
    assert (camera["roll_deg"], camera["pitch_deg"]) == pytest.approx((3, 14), abs=0.2)

    record = run_json("vanishing upright", "vanishing/street.jpg")
    assert record.keys() >= BATCH_KEYS | {"size", "turn_deg", "homography"}
    assert get_file_names(record) == {"upright": "street.upright.jpg"}


def test_explore_record(run_json):
    record = run_json("explore", "motion/road.mp4")
    assert record.keys() >= BATCH_KEYS | {"samples", "features", "neighbours", "graph_parts"}
    assert record["residual_variance"].keys() == {"pca", "lle", "isomap"}
    expected_names = {"figure": "road.explore.png", "coordinates": "road.explore.npz"}
    assert get_file_names(record) == expected_names
