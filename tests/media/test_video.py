import io
import socket
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.media.video_fixtures import encode_video, make_frame, read_frame_index
from visionsub.errors import CutOffError, InputError, ParameterError
from visionsub.media import Video
from visionsub.media.video_writer import VideoWriter

FORMAT_SETTINGS = {
    "h264.MP4": {},
    "audio.mov": {"audio": True},
    "ten-bit.mkv": {"pix_fmt": "yuv420p10le"},
    "open-gop.mp4": {"codec": "libx265", "options": {"x265-params": "log-level=none"}},
    "odd.webm": {"codec": "libvpx-vp9", "size": (97, 65), "options": {"deadline": "realtime"}},
    "av1.mkv": {"codec": "libsvtav1"},
    "old.avi": {"codec": "mpeg4"},
    "broadcast.ts": {},
    "raw.h264": {},
    "50% é: 写.mp4": {},
}


@pytest.mark.parametrize("name", FORMAT_SETTINGS)
def test_all_formats_yield_the_same_frames_and_times(tmp_path, name):
    path = encode_video(tmp_path / name, **FORMAT_SETTINGS[name])
    frames = list(Video(path))
    assert [read_frame_index(frame) for frame in frames] == list(range(30))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 25)
    segment = list(Video(path, start=0.72, end=1.0, grey=True))
    assert (
        [f.index for f in segment] == [read_frame_index(f) for f in segment] == list(range(18, 25))
    )


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_display_rotation_is_applied(tmp_path, quarter_turns):
    video = Video(encode_video(tmp_path / "a.mov", frame_count=2, rotation=90 * quarter_turns))
    expected = np.rot90(make_frame(0), quarter_turns)
    assert video.size == expected.shape[1::-1]
    assert np.abs(next(iter(video)).pixels - expected.astype(int)).mean() < 8


def test_sample_aspect_ratio_is_applied(tmp_path):
    video = Video(encode_video(tmp_path / "a.mp4", sample_aspect_ratio=Fraction(4, 3)), max_side=64)
    assert video.size == (128, 64)
    assert repr(video).endswith("size=(128, 64), fps=25)")
    assert repr(next(iter(video))) == "Frame(index=0, time=0, pixels=<array (32, 64, 3)>)"
    assert next(iter(video)).pixels.shape == (32, 64, 3)


def test_mid_stream_size_change_is_scaled_to_the_first_size(tmp_path):
    segments = [
        encode_video(io.BytesIO(), size=size, container_format="mpegts")
        for size in [(96, 64), (192, 128)]
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(segment.getvalue() for segment in segments))
    frames = list(Video(tmp_path / "a.ts"))
    assert [frame.pixels.shape for frame in frames] == [(64, 96, 3)] * 60
    assert (np.diff([frame.time for frame in frames]) > 0).all()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"muxer_options": {"movflags": "faststart"}}),
        ("fragments.mp4", {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4", "qmin": 4, "qmax": 4}),  # equal frame sizes
    ],
)
def test_truncated_file_yields_its_frames_before_cut_off_error(tmp_path, name, settings):
    path = encode_video(tmp_path / name, frame_count=50, size=(256, 192), **settings)
    size = path.stat().st_size * 3 // 4
    with av.open(path) as container:
        complete_count = sum(p.size > 0 and p.pos + p.size <= size for p in container.demux())
    path.write_bytes(path.read_bytes()[:size])
    frames = []
    with pytest.raises(CutOffError, match="truncated"):
        frames.extend(Video(path))
    assert 10 < len(frames) < 50
    assert len(frames) == complete_count


def test_trailing_data_is_not_truncation(tmp_path):
    path = encode_video(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes() + b"proprietary trailing metadata")
    assert len(list(Video(path))) == 30


def test_invalid_inputs_raise_errors_that_name_the_cause(tmp_path):
    Image.fromarray(make_frame(0)).save(tmp_path / "photo.jpg")
    (tmp_path / "text.mp4").write_text("no video here")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "directory").mkdir()
    (tmp_path / "no-index.mp4").write_bytes(encode_video(tmp_path / "a.mp4").read_bytes()[:2000])
    encode_video(tmp_path / "sound.mp4", frame_count=0, audio=True)
    for name, cause in {
        "photo.jpg": "single image",
        "text.mp4": "no video",
        "sound.mp4": "no video",
        "empty.mp4": "is empty",
        "directory": "no images",
        "no-index.mp4": "truncated",
        "absent.mp4": "does not exist",
    }.items():
        with pytest.raises(InputError, match=cause):
            Video(tmp_path / name)
    with pytest.raises(ParameterError, match="start=2 and end=1"):
        Video(tmp_path / "a.mp4", start=2, end=1)
    with pytest.raises(InputError, match="path has type int"):
        Video(0)


def test_playlists_open_no_file_or_url(tmp_path):
    encode_video(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in {
            "list.mp4": "ffconcat version 1.0\nfile other.ts\n",
            "local.m3u8": playlist.format("other.ts"),
            "remote.m3u8": playlist.format(url),
        }.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(InputError, match="no video"):
                Video(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_frame_directory_is_read_in_natural_order(tmp_path):
    for index in range(12):
        Image.fromarray(make_frame(index)).save(tmp_path / f"frame{index}.PNG")
    (tmp_path / "._frame1.PNG").write_text("metadata")
    (tmp_path / "Thumbs.db").touch()
    assert [read_frame_index(frame) for frame in Video(tmp_path)] == list(range(12))
    (tmp_path / "frame5.PNG").write_text("corrupt")
    frames = []
    with pytest.raises(CutOffError, match="frame5"):
        frames.extend(Video(tmp_path))
    assert len(frames) == 11


def test_real_phone_and_browser_recordings_are_read(data):
    assert Video(data / "motion/wild/ios9.mov").size == (720, 1280)
    assert len(list(Video(data / "motion/wild/no_duration.webm", max_side=32))) == 74


@pytest.mark.parametrize("offset_s", [0, 3600])
def test_joined_transport_streams_have_one_continuous_clock(tmp_path, offset_s):
    segments = [
        encode_video(
            io.BytesIO(), container_format="mpegts", muxer_options={"output_ts_offset": str(offset)}
        )
        for offset in (1, 1 + offset_s)
    ]
    path = tmp_path / "a.ts"
    path.write_bytes(b"".join(segment.getvalue() for segment in segments))
    assert [frame.time for frame in Video(path)] == pytest.approx(np.arange(60) / 25)
    frames = list(Video(path, start=1.6))
    assert [frame.index for frame in frames] == list(range(40, 60))
    assert [read_frame_index(frame) for frame in frames] == list(range(10, 30))


@pytest.mark.parametrize(("default_index", "expected_size"), [(0, (32, 16)), (1, (96, 64))])
def test_default_stream_is_read(tmp_path, default_index, expected_size):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("mpeg4", 25) for _ in range(2)]
        streams[default_index].disposition = av.stream.Disposition.default
        for stream, size in zip(streams, [(32, 16), (96, 64)], strict=True):
            stream.cctx.width, stream.cctx.height = size
        for stream in streams:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(make_frame(0))) + stream.encode()
            )
    assert Video(tmp_path / "a.mkv").size == expected_size


def test_url_is_rejected_without_its_password():
    with pytest.raises(InputError, match=r"^rtsp://127.0.0.1 is a URL"):
        Video("rtsp://ada:hunter2@127.0.0.1/1")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"muxer_options": {"movflags": "faststart"}, "rotation": 90}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.ts", {"options": {"flags": "+ildct"}}),
        ("a.mpg", {"codec": "mpeg2video", "options": {"flags": "+ildct"}}),
    ],
)
def test_fuzzed_file_yields_valid_frames_or_input_error(tmp_path, name, settings):
    path = encode_video(tmp_path / name, frame_count=10, **settings)
    original, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    trial_count, readable_count = 40, 0
    for trial in range(trial_count):
        content = original[: rng.integers(1, len(original))] if trial % 4 == 0 else original
        content, limit = content.copy(), min(len(content), 1000 if trial % 2 else len(content))
        content[rng.integers(limit, size=4)] = rng.integers(256, size=4)
        content.tofile(path)
        frames = []
        with suppress(InputError):
            video = Video(path, max_side=96, start=0.1 * (trial % 3))
            frames.extend(video)
        assert all(frame.pixels.shape == (*video.frame_size[::-1], 3) for frame in frames)
        assert (np.diff([frame.time for frame in frames]) > 0).all()
        readable_count += bool(frames)
    assert readable_count > trial_count / 4


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (200, 60, 40)])
def test_ycbcr_frames_match_the_rgb_frames(color, tmp_path):
    image = np.full((96, 128, 3), 128, np.uint8)
    image[:, :64] = color
    with VideoWriter(tmp_path / "a.mp4") as writer:
        writer.write(image)
    video = Video(tmp_path / "a.mp4")
    [(gray, planes)] = video.read_ycbcr_frames((64, 48), (32, 24))
    assert (gray.pixels.shape, planes.shape) == ((48, 64), (3, 24, 32))
    assert abs(int(planes[0, 12, 4]) - int(gray.pixels[24, 8])) <= 1
    assert planes[:, 12, 28] == pytest.approx([128, 128, 128], abs=2)
    if len(set(color)) == 1:
        assert planes[:, 12, 4] == pytest.approx([color[0], 128, 128], abs=2)
    else:
        assert planes[1, 12, 4] < 110 < 180 < planes[2, 12, 4]
