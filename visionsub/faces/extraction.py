"""The face pipeline for still images: read, detect, align, describe."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.errors import InputError
from visionsub.faces.alignment import (
    CROP_GRID,
    INNER_MARGINS_PX,
    INNER_SHAPE,
    get_inner_region,
    make_unaligned_crop,
)
from visionsub.faces.detection import (
    detect_in_any_orientation,
    read_working_photo,
    scale_to_full_size,
)
from visionsub.faces.geometry import MEAN_LANDMARKS, Face, to_xy, transform_points
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel
from visionsub.media.image_ops import Size, rescale_points, to_gray
from visionsub.media.photo import ImageSource

MIN_DOMINANT_WIDTH_RATIO = 1.5  # to the second largest face, so more than twice its area


@dataclass(frozen=True, eq=False)
class ExtractedFaces:
    """The faces of one image, with a crop and a descriptor for each.

    Attributes
    ----------
    faces : list of Face
        In full-size pixels, by descending score.
    crops : list of ndarray
        In the geometry of `alignment.CROP_GRID`.
    descriptors : ndarray of shape (n_faces, descriptor_size), float32
        Unit vectors.
    digest : bytes
        SHA-256 of the gray pixels, which is independent of the file's name and metadata.
    is_aligned : bool
        False for a pre-cropped face.
    """

    faces: list[Face]
    crops: list[ImageArray]
    descriptors: FloatArray
    digest: bytes
    is_aligned: bool = True


def extract_faces(
    source: ImageSource,
    *,
    cropped: bool = False,
    min_size: float | None = None,
    model: FaceModel = BUILTIN_MODEL,
) -> ExtractedFaces:
    """Detect, align and describe the faces of an image. See `encode_faces` for the parameters."""
    photo = read_working_photo(source, min_size, model)
    if cropped:
        faces, crops = [_make_full_image_face(photo.size)], [make_unaligned_crop(photo.pixels)]
    else:
        detections = detect_in_any_orientation(photo.pixels, min_size, model)
        faces = scale_to_full_size(detections, photo)
        crops = _align_faces(photo.pixels, detections, model)
    descriptors = model.compute_descriptors(crops, is_aligned=not cropped)
    return ExtractedFaces(faces, crops, descriptors, compute_digest(photo.pixels), not cropped)


def encode_faces(
    image: ImageSource,
    *,
    cropped: bool = False,
    min_size: float | None = None,
    model: FaceModel = BUILTIN_MODEL,
) -> FloatArray:
    """Compute a descriptor for each face in an image.

    Parameters
    ----------
    image : path, array, Photo, bytes or file object
        The image.
    cropped : bool
        Treat the whole image as one pre-cropped face, and skip detection.
    min_size : float, optional
        Width in pixels of the smallest face, as in `detect`.
    model : FaceModel
        The model that detects and describes the faces.

    Returns
    -------
    ndarray of shape (n_faces, model.descriptor_size), float32
        Unit vectors in the order of `detect`. Their dot product is the cosine similarity.
    """
    return extract_faces(image, cropped=cropped, min_size=min_size, model=model).descriptors


def face_crops(source: ImageSource, *, model: FaceModel = BUILTIN_MODEL) -> list[ImageArray]:
    """Return the aligned faces of an image, as input for `Eigenfaces`.

    Parameters
    ----------
    source : path, array, Photo, bytes or file object
        The image.
    model : FaceModel
        The model that detects the faces.

    Returns
    -------
    list of ndarray of shape (96, 80), uint8
        Grayscale crops, largest face first.
    """
    pixels = read_working_photo(source, None, model).pixels
    faces = sorted(detect_in_any_orientation(pixels, None, model), key=lambda face: -face.box[2])
    return [to_gray(get_inner_region(model.align_face(pixels, face))) for face in faces]


def find_dominant_face(faces: Sequence[Face]) -> int | None:
    """Return the index of the only face, or of one much larger than all others; else None."""
    if not faces:
        return None
    widths = [face.box[2] for face in faces]
    *other_widths, max_width = sorted(widths)
    is_dominant = max_width >= MIN_DOMINANT_WIDTH_RATIO * max(other_widths, default=0)
    return widths.index(max_width) if is_dominant else None


def select_face(extracted: ExtractedFaces, face_number: int) -> ExtractedFaces:
    """Keep only one face of an image. `face_number` counts from the left, starting at 1."""
    faces = extracted.faces
    if not 1 <= face_number <= len(faces):
        raise InputError(f"there is no face {face_number}; the image has {len(faces)} in total")
    index = sorted(range(len(faces)), key=lambda i: faces[i].box[0])[face_number - 1]
    span = slice(index, index + 1)
    crops, descriptors = extracted.crops[span], extracted.descriptors[span]
    return replace(extracted, faces=faces[span], crops=crops, descriptors=descriptors)


def compute_digest(image: ImageArray) -> bytes:
    """Return the SHA-256 of the gray pixels of `image`."""
    return hashlib.sha256(to_gray(image).tobytes()).digest()


def _align_faces(pixels: ImageArray, faces: Sequence[Face], model: FaceModel) -> list[ImageArray]:
    """Localize each face again, since the best-scoring detection may not have converged."""
    refined_faces = model.refine_faces(pixels, faces) if faces else []
    pairs = zip(refined_faces, faces, strict=True)
    return [model.align_face(pixels, refined or face) for refined, face in pairs]


def _make_full_image_face(size: Size) -> Face:
    """Return a face that fills the image, with the mean landmarks and no score."""
    inner_xy = to_xy(transform_points(MEAN_LANDMARKS, CROP_GRID.pose)) - INNER_MARGINS_PX[::-1]
    return Face((0, 0, *size), rescale_points(inner_xy, INNER_SHAPE[::-1], size), np.nan, size)
