"""Statistics of slices of events that are sorted by key and time.

The cost is linear in the events and logarithmic in each slice, however the slices overlap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.runtime.slots import finite
from woodlot.tables.numbering import Codes, number_rows, number_sorted
from woodlot.trees.jit import frozen, kernel

# Sums keep ten significant digits, and all whole ones. Their last bits depend on the order of the
# events, and a tree that split on those would send a row another way in a database.
DIGITS, MAX_DECIMALS = 10, 22
# Below this share of its terms' sizes, a sum of products is rounding error.
ROUNDING = 1e-12
# Below this share of the products, taking the means out of running sums leaves too few digits.
_CANCELLATION = 1e-3
# A longer slice keeps those few, or a busy key would cost its events times its rows.
_MAX_SUMMED_AGAIN = 2_000


@dataclass(frozen=True)
class Timeline:
    """Events in order of key and time, with a value each.

    Every statistic takes the slices `low:high`, each of which lies within one key.
    """

    keys: Codes
    times: Floats
    values: pl.Series
    unit: float = 1.0
    """The ticks of `times` in a unit of time."""

    def count(self, low: Codes, high: Codes) -> Floats:
        """The number of events."""
        return (high - low).astype(np.float64)

    def distinct_times(self, low: Codes, high: Codes) -> Floats:
        """The number of distinct times."""
        return self._sum(self._tie_starts == np.arange(len(self.keys)), low, high)

    def distinct(self, low: Codes, high: Codes) -> Floats:
        """The number of distinct values, in slices that start where their key does."""
        codes = number_rows(pl.DataFrame({"key": self.keys, "value": self.values}))[1]
        return self._sum(np.diff(np.maximum.accumulate(codes), prepend=-1), low, high)

    def sum(self, low: Codes, high: Codes) -> Floats:
        """The sum, which is 0 for an empty slice."""
        return _rounded(self._total(low, high))

    def mean(self, low: Codes, high: Codes) -> Floats:
        """The mean."""
        return _rounded(self._total(low, high) / (high - low))

    def min(self, low: Codes, high: Codes) -> Floats:
        """The smallest value."""
        return _smallest(self._numbers, frozen(low), frozen(high))

    def max(self, low: Codes, high: Codes) -> Floats:
        """The largest value."""
        return -_smallest(frozen(-self._numbers), frozen(low), frozen(high))

    def sd(self, low: Codes, high: Codes) -> Floats:
        """The sample standard deviation."""
        squares = self._products(self._numbers, self._numbers, low, high)
        return _rounded(np.where(high - low > 1, np.sqrt(squares / (high - low - 1)), np.nan))

    def trend(self, low: Codes, high: Codes) -> Floats:
        """The least-squares slope of the values, per unit of time."""
        squares = self._products(self.times, self.times, low, high)
        return _rounded(self._products(self.times, self._numbers, low, high) / squares * self.unit)

    def last(self, low: Codes, high: Codes) -> pl.Series:
        """The value at the latest time. Of ties, numbers give their mean and others the least."""
        rows = np.flatnonzero(high > low)
        low, ends = self._tie_starts[high[rows] - 1], high[rows]
        is_number = self.values.dtype.is_numeric()
        values = finite(self._numbers[low]) if is_number else self.values[low]
        if len(tied := np.flatnonzero(ends - low > 1)):
            low, ends = low[tied], ends[tied]
            if is_number:
                values = values.scatter(tied, self.mean(low, ends))
            else:
                levels, codes = number_sorted(self.values)
                least = _smallest(frozen(codes, np.float64), frozen(low), frozen(ends))
                picks = np.arange(len(values))
                picks[tied] = len(values) + least
                values = pl.concat([values, levels.alias(values.name)])[picks]
        places = np.full(len(high), len(rows))
        places[rows] = np.arange(len(rows))
        return values.extend_constant(None, 1)[places]

    def time_at(self, positions: Codes, is_found: NDArray[np.bool_]) -> Floats:
        """The times of some events."""
        times = np.full(len(positions), np.nan)
        times[is_found] = self.times[positions[is_found]]
        return times

    def _total(self, low: Codes, high: Codes) -> Floats:
        return _differences(self._running_sums, self._key_starts, frozen(low), frozen(high))

    def _sum(self, values: NDArray[np.generic], low: Codes, high: Codes) -> Floats:
        sums = _accumulate(frozen(values, np.float64), self._key_starts)
        return _differences(frozen(sums), self._key_starts, frozen(low), frozen(high))

    def _products(self, first: Floats, second: Floats, low: Codes, high: Codes) -> Floats:
        """Sum the products of the deviations from each slice's means."""
        x = self._centred(first)
        y = x if second is first else self._centred(second)
        whole, sums = self._sum(x * y, low, high), self._sum(x, low, high)
        other_sums = sums if y is x else self._sum(y, low, high)
        products = whole - sums * other_sums / (high - low)
        products[np.abs(products) <= ROUNDING * np.abs(whole)] = 0.0
        is_unsure = np.abs(products) < _CANCELLATION * np.abs(whole)
        unsure = np.flatnonzero(is_unsure & (high - low <= _MAX_SUMMED_AGAIN))
        arrays = first, second, low[unsure], high[unsure]
        products[unsure] = _direct_products(*map(frozen, arrays))
        return products

    def _centred(self, values: Floats) -> Floats:
        """Squares of values far from zero would drown their differences."""
        return values - values[self._key_starts]

    @cached_property
    def _numbers(self) -> Floats:
        return frozen(self.values.to_numpy(), np.float64)

    @cached_property
    def _running_sums(self) -> Floats:
        return frozen(_accumulate(self._numbers, self._key_starts))

    @cached_property
    def _key_starts(self) -> Codes:
        return _run_starts(np.diff(self.keys, prepend=-1) != 0)

    @cached_property
    def _tie_starts(self) -> Codes:
        is_new_key = np.diff(self.keys, prepend=-1) != 0
        return _run_starts(is_new_key | (np.diff(self.times, prepend=np.nan) != 0))


def _rounded(values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(DIGITS - 1 - np.floor(np.log10(np.abs(values))), 0, MAX_DECIMALS)
        return np.floor(values * scale + 0.5) / scale


def _run_starts(is_start: NDArray[np.bool_]) -> Codes:
    return frozen(np.maximum.accumulate(np.arange(len(is_start)) * is_start))


@kernel
def first_not_before(times: Floats, low: Codes, high: Codes, limits: Floats) -> Codes:
    """Search each slice of sorted `times` for its limit. A limit of NaN finds the slice's start."""
    found = np.empty(len(low), np.intp)
    for row in range(len(low)):
        start, end = low[row], high[row]
        while start < end:
            middle = (start + end) >> 1
            if times[middle] < limits[row]:
                start = middle + 1
            else:
                end = middle
        found[row] = start
    return found


@kernel
def _accumulate(values: Floats, key_starts: Codes) -> Floats:
    """Return each key's cumulative sums, and beside them what rounding took from each.

    The sums restart with each key, so that no other key's events can move a result by a bit.
    """
    sums = np.empty((len(values), 2))
    total = error = 0.0
    for at in range(len(values)):
        if key_starts[at] == at:
            total = error = 0.0
        before, total = total, total + values[at]
        added = total - before
        error += (before - (total - added)) + (values[at] - added)
        sums[at, 0], sums[at, 1] = total, error
    return sums


@kernel
def _differences(sums: Floats, key_starts: Codes, low: Codes, high: Codes) -> Floats:
    found = np.zeros(len(low))
    for row in range(len(low)):
        before, last = low[row] - 1, high[row] - 1
        if last > before:
            total, error = sums[last, 0], sums[last, 1]
            if before >= key_starts[last]:
                total, error = total - sums[before, 0], error - sums[before, 1]
            found[row] = total + error
    return found


@kernel
def _direct_products(first: Floats, second: Floats, low: Codes, high: Codes) -> Floats:
    found = np.zeros(len(low))
    for row in range(len(low)):
        start, end = low[row], high[row]
        first_mean = second_mean = total = size = 0.0
        for at in range(start, end):
            first_mean += (first[at] - first[start]) / (end - start)
            second_mean += (second[at] - second[start]) / (end - start)
        for at in range(start, end):
            term = (first[at] - first[start] - first_mean) * (
                second[at] - second[start] - second_mean
            )
            total, size = total + term, size + abs(term)
        found[row] = total if abs(total) > ROUNDING * size else 0.0
    return found


@kernel
def _smallest(values: Floats, low: Codes, high: Codes) -> Floats:
    """Return each slice's minimum from a segment tree, or infinity for an empty one."""
    n_values = len(values)
    tree = np.empty(2 * n_values)
    for at in range(n_values):
        tree[n_values + at] = values[at]
    for node in range(n_values - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    found = np.empty(len(low))
    for row in range(len(low)):
        start, end, least = low[row] + n_values, high[row] + n_values, np.inf
        while start < end:
            least = min(least, tree[start], tree[end - 1])
            start, end = (start + 1) >> 1, end >> 1
        found[row] = least
    return found
