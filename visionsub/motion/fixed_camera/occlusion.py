"""Dividing a blob among the objects that touch or hide each other in it.

Each object's last isolated appearance is a sparse template. From the nearest object to the
farthest, a template is placed where it best explains the pixels that no nearer one has claimed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.motion.blobs import Blob

TEMPLATE_POINTS = 80
STEPS = np.arange(-4, 5)  # around the predicted position
STEP_FRACTION = 0.06  # of the object's size
PREDICTION_WEIGHT = 0.0024  # the score lost per squared step
PENALTIES = PREDICTION_WEIGHT * (STEPS**2 + STEPS[:, None] ** 2)

# The score of a template point, by the state of its pixel and by the summed color difference.
EMPTY, OCCLUDER, CLAIMED, VISIBLE = range(4)  # an occluder is background that may hide the object
COLOR_SCALE_LEVELS = 40.0  # the difference at which a match is worth half
SCORES = np.array([[0], [0.4], [0.5], [0.35]], np.float32).repeat(3 * 256, axis=1)
SCORES[VISIBLE] += 0.65 / (1 + (np.arange(3 * 256) / COLOR_SCALE_LEVELS) ** 2)


@dataclass(frozen=True, eq=False)
class Template:
    """An object's blob, and the planes of the frame that showed it."""

    blob: Blob
    planes: ImageArray

    @cached_property
    def points(self) -> tuple[FloatArray, IntArray]:
        """(2, n) offsets from the center as fractions of the size, and their (3, n) colors."""
        rows, columns = np.nonzero(self.blob.mask)
        chosen = np.linspace(0, len(rows) - 1, min(TEMPLATE_POINTS, len(rows))).astype(int)
        rows, columns = rows[chosen], columns[chosen]
        height, width = self.blob.mask.shape
        offsets = np.array([(columns + 0.5) / width, (rows + 0.5) / height]) - 0.5
        return offsets, self.planes[:, rows + self.blob.top, columns + self.blob.left].astype(
            np.int16
        )


def place_templates(
    blob: Blob, planes: ImageArray, templates: Sequence[Template], predicted: FloatArray
) -> FloatArray:
    """Return the (n, 4) bounds of the objects in `blob`, searching around the `predicted` ones."""
    states = np.full(planes.shape[1:], EMPTY if len(templates) > 1 else OCCLUDER, np.uint8)
    blob.paint(states, VISIBLE)
    placed = predicted.copy()
    nearest_first = np.argsort(-predicted[:, 3]).tolist()
    for index in nearest_first:
        placed[index] += 2 * _find_best_shift(templates[index], predicted[index], planes, states)
        if index != nearest_first[-1]:
            _claim_pixels(states, templates[index].blob.stretch_to(np.rint(placed[index])))
    return placed


def _find_best_shift(
    template: Template, bounds: FloatArray, planes: ImageArray, states: ImageArray
) -> tuple[int, int]:
    height, width = states.shape
    center, size = (bounds[:2] + bounds[2:]) / 2, bounds[2:] - bounds[:2]
    offsets, colors = template.points
    shifts = STEPS * max(1, round(STEP_FRACTION * math.sqrt(size[0] * size[1])))
    x, y = (center[:, None] + size[:, None] * offsets).astype(int)[:, None] + shifts[:, None]
    x, y = np.minimum(np.maximum(x, 0), width - 1), np.minimum(np.maximum(y, 0), height - 1)
    pixels = y[:, None] * width + x  # (n_shifts, n_shifts, n_points)
    luma, cb, cr = np.abs(planes.reshape(3, -1).take(pixels, axis=1) - colors[:, None, None])
    scores = SCORES.take(states.take(pixels) * np.int16(SCORES.shape[1]) + luma + cb + cr)
    totals = scores.sum(axis=2) / len(colors[0]) - PENALTIES
    row, column = divmod(int(totals.argmax()), len(STEPS))
    return shifts[column], shifts[row]


def _claim_pixels(states: ImageArray, blob: Blob) -> None:
    """Mark the visible pixels of `blob`, which may extend outside the image, as claimed."""
    left, top = max(blob.left, 0), max(blob.top, 0)
    target = states[top : max(blob.bottom, top), left : max(blob.right, left)]
    mask = blob.mask[top - blob.top :, left - blob.left :][: target.shape[0], : target.shape[1]]
    target[mask.view(bool) & (target == VISIBLE)] = CLAIMED


def divide_blob(blob: Blob, bounds: FloatArray) -> list[Blob]:
    """Give each pixel to the box whose center is nearest, in units of that box's size."""
    if len(bounds) == 1:
        return [blob]
    centers, sizes = (bounds[:, :2] + bounds[:, 2:]) / 2, bounds[:, 2:] - bounds[:, :2]
    x = (np.arange(blob.left, blob.right) + 0.5 - centers[:, :1]) / sizes[:, :1]
    y = (np.arange(blob.top, blob.bottom) + 0.5 - centers[:, 1:]) / sizes[:, 1:]
    owners = np.argmin(np.square(y * y)[:, :, None] + np.square(x * x)[:, None], axis=0)
    masks = (blob.mask & (owners == index) for index in range(len(bounds)))
    return [Blob.from_mask(mask, blob.left, blob.top) for mask in masks]
