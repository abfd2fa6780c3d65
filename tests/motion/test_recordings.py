import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from visionsub.errors import InputError, ParameterError
from visionsub.media.photo import read_photo
from visionsub.motion import (
    CleanPlateEstimator,
    Event,
    LineCounter,
    RegionFilter,
    SegmentedFrame,
    Summary,
    format_mot_rows,
    render_background_mask,
    render_matte,
)
from visionsub.motion.colmap import ColmapWriter

FPS = 10
BACKGROUND_XY = np.random.default_rng(0).uniform(0, 120, (40, 2))
SCENE = np.random.default_rng(0).integers(0, 200, (120, 200, 3), np.uint8)


def make_frame(index, boxes, *, cut=False, camera_shift=0, fps=FPS):
    """Return a 200 × 120 frame with 40 background tracks and one track for each object."""
    mask = np.zeros(SCENE.shape[:2], np.uint16)
    for label, box in boxes.items():
        x, y, width, height = map(int, box)
        mask[y : y + height, x : x + width] = label
    xy = np.vstack([BACKGROUND_XY + camera_shift, *(box[:2] for box in boxes.values())])
    ids = np.array([*range(40), *(100 + label for label in boxes)])
    labels = np.array([0] * 40 + list(boxes))
    return SegmentedFrame(index, index / fps, ids, xy, cut, labels, mask, mask_boxes=boxes)


def detect_events(boxes_by_frame, fps=FPS):
    summary = Summary()
    for index, boxes in enumerate(boxes_by_frame):
        summary.add(make_frame(index, boxes, fps=fps))
    return summary.events


def count_crossings(line, centers, cut_index=None):
    counter = LineCounter(line)
    for index, center in enumerate(centers):
        boxes = {} if center is None else {1: (center[0] - 10, center[1] - 10, 20, 20)}
        counter.add(make_frame(index, boxes, cut=index == cut_index))
    return counter


def estimate_plate(frames):
    estimator = CleanPlateEstimator()
    for frame in frames:
        estimator.add(np.where(frame.mask[..., None] > 0, np.uint8(255), SCENE), frame)
    return estimator.compute_plate()


def test_events_span_short_gaps_and_split_at_long_gaps():
    first, second, third = ([{label: (10, 10, 20, 20)}] * 5 for label in (1, 2, 3))
    events = detect_events([{}] * 3 + first + [{}] * 15 + second + [{}] * 25 + third)
    assert events == (Event(0.3, 2.7, (1, 2)), Event(5.3, 5.7, (3,)))


def test_consecutive_frames_of_a_time_lapse_are_one_event():
    assert detect_events([{1: (10 * i, 0, 9, 9)} for i in range(4)], 0.2) == (Event(0, 15, (1,)),)


def test_parked_object_ends_its_event_and_starts_another_when_it_leaves():
    positions = [0, 10, *(20 + index % 2 for index in range(60)), 30, 40]
    events = detect_events([{1: (x, 0, 40, 20)} for x in positions], fps=1)
    assert events == (Event(0, 12, (1,)), Event(62, 63, (1,)))


@pytest.mark.parametrize(
    ("line", "start", "end", "direction"),
    [
        ((100, 0, 100, 120), (60, 60), (140, 60), "right"),
        ((100, 0, 100, 120), (140, 60), (60, 60), "left"),
        ((0, 60, 200, 60), (100, 20), (100, 100), "down"),
        ((20, 40, 180, 80), (100, 100), (100, 20), "up"),
    ],
)
def test_crossing_does_not_depend_on_the_order_of_end_points(line, start, end, direction):
    for points in (line, line[2:] + line[:2]):
        counter = count_crossings(points, np.linspace(start, end, 4).tolist())
        assert counter.to_dict()["crossings"] == [{"time": 0.15, "id": 1, "direction": direction}]


@given(st.lists(st.floats(-3.9, 3.9), max_size=30), st.booleans())
def test_jitter_on_the_line_is_not_counted(offsets, is_returning):
    positions = [60, *(100 + offset for offset in offsets), 60 if is_returning else 140]
    counter = count_crossings((100, 0, 100, 120), [(x, 60) for x in positions])
    assert counter.counts == {"left": 0, "right": 0 if is_returning else 1}


def test_passing_beyond_an_end_point_is_not_a_crossing():
    counter = count_crossings((100, 0, 100, 60), [(60, 90), (140, 90), (140, 30), (60, 30)])
    assert counter.counts == {"left": 1, "right": 0}


@pytest.mark.parametrize(
    ("gap", "cut_index", "expected"), [(10, None, 1), (60, None, 0), (0, 1, 0)]
)
def test_crossing_survives_an_occlusion_but_not_a_cut_or_a_timeout(gap, cut_index, expected):
    centers = [(60, 60), *[None] * gap, (140, 60)]
    assert len(count_crossings((100, 0, 100, 120), centers, cut_index).crossings) == expected


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        ([], [], [1, 2]),
        ([(0, 0, 100, 120)], [], [1]),
        ([(100, 120, 0, 0), [(100, 0), (200, 0), (200, 120)]], [], [1, 2]),
        ([(160, 30, 165, 35)], [], [2]),  # much smaller than the object
        ([(0, 0, 152, 120)], [], [1]),  # touches the second object
        ([], [(0, 0, 100, 120), (0, 0, 90, 110)], [2]),
        ([], [(0, 0, 200, 40)], [1, 2]),
        ([(0, 0, 200, 120)], [(100, 0, 200, 120)], [1]),
        ([(0, 100, 200, 120)], [], []),
    ],
)
def test_regions_select_whole_objects(include, exclude, expected):
    frame = make_frame(0, {1: (20, 20, 40, 40), 2: (150, 20, 40, 40)})
    filtered = RegionFilter(include, exclude).filter_frame(frame)
    assert list(filtered.boxes) == expected
    assert np.unique(filtered.labels).tolist() == [0, *expected]
    assert np.array_equal(filtered.mask, frame.mask * np.isin(frame.mask, expected))


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ((1, 2, 3), r"\(1, 2, 3\) must be pairs"),
        ((5, 5), "5,5 has no area"),
        ((0.1, 0.1, 0.9, 0.9), "0.1,0.1,0.9,0.9 has no area.*in pixels"),
        ((0, 0, 50, 0, 0, 50, 60, 60), "60,60 has edges that cross"),
        ((0, 0, np.nan, 5), "nan,5 must have finite"),
    ],
)
def test_invalid_region_is_named(region, message):
    with pytest.raises(ParameterError, match=message):
        RegionFilter([region])


def test_mot_rows_are_one_based():
    frame = make_frame(0, {2: (0, 5, 10, 20)})
    assert format_mot_rows(frame) == "1,2,1.00,6.00,10.00,20.00,1,-1,-1,-1\n"


def test_matte_is_feathered_and_background_mask_has_a_margin():
    frame = make_frame(0, {300: (50, 40, 40, 40)})
    matte, mask = render_matte(frame), render_background_mask(frame)
    assert (matte[60, 70], matte[60, 40]) == (255, 0)
    assert 0 < matte[60, 49] < 128 < matte[60, 50] < 255
    assert mask[60, 46:50].tolist() == [255, 255, 0, 0]
    with pytest.raises(InputError, match="masks=True"):
        render_matte(replace(frame, mask=None))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_colmap_mask_has_the_name_and_stored_orientation_of_its_image(tmp_path, orientation):
    stored, exif = np.full((60, 100), 255, np.uint8), Image.Exif()
    stored[8:24, 16:40], exif[0x0112] = 0, orientation
    Image.fromarray(stored).save(path := tmp_path / "IMG_7.jpg", exif=exif)
    with Image.open(path) as image:
        mask = (np.array(ImageOps.exif_transpose(image)) < 128).astype(np.uint16)
    frame = replace(make_frame(0, {}), mask=mask)
    ColmapWriter(tmp_path / "out", [path]).add(read_photo(path).pixels, frame)
    stored[7:25, 15:41] = 0  # the margin
    assert np.array_equal(Image.open(tmp_path / "out/masks/IMG_7.jpg.png"), stored)
    assert (tmp_path / "out/images/IMG_7.jpg").read_bytes() == path.read_bytes()


def test_plate_is_exact_where_the_background_shows_in_a_single_frame():
    plate = estimate_plate(
        make_frame(index, {1: (100 if index == 51 else 20, 20, 40, 40)}) for index in range(100)
    )
    assert np.array_equal(plate.pixels, SCENE)
    assert (plate.is_whole_video, plate.occluded_fraction) == (True, 0)


def test_plate_reports_pixels_that_are_never_uncovered():
    plate = estimate_plate(make_frame(index, {1: (20, 20, 40, 40)}) for index in range(5))
    assert plate.occluded_fraction == pytest.approx(44 * 44 / (200 * 120))


def test_panning_camera_has_no_plate():
    assert (
        estimate_plate(make_frame(index, {}, camera_shift=index / 4) for index in range(60)) is None
    )


def test_plate_comes_from_the_longest_fixed_view():
    plate = estimate_plate(
        make_frame(index, {}, cut=index == 25, camera_shift=max(0, index - 65))
        for index in range(80)
    )
    assert (plate.start, plate.end, plate.is_whole_video) == (2.5, 6.5, False)


def test_plate_memory_is_bounded():
    tracemalloc.start()
    estimate_plate(make_frame(index, {}) for index in range(400))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 120 * SCENE.nbytes
