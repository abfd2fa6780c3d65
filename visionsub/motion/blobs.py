"""Binary regions of an image, each stored over its bounding box."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import BoolArray, FloatArray, ImageArray


@dataclass(frozen=True, eq=False)
class Blob:
    """A set of pixels: `mask` is 1 on them, and its first pixel is at (`left`, `top`)."""

    left: int
    top: int
    mask: ImageArray

    @classmethod
    def from_mask(cls, mask: ImageArray, left: int = 0, top: int = 0) -> Self:
        """Crop a mask, whose first pixel is at (`left`, `top`), to its nonzero pixels."""
        x, y, width, height = cv2.boundingRect(mask)
        return cls(left + x, top + y, mask[y : y + height, x : x + width])

    @classmethod
    def from_union(cls, blobs: Sequence[Self]) -> Self:
        if len(blobs) == 1:
            return blobs[0]
        left, top = min(blob.left for blob in blobs), min(blob.top for blob in blobs)
        right, bottom = max(blob.right for blob in blobs), max(blob.bottom for blob in blobs)
        mask = np.zeros((bottom - top, right - left), np.uint8)
        for blob in blobs:
            mask[blob.top - top : blob.bottom - top, blob.left - left : blob.right - left] |= (
                blob.mask
            )
        return cls(left, top, mask)

    @property
    def right(self) -> int:
        return self.left + int(self.mask.shape[1])

    @property
    def bottom(self) -> int:
        return self.top + int(self.mask.shape[0])

    @cached_property
    def roi(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @cached_property
    def bounds(self) -> FloatArray:
        """Left, top, right and bottom, as pixel edges."""
        return np.array([self.left, self.top, self.right, self.bottom], float)

    @cached_property
    def area(self) -> int:
        return cv2.countNonZero(self.mask)

    def stretch_to(self, bounds: FloatArray) -> Self:
        """Return the same shape over other integer `bounds`."""
        left, top, right, bottom = map(int, bounds)
        size = max(right - left, 1), max(bottom - top, 1)
        mask = cv2.resize(self.mask, size, interpolation=cv2.INTER_NEAREST)
        return type(self)(left, top, np.asarray(mask, np.uint8))

    def fill_convex_hull(self) -> Self:
        hull = cv2.fillConvexPoly(self.mask.copy(), cv2.convexHull(cv2.findNonZero(self.mask)), 1)
        return type(self)(self.left, self.top, np.asarray(hull, np.uint8))

    def count_overlap(self, is_selected: BoolArray) -> int:
        """Return how many of the blob's pixels are set in the image `is_selected`."""
        return int(np.count_nonzero(is_selected[self.roi] & self.mask.view(bool)))

    def paint(self, image: NDArray[Any], value: float = 1) -> None:
        """Set the blob's pixels in `image`."""
        image[self.roi][self.mask.view(bool)] = value


def find_blobs(mask: ImageArray, min_area: float) -> list[Blob]:
    """Return the connected components of `mask` with at least `min_area` pixels, holes filled."""
    blobs = []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        if width * height >= min_area:
            filled = np.zeros((height, width), np.uint8)
            cv2.drawContours(filled, [contour], 0, 1, cv2.FILLED, offset=(-left, -top))
            blobs.append(Blob(left, top, filled))
    return [blob for blob in blobs if blob.area >= min_area]
