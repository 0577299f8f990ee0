"""Reading a table in batches whose edges change no prediction."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from woodlot.runtime.program import Program
from woodlot.tables import ReadOptions, Schema, iter_tables
from woodlot.tables.partitions import is_dask_frame


def batches_for(
    programs: list[Program], source: Any, schema: Schema, options: ReadOptions | None
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield each batch's cells and typed table. Trailing windows need all rows in one."""
    options = programs[0].reading(options)
    if not any(program.reads_other_rows for program in programs):
        return iter_tables(source, schema, options)
    return iter_tables(source.compute() if is_dask_frame(source) else source, schema, options, None)
