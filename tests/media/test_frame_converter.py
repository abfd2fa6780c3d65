import io
from fractions import Fraction

import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc

from tests.media.video_fixtures import encode_planes, encode_video, make_frame, read_frame_index
from visionsub.errors import InputError
from visionsub.media import Video

COLOR = np.array([170, 110, 80])
LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]


def convert_to_yuv(rgb, matrix):
    """Return limited-range samples on the 8-bit scale, for `rgb` from 0 to 1."""
    red_weight, blue_weight = LUMA_WEIGHTS[matrix]
    luma = rgb @ [red_weight, 1 - red_weight - blue_weight, blue_weight]
    chroma = (rgb[[2, 0]] - luma) / (2 - 2 * np.array([blue_weight, red_weight]))
    return np.array([16 + 219 * luma, *(128 + 224 * chroma)])


def encode_pq(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(nits):
    scene = (nits / 1000) ** (1 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


def decode_samples(path, samples, shape=(16, 16), dtype=np.uint8, **settings):
    encode_planes(path, [np.full((*shape, 3), np.rint(samples), dtype)], **settings)
    return next(iter(Video(path))).pixels[8, 8].astype(int)


@pytest.mark.parametrize(
    ("matrix", "tag", "shape"),
    [
        ("bt601", 2, (576, 720)),
        ("bt709", 2, (720, 1280)),
        ("bt601", 6, (720, 1280)),
        ("bt709", 1, (16, 16)),
        ("bt2020", 10, (16, 16)),
    ],
)
def test_color_matrix_follows_the_tag_or_else_the_size(tmp_path, matrix, tag, shape):
    expected = np.array([30, 200, 30])
    samples = convert_to_yuv(expected / 255, matrix)
    actual = decode_samples(tmp_path / "a.mp4", samples, shape, colorspace=tag)
    assert actual == pytest.approx(expected, abs=2)


def test_ycgco_is_decoded(tmp_path):
    samples = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4 @ COLOR + [0, 128, 128]
    actual = decode_samples(tmp_path / "a.mp4", samples, colorspace=8, color_range=2)
    assert actual == pytest.approx(COLOR, abs=2)


def test_unsupported_color_matrix_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="color matrix 14"):
        decode_samples(tmp_path / "a.mp4", COLOR, colorspace=14)


@pytest.mark.parametrize(
    ("transfer", "encode"), [(ColorTrc.SMPTE2084, encode_pq), (ColorTrc.ARIB_STD_B67, encode_hlg)]
)
def test_hdr_keeps_midtones_and_separates_highlights(tmp_path, transfer, encode):
    def decode_light(nits):
        samples = 4 * convert_to_yuv(encode(BT709_TO_BT2020 @ nits), "bt2020")
        tags = {"colorspace": 9, "color_trc": transfer, "color_primaries": ColorPrimaries.BT2020}
        return decode_samples(
            tmp_path / "a.mp4", samples, dtype=np.uint16, pixel_format="yuv444p10le", **tags
        )

    assert decode_light(203 * (COLOR / 255) ** 2.4) == pytest.approx(COLOR, abs=3)
    white, highlight, peak = (decode_light(np.full(3, nits))[0] for nits in (203, 400, 1000))
    assert 225 < white < highlight < peak


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("x_sign", [1, -1])
@pytest.mark.parametrize("y_sign", [1, -1])
def test_every_display_matrix_is_applied(tmp_path, is_transposed, x_sign, y_sign):
    x, y = x_sign << 16, y_sign << 16
    matrix = [0, y, 0, x, 0] if is_transposed else [x, 0, 0, 0, y]
    path = encode_video(
        tmp_path / "a.mp4", frame_count=1, display_matrix=[*matrix, 0, 0, 0, 1 << 30]
    )
    expected = (make_frame(0).swapaxes(0, 1) if is_transposed else make_frame(0))[
        ::y_sign, ::x_sign
    ]
    assert np.abs(next(iter(Video(path))).pixels - expected.astype(int)).mean() < 8


def test_interlaced_video_has_no_combing_and_keeps_its_times(tmp_path):
    images = np.full((6, 64, 128, 3), (16, 128, 128), np.uint8)
    for field in range(12):  # a bar that moves between the two fields of each frame
        images[field // 2, field % 2 :: 2, 8 * field : 8 * field + 16, 0] = 235
    path = encode_planes(tmp_path / "a.ts", images, options={"flags": "+ildct", "qp": "4"})
    frames = list(Video(path, grey=True))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 25)
    for frame in frames[1:-1]:
        assert np.abs(np.diff(frame.pixels[4:-4].astype(int), axis=0)).mean() < 3  # combed: 32


def test_mid_stream_turn_to_portrait_is_letterboxed(tmp_path):
    segments = [
        encode_video(io.BytesIO(), size=size, container_format="mpegts")
        for size in [(128, 64), (32, 64)]
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(segment.getvalue() for segment in segments))
    frames = list(Video(tmp_path / "a.ts"))
    assert [read_frame_index(frame) for frame in frames] == [*range(30)] * 2
    assert np.flatnonzero(frames[-1].pixels.any(axis=(0, 2))).tolist() == list(range(48, 80))


def test_mid_stream_change_of_sample_aspect_ratio_is_applied(tmp_path):
    segments = [
        encode_video(
            io.BytesIO(), size=(width, 64), container_format="mpegts", sample_aspect_ratio=ratio
        )
        for width, ratio in [(128, Fraction(1)), (64, Fraction(2))]
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(segment.getvalue() for segment in segments))
    assert read_frame_index(list(Video(tmp_path / "a.ts"))[40]) == 2 * 10
