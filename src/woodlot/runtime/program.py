"""A fitted model as one piece of data: from raw rows to predictions."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats, require_shapes
from woodlot.errors import WoodlotError
from woodlot.parallel import map_threads, thread_count
from woodlot.runtime.conformal import ConformalIntervals
from woodlot.runtime.encoding import Encoding
from woodlot.runtime.events import table_needs
from woodlot.runtime.forecasts import ForecastIntervals
from woodlot.runtime.layers import Layer, apply_layers, width_after
from woodlot.runtime.operations import Operation, needs, run
from woodlot.runtime.past import KNOWN, Past
from woodlot.runtime.related import conform_tables
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slots import Columns, NeedsBatch, Row, typed
from woodlot.tables import Column, ReadOptions, Schema, require_column, to_frame

# Threads take blocks of rows through all layers, which also bounds the layers' memory.
_BLOCK_ROWS = (512, 32_768)
MAIN_TABLE = "(main table)"


@dataclass(frozen=True)
class Adjustment:
    """Multiplies a row's outputs by the slot `factor`, and adds a slot of `shifts` to each."""

    factor: str
    shifts: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        """The slots that it reads."""
        return [self.factor, *self.shifts]

    def apply(self, outputs: Floats, values: Floats) -> Floats:
        """Adjust `outputs` by the `values` of `names`, (rows, names)."""
        return values[:, :1] * outputs + values[:, 1:]


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """All that a fitted model predicts with, and nothing that trains.

    Rows are conformed to `schema`, `operations` make features of their columns, `encoding` makes a
    matrix of the features, and `layers` turn that into class probabilities or one column of values.

    Attributes:
        schema: None for a model that takes a frame's columns as they are.
        target: The training target's name and spelling, if known.
        id_column: The column that names a row in a file of predictions.
        classes: None for regression.
        positive: The position of the class that a two-class model is about.
        decision_weights: The class with the largest product of weight and probability is predicted.
        shares: For each feature that has them, its source columns and each one's part in it.
        read_options: The `ReadOptions` that hold where a call gives none.
        related: The related tables that the operations read, each with the columns in use.
        tables: Those tables' rows, once `with_related` has given them.
    """

    encoding: Encoding
    layers: tuple[Layer, ...]
    schema: Schema | None = None
    operations: tuple[Operation, ...] = ()
    adjustment: Adjustment | None = None
    target: Column | None = None
    id_column: str | None = None
    classes: NDArray[Any] | None = None
    positive: int | None = None
    decision_weights: Floats | None = None
    intervals: ConformalIntervals | ForecastIntervals | None = None
    shares: dict[str, dict[str, float]] = field(default_factory=dict)
    read_options: dict[str, str] = field(default_factory=dict)
    related: dict[str, Schema] = field(default_factory=dict)
    tables: Tables | None = None

    def with_related(self, related: Any, options: ReadOptions | None = None) -> Self:
        """Return the program with its related tables read, for any number of predictions."""
        if related is None:
            return self
        options = self.reading(options)
        return replace(self, tables=conform_tables(self.related, related, options))

    def with_history(self, history: Any, options: ReadOptions | None = None) -> Self:
        """Return a forecast's program with newer actuals, from a file or frame."""
        if history is None:
            return self
        if self.past is None:
            raise WoodlotError("Only a model that was fitted with a horizon takes a history.")
        return self._with_past(self.past.extended(history, self.reading(options)))

    def among(self, table: pl.DataFrame) -> Self:
        """Return the program that gives some rows of a typed table what it gives them in it."""
        return self if self.past is None else self._with_past(replace(self.past, among=table))

    def _with_past(self, past: Past) -> Self:
        operations = (past if one is self.past else one for one in self.operations)
        return replace(self, operations=tuple(operations))

    @property
    def past(self) -> Past | None:
        """The operation that holds a forecast's history; None for any other model."""
        return next((one for one in self.operations if isinstance(one, Past)), None)

    @property
    def reads_other_rows(self) -> bool:
        """Whether a row's features come from the earlier rows that are given with it, too."""
        return self.past is not None and KNOWN in table_needs(self.past.operations)

    def predict(
        self,
        rows: Any,
        options: ReadOptions | None = None,
        related: Any = None,
        history: Any = None,
    ) -> NDArray[Any]:
        """Return a class or a value for each row of a file or frame, or for a dict that is one."""
        program = self.with_related(related, options).with_history(history, options)
        outputs = program.outputs(rows, options)
        return outputs[:, 0] if self.classes is None else self.classes[self.decide(outputs)]

    def predict_proba(
        self, rows: Any, options: ReadOptions | None = None, related: Any = None
    ) -> Floats:
        """Return each row's probability of each of `classes`."""
        if self.classes is None:
            raise WoodlotError("This is a regression model, which has no class probabilities.")
        return self.with_related(related, options).outputs(rows, options)

    def predict_interval(
        self,
        rows: Any,
        coverage: float = 0.9,
        options: ReadOptions | None = None,
        related: Any = None,
        history: Any = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """Return each row's low and high end; about `coverage` of new values lie between."""
        program = self.with_related(related, options).with_history(history, options)
        columns = program.columns(program.conform(rows, options))
        return self.around(program.outputs_of(columns, n_jobs)[:, 0], coverage, columns)

    def around(self, predicted: Floats, coverage: float, columns: Columns) -> Floats:
        """Return the intervals of values that are already predicted from `columns`."""
        if self.intervals is None:
            raise WoodlotError("Only an AutoRegressor's model has prediction intervals.")
        if isinstance(self.intervals, ForecastIntervals):
            return self.intervals.around(predicted, coverage, columns)
        return self.intervals.around(predicted, coverage)

    def outputs(
        self, rows: Any, options: ReadOptions | None = None, n_jobs: int | None = None
    ) -> Floats:
        """Return class probabilities, or values in one column."""
        if self.schema is None or options or self.read_options or not _is_one_row(rows):
            return self.run(self.conform(rows, options), n_jobs)
        row = self._conform_row(self.schema, rows)
        with suppress(NeedsBatch):
            return self._run_row(dict(row))
        return self.run(_frame_of_row(self.schema, row), n_jobs)

    def decide(self, proba: Floats) -> NDArray[np.intp]:
        """Return the position in `classes` that is predicted at these probabilities."""
        weights = self.decision_weights
        return (proba if weights is None else proba * weights).argmax(axis=1)

    def reading(self, options: ReadOptions | None) -> ReadOptions:
        """Return `options`, with the program's own where they say nothing."""
        given = asdict(options or ReadOptions())
        given = {name: one for name, one in given.items() if one is not None}
        return ReadOptions(**cast(Any, self.read_options | given))

    def conform(self, rows: Any, options: ReadOptions | None = None) -> pl.DataFrame:
        """Return the typed table that `run` takes."""
        options = self.reading(options)
        if self.schema is not None:
            return self.schema.conform(rows, options)
        is_path = isinstance(rows, str | PathLike)
        return Schema.settle(rows, options)[1] if is_path else to_frame(rows)

    def run(self, table: pl.DataFrame, n_jobs: int | None = None) -> Floats:
        """Return the outputs for a table that is already conformed."""
        return self.outputs_of(self.columns(table), n_jobs)

    def outputs_of(self, columns: Columns, n_jobs: int | None = None) -> Floats:
        """Return the outputs for what `columns` gave."""
        return self.adjusted(self.apply(self.matrix(columns, n_jobs), n_jobs), columns)

    def columns(self, table: pl.DataFrame) -> Columns:
        """Return the columns of a conformed table, and all that the operations make of them."""
        for name in self.inputs:
            require_column(table, name)
        return run(self.operations, table.to_dict(), self.tables)

    def matrix(self, columns: Mapping[str, pl.Series], n_jobs: int | None = None) -> Floats:
        """Encode the features among `columns`."""
        features = [columns[name] for name in self.encoding.names]
        if self.schema is not None:
            # A user's own step may give any type, and the encoding was learned on typed features.
            features = list(map(typed, features))
        return self.encoding.on_columns(features, n_jobs)

    def apply(self, matrix: Floats, n_jobs: int | None = None) -> Floats:
        """Send a matrix through the layers."""
        step = int(np.clip(-(-len(matrix) // thread_count(n_jobs)), *_BLOCK_ROWS))

        def block(start: int) -> Floats:
            return apply_layers(self.layers, np.ascontiguousarray(matrix[start : start + step]))

        return np.concatenate(map_threads(block, range(0, len(matrix) or 1, step), n_jobs))

    def adjusted(self, outputs: Floats, columns: Columns) -> Floats:
        """Apply the `adjustment`, if there is one, to the layers' outputs."""
        if self.adjustment is None:
            return outputs
        values = np.column_stack([columns[name].to_numpy() for name in self.adjustment.names])
        return self.adjustment.apply(outputs, values)

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        adjusting = () if self.adjustment is None else self.adjustment.names
        return needs(self.operations, [*self.encoding.names, *adjusting])

    def table_of(self, source: str) -> str:
        """Name the table that a source column, such as `orders.amount`, is in."""
        is_own = self.schema is not None and source in self.schema
        tables = (name for name in self.related if not is_own and source.startswith(f"{name}."))
        return max(tables, key=len, default=MAIN_TABLE)

    def check_loaded(self) -> None:
        """Refuse parts that do not fit together. It starts no thread, so a server may then fork."""
        if self.schema is not None and not set(self.inputs) <= set(self.schema.names):
            raise ValueError("its program reads a column that nothing makes")
        for name, columns in table_needs(self.operations).items():
            if name not in self.related or not set(columns) <= set(self.related[name].names):
                raise ValueError("its program reads a related column that it has no schema for")
        width = width_after(self.layers, len(self.encoding.names))
        is_sound = (
            (width == 1 if self.classes is None else self.classes.shape == (width,))
            and self.positive in (None, *range(width))
            and (self.adjustment is None or len(self.adjustment.shifts) == width)
        )
        if not is_sound:
            raise ValueError("its program's outputs do not fit its classes")
        if self.decision_weights is not None:
            require_shapes(decision_weights=(self.decision_weights, (width,)))

    def __repr__(self) -> str:
        predicted = "its target" if self.target is None else self.target.name
        return f"Program(predicts {predicted} from {', '.join(self.inputs)})"

    def _conform_row(self, schema: Schema, given: Mapping[str, Any]) -> Row:
        row = dict(zip(names := schema.names, schema.conform_row(given, names), strict=True))
        for name in self._whole_columns:
            if row[name] is not None and row[name].is_integer() and abs(row[name]) < 2**63:
                row[name] = int(row[name])
        return row

    def _run_row(self, row: Row) -> Floats:
        for operation in self.operations:
            row |= operation.on_row(row)
        outputs = apply_layers(self.layers, self.encoding.on_row(row))
        if self.adjustment is None:
            return outputs
        values = np.array([[row[name] for name in self.adjustment.names]], np.float64)
        return self.adjustment.apply(outputs, values)

    @cached_property
    def _whole_columns(self) -> list[str]:
        return [one.name for one in self.schema or () if one.kind == "number" and one.whole]


def program_of(model: Any) -> Program | None:
    """Return the program of a fitted estimator or pipeline, if it has or is one."""
    if isinstance(model, Program):
        return model
    if not hasattr(model, "named_steps"):
        return getattr(model, "program_", None)
    *steps, last = model.named_steps.values()
    return preceded_by(steps, program_of(last))


def preceded_by(steps: list[Any], program: Program | None) -> Program | None:
    """Return the program that runs fitted steps first, if all of them are operations."""
    steps, schema = _unnested(steps), None
    if program is None or not steps:
        return program
    if hasattr(steps[0], "recipe_") and steps[0].encoder_ is None:
        program = replace(program, related=steps[0].related_)
        schema, steps[0] = steps[0].schema_, steps[0].recipe_
    if program.schema is not None or not all(hasattr(step, "operations_") for step in steps):
        return None
    before = [operation for step in steps for operation in step.operations_]
    return replace(program, schema=schema, operations=(*before, *program.operations))


def _unnested(steps: Any) -> list[Any]:
    return [
        inner
        for step in steps
        if step not in (None, "passthrough")
        for inner in (
            _unnested(step.named_steps.values()) if hasattr(step, "named_steps") else [step]
        )
    ]


def _is_one_row(rows: Any) -> bool:
    return isinstance(rows, Mapping) and all(
        isinstance(value, str) or not hasattr(value, "__len__") for value in rows.values()
    )


def _frame_of_row(schema: Schema, row: Row) -> pl.DataFrame:
    empty: dict[str, Any] = {"number": pl.Float64, "date": pl.Datetime("us")}
    dtypes = {one.name: empty.get(one.kind, pl.String) for one in schema if row[one.name] is None}
    return pl.DataFrame(
        {name: pl.Series([one], dtype=dtypes.get(name)) for name, one in row.items()}
    )
