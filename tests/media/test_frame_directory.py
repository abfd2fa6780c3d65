import numpy as np
import pytest
from PIL import Image

from visionsub.errors import InputError
from visionsub.media import Video


def write_frames(directory, names):
    """Write images whose gray level is 10 times their index in `names`."""
    for index, name in enumerate(names.split()):
        Image.new("L", (16, 8), 10 * index).save(directory / name)


def read_indices(video):
    return [round(frame.pixels.mean() / 10) for frame in video]


@pytest.mark.parametrize(
    "names",
    [
        "0.png 0.04.png 0.25.png 0.5.png 1.png 10.125.png",
        "t1.1.png t1.2.png t1.9.png t1.10.png",
        "10.59.58.png 10.59.59.png 11.0.0.png",
        "10-58-01.png 10-58-02.png 10-59-01.png 10-59-02.png",
        "20270107_0900.png 20270107_1500.png 20270108_0900.png 20270108_1500.png",
        "2027-01-07T09.png 2027-01-07T15.png 2027-01-08T09.png 2027-01-08T15.png",
        "100_9998.png 100_9999.png 101_0001.png",
        "1.jpg 2.png 3.JPG",
        "1_ab.png 2_c4.png 3_9f.png 10_de.png",
        "a.png b.png c.png",
    ],
)
def test_frames_are_sorted_by_their_numbers(tmp_path, names):
    write_frames(tmp_path, names)
    video = Video(tmp_path)
    assert (read_indices(video), video.warnings) == (list(range(len(names.split()))), ())


@pytest.mark.parametrize("others", ["1_mask.png 2_mask.png", "mask1.png mask3.png", "cover.jpg"])
def test_companion_and_stray_images_are_skipped_with_a_warning(tmp_path, others):
    write_frames(tmp_path, f"1.png 2.png 3.png {others}")
    video = Video(tmp_path)
    assert read_indices(video) == [0, 1, 2]
    assert others.split()[0] in video.warnings[0]


@pytest.mark.parametrize(
    "names",
    [
        "left1.png left2.png right1.png right2.png",
        "1.jpg 2.jpg 1.png 2.png",
        "cam1_001.png cam1_002.png cam2_001.png cam2_002.png",
        "001_0.png 001_1.png 002_0.png 002_1.png 003_0.png",
        "cam01_10-59-58.png cam01_10-59-59.png cam02_10-59-58.png cam02_10-59-59.png",
    ],
)
def test_two_equal_sequences_raise_input_error(tmp_path, names):
    write_frames(tmp_path, names)
    with pytest.raises(InputError, match="several sequences"):
        Video(tmp_path)


def test_portrait_frame_is_letterboxed(tmp_path):
    for name, size in {"1.png": (16, 8), "2.png": (8, 16)}.items():
        Image.new("L", size, 255).save(tmp_path / name)
    pixels = list(Video(tmp_path, grey=True))[1].pixels
    assert np.flatnonzero(pixels.all(axis=0)).tolist() == [6, 7, 8, 9]
