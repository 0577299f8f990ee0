"""Groups of rows that stand out: by the model's error, or between two tables."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri

from woodlot.data.tabulation import sample_rows
from woodlot.evaluation.counts import cross_counts, pearson_test
from woodlot.report.groups import group_rows

MAX_ROWS = 50_000
MAX_SLICES = 5
MIN_SLICE_ROWS = 20
MIN_ERROR_RATIO = 1.2
MIN_DISTANCE = 0.05
# The chance of listing anything in a table where nothing stands out.
FALSE_ALARM = 0.01


class Slice(NamedTuple):
    """The rows with one value or range in one column, and their mean error."""

    column: str
    group: str
    n_rows: int
    error: float


class Slices(NamedTuple):
    """The worst slices, and the mean error of all rows."""

    worst: list[Slice]
    overall: float


class Shift(NamedTuple):
    """A column that differs between two tables. `distance` is the share of rows that moved."""

    column: str
    distance: float
    group: str
    train_share: float
    test_share: float


class _Candidate(NamedTuple):
    z_score: float
    found: Slice
    groups: NDArray[np.int64]
    group: int


def worst_slices(table: pl.DataFrame, errors: NDArray[np.float64], scale: float = 1) -> list[Slice]:
    """Find the values or ranges of single columns where the mean error is clearly the highest.

    Each column gives at most one slice, and a slice is dropped if a worse one has most of its rows.
    If the table is a sample, each of its rows stands for `scale`.
    """
    if not np.ptp(errors):
        return []
    spread = errors.max() * (errors / errors.max()).std()  # A huge error's square would overflow.
    candidates, n_tests = [], 1
    for column in table:
        names, groups = group_rows(column, n_ranges=5, private=True)
        sizes = np.bincount(groups, minlength=len(names))
        means = np.bincount(groups, errors, len(names)) / np.maximum(sizes, 1)
        z_scores = (means - errors.mean()) * np.sqrt(sizes) / spread
        eligible = (sizes >= MIN_SLICE_ROWS) & (means >= MIN_ERROR_RATIO * errors.mean())
        n_tests += int((sizes >= MIN_SLICE_ROWS).sum())
        if eligible.any():
            best = int(np.where(eligible, z_scores, -np.inf).argmax())
            found = Slice(column.name, names[best], round(sizes[best] * scale), float(means[best]))
            candidates.append(_Candidate(z_scores[best], found, groups, best))
    chosen: list[tuple[Slice, NDArray[np.bool_]]] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.z_score):
        if len(chosen) == MAX_SLICES or candidate.z_score < -ndtri(FALSE_ALARM / n_tests):
            break
        inside = candidate.groups == candidate.group
        if all(
            (inside & other).sum() < 0.7 * max(inside.sum(), other.sum()) for _, other in chosen
        ):
            chosen.append((candidate.found, inside))
    return sorted((found for found, _ in chosen), key=lambda found: -found.error)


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
