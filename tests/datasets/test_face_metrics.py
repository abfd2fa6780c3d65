import numpy as np
import pytest

from visionsub.datasets.face_metrics import (
    IdentificationTrial,
    compute_iou,
    count_detected,
    find_central_box,
    match_eyes,
)


def test_compute_iou():
    assert compute_iou([0, 0, 2, 2], [[1, 0, 2, 2], [5, 5, 1, 1]])[0] == pytest.approx([1 / 3, 0])


def test_count_detected_matches_boxes_one_to_one():
    truth = [[0, 0, 10, 10], [2, 0, 10, 10]]
    assert count_detected([[0, 0, 10, 10], [0, 1, 10, 10]], truth) == 1
    assert count_detected([], truth) == 0


def test_match_eyes_checks_position_and_scale():
    boxes = [[0, 0, 50, 50], [0, -20, 50, 50], [0, 0, 200, 200], [20, 0, 50, 50]]
    assert list(match_eyes(boxes, np.array([[15, 20], [35, 20]]))) == [True, False, False, False]


def test_find_central_box():
    assert find_central_box([[40, 90, 20, 20], [90, 40, 20, 20]], (100, 200)) == 1


def test_trial_rates_count_undetected_faces_as_misses():
    scores = np.array([[0.9, 0.1], [0.1, 0.3], [-np.inf, -np.inf], [0.6, 0], [0.2, 0.1]])
    trial = IdentificationTrial(scores, np.array([[0], [1], [0], [-1], [-1]]) == [0, 1])
    thresholds = np.full(2, 0.5)
    assert trial.compute_rank_one_rate() == pytest.approx(2 / 3)
    assert trial.compute_tpir(thresholds) == pytest.approx(1 / 3)
    assert trial.compute_fpir(thresholds) == 0.5
    assert trial.compute_verification_rates(thresholds) == pytest.approx((1 / 3, 1 / 7))
