"""Finding the column that says when a table's rows became known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from woodlot.related.inference import CONTAINMENT
from woodlot.related.links import Link
from woodlot.related.names import are_namesakes, is_named_as_key
from woodlot.related.table import Key, Table, are_packed_dates, are_years
from woodlot.runtime.slots import is_date

MAX_LATE_SHARE = 0.01
"""A few dates after the row's time are typing errors; more come from the future."""
# A date that more rows lack may be that of a later step, such as a cancellation.
_MAX_MISSING_SHARE = 0.05


@dataclass(frozen=True)
class ClockFinder:
    """Gives `links` their times, where the main table's column `time` is each row's."""

    main: Table
    tables: Mapping[str, Table]
    time: str
    links: Sequence[Link]

    def of_given(self, link: Link) -> list[Link]:
        """Return the user's link with its time, or the choices. A look-up stays one."""
        is_open = link.time is None and self.tables[link.table].n_repeats(link.keys)
        return self._choices(link) if is_open else [link]

    def of_inferred(self, link: Link) -> list[Link]:
        """Return a link with its time, or the choices."""
        choices = self._choices(link)
        return [*choices, *self._of_the_same_moment(choices[0])]

    def _choices(self, link: Link) -> list[Link]:
        table = self.tables[link.table]
        clocks = self._evident(table, link.keys)
        if table.is_unique(link.keys):
            late = [name for name in clocks if self._may_be_late(link, name)]
            never = replace(link, time="") if late and table.n_repeats(link.keys) else link
            return [*(replace(link, time=name) for name in late), never]
        if len(clocks) == 1 and _is_filled(table.rows[clocks[0]]):
            return [replace(link, time=clocks[0])]
        if not (clocks or self._inherits_time(link)):
            clocks = [*self._possible(table, link.keys), *self._looked_up(link)]
        return [replace(link, time=name) for name in [*clocks, ""]] if clocks else [link]

    def _evident(self, table: Table, keys: Sequence[str]) -> list[str]:
        """Return a table's dates or, if the rows' time is a number, any namesake of that."""
        names = [name for name in table.schema.names if name not in keys]
        namesakes = [name for name in names if are_namesakes(name, self.time)]
        is_dated = self.time in self.main.dates
        return ([] if is_dated else namesakes) or [name for name in names if name in table.dates]

    def _possible(self, table: Table, keys: Sequence[str]) -> list[str]:
        """Return the columns of numbers that could be on the scale of the rows' times."""
        times = self.main.rows[self.time].alias("")

        def is_on_scale(column: pl.Series) -> bool:
            if is_date(times) or are_years(times):
                return are_years(column) or (is_date(times) and are_packed_dates(column))
            return bool((column >= times.min()).any() and (column <= times.max()).any())

        numbers = (one for one in table.rows if one.dtype.is_numeric() and one.name not in keys)
        named = (one for one in numbers if not is_named_as_key(one.name) or are_packed_dates(one))
        return [one.name for one in named if is_on_scale(one.alias(""))]

    def _looked_up(self, link: Link) -> list[str]:
        """Return the times in the tables that events look up, as an order's line does its order."""
        return [
            f"{child.table}.{name}"
            for child in self.links
            if child.parent == link.table and self.tables[child.table].is_unique(child.keys)
            for name in self._evident(self.tables[child.table], child.keys)
        ]

    def _inherits_time(self, link: Link) -> bool:
        """Tell whether a link leads to the details of events, which are no earlier than those."""
        parents = [one for one in self.links if one.table == link.parent]
        is_unique = link.parent is not None and self.tables[link.parent].is_unique(link.parent_keys)
        return is_unique and any(not self.tables[one.table].is_unique(one.keys) for one in parents)

    def _may_be_late(self, link: Link, name: str) -> bool:
        """Tell whether a date in a table with one row a key may make that row an event."""
        table, parent = self.tables[link.table], self.tables.get(link.parent or "", self.main)
        clocks = [self.time] if link.parent is None else self._evident(parent, link.parent_keys)
        if not clocks:
            return parent.is_unique(link.parent_keys)
        rows = Key(parent, link.parent_keys).rows_in(Key(table, link.keys))
        late = late_share(
            table.rows[name][rows[rows >= 0]], parent.rows[clocks[0]].filter(rows >= 0)
        )
        return late is None or late > MAX_LATE_SHARE

    def _of_the_same_moment(self, link: Link) -> list[Link]:
        """A table with a row for each key and time of the main one may be a plan, or events."""
        table = self.tables[link.table]
        if (
            link.parent is not None
            or link.time not in table.schema
            or self.time in link.parent_keys
        ):
            return []
        own = Key(table, [*link.keys, str(link.time)])
        other = Key(self.main, [*link.parent_keys, self.time])
        is_alike = own.is_unique and other.share_in(own) >= CONTAINMENT
        return [Link(link.table, own.names, None, other.names)] if is_alike else []


def late_share(values: pl.Series, times: pl.Series) -> float | None:
    """Return the share of values after their row's time, or None if they do not compare."""
    pair = [values.alias(""), times.alias("")]
    if is_date(values) != is_date(times):
        if not all(is_date(one) or are_years(one) for one in pair):
            return None
        pair = [one.dt.year() if is_date(one) else one for one in pair]
    elif pl.String in (values.dtype, times.dtype):
        return None
    is_late = pair[0] > pair[1]
    return int(is_late.sum()) / max(is_late.count(), 1)


def _is_filled(column: pl.Series) -> bool:
    return column.null_count() <= _MAX_MISSING_SHARE * len(column)
