"""The one-parameter division model of radial lens distortion.

Points are relative to the distortion center. The image point p is where a pinhole camera has
p / (1 + k |p|²), so barrel distortion has k < 0.

References
----------
Fitzgibbon, "Simultaneous linear estimation of multiple view geometry and lens distortion",
CVPR 2001.
"""

import numpy as np

from visionsub.arrays import FloatArray


def undistort_points(points: FloatArray, k: float) -> FloatArray:
    """Return the pinhole positions of (..., 2) image points."""
    return np.asarray(points / (1 + k * np.vecdot(points, points))[..., None])


def distort_points(points: FloatArray, k: float) -> FloatArray:
    """Invert `undistort_points`. For k > 0, points beyond the radius 1 / (2 √k) become NaN."""
    with np.errstate(invalid="ignore"):
        roots = np.sqrt(1 - 4 * k * np.vecdot(points, points))
    return np.asarray(points * (2 / (1 + roots))[..., None])
