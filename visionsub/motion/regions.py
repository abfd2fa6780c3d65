"""Restricting the objects of segmented frames to regions of interest."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from visionsub.errors import ParameterError
from visionsub.media.image_ops import Size
from visionsub.motion.coordinates import (
    Point,
    check_inside_frame,
    compute_signed_distance,
    convert_to_points,
    format_points,
)
from visionsub.motion.frames import BACKGROUND, Box, SegmentedFrame, check_segmented_frame

type Polygon = tuple[Point, ...]

MIN_OVERLAP = 0.25  # of the smaller of box and region; less is often only a corner of the box
MIN_REGION_AREA_PX = 4  # a smaller region is degenerate, or given in fractions of the frame
MAX_RASTER_SIDE_PX = 256  # of the grid on which a box's overlap is measured
FRACTIONAL_BITS = 4  # of OpenCV's fixed-point coordinates


class RegionFilter:
    """Remove the objects that are outside the regions of interest, frame by frame.

    An object is kept, whole, while the part of a region that is not excluded covers a quarter of
    its box, or its box covers a quarter of that region.

    Parameters
    ----------
    include : iterable of array_like
        The regions of interest; by default the whole frame. Each is X,Y,... or has shape (n, 2), in
        pixels: two opposite corners of a rectangle, or the vertices of a simple polygon.
    exclude : iterable of array_like
        The regions to ignore, in the same format. They take precedence over `include`.

    Attributes
    ----------
    include, exclude : tuple of polygons
        The vertices (x, y) of each region.
    """

    def __init__(
        self, include: Iterable[ArrayLike] = (), exclude: Iterable[ArrayLike] = ()
    ) -> None:
        self._points = {
            name: [convert_to_points(region, name) for region in regions]
            for name, regions in (("region", include), ("excluded region", exclude))
        }
        self.include, self.exclude = (
            tuple(_convert_to_polygon(points, name) for points in regions)
            for name, regions in self._points.items()
        )

    def check_frame_size(self, size: Size) -> None:
        """Raise `InputError` if a region extends outside a frame of `size` (width, height)."""
        for name, regions in self._points.items():
            for points in regions:
                check_inside_frame(points, size, name)

    def filter_frame(self, frame: SegmentedFrame) -> SegmentedFrame:
        """Return `frame` without the tracks, boxes and mask pixels of the objects outside."""
        boxes = check_segmented_frame(frame).boxes
        if not (self.include or self.exclude):
            return frame
        kept = {label: box for label, box in boxes.items() if self._is_inside(box)}
        rows = (frame.labels <= BACKGROUND) | np.isin(frame.labels, list(kept))
        mask = frame.mask
        if mask is not None and len(kept) < len(boxes):
            mask = mask * np.isin(mask, np.array(list(kept), int).astype(mask.dtype))
        return replace(
            frame,
            ids=frame.ids[rows],
            xy=frame.xy[rows],
            labels=frame.labels[rows],
            mask=mask,
            mask_boxes=None if frame.mask_boxes is None else kept,
        )

    def _is_inside(self, box: Box) -> bool:
        box = (*box[:2], max(box[2], 1), max(box[3], 1))
        is_allowed = ~_rasterize_polygons(self.exclude, box)
        if not self.include:
            return bool(is_allowed.mean() >= MIN_OVERLAP)
        return any(
            np.mean(_rasterize_polygons([polygon], box) & is_allowed)
            >= MIN_OVERLAP * min(1, _compute_area(polygon) / (box[2] * box[3]))
            for polygon in self.include
        )


def _convert_to_polygon(points: Polygon, name: str) -> Polygon:
    polygon = points
    if len(points) == 2:
        (left, top), (right, bottom) = points
        polygon = (left, top), (right, top), (right, bottom), (left, bottom)
    if _is_self_intersecting(polygon):
        raise ParameterError(
            f"{name} {format_points(points)} has edges that cross; "
            "give its vertices in order around it"
        )
    if len(polygon) < 3 or _compute_area(polygon) < MIN_REGION_AREA_PX:
        raise ParameterError(
            f"{name} {format_points(points)} has no area; give two opposite corners of a "
            "rectangle, or three or more vertices of a polygon, in pixels"
        )
    return polygon


def _is_self_intersecting(polygon: Polygon) -> bool:
    def is_straddling(edge: tuple[Point, Point], line: tuple[Point, Point]) -> bool:
        return math.prod(compute_signed_distance(point, *line) for point in edge) < 0

    edges = [edge for edge in pairwise(polygon + polygon[:1]) if edge[0] != edge[1]]
    return any(is_straddling(a, b) and is_straddling(b, a) for a, b in combinations(edges, 2))


def _compute_area(polygon: Polygon) -> float:
    return cv2.contourArea(np.array(polygon, np.float32))


def _rasterize_polygons(polygons: Iterable[Polygon], box: Box) -> Any:
    """Return a Boolean grid over `box` that is true inside any of the polygons."""
    scale = min(1, MAX_RASTER_SIDE_PX / max(box[2:]))
    grid = np.zeros((math.ceil(box[3] * scale), math.ceil(box[2] * scale)), np.uint8)
    for polygon in polygons:  # one call for all would leave their intersections empty
        vertices = np.rint(np.subtract(polygon, box[:2]) * scale * 2**FRACTIONAL_BITS)
        cv2.fillPoly(grid, [vertices.astype(np.int32)], 1, shift=FRACTIONAL_BITS)
    return grid.view(bool)
