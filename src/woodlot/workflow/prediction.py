"""Applying a model to a file of any length, for predictions, features or a reason."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from woodlot.auto.estimators import AutoClassifier, AutoModel, AutoRegressor
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.tables import ReadOptions, find_column, iter_tables

if TYPE_CHECKING:
    from woodlot.auto.explanation import Explanation


def predictions(
    model: AutoModel,
    source: Any,
    *,
    proba: bool = False,
    interval: float | None = None,
    options: ReadOptions | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield the id and the predicted target of each row, batch by batch, for `write_table`.

    `proba` adds a column `p_<class>` for each class. `interval`, a coverage such as 0.9, adds
    `<target>_low` and `<target>_high`. Without an id column, `row` counts the rows from 1.
    """
    layout = PredictionLayout(model, proba, interval)
    return (layout.fill(*batch) for batch in iter_tables(source, model.schema_, options))


def feature_tables(
    model: AutoModel, source: Any, *, options: ReadOptions | None = None
) -> Iterator[pl.DataFrame]:
    """Yield the model's own table, batch by batch, after the id and before the target, if given.

    A training row's outcome features leave out its own outcome, so the table is safe to train on.
    """
    export = model.miner_.exporter()
    for cells, table in iter_tables(source, model.schema_, options):
        ids, target = (
            _optional_column(cells, name) for name in (model.id_column_, model.target_.name)
        )
        with no_notices():
            features = export(table, target[0].is_not_null().to_numpy() if target else True)
        columns = {column.name: column for column in (*ids, *features, *target)}
        yield pl.DataFrame(columns)


def explain_row(
    model: AutoModel, source: Any, row: int, *, options: ReadOptions | None = None
) -> "Explanation":
    """Explain the prediction for one row of a path or frame, counted from 1."""
    n_rows, found = 0, None
    for _, table in iter_tables(source, model.schema_, options):
        if 0 < row - n_rows <= table.height:
            found = table[row - n_rows - 1]
        n_rows += table.height
    if found is None:
        raise WoodlotError(f"There is no row {row}: rows count from 1 to {n_rows:,}.")
    with no_notices():
        return model.explain(found)


@dataclass
class PredictionLayout:
    """The columns of a predictions file, filled for one batch of rows after another."""

    model: AutoModel
    proba: bool = False
    interval: float | None = None
    n_rows_done: int = 0

    def __post_init__(self) -> None:
        if self.proba and not isinstance(self.model, AutoClassifier):
            raise WoodlotError("This model predicts amounts, which have no class probabilities.")
        if self.interval is not None and not isinstance(self.model, AutoRegressor):
            raise WoodlotError("This model predicts classes, which have no interval.")

    def fill(self, cells: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
        """Return the predictions for the next rows."""
        model, name = self.model, self.model.target_.name
        with no_notices():  # Reading the file has told of unseen levels.
            outputs = model.outputs(table)
        if isinstance(model, AutoClassifier):
            labels = model.target_.spell(pl.Series(name, model.classes_.tolist()))
            columns = [labels.gather(model.decide(outputs))]
            if self.proba:
                columns += [
                    pl.Series(f"p_{label}", p) for label, p in zip(labels, outputs.T, strict=True)
                ]
        else:
            columns = [pl.Series(name, outputs[:, 0])]
            if self.interval is not None:
                low, high = model.bands_.around(outputs[:, 0], self.interval).T
                columns += [pl.Series(f"{name}_low", low), pl.Series(f"{name}_high", high)]
        ids = self._ids(cells)
        self.n_rows_done += cells.height
        taken = {column.name for column in columns}
        return pl.DataFrame([ids.alias(f"{ids.name}_id") if ids.name in taken else ids, *columns])

    def _ids(self, cells: pl.DataFrame) -> pl.Series:
        wanted = self.model.id_column_
        if found := _optional_column(cells, wanted):
            return found[0]
        if wanted is not None and not self.n_rows_done:
            notify(f"The table has no id column {wanted!r}, so its rows are numbered from 1.")
        return pl.Series("row", np.arange(cells.height) + self.n_rows_done + 1)


def _optional_column(cells: pl.DataFrame, name: str | None) -> list[pl.Series]:
    try:
        return [] if name is None else [cells[find_column(cells.columns, name)].alias(name)]
    except WoodlotError:
        return []
