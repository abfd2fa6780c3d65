"""Vanishing point detection, single-image camera calibration and perspective rectification."""

from visionsub.vanishing.camera import Camera
from visionsub.vanishing.detection import detect, from_segments
from visionsub.vanishing.drawing import draw_perspective
from visionsub.vanishing.fspy import fspy_project
from visionsub.vanishing.perspective import Perspective
from visionsub.vanishing.rectification.api import RectifiedImage, upright
from visionsub.vanishing.rectification.options import WarpOptions
from visionsub.vanishing.rectification.planning import plan_warp
from visionsub.vanishing.rectification.warp import Warp

__all__ = [
    "Camera",
    "Perspective",
    "RectifiedImage",
    "Warp",
    "WarpOptions",
    "detect",
    "draw_perspective",
    "from_segments",
    "fspy_project",
    "plan_warp",
    "upright",
]
