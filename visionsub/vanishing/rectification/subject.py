"""The subject of a photo, as its lines show it: what a crop should keep."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size

WALL_QUANTILES = (0.03, 0.97)  # of the x of a wall's lines; those beyond them are outliers
SAMPLES_PER_SEGMENT = 5
LENGTH_WEIGHT_EXPONENT = 1.5  # above 1, it discounts short outliers
MIN_OUTLINE_LENGTH_DIAGONALS = 0.03  # shorter segments are often texture
MIN_SILHOUETTE_LENGTH_DIAGONALS = 0.12  # a shorter edge belongs to a detail
MIN_BORDER_DISTANCE_FRACTION = 0.06  # of a side; nearer the border, the photographer did not care
CORNER_MARGIN_DIAGONALS = 0.012  # also covers the gap between a segment's end and its corner


@dataclass(frozen=True, eq=False)
class Subject:
    """Weighted points on the subject, and the corners of its silhouette.

    Attributes
    ----------
    points : ndarray of shape (n, 2)
    weights : ndarray of shape (n,)
    corners : ndarray of shape (m, 2)
        Around the extremities that the photo shows whole, such as the top corners of a building.
        There are none if the subject fills the frame.
    is_wall : bool
        Whether the subject is a plane that the warp makes frontal.
    """

    points: FloatArray
    weights: FloatArray
    corners: FloatArray
    is_wall: bool = False

    @classmethod
    def from_segments(cls, segments: FloatArray, size: Size, *, is_wall: bool = False) -> Self:
        """Sample the (n, 4) segments of an image of `size`."""
        starts, vectors = segments[:, :2], segments[:, 2:] - segments[:, :2]
        fractions = np.linspace(0, 1, SAMPLES_PER_SEGMENT)[:, None]
        points = (starts[:, None] + fractions * vectors[:, None]).reshape(-1, 2)
        lengths = np.hypot(*vectors.T) / math.hypot(*size)
        corners = _find_silhouette_corners(segments, lengths, size)
        return cls(
            points,
            np.repeat(lengths**LENGTH_WEIGHT_EXPONENT, SAMPLES_PER_SEGMENT),
            corners,
            is_wall,
        )


NO_SUBJECT = Subject(np.empty((0, 2)), np.empty(0), np.empty((0, 2)))


def compute_quantiles(
    values: FloatArray, weights: FloatArray, fractions: tuple[float, float]
) -> FloatArray:
    """Return two weighted quantiles of `values`."""
    return np.asarray(np.quantile(values, fractions, weights=weights, method="inverted_cdf"))


def _find_silhouette_corners(segments: FloatArray, lengths: FloatArray, size: Size) -> FloatArray:
    """Return points around the convex hull's vertices that end a long edge inside the frame."""
    is_outline = lengths > MIN_OUTLINE_LENGTH_DIAGONALS
    if not is_outline.any():
        return np.empty((0, 2))
    endpoints = segments[is_outline].reshape(-1, 2)
    indices = np.ravel(cv2.convexHull(endpoints.astype(np.float32), returnPoints=False)).astype(int)
    vertices = endpoints[indices]
    is_long = lengths[is_outline][indices // 2] > MIN_SILHOUETTE_LENGTH_DIAGONALS
    is_inside = (np.abs(vertices / size - 0.5) < 0.5 - MIN_BORDER_DISTANCE_FRACTION).all(axis=1)
    offsets = CORNER_MARGIN_DIAGONALS * math.hypot(*size) * np.vstack([np.eye(2), -np.eye(2)])
    return np.asarray((vertices[is_long & is_inside, None] + offsets).reshape(-1, 2))
