"""Steps that choose columns, or hand some of them to another transformer."""

from collections.abc import Sequence
from typing import Any, Self

import polars as pl
from sklearn.base import clone

from woodlot.errors import WoodlotError
from woodlot.features.base import Operations, Step, as_names, extended, without
from woodlot.runtime.operations import Python
from woodlot.tables import check_row_order, require_column, to_frame, to_series
from woodlot.tables.subsets import select_columns


class Selector(Step):
    """A step whose output is the columns `selected_` alone."""

    selected_: list[str]

    def select(self, table: pl.DataFrame, y: Any) -> list[str]:
        """Choose the columns."""
        raise NotImplementedError

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        self.selected_ = self.select(table, y)
        return []

    def inputs(self) -> list[str]:
        return self.selected_

    def dropped(self) -> list[str]:
        return [name for name in self.columns_in_ if name not in self.selected_]

    def learned(self) -> pl.DataFrame:
        """Show which of the training columns are kept."""
        kept = [name in self.selected_ for name in self.columns_in_]
        return pl.DataFrame({"column": self.columns_in_, "kept": kept})

    def _names_out(self, before: Sequence[str]) -> list[str]:
        return self.selected_


class SelectColumns(Selector):
    """Keep these columns, in this order."""

    def __init__(self, columns: str | Sequence[str]) -> None:
        self.columns = columns

    def select(self, table: pl.DataFrame, y: Any) -> list[str]:
        return list(dict.fromkeys(as_names(self.columns)))


class DropColumns(Selector):
    """Keep the training table's other columns. Later tables need not have the dropped ones."""

    def __init__(self, columns: str | Sequence[str]) -> None:
        self.columns = columns

    def select(self, table: pl.DataFrame, y: Any) -> list[str]:
        unwanted = {require_column(table, name).name for name in as_names(self.columns)}
        return [name for name in table.columns if name not in unwanted]


class ApplyToColumns(Step):
    """Run a scikit-learn transformer, or your own, on some columns and pass the rest through.

    The transformer gets a Polars frame of `columns` (by default all), and its outputs take their
    place unless `keep=True`. Outputs are named by the frame that it returns, or else by its
    `get_feature_names_out`, or else after the inputs.
    """

    inputs_: list[str]
    outputs_: list[str]
    transformer_: Any

    def __init__(
        self, transformer: Any, columns: str | Sequence[str] | None = None, keep: bool = False
    ) -> None:
        self.transformer = transformer
        self.columns = columns
        self.keep = keep

    @property
    def operations_(self) -> Operations:  # type: ignore[override]
        """The step itself, since its transformer is code."""
        return [Python(self, dict.fromkeys(self.outputs_, self.inputs_))]

    def dropped(self) -> list[str]:
        return [] if self.keep else [name for name in self.inputs_ if name not in self.outputs_]

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        made = _as_table(self.transformer_.transform(select_columns(table, self.inputs_)))
        return self._named(made)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on the chosen columns."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pl.DataFrame:
        """Use the transformer's own `fit_transform`, which may be cross-fitted."""
        check_row_order(X, y)
        table = to_frame(X)
        self.inputs_ = table.columns if self.columns is None else as_names(self.columns)
        self.transformer_ = clone(self.transformer)
        result = self.transformer_.fit_transform(select_columns(table, self.inputs_), y)
        made = _as_table(result)
        self.outputs_ = made.columns if hasattr(result, "columns") else self._names(made.width)
        others = set(table.columns) - set(self.inputs_)
        if self.keep:
            suffix = type(self.transformer).__name__
            self.outputs_ = [f"{n} ({suffix})" if n in self.inputs_ else n for n in self.outputs_]
        if taken := others.intersection(self.outputs_):
            raise WoodlotError(
                f"{type(self.transformer).__name__} makes a column {min(taken)!r}, which the "
                "table already has. Rename or drop that column first."
            )
        self.columns_in_ = table.columns
        return without(extended(table, self._named(made)), self.dropped())

    def _names(self, n_outputs: int) -> list[str]:
        if hasattr(self.transformer_, "get_feature_names_out"):
            return [str(name) for name in self.transformer_.get_feature_names_out()]
        if n_outputs == len(self.inputs_):
            return self.inputs_
        return [f"{type(self.transformer).__name__.lower()}{i}" for i in range(n_outputs)]

    def _named(self, made: pl.DataFrame) -> list[pl.Series]:
        return [
            to_series(column.alias("")).alias(name)
            for column, name in zip(made, self.outputs_, strict=True)
        ]


def _as_table(result: Any) -> pl.DataFrame:
    return to_frame(result.toarray() if hasattr(result, "toarray") else result)
