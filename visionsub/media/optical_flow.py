"""Sparse optical flow by the pyramidal Lucas–Kanade method.

References
----------
B. D. Lucas and T. Kanade, "An iterative image registration technique with an application to
stereo vision", IJCAI 1981.

J.-Y. Bouguet, "Pyramidal implementation of the Lucas Kanade feature tracker", Intel, 2000.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray


@dataclass(frozen=True)
class LucasKanadeOptions:
    """Parameters of `track_points`.

    Attributes
    ----------
    window_px : int
        Side of the square window around each point.
    max_level : int
        Index of the coarsest pyramid level; 0 uses the full resolution only.
    max_iterations : int
        Iteration limit at each level.
    tolerance_px : float
        Iteration stops when the update is shorter than this.
    compute_residuals : bool
        If False, the photometric residual is not computed, and is 0 for every tracked point.
    """

    window_px: int
    max_level: int
    max_iterations: int = 30
    tolerance_px: float = 0.01
    compute_residuals: bool = True


def track_points(
    previous: ImageArray,
    current: ImageArray,
    xy: FloatArray,
    options: LucasKanadeOptions,
    initial_xy: FloatArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Track points from one grayscale image to the next.

    Parameters
    ----------
    previous, current : ndarray of shape (height, width), uint8
        Consecutive images.
    xy : ndarray of shape (n_points, 2)
        Positions in `previous`, in pixels.
    options : LucasKanadeOptions
        Window size, pyramid depth and termination criteria.
    initial_xy : ndarray of shape (n_points, 2), optional
        Initial estimate of the positions in `current`. Defaults to `xy`.

    Returns
    -------
    tracked_xy : ndarray of shape (n_points, 2), float32
        Positions in `current`; undefined where the residual is infinite.
    residuals : ndarray of shape (n_points,), float32
        Mean absolute intensity difference over each window; infinite where tracking failed.
    """
    if len(xy) == 0:  # OpenCV returns None for empty input
        return np.empty((0, 2), np.float32), np.empty(0, np.float32)
    flags = cv2.OPTFLOW_USE_INITIAL_FLOW
    if not options.compute_residuals:  # OpenCV returns a by-product in their place, at no cost
        flags |= cv2.OPTFLOW_LK_GET_MIN_EIGENVALS
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS
    tracked_xy, status, errors = cv2.calcOpticalFlowPyrLK(
        previous,
        current,
        np.ascontiguousarray(xy, np.float32),
        np.array(xy if initial_xy is None else initial_xy, np.float32, order="C"),  # overwritten
        winSize=(options.window_px, options.window_px),
        maxLevel=options.max_level,
        criteria=(criteria, options.max_iterations, options.tolerance_px),
        flags=flags,
    )
    residuals = errors.ravel() if options.compute_residuals else np.float32(0)
    return np.asarray(tracked_xy, np.float32), np.where(status.ravel(), residuals, np.inf)
