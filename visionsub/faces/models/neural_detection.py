"""Multi-scale search and local refinement with a YuNet detector."""

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.faces.geometry import Face, suppress_non_maxima, to_complex, to_xy
from visionsub.faces.models.networks import NetworkFile, run_detector
from visionsub.media.image_ops import get_image_size, rescale_points, shrink_image

MIN_DETECTION_SCORE = 0.7
SEARCH_WIDTH_PX = 24  # to which the smallest requested face is reduced
MIN_RELATIVE_WIDTH = 0.6  # of `min_size`; the landmarks of a turned face span a narrower box
MAX_FACE_WIDTH_PX = 300  # YuNet misses larger faces, so a reduced image is searched too
REDUCTION_FACTOR = 5
NMS_RADIUS_WIDTHS = 0.5
PATCH_SIDE_PX, PATCH_SIDE_WIDTHS = 96, 2.4  # of the region in which a known face is localized
MAX_SHIFT_WIDTHS = 0.5  # a face farther from the expected position is another one


def detect_faces(network: NetworkFile, image: ImageArray, min_size: float) -> list[Face]:
    """Return the faces at least about `min_size` pixels wide, by descending score."""
    side = max(image.shape[:2]) * min(1, SEARCH_WIDTH_PX / min_size)
    faces = _detect_at_scale(network, image, side)
    while side * min(image.shape[:2]) / max(image.shape[:2]) > MAX_FACE_WIDTH_PX:
        faces += _detect_at_scale(network, image, side := side / REDUCTION_FACTOR)
    faces = [
        face
        for face in sorted(faces, key=lambda face: -face.score)
        if face.score >= MIN_DETECTION_SCORE and face.box[2] >= MIN_RELATIVE_WIDTH * min_size
    ]
    poses = np.reshape([face.pose for face in faces], (-1, 2))
    return [faces[index] for index in suppress_non_maxima(poses, NMS_RADIUS_WIDTHS)]


def refine_face(network: NetworkFile, image: ImageArray, face: Face) -> Face | None:
    """Localize a face near its given position, at any score; None if there is none."""
    center, width = face.pose[0], face.box[2]
    side = max(2, round(PATCH_SIDE_WIDTHS * width))
    patch = np.asarray(cv2.getRectSubPix(image, (side, side), (center.real, center.imag)), np.uint8)
    origin, size = center - (side - 1) / 2 * (1 + 1j), get_image_size(image)
    candidates = [
        Face.from_landmarks(origin + to_complex(found.landmarks), found.score, size)
        for found in _detect_at_scale(network, patch, PATCH_SIDE_PX)
    ]
    nearby = (item for item in candidates if abs(item.pose[0] - center) <= MAX_SHIFT_WIDTHS * width)
    return max(nearby, key=lambda item: item.score, default=None)


def _detect_at_scale(network: NetworkFile, image: ImageArray, max_side: float) -> list[Face]:
    reduced, size = shrink_image(image, max(1, round(max_side))), get_image_size(image)
    landmarks, scores = run_detector(network, reduced)
    landmarks = to_complex(rescale_points(to_xy(landmarks), get_image_size(reduced), size))
    return [Face.from_landmarks(*pair, size) for pair in zip(landmarks, scores, strict=True)]
