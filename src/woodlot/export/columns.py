"""The columns that an exported model takes and gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import polars as pl

from woodlot.runtime.lookups import Lookup
from woodlot.runtime.operations import Fill
from woodlot.runtime.program import Program
from woodlot.runtime.slots import Slot
from woodlot.tables import Column
from woodlot.tables.schema.column import Kind

PREDICTION = "prediction"
_KIND_READ_AS: dict[str, Kind] = {"text": "text", "level": "text", "date": "date"}


def input_columns(program: Program) -> list[Column]:
    """Return the columns that a prediction needs. Without a schema, their use shows their kinds."""
    if program.schema is not None:
        return [column for column in program.schema if column.name in program.inputs]
    kinds = _kinds_by_use(program)
    return [Column(name, kinds.get(name, "number"), zone="UTC") for name in program.inputs]


def class_labels(program: Program) -> pl.Series:
    """Return the classes, as `predict` writes them."""
    assert program.classes is not None
    labels = pl.Series(program.classes.tolist())
    return labels if program.target is None else program.target.spell(labels)


def distinct_names(
    names: Iterable[str], fold: Callable[[str], str] = str, max_bytes: int | None = None
) -> list[str]:
    """Cut names to `max_bytes`, and number those that `fold` makes the same as an earlier one."""
    found: dict[str, str] = {}
    for name in names:
        for count in range(len(found) + 1):
            suffix = f"_{count}" if count else ""
            room = max_bytes and max_bytes - len(suffix)
            candidate = name.encode()[:room].decode(errors="ignore") + suffix
            if fold(candidate) not in found:
                found[fold(candidate)] = candidate
                break
    return list(found.values())


def _kinds_by_use(program: Program) -> dict[str, Kind]:
    """The surer signs come later: a number may be read as a level, but no text as a number."""
    slots = list(_slots_in(program.operations))
    kinds = {one.name: _KIND_READ_AS[one.read_as] for one in slots if one.read_as in _KIND_READ_AS}
    kinds |= {one.name: "number" for one in slots if one.read_as == "number"}
    for operation in program.operations:
        if isinstance(operation, Fill) and isinstance(operation.model, Program):
            kinds = _kinds_by_use(operation.model) | kinds
        if isinstance(operation, Lookup):
            for key, dtype in zip(operation.by, operation.keys.dtypes, strict=True):
                if isinstance(key, Slot) and key.read_as == "key":
                    is_text, is_date = dtype == pl.String, dtype == pl.Int64
                    kinds[key.name] = "text" if is_text else "date" if is_date else "number"
    encoding = program.encoding
    written = {name for operation in program.operations for name in operation.sources()}
    for name, levels in zip(encoding.names, encoding.levels, strict=True):
        if name not in written or name not in kinds:
            is_date = name in encoding.dates
            kinds[name] = "date" if is_date else "number" if levels is None else "text"
    return kinds


def _slots_in(part: Any) -> Iterator[Slot]:
    if isinstance(part, Slot):
        yield part
    elif isinstance(part, tuple | dict):
        for item in part.values() if isinstance(part, dict) else part:
            yield from _slots_in(item)
    elif is_dataclass(part) and not isinstance(part, Program):
        yield from _slots_in(tuple(getattr(part, field.name) for field in fields(part)))
