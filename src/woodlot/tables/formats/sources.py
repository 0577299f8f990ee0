"""Opening whatever the user names as a table, and telling its format by its first bytes."""

import bz2
import gzip
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl

from woodlot.errors import WoodlotError, notify, suggestion
from woodlot.parallel import require_polars_threads
from woodlot.tables.formats.databases import read_rows, split_address, without_password
from woodlot.tables.formats.delimited import DelimitedFile
from woodlot.tables.formats.json_lines import json_batches
from woodlot.tables.formats.parquet import parquet_batches
from woodlot.tables.formats.separators import NO_SEPARATOR
from woodlot.tables.formats.workbooks import sheet_batches
from woodlot.tables.frames import index_advice, to_cells
from woodlot.tables.layout.grid import Layout, Tell, cut, drop_unnamed_empty
from woodlot.tables.limits import check_unpacked
from woodlot.tables.options import ReadOptions

BATCH_ROWS = 100_000

_DEFAULTS = ReadOptions()
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}


@dataclass
class Source:
    """An open table, which can be read any number of times."""

    reader: Callable[[int | None, Tell], Iterator[pl.DataFrame]]
    """Yields the cells in batches of about so many rows, or in one for None."""
    options: ReadOptions
    label: str = ""
    point_is_usual: bool = True
    is_delimited: bool = False

    @property
    def is_file(self) -> bool:
        """Whether the table is a file's, not a frame's."""
        return bool(self.label)

    def read(self) -> pl.DataFrame:
        """Return all the cells."""
        [cells] = self.batches(None)
        return drop_unnamed_empty(cells, self.tell) if self.is_file else cells

    def batches(
        self, n_rows: int | None = BATCH_ROWS, quiet: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Yield the cells, about `n_rows` at a time."""
        is_empty = True
        for cells in self.reader(n_rows, (lambda message: None) if quiet else self.tell):
            if len(cells) or not self.is_file:
                is_empty = False
                yield cells
        if is_empty:
            raise WoodlotError("It has no rows of data. Check that the export finished.")

    def tell(self, message: str) -> None:
        """Give a notice, after the file's name."""
        notify(f"{self.label}: {message}" if self.label else message)


@contextmanager
def open_source(
    table: Any, options: ReadOptions | None, needed: Collection[str] | None = None
) -> Iterator[Source]:
    """Open a path, "-", a database table or a frame. An error inside the block gets its name.

    `needed` marks a later table, and names the columns that the model reads.
    """
    require_polars_threads()
    options = options or _DEFAULTS
    if not isinstance(table, str | os.PathLike):
        frame = to_cells(table)
        with index_advice(table):
            yield Source(lambda n_rows, tell: cut(frame, n_rows), options)
        return
    name = os.fspath(table)
    label = "Standard input" if name == "-" else without_password(name) or "''"
    with ExitStack() as cleanup:
        try:
            if address := split_address(name):
                rows = to_cells(read_rows(*address))
                yield Source(lambda n_rows, tell: cut(rows, n_rows), options, label)
            else:
                yield _open_file(_local_copy(name, cleanup), label, options, needed)
        except OSError as error:
            raise WoodlotError(f"{label}: Cannot read it: {error.strerror or error}.") from error
        except WoodlotError as error:
            error.args = (f"{label}: {error}",)
            raise


def _open_file(
    path: Path, label: str, options: ReadOptions, needed: Collection[str] | None
) -> Source:
    start = b"PAR1" if path.is_dir() else _first_bytes(path)
    if not start:
        raise WoodlotError("It is empty. Check that the export finished.")
    if start.startswith(b"PAR1"):
        return Source(lambda n_rows, tell: parquet_batches(path, n_rows), options, label)
    layout = Layout(options.header_row, needed)
    if start.startswith(_WORKBOOK_STARTS):
        return Source(partial(sheet_batches, path, options.sheet, layout), options, label, False)
    endings = {ending.lower() for ending in Path(label).suffixes[-2:]}
    if endings & _JSON_ENDINGS or start.startswith((b'{"', b'[{"')):
        return Source(lambda n_rows, tell: json_batches(path, n_rows), options, label)
    delimited = DelimitedFile(path, options)
    has_points = delimited.separator in (",", NO_SEPARATOR)
    return Source(partial(delimited.batches, layout), options, label, has_points, is_delimited=True)


def _local_copy(name: str, cleanup: ExitStack) -> Path:
    """Return an uncompressed file on disk: a pipe could be read only once."""
    path = Path(name).expanduser()
    if name != "-" and not (name and path.exists()):
        siblings = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise WoodlotError(f"There is no such file.{suggestion(path.name, siblings)}")
    if name != "-" and path.is_dir():
        return path
    if name == "-" or not path.is_file():
        stream: Any = sys.stdin.buffer if name == "-" else cleanup.enter_context(path.open("rb"))
        path = _scratch_file(cleanup)
        with path.open("wb") as copy:
            # Filling a whole block could wait for more input with a signal to stop unanswered.
            while block := stream.read1():
                copy.write(block)
    start = _first_bytes(path)
    for magic, unpacker in _UNPACKERS.items():
        if start.startswith(magic):
            return _unpack(path, unpacker, _scratch_file(cleanup))
    return path


def _unpack(path: Path, unpacker: Callable[[IO[bytes]], Any], target: Path) -> Path:
    try:
        with path.open("rb") as packed, unpacker(packed) as stream, target.open("wb") as copy:
            while block := stream.read(1 << 20):
                copy.write(block)
                check_unpacked(packed.tell(), copy.tell())
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise WoodlotError("It is cut short or damaged. Copy or compress it again.") from error
    return target


def _scratch_file(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(TemporaryDirectory(prefix="woodlot-"))) / "table"


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)
