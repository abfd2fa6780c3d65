"""Corrections from lines that are known to be vertical or horizontal: guides, or a rectangle.

References
----------
Zhang and He, "Whiteboard scanning and image enhancement", Digital Signal Processing 17(2), 2007.
"""

import math
from dataclasses import replace

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import fit_normals, normalize_rows
from visionsub.errors import InputError
from visionsub.vanishing.camera import Camera
from visionsub.vanishing.homography import compute_corner_sines, intersect_sides
from visionsub.vanishing.rectification.correction import (
    Correction,
    align_axes,
    backproject_pixels,
    get_image_right,
    make_rotation_matrix,
)
from visionsub.vanishing.rectification.options import MIN_CORNER_SINE, Mode, format_coordinates
from visionsub.vanishing.rectification.subject import Subject

MIN_GUIDE_SEPARATION_DEG = 0.3  # between viewing planes; closer guides are the same line
MIN_HORIZON_DISTANCE_DEG = 5.0  # a guide nearer the horizon does not determine a wall's azimuth
MAX_AXES_COSINE = 0.9  # the vertical and the horizontal direction differ by at least 25°
FOCAL_PRIOR_LOG_STD = 0.5  # over photos in general
RIGHT_ANGLE_COSINE_STD = 0.01  # of a rectangle's axes, with corners that are a few pixels off
FOCAL_Z_SCORES = np.linspace(-3, 4, 701)  # the grid of focal lengths, in steps of 0.5%


def correct_by_corners(camera: Camera, corners: FloatArray) -> Correction:
    """Make the convex, clockwise (4, 2) `corners` a rectangle, with the first at the top left."""
    top_left, top_right, bottom_right, bottom_left = corners
    horizontals = np.array([[top_left, top_right], [bottom_left, bottom_right]]).reshape(2, 4)
    verticals = np.array([[top_left, bottom_left], [top_right, bottom_right]]).reshape(2, 4)
    camera = _estimate_focal_length(camera, horizontals, verticals)
    matrix = align_axes(_fit_direction(camera, horizontals), _fit_direction(camera, verticals))
    return Correction(camera, matrix, corners=corners)


def correct_by_guides(camera: Camera, guides: FloatArray, mode: Mode) -> Correction:
    """Make each of the (n, 4) `guides` vertical or horizontal, whichever it is nearer to."""
    horizontals, verticals = _split_guides(guides)
    if mode == "level":
        return Correction(camera, make_rotation_matrix(_compute_mean_angle(horizontals, verticals)))
    for group in (horizontals, verticals):
        _check_guides(camera, group)
    if mode == "document":
        return correct_by_corners(camera, _intersect_guides(horizontals, verticals))
    if min(len(horizontals), len(verticals)) > 1:
        camera = _estimate_focal_length(camera, horizontals, verticals)
    right, down = _fit_axes(camera, horizontals, verticals)
    if abs(right @ down) > MAX_AXES_COSINE or np.cross(right, down)[2] <= 0:
        raise InputError(
            f"the guides {_format_guides(guides)} cannot all be made vertical or horizontal; "
            "draw them along edges of one wall"
        )
    return Correction(camera, align_axes(right, down), Subject.from_segments(guides, camera.size))


def _split_guides(guides: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the horizontal guides, directed to the right, and the vertical ones, directed down."""
    dx, dy = (guides[:, 2:] - guides[:, :2]).T
    is_vertical = np.abs(dy) > np.abs(dx)
    is_reversed = np.where(is_vertical, dy, dx) < 0
    directed = np.where(is_reversed[:, None], np.roll(guides, 2, axis=1), guides)
    return directed[~is_vertical], directed[is_vertical]


def _compute_mean_angle(horizontals: FloatArray, verticals: FloatArray) -> float:
    """Return the clockwise deviation of the guides from their axes, weighted by length."""
    right, down = ((group[:, 2:] - group[:, :2]).sum(axis=0) for group in (horizontals, verticals))
    return math.degrees(math.atan2(right[1] - down[0], right[0] + down[1]))


def _check_guides(camera: Camera, guides: FloatArray) -> None:
    """Raise unless the guides of one orientation can be parallel lines in front of the camera."""
    if len(guides) < 2:
        return
    starts, ends = _backproject_guides(camera, guides)
    normals = normalize_rows(np.cross(starts, ends))
    if np.abs(normals @ normals[0]).min() > math.cos(math.radians(MIN_GUIDE_SEPARATION_DEG)):
        raise InputError(
            f"the guides {_format_guides(guides)} lie on one line; move them apart or remove one"
        )
    direction = _fit_direction(camera, guides)
    sides = [np.vecdot(np.cross(rays, direction), normals) for rays in (starts, ends)]
    if np.min(sides) <= 0:
        raise InputError(
            f"the guides {_format_guides(guides)} intersect; "
            "draw them along edges that are parallel in the scene"
        )


def _fit_axes(
    camera: Camera, horizontals: FloatArray, verticals: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the directions right and down. Without guides, one lies in the image plane."""
    if not len(horizontals):
        down = _fit_direction(camera, verticals)
        return get_image_right(down), down
    if not len(verticals):
        right = _fit_direction(camera, horizontals)
        return right, -get_image_right(right)
    right, down = _fit_direction(camera, horizontals), _fit_direction(camera, verticals)
    if len(horizontals) == 1 < len(verticals):
        right = _fit_orthogonal_direction(camera, horizontals, down)
    if len(verticals) == 1 < len(horizontals):
        down = _fit_orthogonal_direction(camera, verticals, right)
    return right, down


def _fit_direction(camera: Camera, guides: FloatArray) -> FloatArray:
    """Return the common direction of directed guides; that of one guide is in the image plane."""
    starts, ends = _backproject_guides(camera, guides)
    if len(guides) == 1:
        return normalize_rows(ends[0] - starts[0])
    normals = np.cross(starts, ends)  # their norms weight the guides by length
    direction = fit_normals(normals).ravel()
    return direction * math.copysign(1, np.vecdot(np.cross(starts, direction), normals).sum())


def _fit_orthogonal_direction(camera: Camera, guide: FloatArray, axis: FloatArray) -> FloatArray:
    """Return the direction of one guide, of shape (1, 4), that is orthogonal to `axis`."""
    (start,), (end,) = _backproject_guides(camera, guide)
    normal = normalize_rows(np.cross(start, end))
    direction = np.cross(normal, axis)
    if np.linalg.norm(direction) < math.sin(math.radians(MIN_HORIZON_DISTANCE_DEG)):
        return normalize_rows(end - start)
    return normalize_rows(direction * math.copysign(1, np.cross(start, direction) @ normal))


def _backproject_guides(camera: Camera, guides: FloatArray) -> tuple[FloatArray, FloatArray]:
    return backproject_pixels(camera, guides[:, :2]), backproject_pixels(camera, guides[:, 2:])


def _estimate_focal_length(
    camera: Camera, horizontals: FloatArray, verticals: FloatArray
) -> Camera:
    """Unless it is known, take the MAP focal length under which the two axes are orthogonal."""
    if camera.focal_px is not None:
        return camera
    factors = np.exp(FOCAL_PRIOR_LOG_STD * FOCAL_Z_SCORES)
    scales = np.column_stack([np.ones((len(factors), 2)), factors])
    right, down = (
        normalize_rows(_fit_direction(camera, group) * scales) for group in (horizontals, verticals)
    )
    costs = (np.vecdot(right, down) / RIGHT_ANGLE_COSINE_STD) ** 2 + FOCAL_Z_SCORES**2
    focal_px = camera.effective_intrinsics[0, 0] * factors[costs.argmin()]
    return replace(camera, assumed_focal_px=float(focal_px))


def _intersect_guides(horizontals: FloatArray, verticals: FloatArray) -> FloatArray:
    """Return the corners of the quadrilateral that four guides enclose."""
    if len(horizontals) == len(verticals) == 2:
        top, bottom = sorted(horizontals, key=lambda guide: guide[1] + guide[3])
        left, right = sorted(verticals, key=lambda guide: guide[0] + guide[2])
        corners = intersect_sides(np.array([top, right, bottom, left]))
        if compute_corner_sines(corners).min() >= MIN_CORNER_SINE:
            return corners
    raise InputError(
        f"the guides {_format_guides(np.vstack([horizontals, verticals]))} enclose no page; "
        "mode 'document' takes one guide along each of the four edges"
    )


def _format_guides(guides: FloatArray) -> str:
    return " and ".join(map(format_coordinates, guides))
