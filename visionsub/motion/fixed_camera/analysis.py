"""The fixed-camera pipeline: background subspace, residual, tracklets and corner tracks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.engine.threads import use_single_blas_thread
from visionsub.media.image_ops import Size
from visionsub.motion.blobs import Blob
from visionsub.motion.evidence import FrameEvidence
from visionsub.motion.fixed_camera.corners import CornerTracker
from visionsub.motion.fixed_camera.denoising import reduce_noise
from visionsub.motion.fixed_camera.estimation import POOL_SIZE, BackgroundEstimator
from visionsub.motion.fixed_camera.foreground import detect_foreground
from visionsub.motion.fixed_camera.fusion import (
    UnknownRegions,
    find_lingering_objects,
    fuse_blobs,
)
from visionsub.motion.fixed_camera.rest import PatchMotion
from visionsub.motion.fixed_camera.subspace import BackgroundSubspace, measure_contrast
from visionsub.motion.fixed_camera.tracker import BlobTracker
from visionsub.motion.frames import SegmentedFrame
from visionsub.motion.working_frame import WorkingFrame, is_span_reached, select_evenly

FIRST_BLOCK_S, MIN_FIRST_BLOCK_FRAMES = 8.0, 60  # for objects to uncover the background
BLOCK_S, MIN_BLOCK_FRAMES = 4.0, 100  # between two fits
SAMPLES_PER_BLOCK = 6
REST_BASELINE_S = 0.1  # between a first sample and the frame that shows where it is at rest
QUIET_CONTRAST_FRACTION = 0.03  # of the luma range; the largest change of a quiet thumbnail
MIN_QUIET_LEVELS = 2


def analyze_residuals(
    frames: Iterable[WorkingFrame], size: Size, keys: Iterator[int]
) -> Iterator[FrameEvidence]:
    """Yield the evidence of each frame of one run.

    Parameters
    ----------
    frames : iterable of WorkingFrame
        Consecutive frames of one fixed view.
    size : (int, int)
        The full width and height.
    keys : iterator of int
        Unused tracklet keys.
    """
    analyzer = _RunAnalyzer(size, keys)
    for block in _split_into_blocks(frames):
        with use_single_blas_thread():
            evidence = analyzer.analyze_block(reduce_noise(block))
        block.clear()  # before the next one is read
        yield from evidence


class _RunAnalyzer:
    """Fits the model to each block, then follows the foreground through its frames."""

    def __init__(self, size: Size, keys: Iterator[int]) -> None:
        self._size = size
        self._blob_tracker, self._corner_tracker = BlobTracker(keys), CornerTracker(size)
        self._estimator: BackgroundEstimator | None = None
        self._unknown = UnknownRegions()
        self._last: tuple[ImageArray, FrameEvidence] | None = None  # the last analyzed frame
        self._max_quiet_levels = 0.0

    def analyze_block(self, block: Sequence[WorkingFrame]) -> list[FrameEvidence]:
        if not (usable := [frame for frame in block if frame.is_usable]):
            return list(map(_make_empty_evidence, block))
        model = self._update_model(usable)
        lingering: list[list[Blob]] = [[] for _ in block]
        if self._unknown.is_restless is not None:
            lingering = find_lingering_objects(block, self._size, model, self._unknown.is_restless)
        if not any(lingering):  # water, foliage or traffic: skip the trajectories from now on
            self._unknown = replace(self._unknown, is_restless=None)
        return [
            self._analyze_frame(frame, model, blobs)
            if frame.is_usable
            else _make_empty_evidence(frame)
            for frame, blobs in zip(block, lingering, strict=True)
        ]

    def _update_model(self, frames: Sequence[WorkingFrame]) -> BackgroundSubspace:
        if self._estimator is None:
            samples, motion = _measure_patch_motion(frames)
            is_at_rest = motion.find_patches_at_rest()
            self._estimator = BackgroundEstimator(samples, is_at_rest, frames[-1].time)
            self._unknown = UnknownRegions.from_samples(samples, motion)
        else:
            chosen = select_evenly(frames, SAMPLES_PER_BLOCK)
            if all(map(self._is_quiet, chosen)) and not self._has_foreground():
                return self._estimator.model
            self._estimator.add_samples([frame.planes for frame in chosen], frames[-1].time)
            if self._unknown.is_restless is not None or self._unknown.creeping:
                self._unknown = UnknownRegions.from_samples(*_measure_patch_motion(frames))
        luma = self._estimator.model.planes[0]
        self._corner_tracker.add_background_corners(luma)
        self._max_quiet_levels = max(
            QUIET_CONTRAST_FRACTION * measure_contrast(luma), MIN_QUIET_LEVELS
        )
        self._last = None
        return self._estimator.model

    def _has_foreground(self) -> bool:
        return self._last is not None and bool(self._last[1].instances)

    def _is_quiet(self, frame: WorkingFrame) -> bool:
        """Return whether nothing has changed since the last frame that was analyzed."""
        if self._last is None:
            return False
        return cv2.norm(self._last[0], frame.thumbnail, cv2.NORM_INF) <= self._max_quiet_levels

    def _analyze_frame(
        self, frame: WorkingFrame, model: BackgroundSubspace, lingering: list[Blob]
    ) -> FrameEvidence:
        if self._last is not None and self._is_quiet(frame):
            last = self._last[1]
            self._blob_tracker.repeat_frame(frame.time)
            repeated = replace(last.frame, index=frame.index, time=frame.time, cut=False)
            return FrameEvidence(repeated, last.instances)
        blobs = detect_foreground(frame.planes, model.project_frame(frame.planes))
        blobs = fuse_blobs(blobs, lingering, self._unknown.creeping, frame.planes.shape[1:])
        instances, merged_keys = self._blob_tracker.track_blobs(blobs, frame.planes, frame.time)
        instances = [replace(i, has_moved=True) if i.blob in lingering else i for i in instances]
        tracks, confirmed = self._corner_tracker.track_corners(frame, instances)
        self._last = frame.thumbnail, FrameEvidence(tracks, confirmed, merged_keys)
        return self._last[1]


def _make_empty_evidence(frame: WorkingFrame) -> FrameEvidence:
    no_ids, no_xy = np.empty(0, int), np.empty((0, 2), np.float32)
    return FrameEvidence(SegmentedFrame(frame.index, frame.time, no_ids, no_xy, frame.cut, no_ids))


def _split_into_blocks(frames: Iterable[WorkingFrame]) -> Iterator[list[WorkingFrame]]:
    block: list[WorkingFrame] = []
    span_s, min_count = FIRST_BLOCK_S, MIN_FIRST_BLOCK_FRAMES
    for frame in frames:
        block.append(frame)
        if is_span_reached(len(block), frame.time - block[0].time, span_s, min_count):
            yield block
            block, span_s, min_count = [], BLOCK_S, MIN_BLOCK_FRAMES
    if block:
        yield block


def _measure_patch_motion(frames: Sequence[WorkingFrame]) -> tuple[list[ImageArray], PatchMotion]:
    indices = select_evenly(range(len(frames)), POOL_SIZE)
    duration_s = frames[-1].time - frames[0].time
    step = max(1, min(round(REST_BASELINE_S * len(frames) / (duration_s or 1)), len(frames) // 2))
    successors = [frames[i + step if i + step < len(frames) else i - step] for i in indices]
    samples = [frames[index].planes for index in indices]
    pairs = [
        (planes[0], frame.planes[0]) for planes, frame in zip(samples, successors, strict=True)
    ]
    return samples, PatchMotion.from_pairs(pairs)
