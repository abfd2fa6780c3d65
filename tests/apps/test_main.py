import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image
from skimage.data import astronaut

from visionsub_apps.cli import console
from visionsub_apps.cli.batches import print_records
from visionsub_apps.cli.main import expand_wildcards


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_unwritable_stdout_gives_a_one_line_error():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "visionsub_apps", "--help"]
        process = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1


def test_overlong_file_name_gives_a_one_line_error(cli):
    run = cli("motion", "segment", "x" * 300 + ".mp4")
    assert run.code == 1
    assert run.err.count("\n") == 1


def test_directory_without_inputs_fails(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    run = cli("vanishing", "detect", "empty")
    assert run.code == 1
    assert "holds no files" in run.err


def test_version_matches_the_package_metadata(cli):
    assert cli("--version").out.strip() == version("visionsub")


@pytest.mark.parametrize(
    ("command", "forbidden_modules"),
    [
        ("--help", {"numpy", "cv2"}),
        ("serve --help", {"numpy", "cv2"}),
        ("faces watch --help", {"numpy", "cv2"}),
        ("motion segment --help", {"numpy", "cv2"}),
        ("faces identify a.png", {"scipy", "sklearn", "numba"}),
        ("vanishing detect a.png", {"scipy", "sklearn", "numba"}),
    ],
)
def test_short_commands_do_not_import_slow_modules(cli, tmp_path, command, forbidden_modules):
    Image.new("L", (80, 60)).save(tmp_path / "a.png")
    run = cli(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported_modules = {line.split("|")[-1].strip() for line in run.err.splitlines()}
    assert run.code == 0
    assert "cyclopts" in imported_modules
    assert not imported_modules & (forbidden_modules | {"fastapi", "uvicorn", "huggingface_hub"})


def test_one_photo_loads_no_network(tmp_path):
    Image.fromarray(astronaut()).save(tmp_path / "a.png")
    program = (
        "import cv2; del cv2.FaceDetectorYN, cv2.FaceRecognizerSF, cv2.dnn;"
        "from visionsub_apps.cli.main import main; raise SystemExit(main())"
    )
    arguments = ["faces", "detect", "a.png"]
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, check=True)


@pytest.mark.parametrize("command", ["faces detect", "motion segment", "vanishing detect"])
def test_missing_system_libraries_are_named(cli, tmp_path, command):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    run = cli(*command.split(), "a", env={"PYTHONPATH": str(tmp_path)})
    assert run.code == 3
    assert "libgl1" in run.err


def test_batch_runs_with_stderr_closed(cli, tmp_path):
    Image.new("L", (80, 60)).save(tmp_path / "b.png")
    run = cli("faces", "detect", "a.png", "b.png", "--json", preexec_fn=lambda: os.close(2))
    assert [record["status"] for record in run.records] == ["error", "ok"]


def test_control_characters_are_escaped(capsys):
    console.print_text("é\n\x1b[2J\u202e")
    console.print_warning("a\nb")
    assert tuple(capsys.readouterr()) == ("é\\n\\x1b[2J\\u202e\n", "visionsub: a\\nb\n")


def test_wildcards_are_expanded_for_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("[1] b.jpg", "[1] a.jpg"):
        (tmp_path / name).touch()
    assert expand_wildcards(["[1]*.jpg", "*.png", "-o"]) == [
        "[1] a.jpg",
        "[1] b.jpg",
        "*.png",
        "-o",
    ]


def test_summary_keeps_its_lines_but_a_file_name_cannot_add_one(capsys):
    record = {"source": "a\nb", "status": "ok", "files": {}}
    print_records([record], lambda _: "1 event\ndetails", json=False)
    assert capsys.readouterr().out.splitlines() == ["a\\nb: 1 event", "details"]
