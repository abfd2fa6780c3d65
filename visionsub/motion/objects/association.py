"""Data association: keeping each object's label across windows and through short occlusions."""

from itertools import combinations, count

import numpy as np

from visionsub.arrays import IntArray
from visionsub.motion.frames import BACKGROUND, OUTLIER
from visionsub.motion.objects.grouping import CannotLinkPairs, TrackGroups
from visionsub.motion.objects.trajectory import ObjectTrajectory
from visionsub.motion.objects.window import MIN_INHERITED_FRACTION, TrackWindow

MAX_OCCLUSION_S = 2.0
MAX_PART_FRACTION = 0.35  # of an object's tracks; a larger group is a separate object
MAX_PREDICTION_ERROR_RADII = 1.5  # of an object that reappears
MIN_EXTENSION_S = 0.2  # by which a part must outlast its object to replace the object's trajectory


class ObjectAssociator:
    """Assign persistent labels to the groups of consecutive windows.

    Parameters
    ----------
    n_objects : int or None
        If given, labels are drawn from 1 to `n_objects`, and free ones are reused.

    Attributes
    ----------
    cannot_link_pairs : set of (int, int)
        Objects that were observed apart, and so remain distinct even if they touch.
    """

    def __init__(self, n_objects: int | None) -> None:
        self._n_objects = n_objects
        self._new_labels = count(1)
        self._recent: dict[int, ObjectTrajectory] = {}
        self._current: dict[int, ObjectTrajectory] = {}
        self.cannot_link_pairs: CannotLinkPairs = set()

    def reset_objects(self) -> None:
        """End every object, as at a cut."""
        self._recent, self._current, self.cannot_link_pairs = {}, {}, set()

    def assign_labels(
        self, window: TrackWindow, groups: TrackGroups, previous_labels: IntArray
    ) -> IntArray:
        """Return the persistent label of each track.

        The largest group with an object's tracks is its successor. Any other group is a part of an
        object, an object that reappears, or a new object.
        """
        self._start_window(window.times[0])
        members = [groups.labels == group + 1 for group in range(len(groups.is_confident))]
        predecessors = [
            _find_predecessor(previous_labels[tracks], window.track_lengths[tracks])
            for tracks in members
        ]
        successors = {predecessors.index(label) for label in set(predecessors) - {OUTLIER}}
        labels = groups.labels.copy()
        for group in sorted(range(len(members)), key=lambda group: group not in successors):
            trajectory = ObjectTrajectory.from_tracks(window, members[group])
            label, is_confident = predecessors[group], groups.is_confident[group]
            if group not in successors:
                label = self._match_trajectory(trajectory, label, is_confident)
            labels[members[group]] = label
            if label != OUTLIER:
                existing = self._current.setdefault(label, trajectory)
                if is_confident and trajectory.times[-1] > existing.times[-1] + MIN_EXTENSION_S:
                    self._current[label] = trajectory
        self._update_cannot_link_pairs()
        return labels

    def _start_window(self, time: float) -> None:
        self._recent = {
            label: trajectory
            for label, trajectory in (self._recent | self._current).items()
            if time - trajectory.times[-1] < MAX_OCCLUSION_S
        }
        self._current = {}

    def _update_cannot_link_pairs(self) -> None:
        current = self._current
        self.cannot_link_pairs = {
            (a, b)
            for a, b in combinations(sorted(current), 2)
            if (a, b) in self.cannot_link_pairs or current[a].is_separated_from(current[b])
        }

    def _match_trajectory(
        self, trajectory: ObjectTrajectory, predecessor: int, is_confident: bool
    ) -> int:
        for label, whole in self._current.items():
            if _is_part(trajectory, whole, shares_tracks=label == predecessor):
                return label
        errors = {
            label: abs(recent.compute_offsets(trajectory)[0])
            for label, recent in self._recent.items()
        } | {
            label: current.compute_succession_distance(trajectory)
            for label, current in self._current.items()
        }
        if min(errors.values(), default=np.inf) < MAX_PREDICTION_ERROR_RADII:
            return min(errors, key=errors.__getitem__)
        if not is_confident:
            return OUTLIER
        if self._n_objects is None:
            return next(self._new_labels)
        free = (label for label in range(1, self._n_objects + 1) if label not in self._current)
        return min(free, key=lambda label: errors.get(label, 0), default=OUTLIER)


def _is_part(part: ObjectTrajectory, whole: ObjectTrajectory, *, shares_tracks: bool) -> bool:
    if shares_tracks:
        return whole.has_attached_part(part) or whole.is_comoving_with(part)
    is_small = part.track_counts.mean() < MAX_PART_FRACTION * whole.track_counts.mean()
    return (is_small and whole.has_attached_part(part)) or whole.is_reappearing_as(part)


def _find_predecessor(previous_labels: IntArray, weights: IntArray) -> int:
    """Return the object that most of a group's tracks were on, or `OUTLIER` if too few were."""
    labels, inverse = np.unique(previous_labels, return_inverse=True)
    votes = np.bincount(inverse, weights) * (labels > BACKGROUND)
    min_votes = MIN_INHERITED_FRACTION * weights[previous_labels != OUTLIER].sum()
    return int(labels[votes.argmax()]) if votes.max() > min_votes else OUTLIER
