"""A training file and the roles that its user gave to its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from woodlot.audit.checks import Exclusion, audit
from woodlot.audit.ids import is_distinct
from woodlot.data import sampling
from woodlot.data.dataset import Dataset, labels_of
from woodlot.data.target import TaskChoice
from woodlot.errors import WoodlotError, counted, notices_to, notify
from woodlot.features.base import without
from woodlot.parallel.partitions import map_partitions
from woodlot.tables import (
    Reading,
    ReadOptions,
    Schema,
    find_column,
    index_advice,
    nameless,
    read_source,
)
from woodlot.tables.formats.databases import without_password
from woodlot.tables.partitions import Partitions, is_dask_frame, read_partition
from woodlot.workflow.long_table import Draw, PartitionedRest, PartitionReader, draw_sample

# In units of `PART_ROWS`. A long table's sample has room for a holdout.
_LONG_FROM = 1.5
_SAMPLE_SIZE = 1.1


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
    is_forecast: bool = False
    """Then every row is history, and a sample will not do."""


@dataclass(frozen=True)
class TrainingFile:
    """The rows to learn from. `cells` holds the same rows as they were typed."""

    name: str
    cells: pl.DataFrame
    schema: Schema
    dataset: Dataset
    n_left_out: int
    keep: list[str]
    set_aside: list[Exclusion]
    """The columns that are no features because of their role."""

    @property
    def n_rows(self) -> int:
        """The rows to learn from, of which `dataset` may hold a sample."""
        return self.dataset.n_rows

    @property
    def is_long(self) -> bool:
        """Whether the rows are so many that a holdout is not worth a second fit."""
        return bool(self.dataset.rest) or len(self.dataset) > _LONG_FROM * sampling.PART_ROWS


def source_name(source: Any) -> str:
    """Name a path, standard input or a frame in a sentence."""
    if isinstance(source, str | PathLike):
        return "standard input" if source == "-" else without_password(str(source))
    return "the table"


def read_training_file(
    source: Any, roles: Roles, task: TaskChoice | None, options: ReadOptions | None
) -> TrainingFile:
    """Read `source`, and take its target, weights, groups and times apart from its features."""
    whole = source.compute() if is_dask_frame(source) else source
    cells, schema, table = _read(whole, roles, task, options)
    try:
        with index_advice(whole):
            return _assign(source, cells, schema, table, roles, task)
    except WoodlotError as error:
        raise WoodlotError(f"{source_name(source)}: {error}") from None


def read_or_sample(
    source: Any, roles: Roles, task: TaskChoice | None, options: ReadOptions | None, seed: int
) -> TrainingFile:
    """Like `read_training_file`, but of a long Parquet data set or Dask frame read a sample."""
    partitions, name = None if roles.is_forecast else Partitions.of(source), source_name(source)
    if partitions is None or (n_rows := partitions.count_rows()) <= _LONG_FROM * sampling.PART_ROWS:
        return read_training_file(source, roles, task, options)
    try:
        target, group, time, weight = (
            None if typed is None else find_column(partitions.names, typed)
            for typed in (roles.target, roles.group, roles.time, roles.weight)
        )
        dropped = tuple({find_column(partitions.names, typed) for typed in roles.drop})
    except WoodlotError as error:
        raise WoodlotError(f"{name}: {error}") from None
    if time is not None and (group is not None or not _holds_moments(partitions, time)):
        notify(f"{name} is read whole, since its times are text or come with groups.")
        return read_training_file(source, roles, task, options)
    n_wanted = round(_SAMPLE_SIZE * sampling.PART_ROWS)
    cells, draw, n_labelled = draw_sample(
        partitions, Draw(str(target), group, time, seed, dropped), n_wanted
    )
    if n_unlabelled := n_rows - n_labelled:
        notify(f"Left out {counted(n_unlabelled, 'row')} without a target.")
    file = _read_sample(name, cells, roles, task, options)
    file = replace(file, n_left_out=file.n_left_out + n_unlabelled)
    if n_labelled == cells.height:
        return file
    dataset = file.dataset
    needed = dict.fromkeys([*dataset.table.columns, *filter(None, (target, weight))])
    no_rows = dataset.target.take(np.arange(0))
    decode = PartitionReader(file.schema.select(needed), no_rows, weight, options)
    rest = PartitionedRest(name, partitions, draw, decode, n_labelled - cells.height)
    return replace(file, dataset=replace(dataset, rest=rest))


def _holds_moments(partitions: Partitions, column: str) -> bool:
    [dtype] = map_partitions(
        lambda _, part: read_partition(part)[column].dtype, partitions.parts[:1]
    )
    return dtype.is_numeric() or dtype.is_temporal()


def _read_sample(
    name: str,
    cells: pl.DataFrame,
    roles: Roles,
    task: TaskChoice | None,
    options: ReadOptions | None,
) -> TrainingFile:
    """Say that it is a sample wherever a message counts or numbers rows."""
    place, messages = f"{name}, in a sample of {counted(cells.height, 'row')}", list[str]()
    try:
        with notices_to(messages.append):
            file = _assign(name, *_read(cells, roles, task, options), roles, task)
    except WoodlotError as error:
        raise WoodlotError(f"{place}: {error}") from None
    for message in messages:
        notify(f"{place}: {message}")
    return file


def _read(
    source: Any, roles: Roles, task: TaskChoice | None, options: ReadOptions | None
) -> Reading:
    return read_source(source, options, skip=roles.drop, target=roles.target, task=task)


def _assign(
    source: Any,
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
    if id_column in schema and _only_names_rows(table, str(id_column), target):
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
    y = labels_of(source, cells[target], table[target], task)
    dataset, kept = Dataset.of(features, schema, y, schema[target], task, *extras)
    dataset = replace(dataset, id_column=id_column)
    n_left_out = table.height - len(dataset)
    cells = cells.filter(kept) if n_left_out else cells
    keep = [column for column in keep if column != target]
    return TrainingFile(source_name(source), cells, schema, dataset, n_left_out, keep, set_aside)


def _only_names_rows(table: pl.DataFrame, column: str, target: str) -> bool:
    """Whether an id is of no use: it does not repeat, and the audit would not have it mined."""
    if not is_distinct(nameless(table[column]).drop_nulls(), named=True):
        return False
    found = audit(pl.DataFrame([table[column], table[target]]), None).excluded
    return not any(each.column == column and each.minable for each in found)
