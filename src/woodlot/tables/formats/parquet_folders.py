"""Which files of a folder are a Parquet data set's parts, and what their folders' names say."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from woodlot.errors import WoodlotError

_HIVE_FOLDER = re.compile(r"([^/=]+)=([^/]*)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Their folders also hold the files of earlier versions.
_OTHER_TABLE_FORMATS = {"Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}
_DELTA_LOG = "_delta_log"


def is_parquet(path: Path) -> bool:
    """Tell a Parquet file by its first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def list_parts(folder: Path) -> list[Path]:
    """List the parts, 2 before 10, without hidden files and those that a Delta table removed."""
    for name, pattern in _OTHER_TABLE_FORMATS.items():
        if any(folder.glob(pattern)):
            raise _not_read(f"It is a table in {name}'s format")
    visible = [
        path
        for path in folder.rglob("*")
        if not any(re.match(r"\.|_[^=]*$", name) for name in path.relative_to(folder).parts)
    ]
    # By its ending too, so that a damaged part is an error and is not passed over.
    parts = {f for f in visible if f.is_file() and (f.suffix == ".parquet" or is_parquet(f))}
    above = folder.parents if "=" in folder.name else ()  # It may be one partition of a table.
    for table in (*above, folder, *visible):
        if (table / _DELTA_LOG).is_dir():
            live = {file for file in _delta_files(table) if file.is_relative_to(folder)}
            parts = {file for file in parts if not file.is_relative_to(table)} | live
    if not parts:
        raise WoodlotError("It is a folder with no Parquet files. Name the table's file.")
    return sorted(parts, key=_natural_order)


def folder_columns(folder: Path, parts: list[Path]) -> list[pl.Series]:
    """Return the columns that folders such as `year=2024` below `folder` give, a value a part."""
    pairs = [
        {unquote(name): unquote(value) for name, value in _HIVE_FOLDER.findall(inner)}
        for inner in (part.relative_to(folder).parent.as_posix() for part in parts)
    ]
    columns = []
    for name in dict.fromkeys(name for known in pairs for name in known):
        values = [known.get(name, _HIVE_NULL) for known in pairs]
        text = pl.Series(name, [None if v == _HIVE_NULL else v for v in values], pl.String)
        typed = text.cast(pl.Int64, strict=False), text.str.to_date("%Y-%m-%d", strict=False)
        columns.append(next((each for each in typed if each.cast(pl.String).equals(text)), text))
    return columns


def _natural_order(path: Path) -> list[list[tuple[str, int, str]]]:
    pieces = (re.findall(r"([^0-9]*)([0-9]*)", name) for name in path.parts)
    return [[(text, int(digits or -1), digits) for text, digits in name] for name in pieces]


def _delta_files(table: Path) -> set[Path]:
    """Replay a Delta table's log, and return the files of its last version."""
    live: dict[str, Any] = {}
    try:
        for action in _delta_actions(table / _DELTA_LOG):
            if added := action.get("add"):
                live[added["path"]] = added.get("deletionVector")
            # A commit that deletes rows adds a file again, before or after it removes it.
            removed = action.get("remove")
            if removed and live.get(removed["path"]) == removed.get("deletionVector"):
                live.pop(removed["path"], None)
            settings = str((action.get("metaData") or {}).get("configuration"))
            if "delta.columnMapping.maxColumnId" in settings:
                raise _not_read("It is a Delta table with column mapping")
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
        raise _not_read("It is a Delta table whose log is damaged") from error
    if any(live.values()):
        raise _not_read("It is a Delta table with deletion vectors")
    if any(re.match(r"/|\w+:/", path) for path in live):
        raise _not_read("It is a Delta table whose files lie elsewhere")
    return {table / unquote(path) for path in live}


def _delta_actions(log: Path) -> Iterator[dict[str, Any]]:
    """Yield the actions of the last checkpoint, and of each commit since."""
    first = 0
    if checkpoints := sorted(log.glob("[0-9]*.checkpoint.parquet")):
        first = int(checkpoints[-1].name[:20]) + 1
        yield from pl.read_parquet(checkpoints[-1], glob=False, hive_partitioning=False).to_dicts()
    commits = {int(file.stem): file for file in log.glob("*.json") if file.stem.isdecimal()}
    versions = sorted(version for version in commits if version >= first)
    if versions != list(range(first, first + len(versions))) or not (first or versions):
        raise _not_read("It is a Delta table whose log has gaps, or a checkpoint in several parts")
    for version in versions:
        yield from map(json.loads, filter(bytes.strip, commits[version].read_bytes().splitlines()))


def _not_read(what: str) -> WoodlotError:
    return WoodlotError(
        f"{what}, which woodlot does not read. Pass it as a frame, or export it as plain Parquet."
    )
