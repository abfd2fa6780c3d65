"""The tracks of one frame, before and after segmentation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray, IntArray
from visionsub.errors import InputError

type CameraState = Literal["fixed", "moving"]
type Box = tuple[float, float, float, float]  # x, y, width and height, in pixels

BACKGROUND = 0
OUTLIER = -1
MAX_CONSECUTIVE_DUPLICATES = 2  # of one frame; a longer run is a static scene


@dataclass(frozen=True, eq=False, repr=False)
class TrackedFrame:
    """The tracks that are visible in one frame. `SegmentedFrame` describes the attributes."""

    index: int
    time: float
    ids: IntArray
    xy: FloatArray
    cut: bool

    def with_labels(self, labels: IntArray) -> SegmentedFrame:
        """Return this frame with a label for each track."""
        return SegmentedFrame(self.index, self.time, self.ids, self.xy, self.cut, labels)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}(index={self.index}, time={self.time:g}, {len(self.ids)} tracks)"


@dataclass(frozen=True, eq=False, repr=False)
class SegmentedFrame(TrackedFrame):
    """The tracks that are visible in one frame, with their motion labels.

    Attributes
    ----------
    index : int
        The frame number, from 0 at the start of the video.
    time : float
        Seconds from the start of the video.
    ids : ndarray of shape (n_tracks,)
        The unique id of each track.
    xy : ndarray of shape (n_tracks, 2)
        Positions in full-size pixels.
    cut : bool
        Whether this is the first frame of a new shot.
    labels : ndarray of shape (n_tracks,)
        0 for the background, -1 for an outlier, and objects from 1 in order of appearance.
    mask : ndarray of shape (height, width) or None
        The 16-bit label of every pixel, if masks were requested.
    mask_boxes : mapping of int to (x, y, width, height), or None
        The bounding box of each object's mask. None if the tracks have no images.
    camera : {"fixed", "moving"} or None
        The result of the camera test. None if the tracks have no images.
    """

    labels: IntArray
    mask: NDArray[np.uint16] | None = None
    mask_boxes: Mapping[int, Box] | None = None
    camera: CameraState | None = None

    @property
    def boxes(self) -> Mapping[int, Box]:
        """The (x, y, width, height) of each object's mask or, without images, of its tracks."""
        if self.mask_boxes is not None:
            return self.mask_boxes
        objects = np.unique(self.labels[self.labels > BACKGROUND]).tolist()
        return {label: _compute_bounding_box(self.xy[self.labels == label]) for label in objects}

    def to_dict(self) -> dict[str, Any]:
        """Return every attribute except `mask`, with `boxes` by label, as JSON types."""
        return {
            "index": self.index,
            "time": self.time,
            "cut": self.cut,
            "camera": self.camera,
            "ids": self.ids.tolist(),
            "xy": self.xy.astype(float).round(2).tolist(),
            "labels": self.labels.tolist(),
            "boxes": {str(label): list(box) for label, box in self.boxes.items()},
        }


def check_segmented_frame(frame: object) -> SegmentedFrame:
    """Return `frame`, or raise `InputError` if it is not a `SegmentedFrame`."""
    if not isinstance(frame, SegmentedFrame):
        raise InputError(
            f"frame must be a SegmentedFrame, not {type(frame).__name__}; "
            "give an item of segment_frames(...) or of segment_video(...).frames"
        )
    return frame


def _compute_bounding_box(xy: FloatArray) -> Box:
    (left, top), (width, height) = xy.min(axis=0).tolist(), np.ptp(xy, axis=0).tolist()
    return left, top, width, height
