"""Exposure compensation, which brings dark images into the detector's training range."""

import math

import cv2
import numpy as np

from visionsub.arrays import ImageArray

HIGHLIGHT_QUANTILE = 0.99  # of the gray levels; it measures the exposure
MIN_HIGHLIGHT_LEVEL = 128  # that a normally exposed image reaches
MAX_GAIN = 8  # a higher gain amplifies only noise
DENOISING_SIGMA_PX_PER_STOP = 0.5
SAMPLES_PER_SIDE = 64


def compensate_exposure(gray: ImageArray) -> ImageArray:
    """Brighten and denoise an underexposed image; return any other unchanged.

    The tone curve rolls off, so that highlights do not clip.
    """
    stride = max(1, min(gray.shape) // SAMPLES_PER_SIDE)
    samples = np.sort(gray[::stride, ::stride], axis=None, kind="stable")
    highlight_level = max(1, int(samples[int(HIGHLIGHT_QUANTILE * len(samples))]))
    gain = min(MAX_GAIN, MIN_HIGHLIGHT_LEVEL / highlight_level)
    if gain <= 1:
        return gray
    levels = np.arange(256)
    tone_curve = np.rint(gain * levels / (1 + (gain - 1) * levels / 255)).astype(np.uint8)
    amplified = cv2.LUT(gray, tone_curve)
    denoised = cv2.GaussianBlur(amplified, (0, 0), DENOISING_SIGMA_PX_PER_STOP * math.log2(gain))
    # Only shadows are denoised, so a small face in a spotlight stays sharp.
    return np.where(denoised < MIN_HIGHLIGHT_LEVEL, denoised, amplified)
