"""Settling what kind of column some training cells are."""

import re

import polars as pl

from woodlot.tables.cells import Parsed, as_text, distinct, first_match, is_blank, matches
from woodlot.tables.column import Kind
from woodlot.tables.dates import read_dates
from woodlot.tables.numbers import CURRENCIES, read_numbers

MAX_LEVELS = 5_000
MAX_GRADES = 20

_SAMPLE_SIZE = 200
_DIGIT = re.compile(r"\d")
_DATE_NAME = re.compile(r"(?i:(?:^|[\W_])(?:date|day|timestamp))|[a-z]Date")
_MOMENT_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:date|(?:day|time|timestamp|ts|dt|epoch|dob)(?:$|[\W_\d]))"
    r"|(?:created|updated|modified|[\W_]at|[\W_]on)$"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PACKED_DAYS = (1900_01_01, 2099_12_31)
# From 1990 to 2039.
_LIKELY_UNIX_SECONDS = (631_152_000, 2_208_988_800)
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_OPEN_GRADE = re.compile(r"\d+(?:[.,]\d+)? ?\+|(?:[<>]=?|[≤≥]) ?-?\d+(?:[.,]\d+)?")
_PADDED = re.compile(r"^0[0-9]+ *$")
_TOO_LONG_FOR_A_NUMBER = re.compile(r"^[0-9]{19,} *$")


def read_if_typed(
    cells: pl.Series, decimal: str | None, date_order: str | None
) -> tuple[Kind, Parsed] | None:
    """Return text as numbers or as dates if that is what it holds, else None."""
    present = cells.drop_nulls()
    sample = present.gather_every(len(present) // _SAMPLE_SIZE + 1)
    is_plain = not sample.cast(pl.Float64, strict=False).has_nulls()
    filled = [] if is_plain else [cell for cell in sample.to_list() if not is_blank(cell)]
    if 2 * sum(bool(_DIGIT.search(cell)) for cell in filled) < len(filled):
        return None
    is_sample = len(sample) < len(present)
    if is_plain or not is_sample or 2 * len(read_numbers(sample).unread) <= len(filled):
        numbers = read_numbers(cells, decimal)
        if _is_mostly_read(numbers):
            return None if _are_codes(cells, numbers) else ("number", numbers)
    if not is_sample or 2 * len(read_dates(sample, date_order).unread) <= len(filled):
        dates = read_dates(cells, date_order)
        if _is_mostly_read(dates) and not _are_seasons(filled):
            return "date", dates
    return None


def may_be_serial_dates(name: str, numbers: pl.Series) -> bool:
    """Return whether a column is named as a date and holds a spreadsheet's days, 1954 to 2064."""
    return bool(_DATE_NAME.search(name)) and numbers.is_between(20_000, 60_000).all()


def read_if_dates(name: str, numbers: pl.Series) -> tuple[pl.Series, str] | None:
    """Return whole numbers as dates, and their form, if their name and all their values agree."""
    first, last = _LIKELY_UNIX_SECONDS
    is_named = bool(_MOMENT_NAME.search(_WORD_START.sub("_", name)))
    forms = {}
    if is_named or "date" in name.lower():
        forms["year, month and day"] = _PACKED_DAYS
    if is_named:
        forms["seconds since 1970"] = first, last
        forms["milliseconds since 1970"] = 1_000 * first, 1_000 * last
    for form, bounds in forms.items():
        if numbers.is_between(*bounds).all():
            dates = read_dates(as_text(numbers), numbers_too=True)
            return None if len(dates.unread) else (dates.values, form)
    return None


def count_levels(cells: pl.Series) -> dict[str, int] | None:
    """Return how often each spelling occurs, or None if there are too many for a category."""
    # The head spares a long column of names or ids from being counted in full.
    if len(cells) > 4 * MAX_LEVELS and cells.head(4 * MAX_LEVELS).n_unique() > MAX_LEVELS:
        return None
    counts = cells.drop_nulls().alias("level").value_counts()
    return dict(counts.iter_rows()) if len(counts) <= MAX_LEVELS else None


def is_category(n_levels: int, n_values: int) -> bool:
    """Return whether values repeat enough to be levels, and not names or free text."""
    return n_levels <= max(n_values / 2, min(20, n_values - 1), 2)


def _is_mostly_read(parsed: Parsed) -> bool:
    n_read, n_unread = parsed.values.count(), len(parsed.unread)
    n_filled = n_read + n_unread
    return n_read > 0 and n_unread <= max(0.05 * n_filled, min(3, n_filled / 4))


def _are_seasons(cells: list[str]) -> bool:
    """Spot 2010-11 and 2011-12, which span two years and only look like months."""
    spans = [parts for cell in cells if (parts := _SEASON.fullmatch(cell.strip()))]
    is_usual = 2 * len(spans) > len(cells)
    return is_usual and all((int(parts[1]) + 1) % 100 == int(parts[2]) for parts in spans)


def _are_codes(cells: pl.Series, numbers: Parsed) -> bool:
    """Return whether making these cells numbers would lose something that they say."""
    if sum(sign in CURRENCIES for sign in numbers.signs) > 1:
        return True
    if len(numbers.unread) and _are_grades(cells, numbers):
        return True
    if numbers.signs:
        return False
    if (numbers.values.abs() >= 2.0**63).any():
        return first_match(cells, _TOO_LONG_FOR_A_NUMBER) is not None
    if not cells.str.starts_with("0").any() or not (n_padded := matches(cells, _PADDED).sum()):
        return False
    lengths = cells.filter(numbers.values.is_not_null()).str.len_bytes()
    return n_padded >= 0.01 * len(lengths) or lengths.min() == lengths.max()


def _are_grades(cells: pl.Series, numbers: Parsed) -> bool:
    """Spot a scale such as 0, 1, 2, 3+, whose odd value is a rare level and not a slip."""
    odd = cells.gather(numbers.unread)
    n_steps = numbers.values.drop_nulls().n_unique()
    if any(_OPEN_GRADE.fullmatch(cell.strip()) for cell in distinct(odd)):
        return n_steps <= MAX_GRADES and is_category(n_steps, numbers.values.count())
    words = [cell for cell in distinct(odd) if re.search(r"\w", cell) and "inf" not in cell.lower()]
    return bool(words) and len(odd) >= 5 * odd.n_unique() and numbers.values.n_unique() <= 12
