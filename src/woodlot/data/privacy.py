"""Keeping a value that few rows hold, and so may be one person's, out of files that are shared."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import datetime
from itertools import count
from typing import Any

import polars as pl

from woodlot.tables import nameless

MIN_ROWS = 5
RARE = "(rare)"
MASK = "•••"
_WORD = re.compile(r"\d+|[^\W\d_]+")
_MASKS = re.compile(rf"""{MASK}(?:[^\w•]*{MASK}[)\]'"]?)+""")


def is_common(value: Any, column: pl.Series) -> bool:
    """Whether enough rows hold `value` for it to be shown. A missing value is nobody's."""
    return value is None or int((nameless(column) == value).sum()) >= MIN_ROWS


def in_common_rows(column: pl.Series) -> pl.Series:
    """Mark the rows whose value may be shown."""
    is_shown = (pl.len().over("value") >= MIN_ROWS) | pl.col("value").is_null()
    return column.to_frame("value").select(is_shown).to_series()


def generalised(values: Iterable[Any], column: pl.Series) -> list[Any]:
    """Round numbers or dates until each stands for `MIN_ROWS` rows of `column` (k-anonymity).

    A common value stays as it is. One beyond the fifth smallest or largest is first moved there.
    """
    ordered = nameless(column).drop_nulls().sort()
    if len(ordered) < MIN_ROWS:
        return [RARE for _ in values]
    edge = min(MIN_ROWS - 1, (len(ordered) - 1) // 2)
    low, high = ordered[edge], ordered[-1 - edge]

    def generalise(value: Any) -> Any:
        value = min(max(value, low), high)
        if _count_between(ordered, value, value) >= MIN_ROWS:
            return value
        return (_truncated if isinstance(value, datetime) else _rounded)(value, ordered)

    return [generalise(value) for value in values]


def masked(text: str, part: str = "", words: str = "") -> str:
    """Hide the words of `text`, but for the first `part` in it and any that are among `words`."""
    kept = set(_WORD.findall(words.casefold()))

    def hide(piece: str) -> str:
        return _WORD.sub(lambda word: word[0] if word[0].casefold() in kept else MASK, piece)

    before, found, after = text.partition(part) if part else (text, "", "")
    return _MASKS.sub(MASK, hide(before) + found + hide(after))


def _count_between(ordered: Any, low: Any, high: Any) -> int:
    return bisect_right(ordered, high) - bisect_left(ordered, low)


def _truncated(moment: datetime, ordered: pl.Series) -> Any:
    for unit in ("1m", "1h", "1d", "1mo", "1y"):
        start = pl.Series([moment]).dt.truncate(unit)[0]
        if is_common(start, ordered.dt.truncate(unit)):
            break
    return start


def _rounded(number: float, ordered: pl.Series) -> Any:
    if not math.isfinite(number):
        return number
    # No step is finer than the distance to the nearest other value, where one is near.
    place = bisect_left(ordered, number)
    gaps = (abs(other - number) for other in ordered[max(place - 1, 0) : place + MIN_ROWS])
    nearest = min((gap for gap in gaps if 0 < gap < math.inf), default=1)
    powers = count(math.floor(math.log10(nearest)))
    steps = ((factor * 10**power, power) for power in powers for factor in (1, 2, 5))
    bins = ((round(round(number / step) * step, -power), step / 2) for step, power in steps)
    return next(
        type(number)(centre)
        for centre, reach in bins
        if centre == 0 or _count_between(ordered, centre - reach, centre + reach) >= MIN_ROWS
    )
