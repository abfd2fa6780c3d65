"""The input types, drawing, serialization and errors of the public functions."""

import json
from itertools import repeat

import numpy as np
import pytest

from visionsub.datasets.rigid_tracks import make_tracks
from visionsub.datasets.road_scene import RoadScene
from visionsub.errors import InputError, ParameterError
from visionsub.media.photo import write_image
from visionsub.media.video import Frame, Video
from visionsub.motion import (
    Summary,
    TrackTable,
    draw_motions,
    read_tracks,
    segment_frames,
    segment_sightings,
    segment_tracks,
    segment_video,
    write_tracks,
)
from visionsub.motion.tracks import Segmenter, select_segmenter

BLACK_IMAGE = np.zeros((48, 64, 3), np.uint8)


@pytest.fixture(scope="module")
def images():
    return [image for image, _ in RoadScene("pan", objects=1, frames=10, size=(400, 300))]


@pytest.fixture(scope="module")
def frame_directory(images, tmp_path_factory):
    directory = tmp_path_factory.mktemp("frames")
    for index, image in enumerate(images):
        write_image(directory / f"{index}.png", image)
    return directory


@pytest.fixture(scope="module")
def result(frame_directory):
    return segment_video(frame_directory, masks=True)


def reuse_buffer(images):
    buffer = np.empty_like(images[0])
    for image in images:
        buffer[:] = image
        yield buffer


@pytest.mark.parametrize("convert", [list, np.array, reuse_buffer])
def test_arrays_give_the_same_result_as_files(images, result, convert):
    actual = segment_video(convert(images), masks=True)
    assert len(actual.motions) == 2
    assert actual.to_dict() == result.to_dict()
    assert np.array_equal(actual.frames[5].mask, result.frames[5].mask)


@pytest.mark.parametrize(
    "convert", [str, lambda path: Video(path, grey=True, max_side=50), lambda p: iter(Video(p))]
)
def test_segment_frames_accepts_path_video_and_frames(frame_directory, result, convert):
    summary = Summary()
    for frame in segment_frames(convert(frame_directory)):
        summary.add(frame)
    assert summary.to_dict() == result.to_dict()


def test_fps_start_and_end_apply_to_iterables():
    frames = segment_video(repeat(BLACK_IMAGE), fps=10, start=0.2, end=0.6).frames
    assert [(frame.index, frame.time) for frame in frames] == [(n, n / 10) for n in range(2, 6)]


def test_large_arrays_are_reported_at_full_size(images):
    enlarged = [image.repeat(2, axis=0).repeat(2, axis=1)[..., 1] for image in images[:4]]
    result = segment_video(enlarged, masks=True)
    assert (result.size, result.frames[0].mask.shape) == ((800, 600), (600, 800))
    assert 780 < result.frames[0].xy[:, 0].max() < 800


def test_draw_motions_returns_a_new_image_that_differs_only_near_objects(images, result):
    image, frame = images[5].copy(), result.frames[5]
    is_changed = (draw_motions(image, frame) != image).any(axis=2)
    assert np.array_equal(image, images[5])
    assert is_changed[frame.mask == 1].mean() > 0.9
    assert is_changed[frame.mask == 0].mean() < 0.05
    without_mask = draw_motions(image[..., 0], frame.with_labels(frame.labels))
    assert np.ptp(without_mask, axis=2)[frame.mask == 1].astype(bool).mean() > 0.7
    with pytest.raises(InputError, match="full-size image"):
        draw_motions(image[::2, ::2], frame)


def test_results_are_serializable_and_have_a_short_repr(result):
    xy, _ = make_tracks(100, 10, 2)
    tracks = segment_tracks(xy), TrackTable.from_array(xy)
    for value in (result, result.frames[0], result.motions[1], Summary(), *tracks):
        assert json.loads(json.dumps(value.to_dict(), allow_nan=False)) == value.to_dict()
        assert len(repr(value)) < 80


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: segment_video(None), InputError, "not NoneType"),
        (lambda: segment_frames(b"data"), InputError, "not bytes"),
        (lambda: segment_video(BLACK_IMAGE), InputError, "single image"),
        (lambda: segment_video([]), InputError, "empty"),
        (lambda: segment_video([BLACK_IMAGE] * 2), InputError, "only 2 frames"),
        (lambda: segment_video([BLACK_IMAGE, None]), InputError, "frame 1"),
        (lambda: segment_video([BLACK_IMAGE, BLACK_IMAGE[1:]]), InputError, "frame 1 has size"),
        (lambda: segment_video([Frame(0, 0.0, BLACK_IMAGE)] * 3), InputError, "increasing"),
        (lambda: segment_video([BLACK_IMAGE] * 3, fps=0), ParameterError, "fps=0"),
        (lambda: segment_video("clip.mp4", fps=30), ParameterError, "iterable of images"),
        (lambda: segment_video("clip.mp4", start="1"), ParameterError, "start='1'"),
        (lambda: segment_video([BLACK_IMAGE] * 3, "2"), ParameterError, "n_motions"),
        (lambda: segment_sightings(np.zeros((9, 9, 2))), InputError, "TrackTable"),
        (lambda: read_tracks(None), InputError, "path must be"),
        (lambda: write_tracks("tracks.csv", None), InputError, "iterable of SegmentedFrame"),
        (lambda: draw_motions(BLACK_IMAGE, None), InputError, "SegmentedFrame"),
        (lambda: Summary().add(BLACK_IMAGE), InputError, "SegmentedFrame"),
    ],
)
def test_invalid_arguments_raise_library_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("track_count", "track_length", "options", "expected"),
    [
        (5000, 30, {}, Segmenter.RIGID),
        (500, 15, {}, Segmenter.RIGID),
        (500, 4, {}, Segmenter.WINDOWED),
        (500, 15, {"is_single_batch": False}, Segmenter.WINDOWED),
        (5000, 15, {}, Segmenter.RIGID_THEN_WINDOWED),
        (5000, 15, {"is_table": True}, Segmenter.WINDOWED),
    ],
)
def test_select_segmenter(track_count, track_length, options, expected):
    assert select_segmenter(30, np.full(track_count, track_length), **options) is expected
