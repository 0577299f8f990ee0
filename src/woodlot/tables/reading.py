"""Reading a table whole or in batches."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.formats.sources import BATCH_ROWS, open_source
from woodlot.tables.options import ReadOptions
from woodlot.tables.schema.conforming import Conformer
from woodlot.tables.schema.table import Schema, settle_cells


class Reading(NamedTuple):
    """One table both as it was typed and as it was understood, row for row."""

    cells: pl.DataFrame
    schema: Schema
    table: pl.DataFrame


def read_table(
    source: Any,
    *,
    like: Any = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
) -> pl.DataFrame:
    """Read a file or frame into a Polars frame of numbers, text and dates.

    `source` is a CSV, TSV, Excel, OpenDocument, Parquet or JSON Lines file, which may be
    compressed; "-" for standard input; or a frame. With `like`, a fitted model or a `Schema`, the
    result has the columns that it needs, each read as in training. The other arguments are those
    of `ReadOptions`, and are needed only where an error asks for one.
    """
    options = ReadOptions(encoding, separator, decimal, date_order, header_row, sheet)
    if like is None:
        return Schema.settle(source, options)[1]
    schema = getattr(like, "schema_", like)
    if not isinstance(schema, Schema):
        raise WoodlotError(
            f"`like` takes a Schema or a fitted model that has one, not this {type(like).__name__}."
        )
    return schema.conform(source, options)


def read_cells(source: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """Return a table with its header found and its text as typed. Empty cells are null."""
    with open_source(source, options) as opened:
        return opened.read()


def read_source(
    source: Any,
    options: ReadOptions | None = None,
    *,
    skip: Iterable[str] = (),
    target: str | None = None,
    task: str | None = None,
) -> Reading:
    """Read `source` once, for its cells and its typed table.

    The schema is settled on all columns but `skip`. `target` and `task` are as in `Schema.settle`.
    """
    with open_source(source, options) as opened:
        cells = opened.read()
        return Reading(cells, *settle_cells(opened, cells, skip, target, task))


def iter_tables(
    source: Any,
    schema: Schema,
    options: ReadOptions | None = None,
    batch_rows: int | None = BATCH_ROWS,
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield the cells and the typed frame of each batch of rows, in constant memory.

    Notices come after the last batch, and count the whole table.
    """
    with open_source(source, options, schema.names) as opened:
        conformer = Conformer(opened, schema.columns)
        batches = opened.batches(batch_rows)
        ahead = list(islice(batches, 2))
        is_batch, batches = len(ahead) > 1, chain(iter(ahead), batches)
        del ahead
        for cells in batches:
            yield cells, conformer.conform(cells, is_batch)
        conformer.report()
