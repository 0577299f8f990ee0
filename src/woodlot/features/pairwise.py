"""A step that combines every pair of numeric columns."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import (
    Step,
    as_names,
    enclosed,
    finite_series,
    numbers_of,
    numeric_column,
    require_choice,
)

MAX_OUTPUTS = 10_000
_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_SIGNS = {"*": "×"}


class Pairwise(Step):
    """Add the sum, difference, product and both quotients of each pair, named like `a / b`.

    By default it pairs all numeric columns. A result that is not finite is missing.
    """

    def __init__(
        self, columns: Sequence[str] | None = None, operations: Sequence[str] = ("+", "-", "*", "/")
    ) -> None:
        self.columns = columns
        self.operations = operations

    def inputs(self) -> list[str]:
        return self.operands_

    def outputs(self) -> list[str]:
        return list(self._formulas())

    def sources(self) -> dict[str, list[str]]:
        return {name: [left, right] for name, (left, _, right) in self._formulas().items()}

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        for operation in self.operations:
            require_choice("An operation", operation, list(_OPERATIONS))
        numeric = [name for name, dtype in table.schema.items() if dtype.is_numeric()]
        names = numeric if self.columns is None else as_names(self.columns)
        self.operands_ = list(dict.fromkeys(names))
        for name in self.operands_:
            numeric_column(table, name)
        n_pairs = len(self.operands_) * (len(self.operands_) - 1) // 2
        n_outputs = n_pairs * (len(self.operations) + ("/" in self.operations))
        if n_outputs > MAX_OUTPUTS:
            raise WoodlotError(
                f"Pairing {len(self.operands_)} columns makes {n_outputs:,} more, and the limit "
                f"is {MAX_OUTPUTS:,}. Name fewer columns or fewer operations."
            )

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        values = {name: numbers_of(table, name) for name in self.operands_}
        with np.errstate(all="ignore"):
            return [
                finite_series(_OPERATIONS[operation](values[left], values[right]), name)
                for name, (left, operation, right) in self._formulas().items()
            ]

    def _formulas(self) -> dict[str, tuple[str, str, str]]:
        spelled = {name: enclosed(name) for name in self.operands_}
        return {
            f"{spelled[left]} {_SIGNS.get(operation, operation)} {spelled[right]}": (
                left,
                operation,
                right,
            )
            for operation in self.operations
            for left, right in (permutations if operation == "/" else combinations)(
                self.operands_, 2
            )
        }
