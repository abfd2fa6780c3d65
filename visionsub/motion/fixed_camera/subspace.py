"""The background of a fixed camera as an affine subspace of its frames.

The offset is the empty scene B. The luma basis spans exposure (1, B), lighting gradients (Bx, By),
camera shake (∂B/∂x, ∂B/∂y) and the principal directions of the observed changes, such as a lamp.
Images are "planes": uint8 arrays of shape (3, height, width) that hold Y, Cb and Cr.

References
----------
N. Oliver, B. Rosario and A. Pentland, "A Bayesian computer vision system for modeling human
interactions", PAMI 2000.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray, ImageArray, IntArray
from visionsub.engine.decomposition.robust_projection import IRLS_STEPS, RobustProjector
from visionsub.engine.least_squares import compute_irls_weights, solve_irls

SAMPLE_PIXELS = 800  # from which a frame's coordinates are estimated
MIN_NOISE_LEVELS = 1.5  # gray levels, of the robust projection
MAX_STALE_LEVELS = 0.8  # RMS change of the projection, below which the last image is reused
NEUTRAL_CHROMA = 128

# The tolerance of a residual is the norm of these terms.
NOISE_FACTOR = 3.0  # multiple of the temporal noise
LUMA_CONTRAST_FRACTION, CHROMA_CONTRAST_FRACTION = 0.08, 0.05  # of the background's luma range
EDGE_SHIFT_PX = 0.6  # times the gradient, for aliasing and ringing at edges
MIN_TOLERANCE_LEVELS = 2.0
CONTRAST_PERCENTILES = (2, 98)
TOLERANCE_SCALE = 4  # tolerances are bytes, in quarters of a gray level


@dataclass(frozen=True, eq=False)
class ExpectedBackground:
    """The background under the lighting of one frame."""

    planes: ImageArray
    luma_tolerance: ImageArray  # (height, width), times `TOLERANCE_SCALE`
    chroma_tolerance: ImageArray


class BackgroundSubspace:
    """Project frames onto the background subspace.

    Parameters
    ----------
    planes : ndarray of shape (3, height, width)
        The empty scene.
    noise : ndarray of shape (2, height, width)
        The temporal standard deviation of luma and of chroma, in gray levels.
    directions : ndarray of shape (n_directions, height, width), optional
        Observed changes of the luma, with entries of order one.
    """

    def __init__(
        self, planes: ImageArray, noise: FloatArray, directions: FloatArray | None = None
    ) -> None:
        self.planes, self.noise = planes, noise
        luma = planes[0].astype(np.float32)
        slopes = [cv2.Sobel(luma, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]
        x, y = (np.linspace(-1, 1, length, dtype=np.float32) for length in luma.shape[::-1])
        gain = luma / 128
        basis = [np.ones_like(luma), gain, gain * x, gain * y[:, None], *np.divide(slopes, 16)]
        basis += [] if directions is None else [*directions]
        self._projector = RobustProjector.from_basis(
            luma.ravel(), np.reshape(basis, (len(basis), -1)), get_sample_indices(luma.size)
        )
        self._edge_variance = np.square(EDGE_SHIFT_PX * cv2.magnitude(*slopes))
        self._contrast = measure_contrast(planes[0])
        self._tolerances: dict[int, list[ImageArray]] = {}
        self._coordinates: FloatArray = np.zeros(len(basis))
        self._rendered_coordinates: FloatArray = self._coordinates
        self._rendered: ExpectedBackground | None = None

    def project_frame(self, planes: ImageArray) -> ExpectedBackground:
        """Return the nearest background, starting from the coordinates of the previous frame."""
        luma, projector = planes[0].ravel(), self._projector
        self._coordinates = projector.fit_coordinates(luma, MIN_NOISE_LEVELS, self._coordinates, 1)
        change = projector.design @ (self._coordinates - self._rendered_coordinates)
        if self._rendered is None or change @ change > MAX_STALE_LEVELS**2 * len(change):
            self._coordinates = projector.fit_coordinates(luma, MIN_NOISE_LEVELS, self._coordinates)
            self._rendered = self._render_background(planes)
            self._rendered_coordinates = self._coordinates
        return self._rendered

    def _render_background(self, planes: ImageArray) -> ExpectedBackground:
        luma = self._projector.reconstruct_point(self._coordinates).reshape(planes.shape[1:])
        expected = np.empty_like(planes)
        expected[0] = cv2.add(luma, 0, dtype=cv2.CV_8U)
        luma_errors = np.abs(sample_pixels(planes[0]) - sample_pixels(expected[0]))
        weights = compute_irls_weights(luma_errors / MIN_NOISE_LEVELS, 1)
        fits = fit_gains_and_offsets(self.planes[1:], planes[1:], weights)
        for source, target, (gain, offset) in zip(self.planes[1:], expected[1:], fits, strict=True):
            cv2.addWeighted(source, gain, source, 0, offset, target)
        return ExpectedBackground(expected, *self._get_tolerances(measure_contrast(expected[0])))

    def _get_tolerances(self, contrast: float) -> list[ImageArray]:
        """Return the luma and chroma tolerances, cached by quarter octaves of gain."""
        step = round(4 * np.log2(contrast / self._contrast))
        if step not in self._tolerances:
            gain = 2 ** (step / 4)
            variances = np.square(NOISE_FACTOR * self.noise) + MIN_TOLERANCE_LEVELS**2
            variances[0] += gain**2 * self._edge_variance
            variances[0] += (LUMA_CONTRAST_FRACTION * gain * self._contrast) ** 2
            variances[1] += (CHROMA_CONTRAST_FRACTION * gain * self._contrast) ** 2
            self._tolerances[step] = [
                np.asarray(cv2.convertScaleAbs(tolerance, alpha=TOLERANCE_SCALE), np.uint8)
                for tolerance in np.sqrt(variances)
            ]
        return self._tolerances[step]


def fit_gains_and_offsets(
    sources: ImageArray, targets: ImageArray, weights: FloatArray
) -> FloatArray:
    """Robustly fit target = gain × source + offset for a batch of images, and return (n, 2).

    `weights` refer to the pixels of `sample_pixels`.
    """
    values = sample_pixels(sources)
    means = values.mean(axis=-1)
    design = np.stack([np.ones_like(values), (values - means[..., None]) / 16], axis=-1)
    differences = sample_pixels(targets) - values
    shifts, slopes = solve_irls(design, differences, weights, MIN_NOISE_LEVELS, IRLS_STEPS).real.T
    return np.column_stack([1 + slopes / 16, shifts - means * slopes / 16]).astype(float)


def sample_pixels(images: NDArray[Any]) -> FloatArray:
    """Return (..., n_sampled) values from images of shape (..., height, width)."""
    flat = images.reshape(*images.shape[:-2], -1)
    return flat[..., get_sample_indices(flat.shape[-1])].astype(np.float32)


def measure_contrast(luma: ImageArray) -> float:
    """Return the range of the gray levels, without the extremes."""
    values = np.sort(sample_pixels(luma))
    low, high = (int(values[len(values) * percent // 100]) for percent in CONTRAST_PERCENTILES)
    return max(high - low, high / 2, 1)  # a plain scene has the contrast that its brightness allows


@cache
def get_sample_indices(pixel_count: int) -> IntArray:
    """Return a fixed random sample of flat pixel indices."""
    return np.sort(np.random.default_rng(0).permutation(pixel_count)[:SAMPLE_PIXELS])
