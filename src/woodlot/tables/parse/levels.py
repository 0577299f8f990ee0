"""Text and categories: which spellings are the same value."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import polars as pl

from woodlot.tables.parse.cells import BLANK_TEXT, first_match, matches

# The letters and signs of common scripts that tidying leaves alone, whatever stands beside them.
STABLE = " -~\u00a1-\u02ff\u0388-\u0482€™\u3041-\u3096\u30a1-\u30ff\u4e00-\u9fff\uac00-\ud7a3"
UNTIDY = re.compile(rf"^ | $|[^{STABLE}]|{BLANK_TEXT.pattern}")
INVISIBLE = {"\u00a0": " ", "\u202f": " ", "\x00": "", "\u200b": "", "\ufeff": ""}
_VISIBLE = pl.first().str.replace_many(INVISIBLE).str.replace_all("\r\n?", "\n")
_TIDIED = _VISIBLE.str.strip_chars().str.normalize("NFC")
STRAIGHT = {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "…": "..."}
_STRAIGHTEN = str.maketrans(STRAIGHT)
_CURLY = re.compile(f"[{''.join(STRAIGHT)}]")
DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]{1,15}")
_SPELLINGS_COMPARED = 10
_NO_WORD = re.compile("[a-z][A-Z].*[a-z][A-Z]|[0-9]")
_DIGITS = re.compile(r"^[0-9]+$")
_NOT_DIGITS = re.compile(r"[^0-9]")
_RESPELLINGS = [
    # A whole number with zeros before or after it.
    (re.compile(r"\x00(?=-?0|-?[0-9]+\.0)(-?)0*([0-9]+)(?:\.00?)?(?=\x00)"), "\0\\1\\2"),
    (re.compile(r"\.(?<=[^\W\d_]\.)(?=\x00)"), ""),
    # A leading apostrophe is how a CSV file keeps a spreadsheet from seeing a formula.
    (re.compile(r"\x00'(?=[-=+@])"), "\0"),
    (re.compile(r"\x00true(?=\x00)"), "\x001"),
    (re.compile(r"\x00false(?=\x00)"), "\x000"),
]


def tidy(cells: pl.Series) -> pl.Series:
    """Remove the differences that nobody can see, and make blank cells null.

    `cells` itself is returned if all are plain, which those with curly quotes are not.
    """
    is_untidy = matches(cells, UNTIDY)
    if not is_untidy.any():
        return cells
    tidied = cells.filter(is_untidy).to_frame().select_seq(_TIDIED).to_series()
    if (is_blank := matches(tidied, BLANK_TEXT)).any():
        tidied = tidied.set(is_blank, None)
    return cells.clone().scatter(is_untidy.arg_true(), tidied)


def has_curly(text: pl.Series) -> bool:
    """Return whether any cell has the quotes or dashes that a word processor puts in."""
    return first_match(text, _CURLY) is not None


def straighten(text: pl.Series) -> pl.Series:
    """Replace curly quotes and long dashes with those of the keyboard."""
    return text.str.replace_many(STRAIGHT) if has_curly(text) else text


def level_keys(texts: Sequence[str]) -> list[str]:
    """Return what `Male`, `male` and `MALE.`, or `1`, `01`, `1.0` and `true`, have in common.

    The texts are tidy and so have no NUL, which lets all be worked on at once, with NULs between.
    """
    joined = unicodedata.normalize("NFKC", "\0".join(["", *texts, ""])).casefold()
    if not joined.isascii():
        joined = joined.translate(_STRAIGHTEN)
    joined = " ".join(joined.split()).replace(" \0", "\0").replace("\0 ", "\0")
    for pattern, replacement in _RESPELLINGS:
        joined = pattern.sub(replacement, joined)
    return joined.split("\0")[1:-1]


def merge_spellings(counts: dict[str, int]) -> dict[str, str]:
    """Map each spelling to its level, the commonest of those that mean the same."""
    spellings = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
    keys = level_keys(spellings)
    if len(set(keys)) == len(keys):
        return dict(zip(spellings, spellings, strict=True))
    groups = defaultdict(list)
    for key, spelling in zip(keys, spellings, strict=True):
        groups[key].append(spelling)
    # One pair of frequent codes shows that this column tells its other codes apart too.
    code_length = max(
        (
            len(other)
            for group in groups.values()
            for first, other in combinations(group[:_SPELLINGS_COMPARED], 2)
            if counts[other] >= max(3, counts[group[0]] / 10) and _are_two_codes(first, other)
        ),
        default=0,
    )

    def stays_apart(first: str, other: str) -> bool:
        is_recased = first.lower() == other.lower()
        is_like_the_codes = len(other) <= code_length and (is_recased or other[-1].isdigit())
        return bool(code_length) and (is_like_the_codes or _are_two_codes(first, other))

    return {
        spelling: spelling if stays_apart(group[0], spelling) else group[0]
        for group in groups.values()
        for spelling in group
    }


def index_levels(levels: Sequence[str]) -> dict[str | float, str]:
    """Return the table that `find_level` searches. The earlier of two alike levels wins."""
    index: dict[str | float, str] = {}
    for key, level in zip(level_keys(levels), levels, strict=True):
        index.setdefault(key, level)
        if DECIMAL.fullmatch(level):
            index.setdefault(float(level), level)
    return index


def find_level(text: str, index: dict[str | float, str]) -> str | None:
    """Return the known level that `text` spells in another way, or None."""
    level = index.get(level_keys([text])[0])
    # Whoever parsed the code 1.50 as a number has handed it on as 1.5.
    return index.get(float(text)) if level is None and DECIMAL.fullmatch(text) else level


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
    if DECIMAL.fullmatch(first) and DECIMAL.fullmatch(other):
        return True
    if first.lower() != other.lower():
        return False
    if len(first) <= 2:
        return first.lower() not in ("no", "ok")
    odd = [text for text in (first, other) if not _is_cased_as_a_word(text)]
    # McDonald and iPhone are words, with one capital inside.
    return len(odd) == 2 or any(len(text) <= 4 or _NO_WORD.search(text) for text in odd)


def _is_cased_as_a_word(text: str) -> bool:
    return " " in text or text in (text.lower(), text.upper(), text.capitalize(), text.title())
