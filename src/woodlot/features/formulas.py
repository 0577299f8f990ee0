"""Features that are one Polars expression."""

from functools import cached_property

import polars as pl

from woodlot.features.base import Feature
from woodlot.tables import frame_of, require_column
from woodlot.tables.numbering import MANY_ROWS, per_distinct
from woodlot.tables.objects import without_nan

_ROWS_WORTH_THREADS = 10_000


class Formula(Feature):
    """A feature whose expression is built once. A recipe runs several of them in one query."""

    def formula(self) -> pl.Expr:
        """Express the feature in terms of its inputs."""
        raise NotImplementedError

    def evaluate(self, inputs: pl.DataFrame) -> pl.Series:
        """Return the feature of each row."""
        if inputs.height < _ROWS_WORTH_THREADS:
            return inputs.select(self._formula).to_series()
        # Only the streaming engine shares one column's rows among the threads.
        return inputs.lazy().select(self._formula).collect(engine="streaming").to_series().rechunk()

    @cached_property
    def _formula(self) -> pl.Expr:
        return self.formula()


class TextFormula(Formula):
    """A formula that reads its inputs as text, and so is worked out once per distinct row."""

    def compute(self, table: pl.DataFrame) -> pl.Series | pl.Expr:
        columns = [require_column(table, name) for name in dict.fromkeys(self.inputs())]
        if table.height < MANY_ROWS and not any(column.dtype.is_float() for column in columns):
            return self._formula
        rows = frame_of(list(map(_spelled_if_float, columns)))
        return self.evaluate(rows) if self._is_quick() else per_distinct(rows, self.evaluate)

    def _is_quick(self) -> bool:
        """Tell whether reading a text costs less than looking it up among the distinct ones."""
        return False


def _spelled_if_float(column: pl.Series) -> pl.Series:
    """NaN is missing, and -0 is spelled unlike the 0 that it equals."""
    return without_nan(column).cast(pl.String) if column.dtype.is_float() else column
