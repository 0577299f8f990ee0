"""Text and categories: which spellings are the same value."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from woodlot.tables.cells import BLANK_TEXT, first_match, matches

_UNTIDY = re.compile(rf"^ | $|[^ -~]|{BLANK_TEXT.pattern}")
_INVISIBLE = {"\u00a0": " ", "\u202f": " ", "\x00": "", "\u200b": "", "\ufeff": ""}
_STRAIGHT = {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "…": "..."}
_STRAIGHTEN = str.maketrans(_STRAIGHT)
_CURLY = re.compile(f"[{''.join(_STRAIGHT)}]")
_WHOLE = re.compile(r"(-?)0*([0-9]+)(?:\.00?)?")
_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]{1,15}")
_DIGITS = re.compile(r"^[0-9]+$")
_NOT_DIGITS = re.compile(r"[^0-9]")
_GUARDED = {"'=", "'+", "'-", "'@"}
_TRUTH = {"true": "1", "false": "0"}


def tidy(cells: pl.Series) -> pl.Series:
    """Remove the differences that nobody can see, and make blank cells null."""
    is_untidy = matches(cells, _UNTIDY)
    if not is_untidy.any():
        return cells
    visible = pl.first().str.replace_many(_INVISIBLE).str.replace_all("\r\n?", "\n")
    text = visible.str.strip_chars().str.normalize("NFC")
    tidied = cells.filter(is_untidy).to_frame().select_seq(text).to_series()
    if (is_blank := matches(tidied, BLANK_TEXT)).any():
        tidied = tidied.set(is_blank, None)
    return cells.clone().scatter(is_untidy.arg_true(), tidied)


def has_curly(text: pl.Series) -> bool:
    """Return whether any cell has the quotes or dashes that a word processor puts in."""
    return first_match(text, _CURLY) is not None


def straighten(text: pl.Series) -> pl.Series:
    """Replace curly quotes and long dashes with those of the keyboard."""
    return text.str.replace_many(_STRAIGHT) if has_curly(text) else text


def level_key(text: str) -> str:
    """Return what `Male`, `male` and `MALE.`, or `1`, `01`, `1.0` and `true`, have in common."""
    if text.isascii():
        text = text.lower()
    else:
        text = unicodedata.normalize("NFKC", text).casefold().translate(_STRAIGHTEN)
    key = " ".join(text.split())
    if key[:1] <= "9" and (whole := _WHOLE.fullmatch(key)):
        return whole[1] + whole[2]
    if key[-1:] == "." and key[-2:-1].isalpha():
        key = key[:-1]
    # A leading apostrophe is how a CSV file keeps a spreadsheet from seeing a formula.
    return key[1:] if key[:2] in _GUARDED else _TRUTH.get(key, key)


def merge_spellings(counts: dict[str, int]) -> dict[str, str]:
    """Map each spelling to its level, the commonest of those that mean the same."""
    spellings = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
    keys = list(map(level_key, spellings))
    if len(set(keys)) == len(keys):
        return dict(zip(spellings, spellings, strict=True))
    groups = defaultdict(list)
    for key, spelling in zip(keys, spellings, strict=True):
        groups[key].append(spelling)
    # One pair of frequent codes shows that this column tells its rare codes apart too.
    has_codes = any(
        _are_two_codes(first, other) and counts[other] >= max(3, counts[first] / 10)
        for first, *others in groups.values()
        for other in others
    )
    return {
        spelling: spelling if has_codes and _are_two_codes(group[0], spelling) else group[0]
        for group in groups.values()
        for spelling in group
    }


def index_levels(levels: Iterable[str]) -> dict[str | float, str]:
    """Return the table that `find_level` searches. The earlier of two alike levels wins."""
    index: dict[str | float, str] = {}
    for level in levels:
        index.setdefault(level_key(level), level)
        if _DECIMAL.fullmatch(level):
            index.setdefault(float(level), level)
    return index


def find_level(text: str, index: dict[str | float, str]) -> str | None:
    """Return the known level that `text` spells in another way, or None."""
    level = index.get(level_key(text))
    # Whoever parsed the code 1.50 as a number has handed it on as 1.5.
    return index.get(float(text)) if level is None and _DECIMAL.fullmatch(text) else level


def code_width(text: pl.Series) -> int:
    """Return the length of codes that are all padded with zeros to one length, else 0."""
    if first_match(text, _NOT_DIGITS) is not None or not text.str.starts_with("0").any():
        return 0
    lengths = text.str.len_bytes().drop_nulls().unique()
    return lengths[0] if len(lengths) == 1 else 0


def pad_codes(text: pl.Series, width: int) -> pl.Series:
    """Give back the leading zeros that a spreadsheet took."""
    return text.str.zfill(width).zip_with(matches(text, _DIGITS), text) if width else text


def _are_two_codes(first: str, other: str) -> bool:
    """Return whether case or padding may be all that tells these apart: a and A, 01 and 001."""
    if first.isdigit() and other.isdigit():
        return first.isascii() and other.isascii()
    if first.lower() != other.lower():
        return False
    is_short = len(first) <= 2 and first.lower() not in ("no", "ok")
    return is_short or not any(map(_is_cased_as_a_word, (first, other)))


def _is_cased_as_a_word(text: str) -> bool:
    return " " in text or text in (text.lower(), text.upper(), text.capitalize())
