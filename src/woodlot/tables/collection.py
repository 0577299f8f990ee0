"""Several tables by name: files and frames, or those of a folder, a workbook or a database."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from woodlot.errors import WoodlotError
from woodlot.tables.formats import databases
from woodlot.tables.formats.databases import ForeignKey, split_address, without_password
from woodlot.tables.formats.parquet_folders import is_parquet
from woodlot.tables.formats.workbooks import table_sheets
from woodlot.tables.frames import is_pandas
from woodlot.tables.options import ReadOptions

_WORKBOOK = re.compile(r"(?i)\.(xls[xmb]?|ods)$")
_ENDING = re.compile(r"(?i)\.(csv|tsv|tab|parquet|pq|jsonl?|ndjson|xls[xmb]?|ods)(\.(gz|bz2|xz))?$")
_NAMED = re.compile(r"(?s)(\w[\w ]*)=(.+)")
_PART = re.compile(r"(?i)(part|data|chunk)?[-_.]?[0-9].*|\w+=.*|_delta_log")


class NamedTable(NamedTuple):
    """What `open_source` takes, and whether it was listed from a folder, workbook or database."""

    source: Any
    options: ReadOptions
    is_one_of_many: bool = False


def named_tables(related: Any, options: ReadOptions | None = None) -> dict[str, NamedTable]:
    """List the tables of a dict of paths and frames, or of one or more sources.

    A source is a file, a folder, a workbook, a database, or text such as `orders=2024.csv`. Of
    `options`, those hold that say how values are spelled, and not where a table lies in its file.
    """
    options = replace(options or ReadOptions(), separator=None, header_row=None, sheet=None)
    if isinstance(related, Mapping):
        return {str(name): NamedTable(_keyed(one), options) for name, one in related.items()}
    found: dict[str, NamedTable] = {}
    for source in related if isinstance(related, list | tuple) else [related]:
        if not isinstance(source, str | os.PathLike):
            raise WoodlotError('A related frame needs a name, as in related={"orders": orders}.')
        with _blaming(source):
            for name, table in _tables_in(os.fspath(source), options):
                if not same_table(found.setdefault(name, table), table.source, table.options):
                    raise WoodlotError(f"Two related tables are called {name!r}. Write NAME=FILE.")
    return found


def name_of(source: Any, options: ReadOptions | None = None) -> str:
    """Return the name that `named_tables` gives a table, or "" for a frame."""
    if not isinstance(source, str | os.PathLike):
        return ""
    if address := split_address(source):
        return address[1]
    return str(options.sheet) if options and options.sheet else _ENDING.sub("", Path(source).name)


def same_table(table: NamedTable, source: Any, options: ReadOptions | None) -> bool:
    """Tell whether a listed table is the one that `source` names."""
    if not all(isinstance(one, str | os.PathLike) for one in (table.source, source)):
        return table.source is source
    is_same_sheet = table.options.sheet in (None, options and options.sheet)
    return is_same_sheet and _resolved(table.source) == _resolved(source)


def declared_keys(tables: Mapping[str, Any]) -> list[ForeignKey]:
    """Return the foreign keys among those of the sources that are in a database, by their names."""
    names = {address: name for name, source in tables.items() if (address := split_address(source))}
    return [
        key._replace(table=names[child], referred_table=names[parent])
        for database in dict.fromkeys(database for database, _ in names)
        for key in databases.foreign_keys(database)
        if (child := (database, key.table)) in names
        and (parent := (database, key.referred_table)) in names
    ]


def _tables_in(source: str, options: ReadOptions) -> Iterator[tuple[str, NamedTable]]:
    path = Path(source).expanduser()
    if (address := split_address(source)) and not address[1]:
        for name in databases.table_names(source):
            yield name, NamedTable(f"{source}#{name}", options, True)
    elif not (address or path.exists()) and (named := _NAMED.fullmatch(source)):
        yield named[1], NamedTable(named[2], options)
    elif not (address or path.exists()):
        raise WoodlotError("There is no such file or folder.")
    elif path.is_dir() and not _holds_parts(path):
        for file in sorted(path.iterdir()):
            is_table = _ENDING.search(file.name) or (file.is_dir() and _holds_parts(file))
            if is_table and not file.name.startswith((".", "~$")):
                for name, table in _tables_in(str(file), options):
                    yield name, table._replace(is_one_of_many=True)
    elif _WORKBOOK.search(source) and len(sheets := table_sheets(path)) > 1:
        for sheet in sheets:
            yield sheet, NamedTable(source, replace(options, sheet=sheet), True)
    else:
        yield name_of(source), NamedTable(source, options)


def _keyed(source: Any) -> Any:
    """A pandas frame often has its key as its index."""
    labels = source.index.names if is_pandas(source, "DataFrame") else ()
    keys = [label for label in labels if label is not None and label not in source.columns]
    return source.reset_index(keys) if keys else source


def _resolved(source: Any) -> Path:
    return Path(source).expanduser().resolve()


def _holds_parts(folder: Path) -> bool:
    """Tell a Parquet data set, whose parts are numbered, from a folder of several tables."""
    inside = [each for each in folder.iterdir() if not each.name.startswith((".", "_"))]
    stems = {re.sub(r"[0-9a-f-]{8,}|[0-9]+", "", each.name) for each in inside}
    is_numbered = all(_PART.fullmatch(each.name) for each in inside) or len(stems) < len(inside)
    return bool(inside) and is_numbered and all(is_parquet(one) or one.is_dir() for one in inside)


@contextmanager
def _blaming(source: Any) -> Iterator[None]:
    try:
        yield
    except (WoodlotError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise WoodlotError(f"{without_password(os.fspath(source))}: {reason}") from None
