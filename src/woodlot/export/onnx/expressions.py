"""A user's expression in ONNX: arithmetic, comparisons and choices among numbers."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from woodlot.export.expressions import FLOAT_PATTERN, Term, parse_expression
from woodlot.export.lowering import Unsupported
from woodlot.export.onnx.graph import Graph, Tensor


class _Number(NamedTuple):
    """Polars tells NULL from NaN until the end. True and false are 1 and 0."""

    value: Tensor
    is_null: Tensor

    def equals(self, number: float) -> Tensor:
        return ~self.is_null & self.value.equals(number)


def expression(graph: Graph, source: str, *columns: Tensor) -> Tensor:
    """Return the value of an expression over the columns that it names."""
    value, is_null = _value(parse_expression(source), columns)
    return is_null.where(np.nan, value).finite()


def _value(term: Term, columns: Sequence[Tensor]) -> _Number:
    name, parts = term.name, term.parts
    if name == "column" and columns[parts[0]].kind in ("number", "whole"):
        return _Number(columns[parts[0]], columns[parts[0]].is_missing())
    if name == "constant" and isinstance(parts[0], float | None | int):
        constant = columns[0].is_missing().where(*[np.nan if parts[0] is None else parts[0]] * 2)
        return _Number(constant, constant.is_missing())
    if name == "CAST" and parts[0].name == "column" and parts[1].parts[0] in ("DOUBLE", "FLOAT"):
        return _parsed(columns[parts[0].parts[0]])
    if name not in _STRICT and name not in _LENIENT:
        what = "text or a date" if name in ("column", "constant") else name
        raise Unsupported(f"its expression has {what}")
    numbers = [_value(part, columns) for part in parts]
    if name in _LENIENT:
        return _LENIENT[name](*numbers)
    values, nulls = zip(*numbers, strict=True)
    return _Number(_STRICT[name](*values).cast(), reduce(operator.or_, nulls))


def _parsed(column: Tensor) -> _Number:
    if column.kind == "text":
        is_number = column.op("RegexFullMatch", pattern=FLOAT_PATTERN)
        column = is_number.where(is_number.where(column, "0").cast())
    elif column.kind == "date":
        raise Unsupported("its expression has a date")
    return _Number(column, column.is_missing())


def _equal(left: Tensor, right: Tensor) -> Tensor:
    return left.equals(right) | (left.is_missing() & right.is_missing())


def _at_most(left: Tensor, right: Tensor) -> Tensor:
    """NaN is the greatest number."""
    return (left <= right) | right.is_missing()


def _chosen(condition: Tensor, then: _Number, otherwise: _Number) -> _Number:
    is_null = (condition & then.is_null) | (~condition & otherwise.is_null)
    return _Number(condition.where(then.value, otherwise.value), is_null)


def _logic(decisive: int) -> Callable[[_Number, _Number], _Number]:
    def combine(left: _Number, right: _Number) -> _Number:
        is_decided = left.equals(decisive) | right.equals(decisive)
        is_null = ~is_decided & (left.is_null | right.is_null)
        return _Number(is_decided.where(decisive, 1 - decisive), is_null)

    return combine


_UNARY = {"ABS": "Abs", "CEIL": "Ceil", "FLOOR": "Floor", "SQRT": "Sqrt", "EXP": "Exp", "LN": "Log"}
_STRICT: dict[str, Callable[..., Tensor]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": lambda left, right: left.op("Mod", right, fmod=1),
    "POW": lambda base, exponent: base.op("Pow", exponent),
    "=": _equal,
    "<>": lambda left, right: ~_equal(left, right),
    "<=": _at_most,
    ">=": lambda left, right: _at_most(right, left),
    ">": lambda left, right: ~_at_most(left, right),
    "<": lambda left, right: ~_at_most(right, left),
    "IN": lambda value, *items: reduce(operator.or_, map(value.equals, items)),
    "NOT": lambda value: 1 - value,
    "LOG10": lambda value: value.op("Log") / np.log(10),
    "LOG2": lambda value: value.op("Log") / np.log(2),
    "LOG1P": lambda value: (value + 1).op("Log"),
    **{name: operator.methodcaller("op", own) for name, own in _UNARY.items()},
}
_LENIENT: dict[str, Callable[..., _Number]] = {
    "AND": _logic(0),
    "OR": _logic(1),
    "IS NULL": lambda one: _Number(one.is_null.cast(), one.is_null & ~one.is_null),
    "IF": lambda condition, *choices: _chosen(condition.equals(1), *choices),
    "COALESCE": lambda *numbers: reduce(lambda a, b: _chosen(a.is_null, b, a), numbers),
}
