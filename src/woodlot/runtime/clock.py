"""A regular step of time, which turns dates or numbers into whole periods."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import counted
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.slots import MICROSECONDS_PER_DAY, Columns, Slot
from woodlot.runtime.time_parts import TimeParts
from woodlot.tables.numbering import Codes

DAYS_PER_MONTH = 365.25 / 12
DAYS_IN = {
    "year": 12 * DAYS_PER_MONTH,
    "quarter": 3 * DAYS_PER_MONTH,
    "month": DAYS_PER_MONTH,
    "week": 7.0,
    "day": 1.0,
    "hour": 1 / 24,
    "minute": 1 / 1440,
    "second": 1 / 86_400,
}

# So many weeks without a Sunday, or a night hour, say that there will be none.
_TELLING_WEEKS = 4


@dataclass(frozen=True)
class Clock:
    """A time is in the period whose middle is nearest: `anchor` plus a whole number of steps.

    `anchor` and `step` are in days since 1970, or in the column's own numbers. Months are taken
    at their mean length, from which no date strays by more than a few days. With `parts`, the times
    are made of several columns, of which `column` is the first.
    """

    column: str
    kind: Literal["number", "days", "months"]
    step: float
    anchor: float
    parts: TimeParts | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that hold a row's time."""
        return (self.column,) if self.parts is None else self.parts.columns

    def read(self, columns: Columns) -> pl.Series:
        """Return the rows' times."""
        return columns[self.column] if self.parts is None else self.parts.read(columns)

    def write(self, times: pl.Series) -> Columns:
        """Return times as the table has them."""
        return {self.column: times} if self.parts is None else self.parts.write(times)

    @property
    def period(self) -> Formula:
        """The formula of a row's period."""
        return call("bin", Slot(self.column, "days"), self.anchor - self.step / 2, self.step)

    def periods(self, times: pl.Series) -> Codes:
        """Number the periods of times, none of which is missing."""
        return self.period.column({self.column: times}).to_numpy().astype(np.intp)

    def times(self, periods: Codes) -> pl.Series:
        """Return the time of each period."""
        middles = self.anchor + self.step * periods
        if self.kind == "number":
            numbers = pl.Series(self.column, middles)
            return numbers.cast(pl.Int64) if (middles % 1 == 0).all() else numbers.round(12)
        if self.kind == "days":
            ticks = np.rint(middles * MICROSECONDS_PER_DAY / 1000).astype(np.int64) * 1000
            return pl.Series(self.column, ticks).cast(pl.Datetime("us"))
        start = datetime(1970, 1, 1) + timedelta(seconds=round(self.anchor * 86_400))
        offsets = pl.Series(periods * round(self.step / DAYS_PER_MONTH)).cast(pl.String) + "mo"
        times = pl.Series(self.column, [start] * len(periods), pl.Datetime("us")).dt.offset_by(
            offsets
        )
        return times.dt.month_end() if (start + timedelta(days=1)).day == 1 else times

    def is_open(self, periods: Codes, seen: Codes) -> NDArray[np.bool_]:
        """Mark the periods at a time of the week that occurs in `seen`: not a shop's Sunday."""
        week = round(7 / self.step)
        if self.kind != "days" or week < 2 or np.ptp(seen) < _TELLING_WEEKS * week:
            return np.ones(len(periods), bool)
        return np.isin(periods % week, seen % week)

    def spell(self, n_steps: int) -> str:
        """Write a number of steps as a length of time, such as "13 weeks"."""
        for unit, days in DAYS_IN.items() if self.kind != "number" else ():
            if (count := round(self.step / days)) and abs(self.step / days - count) < 1e-6:
                return counted(n_steps * count, unit)
        return counted(n_steps, "step")

    def check_loaded(self) -> None:
        """Refuse a step that does not go forward."""
        if not 0 < self.step < np.inf:
            raise ValueError("its clock has no step")
