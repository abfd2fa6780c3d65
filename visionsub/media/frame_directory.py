"""Reading a directory of numbered images as a video."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from visionsub.arrays import ImageArray
from visionsub.errors import CutOffError, InputError
from visionsub.media.image_ops import Size, check_image_size
from visionsub.media.inputs import list_numbered_frames
from visionsub.media.letterbox import letterbox_image
from visionsub.media.photo import read_photo
from visionsub.media.video_decoder import DEFAULT_FPS, EXPECTED_INPUT, MAX_FRAME_PIXELS

NUMBER = re.compile(r"\d+(?:\.\d+)*")
# A date or a time of day is one value, although its parts repeat: 20270107_103000, 10-59-58.
TIMESTAMP_OR_NUMBER = re.compile(
    rf"\d{{8,}}(?:\D\d+)*|(?<![a-zA-Z])\d\d(?:\d\d)?(?:\D\d\d(?!\d))+(?:\D\d+)?|{NUMBER.pattern}"
)
DECIMAL_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class FrameDirectory:
    """Numbered images as a video, at the default frame rate and the size of the first image."""

    fps = DEFAULT_FPS

    def __init__(self, directory: Path) -> None:
        if not (images := list_numbered_frames(directory)):
            raise InputError(f"{directory} contains no images; {EXPECTED_INPUT}")
        self.paths = _select_sequence(images)
        self.warnings: tuple[str, ...] = ()
        if skipped := sorted(set(images).difference(self.paths)):
            self.warnings = (
                f"skipped {len(skipped)} of the images in {directory}, such as {skipped[0].name}: "
                f"not part of the sequence that starts with {self.paths[0].name}",
            )
        self.size = read_photo(self.paths[0], grey=True, max_side=1).size
        check_image_size(self.size, self.paths[0], MAX_FRAME_PIXELS)
        self.duration = len(self.paths) / self.fps

    def read_frames(
        self, start: float, end: float, size: Size, grey: bool
    ) -> Iterator[tuple[int, float, ImageArray]]:
        """Yield the index, time and pixels at `size` of each frame with `start <= time < end`."""
        errors = []
        for index, path in enumerate(self.paths):
            if start <= (time := index / self.fps) < end:
                try:
                    pixels = read_photo(path, grey=grey, max_side=max(size)).pixels
                except InputError as error:
                    errors.append(error)
                else:
                    yield index, time, letterbox_image(pixels, size)
        if errors:
            raise CutOffError(f"{len(errors)} of the frames could not be read: {errors[0]}")


def _select_sequence(paths: Sequence[Path]) -> Sequence[Path]:
    """Return the frames in order, without stray images and companions such as `1_mask.png`."""
    sequences = _group_by_pattern(paths)
    if 2 * sum(map(len, sequences.values())) <= len(paths):  # no naming scheme, as with hashes
        return paths
    base_pattern = min(sequences, key=len)
    frames = sequences.pop(base_pattern)
    for pattern, others in sequences.items():
        if not (base_pattern in pattern and _get_numbers(others) <= _get_numbers(frames)):
            raise _make_sequences_error(frames[0], others[0])
    _check_single_counter(frames)
    return _sort_by_decimal_value(frames)


def _check_single_counter(paths: Sequence[Path]) -> None:
    """Reject names such as `cam1_001` and `cam2_001`, in which no one number identifies a frame."""
    rows = (TIMESTAMP_OR_NUMBER.findall(path.stem) for path in paths)
    columns = [column for column in zip(*rows, strict=False) if len(set(column)) > 1]
    if len(columns) > 1 and all(len(set(column)) < len(paths) for column in columns):
        sequence_ids = min(columns, key=lambda column: len(set(column)))
        index = next(index for index, value in enumerate(sequence_ids) if value != sequence_ids[0])
        raise _make_sequences_error(paths[0], paths[index])


def _make_sequences_error(first: Path, second: Path) -> InputError:
    return InputError(
        f"{first.parent} contains several sequences of frames, which start with "
        f"{first.name} and {second.name}; move each to a directory of its own"
    )


def _group_by_pattern(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Group the names that differ only in their numbers, and drop those that are alone."""
    has_duplicate_stems = len({path.stem for path in paths}) < len(paths)
    groups = defaultdict(list)
    for path in paths:
        suffix = path.suffix if has_duplicate_stems else ""
        groups[(NUMBER.sub("#", path.stem) + suffix).casefold()].append(path)
    return {pattern: group for pattern, group in groups.items() if len(group) > 1}


def _get_numbers(paths: Sequence[Path]) -> set[int]:
    return {int(number) for path in paths for number in re.findall(r"\d+", path.stem)[:1]}


def _sort_by_decimal_value(paths: Sequence[Path]) -> Sequence[Path]:
    """Sort 0.25 before 0.5. Keep the natural order if dots separate integers: 1.1 and 1.10."""
    numbers = {path: NUMBER.findall(path.stem) for path in paths}
    if not all(DECIMAL_NUMBER.fullmatch(number) for row in numbers.values() for number in row):
        return paths
    paths_by_value = {tuple(map(Decimal, row)): path for path, row in numbers.items()}
    if len(paths_by_value) < len(paths):
        return paths
    return [paths_by_value[value] for value in sorted(paths_by_value)]
