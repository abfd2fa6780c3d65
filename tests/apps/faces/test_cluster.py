import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut


@pytest.fixture
def crops(tmp_path):
    """Three identities, each a random pattern with noise: 6, 4 and 1 images."""
    rng = np.random.default_rng(0)
    (tmp_path / "crops").mkdir()
    for person, count in {"a": 6, "b": 4, "é 人": 1}.items():
        pattern = rng.integers(40, 216, (12, 10)).repeat(8, axis=0).repeat(8, axis=1)
        for index in range(count):
            pixels = (pattern + rng.integers(-9, 10, pattern.shape)).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / "crops" / f"{person}{index}.png")
    return tmp_path / "crops"


def list_sheet_names(tmp_path):
    return sorted(path.name for path in (tmp_path / "visionsub-out").iterdir())


def test_each_face_has_a_group_and_each_group_a_sheet(cli, crops, tmp_path):
    (crops / "broken.jpg").write_text("not an image")
    run = cli("faces", "cluster", "crops", "--cropped", "--people", 3, "--json")
    ok_records = [record for record in run.records if record["status"] == "ok"]
    assert (run.code, len(run.records), len(ok_records)) == (1, 12, 11)
    assert [record["faces"][0]["group"] for record in ok_records] == [0] * 6 + [1] * 4 + [2]
    assert ok_records[0]["files"] == {"group-0": "visionsub-out/group-000.sheet.jpg"}
    assert list_sheet_names(tmp_path) == [
        f"group-{name}.sheet.jpg" for name in ("000", "001", "singles")
    ]


def test_second_run_removes_only_its_own_stale_sheets(cli, crops, tmp_path):
    cli("faces", "cluster", "crops", "--cropped", "--people", 3)
    (tmp_path / "visionsub-out" / "group-007.sheet.jpg").write_text("the user's own file")
    run = cli("faces", "cluster", "crops", "--cropped", "--people", 1)
    assert "11 faces in 11 photos: 1 group" in run.out
    assert list_sheet_names(tmp_path) == ["group-000.sheet.jpg", "group-007.sheet.jpg"]


def test_image_without_a_face_has_an_empty_record(cli, tmp_path):
    Image.fromarray(astronaut()).save(tmp_path / "a.png")
    Image.fromarray(astronaut()[:, ::-1]).save(tmp_path / "b.jpg")
    Image.new("L", (200, 200)).save(tmp_path / "c.png")
    run = cli("faces", "cluster", ".", "--json", "--save", "none", "--min-size", 60)
    assert [[face["group"] for face in item["faces"]] for item in run.records] == [[0], [0], []]
    assert run.code == 0
    assert not (tmp_path / "visionsub-out").exists()


def test_unwritable_directory_is_reported_before_processing(cli, crops, tmp_path):
    (tmp_path / "taken").touch()
    run = cli("faces", "cluster", "crops", "-o", "taken")
    assert (run.code, run.out) == (1, "")
    assert "cannot write" in run.err
