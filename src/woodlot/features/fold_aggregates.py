"""The statistics of each group's rows, as each fold sees them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from woodlot.arrays import Floats
from woodlot.features.training import N_FOLDS, Training
from woodlot.tables.numbering import Codes, stable_order


class FoldAggregates:
    """The reference rows, by their own fold and their group; a code of -1 leaves a row out.

    Each result is (by fold, groups + 1), so that code -1 finds an empty group. A statistic of no
    rows is NaN. None depends, even in its rounding, on a row that its fold cannot see.
    """

    def __init__(self, codes: Codes, n_groups: int, training: Training) -> None:
        self._codes, self._own_fold = codes, training.of_reference(training.fold)
        self._visible, self._shape = training.visible, (N_FOLDS, n_groups + 1)
        # Code -1 lands in the last cell of the fold before, which belongs to no group.
        self._cells = self._own_fold * (n_groups + 1) + codes

    @cached_property
    def counts(self) -> Floats:
        """The number of rows."""
        return self._visible.T.astype(float) @ self._by_cell(np.add, 0.0, 1.0)

    def lowest(self, values: Floats) -> Floats:
        """Return the smallest value."""
        return np.where(self.counts > 0, self._reduced(np.minimum, np.inf, values), np.nan)

    def highest(self, values: Floats) -> Floats:
        """Return the largest value."""
        return np.where(self.counts > 0, self._reduced(np.maximum, -np.inf, values), np.nan)

    def mean(self, values: Floats) -> Floats:
        """Return the mean, taken from the smallest value. Of equal values it is that value."""
        lowest, cells = self._reduced(np.minimum, np.inf, values), self._by_cell(np.add, 0, values)
        # Unlike a matrix product, this adds in one order on any number of threads.
        means = np.einsum("hf,hg->fg", self._visible.astype(float), cells)
        with np.errstate(invalid="ignore", over="ignore"):
            means -= self.counts * lowest
            means /= self.counts
        means += lowest
        return means.clip(lowest, self._reduced(np.maximum, -np.inf, values), out=means)

    def median(self, values: Floats) -> Floats:
        """Return the median."""
        return self._of_runs(values, _middle)

    def deviation(self, values: Floats) -> Floats:
        """Return the sample standard deviation."""
        return self._of_runs(values, _deviation)

    def _by_cell(self, combine: np.ufunc, empty: float, values: Floats | float) -> Floats:
        cells = np.full(self._shape, empty, dtype=float)
        with np.errstate(invalid="ignore", over="ignore"):
            combine.at(cells.ravel(), self._cells, values)
        cells[:, -1] = empty
        return cells

    def _reduced(self, combine: np.ufunc, empty: float, values: Floats) -> Floats:
        cells = self._by_cell(combine, empty, values)
        by_fold = np.empty((N_FOLDS + 1, self._shape[1]))
        for sees, result in zip(self._visible.T, by_fold, strict=True):
            combine.reduce(cells, where=sees[:, None], initial=empty, out=result)
        return by_fold

    def _of_runs(self, values: Floats, statistic: Callable[[Floats, Codes], Floats]) -> Floats:
        """Apply a function of the groups' sorted values, end to end, and of the groups' sizes."""
        rows = np.flatnonzero(self._codes >= 0)
        rows = rows[_by_group_and_value(self._codes[rows], values[rows])]
        values, own_fold = values[rows], self._own_fold[rows]
        by_fold = np.full(self.counts.shape, np.nan)
        for sees, sizes, result in zip(self._visible.T, self.counts, by_fold, strict=True):
            groups = np.flatnonzero(sizes)
            result[groups] = statistic(values[sees.take(own_fold)], sizes[groups].astype(np.intp))
        return by_fold


def _middle(values: Floats, sizes: Codes) -> Floats:
    starts = sizes.cumsum() - sizes
    return (values[starts + (sizes - 1) // 2] + values[starts + sizes // 2]) / 2


def _deviation(values: Floats, sizes: Codes) -> Floats:
    starts = sizes.cumsum() - sizes
    # Taken from the smallest value, equal values have a deviation of exactly 0.
    gaps = values - np.repeat(values[starts], sizes)
    means = values[starts] + np.add.reduceat(gaps, starts) / sizes
    squares = np.add.reduceat((values - np.repeat(means, sizes)) ** 2, starts)
    return np.sqrt(squares / np.where(sizes > 1, sizes - 1, np.nan))


def _by_group_and_value(codes: Codes, values: Floats) -> Codes:
    """Order finite values within their groups, several times faster than `np.lexsort`."""
    order = np.argsort(values)
    # 0 and -0 tie, and the order in which this sort leaves ties depends on the processor.
    order[values[order] == 0] = np.flatnonzero(values == 0)
    return order[stable_order(codes[order])]
