"""A look at a file before any training: its columns and what the audit makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from woodlot.audit.checks import Audit, audit
from woodlot.audit.profile import ColumnProfile, profile
from woodlot.audit.related import with_related_findings
from woodlot.data.target import Target, TaskChoice
from woodlot.errors import counted
from woodlot.features.base import as_names
from woodlot.related.links import Link
from woodlot.related.reading import read_related
from woodlot.related.table import Table
from woodlot.results import Result
from woodlot.tables import ReadOptions, find_column, read_source
from woodlot.workflow.training_file import Roles, read_training_file


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    """Each column's profile, and the audit's findings."""

    n_rows: int
    target: Target | None
    columns: list[ColumnProfile]
    audit: Audit
    links: Sequence[str] = ()
    """A sentence for each link to a related table."""

    @property
    def table(self) -> pl.DataFrame:
        columns = {
            "column": [each.name for each in self.columns],
            "kind": [each.kind for each in self.columns],
            "missing": [each.n_missing for each in self.columns],
            "blank": [each.n_blank for each in self.columns],
            "distinct": [each.n_distinct for each in self.columns],
            "association": [
                each.association and round(each.association, 2) for each in self.columns
            ],
            "values": [each.summary for each in self.columns],
        }
        table = pl.DataFrame(columns, strict=False)
        return table if self.target else table.drop("association")

    def describe(self) -> list[str]:
        about = (
            f" The target {self.target.name} makes the task {self.target.task}."
            if self.target
            else ""
        )
        size = f"{counted(self.n_rows, 'row')}, {counted(len(self.columns), 'column')}."
        return [size + about, *self.links, *self.audit.sentences()]


def inspect(
    source: Any,
    target: str | None = None,
    *,
    task: TaskChoice | None = None,
    keep: Sequence[str] = (),
    time_column: str | None = None,
    related: Any = None,
    links: Sequence[Link] | None = None,
    options: ReadOptions | None = None,
) -> Inspection:
    """Profile and audit a path or frame. With a `target`, only the rows that have one count."""
    keep, aim = as_names(keep), None
    if target is None:
        cells, schema, table = read_source(source, options)
        keep, columns = [find_column(table.columns, name) for name in keep], profile(cells, table)
    else:
        train = read_training_file(source, Roles(target, keep=keep), task, options)
        schema, table, aim = train.dataset.schema, train.dataset.table, train.dataset.target
        keep = train.keep
        columns = profile(train.cells, table.with_columns(train.dataset.labels), aim)
    found = audit(table, aim, keep)
    if related is None:
        return Inspection(table.height, aim, columns, found)
    time = time_column and find_column(table.columns, time_column)
    linked = read_related(Table("", schema, table), time, related, links or (), options, [source])
    found = with_related_findings(found, table, linked, aim, keep)
    sentences = [linked.sentence(route) for route in linked.routes.values()]
    return Inspection(table.height, aim, columns, found, sentences)
