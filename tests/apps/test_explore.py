from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import make_swiss_roll

from visionsub.errors import InputError
from visionsub.media.outputs import OutputWriter
from visionsub_apps.tasks.explore import samples
from visionsub_apps.tasks.explore.embeddings import compare_embeddings
from visionsub_apps.tasks.explore.task import ExploreOptions, explore_input


def render_blob(step, size=(48, 64)):
    """Render a Gaussian render_blob that moves right with `step`."""
    y, x = np.indices(size) / np.reshape(size, (2, 1, 1))
    return (255 * np.exp(-40 * ((x - 0.1 - step / 50) ** 2 + (y - 0.5) ** 2))).astype(np.uint8)


def read_samples(path):
    return samples.read_samples(path, Path("out"))


def test_array_input_writes_figure_and_coordinates_for_every_row(cli, tmp_path):
    roll, roll_angle = make_swiss_roll(6000, random_state=0)
    np.save(tmp_path / "roll.npy", roll)
    run = cli("explore", "roll.npy", "--json")
    [record] = run.records
    assert (run.code, record["samples"]) == (0, 6000)
    assert record["residual_variance"]["isomap"][1] < 0.01 < record["residual_variance"]["pca"][1]
    assert np.asarray(Image.open(tmp_path / record["files"]["figure"])).std() > 20
    saved = np.load(tmp_path / record["files"]["coordinates"])
    assert saved["pca"].shape == saved["lle"].shape == (6000, 3)
    assert abs(np.corrcoef(saved["isomap"][:, 0], roll_angle**2)[0, 1]) > 0.99


def test_directory_with_an_unreadable_image_gives_a_partial_result(cli, tmp_path):
    (directory := tmp_path / "été").mkdir()
    for step in range(40):
        Image.fromarray(render_blob(step, (48 + step % 3, 64))).save(directory / f"{step:02}.png")
    (directory / "broken.jpg").write_bytes(b"not an image")
    run = cli("explore", "été")
    assert run.code == 1 and "broken.jpg" in run.err and "40 samples" in run.out
    saved = np.load(tmp_path / "visionsub-out" / "été.explore.npz")
    assert Path(saved["ids"][3]).name == "03.png"
    assert abs(np.corrcoef(saved["isomap"][:, 0], np.arange(40))[0, 1]) > 0.99


def test_long_video_is_subsampled_uniformly(tmp_path, monkeypatch):
    import av

    with av.open(tmp_path / "clip.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=64, height=48)
        for step in range(40):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(render_blob(step), "gray")))
        container.mux(stream.encode())
    monkeypatch.setattr(samples, "MAX_IMAGE_COUNT", 12)
    video_samples = read_samples(tmp_path / "clip.mp4")
    assert video_samples.has_images and video_samples.ids.tolist() == list(range(0, 40, 4))


def test_array_images_are_downscaled_without_clipping(tmp_path):
    np.save(tmp_path / "stack.npy", np.full((9, 60, 80), -2.5))
    np.testing.assert_allclose(
        read_samples(tmp_path / "stack.npy").values, np.full((9, 30, 40), -2.5)
    )


def test_near_duplicates_increase_the_neighbor_count():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(40, 3)), 10, axis=0) + 1e-4 * rng.normal(size=(400, 3))
    assert compare_embeddings(rows, None).neighbor_count > 10


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.arange(30), "one sample or image per row"),
        (np.full((30, 2), np.nan), "NaN"),
        (np.full((30, 2), "a"), "real numbers"),
        (np.full((30, 2), None), "array of numbers"),
        (np.ones((30, 2)), "too few unique"),
    ],
)
def test_invalid_array_error_names_the_cause(tmp_path, array, cause):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(InputError, match=cause):
        compare_embeddings(read_samples(tmp_path / "bad.npy").rows, None)


@pytest.mark.filterwarnings("ignore")
def test_corrupted_array_file_is_read_or_rejected(tmp_path):
    path, rng = tmp_path / "corrupted.npy", np.random.default_rng(0)
    np.save(path, np.eye(9))
    original, rejected_count = np.fromfile(path, np.uint8), 0
    for _ in range(500):
        corrupted = original[: rng.choice([len(original), rng.integers(1, len(original))])].copy()
        corrupted[rng.integers(min(80, len(corrupted)))] = rng.integers(128)
        corrupted.tofile(path)
        try:
            read_samples(path)
        except InputError:
            rejected_count += 1
    assert rejected_count > 250


def test_missing_input_prints_one_error_line(cli):
    run = cli("explore", "nowhere.npy")
    assert run.code == 1 and "does not exist" in run.err and run.err.count("\n") == 1


def test_task_previews_the_figure_and_writes_private_outputs_for_images(tmp_path, capsys):
    (directory := tmp_path / "images").mkdir()
    for step in range(12):
        Image.fromarray(render_blob(step)).save(directory / f"{step:02}.png")
    writer, updates = OutputWriter(tmp_path / "out" / "images", (directory,)), []
    result = explore_input(ExploreOptions(preview=True), directory, writer, updates.append)
    assert result.to_dict()["samples"] == 12
    np.testing.assert_array_equal(updates[-1].preview, Image.open(result.files["figure"]))
    assert [path.stat().st_mode & 0o777 for path in result.files.values()] == [0o600, 0o600]
    assert capsys.readouterr() == ("", "")
