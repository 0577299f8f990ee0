"""Keeping a model's features to those that can be exported, and that copy no training rows."""

from collections.abc import Sequence
from typing import Literal, cast, get_args

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.export.lowering import Unsupported
from woodlot.export.onnx.graph import Graph
from woodlot.export.onnx.lowering import OnnxLowering, read_input
from woodlot.export.sql.lowering import SqlLowering
from woodlot.export.sql.postgres import Postgres
from woodlot.export.sql.script import Kind
from woodlot.export.stand_ins import by_checksum, tabulated
from woodlot.runtime.events import History
from woodlot.runtime.lookups import Lookup
from woodlot.runtime.operations import Operation, needs
from woodlot.runtime.slots import Slot, is_date
from woodlot.tables import Column

Portable = Literal["sql", "onnx"]
MAX_NODES = {"sql": 40_000, "onnx": 400_000}
"""Of all trees together. DuckDB's time to plan a query, and to score a row, grows with them."""

# The share of values that training saw once is about the share of new rows that will be unseen.
_MAX_UNSEEN_SHARE = 0.2
_MIN_ROWS_A_KEY = 2
# A key of so many columns is a whole row.
_MIN_KEYS_FOR_CHECKSUM = 6


def check_portable(portable: str | None, has_related: bool, has_text_model: bool) -> None:
    """Refuse a format that does not exist, or sources of features that it cannot read."""
    if portable not in (None, *get_args(Portable)):
        raise WoodlotError(f"portable is {portable!r}. Choose sql or onnx.")
    if portable and has_text_model:
        raise WoodlotError("A text model cannot be exported. Leave out text_model or portable.")
    if portable == "onnx" and has_related:
        raise WoodlotError("An ONNX graph cannot read related tables. Use portable sql.")


def portable_form(
    operations: Sequence[Operation], table: pl.DataFrame, to: Portable, is_allowed: bool = False
) -> list[Operation]:
    """Return a step's operations as a portable model holds them, or raise `Unsupported`.

    `table` has the training rows. `is_allowed` says that the step has passed on a sample of them.
    """
    if refusal := _refusal(operations, table, to):
        first, *others = needs(operations)
        if to == "sql" or others or is_date(table[first]):
            raise refusal
        operations = tabulated(operations, table[first])
        levels = Slot(first, "level").column(table.to_dict())
        listed = cast(Lookup, operations[0]).keys.to_series().implode()
        n_lone = (levels.is_unique() & levels.is_in(listed)).sum()
        if not is_allowed and n_lone > _MAX_UNSEEN_SHARE * table.height:
            raise refusal
        return operations
    portable: list[Operation] = []
    for one in operations:
        if not isinstance(one, Lookup):
            portable.append(one)
        elif len(one.by) >= _MIN_KEYS_FOR_CHECKSUM:
            portable += by_checksum(one, table)
        elif is_allowed or one.keys.height * _MIN_ROWS_A_KEY <= table.height:
            portable.append(one)
        else:
            raise Unsupported("its groups are so small that it would list the training rows")
    return portable


def _refusal(
    operations: Sequence[Operation], table: pl.DataFrame, to: Portable
) -> Unsupported | None:
    if any(isinstance(one, History) for one in operations):
        return None
    columns = [_column(table[name]) for name in needs(operations)]
    try:
        if to == "onnx":
            graph = Graph()
            inputs = {column.name: read_input(graph, column) for column in columns}
            OnnxLowering(graph, {}).run(operations, inputs)
        else:
            script = Postgres()
            values = {one.name: script.given("", cast(Kind, one.kind)) for one in columns}
            SqlLowering(script, {}).run(operations, values)
    except Unsupported as refusal:
        return refusal
    return None


def _column(values: pl.Series) -> Column:
    if values.dtype.is_numeric():
        return Column(values.name, "number", whole=values.dtype.is_integer())
    return Column(values.name, "date" if is_date(values) else "text")
