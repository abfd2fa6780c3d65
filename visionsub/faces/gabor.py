"""Pooled Gabor magnitudes of a face crop, after local contrast normalization."""

from functools import cache

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.alignment import CROP_SHAPE, INNER_SHAPE
from visionsub.faces.geometry import ComplexArray
from visionsub.faces.orientations import SQRT_LUT

WAVELENGTHS_PX = (4, 6.4, 10.2, 16.4)  # from the line of an eyelid to the width of a nose
ORIENTATION_COUNT = 8
FILTER_COUNT = len(WAVELENGTHS_PX) * ORIENTATION_COUNT
ENVELOPE_SIGMA_WAVELENGTHS = 0.55
NORMALIZATION_SIGMA_PX = 3.5  # of the local mean and contrast
NORMALIZATION_EPSILON = 0.05  # in √(gray level); lower contrast is noise, and is not amplified
STRIDE_PX = 4  # the magnitudes vary slowly, so they are subsampled
CELL_PX = 8
MAGNITUDE_EXPONENT = 0.3  # keeps strong edges from dominating


def compute_half_features(crop: ImageArray) -> FloatArray:
    """Return the features of the left half of `crop`, and those of its mirrored right half.

    Parameters
    ----------
    crop : ndarray of shape (128, 128), uint8
        A grayscale face crop.

    Returns
    -------
    ndarray of shape (2, 1920), float32
    """
    magnitudes = _compute_magnitudes(_normalize_contrast(crop))
    row_count, column_count = (side // CELL_PX for side in INNER_SHAPE)
    stacked = magnitudes.reshape(-1, magnitudes.shape[-1])
    pooled_size = (column_count, row_count * len(magnitudes))
    pooled = cv2.resize(stacked, pooled_size, interpolation=cv2.INTER_AREA)
    cells = np.power(pooled, MAGNITUDE_EXPONENT)
    cells = cells.reshape(-1, ORIENTATION_COUNT, row_count, column_count)
    mirrored = cells[:, -np.arange(ORIENTATION_COUNT), :, ::-1]
    halves = np.stack([cells, mirrored])[..., : column_count // 2]
    return np.asarray(halves.reshape(2, -1), np.float32)


def compute_gabor_features(crop: ImageArray) -> FloatArray:
    """Return the sum of both halves' features, of shape (1920,)."""
    return np.asarray(compute_half_features(crop).sum(axis=0))


def _compute_magnitudes(image: FloatArray) -> FloatArray:
    """Return the magnitudes of the Gabor responses, of shape (filters, rows, columns)."""
    vertical, horizontal = _build_filter_bank()
    filtered = (image @ horizontal.view(np.float32)).view(np.complex64)  # real times complex
    per_filter = filtered.reshape(len(image), FILTER_COUNT, -1).swapaxes(0, 1)
    return np.asarray(np.abs(vertical @ per_filter))


def _normalize_contrast(crop: ImageArray) -> FloatArray:
    compressed = cv2.LUT(crop, SQRT_LUT)
    high_pass = compressed - cv2.GaussianBlur(compressed, (0, 0), NORMALIZATION_SIGMA_PX)
    contrast = np.sqrt(cv2.GaussianBlur(high_pass * high_pass, (0, 0), NORMALIZATION_SIGMA_PX))
    return np.asarray(high_pass / (contrast + NORMALIZATION_EPSILON), np.float32)


@cache
def _build_filter_bank() -> tuple[ComplexArray, ComplexArray]:
    """Return the vertical and horizontal factors: an isotropic Gabor filter is separable."""
    vertical, horizontal = [], []
    for wavelength in WAVELENGTHS_PX:
        sigma = ENVELOPE_SIGMA_WAVELENGTHS * wavelength
        for angle in np.arange(ORIENTATION_COUNT) * np.pi / ORIENTATION_COUNT:
            vertical.append(_build_axis_filter(0, np.sin(angle) / wavelength, sigma))
            horizontal.append(_build_axis_filter(1, np.cos(angle) / wavelength, sigma))
    return np.stack(vertical), np.ascontiguousarray(np.vstack(horizontal).T)


def _build_axis_filter(axis: int, frequency: float, sigma: float) -> ComplexArray:
    """Return the (samples, pixels) matrix of a strided 1-D Gabor filter along `axis`."""
    crop_px, inner_px = CROP_SHAPE[axis], INNER_SHAPE[axis]
    positions = np.arange(0, inner_px, STRIDE_PX) + (crop_px - inner_px + STRIDE_PX - 1) / 2
    offsets = np.arange(crop_px) - positions[:, None]
    envelope = np.exp(-0.5 * (offsets / sigma) ** 2) * (np.abs(offsets) < 4 * sigma) / sigma
    return np.asarray(envelope * np.exp(2j * np.pi * frequency * offsets), np.complex64)
