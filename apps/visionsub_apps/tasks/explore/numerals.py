"""Numbers as spreadsheets display them: decimal commas, digit groups, currencies, percentages."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from visionsub.errors import InputError

type DecimalMark = Literal[".", ","]

MISSING_VALUES = frozenset({"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
DECORATIONS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--", "$€£¥%")
GROUP_SEPARATORS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
NUMERAL_PATTERNS = {
    mark: re.compile(
        rf"([+-]?)\s*([1-9]\d{{0,2}}(?:[{other}{GROUP_SEPARATORS}]\d{{2,3}})*"
        rf"[{other}{GROUP_SEPARATORS}]\d{{3}}|\d*)(?:[{mark}](\d*))?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def parse_number(cell: str, decimal_mark: DecimalMark) -> float | None:
    """Return the value of a stripped cell, NaN if it is missing, or None if it is text."""
    if "_" not in cell and (decimal_mark == "." or "." not in cell):
        with suppress(ValueError):
            return float(cell.replace(decimal_mark, "."))
    if cell.lower() in MISSING_VALUES:
        return math.nan
    text = cell.translate(DECORATIONS).strip()
    if text.startswith("(") and text.endswith(")"):  # an accountant's negative number
        text = "-" + text[1:-1].strip()
    match = NUMERAL_PATTERNS[decimal_mark].fullmatch(text)
    if not match or not (match[2] or match[3]):
        return None
    sign, integer, fraction, exponent = match.groups("")
    value = float(f"{sign}{re.sub(r'\D', '', integer)}.{fraction}{exponent}")
    return value / 100 if "%" in cell else value


def is_number(cell: str) -> bool:
    """Whether a stripped cell is a number, and not a missing one, with either decimal mark."""
    value = parse_number(cell, ".")
    value = parse_number(cell, ",") if value is None else value
    return value is not None and not math.isnan(value)


def detect_decimal_mark(cells: Iterable[str], delimiter: str) -> DecimalMark:
    """Return the mark that most `cells` require; raise `InputError` if both readings are likely."""
    point_count, comma_count, ambiguous_cell = 0, 0, None
    for cell in cells:
        as_point, as_comma = parse_number(cell, "."), parse_number(cell, ",")
        point_count += as_point is not None and as_comma is None
        comma_count += as_comma is not None and as_point is None
        is_ambiguous = as_point and as_comma and ("," in cell or ("." in cell and delimiter == ";"))
        ambiguous_cell = ambiguous_cell or (cell if is_ambiguous else None)
    if ambiguous_cell and not point_count and not comma_count:
        raise InputError(
            f"{ambiguous_cell!r} may have a decimal mark or a thousands separator; "
            "pass --decimal point or --decimal comma"
        )
    return "," if comma_count > point_count else "."
