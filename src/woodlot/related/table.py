"""One typed table among several, and what its columns could be to a link."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, no_notices
from woodlot.runtime.events import key_levels, ticks_of
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.long_tables import PartitionedTable, long_partitions
from woodlot.runtime.related import naming_table
from woodlot.runtime.related_tables import LongTable
from woodlot.runtime.slots import MICROSECONDS_PER_DAY, Slot
from woodlot.tables import Column, Schema, nameless, read_source
from woodlot.tables.collection import NamedTable
from woodlot.tables.keys import KeyIndex
from woodlot.tables.numbering import Codes
from woodlot.tables.schema.bounds import instants_of
from woodlot.tables.schema.kinds import read_if_dates

# A table in which a few keys repeat, as they do in exports, is still one to look up.
_MAX_REPEATED_SHARE = 0.05
_LAST_PACKED_DAY = 9999_12_31


@dataclass(frozen=True)
class Table:
    """A table's schema and typed rows. Of a `long` one, `rows` is a sample."""

    name: str
    schema: Schema
    rows: pl.DataFrame
    cells: NamedTable | None = None
    """The rows as they were typed, to read a column again once its role is known."""
    long: PartitionedTable | None = None
    kept: pl.Series | None = None
    """Which of `cells` are in `rows`, if not all."""
    _keys: dict[tuple[Formula, ...], tuple[pl.DataFrame, Codes]] = field(default_factory=dict)
    _indexes: dict[tuple[Formula, ...], KeyIndex] = field(default_factory=dict)

    @classmethod
    def read(cls, name: str, given: NamedTable) -> Self:
        """Infer the types of a related table."""
        with naming_table(name):
            if (partitions := long_partitions(given.source)) is None:
                cells, schema, rows = read_source(given.source, given.options)
                return cls(name, schema, rows, given._replace(source=cells))
            long, cells, sample = PartitionedTable.settle(partitions, given.options)
            return cls(name, long.schema, sample, given._replace(source=cells), long)

    @property
    def source(self) -> pl.DataFrame | LongTable:
        """All the rows, as operations take them."""
        return self.long or self.rows

    @cached_property
    def dates(self) -> list[str]:
        """The date columns."""
        return [one.name for one in self.schema if one.kind == "date" and not one.utc_of]

    @cached_property
    def possible_keys(self) -> list[str]:
        """The columns of whole numbers or text."""
        return [one.name for one in self.schema if one.kind in ("category", "text") or one.whole]

    def keys(self, names: Sequence[str], loosely: bool = False) -> tuple[pl.DataFrame, Codes]:
        """Return the distinct keys in some columns, and each row's position among them."""
        if (formulas := key_formulas(names, loosely)) not in self._keys:
            if loosely:
                exact, codes = self.keys(names)
                own = key_formulas(exact.columns, loosely)
                distinct, merged = key_levels(own, exact.to_dict(), exact.height)
                self._keys[formulas] = distinct, np.append(merged, -1)[codes]
            else:
                self._keys[formulas] = key_levels(formulas, self.rows.to_dict(), self.rows.height)
        return self._keys[formulas]

    def index(self, names: Sequence[str], loosely: bool) -> KeyIndex:
        """Return the hash table of the distinct keys."""
        if (formulas := key_formulas(names, loosely)) not in self._indexes:
            self._indexes[formulas] = KeyIndex(self.keys(names, loosely)[0])
        return self._indexes[formulas]

    def n_keys(self, names: Sequence[str], loosely: bool = False) -> int:
        """Count the distinct keys."""
        return self.keys(names, loosely)[0].height

    def n_repeats(self, names: Sequence[str]) -> int:
        """Count the rows whose key an earlier row has."""
        return int(np.count_nonzero(self.keys(names)[1] >= 0)) - self.n_keys(names)

    def is_unique(self, names: Sequence[str]) -> bool:
        """Tell whether hardly any rows share a key. In a sample, a few stand for many."""
        allowed = 0.0 if self.long else _MAX_REPEATED_SHARE * self.n_keys(names)
        return self.n_repeats(names) <= allowed

    def in_roles(self, keys: Collection[str], times: Collection[str], clock: Column | None) -> Self:
        """Read keys as text, whose spellings never merge, and times as `clock` is read."""
        changed = {}
        for column in self.schema:
            if column.name in keys and column.kind == "category":
                changed[column.name] = replace(column, kind="text", levels=())
            elif clock is None or clock.kind != "date" or column.utc_of:
                continue
            elif column.name in times and are_packed_dates(self.rows[column.name]):
                are_seconds = bool((self.rows[column.name].alias("") > _LAST_PACKED_DAY).any())
                changed[column.name] = replace(
                    clock, name=column.name, style=None, complete=False, has_offsets=are_seconds
                )
            elif column.kind == "date" and _differ_in_zone(column, clock):
                changed[column.name] = replace(column, zone=clock.zone, offset=clock.offset)
        with naming_table(self.name):
            table = self._reading(changed.values())
            if clock is not None and clock.kind == "date":
                table = table._reading(table._as_events(self.schema, clock))
        return replace(table, cells=None)

    def at_times(self, time: str, tables: Collection["Table"]) -> Self:
        """Read the main table's `time` so that it compares with the times of `tables`."""
        theirs = [one for table in tables for one in table.schema if one.bound]
        if not theirs:
            return self
        clock = replace(self.schema[time], bound="earliest")
        columns = tuple(clock if one.name == time else one for one in self.schema)
        table = replace(self, schema=Schema(columns))
        if clock.zone == "UTC" or not any(one.utc_of for one in theirs):
            return table
        table = table._reading([clock, instants_of(clock)])
        if not table.rows[time].equals(self.rows[time]):
            raise WoodlotError("The main table changed while it was read. Save it to a file first.")
        return table

    def instants(self, name: str) -> str:
        """Name the column that repeats another in UTC for the sake of a link, or else ""."""
        return next((one.name for one in self.schema if one.bound and one.utc_of == name), "")

    @property
    def names(self) -> list[str]:
        """The columns, but for those of `instants`."""
        return [one.name for one in self.schema if not (one.bound and one.utc_of)]

    def _as_events(self, given: Schema, clock: Column) -> Iterator[Column]:
        """Bound the times of day, and repeat in UTC those that a local clock would misplace."""
        for name in self.dates:
            own, column = given[name], replace(self.schema[name], bound="latest")
            needs_instants = clock.has_several_zones and column.has_offsets
            if has_bare_dates(self.rows[name]) and not needs_instants:
                continue
            yield column
            if own.has_offsets:
                column = replace(column, zone=own.zone, offset=own.offset)
            is_placed = column.has_offsets or column.zone
            if clock.has_offsets and is_placed and not column.zone == clock.zone == "UTC":
                yield instants_of(column)

    def _reading(self, columns: Iterable[Column]) -> Self:
        """Read some columns again from the cells, or add them."""
        changed, rows = {one.name: one for one in columns}, self.rows
        schema = Schema(tuple(({one.name: one for one in self.schema} | changed).values()))
        if changed and (cells := self.cells) is not None:
            with no_notices():
                again = schema.select(changed).conform(cells.source, cells.options)
            again = again if self.kept is None else again.filter(self.kept)
            rows = pl.DataFrame(rows.to_dict() | again.to_dict())
        long = self.long and replace(self.long, schema=schema)
        return replace(self, schema=schema, rows=rows, long=long, _keys={}, _indexes={})


class Key(NamedTuple):
    """Some columns of a table, by which its rows may meet another's."""

    table: Table
    names: Sequence[str]

    @property
    def is_unique(self) -> bool:
        """Whether they tell the table's rows apart."""
        return self.table.is_unique(self.names)

    @property
    def n_values(self) -> int:
        """The number of distinct keys."""
        return self.table.n_keys(self.names)

    @property
    def has_text(self) -> bool:
        """Whether they can be spelled in several ways."""
        return any(self.table.rows[name].dtype == pl.String for name in self.names)

    def rows_in(self, other: "Key") -> Codes:
        """Return for each row one of `other`'s rows that has its key, or else -1."""
        loosely = self.has_text or other.has_text
        distinct, codes = other.table.keys(other.names, loosely)
        row_of_key = np.full(distinct.height + 1, -1)
        row_of_key[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        rows = np.append(row_of_key[self._places_in(other, loosely)], -1)
        return rows[self.table.keys(self.names, loosely)[1]]

    def share_in(self, other: "Key") -> float:
        """Return the share of the distinct keys that `other` has too, however it spells them."""
        is_found = self._places_in(other, self.has_text or other.has_text) >= 0
        return float(is_found.mean()) if len(is_found) > 1 else 0.0

    def overlap(self, other: "Key") -> float:
        """Return the share of the side with fewer keys that the other side has too."""
        return self.share_in(other) if self.n_values < other.n_values else other.share_in(self)

    def meets_loosely(self, other: "Key") -> bool:
        """Tell whether keys that differ only in case or padding are one key spelled twice.

        They are if more of them then match, unless the tables use those spellings to tell rows
        apart: both of them, or one that has a row for each key.
        """
        if not (self.has_text or other.has_text):
            return False
        merging = [one for one in (self, other) if one.table.n_keys(one.names, True) < one.n_values]
        if len(merging) == 2 or any(one.is_unique for one in merging):
            return False
        pairs = (self, other), (other, self)
        return any(one._n_found(rest, True) > one._n_found(rest, False) for one, rest in pairs)

    def _n_found(self, other: "Key", loosely: bool) -> int:
        places = np.append(self._places_in(other, loosely), -1)
        return int(np.count_nonzero(places[self.table.keys(self.names, loosely)[1]] >= 0))

    def _places_in(self, other: "Key", loosely: bool) -> Codes:
        index = other.table.index(other.names, loosely)
        return index.find(self.table.keys(self.names, loosely)[0])


def key_formulas(names: Sequence[str], loosely: bool = False) -> tuple[Formula, ...]:
    """Read key columns: `loosely`, so that `007`, `7` and `7.0` are one key, as are `a` and `A`."""
    if not loosely:
        return tuple(Slot(name, "value") for name in names)
    lowered = (call("lower", Slot(name, "level")) for name in names)
    return tuple(call("replace", one, r"^0+|\.0+$", "") for one in lowered)


def are_years(column: pl.Series) -> bool:
    """Tell whether a column holds whole numbers that all could be years."""
    known = nameless(column).drop_nulls()
    return known.dtype == pl.Int64 and len(known) > 0 and known.is_between(1500, 2200).all()


def are_packed_dates(column: pl.Series) -> bool:
    """Tell whether whole numbers could be dates, as 20240131 and seconds since 1970 are."""
    return column.dtype == pl.Int64 and read_if_dates("time", nameless(column)) is not None


def has_bare_dates(times: pl.Series) -> bool:
    """Midnight is far commoner than any other time of day if some dates came without one."""
    ticks = ticks_of(times.alias("").drop_nulls())[0] % MICROSECONDS_PER_DAY
    others = np.unique(ticks[ticks > 0][:: len(ticks) // 100_000 + 1], return_counts=True)[1]
    midnights = np.mean(ticks == 0) if len(ticks) else 0.0
    commonest = others.max(initial=0) / max(others.sum(), 1) * (1 - midnights)
    return bool(midnights > max(2 * commonest, 0.01))


def _differ_in_zone(column: Column, clock: Column) -> bool:
    return bool(clock.zone) and (column.zone, column.offset) != (clock.zone, clock.offset)
