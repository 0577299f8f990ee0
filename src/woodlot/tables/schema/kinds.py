"""Type inference: what kind of column some training cells are."""

import re
from itertools import islice

import polars as pl

from woodlot.tables.parse.cells import (
    Parsed,
    as_text,
    distinct,
    first_match,
    holds_for_half,
    is_blank,
    matches,
    scattered,
)
from woodlot.tables.parse.dates import are_half_days, read_dates
from woodlot.tables.parse.numbers import CURRENCIES, is_number, largest_size, read_numbers
from woodlot.tables.schema.column import Kind

MAX_LEVELS = 5_000
MAX_GRADES = 20

# With at most 5% of strays, they make up half of such a sample once in 10 billion columns.
_SAMPLE_SIZE = 25
_MOST_DRAWS = 1_000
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
    present = cells.drop_nulls() if 2 * cells.null_count() > len(cells) else cells
    draws = islice(scattered(present), _MOST_DRAWS)
    filled = (cell for cell in draws if cell and (cell[-1].isdigit() or not is_blank(cell)))
    sample = list(islice(filled, _SAMPLE_SIZE))
    if not holds_for_half(_DIGIT.search, sample):
        return None
    if holds_for_half(is_number, sample):
        numbers = read_numbers(cells, decimal)
        if _is_mostly_read(numbers):
            return None if _are_codes(cells, numbers) else ("number", numbers)
    if are_half_days(sample, date_order):
        dates = read_dates(cells, date_order)
        if _is_mostly_read(dates) and not _are_seasons(sample):
            return "date", dates
    return None


def may_be_serial_dates(name: str, numbers: pl.Series) -> bool:
    """Return whether a column is named as a date and holds a spreadsheet's days, 1954 to 2064."""
    return bool(_DATE_NAME.search(name)) and _all_between(numbers, 20_000, 60_000)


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
        if _all_between(numbers, *bounds):
            dates = read_dates(as_text(numbers), numbers_too=True)
            return None if len(dates.unread) else (dates.values, form)
    return None


def count_levels(cells: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Return the spellings and their counts, or None if there are too many for a category."""
    # The head spares a long column of names or ids from being counted in full.
    if len(cells) > 2 * MAX_LEVELS and cells.head(2 * MAX_LEVELS).n_unique() > MAX_LEVELS + 1:
        return None
    spellings, counts = cells.value_counts().get_columns()
    return (spellings, counts) if spellings.count() <= MAX_LEVELS else None


def is_category(n_levels: int, n_values: int) -> bool:
    """Return whether values repeat enough to be levels, and not names or free text."""
    return n_levels <= max(n_values / 2, min(20, n_values - 1), 2)


def _all_between(numbers: pl.Series, low: int, high: int) -> bool:
    return not numbers.count() or bool(low <= numbers.min() and numbers.max() <= high)  # type: ignore[operator]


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
    if numbers.values.dtype.is_float() and largest_size(numbers.values) >= 2.0**63:
        return first_match(cells, _TOO_LONG_FOR_A_NUMBER) is not None
    # In the order of text, what has more after a leading zero lies between "0" and "1".
    if not ((cells > "0") & (cells < "1")).any() or not (n_padded := matches(cells, _PADDED).sum()):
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
