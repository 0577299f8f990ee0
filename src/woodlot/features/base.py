"""The base of all feature steps."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from woodlot import tables
from woodlot.arrays import Floats
from woodlot.errors import WoodlotError
from woodlot.runtime.formulas import Formula
from woodlot.runtime.operations import Compute, Operation, Python, lineage, needs, run
from woodlot.runtime.slots import Reading, Slot

# The arguments in which a step names columns.
COLUMN_ARGUMENTS = ("column", "columns", "keys", "by", "using")

Operations = Sequence[Operation]


class Step(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer that returns its input table with columns added, replaced or dropped.

    Steps chain in a scikit-learn `Pipeline` or in a `Recipe`. A step stores its constructor's
    arguments unchanged, and its `learn` returns operations: data, from which transforming, saving,
    lineage and export all follow. A step that runs its own code instead returns nothing from
    `learn`, and defines `inputs`, `outputs` and `derive`.
    """

    columns_in_: list[str]
    operations_: Operations

    def learn(self, table: pl.DataFrame, y: Any) -> Operations | None:
        """Check the arguments, and take what is needed from the training rows."""
        return None

    def derive(self, table: pl.DataFrame) -> Sequence[pl.Series | pl.Expr]:
        """Return the outputs, each under its name. A row's values depend on that row alone."""
        raise NotImplementedError

    def inputs(self) -> list[str]:
        """Name the columns that the fitted step reads."""
        return needs(self.operations_)

    def outputs(self) -> list[str]:
        """Name the columns that the fitted step adds or replaces."""
        return list(lineage(self.operations_))

    def dropped(self) -> list[str]:
        """Name the columns that the fitted step removes from the table."""
        return []

    def sources(self) -> dict[str, list[str]]:
        """Map each output to the inputs that it depends on."""
        if hasattr(self, "operations_"):
            return lineage(self.operations_)
        return dict.fromkeys(self.outputs(), self.inputs())

    def learned(self) -> pl.DataFrame:
        """Show what the fitted step holds: its formulas, levels, keys and values."""
        check_is_fitted(self)
        shown = [operation.table() for operation in self.operations_]
        return pl.concat([pl.DataFrame(), *shown], how="diagonal_relaxed")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the training rows."""
        tables.check_row_order(X, y)
        table = tables.to_frame(X)
        self.__dict__.pop("operations_", None)
        operations = self.learn(table, y)
        if not isinstance(operations, Sequence):
            operations = [Python(self, self.sources())]
        self.operations_ = operations
        self._require_inputs(table)
        self.columns_in_ = table.columns
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pl.DataFrame:
        """Learn from the training rows, and return them with the step applied."""
        tables.check_row_order(X, y)
        table = tables.to_frame(X)
        return self.fit(table, y).transform(table)

    def transform(self, X: Any) -> pl.DataFrame:
        """Return the table with the step applied."""
        check_is_fitted(self)
        table = tables.to_frame(X)
        self._require_inputs(table)
        columns = run(self.operations_, table.to_dict())
        return pl.DataFrame({name: columns[name] for name in self._names_out(table.columns)})

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of the transformed table."""
        check_is_fitted(self)
        before = self.columns_in_ if input_features is None else input_features
        return np.array(self._names_out(before), dtype=object)

    def _names_out(self, before: Sequence[str]) -> list[str]:
        dropped = set(self.dropped())
        return [name for name in dict.fromkeys([*before, *self.outputs()]) if name not in dropped]

    def _require_inputs(self, table: pl.DataFrame) -> None:
        for name in self.inputs():
            tables.require_column(table, name)


class Feature(Step):
    """A step that makes one column, called `name` or, by default, after what it holds."""

    name: str | None

    def default_name(self) -> str:
        """Describe the feature in a few words."""
        raise NotImplementedError

    def compute(self, table: pl.DataFrame) -> pl.Series | pl.Expr:
        """Return the values of a feature that runs its own code, under any name."""
        raise NotImplementedError

    def derive(self, table: pl.DataFrame) -> Sequence[pl.Series | pl.Expr]:
        return [self.compute(table).alias(self.output())]

    def output(self) -> str:
        """Name the column that the step makes."""
        return self.name or self.default_name()

    def inputs(self) -> list[str]:
        return references(vars(self))

    def outputs(self) -> list[str]:
        return [self.output()]

    def sources(self) -> dict[str, list[str]]:
        return dict.fromkeys(self.outputs(), self.inputs())

    def _computed_by(self, formula: Formula) -> Operations:
        return [Compute({self.output(): formula})]


def references(arguments: Mapping[str, Any]) -> list[str]:
    """Return the column names among a step's arguments."""
    given = (arguments[key] for key in COLUMN_ARGUMENTS if arguments.get(key) is not None)
    return [name for value in given for name in as_names(value)]


def as_names(columns: str | Sequence[str]) -> list[str]:
    """Accept one column name or several."""
    return [columns] if isinstance(columns, str) else list(columns)


def read(table: pl.DataFrame, name: str, reading: Reading = "number") -> pl.Series:
    """Return a training column as an operation would read it."""
    return Slot(name, reading).column({name: tables.require_column(table, name)})


def numbers_of(table: pl.DataFrame, name: str) -> Floats:
    """Return a numeric column as floats, with NaN for missing."""
    return read(table, name).to_numpy()


def slot(table: pl.DataFrame, name: str, reading: Reading = "number") -> Slot:
    """Return a column's slot, or refuse a column that cannot be read so."""
    read(table, name, reading)
    return Slot(name, reading)


def extended(table: pl.DataFrame, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Add or replace columns by their exact names."""
    return pl.DataFrame(table.to_dict() | {column.name: column for column in columns})


def without(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Drop columns by their exact names; `DataFrame.drop` reads some names as patterns."""
    if not names:
        return table
    return tables.frame_of([column for column in table.get_columns() if column.name not in names])


def require_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of `choices`."""
    if value not in choices:
        raise WoodlotError(f"{argument} cannot be {value!r}. Choose from: {', '.join(choices)}.")


def require_positive(argument: str, value: float) -> None:
    """Refuse a count or a size that is not above zero."""
    if not 0 < value < 2**31:
        raise WoodlotError(f"{argument} must be a positive number under 2 billion, not {value!r}.")


def enclosed(name: str) -> str:
    """Spell a column's name for use inside another feature's name."""
    name = name.replace(": ", " ")
    return f"({name})" if any(f" {sign} " in name for sign in "+-/×&") else name


def enumerated(names: Sequence[str]) -> str:
    """Join names for use inside a feature's name: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
