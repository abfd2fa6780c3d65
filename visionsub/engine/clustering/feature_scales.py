"""Detection and standardization of tables whose features have different units."""

import numpy as np

from visionsub.arrays import FloatArray

MAX_RANGE_RATIO = 10  # largest feature range over the median; pixels and spectra have up to 6


def has_mixed_units(points: FloatArray) -> bool:
    """Return whether a few features have far larger ranges than most, and so dominate distances."""
    ranges = np.ptp(points, axis=0)
    return bool(ranges.any() and ranges.max() > MAX_RANGE_RATIO * np.median(ranges[ranges > 0]))


def compute_feature_weights(points: FloatArray) -> FloatArray:
    """Compute each feature's reciprocal standard deviation, or 0 if it is constant."""
    return 1 / np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), np.inf)
