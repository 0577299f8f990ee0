"""One typed table among several, and what its columns could be to a link."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from woodlot.runtime.events import key_levels
from woodlot.runtime.long_tables import PartitionedTable, long_partitions
from woodlot.runtime.related import naming_table
from woodlot.runtime.related_tables import LongTable
from woodlot.runtime.slots import Slot
from woodlot.tables import Column, Schema, nameless
from woodlot.tables.collection import NamedTable
from woodlot.tables.keys import KeyIndex
from woodlot.tables.numbering import Codes

_KEY_WORDS = {"id", "key", "code", "no", "nr", "uuid", "guid", "pk", "fk"}


@dataclass(frozen=True)
class Table:
    """A table's schema and typed rows. Of a `long` one, `rows` is a sample."""

    name: str
    schema: Schema
    rows: pl.DataFrame
    given: NamedTable | None = None
    long: PartitionedTable | None = None
    _keys: dict[tuple[str, ...], tuple[pl.DataFrame, Codes]] = field(default_factory=dict)

    @classmethod
    def read(cls, name: str, given: NamedTable) -> Self:
        """Infer the types of a related table."""
        with naming_table(name):
            if (partitions := long_partitions(given.source)) is None:
                return cls(name, *Schema.settle(*given), given)
            long, sample = PartitionedTable.settle(partitions, given.options)
            return cls(name, long.schema, sample, given, long)

    @property
    def source(self) -> pl.DataFrame | LongTable:
        """All the rows, as operations take them."""
        return self.long or self.rows

    @cached_property
    def dates(self) -> list[str]:
        """The date columns."""
        return [one.name for one in self.schema if one.kind == "date" and not one.utc_of]

    @cached_property
    def years(self) -> list[str]:
        """The columns of whole numbers that all could be years."""
        return [one.name for one in self.schema if are_years(self.rows[one.name])]

    @cached_property
    def possible_keys(self) -> list[str]:
        """The columns of whole numbers or text."""
        return [one.name for one in self.schema if one.kind in ("category", "text") or one.whole]

    def keys(self, names: Sequence[str]) -> tuple[pl.DataFrame, Codes]:
        """Return the distinct keys in some columns, and each row's position among them."""
        if (names := tuple(names)) not in self._keys:
            self._keys[names] = key_levels(key_slots(names), self.rows.to_dict(), self.rows.height)
        return self._keys[names]

    def is_unique(self, names: Sequence[str]) -> bool:
        """Tell whether no two rows share a key."""
        distinct, codes = self.keys(names)
        return distinct.height == np.count_nonzero(codes >= 0)

    def find(self, names: Sequence[str], other: "Table", other_names: Sequence[str]) -> Codes:
        """Return the position among this table's distinct keys of each of another's, or -1."""
        return KeyIndex(self.keys(names)[0]).find(other.keys(other_names)[0])

    def on_clock_of(self, name: str, clock: Column) -> Self:
        """Return the table with a date column moved to the time zone of `clock`."""
        own = self.schema[name]
        if self.given is None or not (clock.zone and _is_zoned(own) and _is_zoned(clock)):
            return self
        if (moved := replace(own, zone=clock.zone, offset=clock.offset)) == own:
            return self
        schema = Schema(tuple(moved if one is own else one for one in self.schema))
        if self.long is not None:
            return replace(self, schema=schema, long=replace(self.long, schema=schema))
        return replace(self, schema=schema, rows=schema.conform(*self.given))


def key_slots(names: Sequence[str]) -> tuple[Slot, ...]:
    """Return the slots that read key columns."""
    return tuple(Slot(name, "value") for name in names)


def words(name: str) -> list[str]:
    """Split `customer_id`, `CustomerID` or `Customer id` into the same lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).casefold())


def is_named_as_key(name: str) -> bool:
    """Tell whether a name ends as those of keys do."""
    return not _KEY_WORDS.isdisjoint(words(name)[-1:])


def are_years(column: pl.Series) -> bool:
    """Tell whether a column holds whole numbers that all could be years."""
    known = nameless(column).drop_nulls()
    return known.dtype == pl.Int64 and len(known) > 0 and known.is_between(1500, 2200).all()


def _is_zoned(column: Column) -> bool:
    return column.offset is not None or column.zone != "UTC"
