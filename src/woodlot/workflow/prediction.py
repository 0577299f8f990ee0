"""Predicting a file of any length. It needs only the model's program, and so no scikit-learn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.parallel import active_client
from woodlot.parallel.partitions import map_partitions
from woodlot.runtime.program import Program, program_of
from woodlot.runtime.slots import Columns
from woodlot.tables import Column, ReadOptions, Schema, find_column, frame_of, iter_tables
from woodlot.tables.frames import is_pandas
from woodlot.tables.names import optional_column
from woodlot.tables.partitions import Partitions, conformer_of, is_dask_frame, read_partition
from woodlot.tables.schema.cell_notices import Findings
from woodlot.workflow.batches import batches_for
from woodlot.workflow.reasons import EXACT_ROWS, reason_columns

Positions = NDArray[np.intp]


class _Batch(NamedTuple):
    table: pl.DataFrame | None
    """The typed table. On a cluster it is sent back only where it is needed."""
    ids: pl.Series | None
    columns: list[pl.Series]
    scores: Floats
    """What the rows are ranked by: a value, or the positive or likeliest class's probability."""


_Numbered = tuple[_Batch, Positions, pl.DataFrame]
"""A batch, its rows' positions in the whole table, and its part of the file."""


def predictions(
    model: Any,
    source: Any,
    *,
    proba: bool = False,
    interval: float | None = None,
    top: int | None = None,
    reasons: int = 0,
    carry: str | Sequence[str] = (),
    options: ReadOptions | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield the id and the predicted target of each row, batch by batch, for `write_table`.

    `model` is an Auto estimator or its program. Without an id column, `row` counts the rows from 1.
    `proba` adds a column `p_<class>` for each class. `interval`, a coverage such as 0.9, adds
    `<target>_low` and `<target>_high`. `top` keeps that many rows, ranked by the probability of the
    positive class or by the predicted value. `reasons` adds so many main reasons for each row, and
    `carry` names columns to copy.
    With an active Dask client, the workers predict the partitions of Parquet or of a Dask frame.
    """
    layout = PredictionLayout.of(
        model, proba=proba, interval=interval, top=top, reasons=reasons, carry=carry
    )
    return (frame for _, frame in layout.rows(source, options))


def prediction_table(
    model: Any, source: Any, *, options: ReadOptions | None = None, **settings: Any
) -> Any:
    """Return `predictions` as one frame. A pandas frame gives a pandas one, with its index."""
    layout = PredictionLayout.of(model, **settings)
    positions, frames = zip(*layout.rows(source, options), strict=True)
    table = pl.concat(frames, how="vertical_relaxed")
    if not is_pandas(source, "DataFrame"):
        return table
    columns = {column.name: column.to_numpy() for column in table}
    return type(source)(columns, index=source.index[np.concatenate(positions)])


@dataclass
class PredictionLayout:
    """The columns of a predictions file, filled for one batch of rows after another."""

    program: Program
    schema: Schema
    target: Column
    n_jobs: int | None = None
    proba: bool = False
    interval: float | None = None
    top: int | None = None
    reasons: int = 0
    carry: str | Sequence[str] = ()

    @classmethod
    def of(cls, model: Any, **settings: Any) -> Self:
        """Lay out the predictions of an Auto estimator or its program."""
        program = program_of(model)
        if program is None or program.schema is None or program.target is None:
            raise WoodlotError(
                "This takes a model from 'woodlot fit', or a fitted AutoClassifier or "
                "AutoRegressor. For another, call its predict method in Python."
            )
        n_jobs = getattr(model, "n_jobs", None)
        return cls(program, program.schema, program.target, n_jobs, **settings)

    def __post_init__(self) -> None:
        if self.proba and self.program.classes is None:
            raise WoodlotError("This is a regression model, which has no class probabilities.")
        if self.interval is not None and self.program.classes is not None:
            raise WoodlotError("This model predicts classes, which have no interval.")
        if self.top is not None and self.top < 1:
            raise WoodlotError(f"The top cannot be {self.top} rows. Ask for at least one.")
        if self.reasons < 0:
            raise WoodlotError(f"There cannot be {self.reasons} reasons. Give 0 for none.")

    def rows(
        self, source: Any, options: ReadOptions | None
    ) -> Iterator[tuple[Positions, pl.DataFrame]]:
        """Yield the frames of the file, each after its rows' positions in `source`."""
        numbered = self._numbered(source, options)
        if self.top is None:
            yield from ((positions, frame) for _, positions, frame in numbered)
        else:
            yield self._top_rows(numbered)

    def batches(
        self, source: Any, options: ReadOptions | None
    ) -> Iterator[tuple[pl.DataFrame | None, pl.DataFrame]]:
        """Yield each batch's predictions after its typed table, which only the first must have."""
        return ((batch.table, frame) for batch, _, frame in self._numbered(source, options))

    def _top_rows(self, numbered: Iterator[_Numbered]) -> tuple[Positions, pl.DataFrame]:
        """Only the best rows so far are held, and only those that remain get reasons."""
        positions, scores = np.empty(0, np.intp), np.empty(0)
        frames: list[pl.DataFrame] = []
        tables: list[pl.DataFrame] = []
        for batch, more_positions, frame in numbered:
            # Equal rows differ in their last bits from batch to batch, and must still tie.
            mantissa, exponent = np.frexp(batch.scores)
            scores = np.append(scores, np.ldexp(mantissa.round(11), exponent))
            best = np.argsort(-scores, kind="stable")[: self.top]
            positions, scores = np.append(positions, more_positions)[best], scores[best]
            frames = [pl.concat([*frames, frame], how="vertical_relaxed")[best]]
            if self.reasons and batch.table is not None:
                tables = [pl.concat([*tables, batch.table], how="vertical_relaxed")[best]]
        reasons = []
        if self.reasons:
            with no_notices():  # Predicting has told of these rows.
                reasons = self._reasons(tables[0], self.program.columns(tables[0]), is_later=False)
        ranks = pl.Series("rank", np.arange(len(scores)) + 1)
        return positions, _frame([ranks], [*frames[0], *reasons])

    def _numbered(self, source: Any, options: ReadOptions | None) -> Iterator[_Numbered]:
        n_done = 0
        for batch in self._predict_all(source, self.program.reading(options)):
            if batch.ids is None and self.program.id_column is not None and not n_done:
                notify(
                    f"The table has no id column {self.program.id_column!r}, so its rows are "
                    "numbered from 1."
                )
            positions = np.arange(len(batch.scores)) + n_done
            n_done += len(positions)
            ids = pl.Series("row", positions + 1) if batch.ids is None else batch.ids
            yield batch, positions, _frame([ids], batch.columns)

    def _predict_all(self, source: Any, options: ReadOptions | None) -> Iterator[_Batch]:
        if self.program.reads_other_rows:
            ((cells, table),) = batches_for([self.program], source, self.schema, options)
            self.program = self.program.among(table)
            yield self._predict(cells, table, 0)
            return
        is_distributed = active_client() is not None or is_dask_frame(source)
        partitions = Partitions.of(source) if is_distributed else None
        if partitions is None:
            tables = iter_tables(source, self.schema, options)
            yield from (self._predict(*pair, position) for position, pair in enumerate(tables))
            return
        label = "" if is_dask_frame(source) else str(source)
        whole = conformer_of(label, self.schema, options)
        work = partial(self._predict_part, label, options)
        for batch, findings in map_partitions(work, partitions.parts):
            whole.findings.absorb(findings)
            yield batch
        whole.report()

    def _predict_part(
        self, label: str, options: ReadOptions | None, position: int, part: Any
    ) -> tuple[_Batch, Findings]:
        cells, conformer = read_partition(part), conformer_of(label, self.schema, options)
        try:
            table = conformer.conform(cells)
        except WoodlotError as error:
            raise WoodlotError(
                f"{label or 'The table'}, partition {position + 1}: {error}"
            ) from None
        batch = self._predict(cells, table, position)
        is_needed = not position or (self.top and self.reasons)
        return batch if is_needed else batch._replace(table=None), conformer.findings

    def _predict(self, cells: pl.DataFrame, table: pl.DataFrame, position: int) -> _Batch:
        program = self.program
        ids = optional_column(cells, program.id_column)
        carried = [one for one in self._carried(cells) if ids is None or one.name != ids.name]
        slots = program.columns(table)
        outputs = program.outputs_of(slots, self.n_jobs)
        scores = outputs.max(axis=1) if program.positive is None else outputs[:, program.positive]
        if program.classes is None:
            columns = self._value_columns(scores, slots)
        else:
            columns = self._class_columns(program.classes, outputs, scores)
        if self.reasons and self.top is None:
            columns += self._reasons(table, slots, is_later=position > 0)
        return _Batch(table, ids, _frame(carried, columns, "_given").get_columns(), scores)

    def _carried(self, cells: pl.DataFrame) -> list[pl.Series]:
        labels = [self.carry] if isinstance(self.carry, str) else self.carry
        if (past := self.program.past) is not None:
            labels = [*past.keys, *past.clock.columns, *labels]
        headers = dict.fromkeys(find_column(cells.columns, label) for label in labels)
        return [cells[header] for header in headers]

    def _value_columns(self, values: Floats, slots: Columns) -> list[pl.Series]:
        name = self.target.name
        columns = [pl.Series(name, values)]
        if self.interval is not None:
            low, high = self.program.around(values, self.interval, slots).T
            columns += [pl.Series(f"{name}_low", low), pl.Series(f"{name}_high", high)]
        return columns

    def _class_columns(
        self, classes: NDArray[Any], proba: Floats, scores: Floats
    ) -> list[pl.Series]:
        labels, positive = self.target.spell(pl.Series(classes.tolist())), self.program.positive
        columns = [labels.gather(self.program.decide(proba)).alias(self.target.name)]
        if self.proba:
            pairs = zip(labels, proba.T, strict=True)
            columns += [pl.Series(f"p_{label}", own) for label, own in pairs]
        elif self.top is not None:
            ranked = "predicted" if positive is None else labels[positive]
            columns.append(pl.Series(f"p_{ranked}", scores))
        return columns

    def _reasons(self, table: pl.DataFrame, slots: Columns, is_later: bool) -> list[pl.Series]:
        is_long = is_later or table.height > EXACT_ROWS
        return reason_columns(self.program, table, slots, self.reasons, is_long, self.n_jobs)


def _frame(leading: list[pl.Series], rest: list[pl.Series], suffix: str = "_id") -> pl.DataFrame:
    """Join columns. A leading one whose name is taken gets `suffix`."""
    taken = {column.name for column in rest}
    renamed = [column.alias(column.name + suffix * (column.name in taken)) for column in leading]
    return frame_of([*renamed, *rest])
