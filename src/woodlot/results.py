"""How every result prints: a title, a few sentences and a table, as text or in a notebook."""

from typing import Any, Protocol, TypeVar

import polars as pl

from woodlot.display import format_value, html_summary, printable
from woodlot.errors import counted

MAX_ROWS_SHOWN = 40


class Result:
    """A plain result. `table` holds all of its rows; printing shows the first of them."""

    @property
    def table(self) -> pl.DataFrame:
        """The result as a table."""
        raise NotImplementedError

    def describe(self) -> list[str]:
        """Return a title, and then any sentences that go above the table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        lines, table = self._shown()
        return "\n".join([*map(printable, lines), "", *aligned(table)])

    def _repr_html_(self) -> str:
        (title, *lines), table = self._shown()
        return html_summary(title, lines, table.columns, table.rows())

    def _shown(self) -> tuple[list[str], pl.DataFrame]:
        lines, table = self.describe(), self.table
        if table.height > MAX_ROWS_SHOWN:
            lines.append(f"The first {MAX_ROWS_SHOWN} of {table.height:,} rows; .table has all.")
        return lines, table.head(MAX_ROWS_SHOWN)


class _Tabular(Protocol):
    def as_row(self) -> dict[str, Any]: ...


Record = TypeVar("Record", bound=_Tabular)


class Listing(Result, list[Record]):
    """A list of features that prints as a table."""

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame([record.as_row() for record in self], infer_schema_length=None)

    def describe(self) -> list[str]:
        return [counted(len(self), "feature")]


def aligned(table: pl.DataFrame) -> list[str]:
    """Return the lines of a table as text."""
    columns = []
    for column in table:
        cells = [printable(format_value(cell)) for cell in (column.name, *column)]
        pad = str.rjust if column.dtype.is_numeric() else str.ljust
        columns.append([pad(cell, max(map(len, cells))) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
