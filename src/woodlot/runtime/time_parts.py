"""Times that are spread over several columns, or packed into one number such as 202403."""

from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from woodlot.runtime.slots import Columns, Slot

Unit = Literal["year", "quarter", "month", "week", "day", "date", "hour"]


@dataclass(frozen=True)
class TimeParts:
    """How the numbers in `columns` make a date. Weeks are ISO weeks, and start on Monday.

    Attributes:
        units: One for each column, or those that a single column packs.
        base: Where they are packed, what each unit is shifted by for the next: 10 or 100.
        months: The twelve names, where the month is a word.
    """

    columns: tuple[str, ...]
    units: tuple[Unit, ...]
    base: int = 0
    months: tuple[str, ...] = ()

    def read(self, columns: Columns) -> pl.Series:
        """Return the dates, which are missing where the parts make none."""
        parts = pl.DataFrame(self._numbers(columns))

        def part(unit: Unit, least: int, most: int) -> pl.Expr:
            number = pl.col(unit) if unit in self.units else pl.lit(least)
            return (
                pl.when(number.is_between(least, most) & (number % 1 == 0)).then(number).cast(int)
            )

        year, month = part("year", 1, 9999), part("month", 1, 12) + 3 * part("quarter", 1, 4) - 3
        if "date" in self.units:
            day = pl.col("date")
        elif "week" in self.units:
            day = pl.date(year, 1, 4).dt.truncate("1w") + pl.duration(weeks=part("week", 1, 53) - 1)
        else:
            day = pl.date(year, month, 1) + pl.duration(days=part("day", 1, 31) - 1)
            day = pl.when(day.dt.month() == month).then(day)
        time = day.cast(pl.Datetime("us")) + pl.duration(hours=part("hour", 0, 24))
        return parts.select(time).to_series().alias(self.columns[0])

    def write(self, times: pl.Series) -> Columns:
        """Return the columns that `read` makes these times of."""
        at = times.alias("").dt
        known = {
            "year": at.iso_year if "week" in self.units else at.year,
            "quarter": at.quarter,
            "month": at.month,
            "week": at.week,
            "day": at.day,
            "hour": at.hour,
        }
        parts = {u: at.date() if u == "date" else known[u]().cast(pl.Int64) for u in self.units}
        if self.base:
            packed, *rest = parts.values()
            for part in rest:
                packed = packed * self.base + part
            return {self.columns[0]: packed}
        if self.months:
            parts["month"] = pl.Series(self.months).gather(parts["month"] - 1)
        return dict(zip(self.columns, parts.values(), strict=True))

    def check_loaded(self) -> None:
        """Refuse units that do not exist, or do not fit the columns."""
        is_sound = (
            set(self.units) <= set(get_args(Unit))
            and len(self.columns) == (1 if self.base else len(self.units)) > 0
            and len(self.months) in (0, 12)
        )
        if not is_sound:
            raise ValueError("its clock's columns do not make a time")

    def _numbers(self, columns: Columns) -> Columns:
        if self.base:
            left, found = Slot(self.columns[0]).column(columns), {}
            for unit in reversed(self.units[1:]):
                left, found[str(unit)] = left // self.base, left % self.base
            return found | {self.units[0]: left}
        found = {}
        for name, unit in zip(self.columns, self.units, strict=True):
            if unit == "month" and self.months:
                numbers = {month_key(month): n for n, month in enumerate(self.months, 1)}
                words = Slot(name, "text").column(columns).str.head(3).str.to_lowercase()
                found[unit] = words.replace_strict(numbers, default=None, return_dtype=pl.Int64)
            else:
                found[unit] = Slot(name, "date" if unit == "date" else "number").column(columns)
        return found


def month_key(name: str) -> str:
    """Return what `Sep`, `Sept.` and `September` have in common."""
    return name[:3].lower()
