"""Writing the images and masks of a COLMAP project."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from visionsub.arrays import ImageArray
from visionsub.media.image_decoder import decode_image
from visionsub.media.image_ops import apply_orientation, resize_image
from visionsub.media.photo import encode_image
from visionsub.motion.exports import render_background_mask
from visionsub.motion.frames import SegmentedFrame

INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # each other EXIF orientation is its own inverse


class ColmapWriter:
    """Write `images/NAME` and `masks/NAME.png` for each frame; 0 in a mask means ignore.

    Parameters
    ----------
    directory : Path
        The project directory.
    image_paths : sequence of Path
        The file of each frame, if the video is a directory. These are copied with their names and
        EXIF, and each mask gets the stored size and orientation of its file, as COLMAP requires.
    """

    def __init__(self, directory: Path, image_paths: Sequence[Path] = ()) -> None:
        self._image_directory, self._mask_directory = directory / "images", directory / "masks"
        self._image_paths = image_paths
        self._image_directory.mkdir(parents=True, exist_ok=True)
        self._mask_directory.mkdir(exist_ok=True)

    def add(self, pixels: ImageArray, frame: SegmentedFrame) -> None:
        """Write one frame, segmented with `masks=True`, whose full-size RGB image is `pixels`."""
        mask = render_background_mask(frame)
        if self._image_paths:
            path = self._image_paths[frame.index]
            name, mask = path.name, _convert_to_stored_geometry(mask, path)
            shutil.copyfile(path, self._image_directory / name)
        else:
            name = f"{frame.index:06d}.jpg"
            (self._image_directory / name).write_bytes(encode_image(pixels, ".jpg"))
        (self._mask_directory / f"{name}.png").write_bytes(encode_image(mask, ".png"))


def _convert_to_stored_geometry(mask: ImageArray, image_path: Path) -> ImageArray:
    with image_path.open("rb") as file:
        stored = decode_image(file, str(image_path), grey=True, max_side=1)
    orientation = INVERSE_ORIENTATIONS.get(stored.exif.orientation, stored.exif.orientation)
    resized = resize_image(apply_orientation(mask, orientation), stored.size)
    resized[resized < 255] = 0  # interpolated edges
    return resized
