import re
import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from visionsub.errors import InputError, OutputError
from visionsub.media import Video, VideoWriter
from visionsub.media.outputs import OutputWriter, make_write_error
from visionsub_apps.cli.motion import format_report
from visionsub_apps.tasks.motion import MotionOptions, segment_motion
from visionsub_apps.tasks.protocol import TaskCancelled, ignore_progress

MANUAL_PAGE = Path(__file__).parents[3] / "docs" / "recordings.md"


def render_texture(seed, size, low, high):
    coarse = np.random.default_rng(seed).integers(low, high, (size[1] // 6, size[0] // 6, 3))
    return cv2.resize(coarse.astype(np.uint8), size)


SCENE = render_texture(0, (480, 270), 0, 140)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """One object moves right at the top from 1 to 4 s, and one left below from 8 to 11 s."""
    path, sprite = tmp_path_factory.mktemp("in") / "a.mp4", render_texture(1, (72, 72), 110, 256)
    with VideoWriter(path, 10) as writer:
        for index in range(120):
            image = SCENE.copy()
            if 10 <= index < 40:
                image[24:96, 60 + 8 * index :][:, :72] = sprite
            if 80 <= index < 110:
                image[160:232, 960 - 8 * index :][:, :72] = sprite
            writer.write(image)
    return path


def test_walk_through_of_the_manual(cli, tmp_path, recording):
    (tmp_path / "driveway.mp4").write_bytes(recording.read_bytes())
    commands = re.findall(r"^visionsub (.*)", MANUAL_PAGE.read_text("utf-8"), re.M)
    clips_run, line_run, exports_run = runs = [cli(*shlex.split(line)) for line in commands]
    assert [(run.code, run.err) for run in runs] == [(0, "")] * 3
    output = tmp_path / "visionsub-out"

    times = [float(text) for text in re.findall(r"0:00:(\S+)", clips_run.out)]
    assert times == pytest.approx([1, 3.9, 8, 10.9], abs=0.35)
    frame_counts = [len(list(Video(path))) for path in (output / "driveway.clips").iterdir()]
    assert frame_counts == pytest.approx([50, 50], abs=5)

    assert "1 moving object in" in line_run.out
    assert line_run.out.endswith("Line crossings: 1 left, 0 right\n")
    overlay = next(iter(Video(output / "driveway.overlay.mp4"))).pixels
    assert overlay[:100].mean() < 0.6 * SCENE[:100].mean()
    assert overlay[150:260, 240].mean() > 180

    rows = np.loadtxt(output / "driveway.mot.txt", delimiter=",")
    assert rows[rows[:, 0] == 21][0, 2:6] == pytest.approx([221, 25, 72, 72], abs=12)
    matte = np.array(Image.open(output / "driveway.matte/000020.png"))
    mask = np.array(Image.open(output / "driveway.colmap/masks/000020.jpg.png"))
    assert (matte[60, 256], matte[200, 256], mask[60, 256], mask[200, 256]) == (255, 0, 0, 255)
    assert len(list((output / "driveway.colmap/images").iterdir())) == 50
    plate = np.array(Image.open(output / "driveway.background.png"), int)
    assert np.abs(plate - SCENE).mean(axis=2).max() < 40
    assert "driveway.background.png" in exports_run.out


def test_cancellation_during_a_clip_keeps_the_finished_clips(tmp_path, recording):
    def cancel_during_last_clip(progress):
        if progress.completed == 120 and progress.time is None:
            raise TaskCancelled

    options, writer = MotionOptions(save=("clips",)), OutputWriter(tmp_path / "a")
    result = segment_motion(options, recording, writer, cancel_during_last_clip)
    assert len(result.summary.events) == 2
    assert [path.name[:4] for path in result.files["clips"].iterdir()] == ["0001"]


@pytest.mark.parametrize(
    "options", [{"line": (9, 0, 9, 300)}, {"excluded_regions": ((0, 0, 9, 300),)}]
)
def test_point_outside_the_frame_is_named(tmp_path, recording, options):
    with pytest.raises(InputError, match="9,300 outside the frame of 480 × 270"):
        segment_motion(
            MotionOptions(**options), recording, OutputWriter(tmp_path / "a"), ignore_progress
        )
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("option", "value"), [("--region", "1,2,x,4"), ("--line", "5,5,5,5")])
def test_malformed_coordinates_are_usage_errors(cli, recording, option, value):
    run = cli("motion", "segment", recording, option, value)
    assert (run.code, value in run.err) == (2, True)


def test_overlay_write_error_names_the_final_path(tmp_path, recording, monkeypatch):
    def fail_to_write(writer, *_):
        raise make_write_error(writer.path, OSError(28, "No space left on device"))

    monkeypatch.setattr(VideoWriter, "write", fail_to_write)
    with pytest.raises(OutputError, match=re.escape(f"write {tmp_path / 'a.overlay.mp4'} (No")):
        segment_motion(
            MotionOptions(end=0.5), recording, OutputWriter(tmp_path / "a"), ignore_progress
        )
    assert not any(tmp_path.iterdir())


def test_event_table_rounds_into_the_next_hour_and_shortens_ids():
    event = {"start": 3599.97, "end": 3725.5, "ids": list(range(1, 10))}
    report = format_report({"frames": 9, "motions": [{}], "cuts": [], "events": [event]})
    assert report.endswith("1   1:00:00.0   1:02:05.5    125.5 s  1, 2, 3, 4, 5, 6 and 3 more")
