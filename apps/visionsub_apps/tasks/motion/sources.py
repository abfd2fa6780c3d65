"""Opening a video, a directory of frames or a track file as a stream of segmented frames."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from visionsub.arrays import ImageArray
from visionsub.errors import InputError
from visionsub.media.image_ops import Size
from visionsub.media.prefetch import prefetch_items
from visionsub.media.video import Video
from visionsub.media.video_decoder import DEFAULT_FPS
from visionsub.motion import SegmentedFrame, segment_frames, segment_sightings
from visionsub.motion.drawing import TrackCanvas
from visionsub.motion.files.formats import TRACK_SUFFIXES, read_batches
from visionsub_apps.tasks.motion.options import MASK_KINDS, PIXEL_KINDS, MotionOptions

PREFETCH_PIXELS = 8_000_000  # in each queue of full-size masks or images; less than a 4K frame
MAX_PREFETCH_FRAMES = 16  # the segmenter yields about this many at once

type FramesWithImages = Generator[tuple[SegmentedFrame, ImageArray | None]]


@dataclass(frozen=True)
class MotionSource:
    """One input. A video has a `size`; a track file has a `canvas` to draw on instead."""

    path: Path
    frames: FramesWithImages
    fps: float = DEFAULT_FPS
    expected_frame_count: int | None = None
    size: Size | None = None
    canvas: TrackCanvas | None = None
    warnings: tuple[str, ...] = ()


def open_motion_source(path: Path, options: MotionOptions) -> MotionSource:
    """Open `path`. Its frames come with their images if an output requires them."""
    if path.suffix.lower() in TRACK_SUFFIXES:
        return _open_track_file(path, options)
    video = Video(path, start=options.start, end=options.end)
    frames = _segment_video(video, options)
    return MotionSource(
        path, frames, video.fps, video.expected_frame_count, video.size, warnings=video.warnings
    )


def _segment_video(video: Video, options: MotionOptions) -> FramesWithImages:
    """Decode a second time for the images, which costs less than buffering full-size frames."""
    masks = options.is_overlay_needed or not MASK_KINDS.isdisjoint(options.save)
    is_image_needed = options.is_overlay_needed or not PIXEL_KINDS.isdisjoint(options.save)
    depth = min(PREFETCH_PIXELS // math.prod(video.size), MAX_PREFETCH_FRAMES)
    frames = prefetch_items(segment_frames(video, options.n_motions, masks=masks), depth)
    with closing(frames), closing(prefetch_items(video, depth)) as decoded_frames:
        for frame in frames:
            yield frame, next(decoded_frames).pixels if is_image_needed else None
            del frame  # so that the next mask can reuse its memory


def _open_track_file(path: Path, options: MotionOptions) -> MotionSource:
    selected = (batch.select_time_range(options.start, options.end) for batch in read_batches(path))
    batches = filter(len, selected)
    if (first_batch := next(batches, None)) is None:
        raise InputError(
            f"{path} has no tracks between start={options.start:g} and end={options.end:g} "
            "seconds; widen the time range"
        )
    frames = segment_sightings(first_batch, options.n_motions, later=batches)
    canvas = TrackCanvas(first_batch.xy)
    return MotionSource(path, ((frame, None) for frame in frames), canvas=canvas)
