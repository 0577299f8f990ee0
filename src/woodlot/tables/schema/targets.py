"""Reading the column that is to be predicted, where a class must not be lost or respelled."""

import re
from dataclasses import dataclass

import polars as pl

from woodlot.tables.options import ReadOptions
from woodlot.tables.parse.cells import BLANK_VALUE, Parsed, first_match, matches
from woodlot.tables.parse.numbers import CURRENCIES, without_unit
from woodlot.tables.schema.column import Column
from woodlot.tables.schema.conversion import Draft
from woodlot.tables.schema.kinds import MAX_GRADES, read_if_typed

_PLUS_OR_PERCENT = re.compile(r"^ *\+|%")
_UNIT = r"^\s*[+−-]?[0-9.,'\s]*[0-9]\s*([\p{L}°][^0-9]*?[23]?)\s*$"


@dataclass(frozen=True)
class TargetRole:
    """The target's name, and its task if the user chose one: "regression", or any other."""

    name: str
    task: str | None = None

    def redraft(self, draft: Draft, options: ReadOptions) -> Draft:
        """Revise the draft of a target that came as text, which was made as for a feature."""
        column, cells, parsed = draft
        filled = cells.set(matches(cells, BLANK_VALUE), None)
        n_distinct = filled.drop_nulls().n_unique()
        is_few = n_distinct <= min(MAX_GRADES, max(2, filled.count() / 2))
        may_be_classes = is_few and self.task != "regression"
        if parsed is not None:
            if may_be_classes and self._says_more(cells, parsed, n_distinct):
                return Draft(Column(column.name, "text"), filled)
        elif not may_be_classes and self.task in (None, "regression") and (unit := _unit(filled)):
            typed = read_if_typed(without_unit(cells, unit), options.decimal, options.date_order)
            if typed is not None and typed[0] == "number":
                return Draft(Column(column.name, "number", unit=unit), cells, typed[1])
        return draft

    def _says_more(self, cells: pl.Series, parsed: Parsed, n_distinct: int) -> bool:
        """Return whether a few labels would lose a class or their spelling by being parsed."""
        if len(parsed.unread):
            return True
        if parsed.values.drop_nulls().n_unique() < n_distinct:
            return False  # As text, +1 and 1 would be two classes.
        if first_match(cells, _PLUS_OR_PERCENT) is not None:
            return True
        # A few prices are still amounts, and dates no target, unless they have to be classes.
        is_money = any(sign in CURRENCIES for sign in parsed.signs)
        must_be_classes = self.task is not None or n_distinct <= 2
        return must_be_classes and (is_money or parsed.values.dtype == pl.Datetime)


def _unit(filled: pl.Series) -> str:
    """Return the unit that follows the number in all cells but a few strays, or ""."""
    units = filled.str.extract(_UNIT).drop_nulls()
    if units.is_empty():
        return ""
    unit: str = units.mode().sort()[0]
    n_alike = (units.str.to_lowercase() == unit.lower()).sum()
    return unit if n_alike >= 0.95 * filled.count() else ""
