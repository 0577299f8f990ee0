"""Steps that combine several columns of a row."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import (
    Feature,
    Operations,
    Step,
    as_names,
    enclosed,
    read,
    require_choice,
    slot,
)
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.operations import Compute
from woodlot.runtime.slots import Slot, is_date
from woodlot.tables import require_column

MAX_PAIRWISE_OUTPUTS = 10_000
# Each with its sign in a name, and its function.
OPERATIONS = {
    "sum": (" + ", "sum_known"),
    "difference": (" - ", "subtract"),
    "product": (" × ", "multiply"),
    "ratio": (" / ", "divide"),
}
_PAIRWISE = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}


class Arithmetic(Feature):
    """The "sum", "difference", "product" or "ratio" of columns, from left to right.

    A sum skips missing values, and is missing only if all are. The other results are missing if
    any value is, and after a division by zero. The difference of two dates is in days.
    """

    def __init__(
        self, columns: Sequence[str], operation: str = "sum", name: str | None = None
    ) -> None:
        self.columns = columns
        self.operation = operation
        self.name = name

    def default_name(self) -> str:
        return OPERATIONS[self.operation][0].join(map(enclosed, self.inputs()))

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        require_choice("operation", self.operation, tuple(OPERATIONS))
        names = at_least(2, self.inputs())
        are_dates = [is_date(require_column(table, name)) for name in names]
        if self.operation == "difference" and are_dates == [True, True]:
            return self._computed_by(call("days_between", *(Slot(name, "date") for name in names)))
        operands = (slot(table, name) for name in names)
        return self._computed_by(call(OPERATIONS[self.operation][1], *operands))


class Pairwise(Step):
    """Add the sum, difference, product and both quotients of each pair, named like `a / b`.

    By default it pairs all numeric columns. A result that is not finite is missing.
    """

    def __init__(
        self, columns: Sequence[str] | None = None, operations: Sequence[str] = ("+", "-", "*", "/")
    ) -> None:
        self.columns = columns
        self.operations = operations

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        for sign in self.operations:
            require_choice("An operation", sign, list(_PAIRWISE))
        numeric = [name for name, dtype in table.schema.items() if dtype.is_numeric()]
        names = numeric if self.columns is None else as_names(self.columns)
        operands = [slot(table, name) for name in dict.fromkeys(names)]
        n_pairs = len(operands) * (len(operands) - 1) // 2
        n_outputs = n_pairs * (len(self.operations) + ("/" in self.operations))
        if n_outputs > MAX_PAIRWISE_OUTPUTS:
            raise WoodlotError(
                f"Pairing {len(operands)} columns makes {n_outputs:,} more, and the limit "
                f"is {MAX_PAIRWISE_OUTPUTS:,}. Name fewer columns or fewer operations."
            )
        formulas: dict[str, Formula] = {}
        for sign in self.operations:
            for left, right in (permutations if sign == "/" else combinations)(operands, 2):
                name = f"{enclosed(left.name)} {sign.replace('*', '×')} {enclosed(right.name)}"
                formulas[name] = call(_PAIRWISE[sign], left, right)
        return [Compute(formulas)]


class CountValue(Feature):
    """How many of `columns` hold `value`; by default, how many are missing."""

    def __init__(
        self,
        columns: str | Sequence[str],
        value: str | float | None = None,
        name: str | None = None,
    ) -> None:
        self.columns = columns
        self.value = value
        self.name = name

    def default_name(self) -> str:
        names = [enclosed(name) for name in self.inputs()]
        value = self.spelled_value()
        if len(names) == 1:
            return f"{names[0]} is {value}"
        listed = ", ".join(names) if len(names) <= 6 else f"{len(names)} columns from {names[0]}"
        return f"count of {value} in {listed}"

    def spelled_value(self) -> str:
        """Write the value as names do."""
        return "missing" if self.value is None else repr(self.value)

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        cells = [Slot(name, "value") for name in at_least(1, self.inputs())]
        if self.value is None:
            flags = [call("is_missing", cell) for cell in cells]
        else:
            for name in () if isinstance(self.value, str) else self.inputs():
                if read(table, name, "value").dtype == pl.String:
                    raise WoodlotError(f"Column {name!r} holds text. Give the value as text too.")
            flags = [call("equals", cell, self.value) for cell in cells]
        return self._computed_by(call("whole", call("add", *flags)))


class Cross(Feature):
    """The combination of several categories, as one: `female & 3`."""

    def __init__(self, columns: Sequence[str], name: str | None = None) -> None:
        self.columns = columns
        self.name = name

    def default_name(self) -> str:
        return " & ".join(map(enclosed, self.inputs()))

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        names = at_least(2, self.inputs())
        levels = (call("coalesce", Slot(name, "level"), "missing") for name in names)
        return self._computed_by(call("concat", " & ", *levels))


def at_least(count: int, names: list[str]) -> list[str]:
    """Return `names`, or refuse too few."""
    if len(names) < count:
        raise WoodlotError(f"columns has {len(names)} names, and this step needs {count} or more.")
    return names
