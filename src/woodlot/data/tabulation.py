"""Ranking, counting and sampling a typed table's rows, with the same result on every call."""

import numpy as np
import polars as pl

from woodlot.tables.numbering import Codes, level_codes


def rank_codes(column: pl.Series) -> Codes:
    """Number the distinct values from 1 in their order. Missing is 0."""
    return level_codes(column) + 1


def commonest_first(column: pl.Series) -> pl.DataFrame:
    """Return each `level` with its `count`. Equally common ones are in their own order."""
    counts = column.alias("level").value_counts(name="count")
    return counts.sort("count", "level", descending=[True, False])


def sample_rows(n_rows: int, limit: int) -> Codes:
    """Return at most `limit` scattered row numbers, in order."""
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False, shuffle=False))
