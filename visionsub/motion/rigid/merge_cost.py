"""The cost of merging two clusters of tracks: the log-odds of two rigid bodies against one.

Two bodies often admit a joint projective reconstruction, but the cameras fitted to either one then
fail to explain the other. Errors here are logs of squared reprojection errors.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.graph.agglomerative import ClusterMembers
from visionsub.motion.rigid.assignment import ERROR_FLOOR, compute_nan_mean, compute_nan_median
from visionsub.motion.rigid.reconstruction import RigidMotion, TrackSpans

JOINT_ERROR_SCALE = 0.15  # the typical increase in log error when parts of one body are merged
UNKNOWN_TRANSFER_ERROR = 5.0  # between clusters that are never visible together
DISTANCE_OFFSET = 0.1  # in units of the points' std
MAX_TRACK_LENGTH = 30  # frames; the training data has few longer tracks
MIN_LOG_NOISE = -12.0  # (0.4 px)²; less noise does not mask a difference in motion
MAX_LOG_NOISE = -8.4  # (2 px)²; the training data has no more
DEFAULT_LOG_NOISE = -13.0  # if no subcluster can be fitted


class MergeTerms(NamedTuple):
    """One number for each term of the logistic regression: its feature, or its weight."""

    transfer_error: float  # each cluster's increase in error under the other's cameras
    joint_error: float  # the log of both clusters' increase in error under shared cameras
    connectivity: float
    # The transfer error is also large within one body: from few tracks, far away, or after drift.
    size: float
    distance: float
    track_length: float
    noise: float  # noise masks a difference in motion
    bias: float


# The output of datasets/merge_weights.py.
WEIGHTS = MergeTerms(
    transfer_error=2.32,
    joint_error=2.52,
    connectivity=-0.35,
    size=2.59,
    distance=-1.52,
    track_length=-3.07,
    noise=2.7,
    bias=12.5,
)


@dataclass(frozen=True, eq=False)
class _ClusterFit:
    members: BoolArray
    motion: RigidMotion
    log_errors: FloatArray  # of its members; NaN where unknown
    centroid: FloatArray


class RigidMergeCriterion:
    """The `MergeCriterion` for `subclusters` of (n_tracks, n_frames, 2) positions of unit std."""

    def __init__(self, xy: FloatArray, spans: TrackSpans, subclusters: IntArray) -> None:
        self._spans, self._subclusters = spans, subclusters
        self._mean_positions = np.nanmean(xy, axis=1)
        self._get_fit = cache(self._fit_cluster)
        self._get_all_errors = cache(self._compute_all_errors)
        self._get_member_errors = cache(self._compute_member_errors)
        labels = np.unique(subclusters[subclusters >= 0]).tolist()
        fits = [self._get_fit(frozenset({label})) for label in labels]
        log_noise = compute_nan_median(np.concatenate([fit.log_errors for fit in fits]))
        self._log_noise = DEFAULT_LOG_NOISE if np.isnan(log_noise) else log_noise
        median_length = float(np.median(np.sum(~np.isnan(xy[..., 0]), axis=1)))
        self._log_track_length = math.log(min(MAX_TRACK_LENGTH, median_length))

    def compute_lower_bound(
        self, first: ClusterMembers, second: ClusterMembers, log_connectivity: float
    ) -> float:
        """Return the terms of the cost that need no joint fit."""
        return math.sumprod(WEIGHTS, self.compute_features(first, second, log_connectivity))

    def compute_model_cost(self, first: ClusterMembers, second: ClusterMembers) -> float:
        """Return the nonnegative cost of the increase in error under a joint fit."""
        return WEIGHTS.joint_error * self.compute_joint_error(first, second)

    def compute_features(
        self, first: ClusterMembers, second: ClusterMembers, log_connectivity: float
    ) -> MergeTerms:
        """Return the features of a pair of clusters, with 0 for the expensive `joint_error`."""
        transfer_errors = np.array(
            [self._compute_transfer_error(*pair) for pair in ((first, second), (second, first))]
        )
        first_fit, second_fit = self._get_fit(first), self._get_fit(second)
        return MergeTerms(
            transfer_error=compute_nan_mean(transfer_errors, UNKNOWN_TRANSFER_ERROR),
            joint_error=0,
            connectivity=log_connectivity,
            size=math.log(min(len(first_fit.log_errors), len(second_fit.log_errors))),
            distance=math.log(math.dist(first_fit.centroid, second_fit.centroid) + DISTANCE_OFFSET),
            track_length=self._log_track_length,
            noise=min(max(self._log_noise, MIN_LOG_NOISE), MAX_LOG_NOISE),
            bias=1,
        )

    def compute_joint_error(self, first: ClusterMembers, second: ClusterMembers) -> float:
        """Return the feature `joint_error`, which is nonnegative."""
        joint_fit, separate_errors = self._get_fit(first | second), np.empty(len(self._subclusters))
        for cluster in (first, second):
            separate_errors[self._get_fit(cluster).members] = self._get_member_errors(cluster)
        increases = joint_fit.log_errors - separate_errors[joint_fit.members]
        return math.log1p(max(0, compute_nan_mean(increases, 0)) / JOINT_ERROR_SCALE)

    def _compute_transfer_error(self, source: ClusterMembers, target: ClusterMembers) -> float:
        errors = self._get_all_errors(source)[self._get_fit(target).members]
        return compute_nan_mean(errors - self._get_member_errors(target), np.nan)

    def _compute_member_errors(self, cluster: ClusterMembers) -> FloatArray:
        log_errors = self._get_fit(cluster).log_errors
        return np.where(np.isnan(log_errors), self._log_noise, log_errors)

    def _compute_all_errors(self, cluster: ClusterMembers) -> FloatArray:
        errors = self._get_fit(cluster).motion.compute_errors(self._spans)
        return np.asarray(np.log(errors + ERROR_FLOOR))

    def _fit_cluster(self, cluster: ClusterMembers) -> _ClusterFit:
        members = (self._subclusters[:, None] == list(cluster)).any(axis=1)
        spans = self._spans[members]
        motion = RigidMotion.fit(spans)
        log_errors = np.log(motion.compute_training_errors(spans) + ERROR_FLOOR)
        return _ClusterFit(members, motion, log_errors, self._mean_positions[members].mean(axis=0))
