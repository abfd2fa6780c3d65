import numpy as np
import pytest

from visionsub.motion.blobs import Blob
from visionsub.motion.evidence import Instance
from visionsub.motion.fixed_camera.box_smoothing import smooth_boxes
from visionsub.motion.frames import SegmentedFrame
from visionsub.motion.identity import FrameObjects


def smooth_bounds(rows, camera="fixed"):
    def make_objects(index, row):
        no_ids, no_xy = np.empty(0, int), np.empty((0, 2))
        frame = SegmentedFrame(index, index / 25, no_ids, no_xy, False, no_ids, camera=camera)
        blob = Blob(0, 0, np.ones((1, 1), np.uint8)).stretch_to(row)
        return FrameObjects(frame, {1: Instance(1, blob, blob.bounds, None, True)})

    frames = smooth_boxes(make_objects(*item) for item in enumerate(rows))
    return [frame.instances[1].bounds.tolist() for frame in frames]


def test_constant_velocity_adds_no_margin():
    rows = [[7 * index, 10, 7 * index + 20, 70] for index in range(40)]
    assert smooth_bounds(rows) == rows


@pytest.mark.parametrize(("camera", "expected_bottom"), [("fixed", 69), ("moving", 60)])
def test_box_keeps_a_part_that_is_missing_in_one_frame(camera, expected_bottom):
    rows = [[0, 10, 20, 60 if index == 20 else 70] for index in range(40)]
    assert smooth_bounds(rows, camera)[20] == [0, 10, 20, expected_bottom]


def test_box_of_an_erratic_object_encloses_it_with_a_bounded_margin():
    corners = np.random.default_rng(0).integers(0, 200, (40, 2))
    rows = np.hstack([corners, corners + 20])
    margins = (smooth_bounds(rows) - rows) * (-1, -1, 1, 1)
    assert (margins.min(), margins.max()) == (0, 5)
