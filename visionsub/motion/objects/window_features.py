"""The per-track features of one window, combined with the labels of the previous window."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.graph.signed import SignedGraph, diffuse_values
from visionsub.engine.least_squares import InexactArray
from visionsub.motion.frames import BACKGROUND, OUTLIER
from visionsub.motion.objects.background import compute_background_residuals
from visionsub.motion.objects.oversegmentation import build_neighbor_graph, oversegment_tracks
from visionsub.motion.objects.window import TrackWindow

SMOOTHING_WEIGHT = 3.0  # of a neighbor with the same motion, relative to a track's own residual
MIN_REPELLING_LOG_RESIDUAL = 1.0  # in the previous window, for a track to repel other motions


@dataclass(frozen=True, eq=False)
class WindowLabels:
    """The per-track state that one window passes to the next."""

    ids: IntArray  # ascending
    labels: IntArray
    log_residuals: FloatArray  # see `BackgroundResiduals`

    @classmethod
    def create_empty(cls) -> Self:
        return cls(np.empty(0, int), np.empty(0, int), np.empty(0))

    def select_tracks(self, ids: IntArray) -> Self:
        """Return the state of the tracks `ids`, with unknown tracks as outliers."""
        rows = np.searchsorted(self.ids, ids)
        rows[np.append(self.ids, 0)[rows] != ids] = len(self.ids)
        labels, log_residuals = np.append(self.labels, OUTLIER), np.append(self.log_residuals, 0)
        return type(self)(ids, labels[rows], log_residuals[rows])


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    """The input of `group_objects`. Arrays have one entry per track."""

    window: TrackWindow
    previous_labels: IntArray
    graph: SignedGraph
    subclusters: IntArray
    residual_paths: InexactArray  # (n_frames, n_tracks), relative to the background
    log_residuals: FloatArray  # see `BackgroundResiduals`
    smoothed_log_residuals: FloatArray  # diffused among neighbors with the same motion


def compute_window_features(
    window: TrackWindow, previous: WindowLabels, rng: Generator
) -> WindowFeatures:
    """An object's tracks keep their maximum residual, so it remains an object after it stops."""
    was_object = previous.labels > BACKGROUND
    previous_residuals = np.where(was_object, previous.log_residuals, -np.inf)
    graph = build_neighbor_graph(window, rng)
    graph = _repel_different_labels(graph, previous.labels, previous_residuals)
    subclusters = oversegment_tracks(graph)
    residuals = compute_background_residuals(window, subclusters, was_object, rng)
    log_residuals = np.maximum(residuals.log_residuals, previous_residuals)
    smoothed = _smooth_residuals(window, graph, subclusters, log_residuals)
    return WindowFeatures(
        window, previous.labels, graph, subclusters, residuals.paths, log_residuals, smoothed
    )


def _repel_different_labels(
    graph: SignedGraph, labels: IntArray, log_residuals: FloatArray
) -> SignedGraph:
    first_labels, second_labels = labels[graph.first], labels[graph.second]
    max_residuals = np.maximum(log_residuals[graph.first], log_residuals[graph.second])
    is_repelling = (
        (max_residuals > MIN_REPELLING_LOG_RESIDUAL)
        & (first_labels != second_labels)
        & (np.minimum(first_labels, second_labels) != OUTLIER)
    )
    affinity = np.where(is_repelling, np.minimum(graph.affinity, -1), graph.affinity)
    return replace(graph, affinity=affinity)


def _smooth_residuals(
    window: TrackWindow, graph: SignedGraph, subclusters: IntArray, log_residuals: FloatArray
) -> FloatArray:
    pooled = (window.average_by_group(subclusters, log_residuals)[subclusters] + log_residuals) / 2
    weight = SMOOTHING_WEIGHT * graph.weight * np.exp(2 * (graph.affinity - 1))
    return diffuse_values(replace(graph, weight=weight), pooled, window.track_lengths.astype(float))
