"""The entry points of vanishing point detection: from an image, and from line segments."""

import math

import numpy as np
from numpy.typing import ArrayLike

from visionsub.arrays import FloatArray
from visionsub.engine.validation import as_float_array
from visionsub.errors import InputError, ParameterError
from visionsub.media.image_ops import Size
from visionsub.media.photo import ImageSource, Photo, read_photo
from visionsub.vanishing.calibration import calibrate_camera
from visionsub.vanishing.camera import ImageCoordinates
from visionsub.vanishing.focal import FOCAL_RANGE_DIAGONALS, Focal, resolve_focal_px
from visionsub.vanishing.interpretation import build_perspective
from visionsub.vanishing.lines import Lines
from visionsub.vanishing.perspective import Perspective
from visionsub.vanishing.priors import UP_VECTORS, CameraPrior, ExifFocal, Up
from visionsub.vanishing.segments import detect_segments

WORKING_SIDE_PX = 1000  # larger images are downscaled: a 12 MP JPEG then decodes at quarter size
DETECTED_ENDPOINT_STD_PX = 0.4  # of one endpoint relative to the other, for `detect_segments`
EXTERNAL_ENDPOINT_STD_PX = 0.8  # the same for other detectors and manually drawn segments
MAX_FITTED_LINES = 1200  # the longest; more add time and no accuracy
MAX_COORDINATE_DIAGONALS = 100  # a larger coordinate is a caller's error


def detect(
    source: ImageSource,
    focal: Focal = None,
    principal_point: ArrayLike | None = None,
    *,
    up: Up | None = None,
) -> Perspective:
    """Detect the vanishing points of an image, and estimate its horizon and camera.

    Parameters
    ----------
    source : path, array, Photo, bytes or file object
        The image.
    focal : float or str, optional
        The focal length: pixels, "1450px", or "26mm" (35 mm equivalent). By default it comes from
        EXIF, else from the lines; "estimate" ignores EXIF.
    principal_point : (float, float), optional
        x and y in pixels of the upright, full-size image. By default its center.
    up : {"top", "bottom", "left", "right", "toward", "away"}, optional
        Where the scene's up direction points: to a border of the image, toward a camera that looks
        down, or away from one that looks up. By default the top; see `Camera.may_be_sideways`.

    Returns
    -------
    Perspective
        In pixels of the upright, full-size image. It has no points if none is significant.
    """
    photo = read_photo(source, grey=True, max_side=WORKING_SIDE_PX)
    segments = photo.to_full_size(detect_segments(photo.pixels).reshape(-1, 2)).reshape(-1, 4)
    return _estimate_perspective(
        segments,
        photo.size,
        focal,
        principal_point,
        up,
        pixel_size_px=max(photo.size) / max(photo.pixels.shape),
        endpoint_std_px=DETECTED_ENDPOINT_STD_PX,
        exif_focal=_get_exif_focal(photo) if focal is None else None,
    )


def from_segments(
    segments: ArrayLike,
    size: Size,
    focal: Focal = None,
    principal_point: ArrayLike | None = None,
    *,
    up: Up | None = None,
) -> Perspective:
    """Estimate vanishing points, horizon and camera from the output of any line detector.

    Parameters
    ----------
    segments : array-like of shape (n, 4), (n, 1, 4) or (n, 2, 2)
        The endpoints x1, y1, x2, y2, in pixels.
    size : (int, int)
        The width and height of the image.
    focal, principal_point, up : optional
        As in `detect`.

    Returns
    -------
    Perspective
        Its `labels` are in the order of `segments`.
    """
    size = _validate_size(size)
    return _estimate_perspective(
        _validate_segments(segments, size),
        size,
        focal,
        principal_point,
        up,
        pixel_size_px=max(1, max(size) / WORKING_SIDE_PX),
        endpoint_std_px=EXTERNAL_ENDPOINT_STD_PX,
    )


def _estimate_perspective(
    segments: FloatArray,
    size: Size,
    focal: Focal,
    principal_point: ArrayLike | None,
    up: Up | None,
    *,
    pixel_size_px: float,
    endpoint_std_px: float,
    exif_focal: ExifFocal | None = None,
) -> Perspective:
    coordinates = ImageCoordinates(size, _resolve_principal_point(principal_point, size))
    diagonal, given_focal_px = coordinates.diagonal, resolve_focal_px(focal, size)
    lines = Lines.from_segments(
        coordinates.normalize_segments(segments), pixel_size_px / diagonal, endpoint_std_px
    )
    prior = CameraPrior(up=_validate_up(up))
    calibration = calibrate_camera(
        lines.take(np.argsort(-lines.lengths, kind="stable")[:MAX_FITTED_LINES]),
        prior.with_known_focal(given_focal_px / diagonal) if given_focal_px else prior,
        exif_focal,
        allow_shift=principal_point is None and up in (None, "top", "bottom"),
    )
    return build_perspective(calibration, segments, lines, coordinates)


def _get_exif_focal(photo: Photo) -> ExifFocal | None:
    focal, (low, high) = (photo.focal_px or 0) / math.hypot(*photo.size), FOCAL_RANGE_DIAGONALS
    return ExifFocal(focal, photo.is_focal_reliable) if low <= focal <= high else None


def _validate_up(up: Up | None) -> Up | None:
    if up is not None and (not isinstance(up, str) or up not in UP_VECTORS):
        raise ParameterError(f"up={up!r} must be one of {', '.join(UP_VECTORS)}")
    return up


def _validate_size(size: Size) -> Size:
    array = as_float_array(size, "size")
    if array.shape != (2,) or not (array >= 1).all():
        raise ParameterError(f"size={size!r} must be the image's (width, height) in pixels")
    return round(array[0]), round(array[1])


def _validate_segments(segments: ArrayLike, size: Size) -> FloatArray:
    """Return a copy of shape (n, 4)."""
    array = as_float_array(segments, "segments")
    if array.size and array.shape[1:] not in [(4,), (1, 4), (2, 2)]:
        raise InputError(f"segments has shape {array.shape}; expected rows of x1, y1, x2, y2")
    if (largest := np.abs(array).max(initial=0)) > MAX_COORDINATE_DIAGONALS * np.hypot(*size):
        raise InputError(
            f"segments has the coordinate {largest:g}, far outside size={size}; give pixels"
        )
    return array.astype(np.float64).reshape(-1, 4)


def _resolve_principal_point(principal_point: ArrayLike | None, size: Size) -> tuple[float, float]:
    if principal_point is None:
        return (size[0] - 1) / 2, (size[1] - 1) / 2
    point = as_float_array(principal_point, "principal_point")
    if point.shape != (2,) or np.abs(point).max() > MAX_COORDINATE_DIAGONALS * np.hypot(*size):
        raise ParameterError(f"principal_point={principal_point!r} must be (x, y) in pixels")
    return float(point[0]), float(point[1])
