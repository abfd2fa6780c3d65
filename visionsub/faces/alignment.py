"""Similarity alignment of a face to the crop that descriptors use and galleries store."""

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.faces.geometry import Face, ImagePyramid, PatchGrid
from visionsub.media.image_ops import resize_image, to_gray

CROP_SHAPE = (128, 128)  # galleries store crops, so this geometry is part of their file format
CROP_GRID = PatchGrid(CROP_SHAPE, box_px=88, center=63.5 + 67.5j)
INNER_SHAPE = (96, 80)  # the central region of a crop, from brow to chin
INNER_MARGINS_PX = np.subtract(CROP_SHAPE, INNER_SHAPE) // 2  # vertical, horizontal
DENOISING_SIGMA_PX = 0.8  # keeps sensor noise from counting as sharpness


def aligned_crop(grey: ImageArray, face: Face) -> ImageArray:
    """Warp a face to an upright crop whose margin contains the whole head.

    Parameters
    ----------
    grey : ndarray of shape (height, width), uint8
        The grayscale image.
    face : Face
        A face in the coordinates of `grey`.

    Returns
    -------
    ndarray of shape (128, 128), uint8
        The crop, in which the face's box is 88 px wide.
    """
    center, side = face.pose
    radius = abs(side) / CROP_GRID.box_px * max(CROP_SHAPE)
    max_xy = np.array(grey.shape[::-1]) - 1
    left, top = np.clip([center.real - radius, center.imag - radius], 0, max_xy).astype(int)
    region = grey[top : top + int(2 * radius) + 1, left : left + int(2 * radius) + 1]
    pose = np.array([[center - complex(left, top), side]])
    return np.asarray(ImagePyramid(region).sample_patches(pose, CROP_GRID)[0])


def make_unaligned_crop(image: ImageArray) -> ImageArray:
    """Resize a pre-cropped face to the inner region of a crop, and replicate its border."""
    vertical, horizontal = INNER_MARGINS_PX
    inner = resize_image(image, INNER_SHAPE[::-1])
    crop = cv2.copyMakeBorder(
        inner, vertical, vertical, horizontal, horizontal, cv2.BORDER_REPLICATE
    )
    return np.asarray(crop, np.uint8)


def get_inner_region(crop: ImageArray) -> ImageArray:
    """Return a view of the center of `crop`, without hair and background."""
    vertical, horizontal = INNER_MARGINS_PX
    return crop[vertical:-vertical, horizontal:-horizontal]


def compute_sharpness(crop: ImageArray) -> float:
    """Return the standard deviation of the face's Laplacian, relative to its contrast."""
    inner = to_gray(get_inner_region(crop)).astype(np.float32)
    smoothed = cv2.GaussianBlur(inner, (0, 0), DENOISING_SIGMA_PX)
    return float(np.std(cv2.Laplacian(smoothed, cv2.CV_32F)) / (np.std(smoothed) + 1))
