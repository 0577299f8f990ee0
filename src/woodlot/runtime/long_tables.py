"""Aggregating a related table that is too long for memory, or that lies on a cluster.

One pass keeps the events of the keys that are asked for, and deals them by key into parts. Each
part then holds whole histories, and is aggregated as a table of its own.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from woodlot.errors import no_notices
from woodlot.parallel import active_client, map_parts
from woodlot.parallel.partitions import map_partitions, shuffled
from woodlot.runtime.events import History, Summary, key_levels, table_needs, ticks_of
from woodlot.runtime.operations import run
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slots import Columns
from woodlot.tables import ReadOptions, Schema
from woodlot.tables.keys import KeyIndex
from woodlot.tables.numbering import Codes
from woodlot.tables.partitions import Partitions, conformer_of, is_dask_frame, read_partition

PART_EVENTS = 5_000_000
"""A longer Parquet table is streamed, and aggregated in parts of about this size."""
_SAMPLE_ROWS = 500_000
_SAMPLED_PARTITIONS = 10


def long_partitions(source: Any) -> tuple[list[Any], int] | None:
    """Return the partitions and length of a Dask frame or of a long Parquet table."""
    partitions = Partitions.of(source)
    if partitions is None:
        return None
    n_rows = partitions.count_rows()
    return (partitions.parts, n_rows) if n_rows > PART_EVENTS or is_dask_frame(source) else None


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """A related table's partitions, and the schema that each is read with."""

    parts: list[Any]
    n_rows: int
    schema: Schema
    options: ReadOptions

    @classmethod
    def settle(
        cls, partitions: tuple[list[Any], int], options: ReadOptions
    ) -> tuple[Self, pl.DataFrame, pl.DataFrame]:
        """Infer the types from a sample, and return that too: its cells, and typed."""
        parts, n_rows = partitions
        some = parts[:: -(-len(parts) // _SAMPLED_PARTITIONS)]
        samples = map_partitions(partial(_sample, _SAMPLE_ROWS // len(some)), some)
        cells = pl.concat(samples, how="vertical_relaxed")
        schema, sample = Schema.settle(cells, options)
        return cls(parts, n_rows, schema, options), cells, sample

    def summarise(self, history: History, columns: Columns, tables: Tables) -> Summary:
        """Return what `History.summarise` would."""
        rows = pl.DataFrame({name: columns[name] for name in history.reads()})
        levels, codes = key_levels(history.by, columns, rows.height)
        n_parts = max(-(-self.n_rows // PART_EVENTS), 1)
        schema = self.schema.select(history.table_reads())
        others = Tables({name: tables[name] for name in table_needs(history.joins)})
        # Without a cluster, the joined tables stay as they are, with their sort orders.
        others = tables if active_client() is None else others
        dealer = _Dealer(history, schema, self.options, others, KeyIndex(levels), n_parts)
        places = [np.flatnonzero(codes % n_parts == part) for part in range(n_parts)]
        join = partial(pl.concat, how="vertical_relaxed")
        with no_notices(), shuffled(dealer.deal, join, self.parts, n_parts) as (latest, parts):
            work = partial(_summarise, history, rows, places, others)
            summaries = map_parts(work, parts, np.inf)
        order = np.argsort(np.concatenate(places))
        made = join(pl.DataFrame(summary.columns) for summary in summaries)[order]
        n_matched = sum(one.n_matched for one in summaries)
        n_with_several = sum(one.n_with_several for one in summaries)
        return Summary(made.to_dict(), n_matched, n_with_several, max(latest))


@dataclass(frozen=True)
class _Dealer:
    history: History
    schema: Schema
    options: ReadOptions
    others: Tables
    wanted: KeyIndex
    n_parts: int

    def deal(self, position: int, part: Any) -> tuple[Any, ...]:
        """Return a partition's latest time, and then its events for each part."""
        history = self.history
        events = conformer_of("", self.schema, self.options).conform(read_partition(part))
        columns = run(history.key_joins, events.to_dict(), self.others)
        levels, codes = key_levels(history.keys, columns, events.height)
        keys = np.append(self.wanted.find(levels), -1)[codes]
        homes = np.where(keys < 0, -1, keys % self.n_parts)
        ticks = np.zeros(0) if history.time is None else ticks_of(history.time.column(columns))[0]
        pieces = (events[np.flatnonzero(homes == home)] for home in range(self.n_parts))
        return float(np.fmax.reduce(ticks, initial=-np.inf)), *pieces


def _summarise(
    history: History,
    rows: pl.DataFrame,
    places: list[Codes],
    others: Tables,
    position: int,
    events: pl.DataFrame,
) -> Summary:
    return history.summarise(
        rows[places[position]].to_dict(), others, history.index(events, others)
    )


def _sample(n_rows: int, position: int, part: Any) -> pl.DataFrame:
    cells = read_partition(part)
    return cells.sample(min(n_rows, cells.height), seed=position)
