"""Choosing the separator of a text file. The header decides, since a cell may hold `a;b;c`."""

import csv
import re
from contextlib import suppress

from woodlot.tables.layout.header_footer import Row, filled, is_data

SEPARATORS = [",", ";", "\t", "|"]
NO_SEPARATOR = "\x1f"
"""Stands for the separator of a table with one column."""

_LONG_RUN = re.compile(r'[^,;\t|"\r\n]{200,}')
_EXCERPT_CHARACTERS, _EXCERPT_LINES = 20_000, 50
_FOOTER_ROWS = 5
_RUN_ROWS = 20


def detect_separator(lines: list[str]) -> str:
    """Return the separator of a file that begins with these lines."""
    lines = [line for line in lines if line.strip("\r\n")]
    splits = {mark: _split(lines, mark) for mark in SEPARATORS if any(mark in x for x in lines)}
    if not splits:
        return ","
    if not any(len(rows[0]) > 1 or _has_titled_table(rows) for rows in splits.values()):
        return NO_SEPARATOR
    starts = {mark: _first_split_run(rows) for mark, rows in splits.items()}
    earliest = [mark for mark, start in starts.items() if start == min(starts.values())]
    return earliest[0] if len(earliest) == 1 else _most_regular(lines, earliest)


def _split(lines: list[str], separator: str) -> list[Row]:
    """Return the rows, without the last few if they have one cell, as notes do."""
    rows: list[Row] = []
    with suppress(csv.Error):  # Reading the file names the line.
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    last_split = max((position for position, row in enumerate(rows) if len(row) > 1), default=0)
    return rows[: max(last_split + 1, len(rows) - min(_FOOTER_ROWS, len(rows) // 3))] or [[]]


def _has_titled_table(rows: list[Row]) -> bool:
    """Return whether a first row of one cell is a title, and not the name of the only column."""
    split = [position for position, row in enumerate(rows) if len(row) > 1]
    if len(split) < 2:
        return False
    header, late = rows[split[0]], rows[max(split[0], len(rows) // 2) :]
    if 4 * sum(len(row) > 1 for row in late) < 3 * len(late):
        return False
    # Names are not numbers, and do not come again as values.
    values = {cell for row in rows[split[0] + 1 :] if row != header for cell in row}
    n_values = sum(cell in values for cell in header if cell)
    return bool(values) and not is_data(header) and n_values < max(1, filled(header))


def _first_split_run(rows: list[Row]) -> float:
    """Return the first row from which on the rows have several cells."""
    is_split = [len(row) > 1 for row in rows]
    starts = (start for start in range(len(rows)) if all(is_split[start : start + _RUN_ROWS]))
    start = next(starts, None)
    # One line by itself, such as a title with a comma, shows less than any run.
    return float("inf") if start is None or start == len(rows) - 1 else start


def _most_regular(lines: list[str], candidates: list[str]) -> str:
    import clevercsv

    # The detector's time grows with the square of a cell's length.
    text = _LONG_RUN.sub("x", "".join(lines[:_EXCERPT_LINES]).replace("\0", ""))
    dialect = clevercsv.Detector().detect(text[:_EXCERPT_CHARACTERS], delimiters=candidates)
    return (dialect and dialect.delimiter) or candidates[0]
