"""Synthetic scenes with faces at known positions, from scikit-image's sample of LFW."""

from functools import cache

import cv2
import numpy as np
from skimage import data

from visionsub.arrays import FloatArray, ImageArray

PORTRAIT_INDICES = (15, 24, 18, 3, 33, 8)  # the most frontal of scikit-image's sample of LFW
BACKGROUND_LEVEL, NOISE_STD = 120, 1.5


def render_face_scene(
    *people: tuple[int, int, int, int], size: tuple[int, int] = (480, 360), seed: int = 0
) -> ImageArray:
    """Render a gray image. Each of `people` is (person index 0 to 5, center x, center y, width)."""
    scene = np.full(size[::-1], BACKGROUND_LEVEL, np.float32)
    for person_index, x, y, width in people:
        face = _load_portraits()[PORTRAIT_INDICES[person_index]]
        scale, center = width / len(face), (len(face) - 1) / 2
        matrix = np.array([[scale, 0, x - scale * center], [0, scale, y - scale * center]])
        warped = cv2.warpAffine(face, matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
        alpha = cv2.warpAffine(np.ones_like(face), matrix, size)
        scene += cv2.GaussianBlur(alpha, (0, 0), scale / 2) * (warped - scene)
    scene += np.random.default_rng(seed).normal(0, NOISE_STD, scene.shape)
    return scene.clip(0, 255).astype(np.uint8)


@cache
def _load_portraits() -> FloatArray:
    return np.asarray(255 * data.lfw_subset(), np.float32)
