"""The delimiter, header and column types of a table, inferred from its first rows."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from visionsub.errors import InputError
from visionsub_apps.tasks.explore.numerals import MISSING_VALUES, is_number, parse_number

DELIMITERS = "\t;|, "  # in order of precedence: a comma may also be a decimal mark
MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS, MIN_SAMPLE_ROWS = 1000, 20_000, 40
MAX_SAMPLE_CHARACTERS = 2**23
MAX_HEADER_SEARCH_ROWS = 20  # titles and notes may precede the header
MIN_NUMERIC_HEADER_COLUMNS = 3  # fewer cells are evenly spaced by chance

type Record = tuple[int, list[str]]  # the line number, and the stripped cells


@dataclass(frozen=True)
class TableLayout:
    """How to read the records of a table. Without a header, the names are "1", "2", …"""

    delimiter: str
    names: list[str]
    numeric_columns: list[int]
    sample: list[Record]  # the first data records, each with a cell for every name


def iter_records(text: str, delimiter: str) -> Iterator[Record]:
    """Yield the records that are not blank or comments."""
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not (cells[0].startswith("# ") and not any(cells[1:])):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} has an unclosed quote: {error}") from error


def detect_layout(text: str, label_name: str | None) -> TableLayout:
    """Choose the delimiter that gives the most rows of equal width with several numbers."""
    head = text[:MAX_SAMPLE_CHARACTERS]
    samples = {delimiter: _read_sample(head, delimiter) for delimiter in DELIMITERS}
    delimiter = max(samples, key=lambda delimiter: _score_sample(samples[delimiter]))
    records = samples[delimiter]
    if len(numeric_columns := _find_numeric_columns(records)) < 2:
        raise InputError("it has fewer than 2 columns of numbers; give one sample per row")
    width = max(_get_modal_width(records), numeric_columns[-1] + 1)
    header, start = _find_header(records, numeric_columns, label_name)
    if len(header) == width - 1 and not is_number(header[-1]) and _has_row_names(records[start:]):
        header = ["", *header]  # R's `write.table` names no column for the row names
    names = header or [str(index + 1) for index in range(width)]
    names += [""] * (width - len(names))
    sample = [(line, cells + [""] * (len(names) - len(cells))) for line, cells in records[start:]]
    if not sample:
        raise InputError("it has a header but no rows of numbers")
    return TableLayout(delimiter, names, numeric_columns, sample)


def _read_sample(text: str, delimiter: str) -> list[Record]:
    records, cell_count = [], 0
    try:
        for record in islice(iter_records(text, delimiter), MAX_SAMPLE_ROWS):
            records.append(record)
            cell_count += len(record[1])
            if cell_count > MAX_SAMPLE_CELLS and len(records) >= MIN_SAMPLE_ROWS:
                break
    except InputError:  # reading the whole table reports it, if this is the delimiter
        pass
    return records


def _score_sample(records: list[Record]) -> int:
    """Grade the uniformity of the widths coarsely, so that precedence decides a near tie."""
    last_records = records[-MIN_SAMPLE_ROWS:]
    if len(_find_numeric_columns(last_records)) < 2:
        return 0
    width = _get_modal_width(records)
    return round(sum(len(cells) == width for _, cells in last_records) / len(last_records) * 2) + 1


def _get_modal_width(records: list[Record]) -> int:
    return Counter(len(cells) for _, cells in records).most_common(1)[0][0]


def _find_numeric_columns(records: list[Record]) -> list[int]:
    """Return the columns in which most cells that are not missing are numbers."""
    votes: Counter[int] = Counter()
    for _, cells in records:
        for index, cell in enumerate(cells):
            if cell.lower() not in MISSING_VALUES:
                votes[index] += 1 if is_number(cell) else -1
    width = _get_modal_width(records) if records else 0
    return sorted(index for index, vote in votes.items() if vote > 0 and index < width)


def _find_header(
    records: list[Record], numeric_columns: list[int], label_name: str | None
) -> tuple[list[str], int]:
    """Return the header's cells, if any, and the index of the first data record."""
    header: list[str] = []
    for index, (_, cells) in enumerate(records[:MAX_HEADER_SEARCH_ROWS]):
        values = [cells[column] for column in numeric_columns if column < len(cells)]
        number_count = sum(map(is_number, values))
        text_count = sum(value.lower() not in MISSING_VALUES for value in values) - number_count
        is_title = 2 * sum(map(bool, cells)) <= len(numeric_columns)
        if number_count > text_count and not (is_title and not header):
            names_label = (
                bool(label_name) and not is_number(label_name or "") and label_name in cells
            )
            if not header and (names_label or _is_numeric_header(records[index:], numeric_columns)):
                return cells, index + 1
            return header, index
        if header and (number_count or not text_count) and index and _is_full(header, values):
            return header, index  # a data record with invalid or missing cells
        if not is_title and sum(map(bool, cells)) > sum(map(bool, header)):
            header = cells
    raise InputError(f"none of its first {MAX_HEADER_SEARCH_ROWS} rows is a row of numbers")


def _is_full(header: list[str], values: list[str]) -> bool:
    return sum(map(bool, header)) >= max(len(values), len(header) - 1)


def _is_numeric_header(records: list[Record], numeric_columns: list[int]) -> bool:
    """Whether only the first record is evenly spaced, as indices, years and wavelengths are."""

    def is_evenly_spaced(cells: list[str]) -> bool:
        values = [
            parse_number(cells[index], ".") for index in numeric_columns if index < len(cells)
        ]
        steps = np.diff([value for value in values if value is not None and np.isfinite(value)])
        is_long = len(steps) + 1 >= MIN_NUMERIC_HEADER_COLUMNS
        return bool(is_long and steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.05))

    first, *others = (cells for _, cells in records[:MIN_SAMPLE_ROWS])
    return is_evenly_spaced(first) and not any(map(is_evenly_spaced, others))


def _has_row_names(records: list[Record]) -> bool:
    is_unique = len({cells[0] for _, cells in records}) == len(records)
    return is_unique and any(cells[-1] for _, cells in records)
