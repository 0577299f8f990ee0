"""Steps that fill missing values from what the training rows show. None of them sees the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from woodlot import models
from woodlot.errors import WoodlotError, notify
from woodlot.features.base import Operations, Step, as_names, read, require_choice
from woodlot.models.dense import DenseEncoder
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import Lookup
from woodlot.runtime.neighbours import Neighbours
from woodlot.runtime.operations import Compute, Fill
from woodlot.runtime.program import Program, program_of
from woodlot.runtime.slots import Reading, Slot, scratch
from woodlot.tables.subsets import select_columns, take_rows

_STRATEGIES = ("mean", "median", "mode")
_READINGS: dict[type, Reading] = {float: "number", str: "level"}


class Impute(Step):
    """Fill missing values with the training rows' "mean", "median" or "mode". Text gets its mode.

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

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        require_choice("strategy", self.strategy, _STRATEGIES)
        by = tuple(Slot(name, "level") for name in as_names(self.by))
        keys = {str(position): read(table, key.name, "level") for position, key in enumerate(by)}
        lookups = []
        filled: dict[str, Formula] = {}
        for name in table.columns if self.columns is None else as_names(self.columns):
            values = read(table, name, "value")
            if not values.count():
                notify(f"Column {name!r} has no value to learn from, so it stays empty.")
                continue
            strategy = self.strategy if values.dtype.is_numeric() else "mode"
            fill = _typical(values, strategy)
            choices = [Slot(name, _READINGS.get(type(fill), "value"))]
            if by:
                rows = pl.DataFrame(keys | {"value": values}).drop_nulls("value")
                groups = rows.group_by(list(keys), maintain_order=True).agg(
                    _typical(pl.col("value"), strategy)
                )
                choices.append(Slot(scratch(f"typical {name}"), "value"))
                typical = {choices[-1].name: groups["value"].extend_constant(None, 1)}
                lookups.append(Lookup(by, groups.drop("value"), pl.DataFrame(typical)))
            filled[name] = call("coalesce", *choices, fill)
        return [*lookups, Compute(filled)]


class _PredictedImputer(Step):
    """Predicts each of `columns` from the others, with one model per column, in one pass."""

    columns: str | Sequence[str]
    using: Sequence[str] | None

    def _fit_model(self, predictors: pl.DataFrame, values: pl.Series, name: str) -> Any:
        raise NotImplementedError

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        fills = {}
        for name in as_names(self.columns):
            values = read(table, name, "value")
            using = table.columns if self.using is None else as_names(self.using)
            others = [other for other in using if other != name]
            if not others or not values.count() or values.dtype.is_temporal():
                raise WoodlotError(
                    f"Predicting {name!r} needs known numbers or levels in it, and other columns "
                    "to predict them from. Use Impute instead."
                )
            value = Slot(name, "number" if values.dtype.is_numeric() else "level")
            predictors = take_rows(
                select_columns(table, others), np.flatnonzero(values.is_not_null())
            )
            model = self._fit_model(predictors, read(table, name, value.read_as).drop_nulls(), name)
            fills[name] = Fill(scratch(f"filled {name}"), value, tuple(others), model)
        # Only now, so that no model is given a value that another has filled in.
        replacing = Compute({name: Slot(fill.output, "value") for name, fill in fills.items()})
        return [*fills.values(), replacing]


class ImputeByModel(_PredictedImputer):
    """Fill each of `columns` with a model's prediction from `using`, by default all other columns.

    `model` is any estimator that can take those columns with their own missing values, such as a
    woodlot tree or a pipeline. The default is a forest: a regressor for numbers, a classifier for
    text. The fitted ones are in `models_`.
    """

    models_: dict[str, Any]

    def __init__(
        self, columns: str | Sequence[str], model: Any = None, using: Sequence[str] | None = None
    ) -> None:
        self.columns = columns
        self.model = model
        self.using = using

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        self.models_ = {}
        return super().learn(table, y)

    def _fit_model(self, predictors: pl.DataFrame, values: pl.Series, name: str) -> Any:
        forest = models.ForestRegressor if values.dtype.is_numeric() else models.ForestClassifier
        model = forest(min_samples_leaf=5, random_state=0) if self.model is None else self.model
        self.models_[name] = model = clone(model).fit(predictors, values)
        return program_of(model) or model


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

    def _fit_model(self, predictors: pl.DataFrame, values: pl.Series, name: str) -> Program:
        if self.n_neighbours < 1:
            raise WoodlotError(f"n_neighbours is {self.n_neighbours}. Ask for at least one.")
        encoder, classes, known = DenseEncoder().fit(predictors), None, values.to_numpy()
        if not values.dtype.is_numeric():
            classes, known = np.unique(known, return_inverse=True)
        n_classes = 0 if classes is None else len(classes)
        nearest = Neighbours(encoder.transform(predictors), known, self.n_neighbours, n_classes)
        return Program(encoder.columns_.encoding, (encoder.layer, nearest), classes=classes)


def _typical(values: Any, strategy: str) -> Any:
    """Summarise a series, or make the expression that does."""
    if strategy == "mode":
        return values.drop_nulls().mode().min()
    return values.mean() if strategy == "mean" else values.median()
