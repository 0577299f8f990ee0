"""JSON Lines, and a JSON array of objects."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.formats.records import checked_batches
from woodlot.tables.layout.grid import BATCH_CELLS
from woodlot.tables.limits import is_too_sparse

_STRING = r'"(?:[^"\\]|\\.)*"'
_LONG_INTEGER = r"[:\[,]\s*-?[0-9]{16,}\s*[,\]}]"
_TOKEN = re.compile(
    rb'"(?:[^"\\]++|\\.)*+"?|(?P<bare>NaN|-?Infinity|(?<![\d.eE+-])-?\d{16,}+(?![.eE]))'
)
_CONSTANTS = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}
_BLOCK_BYTES = 1 << 24


def json_batches(path: Path, n_rows: int | None) -> Iterator[pl.DataFrame]:
    """Yield the rows of a file with one JSON object per line, or with one array of objects."""
    return checked_batches(_read(path, n_rows), "JSON Lines in UTF-8, with one object per line")


def _read(path: Path, n_rows: int | None) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        is_array = file.read(1_000).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
    if is_array:
        text = path.read_bytes()
        _check_keys([(text, text.count(b"{"))])
        yield pl.read_json(_standard(text), infer_schema_length=None)
        return
    _check_keys((b"".join(lines), len(lines)) for lines in _blocks(path))
    if n_rows is None:
        yield _read_lines(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        return
    # A key may first appear in the last line, and every batch must have its column.
    empty, n_before = pl.DataFrame(), 0
    for lines in _blocks(path):
        found = _read_lines(b"".join(lines), n_before).clear()
        empty = pl.concat([empty, found], how="diagonal_relaxed")
        n_before += len(lines)
    step = min(n_rows, BATCH_CELLS // max(1, empty.width))
    for lines in _blocks(path):
        for start in range(0, len(lines), step):
            if text := b"".join(lines[start : start + step]).strip():
                yield pl.read_ndjson(_standard(text), schema=empty.schema)


def _blocks(path: Path) -> Iterator[list[bytes]]:
    with path.open("rb") as file:
        file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
        while lines := file.readlines(_BLOCK_BYTES):
            yield lines


def _check_keys(blocks: Iterable[tuple[bytes, int]]) -> None:
    """Refuse ever new keys before each becomes a column. A block comes with its count of rows."""
    keys, n_rows, n_values = set[str](), 0, 0
    for text, n_block_rows in blocks:
        found = _as_series(text).str.extract_all(rf"{_STRING}\s*:")[0]
        keys.update(found.unique())
        n_rows, n_values = n_rows + n_block_rows, n_values + len(found)
    if is_too_sparse(n_rows * len(keys), n_values):
        raise WoodlotError(
            f"Its {n_rows:,} rows have {len(keys):,} different keys, so as columns they would be "
            'nearly all empty, past the limit. Write a key that varies as a value: {"name": ...}.'
        )


def _as_series(text: bytes) -> pl.Series:
    return pl.Series([text.decode(errors="replace")])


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
    """Respell Python's NaN and Infinity, and quote the integers that a float would round."""
    if not _as_series(text).str.contains(f"NaN|Infinity|{_LONG_INTEGER}").item():
        return text
    return _TOKEN.sub(_respell, text)


def _respell(token: re.Match[bytes]) -> bytes:
    bare = token["bare"]
    return _CONSTANTS.get(bare, b'"%s"' % bare) if bare else token[0]
