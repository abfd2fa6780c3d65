"""Statistics of each motion over a video: its time range, its boxes and its subspace fit."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.subspace import Subspace
from visionsub.engine.threads import use_single_blas_thread
from visionsub.motion.events import Event, EventDetector
from visionsub.motion.frames import (
    BACKGROUND,
    OUTLIER,
    CameraState,
    SegmentedFrame,
    check_segmented_frame,
)

type CameraSummary = CameraState | Literal["mixed"]

FIT_FRAMES = 6  # the length of a fitted trajectory; most tracks are at least this long
FIT_INTERVAL_FRACTION = 0.7  # of a motion's age, between two fits
MIN_FIT_TRACKS, MAX_FIT_TRACKS = 8, 200
MAX_DIMENSION = 3  # of the affine subspace of a rigid body's trajectories
INLIER_FRACTION = 0.75  # of the tracks, kept by the trimmed fit
MIN_RESIDUAL_RATIO = 2.0  # by which more dimensions must reduce the residual to be selected
RESIDUAL_FLOOR_PX = 0.05  # below the noise of any tracker


@dataclass(frozen=True, eq=False, repr=False)
class Motion:
    """The background or one moving object.

    Attributes
    ----------
    id : int
        Its label; 0 is the background.
    tracks : int
        The total number of its tracks.
    start, end : float
        The times of its first and last frames, in seconds.
    frames : ndarray of shape (n_frames,)
        The indices of the frames in which it is visible. Empty for the background.
    boxes : ndarray of shape (n_frames, 4)
        The x, y, width and height of `SegmentedFrame.boxes` in those frames, in pixels.
    dimension : int or None
        Of its trajectories' affine subspace: 2 if planar, 3 with depth. None with too few tracks.
    residual : float or None
        The median distance from that subspace, in pixels per frame. Large for a nonrigid body.
    """

    id: int
    tracks: int
    start: float
    end: float
    frames: IntArray
    boxes: FloatArray
    dimension: int | None
    residual: float | None

    def to_dict(self) -> dict[str, Any]:
        """Return the entry of `motions` in the JSON of `visionsub motion segment`."""
        return {
            "id": self.id,
            "tracks": self.tracks,
            "start": self.start,
            "end": self.end,
            "frames": self.frames.tolist(),
            "boxes": self.boxes.astype(float).round(1).tolist(),
            "dimension": self.dimension,
            "residual": None if self.residual is None else round(self.residual, 3),
        }

    def __repr__(self) -> str:
        return f"Motion(id={self.id}, tracks={self.tracks}, start={self.start:g}, end={self.end:g})"


@dataclass
class _MotionAccumulator:
    start: float
    end: float
    track_count: int = 0
    frame_indices: array[int] = field(default_factory=lambda: array("i"))
    boxes: array[float] = field(default_factory=lambda: array("f"))
    residual_sums: FloatArray = field(default_factory=lambda: np.zeros(MAX_DIMENSION))
    fit_count: int = 0
    next_fit_time: float = -np.inf

    def to_motion(self, label: int) -> Motion:
        frames, boxes = np.array(self.frame_indices), np.array(self.boxes).reshape(-1, 4)
        dimension, residual = None, None
        if self.fit_count:
            dimension, residual = _select_dimension(self.residual_sums / self.fit_count)
        return Motion(
            label, self.track_count, self.start, self.end, frames, boxes, dimension, residual
        )


class Summary:
    """Accumulate the motions of a stream of frames, storing one box per object and frame.

    Attributes
    ----------
    frame_count : int
        The number of frames added.
    cuts : list of float
        The times at which new shots start, in seconds.
    """

    def __init__(self) -> None:
        self.frame_count = 0
        self.cuts: list[float] = []
        self._accumulators: dict[int, _MotionAccumulator] = {}
        self._recent_frames: list[SegmentedFrame] = []
        self._event_detector = EventDetector()
        self._camera_states: set[CameraState] = set()

    @property
    def camera(self) -> CameraSummary | None:
        """Whether the camera has been fixed, moving or both; None for tracks without images."""
        return "mixed" if len(self._camera_states) > 1 else min(self._camera_states, default=None)

    @property
    def events(self) -> tuple[Event, ...]:
        """The time ranges so far in which something moves."""
        return tuple(self._event_detector.events)

    @property
    def has_active_event(self) -> bool:
        """Whether later frames can still extend the last event."""
        return self._event_detector.is_active

    def add(self, frame: SegmentedFrame) -> None:
        """Add the next frame of the video."""
        check_segmented_frame(frame)
        self._event_detector.add(frame)
        self.frame_count += 1
        if frame.cut:
            self.cuts.append(frame.time)
        self._extend_motion(BACKGROUND, frame.time)
        if frame.camera is not None:
            self._camera_states.add(frame.camera)
        for label, box in frame.boxes.items():
            accumulator = self._extend_motion(label, frame.time)
            accumulator.frame_indices.append(frame.index)
            accumulator.boxes.extend(box)
        if not len(frame.ids):
            return
        self._add_tracks(frame)
        self._recent_frames.append(frame)
        if len(self._recent_frames) == FIT_FRAMES:
            self._fit_subspaces()
            del self._recent_frames[:-1]

    def motions(self) -> tuple[Motion, ...]:
        """Return the motions so far in order of id, so the background first."""
        accumulators = sorted(self._accumulators.items())
        return tuple(accumulator.to_motion(label) for label, accumulator in accumulators)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the JSON of `visionsub motion segment`."""
        return build_summary_dict(
            self.frame_count, self.motions(), self.cuts, self.events, self.camera
        )

    def __repr__(self) -> str:
        motion_count, cut_count = len(self._accumulators), len(self.cuts)
        return f"Summary({self.frame_count} frames, {motion_count} motions, {cut_count} cuts)"

    def _extend_motion(self, label: int, time: float) -> _MotionAccumulator:
        accumulator = self._accumulators.setdefault(label, _MotionAccumulator(time, time))
        accumulator.end = time
        return accumulator

    def _add_tracks(self, frame: SegmentedFrame) -> None:
        """Count the tracks that start in `frame`, and extend the motions that have tracks in it."""
        previous = self._recent_frames[-1] if self._recent_frames else None
        if previous is not None and previous.labels is frame.labels:  # a repeated, quiet frame
            return
        is_new = np.isin(frame.ids, [] if previous is None else previous.ids, invert=True)
        for label, count in Counter(
            frame.labels[is_new & (frame.labels != OUTLIER)].tolist()
        ).items():
            self._extend_motion(label, frame.time).track_count += count

    def _fit_subspaces(self) -> None:
        """Fit each motion at growing intervals, as the mean changes less and less."""
        frames, time = self._recent_frames, self._recent_frames[-1].time
        accumulators = {
            label: self._accumulators[label] for label in (BACKGROUND, *frames[-1].boxes)
        }
        due = {
            label: motion for label, motion in accumulators.items() if motion.next_fit_time <= time
        }
        for label, accumulator in due.items():
            trajectories = _collect_trajectories(frames, label)
            if len(trajectories) >= MIN_FIT_TRACKS:
                sample = trajectories[:: 1 + len(trajectories) // MAX_FIT_TRACKS].astype(float)
                with use_single_blas_thread():
                    accumulator.residual_sums += _compute_trimmed_residuals(sample)
                accumulator.fit_count += 1
            accumulator.next_fit_time = time + FIT_INTERVAL_FRACTION * (time - accumulator.start)


def build_summary_dict(
    frame_count: int,
    motions: Sequence[Motion],
    cuts: Sequence[float],
    events: Sequence[Event],
    camera: CameraSummary | None,
) -> dict[str, Any]:
    """Return the JSON fields of a segmented video."""
    return {
        "frames": frame_count,
        "camera": camera,
        "motions": [motion.to_dict() for motion in motions],
        "cuts": list(cuts),
        "events": [event.to_dict() for event in events],
    }


def _collect_trajectories(frames: Sequence[SegmentedFrame], label: int) -> FloatArray:
    """Return (n_tracks, 2 × n_frames) for the tracks of `label` that are in all `frames`."""
    members = [np.flatnonzero(frame.labels == label) for frame in frames]
    ids = [frame.ids[rows] for frame, rows in zip(frames, members, strict=True)]
    unique_ids, counts = np.unique(np.concatenate(ids), return_counts=True)
    common_ids = unique_ids[counts == len(frames)]
    columns = []
    for frame, rows, frame_ids in zip(frames, members, ids, strict=True):
        order = np.argsort(frame_ids)
        columns.append(frame.xy[rows[order[np.searchsorted(frame_ids[order], common_ids)]]])
    return np.hstack(columns)


def _compute_trimmed_residuals(trajectories: FloatArray) -> list[float]:
    """Fit each dimension, and refit without the worst tracks, which would take up a dimension."""
    full, residuals = Subspace.fit(trajectories, MAX_DIMENSION, affine=True), []
    for dimension in range(1, MAX_DIMENSION + 1):
        distances = Subspace(full.basis[:, :dimension], full.offset).distance(trajectories)
        inliers = trajectories[np.argsort(distances)[: round(INLIER_FRACTION * len(distances))]]
        distances = Subspace.fit(inliers, dimension, affine=True).distance(trajectories)
        residuals.append(float(np.median(distances) / FIT_FRAMES**0.5))
    return residuals


def _select_dimension(residuals: FloatArray) -> tuple[int, float]:
    """Return the lowest dimension that fits nearly as well as the highest, and its residual."""
    index = int(np.argmax(residuals <= max(MIN_RESIDUAL_RATIO * residuals[-1], RESIDUAL_FLOOR_PX)))
    return index + 1, float(residuals[index])
