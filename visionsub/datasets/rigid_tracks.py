"""Synthetic tracks of rigid bodies and a background, seen by a moving pinhole camera."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from visionsub.arrays import FloatArray, IntArray

FOCAL_PX, PRINCIPAL_POINT_PX = 600.0, (320.0, 240.0)
BODY_ROTATION_RAD, BODY_TRANSLATION_M = 0.02, 0.04  # per frame
CAMERA_ROTATION_RAD, CAMERA_TRANSLATION_M = 0.003, 0.02
BACKGROUND_FRACTION = 0.5
OUTLIER_STEP_STD_PX = 10.0  # of an outlier's random walk


def make_tracks(
    n_tracks: int = 300,
    n_frames: int = 25,
    n_motions: int = 3,
    *,
    noise: float = 0.3,
    life: int | None = None,
    outliers: float = 0.0,
    forward: float = 0.0,
    seed: int = 0,
) -> tuple[FloatArray, IntArray]:
    """Generate tracks with known motion labels.

    Parameters
    ----------
    n_tracks, n_frames : int
        The size of the result.
    n_motions : int
        The number of motions, including the background.
    noise : float
        The std of the Gaussian noise, in pixels.
    life : int, optional
        The maximum track length, in frames. By default every track is visible in all frames.
    outliers : float
        The expected fraction of tracks that follow a random walk.
    forward : float
        The camera's total forward translation in meters, toward a scene 10 to 20 m away.
    seed : int
        Seeds the scene and the noise.

    Returns
    -------
    xy : ndarray of shape (n_tracks, n_frames, 2)
        Pixels in a 640 × 480 image, with NaN where a track is not visible.
    labels : ndarray of shape (n_tracks,)
        0 for the background, bodies from 1, and -1 for outliers.

    Examples
    --------
    >>> xy, labels = make_tracks(100, 10, 2)
    >>> xy.shape, labels.max().item()
    ((100, 10, 2), 1)
    """
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_motions > 1, n_motions, n_tracks)
    labels[rng.random(n_tracks) < BACKGROUND_FRACTION] = 0
    depth = rng.uniform(10, 20, (n_tracks, 1))
    rays = np.hstack([rng.uniform(-1, 1, (n_tracks, 2)) * (0.5, 0.38), np.ones((n_tracks, 1))])
    paths = np.repeat((depth * rays)[None], n_frames, axis=0)
    for body in range(1, n_motions):
        angle = 2 * np.pi * body / (n_motions - 1)
        shape = rng.uniform(-0.7, 0.7, (np.sum(labels == body), 3))
        center = np.array([2.2 * np.cos(angle), 1.6 * np.sin(angle), 9])
        moved = _apply_rigid_motion(
            np.tile(shape, (n_frames, 1, 1)), BODY_ROTATION_RAD, BODY_TRANSLATION_M, rng
        )
        paths[:, labels == body] = center + moved
    paths = _apply_rigid_motion(paths, CAMERA_ROTATION_RAD, CAMERA_TRANSLATION_M, rng)
    paths[..., 2] -= np.linspace(0, forward, n_frames)[:, None]
    xy = (FOCAL_PX * paths[..., :2] / paths[..., 2:] + PRINCIPAL_POINT_PX).swapaxes(0, 1)
    xy += rng.normal(0, noise, xy.shape)
    is_outlier = rng.random(n_tracks) < outliers
    xy[is_outlier] += rng.normal(0, OUTLIER_STEP_STD_PX, xy[is_outlier].shape).cumsum(axis=1)
    if life is not None:
        age = np.arange(n_frames) - rng.integers(-life // 2, n_frames - life // 2, (n_tracks, 1))
        xy[(age < 0) | (age >= life)] = np.nan
    return xy, np.where(is_outlier, -1, labels)


def _apply_rigid_motion(
    paths: FloatArray, rotation_rad: float, translation_m: float, rng: Generator
) -> FloatArray:
    """Apply a smooth random motion of about these speeds to (n_frames, n_points, 3)."""
    period = rng.uniform(12, 30, 6)
    sinusoids = period * np.sin(
        np.arange(len(paths))[:, None] / period + rng.uniform(0, 2 * np.pi, 6)
    )
    angles, translations = np.hsplit(sinusoids - sinusoids[0], 2)
    rotations = Rotation.from_rotvec(rotation_rad * angles).as_matrix()
    return np.asarray(paths @ rotations.swapaxes(1, 2) + translation_m * translations[:, None])
