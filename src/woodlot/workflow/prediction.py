"""Applying a model to a file of any length, for predictions, features or a reason."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from woodlot.auto.estimators import AutoClassifier, AutoModel, AutoRegressor
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.parallel import active_client
from woodlot.runtime.explanation import Explanation, explain
from woodlot.tables import ReadOptions, find_column, iter_tables, nameless
from woodlot.tables.partitions import Partitions, conformer_of, is_dask_frame, read_partition
from woodlot.tables.schema.cell_notices import Findings
from woodlot.workflow.cluster import map_partitions

# The typed table, the id column if there is one, and the predicted columns.
_Batch = tuple[pl.DataFrame | None, list[pl.Series], list[pl.Series]]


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
    With an active Dask client, the workers predict the partitions of Parquet or of a Dask frame.
    """
    layout = PredictionLayout(model, proba, interval)
    return (predicted for _, predicted in layout.batches(source, options))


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
            labelled = nameless(target[0]).is_not_null().to_numpy() if target else True
            features = export(table, labelled)
        columns = {column.name: column for column in (*ids, *features, *target)}
        yield pl.DataFrame(columns)


def explain_row(
    model: AutoModel, source: Any, row: int, *, options: ReadOptions | None = None
) -> Explanation:
    """Explain the prediction for one row of a path or frame, counted from 1."""
    n_rows, found = 0, None
    for _, table in iter_tables(source, model.schema_, options):
        if 0 < row - n_rows <= table.height:
            found = table[row - n_rows - 1]
        n_rows += table.height
    if found is None:
        raise WoodlotError(f"There is no row {row}: rows count from 1 to {n_rows:,}.")
    return explain(model.program_, found, n_jobs=model.n_jobs)


@dataclass
class PredictionLayout:
    """The columns of a predictions file, filled for one batch of rows after another."""

    model: AutoModel
    proba: bool = False
    interval: float | None = None

    def __post_init__(self) -> None:
        if self.proba and not isinstance(self.model, AutoClassifier):
            raise WoodlotError("This model predicts amounts, which have no class probabilities.")
        if self.interval is not None and not isinstance(self.model, AutoRegressor):
            raise WoodlotError("This model predicts classes, which have no interval.")

    def batches(
        self, source: Any, options: ReadOptions | None
    ) -> Iterator[tuple[pl.DataFrame | None, pl.DataFrame]]:
        """Yield each batch's predictions after its typed table, which only the first must have."""
        n_done = 0
        for table, ids, columns in self._predict_all(source, options):
            if not ids and self.model.id_column_ is not None and not n_done:
                notify(
                    f"The table has no id column {self.model.id_column_!r}, so its rows are "
                    "numbered from 1."
                )
            [first] = ids or [pl.Series("row", np.arange(len(columns[0])) + n_done + 1)]
            n_done += len(first)
            is_taken = first.name in {column.name for column in columns}
            yield table, pl.DataFrame([first.alias(first.name + "_id" * is_taken), *columns])

    def _predict_all(self, source: Any, options: ReadOptions | None) -> Iterator[_Batch]:
        is_spread = active_client() is not None or is_dask_frame(source)
        partitions = Partitions.of(source) if is_spread else None
        if partitions is None:
            for cells, table in iter_tables(source, self.model.schema_, options):
                yield table, _optional_column(cells, self.model.id_column_), self._predict(table)
            return
        label = "" if is_dask_frame(source) else str(source)
        whole = conformer_of(label, self.model.schema_, options)
        work = partial(self._predict_part, label, options)
        for batch, findings in map_partitions(work, partitions.parts):
            whole.findings.absorb(findings)
            yield batch
        whole.report()

    def _predict_part(
        self, label: str, options: ReadOptions | None, position: int, part: Any
    ) -> tuple[_Batch, Findings]:
        cells, conformer = read_partition(part), conformer_of(label, self.model.schema_, options)
        try:
            table = conformer.conform(cells)
        except WoodlotError as error:
            raise WoodlotError(
                f"{label or 'The table'}, partition {position + 1}: {error}"
            ) from None
        ids = _optional_column(cells, self.model.id_column_)
        return (None if position else table, ids, self._predict(table)), conformer.findings

    def _predict(self, table: pl.DataFrame) -> list[pl.Series]:
        model, name = self.model, self.model.target_.name
        outputs = model.program_.run(table, model.n_jobs)
        if isinstance(model, AutoClassifier):
            labels = model.target_.spell(pl.Series(model.classes_.tolist()))
            columns = [labels.gather(model.decide(outputs)).alias(name)]
            if self.proba:
                columns += [
                    pl.Series(f"p_{label}", p) for label, p in zip(labels, outputs.T, strict=True)
                ]
        else:
            columns = [pl.Series(name, outputs[:, 0])]
            if self.interval is not None:
                low, high = model.program_.around(outputs[:, 0], self.interval).T
                columns += [pl.Series(f"{name}_low", low), pl.Series(f"{name}_high", high)]
        return columns


def _optional_column(cells: pl.DataFrame, name: str | None) -> list[pl.Series]:
    try:
        return [] if name is None else [cells[find_column(cells.columns, name)].alias(name)]
    except WoodlotError:
        return []
