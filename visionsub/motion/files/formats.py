"""Reading and writing track files: the tracks CSV, and the MATLAB files of Hopkins 155."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from visionsub.errors import InputError
from visionsub.media.inputs import make_read_error, read_header
from visionsub.media.outputs import write_atomically
from visionsub.motion.files.matlab import read_mat_tracks
from visionsub.motion.files.tracks_csv import HEADER, format_rows, read_csv_chunks
from visionsub.motion.frames import SegmentedFrame, check_segmented_frame
from visionsub.motion.track_table import TrackTable

TRACK_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".mat"})
BATCH_ROWS = 3_000_000  # sorted at a time; three times the row limit of a spreadsheet
MAX_ROWS = 20_000_000  # in memory at once: 1.2 GB during concatenation
MAX_COORDINATE_PX = 1e7
MAX_TIME_S = 1e10
UNSORTED_MESSAGE = f"it has over {BATCH_ROWS:,} rows that are not in order; sort them by frame"


def read_tracks(path: str | os.PathLike[str]) -> TrackTable:
    """Read a track file. Its labels are ignored.

    Parameters
    ----------
    path : path
        A CSV with the columns track, frame, x, y and optionally time, or a Hopkins 155 `.mat`.

    Returns
    -------
    TrackTable
        The observations, sorted by frame and track.

    Raises
    ------
    InputError
        If the file is missing, malformed, or has over 20 million rows.
    """
    batches: list[TrackTable] = []
    for batch in read_batches(_validate_path(path)):
        batches.append(batch)
        if sum(map(len, batches)) > MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows; use visionsub motion segment")
    return TrackTable.concatenate(batches)


def read_batches(path: Path) -> Iterator[TrackTable]:
    """Read a track file in constant memory.

    Parameters
    ----------
    path : Path
        As in `read_tracks`.

    Yields
    ------
    TrackTable
        Batches of whole frames, of about `BATCH_ROWS` rows. Most files are one batch.
    """
    read_header(path, 1)
    try:
        if path.suffix.lower() == ".mat":
            yield _sort_and_validate(TrackTable.from_array(read_mat_tracks(path)))
        else:
            yield from map(_sort_and_validate, _batch_whole_frames(read_csv_chunks(path)))
    except InputError as error:
        raise InputError(f"cannot read tracks from {path}: {error}") from error
    except OSError as error:
        raise make_read_error(path, error) from error


def write_tracks(path: str | os.PathLike[str], frames: Iterable[SegmentedFrame]) -> None:
    """Write labeled tracks as CSV, one frame at a time.

    Parameters
    ----------
    path : path
        The file to write. It is replaced only after the last frame.
    frames : iterable of SegmentedFrame
        From `segment_frames`, `segment_sightings` or `VideoSegmentation.frames`.
    """
    if not isinstance(frames, Iterable):
        raise InputError(
            f"frames must be an iterable of SegmentedFrame, not {type(frames).__name__}; "
            "give segment_frames(...) or segment_video(...).frames"
        )
    with (
        write_atomically(_validate_path(path)) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write(HEADER)
        file.writelines(format_rows(check_segmented_frame(frame)) for frame in frames)


def _validate_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a str or a Path, not {type(path).__name__}")
    return Path(path)


def _batch_whole_frames(chunks: Iterable[TrackTable]) -> Iterator[TrackTable]:
    pending: list[TrackTable] = []
    last_yielded_frame = None
    for chunk in chunks:
        pending.append(chunk)
        if last_yielded_frame is not None and chunk.frame.min() <= last_yielded_frame:
            raise InputError(UNSORTED_MESSAGE)
        if sum(map(len, pending)) > BATCH_ROWS:
            table = TrackTable.concatenate(pending)
            if np.any(np.diff(table.frame) < 0) or table.frame[0] == table.frame[-1]:
                raise InputError(UNSORTED_MESSAGE)
            split = int(np.searchsorted(table.frame, table.frame[-1]))
            pending, last_yielded_frame = [table[split:]], table.frame[split - 1]
            yield table[:split]
    yield TrackTable.concatenate(pending)


def _sort_and_validate(table: TrackTable) -> TrackTable:
    """Sort by frame and track, and drop the rows whose position is NaN."""
    order = np.lexsort((table.track, table.frame))
    table = table[order[~np.isnan(table.xy[order]).any(axis=1)]]
    is_same_frame = np.diff(table.frame, prepend=-1) == 0
    time_steps = np.diff(table.time.clip(-MAX_TIME_S, MAX_TIME_S), prepend=0)
    is_invalid_by_message = {
        "has a negative frame; count frames from 0": table.frame < 0,
        "occurs twice; delete one row": is_same_frame & (np.diff(table.track, prepend=0) == 0),
        f"has a coordinate beyond {MAX_COORDINATE_PX:g}; give pixels": (
            np.abs(table.xy).max(axis=1) > MAX_COORDINATE_PX
        ),
        "has no time or a time that is inconsistent with its frame; correct the time column": (
            ~(np.abs(table.time) < MAX_TIME_S)
            | np.where(is_same_frame, time_steps != 0, time_steps < 0)
        ),
    }
    for message, is_invalid in is_invalid_by_message.items():
        if is_invalid.any():
            row = is_invalid.argmax()
            raise InputError(f"track {table.track[row]} in frame {table.frame[row]} {message}")
    return table
