"""Steadying boxes, whose edges jump as legs close and as parts match the background."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from visionsub.motion.evidence import Instance
from visionsub.motion.identity import FrameObjects
from visionsub.motion.working_frame import look_ahead

HALF_WINDOW_S = 0.5  # the window spans about one stride of a walker
MAX_MARGIN = 0.25  # of a box's side, as the mean lags behind an object that bounces or turns
OUTWARD = np.array([-1, -1, 1, 1])  # the signs of left, top, right and bottom

type _Instances = dict[int, Instance]


def smooth_boxes(frames: Iterable[FrameObjects]) -> Iterator[FrameObjects]:
    """Under a fixed camera, extend each object's bounds to their mean over a centered window."""
    earlier: deque[FrameObjects] = deque()  # newest first
    for current, later in look_ahead(frames, HALF_WINDOW_S, 1):
        while earlier and current.time - earlier[-1].time > HALF_WINDOW_S:
            earlier.pop()
        earlier.appendleft(current)
        if current.frame.camera == "fixed" and current.instances:
            pairs = zip(earlier, chain([current], later), strict=False)
            current = _extend_bounds(current, [(a.instances, b.instances) for a, b in pairs])
        yield current


def _extend_bounds(
    current: FrameObjects, pairs: Sequence[tuple[_Instances, _Instances]]
) -> FrameObjects:
    """Only symmetric `pairs` of frames count, so that a constant velocity adds no margin."""
    windows = [
        [side[label].bounds for a, b in pairs if label in a and label in b for side in (a, b)]
        for label in current.instances
    ]
    means = np.array([np.add.reduce(window) / len(window) for window in windows])
    bounds = np.array([instance.bounds for instance in current.instances.values()])
    max_margins = MAX_MARGIN * np.tile(bounds[:, 2:] - bounds[:, :2], 2)
    bounds += OUTWARD * np.rint(np.clip(OUTWARD * (means - bounds), 0, max_margins))
    instances = {
        label: replace(instance, bounds=row)
        for (label, instance), row in zip(current.instances.items(), bounds, strict=True)
    }
    return FrameObjects(current.frame, instances)
