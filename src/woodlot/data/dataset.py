"""The typed training data, which goes unchanged from the user's call to the learners."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.data.folds import Fold, check_times, make_folds, make_holdout, most_folds
from woodlot.data.forecast_plan import ForecastPlan
from woodlot.data.target import Target, TaskChoice, infer_task
from woodlot.errors import WoodlotError, counted, notify
from woodlot.tables import (
    Column,
    ReadOptions,
    Schema,
    frame_of,
    index_advice,
    nameless,
    read_source,
    to_series,
)

Part = TypeVar("Part")
Loaders = AbstractContextManager[list[Callable[[], Part]]]


class Rest(Protocol):
    """The rows of a long table that are not in its sample."""

    @property
    def n_rows(self) -> int: ...

    def parts(
        self, encode: Callable[["Dataset"], Any], n_parts: int, n_wanted: int
    ) -> Loaders[Any]:
        """Deal the rows at random into `n_parts`, and yield loaders of the first `n_wanted`."""


class RelatedTables(Protocol):
    """The tables that are linked to a dataset's rows."""

    @property
    def tables(self) -> Any:
        """Their rows, as a program takes them."""

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return the same for some of the rows."""

    def hiding(self, names: Collection[str]) -> Self:
        """Return the same, with no features from the columns `names`."""

    def with_keys(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add the rows' keys and times to their features."""


@dataclass(frozen=True)
class Dataset:
    """Rows that all have a target and, if weighted, a weight above zero.

    The columns' kinds and the target's classes are those of the whole table, in any fold or sample.
    """

    table: pl.DataFrame
    schema: Schema
    """Of `table`, which holds the features alone."""
    target: Target
    target_column: Column
    weights: Floats | None = None
    groups: pl.Series | None = None
    times: pl.Series | None = None
    id_column: str | None = None
    rest: Rest | None = None
    """Further rows to learn from, where `table` is the sample of a long table."""
    related: RelatedTables | None = None
    forecast: ForecastPlan | None = None
    kept: pl.Series | None = None
    """Which rows of its source `read` kept."""

    @classmethod
    def read(
        cls, X: Any, y: Any, task: TaskChoice, options: ReadOptions | None = None, *per_row: Any
    ) -> Self:
        """Infer the types of a path or frame and of `y`, a column's values or its name in `X`.

        `per_row` are the weights, groups and times, each likewise values or a name.
        """
        if isinstance(y, str):
            schema, table, column, y = read_with_target(X, y, task, options)
        else:
            schema, table = Schema.settle(X, options)
            y = to_series(y)
            name = y.name or "target"
            _, _, column, y = read_with_target(y.alias(name).to_frame(), name, task, options)
        with index_advice(X):
            given = [table[schema[one].name] if isinstance(one, str) else one for one in per_row]
        # New rows have no weight, and one that was set by class would give the class away.
        if per_row and isinstance(per_row[0], str):
            table = frame_of([each for each in table if each.name != given[0].name])
        dataset, kept = cls.of(table, schema, y, column, task, *given)
        return replace(dataset, kept=kept)

    @classmethod
    def of(
        cls,
        table: pl.DataFrame,
        schema: Schema,
        y: pl.Series,
        target_column: Column,
        task: TaskChoice | None,
        weights: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> tuple[Self, pl.Series]:
        """Check typed rows and leave out those that teach nothing; also return which were kept."""
        given = {"targets": y, "weights": weights, "groups": groups, "times": times}
        columns = {name: to_series(each) for name, each in given.items() if each is not None}
        for name, column in columns.items():
            if len(column) != table.height:
                raise WoodlotError(
                    f"There are {len(column):,} {name} for {counted(table.height, 'row')}."
                )
        y = nameless(y)
        kept = (y.is_finite() if y.dtype.is_float() else y.is_not_null()).fill_null(False)
        if kept.any() and not kept.all():
            notify(f"Left out {counted(int((~kept).sum()), 'row')} without a target.")
        if weights is not None and (n_labelled := int(kept.sum())):
            kept = has_weight(columns["weights"], kept)
            if not kept.any():
                raise WoodlotError("Every weight is 0, so there is nothing to learn from.")
            if n_zero := n_labelled - int(kept.sum()):
                notify(f"Left out {counted(n_zero, 'row')} with a weight of 0.")
        schema = schema.select(table.columns)
        if not kept.all():
            table = table.filter(kept)
            schema = Schema(tuple(_with_levels_in(table[each.name], each) for each in schema))
            columns = {name: column.filter(kept) for name, column in columns.items()}
        target = Target.of(columns["targets"], task)
        if times is not None:
            check_times(columns["times"])
        scaled = None if weights is None else columns["weights"].cast(pl.Float64).to_numpy()
        per_row = scaled, columns.get("groups"), columns.get("times")
        return cls(table, schema, target, target_column, *per_row), kept

    def __len__(self) -> int:
        return len(self.target.values)

    @property
    def n_rows(self) -> int:
        """The rows to learn from, with those outside the sample."""
        return len(self) + (self.rest.n_rows if self.rest else 0)

    @property
    def inputs(self) -> pl.DataFrame:
        """The table that a model of these rows predicts from: the features, and any keys."""
        return self.table if self.related is None else self.related.with_keys(self.table)

    @property
    def tables(self) -> Any:
        """The rows of the related tables, or None."""
        return self.related and self.related.tables

    @property
    def labels(self) -> pl.Series:
        """The target as the user gave it."""
        values, classes = self.target.values, self.target.classes
        if classes is None:
            return pl.Series(self.target.name, values)
        return pl.Series(classes.tolist())[values].alias(self.target.name)

    @property
    def unit_weights(self) -> Floats:
        """A weight for every row, averaging 1."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return some rows."""
        return replace(
            self,
            table=self.table[rows],
            target=self.target.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            related=self.related and self.related.take(rows),
        )

    def without(self, names: Collection[str]) -> Self:
        """Return the same rows without some features."""
        table = frame_of([column for column in self.table if column.name not in names])
        related = self.related and self.related.hiding(names)
        return replace(self, table=table, schema=self.schema.select(table.columns), related=related)

    def constant(self) -> Floats:
        """Return the best prediction that ignores the table: class shares, or the mean."""
        if self.target.classes is None:
            return np.array([np.average(self.target.values, weights=self.weights)])
        totals = np.bincount(self.target.values, self.weights, self.target.n_classes).astype(float)
        # A class that these rows lack is unlikely, not impossible.
        totals[totals == 0] = 0.5 * totals.sum() / len(self)
        return totals / totals.sum()

    def most_folds(self) -> int:
        """Return the largest number of folds that the rows can fill."""
        return most_folds(len(self), self.groups, self.times)

    def folds(self, n_folds: int, seed: int, *, only_one: bool = False) -> list[Fold]:
        """Split by class, group and time. `only_one` gives a single holdout of that size."""
        split: Any = make_holdout if only_one else make_folds
        made = split(
            self.target.values,
            n_folds,
            stratify=self.target.classes is not None,
            groups=self.groups,
            times=self.times,
            seed=seed,
        )
        return [made] if only_one else made


def read_with_target(
    source: Any, name: str, task: TaskChoice | None, options: ReadOptions | None = None
) -> tuple[Schema, pl.DataFrame, Column, pl.Series]:
    """Return the schema and typed table of the features, and the target's column and values."""
    cells, schema, table = read_source(source, options, target=name, task=task)
    column = schema[name]
    features = frame_of([each for each in table if each.name != column.name])
    y = labels_of(source, cells[column.name], table[column.name], task)
    return schema.select(features.columns), features, column, y


def labels_of(
    source: Any, given: pl.Series, typed: pl.Series, task: TaskChoice | None
) -> pl.Series:
    """Return the target. A frame's classes equal the caller's, but spellings of one still merge."""
    if isinstance(source, str | PathLike) or (task or infer_task(typed)) == "regression":
        return typed
    if given.dtype != pl.String or typed.dtype != pl.String:
        labelled = pl.when(pl.lit(typed).is_not_null()).then(pl.lit(given))
        return pl.select(labelled).to_series().alias(typed.name)
    commonest = pl.col("given").mode().min().over("level")
    pairs = pl.DataFrame({"given": given, "level": typed})
    merged = pairs.select(pl.when(pl.col("level").is_not_null()).then(commonest))
    return merged.to_series().alias(typed.name)


def has_weight(weights: pl.Series, needed: pl.Series, numbered: bool = True) -> pl.Series:
    """Check the weights of the `needed` rows, and mark those of them that are above zero."""
    numbers = nameless(weights).cast(pl.Float64, strict=False)
    is_bad = needed & ~(numbers.is_finite() & (numbers >= 0)).fill_null(False)
    if is_bad.any():
        row = is_bad.arg_true()[0]
        name = f"The weight {weights.name!r}" if weights.name else "The weight"
        found = "missing" if weights[row] is None else repr(weights[row])
        place = f"row {row + 1}" if numbered else "a row outside the sample"
        raise WoodlotError(f"{name} is {found} in {place}. Weights are numbers from 0 up.")
    return needed & (numbers > 0).fill_null(False)


def _with_levels_in(values: pl.Series, column: Column) -> Column:
    """A level that only left-out rows had is as new to the model as any other."""
    present = set(nameless(values).unique()) if column.levels else set()
    return replace(column, levels=tuple(level for level in column.levels if level in present))
