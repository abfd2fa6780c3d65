"""Training images from ordinary photos: their faces, labeled by YuNet, and their backgrounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from augmentation import HeadImage, normalize_photo_face
from clutter import SIDE_PX, choose_item, simulate_camera
from numpy.random import Generator

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.geometry import to_complex

MIN_POSSIBLE_SCORE = 0.4  # of YuNet; any such box is removed from the background
MIN_CERTAIN_SCORE = 0.75  # of YuNet; a weaker face has unreliable landmarks
MIN_FACE_WIDTH_PX = 36


@dataclass(frozen=True, eq=False)
class LabeledPhoto:
    """A photo, its aligned faces, and a copy without faces."""

    gray: ImageArray
    heads: list[HeadImage]
    background: ImageArray


def label_photos(bgr_images: Sequence[ImageArray], yunet_path: Path) -> list[LabeledPhoto]:
    network = cv2.FaceDetectorYN.create(str(yunet_path), "", (1, 1), MIN_POSSIBLE_SCORE)
    photos = []
    for bgr in bgr_images:
        network.setInputSize(bgr.shape[1::-1])
        detections = network.detect(bgr)[1]
        rows = np.empty((0, 15)) if detections is None else np.asarray(detections, float)
        gray = np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), np.uint8)
        is_usable = (rows[:, -1] >= MIN_CERTAIN_SCORE) & (rows[:, 2] >= MIN_FACE_WIDTH_PX)
        landmarks = to_complex(rows[is_usable, 4:14].reshape(-1, 5, 2))
        heads = [normalize_photo_face(gray, points) for points in landmarks]
        photos.append(LabeledPhoto(gray, heads, _overwrite_boxes(gray, rows[:, :4])))
    return photos


def render_photo_clutter(photos: Sequence[LabeledPhoto], rng: Generator) -> ImageArray:
    """Render a mosaic of backgrounds, and of photos whose faces are not upright."""
    tiles_per_side = int(rng.integers(1, 3))
    tiles = [
        [
            _render_tile(choose_item(photos, rng), SIDE_PX // tiles_per_side, rng)
            for _ in range(tiles_per_side)
        ]
        for _ in range(tiles_per_side)
    ]
    return simulate_camera(np.block(tiles), rng.random() ** 3, rng)


def _render_tile(photo: LabeledPhoto, side_px: int, rng: Generator) -> FloatArray:
    if rng.random() < 0.3:
        source, angle_deg = photo.gray, 90.0 * int(rng.integers(1, 4))
    else:
        source, angle_deg = photo.background, rng.normal(0, 15 if rng.random() < 0.4 else 180)
    center = rng.uniform(0.3, 0.7, 2) * source.shape[::-1]
    scale = 2 ** rng.uniform(-0.8, 0.6)
    matrix = np.asarray(cv2.getRotationMatrix2D(tuple(center), angle_deg, scale), float)
    matrix[:, 2] += side_px / 2 - center
    tile = cv2.warpAffine(source, matrix, (side_px, side_px), borderMode=cv2.BORDER_WRAP)
    return tile[:, :: rng.choice([-1, 1])].astype(np.float32)


def _overwrite_boxes(gray: ImageArray, boxes: FloatArray) -> ImageArray:
    """Fill the ellipse around each box with the bottom of the photo, which is mostly clothing."""
    mask = np.zeros(gray.shape, np.float32)
    for x, y, width, height in boxes:
        cv2.ellipse(mask, ((x + width / 2, y + height / 2), (1.4 * width, 1.3 * height), 0), 1, -1)
    alpha = cv2.GaussianBlur(mask, (0, 0), 3)
    without_faces = gray + alpha * (gray.mean() - gray)
    filler = np.roll(without_faces, -2 * len(gray) // 5, axis=0)
    return np.asarray(gray + alpha * (filler - gray), np.uint8)
