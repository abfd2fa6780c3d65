"""Histograms of oriented gradients (HOG), with signed and unsigned bins: the detector's features.

References
----------
N. Dalal and B. Triggs, "Histograms of oriented gradients for human detection", CVPR 2005.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.geometry import ImagePyramid, PatchGrid, Poses

CELL_PX = 4
FIRST_CELL_CENTER_PX = 4.5
BIN_COUNT = 12  # signed, so that a dark eye differs from a bright spot
CHANNEL_COUNT = BIN_COUNT + BIN_COUNT // 2  # the signed bins, then the unsigned ones
BIN_RADIUS_RAD = np.radians(36)  # a gradient contributes to the bins within this angle
NORMALIZATION_EPSILON = 0.012  # gradient energy below this is noise, and is not amplified
BATCH_PIXEL_COUNT = 24_000  # the bin weights of this many pixels fit in the CPU cache

SQRT_LUT = np.sqrt(np.arange(256, dtype=np.float32) + 2)  # gamma compression of the gray levels
_BIN_ANGLES = np.arange(BIN_COUNT) * 2 * np.pi / BIN_COUNT
_BINNING_MATRIX = np.column_stack(
    [np.cos(_BIN_ANGLES), np.sin(_BIN_ANGLES), np.full(BIN_COUNT, -np.cos(BIN_RADIUS_RAD))]
).astype(np.float32)


@dataclass(frozen=True)
class HogWindow:
    """A square of HOG cells centered on a face."""

    side_cells: int
    box_cells: float  # width of the face's box

    @property
    def grid(self) -> PatchGrid:
        """The patch from which the cells are computed."""
        side_px = CELL_PX * (self.side_cells + 1)
        center = FIRST_CELL_CENTER_PX + CELL_PX * (self.side_cells - 1) / 2
        return PatchGrid((side_px, side_px), CELL_PX * self.box_cells, complex(center, center))

    def extract_features(self, pyramid: ImagePyramid, poses: Poses) -> FloatArray:
        """Return the HOG features at `poses`, of shape (n_poses, n_features)."""
        return self.compute_patch_features(pyramid.sample_patches(poses, self.grid))

    def compute_patch_features(self, patches: ImageArray) -> FloatArray:
        """Return the HOG features of patches on `grid`, of shape (n_patches, n_features)."""
        return compute_hog_features(patches).reshape(-1, CHANNEL_COUNT * self.side_cells**2)


def compute_hog_features(images: ImageArray) -> FloatArray:
    """Compute contrast-normalized HOG cells.

    Parameters
    ----------
    images : ndarray of shape (n_images, height, width), uint8
        Both sides are multiples of `CELL_PX`.

    Returns
    -------
    ndarray of shape (n_images, CHANNEL_COUNT, height / 4 − 1, width / 4 − 1), float32
    """
    image_count, height, width = images.shape
    shape = (image_count, CHANNEL_COUNT, height // CELL_PX - 1, width // CELL_PX - 1)
    features = np.empty(shape, np.float32)
    signed = features[:, :BIN_COUNT]
    batch_size = max(1, BATCH_PIXEL_COUNT // (height * width))
    for start in range(0, image_count, batch_size):
        signed[start : start + batch_size] = _compute_histograms(images[start : start + batch_size])
    signed /= _compute_local_mean(signed.sum(axis=1))[:, None] + NORMALIZATION_EPSILON
    np.add(signed[:, : BIN_COUNT // 2], signed[:, BIN_COUNT // 2 :], out=features[:, BIN_COUNT:])
    return np.sqrt(features, out=features)


def _compute_histograms(images: ImageArray) -> FloatArray:
    """Add max(0, g·u − |g| cos radius) of each gradient g to the bin of direction u in its cell."""
    image_count, height, width = images.shape
    # All images and bins are stacked vertically, so that each OpenCV call runs once.
    compressed = cv2.LUT(images.reshape(-1, width), SQRT_LUT)
    gradients = np.empty((3, *compressed.shape), np.float32)
    cv2.Sobel(compressed, cv2.CV_32F, 1, 0, gradients[0], ksize=1)
    cv2.Sobel(compressed, cv2.CV_32F, 0, 1, gradients[1], ksize=1)
    # The rounding of cv2.magnitude depends on the memory alignment, so it varies between calls.
    np.einsum("ijk,ijk->jk", gradients[:2], gradients[:2], out=gradients[2])
    np.sqrt(gradients[2], out=gradients[2])
    gradients.reshape(3, image_count, height, width)[:, :, [0, 1, -1]] = 0  # separates the images
    weights = np.empty((BIN_COUNT * len(compressed) + CELL_PX, width), np.float32)
    weights[-CELL_PX:] = 0  # gives the last image the same border as the others
    np.matmul(
        _BINNING_MATRIX, gradients.reshape(3, -1), out=weights[:-CELL_PX].reshape(BIN_COUNT, -1)
    )
    cv2.threshold(weights, 0, 0, cv2.THRESH_TOZERO, weights)
    cells = cv2.pyrDown(cv2.resize(weights, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    stack = np.asarray(cells[:-1], np.float32).reshape(BIN_COUNT, image_count, -1, width // CELL_PX)
    return stack[:, :, 1:, 1:].swapaxes(0, 1)


def _compute_local_mean(cells: FloatArray) -> FloatArray:
    """Apply a 3 × 3 box filter to each (rows, columns) array of `cells`."""
    image_count, row_count, column_count = cells.shape
    if not image_count:
        return cells
    padded = cells[:, np.arange(-1, row_count + 1).clip(0, row_count - 1)]
    mean = cv2.blur(padded.reshape(-1, column_count), (3, 3), borderType=cv2.BORDER_REPLICATE)
    return np.asarray(mean, np.float32).reshape(padded.shape)[:, 1:-1]
