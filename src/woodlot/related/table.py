"""One typed table among several, and what its columns could be to a link."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from woodlot.errors import no_notices
from woodlot.runtime.events import key_levels
from woodlot.runtime.long_tables import PartitionedTable, long_partitions
from woodlot.runtime.related import naming_table
from woodlot.runtime.related_tables import LongTable
from woodlot.runtime.slots import Slot
from woodlot.tables import Column, Schema, nameless, read_source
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
    cells: NamedTable | None = None
    """The rows as they were typed, to read a column again once its role is known."""
    long: PartitionedTable | None = None
    _keys: dict[tuple[str, ...], tuple[pl.DataFrame, Codes]] = field(default_factory=dict)

    @classmethod
    def read(cls, name: str, given: NamedTable) -> Self:
        """Infer the types of a related table."""
        with naming_table(name):
            if (partitions := long_partitions(given.source)) is None:
                cells, schema, rows = read_source(*given)
                return cls(name, schema, rows, given._replace(source=cells))
            long, sample = PartitionedTable.settle(partitions, given.options)
            return cls(name, long.schema, sample, None, long)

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

    def in_roles(self, keys: Collection[str], times: Collection[str], clock: Column | None) -> Self:
        """Read keys as text, whose spellings never merge, and times in the time zone of `clock`."""
        changed = {}
        for column in self.schema:
            if column.name in keys and column.kind == "category":
                changed[column.name] = replace(column, kind="text", levels=())
            elif column.name in times and clock is not None and _differ_in_zone(column, clock):
                changed[column.name] = replace(column, zone=clock.zone, offset=clock.offset)
        schema, rows = Schema(tuple(changed.get(one.name, one) for one in self.schema)), self.rows
        if changed and self.cells is not None:
            with no_notices():
                rows = pl.DataFrame(
                    rows.to_dict() | schema.select(changed).conform(*self.cells).to_dict()
                )
        long = self.long and replace(self.long, schema=schema)
        return replace(self, schema=schema, rows=rows, cells=None, long=long, _keys={})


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


def _differ_in_zone(column: Column, clock: Column) -> bool:
    is_alike = (column.zone, column.offset) == (clock.zone, clock.offset)
    return column.kind == clock.kind == "date" and bool(clock.zone) and not is_alike
