"""Following blobs from frame to frame, as tracklets with one object each.

Blobs and objects do not correspond one to one: an object falls into fragments where it resembles
the background, and objects that touch share a blob.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.motion.blobs import Blob
from visionsub.motion.evidence import Instance
from visionsub.motion.fixed_camera.matching import compute_coverages, compute_gap, match_blobs
from visionsub.motion.fixed_camera.occlusion import divide_blob, place_templates
from visionsub.motion.fixed_camera.splitting import (
    are_whole_neighbors,
    count_whole_objects,
    split_silhouette,
)
from visionsub.motion.fixed_camera.tracklet import Tracklet

MAX_COAST_S, MIN_COAST_STEPS = 0.6, 3  # for which an unseen tracklet with a velocity is predicted
MAX_DUPLICATE_S = 0.3  # a frame that is repeated for longer shows objects at rest
MAX_HIDDEN_S = 1.5  # for which a tracklet is followed behind another
MIN_HIDDEN_COVERAGE = 0.7  # of its box, by that of the other
MIN_DISTINCT_S = 0.3  # a younger tracklet that joins another is noise, or a part of it
MAX_NEIGHBOR_GAP = 0.2  # of the longer side of the larger object
MAX_STACKED_GAP = 0.8  # likewise, for one above the other, as a shirt and trousers
MAX_SIDE_PART_RATIO = 0.3  # in area, of a detached part beside its object; one below may be larger
MAX_REAPPEARANCE_GAP, MIN_REAPPEARED_FRACTION = 0.7, 0.5  # of a hidden object's side and area
MIN_PART_S = 0.4  # after which a tracklet that has always been a neighbor is a part
MAX_NEIGHBOR_S = 1.5  # neighbors that have not been merged by then are distinct
MIN_SPLIT_S = 0.3  # for which a silhouette must look like two objects
SPLIT_TEST_INTERVAL_S = 0.15
MAX_GROWTH = 4.0  # in area and one step, of a tracklet that has not moved; more is another object


class BlobTracker:
    """Turn the blobs of consecutive frames into instances, drawing new tracklets from `keys`."""

    def __init__(self, keys: Iterator[int]) -> None:
        self._keys = keys
        self._tracklets: list[Tracklet] = []
        self._merged_keys: list[tuple[int, int]] = []
        self._time = self._repeat_time = self._split_test_time = -math.inf

    def repeat_frame(self, time: float) -> None:
        """Note that the frame at `time` is the same as the last one."""
        self._repeat_time = time

    def track_blobs(
        self, blobs: Sequence[Blob], planes: ImageArray, time: float
    ) -> tuple[list[Instance], tuple[tuple[int, int], ...]]:
        """Return the instances of the next frame, and the keys (part, whole) that have merged."""
        self._merged_keys = []
        self._skip_pause()
        self._merge_neighbors()
        self._recover_hidden()
        self._tracklets = [t for t in self._tracklets if not self._is_lost(t, time)]
        groups, new_blobs = match_blobs(self._tracklets, blobs, planes, time)
        is_split_test_due = time - self._split_test_time >= SPLIT_TEST_INTERVAL_S
        instances: list[Instance] = []
        for tracklets, blob in groups:
            self._merge_parts(tracklets)
            first = tracklets[0]
            if len(tracklets) > 1 or first.is_partly_hidden(blob, planes):
                instances += _follow_occluded(tracklets, blob, planes, time)
            elif not first.has_moved and blob.area > MAX_GROWTH * first.template.blob.area:
                self._tracklets.remove(first)
                new_blobs.append(blob)
            elif is_split_test_due and (
                parts := _update_split_test(first, blob, time - self._split_test_time)
            ):
                instances += self._split_tracklet(first, blob, parts, planes, time)
            else:
                instances.append(first.observe_isolated(blob, planes, time))
        instances += [self._start_tracklet(blob, planes, time) for blob in new_blobs]
        self._time = time
        if is_split_test_due:
            self._split_test_time = time
        return instances, tuple(self._merged_keys)

    def _skip_pause(self) -> None:
        if self._repeat_time - self._time > MAX_DUPLICATE_S:
            for tracklet in self._tracklets:
                if tracklet.time == self._time:
                    tracklet.time, tracklet.velocity = self._repeat_time, 0j
            self._time = self._repeat_time

    def _is_lost(self, tracklet: Tracklet, time: float) -> bool:
        max_coast_s = MAX_COAST_S * min(1, tracklet.step_count / MIN_COAST_STEPS)
        is_timed_out = tracklet.time != self._time and time - tracklet.time > max_coast_s
        return is_timed_out or tracklet.hidden_s > MAX_HIDDEN_S

    def _merge_neighbors(self) -> None:
        """Forget the neighbors that have separated, and merge those that have stayed together."""
        visible = sorted((t for t in self._tracklets if t.time == self._time), key=_rank_as_whole)
        for part in visible[::-1]:
            if not part.neighbors:
                continue
            part.neighbors = {
                other
                for other in part.neighbors.intersection(self._tracklets)
                if _are_adjacent(part, other)
                and self._time - max(part.start_time, other.start_time) < MAX_NEIGHBOR_S
            }
            for whole in visible[: visible.index(part)]:
                age_s = self._time - max(part.start_time, whole.start_time)
                is_settled = age_s >= MIN_PART_S and min(part.step_count, whole.step_count) > 1
                if (
                    is_settled
                    and _is_part_of(part, whole)
                    and not _is_large_and_beside(part, whole)
                ):
                    self._merge_tracklet(part, whole)
                    break

    def _recover_hidden(self) -> None:
        """Move a tracklet that is stuck behind another to a new one of its size nearby."""
        for hidden in [t for t in self._tracklets if t.hidden_s and t.has_moved]:
            min_area = MIN_REAPPEARED_FRACTION * hidden.template.blob.area
            for other in self._tracklets:
                is_new = not other.has_moved and other.start_time > hidden.isolated_time
                is_whole = other.template.blob.area > min_area and not other.is_shared
                if is_new and is_whole and _are_adjacent(hidden, other, MAX_REAPPEARANCE_GAP):
                    hidden.take_over(other)
                    self._tracklets.remove(other)
                    break

    def _merge_parts(self, group: list[Tracklet]) -> None:
        """Remove the tracklets that are no objects of their own from a `group` in one blob."""
        group.sort(key=_rank_as_whole)
        for part in group[:0:-1]:
            wholes = group[: group.index(part)]
            if whole := next((whole for whole in wholes if _is_part_of(part, whole)), None):
                self._merge_tracklet(part, whole)
                group.remove(part)
            elif part.time - part.start_time < MIN_DISTINCT_S:
                self._tracklets.remove(part)
                group.remove(part)

    def _merge_tracklet(self, part: Tracklet, whole: Tracklet) -> None:
        corners = np.reshape([t.predict_bounds(whole.time) for t in (whole, part)], (4, 2))
        whole.reshape(
            corners[:2].ravel(), np.concatenate([corners.min(axis=0), corners.max(axis=0)])
        )
        self._merged_keys.append((part.key, whole.key))
        self._tracklets.remove(part)

    def _split_tracklet(
        self,
        tracklet: Tracklet,
        blob: Blob,
        parts: tuple[Blob, Blob],
        planes: ImageArray,
        time: float,
    ) -> list[Instance]:
        kept, released = parts
        other = Tracklet(next(self._keys), released, planes, time)
        other.velocity, other.step_count = tracklet.velocity, tracklet.step_count
        other.start_time = tracklet.start_time
        self._tracklets.append(other)
        tracklet.reshape(blob.bounds, kept.bounds)
        tracklet.split_s = 0
        released_instance = Instance(other.key, released, released.bounds, None, has_moved=False)
        return [tracklet.observe_isolated(kept, planes, time), released_instance]

    def _start_tracklet(self, blob: Blob, planes: ImageArray, time: float) -> Instance:
        tracklet = Tracklet(next(self._keys), blob, planes, time)
        for other in self._tracklets:
            if _are_adjacent(tracklet, other):
                tracklet.neighbors.add(other)
                other.neighbors.add(tracklet)
        self._tracklets.append(tracklet)
        return Instance(tracklet.key, blob, blob.bounds, None, has_moved=False)


def _rank_as_whole(tracklet: Tracklet) -> tuple[bool, int]:
    return not tracklet.has_moved, -tracklet.template.blob.area


def _are_adjacent(first: Tracklet, second: Tracklet, max_gap: float = MAX_NEIGHBOR_GAP) -> bool:
    time = max(first.time, second.time)
    gap_px = compute_gap(first.predict_bounds(time), second.predict_bounds(time))
    is_stacked = 2 * abs((first.center - second.center).real) < max(
        first.size.real, second.size.real
    )
    max_gap = max(max_gap, MAX_STACKED_GAP * is_stacked)
    return gap_px < max_gap * max(first.length, second.length)


def _is_large_and_beside(part: Tracklet, whole: Tracklet) -> bool:
    is_beside = 2 * abs((part.center - whole.center).real) > max(
        part.extent.real, whole.extent.real
    )
    blob, max_area = part.template.blob, MAX_SIDE_PART_RATIO * whole.template.blob.area
    return is_beside and (blob.area > max_area or count_whole_objects(blob) > 0)


def _is_part_of(part: Tracklet, whole: Tracklet) -> bool:
    if whole not in part.neighbors or part not in whole.neighbors:
        return False
    blobs = whole.template.blob, part.template.blob
    are_queues = _is_large_and_beside(part, whole) and max(map(count_whole_objects, blobs)) > 1
    return not (are_queues or are_whole_neighbors(*blobs))


def _update_split_test(
    tracklet: Tracklet, blob: Blob, interval_s: float
) -> tuple[Blob, Blob] | None:
    """Return the two objects in `blob`, once it has looked like two for long enough."""
    parts, interval_s = split_silhouette(blob), min(interval_s, MIN_SPLIT_S / 2)
    tracklet.split_s = max(tracklet.split_s + (interval_s if parts else -interval_s / 2), 0)
    return parts if tracklet.split_s >= MIN_SPLIT_S else None


def _follow_occluded(
    tracklets: Sequence[Tracklet], blob: Blob, planes: ImageArray, time: float
) -> Iterator[Instance]:
    """Locate several objects that share `blob`, or one that is larger than it."""
    is_shared = len(tracklets) > 1
    predicted = np.array([t.predict_bounds(time, at_full_size=True) for t in tracklets])
    placed = place_templates(blob, planes, [t.template for t in tracklets], predicted)
    limits = blob.bounds if is_shared else np.array([0, 0, *planes.shape[:0:-1]])
    for tracklet, bounds, part, is_hidden in zip(
        tracklets, placed, divide_blob(blob, placed), _find_hidden_boxes(placed), strict=True
    ):
        interval_s = time - tracklet.time
        tracklet.hidden_s = max(tracklet.hidden_s + (interval_s if is_hidden else -interval_s), 0)
        if part.area:
            yield tracklet.observe_occluded(part, bounds, limits, time, is_shared=is_shared)


def _find_hidden_boxes(boxes: FloatArray) -> list[bool]:
    """Return which boxes lie mostly inside a box that is at least as large."""
    coverages = compute_coverages(boxes, boxes) - np.eye(len(boxes))
    is_inside = (coverages > MIN_HIDDEN_COVERAGE) & (coverages >= coverages.T)
    return list(is_inside.any(axis=1))
