"""Reading the column that is to be predicted, where no class or amount may be lost."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from woodlot.errors import WoodlotError, counted
from woodlot.tables.parse.amounts import (
    abbreviations,
    read_amounts,
    singular,
    units,
    without_bounds,
)
from woodlot.tables.parse.answers import read_answer
from woodlot.tables.parse.cells import (
    BLANK_TEXT,
    BLANK_VALUE,
    Parsed,
    distinct,
    first_match,
    matches,
)
from woodlot.tables.parse.numbers import CURRENCIES, is_number, largest_size
from woodlot.tables.schema.codes import MAX_GRADES, are_codes, mixes_currencies
from woodlot.tables.schema.column import Column
from woodlot.tables.schema.conversion import Conversion, Draft
from woodlot.tables.schema.kinds import are_spans, is_mostly_read, sample_of

# Up to so many repeated values such as <1, 10K or 0:30:00 name bands.
_MAX_BANDS = 10
_PLUS_OR_PERCENT = re.compile(r"^ *\+|%")
# Beside one of these, NA is North America or Namibia.
_REGION = re.compile(r"(?i)EUR?|Europe|AS|Asia|AF|AP|APAC|EMEA|LATAM|OC|US|GB|DE|FR|ZA|BW")
_ONE_NUMBER = r"^[^0-9]*([0-9][0-9,]*(?:\.[0-9]+)?)[^0-9]*$"


@dataclass(frozen=True)
class TargetRole:
    """The target's name, and its task if the user chose one: "regression", or any other."""

    name: str
    task: str | None = None

    def redraft(self, draft: Draft, is_declared: bool, table: Conversion) -> Draft:
        """Revise the draft of a target that came as text, which was made as for a feature."""
        column, cells, parsed = draft
        filled = cells.filter(~matches(cells, BLANK_VALUE)).drop_nulls()
        n_distinct = filled.n_unique()
        is_few = self.task != "regression" and n_distinct <= min(
            MAX_GRADES, max(2, len(filled) / 2)
        )
        is_plain = parsed is not None and not (column.notation or len(parsed.unread))
        if parsed is not None and is_plain:
            if not (is_few and self._says_more(cells, parsed, n_distinct)):
                return draft
        elif self.task in (None, "regression") and not is_declared:
            amounts = self._as_amounts(cells, filled, table)
            is_notation = amounts and amounts.column.notation and not amounts.column.unit
            if amounts and (not is_few or (is_notation and n_distinct > _MAX_BANDS)):
                return _keeping_extremes(amounts)
        if parsed is not None and not is_few:
            return draft
        return Draft(Column(column.name, "text"), _without_unknowns(column, cells, table))

    def _says_more(self, cells: pl.Series, parsed: Parsed, n_distinct: int) -> bool:
        """Return whether a few labels would lose their spelling by being parsed."""
        if parsed.values.drop_nulls().n_unique() < n_distinct:
            return False  # As text, +1 and 1 would be two classes.
        if first_match(cells, _PLUS_OR_PERCENT) is not None:
            return True
        # A few prices are still amounts, and dates no target, unless they have to be classes.
        is_money = any(sign in CURRENCIES for sign in parsed.signs)
        must_be_classes = self.task is not None or n_distinct <= 2
        return must_be_classes and (is_money or parsed.values.dtype == pl.Datetime)

    def _as_amounts(self, cells: pl.Series, filled: pl.Series, table: Conversion) -> Draft | None:
        """Return the cells as numbers, in the notation that reads most, if few strays are left."""
        mark = table.source.options.decimal
        readings = (
            (column, read_amounts(cells, mark, column.notation, column.unit))
            for column in _notations(Column(self.name, "number"), filled)
        )
        column, parsed = min(readings, key=lambda reading: len(reading[1].unread))
        if not is_mostly_read(parsed, cells) or mixes_currencies(parsed):
            return None
        is_bare = column.notation in ("", "bounded") and not column.unit
        if self.task is None and is_bare and are_codes(without_bounds(cells), parsed):
            return None
        return Draft(column, cells, parsed)


def _notations(column: Column, filled: pl.Series) -> Iterator[Column]:
    """Yield the ways in which cells that are not blank may be amounts, the likeliest first."""
    bare = without_bounds(filled)
    column = column if bare.equals(filled) else replace(column, notation="bounded")
    found = units(bare).drop_nulls()
    unit: str = found.mode().sort()[0] if len(found) else ""
    word = singular(unit.lower())
    n_alike = found.str.to_lowercase().is_in([word, word + "s" * (len(unit) > 2)]).sum()
    has_unit = bool(unit) and n_alike >= 0.95 * len(filled)
    factors = abbreviations(bare).drop_nulls()
    # 300K throughout may be kelvins, and 12m or 12mm beside a bare 12 is a length.
    is_one_unit = factors.n_unique() == 1 and (n_alike == len(filled) or unit in ("m", "mm", "t"))
    if 2 * len(factors) > len(found) and not (has_unit and is_one_unit):
        yield replace(column, notation="abbreviated")
    is_days = has_unit and word == "day"
    if has_unit and not is_days:
        yield replace(column, unit=unit)
    if (sample := sample_of(filled)) and are_spans(sample):
        yield replace(column, notation="duration", unit="days" if is_days else "")
    yield column


def _keeping_extremes(draft: Draft) -> Draft:
    """Refuse to leave out the `1.2 GB` among `850 MB`, or the `1500*` above all other amounts."""
    column, cells, parsed = draft
    assert parsed is not None
    strays = cells.gather(parsed.unread)
    sizes = strays.str.extract(_ONE_NUMBER).str.replace_all(",", "").cast(pl.Float64)
    is_extreme = sizes > largest_size(parsed.values)
    if column.unit:
        is_extreme |= units(strays).is_not_null()
    if len(lost := strays.filter(is_extreme)):
        unit = f" in {column.unit!r}" if column.unit else ""
        raise WoodlotError(
            f"The target {column.name!r} holds amounts{unit}, and {counted(len(lost), 'cell')} "
            f"such as {lost[0]!r} may be its largest. Write them like the others, or empty them."
        )
    return draft


def _without_unknowns(column: Column, labels: pl.Series, table: Conversion) -> pl.Series:
    """Make the missing-value words among classes null, unless the other classes explain them."""
    words = distinct(labels.filter(matches(labels, BLANK_VALUE)))
    if not words:
        return labels
    classes = {label.strip() for label in distinct(labels) if label not in words}
    unknown = []
    for word in words:
        if BLANK_TEXT.match(word.strip()):
            unknown.append(word)
        elif _is_a_class(word.strip(), classes):
            table.findings.remark(
                column, f"has {word!r}, read as a class. Empty it if it is unknown"
            )
        else:
            table.findings.remark(column, f"has {word!r}, read as an unknown outcome, not a class")
            unknown.append(word)
    return labels.set(
        labels.is_in(pl.Series(unknown, dtype=pl.String).implode()).fill_null(False), None
    )


def _is_a_class(word: str, classes: set[str]) -> bool:
    """Spot `-` beside `+`, `None` beside `Mild` and `Severe`, and `NA` beside `EU`."""
    if set(word) == {"-"} and classes and any(set(label) == {"+"} for label in classes):
        return True
    if word.lower() in ("none", "nil"):
        are_answers = all(read_answer(label) is not None or is_number(label) for label in classes)
        return len(classes) < 2 or not are_answers
    if word == "NA" and any(map(_REGION.fullmatch, classes)):
        return True
    # Known or unknown, present or missing.
    return len(classes) == 1 and word.lower() in ("unknown", "missing")
