"""The parts of a date or a time."""

from collections.abc import Callable
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import enclosed, require_choice, unnamed
from woodlot.features.formulas import Formula
from woodlot.tables import col, require_column
from woodlot.tables.numbering import per_number

MICROSECONDS_PER_DAY = 86_400_000_000
_MICROSECONDS_PER_MINUTE = 60_000_000
_TIME_PARTS = ("hour", "minute", "minute of day")
_ROWS_WORTH_A_CALENDAR = 20_000

PARTS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "year": lambda moment: moment.dt.year(),
    "month": lambda moment: moment.dt.month(),
    "day of month": lambda moment: moment.dt.day(),
    "weekday": lambda moment: moment.dt.weekday(),
    "day of year": lambda moment: moment.dt.ordinal_day(),
    "hour": lambda moment: moment.dt.hour(),
    "minute": lambda moment: moment.dt.minute(),
    "minute of day": lambda moment: moment.dt.hour().cast(pl.Int64) * 60 + moment.dt.minute(),
    "day": lambda moment: moment.dt.epoch("d"),
}


class DatePart(Formula):
    """A part of a date, as a whole number.

    `part` is "year", "month", "day of month", "weekday" (1 is Monday), "day of year", "hour",
    "minute", "minute of day", or "day", which counts the days since 1970.
    """

    def __init__(self, column: str, part: str, name: str | None = None) -> None:
        self.column = column
        self.part = part
        self.name = name

    def default_name(self) -> str:
        return f"{enclosed(self.column)}: {self.part}"

    def inputs(self) -> list[str]:
        return [self.column]

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        require_choice("part", self.part, tuple(PARTS))
        if not is_date(require_column(table, self.column)):
            raise WoodlotError(
                f"Column {self.column!r} does not hold dates. Read the table with "
                "woodlot.read_table, which parses them."
            )

    def formula(self) -> pl.Expr:
        return PARTS[self.part](col(self.column).cast(pl.Datetime("us"))).cast(pl.Int64)

    def compute(self, table: pl.DataFrame) -> pl.Series | pl.Expr:
        if table.height < _ROWS_WORTH_A_CALENDAR:
            return self._formula
        # However many the rows, the days or the minutes of a day are few.
        ticks = unnamed(table, self.column).cast(pl.Datetime("us")).to_physical()
        unit = MICROSECONDS_PER_DAY
        if self.part in _TIME_PARTS:
            ticks, unit = ticks % unit, _MICROSECONDS_PER_MINUTE

        def part_of(units: pl.Series) -> pl.Series:
            return self.evaluate((units * unit).to_frame(self.column))

        return per_number(ticks // unit, part_of, max_span=table.height)


def is_date(column: pl.Series) -> bool:
    """Tell whether a column holds dates, with or without a time."""
    return isinstance(column.dtype, pl.Datetime | pl.Date)
