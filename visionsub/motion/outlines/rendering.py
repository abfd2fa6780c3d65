"""Scaling the objects of a frame from the mask size to full-size boxes and labels."""

import math
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray
from visionsub.media.image_ops import Size
from visionsub.motion.blobs import Blob
from visionsub.motion.evidence import Instance
from visionsub.motion.frames import SegmentedFrame

MIN_SMOOTHED_SCALE = 1.2  # below it, the steps of an outline are too small to see
SMOOTHING_SIGMA_PX = 0.6  # at the mask size


def render_instances(
    frame: SegmentedFrame,
    instances: Mapping[int, Instance],
    mask_size: Size,
    size: Size,
    *,
    masks: bool,
) -> SegmentedFrame:
    """Return `frame` with a box for each label and, if `masks` is set, the label of each pixel."""
    scale = size[0] / mask_size[0], size[1] / mask_size[1]
    boxes = {label: _scale_bounds(instance.bounds, scale) for label, instance in instances.items()}
    label_image = None
    if masks:
        label_image = np.zeros(size[::-1], np.uint16)
        for label, instance in instances.items():
            _paint_blob(label_image, instance.blob, _wrap_to_uint16(label), scale)
    return replace(frame, mask=label_image, mask_boxes=boxes)


def _scale_bounds(bounds: FloatArray, scale: tuple[float, float]) -> tuple[int, int, int, int]:
    left, top, right, bottom = (
        math.floor(edge * factor + 0.5)
        for edge, factor in zip(bounds.tolist(), 2 * scale, strict=True)
    )
    return left, top, right - left, bottom - top


def _paint_blob(
    label_image: NDArray[np.uint16], blob: Blob, label: int, scale: tuple[float, float]
) -> None:
    left, top, width, height = _scale_bounds(blob.bounds, scale)
    coverage = blob.mask * np.uint8(255)
    if scale[0] > MIN_SMOOTHED_SCALE:
        coverage = np.asarray(cv2.GaussianBlur(coverage, (3, 3), SMOOTHING_SIGMA_PX), np.uint8)
    is_inside = cv2.resize(coverage, (width, height)) > 127
    label_image[top : top + height, left : left + width][is_inside] = label


def _wrap_to_uint16(label: int) -> int:
    """After 65,535 objects, the labels in a mask restart at 1."""
    return (label - 1) % np.iinfo(np.uint16).max + 1
