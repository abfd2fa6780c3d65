"""Face detection in an image file or array, with any face model."""

from collections.abc import Sequence
from numbers import Real

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.errors import ParameterError
from visionsub.faces.cascade import FINAL_NMS_RADIUS_WIDTHS
from visionsub.faces.geometry import Face, suppress_non_maxima, to_complex
from visionsub.faces.models.builtin import BUILTIN_MODEL, check_model
from visionsub.faces.models.protocol import FaceModel
from visionsub.media.image_ops import get_image_size
from visionsub.media.photo import ImageSource, Photo, read_photo

MIN_FACE_WIDTH_PX = 24  # the eyes of a smaller face have too few pixels to be localized
DEFAULT_FACES_PER_SIDE = 50  # the default `min_size` is the longer side divided by this
WORKING_SIDE_PX = 2000  # a 12 MP JPEG decodes at half size, and its smallest faces keep 40 px
ORIENTATION_SIZE_FACTOR = 1.5  # times the default `min_size`: under half the time an orientation
ROTATE_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def detect(
    source: ImageSource, min_size: float | None = None, *, model: FaceModel = BUILTIN_MODEL
) -> list[Face]:
    """Detect the faces in an image.

    An image without a clear upright face is also searched sideways and upside down. Results are
    always in the coordinates of the given image.

    Parameters
    ----------
    source : path, array, Photo, bytes or file object
        The image.
    min_size : float, optional
        Width in pixels of the smallest face to search for; doubling it is about four times as
        fast. Defaults to 1/50 of the longer side. Values below 24 are raised to 24.
    model : FaceModel
        The model that detects the faces.

    Returns
    -------
    list of Face
        In full-size pixels, by descending score.
    """
    photo = read_working_photo(source, min_size, model)
    return scale_to_full_size(detect_in_any_orientation(photo.pixels, min_size, model), photo)


def refind(
    grey: ImageArray, faces: Sequence[Face], *, model: FaceModel = BUILTIN_MODEL
) -> list[Face | None]:
    """Localize the faces of the previous frame in the current one, without a search.

    Parameters
    ----------
    grey : ndarray of shape (height, width), uint8
        The current frame.
    faces : sequence of Face
        The faces of the previous frame.
    model : FaceModel
        The model that localizes the faces.

    Returns
    -------
    list of Face or None
        One item for each of `faces`; None if that face is no longer there.
    """
    check_model(model)
    return model.refine_faces(read_photo(grey, grey=not model.needs_color).pixels, faces)


def check_min_size(min_size: object) -> None:
    """Raise `ParameterError` unless `min_size` is None or a positive number."""
    if min_size is not None and not (isinstance(min_size, Real) and float(min_size) > 0):
        raise ParameterError(f"min_size={min_size!r} must be a face width above 0 pixels")


def read_working_photo(source: ImageSource, min_size: float | None, model: FaceModel) -> Photo:
    """Validate the arguments, and read `source` at the resolution that detection needs."""
    check_min_size(min_size)
    check_model(model)
    max_side = WORKING_SIDE_PX if min_size is None else None
    return read_photo(source, grey=not model.needs_color, max_side=max_side)


def detect_in_pixels(pixels: ImageArray, min_size: float | None, model: FaceModel) -> list[Face]:
    """Detect upright faces in decoded `pixels`, such as a video frame."""
    return model.detect_faces(pixels, _resolve_min_size(pixels, min_size))


def detect_in_any_orientation(
    pixels: ImageArray, min_size: float | None, model: FaceModel
) -> list[Face]:
    """Detect upright faces and, unless one is confident, those of the best other orientation."""
    faces = detect_in_pixels(pixels, min_size, model)
    if _get_max_score(faces) >= model.thresholds.confident_score:
        return faces
    if (quarter_turns := _estimate_quarter_turns(pixels, min_size, model)) is None:
        return faces
    faces += _detect_rotated(pixels, quarter_turns, min_size, model)
    faces.sort(key=lambda face: -face.score)
    poses = np.reshape([face.pose for face in faces], (-1, 2))
    return [faces[index] for index in suppress_non_maxima(poses, FINAL_NMS_RADIUS_WIDTHS)]


def scale_to_full_size(faces: Sequence[Face], photo: Photo) -> list[Face]:
    """Map `faces` from `photo.pixels` to the full-size image."""
    return [
        Face.from_landmarks(to_complex(photo.to_full_size(face.landmarks)), face.score, photo.size)
        for face in faces
    ]


def _resolve_min_size(pixels: ImageArray, min_size: float | None) -> float:
    return max(MIN_FACE_WIDTH_PX, min_size or max(pixels.shape[:2]) / DEFAULT_FACES_PER_SIDE)


def _get_max_score(faces: Sequence[Face]) -> float:
    return max((face.score for face in faces), default=-np.inf)


def _estimate_quarter_turns(
    pixels: ImageArray, min_size: float | None, model: FaceModel
) -> int | None:
    """Return the rotation at which a coarse search scores highest; None if it is not confident."""
    coarse_size = max(min_size or 0, ORIENTATION_SIZE_FACTOR * _resolve_min_size(pixels, None))
    score, quarter_turns = max(
        (_get_max_score(_detect_rotated(pixels, turns, coarse_size, model)), turns)
        for turns in ROTATE_CODES
    )
    return quarter_turns if score >= model.thresholds.confident_score else None


def _detect_rotated(
    pixels: ImageArray, quarter_turns: int, min_size: float | None, model: FaceModel
) -> list[Face]:
    """Detect in `pixels` rotated counterclockwise, and map the faces back to `pixels`."""
    rotated = np.asarray(cv2.rotate(pixels, ROTATE_CODES[quarter_turns]), np.uint8)
    size = get_image_size(pixels)
    center, rotated_center = (
        complex(width - 1, height - 1) / 2 for width, height in (size, get_image_size(rotated))
    )
    return [
        Face.from_landmarks(
            center + 1j**quarter_turns * (to_complex(face.landmarks) - rotated_center),
            face.score,
            size,
        )
        for face in detect_in_pixels(rotated, min_size, model)
    ]
