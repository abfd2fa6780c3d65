"""Planning a warp: select the correction, weaken it as requested or needed, and frame it."""

import math
from dataclasses import replace

import numpy as np

from visionsub.errors import InputError
from visionsub.media.image_ops import check_image_size
from visionsub.media.photo import Photo
from visionsub.vanishing.camera import Camera
from visionsub.vanishing.detection import detect
from visionsub.vanishing.homography import get_image_corners
from visionsub.vanishing.perspective import Perspective, check_perspective
from visionsub.vanishing.rectification import automatic
from visionsub.vanishing.rectification.correction import (
    MAX_SCALE_RATIO,
    Correction,
    make_rotation_matrix,
)
from visionsub.vanishing.rectification.framing import frame_correction
from visionsub.vanishing.rectification.manual import correct_by_corners, correct_by_guides
from visionsub.vanishing.rectification.options import WarpOptions, format_coordinates
from visionsub.vanishing.rectification.subject import Subject
from visionsub.vanishing.rectification.warp import Warp

AUTOMATIC_STRENGTHS = (0.9, 0.8, 0.7, 0.6, 0.5)  # tried in turn if the crop cuts the subject
MIN_REDUCIBLE_TURN_DEG = 20.0  # after a smaller one, leaning verticals look like an error
MAX_LENS_MAGNIFICATION = 4.0  # at a corner; the division model diverges for a fisheye
MAX_REMAP_SIDE_PX = 2**15 - 2  # of `cv2.remap`; a longer image is a stitched panorama
MAX_OVERHANG_FRACTION = 1.0  # of the image side, for a guide or a corner outside the image


def plan_warp(
    photo: Photo, options: WarpOptions | None = None, perspective: Perspective | None = None
) -> Warp:
    """Compute the geometry of a rectification, without resampling the image.

    Parameters
    ----------
    photo : Photo
        The source. It may be downscaled to 1,000 pixels: all coordinates are full-size pixels.
    options : WarpOptions, optional
        From `WarpOptions.from_arguments`, which takes the parameters of `upright`.
    perspective : Perspective, optional
        As in `upright`. Pass it to plan repeatedly without detecting again.

    Returns
    -------
    Warp

    Raises
    ------
    InputError
        As `upright`.
    """
    options = options or WarpOptions()
    if perspective is None and options.uses_vanishing_points:
        perspective = detect(photo)
    if perspective is not None:
        check_perspective(perspective, photo.size)
    _check_coordinates(options, photo)
    correction = _select_correction(photo, options, perspective)
    if options.strength is not None:
        correction = correction.scale_strength(options.strength)
    _check_scale_ratio(correction, options)
    warp = _frame_subject(correction, options)
    check_image_size(warp.size, "the rectified image")
    return warp


def _check_coordinates(options: WarpOptions, photo: Photo) -> None:
    for name, values in [
        *(("guide", guide) for guide in options.guides),
        ("corners", options.corners),
    ]:
        points = np.reshape(values or (), (-1, 2))
        if (np.abs(points / photo.size - 0.5) > 0.5 + MAX_OVERHANG_FRACTION).any():
            raise InputError(
                f"{name} {format_coordinates(points)}: a point lies far outside the image of "
                f"{photo.size[0]} × {photo.size[1]} pixels"
            )


def _select_correction(
    photo: Photo, options: WarpOptions, perspective: Perspective | None
) -> Correction:
    camera = _select_camera(photo, perspective)
    if options.angle is not None:
        return Correction(camera, make_rotation_matrix(options.angle))
    if options.corners is not None:
        return correct_by_corners(camera, np.array(options.corners))
    if options.guides:
        return correct_by_guides(camera, np.array(options.guides), options.mode)
    if perspective is None or options.mode == "document":
        return automatic.correct_page(camera, photo)
    if options.mode == "level":
        return automatic.correct_roll(perspective, camera, photo)
    if options.mode == "wall":
        return automatic.correct_wall(perspective, camera, photo, options.crop)
    return automatic.correct_verticals(perspective, camera)


def _select_camera(photo: Photo, perspective: Perspective | None) -> Camera:
    if perspective is not None and perspective.camera is not None:
        return _limit_distortion(perspective.camera)
    width, height = photo.size
    focal_px = photo.focal_px if perspective is None else None
    return Camera(photo.size, ((width - 1) / 2, (height - 1) / 2), focal_px)


def _limit_distortion(camera: Camera) -> Camera:
    """Return the camera with the distortion to remove. Without any, the warp is a homography."""
    if max(camera.size) > MAX_REMAP_SIDE_PX:
        return replace(camera, distortion=0.0)
    offsets = (get_image_corners(camera.size) - camera.principal_point) / math.hypot(*camera.size)
    minimum = (1 / MAX_LENS_MAGNIFICATION - 1) / np.vecdot(offsets, offsets).max()
    return replace(camera, distortion=max(camera.distortion, float(minimum)))


def _check_scale_ratio(correction: Correction, options: WarpOptions) -> None:
    """Refuse an excessive magnification, unless the crop can exclude it."""
    if options.crop and correction.corners is not None:
        return
    can_exclude = options.crop and (bool(options.guides) or options.mode == "wall")
    if correction.compute_scale_ratio() < (math.inf if can_exclude else MAX_SCALE_RATIO):
        return
    if correction.corners is not None:
        cause = (
            f"the corners {format_coordinates(correction.corners)} are too oblique; crop the copy"
        )
    elif options.guides:
        guides = " and ".join(map(format_coordinates, options.guides))
        cause = f"the guides {guides} converge too steeply; move them"
    else:
        cause = f"the camera pitch is too steep for mode {options.mode!r}; try mode 'level'"
    raise InputError(f"{cause}, or give a strength below {options.strength or 1:g}")


def _frame_subject(correction: Correction, options: WarpOptions) -> Warp:
    """Frame the correction; by default, reduce a steep one if only that keeps the subject whole."""
    subject, aspect_ratio = correction.subject, options.get_aspect_ratio(correction.camera.size)

    def frame(candidate: Correction, strength: float) -> Warp:
        warp = frame_correction(candidate, crop=options.crop, aspect_ratio=aspect_ratio)
        return replace(warp, strength=strength)

    warp = frame(correction, 1.0 if options.strength is None else options.strength)
    is_default = options.uses_vanishing_points and options.mode == "vertical"
    is_reducible = (
        is_default and options.strength is None and warp.turn_deg > MIN_REDUCIBLE_TURN_DEG
    )
    if not is_reducible or _has_whole_subject(warp, subject):
        return warp
    candidates = (frame(correction.scale_tilt(value), value) for value in AUTOMATIC_STRENGTHS)
    return next((partial for partial in candidates if _has_whole_subject(partial, subject)), warp)


def _has_whole_subject(warp: Warp, subject: Subject) -> bool:
    corners = warp.map_points(subject.corners)
    return bool(((corners >= -1) & (corners <= warp.size)).all())
