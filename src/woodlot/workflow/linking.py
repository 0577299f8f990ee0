"""Reading a training file together with its related tables."""

from dataclasses import replace
from typing import Any, cast

import polars as pl

from woodlot.auto.linking import linked_dataset
from woodlot.data.target import TaskChoice
from woodlot.errors import no_notices
from woodlot.related.linked import Related
from woodlot.related.table import Table
from woodlot.tables import ReadOptions, Schema, find_column
from woodlot.tables.collection import NamedTable, named_tables
from woodlot.workflow.long_table import PartitionedRest
from woodlot.workflow.training_file import Roles, TrainingFile, read_or_sample


def read_linked(
    sources: list[Any],
    roles: Roles,
    task: TaskChoice | None,
    options: ReadOptions | None,
    seed: int,
    related: Any,
    links: Any,
    recipe: Any,
) -> TrainingFile:
    """Read the first of `sources`, which are the training and the test table, and link `related`.

    `roles` may drop or keep a related table's column, as `table.column`.
    """
    tables = tuple(f"{name}." for name in named_tables([] if related is None else related))
    drop, keep = ([n for n in names if n.startswith(tables)] for names in (roles.drop, roles.keep))
    roles = replace(
        roles,
        drop=[name for name in roles.drop if name not in drop],
        keep=[name for name in roles.keep if name not in keep],
    )
    file = read_or_sample(sources[0], roles, task, options, seed)
    aside = _set_aside(file, options) if tables else None
    cells = NamedTable(file.cells, options or ReadOptions())
    given = related, links, recipe, options, sources
    dataset = linked_dataset(file.dataset, cells, *given, aside=aside)
    if (linked := cast(Related | None, dataset.related)) is None:
        return file
    dataset = dataset.without([find_column(linked.labels, name) for name in drop])
    if isinstance(rest := dataset.rest, PartitionedRest):
        schema = linked.with_key_columns(rest.decode.schema)
        dataset = replace(dataset, rest=replace(rest, decode=replace(rest.decode, schema=schema)))
    return replace(file, dataset=dataset, keep=[*file.keep, *keep])


def _set_aside(file: TrainingFile, options: ReadOptions | None) -> Table | None:
    """Type the id, the group and the dropped columns, any of which may be a link's key."""
    if not (names := [each.column for each in file.set_aside if each.column in file.cells]):
        return None
    with no_notices():
        cells = pl.DataFrame({name: file.cells[name] for name in names})
        return Table("", *Schema.settle(cells, options))
