"""Telling codes from amounts. Cells stay text where numbers would merge or erase what recurs."""

import re
from collections import defaultdict

import numpy as np
import polars as pl

from woodlot.tables.parse.cells import Parsed, distinct, first_match, matches
from woodlot.tables.parse.numbers import CURRENCIES, EXACT_IN_FLOAT, infinite_signs, largest_size

MAX_GRADES = 20
REPEATED = 5
"""So many cells of one value are no slip."""

_TWIN_SAMPLE = 10_000
_PADDED = re.compile(r"^0[0-9]+(?:\.[0-9]+)? *$")
_TOO_LONG_FOR_A_NUMBER = re.compile(r"^[0-9]{19,} *$")
_OPEN_GRADE = re.compile(r"\d+(?:[.,]\d+)? ?\+|(?:[<>]=?|[≤≥]) ?-?\d+(?:[.,]\d+)?")
_BAND = re.compile(r"^ *[0-9]+ ?[-–] *$")
_DOTTED_CODE = r"^[0-9]+(?:\.[0-9]+|[eE][0-9]+)$"
_PADDED_PRICE = re.compile(r"\.[0-9]*[59]0+$")
# 12K and 3M are amounts.
_LETTERED_CODE = re.compile(r"^(?:[A-Za-z]{1,3}-?[0-9][0-9.]*[A-Z]?|[0-9]+[A-JLN-Z][0-9]*)$")


def are_codes(cells: pl.Series, numbers: Parsed) -> bool:
    """Return whether making these cells numbers would lose something that they say."""
    if mixes_currencies(numbers):
        return True
    if len(numbers.unread) and _has_odd_levels(cells, numbers):
        return True
    values = numbers.values
    if numbers.signs not in ("", "."):
        return False
    if values.dtype.is_float() and (_are_bands(cells, values) or _has_twins(cells, values)):
        return True
    return _are_too_long(cells, values) or _are_padded(cells, values, bool(numbers.signs))


def mixes_currencies(numbers: Parsed) -> bool:
    """Return whether amounts come with more than one currency's sign."""
    return sum(sign in CURRENCIES for sign in numbers.signs) > 1


def is_category(n_levels: int, n_values: int) -> bool:
    """Return whether values repeat enough to be levels, and not names or free text."""
    return n_levels <= max(n_values / 2, min(20, n_values - 1), 2)


def _are_padded(cells: pl.Series, values: pl.Series, has_points: bool) -> bool:
    """Spot 02134, and 01.3 beside 01.31. Measurements that are padded, as 007.5, have one width."""
    candidates = cells.filter(cells.str.starts_with("0"))
    if not (n_padded := matches(candidates, _PADDED).sum()):
        return False
    lengths = cells.filter(values >= 0).str.len_bytes()
    is_frequent, has_one_width = n_padded >= 0.01 * len(lengths), lengths.min() == lengths.max()
    return is_frequent and not has_one_width if has_points else is_frequent or has_one_width


def _are_too_long(cells: pl.Series, values: pl.Series) -> bool:
    """Spot account numbers that differ only in digits which a float cannot hold."""
    largest = largest_size(values)
    if largest >= 2.0**63 and first_match(cells, _TOO_LONG_FOR_A_NUMBER) is not None:
        return True
    if largest < EXACT_IN_FLOAT:
        return False
    digits = cells.str.extract(r"^ *(-?[0-9]{16,}) *$").drop_nulls()
    n_keys = digits.n_unique()
    n_merged = n_keys - digits.cast(pl.Float64).n_unique()
    # Times in nanoseconds do not repeat, and lose only the odd neighbour.
    return n_merged > (0 if is_category(n_keys, len(digits)) else 0.01 * n_keys)


def _are_bands(cells: pl.Series, values: pl.Series) -> bool:
    """Spot the ages 50-, 55-, 60-. A ledger that puts its minus last has amounts without one."""
    return not (values > 0).any() and 2 * matches(cells, _BAND).sum() > values.count()


def _has_twins(cells: pl.Series, values: pl.Series) -> bool:
    """Spot two frequent codes that are one number: 1.1 and 1.10, 038.9 and 38.9, 1E2 and 10E1."""
    if len(cells) > _TWIN_SAMPLE:
        rows = np.random.default_rng(0).integers(len(cells), size=_TWIN_SAMPLE)
        cells, values = cells.gather(rows), values.gather(rows)
    fits = (cells.str.contains(_DOTTED_CODE) & (values != 0)).fill_null(False)
    codes = cells.filter(fits)
    if codes.n_unique() == values.filter(fits).n_unique():
        return False
    counts = dict(codes.value_counts().iter_rows())
    spellings = defaultdict(list)
    for code in sorted(counts, key=len):
        if counts[code] >= 3:
            spellings[float(code)].append(code)
    twins = [group for group in spellings.values() if len(group) > 1]
    if sum(min(map(counts.__getitem__, group)) for group in twins) < 0.01 * len(cells):
        return False
    if any(len({code.rstrip("0") for code in group}) > 1 for group in twins):
        return True
    # Zeros at the end may be a second format of amounts. That shows in 1.50 or 9.90, or pads all.
    short = {len(group[0].partition(".")[2]) for group in twins}
    pads_all = len(twins) > 1 and not any(
        len(group) == 1 and len(group[0].partition(".")[2]) in short for group in spellings.values()
    )
    return not pads_all and not any(map(_PADDED_PRICE.search, counts))


def _has_odd_levels(cells: pl.Series, numbers: Parsed) -> bool:
    """Spot strays that are rare levels: 3+ after 0, 1, 2; V57 among codes; chromosomes X and Y."""
    odd, values = cells.gather(numbers.unread).str.strip_chars(), numbers.values.drop_nulls()
    odd = odd.filter(infinite_signs(odd) == 0)
    n_steps, is_word = values.n_unique(), odd.str.contains(r"\w")
    repeat, are_whole = is_category(n_steps, len(values)), not numbers.signs
    if any(map(_OPEN_GRADE.fullmatch, distinct(odd))):
        return n_steps <= MAX_GRADES and repeat
    if n_steps <= 12 and len(odd) >= REPEATED * odd.n_unique() and is_word.any():
        return True
    if numbers.signs not in ("", ".") or not (repeat or are_whole):
        return False
    if matches(odd, _LETTERED_CODE).sum() >= max(4, len(values) / 500):
        return True
    n_words = (odd.filter(is_word).unique_counts() >= 3).sum()
    return repeat and are_whole and n_words > 1
