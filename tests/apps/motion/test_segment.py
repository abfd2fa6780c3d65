import signal
import subprocess
import sys
import time
from contextlib import suppress

import av
import numpy as np
import pytest
import scipy.io
from PIL import Image

from visionsub.datasets.rigid_tracks import make_tracks
from visionsub.datasets.road_scene import RoadScene
from visionsub.engine.labels import clustering_accuracy
from visionsub.errors import CutOffError
from visionsub.media.outputs import OutputWriter
from visionsub.media.video import Video
from visionsub.media.video_writer import VideoWriter
from visionsub.motion import read_tracks, segment_video
from visionsub_apps.cli.demo.motion import run_demo
from visionsub_apps.cli.motion import _plan_video_jobs
from visionsub_apps.tasks.motion import MotionOptions, segment_motion
from visionsub_apps.tasks.protocol import PartialResultError, TaskCancelled, ignore_progress

SCENE = RoadScene(objects=1, frames=20, size=(480, 360))


@pytest.fixture(scope="module")
def rendered():
    return list(SCENE)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "the röad.mp4"
    SCENE.write(path)
    return path


def test_all_outputs_are_written_and_tracks_can_be_reloaded(cli, tmp_path, clip, rendered):
    run = cli("motion", "segment", clip, "--json", "--save", "overlay,tracks,masks")
    [record] = run.records
    background, bus = record["motions"]
    assert (run.code, record["frames"], record["cuts"]) == (0, 20, [])
    assert (background["id"], bus["id"], bus["start"], bus["end"]) == (0, 1, 0, 0.76)
    assert segment_video(clip).to_dict().items() <= record.items()
    assert len(bus["boxes"]) == len(bus["frames"]) == 20

    files = {kind: tmp_path / path for kind, path in record["files"].items()}
    assert Video(files["overlay"]).size == SCENE.size
    assert sorted(path.name for path in files["masks"].iterdir())[-1] == "000019.png"
    mask, truth = np.array(Image.open(files["masks"] / "000010.png")), rendered[10][1]
    assert np.sum(mask & truth) / np.sum(mask | truth) > 0.7

    [reloaded] = cli("motion", "segment", files["tracks"], "--json", "--save", "none").records
    assert reloaded["files"] == {}
    assert len(reloaded["motions"]) == 2
    left, top, width, height = np.rint(reloaded["motions"][1]["boxes"][10]).astype(int)
    in_box = truth[top : top + height, left : left + width]
    assert in_box.sum() / (in_box.size + truth.sum() - in_box.sum()) > 0.5


def test_overlay_preserves_variable_frame_timing(cli, tmp_path, rendered):
    times = np.cumsum([0, *[0.04, 0.1] * 9]).round(2)
    with VideoWriter(tmp_path / "uneven.mp4") as writer:
        for (image, _), frame_time in zip(rendered, times, strict=False):
            writer.write(image, frame_time)
    run = cli("motion", "segment", "uneven.mp4", "--start", "0.28", "--end", "0:01", "-o", "out")
    assert "1 moving object in 11 frames" in run.out
    overlay_times = [frame.time for frame in Video(tmp_path / "out/uneven.overlay.mp4")]
    assert overlay_times == pytest.approx(times[4:15] - 0.28)


def test_frame_directories_are_videos(cli, tmp_path, rendered):
    for name in ("a", "b"):
        (tmp_path / "shots" / name).mkdir(parents=True)
        for index, (image, _) in enumerate(rendered[:11]):
            Image.fromarray(image).save(tmp_path / "shots" / name / f"{index}.bmp")
    run = cli("motion", "segment", "shots", "--json", "--save", "none", "--motions", 1, "--jobs", 1)
    summaries = [
        (record["source"], record["frames"], len(record["motions"])) for record in run.records
    ]
    assert summaries == [("shots/a", 11, 1), ("shots/b", 11, 1)]


def test_hopkins_file_is_segmented_without_masks(cli, tmp_path):
    xy, truth = make_tracks()
    scipy.io.savemat(tmp_path / "a.mat", {"y": np.insert(xy, 2, 1, axis=2).transpose(2, 0, 1)})
    run = cli("motion", "segment", "a.mat", "--save", "overlay,tracks,masks", "-o", ".")
    assert (run.code, "no masks" in run.err) == (0, True)
    first = np.loadtxt(tmp_path / "a.tracks.csv", delimiter=",", skiprows=1, max_rows=len(xy))
    assert clustering_accuracy(truth, first[:, -1]) == 1
    assert len(list(Video(tmp_path / "a.overlay.mp4"))) == xy.shape[1]


def test_truncated_file_gives_partial_result_and_exit_code_1(cli, tmp_path, clip):
    with av.open(clip) as container:
        truncated_size = [packet.pos + 10 for packet in container.demux() if packet.size][12]
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:truncated_size])
    run = cli("motion", "segment", "cut.mp4", "--json", "--save", "overlay,tracks")
    [record] = run.records
    assert (run.code, record["status"], len(record["motions"])) == (1, "error", 2)
    assert "truncated" in run.err
    assert len(list(Video(tmp_path / record["files"]["overlay"]))) == record["frames"] >= 12


def test_bad_inputs_leave_no_files_and_do_not_stop_the_batch(cli, tmp_path, rendered):
    with VideoWriter(tmp_path / "short.mp4") as writer:
        writer.write(rendered[0][0])
    with VideoWriter(tmp_path / "black.mp4") as writer:
        for _ in range(5):
            writer.write(np.zeros((48, 64), np.uint8))
    (tmp_path / "table.csv").write_text("name,age\n")
    names = ["short.mp4", "missing.mp4", "table.csv", "black.mp4"]
    run = cli("motion", "segment", *names, "--save", "overlay,masks", "--jobs", 1, "-o", "out")
    assert run.code == 1
    for line, message in zip(run.err.splitlines(), ["short", "not exist", "header"], strict=True):
        assert message in line
    assert "only background" in run.out
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "black.overlay.mp4",
        "black.masks",
    }


@pytest.mark.parametrize(
    ("options", "code"),
    [("--start soon", 2), ("--start 2 --end 1", 2), ("--motions 0", 2), ("--show", 3)],
)
def test_invalid_options_give_one_line_errors(cli, clip, options, code):
    run = cli("motion", "segment", clip, *options.split())
    assert (run.code, len(run.err.splitlines())) == (code, 1)


def test_sigint_leaves_valid_files(tmp_path, rendered):
    with VideoWriter(tmp_path / "long.mp4") as writer:
        for index in range(1000):
            writer.write(rendered[abs(index % 38 - 19)][0][::2, ::2])
    command = ["motion", "segment", "long.mp4", "--save", "overlay,tracks", "-o", "out"]
    with subprocess.Popen([sys.executable, "-m", "visionsub_apps", *command], cwd=tmp_path) as run:
        while run.poll() is None and not any(p.stat().st_size for p in tmp_path.glob("out/.*.csv")):
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    assert len(list((tmp_path / "out").iterdir())) == 2
    assert 0 < len(list(Video(tmp_path / "out/long.overlay.mp4"))) < 1000
    assert len(read_tracks(tmp_path / "out/long.tracks.csv"))


def test_sigint_is_deferred_while_a_frame_is_written(tmp_path, clip, monkeypatch):
    def interrupt_then_write(writer, *frame):
        signal.raise_signal(signal.SIGINT)
        write(writer, *frame)

    write = VideoWriter.write
    monkeypatch.setattr(VideoWriter, "write", interrupt_then_write)
    with pytest.raises(KeyboardInterrupt):
        segment_motion(MotionOptions(), clip, OutputWriter(tmp_path / "clip"), ignore_progress)
    [overlay] = tmp_path.iterdir()
    assert len(list(Video(overlay))) == 1


def test_sigint_while_outputs_are_published_keeps_them(tmp_path, clip, monkeypatch):
    def interrupt_then_hash(path):
        signal.raise_signal(signal.SIGINT)
        return b""

    monkeypatch.setattr("visionsub.media.outputs.hash_content", interrupt_then_hash)
    options = MotionOptions(end=0.2, save=("tracks", "mot"))
    with pytest.raises(KeyboardInterrupt):
        segment_motion(options, clip, OutputWriter(tmp_path / "a"), ignore_progress)
    assert {path.name for path in tmp_path.iterdir()} == {"a.tracks.csv", "a.mot.txt"}


def test_demo_finds_three_objects(tmp_path):
    result = run_demo(tmp_path)
    assert result.summary.startswith("3 moving objects")
    assert result.image.shape == (480, 640, 3)


def test_masks_never_replace_the_directory_that_holds_the_input(cli, tmp_path):
    directory = tmp_path / "out" / "road.masks"
    RoadScene(frames=6).write(directory / "road.mp4")
    (directory / "notes.txt").write_text("mine")
    run = cli("motion", "segment", directory / "road.mp4", "--save", "masks", "-o", "out", "--json")
    assert run.code == 0
    assert {path.name for path in directory.iterdir()} == {"road.mp4", "notes.txt"}
    assert len(list((tmp_path / run.records[0]["files"]["masks"]).glob("*.png"))) == 6


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, TaskCancelled, CutOffError])
def test_partial_outputs_do_not_replace_complete_outputs(tmp_path, clip, interruption):
    def interrupt_at_third_frame(progress):
        assert progress.preview is None
        if progress.completed == 3:
            raise interruption

    options = MotionOptions(end=0.3, save=("overlay", "tracks", "masks"))
    writer = OutputWriter(tmp_path / "clip", (clip,))
    complete = segment_motion(options, clip, writer, ignore_progress)
    with suppress(KeyboardInterrupt, PartialResultError):
        segment_motion(options, clip, writer, interrupt_at_third_frame)
    assert len(list(Video(complete.files["overlay"]))) == complete.summary.frame_count == 8
    assert len(list(complete.files["masks"].iterdir())) == 8
    assert len(list(Video(tmp_path / "clip~2.overlay.mp4"))) == 3
    assert read_tracks(tmp_path / "clip~2.tracks.csv").frame.max() == 2


def test_progress_includes_previews_on_request(tmp_path, clip):
    updates, options = [], MotionOptions(end=0.2, save=(), preview=True)
    result = segment_motion(options, clip, OutputWriter(tmp_path / "clip"), updates.append)
    assert [update.completed for update in updates] == [1, 2, 3, 4, 5]
    assert (updates[-1].time, updates[-1].preview.shape) == (0.16, (360, 480, 3))
    assert (result.files, list(tmp_path.iterdir())) == ({}, [])


@pytest.mark.parametrize(
    ("names", "expected"),
    [("cover.jpg a/1.png a/2.png", "shots/a"), ("1.png 2.png masks/1.png masks/2.png", "shots")],
)
def test_images_beside_a_frame_directory_are_reported(tmp_path, capsys, names, expected):
    for name in names.split():
        (tmp_path / "shots" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shots" / name).touch()
    [job] = _plan_video_jobs([tmp_path / "shots"], tmp_path / "out")
    assert job.source == tmp_path / expected and "skipped the images" in capsys.readouterr().err
