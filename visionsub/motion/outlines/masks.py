"""Dense masks from labeled tracks, by label propagation on a superpixel graph.

Track density gives each superpixel a score, which diffuses until image edges stop it. Color
histograms of the inside and outside of that first mask then add a log-likelihood ratio, and the
scores diffuse again.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from visionsub.arrays import BoolArray, FloatArray, ImageArray, IntArray
from visionsub.engine.graph.signed import diffuse_values
from visionsub.media.image_ops import Size, get_image_size, rescale_points
from visionsub.motion.blobs import Blob
from visionsub.motion.frames import BACKGROUND, OUTLIER, SegmentedFrame
from visionsub.motion.outlines.superpixels import Superpixels

ROI_MARGIN_PX = 18  # around the bounding box of an object's tracks
DENSITY_SIGMA_PX = 4.0  # of the Gaussian kernel on each track
TEXTURELESS_PRIOR_WEIGHT = 0.5  # in tracks, of the prior for a superpixel that has none
PRIOR_DECAY_DENSITY = 0.2  # the track density at which that prior falls to 1/e
SMOOTHNESS_WEIGHT = 18.0  # in tracks, of an edge between two superpixels of equal color
DIFFUSION_STEPS = 20
HISTOGRAM_BITS = 4  # per channel
HISTOGRAM_DECAY = 0.85  # per frame
COLOR_WEIGHT = 0.7
MAX_LOG_LIKELIHOOD_RATIO = 2.5  # so that color alone does not decide a pixel
FOREGROUND_BIAS = 0.2  # subtracted from every score, as tracks just outside an object move with it
MAX_SCORE = 0.3  # scores are clipped, so that the boundary lies midway between two superpixels


@dataclass(frozen=True, eq=False)
class ObjectMask:
    """The soft mask of one object in one frame, over a region of interest (ROI)."""

    label: int
    roi: tuple[slice, slice]  # rows and columns, at the mask size
    scores: FloatArray  # over the ROI; positive on the object
    is_track_inside: BoolArray  # (n_tracks,)


class MaskEstimator:
    """Estimate the masks of consecutive frames of `size`, with a running color model per object."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._histograms: dict[int, FloatArray] = {}

    def estimate_masks(self, frame: SegmentedFrame, image: ImageArray) -> list[ObjectMask]:
        """Return a mask for each object in `frame`, given its RGB image at the mask size."""
        size, labels = get_image_size(image), frame.labels
        xy = rescale_points(frame.xy, self._size, size)
        points = np.rint(xy).astype(int).clip(0, np.subtract(size, 1))
        objects = np.unique(labels[labels > BACKGROUND]).tolist()
        self._histograms = {
            label: histogram for label, histogram in self._histograms.items() if label in objects
        }
        return [self._estimate_mask(label, labels, points, image) for label in objects]

    def _estimate_mask(
        self, label: int, labels: IntArray, points: IntArray, image: ImageArray
    ) -> ObjectMask:
        size, is_member = get_image_size(image), labels == label
        low = np.maximum(points[is_member].min(axis=0) - ROI_MARGIN_PX, 0)
        high = np.minimum(points[is_member].max(axis=0) + ROI_MARGIN_PX + 1, size)
        is_inside, points = ((points >= low) & (points < high)).all(axis=1), points - low
        negatives = points[is_inside & ~is_member & (labels != OUTLIER)]
        roi_image = image[_to_slices(low, high)]
        scores = self._compute_scores(label, roi_image, points[is_member], negatives)
        is_inside[is_inside] = scores[*points[is_inside].T[::-1]] > 0
        return ObjectMask(label, _to_slices(low, high), scores, is_inside)

    def _compute_scores(
        self, label: int, image: ImageArray, positives: IntArray, negatives: IntArray
    ) -> FloatArray:
        superpixels, color_bins = Superpixels.from_image(image), _quantize_colors(image)
        graph = superpixels.build_adjacency_graph(image)
        track_scores, weights = _compute_track_scores(
            superpixels, positives, negatives, get_image_size(image)
        )
        initial_scores = diffuse_values(graph, track_scores, weights, DIFFUSION_STEPS)
        histogram = _compute_histograms(color_bins, initial_scores[superpixels.labels] > 0)
        histogram += HISTOGRAM_DECAY * self._histograms.get(label, 0.0)
        self._histograms[label] = histogram
        color_scores = superpixels.compute_means(_compute_log_ratios(histogram)[color_bins])
        unary_scores = track_scores + COLOR_WEIGHT * color_scores - FOREGROUND_BIAS
        scores = diffuse_values(graph, unary_scores, weights, DIFFUSION_STEPS)
        scores = scores.clip(-MAX_SCORE, MAX_SCORE).astype(np.float32)
        return np.asarray(cv2.blur(scores[superpixels.labels], (3, 3)), np.float32)


def separate_masks(masks: list[ObjectMask], size: Size) -> dict[int, Blob]:
    """Give each pixel of a frame of `size` to the object with the highest positive score."""
    best_scores = np.zeros(size[::-1], np.float32)
    for mask in masks:
        np.maximum(best_scores[mask.roi], mask.scores, out=best_scores[mask.roi])
    blobs = {}
    for mask in masks:
        is_best = (mask.scores == best_scores[mask.roi]) & (mask.scores > 0)
        best_scores[mask.roi][is_best] = np.inf  # so that a tie goes to the first object
        if is_best.any():
            left, top = mask.roi[1].start, mask.roi[0].start
            blobs[mask.label] = Blob.from_mask(is_best.view(np.uint8), left, top)
    return blobs


def _compute_track_scores(
    superpixels: Superpixels, positives: IntArray, negatives: IntArray, size: Size
) -> tuple[FloatArray, FloatArray]:
    """Return each superpixel's score from nearby tracks, in [−1, 1], and that score's weight.

    A textureless superpixel has no tracks. Its prior is positive inside the object's convex hull.
    """
    positive = superpixels.compute_means(_estimate_density(positives, size))
    negative = superpixels.compute_means(_estimate_density(negatives, size))
    hull_fractions = superpixels.compute_means(_fill_convex_hull(positives, size))
    prior = hull_fractions * np.exp(-negative / PRIOR_DECAY_DENSITY)
    prior_weights = TEXTURELESS_PRIOR_WEIGHT * np.exp(-positive / PRIOR_DECAY_DENSITY)
    positive += prior_weights * prior / 2
    negative += prior_weights * (1 - prior)
    return (positive - negative) / (positive + negative), (positive + negative) / SMOOTHNESS_WEIGHT


def _to_slices(low: IntArray, high: IntArray) -> tuple[slice, slice]:
    return slice(int(low[1]), int(high[1])), slice(int(low[0]), int(high[0]))


def _estimate_density(points: IntArray, size: Size) -> FloatArray:
    """Sum a Gaussian of unit height on each point."""
    columns, rows = points.T
    impulses = np.zeros(size[::-1], np.float32)
    impulses[rows, columns] = 2 * np.pi * DENSITY_SIGMA_PX**2
    return np.asarray(cv2.GaussianBlur(impulses, (0, 0), DENSITY_SIGMA_PX), np.float32)


def _fill_convex_hull(points: IntArray, size: Size) -> ImageArray:
    hull = np.zeros(size[::-1], np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(points.astype(np.int32)), 1)
    return hull


def _quantize_colors(image: ImageArray) -> IntArray:
    red, green, blue = (image >> 8 - HISTOGRAM_BITS).astype(np.int32).transpose(2, 0, 1)
    return np.asarray((red << HISTOGRAM_BITS | green) << HISTOGRAM_BITS | blue)


def _compute_histograms(color_bins: IntArray, is_inside: BoolArray) -> FloatArray:
    """Return (n_bins, 2) counts, outside and inside the mask."""
    counts = np.bincount((2 * color_bins + is_inside).ravel(), minlength=2 * 8**HISTOGRAM_BITS)
    return counts.reshape(-1, 2).astype(float)


def _compute_log_ratios(histograms: FloatArray) -> FloatArray:
    outside, inside = (histograms / (histograms.sum(axis=0) + 1) + 1 / len(histograms)).T
    log_ratios = np.log(inside / outside)
    return np.asarray(log_ratios.clip(-MAX_LOG_LIKELIHOOD_RATIO, MAX_LOG_LIKELIHOOD_RATIO))
