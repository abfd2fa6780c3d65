from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from visionsub.errors import InputError
from visionsub.media import ClipCutter, Video, VideoWriter, video_decoder

FPS, SAMPLE_RATE_HZ, DURATION_S, MARKER_TIME_S = 10, 44_100, 30, 21


def write_recording(path, video_codec="libx264", audio_codec="aac", offset_s=0, rotation=0):
    """Write a dark, silent video whose left half flashes, with a tone, at `MARKER_TIME_S`."""
    sample_rate = 48_000 if audio_codec == "libopus" else SAMPLE_RATE_HZ
    with av.open(path, "w") as container:
        video = container.add_stream(video_codec, FPS, options={"g": "60", "sc_threshold": "0"})
        video.cctx.width, video.cctx.height = 64, 48
        if rotation:
            video.set_display_rotation(rotation)
        audio = container.add_stream(audio_codec, sample_rate, layout="mono")
        for index in range(DURATION_S * FPS):
            is_marker = index == MARKER_TIME_S * FPS
            image = np.zeros((48, 64, 3), np.uint8)
            image[:, :32] = 255 * is_marker
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts, frame.time_base = index + offset_s * FPS, Fraction(1, FPS)
            container.mux(video.encode(frame))
            tone = is_marker * np.sin(np.arange(sample_rate // FPS, dtype=np.float32) / 8) / 2
            samples = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
            samples.rate, samples.time_base = sample_rate, Fraction(1, sample_rate)
            samples.pts = (index + offset_s * FPS) * sample_rate // FPS
            container.mux(audio.encode(samples))
        container.mux([*video.encode(), *audio.encode()])
    return path


def find_marker_times(path):
    flash_time = max(Video(path), key=lambda frame: frame.pixels.mean()).time
    with av.open(path) as container:
        frame = next(f for f in container.decode(audio=0) if f.to_ndarray().max() > 0.2)
        return flash_time, frame.time + np.argmax(frame.to_ndarray()[0] > 0.2) / frame.rate


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mov", {"audio_codec": "pcm_s16le"}),
        ("a.mkv", {"audio_codec": "libopus"}),
        ("a.ts", {"audio_codec": "ac3", "offset_s": 500}),
        ("a.mpg", {"video_codec": "mpeg2video", "audio_codec": "ac3"}),
        ("a.avi", {"video_codec": "mpeg4", "audio_codec": "pcm_s16le"}),
    ],
)
def test_clip_is_h264_and_aac_in_sync(tmp_path, name, options):
    source = write_recording(tmp_path / name, **options)
    ClipCutter(source).write_clip(clip := tmp_path / "clip.mp4", 19.95, 22.95)
    assert len(list(Video(clip))) == 30
    assert find_marker_times(clip) == pytest.approx((1, 1), abs=0.02)
    with av.open(clip) as container:
        assert [stream.cctx.name for stream in container.streams] == ["h264", "aac"]
        assert container.duration / av.time_base == pytest.approx(3, abs=0.1)
    assert {path.name for path in tmp_path.iterdir()} == {name, "clip.mp4"}


def test_clip_of_joined_transport_streams_is_in_sync(tmp_path):
    part = write_recording(tmp_path / "a.ts", offset_s=500).read_bytes()
    (source := tmp_path / "joined.ts").write_bytes(part * 3)
    cutter, clip = ClipCutter(source), tmp_path / "clip.mp4"
    for start, expected_time in [(79.95, 1), (28.95, 22)]:  # the second spans a clock reset
        cutter.write_clip(clip, start, start + expected_time + 1)
        assert find_marker_times(clip) == pytest.approx((expected_time,) * 2, abs=0.06)


def test_clip_of_a_program_stream_with_b_frames_starts_at_the_right_frame(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (150, 6, 8, 1), np.uint8)
    with av.open(source := tmp_path / "a.mpg", "w") as container:
        stream = container.add_stream("mpeg2video", 25, options={"bf": "2", "g": "12"})
        stream.cctx.width, stream.cctx.height = 64, 48
        for image in images.repeat(8, 1).repeat(8, 2).repeat(3, 3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    cutter, frames = ClipCutter(source), list(Video(source))
    for index in range(40, 150, 13):
        cutter.write_clip(tmp_path / "clip.mp4", (index - 0.5) / 25, (index + 0.5) / 25)
        [frame] = Video(tmp_path / "clip.mp4")
        assert np.abs(frame.pixels.astype(int) - frames[index].pixels).mean() < 10


def test_rotated_video_gives_an_upright_clip(tmp_path):
    source = write_recording(tmp_path / "a.mp4", rotation=90)
    ClipCutter(source).write_clip(tmp_path / "clip.mp4", 21, 21.05)
    [frame], [expected] = Video(tmp_path / "clip.mp4"), Video(source, start=21, end=21.05)
    assert frame.pixels.shape == (64, 48, 3)
    assert np.abs(frame.pixels.astype(int) - expected.pixels).mean() < 3


def test_silent_variable_rate_video_keeps_its_timing(tmp_path):
    times = np.cumsum([0, *[0.04, 0.3] * 20])
    with VideoWriter(tmp_path / "a.mp4") as writer:
        for time in times:
            writer.write(np.zeros((48, 64), np.uint8), time)
    ClipCutter(tmp_path / "a.mp4").write_clip(tmp_path / "clip.mp4", 3, 100)
    expected = times[times >= 3] - times[times >= 3][0]
    assert [frame.time for frame in Video(tmp_path / "clip.mp4")] == pytest.approx(expected)


def test_directory_of_frames_is_cut(tmp_path):
    for index in range(10):
        Image.new("L", (33, 21), 20 * index).save(tmp_path / f"{index}.png")
    ClipCutter(tmp_path).write_clip(tmp_path / "clip.mp4", -1, 0.1)
    levels = [frame.pixels.mean() for frame in Video(tmp_path / "clip.mp4")]
    assert levels == pytest.approx([0, 20, 40], abs=3)


def test_late_clip_does_not_read_the_start_of_the_file(tmp_path, monkeypatch):
    def record_packets(stream):
        for packet in read_packets(stream):
            packet_times.append(packet.pts * packet.time_base)
            yield packet

    cutter, packet_times = ClipCutter(write_recording(tmp_path / "a.mp4")), []
    read_packets = video_decoder._read_packets
    monkeypatch.setattr(video_decoder, "_read_packets", record_packets)
    cutter.write_clip(tmp_path / "clip.mp4", 27, 28)
    assert min(packet_times) == 24  # the last keyframe


def test_empty_range_is_an_error_that_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="start=40 and end=41"):
        ClipCutter(write_recording(tmp_path / "a.mp4")).write_clip(tmp_path / "clip.mp4", 40, 41)
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
