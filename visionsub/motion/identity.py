"""Identity: confirming tracklets as objects, linking them across gaps, and numbering them.

Frames are delayed, so that an object is reported from its first frame although it is confirmed
later, and so that a tracklet continues the object that it matches best.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size
from visionsub.motion.blobs import Blob
from visionsub.motion.evidence import FrameEvidence, Instance, compute_color_distance
from visionsub.motion.frames import BACKGROUND, OUTLIER, CameraState, SegmentedFrame
from visionsub.motion.working_frame import look_ahead

DELAY_S, MIN_DELAY_FRAMES = 4.0, 6
MIN_OBJECT_S, MIN_OBJECT_FRAMES = 0.3, 3  # of a tracklet under a fixed camera; less is noise
MIN_PRESENCE = 0.7  # the fraction of its frames in which it is found; noise flickers
VELOCITY_BASELINE_S = 1.0
HISTOGRAM_MEMORY = 20  # measurements

MAX_GAP_S = 4.0  # between two tracklets of one object
MAX_MOVING_GAP_S = 0.3  # under a moving camera, where the windows have already bridged occlusions
MAX_EXTRAPOLATION_S = 1.5
POSITION_STD, POSITION_STD_PER_S = 0.7, 0.7  # in object sizes
CAMERA_CHANGE_STD = 1.5  # in object sizes, added where the camera starts or stops moving
LOG_SIZE_STD, COLOR_STD = 0.5, 0.3
MAX_LINK_COST = 4.5  # the sum of the three squared normalized differences
MAX_INTERPOLATED_S = 1.0


class FrameObjects(NamedTuple):
    """A frame with its final track labels, and its objects by label."""

    frame: SegmentedFrame
    instances: dict[int, Instance]

    @property
    def time(self) -> float:
        return self.frame.time


@dataclass(frozen=True, eq=False)
class _Observation:
    position: int  # in the stream; indices may have gaps
    time: float
    camera: CameraState | None
    instance: Instance

    @property
    def center(self) -> FloatArray:
        return (self.instance.bounds[:2] + self.instance.bounds[2:]) / 2


@dataclass(eq=False)
class _Tracklet:
    """What is known of one tracklet, up to the newest frame. `label` is None until decided."""

    first: _Observation
    recent: deque[_Observation] = field(default_factory=deque)
    frame_count: int = 0
    max_area: int = 0
    histograms: FloatArray | None = None
    histogram_count: int = 0
    has_moved: bool = False
    label: int | None = None
    has_successor: bool = False

    @property
    def last(self) -> _Observation:
        return self.recent[-1]

    @property
    def velocity(self) -> FloatArray:
        duration_s = self.last.time - self.recent[0].time
        return (self.last.center - self.recent[0].center) / (duration_s or 1)

    def add_observation(self, observation: _Observation) -> None:
        instance = observation.instance
        self.recent.append(observation)
        while len(self.recent) > 2 and observation.time - self.recent[0].time > VELOCITY_BASELINE_S:
            self.recent.popleft()
        self.frame_count += 1
        self.max_area = max(self.max_area, instance.blob.area)
        self.has_moved |= instance.has_moved
        if instance.histograms is not None:
            self.histogram_count = min(self.histogram_count + 1, HISTOGRAM_MEMORY)
            mean = instance.histograms if self.histograms is None else self.histograms
            self.histograms = mean + (instance.histograms - mean) / self.histogram_count


def identify_objects(
    evidence: Iterable[FrameEvidence], mask_size: Size, n_objects: int | None
) -> Iterator[FrameObjects]:
    """Yield the objects of each frame.

    Parameters
    ----------
    evidence : iterable of FrameEvidence
    mask_size : (int, int)
        The width and height to which the instances refer.
    n_objects : int or None
        If given, labels are drawn from 1 to `n_objects`, largest objects first, and are reused.
    """
    linker = _TrackletLinker(mask_size, n_objects)
    previous: dict[int, tuple[float, Instance]] = {}
    for current, later in look_ahead(map(linker.add_evidence, evidence), DELAY_S, MIN_DELAY_FRAMES):
        instances = linker.label_instances(current)
        previous |= {label: (current.time, instance) for label, instance in instances.items()}
        previous = {
            label: (time, instance)
            for label, (time, instance) in previous.items()
            if current.time - time < MAX_INTERPOLATED_S
        }
        hidden = {}
        for label in previous.keys() - instances.keys():
            if following := linker.find_next_instance(label, later, previous[label][0]):
                hidden[label] = _interpolate_instance(previous[label], following, current.time)
        objects = dict(sorted((hidden | instances).items()))
        yield FrameObjects(linker.label_tracks(current.frame), objects)


class _TrackletLinker:
    """Collects tracklets from the newest frames, and labels them as the delayed frames need."""

    def __init__(self, mask_size: Size, n_objects: int | None) -> None:
        self._mask_size, self._n_objects = mask_size, n_objects
        self._tracklets: dict[int, _Tracklet] = {}
        self._merged_keys: dict[int, int] = {}
        self._cut_times: deque[float] = deque()
        self._new_labels, self._frame_count = count(1), 0
        self._time = self._newest_time = self._start_time = math.nan

    def add_evidence(self, evidence: FrameEvidence) -> FrameEvidence:
        self._newest_time = evidence.time
        self._frame_count += 1
        if math.isnan(self._start_time):
            self._start_time = evidence.time
        if evidence.frame.cut:
            self._cut_times.append(evidence.time)
        for part, whole in evidence.merged_keys:
            self._merge_tracklets(part, whole)
        for instance in evidence.instances:
            observation = _Observation(
                self._frame_count, evidence.time, evidence.frame.camera, instance
            )
            if instance.key not in self._tracklets:
                self._tracklets[instance.key] = _Tracklet(observation)
            self._tracklets[instance.key].add_observation(observation)
        return evidence

    def label_instances(self, evidence: FrameEvidence) -> dict[int, Instance]:
        """Return the objects of the next delayed frame. The parts of one are united."""
        self._forget_before(evidence.time)
        parts = defaultdict[int, list[Instance]](list)
        tracklets = {i.key: self._tracklets[self._resolve_key(i.key)] for i in evidence.instances}
        for instance in sorted(evidence.instances, key=lambda i: -tracklets[i.key].max_area):
            if (label := self._decide_label(tracklets[instance.key])) not in (None, OUTLIER):
                parts[label].append(instance)
        return {label: _unite_instances(instances) for label, instances in parts.items()}

    def label_tracks(self, frame: SegmentedFrame) -> SegmentedFrame:
        """Replace keys with labels, and drop the tracks of what is not confirmed as an object."""
        rows = np.flatnonzero(frame.labels > BACKGROUND)
        if not len(rows):
            return frame
        keys = frame.labels[rows].tolist()
        lookup = {key: self._get_label(key) or BACKGROUND for key in set(keys)}
        labels = frame.labels.copy()
        labels[rows] = [lookup[key] for key in keys]
        is_kept = (labels != BACKGROUND) | (frame.labels == BACKGROUND)
        return replace(frame, ids=frame.ids[is_kept], xy=frame.xy[is_kept], labels=labels[is_kept])

    def find_next_instance(
        self, label: int, later: Iterable[FrameEvidence], last_time: float
    ) -> tuple[float, Instance] | None:
        """Return when and as what an object reappears, if the gap is to be interpolated."""
        for evidence in later:
            if evidence.time - last_time > MAX_INTERPOLATED_S or evidence.frame.camera != "fixed":
                break
            for instance in evidence.instances:
                tracklet = self._tracklets[self._resolve_key(instance.key)]
                if tracklet.label is None and self._is_confirmed(tracklet):
                    self._link_to_predecessor(tracklet)
                if tracklet.label == label and not self._has_cut_between(last_time, evidence.time):
                    return evidence.time, instance
        return None

    def _resolve_key(self, key: int) -> int:
        while key in self._merged_keys:
            key = self._merged_keys[key]
        return key

    def _get_label(self, key: int) -> int | None:
        tracklet = self._tracklets.get(self._resolve_key(key))
        return None if tracklet is None else tracklet.label

    def _merge_tracklets(self, part_key: int, whole_key: int) -> None:
        """A part that was already reported under a label of its own simply ends."""
        part, whole = self._tracklets.get(part_key), self._tracklets.get(whole_key)
        if part is not None and whole is not None and part.label is None:
            self._merged_keys[part_key] = whole_key
            whole.has_moved |= part.has_moved
            del self._tracklets[part_key]

    def _forget_before(self, time: float) -> None:
        if time - self._time < 1:
            return
        self._time = time
        self._tracklets = {
            key: tracklet
            for key, tracklet in self._tracklets.items()
            if time - tracklet.last.time <= MAX_GAP_S
        }
        self._merged_keys = {
            key: whole
            for key in self._merged_keys
            if (whole := self._resolve_key(key)) in self._tracklets
        }
        while self._cut_times and self._cut_times[0] < time - 2 * MAX_GAP_S:
            self._cut_times.popleft()

    def _decide_label(self, tracklet: _Tracklet) -> int | None:
        if tracklet.label is None and self._is_confirmed(tracklet):
            self._link_to_predecessor(tracklet)
            tracklet.label = tracklet.label or self._allocate_label(tracklet)
        return tracklet.label

    def _is_confirmed(self, tracklet: _Tracklet) -> bool:
        if not tracklet.has_moved or tracklet.first.camera == "moving":
            return tracklet.has_moved
        min_duration_s = min(MIN_OBJECT_S, (self._newest_time - self._start_time) / 2)
        duration_s = tracklet.last.time - tracklet.first.time
        min_count = MIN_PRESENCE * (tracklet.last.position - tracklet.first.position)
        return (
            tracklet.frame_count >= max(MIN_OBJECT_FRAMES, min_count)
            and duration_s >= min_duration_s
        )

    def _link_to_predecessor(self, tracklet: _Tracklet) -> None:
        """Continue the ended object that matches best, unless another tracklet suits it better."""
        ended = [
            other
            for other in self._tracklets.values()
            if other.label not in (None, OUTLIER) and not other.has_successor
        ]
        unlabeled = [t for t in self._tracklets.values() if not t.label and self._is_confirmed(t)]
        costs = {other: self._compute_link_cost(other, tracklet) for other in ended}
        for other in sorted(ended, key=costs.__getitem__):
            if costs[other] > MAX_LINK_COST:
                return
            competitors = (t for t in unlabeled if t.first.time <= tracklet.last.time)
            if all(self._compute_link_cost(other, t) >= costs[other] for t in competitors):
                tracklet.label, other.has_successor = other.label, True
                return

    def _compute_link_cost(self, earlier: _Tracklet, later: _Tracklet) -> float:
        end, start = earlier.last, later.first
        gap_s = start.time - end.time
        max_gap_s = MAX_MOVING_GAP_S if end.camera == start.camera == "moving" else MAX_GAP_S
        if not 0 < gap_s <= max_gap_s or self._has_cut_between(end.time, start.time):
            return math.inf
        if self._is_leaving(earlier):
            return math.inf
        predicted = end.center + earlier.velocity * min(gap_s, MAX_EXTRAPOLATION_S)
        if min(*predicted, *(self._mask_size - predicted)) < 0 and end.camera == start.camera:
            return math.inf
        distance = math.dist(predicted, start.center) / math.sqrt(
            max(earlier.max_area, later.max_area)
        )
        std = POSITION_STD + POSITION_STD_PER_S * min(gap_s, MAX_EXTRAPOLATION_S)
        std += CAMERA_CHANGE_STD * (end.camera != start.camera)
        color_distance = COLOR_STD
        if earlier.histograms is not None and later.histograms is not None:
            color_distance = compute_color_distance(earlier.histograms, later.histograms)
        log_size_ratio = math.log(later.max_area / earlier.max_area) / 2
        return (
            (distance / std) ** 2
            + (log_size_ratio / LOG_SIZE_STD) ** 2
            + (color_distance / COLOR_STD) ** 2
        )

    def _is_leaving(self, tracklet: _Tracklet) -> bool:
        """Return whether the tracklet ends at the border of the image, mostly outside it."""
        instance = tracklet.last.instance
        is_at_border = min(*instance.bounds[:2], *(self._mask_size - instance.bounds[2:])) <= 1
        return bool(is_at_border and instance.blob.area < tracklet.max_area / 2)

    def _has_cut_between(self, start: float, end: float) -> bool:
        return any(start < time <= end for time in self._cut_times)

    def _allocate_label(self, tracklet: _Tracklet) -> int:
        if self._n_objects is None:
            return next(self._new_labels)
        concurrent = [
            other
            for other in self._tracklets.values()
            if other.last.time >= tracklet.first.time and other.first.time <= tracklet.last.time
        ]
        free = sorted(set(range(1, self._n_objects + 1)) - {other.label for other in concurrent})
        larger_count = sum(
            other.label is None and self._is_confirmed(other) and other.max_area > tracklet.max_area
            for other in concurrent
        )
        if len(free) <= larger_count:
            return OUTLIER
        for other in self._tracklets.values():
            other.has_successor |= other.label == free[0]
        return free[0]


def _unite_instances(parts: list[Instance]) -> Instance:
    if len(parts) == 1:
        return parts[0]
    corners = np.reshape([part.bounds for part in parts], (-1, 2))
    bounds = np.concatenate([corners.min(axis=0), corners.max(axis=0)])
    return replace(parts[0], blob=Blob.from_union([part.blob for part in parts]), bounds=bounds)


def _interpolate_instance(
    before: tuple[float, Instance], after: tuple[float, Instance], time: float
) -> Instance:
    """Return the earlier silhouette, stretched over the linearly interpolated bounds."""
    fraction = (time - before[0]) / (after[0] - before[0])
    bounds = np.floor(before[1].bounds + fraction * (after[1].bounds - before[1].bounds) + 0.5)
    return replace(before[1], blob=before[1].blob.stretch_to(bounds), bounds=bounds)
