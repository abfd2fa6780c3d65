"""Static scenes with strong parallax, as tracks of 3D points. Lengths are in meters."""

import cv2
import numpy as np
import pytest

from visionsub.motion.frames import TrackedFrame
from visionsub.motion.objects.plane_parallax import PlaneParallaxModel
from visionsub.motion.objects.streaming import segment_in_windows

SIZE, FOCAL_PX, CAMERA_HEIGHT_M = (640, 360), 500, 1.6
PIXELS = np.random.default_rng(0).uniform(-1, 1, (2600, 2)) * (360, 200)
PIXELS[:40] = np.linspace((0, -140), (8, 140), 40)  # along an edge
X, Y = PIXELS.T / FOCAL_PX  # each point's direction in the first frame


def simulate_tracks(depth, translation, yaw=0.0, point_velocity=0.0, frame_count=30):
    """Project the points; `translation`, `yaw` and `point_velocity` are per frame."""
    rng = np.random.default_rng(1)
    points = np.column_stack([X, Y, np.ones_like(X)]) * depth[:, None]
    for t in range(frame_count):
        rotation = cv2.Rodrigues(np.array([0.0, -yaw * t, 0]))[0]
        camera_points = (points + t * (point_velocity - np.array(translation))) @ rotation.T
        xy = FOCAL_PX * camera_points[:, :2] / camera_points[:, 2:] + np.divide(SIZE, 2)
        ids = np.flatnonzero(((xy > 0) & (xy < SIZE)).all(axis=1))
        yield TrackedFrame(t, t / 25, ids, rng.normal(xy[ids], 0.05), cut=False)


def count_objects(frames):
    return max(frame.labels.max() for frame in segment_in_windows(frames, size=SIZE))


def make_landscape():
    """Return the depths of a ground plane, far mountains and a box, and the box's points."""
    is_crate = (np.abs(X) < 0.15) & (Y > 0) & (Y < CAMERA_HEIGHT_M / 6)
    return np.where(is_crate, 6, np.where(Y > 0.1, CAMERA_HEIGHT_M / np.abs(Y), 500)), is_crate


@pytest.mark.parametrize("yaw", [0, -0.005], ids=["slide", "orbit"])
def test_near_ground_with_far_background_is_background(yaw):
    assert count_objects(simulate_tracks(make_landscape()[0], (0.03, 0, 0), yaw)) == 0


def test_moving_box_on_near_ground_is_an_object():
    depth, is_crate = make_landscape()
    assert (
        count_objects(
            simulate_tracks(depth, (0.03, 0, 0), point_velocity=np.outer(is_crate, (0, -0.02, 0)))
        )
        == 1
    )


def test_post_in_front_of_slanted_wall_is_background():
    is_post = (np.abs(X + 0.2) < 0.07) & (Y > -0.1)
    assert (
        count_objects(simulate_tracks(np.where(is_post, 3, 8 / (1 + 0.7 * X)), (0.012, 0, 0))) == 0
    )


def test_collinear_sliding_tracks_are_not_an_object():
    is_edge = np.arange(len(X)) < 40
    point_velocity = np.outer(is_edge, (0, 0.02, 0))
    assert (
        count_objects(
            simulate_tracks(np.full(len(X), 10), (0, 0, 0), point_velocity=point_velocity)
        )
        == 0
    )


def test_plane_parallax_fits_fast_pan_with_translation():
    frames = list(simulate_tracks(make_landscape()[0], (0.03, 0, 0.06), 0.025, frame_count=9))
    ids = np.intersect1d(frames[0].ids, frames[-1].ids)[:400]
    xy = np.array([frame.xy[np.isin(frame.ids, ids)] for frame in frames]) - np.divide(SIZE, 2)
    points = xy @ [1, 1j]
    flow = np.diff(points, axis=0)
    model = PlaneParallaxModel.fit(
        points[:-1] / np.hypot(320, 180), flow, np.ones(flow.shape, bool)
    )
    assert np.median(model.residuals) < 0.12
