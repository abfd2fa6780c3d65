"""Oversegmenting tracks into subclusters of one motion, by contracting a signed kNN graph."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from visionsub.arrays import IntArray
from visionsub.engine.graph.signed import SignedGraph, contract_graph
from visionsub.motion.objects.plane_parallax import estimate_dominant_flow
from visionsub.motion.objects.window import FrameIntervals, TrackWindow, integrate_flow

NEIGHBOR_COUNT = 8
MAX_NEIGHBOR_DISTANCE = 0.07  # of the image diagonal; more distant tracks are uninformative
NEIGHBOR_REFRESH_FRAMES = 10  # between two kNN queries of one track
JITTER_PX = 0.25  # of a track, over any interval
DRIFT_PX = 0.08  # of a track, per √frame
MEDIAN_DRIFT_FACTOR = 1.5  # multiple of the median drift between neighbors that is tolerated
MAX_STRAIN = 0.15  # fraction of their displacement by which neighbors on one surface may differ
MAX_REPULSION = 2.0  # so that one tracking failure does not split a subcluster
AFFINITY_THRESHOLDS = (0.5, 0.4, 0.4, 0.3, 0.3, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05)
SHRINKAGE = 1.0  # see `contract_graph`; high, because a merge with the background is irreversible


def build_neighbor_graph(window: TrackWindow, rng: Generator) -> SignedGraph:
    """Connect neighbors, with positive affinity if noise and strain explain their relative flow."""
    first, second = _find_neighbor_pairs(window)
    paths = integrate_flow(window.flow - estimate_dominant_flow(window, rng))
    intervals = FrameIntervals(*window.find_overlaps(first, second))
    first_shifts = intervals.compute_displacements(paths, first)
    second_shifts = intervals.compute_displacements(paths, second)
    differences, sqrt_steps = np.abs(first_shifts - second_shifts), np.sqrt(intervals.step_counts)
    median_drift = np.median(differences[-1] / sqrt_steps[-1]) if len(first) else 0
    noise = JITTER_PX + (DRIFT_PX + MEDIAN_DRIFT_FACTOR * median_drift) * sqrt_steps
    strain = MAX_STRAIN * np.maximum(np.abs(first_shifts), np.abs(second_shifts))
    affinity = np.maximum(1 - (differences / (noise + strain)).max(axis=0), -MAX_REPULSION)
    return SignedGraph(len(window.ids), first, second, affinity, intervals.step_counts[-1])


def oversegment_tracks(graph: SignedGraph) -> IntArray:
    """Return the subcluster of each track."""
    return contract_graph(graph, AFFINITY_THRESHOLDS, SHRINKAGE)


def _find_neighbor_pairs(window: TrackWindow) -> tuple[IntArray, IntArray]:
    """Return each pair of tracks that are neighbors in some step, once."""
    keys = np.concatenate([_find_pair_keys(window, step) for step in range(window.step_count)])
    keys.sort()
    first, second = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(window.ids))
    return first, second


def _find_pair_keys(window: TrackWindow, step: int) -> IntArray:
    """Encode the neighbor pairs of one step as lower index × n_tracks + higher index."""
    active = np.flatnonzero(window.is_active[step])
    is_new = window.first_frames[active] == step
    queries = active[is_new | ((step + active) % NEIGHBOR_REFRESH_FRAMES == 0)]
    xy = window.points[step].view(np.float32).reshape(-1, 2)
    tree = KDTree(xy[active], balanced_tree=False, compact_nodes=False)
    neighbors = np.asarray(tree.query(xy[queries], NEIGHBOR_COUNT + 1)[1])
    rows, columns = np.nonzero(neighbors < len(active))
    first, second = queries[rows], active[neighbors[rows, columns]]
    distances = np.abs(window.points[step, first] - window.points[step, second])
    is_near = distances < 2 * MAX_NEIGHBOR_DISTANCE * abs(window.half_size)
    keys = np.minimum(first, second) * len(window.ids) + np.maximum(first, second)
    return np.asarray(keys[(first != second) & is_near])
