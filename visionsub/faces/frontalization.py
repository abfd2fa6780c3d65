"""Frontalization of an aligned crop by the parallax of a generic head model."""

from functools import cache

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.alignment import CROP_GRID, CROP_SHAPE
from visionsub.faces.geometry import MEAN_LANDMARKS, ImagePyramid, transform_points
from visionsub.faces.stages import CascadeStage, regress_landmarks

NOSE_INDEX = 2  # among the landmarks
HEAD_RADII_WIDTHS = 0.52, 0.85, 0.5  # x, y and z, in box widths
HEAD_CENTER = -0.08j
NOSE_RADII_WIDTHS = 0.09, 0.13, 0.1  # of a Gaussian, likewise
NOSE_CENTER = 0.06j
DEPTH_SMOOTHING_PX = 4  # avoids a discontinuous warp at the outline of the head
# Only these fractions of the nose offset are corrected; the rest may be the shape of the face.
YAW_CORRECTION_FRACTION, PITCH_CORRECTION_FRACTION = 0.75, 0.9


def estimate_nose_offset(crop: ImageArray, stage: CascadeStage) -> complex:
    """Return the nose tip's offset from its mean position, in box widths: yaw + i·pitch."""
    pose = CROP_GRID.pose[None]
    features = stage.window.extract_features(ImagePyramid(crop), pose)
    landmarks = regress_landmarks(stage.regressors[-1], features, pose)
    offsets = landmarks - transform_points(MEAN_LANDMARKS, pose)
    return complex(offsets[0, NOSE_INDEX] / CROP_GRID.box_px)


def frontalize_crop(crop: ImageArray, nose_offset: complex) -> ImageArray:
    """Warp `crop` to undo the parallax of the head rotation that gives `nose_offset`."""
    rows, columns = np.indices(CROP_SHAPE, np.float32)
    map_x = columns + YAW_CORRECTION_FRACTION * nose_offset.real * _compute_parallax_map()
    map_y = rows + PITCH_CORRECTION_FRACTION * nose_offset.imag * _compute_parallax_map()
    return np.asarray(cv2.remap(crop, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


@cache
def _compute_parallax_map() -> FloatArray:
    """Return each pixel's displacement for a nose offset of one box width."""
    rows, columns = np.indices(CROP_SHAPE)
    points = (columns + 1j * rows - CROP_GRID.center) / CROP_GRID.box_px
    (rx, ry, rz), offsets = HEAD_RADII_WIDTHS, points - HEAD_CENTER
    head = rz * np.sqrt((1 - (offsets.real / rx) ** 2 - np.abs(offsets.imag / ry) ** 3).clip(0))
    (rx, ry, rz), offsets = NOSE_RADII_WIDTHS, points - NOSE_CENTER
    nose = rz * np.exp(-((offsets.real / rx) ** 2 + (offsets.imag / ry) ** 2) / 2)
    depth = cv2.GaussianBlur(head, (0, 0), DEPTH_SMOOTHING_PX) + nose
    landmarks = transform_points(MEAN_LANDMARKS, CROP_GRID.pose).round()
    landmark_depths = depth[landmarks.imag.astype(int), landmarks.real.astype(int)]
    fixed_depth = landmark_depths.mean()  # alignment keeps the landmarks' centroid fixed
    relative_depth = (depth - fixed_depth) / (landmark_depths[NOSE_INDEX] - fixed_depth)
    return np.asarray(CROP_GRID.box_px * relative_depth, np.float32)
