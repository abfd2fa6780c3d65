"""Color face crops as JPEG files, whose comment records the face that each was cut for.

Enrollment reads that comment and skips detection, which could miss the face or select a neighbor.
"""

import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.errors import InputError
from visionsub.faces.detection import read_working_photo
from visionsub.faces.extraction import ExtractedFaces, compute_digest, extract_faces
from visionsub.faces.geometry import Face, to_complex
from visionsub.faces.models.protocol import FaceModel
from visionsub.media.image_ops import rescale_points, resize_image, shrink_image
from visionsub.media.photo import ImageSource, Photo, encode_image, read_photo

CROP_SIDE_PX = 192  # the box gets 96 px, which exceeds the 88 px of an aligned crop
CROP_SIDE_BOX_WIDTHS = 2.0  # contains the aligned crop at any roll
COMMENT_MARKER, COMMENT_PREFIX = b"\xff\xfe", b"visionsub-face "
JFIF_HEADER_BYTES = 20  # SOI and APP0, which must precede the comment
MAX_HEADER_BYTES = 4096  # searched for the comment


@dataclass(frozen=True, eq=False)
class _CropComment:
    landmarks: FloatArray | None  # None for a pre-cropped face
    digest: str  # of the pixels, so that editing the crop invalidates the comment


def encode_color_crops(source: ImageSource, faces: Sequence[Face], *, cropped: bool) -> list[bytes]:
    """Return a JPEG for each of `faces`, decoding `source` at the lowest sufficient resolution."""
    if not faces:
        return []
    if cropped:
        photo = read_photo(source, max_side=CROP_SIDE_PX)
        return [_encode_crop(shrink_image(photo.pixels, CROP_SIDE_PX), None, photo.icc_profile)]
    min_side_px = CROP_SIDE_BOX_WIDTHS * min(face.box[2] for face in faces)
    max_side = math.ceil(max(faces[0].image_size) * CROP_SIDE_PX / min_side_px)
    photo = read_photo(source, max_side=max_side)
    return [_encode_crop(*_cut_square(photo, face), photo.icc_profile) for face in faces]


def extract_enrollment_faces(
    source: ImageSource, *, cropped: bool, model: FaceModel
) -> ExtractedFaces:
    """Like `extract_faces`, but an unedited color crop gives only the face that it was cut for."""
    comment = _read_comment(source)
    if comment is None or comment.digest != _hash_pixels(source):
        return extract_faces(source, cropped=cropped, model=model)
    if comment.landmarks is None:
        return extract_faces(source, cropped=True, model=model)
    photo = read_working_photo(source, None, model)
    face = Face.from_landmarks(to_complex(comment.landmarks), math.nan, photo.size)
    crops = [model.align_face(photo.pixels, face)]
    descriptors = model.compute_descriptors(crops)
    return ExtractedFaces([face], crops, descriptors, compute_digest(photo.pixels))


def _cut_square(photo: Photo, face: Face) -> tuple[ImageArray, FloatArray]:
    """Return a square centered on `face`, with a replicated border, and its landmarks."""
    x, y, width, height = face.box
    center, radius = np.array([x + width / 2, y + height / 2]), CROP_SIDE_BOX_WIDTHS * width / 2
    start, end = photo.from_full_size([center - radius, center + radius])
    origin, side = np.rint(start), max(1, round(end[0] - start[0]))
    translation = np.column_stack([np.eye(2), -origin])
    square = cv2.warpAffine(
        photo.pixels, translation, (side, side), borderMode=cv2.BORDER_REPLICATE
    )
    size = CROP_SIDE_PX, CROP_SIDE_PX
    landmarks = rescale_points(photo.from_full_size(face.landmarks) - origin, (side, side), size)
    return resize_image(np.asarray(square, np.uint8), size), landmarks


def _encode_crop(
    pixels: ImageArray, landmarks: FloatArray | None, icc_profile: bytes | None
) -> bytes:
    jpeg = encode_image(pixels, ".jpg", icc_profile)
    points = None if landmarks is None else landmarks.astype(float).round(2).tolist()
    text = COMMENT_PREFIX + json.dumps({"landmarks": points, "digest": _hash_pixels(jpeg)}).encode()
    segment = COMMENT_MARKER + (len(text) + 2).to_bytes(2) + text
    return jpeg[:JFIF_HEADER_BYTES] + segment + jpeg[JFIF_HEADER_BYTES:]


def _read_comment(source: ImageSource) -> _CropComment | None:
    with suppress(OSError, InputError, KeyError, TypeError, ValueError):
        header = source[:MAX_HEADER_BYTES] if isinstance(source, bytes) else b""
        if isinstance(source, str | os.PathLike) and Path(source).is_file():
            with Path(source).open("rb") as file:
                header = file.read(MAX_HEADER_BYTES)
        text = header.partition(COMMENT_PREFIX)[2].decode("latin-1")
        fields, _ = json.JSONDecoder().raw_decode(text)
        if fields["landmarks"] is None:
            return _CropComment(None, fields["digest"])
        landmarks = np.array(fields["landmarks"], float).reshape(5, 2)
        if ((landmarks >= 0) & (landmarks <= CROP_SIDE_PX)).all():
            return _CropComment(landmarks, fields["digest"])
    return None


def _hash_pixels(source: ImageSource) -> str:
    return compute_digest(read_photo(source, grey=True).pixels).hex()
