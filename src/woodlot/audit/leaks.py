"""Telling a column that was made from the target from one that merely predicts it well.

Each rule asks for an exact pattern, over more rows than chance could line up. It returns its
reason as a sentence, or None.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.data.tabulation import rank_codes
from woodlot.data.target import Target
from woodlot.tables.numbering import Codes

# Evidence is in nats: a pattern worth 16 turns up by chance about once in ten million columns.
STRONG_EVIDENCE = 16.0
COPY_EVIDENCE = 8.0
MIN_ROWS_FOR_ORDER = 30
MIN_ROWS_FOR_GROUPING = 200
MAX_BANDS = 20


def recoding(column: pl.Series, target: Target) -> str | None:
    """Catch the target under another name: relabelled, rescaled, rounded or put into bands."""
    if column.dtype == pl.Datetime:
        return None
    values = target.values
    if column.has_nulls():
        values = values[column.is_not_null().to_numpy()]
        column = column.drop_nulls()
    if len(column) < 2:
        return None
    if target.task != "regression":
        return _class_recoding(rank_codes(column), values)
    if column.dtype != pl.String:
        return _number_recoding(column.to_numpy().astype(np.float64), values)
    return _text_recoding(column, values)


def may_be_cause(column: pl.Series, target: Target) -> bool:
    """Whether each of the column's values fixes the amount, without just spelling it again."""
    target, column = target.take(column.is_not_null().to_numpy()), column.drop_nulls()
    if not recoding(column, target):
        return False
    numbers = _numbers_in(column) if column.dtype == pl.String else column
    if numbers is not None and np.allclose(numbers.to_numpy(), target.values):
        return False
    n_pairs = pl.DataFrame({"value": column, "amount": target.values}).n_unique()
    # Where each fixes the other, the one with more decimals was worked out from the other.
    is_paired = column.dtype.is_float() and n_pairs == len(np.unique(target.values))
    if is_paired and _decimals(column.to_numpy()) > _decimals(target.values):
        return False
    return n_pairs == column.n_unique()


def _decimals(numbers: NDArray[np.float64]) -> int:
    is_enough = (np.allclose(numbers.round(n), numbers, rtol=1e-12, atol=0) for n in range(8))
    return sum(not each for each in is_enough)


def _class_recoding(codes: Codes, classes: Codes) -> str | None:
    code_of_class = np.zeros(classes.max() + 1, dtype=np.int64)
    code_of_class[classes] = codes
    if (code_of_class[classes] != codes).any():
        return None
    n_classes = np.count_nonzero(code_of_class)
    # Classes with a single row agree with any column, so only repeats count as evidence.
    evidence = information(codes) * (1 - n_classes / len(codes))
    if codes.max() == n_classes and evidence >= COPY_EVIDENCE:
        return "It is the target under another name: each of its values stands for one class."
    if len(codes) >= MIN_ROWS_FOR_GROUPING and _varies(codes) and evidence >= STRONG_EVIDENCE:
        return "It is a regrouping of the target: each class always has the same value here."
    return None


def _number_recoding(numbers: NDArray[np.float64], values: NDArray[np.float64]) -> str | None:
    if np.array_equal(numbers, values):
        evidence = information(np.unique(values, return_inverse=True)[1])
        return "It is a copy of the target." if evidence >= COPY_EVIDENCE else None
    if len(values) < MIN_ROWS_FOR_ORDER:
        return None
    # A few rows refute nearly every column, which spares sorting them all.
    if not any(_never_falls(sign * numbers[:64], values[:64]) for sign in (1, -1)):
        return None
    if not any(_never_falls(sign * numbers, values) for sign in (1, -1)):
        return None
    codes = np.unique(numbers, return_inverse=True)[1]
    if not (_varies(codes) and _varies(np.unique(values, return_inverse=True)[1])):
        return None
    if codes.max() >= MAX_BANDS:
        return "It is the target on another scale: both put the rows in exactly the same order."
    return None if _bands_stand_apart(codes, values) else "It is the target, cut into bands."


def _text_recoding(column: pl.Series, values: NDArray[np.float64]) -> str | None:
    numbers = _numbers_in(column)
    if numbers is not None and (reason := _number_recoding(numbers.to_numpy(), values)):
        return reason
    codes = rank_codes(column) - 1
    if codes.max() >= min(MAX_BANDS, len(codes) / 10):
        return None
    means = np.bincount(codes, weights=values) / np.bincount(codes)
    return _number_recoding(means[codes], values)


def _numbers_in(texts: pl.Series) -> pl.Series | None:
    """Return the first number in each text, if they all have one."""
    if not texts.head(20).str.contains(r"\d").all():
        return None
    digits = texts.str.replace_all(",", "").str.extract(r"(-?\d+(?:\.\d+)?)")
    numbers = digits.cast(pl.Float64, strict=False)
    return None if numbers.has_nulls() else numbers


def _never_falls(numbers: NDArray[np.float64], values: NDArray[np.float64]) -> bool:
    return bool((np.diff(numbers[np.lexsort((numbers, values))]) >= 0).all())


def _bands_stand_apart(codes: Codes, values: NDArray[np.float64]) -> bool:
    """A strong cause leaves gaps between its groups' targets; bands cut from the target touch."""
    order = np.lexsort((codes, values))
    gaps, crosses = np.diff(values[order]), np.diff(codes[order]) != 0
    widest_inside = gaps[~crosses].max(initial=0.0)
    return bool(0 < widest_inside < np.median(gaps[crosses]))


def _varies(codes: Codes) -> bool:
    return bool(np.bincount(codes).max() <= 0.95 * len(codes))


def information(codes: NDArray[np.integer] | NDArray[np.bool_]) -> float:
    """Return the entropy of the codes, in nats, times their number."""
    counts = np.bincount(codes)
    counts = counts[counts > 0]
    return float(-(counts * np.log(counts / len(codes))).sum())
