"""A rendered video with known motions: vehicles and a balloon in a landscape with depth.

Every element is a planar billboard, imaged by a pinhole camera. Lengths are in meters:
x points right, y down from the ground, and z away from the camera.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets import sprites
from visionsub.media.image_ops import Size
from visionsub.media.video_decoder import DEFAULT_FPS
from visionsub.media.video_writer import VideoWriter

type CameraMotion = Literal["still", "pan", "zoom", "slide", "drive"]
type Vector = tuple[float, float, float]

CAMERA_HEIGHT_M = 3.6
HORIZON_FRACTION = 0.56  # of the image's height
GROUND_NEAR_M, GROUND_FAR_M, ROAD_NEAR_M, ROAD_FAR_M = 8.0, 43.0, 15.0, 22.0
# Per second: meters to the right, up and forward, radians of yaw, and the log of the zoom.
CAMERA_RATES = {
    "still": (0, 0, 0, 0, 0),
    "pan": (0, 0, 0, 0.06, 0),
    "zoom": (0, 0, 0, 0, 0.08),
    "slide": (0.7, 0.25, 0, 0, 0),
    "drive": (0, 0, 1.0, 0, 0),
}
TREE_POSITIONS_XZ = (
    (-15, 34),
    (-10.5, 30),
    (-5, 40),
    (2, 38),
    (11, 31),
    (15, 36),
    (20, 41),
    (-21, 41),
)


@dataclass(frozen=True, eq=False)
class _Billboard:
    image: ImageArray  # RGBA
    axes: FloatArray  # (3, 3): the steps to the next column and row, and the top left corner
    velocity: Vector = (0, 0, 0)
    label: int = 0


@dataclass(frozen=True)
class RoadScene:
    """An iterable of each frame's RGB image and true labels (0 for the background).

    The objects are, in order, a bus, a balloon and an oncoming van. The `occluder` is a tree that
    the bus passes behind. The scene is laid out for up to about 100 frames.
    """

    camera: CameraMotion = "slide"
    objects: int = 2
    frames: int = 50
    size: Size = (640, 480)
    occluder: bool = False

    def __iter__(self) -> Iterator[tuple[ImageArray, ImageArray]]:
        billboards = [
            billboard
            for billboard in _build_billboards(self.occluder)
            if billboard.label <= self.objects
        ]
        for index in range(self.frames):
            image = np.zeros((*self.size[::-1], 3), np.uint8)
            labels = np.zeros(self.size[::-1], np.uint8)
            for billboard in billboards:
                homography = self._compute_homography(billboard, index / DEFAULT_FPS)
                _render_billboard(billboard, homography, image, labels)
            yield image, labels

    def write(self, path: Path) -> ImageArray:
        """Write the video, and return the true (n_frames, height, width) labels."""
        truth = []
        with VideoWriter(path) as writer:
            for image, labels in self:
                writer.write(image)
                truth.append(labels)
        return np.array(truth)

    def _compute_homography(self, billboard: _Billboard, time: float) -> FloatArray:
        right, up, forward, yaw, zoom = np.multiply(CAMERA_RATES[self.camera], time)
        width, height = self.size
        focal = width * np.exp(zoom)
        intrinsics = np.array(
            [[focal, 0, width / 2], [0, focal, HORIZON_FRACTION * height], [0, 0, 1]]
        )
        axes = billboard.axes.copy()
        axes[2] += np.multiply(billboard.velocity, time) - (right, -CAMERA_HEIGHT_M - up, forward)
        return np.asarray(intrinsics @ cv2.Rodrigues(np.array([0, -yaw, 0]))[0] @ axes.T)


@cache
def _build_billboards(occluder: bool) -> list[_Billboard]:
    """Return the billboards from far to near, for the painter's algorithm."""
    rng = np.random.default_rng(3)
    depth = GROUND_FAR_M - GROUND_NEAR_M
    road = (GROUND_FAR_M - ROAD_FAR_M) / depth, (GROUND_FAR_M - ROAD_NEAR_M) / depth
    meadow = sprites.render_meadow(rng, road)
    step = depth / len(meadow)
    ground_axes = np.array([(step / 2, 0, 0), (0, 0, -step), (-27, 0, GROUND_FAR_M)])
    upright = [
        _create_upright(sprites.render_tree(rng), (x, 0, z), 5.5) for x, z in TREE_POSITIONS_XZ
    ]
    upright += [
        _create_upright(
            sprites.render_bus(rng, (196, 62, 58), 6), (-5.2, 0, 17), 2.7, (2.8, 0, 0), 1
        ),
        _create_upright(sprites.render_balloon(rng), (9, -4.6, 28), 7.5, (-1.2, -0.6, 0), 2),
        _create_upright(
            sprites.render_bus(rng, (44, 110, 150), 3), (8.6, 0, 20.5), 2.5, (-1.6, 0, 0), 3
        ),
    ]
    if occluder:
        upright.append(_create_upright(sprites.render_tree(rng), (0.5, 0, 13), 3.6))
    sky = _create_upright(sprites.render_sky(rng), (14, 6, 100), 60)
    return [
        sky,
        _Billboard(meadow, ground_axes),
        *sorted(upright, key=lambda billboard: -billboard.axes[2, 2]),
    ]


def _create_upright(
    image: ImageArray,
    base_center: Vector,
    height: float,
    velocity: Vector = (0, 0, 0),
    label: int = 0,
) -> _Billboard:
    step = height / len(image)
    corner = np.subtract(base_center, (step * image.shape[1] / 2, height, 0))
    blurred = np.asarray(cv2.GaussianBlur(image, (0, 0), 0.7), np.uint8)  # against aliasing
    return _Billboard(blurred, np.array([(step, 0, 0), (0, step, 0), corner]), velocity, label)


def _render_billboard(
    billboard: _Billboard, homography: FloatArray, image: ImageArray, labels: ImageArray
) -> None:
    height, width = billboard.image.shape[:2]
    corners = (
        np.array([(0, 0, 1), (width, 0, 1), (0, height, 1), (width, height, 1)]) @ homography.T
    )
    corners = corners[:, :2] / np.maximum(corners[:, 2:], 1e-3)
    bounds = np.clip([corners.min(axis=0), corners.max(axis=0) + 1], 0, labels.shape[::-1])
    (left, top), (right, bottom) = bounds.astype(int)
    if left < right and top < bottom:
        shifted = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ homography
        warped = cv2.warpPerspective(billboard.image, shifted, (right - left, bottom - top))
        alpha, roi = warped[..., 3].astype(np.float32) / 255, np.s_[top:bottom, left:right]
        rgb = cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB)
        image[roi] = cv2.blendLinear(rgb, image[roi], alpha, 1 - alpha)
        labels[roi][alpha > 0.5] = billboard.label
