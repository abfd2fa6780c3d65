"""Evidence of motion from trajectories: track features, segment them, and estimate masks."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.media.image_ops import Size, get_image_size, rescale_points
from visionsub.media.prefetch import prefetch_items
from visionsub.motion.evidence import FrameEvidence, Instance
from visionsub.motion.frames import SegmentedFrame, TrackedFrame
from visionsub.motion.objects.streaming import STRIDE_FRAMES, segment_in_windows
from visionsub.motion.outlines.masks import MaskEstimator, separate_masks
from visionsub.motion.outlines.track_relabeling import TrackRelabeler
from visionsub.motion.shots.black_bars import find_content_roi
from visionsub.motion.tracking.klt import track_features
from visionsub.motion.tracking.overlays import remove_overlay_tracks
from visionsub.motion.working_frame import WorkingFrame

BAR_FRAMES, BAR_FRAME_STEP = 48, 6  # the first frames of a run, in which bars are looked for


def analyze_trajectories(
    frames: Iterable[WorkingFrame], size: Size, keys: Iterator[int], n_motions: int | None
) -> Iterator[FrameEvidence]:
    """Yield the evidence of each frame of one run.

    Parameters
    ----------
    frames : iterable of WorkingFrame
        Consecutive frames of one shot.
    size : (int, int)
        The full width and height.
    keys : iterator of int
        Unused tracklet keys.
    n_motions : int or None
        The number of motions, including the background, if it is known.
    """
    pending_planes: deque[ImageArray] = deque()
    mask_estimator, relabeler = MaskEstimator(size), TrackRelabeler()
    keys_by_label = defaultdict[int, int](keys.__next__)
    for frame in _segment_tracks(frames, size, n_motions, pending_planes):
        planes = pending_planes.popleft()
        masks = mask_estimator.estimate_masks(frame, _convert_to_rgb(planes))
        instances = tuple(
            Instance.from_blob(keys_by_label[label], blob, planes, has_moved=True)
            for label, blob in separate_masks(masks, get_image_size(planes[0])).items()
        )
        frame = relabeler.relabel_frame(frame, masks)
        labels = frame.labels.copy()
        for mask in masks:
            labels[frame.labels == mask.label] = keys_by_label[mask.label]
        yield FrameEvidence(replace(frame, labels=labels), instances)


def _segment_tracks(
    frames: Iterable[WorkingFrame],
    size: Size,
    n_motions: int | None,
    pending_planes: deque[ImageArray],
) -> Iterator[SegmentedFrame]:
    """Track and label the features between the black bars, queueing the planes for the masks."""
    frames = iter(frames)
    first_frames = list(islice(frames, BAR_FRAMES))
    rows, columns = find_content_roi([frame.gray for frame in first_frames[::BAR_FRAME_STEP]])
    tracking_size = get_image_size(first_frames[0].gray)
    scale = np.divide(size, tracking_size)
    origin = (scale * (columns.start, rows.start)).astype(np.float32)
    width, height = scale * (columns.stop - columns.start, rows.stop - rows.start)

    frames = chain(iter(first_frames), frames)
    del first_frames  # so that they are released once they are tracked

    def crop_frames() -> Iterator[WorkingFrame]:
        for frame in frames:
            pending_planes.append(frame.planes)
            yield replace(frame, gray=np.ascontiguousarray(frame.gray[rows, columns]))

    def track_frames() -> Iterator[TrackedFrame]:
        content_size = columns.stop - columns.start, rows.stop - rows.start
        for frame in remove_overlay_tracks(track_features(crop_frames()), content_size):
            yield replace(
                frame, xy=rescale_points(frame.xy, tracking_size, size).astype(np.float32)
            )

    with closing(prefetch_items(track_frames(), STRIDE_FRAMES)) as tracked_frames:
        for frame in segment_in_windows(tracked_frames, n_motions, size=(width, height)):
            yield replace(frame, xy=frame.xy + origin)


def _convert_to_rgb(planes: ImageArray) -> ImageArray:
    return np.asarray(cv2.cvtColor(cv2.merge([*planes[[0, 2, 1]]]), cv2.COLOR_YCrCb2RGB), np.uint8)
