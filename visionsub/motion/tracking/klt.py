"""KLT tracking of Shi-Tomasi corners on a uniform grid, with a forward-backward check.

References
----------
J. Shi and C. Tomasi, "Good features to track", CVPR 1994.

Z. Kalal, K. Mikolajczyk and J. Matas, "Forward-backward error: automatic detection of tracking
failures", ICPR 2010.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import scipy  # which loads `spatial` on first use

from visionsub.arrays import BoolArray, FloatArray, ImageArray, IntArray
from visionsub.media.optical_flow import LucasKanadeOptions, track_points
from visionsub.motion.frames import MAX_CONSECUTIVE_DUPLICATES, TrackedFrame
from visionsub.motion.working_frame import WorkingFrame

GRID_CELL_COUNT = 2600  # each holds about one track
MIN_CELL_PX = 6  # closer patches overlap too much to be independent
MIN_SPACING_CELLS = 0.6  # between a new track and the nearest existing one
STRUCTURE_TENSOR_PX = 5  # the side of its box filter
SOBEL_GAIN = 8  # the response of the 3 × 3 filter to a unit slope
MIN_EIGENVALUE_FRACTION = 0.12  # of the tensor's trace; tracks slide along straight edges
MIN_CORNER_RESPONSE = 1.2  # (gray levels / pixel)² above that fraction; less is compression noise

PATCH_PX = 8  # small enough for limbs, and the width of OpenCV's SIMD code
MAX_FORWARD_BACKWARD_ERROR_PX = 0.6
MAX_RESIDUAL_FRACTION = 0.6  # of a patch's contrast, for its mean photometric residual
NOISE_GRAY_LEVELS = 1.0
NARROW_SEARCH_LEVELS, WIDE_SEARCH_LEVELS = (2, 1), (4, 4)  # pyramid levels, forward and backward
FLOW_OPTIONS = LucasKanadeOptions(PATCH_PX, max_level=0, max_iterations=8, tolerance_px=0.04)

DIFFERENCE_BLOCK_PX = 4  # over which compression noise averages out, and motion does not
MAX_DUPLICATE_DIFFERENCE = 16  # gray levels
MAX_DUPLICATE_DIFFERENCE_RATIO = 0.15  # to the difference of the previous pair of frames


@dataclass(frozen=True, eq=False)
class ActiveTracks:
    """The tracks that are currently followed, oldest first."""

    ids: IntArray
    xy: FloatArray
    velocity: FloatArray  # pixels per frame

    @classmethod
    def create_empty(cls) -> Self:
        return cls(np.empty(0, np.int64), *np.empty((2, 0, 2), np.float32))

    def __getitem__(self, rows: IntArray | BoolArray) -> Self:
        return type(self)(self.ids[rows], self.xy[rows], self.velocity[rows])


def track_features(frames: Iterable[WorkingFrame]) -> Iterator[TrackedFrame]:
    """Track corners through a video, with a delay of one frame.

    Parameters
    ----------
    frames : iterable of WorkingFrame
        The frames of one shot.

    Yields
    ------
    TrackedFrame
        The tracks that are visible in at least two frames, at the tracking size. An unusable frame
        has none but does not end them. A duplicate frame has the positions of its original.
    """
    pending, previous_ids = None, ActiveTracks.create_empty().ids
    for frame in _track_corners(frames):
        if pending is not None:
            yield _select_tracks(pending, np.concatenate([previous_ids, frame.ids]))
            previous_ids = pending.ids if len(pending.ids) else previous_ids
        pending = frame
    if pending is not None:
        yield _select_tracks(pending, previous_ids)


def track_klt(tracks: ActiveTracks, previous: ImageArray, current: ImageArray) -> ActiveTracks:
    """Search near each constant-velocity prediction and, where that fails, over a deep pyramid.

    A deep pyramid alone would give a small object the flow of its surroundings.
    """
    contrast = _compute_patch_contrast(previous, tracks.xy)
    xy, is_tracked = _track_forward_backward(
        previous, current, tracks.xy, contrast, tracks.velocity, NARROW_SEARCH_LEVELS
    )
    is_lost = ~is_tracked
    if is_lost.any():
        median_flow = np.tile(np.median(tracks.velocity, axis=0), (int(is_lost.sum()), 1))
        lost_xy, lost_contrast = tracks.xy[is_lost], contrast[is_lost]
        xy[is_lost], is_tracked[is_lost] = _track_forward_backward(
            previous, current, lost_xy, lost_contrast, median_flow, WIDE_SEARCH_LEVELS
        )
    return ActiveTracks(tracks.ids, xy, xy - tracks.xy)[is_tracked]


def replenish_tracks(tracks: ActiveTracks, image: ImageArray, next_id: int) -> ActiveTracks:
    """Drop crowded tracks, and start a track at the strongest corner of each empty cell."""
    cell_px = max(MIN_CELL_PX, round((image.size / GRID_CELL_COUNT) ** 0.5))
    tracks = tracks[_select_oldest_per_cell(tracks.xy, cell_px / 2)]
    corners = find_corners(image, cell_px, tracks.xy)
    velocity = np.zeros_like(corners)
    if len(tracks.ids):
        tree = scipy.spatial.KDTree(tracks.xy, balanced_tree=False, compact_nodes=False)
        distances, nearest = map(np.asarray, tree.query(corners))
        is_isolated = distances > MIN_SPACING_CELLS * cell_px
        corners, velocity = corners[is_isolated], tracks.velocity[nearest[is_isolated]]
    return ActiveTracks(
        np.concatenate([tracks.ids, next_id + np.arange(len(corners))]),
        np.concatenate([tracks.xy, corners]),
        np.concatenate([tracks.velocity, velocity]),
    )


def find_corners(image: ImageArray, cell_px: int, existing_xy: FloatArray) -> FloatArray:
    """Return the strongest corner of each grid cell that has one, and none of `existing_xy`."""
    return _find_strongest_corners(_compute_shi_tomasi_response(image), cell_px, existing_xy)


def _select_tracks(frame: TrackedFrame, ids: IntArray) -> TrackedFrame:
    is_selected = np.isin(frame.ids, ids)
    return replace(frame, ids=frame.ids[is_selected], xy=frame.xy[is_selected])


def _track_corners(frames: Iterable[WorkingFrame]) -> Iterator[TrackedFrame]:
    tracks = no_tracks = ActiveTracks.create_empty()
    next_id, duplicate_count = 0, 0
    recent_images: deque[ImageArray] = deque(maxlen=2)
    for frame in frames:
        if not frame.is_usable:
            yield TrackedFrame(frame.index, frame.time, no_tracks.ids, no_tracks.xy, frame.cut)
            continue
        duplicate_count = duplicate_count + 1 if _is_duplicate(recent_images, frame.gray) else 0
        if not 0 < duplicate_count <= MAX_CONSECUTIVE_DUPLICATES:
            if len(tracks.ids):
                tracks = track_klt(tracks, recent_images[-1], frame.gray)
            recent_images.append(frame.gray)
            tracks = replenish_tracks(tracks, frame.gray, next_id)
            next_id = max(next_id, int(tracks.ids.max(initial=-1)) + 1)
        yield TrackedFrame(frame.index, frame.time, tracks.ids, tracks.xy, frame.cut)


def _is_duplicate(previous_images: Sequence[ImageArray], image: ImageArray) -> bool:
    """Return whether `image` repeats the previous one, as after frame rate conversion."""
    if len(previous_images) < 2:
        return False
    difference = _compute_max_difference(previous_images[-1], image)
    if difference >= MAX_DUPLICATE_DIFFERENCE:
        return False
    previous_difference = _compute_max_difference(previous_images[-2], previous_images[-1])
    return difference < MAX_DUPLICATE_DIFFERENCE_RATIO * previous_difference


def _compute_max_difference(previous: ImageArray, current: ImageArray) -> float:
    kernel_size = (DIFFERENCE_BLOCK_PX, DIFFERENCE_BLOCK_PX)
    return float(cv2.blur(cv2.absdiff(previous, current), kernel_size).max())


def _track_forward_backward(
    previous: ImageArray,
    current: ImageArray,
    xy: FloatArray,
    contrast: FloatArray,
    initial_flow: FloatArray,
    pyramid_levels: tuple[int, int],
) -> tuple[FloatArray, BoolArray]:
    """Return the new positions, and which pass the photometric and forward-backward checks."""
    forward = replace(FLOW_OPTIONS, max_level=pyramid_levels[0])
    backward = replace(FLOW_OPTIONS, max_level=pyramid_levels[1], compute_residuals=False)
    new_xy, residuals = track_points(previous, current, xy, forward, xy + initial_flow)
    is_inside = ((new_xy >= 0) & (new_xy <= np.subtract(current.shape[::-1], 1))).all(axis=1)
    is_valid = is_inside & (residuals < NOISE_GRAY_LEVELS + MAX_RESIDUAL_FRACTION * contrast)
    valid_xy = new_xy[is_valid]
    backward_xy, _ = track_points(
        current, previous, valid_xy, backward, valid_xy - initial_flow[is_valid]
    )
    errors = np.linalg.norm(backward_xy - xy[is_valid], axis=1)
    is_valid[is_valid] = errors < MAX_FORWARD_BACKWARD_ERROR_PX
    return new_xy, is_valid


def _compute_patch_contrast(image: ImageArray, xy: FloatArray) -> FloatArray:
    """Return the mean absolute deviation of each patch from the local mean."""
    kernel_size = (PATCH_PX, PATCH_PX)
    contrast = cv2.blur(cv2.absdiff(image, cv2.blur(image, kernel_size)), kernel_size)
    columns, rows = np.rint(xy).astype(int).T
    return np.asarray(contrast[rows, columns], np.float32)


def _select_oldest_per_cell(xy: FloatArray, cell_px: float) -> IntArray:
    cells = (xy // cell_px).astype(np.int32)
    first_rows: IntArray = np.unique(cells[:, 0] << 16 | cells[:, 1], return_index=True)[1]
    return np.sort(first_rows)


def _compute_shi_tomasi_response(image: ImageArray) -> FloatArray:
    """Return the structure tensor's smaller eigenvalue, minus the threshold for a corner."""
    dx, dy = (np.asarray(gradient, np.float32) for gradient in cv2.spatialGradient(image))
    # In place from here on: allocating for each step would cost several times the arithmetic.
    off_diagonal = dx * dy
    off_diagonal *= 2
    trace = np.square(dx, out=dx) + np.square(dy, out=dy)
    diagonal_difference = np.subtract(dx, dy, out=dx)
    for term in (trace, diagonal_difference, off_diagonal):
        cv2.blur(term, (STRUCTURE_TENSOR_PX, STRUCTURE_TENSOR_PX), term)
    eigengap, scale = cv2.magnitude(diagonal_difference, off_diagonal, dy), 1 / (2 * SOBEL_GAIN**2)
    trace_weight = (1 - 2 * MIN_EIGENVALUE_FRACTION) * scale
    cv2.addWeighted(trace, trace_weight, eigengap, -scale, -MIN_CORNER_RESPONSE, trace)
    return np.asarray(trace)


def _find_strongest_corners(
    response: FloatArray, cell_px: int, existing_xy: FloatArray
) -> FloatArray:
    """Return the positive maximum of `response` in each cell that has none of `existing_xy`."""
    row_count, column_count = response.shape[0] // cell_px, response.shape[1] // cell_px
    is_empty = np.ones((row_count + 1, column_count + 1), bool)
    is_empty[*(existing_xy // cell_px).astype(int).T[::-1]] = False
    rows, columns = np.nonzero(is_empty[:row_count, :column_count])
    response = response[: row_count * cell_px, : column_count * cell_px]
    grid = response.reshape(row_count, cell_px, column_count, cell_px)
    cells = grid[rows, :, columns].reshape(-1, cell_px * cell_px)
    offset_y, offset_x = np.divmod(cells.argmax(axis=1), cell_px)
    corners = np.column_stack([columns * cell_px + offset_x, rows * cell_px + offset_y])
    return np.asarray(corners[cells.max(axis=1) > 0], np.float32)
