import shutil
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from tests.media.video_fixtures import make_frame, read_frame_index
from visionsub.errors import CutOffError, InputError, OutputError
from visionsub.media import Video, VideoWriter


@contextmanager
def limit_file_size(byte_count):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def record_frames(path, frame_count):
    with VideoWriter(path, recording=True) as writer:
        for index in range(frame_count):
            writer.write(make_frame(index))
    return writer.path


def read_frame_indices(path):
    indices = []
    with suppress(CutOffError):
        indices.extend(map(read_frame_index, Video(path)))
    return indices


def test_writer_preserves_times_and_colors_after_an_interrupt(tmp_path):
    times = [0, 0.03, 0.2, 0.21, 0.5]
    color = np.full((65, 97, 3), (200, 60, 30), np.uint8)
    with pytest.raises(KeyboardInterrupt), VideoWriter(tmp_path / "a.mp4") as writer:
        for time in times:
            writer.write(color, 7 + time)
        raise KeyboardInterrupt
    frames = list(Video(tmp_path / "a.mp4"))
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert np.abs(frames[-1].pixels.astype(int) - (200, 60, 30)).max() <= 4
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"avc1") < content.index(b"moov") < content.index(b"mdat")


def test_write_failure_leaves_no_file(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (60, 240, 320, 3), np.uint8)
    with (
        limit_file_size(100_000),
        pytest.raises(OutputError, match="cannot write"),
        VideoWriter(tmp_path / "a") as writer,
    ):
        for pixels in noise:
            writer.write(pixels)
    assert not list(tmp_path.iterdir())


def test_recording_is_readable_before_it_is_closed(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", recording=True) as writer:
        for index in range(90):
            writer.write(make_frame(index))
        shutil.copy(writer.path, tmp_path / "killed.mp4")
    assert read_frame_indices(tmp_path / "killed.mp4") == list(range(75))
    assert [read_frame_index(frame) for frame in Video(writer.path)] == list(range(90))


@pytest.mark.parametrize(("fraction", "min_frame_count"), [(0.5, 25), (0.9, 75), (0.999, 90)])
def test_recording_survives_a_full_disk(tmp_path, fraction, min_frame_count):
    full_size = record_frames(tmp_path / "complete.mp4", 90).stat().st_size
    with (
        limit_file_size(int(fraction * full_size)),
        pytest.raises(OutputError, match=r"cannot write .*a\.mp4"),
    ):
        record_frames(tmp_path / "a.mp4", 90)
    assert read_frame_indices(tmp_path / "a.mp4")[:min_frame_count] == list(range(min_frame_count))


def test_recording_never_replaces_a_file(tmp_path):
    paths = [record_frames(tmp_path / "door.mp4", frame_count) for frame_count in (3, 2, 1)]
    assert [path.name for path in paths] == ["door.mp4", "door~2.mp4", "door~3.mp4"]
    assert [len(read_frame_indices(path)) for path in paths] == [3, 2, 1]


def test_recording_continues_after_a_day_offline(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", recording=True) as writer:
        for time in (0, 1, 86_400, 86_401):
            writer.write(make_frame(0), time)
    assert [frame.time for frame in Video(writer.path)] == pytest.approx([0, 1, 3601, 3602])


def test_frame_of_another_aspect_ratio_is_letterboxed(tmp_path):
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for shape in [(64, 128), (128, 64)]:
            writer.write(np.full(shape, 255, np.uint8))
    is_white = list(Video(writer.path, grey=True))[1].pixels > 128
    assert is_white[:, 48:80].all()
    assert is_white.sum() == 64 * 32


def test_frame_too_wide_for_h264_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="16,384"), VideoWriter(tmp_path / "a.mp4") as writer:
        writer.write(np.zeros((16, 17_000), np.uint8))
    assert not list(tmp_path.iterdir())


def test_recording_is_flushed_to_disk_while_it_is_open(tmp_path, monkeypatch):
    synced = threading.Event()
    monkeypatch.setattr("os.fsync", lambda _: synced.set())
    monkeypatch.setattr("visionsub.media.video_writer.SYNC_INTERVAL_S", 0.01)
    with VideoWriter(tmp_path / "a.mp4", recording=True) as writer:
        writer.write(np.zeros((16, 16), np.uint8))
        assert synced.wait(60)


@pytest.mark.parametrize("size", [(96, 64), (2600, 1500)])
def test_draft_preserves_frames_and_times(tmp_path, size):
    times = [0, 0.04, 0.2]
    with VideoWriter(tmp_path / "draft.mp4", draft=True) as writer:
        for index, time in enumerate(times):
            writer.write(make_frame(10 * index, size), time)
    frames = list(Video(writer.path))
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert list(map(read_frame_index, frames)) == [0, 10, 20]
