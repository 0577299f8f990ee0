"""The columns whose distribution differs between the training table and the test table.

With both tables at hand, a chi-square test finds far smaller changes than `evaluation.drift`, whose
distribution-free bounds on stored counts are meant to fail a scheduled check only for large ones.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from woodlot.data.tabulation import sample_rows
from woodlot.evaluation.counts import cross_counts, pearson_test
from woodlot.report.groups import group_rows
from woodlot.report.slices import FALSE_ALARM, MAX_ROWS

MIN_DISTANCE = 0.05


class Shift(NamedTuple):
    """A column that differs between two tables. `distance` is the share of rows that moved."""

    column: str
    distance: float
    group: str
    train_share: float
    test_share: float


def shifted_columns(train: pl.DataFrame, test: pl.DataFrame) -> list[Shift]:
    """Find the shared columns whose values are spread differently, the most different first.

    A chi-square test on levels or tenths decides; the distance is the total variation.
    """
    if test.is_empty():
        return []
    train, test = (table[sample_rows(table.height, MAX_ROWS)] for table in (train, test))
    shared = [name for name in train.columns if name in test]
    shifts = []
    for name in shared:
        sides = [table[name].to_frame("value") for table in (train, test)]
        both = pl.concat(sides, how="vertical_relaxed")
        names, groups = group_rows(both.to_series(), private=True)
        is_test = (np.arange(len(groups)) >= train.height).astype(np.int64)
        counts = cross_counts(is_test, groups, (2, len(names)))
        _, p_value = pearson_test(counts, min_expected=1)
        before, after = counts / counts.sum(axis=1, keepdims=True)
        distance = float(np.abs(after - before).sum() / 2)
        if distance >= MIN_DISTANCE and p_value < FALSE_ALARM / len(shared):
            grown = int((after - before).argmax())
            shifts.append(Shift(name, distance, names[grown], before[grown], after[grown]))
    return sorted(shifts, key=lambda shift: -shift.distance)
