import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionsub.datasets.labeled_tracks import read_hopkins, read_kt3d
from visionsub.datasets.rigid_tracks import make_tracks
from visionsub.engine.labels import clustering_accuracy
from visionsub.errors import InputError, ParameterError
from visionsub.motion import segment_sightings, segment_tracks
from visionsub.motion.rigid.assignment import MultibodyModel, estimate_jitter
from visionsub.motion.rigid.preference import compute_track_affinity, select_frame_pairs
from visionsub.motion.rigid.reconstruction import RigidMotion, TrackSpans, select_span_frames
from visionsub.motion.track_table import TrackTable

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("n_motions", [1, 3])
@pytest.mark.parametrize(
    "scene",
    [{}, {"noise": 0}, {"noise": 2}, {"life": 14}, {"forward": 4}, {"outliers": 0.1}],
    ids=str,
)
def test_motion_count_background_and_outliers_are_recovered(n_motions, scene):
    xy, truth = make_tracks(400, 25, n_motions, **scene)
    result = segment_tracks(xy)
    assert result.n_motions == n_motions
    assert clustering_accuracy(truth, result.labels) > 0.98
    assert np.mean(result.labels[truth == 0] == 0) > 0.98


def test_more_motions_than_initial_subclusters_are_found():
    xy, truth = make_tracks(1000, 25, 12)
    assert clustering_accuracy(truth, segment_tracks(xy).labels) > 0.99


def test_static_background_with_integer_coordinates():
    xy, truth = make_tracks(noise=0)
    xy[truth == 0] = xy[truth == 0, :1]
    assert clustering_accuracy(truth, segment_tracks(xy.round().astype(np.int16)).labels) == 1


def test_nonrigid_body_is_not_rejected_as_outliers():
    xy, truth = make_tracks(noise=0.1)
    xy[truth == 2] += np.random.default_rng(0).normal(0, 1.5, xy[truth == 2].shape)
    assert clustering_accuracy(truth, segment_tracks(xy).labels) > 0.98


@pytest.mark.parametrize("n_motions", [None, 3])
@pytest.mark.parametrize("scene", [{}, {"life": 16}, {"outliers": 0.05}], ids=str)
def test_body_with_noisier_tracks_than_the_background_is_found(n_motions, scene):
    xy, truth = make_tracks(400, 30, 3, seed=4, **scene)
    xy[truth == 1] += np.random.default_rng(0).normal(0, 2.5, xy[truth == 1].shape)
    assert clustering_accuracy(truth, segment_tracks(xy, n_motions).labels) > 0.97


def test_jitter_measures_white_noise_but_not_drift_or_camera_shake():
    rng = np.random.default_rng(0)
    noise, steps = rng.normal(0, 2, (2, 200, 40, 2))
    shake = rng.normal(0, 20, (40, 2))
    assert estimate_jitter(noise + shake) == pytest.approx(2 * 2**2, rel=0.15)
    assert abs(estimate_jitter(steps.cumsum(axis=1) + shake)) < 0.4
    assert np.isnan(estimate_jitter(noise[:, :3]))


@pytest.mark.parametrize(
    "scene", [{"noise": 3, "outliers": 0.1}, {"n_tracks": 1500, "n_frames": 60, "life": 8}], ids=str
)
def test_row_order_has_no_effect(scene):
    xy = make_tracks(**scene)[0].round()
    order = np.random.default_rng(0).permutation(len(xy))
    assert np.array_equal(segment_tracks(xy[order]).labels, segment_tracks(xy).labels[order])


def test_energy_is_lower_for_the_true_bodies_than_for_a_split_background():
    xy, truth = make_tracks()
    xy = (xy - xy.mean(axis=(0, 1))) / 150
    frame_pairs = select_frame_pairs(np.ones(xy.shape[:2], bool))
    affinity = compute_track_affinity(xy, frame_pairs, np.random.default_rng(0))
    wrong = np.where(truth > 0, 2, xy[:, 0, 0] > 0)
    energies = [MultibodyModel(xy, labels).compute_energy(affinity) for labels in (truth, wrong)]
    assert energies[0] < energies[1]


@pytest.mark.parametrize("scale", [1 / 640, 100])
def test_long_sequence_is_segmented_in_any_unit(scale):
    xy, truth = make_tracks(3000, 80, life=12)
    assert clustering_accuracy(truth, segment_tracks(xy * scale - 0.5).labels) > 0.9


def test_long_table_in_normalized_coordinates_keeps_its_objects_and_positions():
    xy, truth = make_tracks(3000, 80, life=12)
    xy = xy / 320 - 1
    frames, tracks = np.nonzero(~np.isnan(xy[..., 0]).T)
    table = TrackTable(track=tracks, frame=frames, time=frames / 25, xy=xy[tracks, frames])
    segmented = list(segment_sightings(table))
    labels = np.concatenate([frame.labels for frame in segmented])
    assert clustering_accuracy(truth[tracks], labels) > 0.9
    assert np.array_equal(np.concatenate([frame.xy for frame in segmented]), table.xy)


def test_tracks_outside_the_sample_are_assigned():
    xy, truth = make_tracks(8000, 20, life=12, outliers=0.05)
    assert clustering_accuracy(truth, segment_tracks(xy).labels) > 0.98


def test_short_tracks_of_a_long_sequence_are_segmented():
    xy, truth = make_tracks(8000, 100, life=15)
    assert clustering_accuracy(truth, segment_tracks(xy, 3).labels) > 0.9


def test_result_is_deterministic_and_scale_invariant():
    xy, _ = make_tracks()
    xy.setflags(write=False)
    labels = segment_tracks(xy).labels
    for equivalent in (xy, xy / 640 - 0.5, xy.astype(np.float32), xy.tolist()):
        assert np.array_equal(segment_tracks(equivalent).labels, labels)


def test_track_far_outside_the_image_does_not_affect_others():
    xy, truth = make_tracks()
    xy[0, 5:], truth[0] = 1e7, -1
    assert clustering_accuracy(truth, segment_tracks(xy).labels) > 0.99


def test_tracks_visible_at_most_once_are_outliers():
    xy, _ = make_tracks()
    xy[0] = xy[1, 1:, 0] = np.nan
    assert np.flatnonzero(segment_tracks(xy).labels == -1).tolist() == [0, 1]
    assert segment_tracks(np.empty((0, 5, 2))).n_motions == 0


@given(st.integers(0, 70), st.integers(2, 12), st.floats(0, 0.9), st.sampled_from([None, 1, 2, 4]))
def test_arbitrary_tracks_give_labels_or_input_error(tracks, frames, missing_fraction, n_motions):
    rng = np.random.default_rng(tracks)
    xy = rng.integers(0, 1 + tracks % 7, (tracks, frames, 2)).astype(float)
    xy[rng.random((tracks, frames)) < missing_fraction] = np.nan
    try:
        labels = segment_tracks(xy, n_motions).labels
    except InputError as error:
        assert "too few" in str(error)
    else:
        assert labels.shape == (tracks,)
        assert labels.max(initial=0) < (n_motions or 30)


@pytest.mark.parametrize(
    ("xy", "n_motions", "error", "message"),
    [
        (np.zeros((2, 30, 9)), None, InputError, "shape"),
        (np.zeros((30, 1, 2)), None, InputError, "2 frames or more"),
        (np.full((30, 5, 2), np.inf), None, InputError, "infinite"),
        ([[[0, 0]], [[0, 0], [1, 1]]], None, InputError, "pad"),
        (np.zeros((30, 5, 2), complex), None, InputError, "real"),
        (np.zeros((30, 5, 2)), 9, InputError, "too few"),
        (np.zeros((30, 5, 2)), 0, ParameterError, "at least 1"),
    ],
)
def test_invalid_input_error_names_the_cause(xy, n_motions, error, message):
    with pytest.raises(error, match=message):
        segment_tracks(xy, n_motions)


def test_reprojection_error_separates_perspective_bodies():
    xy, truth = make_tracks(noise=0, forward=5)
    spans = TrackSpans.from_tracks(xy, select_span_frames(xy))
    errors = RigidMotion.fit(spans[truth == 0]).compute_errors(spans)
    assert errors[truth == 0].max() < 1e-2 < 1 < errors[truth > 0].min()


def test_accuracy_on_hopkins(data):
    sequences = read_hopkins(data / "motion/hopkins155")[::3]
    assert (
        np.mean([s.compute_error(segment_tracks(s.xy, s.n_motions).labels) for s in sequences])
        < 0.003
    )
    assert np.mean([segment_tracks(s.xy).n_motions == s.n_motions for s in sequences]) > 0.87


def test_sequence_that_misleads_greedy_merging_is_stable_over_seeds(data):
    (sequence,) = (s for s in read_hopkins(data / "motion/hopkins155") if s.name == "2T3RCRTP_g23")
    results = [segment_tracks(sequence.xy, 2, seed=seed) for seed in range(10)]
    assert max(sequence.compute_error(result.labels) for result in results) < 0.03


def test_accuracy_on_kt3d(data):
    sequences = read_kt3d(data / "motion/kt3dmoseg")
    assert (
        np.mean([s.compute_error(segment_tracks(s.xy, s.n_motions).labels) for s in sequences])
        < 0.055
    )
