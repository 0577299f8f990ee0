"""How much one column, of any kind, says about the target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.data.tabulation import rank_codes, sample_rows
from woodlot.data.target import Target, Task
from woodlot.tables.numbering import Codes

N_BINS = 16


class Association(NamedTuple):
    """The share of the target's variance that a column explains, beyond what chance would."""

    explained: float
    z_score: float


def association(column: pl.Series, target: Target) -> Association:
    """Analyse the target's variance (Gini impurity for classes) by the column's levels or bins."""
    groups = _groups(column)
    sizes = np.bincount(groups)
    n_rows, n_groups = len(groups), len(sizes)
    total = _impurity(target) * n_rows
    if total == 0 or not 1 < n_groups < n_rows:
        return Association(0.0, 0.0)
    if target.task == "regression":
        sums = np.bincount(groups, weights=target.values - target.values.mean())
        within = total - (sums**2 / sizes).sum()
    else:
        n_classes = int(target.values.max()) + 1
        cells, counts = np.unique(groups * n_classes + target.values, return_counts=True)
        within = n_rows - (counts**2 / sizes[cells // n_classes]).sum()
    explained = 1 - (within / (n_rows - n_groups)) / (total / (n_rows - 1))
    chance_sd = np.sqrt(2 * (n_groups - 1) / ((n_rows - n_groups) * n_rows))
    return Association(float(np.clip(explained, 0, 1)), float(explained / chance_sd))


def source_shares(feature: pl.Series, sources: Sequence[pl.Series]) -> list[float]:
    """Divide a feature among the columns that it was made from, by how much each explains of it.

    In a sum of areas, one that is nearly always 0 should get nearly none of the credit.
    """
    if len(sources) < 2:
        return [1.0] * len(sources)
    rows = sample_rows(len(feature), 1_000)
    task: Task = "multiclass" if feature.dtype == pl.String else "regression"
    made = Target(feature.name, task, rank_codes(feature[rows]))
    columns = [source[rows] for source in sources]
    weights = np.array([association(column, made).explained for column in columns])
    # What free text explains cannot be measured by its levels, so it gets the benefit of the doubt.
    weights[[is_free_text(column) for column in columns]] = weights.max()
    return ((weights + 1e-6) / (weights + 1e-6).sum()).tolist()


def is_free_text(column: pl.Series) -> bool:
    """Whether the column is text whose values hardly repeat."""
    return column.dtype == pl.String and column.n_unique() > 0.5 * len(column)


def predictability(codes: Codes, target: Target, *, ordered: bool) -> float:
    """Estimate the share of variance that the best rule on this column alone would explain.

    It asks how alike the targets of rows that are neighbours in the column are, so it needs no
    bins and sees a sharp boundary wherever that lies. The rows must be in random order.
    """
    impurity = _impurity(target)
    if impurity == 0:
        return 0.0
    order = np.argsort(codes, kind="stable")
    steps = np.diff(target.values[order])
    unlike = steps**2 / 2 if target.task == "regression" else steps != 0
    if not ordered:
        # One level says nothing about the next, so such a pair counts as chance.
        unlike = np.where(np.diff(codes[order]) == 0, unlike, impurity)
    return float(1 - unlike.mean() / impurity)


def predictability_by_class(codes: Codes, classes: Codes, *, ordered: bool) -> Floats:
    """Return the `predictability` of each class against all the others."""
    order = np.argsort(codes, kind="stable")
    before, after = classes[order[:-1]], classes[order[1:]]
    is_pair = ordered | (np.diff(codes[order]) == 0)
    shares = np.bincount(classes) / len(classes)
    is_break = is_pair & (before != after)
    breaks = np.bincount(np.r_[before[is_break], after[is_break]], minlength=len(shares))
    by_chance = 2 * shares * (1 - shares) * len(before)
    return is_pair.mean() - breaks / np.maximum(by_chance, 1e-300)


def _impurity(target: Target) -> float:
    if target.task == "regression":
        return float(target.values.var())
    return float(1 - ((np.bincount(target.values) / len(target.values)) ** 2).sum())


def _groups(column: pl.Series) -> Codes:
    """Group the rows by level or quantile bin. Missing is a group, and so are all rare levels."""
    codes = rank_codes(column)
    counts = np.bincount(codes)
    if column.dtype == pl.String:
        group_of = np.where(counts >= 3, np.arange(len(counts)), -1)
    elif len(counts) > N_BINS + 1:
        midpoints = np.cumsum(counts[1:]) - counts[1:] / 2
        n_bins = min(N_BINS, max(2, len(codes) // 10))
        group_of = np.r_[-1, (midpoints * n_bins // counts[1:].sum()).astype(np.int64)]
    else:
        group_of = np.arange(len(counts))
    return np.unique(group_of[codes], return_inverse=True)[1]
