"""Conforming one row in plain Python, for services that score a request at a time.

Only ordinary cells are read here. Any other is left to `Conformer`, which defines the
result; a property test holds the two to each other.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np

from woodlot.errors import notify
from woodlot.tables.parse.levels import UNTIDY
from woodlot.tables.parse.numbers import EXACT_IN_FLOAT
from woodlot.tables.schema.cell_notices import Findings
from woodlot.tables.schema.column import Column

_NUMBER_TYPES = {float, int, bool, np.float64, np.int64, np.int32, np.bool_}
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_MARK = re.compile("[.,]")
_NAIVE_ISO = re.compile(
    r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?"
)


def conform_ordinary(row: Mapping[str, Any], columns: Sequence[Column]) -> dict[str, Any]:
    """Return the values of the row's ordinary cells, and give their notices."""
    values, problems = {}, list[tuple[Column, str, Any]]()
    for column in columns:
        try:
            cell = row[column.name]
            is_blank = cell is None or (
                isinstance(cell, float | str) and (cell != cell or cell == "")
            )
            value = values[column.name] = None if is_blank else _READERS[column.kind](column, cell)
        except (KeyError, ValueError):
            if column.kind == "number" and _MARK.search(str(row.get(column.name))):
                return {}  # The other numbers may show what its point or comma means.
            continue
        if value is None:
            if column.complete:
                problems.append((column, "blank", None))
        elif column.kind == "category" and value not in column.level_set:
            problems.append((column, "unseen", str(cell)))
        elif column.kind == "number" and column.is_far_out(abs(value)):
            problems.append((column, "far", value))
    if problems:
        findings = Findings()
        for problem in problems:
            findings.add(*problem)
        findings.report((column for column, _, _ in problems), notify)
    return values


# Each reader raises ValueError for a cell that is not ordinary.
def _number(column: Column, cell: Any) -> float:
    if type(cell) is str:
        parts = _PLAIN_NUMBER.fullmatch(cell)
        # The point of 1.234 may be a thousands mark.
        may_group = column.whole or column.style == ","
        if not parts or (may_group and len(parts[1] or "") == 4):
            raise ValueError
    elif type(cell) not in _NUMBER_TYPES or not -EXACT_IN_FLOAT < cell < EXACT_IN_FLOAT:
        raise ValueError
    if "%" in column.signs and abs(float(cell)) > 2 * column.largest:
        raise ValueError
    if column.float_bits == 16:
        raise ValueError
    return float(str(np.float32(float(cell)))) if column.float_bits == 32 else float(cell)


def _date(column: Column, cell: Any) -> datetime:
    if type(cell) is datetime and cell.tzinfo is None:
        return cell
    if type(cell) is date:
        return datetime(cell.year, cell.month, cell.day)
    if type(cell) is str and _NAIVE_ISO.fullmatch(cell):
        return datetime.fromisoformat(cell)
    raise ValueError


def _text(column: Column, cell: Any) -> str:
    text = str(cell) if type(cell) in (int, bool) else cell
    if type(text) is not str or UNTIDY.search(text) or (column.notation and "." in text):
        raise ValueError
    is_code = column.code_width and text.isascii() and text.isdigit()
    return text.zfill(column.code_width) if is_code else text


def _level(column: Column, cell: Any) -> str | None:
    if type(cell) in (str, int, bool) and (text := str(cell)) in column.level_set:
        return text
    return column.level_of(_text(column, cell))


_READERS: dict[str, Callable[[Column, Any], Any]] = {
    "number": _number,
    "date": _date,
    "text": _text,
    "category": _level,
}
