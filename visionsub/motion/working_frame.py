"""A frame at the sizes at which it is analyzed, and buffering a stream of frames by time."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from visionsub.arrays import ImageArray

TRACKING_SIDE_PX = 640  # larger images are downscaled to this for dense feature tracking
MASK_SIDE_PX = 384  # and to this for masks; thresholds are in the pixels of their stage
MAX_BUFFERED_FPS = 60  # a faster video is buffered for proportionally less time, to bound memory


@dataclass(frozen=True, eq=False)
class WorkingFrame:
    """A downscaled frame.

    Attributes
    ----------
    index, time, cut
        As in `SegmentedFrame`.
    gray : ndarray of shape (height, width)
        At the tracking size.
    planes : ndarray of shape (3, height, width)
        Y, Cb and Cr at the mask size.
    thumbnail : ndarray of shape (height, width)
        The luma at a quarter of the mask size.
    is_usable : bool
        False for a blank frame, a flash and the middle of a dissolve, which are not analyzed.
    """

    index: int
    time: float
    gray: ImageArray
    planes: ImageArray
    thumbnail: ImageArray
    cut: bool = False
    is_usable: bool = True


class Timed(Protocol):
    @property
    def time(self) -> float: ...


def is_span_reached(count: int, duration_s: float, span_s: float, min_count: int) -> bool:
    """Return whether `count` buffered frames that last `duration_s` fill a buffer of `span_s`."""
    return count >= min_count and (duration_s >= span_s or count > MAX_BUFFERED_FPS * span_s)


def look_ahead[Item: Timed](
    items: Iterable[Item], span_s: float, min_count: int
) -> Iterator[tuple[Item, deque[Item]]]:
    """Yield each item with those of the next `span_s` seconds, and at least `min_count` of them.

    The deque is the buffer itself: an item that is replaced in it is later yielded as replaced.
    """
    buffer: deque[Item] = deque()
    for item in items:
        buffer.append(item)
        while is_span_reached(len(buffer) - 1, item.time - buffer[0].time, span_s, min_count):
            yield buffer.popleft(), buffer
    while buffer:
        yield buffer.popleft(), buffer


def select_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return up to `count` evenly spaced items, including the first and the last."""
    indices = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[index] for index in indices]
