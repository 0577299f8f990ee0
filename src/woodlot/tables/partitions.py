"""A Parquet data set or a Dask frame, as partitions that any machine can read by itself."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.formats.records import checked_batches, parquet_files
from woodlot.tables.formats.sources import Source
from woodlot.tables.frames import to_frame
from woodlot.tables.layout.grid import BATCH_CELLS
from woodlot.tables.names import col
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
        if is_dask_frame(source):
            return cls(source.to_delayed(), [str(name) for name in source.columns], source.__len__)
        if not isinstance(source, str | os.PathLike):
            return None
        path = Path(source).expanduser().absolute()
        try:
            return _slice_parquet(path) if path.is_dir() or _is_parquet(path) else None
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None  # The ordinary reader says what is wrong with it.


def is_dask_frame(source: Any) -> bool:
    """Tell a Dask frame without importing Dask."""
    return hasattr(source, "__dask_graph__") and hasattr(source, "npartitions")


def read_partition(part: Any, columns: list[str] | None = None) -> pl.DataFrame:
    """Return the cells of a partition; of a Parquet file only `columns`, if they are given."""
    return part(columns) if callable(part) else to_frame(part)


def conformer_of(label: str, schema: Schema, options: ReadOptions | None) -> Conformer:
    """Return a conformer for one partition, or to absorb and report the findings of all."""
    source = Source(lambda n_rows, tell: iter(()), options or ReadOptions(), label)
    return Conformer(source, schema.columns)


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _slice_parquet(path: Path) -> Partitions | None:
    files = parquet_files(path) if path.is_dir() else [path]
    if not files:
        return None
    schema = pl.scan_parquet(files, glob=False, hive_partitioning=path.is_dir()).collect_schema()
    # A file alone cannot tell whether its folder's `year=2024` is a number or a text.
    from_folders = {
        name: dtype
        for name, dtype in schema.items()
        if path.is_dir() and any(part.startswith(f"{name}=") for part in files[0].parts)
    }
    step = max(1, BATCH_CELLS // max(1, len(schema)))
    lengths = [_scan(file, from_folders).select(pl.len()).collect().item() for file in files]
    parts = [
        partial(_read_slice, file, from_folders, schema.names(), offset, step)
        for file, length in zip(files, lengths, strict=True)
        for offset in range(0, length, step)
    ]
    return Partitions(parts, schema.names(), partial(sum, lengths)) if parts else None


def _scan(file: Path, from_folders: dict[str, pl.DataType]) -> pl.LazyFrame:
    hive = from_folders or None
    return pl.scan_parquet(file, glob=False, hive_partitioning=bool(hive), hive_schema=hive)


def _read_slice(
    file: Path,
    from_folders: dict[str, pl.DataType],
    names: list[str],
    offset: int,
    length: int,
    columns: list[str] | None,
) -> pl.DataFrame:
    def read() -> Iterator[pl.DataFrame]:
        rows = _scan(file, from_folders).slice(offset, length)
        yield rows.select(map(col, columns or names)).collect()

    try:
        [cells] = checked_batches(read, "Parquet")
    except (OSError, WoodlotError) as error:
        advice = " Each worker needs it at this path." * isinstance(error, FileNotFoundError)
        raise WoodlotError(f"{file}: {error}{advice}") from error
    return cells
