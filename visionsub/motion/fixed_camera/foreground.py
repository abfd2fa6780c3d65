"""Thresholding the residual between a frame and its expected background."""

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.motion.blobs import Blob, find_blobs
from visionsub.motion.fixed_camera.illumination import (
    SQUARE_3,
    is_illumination,
    is_relighting_error,
    relight_background,
)
from visionsub.motion.fixed_camera.subspace import TOLERANCE_SCALE, ExpectedBackground

SCORE_UNIT = 24  # scores are bytes, and this is a residual that equals its tolerance
MAX_SHADOW_DARKENING = 0.2  # fraction of the background's luma
SHADOW_DISCOUNT = 0.6  # of a darkening up to that fraction
TEXTURE_WEIGHT = 0.5  # of the residual's local range, which shows an object of the same mean color
PEAK_FRACTION, PEAK_WINDOW_PX = 0.35, 7  # the outline lies at this fraction of the nearby maximum
MAX_SCORE = 2.0  # before smoothing, so that a strong residual does not spread
SMOOTHING_PX, SMOOTHING_SIGMA_PX = 5, 1.2
MIN_BLOB_FRACTION = 0.00015  # of the frame's area
MIN_SPECK_COUNT, MAX_SPECK_FRACTION, SPECK_AREA_RATIO = 20, 0.0008, 4
MAX_BLOBS = 100  # the largest; the cost of tracking is quadratic
STRONG_SCORE, MIN_STRONG_FRACTION = 2.5, 0.1  # hysteresis: this much of a blob has such a score
LARGE_STRONG_SCORE, LARGE_FRACTION = 1.8, 0.003  # noise and foliage seldom make a blob so large
PEAK_WINDOW = np.ones((PEAK_WINDOW_PX, PEAK_WINDOW_PX), np.uint8)


def detect_foreground(planes: ImageArray, background: ExpectedBackground) -> list[Blob]:
    """Return the regions that differ from `background` by more than a change of lighting."""
    blobs = threshold_residual(planes, background)
    if not any(is_illumination(blob, planes[0], background.planes[0]) for blob in blobs):
        return blobs
    background = relight_background(background, planes)
    blobs = threshold_residual(planes, background)
    lumas = planes[0], background.planes[0]
    return [b for b in blobs if not (is_relighting_error(b, *lumas) or is_illumination(b, *lumas))]


def threshold_residual(planes: ImageArray, background: ExpectedBackground) -> list[Blob]:
    """Return the connected regions in which the residual exceeds its tolerance."""
    scores = _score_residual(planes, background)
    peaks = cv2.dilate(scores, PEAK_WINDOW)
    thresholds = cv2.max(cv2.convertScaleAbs(peaks, alpha=PEAK_FRACTION), SCORE_UNIT)
    relative = cv2.min(cv2.divide(scores, thresholds, scale=SCORE_UNIT), MAX_SCORE * SCORE_UNIT)
    smoothed = cv2.GaussianBlur(relative, (SMOOTHING_PX, SMOOTHING_PX), SMOOTHING_SIGMA_PX)
    mask = cv2.morphologyEx((smoothed > SCORE_UNIT).view(np.uint8), cv2.MORPH_CLOSE, SQUARE_3)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, SQUARE_3)
    blobs = find_blobs(np.asarray(mask, np.uint8), MIN_BLOB_FRACTION * mask.size)
    blobs = [blob for blob in blobs if _has_strong_residual(blob, scores)]
    return _remove_specks(sorted(blobs, key=lambda blob: -blob.area), mask.size)


def _remove_specks(blobs: list[Blob], frame_area: int) -> list[Blob]:
    """Where small blobs abound, as in snow, keep only those that are much larger than they."""
    if len(blobs) < MIN_SPECK_COUNT:
        return blobs
    typical_area = blobs[len(blobs) // 2].area
    min_area = (
        SPECK_AREA_RATIO * typical_area if typical_area < MAX_SPECK_FRACTION * frame_area else 0
    )
    return [blob for blob in blobs[:MAX_BLOBS] if blob.area > min_area]


def _score_residual(planes: ImageArray, background: ExpectedBackground) -> ImageArray:
    """Return the residual over its tolerance, in `SCORE_UNIT`."""
    luma, expected = planes[0], background.planes[0]
    scale = SCORE_UNIT * TOLERANCE_SCALE
    max_shadow = cv2.convertScaleAbs(expected, alpha=MAX_SHADOW_DARKENING)
    shadow = cv2.min(cv2.subtract(expected, luma), max_shadow)
    residual = cv2.addWeighted(cv2.absdiff(luma, expected), 1, shadow, -SHADOW_DISCOUNT, 0)
    half_signed = cv2.addWeighted(luma, 0.5, expected, -0.5, 128)
    half_range = cv2.morphologyEx(half_signed, cv2.MORPH_GRADIENT, SQUARE_3)
    residual = cv2.addWeighted(residual, 1, half_range, TEXTURE_WEIGHT, 0)
    chroma = cv2.add(*(cv2.absdiff(planes[c], background.planes[c]) for c in (1, 2)))
    scores = cv2.max(
        cv2.divide(residual, background.luma_tolerance, scale=scale),
        cv2.divide(chroma, background.chroma_tolerance, scale=scale),
    )
    return np.asarray(scores, np.uint8)


def _has_strong_residual(blob: Blob, scores: ImageArray) -> bool:
    min_score = LARGE_STRONG_SCORE if blob.area > LARGE_FRACTION * scores.size else STRONG_SCORE
    strong_count = np.count_nonzero((scores[blob.roi] > min_score * SCORE_UNIT) & blob.mask)
    return bool(strong_count >= MIN_STRONG_FRACTION * blob.area)
