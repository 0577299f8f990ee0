"""Recognising the rows around a table that are not data: titles, units, totals and notes.

Each rule asks for positive evidence, since dropping a real row is worse than keeping a note.
"""

import math
import re
import unicodedata
from collections import Counter

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.names import nameless
from woodlot.tables.parse.cells import is_blank
from woodlot.tables.parse.numbers import CURRENCIES, read_numbers

Row = list[str]

# As pandas names them, so that a frame and the file that it came from have the same columns.
UNNAMED = "Unnamed: "
COMMENT_MARKS = ("# ", "```")
SUM_WORD = (
    r"(?:(?:grand|sub|overall|sous|zwischen)[ -]?)?"
    r"(?:total[se]?|totaal|sum(?:me|a)?|gesamt(?:summe)?|итого|всего|[合总小]计|[合小]計|[합소]계)"
)
SUM_TOLERANCE = 1e-3

_MAX_FOOTER_ROWS = 20
_ROWS_TO_SUM = 100_000
_FIGURE = re.compile(rf"[-+−(.{CURRENCIES} ]*\d[-+\d\s.,:/'%)eETZ{CURRENCIES}]*")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")
_MEAN_WORD = r"(?:(?:grand|sub|overall)[ -]?)?(?:average|mean)"
_TOTAL = re.compile(rf"(?i)(?:{SUM_WORD}|{_MEAN_WORD})(?: .{{0,20}})?:?")
_NOTE = re.compile(r"[*#©†]+ |(?:sources?|notes?)\b.*:|\(?\d+ rows?\b", re.IGNORECASE)


def filled(row: Row) -> int:
    """Return the number of cells that hold something."""
    return len(list(filter(str.strip, row)))


def find_header(rows: list[Row]) -> int:
    """Return the position of the row with the column names, among a file's first rows."""
    # A first row that is as full as any can be spares counting the others' cells.
    is_full = filled(rows[0]) == max(map(len, rows)) and not rows[0][0].startswith(COMMENT_MARKS)
    counts = [filled(row) for row in (rows[:1] if is_full else rows)]
    fullest = sorted(counts, reverse=True)
    # The second fullest row, since a single one may have too many fields.
    usual = fullest[1] if len(fullest) > 2 and fullest[2] > 1 else fullest[0]
    candidates = [position for position, count in enumerate(counts) if count]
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
    if len(row) < 2:
        return False
    units: list[str] = []
    others: list[str] = []
    for position, cell in enumerate(map(str.strip, row)):
        is_unit = _holds_figures(below, position)
        if is_unit and (_FIGURE.match(cell) or len(cell) > 20):
            return False
        (units if is_unit else others).append(cell)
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
    n_footer = 0
    while n_footer < min(_MAX_FOOTER_ROWS, len(cells) - 2):
        position = len(cells) - n_footer - 1
        row = _tidy_row(cells.row(position))
        follows_gap = any(0 <= position - gap < 5 for gap in gaps)
        above = cells.head(position).tail(_ROWS_TO_SUM)
        is_all = is_whole and position <= _ROWS_TO_SUM
        if not (_is_note(row, above, follows_gap) or _is_total(row, above, is_all)):
            break
        n_footer += 1
    return n_footer


def _tidy_row(cells: tuple[str | None, ...]) -> Row:
    return [(cell or "").strip() for cell in cells]


def _last_rows(cells: pl.DataFrame) -> list[Row]:
    return list(map(_tidy_row, cells.tail(99).rows()))


def _is_title(row: Row, below: list[Row], usual: int) -> bool:
    if not below:
        return False
    if row[0].startswith(COMMENT_MARKS) and len(row) != len(below[-1]):
        return True
    # A header may leave the first column, the row numbers, without a name.
    has_row_numbers = not row[0].strip() and bool(below[0][0].strip())
    if filled(row) + has_row_numbers >= usual:
        return False
    data = below[1:] or below
    names = [cell.strip() for i, cell in enumerate(below[0]) if _holds_figures(data, i)]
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


def _holds_figures(rows: list[Row], position: int) -> bool:
    """Return whether a column holds numbers or dates in these rows."""
    cells = [row[position] for row in rows[:20] if position < len(row)]
    return sum(1 if _FIGURE.fullmatch(cell) else -4 for cell in cells if not is_blank(cell)) > 0


def _is_note(row: Row, above: pl.DataFrame, follows_gap: bool) -> bool:
    position, text = next(((i, cell) for i, cell in enumerate(row) if cell), (0, ""))
    if filled(row) > 1 + text.endswith(":") or _FIGURE.fullmatch(text) or is_blank(text):
        return False
    tail = _last_rows(above)
    data = [other for other in tail if filled(other) > 1]
    if position > 1 or 2 * len(data) < len(tail) or any(text == o[position] for o in data):
        return False
    n_words = len(text.split())
    is_wordy = n_words > 1 + 2 * max((len(other[position].split()) for other in data), default=0)
    is_marked = bool(_NOTE.match(text)) or text.endswith(":") or (follows_gap and n_words > 1)
    return is_wordy or is_marked or _holds_figures(data, position)


def _is_total(row: Row, above: pl.DataFrame, is_all: bool) -> bool:
    words = [
        (i, cell) for i, cell in enumerate(row) if not (is_blank(cell) or _FIGURE.fullmatch(cell))
    ]
    if len(words) > 1 or (words and not _TOTAL.fullmatch(words[0][1])):
        return False
    figures = [position for position, cell in enumerate(row) if _FIGURE.fullmatch(cell)]
    if not words:
        is_possible = len(above) >= 5 and len(figures) >= 1 + (filled(row) == len(row))
        return is_possible and all(_is_sum(row[i], above[:, i], is_all, 2) for i in figures)
    (label_at, label), tail = words[0], _last_rows(above)
    if any(other[label_at] == label for other in tail):
        return False
    # A firm may be called Total, so the rest of the row has to agree with the label.
    always_filled = [i for i in range(len(row)) if all(other[i] for other in tail[:20])]
    return (
        _holds_figures(tail, label_at)
        or any(not row[position] for position in always_filled)
        or any(_is_sum(row[position], above[:, position], is_all, 1) for position in figures)
    )


def _is_sum(cell: str, above: pl.Series, is_all: bool, min_terms: int) -> bool:
    values = read_numbers(pl.concat([nameless(above), pl.Series([cell])])).values.cast(pl.Float64)
    total, terms = values[-1], values.head(-1)
    if total is None or (terms != 0).sum() < min_terms:
        return False
    if is_all:
        return math.isclose(total, terms.sum(), rel_tol=SUM_TOLERANCE)
    # Only the last rows are at hand, and the total of all must be at least theirs.
    return bool((terms >= 0).all()) and total >= terms.sum()
