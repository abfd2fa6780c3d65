"""Face geometry: similarity poses, non-maximum suppression (NMS) and patch sampling.

A point is the complex number x + iy. A pose is the similarity transform (center, side), which maps
the point t of the face's own frame to center + side·t in the image. So |side| is the width of the
box, and the argument of side is the roll.
"""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import FloatArray, ImageArray
from visionsub.media.image_ops import Size

type ComplexArray = NDArray[np.complexfloating[Any, Any]]
type Poses = ComplexArray  # (..., 2)

BOX_WIDTH_EYE_DISTANCES = 2.4
MEAN_LANDMARKS = (  # of a face whose box is the unit square centered at 0
    np.array([-0.5 - 0.4j, 0.5 - 0.4j, 0.18j, -0.43 + 0.65j, 0.43 + 0.65j])
    / BOX_WIDTH_EYE_DISTANCES
)
MAX_SAMPLING_STEP_PX = 1.5  # bilinear sampling aliases at a longer step
_POSE_SOLVER = np.linalg.pinv(np.stack([np.ones(5), MEAN_LANDMARKS]))


@dataclass(frozen=True, eq=False, repr=False)
class Face:
    """A detected face, in pixels of the upright, full-size image.

    Attributes
    ----------
    box : (float, float, float, float)
        x, y, width and height. It may extend beyond the image; `xyxy` does not.
    landmarks : ndarray of shape (5, 2)
        The eyes, the nose tip and the mouth corners, each pair left to right in an upright
        view of the face.
    score : float
        Detector confidence, not a probability. For the built-in model it is about 0 at the
        decision boundary and 1 for a sharp frontal face. It is NaN if detection was skipped.
    image_size : (int, int)
        Width and height of the image.
    """

    box: tuple[float, float, float, float]
    landmarks: FloatArray
    score: float
    image_size: Size

    def __repr__(self) -> str:
        return f"Face(xyxy={self.xyxy}, score={self.score:.2f})"

    @classmethod
    def from_landmarks(cls, landmarks: ComplexArray, score: float, image_size: Size) -> Self:
        """Create a face whose box is fitted to five complex `landmarks`."""
        center, side = fit_poses(landmarks).tolist()
        width = abs(side)
        box = (center.real - width / 2, center.imag - width / 2, width, width)
        return cls(box, to_xy(landmarks), float(score), image_size)

    @property
    def xyxy(self) -> tuple[int, int, int, int]:
        """Integer corners, clipped to the image: the face is `image[y1:y2, x1:x2]`."""
        x, y, width, height = self.box
        corners = np.rint([x, y, x + width, y + height]).clip(0, 2 * self.image_size)
        x1, y1, x2, y2 = map(int, corners)
        return x1, y1, x2, y2

    @property
    def pose(self) -> Poses:
        """The similarity transform (center, side) from the face's frame to the image."""
        return fit_poses(to_complex(self.landmarks))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON fields `box` and `landmarks`, rounded to 0.1 px."""
        return {
            "box": [round(float(value), 1) for value in self.box],
            "landmarks": self.landmarks.astype(float).round(1).tolist(),
        }


def to_complex(xy: FloatArray) -> ComplexArray:
    """Convert coordinates of shape (..., 2) to complex points."""
    return np.asarray(xy[..., 0] + 1j * xy[..., 1])


def to_xy(points: ComplexArray) -> FloatArray:
    """Convert complex points to coordinates of shape (..., 2)."""
    return np.stack([points.real, points.imag], axis=-1)


def fit_poses(landmarks: ComplexArray) -> Poses:
    """Fit the similarity from `MEAN_LANDMARKS` to `landmarks` (..., 5) by least squares."""
    return np.asarray(landmarks @ _POSE_SOLVER)


def transform_points(points: ComplexArray, poses: Poses) -> ComplexArray:
    """Map `points` from each face's own frame to the image."""
    return poses[..., :1] + poses[..., 1:] * points


def suppress_non_maxima(poses: Poses, radius: float, max_count: int | None = None) -> list[int]:
    """Run greedy NMS on `poses`, sorted by descending score, and return the indices kept.

    The distance between two poses is the Euclidean norm of their translation, in widths of the
    larger box, and half the log ratio of their widths.
    """
    centers, widths = poses[:, 0], np.abs(poses[:, 1])
    log_scales = np.log(widths) / 2
    kept: list[int] = []
    remaining = np.arange(len(poses))
    while len(remaining) and len(kept) != max_count:
        kept.append(best := int(remaining[0]))
        larger_widths = np.maximum(widths[remaining], widths[best])
        shifts = np.abs(centers[remaining] - centers[best]) / larger_widths
        squared_distances = shifts**2 + (log_scales[remaining] - log_scales[best]) ** 2
        remaining = remaining[squared_distances > radius**2]
    return kept


@dataclass(frozen=True)
class PatchGrid:
    """The size of a patch, and the position of the face's box in it."""

    shape: tuple[int, int]  # height, width
    box_px: float  # width of the box
    center: complex  # of the box

    @property
    def pose(self) -> Poses:
        """The pose of the face in the patch."""
        return np.array([self.center, self.box_px])


class ImagePyramid:
    """A Gaussian pyramid of a grayscale image. Each octave is computed on first use."""

    def __init__(self, gray: ImageArray) -> None:
        self.shape: tuple[int, int] = gray.shape
        self._octaves = [gray]

    def sample_patches(self, poses: Poses, grid: PatchGrid) -> ImageArray:
        """Return upright patches of shape (n_poses, height, width), with a replicated border."""
        patches = np.empty((len(poses), *grid.shape), np.uint8)
        for patch, (center, side) in zip(patches, poses.tolist(), strict=True):
            step = side / grid.box_px
            self.resample_into(center - step * grid.center, step, patch)
        return patches

    def resample_into(self, origin: complex, step: complex, patch: ImageArray) -> None:
        """Fill `patch` so that its pixel p has the value of the image at origin + step·p."""
        octave = 0
        while abs(step) > MAX_SAMPLING_STEP_PX:
            octave, origin, step = octave + 1, origin / 2, step / 2
            if octave == len(self._octaves):
                self._octaves.append(np.asarray(cv2.pyrDown(self._octaves[-1]), np.uint8))
        cv2.warpAffine(
            self._octaves[octave],
            np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]]),
            patch.shape[::-1],
            patch,
            cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            cv2.BORDER_REPLICATE,
        )
