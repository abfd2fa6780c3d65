import subprocess
import sys

import numpy as np
import pytest

from visionsub.datasets.face_scenes import render_face_scene
from visionsub.faces import Eigenfaces, Gallery, Person
from visionsub.faces.drawing import NAMED_COLOR
from visionsub.media.image_ops import resize_image
from visionsub.media.photo import read_photo, write_image
from visionsub_apps.cli.demo.faces import run_demo


def write_portrait(path, person, seed=0):
    write_image(path, render_face_scene((person, 160, 120, 100), size=(320, 240), seed=seed))


@pytest.fixture
def people(tmp_path):
    for person, name in enumerate(["Ada L.", "李 Zoë"]):
        for seed in range(2):
            write_portrait(tmp_path / "people" / name / f"{seed}.JPG", person, seed)
    return tmp_path / "people"


def test_overlay_of_a_large_image_is_downscaled_with_its_box(cli, tmp_path):
    scene = render_face_scene((0, 500, 60, 60), size=(640, 120))
    write_image(tmp_path / "huge.jpg", resize_image(scene, (8192, 1536)))
    [record] = cli("faces", "detect", "huge.jpg", "--json", "--save", "overlay").records
    [face], overlay = record["faces"], read_photo(tmp_path / record["files"]["overlay"])
    left, top, _, height = (round(value / 2) for value in face["box"])
    assert overlay.size == (4096, 768)
    np.testing.assert_allclose(overlay.pixels[top + height // 2, left], NAMED_COLOR, atol=30)


def test_import_identify_rename_and_forget(cli, people, tmp_path):
    write_image(people / "Ada L." / "wall.png", render_face_scene())
    write_portrait(people / "cover.jpg", 2)
    (people / "Ada L." / "._0.JPG").write_text("a resource fork")
    imported = cli("faces", "import", "people", "--jobs", "2")
    assert imported.code == 0
    assert imported.out == "Ada L.: added 2 of 3 photos\n李 Zoë: added 2 of 2 photos\n"
    assert "wall.png: no face" in imported.err
    assert "cover.jpg" in imported.err

    write_image(
        tmp_path / "party.png", render_face_scene(*((n, 90 + 150 * n, 180, 100) for n in range(3)))
    )
    found = cli("faces", "identify", "party.png", "gone.png", "--json", "--save", "overlay")
    party, missing = found.records
    faces = sorted(party["faces"], key=lambda face: face["box"])
    assert [face["name"] for face in faces] == ["Ada L.", "李 Zoë", None]
    assert faces[2]["nearest"] is not None
    assert faces[2]["score"] < faces[0]["score"]
    assert read_photo(tmp_path / party["files"]["overlay"]).size == (480, 360)
    assert (found.code, missing["status"]) == (1, "error")

    assert cli("faces", "rename", "Ada L.", "[b]Ada").code == 0
    assert cli("faces", "forget", "李 Zoë", input="").code == 2
    assert "Kept" in cli("faces", "forget", "李 Zoë", input="n\n").out
    assert cli("faces", "forget", "李 Zoë", "--yes").code == 0
    assert cli("faces", "list", "--json").records == [{"name": "[b]Ada", "photos": 2}]


def test_enroll_reports_each_photo(cli, people, tmp_path):
    (tmp_path / "bad.jpg").touch()
    photos = ["people/Ada L.", "people/Ada L./0.JPG", "bad.jpg"]
    run = cli("faces", "enroll", "Ada", *photos, "--gallery", "g", "--json")
    assert [record["added"] for record in run.records] == [True, True, False, False]
    assert [record["status"] for record in run.records] == ["ok", "ok", "ok", "error"]
    assert "enrolled already" in run.err
    assert run.code == 1
    assert Gallery(tmp_path / "g").list_people() == [Person("Ada", 2)]


def test_import_names_people_by_file_in_a_flat_directory(cli, tmp_path):
    write_portrait(tmp_path / "flat/Ada.png", 0)
    write_portrait(tmp_path / "flat/IMG_0042.png", 1)
    write_image(tmp_path / "flat/Nobody.png", render_face_scene())
    run = cli("faces", "import", "flat", "--gallery", "g")
    assert (run.code, Gallery(tmp_path / "g").list_people()) == (1, [Person("Ada", 1)])
    assert "IMG_0042" in run.err
    assert "nothing was added for Nobody" in run.err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["list", "--gallery", "notes.txt"], 3, "not a visionsub gallery"),
        (["identify", "people", "--gallery", "typo"], 3, "no gallery typo"),
        (["identify", "people", "--stranger-rate", "5"], 2, "stranger-rate"),
        (["enroll", "Ada", "people", "--camera", "1"], 2, "not both"),
        (["enroll", "ada.jpg"], 2, "name first"),
        (["forget", "Nobody", "--yes"], 1, "nobody called"),
        (["import", "missing"], 1, "does not exist"),
    ],
)
def test_errors_print_one_line(cli, tmp_path, arguments, code, message):
    (tmp_path / "notes.txt").write_text("mine")
    write_portrait(tmp_path / "ada.jpg", 0)
    run = cli("faces", *arguments)
    assert (run.code, run.err.count("\n")) == (code, 1)
    assert message in run.err
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_detect_reports_boxes_or_an_empty_list(cli, tmp_path):
    write_portrait(tmp_path / "a.png", 0)
    write_image(tmp_path / "b.png", render_face_scene())
    run = cli("faces", "detect", "a.png", "b.png", "--json")
    [face], no_faces = (record["faces"] for record in run.records)
    x, y, width, height = face["box"]
    np.testing.assert_allclose([x + width / 2, y + height / 2], [160, 120], atol=12)
    assert (run.code, no_faces) == (0, [])


def test_eigenfaces_writes_sheet_and_face_space(cli, people, tmp_path):
    [record] = cli("faces", "eigenfaces", "people", "--json").records
    assert record["pictures"] == 4
    assert min(read_photo(tmp_path / record["files"]["sheet"]).size) > 300
    space = Eigenfaces.load(tmp_path / record["files"]["face_space"])
    assert space.eigenfaces_.shape == (3, 96, 80)


def test_identify_imports_no_slow_library(people, tmp_path):
    Gallery(tmp_path / "g").enroll("Ada", people / "Ada L./0.JPG")
    script = (
        "import sys; from visionsub_apps.cli.main import main; main();"
        "import visionsub_apps.gui.face_view, visionsub_apps.tasks.faces.watch;"
        "assert not {'scipy', 'sklearn', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    arguments = ["faces", "identify", people / "Ada L./1.JPG", "--gallery", tmp_path / "g"]
    out = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert out.endswith(": Ada\n")


def test_demo_identifies_all_three_faces(tmp_path):
    assert "named her in 3 of" in run_demo(tmp_path).summary


def test_forget_discards_checkpoints(cli, people, tmp_path):
    def read_checkpoints():
        return "".join(path.read_text() for path in tmp_path.glob("cache/**/*.jsonl"))

    cli("faces", "import", people)
    (tmp_path / "visionsub-out").mkdir()
    (tmp_path / "visionsub-out" / "李 Zoë").touch()  # her overlays cannot be written
    assert cli("faces", "identify", people, "--save", "overlay").code == 1
    assert "Ada L." in read_checkpoints()
    cli("faces", "forget", "Ada L.", "--yes")
    assert read_checkpoints() == ""
