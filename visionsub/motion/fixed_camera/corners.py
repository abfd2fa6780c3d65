"""Feature tracks under a fixed camera, at a fraction of the cost of dense tracking.

Only the corners on foreground instances are followed by Lucas-Kanade. A corner of the background
model has no residual while it is uncovered, so its track is constant.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.media.image_ops import Size, get_image_size, rescale_points
from visionsub.media.optical_flow import LucasKanadeOptions, track_points
from visionsub.motion.evidence import Instance
from visionsub.motion.frames import BACKGROUND, SegmentedFrame
from visionsub.motion.tracking.klt import find_corners
from visionsub.motion.working_frame import WorkingFrame

BACKGROUND_CELL_PX = 8
MIN_SPACING_PX, MAX_OBJECT_CORNERS = 4, 120  # a large object has wider spacing
CORNER_QUALITY = 0.02  # fraction of the response of the instance's strongest corner
REPLENISH_INTERVAL_S = 0.45
FLOW_OPTIONS = LucasKanadeOptions(8, max_level=1, max_iterations=6, tolerance_px=0.05)
HIGH_PASS_PX = 9  # about the window of the flow
MAX_RESIDUAL_LEVELS = 14.0  # mean photometric residual of a tracked patch
MIN_FLOW_TRACKS = 4  # of an instance, for their median flow to count
MAX_STATIC_TRAVEL_PX = 2.0
MIN_FLOW_TRAVEL_PX = 5.0  # integrated median flow; foliage sways less, and light has none


@dataclass(eq=False)
class _InstanceState:
    center: FloatArray
    replenish_time: float = -math.inf
    travel: complex = 0
    max_travel_px: float = 0
    tracked_steps: int = 0
    lost_steps: int = 0
    has_moved: bool = False

    def add_flow(self, flow: FloatArray) -> None:
        """Integrate the median of the (n_tracks, 2) displacements of one step."""
        if len(flow) < MIN_FLOW_TRACKS:
            self.lost_steps += 1
            return
        self.tracked_steps += 1
        self.travel += complex(*np.sort(flow, axis=0)[len(flow) // 2])
        self.max_travel_px = max(self.max_travel_px, abs(self.travel))


class CornerTracker:
    """Track the corners of consecutive frames, whose full width and height are `size`."""

    def __init__(self, size: Size) -> None:
        self._size, self._track_count = size, 0
        self._background_xy: FloatArray = np.empty((0, 2), np.float32)
        self._background_ids: IntArray = np.empty(0, int)  # negative while covered
        self._xy: FloatArray = np.empty((0, 2), np.float32)
        self._ids: IntArray = np.empty(0, int)
        self._keys: IntArray = np.empty(0, int)
        self._states: dict[int, _InstanceState] = {}
        self._previous_luma: ImageArray = np.empty((0, 0), np.uint8)

    def add_background_corners(self, background: ImageArray) -> None:
        """Start a track in each cell of the background's luma that has a corner but no track."""
        corners = find_corners(background, BACKGROUND_CELL_PX, self._background_xy)
        self._background_xy = np.concatenate([self._background_xy, corners])
        self._background_ids = np.append(self._background_ids, np.full(len(corners), -1))

    def track_corners(
        self, frame: WorkingFrame, instances: Sequence[Instance]
    ) -> tuple[SegmentedFrame, tuple[Instance, ...]]:
        """Return the tracks labeled by key, and the instances with `has_moved` set by their flow.

        Flow shows an object that moves much less than its size: a distant ship, a seated person.
        Its absence shows a patch of light, whose outline travels over a texture that does not.
        """
        luma = _apply_high_pass(frame.planes[0])
        key_image = np.zeros(luma.shape, np.int32)
        for instance in instances:
            instance.blob.paint(key_image, instance.key)
        self._follow_corners(luma, key_image, instances)
        for instance in instances:
            if frame.time - self._states[instance.key].replenish_time >= REPLENISH_INTERVAL_S:
                self._states[instance.key].replenish_time = frame.time
                self._replenish_corners(luma, instance)
        self._previous_luma = luma
        return self._collect_tracks(frame, key_image), tuple(map(self._confirm_motion, instances))

    def _follow_corners(
        self, luma: ImageArray, key_image: IntArray, instances: Sequence[Instance]
    ) -> None:
        """Search from each instance's own displacement, and keep the corners that stay on it."""
        states, initial_xy = {}, self._xy.copy()
        for instance in instances:
            center = (instance.bounds[:2] + instance.bounds[2:]) / 2
            state = states[instance.key] = self._states.get(instance.key) or _InstanceState(center)
            initial_xy[self._keys == instance.key] += center - state.center
            state.center = center
        self._states = states
        xy, residuals = track_points(self._previous_luma, luma, self._xy, FLOW_OPTIONS, initial_xy)
        is_kept = (residuals < MAX_RESIDUAL_LEVELS) & (
            (xy >= 0) & (xy <= np.subtract(luma.shape[::-1], 1))
        ).all(axis=1)
        is_kept[is_kept] = _sample_image(key_image, xy[is_kept]) == self._keys[is_kept]
        flow = (xy - self._xy)[is_kept]
        self._xy, self._ids, self._keys = xy[is_kept], self._ids[is_kept], self._keys[is_kept]
        for instance in instances:
            state = states[instance.key]
            if not state.has_moved and np.array_equal(instance.bounds, instance.blob.bounds):
                state.add_flow(flow[self._keys == instance.key])

    def _replenish_corners(self, luma: ImageArray, instance: Instance) -> None:
        blob = instance.blob
        spacing_px = max(MIN_SPACING_PX, round((blob.area / MAX_OBJECT_CORNERS) ** 0.5))
        is_free = blob.mask.copy()
        for x, y in (self._xy[self._keys == instance.key] - (blob.left, blob.top)).tolist():
            cv2.circle(is_free, (round(x), round(y)), spacing_px, 0, cv2.FILLED)
        corners = cv2.goodFeaturesToTrack(
            luma[blob.roi], MAX_OBJECT_CORNERS, CORNER_QUALITY, spacing_px, mask=is_free
        )
        if corners is not None:
            xy = np.add(corners.reshape(-1, 2), (blob.left, blob.top), dtype=np.float32)
            self._xy = np.concatenate([self._xy, xy])
            self._ids = np.concatenate([self._ids, self._allocate_ids(len(xy))])
            self._keys = np.concatenate([self._keys, np.full(len(xy), instance.key)])

    def _confirm_motion(self, instance: Instance) -> Instance:
        state = self._states[instance.key]
        is_static = (
            state.max_travel_px < MAX_STATIC_TRAVEL_PX and state.tracked_steps > state.lost_steps
        )
        state.has_moved |= state.max_travel_px >= MIN_FLOW_TRAVEL_PX or (
            instance.has_moved and not is_static
        )
        if state.has_moved == instance.has_moved:
            return instance
        return replace(instance, has_moved=state.has_moved)

    def _collect_tracks(self, frame: WorkingFrame, key_image: IntArray) -> SegmentedFrame:
        is_visible = _sample_image(key_image, self._background_xy) == BACKGROUND
        is_new = is_visible & (self._background_ids < 0)
        self._background_ids[is_new] = self._allocate_ids(int(np.count_nonzero(is_new)))
        self._background_ids[~is_visible] = -1
        ids = np.concatenate([self._background_ids[is_visible], self._ids])
        xy = np.concatenate([self._background_xy.compress(is_visible, axis=0), self._xy])
        labels = np.concatenate([np.full(len(ids) - len(self._ids), BACKGROUND), self._keys])
        xy = rescale_points(xy, get_image_size(frame.planes[0]), self._size).astype(np.float32)
        return SegmentedFrame(frame.index, frame.time, ids, xy, frame.cut, labels)

    def _allocate_ids(self, count: int) -> IntArray:
        self._track_count += count
        return np.arange(self._track_count - count, self._track_count)


def _apply_high_pass(luma: ImageArray) -> ImageArray:
    """Subtract the local mean, as Lucas-Kanade would explain a change of light by a shift."""
    mean = cv2.blur(luma, (HIGH_PASS_PX, HIGH_PASS_PX))
    return np.asarray(cv2.addWeighted(luma, 1, mean, -1, 128), np.uint8)


def _sample_image(image: IntArray, xy: FloatArray) -> IntArray:
    columns, rows = (xy + 0.5).astype(int).T
    return np.asarray(image[rows, columns])
