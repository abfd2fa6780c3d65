"""Reading a CSV or TSV table, as spreadsheets save it, as numeric features and a label column."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.validation import check_finite
from visionsub.errors import InputError
from visionsub.media.inputs import read_header
from visionsub_apps.tasks.explore.numerals import (
    DecimalMark,
    detect_decimal_mark,
    is_number,
    parse_number,
)
from visionsub_apps.tasks.explore.table_layout import TableLayout, detect_layout, iter_records

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
MAX_TABLE_BYTES = 2**27  # at two bytes a cell, the value limit of an array
MAX_TABLE_ROWS = 1_000_000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # those of Excel's three text formats
LABEL_NAMES = ("label", "labels", "class", "target", "category", "cluster", "group")
MAX_DEFAULT_LABEL_COUNT = 40  # a text column with more distinct values holds names, not classes
MAX_LABEL_LENGTH = 100  # characters; every label is stored at the width of the longest
IDENTIFIER_PATTERN = re.compile(r"(.*[ _])?id|index|date|timestamp|unnamed: 0", re.IGNORECASE)
SUMMARY_PATTERN = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """The complete rows of a table. `warnings` names the rows and columns that were left out."""

    values: FloatArray  # (n, features)
    row_indices: IntArray  # (n,), counted from the first data row
    feature_names: list[str]
    label_name: str | None
    labels: NDArray[Any] | None  # (n,), strings
    warnings: tuple[str, ...]


def read_table(
    path: Path, label_name: str | None = None, decimal_mark: DecimalMark | None = None
) -> Table:
    """Read a table with one sample per row, or raise `InputError`.

    `label_name` is a column's name or its number, from 1. By default it is inferred, as is
    `decimal_mark`.
    """
    read_header(path, 1)
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes; use a .npy file")
    text = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=10).best()
    if text is None:
        raise InputError(f"{path} is not text; save it as CSV UTF-8")
    try:
        return _parse_table(str(text), label_name, decimal_mark)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _parse_table(text: str, label_name: str | None, decimal_mark: DecimalMark | None) -> Table:
    layout = detect_layout(text, label_name)
    label_column = _find_column(layout, label_name) if label_name else _find_label_column(layout)
    columns = [index for index in layout.numeric_columns if index != label_column]
    sample_cells = (cells[index] for _, cells in layout.sample for index in columns)
    decimal_mark = decimal_mark or detect_decimal_mark(sample_cells, layout.delimiter)
    numbers, lines, labels, warnings = array("d"), [], [], list[str]()
    for line, cells in _iter_data_records(text, layout, warnings):
        numbers.extend(_parse_cells(line, cells, columns, layout, decimal_mark))
        lines.append(line)
        labels.append("" if label_column is None else cells[label_column][:MAX_LABEL_LENGTH])
    values = np.array(numbers).reshape(len(lines), len(columns))
    is_feature = _select_features(values, [layout.names[index] for index in columns])
    features = list(compress(columns, is_feature))
    values = values[:, is_feature]
    is_complete = ~np.isnan(values).any(axis=1)
    check_finite(values[is_complete], "a column")
    used_columns = {*features, label_column}
    if ignored := [name for i, name in enumerate(layout.names) if name and i not in used_columns]:
        warnings.append(f"ignored text, identifier or mostly empty columns: {', '.join(ignored)}")
    if not is_complete.all():
        warnings.append(
            f"skipped {(~is_complete).sum():,} of {len(lines):,} rows with missing values, "
            f"the first on line {lines[is_complete.argmin()]}"
        )
    if len(features) < 2 or not is_complete.any():
        raise InputError("it has no complete row with 2 or more numeric features")
    return Table(
        values[is_complete],
        np.flatnonzero(is_complete),
        [layout.names[index] for index in features],
        None if label_column is None else layout.names[label_column],
        None if label_column is None else np.array(labels)[is_complete],
        tuple(warnings),
    )


def _iter_data_records(
    text: str, layout: TableLayout, warnings: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield full-width records, without repeated headers, notes and summary rows."""
    width, first_line, count = len(layout.names), layout.sample[0][0], 0
    first_cells = [cells[0] for _, cells in layout.sample]
    for line, cells in iter_records(text, layout.delimiter):
        if line < first_line or cells == layout.names:
            continue
        is_note = not any(cells[1:]) and not is_number(cells[0]) and "\n" not in cells[0]
        is_summary = SUMMARY_PATTERN.fullmatch(cells[0]) and first_cells.count(cells[0]) <= 1
        if is_note or is_summary:
            warnings.append(f"skipped line {line}, which is not a sample: {cells[0][:40]!r}")
            continue
        if len(cells) <= layout.numeric_columns[-1] or any(cells[width:]):
            raise InputError(f"line {line} has {len(cells)} cells; expected {width}")
        if (count := count + 1) > MAX_TABLE_ROWS:
            raise InputError(f"it is over the limit of {MAX_TABLE_ROWS:,} rows; save a subset")
        yield line, cells + [""] * (width - len(cells))


def _parse_cells(
    line: int, cells: list[str], columns: list[int], layout: TableLayout, decimal_mark: DecimalMark
) -> Iterator[float]:
    for index in columns:
        if (value := parse_number(cells[index], decimal_mark)) is None:
            raise InputError(
                f"line {line} has {cells[index][:30]!r} in column {layout.names[index]!r}; write "
                f"a number with the decimal mark {decimal_mark!r}, or leave the cell empty"
            )
        yield value


def _find_column(layout: TableLayout, name: str) -> int:
    folded_names = [column_name.casefold() for column_name in layout.names]
    if name in layout.names:
        return layout.names.index(name)
    if name.casefold() in folded_names:
        return folded_names.index(name.casefold())
    if name.isdecimal() and 1 <= int(name) <= len(layout.names):
        return int(name) - 1
    raise InputError(f"--label {name!r} is none of its columns: {', '.join(layout.names[:30])}")


def _find_label_column(layout: TableLayout) -> int | None:
    """Return the column with a conventional name, or else the text column of fewest values."""
    for index, name in enumerate(layout.names):
        if name.casefold() in LABEL_NAMES:
            return index
    max_count = min(MAX_DEFAULT_LABEL_COUNT, len(layout.sample) // 2)
    counts = {}
    for index in sorted(set(range(len(layout.names))) - set(layout.numeric_columns), reverse=True):
        values = {cells[index] for _, cells in layout.sample} - {""}
        if 0 < len(values) <= max_count and any(map(str.isalpha, "".join(values))):  # not dates
            counts[index] = len(values) if len(values) > 1 else max_count + 1
    # A constant column comes last: in a sorted table, the classes may change after the sample.
    return min(counts, key=counts.__getitem__, default=None)


def _select_features(values: FloatArray, names: list[str]) -> BoolArray:
    """Exclude identifiers, a leading row number, and columns that are mostly missing."""
    is_feature = np.array([not IDENTIFIER_PATTERN.fullmatch(name) for name in names], bool)
    if len(values) and len(names) > 2:
        is_row_number = values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all()
        is_feature[0] &= bool(names[0]) and not is_row_number
    is_feature &= 2 * np.isnan(values).sum(axis=0) < len(values)
    return is_feature
