"""The kinds of a training table's columns, to which later tables are conformed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from woodlot.display import html_summary
from woodlot.tables.formats.sources import Source, open_source
from woodlot.tables.frames import frame_of
from woodlot.tables.names import find_column
from woodlot.tables.options import ReadOptions
from woodlot.tables.schema.column import Column
from woodlot.tables.schema.conforming import Conformer
from woodlot.tables.schema.inference import TypeInference
from woodlot.tables.schema.row import conform_ordinary
from woodlot.tables.schema.targets import TargetRole


@dataclass(frozen=True)
class Schema:
    """The columns of a table, each with a kind that is settled once, at training.

    A *typed frame* has Int64 or Float64 for numbers, String for categories and text, and
    Datetime("us") for dates. A missing value is null, never NaN or infinity.
    """

    columns: tuple[Column, ...]

    @classmethod
    def settle(
        cls,
        table: Any,
        options: ReadOptions | None = None,
        *,
        target: str | None = None,
        task: str | None = None,
    ) -> "tuple[Schema, pl.DataFrame]":
        """Decide the kinds of a file's or frame's columns. Return the schema and typed frame.

        `target` names the column to be predicted. A few labels such as `+1` or `10%` then stay as
        typed, unless `task` is "regression"; `71 kg` is a number, unless `task` is another.
        """
        with open_source(table, options) as source:
            return settle_cells(source, source.read(), target=target, task=task)

    def conform(self, table: Any, options: ReadOptions | None = None) -> pl.DataFrame:
        """Return this schema's columns of a later file or frame, as a typed frame."""
        with open_source(table, options, self.names) as source:
            conformer = Conformer(source, self.columns)
            typed = conformer.conform(source.read())
            conformer.report()
            return typed

    def conform_row(self, row: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
        """Return what `conform` gives for the columns `names` of one row, with numbers as floats.

        The notices and errors are the same too. An ordinary row takes microseconds.
        """
        values = conform_ordinary(row, [self[name] for name in names])
        if unusual := [name for name in names if name not in values]:
            # The other cells stay out, unless one may be a missing column by another spelling.
            cells = {name: row[name] for name in unusual} if row.keys() >= set(unusual) else row
            for name, value in self.select(unusual).conform([cells]).row(0, named=True).items():
                values[name] = float(value) if type(value) is int else value
        return [values[name] for name in names]

    @property
    def names(self) -> list[str]:
        """The columns' names, in order."""
        return [column.name for column in self.columns]

    def select(self, names: Iterable[str]) -> "Schema":
        """Return the schema of these columns, in this order."""
        return Schema(tuple(self[name] for name in names))

    def check_loaded(self) -> None:
        """Refuse anything but columns with distinct names."""
        if not all(isinstance(column, Column) for column in self.columns):
            raise ValueError("a schema holds something other than columns")
        if len(set(self.names)) < len(self.columns):
            raise ValueError("a schema names a column twice")

    def __getitem__(self, name: str) -> Column:
        return self._by_name.get(name) or self._by_name[find_column(self._by_name, name)]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def _repr_html_(self) -> str:
        rows = [(column.name, column.kind) for column in self.columns]
        return html_summary("Schema", header=("column", "kind"), rows=rows)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}


def settle_cells(
    source: Source,
    cells: pl.DataFrame,
    skip: Iterable[str] = (),
    target: str | None = None,
    task: str | None = None,
) -> tuple[Schema, pl.DataFrame]:
    """Settle a schema on the cells that were read from `source`, but for the columns `skip`."""
    role = None if target is None else TargetRole(find_column(cells.columns, target), task)
    if skipped := {find_column(cells.columns, name) for name in skip}:
        cells = frame_of([column for column in cells.get_columns() if column.name not in skipped])
    columns, typed = TypeInference(source, role).infer(cells)
    return Schema(columns), typed
