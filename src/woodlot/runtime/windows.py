"""Means over a value's nearest neighbours, worked out for all values at once as an as-of table."""

from dataclasses import dataclass

import numpy as np

from woodlot.arrays import Floats
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import AsOf, Lookup, number_frame
from woodlot.runtime.operations import Compute, Operation
from woodlot.runtime.slots import Slot, scratch
from woodlot.tables.numbering import Codes

GROUP, _MARK = scratch("group"), scratch("last value in reach")


@dataclass(frozen=True)
class Line:
    """Training rows in order, group after group. A group has 2 * len(marks) + 1 places.

    Attributes:
        marks: The distinct values, sorted. Mark i is at place 2i + 1, and the gaps lie between.
        places: Each row's place, sorted.
        totals: The running sums of the rows' weights and weighted outcomes, from 0.
        neighbours: How many rows on either side count, besides those that tie.
    """

    marks: Floats
    places: Codes
    totals: Floats
    neighbours: int

    @property
    def span(self) -> int:
        """The number of places in a group."""
        return 2 * len(self.marks) + 1

    def means_around(self, places: Codes) -> Floats:
        """Return the mean outcomes around each place, or 0 where there is no row."""
        find, start = self.places.searchsorted, places // self.span * self.span
        low = np.maximum(find(places) - self.neighbours, find(start))
        high = np.minimum(find(places + 1) + self.neighbours, find(start + self.span))
        sums = self.totals.take(high, 0) - self.totals.take(low, 0)
        return np.nan_to_num(sums[:, 1:] / np.where(sums[:, :1] > 1e-9, sums[:, :1], np.nan))


def window_operations(
    line: Line, column: str, reach: float | None, by_key: Lookup | None, outputs: list[str]
) -> list[Operation]:
    """Give a row the means around its value, or 0 if no mark is within `reach` of it.

    `by_key` writes the number of the row's group to `GROUP`.
    """
    taken = np.unique(line.places)
    places = np.unique(np.concatenate([taken // line.span * line.span, taken, taken + 1]))
    groups, within = np.divmod(places, line.span)
    starts = np.append(-np.inf, np.column_stack([line.marks, np.nextafter(line.marks, np.inf)]))
    names = [scratch(name) for name in outputs]
    means = number_frame(names, line.means_around(np.append(places, -1)))
    # Adding 0 makes an infinite value a missing one.
    position = call("add", Slot(column, "days"), 0.0)
    group = None if by_key is None else Slot(GROUP)
    operations: list[Operation] = [] if by_key is None else [by_key]
    operations.append(AsOf(position, starts[within], means, group, groups.astype(np.float64)))
    found: list[Formula] = list(map(Slot, names))
    if reach is not None:
        marks = number_frame([_MARK], np.append(line.marks, np.nan)[:, None])
        operations.append(AsOf(call("add", position, reach), line.marks, marks))
        is_near = call("at_least", Slot(_MARK), call("subtract", position, reach))
        found = [call("if", is_near, mean, 0.0) for mean in found]
    return [*operations, Compute(dict(zip(outputs, found, strict=True)))]
