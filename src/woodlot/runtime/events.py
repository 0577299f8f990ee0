"""The operation that reads a related table: what a row's key had done before the row's time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple, get_args

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.errors import counted, notify
from woodlot.runtime.formulas import Call, Formula, spelled
from woodlot.runtime.operations import Operation, lineage, names_in, needed_for, needs, run
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slices import Timeline, first_not_before
from woodlot.runtime.slots import MICROSECONDS_PER_DAY, Columns, Slot, finite, is_date
from woodlot.tables.keys import KeyIndex
from woodlot.tables.numbering import Codes, number_rows
from woodlot.tables.parse.cells import as_levels
from woodlot.trees.jit import frozen

Statistic = Literal[
    "count", "distinct_times", "distinct", "sum", "mean", "min", "max", "sd", "trend",
    "last", "since_last", "since_first",
]  # fmt: skip

# A shortfall of fewer matches than this may be chance.
_TELLING_ROWS = 10


@dataclass(frozen=True)
class Aggregate:
    """A statistic of the events with `cutoff - start <= time < cutoff - end`, as the slot `name`.

    `value` reads the events' columns, and events where it is missing are passed over. `start` and
    `end` are constants or read the row's slots. They are in days, or in the units of a clock of
    numbers; no `start` is all history, and an `end` below 0 counts as 0. Without events, counts and
    sums are 0 and the rest is missing. `Timeline` defines the statistics; "since_last" and
    "since_first" are the time from an event to the cutoff.
    """

    name: str
    statistic: Statistic
    value: Formula | None = None
    start: Formula | float | None = None
    end: Formula | float = 0.0

    def check_loaded(self) -> None:
        """Refuse a statistic that does not exist, or not in a window."""
        if self.statistic not in get_args(Statistic):
            raise ValueError(f"it asks for the unknown statistic {self.statistic!r}")
        if self.statistic == "distinct" and self.start is not None:
            raise ValueError("distinct values are counted over all history only")


class Summary(NamedTuple):
    """A `History`'s slots, the rows with any events and with several, and the table's last time."""

    columns: Columns
    n_matched: int
    n_with_several: int
    latest: float


@dataclass(frozen=True)
class History(Operation):
    """Aggregates a table's rows whose `keys` equal a row's `by`, strictly before its `cutoff`.

    `keys` and `time` read the table's columns, and `by` and `cutoff` the row's slots. The two
    clocks are both dates or both numbers. Without them all of a key's rows count, as ties, so that
    "last" is a look-up. Keys compare as levels; a missing key or time matches nothing.

    Attributes:
        joins: Operations that first add slots to the table's own rows.
        match_rate: The share of training rows that had events. Far fewer get a notice.
        longest_gap: Rows that are later than this after the table's last event get a notice.
        is_lookup: Whether a key had one row in training. Many with several get a notice.
    """

    table_name: str
    keys: tuple[Formula, ...]
    by: tuple[Formula, ...]
    aggregates: tuple[Aggregate, ...]
    time: Formula | None = None
    cutoff: Formula | None = None
    joins: tuple[Operation, ...] = ()
    match_rate: float = 0.0
    longest_gap: float | None = None
    is_lookup: bool = False

    def sources(self) -> dict[str, list[str]]:
        """A source is `table.column`, or `table.*` where only its rows are counted."""
        joined, own = lineage(self.joins, with_scratch=True), self.table_reads()

        def labels(value: Formula | None) -> list[str]:
            roots = [root for name in _names(value) for root in joined.get(name, [name])]
            return [f"{self.table_name}.{root}" if root in own else root for root in roots]

        return {one.name: labels(one.value) or [f"{self.table_name}.*"] for one in self.aggregates}

    def reads(self) -> list[str]:
        ends = (end for one in self.aggregates for end in (one.start, one.end))
        return _names(*self.by, self.cutoff, *ends)

    def table_reads(self) -> list[str]:
        """Name the columns of the table that are needed."""
        return needs(self.joins, _names(*self.keys, self.time, *self._values))

    def on_tables(self, columns: Columns, tables: Tables | None) -> Columns:
        tables = tables or Tables()
        table = tables[self.table_name]
        if isinstance(table, pl.DataFrame):
            summary = self.summarise(columns, tables, self.sorted_events(tables))
        else:
            summary = table.summarise(self, columns, tables)
        self._watch(summary, columns)
        return summary.columns

    @property
    def key_joins(self) -> list[Operation]:
        """Those of `joins` that an event's key and time come from."""
        return needed_for(self.joins, _names(*self.keys, self.time))

    def sorted_events(self, tables: Tables) -> "EventIndex":
        """Return the index of a table in memory, which is sorted once for each link."""
        link = self.table_name, self.keys, self.time
        return tables.once(link, lambda: self.index(tables[self.table_name], tables))

    def index(self, events: pl.DataFrame, tables: Tables) -> "EventIndex":
        """Sort the table's rows, or a part of them, by key and time."""
        return EventIndex(events, run(self.key_joins, events.to_dict(), tables), self)

    def summarise(self, columns: Columns, tables: Tables, index: "EventIndex") -> Summary:
        """Compute the aggregates from events that are in memory."""
        events, low, high, cutoffs = index.histories(self, columns)
        table = {name: index.table[name][events] for name in self._value_reads}
        table = run(needed_for(self.joins, _names(*self._values)), table, tables)
        whole = Timeline(index.codes[events], frozen(index.times[events]), pl.Series(), index.unit)

        def position(before: Formula | float, otherwise: Codes) -> Codes:
            span = before.column(columns).to_numpy() if isinstance(before, Call | Slot) else before
            ticks = np.maximum(span, 0) * index.unit
            limits = cutoffs - (ticks if index.unit == 1 else np.rint(ticks))
            found = first_not_before(whole.times, low, high, frozen(limits, np.float64))
            return np.where(np.isnan(limits), otherwise, found)

        ends = {end: position(end, low) for end in {0.0, *(one.end for one in self.aggregates)}}
        starts = {one.start for one in self.aggregates}
        begins = {start: low if start is None else position(start, high) for start in starts}
        made: Columns = {}
        for value in self._values:
            timeline, places = _with_values(whole, None if value is None else value.column(table))
            for one in self.aggregates:
                if one.value == value:
                    last = places[ends[one.end]]
                    first = np.minimum(places[begins[one.start]], last)
                    made[one.name] = _statistic(one.statistic, timeline, first, last, cutoffs)
        made = {one.name: made[one.name].alias(one.name) for one in self.aggregates}
        counts = ends[0.0] - low
        return Summary(made, int((counts > 0).sum()), int((counts > 1).sum()), index.latest)

    def table(self) -> pl.DataFrame:
        rows = [
            (one.name, one.statistic, self.table_name, one.value and spelled(one.value))
            for one in self.aggregates
        ]
        return pl.DataFrame(rows, ["feature", "statistic", "table", "value"], orient="row")

    def check_loaded(self) -> None:
        """Refuse keys or clocks that do not pair up."""
        if len(self.keys) != len(self.by) or (self.time is None) != (self.cutoff is None):
            raise ValueError("a link's keys or times do not pair up")
        if not self.reads():
            raise ValueError("a link has neither keys nor times")

    def _watch(self, summary: Summary, columns: Columns) -> None:
        n_rows = len(columns[self.reads()[0]])
        expected = self.match_rate * n_rows
        if summary.n_matched < min(expected / 2, expected - _TELLING_ROWS):
            notify(
                f"Only {summary.n_matched / n_rows:.0%} of the rows find anything in the table "
                f"{self.table_name!r}, against {self.match_rate:.0%} in training. Check that it "
                f"is complete, and how {', '.join(map(repr, _names(*self.by)))} is spelled."
            )
        if self.is_lookup and summary.n_with_several > summary.n_matched / 2:
            notify(
                f"The table {self.table_name!r} had one row for each key in training, but now has "
                "several. Their numbers are averaged. Give the one row that holds."
            )
        if self.longest_gap is not None and self.cutoff is not None:
            ticks, unit = ticks_of(self.cutoff.column(columns))
            if n_late := np.count_nonzero(ticks - summary.latest > self.longest_gap * unit):
                notify(
                    f"The events in the table {self.table_name!r} stop long before the time of "
                    f"{counted(int(n_late), 'row')}, which will look inactive. Give newer events."
                )

    @property
    def _values(self) -> list[Formula | None]:
        return list(dict.fromkeys(one.value for one in self.aggregates))

    @property
    def _value_reads(self) -> list[str]:
        names = _names(*self._values)
        return needs(needed_for(self.joins, names), names)


class EventIndex:
    """The order of a table's rows by key and time, and where each key's start in it."""

    def __init__(self, table: pl.DataFrame, columns: Columns, history: History) -> None:
        self.table = table
        self.times, self.unit = np.zeros(table.height), 1.0
        if history.time is not None:
            self.times, self.unit = ticks_of(history.time.column(columns))
        levels, codes = key_levels(history.keys, columns, table.height)
        self._index = KeyIndex(levels)
        self.codes = np.where(np.isnan(self.times), -1, codes)
        pairs = pl.DataFrame({"key": self.codes, "time": self.times})
        order = pairs.select(pl.arg_sort_by("key", "time", maintain_order=True)).to_series()
        self._order = order.to_numpy()
        # The events that match nothing come first, and unknown keys find an empty slice last.
        self._ends = np.bincount(self.codes + 1, minlength=levels.height + 1).cumsum()
        self.latest = float(np.fmax.reduce(self.times, initial=-np.inf))

    def histories(self, history: History, columns: Columns) -> tuple[Codes, Codes, Codes, Floats]:
        """Return the events of the rows' keys in order, and each row's slice and cutoff."""
        n_rows = len(columns[history.reads()[0]])
        levels, codes = key_levels(history.by, columns, n_rows)
        found = self._index.find(levels)
        sizes = np.where(found < 0, 0, self._ends[found + 1] - self._ends[found])
        ends = sizes.cumsum()
        events = np.repeat(self._ends[found + 1] - ends, sizes) + np.arange(sizes.sum())
        high, sizes = np.append(ends, 0)[codes], np.append(sizes, 0)[codes]
        cutoffs = np.full(n_rows, np.inf)
        if history.cutoff is not None:
            cutoffs = ticks_of(history.cutoff.column(columns))[0]
        return self._order[events], frozen(high - sizes), frozen(high), cutoffs


def key_levels(
    keys: Sequence[Formula], columns: Columns, n_rows: int
) -> tuple[pl.DataFrame, Codes]:
    """Return the distinct keys as text, and each row's position among them, or else -1."""
    if not keys:
        return pl.DataFrame({"0": [""]}), np.zeros(n_rows, np.intp)
    given = pl.DataFrame({str(at): key.column(columns) for at, key in enumerate(keys)})
    distinct, codes = number_rows(given)
    levels = pl.DataFrame({one.name: as_levels(one.alias("")) for one in distinct})
    is_key = np.all([one.is_not_null().to_numpy() for one in levels], axis=0)
    return levels.drop_nulls(), np.where(is_key, is_key.cumsum() - 1, -1)[codes]


def ticks_of(times: pl.Series) -> tuple[Floats, float]:
    """Return a clock as floats that hold it exactly, and how many of them make a day or a unit."""
    if is_date(times):
        return times.dt.epoch("us").cast(pl.Float64).to_numpy(), MICROSECONDS_PER_DAY
    return times.cast(pl.Float64).to_numpy(), 1.0


def fused(operations: Iterable[Operation]) -> list[Operation]:
    """Merge neighbouring `History` operations on one link, so that it is searched once."""
    result: list[Operation] = []
    for are_histories, neighbours in groupby(operations, lambda one: isinstance(one, History)):
        if not are_histories:
            result += neighbours
            continue
        by_link: dict[History, list[History]] = {}
        for one in neighbours:
            assert isinstance(one, History)
            by_link.setdefault(replace(one, aggregates=(), joins=()), []).append(one)
        for link, alike in by_link.items():
            aggregates = dict.fromkeys(each for one in alike for each in one.aggregates)
            joins = dict.fromkeys(each for one in alike for each in one.joins)
            result.append(replace(link, aggregates=tuple(aggregates), joins=tuple(fused(joins))))
    return result


def table_needs(operations: Iterable[Operation]) -> dict[str, list[str]]:
    """Name the related tables that the operations read, each with the columns that they need."""
    needed: dict[str, list[str]] = {}
    for one in operations:
        if isinstance(one, History):
            for table, names in [
                (one.table_name, one.table_reads()),
                *table_needs(one.joins).items(),
            ]:
                needed[table] = list(dict.fromkeys([*needed.get(table, []), *names]))
    return needed


def _names(*formulas: Formula | float | None) -> list[str]:
    return names_in(*(one for one in formulas if isinstance(one, Call | Slot)))


def _with_values(whole: Timeline, values: pl.Series | None) -> tuple[Timeline, Codes]:
    """Keep the events that have a value. Also return the new place of each old position."""
    if values is None or not values.has_nulls():
        kept = whole if values is None else replace(whole, values=values)
        return kept, np.arange(len(whole.keys) + 1)
    is_known = values.is_not_null().to_numpy()
    known = np.flatnonzero(is_known)
    kept = Timeline(whole.keys[known], whole.times[known], values.drop_nulls(), whole.unit)
    return kept, np.append(0, is_known.cumsum())


def _statistic(
    name: str, timeline: Timeline, low: Codes, high: Codes, cutoffs: Floats
) -> pl.Series:
    with np.errstate(all="ignore"):
        if name.startswith("since_"):
            times = timeline.time_at(low if name == "since_first" else high - 1, high > low)
            return finite((cutoffs - times) / timeline.unit)
        values = getattr(timeline, name)(low, high)
    return values if isinstance(values, pl.Series) else finite(values)
