"""Converting segmented frames for other programs: MOTChallenge rows, mattes and COLMAP masks."""

import math

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.errors import InputError
from visionsub.motion.frames import BACKGROUND, SegmentedFrame, check_segmented_frame

# Both are relative to the longer side, as masks are estimated at a fixed working size.
FEATHER_SIGMA = 1 / 400  # hides the steps of an upscaled mask
MASK_MARGIN = 1 / 100  # covers the error of an outline, and motion blur


def format_mot_rows(frame: SegmentedFrame) -> str:
    """Return the lines of one frame in a MOTChallenge file.

    Parameters
    ----------
    frame : SegmentedFrame

    Returns
    -------
    str
        `frame,id,left,top,width,height,1,-1,-1,-1` for each object; frames and pixels are 1-based.
    """
    return "".join(
        f"{frame.index + 1},{label},{x + 1:.2f},{y + 1:.2f},{width:.2f},{height:.2f},1,-1,-1,-1\n"
        for label, (x, y, width, height) in sorted(check_segmented_frame(frame).boxes.items())
    )


def render_matte(frame: SegmentedFrame) -> ImageArray:
    """Return a matte of all objects, with feathered edges.

    Parameters
    ----------
    frame : SegmentedFrame
        Segmented with `masks=True`.

    Returns
    -------
    ndarray of shape (height, width), uint8
        255 on the objects and 0 on the background.
    """
    foreground = _render_foreground(frame)
    sigma_px = max(1, FEATHER_SIGMA * max(foreground.shape))
    return np.asarray(cv2.GaussianBlur(foreground, (0, 0), sigma_px), np.uint8)


def render_background_mask(frame: SegmentedFrame) -> ImageArray:
    """Return a mask of the static scene, in COLMAP's convention.

    Parameters
    ----------
    frame : SegmentedFrame
        Segmented with `masks=True`.

    Returns
    -------
    ndarray of shape (height, width), uint8
        0 on the objects and within 1% of the longer side around them, and 255 elsewhere.
    """
    foreground = _render_foreground(frame)
    kernel_side = 2 * math.ceil(MASK_MARGIN * max(foreground.shape)) + 1
    return ~np.asarray(cv2.dilate(foreground, np.ones((kernel_side,) * 2, np.uint8)), np.uint8)


def _render_foreground(frame: SegmentedFrame) -> ImageArray:
    if (mask := check_segmented_frame(frame).mask) is None:
        raise InputError(f"frame {frame.index} has no mask; segment the video with masks=True")
    return np.asarray(np.multiply(mask != BACKGROUND, 255, dtype=np.uint8))
