"""What type inference and conforming share: from a column's cells to its numbers or dates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.parallel import map_threads
from woodlot.tables.formats.sources import Source
from woodlot.tables.frames import frame_of
from woodlot.tables.names import nameless
from woodlot.tables.objects import unboxed
from woodlot.tables.parse.cells import NO_ROWS, Parsed
from woodlot.tables.parse.dates import as_dates, read_dates
from woodlot.tables.parse.months import naming_column
from woodlot.tables.parse.numbers import finite, read_numbers, without_unit
from woodlot.tables.schema.cell_notices import Findings
from woodlot.tables.schema.column import Column
from woodlot.tables.schema.spelling import Spelling

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_ROWS_WORTH_THREADS = 15_000


class Draft(NamedTuple):
    """A column before the rest of its table is known. `parsed` is None unless it was text."""

    column: Column
    cells: pl.Series
    parsed: Parsed | None = None


class Conversion:
    """The typing of one table, in two steps: draft every column, and then finish each."""

    reads_serial_dates = False

    def __init__(self, source: Source) -> None:
        self.source, self.findings = source, Findings()
        self.spelling = Spelling(source.options, source.point_is_usual, self.findings.remark)

    def observe(self, drafts: list[Draft]) -> list[Draft]:
        """Note what the drafts show of the table's spelling."""
        for column, _, parsed in drafts:
            if parsed is not None:
                self.spelling.observe(column, parsed)
        return drafts

    def parse(self, column: Column, cells: pl.Series, style: str | None) -> Parsed:
        """Read text as the numbers or dates of `column`."""
        if column.kind == "number":
            return read_numbers(without_unit(cells, column.unit), style)
        # No cell votes for the year first, so only the user or training can say that it is.
        style = style or ("ymd" if column.style == "ymd" else None)
        with naming_column(column.name):
            return read_dates(
                cells,
                style,
                first_year=column.first_year,
                numbers_too=self.reads_serial_dates,
                languages=column.signs,
            )

    def finish(self, draft: Draft) -> Parsed:
        """Return numbers or dates in the table's style, and count the cells that are neither."""
        column, cells, parsed = draft
        if parsed is None:
            parsed = _from_typed(column, cells)
        elif (
            parsed.ambiguous
            and (style := self.spelling.choose(column, parsed.ambiguous)) != parsed.style
        ):
            parsed = replace(self.parse(column, cells, style), ambiguous=parsed.ambiguous)
        for remark in parsed.remarks:
            self.findings.remark(column, remark)
        if "%" in parsed.signs and "%" not in column.signs:
            self.findings.remark(column, "has percentages; 15% is read as 0.15")
        self.findings.count(column, column.kind, parsed.unread, cells)
        return parsed


def plain(cells: pl.Series) -> pl.Series:
    """Return a column with one plain value in each cell, or refuse it."""
    dtype = cells.dtype
    if dtype.is_nested():
        raise WoodlotError(
            f"Column {cells.name!r} holds nested lists or records. Flatten it, or drop it."
        )
    cells = nameless(unboxed(cells))
    return cells.dt.total_seconds(fractional=True) if dtype == pl.Duration else cells


def map_columns(
    work: Callable[[Item], Outcome], columns: Iterable[Item], n_rows: int
) -> list[Outcome]:
    """Do `work` on each column, on threads if they are long."""
    return map_threads(work, columns, pl.thread_pool_size() if n_rows > _ROWS_WORTH_THREADS else 1)


def assemble(columns: Sequence[Column], typed: Iterable[pl.Series], n_rows: int) -> pl.DataFrame:
    """Return the typed frame."""
    if not columns:
        return pl.DataFrame(height=n_rows)
    return frame_of([values.alias(c.name) for c, values in zip(columns, typed, strict=True)])


def _from_typed(column: Column, cells: pl.Series) -> Parsed:
    dtype = cells.dtype
    if column.kind == "date":
        return Parsed(as_dates(cells), NO_ROWS)
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return Parsed(cells.cast(pl.Int64), NO_ROWS)
    floats = cells.cast(pl.Float64)
    values = finite(floats)
    return Parsed(values, NO_ROWS if values is floats else floats.is_infinite().arg_true())
