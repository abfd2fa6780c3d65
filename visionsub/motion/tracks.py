"""Motion segmentation of given tracks, and the choice between the two segmenters."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.validation import check_count
from visionsub.errors import InputError, ParameterError
from visionsub.motion.frames import BACKGROUND, OUTLIER
from visionsub.motion.objects.streaming import segment_array_in_windows
from visionsub.motion.rigid.reconstruction import MIN_TRACKS
from visionsub.motion.rigid.segmentation import MAX_SAMPLE_TRACKS, segment_rigid_motions
from visionsub.motion.working_frame import TRACKING_SIDE_PX

MAX_MOTIONS = 30  # the rigid segmenter's sample then has about two subclusters of each
MAX_DURATION_TRACK_LENGTHS = 6  # in a longer sequence, too few tracks overlap for one rigid fit
MIN_DENSE_TRACKS = 600  # per frame; from this density on, neighbors reveal motion boundaries
MAX_DISTANCE_EXTENTS = 5  # of a point from the bulk of the points, in multiples of its extent
MAX_COORDINATE = 1e12


class Segmenter(Enum):
    """The methods that `select_segmenter` chooses from."""

    RIGID = auto()
    WINDOWED = auto()
    RIGID_THEN_WINDOWED = auto()  # the second runs if the first finds only the background


@dataclass(frozen=True, eq=False, repr=False)
class TrackSegmentation:
    """The motion of each track.

    Attributes
    ----------
    labels : ndarray of shape (n_tracks,)
        0 for the background, objects from 1, and -1 for an outlier.
    """

    labels: IntArray

    @property
    def n_motions(self) -> int:
        """The number of motions, including the background."""
        return int(self.labels.max(initial=OUTLIER)) + 1

    def to_dict(self) -> dict[str, Any]:
        """Return `n_motions` and `labels` as JSON types."""
        return {"n_motions": self.n_motions, "labels": self.labels.tolist()}

    def __repr__(self) -> str:
        return f"TrackSegmentation({len(self.labels)} tracks, n_motions={self.n_motions})"


def segment_tracks(
    xy: ArrayLike, n_motions: int | None = None, *, seed: int = 0
) -> TrackSegmentation:
    """Group point tracks by rigid motion.

    Parameters
    ----------
    xy : array_like of shape (n_tracks, n_frames, 2)
        Positions in any unit, with NaN where a track is not visible. Row order has no effect.
    n_motions : int, optional
        The number of motions, including the background. By default it is estimated.
    seed : int
        Seeds the random hypotheses.

    Returns
    -------
    TrackSegmentation
        The background is the motion with the largest spatial variance. A track that follows no
        motion, or is visible only once, is an outlier.

    Examples
    --------
    >>> from visionsub.datasets.rigid_tracks import make_tracks
    >>> segment_tracks(make_tracks(n_motions=3)[0]).n_motions
    3
    """
    tracks = _validate_tracks(xy)
    order = _compute_canonical_order(tracks)
    tracks = tracks[order]
    is_visible = ~np.isnan(tracks[..., 0])
    is_usable = (is_visible.sum(axis=1) > 1) & ~_is_far_outside(tracks, is_visible)
    if n_motions is not None:
        n_motions = _validate_motion_count(n_motions, int(is_usable.sum()))
    labels = np.where(is_usable, BACKGROUND, OUTLIER)
    if is_usable.sum() >= 2 * MIN_TRACKS:
        tracks = tracks[np.ix_(is_usable, is_visible[is_usable].any(axis=0))]
        labels[is_usable] = _run_segmenter(tracks, n_motions, np.random.default_rng(seed))
    return TrackSegmentation(labels[np.argsort(order)])


def select_segmenter(
    frame_count: int,
    track_lengths: IntArray,
    *,
    is_table: bool = False,
    is_single_batch: bool = True,
) -> Segmenter:
    """Choose the segmenter for a set of tracks.

    Parameters
    ----------
    frame_count : int
        The length of the sequence.
    track_lengths : ndarray of shape (n_tracks,)
        The number of frames in which each track is visible.
    is_table : bool
        Whether the tracks are a `TrackTable`, whose dense tracks come from a video, in pixels.
    is_single_batch : bool
        Whether these are all the tracks, and they contain no cut.
    """
    if not is_single_batch or frame_count > MAX_DURATION_TRACK_LENGTHS * np.median(track_lengths):
        return Segmenter.WINDOWED
    is_dense = track_lengths.sum() >= MIN_DENSE_TRACKS * frame_count
    if is_dense and track_lengths.min() < frame_count:
        # One rigid body can absorb small objects, which only their neighbors reveal.
        return Segmenter.WINDOWED if is_table else Segmenter.RIGID_THEN_WINDOWED
    return Segmenter.RIGID


def _run_segmenter(xy: FloatArray, n_motions: int | None, rng: Generator) -> IntArray:
    match select_segmenter(xy.shape[1], np.isfinite(xy[..., 0]).sum(axis=1)):
        case Segmenter.WINDOWED:
            return segment_array_in_windows(_scale_to_working_pixels(xy), n_motions)
        case Segmenter.RIGID_THEN_WINDOWED if n_motions is None:
            labels = segment_rigid_motions(xy.copy(), None, rng)
            if labels.max() != BACKGROUND:
                return labels
            windowed_labels = segment_array_in_windows(_scale_to_working_pixels(xy))
            return windowed_labels if windowed_labels.max() > BACKGROUND else labels
        case _:
            return segment_rigid_motions(xy, n_motions, rng)


def _compute_canonical_order(xy: FloatArray) -> IntArray:
    """Order tracks by their first observation, then by centroid, so row order has no effect."""
    is_visible = ~np.isnan(xy)
    first_frames = is_visible[..., 0].argmax(axis=1)
    centroids = xy.sum(axis=1, where=is_visible) / np.maximum(is_visible.sum(axis=1), 1)
    return np.lexsort([*centroids.T, *xy[np.arange(len(xy)), first_frames].T, first_frames])


def _scale_to_working_pixels(xy: FloatArray) -> FloatArray:
    """Convert any unit to the one in which the windowed segmenter's tolerances are defined."""
    extent = np.max(np.nanmax(xy, axis=(0, 1)) - np.nanmin(xy, axis=(0, 1)))
    return np.asarray(xy * (TRACKING_SIDE_PX / (extent or 1)))


def _is_far_outside(xy: FloatArray, is_visible: BoolArray) -> BoolArray:
    """Select the tracks so far outside the image that they would corrupt the normalization."""
    step = 1 + len(xy) // MAX_SAMPLE_TRACKS
    points = xy[::step][is_visible[::step]]
    if not len(points):
        return np.zeros(len(xy), bool)
    low, high = np.quantile(points, [0.05, 0.95], axis=0)
    margin = MAX_DISTANCE_EXTENTS * np.max(high - low) or np.inf
    return np.asarray(np.any((xy < low - margin) | (xy > high + margin), axis=(1, 2)))


def _validate_tracks(xy: ArrayLike) -> FloatArray:
    """Return a float copy in which a point with one missing coordinate has both missing."""
    try:
        tracks = np.ma.filled(np.ma.asarray(xy).astype(np.float64, casting="same_kind"), np.nan)
    except TypeError, ValueError:
        raise InputError(
            f"xy, of type {type(xy).__name__}, is not an array of real numbers; "
            "pad short tracks with NaN, and convert a TrackTable with to_array()"
        ) from None
    if tracks.ndim != 3 or tracks.shape[2] != 2 or tracks.shape[1] < 2:
        raise InputError(
            f"xy has shape {tracks.shape}; give (n_tracks, n_frames, 2) with 2 frames or more"
        )
    if np.any((tracks > MAX_COORDINATE) | (tracks < -MAX_COORDINATE)):
        raise InputError(
            f"xy has values that are infinite or exceed {MAX_COORDINATE:g}; "
            "give pixels, with NaN where a track is not visible"
        )
    tracks[np.isnan(tracks[..., 0] + tracks[..., 1])] = np.nan
    return np.asarray(tracks)


def _validate_motion_count(n_motions: int, track_count: int) -> int:
    count = check_count(n_motions, "n_motions")
    if count > MAX_MOTIONS:
        raise ParameterError(f"n_motions={count} must be at most {MAX_MOTIONS}")
    if count > max(1, track_count // MIN_TRACKS):
        raise InputError(
            f"{track_count} tracks are too few for n_motions={count}; "
            f"give at least {MIN_TRACKS} per motion"
        )
    return count
