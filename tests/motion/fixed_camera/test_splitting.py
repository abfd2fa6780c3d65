import numpy as np
import pytest

from visionsub.motion.blobs import Blob
from visionsub.motion.fixed_camera.splitting import count_whole_objects


def make_silhouette(*boxes):
    mask = np.zeros((120, 120), np.uint8)
    for x, y, width, height in boxes:
        mask[y : y + height, x : x + width] = 1
    return Blob.from_mask(mask)


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        pytest.param([(0, 0, 15, 45), (20, 2, 15, 45), (10, 15, 15, 5)], 2, id="two people"),
        pytest.param([(0, 0, 30, 20), (5, 25, 36, 26), (15, 15, 6, 15)], 2, id="two cars"),
        pytest.param([(0, 0, 20, 25), (0, 25, 7, 30), (13, 25, 7, 30)], 1, id="one person"),
        pytest.param([(0, 0, 50, 22), (0, 22, 8, 14), (42, 22, 8, 14)], 1, id="one animal"),
    ],
)
def test_count_whole_objects(boxes, expected):
    assert count_whole_objects(make_silhouette(*boxes)) == expected
