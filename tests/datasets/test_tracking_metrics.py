import pytest

from visionsub.datasets.tracking_metrics import compute_tracking_scores

BOX, FAR_BOX = (0, 0, 10, 10), (50, 50, 10, 10)


def test_scores_count_a_miss_a_false_box_and_a_switch():
    predicted = [{1: BOX}, {1: BOX, 9: FAR_BOX}, {1: BOX}, {}, {2: BOX}]
    scores = compute_tracking_scores((boxes, {7: BOX}) for boxes in predicted)
    assert scores == pytest.approx((1 - 3 / 5, 2 * 3 / 10))
