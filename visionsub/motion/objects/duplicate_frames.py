"""Excluding from segmentation the duplicate frames that frame rate conversion inserts.

A duplicate adds no information, and would double the apparent duration of every tracking error.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from visionsub.motion.frames import MAX_CONSECUTIVE_DUPLICATES, SegmentedFrame, TrackedFrame

MIN_SHOT_FRAMES = 2  # are always kept, so that even a short, static shot has one step


class DuplicateFrameFilter:
    """Remove duplicates before segmentation, and reinsert them with their original's labels."""

    def __init__(self) -> None:
        self._duplicates_by_index: defaultdict[int, list[TrackedFrame]] = defaultdict(list)

    def remove_duplicates(self, frames: Iterable[TrackedFrame]) -> Iterator[TrackedFrame]:
        original, shot_length = None, 0
        for frame in frames:
            if original and shot_length >= MIN_SHOT_FRAMES and self._is_duplicate(original, frame):
                self._duplicates_by_index[original.index].append(frame)
            else:
                original, shot_length = frame, 1 if frame.cut else shot_length + 1
                yield frame

    def restore_duplicates(self, frames: Iterable[SegmentedFrame]) -> Iterator[SegmentedFrame]:
        for frame in frames:
            yield frame
            for duplicate in self._duplicates_by_index.pop(frame.index, []):
                yield duplicate.with_labels(frame.labels)

    def _is_duplicate(self, original: TrackedFrame, frame: TrackedFrame) -> bool:
        return (
            np.array_equal(original.ids, frame.ids)
            and np.array_equal(original.xy, frame.xy)
            and not frame.cut
            and len(self._duplicates_by_index[original.index]) < MAX_CONSECUTIVE_DUPLICATES
        )
