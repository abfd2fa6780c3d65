"""Median flow tracking of a face between consecutive frames, at any head pose.

References
----------
Z. Kalal, K. Mikolajczyk and J. Matas, "Forward-backward error: automatic detection of tracking
failures", ICPR 2010.
"""

from dataclasses import replace

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.geometry import Face
from visionsub.media.image_ops import get_image_size
from visionsub.media.optical_flow import LucasKanadeOptions, track_points

FACE_WIDTH_PX = 32  # in the patch, so that the cost is independent of the face's size
PATCH_SIDE_PX = 96  # allows a displacement of one face width
FLOW_OPTIONS = LucasKanadeOptions(window_px=9, max_level=2)
MAX_FORWARD_BACKWARD_ERROR_PX = 0.5
MIN_INLIER_FRACTION = 0.4  # fewer inliers indicate a cut or an occlusion
MIN_CORRELATION = 0.6  # normalized cross-correlation (NCC); flow alone may connect two faces
_GRID_OFFSETS = np.linspace(-0.35, 0.35, 5) * FACE_WIDTH_PX
_GRID_XY = (
    np.dstack(np.meshgrid(_GRID_OFFSETS, _GRID_OFFSETS)).reshape(-1, 2) + PATCH_SIDE_PX / 2
).astype(np.float32)


def track_median_flow(
    face: Face, previous: ImageArray, current: ImageArray
) -> tuple[Face, float] | None:
    """Translate `face` by the median optical flow of a grid of points on it.

    Parameters
    ----------
    face : Face
        The face in `previous`.
    previous, current : ndarray of shape (height, width), uint8
        Consecutive grayscale frames.

    Returns
    -------
    (Face, float) or None
        The face in `current`, and the NCC between its two patches. None if tracking failed.
    """
    left, top, width, height = face.box
    center, scale = np.array([left + width / 2, top + height / 2]), width / FACE_WIDTH_PX
    first, second = _sample_patch(previous, center, scale), _sample_patch(current, center, scale)
    forward = _track_patch_points(first, second, _GRID_XY)
    backward = _track_patch_points(second, first, np.nan_to_num(forward))
    errors = np.linalg.norm(backward - _GRID_XY, axis=1)
    is_inlier = np.isfinite(forward[:, 0]) & (errors < MAX_FORWARD_BACKWARD_ERROR_PX)
    if is_inlier.mean() < MIN_INLIER_FRACTION:
        return None
    flow = np.median((forward - _GRID_XY)[is_inlier], axis=0)
    if (correlation := _compute_correlation(first, second, flow)) < MIN_CORRELATION:
        return None
    shift, size = scale * flow, get_image_size(current)
    if not ((center + shift >= 0) & (center + shift < size)).all():
        return None
    box = (float(left + shift[0]), float(top + shift[1]), width, height)
    return replace(face, box=box, landmarks=face.landmarks + shift, image_size=size), correlation


def _sample_patch(gray: ImageArray, center: FloatArray, scale: float) -> ImageArray:
    """Sample with 2× supersampling, which averages out sensor noise."""
    patch_to_image = np.column_stack([np.eye(2) * scale / 2, center - scale * PATCH_SIDE_PX / 2])
    supersampled = cv2.warpAffine(
        gray,
        patch_to_image,
        (2 * PATCH_SIDE_PX, 2 * PATCH_SIDE_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(cv2.pyrDown(supersampled), np.uint8)


def _compute_correlation(previous: ImageArray, current: ImageArray, flow: FloatArray) -> float:
    size, center = (FACE_WIDTH_PX, FACE_WIDTH_PX), PATCH_SIDE_PX / 2
    first = cv2.getRectSubPix(previous, size, (center, center))
    second = cv2.getRectSubPix(current, size, (center + flow).tolist())
    return float(cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED)[0, 0])


def _track_patch_points(previous: ImageArray, current: ImageArray, xy: FloatArray) -> FloatArray:
    """Return the tracked positions, with NaN where tracking failed."""
    tracked_xy, residuals = track_points(previous, current, xy, FLOW_OPTIONS)
    return np.where(np.isfinite(residuals)[:, None], tracked_xy, np.float32(np.nan))
