"""Assigning tracks to rigid bodies by reprojection error, and rejecting outliers.

Coordinates have unit std, which is about 150 px in an image 640 px wide. Errors are squared.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.motion.frames import OUTLIER
from visionsub.motion.rigid.reconstruction import (
    FRAMES_PER_SPAN,
    RigidMotion,
    TrackSpans,
    select_span_frames,
)

ERROR_FLOOR = 2e-8  # (0.02 px)², below the noise of any tracker
MAX_FIT_ERROR_RATIO = 6.0  # to a group's median error; worse tracks are trimmed from its fit
MAX_INLIER_ERROR_RATIO = 10.0  # to the median error
MIN_INLIER_THRESHOLD = 5e-5  # (1 px)²
MIN_NONRIGID_ERROR_RATIO = 25.0  # of a nonrigid body's error under other bodies, to its own
MAX_ERROR_JITTER_RATIO = 3.0  # of a noisy body's median error; a random walk's ratio is over 10
MAX_JITTER = 0.02  # (20 px)²; beyond it, positions are mismatches and not noise
GROSS_ERROR_FACTOR = 9.0  # multiple of the inlier threshold that an outlier exceeds
MIN_GROSS_ERROR_FRACTION = 0.5  # of its spans; a track with a single jump keeps its label
VOTE_WEIGHT = 0.5  # of the log of the neighbors' vote, relative to the log error
VOTE_FLOOR = 0.01
CUT_WEIGHT = 10.0  # log error per fraction of affinity cut; splitting any body lowers its error
UNKNOWN_ERROR_COST = 1.0  # in log error, for a body without cameras in a track's spans


@dataclass(frozen=True, eq=False)
class RigidBody:
    """A motion, and the errors of the tracks that it was fitted to (NaN where unknown)."""

    motion: RigidMotion
    errors: FloatArray

    @classmethod
    def fit(cls, spans: TrackSpans) -> Self:
        """Fit, then refit without the worst tracks, which may be on another body."""
        motion = RigidMotion.fit(spans)
        errors = motion.compute_errors(spans)
        is_trimmed = errors > MAX_FIT_ERROR_RATIO * compute_nan_median(errors)
        if is_trimmed.any():
            motion = RigidMotion.fit(spans[~is_trimmed])
            errors = motion.compute_errors(spans)
        return cls(motion, errors)

    @property
    def median_error(self) -> float:
        return compute_nan_median(self.errors)

    @property
    def inlier_threshold(self) -> float:
        return _compute_inlier_threshold(self.errors)

    @property
    def gross_error_threshold(self) -> float:
        return GROSS_ERROR_FACTOR * self.inlier_threshold


class MultibodyModel:
    """One rigid body for each of the `groups` of (n_tracks, n_frames, 2) positions `xy`."""

    def __init__(self, xy: FloatArray, groups: IntArray) -> None:
        self._xy, self._span_frames = xy, select_span_frames(xy)
        self._spans = TrackSpans.from_tracks(xy, self._span_frames)
        self.memberships: BoolArray = groups[:, None] == np.unique(groups[groups != OUTLIER])
        self.labels = np.where(groups == OUTLIER, OUTLIER, self.memberships.argmax(axis=1))
        self._bodies = [RigidBody.fit(self._spans[members]) for members in self.memberships.T]

    @property
    def body_count(self) -> int:
        return len(self._bodies)

    def compute_energy(self, affinity: FloatArray) -> float:
        """Return the mean log reprojection error plus a Potts penalty on the affinity that is cut.

        The log is the negative log-likelihood of a track with its own, unknown noise scale.
        """
        log_errors = np.log(np.fmin.reduce(self._own_errors, axis=1) + ERROR_FLOOR)
        votes = affinity @ self.memberships
        cut_fractions = 1 - votes[self.memberships] / votes.sum(axis=1)[self.labels != OUTLIER]
        return float(compute_nan_mean(log_errors, 0) + CUT_WEIGHT * cut_fractions.mean())

    def reassign_and_refit(self, affinity: FloatArray) -> Self:
        """Return the model after moving each of its tracks to the best body."""
        votes = affinity @ self.memberships
        labels, has_gross_error = self._find_best_bodies(self._own_errors, votes)
        labels[has_gross_error] = OUTLIER
        return self if np.array_equal(labels, self.labels) else type(self)(self._xy, labels)

    def assign_tracks(self, xy: FloatArray, votes: FloatArray) -> IntArray:
        """Label any tracks, by their errors and their neighbors' (n_tracks, n_bodies) `votes`."""
        errors = self._compute_errors(TrackSpans.from_tracks(xy, self._span_frames))
        labels, has_gross_error = self._find_best_bodies(errors, votes)
        for label in np.unique(labels[has_gross_error]).tolist():
            candidates = np.flatnonzero(has_gross_error & (labels == label))
            labels[candidates[self._is_persistent_outlier(xy[candidates], label)]] = OUTLIER
        return labels

    @cached_property
    def _own_errors(self) -> FloatArray:
        return self._compute_errors(self._spans)

    def _compute_errors(self, spans: TrackSpans) -> FloatArray:
        return np.column_stack([body.motion.compute_errors(spans) for body in self._bodies])

    def _find_best_bodies(
        self, errors: FloatArray, votes: FloatArray
    ) -> tuple[IntArray, BoolArray]:
        """Return each track's best body, and whether its error there is gross."""
        rows = np.arange(len(errors))
        log_errors, vote_totals = np.log(errors + ERROR_FLOOR), votes.sum(axis=1, keepdims=True)
        # Costs are relative to the most-voted body; if its error is unknown, the vote decides.
        costs = log_errors - log_errors[rows, votes.argmax(axis=1), None]
        costs = np.nan_to_num(costs, nan=UNKNOWN_ERROR_COST)
        vote_fractions = votes / np.where(vote_totals > 0, vote_totals, 1)
        labels = np.argmin(costs - VOTE_WEIGHT * np.log(vote_fractions + VOTE_FLOOR), axis=1)
        best_errors = errors[rows, labels]
        thresholds = np.array([body.gross_error_threshold for body in self._bodies])
        is_unknown = np.isnan(best_errors) & (vote_totals[:, 0] == 0)
        return np.where(is_unknown, OUTLIER, labels), best_errors > thresholds[labels]

    def _is_persistent_outlier(self, xy: FloatArray, label: int) -> BoolArray:
        short_spans = select_span_frames(self._xy, max_length=FRAMES_PER_SPAN)
        members = self._xy[self.memberships[:, label]]
        body = RigidBody.fit(TrackSpans.from_tracks(members, short_spans))
        spans = TrackSpans.from_tracks(xy, short_spans)
        fractions = body.motion.compute_outlier_fractions(spans, body.gross_error_threshold)
        return fractions > MIN_GROSS_ERROR_FRACTION


def reject_outliers(xy: FloatArray, spans: TrackSpans, subclusters: IntArray) -> IntArray:
    """Return `subclusters` with `OUTLIER` for the tracks that follow no motion.

    A subcluster with a large median error consists of tracking failures, with two exceptions. It
    is a noisy body if white noise accounts for the error, and a nonrigid body, such as a person,
    if its error under every rigid subcluster is far larger.
    """
    bodies = {
        label: RigidBody.fit(spans[subclusters == label])
        for label in np.unique(subclusters).tolist()
    }
    threshold = _compute_inlier_threshold(np.concatenate([body.errors for body in bodies.values()]))
    rigid_motions = [body.motion for body in bodies.values() if body.median_error <= threshold]
    is_inlier = np.ones(len(subclusters), bool)
    for label, body in bodies.items():
        members = subclusters == label
        jitter = min(estimate_jitter(xy[members]), MAX_JITTER)
        if body.median_error <= MAX_ERROR_JITTER_RATIO * jitter:
            is_inlier[members] = ~(body.errors > max(threshold, body.inlier_threshold))
        elif body.median_error > threshold:
            errors = [motion.compute_errors(spans[members]) for motion in rigid_motions]
            transfer_error = compute_nan_median(np.fmin.reduce(errors))
            is_inlier[members] = transfer_error > MIN_NONRIGID_ERROR_RATIO * body.median_error
        else:
            is_inlier[members] = ~(body.errors > threshold)
    return np.where(is_inlier, subclusters, OUTLIER)


def estimate_jitter(xy: FloatArray) -> float:
    """Estimate the white noise of tracks that move together, as a squared distance; NaN if unknown.

    The second differences of white noise of variance σ² have a variance of 6σ² and a lag-one
    autocovariance of −4σ², so the squared sum of two adjacent ones averages 4σ², and their squared
    difference 20σ². For a random walk, the two are in a ratio of 1 to 3, and cancel here.
    """
    accelerations = np.diff(xy, n=2, axis=1)
    counts = np.sum(~np.isnan(accelerations), axis=0)
    accelerations -= np.nansum(accelerations, axis=0) / np.maximum(counts, 1)  # camera shake
    previous, current = accelerations[:, :-1], accelerations[:, 1:]
    variances = np.sum((current - previous) ** 2 - 3 * (current + previous) ** 2, axis=2) / 8
    lengths = np.sum(~np.isnan(variances), axis=1)
    return compute_nan_median(np.nansum(variances, axis=1) / np.where(lengths, lengths, np.nan))


def compute_nan_median(values: FloatArray) -> float:
    """Return the upper median of the values other than NaN; NaN, with no warning, if none."""
    valid = np.sort(values[~np.isnan(values)])
    return float(valid[len(valid) // 2]) if len(valid) else np.nan


def compute_nan_mean(values: FloatArray, default: float) -> float:
    """Return the mean of the values other than NaN; `default`, with no warning, if none."""
    valid = values[~np.isnan(values)]
    return float(valid.sum() / len(valid)) if len(valid) else default


def _compute_inlier_threshold(errors: FloatArray) -> float:
    return max(MAX_INLIER_ERROR_RATIO * compute_nan_median(errors), MIN_INLIER_THRESHOLD)
