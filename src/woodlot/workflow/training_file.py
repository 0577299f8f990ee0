"""A training file and the roles that its user gave to its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import polars as pl

from woodlot.auto.audit import Exclusion, audit
from woodlot.auto.examples import Examples
from woodlot.errors import WoodlotError
from woodlot.evaluation.task import TaskChoice
from woodlot.features.base import without
from woodlot.tables import ReadOptions, Schema, find_column, read_source


@dataclass(frozen=True)
class Roles:
    """Which column is what. Names may be typed in another case or spacing."""

    target: str
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    id: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None


@dataclass(frozen=True)
class TrainingFile:
    """The rows to learn from. `cells` holds the same rows as they were typed."""

    name: str
    cells: pl.DataFrame
    schema: Schema
    examples: Examples
    n_left_out: int
    keep: list[str]
    id_column: str | None
    set_aside: list[Exclusion]
    """The columns that are no features because of their role."""

    @property
    def n_rows(self) -> int:
        """The rows to learn from, of which `examples` may be a sample."""
        return len(self.examples)


def source_name(source: Any) -> str:
    """Name a path, standard input or a frame in a sentence."""
    if isinstance(source, str | PathLike):
        return "standard input" if source == "-" else str(source)
    return "the table"


def read_training_file(
    source: Any, roles: Roles, task: TaskChoice | None, options: ReadOptions | None
) -> TrainingFile:
    """Read `source`, and take its target, weights, groups and times apart from its features."""
    cells, schema, table = read_source(source, options, skip=roles.drop)
    try:
        return _assign(source_name(source), cells, schema, table, roles, task)
    except WoodlotError as error:
        raise WoodlotError(f"{source_name(source)}: {error}") from None


def _assign(
    name: str,
    cells: pl.DataFrame,
    schema: Schema,
    table: pl.DataFrame,
    roles: Roles,
    task: TaskChoice | None,
) -> TrainingFile:
    def needed(typed: str) -> str:
        column = find_column(cells.columns, typed)
        if column not in schema:
            raise WoodlotError(f"Column {column!r} is needed, so it cannot be dropped.")
        return column

    target = needed(roles.target)
    keep = [needed(typed) for typed in roles.keep]
    weight, group, time = (
        None if typed is None else needed(typed)
        for typed in (roles.weight, roles.group, roles.time)
    )
    id_column = None if roles.id is None else find_column(cells.columns, roles.id)
    if target in (weight, id_column):
        raise WoodlotError(f"The target {target!r} cannot also be the weight or the id.")
    reasons = {
        column: "It was dropped on request." for column in cells.columns if column not in schema
    }
    if id_column in schema and not _is_minable_id(table, str(id_column), target):
        reasons[str(id_column)] = "It is the id."
    if group is not None:
        reasons[group] = "It names the groups, and the score is for groups that are new."
    if weight is not None:
        reasons[weight] = "It holds the rows' weights."
    set_aside = [Exclusion(*item) for item in reasons.items() if item[0] not in (*keep, target)]
    features = without(table, [target, *(each.column for each in set_aside)])
    if not features.width:
        raise WoodlotError(f"There is no column beside the target {target!r} to learn from.")
    extras = (None if column is None else table[column] for column in (weight, group, time))
    examples, kept = Examples.of(features, table[target], task, *extras)
    n_left_out = table.height - len(examples)
    cells = cells.filter(kept) if n_left_out else cells
    keep = [column for column in keep if column != target]
    return TrainingFile(name, cells, schema, examples, n_left_out, keep, id_column, set_aside)


def _is_minable_id(table: pl.DataFrame, column: str, target: str) -> bool:
    """Whether the audit will exclude the column by itself, after its parts have been mined."""
    found = audit(pl.DataFrame([table[column], table[target]]), None).excluded
    return any(each.column == column and each.minable for each in found)
