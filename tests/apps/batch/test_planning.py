from pathlib import Path, PureWindowsPath

from hypothesis import given
from hypothesis import strategies as st

from visionsub_apps.batch.planning import find_common_parts, plan_jobs


def plan_output_stems(*inputs):
    return [
        str(job.output_writer.stem)
        for job in plan_jobs([Path(name) for name in inputs], Path("out"))
    ]


def test_outputs_are_named_after_their_inputs():
    assert plan_output_stems("far/away/a.jpg", "b.png") == ["out/a", "out/b"]


def test_inputs_with_equal_names_get_distinct_outputs():
    assert plan_output_stems("p/x/a.jpg", "p/y/a.jpg") == ["out/x/a", "out/y/a"]
    assert plan_output_stems("p/a.jpg", "p/A.png") == ["out/a.jpg", "out/A.png"]


@given(st.lists(st.lists(st.sampled_from(["a", "A", "b", "a.jpg", "a.png", "../a"]), min_size=1)))
def test_outputs_are_unique_and_inside_the_output_directory(paths):
    stems = plan_output_stems(*map("/".join, paths))
    assert len({stem.casefold() for stem in stems}) == len(paths)
    assert all(stem.startswith("out/") and ".." not in stem for stem in stems)


def test_subdirectories_are_mirrored_and_the_output_directory_is_skipped(tmp_path):
    for name in ["trip/a.jpg", "out/a.overlay.jpg"]:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (job,) = plan_jobs([tmp_path], tmp_path / "out")
    assert job.output_writer.write_bytes(".overlay.jpg", b"") == tmp_path / "out/trip/a.overlay.jpg"


def test_outputs_never_replace_inputs(tmp_path):
    for name in ["a.jpg", "a.overlay.jpg"]:
        (tmp_path / name).write_text("a photo")
    jobs = plan_jobs([tmp_path], tmp_path)
    outputs = {job.output_writer.write_bytes(".overlay.jpg", b"") for job in jobs}
    assert len(outputs) == 2
    assert not outputs & {job.source for job in jobs}


def test_paths_on_different_drives_share_no_parts():
    paths = [PureWindowsPath(name) for name in ("C:/photos/a", "C:/photos/b", "D:/photos/a")]
    assert find_common_parts(paths[:2]) == ["C:\\", "photos"]
    assert find_common_parts(paths) == []


def test_long_names_are_truncated_between_characters():
    [stem] = plan_output_stems("写" * 80 + ".jpg")
    assert stem == "out/" + "写" * 73
