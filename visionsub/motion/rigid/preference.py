"""Track affinity by preference analysis: tracks of one motion rank the same hypotheses highest.

References
----------
T.-J. Chin, H. Wang and D. Suter, "The ordered residual kernel for robust motion subspace
clustering", NIPS 2009.

J. P. Costeira and T. Kanade, "A multibody factorization method for independently moving objects",
IJCV 29(3), 1998: the shape interaction matrix.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.random import Generator

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.consensus import sample_weighted_subsets
from visionsub.engine.graph.affinity import (
    compute_preference_affinity,
    compute_shape_interaction,
    mark_top_k_hypotheses,
)
from visionsub.engine.neighbors import find_nearest_neighbors
from visionsub.motion.rigid.two_view import (
    AFFINE_SAMPLE_SIZE,
    EPIPOLAR_SAMPLE_SIZE,
    compute_affine_residuals,
    compute_sampson_residuals,
)

MODEL_COUNT = 3  # see `_compute_hypothesis_residuals`
HYPOTHESIS_COUNT = 100  # per model and pair of frames
PAIRS_PER_TRACK_LENGTH, MAX_PAIRS = 5, 16  # for each gap between the two frames
MIN_GAP_FRAMES, GAPS_PER_TRACK_LENGTH = 2, 12  # longer tracks get longer gaps
AFFINE_NEIGHBOR_COUNT, EPIPOLAR_NEIGHBOR_COUNT = 15, 30  # from which a local sample is drawn
SHAPE_RANKS = range(3, 13)  # of the trajectory matrix of a few rigid bodies
MAX_SHAPE_FRAMES = 30  # more add nothing at so low a rank
EPSILON = np.float32(1e-9)  # added to every affinity, it keeps the graph connected
VOTING_NEIGHBOR_COUNT = 5


def select_frame_pairs(is_visible: BoolArray) -> IntArray:
    """Return (n_pairs, 2) frames close enough for most of the (n_tracks, n_frames) tracks."""
    frame_count, length = is_visible.shape[1], int(np.median(is_visible.sum(axis=1)))
    pair_count = min(MAX_PAIRS, round(PAIRS_PER_TRACK_LENGTH * frame_count / length))
    short_gap = max(MIN_GAP_FRAMES, length // GAPS_PER_TRACK_LENGTH)
    pairs = [
        (start, start + gap)
        for gap in {min(short_gap, length - 1), min(2 * short_gap, length - 1)}
        for start in np.linspace(0, frame_count - 1 - gap, pair_count).round()
    ]
    return np.unique(np.array(pairs, int), axis=0)


def compute_track_affinity(xy: FloatArray, frame_pairs: IntArray, rng: Generator) -> FloatArray:
    """Return the product of several affinities, whose false positives differ."""
    is_preferred = np.zeros((MODEL_COUNT, len(xy), len(frame_pairs), HYPOTHESIS_COUNT), bool)
    for pair_index, pair in enumerate(frame_pairs):
        rows = np.flatnonzero(~np.isnan(xy[:, pair]).any(axis=(1, 2)))
        if len(rows) > EPIPOLAR_SAMPLE_SIZE:
            all_residuals = _compute_hypothesis_residuals(xy[rows, pair[0]], xy[rows, pair[1]], rng)
            for model, residuals in enumerate(all_residuals):
                is_preferred[model, rows, pair_index] = mark_top_k_hypotheses(residuals)
    affinity = np.prod([compute_preference_affinity(marks) for marks in is_preferred], axis=0)
    if np.isnan(xy).any():
        return np.asarray(affinity**2 + EPSILON)
    trajectories = xy[:, :: 1 + xy.shape[1] // MAX_SHAPE_FRAMES].reshape(len(xy), -1)
    return np.asarray(affinity * compute_shape_interaction(trajectories, SHAPE_RANKS) + EPSILON)


def count_neighbor_votes(
    xy: FloatArray, labeled_xy: FloatArray, memberships: BoolArray
) -> FloatArray:
    """Sum the (n_labeled, n_motions) `memberships` of each track's kNN in position and velocity."""
    votes = np.zeros((len(xy), memberships.shape[1]))
    pending, frame_count = np.arange(len(xy)), xy.shape[1]
    for gap, start in product((2 * MIN_GAP_FRAMES, MIN_GAP_FRAMES, 1), range(frame_count - 1)):
        pair = [start, min(start + gap, frame_count - 1)]
        queries, references = xy[pending[:, None], pair], labeled_xy[:, pair]
        is_query, is_reference = (~np.isnan(p).any(axis=(1, 2)) for p in (queries, references))
        if is_query.any() and is_reference.sum() >= VOTING_NEIGHBOR_COUNT:
            points = np.concatenate([references[is_reference], queries[is_query]])
            states = _stack_position_and_velocity(*points.swapaxes(0, 1))
            references, queries = np.split(states, [is_reference.sum()])
            neighbors = find_nearest_neighbors(references, VOTING_NEIGHBOR_COUNT, queries)[1]
            votes[pending[is_query]] = memberships[is_reference][neighbors].sum(axis=1)
            pending = pending[~is_query]
    return votes


def _compute_hypothesis_residuals(
    previous: FloatArray, current: FloatArray, rng: Generator
) -> Iterator[FloatArray]:
    """Yield residuals under global affine, local affine and local epipolar hypotheses."""
    states, uniform = _stack_position_and_velocity(previous, current), np.ones(len(previous))
    seeds = rng.integers(len(states), size=HYPOTHESIS_COUNT)
    neighbor_count = min(EPIPOLAR_NEIGHBOR_COUNT, len(states))
    neighbors = find_nearest_neighbors(states, neighbor_count, states[seeds])[1]
    affine_samples = rng.permuted(neighbors[:, :AFFINE_NEIGHBOR_COUNT], axis=1)
    epipolar_samples = rng.permuted(neighbors, axis=1)
    global_samples = sample_weighted_subsets(uniform, AFFINE_SAMPLE_SIZE, HYPOTHESIS_COUNT, rng)
    yield compute_affine_residuals(previous, current, global_samples)
    yield compute_affine_residuals(previous, current, affine_samples[:, :AFFINE_SAMPLE_SIZE])
    yield compute_sampson_residuals(previous, current, epipolar_samples[:, :EPIPOLAR_SAMPLE_SIZE])


def _stack_position_and_velocity(previous: FloatArray, current: FloatArray) -> FloatArray:
    """The velocity is scaled to unit std, like the position."""
    flow = current - previous
    return np.hstack([previous, flow / (flow.std(axis=0).mean() + EPSILON)])
