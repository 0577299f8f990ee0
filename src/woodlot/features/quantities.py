"""Steps that read numbers, amounts with units and times of day out of text."""

from collections.abc import Mapping

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import require_choice
from woodlot.features.extract import TextFeature, ordinal, position_index
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.slots import Slot

CLOCK = r"(?i)([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?\s*([ap]\.?m\b)?"
_GROUPING = {".": ",", ",": "."}


class ExtractNumber(TextFeature):
    """A number in a text: 1248 in `1248 CC`, 10000 in `$10,000+`.

    `position` counts from 1, or from the end if it is negative. With `unit`, only the numbers
    before that unit count: `unit="rpm"` finds 2000 in `190Nm@ 2000rpm`.
    """

    def __init__(
        self,
        column: str,
        position: int = 1,
        unit: str | None = None,
        decimal: str = ".",
        name: str | None = None,
    ) -> None:
        self.column = column
        self.position = position
        self.unit = unit
        self.decimal = decimal
        self.name = name

    def describe(self) -> str:
        if self.unit is None:
            return ordinal("number", self.position)
        which = "number" if self.position == 1 else ordinal("number", self.position)
        return f"{which} before '{self.unit}'"

    def formula(self, text: Slot) -> Formula:
        number = _number_pattern(self.decimal)
        # A pattern without a group is quicker to match.
        pattern, group = number, 0
        if self.unit is not None:
            pattern, group = f"({number}){_unit_pattern(self.unit)}", 1
        chosen: Formula = text
        if self.position != 1:
            chosen = call("item", call("matches", text, pattern), position_index(self.position))
        return call("number", call("extract", chosen, pattern, group), self.decimal)


class ExtractQuantity(TextFeature):
    """The total of the amounts in a text, in one unit.

    `units` gives the worth of each: with `{"h": 60, "m": 1}`, `2h 50m` is 170. The unit "" stands
    for a text that is a bare number.
    """

    def __init__(
        self, column: str, units: Mapping[str, float], decimal: str = ".", name: str | None = None
    ) -> None:
        self.column = column
        self.units = units
        self.decimal = decimal
        self.name = name

    def describe(self) -> str:
        base = next((unit for unit, worth in self.units.items() if worth == 1), "")
        return f"total in {base}" if base else "amount"

    def formula(self, text: Slot) -> Formula:
        if not self.units:
            raise WoodlotError('units is empty. Give the worth of each, as in {"h": 60, "m": 1}.')
        number = _number_pattern(self.decimal)
        amounts = []
        for unit, worth in self.units.items():
            pattern = number + _unit_pattern(unit) if unit else rf"^[^\p{{L}}0-9]*?{number}\W*$"
            total = call("total", call("matches", text, pattern), number, self.decimal)
            amounts.append(call("multiply", total, worth))
        return call("sum_known", *amounts)


class ClockTime(TextFeature):
    """The first time in a text, in hours since midnight: `22:30` and `10:30 pm` are 22.5."""

    def __init__(self, column: str, name: str | None = None) -> None:
        self.column = column
        self.name = name

    def describe(self) -> str:
        return "time in hours"

    def formula(self, text: Slot) -> Formula:
        *parts, half = (call("extract", text, CLOCK, group) for group in range(1, 5))
        hours, minutes, seconds = (call("number", part, ".") for part in parts)
        afternoon = call("multiply", call("contains", half, "^[pP]"), 12)
        hours = call("coalesce", call("add", call("modulo", hours, 12), afternoon), hours)
        terms = call("multiply", hours, 3600), call("multiply", minutes, 60)
        return call("divide", call("sum_known", *terms, seconds), 3600)


def _number_pattern(decimal: str) -> str:
    """Match a number. A dash is a minus sign only where it cannot be a hyphen."""
    require_choice("decimal", decimal, tuple(_GROUPING))
    point, comma = f"[{decimal}]", f"[{_GROUPING[decimal]}]"
    grouped = f"[0-9]{{1,3}}(?:{comma}[0-9]{{2,3}})*{comma}[0-9]{{3}}"
    sign = r"(?:(?:^|[\s(])-\p{Sc}?)?"
    return rf"{sign}(?:(?:{grouped}|[0-9]+)(?:{point}[0-9]+)?|^{point}[0-9]+)"


def _unit_pattern(unit: str) -> str:
    words = r"\s*".join(pl.escape_regex(word) for word in unit.split())
    # `m` must not match the start of `mpg`, but a digit may follow it, as in 2h50m.
    return rf"\s*(?i:{words})" + (r"(?:\b|[0-9_])" if unit[-1:].isalpha() else "")
