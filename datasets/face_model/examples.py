"""Batches of training images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from augmentation import (
    CANVAS,
    HeadImage,
    add_opaque_occluder,
    augment_portrait,
    deform_face,
    erase_facial_features,
    isolate_head,
)
from clutter import choose_item, to_uint8
from numpy.random import Generator

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.geometry import ComplexArray, ImagePyramid, PatchGrid, Poses, fit_poses

YAW_STD_RAD, MAX_YAW_RAD = 0.45, 1.0
TRUNCATED_FRACTION = 0.06  # of faces that the image border truncates
OCCLUDED_FRACTION, ISOLATED_FRACTION = 0.2, 0.08
SMALL_FRACTION, SMALL_WIDTH_RANGE_PX = 0.3, (20, 40)

type Augmentation = Callable[[HeadImage, ImageArray, Generator], HeadImage]


@dataclass(frozen=True, eq=False)
class TrainingFaces:
    """Images with one face each."""

    images: list[ImagePyramid]
    landmarks: ComplexArray  # (n, 5)

    def __add__(self, other: TrainingFaces) -> TrainingFaces:
        landmarks = np.vstack([self.landmarks, other.landmarks])
        return TrainingFaces(self.images + other.images, landmarks)

    @property
    def poses(self) -> Poses:
        return fit_poses(self.landmarks)

    @property
    def nose_offsets(self) -> FloatArray:
        """The horizontal offset of each nose from its box's center, in box widths."""
        centers, sides = self.poses.T
        return np.asarray(((self.landmarks[:, 2] - centers) / sides).real)

    def sample_patches(self, poses: Poses, grid: PatchGrid) -> ImageArray:
        pairs = zip(self.images, poses, strict=True)
        return np.concatenate([image.sample_patches(pose[None], grid) for image, pose in pairs])


def render_training_faces(
    heads: Sequence[HeadImage],
    augment: Augmentation,
    clutter: Sequence[ImageArray],
    views_per_head: int,
    rng: Generator,
) -> TrainingFaces:
    images, landmarks = [], []
    for head in views_per_head * list(heads):
        view = deform_face(head.flip_horizontally() if rng.random() < 0.5 else head, rng)
        if rng.random() < OCCLUDED_FRACTION:
            view = add_opaque_occluder(view, choose_item(clutter, rng), rng)
        view = augment(view, choose_item(clutter, rng), rng)
        gray = _downsample_randomly(_isolate_randomly(view.gray, rng), rng)
        images.append(ImagePyramid(_truncate_randomly(gray, rng)))
        landmarks.append(view.landmarks)
    return TrainingFaces(images, np.array(landmarks))


def augment_turned_portrait(view: HeadImage, background: ImageArray, rng: Generator) -> HeadImage:
    """Apply `augment_portrait` with a random yaw and severity."""
    yaw = np.clip(rng.normal(0, YAW_STD_RAD), -MAX_YAW_RAD, MAX_YAW_RAD)
    return augment_portrait(view, yaw, background, rng.random(), rng)


def render_faceless_heads(
    portraits: Sequence[HeadImage], clutter: Sequence[ImageArray], count: int, rng: Generator
) -> Iterator[ImagePyramid]:
    for index in rng.integers(len(portraits), size=count):
        texture_source, background = (clutter[item] for item in rng.integers(len(clutter), size=2))
        head = erase_facial_features(portraits[index], texture_source, rng)
        head = augment_portrait(head, rng.normal(0, YAW_STD_RAD), background, 0.3, rng)
        yield ImagePyramid(_isolate_randomly(head.gray, rng))


def perturb_poses(poses: Poses, stds: FloatArray, rng: Generator) -> Poses:
    """Add Gaussian errors of translation in box widths, of log scale, and of roll in radians."""
    shift, scale, roll = stds
    x, y, scale_noise, roll_noise = rng.standard_normal((4, len(poses)))
    centers, sides = poses.T
    shifted_centers = centers + shift * sides * (x + 1j * y)
    return np.column_stack(
        [shifted_centers, sides * np.exp(scale * scale_noise + 1j * roll * roll_noise)]
    )


def _truncate_randomly(gray: ImageArray, rng: Generator) -> ImageArray:
    """Sometimes replicate a border inside the box, as the detector sees a truncated face."""
    if rng.random() < TRUNCATED_FRACTION:
        rotated = np.rot90(gray, int(rng.integers(4)))
        edge = round(CANVAS.center.real - rng.uniform(0.3, 0.55) * CANVAS.box_px)
        rotated[:edge] = rotated[edge]
    return gray


def _isolate_randomly(gray: FloatArray, rng: Generator) -> ImageArray:
    return to_uint8(isolate_head(gray, rng) if rng.random() < ISOLATED_FRACTION else gray)


def _downsample_randomly(gray: ImageArray, rng: Generator) -> ImageArray:
    """Sometimes reduce the resolution to that of the smallest faces that are searched for."""
    if rng.random() >= SMALL_FRACTION:
        return gray
    scale = rng.uniform(*SMALL_WIDTH_RANGE_PX) / CANVAS.box_px
    small = cv2.resize(gray, 2 * (round(scale * len(gray)),), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, gray.shape), np.uint8)
