"""Prior knowledge of the camera, as a mixture of camera types. Lengths are in image diagonals."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from visionsub.arrays import FloatArray

type Up = Literal["top", "bottom", "left", "right", "toward", "away"]

UP_VECTORS: dict[Up, tuple[int, int, int]] = {
    "top": (0, -1, 0),
    "bottom": (0, 1, 0),
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "toward": (0, 0, -1),
    "away": (0, 0, 1),
}

DEFAULT_FOCAL_DIAGONALS = 0.75  # 32 mm, between a phone's main camera and a normal lens
LOG_FOCAL_STD = 0.45  # over photos in general
FOCAL_SEARCH_RANGE_SIGMAS = (-2.5, 4.5)  # 10 mm to 230 mm; the fit may go beyond
LOG_FOCAL_STEP = 0.1  # a coarser grid misses the correct Manhattan frame
DISTORTION_STD = 0.06  # of k, among rectilinear lenses
ROLL_STD_RAD, PITCH_STD_RAD = 0.07, 0.3  # the scales of Student's t, for a hand-held camera
FIXED_STD = 1e-4  # holds a given parameter constant in a least-squares fit

# Action cameras and other wide lenses with strong barrel distortion.
BARREL_FOCAL_DIAGONALS, BARREL_LOG_FOCAL_STD = 0.45, 0.3
BARREL_DISTORTION, BARREL_DISTORTION_STD = -0.7, 0.5
BARREL_LOG_ODDS = -5.0

# Shift lenses, paintings, and straightened or cropped photos, whose verticals are parallel.
SHIFT_STD_DIAGONALS = 0.15
SHIFTED_PITCH_STD_RAD = 0.01
SHIFTED_ROLL_STD_RAD = 0.02
SHIFTED_LOG_ODDS = -3.0

EXIF_LOG_FOCAL_STD = 0.04  # the 35 mm equivalent is rounded, and focusing changes it


@dataclass(frozen=True)
class ExifFocal:
    """A focal length from EXIF. It is not reliable if resizing may have invalidated it."""

    focal: float
    is_reliable: bool


@dataclass(frozen=True)
class CameraPrior:
    """Independent distributions of the camera's parameters, for one type of camera."""

    focal: float = DEFAULT_FOCAL_DIAGONALS
    log_focal_std: float = LOG_FOCAL_STD
    distortion: float = 0.0
    distortion_std: float = DISTORTION_STD
    shift_std: float = FIXED_STD
    roll_std: float = ROLL_STD_RAD
    pitch_std: float = PITCH_STD_RAD
    up: Up | None = None  # None is the top, unless the lines suggest otherwise
    log_odds: float = 0.0  # of this type, against an ordinary camera

    @property
    def is_focal_known(self) -> bool:
        return self.log_focal_std <= FIXED_STD

    @property
    def up_vector(self) -> FloatArray:
        return np.array(UP_VECTORS[self.up or "top"], float)

    @property
    def tilt_axes(self) -> FloatArray:
        """The (2, 3) matrix that maps an up vector to its roll and pitch, in units of their σ."""
        if self.up_vector[2]:
            return np.eye(2, 3) / PITCH_STD_RAD
        x, y, _ = self.up_vector
        return np.array([[-y / self.roll_std, x / self.roll_std, 0], [0, 0, 1 / self.pitch_std]])

    @property
    def focal_grid(self) -> FloatArray:
        """Focal lengths that cover the distribution."""
        if self.is_focal_known:
            return np.array([self.focal])
        low, high = np.multiply(FOCAL_SEARCH_RANGE_SIGMAS, self.log_focal_std)
        return np.asarray(self.focal * np.exp(np.arange(low, high, LOG_FOCAL_STEP)))

    def with_known_focal(self, focal: float) -> CameraPrior:
        return replace(self, focal=focal, log_focal_std=FIXED_STD)

    def with_barrel_lens(self) -> CameraPrior:
        prior = replace(
            self,
            distortion=BARREL_DISTORTION,
            distortion_std=BARREL_DISTORTION_STD,
            log_odds=self.log_odds + BARREL_LOG_ODDS,
        )
        if self.is_focal_known:
            # A long lens has no strong barrel distortion.
            z_score = max(0, math.log(self.focal / BARREL_FOCAL_DIAGONALS)) / BARREL_LOG_FOCAL_STD
            return replace(prior, log_odds=prior.log_odds - z_score**2 / 2)
        return replace(prior, focal=BARREL_FOCAL_DIAGONALS, log_focal_std=BARREL_LOG_FOCAL_STD)

    def with_shifted_center(self) -> CameraPrior:
        return replace(
            self,
            distortion_std=FIXED_STD,
            shift_std=SHIFT_STD_DIAGONALS,
            roll_std=SHIFTED_ROLL_STD_RAD,
            pitch_std=SHIFTED_PITCH_STD_RAD,
            log_odds=self.log_odds + SHIFTED_LOG_ODDS,
        )
