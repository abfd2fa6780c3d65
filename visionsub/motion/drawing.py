"""Drawing each object's outline, label and track trails, regions and a line over a frame."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.drawing.contact_sheet import SHEET_BACKGROUND
from visionsub.drawing.primitives import (
    BLACK,
    GRAY,
    WHITE,
    Color,
    compute_line_width,
    draw_label,
    get_palette_color,
)
from visionsub.errors import InputError
from visionsub.media.photo import ImageSource, read_photo
from visionsub.media.video import Frame
from visionsub.motion.counting import LineCounter
from visionsub.motion.frames import BACKGROUND, SegmentedFrame, check_segmented_frame
from visionsub.motion.regions import RegionFilter

type PointTransform = Callable[[FloatArray], FloatArray]

TRAIL_FRAMES, TRAIL_SEGMENT_FRAMES = 6, 2
TRAIL_GRID_CELLS = 48  # along the longer side, with one trail each, so that objects stay visible
TINT_OPACITY, EXCLUDED_OPACITY = 0.25, 0.5
CONTOUR_SIDE_PX = 960  # a larger mask is subsampled to about this size before contour tracing
CONTOUR_TOLERANCE_PX = 1.2  # of Douglas-Peucker at that size, which removes the aliasing
FRACTIONAL_BITS = 3  # of OpenCV's fixed-point coordinates
CANVAS_SIDE_PX, CANVAS_MARGIN_PX = 960, 16


def draw_motions(image: ImageSource | Frame, frame: SegmentedFrame) -> ImageArray:
    """Draw the outline, the label and the tracks of each object in one frame.

    Parameters
    ----------
    image : array, path or Frame
        The full-size image of the frame. It is not modified.
    frame : SegmentedFrame
        Its segmentation. Without a mask, an object's outline is the convex hull of its tracks.

    Returns
    -------
    ndarray of shape (height, width, 3)
        A new 8-bit RGB image.
    """
    return MotionAnnotator().draw_frame(image, frame)


class MotionAnnotator:
    """Draw consecutive frames of one video as `draw_motions` does, adding trails to the tracks.

    Parameters
    ----------
    draw_background : bool
        Whether to draw the background's tracks too.
    """

    def __init__(self, *, draw_background: bool = False) -> None:
        self._draw_background = draw_background
        self._history: deque[SegmentedFrame] = deque(maxlen=TRAIL_FRAMES)
        self._trail_ids: IntArray = np.empty(0, int)

    def draw_frame(self, image: ImageSource | Frame, frame: SegmentedFrame) -> ImageArray:
        """Return a new RGB image of the next frame. The parameters are those of `draw_motions`."""
        overlay = read_frame_image(image, frame).copy()
        rows = self._select_trail_rows(frame, max(overlay.shape) / TRAIL_GRID_CELLS)
        trails, labels = self._collect_trails(frame.ids[rows], frame.xy[rows]), frame.labels[rows]
        if self._draw_background:
            _draw_trails(overlay, trails[labels == BACKGROUND], GRAY)
        for label in np.unique(labels[labels > BACKGROUND]).tolist():
            _draw_object(overlay, label, trails[labels == label], _find_contours(frame, label))
        self._history.appendleft(replace(frame, mask=None))
        return overlay

    def _select_trail_rows(self, frame: SegmentedFrame, cell_px: float) -> IntArray:
        """Pick one track for each label and grid cell; reusing the last picks avoids flicker."""
        rows = np.flatnonzero((frame.labels > BACKGROUND) | self._draw_background)
        rows = rows[np.argsort(~np.isin(frame.ids[rows], self._trail_ids), kind="stable")]
        cell_x, cell_y = (frame.xy[rows] // cell_px).astype(int).T
        cell_keys = (frame.labels[rows].astype(int) * 2**10 + cell_x) * 2**10 + cell_y
        selected = rows[np.unique(cell_keys, return_index=True)[1]]
        self._trail_ids = frame.ids[selected]
        return selected

    def _collect_trails(self, ids: IntArray, xy: FloatArray) -> FloatArray:
        """Return (n_tracks, n_points, 2), newest first. A short track repeats its first point."""
        points = [xy]
        for past in list(self._history)[TRAIL_SEGMENT_FRAMES - 1 :: TRAIL_SEGMENT_FRAMES]:
            _, rows, past_rows = np.intersect1d(
                ids, past.ids, assume_unique=True, return_indices=True
            )
            points.append(points[-1].copy())
            points[-1][rows] = past.xy[past_rows]
        return np.stack(points, axis=1)


class TrackCanvas:
    """Draw consecutive frames of tracks that have no images, on a plain background.

    Parameters
    ----------
    xy : ndarray of shape (n_points, 2)
        The points that the canvas is scaled to contain.
    """

    def __init__(self, xy: FloatArray) -> None:
        self._origin, extent = xy.min(axis=0), np.ptp(xy, axis=0).astype(float)
        self._scale = (CANVAS_SIDE_PX - 2 * CANVAS_MARGIN_PX) / max(extent.max(), 1e-9)
        width, height = np.rint(extent * self._scale).astype(int) + 2 * CANVAS_MARGIN_PX
        self._image = np.full((height, width, 3), SHEET_BACKGROUND, np.uint8)
        self._annotator = MotionAnnotator(draw_background=True)

    def draw_frame(self, frame: SegmentedFrame) -> ImageArray:
        """Return a new RGB image of the next frame."""
        xy = self.transform_points(frame.xy)
        return self._annotator.draw_frame(self._image, replace(frame, xy=xy))

    def transform_points(self, xy: FloatArray) -> FloatArray:
        """Map points of shape (n_points, 2) from the tracks' coordinates to the canvas."""
        return (xy - self._origin) * self._scale + CANVAS_MARGIN_PX


def read_frame_image(image: ImageSource | Frame, frame: SegmentedFrame) -> ImageArray:
    """Return the RGB pixels of `image`, after checking that it has the size of `frame.mask`."""
    check_segmented_frame(frame)
    pixels = read_photo(image.pixels if isinstance(image, Frame) else image).pixels
    if frame.mask is not None and frame.mask.shape != pixels.shape[:2]:
        raise InputError(
            f"image has shape {pixels.shape[:2]}, but frame.mask has shape "
            f"{frame.mask.shape}; give the full-size image of the frame"
        )
    return pixels


def draw_regions(
    image: ImageArray, regions: RegionFilter, transform: PointTransform | None = None
) -> None:
    """Outline the included regions and shade the excluded ones, in place, after `transform`."""
    for polygon in regions.exclude:
        xy = _transform_points(polygon, transform)
        _tint_polygons(image, [xy], BLACK, EXCLUDED_OPACITY)
        _draw_outlines(image, [xy], GRAY)
    for polygon in regions.include:
        _draw_outlines(image, [_transform_points(polygon, transform)], WHITE)


def draw_counting_line(
    image: ImageArray, counter: LineCounter, transform: PointTransform | None = None
) -> None:
    """Draw the line and its counts so far, in place, after `transform`."""
    xy = _transform_points(counter.line, transform)
    _draw_outlines(image, [xy], WHITE)
    text = ", ".join(f"{direction} {count}" for direction, count in counter.counts.items())
    draw_label(image, text, xy[xy[:, 1].argmin()].tolist(), WHITE)


def _transform_points(points: ArrayLike, transform: PointTransform | None) -> FloatArray:
    xy = np.asarray(points, float)
    return xy if transform is None else transform(xy)


def _find_contours(frame: SegmentedFrame, label: int) -> list[FloatArray]:
    """Return polygons around the object's mask or, without a mask, around its tracks."""
    if frame.mask is None:
        return [cv2.convexHull(frame.xy[frame.labels == label].astype(np.float32))[:, 0]]
    step = max(1, round(max(frame.mask.shape) / CONTOUR_SIDE_PX))
    object_mask = (frame.mask[step // 2 :: step, step // 2 :: step] == label).view(np.uint8)
    contours = cv2.findContours(object_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygons = (cv2.approxPolyDP(contour, CONTOUR_TOLERANCE_PX, True) for contour in contours)
    return [polygon[:, 0] * float(step) + step // 2 for polygon in polygons]


def _draw_object(
    image: ImageArray, label: int, trails: FloatArray, contours: list[FloatArray]
) -> None:
    color = get_palette_color(label - 1)
    if contours:
        _tint_polygons(image, contours, color, TINT_OPACITY)
        _draw_outlines(image, contours, color)
    _draw_trails(image, trails, color)
    points = max(contours, key=len, default=trails[:, 0])
    draw_label(image, str(label), points[points.sum(axis=1).argmin()].tolist(), color)


def _draw_outlines(image: ImageArray, contours: list[FloatArray], color: Color) -> None:
    polygons, width = [_to_fixed_point(contour) for contour in contours], compute_line_width(image)
    # Antialiasing the wide border would take longer than all other drawing.
    cv2.polylines(image, polygons, True, BLACK, 2 * width + 2, cv2.LINE_8, FRACTIONAL_BITS)
    cv2.polylines(image, polygons, True, color, width + 1, cv2.LINE_AA, FRACTIONAL_BITS)


def _tint_polygons(
    image: ImageArray, contours: list[FloatArray], color: Color, opacity: float
) -> None:
    polygons = [contour.round().astype(np.int32) for contour in contours]
    left, top, width, height = cv2.boundingRect(np.concatenate(polygons))
    left, top = max(left, 0), max(top, 0)
    region = image[top : top + height, left : left + width]
    if region.size:
        filled = cv2.fillPoly(region.copy(), polygons, color, offset=(-left, -top))
        cv2.addWeighted(filled, opacity, region, 1 - opacity, 0, dst=region)


def _draw_trails(image: ImageArray, trails: FloatArray, color: Color) -> None:
    line_width, marker_side = max(1, compute_line_width(image) // 2), compute_line_width(image) + 2
    polylines = list(_to_fixed_point(trails))
    cv2.polylines(image, polylines, False, color, line_width, cv2.LINE_AA, FRACTIONAL_BITS)
    marker_corners = np.rint(trails[:, 0] - (marker_side - 1) / 2).astype(int)
    columns, rows = marker_corners.T[..., None] + np.arange(marker_side)
    height, width = image.shape[:2]
    image[rows.clip(0, height - 1)[:, :, None], columns.clip(0, width - 1)[:, None]] = color


def _to_fixed_point(xy: FloatArray) -> Any:
    return np.rint(xy * 2**FRACTIONAL_BITS).astype(np.int32)
