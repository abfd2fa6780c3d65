"""The windowed segmenter: tracks of any duration, in overlapping windows and constant memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.threads import use_single_blas_thread
from visionsub.engine.validation import check_count
from visionsub.media.video_decoder import DEFAULT_FPS
from visionsub.motion.frames import BACKGROUND, OUTLIER, SegmentedFrame, TrackedFrame
from visionsub.motion.objects.association import ObjectAssociator
from visionsub.motion.objects.duplicate_frames import DuplicateFrameFilter
from visionsub.motion.objects.grouping import group_objects
from visionsub.motion.objects.window import TrackWindow
from visionsub.motion.objects.window_features import WindowLabels, compute_window_features

LOOKBACK_FRAMES, STRIDE_FRAMES, LOOKAHEAD_FRAMES = 8, 16, 12  # a window labels the middle part
RELABEL_DELAY_FRAMES = 48  # are buffered for retroactive relabeling by later windows
MIN_RELABELED_FRACTION, MIN_RELABELED_TRACKS = 0.25, 8  # of an object's tracks, to trigger it
MIN_FIRST_FRAME_TRACKS = 4  # of an object, in the first frame that reports it
SEED = 0


def segment_in_windows(
    frames: Iterable[TrackedFrame], n_motions: int | None = None, *, size: tuple[float, float]
) -> Iterator[SegmentedFrame]:
    """Label the tracks of each frame, in order.

    Parameters
    ----------
    frames : iterable of TrackedFrame
        Dense tracks, in pixels.
    n_motions : int, optional
        The number of motions, including the background. By default it is estimated.
    size : (float, float)
        The image width and height, in pixels.
    """
    n_objects = None if n_motions is None else check_count(n_motions, "n_motions") - 1
    output_labels = {OUTLIER: OUTLIER, BACKGROUND: BACKGROUND}
    duplicate_filter = DuplicateFrameFilter()
    labeled_frames = _label_frames(duplicate_filter.remove_duplicates(frames), size, n_objects)
    for frame in duplicate_filter.restore_duplicates(labeled_frames):
        yield replace(frame, labels=_renumber_by_appearance(frame.labels, output_labels))


def segment_array_in_windows(xy: FloatArray, n_motions: int | None = None) -> IntArray:
    """Return the most frequent label of each track in (n_tracks, n_frames, 2); NaN is missing."""
    is_visible = np.isfinite(xy[..., 0] + xy[..., 1])
    origin = np.nanmin(xy, axis=(0, 1))
    width, height = np.nanmax(xy, axis=(0, 1)) - origin + 1
    frames = (
        TrackedFrame(index, index / DEFAULT_FPS, ids, xy[ids, index] - origin, cut=False)
        for index, ids in enumerate(map(np.flatnonzero, is_visible.T))
    )
    segmented = segment_in_windows(frames, n_motions, size=(width, height))
    ids, labels = np.hstack([(frame.ids, frame.labels) for frame in segmented])
    shape = len(xy), labels.max() - OUTLIER + 1
    votes = coo_array((np.ones(len(ids), np.int32), (ids, labels - OUTLIER)), shape).tocsr()
    return np.asarray(votes.argmax(axis=1) + OUTLIER)


def _label_frames(
    frames: Iterable[TrackedFrame], size: tuple[float, float], n_objects: int | None
) -> Iterator[SegmentedFrame]:
    associator, current = ObjectAssociator(n_objects), WindowLabels.create_empty()
    buffer: list[SegmentedFrame] = []
    for window_frames, target_frames in _split_into_windows(frames):
        if target_frames[0].cut:
            yield from buffer
            associator.reset_objects()
            current, buffer = WindowLabels.create_empty(), []
        previous, window = current, TrackWindow.from_frames(window_frames, size)
        current = _segment_window(window, previous, associator, n_objects)
        if len((relabeled := _find_relabeled_objects(previous, current)).ids):
            buffer = [_relabel_retroactively(frame, relabeled) for frame in buffer]
        for frame in target_frames:
            buffer.append(frame.with_labels(current.select_tracks(frame.ids).labels))
        yield from buffer[:-RELABEL_DELAY_FRAMES]
        del buffer[:-RELABEL_DELAY_FRAMES]
    yield from buffer


def _split_into_windows(
    frames: Iterable[TrackedFrame],
) -> Iterator[tuple[list[TrackedFrame], list[TrackedFrame]]]:
    """Yield each window, which crosses no cut, and those of its frames that it labels."""
    window: list[TrackedFrame] = []
    labeled_count = 0
    for frame in frames:
        if window and frame.cut:
            yield window, window[labeled_count:]
            window, labeled_count = [], 0
        window.append(frame)
        if len(window) == LOOKBACK_FRAMES + STRIDE_FRAMES + LOOKAHEAD_FRAMES:
            yield window, window[labeled_count:-LOOKAHEAD_FRAMES]
            window, labeled_count = window[STRIDE_FRAMES:], LOOKBACK_FRAMES
    if window:
        yield window, window[labeled_count:]


@use_single_blas_thread()
def _segment_window(
    window: TrackWindow, previous: WindowLabels, associator: ObjectAssociator, n_objects: int | None
) -> WindowLabels:
    if not len(window.ids):
        return WindowLabels.create_empty()
    rng = np.random.default_rng(SEED)
    features = compute_window_features(window, previous.select_tracks(window.ids), rng)
    groups = group_objects(features, associator.cannot_link_pairs, n_objects)
    labels = associator.assign_labels(window, groups, features.previous_labels)
    # A small group may be background that an occluding edge displaced, so its residual is reset.
    is_confident = np.isin(groups.labels, 1 + np.flatnonzero(groups.is_confident))
    return WindowLabels(window.ids, labels, np.where(is_confident, features.log_residuals, 0))


def _find_relabeled_objects(previous: WindowLabels, current: WindowLabels) -> WindowLabels:
    """Return the tracks of the objects that have just started to move or merged with another."""
    is_continued = np.isin(current.ids, previous.ids) & (current.labels > BACKGROUND)
    ids, labels = current.ids[is_continued], current.labels[is_continued]
    is_changed = previous.select_tracks(ids).labels != labels
    objects = np.unique(labels, return_inverse=True)[1]
    min_counts = np.maximum(MIN_RELABELED_FRACTION * np.bincount(objects), MIN_RELABELED_TRACKS)
    is_relabeled = np.bincount(objects, is_changed) > min_counts
    return current.select_tracks(ids[is_relabeled[objects]])


def _relabel_retroactively(frame: SegmentedFrame, relabeled: WindowLabels) -> SegmentedFrame:
    labels = relabeled.select_tracks(frame.ids).labels
    return replace(frame, labels=np.where(labels > BACKGROUND, labels, frame.labels))


def _renumber_by_appearance(labels: IntArray, output_labels: dict[int, int]) -> IntArray:
    """Map to consecutive labels, adding new objects to `output_labels`.

    An object in one window's lookahead may not be confirmed by the next. Its label is then unused,
    or left on a few tracks, which become outliers.
    """
    unique_labels, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    for label in unique_labels[counts >= MIN_FIRST_FRAME_TRACKS].tolist():
        output_labels.setdefault(label, len(output_labels) - 1)
    lookup = [output_labels.get(label, OUTLIER) for label in unique_labels.tolist()]
    return np.array(lookup, np.int32)[inverse]
