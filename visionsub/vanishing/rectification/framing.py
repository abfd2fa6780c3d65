"""Placement of a correction on an output image: its scale, its crop and its size."""

from dataclasses import replace

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size
from visionsub.vanishing.camera import Camera
from visionsub.vanishing.homography import clip_to_near_plane, get_image_corners, transform_points
from visionsub.vanishing.rectification.correction import MAX_SCALE_RATIO, Correction
from visionsub.vanishing.rectification.crop import find_best_crop
from visionsub.vanishing.rectification.subject import Subject
from visionsub.vanishing.rectification.warp import Warp

CURVED_BORDER_VERTEX_COUNT = 16  # per side; the chords are then within 0.4% of the side's bulge
SIZE_TOLERANCE_PX = 1e-4  # keeps rounding errors from changing the size by a pixel


def frame_correction(correction: Correction, *, crop: bool, aspect_ratio: float | None) -> Warp:
    """Scale and translate a correction onto an output image.

    The center of the source, or of the page, keeps its resolution. With `crop`, the output is the
    page, or else excludes the padding and the regions beyond `MAX_SCALE_RATIO`. `aspect_ratio`
    stretches a page, and otherwise constrains the crop or the padding.
    """
    camera, corners = correction.camera, correction.corners
    outline = _compute_outline(camera)
    page = None if corners is None else camera.undistort_points(corners)
    homography = _normalize_scale(
        correction.homography, (outline if page is None else page).mean(0)
    )
    if page is not None and aspect_ratio is not None:
        homography = _stretch_page(homography, page, aspect_ratio)
    if not crop:
        box = _get_bounding_box(transform_points(homography, outline))
        extent = np.ceil(_pad_extent(box[1] - box[0], aspect_ratio) - SIZE_TOLERANCE_PX)
    elif page is not None:
        box = _get_bounding_box(transform_points(homography, page))
        extent = np.rint(box[1] - box[0])
    else:
        box = _crop_outline(homography, outline, camera, correction.subject, aspect_ratio)
        extent = np.floor(box[1] - box[0] + SIZE_TOLERANCE_PX)
    width, height = np.maximum(extent, 1)
    left, top = box.mean(axis=0) - (np.array([width, height]) - 1) / 2
    homography = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ homography
    size = int(width), int(height)
    is_padded = not crop or (page is not None and _exceeds_source(homography, size, camera))
    return Warp(camera, homography, size, correction.turn_deg, corners=corners, is_padded=is_padded)


def _compute_outline(camera: Camera) -> FloatArray:
    """Return the undistorted border of the source."""
    corners = get_image_corners(camera.size)
    count = CURVED_BORDER_VERTEX_COUNT if camera.distortion else 1
    border = np.linspace(corners, np.roll(corners, -1, axis=0), count, endpoint=False, axis=1)
    return camera.undistort_points(border.reshape(-1, 2))


def _normalize_scale(homography: FloatArray, center: FloatArray) -> FloatArray:
    """Scale the output so that the Jacobian determinant is 1 at `center`."""
    scale = np.sqrt((homography[2] @ np.append(center, 1)) ** 3 / np.linalg.det(homography))
    return np.asarray(np.diag([scale, scale, 1]) @ homography)


def _stretch_page(homography: FloatArray, page: FloatArray, aspect_ratio: float) -> FloatArray:
    width, height = np.ptp(transform_points(homography, page), axis=0)
    stretch = np.sqrt(aspect_ratio * height / width)
    return np.asarray(np.diag([stretch, 1 / stretch, 1]) @ homography)


def _pad_extent(extent: FloatArray, aspect_ratio: float | None) -> FloatArray:
    if aspect_ratio is None:
        return extent
    return np.maximum(extent, (extent[1] * aspect_ratio, extent[0] / aspect_ratio))


def _get_bounding_box(points: FloatArray) -> FloatArray:
    return np.array([points.min(axis=0), points.max(axis=0)])


def _crop_outline(
    homography: FloatArray,
    outline: FloatArray,
    camera: Camera,
    subject: Subject,
    aspect_ratio: float | None,
) -> FloatArray:
    vertices = np.column_stack([outline, np.ones(len(outline))]) @ homography.T
    vertices = clip_to_near_plane(vertices, vertices[:, 2].max() / MAX_SCALE_RATIO)
    points, corners = (
        transform_points(homography, camera.undistort_points(source_points))
        for source_points in (subject.points, subject.corners)
    )
    return find_best_crop(
        vertices[:, :2] / vertices[:, 2:],
        np.linalg.inv(homography)[2],
        replace(subject, points=points, corners=corners),
        aspect_ratio,
    )


def _exceeds_source(homography: FloatArray, size: Size, camera: Camera) -> bool:
    corners = transform_points(np.linalg.inv(homography), get_image_corners(size))
    offsets = camera.distort_points(corners) - np.subtract(camera.size, 1) / 2
    return not (np.abs(offsets) <= np.divide(camera.size, 2) + 1).all()
