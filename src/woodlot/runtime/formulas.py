"""A formula: a tree of calls over slots and constants, whose value depends on one row alone."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from woodlot.runtime import sql
from woodlot.runtime.functions import FUNCTIONS, Function
from woodlot.runtime.slots import Columns, Row, Slot
from woodlot.runtime.text_functions import TEXT_FUNCTIONS

ALL_FUNCTIONS = FUNCTIONS | TEXT_FUNCTIONS | {"sql": Function(sql.evaluate, takes_missing=True)}

Constant = str | float | bool | date | None


@dataclass(frozen=True)
class Call:
    """A function of `ALL_FUNCTIONS`, and its arguments."""

    function: str
    arguments: tuple["Call | Slot | Constant", ...]

    def column(self, columns: Columns) -> pl.Series:
        """Return the value of each row."""
        values = [
            one.column(columns) if isinstance(one, Call | Slot) else one for one in self.arguments
        ]
        return ALL_FUNCTIONS[self.function].on_columns(*values).alias("")

    def cell(self, row: Row) -> Any:
        """Return what `column` would hold for this row."""
        _, on_cells, takes_missing = ALL_FUNCTIONS[self.function]
        values = [one.cell(row) if isinstance(one, _FORMULAS) else one for one in self.arguments]
        return on_cells(*values) if takes_missing or None not in values else None

    def check_loaded(self) -> None:
        """Refuse an unknown function, arguments that do not suit it, and SQL off the allow-list."""
        if self.function not in ALL_FUNCTIONS:
            raise ValueError(f"it calls the unknown function {self.function!r}")
        if not any(slots_in(self)):
            raise ValueError("a formula reads no column")
        inspect.signature(ALL_FUNCTIONS[self.function].on_columns).bind(*self.arguments)
        if self.function == "sql":
            sql.rebuild(str(self.arguments[0]))


Formula = Call | Slot
_FORMULAS = (Call, Slot)


def call(function: str, *arguments: Formula | Constant) -> Call:
    """Return the formula that applies `function` to `arguments`."""
    return Call(function, arguments)


def slots_in(*formulas: Formula | Constant) -> Iterator[Slot]:
    """Yield each slot that the formulas read, from left to right."""
    for formula in formulas:
        if isinstance(formula, Slot):
            yield formula
        elif isinstance(formula, Call):
            yield from slots_in(*formula.arguments)


def spelled(formula: Formula | Constant) -> str:
    """Write a formula for reading: `coalesce(Age, 28.0)`."""
    if isinstance(formula, Call):
        return f"{formula.function}({', '.join(map(spelled, formula.arguments))})"
    return formula.name if isinstance(formula, Slot) else repr(formula)
