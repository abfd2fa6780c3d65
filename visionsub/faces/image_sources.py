"""Arguments that are either one image or several."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from visionsub.errors import InputError
from visionsub.media.inputs import find_files
from visionsub.media.photo import ImageSource, Photo

type ImageSources = ImageSource | Iterable[ImageSource]

MAX_CHANNEL_COUNT = 4  # a 3-D array with a longer last axis is a stack of grayscale images


def iterate_images(images: ImageSources) -> Iterable[ImageSource]:
    """Return an iterable over `images`, which may be a single image."""
    if is_single_image(images):
        return [cast(ImageSource, images)]
    if not isinstance(images, Iterable):
        raise InputError(
            f"expected an image or an iterable of images, not a value of type "
            f"{type(images).__name__}"
        )
    return cast(Iterable[ImageSource], images)


def expand_directories(images: Iterable[ImageSource]) -> Iterator[ImageSource]:
    """Yield `images`, with the image files under each directory in its place."""
    for image in images:
        # Unlike Path(""), the empty string is not a directory.
        if isinstance(image, str | os.PathLike) and os.path.isdir(image):  # noqa: PTH112
            yield from find_files(Path(image))
        else:
            yield image


def is_single_image(images: object) -> bool:
    """Return whether `images` is one image. Paths, bytes, files and arrays are iterable too."""
    if isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        return images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= MAX_CHANNEL_COUNT)
    image_types = (str, os.PathLike, bytes, bytearray, memoryview, Photo, Image.Image)
    return isinstance(images, image_types) or hasattr(images, "read")
