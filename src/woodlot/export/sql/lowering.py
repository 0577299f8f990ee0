"""From a program to the script of a view."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.export.columns import PREDICTION, class_labels, input_columns
from woodlot.export.lowering import Exporters, Lowering
from woodlot.export.sql.expressions import expression
from woodlot.export.sql.functions import FUNCTIONS
from woodlot.export.sql.layers import LAYERS, Cells
from woodlot.export.sql.operations import OPERATIONS
from woodlot.export.sql.reading import in_units, position, read_as, read_inputs, source_of
from woodlot.export.sql.script import VIEW, Kind, Script, Value, identifier
from woodlot.export.sql.text import TEXT_FUNCTIONS
from woodlot.runtime.events import History
from woodlot.runtime.program import Program
from woodlot.runtime.slots import Slot
from woodlot.tables import Column


class SqlLowering(Lowering[Script, Value, Cells]):
    """Adds a program's values to a script."""

    exporters = Exporters(FUNCTIONS | TEXT_FUNCTIONS | {"sql": expression}, OPERATIONS, LAYERS)

    def read(self, slot: Slot, slots: Mapping[str, Value]) -> Value:
        return read_as(self.target, slots[slot.name], slot.read_as)

    def encoded(self, program: Program, slots: Mapping[str, Value]) -> Cells:
        script, cells = self.target, []
        for name, levels in zip(program.encoding.names, program.encoding.levels, strict=True):
            cell = slots[name]
            if levels is not None:
                code = position(script, self.read(Slot(name, "level"), slots), list(levels))
                cell = replace(code, n_levels=len(levels))
            elif cell.kind == "date":
                cell = in_units(script, script.microseconds(cell), 1e6)
            elif cell.kind == "text":
                cell = script.let(f"CAST({cell} AS DOUBLE PRECISION)")
            cells.append(cell)
        return cells

    def adjusted(self, outputs: Cells, factor: Value, shifts: list[Value]) -> Cells:
        pairs = zip(outputs, shifts, strict=True)
        return [self.target.let(f"{factor} * {output} + {shift}") for output, shift in pairs]

    def decided(self, program: Program, outputs: Cells) -> Value:
        if program.classes is None:
            return outputs[0]
        script, labels, weights = self.target, class_labels(program), program.decision_weights
        if weights is not None:
            pairs = zip(outputs, weights, strict=True)
            outputs = [script.let(f"{one} * {script.constant(weight)}") for one, weight in pairs]
        best = script.let(f"greatest({', '.join(map(str, outputs))})")
        kinds: dict[Any, Kind] = {pl.Boolean: "truth", pl.Int64: "integer", pl.Float64: "number"}
        kind = kinds.get(type(labels.dtype), "text")
        spelled = [script.text(label) for label in labels.cast(pl.String)]
        branches = (f"WHEN {one} THEN {label}" for one, label in zip(outputs, spelled, strict=True))
        return script.let(
            f"CAST(CASE {best} {' '.join(branches)} END AS {script.types[kind]})", kind
        )


def script_of(program: Program, script: Script, table: str, header: Sequence[str] = ()) -> str:
    """Return the script of the view over `table`. `header` names all of training's columns."""
    own = input_columns(program)
    _require_one_zone(program, own)
    inputs = read_inputs(script, _qualified(table), own, header, program.schema is not None)
    lowering = SqlLowering(script, program.related)
    outputs = lowering.outputs(program, inputs)
    values = {PREDICTION: lowering.decided(program, outputs)}
    if program.classes is not None:
        values |= zip((f"p_{label}" for label in class_labels(program)), outputs, strict=True)
    shown = dict(
        zip(script.names(list(values), told=values).values(), values.values(), strict=True)
    )
    script.define(VIEW, _qualified(table), shown, keeps_columns=True)
    related = [(name, list(schema)) for name, schema in program.related.items()]
    lines = [f"A woodlot model, as the view {VIEW}."]
    for name, columns in [(table, own), *related]:
        # As JSON, a name has no line break that would end its comment.
        lines.append(f"It reads these columns of {json.dumps(name)}:")
        lines += dict.fromkeys(f"  {json.dumps(source_of(one))}: {one.kind}" for one in columns)
    comment = "".join(f"-- {line}\n" for line in lines)
    return comment + "".join(
        f"\n{one}\n" for one in (script.opening, *script.statements, "COMMIT;")
    )


def _require_one_zone(program: Program, columns: list[Column]) -> None:
    histories = (one for one in program.operations if isinstance(one, History))
    read = {name for one in histories for name in one.reads()}
    for column in columns:
        if column.name in read and column.has_several_zones:
            raise WoodlotError(
                f"The rows' times {source_of(column)!r} are in several zones, and a database keeps "
                "a time's instant or its local clock, not both. To export the model, fit it on "
                "times in one zone, such as UTC."
            )


def _qualified(table: str) -> str:
    """Quote `name` or `schema.name`. A part that has a dot itself comes in double quotes."""
    parts = re.findall(r'"(?:[^"]|"")+"(?=\.|\Z)|[^.]+', table)
    if ".".join(parts) != table or not parts or parts[-1].strip('"').lower() == VIEW:
        raise WoodlotError(
            f"{table!r} cannot be the input table's name. Give another with --table."
        )
    is_quoted = re.compile(r'"(?:[^"]|"")+"').fullmatch
    return ".".join(
        identifier(one[1:-1].replace('""', '"') if is_quoted(one) else one) for one in parts
    )
