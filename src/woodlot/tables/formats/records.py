"""Files whose columns come named and typed: Parquet and JSON."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.layout.grid import BATCH_CELLS, cut
from woodlot.tables.limits import MAX_CELL_CHARACTERS, check_width, long_cell_error
from woodlot.tables.names import nameless

_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity')
_CONSTANTS = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}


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
            yield pl.read_json(_standard(path.read_bytes()), infer_schema_length=None)
            return
        with path.open("rb") as file:
            file.seek(len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8))
            if n_rows is None:
                yield _read_lines(file.read())
                return
            first, schema = file.tell(), pl.DataFrame()
            # A key may first appear in the last line, and every batch must have its column.
            n_before = 0
            while lines := file.readlines(1 << 24):
                found = _read_lines(b"".join(lines), n_before).clear()
                n_before += len(lines)
                schema = pl.concat([schema, found], how="diagonal_relaxed")
            file.seek(first)
            while lines := file.readlines(1 << 24):
                cells = pl.read_ndjson(_standard(b"".join(lines)), schema=schema.schema)
                yield from cells.iter_slices(n_rows)

    return checked_batches(read, "JSON Lines in UTF-8, with one object per line")


def _read_lines(text: bytes, n_before: int = 0) -> pl.DataFrame:
    try:
        return pl.read_ndjson(_standard(text), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # Polars does not say where it failed.
        for number, line in enumerate(text.split(b"\n"), n_before + 1):
            try:
                json.loads(line.strip().decode() or "{}")
            except (ValueError, RecursionError) as error:
                raise WoodlotError(
                    f"Line {number:,} is not JSON Lines in UTF-8, with one object per line: "
                    f"{line[:60].decode(errors='replace')!r}. Mend it, or export the file again."
                ) from error
        raise


def _standard(text: bytes) -> bytes:
    """Respell the NaN and Infinity that Python writes, which are not JSON."""
    if b"NaN" not in text and b"Infinity" not in text:
        return text
    return _STRING_OR_CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), text)


def parquet_files(folder: Path) -> list[Path]:
    """List a data set's files, without the hidden ones that a writer has not finished."""
    files = sorted(folder.rglob("*.parquet"))
    return [f for f in files if not any(p[0] in "._" for p in f.relative_to(folder).parts)]


def _has_long_cell(text: pl.Series) -> bool:
    # Bytes are at hand, while characters have to be counted.
    lengths = (text.str.len_bytes, text.str.len_chars)
    return all((length() > MAX_CELL_CHARACTERS).any() for length in lengths)


def checked_batches(
    read: Callable[[], Iterator[pl.DataFrame]], form: str
) -> Iterator[pl.DataFrame]:
    """Yield what `read` does within the limits, and explain Polars' errors as not being `form`."""
    try:
        for cells in read():
            check_width(cells.width)
            for name, column in zip(cells.columns, map(nameless, cells), strict=True):
                if column.dtype == pl.String and _has_long_cell(column):
                    raise long_cell_error(f"Column {name!r}")
            yield cells
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0][:200]
        raise WoodlotError(f"It cannot be read as {form} ({reason}). Export it again.") from error
