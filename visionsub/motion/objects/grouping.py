"""Grouping the moving tracks of one window into objects, by constrained graph contraction."""

from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np

from visionsub.arrays import BoolArray, IntArray
from visionsub.engine.graph.signed import SignedGraph, contract_graph
from visionsub.motion.frames import BACKGROUND, OUTLIER
from visionsub.motion.objects.window_features import WindowFeatures

MIN_MOVING_RESIDUAL = 2.2  # normalized, of one track
MIN_OBJECT_RESIDUAL = 3.0  # normalized, of a new object as a whole
THRESHOLD_SCALES = (1.0, 0.6, 0.35)  # tried in turn while fewer objects are found than requested

# Relative flow within one object, as a fraction of its flow. Limbs are small and articulate freely;
# two large subclusters with relative flow are two vehicles.
MAX_LIMB_RELATIVE_FLOW, MAX_BODY_RELATIVE_FLOW = 0.6, 0.33
RELATIVE_FLOW_TOLERANCE_PX = 0.15  # per frame, in addition
MIN_BODY_TRACKS = 15  # per frame, of a large subcluster
SAME_LABEL_AFFINITY = 0.3  # added between tracks that were on one object in the previous window
AFFINITY_THRESHOLDS = (0.5, 0.4, 0.3, 0.3, 0.2, 0.2, 0.1, 0.1, 0, 0, 0, 0, 0, 0)
SHRINKAGE = 0.3  # see `contract_graph`; low, because a neck or a wrist has few tracks
CANNOT_LINK_TRACKS = 4  # per object, that carry its cannot-link constraints
CANNOT_LINK_REPULSION = 1e4  # outweighs any attraction

# Errors of the background model
MIN_DISTORTED_BORDER_FRACTION = 0.12  # from which lens distortion or rolling shutter may apply
MAX_DISTORTION_FRACTION = 0.4  # of the background's flow
MAX_ATTRACTING_BOUNDARY_FRACTION = 0.4  # of an object's edges to the background

# New objects
MIN_GROUP_TRACKS, MIN_OBJECT_TRACKS = 2, 14  # per frame, of any group and of a new object
LONG_TRACK_STEPS = 12  # a track of this length counts twice toward a new object
MIN_OBJECT_STEPS = 15  # a shorter group needs proportionally more tracks
MAX_COLLINEARITY = 0.85  # the mean resultant length of the axial directions of its edges

type CannotLinkPairs = set[tuple[int, int]]  # of object labels


@dataclass(frozen=True, eq=False)
class TrackGroups:
    """Groups of moving tracks, numbered from 1 by decreasing size."""

    labels: IntArray  # (n_tracks,): a group, `BACKGROUND` or `OUTLIER`
    is_confident: BoolArray  # (n_groups,): large and distinct enough to start a new object


def group_objects(
    features: WindowFeatures, cannot_link_pairs: CannotLinkPairs, n_objects: int | None
) -> TrackGroups:
    """Group the moving tracks, lowering the thresholds while fewer than `n_objects` are found."""
    constraints = _build_cannot_link_graph(features, cannot_link_pairs)
    for threshold_scale in THRESHOLD_SCALES:
        groups = _group_moving_tracks(features, constraints, threshold_scale)
        if n_objects is None or groups.is_confident.sum() >= n_objects:
            break
    return groups


def _group_moving_tracks(
    features: WindowFeatures, constraints: SignedGraph, threshold_scale: float
) -> TrackGroups:
    window = features.window
    is_moving = features.smoothed_log_residuals > np.log(MIN_MOVING_RESIDUAL * threshold_scale**0.5)
    graph = _build_relative_flow_graph(features, is_moving, threshold_scale) + constraints
    groups = contract_graph(graph, AFFINITY_THRESHOLDS, SHRINKAGE)
    is_moving &= ~_is_background_error(features, groups, is_moving)[groups]
    sizes = np.bincount(groups, window.track_lengths * is_moving)
    min_size = MIN_GROUP_TRACKS * min(MIN_OBJECT_STEPS, window.step_count)
    kept = np.argsort(-sizes)[: np.sum(sizes > min_size)]
    labels = np.full(len(sizes), OUTLIER)
    labels[kept] = 1 + np.arange(len(kept))
    is_confident = _is_confident(features, groups, threshold_scale)[kept]
    return TrackGroups(np.where(is_moving, labels[groups], BACKGROUND), is_confident)


def _build_relative_flow_graph(
    features: WindowFeatures, is_moving: BoolArray, threshold_scale: float
) -> SignedGraph:
    """Moving neighbors attract unless they have relative flow, which is small at a joint."""
    window, graph, subclusters = features.window, features.graph, features.subclusters
    graph = graph[is_moving[graph.first] & is_moving[graph.second]]
    nodes = np.stack([graph.first, graph.second])
    start, end = window.find_overlaps(graph.first, graph.second)
    shifts = features.residual_paths[end, nodes] - features.residual_paths[start, nodes]
    is_body = window.count_steps_by_group(subclusters) > MIN_BODY_TRACKS * window.step_count
    joins_bodies = is_body[subclusters[nodes]].all(axis=0)
    fractions = np.where(joins_bodies, MAX_BODY_RELATIVE_FLOW, MAX_LIMB_RELATIVE_FLOW)
    tolerance = fractions * np.abs(shifts).max(axis=0) + RELATIVE_FLOW_TOLERANCE_PX * (end - start)
    affinity = np.maximum(1 - np.abs(shifts[0] - shifts[1]) / (threshold_scale * tolerance), -1)
    first_labels, second_labels = features.previous_labels[nodes]
    was_same_object = (first_labels == second_labels) & (first_labels > BACKGROUND)
    return replace(graph, affinity=affinity + SAME_LABEL_AFFINITY * was_same_object)


def _build_cannot_link_graph(features: WindowFeatures, label_pairs: CannotLinkPairs) -> SignedGraph:
    """Connect the longest tracks of each pair of distinct objects with repelling edges."""
    longest_first = np.argsort(-features.window.track_lengths)
    labels = features.previous_labels[longest_first]
    tracks = {
        label: longest_first[labels == label][:CANNOT_LINK_TRACKS]
        for label in set(chain(*label_pairs))
    }
    edges = [edge for a, b in sorted(label_pairs) for edge in product(tracks[a], tracks[b])]
    first, second = np.array(edges, int).reshape(-1, 2).T
    affinity = np.full(len(edges), -CANNOT_LINK_REPULSION)
    return SignedGraph(len(labels), first, second, affinity, np.ones(len(edges)))


def _is_background_error(
    features: WindowFeatures, groups: IntArray, is_moving: BoolArray
) -> BoolArray:
    """Select new groups that have no motion boundary, or a small residual in the image border."""
    window, graph = features.window, features.graph
    background_steps = max(window.track_lengths @ ~is_moving, 1)
    background_speed = np.abs(window.flow).sum(axis=0) @ ~is_moving / background_steps
    track_speeds = np.abs(features.residual_paths[-1]) / window.track_lengths
    speeds = window.average_by_group(groups, track_speeds)
    border_fractions = window.average_by_group(groups, window.border_fractions)
    is_distortion = border_fractions > MIN_DISTORTED_BORDER_FRACTION
    is_distortion &= speeds < MAX_DISTORTION_FRACTION * background_speed
    boundary = graph[is_moving[graph.first] != is_moving[graph.second]]
    edge_groups = groups[np.where(is_moving[boundary.first], boundary.first, boundary.second)]
    attraction = boundary.weight * ((boundary.affinity > 0) - MAX_ATTRACTING_BOUNDARY_FRACTION)
    is_continuous = np.bincount(edge_groups, attraction, len(speeds)) > 0
    is_new = ~window.is_successor(groups, features.previous_labels > BACKGROUND)
    return np.asarray((is_distortion | is_continuous) & is_new)


def _is_confident(features: WindowFeatures, groups: IntArray, threshold_scale: float) -> BoolArray:
    window, step_count = features.window, features.window.step_count
    is_long = window.track_lengths >= min(LONG_TRACK_STEPS, step_count)
    sizes = np.bincount(groups, window.track_lengths * (1 + is_long))
    start, end = np.full(len(sizes), step_count), np.zeros(len(sizes), int)
    np.minimum.at(start, groups, window.first_frames)
    np.maximum.at(end, groups, window.last_frames)
    durations = np.maximum(end - start, min(MIN_OBJECT_STEPS, step_count))
    is_large = sizes > threshold_scale * MIN_OBJECT_TRACKS * durations
    log_residuals = window.average_by_group(groups, features.log_residuals)
    is_distinct = log_residuals > np.log(MIN_OBJECT_RESIDUAL * threshold_scale**0.5)
    return np.asarray(is_large & is_distinct & ~_is_collinear(features, groups))


def _is_collinear(features: WindowFeatures, groups: IntArray) -> BoolArray:
    """Select groups that lie on a line: tracks that slide along an occluding edge."""
    window, graph = features.window, features.graph
    graph = graph[groups[graph.first] == groups[graph.second]]
    start, _ = window.find_overlaps(graph.first, graph.second)
    edge_vectors = window.points[start, graph.first] - window.points[start, graph.second]
    axial = graph.weight * edge_vectors**2  # doubling the angle makes opposite directions agree
    x, y, total = (
        np.bincount(groups[graph.first], values, groups.max() + 1)
        for values in (axial.real, axial.imag, np.abs(axial))
    )
    return np.asarray(np.hypot(x, y) > MAX_COLLINEARITY * total)
