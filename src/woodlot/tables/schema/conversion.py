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
from woodlot.tables.parse.amounts import in_unit, read_amounts
from woodlot.tables.parse.cells import NO_ROWS, Parsed
from woodlot.tables.parse.dates import read_dates
from woodlot.tables.parse.durations import as_seconds
from woodlot.tables.parse.months import naming_column
from woodlot.tables.parse.numbers import as_printed, finite, infinite_signs
from woodlot.tables.parse.zones import split_zone, to_zone
from woodlot.tables.schema.bounds import bounded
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
    """The typing of one table, in steps: draft every column, and then resolve and finish each."""

    reads_serial_dates = False

    def __init__(self, source: Source) -> None:
        self.source, self.findings = source, Findings()
        self.spelling = self.new_spelling()

    def new_spelling(self) -> Spelling:
        """Return the table's spelling before any row is seen."""
        return Spelling(self.source.options, self.source.point_is_usual, self.findings.remark)

    def observe(self, drafts: list[Draft]) -> list[Draft]:
        """Note what the drafts show of the table's spelling."""
        for column, _, parsed in drafts:
            if parsed is not None:
                self.spelling.observe(column, parsed)
        return drafts

    def parse(self, column: Column, cells: pl.Series, style: str | None) -> Parsed:
        """Read text as the numbers or dates of `column`."""
        if column.kind == "number":
            return read_amounts(cells, style, column.notation, column.unit)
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

    def resolve(self, draft: Draft) -> Parsed:
        """Return numbers or dates, with the ambiguous ones in the table's style."""
        column, cells, parsed = draft
        if parsed is None:
            return _from_typed(column, cells)
        if parsed.ambiguous is None:
            return parsed
        style = self.spelling.choose(column, cells, parsed.ambiguous)
        if style == parsed.style:
            return parsed
        return replace(self.parse(column, cells, style), ambiguous=parsed.ambiguous)

    def finish(self, column: Column, cells: pl.Series, parsed: Parsed) -> Parsed:
        """Give the values the column's zone, precision and infinities, and note what is amiss."""
        values, unread = parsed.values, parsed.unread
        if column.bound:
            values = bounded(column, cells, parsed)
        elif parsed.offsets is not None and column.zone:
            values = to_zone(values, parsed.offsets, column.zone, column.offset)
        if column.utc_of and not column.bound:  # Without its offset, the instant is unknown.
            has_offset = (
                pl.Series([False]) if parsed.offsets is None else parsed.offsets.is_not_null()
            )
            values = pl.select(pl.when(has_offset).then(values)).to_series()
        if column.float_bits in (16, 32):
            values = as_printed(values, column.float_bits)
        elif column.float_bits and cells.dtype == pl.Float32:
            values = as_printed(values, 32)
        if column.infinities and len(unread):
            signs, values = infinite_signs(cells.gather(unread)), values.cast(pl.Float64).clone()
            for sign, number in zip((-1, 1), column.infinities, strict=True):
                values.scatter(unread.filter(signs == sign), number)
            unread = unread.filter(signs == 0)
        for remark in parsed.remarks:
            self.findings.remark(column, remark)
        self.findings.count(column, column.kind, unread, cells)
        return replace(parsed, values=values, unread=unread)

    def tell_of_new_percentages(self, column: Column, parsed: Parsed) -> None:
        """Say how a % sign is read, unless `column` is known to have it."""
        if "%" in parsed.signs and "%" not in column.signs:
            self.findings.remark(column, "has percentages; 15% is read as 0.15")


def plain(cells: pl.Series) -> pl.Series:
    """Return a column with one plain value in each cell, or refuse it."""
    if cells.dtype.is_nested():
        raise WoodlotError(
            f"Column {cells.name!r} holds nested lists or records. Flatten it, or drop it."
        )
    return nameless(unboxed(cells))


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
        local, offsets = split_zone(cells)
        return Parsed(local, NO_ROWS, offsets=offsets)
    if dtype == pl.Duration:
        # Columns with no notation were trained on Polars' seconds, whose last bit may differ.
        seconds = as_seconds(cells) if column.notation else cells.dt.total_seconds(fractional=True)
        return Parsed(in_unit(seconds, column.unit), NO_ROWS)
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return Parsed(cells.cast(pl.Int64), NO_ROWS)
    floats = cells.cast(pl.Float64)
    values = finite(floats)
    return Parsed(values, NO_ROWS if values is floats else floats.is_infinite().arg_true())
