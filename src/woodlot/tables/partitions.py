"""A Parquet data set or a Dask frame, as partitions that any machine can read by itself."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.parallel import require_polars_threads
from woodlot.tables.formats.parquet import Slice, parquet_slices
from woodlot.tables.formats.parquet_folders import is_parquet
from woodlot.tables.formats.sources import Source
from woodlot.tables.frames import to_cells
from woodlot.tables.layout.grid import BATCH_CELLS
from woodlot.tables.options import ReadOptions
from woodlot.tables.schema.conforming import Conformer
from woodlot.tables.schema.table import Schema


@dataclass(frozen=True)
class Partitions:
    """A table's partitions, in order: each is a reader of Parquet rows, or a Dask `Delayed`."""

    parts: list[Any]
    names: list[str]
    count_rows: Callable[[], int]

    @classmethod
    def of(cls, source: Any) -> "Partitions | None":
        """Return the partitions of `source`, or None if it can only be read from its start."""
        require_polars_threads()
        if is_dask_frame(source):
            return cls(source.to_delayed(), [str(name) for name in source.columns], source.__len__)
        if not isinstance(source, str | os.PathLike):
            return None
        path = Path(source).expanduser()
        try:
            slices = parquet_slices(path, BATCH_CELLS) if path.is_dir() or is_parquet(path) else []
        except (OSError, WoodlotError):
            return None  # The ordinary reader says what is wrong with it.
        lengths = [part.length for part in slices]
        if not any(lengths):
            return None
        readers = [partial(_read_slice, part) for part in slices]
        return cls(readers, list(slices[0].schema), partial(sum, lengths))


def is_dask_frame(source: Any) -> bool:
    """Tell a Dask frame without importing Dask."""
    return hasattr(source, "__dask_graph__") and hasattr(source, "npartitions")


def read_partition(part: Any, columns: list[str] | None = None) -> pl.DataFrame:
    """Return the cells of a partition; of a Parquet file only `columns`, if they are given."""
    return part(columns) if callable(part) else to_cells(part)


def conformer_of(label: str, schema: Schema, options: ReadOptions | None) -> Conformer:
    """Return a conformer for one partition, or to absorb and report the findings of all."""
    source = Source(lambda n_rows, tell: iter(()), options or ReadOptions(), label)
    return Conformer(source, schema.columns)


def _read_slice(part: Slice, columns: list[str] | None) -> pl.DataFrame:
    try:
        return part.read(columns)
    except (OSError, WoodlotError) as error:
        advice = " Each worker needs it at this path." * isinstance(error, FileNotFoundError)
        raise WoodlotError(f"{part.file}: {error}{advice}") from error
