"""Reading a directory of images, a video, a table or a `.npy` array as a matrix of samples."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import ImageArray
from visionsub.engine.validation import check_finite
from visionsub.errors import CutOffError, InputError, ParameterError
from visionsub.media.image_ops import compute_fitted_size, get_image_size, resize_image
from visionsub.media.inputs import find_files, read_header
from visionsub.media.photo import read_photo
from visionsub.media.video import Frame, Video
from visionsub_apps.tasks.explore.numerals import DecimalMark
from visionsub_apps.tasks.explore.table import TABLE_SUFFIXES, read_table
from visionsub_apps.tasks.protocol import Progress, ProgressCallback, TaskResult, ignore_progress

THUMBNAIL_SIDE_PX = 40  # finer detail decorrelates too fast between neighbors to form a manifold
MAX_IMAGE_COUNT = 20_000  # more are subsampled uniformly
SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
MAX_ARRAY_ROWS = 1_000_000
MAX_ARRAY_VALUES = 2**26  # 512 MB as float64
MAX_ARRAY_FILE_BYTES = 16 * MAX_ARRAY_VALUES  # checked first: a larger file may not be mappable

type ThumbnailReader = Callable[[Sequence[Path]], Iterable[ImageArray | str]]
"""Yields the thumbnail of each path in order, or an error message if it is unreadable."""


@dataclass(frozen=True, eq=False)
class Labels:
    """The name of a label column or of a clustering, and each sample's value as text."""

    name: str
    values: NDArray[Any]  # (n,)


@dataclass(frozen=True, eq=False)
class Samples:
    """The samples of one input, and what could not be read of it."""

    values: NDArray[Any]  # (n, features), or images: (n, height, width) or (n, height, width, 3)
    ids: NDArray[Any]  # (n,), each sample's path, frame index or row index
    error: str | None = None
    warnings: tuple[str, ...] = ()
    feature_names: list[str] | None = None  # of a table
    labels: Labels | None = None

    @property
    def rows(self) -> NDArray[Any]:
        return self.values.reshape(len(self.values), -1)

    @property
    def has_images(self) -> bool:
        return self.values.ndim == 3 or self.values.shape[3:] in ((3,), (4,))


@dataclass(frozen=True, eq=False, kw_only=True)
class Thumbnail(TaskResult):
    """An image downscaled to at most `THUMBNAIL_SIDE_PX`."""

    pixels: ImageArray

    def to_dict(self) -> dict[str, Any]:
        return {}


def read_thumbnail(_options: None, input_path: Path, *_: object) -> Thumbnail:
    """The task that decodes one image of a directory."""
    return Thumbnail(pixels=read_photo(input_path, max_side=THUMBNAIL_SIDE_PX).pixels)


def read_thumbnails_serially(paths: Sequence[Path]) -> Iterator[ImageArray | str]:
    """The `ThumbnailReader` that runs in the calling process."""
    for path in paths:
        try:
            yield read_thumbnail(None, path).pixels
        except InputError as error:
            yield str(error)


def read_samples(
    path: Path,
    output_directory: Path,
    on_progress: ProgressCallback = ignore_progress,
    read_thumbnails: ThumbnailReader = read_thumbnails_serially,
    *,
    label_name: str | None = None,
    decimal_mark: DecimalMark | None = None,
) -> Samples:
    """Read a directory (without its `output_directory`), a table, a `.npy` file or a video."""
    if path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir():
        return _read_table(path, label_name, decimal_mark)
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        raise InputError(f"{path} is a workbook; save the sheet as CSV")
    if label_name is not None:
        raise ParameterError(f"--label {label_name!r} needs a CSV or TSV table, not {path}")
    if path.is_dir():
        return _read_directory(path, output_directory, read_thumbnails)
    return _read_array(path) if path.suffix.lower() == ".npy" else _read_video(path, on_progress)


def _read_table(path: Path, label_name: str | None, decimal_mark: DecimalMark | None) -> Samples:
    table = read_table(path, label_name, decimal_mark)
    labels = None if table.labels is None else Labels(table.label_name or "", table.labels)
    return Samples(
        table.values, table.row_indices, None, table.warnings, table.feature_names, labels
    )


def _read_directory(
    directory: Path, output_directory: Path, read_thumbnails: ThumbnailReader
) -> Samples:
    warnings: list[str] = []
    paths = list(find_files(directory, exclude=[output_directory], on_warning=warnings.append))
    if not paths:
        raise InputError(
            f"{directory} contains no images; give a directory of images, a video or a table"
        )
    paths = paths[:: math.ceil(len(paths) / MAX_IMAGE_COUNT)]
    images, errors = {}, []
    for path, thumbnail in zip(paths, read_thumbnails(paths), strict=True):
        if isinstance(thumbnail, str):
            errors.append(thumbnail)
        else:
            images[str(path)] = thumbnail
    if not images:
        raise InputError(f"none of the images in {directory} can be read: {errors[0]}")
    error = f"{len(errors):,} of {len(paths):,} images could not be read" if errors else None
    values = _stack_images(list(images.values()))
    return Samples(values, np.array(list(images)), error, (*warnings, *errors))


def _read_video(path: Path, on_progress: ProgressCallback) -> Samples:
    video = Video(path, max_side=THUMBNAIL_SIDE_PX)
    frames: list[Frame] = []
    stride, truncation_error = 1, None
    try:
        for index, frame in enumerate(video):
            on_progress(Progress(index + 1, video.expected_frame_count))
            if index % stride == 0:
                frames.append(frame)
            if len(frames) > MAX_IMAGE_COUNT:  # the header's frame count is unreliable
                frames, stride = frames[::2], 2 * stride
    except CutOffError as error:
        if not frames:
            raise
        truncation_error = str(error)
    values = _stack_images([frame.pixels for frame in frames])
    return Samples(values, np.array([frame.index for frame in frames]), truncation_error)


def _stack_images(images: list[ImageArray]) -> ImageArray:
    """Resize to the most common size, and drop the channel axis if all images are grayscale."""
    [(size, _)] = Counter(map(get_image_size, images)).most_common(1)
    stack = np.stack([resize_image(image, size) for image in images])
    return stack[..., 0].copy() if (stack == stack[..., :1]).all() else stack


def _read_array(path: Path) -> Samples:
    values = _open_array(path)
    if values.shape[3:] == (1,):
        values = values[..., 0]
    samples = Samples(values, np.arange(len(values)))
    if samples.has_images and min(values.shape[1:3]) > THUMBNAIL_SIDE_PX:
        return Samples(np.stack([_downscale_image(image) for image in values]), samples.ids)
    return samples


def _open_array(path: Path) -> NDArray[Any]:
    """Memory-map a `.npy` file, and validate its shape, size and values."""
    read_header(path, 1)
    if path.stat().st_size > MAX_ARRAY_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_ARRAY_VALUES:,} values; save a subset of it"
        )
    try:
        values: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise InputError(
            f"{path} is not a complete .npy array of numbers; save it again with numpy.save"
        ) from error
    if values.ndim < 2 or not values.size:
        raise InputError(f"{path} has shape {values.shape}; expected one sample or image per row")
    if len(values) > MAX_ARRAY_ROWS or values.size > MAX_ARRAY_VALUES:
        raise InputError(
            f"{path} has shape {values.shape}, over the limit of {MAX_ARRAY_ROWS:,} rows or "
            f"{MAX_ARRAY_VALUES:,} values; save a subset of it"
        )
    check_finite(values, str(path))
    return values


def _downscale_image(image: NDArray[Any]) -> NDArray[Any]:
    """Resize in float64, which preserves a value range that 8-bit pixels would clip."""
    size = compute_fitted_size(get_image_size(image), THUMBNAIL_SIDE_PX)
    return cv2.resize(image.astype(np.float64), size, interpolation=cv2.INTER_AREA)
