import os

import pytest

from visionsub.media.inputs import VIDEO_SUFFIXES, find_files
from visionsub.media.outputs import OutputWriter


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)


def search_directory(directory, *arguments, **options):
    warnings = []
    paths = find_files(directory, *arguments, on_warning=warnings.append, **options)
    return [str(path.relative_to(directory)) for path in paths], warnings


def test_find_files_sorts_by_name_and_skips_system_files_and_link_cycles(tmp_path):
    expected = ["a/z.PNG", "b.jpg", "c/é 写.Jpeg"]
    for name in [
        *expected,
        ".DS_Store",
        "._b.jpg",
        "Thumbs.db",
        "__MACOSX/b.jpg",
        "#recycle/b.jpg",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/parent").symlink_to(tmp_path)
    paths = list(find_files(tmp_path))
    assert paths == [tmp_path / name for name in expected]


def test_find_files_continues_after_an_unreadable_subdirectory(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    (tmp_path / "z.jpg").touch()
    monkeypatch.setattr(os, "access", lambda path, _: path.name != "locked")  # root ignores modes
    assert [path.name for path in find_files(tmp_path)] == ["locked", "z.jpg"]


def test_outputs_are_skipped_where_they_were_written_and_where_they_were_moved(tmp_path):
    create_files(tmp_path, "a.jpg", "party.faces.jpg")
    writer = OutputWriter(tmp_path / "a")
    writer.write_bytes(".faces.jpg", b"overlay")
    moved = writer.with_name("elsewhere/b").write_bytes(".upright.jpg", b"copy")
    moved.rename(tmp_path / moved.name)
    with writer.open_output(".masks", is_directory=True) as output:
        create_files(output.temporary_path, "0.png")
    names, [warning] = search_directory(tmp_path)
    assert names == ["a.jpg", "party.faces.jpg"]
    assert all(name in warning for name in ("a.faces.jpg", "a.masks", "b.upright.jpg"))


@pytest.mark.parametrize("name", ["out", "visionsub-out"])
def test_output_directory_yields_the_users_images_but_no_unlisted_outputs(tmp_path, name):
    create_files(tmp_path / name, "b.jpg", "a.overlay.jpg", "clip.masks/0.png")
    assert search_directory(tmp_path, exclude=[tmp_path / "out"])[0] == [f"{name}/b.jpg"]


def test_directory_of_outputs_is_read_only_if_it_is_named(tmp_path):
    writer = OutputWriter(tmp_path / "visionsub-out/demo/street")
    sample = writer.write_bytes(".jpg", b"sample")
    writer.write_bytes(".overlay.jpg", b"overlay")
    assert search_directory(tmp_path)[0] == []
    assert search_directory(sample.parent)[0] == ["street.jpg"]
    sample.unlink()
    assert search_directory(sample.parent) == (["street.overlay.jpg"], [])


def test_renamed_directory_of_crops_is_read_beside_other_images(tmp_path):
    create_files(tmp_path, "Bob/1.jpg")
    OutputWriter(tmp_path / "group-000/1").write_bytes(".jpg", b"crop").parent.rename(
        tmp_path / "Ada"
    )
    assert search_directory(tmp_path) == (["Ada/1.jpg", "Bob/1.jpg"], [])


def test_overlay_video_is_no_input_of_a_directory_of_frames(tmp_path):
    create_files(tmp_path, "0.png")
    OutputWriter(tmp_path / "frames").write_bytes(".overlay.mp4", b"video")
    assert search_directory(tmp_path, VIDEO_SUFFIXES)[0] == []


def test_skipped_media_are_reported_once_for_each_reason(tmp_path):
    create_files(tmp_path, "a.jpg", "b.mov", "c.jxl", "notes.txt", *(f"{i}.DNG" for i in range(9)))
    names, (raw, video, unsupported) = search_directory(tmp_path)
    assert names == ["a.jpg"]
    assert "2.DNG and 6 more: camera raw" in raw
    assert "b.mov" in video
    assert "c.jxl" in unsupported
