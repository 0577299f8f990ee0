"""What the exporters share: going through a program, and refusing a part of it by name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from woodlot.runtime.formulas import Call, Formula
from woodlot.runtime.layers import Layer
from woodlot.runtime.operations import Compute, Fill, Operation
from woodlot.runtime.program import Program
from woodlot.runtime.slots import Slot, is_scratch
from woodlot.tables import Schema

Target = TypeVar("Target")
Value = TypeVar("Value")
Matrix = TypeVar("Matrix")


class Unsupported(Exception):
    """A part of a program that a format cannot express. The message says why."""

    feature: str | None = None


Exporter = Callable[..., Any] | str
"""How to express a function, operation or layer, or else why that cannot be done."""


@dataclass(frozen=True)
class Exporters:
    """All that a format knows.

    A function's exporter takes the target and the arguments. An operation's takes the `Lowering`,
    the operation and the slots, and a layer's the `Lowering`, the layer and the matrix.
    """

    functions: Mapping[str, Exporter]
    operations: Mapping[type, Exporter]
    layers: Mapping[type, Exporter]


class Lowering(Generic[Target, Value, Matrix]):
    """Restates a program in another language, in which a column is a `Value`."""

    exporters: Exporters

    def __init__(self, target: Target, related: Mapping[str, Schema]) -> None:
        self.target, self.related = target, related

    def read(self, slot: Slot, slots: Mapping[str, Value]) -> Value:
        """Return a slot as its reading asks."""
        raise NotImplementedError

    def encoded(self, program: Program, slots: Mapping[str, Value]) -> Matrix:
        """Return the matrix that the program's layers start from."""
        raise NotImplementedError

    def adjusted(self, outputs: Matrix, factor: Value, shifts: list[Value]) -> Matrix:
        """Multiply the outputs by `factor`, and add a shift to each."""
        raise NotImplementedError

    def decided(self, program: Program, outputs: Matrix) -> Value:
        """Return the predicted value or class."""
        raise NotImplementedError

    def outputs(self, program: Program, inputs: Mapping[str, Value]) -> Matrix:
        """Return class probabilities, or values in one column."""
        slots = self.run(program.operations, inputs)
        outputs = self.apply(program.layers, self.encoded(program, slots))
        if program.adjustment is None:
            return outputs
        factor, *shifts = (self.read(Slot(name), slots) for name in program.adjustment.names)
        return self.adjusted(outputs, factor, shifts)

    def run(self, operations: Sequence[Operation], inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Return the inputs with all that the operations write."""
        slots = dict(inputs)
        for position, operation in enumerate(operations):
            try:
                export = _exporter(self.exporters.operations, type(operation))
                slots |= export(self, operation, slots)
            except Unsupported as refusal:
                written = [refusal.feature] if refusal.feature else list(operation.sources())
                refusal.feature = _first_feature(written, operations[position + 1 :])
                raise
        return slots

    def formula(self, formula: Formula, slots: Mapping[str, Value]) -> Value:
        """Return a formula's value."""
        if isinstance(formula, Slot):
            return self.read(formula, slots)
        arguments = [
            self.formula(one, slots) if isinstance(one, Call | Slot) else one
            for one in formula.arguments
        ]
        return _exporter(self.exporters.functions, formula.function)(self.target, *arguments)

    def apply(self, layers: Iterable[Layer], matrix: Matrix) -> Matrix:
        """Send a matrix through layers."""
        for layer in layers:
            matrix = _exporter(self.exporters.layers, type(layer))(self, layer, matrix)
        return matrix


def compute(
    lowering: Lowering[Any, Value, Any], operation: Compute, slots: Mapping[str, Value]
) -> dict[str, Value]:
    """Export a `Compute`, in any format."""
    written = {}
    for name, formula in operation.formulas.items():
        try:
            written[name] = lowering.formula(formula, slots)
        except Unsupported as refusal:
            refusal.feature = name
            raise
    return written


def filling(
    lowering: Lowering[Any, Value, Any], fill: Fill, slots: Mapping[str, Value]
) -> dict[str, Value]:
    """Export a `Fill`, in any format. Its model predicts for every row."""
    if not isinstance(fill.model, Program) or fill.model.schema is not None:
        raise Unsupported("it is filled in by a model other than a tree, a forest or a booster")
    outputs = lowering.outputs(fill.model, {name: slots[name] for name in fill.using})
    choices = lowering.read(fill.value, slots), lowering.decided(fill.model, outputs)
    return {
        fill.output: _exporter(lowering.exporters.functions, "coalesce")(lowering.target, *choices)
    }


def _exporter(exporters: Mapping[Any, Exporter], key: Any) -> Callable[..., Any]:
    exporter = exporters.get(key, f"{getattr(key, '__name__', key)} is no part of woodlot")
    if isinstance(exporter, str):
        raise Unsupported(exporter)
    return exporter


def _first_feature(written: list[str], later: Sequence[Operation]) -> str | None:
    """Name the first feature among these slots, or else the first that is made from them."""
    for operation in later:
        written += [name for name, its in operation.sources().items() if set(its) & set(written)]
    return next((name for name in written if not is_scratch(name)), None)
