"""Piecewise linear curves of single columns, and the additive model that sums them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats, require_shapes
from woodlot.runtime.layers import Layer, require_columns, require_width
from woodlot.trees.attribution import Attribution
from woodlot.trees.jit import Array, frozen, is_worth_compiling, kernel, uncompiled

OWN_TERMS = "the model's own terms"
_ROWS_AT_ONCE = 128
_SECONDS_A_VALUE_UNCOMPILED = 5e-6


@dataclass(frozen=True, eq=False)
class Curves:
    """Each curve joins its `values` at its sorted `knots` by straight lines, and is flat beyond.

    Attributes:
        columns: The column that each curve reads. A category's knots are its codes.
        starts: Where each curve's knots start, and the last one's end.
        values: (knots, outputs).
        if_missing: (curves, outputs).
    """

    columns: NDArray[np.int64]
    starts: NDArray[np.int64]
    knots: Floats
    values: Floats
    if_missing: Floats

    @classmethod
    def of(cls, columns: Array, knots: Floats, values: Floats, if_missing: Floats) -> Self:
        """Make curves of one output from `knots` and `values`, both (curves, knots)."""
        starts = np.arange(len(knots) + 1) * knots.shape[1]
        return cls(columns, starts, knots.ravel(), values.reshape(-1, 1), if_missing[:, None])

    @classmethod
    def of_terms(
        cls, column: Array, start: Floats, width: Floats, scale: Floats, if_missing: Floats
    ) -> Self:
        """Make ramps from 0 to `scale` over `width`, or without a width, a level's indicator."""
        is_level = width == 0
        knots = np.column_stack([start - is_level, start, start + width + is_level])
        values = np.column_stack([0 * scale, scale * is_level, scale * ~is_level])
        return cls.of(column, knots, values, if_missing)

    def each(self, matrix: Floats) -> Floats:
        """Return (rows, curves, outputs)."""
        return self._add_to(np.zeros((len(matrix), *self.if_missing.shape)), matrix)

    def total(self, matrix: Floats) -> Floats:
        """Return the sum over the curves: (rows, outputs)."""
        return self._add_to(np.zeros((len(matrix), 1, self.values.shape[1])), matrix)[:, 0]

    def combined(self, coefficients: Floats, centre: Floats) -> "Curves":
        """Return a curve for each column: the sum of its curves, less `centre`, times theirs."""
        merged = self._merged
        own = merged.columns[:, None] == self.columns
        offsets = (own * centre) @ coefficients
        return replace(
            merged,
            values=merged.values @ coefficients - offsets.repeat(np.diff(merged.starts), axis=0),
            if_missing=merged.if_missing @ coefficients - offsets,
        )

    def check_loaded(self) -> None:
        """Raise ValueError unless every array is safe to hand to the kernel."""
        n_curves, n_knots, n_outputs = len(self.columns), len(self.knots), self.values.shape[-1]
        require_shapes(
            starts=(self.starts, (n_curves + 1,)),
            knots=(self.knots, (n_knots,)),
            values=(self.values, (n_knots, n_outputs)),
            if_missing=(self.if_missing, (n_curves, n_outputs)),
        )
        starts = self.starts
        require_width(starts[0] == 0, starts[-1] == n_knots, (starts[1:] > starts[:-1]).all())

    def _add_to(self, sums: Floats, matrix: Floats) -> Floats:
        seconds = len(matrix) * self.if_missing.size * _SECONDS_A_VALUE_UNCOMPILED
        add = _add_curves if is_worth_compiling(_add_curves, seconds) else uncompiled(_add_curves)
        add(sums, frozen(matrix, np.float64), *self._arrays)
        return sums

    @cached_property
    def _arrays(self) -> list[Array]:
        whole = [frozen(array, np.int64) for array in (self.columns, self.starts)]
        return whole + [frozen(x, np.float64) for x in (self.knots, self.values, self.if_missing)]

    @cached_property
    def _merged(self) -> "Curves":
        """A curve for each column, on all of that column's knots, with an output for each curve."""
        columns, owners = np.unique(self.columns), self.columns.repeat(np.diff(self.starts))
        knots = [np.unique(self.knots[owners == column]) for column in columns]
        sizes, joined = list(map(len, knots)), np.concatenate(knots)
        own = columns[:, None] == self.columns
        values, ends = np.zeros((len(joined), len(self.columns))), np.cumsum([0, *sizes])
        for curve, at in enumerate(columns.searchsorted(self.columns)):
            span = slice(*self.starts[curve : curve + 2])
            values[ends[at] : ends[at + 1], curve] = np.interp(
                knots[at], self.knots[span], self.values[span, 0]
            )
        return Curves(columns, ends, joined, values, own * self.if_missing[:, 0])


@dataclass(frozen=True, eq=False)
class Piecewise(Layer):
    """An additive model: `intercept` plus the sum of the curves."""

    curves: Curves
    intercept: Floats

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        return self.curves.total(matrix) + self.intercept

    def width_after(self, width: int) -> int:
        require_columns(self.curves.columns, width)
        require_shapes(intercept=(self.intercept, self.curves.values.shape[1:]))
        return len(self.intercept)

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        values = np.zeros((*matrix.shape, len(self.intercept)))
        np.add.at(
            values.swapaxes(0, 1), self.curves.columns, self.curves.each(matrix).swapaxes(0, 1)
        )
        return Attribution(self.intercept, values, OWN_TERMS)


@kernel
def _add_curves(
    sums: Array,
    matrix: Array,
    columns: Array,
    starts: Array,
    knots: Array,
    values: Array,
    if_missing: Array,
) -> None:
    """Add each curve to its own slice of `sums` or, if there is just one, to that."""
    xs, lows = np.empty(_ROWS_AT_ONCE), np.empty(_ROWS_AT_ONCE, np.uint64)
    for first in range(0, len(matrix), _ROWS_AT_ONCE):
        block, totals = matrix[first : first + _ROWS_AT_ONCE], sums[first:]
        for curve in range(len(columns)):
            column, slot = np.uint64(columns[curve]), np.uint64(min(curve, sums.shape[1] - 1))
            span, last = starts[curve + 1] - starts[curve], np.uint64(starts[curve + 1] - 1)
            for row in range(len(block)):
                xs[row], lows[row] = block[row, column], starts[curve]
            # The rows search side by side, so that none waits for its own last step.
            while span > 1:
                half, span = np.uint64(span >> 1), span - (span >> 1)
                for row in range(len(block)):
                    lows[row] += half * np.uint64(knots[lows[row] + half] <= xs[row])
            for output in range(values.shape[1]):
                for row in range(len(block)):
                    x, low, high = xs[row], lows[row], min(lows[row] + np.uint64(1), last)
                    is_between = (knots[low] < x) & (x < knots[high])
                    rise, run = (
                        (x - knots[low], knots[high] - knots[low]) if is_between else (0.0, 1.0)
                    )
                    value = values[low, output]
                    value += rise / run * (values[high, output] - value)
                    totals[row, slot, output] += value if x == x else if_missing[curve, output]
