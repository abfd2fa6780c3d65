"""Grouping and association, on tracks of squares that move over a plane."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionsub.errors import ParameterError
from visionsub.motion.frames import TrackedFrame
from visionsub.motion.objects.streaming import (
    _renumber_by_appearance,
    segment_array_in_windows,
    segment_in_windows,
)

SIZE, HALF_SIDE_PX = (480, 320), 40


def simulate_squares(frame_count, *paths, pan=0.0, occluder=(0, 0), cut=None):
    """Return frames and their true labels. A path maps a frame index to a square's center.

    Later squares occlude earlier ones, and the static `occluder`, a range of x, occludes all.
    A point that reappears starts a new track.
    """
    rng = np.random.default_rng(0)
    background = rng.uniform((-150, 0), (630, 320), (1200, 2))
    squares = rng.uniform(-HALF_SIDE_PX, HALF_SIDE_PX, (len(paths), 70, 2))
    truth = np.repeat(np.arange(len(paths) + 1), [len(background), *[70] * len(paths)])
    ids, frames, labels = np.arange(len(truth)), [], []
    for t in range(frame_count):
        centers = [np.array(path(t)) for path in paths]
        xy = np.vstack(
            [background + np.array([pan * t, 0]), *(squares + np.reshape(centers, (-1, 1, 2)))]
        )
        is_visible = ((xy > 0) & (xy < SIZE)).all(axis=1)
        for label, center in enumerate(centers, 1):
            is_visible &= (truth >= label) | (np.abs(xy - center).max(axis=1) > HALF_SIDE_PX)
        is_visible &= (truth == 0) | (xy[:, 0] < occluder[0]) | (xy[:, 0] > occluder[1])
        ids = ids + len(ids) * (~is_visible | (t == cut))
        noisy = xy + rng.normal(0, 0.1, xy.shape)
        frames.append(TrackedFrame(t, t / 25, ids[is_visible], noisy[is_visible], cut=t == cut))
        labels.append(truth[is_visible])
    return frames, labels


def get_labels_by_motion(frames, truth, n_motions=None):
    """Return, for each true motion, the labels of more than 5% of its points."""
    predicted = np.concatenate([f.labels for f in segment_in_windows(frames, n_motions, size=SIZE)])
    truth = np.concatenate(truth)
    histograms = (
        np.unique(predicted[truth == k], return_counts=True) for k in range(truth.max() + 1)
    )
    return [labels[counts > counts.sum() / 20].tolist() for labels, counts in histograms]


def move_right(t):
    return 60 + 4 * t, 160


@pytest.mark.parametrize("pan", [0, 2])
def test_static_scene_is_only_background(pan):
    assert get_labels_by_motion(*simulate_squares(50, pan=pan)) == [[0]]


def test_object_keeps_its_label_after_stopping():
    assert get_labels_by_motion(*simulate_squares(160, lambda t: move_right(min(t, 25)))) == [
        [0],
        [1],
    ]


def test_object_is_labeled_retroactively_before_it_moves():
    assert get_labels_by_motion(
        *simulate_squares(90, lambda t: move_right(max(t - 55, 0) + 20))
    ) == [[0], [1]]


def test_label_persists_through_occlusion():
    assert get_labels_by_motion(*simulate_squares(90, move_right, occluder=(170, 300))) == [
        [0],
        [1],
    ]


@pytest.mark.parametrize("other", [lambda t: (420 - 4 * t, 170), lambda t: (150 + 2 * t, 200)])
def test_crossing_or_overtaking_objects_remain_distinct(other):
    assert sorted(get_labels_by_motion(*simulate_squares(85, other, move_right))) == [[0], [1], [2]]


def test_separated_objects_with_equal_flow_are_distinct():
    paths = (lambda t: (80 + 4 * t, 85)), (lambda t: (80 + 4 * t, 235))
    assert sorted(get_labels_by_motion(*simulate_squares(40, *paths, pan=-1))) == [[0], [1], [2]]


def test_cannot_link_persists_after_objects_touch():
    paths = (lambda t: (60 + 3 * t, 60 + 2 * min(t, 30))), (lambda t: (60 + 3 * t, 205))
    assert sorted(get_labels_by_motion(*simulate_squares(110, *paths))) == [[0], [1], [2]]


def test_labels_end_at_a_cut():
    assert get_labels_by_motion(*simulate_squares(60, move_right, cut=30)) == [[0], [1, 2]]


@pytest.mark.parametrize("n_motions", [1, 2, 3])
def test_n_motions_sets_the_label_count(n_motions):
    frames, _ = simulate_squares(60, lambda t: (420 - 4 * t, 70), move_right, cut=30)
    labels = np.concatenate([f.labels for f in segment_in_windows(frames, n_motions, size=SIZE)])
    assert set(labels.tolist()) - {-1} == set(range(n_motions))


def test_n_motions_lowers_the_detection_threshold():
    scene = simulate_squares(30, lambda t: (200 + 0.2 * t, 160))
    assert 1 not in get_labels_by_motion(*scene)[1]
    assert get_labels_by_motion(*scene, n_motions=2) == [[0], [1]]


def test_label_on_a_single_track_becomes_outlier():
    output_labels = {-1: -1, 0: 0}
    labels = _renumber_by_appearance(np.array([0, 3, 7, 7, 7, 7]), output_labels)
    assert labels.tolist() == [0, -1, 1, 1, 1, 1]


def test_n_motions_below_one_is_rejected():
    with pytest.raises(ParameterError, match="at least 1"):
        next(segment_in_windows([], 0, size=SIZE))


def test_frames_are_yielded_before_the_input_ends():
    source = iter(simulate_squares(150)[0])
    next(segment_in_windows(source, size=SIZE))
    assert len(list(source)) > 50


@given(
    st.integers(1, 60),
    st.integers(1, 45),
    st.sampled_from([0.0, 0.3, 0.9]),
    st.sampled_from([0.0, 1.0, 300.0]),
    st.sampled_from([None, 1, 3]),
)
@pytest.mark.filterwarnings("error")
def test_arbitrary_tracks_get_valid_labels(tracks, frames, missing_fraction, scale, n_motions):
    rng = np.random.default_rng(tracks)
    xy = scale * (rng.normal(size=(tracks, 1, 2)) + rng.normal(0, 0.1, (tracks, frames, 2)))
    xy[1:][rng.random((tracks - 1, frames)) < missing_fraction] = np.nan
    labels = segment_array_in_windows(xy, n_motions)
    assert labels.shape == (tracks,)
    assert -1 <= labels.min() <= labels.max() < (n_motions or tracks + 1)
