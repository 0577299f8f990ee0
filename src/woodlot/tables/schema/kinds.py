"""Type inference: what kind of column some training cells are."""

import re
from dataclasses import replace
from itertools import islice

import polars as pl

from woodlot.tables.options import ReadOptions
from woodlot.tables.parse.amounts import read_amounts
from woodlot.tables.parse.cells import (
    Parsed,
    as_text,
    first_match,
    holds_for_half,
    is_blank,
    scattered,
)
from woodlot.tables.parse.dates import are_half_days, read_dates
from woodlot.tables.parse.durations import NO_CLOCK, WITH_HOURS, read_seconds
from woodlot.tables.parse.numbers import (
    infinite_signs,
    is_number,
    read_numbers,
)
from woodlot.tables.schema.codes import REPEATED, are_codes
from woodlot.tables.schema.column import Column

MAX_LEVELS = 5_000

# With at most 5% of strays, they make up half of such a sample once in 10 billion columns.
_SAMPLE_SIZE = 25
_MOST_DRAWS = 1_000
_DIGIT = re.compile(r"\d")
_DATE_NAME = re.compile(r"(?i)(?:^|[\W_])(?:date|timestamp|dob)(?:$|[\W_\d])")
_MOMENT_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:date|(?:day|time|timestamp|ts|dt|epoch|dob)(?:$|[\W_\d]))"
    r"|(?:created|updated|modified|[\W_]at|[\W_]on)$"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PACKED_DAYS = (1900_01_01, 2099_12_31)
# From 1990 to 2039.
_LIKELY_UNIX_SECONDS = (631_152_000, 2_208_988_800)
_LIKELY_SERIALS = (32_874, 51_135)
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_WHOLE_DAYS = re.compile(r"[0-9]+ days?")
_NO_END = 9999_12_31


def read_if_typed(
    name: str, cells: pl.Series, options: ReadOptions
) -> tuple[Column, Parsed | None]:
    """Return the column that text is, and its numbers or dates if that is what it holds."""
    sample, text = sample_of(cells), Column(name, "text")
    if not holds_for_half(_DIGIT.search, sample):
        return text, None
    if holds_for_half(is_number, sample):
        numbers = read_numbers(cells, options.decimal)
        if is_mostly_read(numbers, cells):
            if are_codes(cells, numbers):
                return text, None
            return _with_bounds(Column(name, "number"), cells, numbers, options)
    if are_half_days(sample, options.date_order):
        dates = read_dates(cells, options.date_order)
        if is_mostly_read(dates, cells) and not _are_seasons(sample):
            return Column(name, "date"), dates
    if are_spans(sample) and first_match(cells, NO_CLOCK) is not None:
        is_days = all(_WHOLE_DAYS.fullmatch(cell) for cell in sample)
        column = Column(name, "number", unit="days" if is_days else "", notation="duration")
        spans = read_amounts(cells, options.decimal, column.notation, column.unit)
        if is_mostly_read(spans, cells):
            return column, spans
    return replace(
        text, notation="clock" if all(map(WITH_HOURS.match, sample or [""])) else ""
    ), None


def sample_of(cells: pl.Series) -> list[str]:
    """Return a few cells that are not blank, from all over the column."""
    present = cells.drop_nulls() if 2 * cells.null_count() > len(cells) else cells
    draws = islice(scattered(present), _MOST_DRAWS)
    filled = (cell for cell in draws if cell and (cell[-1].isdigit() or not is_blank(cell)))
    return list(islice(filled, _SAMPLE_SIZE))


def are_spans(sample: list[str]) -> bool:
    """Return whether at least half of some cells are durations, or times of day."""
    return holds_for_half(lambda cell: read_seconds(cell) is not None, sample)


def is_mostly_read(parsed: Parsed, cells: pl.Series) -> bool:
    """Return whether the cells that could not be read are few enough to be strays."""
    n_read, n_strays = parsed.values.count(), len(parsed.unread)
    n_filled = n_read + n_strays
    if n_strays and parsed.values.dtype.is_numeric():
        n_strays = int((infinite_signs(cells.gather(parsed.unread)) == 0).sum())
    return n_read > 0 and n_strays <= max(0.05 * n_filled, min(3, n_filled / 4))


def read_if_dates(name: str, numbers: pl.Series) -> tuple[Parsed, str] | None:
    """Return numbers as dates, and their form, if their name and all their values agree."""
    first, last = _LIKELY_UNIX_SECONDS
    words, is_whole = _WORD_START.sub("_", name), numbers.dtype == pl.Int64
    is_named = bool(_MOMENT_NAME.search(words))
    forms = {}
    if _DATE_NAME.search(words):
        forms["a spreadsheet's serial numbers"] = _LIKELY_SERIALS
    if is_whole and (is_named or "date" in name.lower()):
        forms["year, month and day"] = _PACKED_DAYS
    if is_whole and is_named:
        forms["seconds since 1970"] = first, last
        forms["milliseconds since 1970"] = 1_000 * first, 1_000 * last
    for form, bounds in forms.items():
        if _all_between(numbers.filter(numbers != _NO_END), *bounds):
            dates = read_dates(as_text(numbers), numbers_too=True)
            return None if len(dates.unread) else (replace(dates, remarks=[]), form)
    return None


def count_levels(cells: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Return the spellings and their counts, or None if there are too many for a category."""
    # The head spares a long column of names or ids from being counted in full.
    if len(cells) > 2 * MAX_LEVELS and cells.head(2 * MAX_LEVELS).n_unique() > MAX_LEVELS + 1:
        return None
    spellings, counts = cells.value_counts().get_columns()
    return (spellings, counts) if spellings.count() <= MAX_LEVELS else None


def _all_between(numbers: pl.Series, low: int, high: int) -> bool:
    return not numbers.count() or bool(low <= numbers.min() and numbers.max() <= high)  # type: ignore[operator]


def _with_bounds(
    column: Column, cells: pl.Series, numbers: Parsed, options: ReadOptions
) -> tuple[Column, Parsed]:
    """Read strays such as `<0.5` and `>90` if they recur: as missing, both ends would be one."""
    if len(numbers.unread) >= REPEATED:
        bounded = read_amounts(cells, options.decimal, "bounded", "")
        if len(numbers.unread) - len(bounded.unread) >= REPEATED:
            return replace(column, notation="bounded"), bounded
    return column, numbers


def _are_seasons(cells: list[str]) -> bool:
    """Spot 2010-11 and 2011-12, which span two years and only look like months."""
    spans = [parts for cell in cells if (parts := _SEASON.fullmatch(cell.strip()))]
    is_usual = 2 * len(spans) > len(cells)
    return is_usual and all((int(parts[1]) + 1) % 100 == int(parts[2]) for parts in spans)
