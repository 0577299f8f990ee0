"""Writing tables as CSV, TSV, Parquet, JSON Lines or xlsx. Users' text stays text."""

import gzip
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from woodlot.display import printable
from woodlot.errors import WoodlotError, counted, notify
from woodlot.tables.atomic import PathLike, atomic_path
from woodlot.tables.frames import frame_of, to_frame
from woodlot.tables.layout.grid import cut
from woodlot.tables.names import nameless
from woodlot.tables.parse.cells import first_match
from woodlot.tables.workbook_writing import write_workbook

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_TIME_FORMAT = "%Y-%m-%d %H:%M:%S%.f"
_FORMULA = re.compile(r"^\s*[=+\-@]")
_HARMLESS = r"^\s*(?:[=+\-@]|[+-][0-9.,]*[0-9](?:[eE][+-]?[0-9]+)?%?)\s*$"


def write_table(table: Any, path: PathLike | None = None, *, verbatim: bool = False) -> None:
    """Write a frame, or an iterator of frames one after another, in the format of `path`'s ending.

    Without a path, or with "-", CSV goes to standard output. A file is replaced all at once or not
    at all. In CSV and TSV, text that a spreadsheet would run as a formula gets an apostrophe before
    it, unless `verbatim` is set; the other formats keep text exact and still text.
    """
    is_many = isinstance(table, Iterator) or (
        isinstance(table, list | tuple) and all(isinstance(t, pl.DataFrame) for t in table)
    )
    frames = map(to_frame, table if is_many else [table])
    if path is None or path == "-":
        _write_text(frames, _print, ",", verbatim)
        return
    ending = check_ending(path)
    with atomic_path(path) as temporary:
        try:
            if ending in _WRITERS:
                _WRITERS[ending](frames, temporary)
                return
            opener: Any = gzip.open if ending.endswith(".gz") else open
            with opener(temporary, "wt", encoding="utf-8", newline="") as file:
                _write_text(frames, file.write, _SEPARATORS[ending.removesuffix(".gz")], verbatim)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error


def check_ending(path: PathLike) -> str:
    """Return the ending by which `write_table` would choose a format, or refuse it."""
    name = Path(Path(path).name.lower())
    ending = Path(name.stem).suffix + ".gz" if name.suffix == ".gz" else name.suffix
    if ending not in _WRITERS and ending.removesuffix(".gz") not in _SEPARATORS:
        raise WoodlotError(
            f"Cannot write {path}: its ending names no format that woodlot writes. "
            "Use .csv, .tsv, .csv.gz, .parquet, .jsonl or .xlsx."
        )
    return ending


def _print(text: str) -> None:
    """Write UTF-8 whatever the locale, so that a redirected output equals a written file."""
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    if not hasattr(sys.stdout, "buffer"):  # As in a notebook.
        sys.stdout.write(text)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def _write_text(
    frames: Iterable[pl.DataFrame], write: Callable[[str], object], separator: str, verbatim: bool
) -> None:
    n_guarded = 0
    for number, frame in enumerate(batch for whole in frames for batch in cut(whole, 100_000)):
        if number == 0:
            # The names go out as a row of text, so that they are quoted and guarded like any other.
            names, n_guarded = _guarded(pl.Series(frame.columns, dtype=pl.String), verbatim)
            write(_as_csv([names.slice(i, 1) for i in range(len(names))], separator))
        columns = []
        for column in map(nameless, frame.get_columns()):
            if column.dtype in (pl.String, pl.Categorical, pl.Enum):
                column, n_risky = _guarded(column.cast(pl.String), verbatim)
                n_guarded += n_risky
            columns.append(_spell_times(column))
        write(_as_csv(columns, separator))
    if n_guarded:
        notify(
            f"Put ' before {counted(n_guarded, 'value')} that a spreadsheet would run as a "
            "formula. For exact text give --verbatim, or write .xlsx or .parquet."
        )


def _spell_times(column: pl.Series) -> pl.Series:
    """Spell durations and zoned times in ISO 8601: CSV and sheets have no type for them."""
    if getattr(column.dtype, "time_zone", None):
        return column.dt.to_string(f"{_TIME_FORMAT}%:z")
    return column.dt.to_string("iso") if column.dtype == pl.Duration else column


def _guarded(text: pl.Series, verbatim: bool) -> tuple[pl.Series, int]:
    """Put an apostrophe before each formula, and count them."""
    if verbatim or first_match(text, _FORMULA) is None:
        return text, 0
    risky = text.str.contains(_FORMULA.pattern) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(risky, text), int(risky.sum())


def _as_csv(columns: list[pl.Series], separator: str) -> str:
    rows = pl.DataFrame([column.alias(str(position)) for position, column in enumerate(columns)])
    return rows.write_csv(
        include_header=False,
        separator=separator,
        datetime_format=_TIME_FORMAT,
        # Alone in its row, an empty cell would be an empty line, which readers skip.
        null_value='""' if len(columns) == 1 else "",
    )


def _write_json_lines(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for frame in frames:
            frame.write_ndjson(file)


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first, second = next(frames, pl.DataFrame()), next(frames, None)
    if second is None:
        first.write_parquet(path)
        return
    # Through parts on disk, since a fraction in a late batch changes a whole column's type.
    with TemporaryDirectory(prefix=path.name, dir=path.parent) as folder:
        parts = []
        for number, frame in enumerate(chain([first, second], frames)):
            part = Path(folder, str(number))
            frame.write_parquet(part, compression="lz4")
            parts.append(pl.scan_parquet(part, glob=False, hive_partitioning=False))
        pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(path)


def _write_workbook(frames: Iterable[pl.DataFrame], path: Path) -> None:
    spelled = (
        frame_of([_spell_times(nameless(one)).alias(one.name) for one in frame]) for frame in frames
    )
    write_workbook(spelled, path)


_WRITERS: dict[str, Callable[[Iterator[pl.DataFrame], Path], None]] = {
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".xlsx": _write_workbook,
}
