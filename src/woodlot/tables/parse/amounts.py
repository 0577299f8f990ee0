"""Numbers that come with more than signs: `71 kg`, `<0.5`, `1.3M`, `2 days 07:33:20`."""

import re
from dataclasses import replace
from typing import Literal

import polars as pl

from woodlot.tables.parse.cells import Parsed, first_match, map_distinct, unread_rows
from woodlot.tables.parse.durations import SECONDS_PER_DAY, read_seconds
from woodlot.tables.parse.numbers import CURRENCIES, CURRENCY_FIRST, read_numbers

Notation = Literal["", "bounded", "abbreviated", "duration", "clock"]

_BOUND = re.compile(
    r"(?i)^\s*(?:[<>]=?|[≤≥~≈]|over|under|above|below|(?:more|less) than)\s*|\+\s*$"
)
_POWERS = {3: "k thousand tsd 千", 4: "万", 5: "lac lacs lakh lakhs", 6: "m mm mn mio million"}
_POWERS |= {7: "cr crore crores", 8: "亿 億", 9: "b bn mrd billion", 12: "t tn trillion"}
_FACTORS = {word: 10.0**power for power, words in _POWERS.items() for word in words.split()}
_ABBREVIATION = rf"(?i)([0-9])\s*({'|'.join(_FACTORS)})\.?\s*([{CURRENCIES}]?\)?)\s*$"
_UNIT = r"^\s*[+−-]?[0-9.,'\s]*[0-9]\s*([\p{L}°][^0-9]*?[23]?)\s*$"


def read_amounts(cells: pl.Series, mark: str | None, notation: Notation, unit: str) -> Parsed:
    """Like `read_numbers`, for cells that may have `unit` and be written in `notation`.

    "bounded" reads `<0.5` as 0.5, and "abbreviated" also `1.3M` as 1,300,000. "duration" gives
    seconds, or days if that is the unit.
    """
    if notation == "duration":
        spans = in_unit(map_distinct(cells, read_seconds, pl.Float64), unit)
        parsed = read_numbers(cells.set(spans.is_not_null(), None), mark)
        return replace(parsed, values=spans.fill_null(parsed.values.cast(pl.Float64)))
    if not (notation or unit):
        return read_numbers(cells, mark)
    text = without_bounds(cells) if notation else cells
    if unit:
        word = pl.escape_regex(singular(unit)) + "s?" * (len(unit) > 2)
        text = text.str.replace(rf"(?i)^\s*{word}\s*|([0-9]\+?)\s*{word}\s*$", "${1}")
        text = without_bounds(text) if notation else text
    if notation == "abbreviated":
        parsed = read_numbers(text.str.replace(_ABBREVIATION, "${1}${3}"), mark)
        factors = abbreviations(text).replace_strict(_FACTORS, default=None)
        # 1.1 times 1,000 is not quite 1,100.
        values = (parsed.values * factors).round(3).fill_null(parsed.values)
    else:
        parsed = read_numbers(text, mark)
        values = parsed.values
    parsed = replace(parsed, values=values, unread=unread_rows(cells, values))
    if notation and (bound := first_match(cells.filter(values.is_not_null()), _BOUND)):
        parsed.remarks.append(f"has bounds such as {bound!r}, read as the number itself")
    return parsed


def in_unit(seconds: pl.Series, unit: str) -> pl.Series:
    """Return seconds as days if that is `unit`."""
    if unit != "days":
        return seconds
    # Polars would multiply a long column by the reciprocal, and divide a short one.
    return pl.Series(seconds.to_numpy() / SECONDS_PER_DAY, nan_to_null=True)


def without_bounds(cells: pl.Series) -> pl.Series:
    """Take off the signs of `<0.5`, `~5` and `500+`."""
    return cells.str.replace(_BOUND.pattern, "")


def abbreviations(cells: pl.Series) -> pl.Series:
    """Return each cell's `k`, `m` or `billion` in lower case, or null."""
    return cells.str.extract(_ABBREVIATION, 2).str.to_lowercase()


def units(cells: pl.Series) -> pl.Series:
    """Return what follows each cell's number, or the currency before it, or null."""
    return cells.str.extract(CURRENCY_FIRST).fill_null(cells.str.extract(_UNIT))


def singular(unit: str) -> str:
    """Return `night` for `nights`. A symbol such as `ms` has no plural."""
    return unit.removesuffix("s") if len(unit) > 2 else unit
