"""Recognising the rows around a table that are not data: titles, units, totals and notes.

Each rule asks for positive evidence, since dropping a real row is worse than keeping a note. With
`is_strict`, for a table whose every row is to be predicted, the row must also say what it is.
"""

import math
import re
import unicodedata

import polars as pl

from woodlot.arrays import Floats
from woodlot.errors import WoodlotError
from woodlot.tables.names import nameless
from woodlot.tables.parse.cells import is_blank
from woodlot.tables.parse.numbers import CURRENCIES, read_numbers

Row = list[str]

# As pandas names them, so that a frame and the file that it came from have the same columns.
UNNAMED = "Unnamed: "
_CODE_FENCE = "```"
COMMENT_MARKS = ("# ", _CODE_FENCE)
SUM_WORD = (
    r"(?:(?:grand|sub|overall|sous|zwischen)[ -]?)?"
    r"(?:total[se]?|totaal|sum(?:me|a)?|gesamt(?:summe)?|итого|всего|[合总小]计|[合小]計|[합소]계)"
)
SUM_TOLERANCE = 1e-3

_MEAN_TOLERANCE = 0.1
_MAX_PREAMBLE_ROWS = 10
_MAX_FOOTER_ROWS = 20
_ROWS_TO_SUM = 100_000
_FIGURE = re.compile(rf"[-+−(.{CURRENCIES} ]*\d[-+\d\s.,:/'%)eETZ{CURRENCIES}]*")
_BOUNDS = "<>≤≥~="
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")
_TOTAL = re.compile(
    rf"(?i)(?:{SUM_WORD}|(?P<mean>(?:(?:grand|sub|overall)[ -]?)?(?:average|mean)))"
    r"(?P<more> .{0,20}[^:])?:?"
)
_NOTE = re.compile(r"(?i)[*#©†]+ |(?:data )?(?:sources?|notes?)[ \d]*:|\(?\d+ rows?\b")
_UNIT = re.compile(
    rf"[(\[].+[)\]]|[%°{CURRENCIES}].{{0,4}}|(?:[kcmµ]?(?:m[23²³]?|g|[lL]|s|Wh?|Pa|V|mol)"
    r"|h|min|lbs?|ft|days?|years?|USD|EUR|GBP)(?:/\w+)?"
)


def filled(row: Row) -> int:
    """Return the number of cells that hold something."""
    return len(list(filter(str.strip, row)))


def find_header(rows: list[Row], starts_as_prose: bool = False) -> int:
    """Return the position of the row with the column names, among a file's first rows."""
    n_skipped = _count_preamble(rows, starts_as_prose)
    rows = [[]] * n_skipped + rows[n_skipped:]
    # A first row that is as full as any can be spares counting the others' cells.
    is_full = filled(rows[0]) == max(map(len, rows)) > 1 and not rows[0][0].startswith(
        COMMENT_MARKS
    )
    counts = [filled(row) for row in (rows[:1] if is_full else rows)]
    fullest = sorted(counts, reverse=True)
    # The second fullest row, since a single one may have too many fields.
    usual = fullest[1] if len(fullest) > 2 and fullest[2] > 1 else fullest[0]
    candidates = [position for position, count in enumerate(counts) if count]
    for turn, position in enumerate(candidates):
        row, below = rows[position], [rows[later] for later in candidates[turn + 1 :]]
        if not _is_title(row, below, usual, is_above_gap=position + 1 not in candidates):
            break
    if not is_data(row):
        return position
    if turn and not is_data(rows[candidates[turn - 1]]):
        return candidates[turn - 1]
    raise WoodlotError(
        f"Row {position + 1} holds numbers where the column names should be. Give "
        f"--header-row 0 if there are no names, or --header-row {position + 1} if these are they."
    )


def _count_preamble(rows: list[Row], starts_as_prose: bool) -> int:
    """Return how many first rows are a title or notes, though they have as many cells as names.

    `starts_as_prose` says that the first line has a space after each separator, unlike the table.
    """
    gap = next((i for i, row in enumerate(rows[:_MAX_PREAMBLE_ROWS]) if not filled(row)), 0)
    for end in (gap, int(starts_as_prose)):
        notes, table = rows[:end], list(filter(filled, rows[end:]))
        if not notes or len(table) < max(3, end) or table[0] in notes or filled(table[0]) < 2:
            continue
        header, data = table[0], table[1:]
        figures = [i for i in range(len(header)) if _holds_figures(data, i)]
        names = [header[i].strip() for i in figures]
        are_rows = len(notes) > 1 and all(_holds_figures(notes[1:], i) for i in figures)
        seen = {cell.strip() for row in data for cell in row} - {""}
        if are_rows or seen & set(map(str.strip, header)) or not _are_names(names):
            continue
        if names or (starts_as_prose and (end == gap or len(notes[0]) != len(header))):
            return end
    return 0


def _are_names(cells: Row) -> bool:
    """Return whether the cells over columns of numbers are neither values nor mostly units."""
    if any(is_blank(cell) or _FIGURE.match(cell.lstrip(_BOUNDS)) for cell in cells):
        return False
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) <= len(cells)


def tidy_names(header: Row) -> list[str]:
    """Return the header's names with plain spacing, and a name for each column that has none."""
    return [
        " ".join(unicodedata.normalize("NFC", cell).split()) or f"{UNNAMED}{position}"
        for position, cell in enumerate(header)
    ]


def is_units_row(row: Row, below: list[Row], is_strict: bool) -> bool:
    """Return whether `row` has units, such as kg or a dash, over every column of numbers."""
    is_strict = is_strict or len(row) < 2
    units: list[str] = []
    others: dict[int, str] = {}
    for position, cell in enumerate(map(str.strip, row)):
        if not _holds_figures(below, position):
            others[position] = cell
        elif _FIGURE.match(cell.lstrip(_BOUNDS)) or len(cell) > 20:
            return False
        else:
            units.append(cell)
    # What later rows hold too, such as ND for "not detected", is a value.
    seen = {cell.strip() for other in below for cell in other}
    named = [u for u in units if not (is_blank(u) or u in seen or re.search(r" \d|inf", u))]
    has_known_unit = any(map(_UNIT.fullmatch, named))
    if words := set(others.values()) - {"", "-"}:
        return len(named) >= 2 and not words & seen and (has_known_unit or not is_strict)
    lacks_a_label = any(not cell and _is_always_filled(below, i) for i, cell in others.items())
    may_be_units = bool(named) or set(units) - {""} == {"-"}
    return may_be_units and (has_known_unit or lacks_a_label or not is_strict)


def count_footer_rows(cells: pl.DataFrame, apart: set[int], is_whole: bool, is_strict: bool) -> int:
    """Return how many of the last rows are totals or notes.

    `apart` has the rows that are short or follow an empty one. `is_whole` says that `cells` is all
    the table.
    """
    if cells.width < 2:
        return int(cells.tail(1).rows() == [(_CODE_FENCE,)])
    n_footer = 0
    while n_footer < min(_MAX_FOOTER_ROWS, len(cells) - 2):
        position = len(cells) - n_footer - 1
        row = _tidy_row(cells.row(position))
        above = cells.head(position).tail(_ROWS_TO_SUM)
        is_all = is_whole and position <= _ROWS_TO_SUM
        if not (
            _is_note(row, above, position in apart, is_strict)
            or _is_total(row, above, is_all, is_strict)
        ):
            break
        n_footer += 1
    return n_footer


def _tidy_row(cells: tuple[str | None, ...]) -> Row:
    return [(cell or "").strip() for cell in cells]


def _last_rows(cells: pl.DataFrame) -> list[Row]:
    return list(map(_tidy_row, cells.tail(99).rows()))


def _is_title(row: Row, below: list[Row], usual: int, is_above_gap: bool) -> bool:
    if not below:
        return False
    if usual == 1 == len(row):
        # With one column, a title shows only by standing apart from a name over numbers.
        has_name = not (is_blank(below[0][0]) or _FIGURE.fullmatch(below[0][0]))
        is_apart = is_above_gap or row[0].startswith(COMMENT_MARKS)
        is_above_table = is_apart and has_name and _holds_figures(below[1:][-20:], 0)
        if is_above_table or row[0].startswith(_CODE_FENCE):
            return True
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


def is_data(row: Row) -> bool:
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


def _is_always_filled(rows: list[Row], position: int) -> bool:
    return all(filled(row[position : position + 1]) for row in rows[:20] if row)


def _is_note(row: Row, above: pl.DataFrame, is_apart: bool, is_strict: bool) -> bool:
    position, text = next(((i, cell) for i, cell in enumerate(row) if cell), (0, ""))
    if filled(row) > 1 + text.endswith(":") or _FIGURE.fullmatch(text) or is_blank(text):
        return False
    tail = _last_rows(above)
    data = [other for other in tail if filled(other) > 1]
    if position > 1 or 2 * len(data) < len(tail) or any(text == o[position] for o in data):
        return False
    if _NOTE.match(text) or text.endswith(":"):
        return True
    n_words = len(text.split())
    if _holds_figures(data, position):
        return is_apart or not is_strict
    # A long title with no other value is still a row, unless it is set apart or is a sentence.
    is_wordy = n_words > 1 + 2 * max((len(other[position].split()) for other in data), default=0)
    return is_wordy and (is_apart or (text.endswith(".") and not is_strict))


def _is_total(row: Row, above: pl.DataFrame, is_all: bool, is_strict: bool) -> bool:
    figures = [position for position, cell in enumerate(row) if _FIGURE.fullmatch(cell)]
    words = [i for i, cell in enumerate(row) if not (is_blank(cell) or i in figures)]
    columns = (_numbers(above[:, position], row[position]) for position in figures)
    if not words:
        is_possible = len(above) >= 5 and len(figures) >= 1 + (filled(row) == len(row))
        return is_possible and not is_strict and all(_is_sum(*c, is_all, 2) for c in columns)
    label, tail = _TOTAL.fullmatch(row[words[0]]), _last_rows(above)
    if len(words) > 1 or not label or any(other[words[0]] == label[0] for other in tail):
        return False
    # A film or a firm may be called Total, so the rest of the row has to agree with the label.
    if _holds_figures(tail, words[0]):
        return True
    if not figures:
        return not label["more"] and not is_strict
    if label["mean"]:
        return not label["more"] and any(_is_mean(*column) for column in columns)
    has_gap = any(not cell and _is_always_filled(tail[::-1], i) for i, cell in enumerate(row))
    may_be_stale = has_gap and not label["more"] and not is_strict
    return any(
        _is_sum(total, terms, is_all, 1) or (may_be_stale and (terms < total).all())
        for total, terms in columns
    )


def _numbers(above: pl.Series, cell: str) -> tuple[float, Floats]:
    """Return a cell's number, or NaN, and the numbers above it."""
    values = read_numbers(pl.concat([nameless(above), pl.Series([cell])])).values.cast(pl.Float64)
    return values.to_numpy()[-1], values.head(-1).drop_nulls().to_numpy()


def _is_sum(total: float, terms: Floats, is_all: bool, min_terms: int) -> bool:
    if (terms != 0).sum() < min_terms:
        return False
    if is_all:
        return math.isclose(total, terms.sum(), rel_tol=SUM_TOLERANCE)
    # Only the last rows are at hand, and the total of all must be at least theirs.
    return bool((terms >= 0).all() and total >= terms.sum())


def _is_mean(mean: float, terms: Floats) -> bool:
    # Within rounding, and near by the column's spread: any year is within 1% of the mean year.
    return len(terms) > 1 and bool(abs(mean - terms.mean()) <= _MEAN_TOLERANCE * terms.std())
