"""The tracks CSV, as visionsub writes it and as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from visionsub.errors import InputError
from visionsub.media.video_decoder import DEFAULT_FPS
from visionsub.motion.frames import SegmentedFrame
from visionsub.motion.track_table import TrackTable

HEADER = "track,frame,time,x,y,label\n"
COLUMN_DTYPES = {"track": "f8", "frame": "f8", "time": "f8", "x": "f4", "y": "f4"}
INTEGER_LIMITS = {"track": 2**53, "frame": 2**31}  # parsed as floats, as many programs write 7.0
REQUIRED_COLUMNS = {"track", "frame", "x", "y"}
OPTIONAL_CELL_COLUMNS = {"time", "x", "y"}  # empty where a track is not observed
DELIMITERS = ",;\t|"
MAX_HEADER_SEARCH_LINES = 20  # a title may precede the header
MAX_LINE_CHARACTERS = 2000
CHUNK_LINES = 20_000
SPREADSHEET_ROW_LIMITS = (2**16, 2**20)  # a spreadsheet drops the rows beyond these
MISSING_VALUES = ("", "na", "n/a", "#n/a", "<na>", "null", "none")  # of pandas, R, Excel and SQL
OPEN_QUOTE_MESSAGE = "a cell has an unclosed quote or a line break; remove it"
SWAP_DECIMAL_MARKS = str.maketrans(",.", ".,")  # a point among decimal commas then fails to parse

type NumberedLine = tuple[int, str]


def format_rows(frame: SegmentedFrame) -> str:
    """Return the CSV lines of one frame, with the columns of `HEADER`."""
    row_format = f"%d,{frame.index},{frame.time:.6f},%.2f,%.2f,%d\n"
    values = np.column_stack([frame.ids, frame.xy.astype(object), frame.labels])
    return row_format * len(values) % tuple(values.flat)


def read_csv_chunks(path: Path) -> Iterator[TrackTable]:
    """Yield the rows in chunks, in file order. Columns are identified by name."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = _read_nonempty_lines(file)
        parser, last_line_number = _parse_header(lines), 0
        while chunk := list(islice(lines, CHUNK_LINES)):
            rows, last_line_number = parser.parse_chunk(chunk), chunk[-1][0]
            time = rows["time"] if "time" in parser.column_names else rows["frame"] / DEFAULT_FPS
            track, frame = rows["track"].astype(np.int64), rows["frame"].astype(np.int32)
            yield TrackTable(track, frame, time, np.column_stack([rows["x"], rows["y"]]))
    if last_line_number in SPREADSHEET_ROW_LIMITS:
        raise InputError(
            f"it ends at row {last_line_number:,}, where spreadsheets truncate; "
            "use the original file"
        )
    if not last_line_number:
        raise InputError("it has a header but no tracks; give tracks of a textured video")


@dataclass
class _RowParser:
    delimiter: str
    column_names: list[str]
    has_decimal_comma: bool | None = None  # detected in the first chunk

    def parse_chunk(self, chunk: list[NumberedLine]) -> NDArray[Any]:
        lines = [line for _, line in chunk]
        if self.has_decimal_comma is None:
            has_inner_comma = bool(re.search(r"\d,\d", "".join(lines)))
            self.has_decimal_comma = self.delimiter != "," and has_inner_comma
        try:
            return self._parse_lines(lines)
        except ValueError:
            messages = (self._describe_error(number, line) for number, line in chunk)
            raise InputError(next(filter(None, messages), OPEN_QUOTE_MESSAGE)) from None

    def _parse_lines(self, lines: list[str]) -> NDArray[Any]:
        if self.has_decimal_comma:
            lines = [line.translate(SWAP_DECIMAL_MARKS) for line in lines]
        dtype = [
            (name, COLUMN_DTYPES[name]) if name in COLUMN_DTYPES else (f"unused {index}", "U1")
            for index, name in enumerate(self.column_names)
        ]
        load = partial(np.loadtxt, lines, dtype, None, self.delimiter, quotechar='"', ndmin=1)
        try:
            rows: NDArray[Any] = load()
        except ValueError:  # converters are slow, and most files have no missing value
            indices = [
                i for i, name in enumerate(self.column_names) if name in OPTIONAL_CELL_COLUMNS
            ]
            rows = load(converters=dict.fromkeys(indices, _parse_optional_number))
        if len(rows) < len(lines):
            raise ValueError(OPEN_QUOTE_MESSAGE)
        for name, limit in INTEGER_LIMITS.items():
            if not np.all((np.abs(rows[name]) < limit) & (np.rint(rows[name]) == rows[name])):
                raise ValueError(f"not an integer in column {self.column_names.index(name) + 1}")
        return rows

    def _describe_error(self, line_number: int, line: str) -> str | None:
        try:
            self._parse_lines([line])
        except ValueError as error:
            column = re.search(r"column (\d+)", str(error))
            cells = _split_cells(line, self.delimiter)
            if column is None or len(cells) != len(self.column_names):
                return (
                    f"line {line_number} has {len(cells)} cells, but the header has "
                    f"{len(self.column_names)}; correct or delete it"
                )
            name, cell = self.column_names[int(column[1]) - 1], cells[int(column[1]) - 1]
            expected = "an integer" if name in INTEGER_LIMITS else "a number"
            return (
                f"line {line_number} has {cell[:30]!r} for {name}; write {expected}, "
                "with no thousands separator and one kind of decimal mark in the file"
            )
        return None


def _parse_optional_number(cell: str) -> float:
    return np.nan if cell.strip().lower() in MISSING_VALUES else float(cell)


def _read_nonempty_lines(file: TextIO) -> Iterator[NumberedLine]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"line {number} is too long ({MAX_LINE_CHARACTERS:,} characters or more) "
                "for a table of tracks; check the file"
            )
        if line.lstrip(DELIMITERS + ' "\n'):
            yield number, line


def _parse_header(lines: Iterator[NumberedLine]) -> _RowParser:
    for _, line in islice(lines, MAX_HEADER_SEARCH_LINES):
        for delimiter in DELIMITERS:
            names = [cell.strip().lower() for cell in _split_cells(line, delimiter)]
            if set(names) >= REQUIRED_COLUMNS:
                if duplicates := [name for name in COLUMN_DTYPES if names.count(name) > 1]:
                    raise InputError(f"it has two columns named {duplicates[0]}; delete one")
                return _RowParser(delimiter, names)
    raise InputError(
        "no header names the columns track, frame, x and y; save it as UTF-8 CSV with one"
    )


def _split_cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter))
