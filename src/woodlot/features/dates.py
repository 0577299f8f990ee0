"""The parts of a date or a time."""

from typing import Any

import polars as pl

from woodlot.features.base import Feature, Operations, enclosed, require_choice, slot
from woodlot.runtime.formulas import call

PARTS = (
    *("year", "month", "day of month", "weekday", "day of year"),
    *("hour", "minute", "minute of day", "day"),
)


class DatePart(Feature):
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

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        require_choice("part", self.part, PARTS)
        dates = slot(table, self.column, "date")
        return self._computed_by(call(self.part.replace(" ", "_"), dates))
