"""All images that the detector is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

from augmentation import CANVAS, HeadImage, augment_photo_face
from clutter import render_random_clutter
from examples import (
    TrainingFaces,
    augment_turned_portrait,
    render_faceless_heads,
    render_training_faces,
)
from graphics import render_random_graphic
from numpy.random import Generator
from photos import LabeledPhoto, render_photo_clutter

from visionsub.arrays import ImageArray
from visionsub.faces.geometry import ImagePyramid

VIEWS_PER_PORTRAIT, VIEWS_PER_PHOTO_FACE = 12, 28
TEXTURE_COUNT, PHOTO_CLUTTER_COUNT, GRAPHIC_COUNT = 1300, 1000, 700
FACELESS_HEAD_COUNT = 1200
MIN_PROFILE_OFFSET_WIDTHS = 0.12  # of the nose from the center of the box


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rendered positives and negatives."""

    portrait_faces: TrainingFaces
    photo_faces: TrainingFaces
    clutter: list[ImageArray]  # in random order
    faceless_heads: list[ImagePyramid]  # each centered on its canvas


def render_training_set(
    portraits: Sequence[HeadImage], photos: Sequence[LabeledPhoto], rng: Generator
) -> TrainingSet:
    clutter = [render_random_clutter(rng) for _ in range(TEXTURE_COUNT)]
    clutter += [render_photo_clutter(photos, rng) for _ in range(PHOTO_CLUTTER_COUNT)]
    clutter += [render_random_graphic(rng) for _ in range(GRAPHIC_COUNT)]
    clutter = [clutter[index] for index in rng.permutation(len(clutter))]
    heads = [head for photo in photos for head in photo.heads]
    heads += [head for head in heads if _is_near_profile(head)]  # rare, so they count twice
    return TrainingSet(
        render_training_faces(portraits, augment_turned_portrait, clutter, VIEWS_PER_PORTRAIT, rng),
        render_training_faces(heads, augment_photo_face, clutter, VIEWS_PER_PHOTO_FACE, rng),
        clutter,
        list(render_faceless_heads(portraits, clutter, FACELESS_HEAD_COUNT, rng)),
    )


def _is_near_profile(head: HeadImage) -> bool:
    nose_offset = (head.landmarks[2] - CANVAS.center).real / CANVAS.box_px
    return bool(abs(nose_offset) > MIN_PROFILE_OFFSET_WIDTHS)
