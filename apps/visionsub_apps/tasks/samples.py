"""The sample inputs of `visionsub demo` and of the web pages, which are rendered offline."""

from pathlib import Path

import cv2
import numpy as np
from skimage import data

from visionsub.arrays import ImageArray
from visionsub.datasets.pinhole import Pinhole
from visionsub.datasets.road_scene import RoadScene
from visionsub.datasets.street_corner import render_street_corner
from visionsub.drawing.contact_sheet import draw_contact_sheet
from visionsub.media.image_ops import to_gray, to_rgb
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import encode_image
from visionsub.media.video_writer import VideoWriter

STREET_CAMERA = Pinhole()
HEAD_CENTER_PX = (225, 112)  # in NASA's portrait of Eileen Collins
TILE_SIZE = (314, 234)  # four tiles and their gaps fill 640 × 480
CLIP_FRAME_COUNT = 25


def write_face_photos(directory: Path) -> tuple[Path, Path]:
    """Write a portrait and a wall of transformed copies of it, and return their paths."""
    portrait = data.astronaut()
    return (
        _write_jpeg(directory / "portrait", portrait),
        _write_jpeg(directory / "wall", _render_wall(portrait)),
    )


def write_face_clip(directory: Path) -> Path:
    """Write a video of the portrait that loops seamlessly, and return its path."""
    portrait, writer = data.astronaut(), OutputWriter(directory / "clip")
    with writer.open_output(".mp4") as output, VideoWriter(output.temporary_path) as clip:
        for phase in np.linspace(0, 2 * np.pi, CLIP_FRAME_COUNT):
            clip.write(_render_tile(portrait, 12 * np.sin(phase), 1 + 0.1 * np.cos(phase)))
    return output.path


def write_road_video(directory: Path) -> Path:
    """Write a road scene that is filmed by a moving camera, and return its path."""
    with OutputWriter(directory / "road").open_output(".mp4") as output:
        RoadScene(objects=3, frames=40).write(output.temporary_path)
    return output.path


def write_street_photo(directory: Path) -> Path:
    """Write a street corner as `STREET_CAMERA` sees it, and return its path."""
    return _write_jpeg(directory / "street", render_street_corner(STREET_CAMERA))


def _write_jpeg(stem: Path, pixels: ImageArray) -> Path:
    return OutputWriter(stem).write_bytes(".jpg", encode_image(pixels, ".jpg"))


def _render_wall(portrait: ImageArray) -> ImageArray:
    """Tile a rotated, a side-lit and a small blurred gray copy of the portrait, and a cat."""
    gain = np.linspace(0.05, 1.2, TILE_SIZE[0])[:, None] ** 1.5
    side_lit = (_render_tile(portrait, 5, 1.1)[:, ::-1] * gain).clip(0, 255).astype(np.uint8)
    small = to_gray(_render_tile(portrait, -8, 0.75))
    blurred = to_rgb(np.asarray(cv2.GaussianBlur(small, (0, 0), 1), np.uint8))
    tiles = [_render_tile(portrait, 18, 1.1), side_lit, data.chelsea()[:, 25:427], blurred]
    return draw_contact_sheet(tiles, TILE_SIZE, 2)


def _render_tile(portrait: ImageArray, angle_deg: float, scale: float) -> ImageArray:
    """Rotate and scale the portrait about the head, which is centered in the tile."""
    matrix = np.asarray(cv2.getRotationMatrix2D(HEAD_CENTER_PX, angle_deg, scale), float)
    matrix[:, 2] += np.divide(TILE_SIZE, 2) - HEAD_CENTER_PX
    tile = cv2.warpAffine(portrait, matrix, TILE_SIZE, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(tile, np.uint8)
