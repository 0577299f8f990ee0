"""Steps that choose columns, or hand some of them to another transformer."""

from collections.abc import Sequence
from typing import Any, Self

import polars as pl
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from woodlot.errors import WoodlotError
from woodlot.evaluation.experiment import select_columns
from woodlot.features.base import Step, as_names, extended, without
from woodlot.tables import require_column, to_frame, to_series


class Selector(Step):
    """A step whose `learn` sets `selected_`, and whose output is those columns alone."""

    selected_: list[str]

    def inputs(self) -> list[str]:
        return self.selected_

    def outputs(self) -> list[str]:
        return []

    def dropped(self) -> list[str]:
        return [name for name in self.columns_in_ if name not in self.selected_]

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        return []

    def transform(self, X: Any) -> pl.DataFrame:
        """Return the selected columns."""
        check_is_fitted(self)
        return select_columns(to_frame(X, only=self.selected_), self.selected_)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the selected columns."""
        check_is_fitted(self)
        return super().get_feature_names_out(self.selected_)


class SelectColumns(Selector):
    """Keep these columns, in this order."""

    def __init__(self, columns: str | Sequence[str]) -> None:
        self.columns = columns

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        self.selected_ = list(dict.fromkeys(as_names(self.columns)))


class DropColumns(Selector):
    """Keep the training table's other columns. Later tables need not have the dropped ones."""

    def __init__(self, columns: str | Sequence[str]) -> None:
        self.columns = columns

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        unwanted = {require_column(table, name).name for name in as_names(self.columns)}
        self.selected_ = [name for name in table.columns if name not in unwanted]


class ApplyToColumns(Step):
    """Run a scikit-learn transformer, or your own, on some columns and pass the rest through.

    The transformer gets a Polars frame of `columns` (by default all), and its outputs take their
    place unless `keep=True`. Outputs are named by the frame that it returns, or else by its
    `get_feature_names_out`, or else after the inputs.
    """

    def __init__(
        self, transformer: Any, columns: str | Sequence[str] | None = None, keep: bool = False
    ) -> None:
        self.transformer = transformer
        self.columns = columns
        self.keep = keep

    def inputs(self) -> list[str]:
        return self.inputs_

    def outputs(self) -> list[str]:
        return self.outputs_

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
