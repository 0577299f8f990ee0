"""Splitting rows into folds: plain, stratified, by group and forward in time."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError, counted
from woodlot.tables import to_series
from woodlot.tables.numbering import number_groups

Rows = NDArray[np.intp]
Fold = tuple[Rows, Rows]


def make_folds(
    y: Any,
    n_folds: int = 5,
    *,
    stratify: bool,
    groups: Any = None,
    times: Any = None,
    repeats: int = 1,
    seed: int = 0,
) -> list[Fold]:
    """Return `n_folds * repeats` pairs of training and test rows.

    A group never lies on both sides, and a row without a group is a group of its own. With
    `times`, every training row is earlier than every test row, so the earliest rows are never
    tested. A class with fewer rows than folds is spread over as many folds as it has rows.
    """
    return list(_folds(y, n_folds, stratify, groups, times, repeats, seed))


def make_holdout(
    y: Any,
    n_parts: int = 5,
    *,
    stratify: bool,
    groups: Any = None,
    times: Any = None,
    seed: int = 0,
) -> Fold:
    """Return one split that tests about one part in `n_parts`: with `times`, the latest."""
    return deque(_folds(y, n_parts, stratify, groups, times, 1, seed), maxlen=1)[0]


def most_folds(n_rows: int, groups: Any = None, times: Any = None) -> int:
    """Return the largest number of folds that these rows, groups and times can fill."""
    n_groups = n_rows if groups is None else int(_ranks(groups).max()) + 1
    return min(n_groups, n_rows if times is None else to_series(times).n_unique() - 1)


def _folds(
    y: Any, n_folds: int, stratify: bool, groups: Any, times: Any, repeats: int, seed: int
) -> Iterator[Fold]:
    if n_folds < 2 or repeats < 1:
        raise WoodlotError("Cross-validation needs at least 2 folds and 1 repeat.")
    if len(y) < n_folds:
        raise WoodlotError(
            f"{counted(len(y), 'row')} cannot fill {n_folds} folds. Use fewer folds."
        )
    for name, column in (("groups", groups), ("times", times)):
        if column is not None and len(column) != len(y):
            raise WoodlotError(f"There are {len(column):,} {name} for {counted(len(y), 'row')}.")
    rng = np.random.default_rng(seed)
    strata = _ranks(y) if stratify else np.zeros(len(y), dtype=np.int8)
    period = None if times is None else _periods(to_series(times), n_folds + 1)
    is_empty = True
    for _ in range(repeats):
        home = _deal(strata, n_folds, rng) if groups is None else _pack(groups, n_folds, rng)
        for fold in range(n_folds):
            train, test = home != fold, home == fold
            if period is not None:
                train = (period <= fold) & (train | (groups is None))
                test = (period == fold + 1) & (test | (groups is None))
            if train.any() and test.any():
                is_empty = False
                yield np.flatnonzero(train), np.flatnonzero(test)
    if is_empty:
        raise WoodlotError("No group starts after another, so no fold can respect groups and time.")


def _ranks(column: Any) -> NDArray[np.intp]:
    return number_groups(to_series(column))


def _deal(strata: NDArray[Any], n_folds: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Deal shuffled rows out like cards, one stratum after another."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order].astype(np.uint16), kind="stable")]
    home = np.empty(len(strata), dtype=np.int32)
    home[order] = np.arange(len(strata)) % n_folds
    return home


def _pack(groups: Any, n_folds: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Deal whole groups, largest first and back and forth, which keeps the folds near one size."""
    group = _ranks(groups)
    sizes = np.bincount(group)
    if len(sizes) < n_folds:
        raise WoodlotError(
            f"{counted(len(sizes), 'group')} cannot fill {n_folds} folds. Use fewer folds."
        )
    # The jitter gives each repeat other folds, also when no two groups have the same size.
    order = np.argsort(-sizes * rng.uniform(0.7, 1.0, len(sizes)))
    turn = np.arange(len(sizes)) % (2 * n_folds)
    home = np.empty(len(sizes), dtype=np.int32)
    home[order] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return home[group]


def check_times(times: pl.Series) -> None:
    """Refuse rows that have no place in time."""
    if n_missing := times.null_count():
        raise WoodlotError(
            f"{_time_name(times)} is missing in {counted(n_missing, 'row')}. Fill or remove them."
        )
    if not (times.dtype.is_numeric() or times.dtype.is_temporal()):
        raise WoodlotError(
            f"{_time_name(times)} must hold dates or numbers, but it holds {times[0]!r}."
        )


def _time_name(times: pl.Series) -> str:
    return f"The time column {times.name!r}" if times.name else "`times`"


def _periods(times: pl.Series, n_periods: int) -> NDArray[np.int64]:
    """Cut time into periods of about equal rows. Rows of one moment stay together."""
    check_times(times)
    name = _time_name(times)
    moment = _ranks(times)
    sizes = np.bincount(moment)
    if len(sizes) == 2 and n_periods == 3:
        return moment  # Nobody can ask for fewer folds, and two times do give one.
    if len(sizes) < n_periods:
        raise WoodlotError(
            f"{name} has {counted(len(sizes), 'distinct value')}, and {n_periods - 1} folds "
            f"forward in time need {n_periods}. Use fewer folds."
        )
    by_rows = np.searchsorted(np.cumsum(sizes), np.arange(1, n_periods) * len(moment) / n_periods)
    # Each period needs a moment of its own, even where one moment holds most of the rows.
    steps = np.arange(n_periods - 1)
    last = (
        np.maximum.accumulate(np.minimum(by_rows - steps, len(sizes) - n_periods).clip(0)) + steps
    )
    return np.searchsorted(last, moment)
