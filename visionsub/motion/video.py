"""Motion segmentation of video: find shots, test the camera, collect evidence, identify objects."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from typing import Any

from visionsub.engine.validation import check_count
from visionsub.errors import CutOffError, InputError
from visionsub.media.image_ops import Size
from visionsub.media.prefetch import prefetch_items
from visionsub.motion.events import Event
from visionsub.motion.evidence import FrameEvidence
from visionsub.motion.fixed_camera.analysis import analyze_residuals
from visionsub.motion.fixed_camera.box_smoothing import smooth_boxes
from visionsub.motion.frame_source import FrameSource, VideoSource, open_frame_source
from visionsub.motion.frames import CameraState, SegmentedFrame
from visionsub.motion.identity import identify_objects
from visionsub.motion.outlines.rendering import render_instances
from visionsub.motion.shots.camera import split_into_runs
from visionsub.motion.shots.cuts import mark_transitions
from visionsub.motion.summary import CameraSummary, Motion, Summary, build_summary_dict
from visionsub.motion.working_frame import WorkingFrame

PREFETCH_FRAMES = 100  # about one block of the analysis, so that decoding never waits for it
MIN_FRAMES = 3  # with fewer, motion is indistinguishable from a tracking error


@dataclass(frozen=True, eq=False, repr=False)
class VideoSegmentation:
    """The motions of a video, and the labeled tracks of each of its frames.

    Attributes
    ----------
    frames : tuple of SegmentedFrame
        In order.
    motions : tuple of Motion
        In order of id, so the background first.
    cuts : tuple of float
        The times at which new shots start, in seconds.
    size : (int, int)
        The frame width and height, in pixels.
    cut_off : str or None
        The error message, if only a part of the file could be read.
    events : tuple of Event
        The time ranges in which something moves.
    camera : {"fixed", "moving", "mixed"}
        The result of the camera test, over all frames.
    """

    frames: tuple[SegmentedFrame, ...]
    motions: tuple[Motion, ...]
    cuts: tuple[float, ...]
    size: Size
    cut_off: str | None
    events: tuple[Event, ...]
    camera: CameraSummary | None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the JSON of `visionsub motion segment`."""
        return build_summary_dict(
            len(self.frames), self.motions, self.cuts, self.events, self.camera
        )

    def __repr__(self) -> str:
        counts = f"{len(self.frames)} frames, {len(self.motions)} motions, {len(self.cuts)} cuts"
        return f"VideoSegmentation({counts}, size={self.size})"


def segment_video(
    path: VideoSource,
    n_motions: int | None = None,
    *,
    start: float | None = None,
    end: float | None = None,
    masks: bool = False,
    fps: float | None = None,
) -> VideoSegmentation:
    """Find the moving objects in a video.

    The result holds every frame; for a long video, iterate over `segment_frames` instead.

    Parameters
    ----------
    path : path, Video or iterable of images
        A video file, a directory of numbered frames, or RGB or grayscale images of one size.
        An iterable is consumed once, on a worker thread. Its items are anything that `read_photo`
        accepts, or `Frame` objects, which keep their index and time.
    n_motions : int, optional
        The number of motions, including the background. By default it is estimated.
    start, end : float, optional
        The time range to segment, in seconds.
    masks : bool
        Whether to give each frame a label for every pixel.
    fps : float, optional
        The frame rate of an iterable of images; 25 by default.

    Returns
    -------
    VideoSegmentation
        For a truncated file, the result of its readable frames, with the cause in `cut_off`.

    Raises
    ------
    InputError
        If the video cannot be read, or has fewer than three frames.
    """
    source = open_frame_source(path, fps=fps, start=start, end=end)
    frames, summary, cut_off = [], Summary(), None
    try:
        for frame in _segment_source(source, n_motions, masks):
            frames.append(frame)
            summary.add(frame)
    except CutOffError as error:
        if not frames:
            raise
        cut_off = str(error)
    cuts = tuple(summary.cuts)
    return VideoSegmentation(
        tuple(frames), summary.motions(), cuts, source.size, cut_off, summary.events, summary.camera
    )


def segment_frames(
    video: VideoSource,
    n_motions: int | None = None,
    *,
    masks: bool = False,
    fps: float | None = None,
) -> Generator[SegmentedFrame]:
    """Segment a video of any length in constant memory.

    Parameters
    ----------
    video : path, Video or iterable of images
        As `path` of `segment_video`.
    n_motions, masks, fps
        As in `segment_video`.

    Returns
    -------
    generator of SegmentedFrame
        Every frame in order, up to about 20 seconds of video behind the input.

    Raises
    ------
    CutOffError
        After the last readable frame of a truncated or damaged file.
    """
    return _segment_source(open_frame_source(video, fps=fps), n_motions, masks)


def _segment_source(
    source: FrameSource, n_motions: int | None, masks: bool
) -> Generator[SegmentedFrame]:
    n_objects = None if n_motions is None else check_count(n_motions, "n_motions") - 1
    reader = _FrameReader(source)
    with closing(prefetch_items(mark_transitions(reader.read_frames()), PREFETCH_FRAMES)) as frames:
        runs = split_into_runs(frames)
        evidence = _collect_evidence(runs, source.size, n_motions)
        objects = identify_objects(evidence, source.mask_size, n_objects)
        for frame, instances in smooth_boxes(objects):
            yield render_instances(frame, instances, source.mask_size, source.size, masks=masks)
    if reader.deferred_error is not None:
        raise reader.deferred_error


def _collect_evidence(
    runs: Iterable[tuple[CameraState, Iterator[WorkingFrame]]], size: Size, n_motions: int | None
) -> Iterator[FrameEvidence]:
    """Analyze each run by the method for its camera, with keys and track ids that are unique."""
    keys, track_count = count(1), 0
    for camera, frames in runs:
        if camera == "fixed":
            run_evidence = analyze_residuals(frames, size, keys)
        else:
            # Imported on demand: it loads SciPy, which takes as long as a hundred fixed frames.
            from visionsub.motion.moving_camera import analyze_trajectories

            run_evidence = analyze_trajectories(frames, size, keys, n_motions)
        first_id = track_count
        for evidence in run_evidence:
            ids = evidence.frame.ids + first_id
            track_count = max(track_count, int(ids.max(initial=-1)) + 1)
            yield replace(evidence, frame=replace(evidence.frame, ids=ids, camera=camera))


class _FrameReader:
    """Read a source, deferring a `CutOffError` until the frames before it are segmented."""

    def __init__(self, source: FrameSource) -> None:
        self._source = source
        self.deferred_error: CutOffError | None = None

    def read_frames(self) -> Iterator[WorkingFrame]:
        frames = self._read_until_error()
        first_frames = list(islice(frames, MIN_FRAMES))
        if len(first_frames) < MIN_FRAMES:
            raise self.deferred_error or self._make_length_error(len(first_frames))
        yield from chain(first_frames, frames)

    def _read_until_error(self) -> Iterator[WorkingFrame]:
        try:
            yield from self._source.frames
        except CutOffError as error:
            self.deferred_error = error

    def _make_length_error(self, frame_count: int) -> InputError:
        length = {0: "no frame", 1: "a single frame"}.get(frame_count, f"only {frame_count} frames")
        time_range = " between start and end" if self._source.has_time_range else ""
        return InputError(
            f"{self._source.name} has {length}{time_range}, too short to show motion; "
            f"give at least {MIN_FRAMES} frames"
        )
