"""A feature written in SQL."""

from typing import Any

import polars as pl

from woodlot.features.base import Feature, Operations, read
from woodlot.runtime import sql
from woodlot.runtime.formulas import call
from woodlot.runtime.slots import Slot


class Expression(Feature):
    """A feature written as a SQL expression over one row: `1 + SibSp + Parch`.

    Put a column name in double quotes if it is no plain word, and text in single quotes. True
    and false become 1 and 0, a time span becomes days, and an undefined result is missing.
    """

    def __init__(self, sql: str, name: str | None = None) -> None:
        self.sql = sql
        self.name = name

    def default_name(self) -> str:
        return self.sql.strip()

    def inputs(self) -> list[str]:
        return sql.parse(self.sql)[1]

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        # One row shows whether the columns' types suit the expression.
        sql.evaluate(self.sql, *(read(table.head(1), name, "value") for name in self.inputs()))
        columns = (Slot(name, "value") for name in self.inputs())
        return self._computed_by(call("sql", self.sql, *columns))
