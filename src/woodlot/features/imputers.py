"""Steps that fill missing values from what the training rows show. None of them sees the target."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, clone

from woodlot import models
from woodlot.errors import WoodlotError, notify
from woodlot.evaluation.experiment import select_columns, take_rows
from woodlot.features.base import Step, as_names, require_choice, require_numbers, unnamed
from woodlot.models.dense import DenseEncoder
from woodlot.tables.objects import without_nan
from woodlot.tables.parse.cells import as_levels

_STRATEGIES = ("mean", "median", "mode")


class Impute(Step):
    """Fill gaps with the training rows' "mean", "median" or "mode". Text always gets its mode.

    By default it covers every column. With `by`, a row gets the value of its own group, or of all
    rows if its group is new or has no value. Of equally common values, the mode is the lowest.
    """

    def __init__(
        self,
        columns: str | Sequence[str] | None = None,
        strategy: str = "median",
        by: str | Sequence[str] = (),
    ) -> None:
        self.columns = columns
        self.strategy = strategy
        self.by = by

    def inputs(self) -> list[str]:
        return list(dict.fromkeys([*self.fills_, *as_names(self.by)]))

    def outputs(self) -> list[str]:
        return list(self.fills_)

    def sources(self) -> dict[str, list[str]]:
        return {name: list(dict.fromkeys([name, *as_names(self.by)])) for name in self.fills_}

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        require_choice("strategy", self.strategy, _STRATEGIES)
        self.fills_: dict[str, Any] = {}
        self.group_fills_: dict[str, pl.DataFrame] = {}
        for name in table.columns if self.columns is None else as_names(self.columns):
            values = _plain(unnamed(table, name))
            if not values.count():
                notify(f"Column {name!r} has no value to learn from, so its gaps stay.")
                continue
            strategy = self.strategy if values.dtype.is_numeric() else "mode"
            self.fills_[name] = _typical(values, strategy)
            if self.by:
                rows = self._keys(table).with_columns(value=values).drop_nulls("value")
                groups = rows.group_by(rows.columns[:-1], maintain_order=True)
                self.group_fills_[name] = groups.agg(_typical(pl.col("value"), strategy))

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        return [self._fill(table, name).alias(name) for name in self.fills_]

    def _fill(self, table: pl.DataFrame, name: str) -> pl.Series:
        fill = self.fills_[name]
        values = _like(table, name, fill)
        if self.by and values.has_nulls():
            keys, known = self._keys(table), self.group_fills_[name]
            found = keys.join(known, keys.columns, "left", nulls_equal=True, maintain_order="left")
            values = values.fill_null(found["value"])
        if not values.has_nulls():
            return values
        if values.dtype == pl.Float64:
            # `fill_null` plans a query, which on a small table costs ten times the work itself.
            numbers = values.to_numpy()
            return pl.Series(np.where(np.isnan(numbers), fill, numbers))
        return values.fill_null(fill)

    def _keys(self, table: pl.DataFrame) -> pl.DataFrame:
        keys = (as_levels(unnamed(table, name)) for name in as_names(self.by))
        return pl.DataFrame({f"key {position}": key for position, key in enumerate(keys)})


class _PredictedImputer(Step):
    """Predicts each of `columns` from the others, with one model per column, in one pass."""

    columns: str | Sequence[str]
    using: Sequence[str] | None

    def _new_model(self, is_number: bool) -> Any:
        raise NotImplementedError

    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.sources().values() for name in names))

    def outputs(self) -> list[str]:
        return list(self.models_)

    def sources(self) -> dict[str, list[str]]:
        return {name: [name, *others] for name, others in self.predictors_.items()}

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        self.models_: dict[str, Any] = {}
        self.predictors_: dict[str, list[str]] = {}
        self.numbers_: list[str] = []
        for name in as_names(self.columns):
            values = _plain(unnamed(table, name))
            using = table.columns if self.using is None else as_names(self.using)
            others = [other for other in using if other != name]
            if not others or not values.count() or values.dtype.is_temporal():
                raise WoodlotError(
                    f"Predicting {name!r} needs known numbers or levels in it, and other columns "
                    "to predict them from. Use Impute instead."
                )
            if is_number := values.dtype.is_numeric():
                self.numbers_.append(name)
            known = take_rows(select_columns(table, others), np.flatnonzero(values.is_not_null()))
            truth = values.cast(pl.Float64) if is_number else as_levels(values)
            self.models_[name] = self._new_model(is_number).fit(known, truth.drop_nulls())
            self.predictors_[name] = others

    def derive(self, table: pl.DataFrame) -> list[pl.Series]:
        return [self._fill(table, name).alias(name) for name in self.models_]

    def _fill(self, table: pl.DataFrame, name: str) -> pl.Series:
        values = (
            require_numbers(table, name)
            if name in self.numbers_
            else as_levels(unnamed(table, name))
        )
        if not values.has_nulls():
            return values
        gaps = np.flatnonzero(values.is_null())
        clues = take_rows(select_columns(table, self.predictors_[name]), gaps)
        predicted = self.models_[name].predict(clues)
        return values.clone().scatter(gaps, pl.Series(predicted.tolist(), dtype=values.dtype))


class ImputeByModel(_PredictedImputer):
    """Fill each of `columns` with a model's prediction from `using`, by default all other columns.

    `model` is any estimator that can take those columns with their own gaps, such as a woodlot
    tree or a pipeline. The default is a forest: a regressor for numbers, a classifier for text.
    The fitted ones are in `models_`.
    """

    def __init__(
        self, columns: str | Sequence[str], model: Any = None, using: Sequence[str] | None = None
    ) -> None:
        self.columns = columns
        self.model = model
        self.using = using

    def _new_model(self, is_number: bool) -> Any:
        if self.model is not None:
            return clone(self.model)
        forest = models.ForestRegressor if is_number else models.ForestClassifier
        return forest(min_samples_leaf=5, random_state=0)


class ImputeByNeighbours(_PredictedImputer):
    """Fill each of `columns` with the mean, or for text the mode, of the nearest training rows.

    Distance is measured over `using`, by default all other columns: numbers in units of their
    range, categories by whether they match.
    """

    def __init__(
        self,
        columns: str | Sequence[str],
        n_neighbours: int = 5,
        using: Sequence[str] | None = None,
    ) -> None:
        self.columns = columns
        self.n_neighbours = n_neighbours
        self.using = using

    def _new_model(self, is_number: bool) -> "NearestRows":
        if self.n_neighbours < 1:
            raise WoodlotError(f"n_neighbours is {self.n_neighbours}. Ask for at least one.")
        return NearestRows(self.n_neighbours)


class NearestRows(BaseEstimator):
    """The model behind `ImputeByNeighbours`. Unlike scikit-learn's, it fits in a model file."""

    def __init__(self, n_neighbours: int) -> None:
        self.n_neighbours = n_neighbours

    def fit(self, X: pl.DataFrame, y: pl.Series) -> Self:
        """Keep the rows."""
        self.encoder_ = DenseEncoder().fit(X)
        self.points_, self.values_ = self.encoder_.transform(X), y
        return self

    def predict(self, X: pl.DataFrame) -> Any:
        """Return the mean or the mode of each row's neighbours."""
        ranks = np.arange(min(self.n_neighbours, len(self.values_))) + 1
        _, nearest = self._index.query(self.encoder_.transform(X), ranks)
        if self.values_.dtype.is_numeric():
            return self.values_.to_numpy()[nearest].mean(axis=1)
        votes = self.values_.gather(nearest.ravel()).reshape(nearest.shape).arr.to_list()
        return votes.list.eval(_typical(pl.element(), "mode")).list.first().to_numpy()

    @cached_property
    def _index(self) -> Any:
        # A tree settles ties row by row; batched matrix products would round them by batch size.
        from scipy.spatial import KDTree

        return KDTree(self.points_)


def _typical(values: Any, strategy: str) -> Any:
    """Summarise a series, or make the expression that does."""
    if strategy == "mode":
        return values.drop_nulls().mode().min()
    return values.mean() if strategy == "mean" else values.median()


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    return without_nan(column)


def _like(table: pl.DataFrame, name: str, fill: object) -> pl.Series:
    """Return a column in the type of its `fill`, whether or not these rows have a gap."""
    column = _plain(unnamed(table, name))
    if not column.count():
        return column.cast(pl.Series([fill]).dtype)
    if isinstance(fill, float) and column.dtype != pl.Float64:
        return require_numbers(table, name)
    return as_levels(column) if isinstance(fill, str) else column
