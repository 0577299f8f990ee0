"""Columns that give the outcome away by being filled in or left blank, however that is spelled."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.audit.leaks import STRONG_EVIDENCE, information
from woodlot.data.tabulation import rank_codes
from woodlot.data.target import Target
from woodlot.errors import counted

Mask = NDArray[np.bool_]

_BLANK_WORD = re.compile(r"(?i)\W*(n\W?a|nan|none|null|nil|missing|unknown|not applicable|0)?\W*")
# Among many values, one that is this much commoner than the next stands for "no value".
_PLACEHOLDER_EXCESS = 5
_MANY_VALUES = 20
# A pattern in a smaller share of a class hardly moves the score.
_MIN_COVER = 0.2


class Presence(NamedTuple):
    """How a column's presence tells the outcome. What is no certain leak is only a suspect."""

    reason: str
    is_leak: bool


def presence(column: pl.Series, target: Target) -> Presence | None:
    """Catch a column that is filled in, or left blank, once the outcome is known."""
    found = [each for blanks in _blanks(column, target) for each in _telling(blanks, target)]
    return max(found, key=lambda each: each.is_leak, default=None)


class _Blanks(NamedTuple):
    rows: Mask
    blank_state: str
    filled_state: str
    is_placeholder: bool = True
    """False for a commonest value that may just as well be a real one."""


def _blanks(column: pl.Series, target: Target) -> Iterator[_Blanks]:
    """Yield the empty cells, and then those with the cells of the commonest value."""
    if 0 < column.null_count() < len(column):
        yield _Blanks(column.is_null().to_numpy(), "empty", "filled")
    codes = rank_codes(column)
    counts = np.bincount(codes)[1:]
    if len(counts) < 2:
        return
    is_commonest = codes == counts.argmax() + 1
    value = column[int(is_commonest.argmax())]
    if isinstance(value, str) and _BLANK_WORD.fullmatch(value):
        is_placeholder = True
    else:
        stands_out = counts.max() >= _PLACEHOLDER_EXCESS * np.partition(counts, -2)[-2]
        # An amount of 0 may be the very cause of a target of 0, as no sun is of no solar power.
        is_placeholder = stands_out and len(counts) > _MANY_VALUES and target.task != "regression"
    shown = (
        f"{value:g}"
        if isinstance(value, float)
        else repr(value)
        if isinstance(value, str)
        else str(value)
    )
    yield _Blanks(is_commonest | (codes == 0), shown, f"other than {shown}", is_placeholder)


def _telling(blanks: _Blanks, target: Target) -> Iterator[Presence]:
    for rows, state in ((~blanks.rows, blanks.filled_state), (blanks.rows, blanks.blank_state)):
        matches, outcome = _commonest_outcome(target, rows)
        n_rows, n_matching = int(rows.sum()), int(matches[rows].sum())
        if n_matching == 0 or matches.all():
            continue
        is_filled, cover = rows is not blanks.rows, n_matching / matches.sum()
        # Where the other outcomes are rare anyway, 1% of exceptions is no sign of a leak.
        allowed = min(0.01, 0.02 * (1 - matches.mean()))
        only_there = (
            n_rows - n_matching <= allowed * n_rows
            and n_rows * _divergence(n_matching / n_rows, matches.mean()) >= STRONG_EVIDENCE
        )
        told = information(rows) + information(matches) - information(2 * rows + matches)
        tells_most = told >= max(0.7 * information(matches), STRONG_EVIDENCE)
        if blanks.is_placeholder:
            # Blanks that all have one outcome may only be the rows that cannot have another.
            is_leak = tells_most or (only_there and is_filled)
            is_suspect = only_there and cover >= _MIN_COVER
        else:
            is_leak, is_suspect = False, only_there and is_filled and cover >= _MIN_COVER
        if is_leak or is_suspect:
            share = "all" if n_matching == n_rows else f"{n_matching:,} of the"
            yield Presence(
                f"Its mere presence gives the outcome away: the target is {outcome} in {share} "
                f"{counted(n_rows, 'row')} where it is {state}.",
                is_leak,
            )


def marks_a_class(column: pl.Series, target: Target) -> bool:
    """Whether one level, such as the status "refunded", holds most of a class and little else."""
    if column.dtype != pl.String or target.task != "multiclass":
        return False
    pairs = pl.DataFrame({"level": column, "class": target.values}).group_by("level", "class").len()
    n_rows = pl.col("len")
    is_pure = n_rows >= 0.99 * n_rows.sum().over("level")
    is_most = n_rows > 0.5 * n_rows.sum().over("class")
    return pairs.select((is_pure & is_most & (n_rows >= _MANY_VALUES)).any()).item() is True


def _commonest_outcome(target: Target, rows: Mask) -> tuple[Mask, str]:
    """Mark the rows that have the commonest outcome among `rows`, and name that outcome."""
    if target.classes is not None:
        code = int(np.bincount(target.values[rows]).argmax())
        return target.values == code, str(target.classes[code])
    # An amount has an outcome to give away only if it is often nil, as claims or refunds are.
    nil = target.values == 0
    if nil.mean() < 0.2:
        return np.zeros_like(nil), ""
    return (nil, "0") if nil[rows].mean() > 0.5 else (~nil, "other than 0")


def _divergence(share: float, expected: float) -> float:
    """Return the evidence per row that a share is above the expected one."""
    if share <= expected:
        return 0.0
    rest = (1 - share) * np.log((1 - share) / (1 - expected)) if share < 1 else 0.0
    return float(share * np.log(share / expected) + rest)
