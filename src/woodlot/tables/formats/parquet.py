"""A Parquet file or a folder of them, as slices that all have the same columns and types."""

import base64
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.formats.parquet_folders import folder_columns, list_parts
from woodlot.tables.formats.records import checked_batches, read_as
from woodlot.tables.layout.grid import BATCH_CELLS, cut
from woodlot.tables.limits import check_width
from woodlot.tables.names import col, nameless

_ODD_OFFSET = re.compile(rb"[+-]\d\d:(?:15|30|45)")
_PERIOD = re.compile(r"period\[\d*(\w+?)(?:-(\w+))?\]")
_MONTHS = ["DEC", "NOV", "OCT", "SEP", "AUG", "JUL", "JUN", "MAY", "APR", "MAR", "FEB", "JAN"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_PERIOD_MONTHS = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_PERIOD_UNITS = {"D": "d", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s", "ms": "ms"}
_LARGEST_EXACT_FLOAT = 2**53


@dataclass(frozen=True)
class Slice:
    """Some rows of one file, which any machine that has the file can read."""

    file: Path
    offset: int
    length: int
    schema: dict[str, pl.DataType]
    from_folders: dict[str, object]

    def read(self, columns: list[str] | None = None) -> pl.DataFrame:
        """Return the rows, in the data set's types."""
        [cells] = checked_batches(self._read(columns or list(self.schema)), "Parquet")
        return cells

    def _read(self, names: list[str]) -> Iterator[pl.DataFrame]:
        rows = _scan(self.file).slice(self.offset, self.length)
        stored = rows.collect_schema()
        given = {name: pl.lit(self.from_folders.get(name)) for name in names if name not in stored}
        cells = rows.with_columns(**given).select(map(col, names)).collect()
        yield pl.DataFrame({each.name: _widen(each, self.schema[each.name]) for each in cells})


def parquet_batches(path: Path, n_rows: int | None) -> Iterator[pl.DataFrame]:
    """Yield the rows of a Parquet file, or of a folder of them."""
    if n_rows is None:
        yield pl.concat([part.read() for part in parquet_slices(path, None)])
        return
    # Slices, since Polars' own batches are read far ahead of a slow consumer.
    for part in parquet_slices(path, BATCH_CELLS):
        yield from cut(part.read(), n_rows)


def parquet_slices(path: Path, n_cells: int | None) -> list[Slice]:
    """Cut a file or folder into slices of at most `n_cells` or, for None, into its files."""
    path = path.absolute()
    with read_as("Parquet"):
        files = list_parts(path) if path.is_dir() else [path]
        scans = {file: _scan(file) for file in files}
        given = folder_columns(path, files) if path.is_dir() else []
        schema = _common_schema(scans, {column.name: column.dtype for column in given})
        counts = pl.concat(scan.select(pl.len()) for scan in scans.values())
        lengths = counts.collect().to_series().to_list()
    check_width(len(schema))
    step = max(1, n_cells // max(1, len(schema)) if n_cells else max(lengths))
    return [
        Slice(file, offset, min(step, length - offset), schema, {c.name: c[i] for c in given})
        for i, (file, length) in enumerate(zip(files, lengths, strict=True))
        # A data set without rows still has columns.
        for offset in range(0, length or not any(lengths), step)
    ]


def _scan(file: Path) -> pl.LazyFrame:
    """Scan one file, and restate what pandas writes and Polars has no type for."""
    metadata = pl.read_parquet_metadata(file)
    if _ODD_OFFSET.search(base64.b64decode(metadata.get("ARROW:schema", ""))):
        # Polars has no zone for an offset such as +05:30, and no other way to open the file.
        os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    rows = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    schema, restated = rows.collect_schema(), []
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Datetime) and _ODD_OFFSET.match((dtype.time_zone or "").encode()):
            restated.append(_with_offset(col(name), dtype).alias(name))
    for column in json.loads(metadata.get("pandas", "{}")).get("columns", ()):
        name, period = column.get("field_name"), _PERIOD.fullmatch(str(column.get("numpy_type")))
        if period and name in schema:
            restated.append(_period_start(col(name).to_physical(), *period.groups()).alias(name))
    return rows.with_columns(restated)


def _with_offset(moments: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    offset = str(dtype.time_zone)
    shift = datetime.strptime(offset, "%z").utcoffset() or timedelta()
    local = moments.cast(pl.Int64).cast(pl.Datetime(dtype.time_unit)) + shift
    return local.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{offset}")


def _period_start(ordinals: pl.Expr, frequency: str, end: str | None) -> pl.Expr:
    """Return when pandas periods begin. They count from the one that holds 1 January 1970."""
    if frequency in _PERIOD_MONTHS:
        count, unit = ordinals * _PERIOD_MONTHS[frequency] - _MONTHS.index(end or "DEC"), "mo"
    elif frequency == "W":
        count, unit = 7 * ordinals - 10 + _WEEKDAYS.index(end or "SUN"), "d"
    elif frequency in _PERIOD_UNITS:
        count, unit = ordinals, _PERIOD_UNITS[frequency]
    else:
        return ordinals
    return pl.lit(datetime(1970, 1, 1)).dt.offset_by(count.cast(pl.String) + unit)


def _common_schema(
    scans: dict[Path, pl.LazyFrame], given: dict[str, pl.DataType]
) -> dict[str, pl.DataType]:
    """Return, for each column, the type that holds its values in all parts."""
    schemas = {file: scan.collect_schema() for file, scan in scans.items()}
    common = {}
    for name in dict.fromkeys(name for schema in schemas.values() for name in schema):
        dtypes = {file: schema[name] for file, schema in schemas.items() if name in schema}
        if len(dtypes) < len(schemas) and name not in given:
            if name.startswith("__index_level_"):  # pandas stores an index only if it has gaps.
                continue
            lacking = next(file for file in schemas if file not in dtypes)
            raise WoodlotError(
                f"Its part {lacking.name!r} lacks the column {name!r}, which others have. "
                "Keep one table's files in a folder, or name one file."
            )
        [common[name], *others] = set(dtypes.values())
        if others:
            common[name] = _common_type(
                [_extremes(scans[file], name, dtype) for file, dtype in dtypes.items()]
            )
    return common | {name: dtype for name, dtype in given.items() if name not in common}


def _extremes(rows: pl.LazyFrame, name: str, dtype: pl.DataType) -> pl.Series:
    """Return a column's least and greatest integer, or any one value, or none if it has none."""
    values = col(name).drop_nulls()
    found = values.min().append(values.max()) if dtype.is_integer() else values.head(1)
    return nameless(rows.select(found).collect().to_series()).drop_nulls()


def _common_type(samples: list[pl.Series]) -> pl.DataType:
    # A part without a value has whatever type its writer guessed.
    samples = [sample for sample in samples if len(sample)] or samples[:1]
    dtypes = {sample.dtype for sample in samples}
    is_naive = all(
        t in (pl.Date, pl.Datetime) and not getattr(t, "time_zone", None) for t in dtypes
    )
    is_numeric = all(dtype.is_numeric() for dtype in dtypes)
    is_alike = len({(t.base_type(), getattr(t, "time_zone", None)) for t in dtypes}) == 1
    if not (is_naive or is_numeric or is_alike) or pl.Enum in list(dtypes):
        return pl.String()
    wide = pl.concat([sample.to_frame("x") for sample in samples], how="vertical_relaxed")["x"]
    integers = (abs(value) for each in samples if each.dtype.is_integer() for value in each)
    would_round = wide.dtype.is_float() and max(integers, default=0) > _LARGEST_EXACT_FLOAT
    return pl.String() if would_round else wide.dtype


def _widen(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype:
        return column
    column = nameless(column)
    if not column.count():
        return pl.Series(dtype=dtype).clear(len(column))
    # By its shortest spelling, so that 0.1 is the same number in every part.
    return (column.cast(pl.String) if column.dtype == pl.Float32 else column).cast(dtype)
