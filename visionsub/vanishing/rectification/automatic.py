"""Corrections from what the image shows: vanishing points, a sea horizon or a page."""

import math
from dataclasses import replace

import cv2
import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.subspace import normalize_rows
from visionsub.errors import InputError
from visionsub.media.image_ops import get_image_size, rescale_points, shrink_image, to_gray, to_rgb
from visionsub.media.photo import Photo
from visionsub.vanishing.camera import Camera
from visionsub.vanishing.perspective import Perspective, Role
from visionsub.vanishing.rectification import sea_horizon
from visionsub.vanishing.rectification.correction import (
    MAX_SCALE_RATIO,
    Correction,
    align_axes,
    get_image_right,
    make_leveling_matrix,
    make_rotation_matrix,
)
from visionsub.vanishing.rectification.manual import correct_by_corners
from visionsub.vanishing.rectification.page_detection import detect_page
from visionsub.vanishing.rectification.subject import WALL_QUANTILES, Subject, compute_quantiles

ANALYSIS_SIDE_PX = 1000  # of the image in which a page or a sea horizon is located
MAX_DIRECTION_STD_DEG = 5.0  # a less certain direction may increase the tilt of the image
MAX_UNVERIFIED_TURN_DEG = 5.0  # without vertical lines; an error of this size does little harm
MAX_ROLL_DEG_PER_DIAGONAL = 8.0  # of vertical lines: slanted beams are likelier than a large roll
CONCLUSIVE_LENGTH_DIAGONALS = 3.0  # this many vertical lines support any roll
MIN_WALL_SUPPORT_RATIO = 0.3  # relative to the dominant wall; a weaker one is not the subject
MIN_PAGE_SUPPORT_FRACTION = 0.8  # of the dominant point's lines, for a page to be the subject
PAGE_EDGE_TOLERANCE_DIAGONALS = 0.01  # the edges of a page count as lying on it


def correct_verticals(perspective: Perspective, camera: Camera) -> Correction:
    """Make the vertical lines vertical."""
    down = _get_down_direction(perspective, camera)
    correction = Correction(camera, align_axes(get_image_right(down), down))
    return _verify_correction(correction, perspective)


def correct_roll(perspective: Perspective, camera: Camera, photo: Photo) -> Correction:
    """Level the image by its vertical lines, else by a sea horizon, else by its other lines."""
    if not _has_vertical_lines(perspective):
        gray = shrink_image(to_gray(photo.pixels), sea_horizon.WORKING_SIDE_PX)
        if (endpoints := sea_horizon.detect_sea_horizon(gray)) is not None:
            left, right = rescale_points(endpoints, get_image_size(gray), photo.size)
            angle_deg = math.degrees(math.atan2(*(right - left)[::-1]))
            return Correction(replace(camera, distortion=0.0), make_rotation_matrix(angle_deg))
    down = _get_down_direction(perspective, camera, prefer_horizon=True)
    return _verify_correction(Correction(camera, make_leveling_matrix(down)), perspective)


def correct_wall(perspective: Perspective, camera: Camera, photo: Photo, crop: bool) -> Correction:
    """Make the dominant wall frontal, or a page if it holds the lines of the image."""
    corners = _locate_page(photo)
    if corners is not None and _is_page_the_subject(corners, perspective):
        return correct_by_corners(replace(camera, distortion=0.0), corners)
    verticals = correct_verticals(perspective, camera)
    if verticals.compute_scale_ratio() > MAX_SCALE_RATIO:
        raise InputError("the camera pitch is too steep for mode 'wall'; try mode 'level'")
    down = _get_down_direction(perspective, camera)
    for index in _find_dominant_walls(perspective):
        right = _get_direction(perspective, camera, index)
        right = right * math.copysign(1, right @ get_image_right(down))
        correction = Correction(camera, align_axes(right, down), _get_wall(perspective, index))
        if correction.compute_scale_ratio() < (math.inf if crop else MAX_SCALE_RATIO):
            return correction
    raise InputError("the walls are too oblique for mode 'wall'; try mode 'vertical'")


def correct_page(camera: Camera, photo: Photo) -> Correction:
    """Make the page of the image a rectangle."""
    if (corners := _locate_page(photo)) is None:
        raise InputError("no page with four visible edges was found; give its corners")
    return correct_by_corners(camera, corners)


def _verify_correction(correction: Correction, perspective: Perspective) -> Correction:
    """Refuse a large rotation on weak evidence, and take the scene's lines as the subject."""
    is_supported = _has_vertical_lines(perspective) and _is_roll_supported(correction, perspective)
    if not is_supported and correction.turn_deg > MAX_UNVERIFIED_TURN_DEG:
        raise InputError(
            f"too few vertical lines support a rotation by {correction.turn_deg:.0f}°; "
            "give guides or an angle, or try mode 'document' for a page"
        )
    is_structure = np.append(np.not_equal(perspective.roles, "other"), False)[perspective.labels]
    subject = Subject.from_segments(perspective.segments[is_structure], perspective.size)
    return replace(correction, subject=subject)


def _is_roll_supported(correction: Correction, perspective: Perspective) -> bool:
    """Require more vertical lines, the farther the image is from a multiple of a quarter turn."""
    x, y, _ = np.linalg.inv(correction.matrix)[:, 1]
    roll_deg = abs(math.remainder(math.degrees(math.atan2(x, y)), 90))
    length = _compute_lengths(perspective.segments_of(perspective.roles.index("vertical"))).sum()
    required_diagonals = min(roll_deg / MAX_ROLL_DEG_PER_DIAGONAL, CONCLUSIVE_LENGTH_DIAGONALS)
    return bool(length >= required_diagonals * math.hypot(*perspective.size))


def _compute_lengths(segments: FloatArray) -> FloatArray:
    return np.asarray(np.hypot(*(segments[:, :2] - segments[:, 2:]).T))


def _get_down_direction(
    perspective: Perspective, camera: Camera, *, prefer_horizon: bool = False
) -> FloatArray:
    """Use the vertical point, unless it is imprecise and there is a horizon."""
    if perspective.horizon is not None and (prefer_horizon or not _has_vertical_lines(perspective)):
        down = normalize_rows(camera.effective_intrinsics.T @ perspective.horizon)
    elif "vertical" in perspective.roles:
        down = _get_direction(perspective, camera, perspective.roles.index("vertical"))
    else:
        raise InputError(
            "cannot straighten the image: no lines determine the vertical direction; give guides "
            "or an angle, or try mode 'level' for a sea horizon or 'document' for a page"
        )
    roll = math.radians(camera.roll_deg or 0)
    return down * math.copysign(1, down @ (-math.sin(roll), math.cos(roll), 0))


def _get_direction(perspective: Perspective, camera: Camera, index: int) -> FloatArray:
    return normalize_rows(np.linalg.solve(camera.effective_intrinsics, perspective.points[index]))


def _has_vertical_lines(perspective: Perspective) -> bool:
    return bool(_find_precise_points(perspective, "vertical").any())


def _find_precise_points(perspective: Perspective, role: Role) -> BoolArray:
    is_precise = perspective.sigmas_deg < MAX_DIRECTION_STD_DEG
    return np.asarray(np.isin(perspective.roles, role) & is_precise)


def _find_dominant_walls(perspective: Perspective) -> IntArray:
    """Return the indices of the horizontal points with the most support."""
    is_wall = _find_precise_points(perspective, "horizontal")
    lengths = _compute_lengths(perspective.segments)
    support = is_wall * np.bincount(perspective.labels + 1, lengths, len(is_wall) + 1)[1:]
    if not support.any():
        raise InputError("the image has no horizontal lines for mode 'wall'; try mode 'vertical'")
    return np.flatnonzero(support > MIN_WALL_SUPPORT_RATIO * support.max())


def _get_wall(perspective: Perspective, index: int) -> Subject:
    """Return the lines of the point `index`, without the outliers beside the wall."""
    segments = perspective.segments_of(index)
    x, weights = segments[:, ::2], _compute_lengths(segments).repeat(2) ** 2
    low, high = compute_quantiles(x.ravel(), weights, WALL_QUANTILES)
    is_on_wall = (x.max(axis=1) >= low) & (x.min(axis=1) <= high)
    return Subject.from_segments(segments[is_on_wall], perspective.size, is_wall=True)


def _locate_page(photo: Photo) -> FloatArray | None:
    pixels = to_rgb(shrink_image(photo.pixels, ANALYSIS_SIDE_PX))
    corners = detect_page(pixels)
    return None if corners is None else rescale_points(corners, get_image_size(pixels), photo.size)


def _is_page_the_subject(corners: FloatArray, perspective: Perspective) -> bool:
    """A door or a window is also a quadrilateral, but the lines of its wall extend beyond it."""
    segments = perspective.segments_of(0)
    lengths = _compute_lengths(segments)
    contour = corners.astype(np.float32)
    distances = np.array(
        [
            cv2.pointPolygonTest(contour, midpoint, True)
            for midpoint in (segments[:, :2] + segments[:, 2:]) / 2
        ]
    )
    is_on_page = distances > -PAGE_EDGE_TOLERANCE_DIAGONALS * math.hypot(*perspective.size)
    return bool(lengths @ is_on_page >= MIN_PAGE_SUPPORT_FRACTION * lengths.sum())
