import numpy as np
import pytest

from visionsub.datasets.motion_video import compute_mask_iou, compute_object_f_measure
from visionsub.motion.frames import TrackedFrame

TRUTH = np.array([[0, 0, 0, 0, 1, 1, 2, 2, 255]], np.uint8)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 0, 0, 0, 7, 7, 3, 3, 3], 1),
        ([0, 0, 0, 0, 1, 1, 1, 1, 0], 1 / 3),
        ([0, 0, 0, 0, 1, -1, -1, -1, 0], 1 / 3),
        ([0] * 9, 0),
    ],
)
def test_object_f_measure_matches_labels_to_regions(labels, expected):
    xy = np.column_stack([np.arange(9.0), np.zeros(9)])
    frame = TrackedFrame(4, 0.0, np.arange(9), xy, cut=False).with_labels(np.array(labels))
    assert compute_object_f_measure([frame], {4: TRUTH}) == pytest.approx(expected)


def test_mask_iou_merges_objects_and_skips_unannotated_pixels():
    assert compute_mask_iou(np.array([[0, 0, 0, 5, 5, 5, 5, 0, 5]]), TRUTH) == 3 / 5
