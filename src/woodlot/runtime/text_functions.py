"""The functions of text that a formula may call. Patterns have the syntax of Polars, that is Rust.

A single row is matched by the `regex` package, but only where the two engines agree: on patterns
that keep to their common syntax, and on text of Latin-1, common signs and ideographs. A pattern
that spells out its characters agrees on any text.
"""

import math
import re
from functools import lru_cache, reduce
from typing import Any

import polars as pl
import regex

from woodlot.runtime.functions import Function
from woodlot.runtime.slots import NeedsBatch, finite

_PLAIN_TEXT = re.compile("[ -~¡-ÿ‐-‧€₹™←-⋿一-龥]{0,1000}")
_ESCAPE = r"\\(?:[sSwWdDb]|p\{(?:L|N|Sc)\}|[^\w<>])"
_COMMON_SYNTAX = re.compile(
    rf"(?:{_ESCAPE}|\[\^?(?:{_ESCAPE}|(?!&&|--|~~)[^\[\]\\])+\]|\(\?(?:i?:|i\))|(?!\(\?)[^\[\\])*+"
)
_NAMES_CLASSES = re.compile(r"[\\$]|\(\?i")
# Unlike Rust's engine, this one backtracks.
_SECONDS_A_MATCH = 0.01


def all_matches(text: str, pattern: str) -> list[str]:
    """Return each match of `pattern`, as `str.extract_all` would."""
    try:
        found = _compiled(pattern).finditer(_subject(text, pattern), timeout=_SECONDS_A_MATCH)
        return [one[0] for one in found]
    except TimeoutError:
        raise NeedsBatch from None


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> regex.Pattern[str]:
    try:
        if _COMMON_SYNTAX.fullmatch(_subject(pattern, pattern)):
            return regex.compile(pattern)
    except regex.error:
        pass
    raise NeedsBatch


def _plain(text: str) -> str:
    if not _PLAIN_TEXT.fullmatch(text):
        raise NeedsBatch
    return text


def _subject(text: str, pattern: str) -> str:
    return _plain(text) if _NAMES_CLASSES.search(pattern) else text


def _lower(text: str) -> str:
    # A letter that is newer than Python's Unicode tables is not printable.
    if not "".join(text.split()).isprintable():
        raise NeedsBatch
    return text.lower()


def _search(text: str, pattern: str) -> regex.Match[str] | None:
    try:
        return _compiled(pattern).search(_plain(text), timeout=_SECONDS_A_MATCH)
    except TimeoutError:
        raise NeedsBatch from None


def _parse_numbers(texts: Any, decimal: str) -> Any:
    digits = texts.str.replace_all(f"[^-0-9{decimal}]", "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False)


def _parse_number(text: str, decimal: str) -> float | None:
    try:
        number = float(re.sub(f"[^-0-9{decimal}]", "", text).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _totals(lists: pl.Series, pattern: str, decimal: str) -> pl.Series:
    numbers = _parse_numbers(pl.element().str.extract(pattern, 0), decimal)
    totals = lists.list.eval(numbers).list.sum().set(lists.list.len() == 0, None)
    return finite(totals.to_numpy())


def _total(texts: list[str], pattern: str, decimal: str) -> float | None:
    numbers = [_parse_number(all_matches(text, pattern)[0], decimal) for text in texts]
    if None in numbers:
        raise NeedsBatch
    return sum(filter(None, numbers), 0.0) if numbers else None


def _join(items: list[str], start: int, count: int, separator: str) -> str:
    if start < -len(items):
        raise NeedsBatch
    return separator.join(items[start:][:count])


def _stripped(texts: pl.Series) -> pl.Series:
    texts = texts.str.strip_chars()
    return texts.set(texts == "", None)


TEXT_FUNCTIONS = {
    "extract": Function(
        lambda texts, pattern, group: texts.str.extract(pattern, group),
        lambda text, pattern, group: (found := _search(text, pattern)) and found[group],
    ),
    "contains": Function(
        lambda texts, pattern: texts.str.contains(pattern).cast(pl.Int64),
        lambda text, pattern: int(_search(text, pattern) is not None),
    ),
    "count_matches": Function(
        lambda texts, pattern: texts.str.count_matches(pattern).cast(pl.Int64),
        lambda text, pattern: len(all_matches(text, pattern)),
    ),
    "replace": Function(
        lambda texts, pattern, new: texts.str.replace_all(pattern, new.replace("$", "$$")),
        lambda text, pattern, new: _compiled(pattern).sub(lambda _: new, _plain(text)),
    ),
    "matches": Function(lambda texts, pattern: texts.str.extract_all(pattern), all_matches),
    "split": Function(
        lambda texts, separator: texts.str.split(separator),
        lambda text, separator: text.split(separator) if separator else list(text),
    ),
    "item": Function(
        lambda lists, index: lists.list.get(index, null_on_oob=True),
        lambda items, index: items[index] if -len(items) <= index < len(items) else None,
    ),
    "join": Function(
        lambda lists, start, count, separator: lists.list.slice(start, count).list.join(separator),
        _join,
    ),
    "concat": Function(
        lambda separator, *texts: reduce(lambda joined, text: joined + separator + text, texts),
        lambda separator, *texts: separator.join(texts),
    ),
    "strip": Function(_stripped, lambda text: _plain(text).strip() or None),
    "prefix": Function(
        lambda texts, length: texts.str.strip_chars_start().str.head(length),
        lambda text, length: _plain(text).lstrip()[:length],
    ),
    "upper": Function(lambda texts: texts.str.to_uppercase(), lambda text: _plain(text).upper()),
    "lower": Function(lambda texts: texts.str.to_lowercase(), _lower),
    "length": Function(lambda texts: texts.str.len_chars().cast(pl.Int64), len),
    "number": Function(
        lambda texts, decimal: finite(_parse_numbers(texts, decimal).to_numpy()), _parse_number
    ),
    "total": Function(_totals, _total),
}
