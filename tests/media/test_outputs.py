import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from visionsub.errors import OutputError
from visionsub.media import output_ledger
from visionsub.media.outputs import OutputWriter, normalize_path, write_atomically
from visionsub.media.temporary_paths import make_temporary_path


@pytest.fixture
def writer(tmp_path):
    return OutputWriter(tmp_path / "a", (tmp_path / "input.jpg",))


def write_directory(writer, name):
    with writer.open_output(".masks", is_directory=True) as output:
        (output.temporary_path / name).touch()
    return output.path


def test_rerun_replaces_its_own_output_and_keeps_the_permissions(writer):
    path = writer.write_bytes(".txt", b"old")
    path.chmod(0o640)
    assert writer.write_bytes(".txt", b"new") == path
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o640)


def test_foreign_file_is_not_replaced(writer, tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    assert [writer.write_bytes(".txt", b"").name for _ in range(2)] == ["a~2.txt"] * 2
    assert (tmp_path / "a.txt").read_text() == "mine"


def test_modified_output_is_not_replaced(writer):
    writer.write_bytes(".txt", b"old").write_text("edited")
    assert writer.write_bytes(".txt", b"new").name == "a~2.txt"


def test_output_of_another_input_is_not_replaced(writer, tmp_path):
    writer.write_bytes(".txt", b"")
    assert OutputWriter(writer.stem, (tmp_path / "b",)).write_bytes(".txt", b"").name == "a~2.txt"


@pytest.mark.parametrize(("source", "name"), [("1.jpg", "1.jpg"), ("frames", "frames/1.jpg")])
@pytest.mark.parametrize("size", [10, 2**22])
def test_output_of_other_content_at_the_same_path_is_not_replaced(tmp_path, source, name, size):
    (tmp_path / "frames").mkdir()
    writer, stems = OutputWriter(tmp_path / "a", (tmp_path / source,)), []
    for content in (b"x", b"y", b"x"):
        (tmp_path / name).write_bytes(bytes(size) + content * size)
        stems.append(writer.write_bytes(".txt", content).stem)
    assert stems == ["a", "a~2", "a"]


def test_output_that_is_an_input_of_the_run_is_not_replaced(writer):
    run_inputs = frozenset({normalize_path(write_directory(writer, "0.png") / "0.png")})
    rerun = OutputWriter(writer.stem, writer.sources, run_inputs)
    assert write_directory(rerun, "1.png").name == "a~2.masks"


def test_directory_is_replaced_only_while_it_holds_no_foreign_file(writer):
    write_directory(writer, "old")
    path = write_directory(writer, "new")
    assert [entry.name for entry in path.iterdir()] == ["new"]
    (path / "notes.txt").touch()
    assert write_directory(writer, "newer").name == "a~2.masks"


def test_partial_output_does_not_replace_a_complete_one(writer):
    path = writer.write_bytes(".txt", b"complete")
    with writer.open_output(".txt") as output:
        output.is_partial = True
    assert (path.read_bytes(), output.path.name) == (b"complete", "a~2.txt")


def test_stale_outputs_of_the_same_sources_are_removed(writer, tmp_path):
    current, _ = (writer.with_name(name).write_bytes(".txt", b"") for name in ("g0", "g1"))
    (tmp_path / "g2.txt").touch()
    writer.remove_stale_outputs("g*.txt", keep=[current])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g0.txt", "g2.txt"]


def test_private_output_is_private_while_it_is_written(writer):
    with writer.open_output(".txt", private=True) as output:
        assert output.temporary_path.stat().st_mode & 0o077 == 0


def test_nothing_is_replaced_without_a_ledger(writer, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", f"{os.devnull}/state")
    assert [writer.write_bytes(".txt", b"").name for _ in range(2)] == ["a.txt", "a~2.txt"]


def test_interrupted_atomic_write_keeps_the_old_file_and_no_temporary_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [(entry, entry.read_text()) for entry in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize("target", ["file/a.txt", "pipe"])
def test_unwritable_path_raises_output_error(tmp_path, target):
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OutputError, match="cannot write"), write_atomically(tmp_path / target):
        pass


def test_outputs_are_compared_by_content_and_not_by_time(writer):
    path = writer.write_bytes(".txt", b"old")
    os.utime(path, (0, 0))
    assert writer.write_bytes(".txt", b"new") == path
    status = path.stat()
    path.write_bytes(b"NEW")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert writer.write_bytes(".txt", b"new").name == "a~2.txt"


@pytest.mark.parametrize("has_ledger", [True, False])
def test_concurrent_writers_keep_every_output(tmp_path, monkeypatch, has_ledger):
    if not has_ledger:
        monkeypatch.setenv("XDG_STATE_HOME", f"{os.devnull}/state")

    def write_output(name):
        return OutputWriter(tmp_path / "a", (tmp_path / name,)).write_bytes(".txt", name.encode())

    names = [str(index) for index in range(16)]
    with ThreadPoolExecutor(4) as executor:
        paths = list(executor.map(write_output, names))
    assert [path.read_text() for path in paths] == names


def test_failed_flush_keeps_the_old_output(writer, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    path = writer.write_bytes(".txt", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OutputError, match="No space"):
        writer.write_bytes(".txt", b"new")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_one_complete_directory_is_visible_throughout_its_replacement(
    writer, tmp_path, monkeypatch
):
    write_directory(writer, "0.png")
    rename, visible_counts = Path.rename, []

    def rename_and_count(source, target):
        result = rename(source, target)
        visible_counts.append(len(list(tmp_path.glob("a*/0.png"))))
        return result

    monkeypatch.setattr(Path, "rename", rename_and_count)
    write_directory(writer, "0.png")
    assert min(visible_counts) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.masks"]


def test_temporary_paths_of_dead_processes_only_are_removed(writer, tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        pass
    live = make_temporary_path(tmp_path / "a.txt")
    dead = live.with_name(live.name.replace(f"-{os.getpid()}-", f"-{process.pid}-"))
    remote, old = (tmp_path / f".visionsub-0000000{i}-{process.pid}-00000000.part" for i in "01")
    for path in (live, dead, remote, old):
        path.touch()
    os.utime(old, (0, 0))
    writer.write_bytes(".txt", b"")
    assert set(tmp_path.glob(".*")) == {live, remote}


def test_corrupt_ledger_is_recreated(writer, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / "visionsub").mkdir()
    (tmp_path / "visionsub/ledger.sqlite").write_bytes(b"corrupt" * 100)
    assert [writer.write_bytes(".txt", b"").name for _ in range(2)] == ["a.txt"] * 2


def test_ledger_drops_its_oldest_entries(writer, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(output_ledger, "MAX_ENTRY_COUNT", 2)
    names = [writer.with_name(name).write_bytes(".txt", b"").stem for name in "abcca"]
    assert names == ["a", "b", "c", "c", "a~2"]


def test_two_collections_in_one_directory_are_numbered_as_sets(tmp_path):
    def write_collection(source, count):
        names = [f"g{index}" for index in range(count)]
        writer = OutputWriter(tmp_path / "g", (Path(source),)).with_common_number(names, ".txt")
        return [writer.with_name(name).write_bytes(".txt", b"").stem for name in names]

    assert write_collection("family", 1) == ["g0"]
    assert write_collection("work", 2) == write_collection("work", 2) == ["g0~2", "g1~2"]
    assert write_collection("family", 2) == ["g0", "g1"]


def test_atomic_write_follows_a_symbolic_link(tmp_path):
    (tmp_path / "link").symlink_to("target")
    with write_atomically(tmp_path / "link") as temporary_path:
        temporary_path.write_text("new")
    assert (tmp_path / "target").read_text() == "new"
