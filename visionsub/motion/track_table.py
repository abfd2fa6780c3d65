"""Tracks as a table with one row per observation, as files store them, and their segmentation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, tee
from typing import Any, Self

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.errors import InputError
from visionsub.media.video_decoder import DEFAULT_FPS
from visionsub.motion.frames import SegmentedFrame, TrackedFrame

MAX_ARRAY_POINTS = 30_000_000  # tracks × frames: 480 MB
MIN_IMAGE_SIDE_PX = 32  # tracks with a smaller extent are in another unit, such as 0 to 1


@dataclass(frozen=True, eq=False, repr=False)
class TrackTable:
    """The observations of tracks, sorted by frame. Indexing selects rows.

    Attributes
    ----------
    track, frame : ndarray of shape (n_rows,)
        The track id and the frame index.
    time : ndarray of shape (n_rows,)
        The time of the frame, in seconds.
    xy : ndarray of shape (n_rows, 2)
        The position, in pixels.
    """

    track: IntArray
    frame: IntArray
    time: FloatArray
    xy: FloatArray

    @classmethod
    def from_array(cls, xy: FloatArray) -> Self:
        """Convert (n_tracks, n_frames, 2) positions with NaN where missing, at 25 frames/s."""
        frame, track = np.nonzero(~np.isnan(xy).any(axis=2).T)
        return cls(track, frame, frame / DEFAULT_FPS, xy[track, frame])

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Return the rows of all `tables`, in order."""
        columns = ((table.track, table.frame, table.time, table.xy) for table in tables)
        return cls(*map(np.concatenate, zip(*columns, strict=True)))

    def __len__(self) -> int:
        return len(self.track)

    def __getitem__(self, rows: BoolArray | IntArray | slice) -> Self:
        return type(self)(self.track[rows], self.frame[rows], self.time[rows], self.xy[rows])

    def __repr__(self) -> str:
        return f"TrackTable({len(self)} rows)"

    def to_array(self) -> FloatArray:
        """Return (n_tracks, n_frames, 2) positions by id and frame, with NaN where missing."""
        tracks, rows = np.unique(self.track, return_inverse=True)
        frames, columns = np.unique(self.frame, return_inverse=True)
        if len(tracks) * len(frames) > MAX_ARRAY_POINTS:
            raise InputError(
                f"{len(tracks):,} tracks × {len(frames):,} frames exceed the limit of "
                f"{MAX_ARRAY_POINTS:,} points in one array; select a shorter time range"
            )
        xy = np.full((len(tracks), len(frames), 2), np.nan)
        xy[rows, columns] = self.xy
        return xy

    def to_dict(self) -> dict[str, Any]:
        """Return the columns as lists."""
        return {
            "track": self.track.tolist(),
            "frame": self.frame.tolist(),
            "time": self.time.tolist(),
            "xy": self.xy.tolist(),
        }

    def select_time_range(self, start: float, end: float) -> Self:
        """Return the rows with `start` <= time < `end`, in seconds."""
        return self[slice(*np.searchsorted(self.time, [start, end]))]


def segment_sightings(
    sightings: TrackTable, n_motions: int | None = None, *, later: Iterable[TrackTable] = ()
) -> Iterator[SegmentedFrame]:
    """Label stored tracks: in windows if they resemble those of a video, else in one batch.

    Parameters
    ----------
    sightings : TrackTable
        The tracks, as `read_tracks` returns them.
    n_motions : int, optional
        The number of motions, including the background. By default it is estimated.
    later : iterable of TrackTable
        Further batches of whole frames, for a file that is too long to load at once.

    Returns
    -------
    iterator of SegmentedFrame
        Each frame that has tracks, in order and without a mask.
    """
    # Imported on demand: it loads SciPy, which reading and writing tracks do not need.
    from visionsub.motion.tracks import Segmenter, segment_tracks, select_segmenter

    if not isinstance(sightings, TrackTable):
        raise InputError(
            f"sightings must be a TrackTable, not {type(sightings).__name__}; "
            "use read_tracks for a file, or segment_tracks for an array"
        )
    frames = list(split_into_frames([sightings]))
    later = iter(later)
    next_batches = list(islice(later, 1))
    if len(frames) < 2 and not next_batches:
        raise InputError(
            f"the tracks cover {len(frames)} frame(s), too short to show motion; give at least 2"
        )
    ids, track_lengths = np.unique(sightings.track, return_counts=True)
    is_single_batch = not next_batches and not any(frame.cut for frame in frames)
    segmenter = select_segmenter(
        len(frames), track_lengths, is_table=True, is_single_batch=is_single_batch
    )
    if segmenter is Segmenter.WINDOWED:
        all_frames = split_into_frames(chain([sightings], next_batches, later))
        return _segment_in_windows(all_frames, n_motions, sightings.xy)
    labels = segment_tracks(sightings.to_array(), n_motions).labels
    return (frame.with_labels(labels[np.searchsorted(ids, frame.ids)]) for frame in frames)


def _segment_in_windows(
    frames: Iterable[TrackedFrame], n_motions: int | None, points: FloatArray
) -> Iterator[SegmentedFrame]:
    """Run the windowed segmenter, in working pixels if the extent of `points` rules pixels out."""
    from visionsub.motion.objects.streaming import segment_in_windows
    from visionsub.motion.working_frame import TRACKING_SIDE_PX

    origin, extent = points.min(axis=0), np.ptp(points, axis=0)
    if not 0 < extent.max() < MIN_IMAGE_SIDE_PX:
        return segment_in_windows(frames, n_motions, size=tuple(extent + 1))
    scale = TRACKING_SIDE_PX / extent.max()
    originals, copies = tee(frames)
    scaled = (replace(frame, xy=(frame.xy - origin) * scale) for frame in copies)
    segmented = segment_in_windows(scaled, n_motions, size=tuple(extent * scale + 1))
    return (
        frame.with_labels(result.labels) for frame, result in zip(originals, segmented, strict=True)
    )


def split_into_frames(batches: Iterable[TrackTable]) -> Iterator[TrackedFrame]:
    """Yield each frame that has tracks. A frame into which no track continues is a cut."""
    previous_ids = None
    for table in batches:
        frame_starts = np.flatnonzero(np.diff(table.frame, prepend=-1))
        for start, end in pairwise([*frame_starts, len(table)]):
            ids, xy = table.track[start:end], table.xy[start:end]
            cut = previous_ids is not None and not np.isin(ids, previous_ids).any()
            yield TrackedFrame(int(table.frame[start]), float(table.time[start]), ids, xy, cut)
            previous_ids = ids
