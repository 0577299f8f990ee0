"""Steps that read numbers, amounts with units and times of day out of text."""

from collections.abc import Mapping

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import divided, finite, require_choice
from woodlot.features.extract import TextFeature, ordinal, position_index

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

    def read(self, text: pl.Expr) -> pl.Expr:
        number = number_pattern(self.decimal)
        # A pattern without a group is quicker to match.
        pattern, group = number, 0
        if self.unit is not None:
            pattern, group = f"({number}){_unit_pattern(self.unit)}", 1
        if self.position != 1:
            index = position_index(self.position)
            text = text.str.extract_all(pattern).list.get(index, null_on_oob=True)
        return finite(_parse(text.str.extract(pattern, group), self.decimal))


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

    def read(self, text: pl.Expr) -> pl.Expr:
        if not self.units:
            raise WoodlotError('units is empty. Give the worth of each, as in {"h": 60, "m": 1}.')
        number = number_pattern(self.decimal)
        amounts = []
        for unit, worth in self.units.items():
            pattern = number + _unit_pattern(unit) if unit else rf"^[^\p{{L}}0-9]*?{number}\W*$"
            amount = _parse(pl.element().str.extract(number, 0), self.decimal) * worth
            amounts.append(text.str.extract_all(pattern).list.eval(amount))
        total = pl.when(pl.element().count() > 0).then(pl.element().sum())
        return pl.concat_list(amounts).list.agg(finite(total))


class ClockTime(TextFeature):
    """The first time in a text, in hours since midnight: `22:30` and `10:30 pm` are 22.5."""

    def __init__(self, column: str, name: str | None = None) -> None:
        self.column = column
        self.name = name

    def describe(self) -> str:
        return "time in hours"

    def read(self, text: pl.Expr) -> pl.Expr:
        hours, minutes, seconds = (pl.field(group).cast(pl.Float64) for group in "123")
        afternoon = pl.field("4").str.contains("^[pP]")
        hours = (hours % 12 + 12 * afternoon.cast(pl.Float64)).fill_null(hours)
        total = 3600 * hours + 60 * minutes + seconds.fill_null(0)
        # As fields of one struct, the parts cost one match of the pattern between them.
        parts = text.str.extract_groups(CLOCK).struct.with_fields(total=total)
        return parts.struct.with_fields(time=divided(pl.field("total"), 3600)).struct.field("time")


def number_pattern(decimal: str) -> str:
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


def _parse(number: pl.Expr, decimal: str) -> pl.Expr:
    digits = number.str.replace_all(f"[^-0-9{decimal}]", "")
    if decimal == ",":
        digits = digits.str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False)
