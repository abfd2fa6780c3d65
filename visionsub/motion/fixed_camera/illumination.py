"""Telling objects from local changes of light, and from ghosts in the background model.

Light multiplies the background by a gain, so it keeps the texture, and it mostly has a soft edge.
An object replaces the texture and has a sharp outline. A ghost is the region that an object of the
background model has left: its outline is in the model, not in the frame.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.motion.blobs import Blob
from visionsub.motion.fixed_camera.subspace import (
    LUMA_CONTRAST_FRACTION,
    MIN_TOLERANCE_LEVELS,
    NEUTRAL_CHROMA,
    TOLERANCE_SCALE,
    ExpectedBackground,
    measure_contrast,
)

MIN_LIT_FRACTION = 0.008  # of the frame's area; a smaller blob is too thin to show a soft edge
MIN_LIT_CORRELATION = 0.55  # of the gradients of frame and background, inside a blob of light
MAX_GRADIENT_RATIO = 1.5  # to the mean
MAX_SOFT_EDGE_RATIO = 0.3  # of the gain's step across the outline, to its mean inside
BLACK_OFFSET_LEVELS = 8  # added before dividing, because the gain of black pixels is noise
GAIN_UNIT = 64  # gains are bytes
GHOST_BLUR_PX = 5  # so that the soft edge of a median counts as much as a sharp one
GAIN_CELL_PX = 4
SMOOTHING_CELLS, FAR_WEIGHT = (3, 21), 0.02  # the wide window fills in the gain behind objects
EPSILON = 1e-4  # the weight of the unchanged background, for where neither window has data
STRUCTURE_WINDOW_PX = 7
MIN_STRUCTURE_TOLERANCES = 0.3  # the high-pass filter leaves about this much of a step
CLOSING_WINDOW = np.ones((15, 15), np.uint8)  # bridges the gaps in an object's outline
EDGE_WINDOW = np.ones((5, 5), np.uint8)
SQUARE_3 = np.ones((3, 3), np.uint8)


def is_illumination(blob: Blob, luma: ImageArray, background: ImageArray) -> bool:
    """Return whether a large blob keeps the background's texture or has no sharp outline."""
    if blob.area < MIN_LIT_FRACTION * luma.size:
        return False
    roi, mask = _pad_blob(blob, luma)
    luma, background = luma[roi], background[roi]
    interior = np.asarray(cv2.erode(mask, EDGE_WINDOW), np.uint8)
    if _correlate_gradients(luma, background, interior) > MIN_LIT_CORRELATION:
        return True
    # An edge that both images have, such as that of a lit wall, says nothing about the blob.
    common_edges = cv2.min(
        *(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, EDGE_WINDOW) for image in (luma, background))
    )
    outline = _find_outline(mask) & (
        common_edges < cv2.mean(cv2.absdiff(luma, background), mask)[0]
    )
    gain = np.asarray(cv2.blur(_compute_gain(luma, background), (3, 3)), np.uint8)
    amplitude = cv2.mean(cv2.absdiff(gain, np.full_like(gain, GAIN_UNIT)), mask)[0]
    return (
        bool(outline.any())
        and _measure_outline_contrast(gain, outline) < MAX_SOFT_EDGE_RATIO * amplitude
    )


def is_relighting_error(blob: Blob, luma: ImageArray, background: ImageArray) -> bool:
    """Return whether a blob of any size has only the edges of the relit `background`."""
    roi, mask = _pad_blob(blob, luma)
    return _correlate_gradients(luma[roi], background[roi], mask) > MIN_LIT_CORRELATION


def score_ghost(blob: Blob, planes: ImageArray, background: ImageArray) -> float:
    """Return the log ratio of the outline's contrast in `background` to that in `planes`."""
    roi, mask = _pad_blob(blob, planes[0])
    outline = _find_outline(mask)
    frame_contrast, background_contrast = (
        sum(
            _measure_outline_contrast(cv2.blur(plane[roi], (GHOST_BLUR_PX, GHOST_BLUR_PX)), outline)
            for plane in image
        )
        for image in (planes, background)
    )
    return math.log((background_contrast + 1) / (frame_contrast + 1))


def relight_background(background: ExpectedBackground, planes: ImageArray) -> ExpectedBackground:
    """Apply the frame's smooth gain and tint to the background, interpolated across objects."""
    size = planes.shape[:0:-1]
    is_structure = _find_new_structure(planes[0], background)
    cell_size = [max(1, length // GAIN_CELL_PX) for length in size]
    weights = (
        cv2.resize(is_structure * np.uint8(255), cell_size, interpolation=cv2.INTER_AREA) == 0
    ).astype(np.float32)

    def smooth_cells(cells: FloatArray) -> FloatArray:
        near, far = (cv2.blur(cells * weights, (side, side)) for side in SMOOTHING_CELLS)
        return np.asarray(near + FAR_WEIGHT * far)

    frame, model = (
        [
            smooth_cells(cv2.resize(plane, cell_size, interpolation=cv2.INTER_AREA))
            for plane in image
        ]
        for image in (planes, background.planes)
    )
    total = smooth_cells(weights) + EPSILON
    gain = (frame[0] + BLACK_OFFSET_LEVELS * total) / (model[0] + BLACK_OFFSET_LEVELS * total)
    full_gain, relit = cv2.resize(gain, size), np.empty_like(planes)
    for channel, neutral in enumerate((0, NEUTRAL_CHROMA, NEUTRAL_CHROMA)):
        offset = (frame[channel] - gain * model[channel] + (1 - gain) * neutral * EPSILON) / total
        scaled = full_gain * background.planes[channel]
        relit[channel] = cv2.add(scaled, cv2.resize(offset, size), dtype=cv2.CV_8U)
    return replace(background, planes=relit)


def transfer_lighting(source: ImageArray, target: ImageArray) -> ImageArray:
    """Return the planes `target` under the lighting of the planes `source`."""
    level = LUMA_CONTRAST_FRACTION * measure_contrast(source[0]) + MIN_TOLERANCE_LEVELS
    tolerance = np.full(source.shape[1:], round(TOLERANCE_SCALE * level), np.uint8)
    return relight_background(ExpectedBackground(target, tolerance, tolerance), source).planes


def _find_new_structure(luma: ImageArray, background: ExpectedBackground) -> ImageArray:
    """Return the regions enclosed by edges that neither a smooth gain nor an offset explains."""
    window = (STRUCTURE_WINDOW_PX, STRUCTURE_WINDOW_PX)
    frame, model = luma.astype(np.float32), background.planes[0].astype(np.float32)
    frame_mean, model_mean = cv2.blur(frame, window), cv2.blur(model, window)
    frame -= frame_mean
    model -= model_mean
    gain = (frame_mean + 1) / (model_mean + 1)
    error = cv2.min(cv2.absdiff(frame, model), cv2.absdiff(frame, gain * model))
    is_edge = (
        cv2.blur(error, (3, 3)) * (TOLERANCE_SCALE / MIN_STRUCTURE_TOLERANCES)
        > background.luma_tolerance
    )
    closed = cv2.morphologyEx(is_edge.view(np.uint8), cv2.MORPH_CLOSE, CLOSING_WINDOW)
    contours = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return np.asarray(
        cv2.dilate(cv2.drawContours(closed, contours, -1, 1, cv2.FILLED), EDGE_WINDOW), np.uint8
    )


def _pad_blob(blob: Blob, image: ImageArray) -> tuple[tuple[slice, slice], ImageArray]:
    """Return the blob's bounding box with a margin inside `image`, and its mask over that box."""
    margin, (height, width) = len(EDGE_WINDOW), image.shape
    top, bottom = min(margin, blob.top), min(margin, height - blob.bottom)
    left, right = min(margin, blob.left), min(margin, width - blob.right)
    roi = slice(blob.top - top, blob.bottom + bottom), slice(blob.left - left, blob.right + right)
    mask = cv2.copyMakeBorder(blob.mask, top, bottom, left, right, cv2.BORDER_CONSTANT)
    return roi, np.asarray(mask, np.uint8)


def _compute_gain(luma: ImageArray, background: ImageArray) -> ImageArray:
    luma_sum, background_sum = (cv2.add(image, BLACK_OFFSET_LEVELS) for image in (luma, background))
    return np.asarray(cv2.divide(luma_sum, background_sum, scale=GAIN_UNIT), np.uint8)


def _find_outline(mask: ImageArray) -> ImageArray:
    """Return the boundary pixels of a mask, without those on the border of the image."""
    return np.asarray(cv2.subtract(mask, cv2.erode(mask, SQUARE_3)), np.uint8)


def _measure_outline_contrast(image: ImageArray, outline: ImageArray) -> float:
    return float(cv2.mean(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, EDGE_WINDOW), outline)[0])


def _correlate_gradients(first: ImageArray, second: ImageArray, mask: ImageArray) -> float:
    def compute_gradients(image: ImageArray) -> FloatArray:
        """Clip them, or the edges of an object inside the light would outweigh its texture."""
        gradients = np.multiply(cv2.spatialGradient(image), mask, dtype=np.float32).ravel()
        limit = MAX_GRADIENT_RATIO * np.abs(gradients).sum() / (2 * cv2.countNonZero(mask) + 1)
        return gradients.clip(-limit, limit)

    a, b = compute_gradients(first), compute_gradients(second)
    return float(a @ b / (np.sqrt(a @ a) * np.sqrt(b @ b) + 1))
