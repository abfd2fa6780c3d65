"""Rigid motion segmentation: a model of a sample of the tracks, then every track's label."""

import numpy as np
from numpy.random import Generator

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.threads import use_single_blas_thread
from visionsub.errors import InputError
from visionsub.motion.frames import OUTLIER
from visionsub.motion.rigid.assignment import ERROR_FLOOR
from visionsub.motion.rigid.preference import (
    count_neighbor_votes,
    select_frame_pairs,
)
from visionsub.motion.rigid.reconstruction import MIN_TRACKS
from visionsub.motion.rigid.selection import select_model

MAX_SAMPLE_TRACKS = 1200  # the affinity is dense; other tracks are assigned to the sample's motions
ASSIGNMENT_BLOCK_TRACKS = 4000
DITHER_STD = ERROR_FLOOR**0.5 / 4  # breaks the ties in noise-free data, such as a static background


@use_single_blas_thread()
def segment_rigid_motions(xy: FloatArray, n_motions: int | None, rng: Generator) -> IntArray:
    """Find the rigid bodies in a sample of the tracks, and assign every track to one of them.

    Parameters
    ----------
    xy : ndarray of shape (n_tracks, n_frames, 2)
        Positions, with NaN where missing. It is normalized in place.
    n_motions : int or None
        The number of motions, including the background; None estimates it.
    rng : Generator
        Draws the sample and the hypotheses.

    Returns
    -------
    ndarray of shape (n_tracks,)
        0 for the background, objects from 1 by decreasing size, and -1 for outliers.
    """
    is_visible = ~np.isnan(xy[..., 0])
    frame_pairs = select_frame_pairs(is_visible)
    is_sampled = _sample_tracks(is_visible, frame_pairs, rng)
    sample = normalize_and_sample(xy, is_sampled, rng)
    model, affinity = select_model(sample, frame_pairs, n_motions, rng)
    labels = np.empty(len(xy), int)
    labels[is_sampled] = model.assign_tracks(sample, affinity @ model.memberships)
    remaining = np.flatnonzero(~is_sampled)
    for start in range(0, len(remaining), ASSIGNMENT_BLOCK_TRACKS):
        block = remaining[start : start + ASSIGNMENT_BLOCK_TRACKS]
        votes = count_neighbor_votes(xy[block], sample, model.memberships)
        labels[block] = model.assign_tracks(xy[block], votes)
    return _renumber_background_first(xy[np.arange(len(xy)), is_visible.argmax(axis=1)], labels)


def normalize_and_sample(xy: FloatArray, is_sampled: BoolArray, rng: Generator) -> FloatArray:
    """Give the sample zero mean and unit std by changing `xy` in place, and return it dithered."""
    xy -= np.nanmean(xy[is_sampled], axis=(0, 1))
    xy /= np.nanstd(xy[is_sampled]) or 1
    return xy[is_sampled] + rng.normal(0, DITHER_STD, xy[is_sampled].shape)


def _sample_tracks(is_visible: BoolArray, frame_pairs: IntArray, rng: Generator) -> BoolArray:
    spans_pair = is_visible[:, frame_pairs[:, 0]] & is_visible[:, frame_pairs[:, 1]]
    candidates = np.flatnonzero(spans_pair.any(axis=1))
    if len(candidates) < 2 * MIN_TRACKS:
        raise InputError(
            f"{len(candidates)} tracks of xy are visible in common pairs of frames, which is too "
            f"few; give at least {2 * MIN_TRACKS} tracks without gaps"
        )
    return np.isin(np.arange(len(is_visible)), rng.permutation(candidates)[:MAX_SAMPLE_TRACKS])


def _renumber_background_first(positions: FloatArray, labels: IntArray) -> IntArray:
    """Give label 0 to the group with the largest spatial variance, and order the rest by size."""
    groups = np.unique(labels[labels != OUTLIER]).tolist()
    variances = {group: positions[labels == group].var(axis=0).sum() for group in groups}
    max_variance = max(variances.values(), default=0)
    groups.sort(key=lambda group: (variances[group] < max_variance, -np.sum(labels == group)))
    lookup = np.full(labels.max() + 2, OUTLIER)  # the outliers index the last entry
    lookup[groups] = np.arange(len(groups))
    return lookup[labels]
