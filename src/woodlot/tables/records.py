"""Files whose columns come named and typed: Parquet and JSON."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.layout import BATCH_CELLS, cut
from woodlot.tables.limits import MAX_CELL_CHARACTERS, check_width, long_cell_error


def parquet_batches(path: Path, n_rows: int | None) -> Iterator[pl.DataFrame]:
    """Yield the rows of a Parquet file, or of a folder of them."""
    is_folder = path.is_dir()
    files = parquet_files(path.absolute()) if is_folder else [path.absolute()]
    if not files:
        raise WoodlotError("It is a folder with no Parquet files. Name the table's file.")

    def read() -> Iterator[pl.DataFrame]:
        rows = pl.scan_parquet(files, glob=False, hive_partitioning=is_folder)
        width = len(rows.collect_schema())
        check_width(width)
        if n_rows is None:
            yield rows.collect()
            return
        # Slices, since Polars' own batches are read far ahead of a slow consumer.
        step = max(1, 4 * BATCH_CELLS // max(1, width))
        for offset in range(0, rows.select(pl.len()).collect().item(), step):
            yield from cut(rows.slice(offset, step).collect(), min(n_rows, step // 4 + 1))

    return checked_batches(read, "Parquet")


def json_batches(path: Path, n_rows: int | None) -> Iterator[pl.DataFrame]:
    """Yield the rows of a file with one JSON object per line, or with one array of objects."""

    def read() -> Iterator[pl.DataFrame]:
        with path.open("rb") as file:
            start = file.read(1_000)
        if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
            yield pl.read_json(path.read_bytes(), infer_schema_length=None)
            return
        with path.open("rb") as file:
            file.seek(len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8))
            if n_rows is None:
                yield pl.read_ndjson(file.read(), infer_schema_length=None)
                return
            first, schema = file.tell(), pl.DataFrame()
            # A key may first appear in the last line, and every batch must have its column.
            while lines := file.readlines(1 << 24):
                found = pl.read_ndjson(b"".join(lines), infer_schema_length=None).clear()
                schema = pl.concat([schema, found], how="diagonal_relaxed")
            file.seek(first)
            while lines := file.readlines(1 << 24):
                yield from pl.read_ndjson(b"".join(lines), schema=schema.schema).iter_slices(n_rows)

    return checked_batches(read, "JSON Lines in UTF-8, with one object per line")


def parquet_files(folder: Path) -> list[Path]:
    """List a data set's files, without the hidden ones that a writer has not finished."""
    files = sorted(folder.rglob("*.parquet"))
    return [f for f in files if not any(p[0] in "._" for p in f.relative_to(folder).parts)]


def checked_batches(
    read: Callable[[], Iterator[pl.DataFrame]], form: str
) -> Iterator[pl.DataFrame]:
    """Yield what `read` does within the limits, and explain Polars' errors as not being `form`."""
    try:
        for cells in read():
            check_width(cells.width)
            longest = cells.select(pl.selectors.string().str.len_chars().max())
            for column in longest:
                if (column[0] or 0) > MAX_CELL_CHARACTERS:
                    raise long_cell_error(f"Column {column.name!r}")
            yield cells
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise WoodlotError(f"It cannot be read as {form} ({reason}). Export it again.") from error
