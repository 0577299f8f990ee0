"""A statistic across several columns of a row, such as twelve months of payments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from woodlot.features.arithmetic import at_least
from woodlot.features.base import Feature, Operations, enclosed, require_choice, slot
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.slots import Slot


def _mean(cells: list[Slot]) -> Formula:
    n_missing = call("add", *(call("is_missing", cell) for cell in cells))
    return call("divide", call("sum_known", *cells), call("subtract", len(cells), n_missing))


def _trend(cells: list[Slot]) -> Formula:
    """The least-squares slope. A missing value counts as the mean of the others."""
    steps, mean = 2 * np.arange(len(cells)) - (len(cells) - 1), _mean(cells)
    pairs = list(zip(cells, map(float, steps), strict=True))
    known = call("sum_known", *(call("multiply", cell, step) for cell, step in pairs))
    missing = call("add", *(call("multiply", call("is_missing", one), step) for one, step in pairs))
    total = call("add", known, call("multiply", mean, missing))
    return call("divide", total, float(steps @ steps / 2))


def _positives(cells: list[Slot]) -> Formula:
    others = (call("at_least", call("multiply", cell, -1.0), 0.0) for cell in cells)
    return call("whole", call("sum_known", *(call("subtract", 1.0, one) for one in others)))


STATISTICS: dict[str, Callable[[list[Slot]], Formula]] = {
    "mean": _mean,
    "max": lambda cells: call("greatest", *cells),
    "min": lambda cells: call("least", *cells),
    "range": lambda cells: call("subtract", call("greatest", *cells), call("least", *cells)),
    "trend": _trend,
    "positives": _positives,
}


class RowStatistic(Feature):
    """The "mean", "max", "min", "range", "trend" or count of "positives" of a row's `columns`.

    The trend is the slope from one column to the next. Missing values are skipped.
    """

    def __init__(
        self, columns: Sequence[str], statistic: str = "mean", name: str | None = None
    ) -> None:
        self.columns = columns
        self.statistic = statistic
        self.name = name

    def default_name(self) -> str:
        first, *_, last = map(enclosed, self.inputs())
        noun = "count of positives in" if self.statistic == "positives" else f"{self.statistic} of"
        return f"{noun} {first} {'to' if len(self.inputs()) > 2 else 'and'} {last}"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        require_choice("statistic", self.statistic, tuple(STATISTICS))
        cells = [slot(table, name) for name in at_least(2, self.inputs())]
        return self._computed_by(STATISTICS[self.statistic](cells))
