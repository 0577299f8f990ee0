"""Recognising the rows around a table that are not data: titles, units, totals and notes.

Each rule asks for positive evidence, since dropping a real row is worse than keeping a note.
"""

import math
import re
import unicodedata
from collections import Counter

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.cells import is_blank
from woodlot.tables.names import nameless
from woodlot.tables.numbers import CURRENCIES, read_numbers

Row = list[str]

# As pandas names them, so that a frame and the file that it came from have the same columns.
UNNAMED = "Unnamed: "

_MAX_FOOTER_ROWS = 20
_ROWS_TO_SUM = 100_000
_FIGURE = re.compile(rf"[-+−(.{CURRENCIES} ]*\d[-+\d\s.,:/'%)eETZ{CURRENCIES}]*")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")
_TOTAL = re.compile(
    r"(?:(?:grand|sub|overall)[ -]?)?(?:total[se]?|totaal|sum(?:me|a)?|gesamt(?:summe)?|average"
    r"|mean|итого|всего|合计|总计|合計|합계)(?: .{0,20})?:?",
    re.IGNORECASE,
)
_NOTE = re.compile(r"[*#©†]+ |(?:sources?|notes?)\b.*:|\(?\d+ rows?\b", re.IGNORECASE)


def filled(row: Row) -> int:
    """Return the number of cells that hold something."""
    return sum(1 for cell in row if cell.strip())


def find_header(rows: list[Row]) -> int:
    """Return the position of the row with the column names, among a file's first rows."""
    counts = sorted(map(filled, rows), reverse=True)
    # The second fullest row, since a single one may have too many fields.
    usual = counts[1] if len(counts) > 2 and counts[2] > 1 else counts[0]
    candidates = [position for position, row in enumerate(rows) if filled(row)]
    for turn, position in enumerate(candidates):
        row, below = rows[position], [rows[later] for later in candidates[turn + 1 :]]
        if not _is_title(row, below, usual):
            break
    if not _is_data(row):
        return position
    if turn and not _is_data(rows[candidates[turn - 1]]):
        return candidates[turn - 1]
    raise WoodlotError(
        f"Row {position + 1} holds numbers where the column names should be. Give "
        f"--header-row 0 if there are no names, or --header-row {position + 1} if these are they."
    )


def column_names(header: Row) -> list[str]:
    """Return the header's names, tidied, and refuse two that are the same."""
    names = [
        " ".join(unicodedata.normalize("NFC", cell).split()) or f"{UNNAMED}{position}"
        for position, cell in enumerate(header)
    ]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise WoodlotError(
            f"{count} columns are named {name!r}. Rename all but one, or check --header-row."
        )
    return names


def is_units_row(row: Row, below: list[Row]) -> bool:
    """Return whether `row` has units, such as kg or a dash, over every column of numbers."""
    numeric = _figure_columns(below)
    units = [cell.strip() for position, cell in enumerate(row) if position in numeric]
    others = [cell.strip() for position, cell in enumerate(row) if position not in numeric]
    if len(row) < 2 or any(_FIGURE.match(unit) or len(unit) > 20 for unit in units):
        return False
    n_named = sum(not is_blank(unit) and not re.search(r" \d|inf", unit) for unit in units)
    if any(cell not in ("", "-") for cell in others):
        seen = {cell for other in below for cell in other}
        return n_named >= 2 and not seen.intersection(filter(None, others))
    return n_named > 0 or set(units) - {""} == {"-"}


def count_footer_rows(cells: pl.DataFrame, gaps: set[int], is_whole: bool) -> int:
    """Return how many of the last rows are totals or notes.

    `gaps` has the rows that follow an empty line. `is_whole` says that `cells` is all the table.
    """
    if cells.width < 2:
        return 0
    tail = [[(cell or "").strip() for cell in row] for row in cells.tail(100).iter_rows()]
    n_footer = 0
    while n_footer < min(_MAX_FOOTER_ROWS, len(cells) - 2):
        position = len(cells) - n_footer - 1
        row = tail.pop()
        follows_gap = any(0 <= position - gap < 5 for gap in gaps)
        above = cells.head(position).tail(_ROWS_TO_SUM)
        is_all = is_whole and position <= _ROWS_TO_SUM
        if not (_is_note(row, tail, follows_gap) or _is_total(row, tail, above, is_all)):
            break
        n_footer += 1
    return n_footer


def _is_title(row: Row, below: list[Row], usual: int) -> bool:
    if not below:
        return False
    if row[0].startswith(("# ", "```")) and len(row) != len(below[-1]):
        return True
    # A header may leave the first column, the row numbers, without a name.
    has_row_numbers = not row[0].strip() and bool(below[0][0].strip())
    if filled(row) + has_row_numbers >= usual:
        return False
    numeric = _figure_columns(below[1:] or below)
    names = [cell.strip() for position, cell in enumerate(below[0]) if position in numeric]
    has_values = any(_FIGURE.fullmatch(n) and not _YEAR.fullmatch(n) for n in names)
    if filled(row) <= usual / 2:
        return not has_values or filled(below[0]) < usual
    # Names of groups of columns stand over a fuller row, which has words over the numbers.
    has_names = bool(names) and not any(is_blank(name) or _FIGURE.match(name) for name in names)
    return has_names and filled(below[0]) > filled(row)


def _is_data(row: Row) -> bool:
    """Return whether a row is mostly numbers, other than years or 0, 1, 2, ... as names."""
    cells = [cell.strip() for cell in row if cell.strip()]
    figures = [c for c in cells if _FIGURE.fullmatch(c) and not _YEAR.fullmatch(c)]
    counting = [str(number) for number in range(len(figures) + 1)]
    is_counting = figures in (counting[:-1], counting[1:])
    return 2 * len(figures) > len(cells) and not is_counting


def _figure_columns(rows: list[Row]) -> set[int]:
    """Return the positions of the columns that hold numbers or dates in these rows."""
    balance: Counter[int] = Counter()
    for row in rows[:20]:
        for position, cell in enumerate(row):
            if not is_blank(cell):
                balance[position] += 1 if _FIGURE.fullmatch(cell) else -4
    return {position for position, score in balance.items() if score > 0}


def _is_note(row: Row, above: list[Row], follows_gap: bool) -> bool:
    position, text = next(((i, cell) for i, cell in enumerate(row) if cell), (0, ""))
    if filled(row) > 1 + text.endswith(":") or _FIGURE.fullmatch(text) or is_blank(text):
        return False
    data = [other for other in above if filled(other) > 1]
    if position > 1 or 2 * len(data) < len(above) or any(text == o[position] for o in data):
        return False
    n_words = len(text.split())
    is_wordy = n_words > 1 + 2 * max((len(other[position].split()) for other in data), default=0)
    is_marked = bool(_NOTE.match(text)) or text.endswith(":") or (follows_gap and n_words > 1)
    return is_wordy or is_marked or position in _figure_columns(data)


def _is_total(row: Row, tail: list[Row], above: pl.DataFrame, is_all: bool) -> bool:
    words = [
        (i, cell) for i, cell in enumerate(row) if not (is_blank(cell) or _FIGURE.fullmatch(cell))
    ]
    if len(words) > 1 or (words and not _TOTAL.fullmatch(words[0][1])):
        return False
    figures = [position for position, cell in enumerate(row) if _FIGURE.fullmatch(cell)]
    if not words:
        is_possible = len(above) >= 5 and len(figures) >= 1 + (filled(row) == len(row))
        return is_possible and all(_is_sum(row[i], above[:, i], is_all, 2) for i in figures)
    label_at, label = words[0]
    if any(other[label_at] == label for other in tail):
        return False
    # A firm may be called Total, so the rest of the row has to agree with the label.
    always_filled = [i for i in range(len(row)) if all(other[i] for other in tail[:20])]
    return (
        label_at in _figure_columns(tail)
        or any(not row[position] for position in always_filled)
        or any(_is_sum(row[position], above[:, position], is_all, 1) for position in figures)
    )


def _is_sum(cell: str, above: pl.Series, is_all: bool, min_terms: int) -> bool:
    values = read_numbers(pl.concat([nameless(above), pl.Series([cell])])).values
    total, terms = values[-1], values.head(-1)
    if total is None or (terms != 0).sum() < min_terms:
        return False
    if is_all:
        return math.isclose(total, terms.sum(), rel_tol=1e-3)
    # Only the last rows are at hand, and the total of all must be at least theirs.
    return bool((terms >= 0).all()) and total >= terms.sum()
