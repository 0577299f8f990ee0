"""From a program to an ONNX file."""

import json
from collections.abc import Mapping

import numpy as np
import polars as pl

from woodlot.export.columns import PREDICTION, class_labels, input_columns
from woodlot.export.lowering import Exporters, Lowering, Unsupported
from woodlot.export.onnx.expressions import expression
from woodlot.export.onnx.functions import FUNCTIONS, position, read_as
from woodlot.export.onnx.graph import Graph, Tensor
from woodlot.export.onnx.layers import LAYERS
from woodlot.export.onnx.operations import OPERATIONS
from woodlot.runtime.program import Program
from woodlot.runtime.slots import Slot
from woodlot.tables import Column

_PROBABILITIES = "probabilities"


class OnnxLowering(Lowering[Graph, Tensor, Tensor]):
    """Adds a program's nodes to a graph."""

    exporters = Exporters(FUNCTIONS | {"sql": expression}, OPERATIONS, LAYERS)

    def read(self, slot: Slot, slots: Mapping[str, Tensor]) -> Tensor:
        return read_as(slots[slot.name], slot.read_as)

    def encoded(self, program: Program, slots: Mapping[str, Tensor]) -> Tensor:
        columns = []
        for name, levels in zip(program.encoding.names, program.encoding.levels, strict=True):
            column = slots[name]
            if levels is not None:
                code = position(read_as(column, "level"), pl.Series(levels, dtype=pl.String))
                column = (code >= 0).where(code)
            elif column.kind == "text":
                raise Unsupported(f"it reads the text {name!r} as a number")
            columns.append((column / 1e6 if column.kind == "date" else column).widened())
        return self.target.joined(columns)

    def adjusted(self, outputs: Tensor, factor: Tensor, shifts: list[Tensor]) -> Tensor:
        return factor.widened() * outputs + self.target.joined([one.widened() for one in shifts])

    def decided(self, program: Program, outputs: Tensor) -> Tensor:
        if program.classes is None:
            return outputs.columns(0)
        weights, labels = program.decision_weights, _labels(program)
        best = (outputs if weights is None else outputs * weights).op("ArgMax", axis=1, keepdims=0)
        return best.pick(labels).of_kind("text" if labels.dtype == object else "number")


def graph_of(program: Program) -> bytes:
    """Return the file of a graph with an input for each column."""
    graph, columns = Graph(), input_columns(program)
    lowering = OnnxLowering(graph, program.related)
    inputs = {one.name: read_input(graph, one, program.schema is not None) for one in columns}
    matrix = lowering.outputs(program, inputs)
    predicted = lowering.decided(program, matrix)
    notes = {"columns": json.dumps({_input_name(one.name): one.kind for one in columns})}
    if program.classes is None:
        return graph.serialized({PREDICTION: (predicted, np.float64, [])}, notes)
    labels = _labels(program)
    outputs = {
        PREDICTION: (predicted, labels.dtype, []),
        _PROBABILITIES: (matrix, np.float64, [len(labels)]),
    }
    return graph.serialized(outputs, notes | {"classes": json.dumps(labels.tolist())})


def read_input(graph: Graph, column: Column, conforms: bool = True) -> Tensor:
    """Declare a column. Without `conforms`, an infinite number stays one."""
    if column.kind in ("category", "text"):
        return graph.input(_input_name(column.name), "text")
    number = graph.input(_input_name(column.name), "number")
    if column.kind == "date":
        return (number * 1e6).op("Round").finite().of_kind("date")
    for infinity, stand_in in zip((-np.inf, np.inf), column.infinities, strict=False):
        number = number.equals(infinity).where(stand_in, number)
    return (number.finite() if conforms else number).of_kind("whole" if column.whole else "number")


def _input_name(name: str) -> str:
    return f"input_{name}" if name in (PREDICTION, _PROBABILITIES) else name


def _labels(program: Program) -> np.ndarray:
    labels = class_labels(program)
    return (labels.cast(pl.String) if labels.dtype.is_temporal() else labels).to_numpy()
