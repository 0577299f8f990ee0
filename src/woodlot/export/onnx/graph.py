"""An ONNX graph in the making. Only `serialized` needs the `onnx` package."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.export.lowering import Lowering

Kind = Literal["number", "whole", "spelled", "date", "text"]
"""A "spelled" number stands for its text, which is only ever looked up. A date is microseconds."""

INT64, STRING, DOUBLE = 7, 8, 11
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_IR_VERSION, _OPSETS = 10, {"": 21, "ai.onnx.ml": 5}
_MAX_BYTES = 2**31 - 1
_Node = tuple[str, list[str], list[str], dict[str, Any]]
"""An operator, with its inputs, outputs and attributes."""


def _operator(name: str, is_reflected: bool = False) -> Any:
    return lambda self, other: self.graph.op(name, *(self, other)[:: -1 if is_reflected else 1])


@dataclass(frozen=True)
class Tensor:
    """A column (rows) or a matrix (rows, columns). A missing number is NaN, and a text is ""."""

    graph: "Graph" = field(repr=False)
    name: str
    kind: Kind = "number"

    __array_ufunc__ = None
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __matmul__ = _operator("And"), _operator("Or"), _operator("MatMul")
    equals = _operator("Equal")

    def __invert__(self) -> "Tensor":
        return self.op("Not")

    def __floordiv__(self, other: float) -> "Tensor":
        return (self / other).op("Floor")

    def __mod__(self, other: float) -> "Tensor":
        return self - self // other * other

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an operator to this tensor, and then to others."""
        return self.graph.op(operator, self, *others, **attributes)

    def where(self, then: Any, otherwise: Any = np.nan) -> "Tensor":
        """Choose by these truth values."""
        return self.op("Where", then, otherwise)

    def of_kind(self, kind: Kind) -> "Tensor":
        """Return the same tensor, understood otherwise."""
        return replace(self, kind=kind)

    def cast(self, to: int = DOUBLE) -> "Tensor":
        """Convert the items."""
        return self.op("Cast", to=to)

    def pick(self, items: NDArray[Any]) -> "Tensor":
        """Return the rows of a constant at these positions."""
        return self.graph.op("Gather", items, self.cast(INT64))

    def columns(self, positions: Any) -> "Tensor":
        """Return a matrix's column, or a matrix of several."""
        return self.op("Gather", np.asarray(positions, np.int64), axis=1)

    def widened(self) -> "Tensor":
        """Add a last axis of size 1."""
        return self.op("Unsqueeze", np.array([-1]))

    def summed(self, keepdims: bool = False) -> "Tensor":
        """Sum over the second axis."""
        return self.op("ReduceSum", np.array([1]), keepdims=int(keepdims))

    def is_missing(self) -> "Tensor":
        """Tell which values are missing."""
        return self.equals("") if self.kind == "text" else self.op("IsNaN")

    def finite(self) -> "Tensor":
        """Make infinite numbers missing."""
        return (self.op("Abs") < np.inf).where(self)

    def position(self, keys: NDArray[Any]) -> "Tensor":
        """Find texts or numbers among distinct `keys`, as positions from 0, or else -1."""
        if not len(keys):
            return self.is_missing().where(-1.0, -1.0)
        codes = {"values_tensor": np.arange(len(keys)), "default_tensor": np.array([-1])}
        return self.op("LabelEncoder", keys_tensor=keys, **codes).cast()


class Graph:
    """Nodes and constants, in the order of their need."""

    def __init__(self) -> None:
        self._inputs: dict[str, int] = {}
        self._nodes: list[_Node] = []
        self._constants: dict[str, NDArray[Any]] = {}

    def input(self, name: str, kind: Kind) -> Tensor:
        """Declare a column that the graph is given."""
        self._inputs[name] = STRING if kind == "text" else DOUBLE
        return Tensor(self, name, kind)

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node. An input that is no tensor is a constant; a plain number, a double."""
        return self.ops(operator, 1, *inputs, **attributes)[0]

    def ops(self, operator: str, n_outputs: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        """Add a node that has several outputs."""
        names = [self._name_of(one) for one in inputs]
        outputs = [f"⟨{operator} {len(self._nodes)}.{at}⟩" for at in range(n_outputs)]
        self._nodes.append((operator, names, outputs, attributes))
        return [Tensor(self, name) for name in outputs]

    def joined(self, matrices: Sequence[Tensor]) -> Tensor:
        """Put matrices side by side."""
        return self.op("Concat", *matrices, axis=1)

    def serialized(
        self, outputs: Mapping[str, tuple[Tensor, Any, list[int]]], notes: dict[str, str]
    ) -> bytes:
        """Return the file. Each output comes with its NumPy type and its shape after the rows."""
        try:
            from onnx import helper, numpy_helper
        except ImportError:
            raise WoodlotError("Writing ONNX needs onnx: pip install 'woodlot[onnx]'.") from None

        nodes, wanted = [], set(outputs)
        last: list[_Node] = [
            ("Identity", [tensor.name], [name], {}) for name, (tensor, *_) in outputs.items()
        ]
        for operator, inputs, names, attributes in reversed([*self._nodes, *last]):
            if wanted.intersection(names):
                wanted.update(inputs)
                held = {
                    key: numpy_helper.from_array(one) if isinstance(one, np.ndarray) else one
                    for key, one in attributes.items()
                }
                domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
                nodes.append(helper.make_node(operator, inputs, names, domain=domain, **held))
        graph = helper.make_graph(
            nodes[::-1],
            "woodlot",
            [helper.make_tensor_value_info(*one, ["rows"]) for one in self._inputs.items()],
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *shape]
                )
                for name, (_, dtype, shape) in outputs.items()
            ],
            [
                numpy_helper.from_array(one, name)
                for name, one in self._constants.items()
                if name in wanted
            ],
        )
        opsets = [helper.make_opsetid(*one) for one in _OPSETS.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="woodlot"
        )
        helper.set_model_props(model, notes)
        if model.ByteSize() > _MAX_BYTES:
            raise WoodlotError("The model is larger than the 2 GB that an ONNX file can hold.")
        return model.SerializeToString()

    def _name_of(self, given: Any) -> str:
        if isinstance(given, Tensor):
            return given.name
        if not isinstance(given, np.ndarray):
            given = np.array(given, object if isinstance(given, str) else np.float64)
        self._constants[name := f"⟨constant {len(self._constants)}⟩"] = given
        return name


Onnx = Lowering[Graph, Tensor, Tensor]


def last_passing(
    passes: Callable[[Tensor], Tensor], first: Tensor, sizes: NDArray[np.int64]
) -> Tensor:
    """Bisect runs of `sizes` positions for the last that `passes`, or else their first."""
    low = first
    while (sizes > 1).any():
        middle = low + np.asarray(sizes >> 1, np.float64)
        low, sizes = passes(middle).where(middle, low), sizes - (sizes >> 1)
    return low
