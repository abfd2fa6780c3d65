"""Fit the merge weights of the rigid segmenter: python datasets/merge_weights.py MOTION.

It prints `WEIGHTS` for visionsub/motion/rigid/merge_cost.py. Each step of greedy merging is a
multinomial logit choice between the pairs of clusters and stopping. The weights maximize the
likelihood of a correct choice in synthetic scenes, Hopkins 155 (Tron and Vidal) and KT3DMoSeg (Xu,
Cheong and Li).
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import logsumexp

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.datasets.labeled_tracks import LabeledTracks, read_hopkins, read_kt3d
from visionsub.datasets.rigid_tracks import make_tracks
from visionsub.engine.graph.agglomerative import ClusterMembers, merge_clusters
from visionsub.engine.graph.spectral import cluster_spectrally
from visionsub.motion.rigid.assignment import reject_outliers
from visionsub.motion.rigid.merge_cost import MergeTerms, RigidMergeCriterion
from visionsub.motion.rigid.preference import compute_track_affinity, select_frame_pairs
from visionsub.motion.rigid.reconstruction import TrackSpans, select_span_frames
from visionsub.motion.rigid.segmentation import normalize_and_sample
from visionsub.motion.rigid.selection import INITIAL_SUBCLUSTER_COUNT, MIN_MEAN_SUBCLUSTER_TRACKS

KT3D_REPEAT_COUNT = 3  # sets of hypotheses per sequence, because this data set has few sequences
MIN_PURITY = 0.8  # the fraction of a cluster's tracks on its main body, for it to be an example
RIDGE = 0.01  # the penalty on the squared weights; it keeps those of correlated features small


@dataclass(frozen=True, eq=False)
class MergeStep:
    """The choices at one step. The last one is stopping, whose features and cost are 0."""

    features: FloatArray  # (n_choices, len(MergeTerms))
    is_correct: BoolArray  # (n_choices,)


class OracleCriterion:
    """A `MergeCriterion` that merges only parts of one body, and records the steps."""

    def __init__(self, criterion: RigidMergeCriterion, subclusters: IntArray, truth: IntArray):
        self._criterion, self._subclusters, self._truth = criterion, subclusters, truth
        self._pairs: dict[ClusterMembers, tuple[MergeTerms, bool]] = {}
        self.steps: list[MergeStep] = []

    def compute_lower_bound(
        self, first: ClusterMembers, second: ClusterMembers, log_connectivity: float
    ) -> float:
        bodies = {self._find_body(first), self._find_body(second)}
        if None in bodies:
            return np.inf
        features = self._criterion.compute_features(first, second, log_connectivity)
        features = features._replace(joint_error=self._criterion.compute_joint_error(first, second))
        self._pairs[first | second] = features, len(bodies) == 1
        return -float(np.exp(log_connectivity)) if len(bodies) == 1 else np.inf

    def compute_model_cost(self, first: ClusterMembers, second: ClusterMembers) -> float:
        """Record a step: the lower bound is exact, so only the chosen pair is evaluated."""
        if self._pairs:
            features, is_one_body = zip(*self._pairs.values(), strict=True)
            choices = np.vstack([features, np.zeros(len(MergeTerms._fields))])
            self.steps.append(MergeStep(choices, np.append(is_one_body, not any(is_one_body))))
        merged = first | second
        self._pairs = {union: pair for union, pair in self._pairs.items() if not union & merged}
        return 0

    def _find_body(self, cluster: ClusterMembers) -> int | None:
        labels = self._truth[np.isin(self._subclusters, list(cluster)) & (self._truth >= 0)]
        counts = np.bincount(labels, minlength=1)
        return int(counts.argmax()) if counts.max() > MIN_PURITY * len(labels) else None


def collect_steps(sequence: LabeledTracks, rng: Generator) -> list[MergeStep]:
    """Oversegment as `segment_tracks` does, and merge by the ground truth."""
    is_usable = np.sum(~np.isnan(sequence.xy[..., 0]), axis=1) > 1
    xy = normalize_and_sample(sequence.xy.copy(), is_usable, rng)
    affinity = compute_track_affinity(xy, select_frame_pairs(~np.isnan(xy[..., 0])), rng)
    spans = TrackSpans.from_tracks(xy, select_span_frames(xy))
    count = min(INITIAL_SUBCLUSTER_COUNT, max(len(xy) // MIN_MEAN_SUBCLUSTER_TRACKS, 2))
    subclusters = reject_outliers(xy, spans, cluster_spectrally(affinity, count))
    criterion = RigidMergeCriterion(xy, spans, subclusters)
    oracle = OracleCriterion(criterion, subclusters, sequence.labels[is_usable])
    merge_clusters(affinity, subclusters, oracle, None)
    return oracle.steps


def iter_training_sequences(directory: Path) -> Iterator[LabeledTracks]:
    yield from read_hopkins(directory / "hopkins155")
    yield from read_kt3d(directory / "kt3dmoseg") * KT3D_REPEAT_COUNT
    scenes = product((1, 2, 4), (None, 12), (0, 3), (0.2, 0.5, 1.5))
    for seed, (count, length, forward, noise) in enumerate(scenes, start=3000):
        scene = make_tracks(400, 24, count, life=length, forward=forward, noise=noise, seed=seed)
        yield LabeledTracks("synthetic", *scene)


def fit_weights(steps: list[MergeStep]) -> FloatArray:
    """Return the maximum a posteriori weights, in the order of `MergeTerms`."""
    shape = len(steps), max(len(step.features) for step in steps)
    features = np.zeros((*shape, len(MergeTerms._fields)))
    is_choice, is_correct = np.zeros((2, *shape), bool)
    for index, step in enumerate(steps):
        choices = index, slice(len(step.features))
        features[choices], is_correct[choices] = step.features, step.is_correct
        is_choice[choices] = True

    def compute_loss(weights: FloatArray) -> float:
        logits = -features @ weights
        losses = logsumexp(logits, axis=1, b=is_choice) - logsumexp(logits, axis=1, b=is_correct)
        return float(losses.sum() + RIDGE * weights @ weights)

    return np.asarray(minimize(compute_loss, np.zeros(features.shape[2])).x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains hopkins155/ and kt3dmoseg/")
    rng = np.random.default_rng(0)
    sequences = iter_training_sequences(parser.parse_args().directory)
    steps = [step for sequence in sequences for step in collect_steps(sequence, rng)]
    print("WEIGHTS =", MergeTerms(*fit_weights(steps).round(2).tolist()))


if __name__ == "__main__":
    main()
