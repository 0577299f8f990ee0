"""How every result prints: a title, a few sentences and a table, as text or in a notebook."""

import polars as pl

from woodlot.display import format_value, html_summary, printable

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
        return "\n".join([*map(printable, lines), "", *_aligned(table)])

    def _repr_html_(self) -> str:
        (title, *lines), table = self._shown()
        return html_summary(title, lines, table.columns, table.rows())

    def _shown(self) -> tuple[list[str], pl.DataFrame]:
        lines, table = self.describe(), self.table
        if table.height > MAX_ROWS_SHOWN:
            lines.append(f"The first {MAX_ROWS_SHOWN} of {table.height:,} rows; .table has all.")
        return lines, table.head(MAX_ROWS_SHOWN)


def _aligned(table: pl.DataFrame) -> list[str]:
    columns = []
    for column in table:
        cells = [printable(format_value(cell)) for cell in (column.name, *column)]
        pad = str.rjust if column.dtype.is_numeric() else str.ljust
        columns.append([pad(cell, max(map(len, cells))) for cell in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
