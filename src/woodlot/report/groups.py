"""Cutting a column into a few groups that a reader can name."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.data.privacy import MIN_ROWS, generalised
from woodlot.data.tabulation import commonest_first
from woodlot.display import format_label
from woodlot.tables import nameless

MAX_LEVELS = 15


def has_levels(values: pl.Series, limit: int = MAX_LEVELS) -> bool:
    """Whether the column is best shown value by value, not in ranges."""
    return values.dtype == pl.String or values.n_unique() - values.has_nulls() <= limit


def group_rows(
    values: pl.Series,
    limit: int = MAX_LEVELS,
    n_ranges: int = 10,
    by_count: bool = True,
    private: bool = False,
) -> tuple[list[str], NDArray[np.int64]]:
    """Name the column's levels or quantile ranges, and give each row's position among the names.

    Levels beyond `limit` share a group, and missing values come last. With `private`, no name
    holds a value that few rows have.
    """
    values = nameless(values)
    if has_levels(values, limit):
        names, groups = _by_level(values, limit, by_count and values.dtype == pl.String, private)
    else:
        names, groups = _by_range(values, n_ranges, private)
    if values.has_nulls():
        groups = np.where(values.is_null().to_numpy(), len(names), groups)
        names.append("(missing)")
    return names, groups


def _by_level(
    values: pl.Series, limit: int, by_count: bool, private: bool
) -> tuple[list[str], NDArray[np.int64]]:
    levels = commonest_first(values.drop_nulls())
    kept = levels if len(levels) <= limit else levels.head(limit - 1)
    kept = kept.filter(pl.col("count") >= (MIN_ROWS if private else 1))
    shown = kept["level"] if by_count else kept["level"].sort()
    names = [format_label(level) for level in shown]
    if len(kept) < len(levels):
        names.append(f"({len(levels) - len(kept):,} others)")
    positions = pl.int_range(len(kept), eager=True)
    return names, values.replace_strict(shown, positions, default=len(kept)).to_numpy()


def _by_range(
    values: pl.Series, n_ranges: int, private: bool
) -> tuple[list[str], NDArray[np.int64]]:
    # A value's middle rank keeps its ties together, and a very common value in a range of its own.
    ranks = values.rank("average")
    shares = (ranks.fill_null(ranks.min()).to_numpy() - 1) / values.count()
    groups = np.unique((shares * n_ranges).astype(np.int64), return_inverse=True)[1]
    rows = pl.DataFrame({"value": values, "group": groups}).drop_nulls().sort("value")
    ends = [part["value"][place] for part in rows.partition_by("group") for place in (0, -1)]
    labels = [format_label(end) for end in (generalised(ends, values) if private else ends)]
    pairs = zip(labels[::2], labels[1::2], strict=True)
    return [" to ".join(dict.fromkeys(pair)) for pair in pairs], groups
