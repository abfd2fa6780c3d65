"""Estimating the background subspace from sample frames, none of which need be empty.

The first estimate is a median over the samples in which each patch is at rest. Each later one
segments the new samples with the current model, and takes the median of what they leave uncovered.
An object that stops is therefore never learned, until it has covered a pixel for `MAX_COVERED_S`.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from visionsub.arrays import BoolArray, FloatArray, ImageArray
from visionsub.engine.decomposition.robust_projection import compute_masked_median
from visionsub.engine.subspace import Subspace
from visionsub.motion.fixed_camera.foreground import detect_foreground
from visionsub.motion.fixed_camera.illumination import score_ghost, transfer_lighting
from visionsub.motion.fixed_camera.subspace import (
    BackgroundSubspace,
    fit_gains_and_offsets,
    sample_pixels,
)

POOL_SIZE = 24  # the most recent samples, from which the model is fitted
MAX_COVERED_S = 120.0  # after which a stationary object, such as a parked car, is background
COVER_MARGIN = np.ones((5, 5), np.uint8)  # around an object, for its blur and contact shadow
STATISTICS_STRIDE_PX = 4  # of the pixels from which noise and principal directions are estimated
MAX_DIFFERENCE_RATIO = 3.0  # to a pixel's median difference; a larger one is a change of light
SMALL_BLOB_CELLS = np.ones((5, 5), np.uint8)
MAX_NOISE_RATIO = 4.0  # to the median of the image, so that a busy lane stays sensitive
LIGHTING_QUANTILE, MIN_LIGHTING_LEVELS = 0.8, 3.0  # of the differences between two samples
DIRECTION_RIDGE = 0.03  # relative to the weight of a pixel that all samples uncover
MAX_DIRECTIONS = 3
MIN_GHOST_SCORE = 0.3  # summed over the samples
MAX_SAMPLE_GHOST_SCORE = 0.25  # so that one misjudged sample does not put its object in the model
GHOST_MARGIN = 0.05  # of the log ratio of outline contrasts, below which a blob is no ghost
MIN_DIRECTION_LEVELS = 3.0  # RMS gray levels that a principal direction explains in some sample


@dataclass(frozen=True, eq=False)
class _Sample:
    planes: ImageArray
    is_uncovered: BoolArray


class BackgroundEstimator:
    """Maintain the background subspace of one fixed view, in constant memory.

    Parameters
    ----------
    samples : sequence of ndarray of shape (3, height, width)
        Frames spread over the first seconds.
    is_at_rest : ndarray of shape (n_samples, height, width)
        Where each sample is at rest.
    time : float
        The time of the last sample, in seconds.

    Attributes
    ----------
    model : BackgroundSubspace
        The current estimate.
    """

    def __init__(self, samples: Sequence[ImageArray], is_at_rest: BoolArray, time: float) -> None:
        self._pool: deque[_Sample] = deque(maxlen=POOL_SIZE)
        self._uncovered_times = np.full(is_at_rest.shape[1:], time)
        stack = np.array(samples)
        median = _compute_background(stack, is_at_rest)
        self.model = BackgroundSubspace(median, _estimate_noise(stack, is_at_rest))
        self.add_samples(samples, time)

    def add_samples(self, samples: Sequence[ImageArray], time: float) -> None:
        """Refit with more frames, the last of which is at `time` seconds."""
        is_covered, ghost_scores = map(
            np.array, zip(*map(self._segment_sample, samples), strict=True)
        )
        is_uncovered = ~is_covered | (self._uncovered_times < time - MAX_COVERED_S)
        is_ghost = np.minimum(ghost_scores, MAX_SAMPLE_GHOST_SCORE).sum(axis=0) > MIN_GHOST_SCORE
        is_uncovered &= ~is_ghost
        is_uncovered |= is_ghost & (ghost_scores > ghost_scores.max(axis=0) / 2)
        for sample in self._pool:
            sample.is_uncovered[is_ghost] = False
        self._pool.extend(map(_Sample, samples, is_uncovered, strict=True))
        self._uncovered_times[is_uncovered.any(axis=0)] = time
        self.model = _fit_subspace(self._pool, self.model.planes)

    def _segment_sample(self, planes: ImageArray) -> tuple[BoolArray, FloatArray]:
        """Return the pixels that differ from the model, and the evidence that they are a ghost."""
        background = self.model.project_frame(planes)
        is_covered = np.zeros(planes.shape[1:], np.uint8)
        ghost_scores = np.zeros(planes.shape[1:], np.float32)
        for blob in detect_foreground(planes, background):
            blob.paint(is_covered)
            blob.paint(
                ghost_scores, max(score_ghost(blob, planes, background.planes) - GHOST_MARGIN, 0)
            )
        return np.asarray(cv2.dilate(is_covered, COVER_MARGIN), np.uint8).view(bool), ghost_scores


def _fit_subspace(samples: Sequence[_Sample], previous: ImageArray) -> BackgroundSubspace:
    """Fit to the uncovered pixels. One that no sample uncovers keeps its `previous` color."""
    stack = np.array([sample.planes for sample in samples])
    is_uncovered = np.array([sample.is_uncovered for sample in samples])
    previous = _normalize_exposure(stack, is_uncovered, previous)
    planes = np.where(is_uncovered.any(axis=0), _compute_background(stack, is_uncovered), previous)
    directions = _find_principal_directions(stack[:, 0], planes[0], is_uncovered)
    return BackgroundSubspace(planes, _estimate_noise(stack, is_uncovered), directions)


def _compute_background(samples: ImageArray, is_uncovered: BoolArray) -> ImageArray:
    """Return the median of the uncovered pixels, all relit to the commonest lighting."""
    is_common = _select_common_lighting(samples[:, 0])
    if not is_common.all():
        common = samples[is_common]
        reference = compute_masked_median(common, np.ones((len(common), 1, 1, 1), bool))
        samples = samples.copy()
        samples[~is_common] = [transfer_lighting(reference, other) for other in samples[~is_common]]
    return compute_masked_median(samples, is_uncovered[:, None])


def _normalize_exposure(
    samples: ImageArray, is_uncovered: BoolArray, reference: ImageArray
) -> ImageArray:
    """Bring the luma of `samples` to their median exposure, in place; return `reference` at it.

    The correction is added, not multiplied, so the noise of a dark sample is not amplified.
    """
    luma, adjusted = reference[0], reference.copy()
    fits = fit_gains_and_offsets(luma, samples[:, 0], sample_pixels(is_uncovered))
    median_gain, median_offset = fits[np.argsort(fits @ (luma.mean(), 1))[len(fits) // 2]]
    cv2.addWeighted(luma, median_gain, luma, 0, median_offset, adjusted[0])
    for image, (gain, offset) in zip(samples[:, 0], fits, strict=True):
        cv2.addWeighted(image, 1, luma, median_gain - gain, median_offset - offset, image)
    return adjusted


def _select_common_lighting(lumas: ImageArray) -> BoolArray:
    """Select the samples that are lit like the medoid."""
    values = sample_pixels(lumas)[:, ::4]
    distances = np.sort(np.abs(values - values[:, None]))[
        ..., round(LIGHTING_QUANTILE * (values.shape[1] - 1))
    ]
    radii = np.sort(distances)[:, len(lumas) // 3]
    return np.asarray(distances[radii.argmin()] <= 2 * radii.min() + MIN_LIGHTING_LEVELS)


def _estimate_noise(samples: ImageArray, is_uncovered: BoolArray) -> FloatArray:
    """Return the local standard deviation of luma and chroma, from consecutive samples."""
    grid = np.s_[..., ::STATISTICS_STRIDE_PX, ::STATISTICS_STRIDE_PX]
    differences = np.abs(np.diff(samples[grid].astype(np.int16), axis=0))
    # Small blobs count, because flicker and foliage make them, and the median ignores passers-by.
    is_free = np.array(
        [
            cv2.morphologyEx(cells, cv2.MORPH_CLOSE, SMALL_BLOB_CELLS)
            for cells in is_uncovered[grid].astype(np.uint8)
        ]
    ).view(bool)
    is_valid = is_free[1:] & is_free[:-1]
    is_known, noise = is_valid.any(axis=0), np.zeros((2, *samples.shape[2:]), np.float32)
    if not is_known.any():
        return noise
    channels = differences[:, 0], differences[:, 1] + differences[:, 2]
    for channel, std in zip(channels, noise, strict=True):
        values = np.minimum(channel, 255).astype(np.uint8)
        limit = (
            MAX_DIFFERENCE_RATIO * compute_masked_median(values, is_valid).astype(np.float32) + 2
        )
        sums = np.sum(np.minimum(values, limit), axis=0, where=is_valid)
        counts = is_valid.sum(axis=0, dtype=np.float32)
        cells = cv2.blur(sums, (3, 3)) / cv2.blur(counts + 0.1, (3, 3))
        typical = np.median(cells[is_known])
        cv2.resize(cells.clip(typical / 2, MAX_NOISE_RATIO * typical + 1), std.shape[::-1], std)
    return noise


def _find_principal_directions(
    lumas: ImageArray, background: ImageArray, is_uncovered: BoolArray
) -> FloatArray:
    """Return the significant principal directions of the uncovered residuals, at unit RMS."""
    grid = np.s_[..., :: 2 * STATISTICS_STRIDE_PX, :: 2 * STATISTICS_STRIDE_PX]
    rows = (lumas[grid] - background[grid].astype(float)) * is_uncovered[grid]
    rows = rows.reshape(len(rows), -1) / np.sqrt(rows[0].size)
    weights = Subspace.fit(rows.T, min(MAX_DIRECTIONS, *rows.shape)).basis.T  # of the samples
    norms = np.linalg.norm(weights @ rows, axis=1)
    is_significant = norms * np.abs(weights).max(axis=1) > MIN_DIRECTION_LEVELS
    if not is_significant.any():
        return np.empty((0, *background.shape), np.float32)
    # Each pixel is regressed on the samples that uncover it, or objects would leave their trails.
    validity = is_uncovered.astype(np.float32)
    residuals = np.subtract(lumas, background, dtype=np.float32) * validity
    weights = weights[is_significant].astype(np.float32)
    totals = np.tensordot(weights**2, validity, 1) + DIRECTION_RIDGE
    return (
        np.tensordot(weights / norms[is_significant, None].astype(np.float32), residuals, 1)
        / totals
    )
