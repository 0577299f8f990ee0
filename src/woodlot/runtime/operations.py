"""Operations, which make columns from columns. They run in order, each on what the last left."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, counted, notify
from woodlot.runtime.formulas import Formula, slots_in, spelled
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slots import Columns, NeedsBatch, Row, Slot, is_scratch
from woodlot.tables.numbering import per_distinct


class Operation:
    """Frozen data, with every constant and pattern that its result depends on."""

    def sources(self) -> dict[str, list[str]]:
        """Map each slot that the operation writes to those that it is made from."""
        raise NotImplementedError

    def reads(self) -> list[str]:
        """Name the slots that the operation needs."""
        return list(dict.fromkeys(name for names in self.sources().values() for name in names))

    def on_columns(self, columns: Columns) -> Columns:
        """Return the slots that the operation writes."""
        raise NotImplementedError

    def on_tables(self, columns: Columns, tables: Tables | None) -> Columns:
        """Like `on_columns`, for an operation that reads related tables too."""
        return self.on_columns(columns)

    def on_row(self, row: Row) -> Row:
        """Return what `on_columns` would for one row, or raise `NeedsBatch`. It tells nothing."""
        raise NeedsBatch

    def table(self) -> pl.DataFrame:
        """Show what the operation holds."""
        return pl.DataFrame()


@dataclass(frozen=True)
class Compute(Operation):
    """Formulas by the slots that they write. All read the slots as they were before."""

    formulas: dict[str, Formula]

    def sources(self) -> dict[str, list[str]]:
        return {name: names_in(formula) for name, formula in self.formulas.items()}

    def on_columns(self, columns: Columns) -> Columns:
        return {name: self._column(name, columns) for name in self.formulas}

    def on_row(self, row: Row) -> Row:
        return {name: formula.cell(row) for name, formula in self.formulas.items()}

    def table(self) -> pl.DataFrame:
        formulas = list(map(spelled, self.formulas.values()))
        return pl.DataFrame({"feature": list(self.formulas), "formula": formulas})

    def _column(self, name: str, columns: Columns) -> pl.Series:
        try:
            return column_of(self.formulas[name], columns)
        except pl.exceptions.PolarsError as error:
            reason = str(error).strip().partition("\n")[0]
            raise WoodlotError(f"Cannot compute {name!r}: {reason}") from None


@dataclass(frozen=True)
class Watch(Operation):
    """Tells of texts in which a feature finds nothing, where in training it nearly always did."""

    feature: str
    text: str

    def sources(self) -> dict[str, list[str]]:
        return {}

    def reads(self) -> list[str]:
        return [self.feature, self.text]

    def on_columns(self, columns: Columns) -> Columns:
        feature, texts = (Slot(name, "value").column(columns) for name in self.reads())
        if feature.null_count() > texts.null_count():
            missed = texts.filter(feature.is_null()).drop_nulls()
            notify(
                f"Column {self.text!r} is not spelled as in training in "
                f"{counted(len(missed), 'row')}, such as {str(missed[0])[:40]!r}. "
                f"The feature {self.feature!r} is missing there."
            )
        return {}

    def on_row(self, row: Row) -> Row:
        if row[self.feature] is None and row[self.text] is not None:
            raise NeedsBatch
        return {}


@dataclass(frozen=True)
class Fill(Operation):
    """`value`, or where that is missing, what `model` predicts from the slots `using`.

    `model` is a `Program` of its own, or else any fitted estimator.
    """

    output: str
    value: Slot
    using: tuple[str, ...]
    model: Any

    def sources(self) -> dict[str, list[str]]:
        return {self.output: [self.value.name, *self.using]}

    def on_columns(self, columns: Columns) -> Columns:
        values = self.value.column(columns)
        if values.has_nulls():
            rows = np.flatnonzero(values.is_null())
            predictors = pl.DataFrame({name: columns[name][rows] for name in self.using})
            predicted = pl.Series(self.model.predict(predictors).tolist(), dtype=values.dtype)
            values = values.clone().scatter(rows, predicted)
        return {self.output: values}

    def on_row(self, row: Row) -> Row:
        if (value := self.value.cell(row)) is None:
            raise NeedsBatch
        return {self.output: value}

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"column": self.value.name, "predicted from": list(self.using)})


@dataclass(frozen=True)
class Python(Operation):
    """A fitted step that runs code of its own. It cannot be exported, nor saved if a user's."""

    step: Any
    outputs: dict[str, list[str]]
    """Each with the columns that it is made from."""

    def sources(self) -> dict[str, list[str]]:
        return self.outputs

    def on_columns(self, columns: Columns) -> Columns:
        table = pl.DataFrame({name: one for name, one in columns.items() if not is_scratch(name)})
        table = table.with_columns(self.step.derive(table))
        return {name: table[name] for name in self.outputs}

    def table(self) -> pl.DataFrame:
        names = [name for name in vars(self.step) if name.endswith("_") and name != "operations_"]
        values = [str(getattr(self.step, name)) for name in names]
        return pl.DataFrame({"attribute": names, "value": values})


def run(operations: Iterable[Operation], columns: Columns, tables: Tables | None = None) -> Columns:
    """Return `columns` with all that the operations write, scratch slots included."""
    columns = dict(columns)
    for operation in operations:
        columns |= operation.on_tables(columns, tables)
    return columns


def lineage(operations: Sequence[Operation], with_scratch: bool = False) -> dict[str, list[str]]:
    """Map each feature that the operations write to the columns that it comes from."""
    found: dict[str, list[str]] = {}
    for operation in operations:
        found |= {
            name: list(dict.fromkeys(root for one in sources for root in found.get(one, [one])))
            for name, sources in operation.sources().items()
        }
    return {name: roots for name, roots in found.items() if with_scratch or not is_scratch(name)}


def needs(operations: Iterable[Operation], afterwards: Iterable[str] = ()) -> list[str]:
    """Name the columns that must be given, for the operations and for those read `afterwards`."""
    needed: list[str] = []
    written: set[str] = set()
    for operation in operations:
        needed += [name for name in operation.reads() if name not in written]
        written.update(operation.sources())
    return list(dict.fromkeys([*needed, *(name for name in afterwards if name not in written)]))


def needed_for(operations: Sequence[Operation], names: Iterable[str]) -> list[Operation]:
    """Return those of the operations that the slots `names` depend on."""
    wanted, kept = set(names), []
    for operation in reversed(operations):
        if not wanted.isdisjoint(operation.sources()):
            wanted.update(operation.reads())
            kept.append(operation)
    return kept[::-1]


def names_in(*formulas: Formula) -> list[str]:
    """Name the slots that the formulas read, each once."""
    return list(dict.fromkeys(slot.name for slot in slots_in(*formulas)))


def column_of(formula: Formula, columns: Columns) -> pl.Series:
    """Evaluate a formula; one that reads only text, once for each distinct row."""
    slots = set(slots_in(formula))
    if isinstance(formula, Slot) or any(slot.read_as not in ("text", "level") for slot in slots):
        return formula.column(columns)
    names = [slot.name for slot in slots]
    texts = pl.DataFrame({str(at): slot.column(columns) for at, slot in enumerate(slots)})
    return per_distinct(texts, lambda some: formula.column(dict(zip(names, some, strict=True))))
