"""Contingency tables: counting pairs of levels, testing them and laying them out."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import chdtrc

from woodlot.arrays import Floats

Counts = NDArray[np.int64]


def cross_counts(down: Counts, across: Counts, shape: tuple[int, int]) -> Counts:
    """Count the rows that have each pair of codes."""
    return np.bincount(down * shape[1] + across, minlength=shape[0] * shape[1]).reshape(shape)


def expected_counts(counts: Counts) -> Floats:
    """Return the counts that independence would give."""
    return np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()


def pearson_test(counts: Counts, min_expected: float = 0.0) -> tuple[float, float]:
    """Return chi-square and its p-value. `min_expected` keeps a lone row from deciding them."""
    expected = expected_counts(counts)
    statistic = float(((counts - expected) ** 2 / expected.clip(min_expected)).sum())
    return statistic, float(chdtrc((counts.shape[0] - 1) * (counts.shape[1] - 1), statistic))


def count_table(
    corner: str, row_levels: list[object], column_levels: list[object], counts: list[list[int]]
) -> pl.DataFrame:
    """Lay out counts with a level at the head of each row and column."""
    header = [corner, *map(str, column_levels)]
    rows = [[str(level), *row] for level, row in zip(row_levels, counts, strict=True)]
    return pl.DataFrame(rows, schema=header, orient="row")
