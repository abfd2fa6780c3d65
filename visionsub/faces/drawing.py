"""Drawing face boxes and names on an image."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.drawing.primitives import (
    PALETTE,
    Color,
    compute_line_width,
    compute_text_height,
    draw_label,
)
from visionsub.errors import InputError
from visionsub.faces.geometry import Face
from visionsub.faces.recognition import Identity
from visionsub.media.photo import ImageSource, read_photo

UNKNOWN_COLOR, NAMED_COLOR, ENROLLING_COLOR = PALETTE[0], PALETTE[1], PALETTE[3]
MIN_LABEL_HEIGHT_PX = 12
LABEL_HEIGHTS_PER_BOX = 5  # small faces get small labels, which do not occlude their neighbors
LABEL_SCALE_RANGE = 0.6, 1.3  # relative to the default text height of the image


@dataclass(frozen=True)
class FaceAnnotation:
    """A box (x, y, width, height) in full-size pixels, with its label and color."""

    box: tuple[float, float, float, float]
    label: str
    color: Color


def draw_faces(
    image: ImageSource,
    faces: Iterable[Face | Identity | FaceAnnotation],
    *,
    max_side: int | None = None,
    mirror: bool = False,
) -> ImageArray:
    """Draw a box around each face, and a name above each identified one.

    Parameters
    ----------
    image : path, array, Photo, bytes or file object
        The image in which the faces were found. It is not modified.
    faces : iterable of Face, Identity, TrackedFace or FaceAnnotation
        The result of `detect`, `identify` or `FaceTracker.update`.
    max_side : int, optional
        Downscale the image to this many pixels on the longer side before drawing.
    mirror : bool
        Flip the image horizontally before drawing, so that the labels stay readable.

    Returns
    -------
    ndarray of shape (height, width, 3)
        A new RGB image.
    """
    if not isinstance(faces, Iterable):
        raise InputError(f"faces has type {type(faces).__name__}; pass a list of faces")
    photo = read_photo(image, max_side=max_side)
    pixels = photo.pixels
    canvas = np.asarray(cv2.flip(pixels, 1), np.uint8) if mirror else pixels.copy()
    scale, line_width = canvas.shape[1] / photo.size[0], compute_line_width(canvas) + 1
    labels = []
    for annotation in map(_create_annotation, faces):
        left, top, width, height = (round(scale * value) for value in annotation.box)
        left = canvas.shape[1] - left - width if mirror else left
        cv2.rectangle(canvas, (left, top, width, height), annotation.color, line_width)
        if annotation.label:
            labels.append((annotation, (left - 1, top), _compute_label_height(canvas, width)))
    for annotation, corner, label_height in labels:  # drawn last, so that no box crosses a label
        draw_label(canvas, annotation.label, corner, annotation.color, label_height)
    return canvas


def _create_annotation(face: object) -> FaceAnnotation:
    match face:
        case FaceAnnotation():
            return face
        case Face():
            return FaceAnnotation(face.box, "", NAMED_COLOR)
        case Identity(name=str(name)):
            return FaceAnnotation(face.face.box, name, NAMED_COLOR)
        case Identity():
            return FaceAnnotation(face.face.box, "unknown", UNKNOWN_COLOR)
    raise InputError(
        f"faces contains an item of type {type(face).__name__}; pass the result of detect, "
        "identify or FaceTracker.update"
    )


def _compute_label_height(canvas: ImageArray, box_width: int) -> int:
    limits = np.multiply(LABEL_SCALE_RANGE, compute_text_height(canvas))
    return max(MIN_LABEL_HEIGHT_PX, round(np.clip(box_width / LABEL_HEIGHTS_PER_BOX, *limits)))
