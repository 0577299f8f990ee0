"""Showing a file of any length as a model sees it: its features, or one row's explanation."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from woodlot.auto.base import AutoModel
from woodlot.errors import WoodlotError, no_notices
from woodlot.runtime.explanation import Explanation, explain
from woodlot.tables import ReadOptions, nameless
from woodlot.tables.names import optional_column
from woodlot.workflow.batches import batches_for


def feature_tables(
    model: AutoModel, source: Any, *, options: ReadOptions | None = None
) -> Iterator[pl.DataFrame]:
    """Yield the model's own table, batch by batch, after the id and before the target, if given.

    A training row's target encodings leave out its own target, so the table is safe to train on.
    """
    export = model.miner_.exporter(model.program_.tables)
    for cells, table in batches_for([model.program_], source, model.schema_, options):
        ids, target = (
            optional_column(cells, name) for name in (model.program_.id_column, model.target_.name)
        )
        with no_notices():
            features = export(table, True if target is None else nameless(target).is_not_null())
        columns = {column.name: column for column in (ids, *features, target) if column is not None}
        yield pl.DataFrame(columns)


def explain_row(
    model: AutoModel, source: Any, row: int, *, options: ReadOptions | None = None
) -> Explanation:
    """Explain the prediction for one row of a path or frame, counted from 1."""
    n_rows, found, program = 0, None, model.program_
    for _, table in batches_for([program], source, model.schema_, options):
        if 0 < row - n_rows <= table.height:
            found, program = table[row - n_rows - 1], program.among(table)
        n_rows += table.height
    if found is None:
        raise WoodlotError(f"There is no row {row}: rows count from 1 to {n_rows:,}.")
    return explain(program, found, n_jobs=model.n_jobs)
