import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

from visionsub.faces import FaceIndex, Gallery
from visionsub.faces.index_store import get_index_directory
from visionsub_apps.cli.faces import cluster
from visionsub_apps.cli.options import WorkerArguments

PAGE = Path(__file__).parents[3] / "docs" / "album.md"
HEAD = astronaut()[20:220, 150:300]


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(3):
        Image.fromarray(HEAD[3 * index :]).save(tmp_path / "photos" / f"{index}.jpg")
    Image.new("RGB", (99, 99)).save(tmp_path / "photos" / "empty.jpg")
    Image.fromarray(np.hstack([HEAD[:, ::-1], HEAD])).save(tmp_path / "party.jpg")
    return tmp_path / "photos"


def test_walk_through_runs(cli, photos, tmp_path):
    outputs = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text("utf-8"), re.S)).splitlines():
        program, *arguments = shlex.split(line)
        if program == "mv":
            (tmp_path / arguments[0]).rename(tmp_path / arguments[1])
            continue
        run = cli(*arguments)
        assert run.code == 0, run.err
        outputs.setdefault(arguments[1], run.out)
    assert outputs["import"] == "Ada: added 3 of 3 photos\n"
    assert outputs["list"].splitlines()[3:] == ["4: party.jpg"]
    assert outputs["identify"].splitlines() == [f"photos/{index}.jpg" for index in range(3)]
    assert [b">Ada<" in path.read_bytes() for path in photos.glob("*.xmp")] == [True] * 3
    assert [item["id"] for item in cli("faces", "list", "Ada", "--json").records] == [2, 3, 4]
    assert len(cli("faces", "cluster", ".", "--json", "--save", "none").records) == 5


def test_unrenamed_groups_do_not_become_people(cli, photos):
    cli("faces", "cluster", "photos", "--save", "sheets,crops")
    run = cli("faces", "import", "visionsub-out")
    assert (run.code, run.out) == (1, "")
    assert "not renamed" in run.err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("identify", "photos", "--name", "Grace"), "'Grace'"),
        (("forget", "Ada", "--photo", 77), "77"),
        (("enroll", "Ada", "party.jpg", "--face", 3), "no face 3"),
    ],
)
def test_errors_name_the_value(cli, photos, tmp_path, arguments, expected):
    Gallery(tmp_path / "gallery.sqlite").enroll("Ada", photos / "0.jpg")
    run = cli("faces", *arguments, "--gallery", "gallery.sqlite")
    assert run.code != 0
    assert expected in run.err


def test_cluster_resumes_and_then_deletes_its_checkpoint(photos, monkeypatch, capsys):
    analyzed_names, analyze_photo = [], FaceIndex.analyze_photo

    def interrupt_third_call(index, path):
        analyzed_names.append(path.stem)
        if len(analyzed_names) == 3:
            raise KeyboardInterrupt
        return analyze_photo(index, path)

    monkeypatch.setattr(FaceIndex, "analyze_photo", interrupt_third_call)
    options = {"save": "none", "workers": WorkerArguments(jobs=1)}
    with pytest.raises(KeyboardInterrupt):
        cluster.cluster_faces([photos], **options)
    assert cluster.cluster_faces([photos], resume=True, **options) == 0
    assert analyzed_names == ["0", "1", "2", "2", "empty"]
    assert "3 faces in 4 photos" in capsys.readouterr().out
    assert list(get_index_directory().glob("cluster-*")) == []
