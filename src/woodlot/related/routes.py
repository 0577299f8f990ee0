"""The ways from the main table to a related one, each as a `History` that lacks its aggregates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError
from woodlot.related.links import Link
from woodlot.related.table import Key, Table, are_years, has_bare_dates, key_formulas
from woodlot.runtime.events import Aggregate, History
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.operations import Operation
from woodlot.runtime.slots import Reading, Slot, is_date, scratch

MAX_HOPS = 4
_TELLING_DATES = 3
_NEARLY_ALL = 0.95


class Clock(NamedTuple):
    """A slot of times, values that show what kind they are, and any slot of the same in UTC."""

    slot: str
    values: pl.Series
    instants: str = ""
    has_several_zones: bool = False


class Field(NamedTuple):
    """A column that a route's rows have: their own, or that of a look-up which `joins` add."""

    route: "Route"
    column: str
    slot: str
    joins: tuple[History, ...] = ()
    instants: str = ""

    @property
    def clock(self) -> Clock:
        """The column as the time of events."""
        return Clock(self.slot, self.values, self.instants)

    @property
    def label(self) -> str:
        """The column after its table, as importances and the audit name it."""
        return f"{self.route.table.name}.{self.column}"

    @property
    def values(self) -> pl.Series:
        """The column in its own table."""
        return self.route.table.rows[self.column].alias("")


@dataclass(eq=False)
class Route:
    """A link, after those that lead to its parent.

    Attributes:
        name: The table's, and where several routes reach it, what tells this one apart.
        is_loose: Whether keys match in any case, and with any zeros around them.
        join: Finds the table's rows for a row of the parent.
        history: Finds the table's rows for a row of the main table.
        before: The operations that give that row its keys.
        clocks: An event's own time and those of its parents, of which the latest counts.
    """

    name: str
    link: Link
    table: Table
    parent: "Route | None"
    is_loose: bool
    join: History
    history: History
    before: tuple[History, ...] = ()
    clocks: tuple[Clock, ...] = ()
    children: tuple["Route", ...] = ()
    unit: str = "day"
    """What a window along it is measured in."""

    @cached_property
    def is_lookup(self) -> bool:
        """Whether a row of the parent has one row here, which is always known."""
        return not self.link.time and self.table.is_unique(self.link.keys)

    @cached_property
    def time(self) -> Field | None:
        """The link's time: a column of its table, or of one that this looks up."""
        if not (name := self.link.time):
            return None
        joined = (field for field in self.fields.values() if field.joins and field.label == name)
        if (field := self.fields.get(name) or next(joined, None)) is None:
            raise WoodlotError(f"The time of {self.link} is in no table that this one looks up.")
        return field

    @property
    def is_to_many(self) -> bool:
        """Whether events lie on the way here."""
        return not self.is_lookup or (self.parent is not None and self.parent.is_to_many)

    @property
    def is_joined(self) -> bool:
        """Whether its columns are aggregated with those of the events that look them up."""
        return self.is_lookup and self.is_to_many

    @cached_property
    def fields(self) -> dict[str, Field]:
        """The table's columns by name, and those of its look-ups as `table.column`."""
        table = self.table
        fields = {name: Field(self, name, name, (), table.instants(name)) for name in table.names}
        for child in (child for child in self.children if child.is_joined):
            for name, field in child.fields.items():
                name = name if field.joins else f"{child.name}.{name}"
                own, values = _looked_up(name, field.clock)
                join = replace(child.join, aggregates=values, joins=field.joins)
                fields.setdefault(
                    name, field._replace(slot=own.slot, joins=(join,), instants=own.instants)
                )
        return fields

    def __str__(self) -> str:
        """Say how its rows are found: `lines on order_id = orders.id, earlier by shipped_at`."""
        link = self.link
        parent = "" if link.parent is None else f"{link.parent}."
        pairs = zip(link.keys, (parent + name for name in link.parent_keys), strict=True)
        keys = " and ".join(own if own == other else f"{own} = {other}" for own, other in pairs)
        keys += " (ignoring case and leading zeros)" if self.is_loose else ""
        return f"{self.name} on {keys}" + (f", earlier by {link.time}" if link.time else "")

    def asking(self, aggregate: Aggregate, *joins: Operation) -> list[History]:
        """Return the operations that give a row of the main table an aggregate."""
        joins = tuple(dict.fromkeys([*self.history.joins, *joins]))
        return [*self.before, replace(self.history, aggregates=(aggregate,), joins=joins)]


def plan_routes(
    links: Sequence[Link], main: Table, tables: Mapping[str, Table], now: Clock | None
) -> dict[str, Route]:
    """Follow the links from the main table, whose rows' times are `now`. Parents come first."""
    paths = list(_paths(links, ()))
    if unreached := [link for link in links if all(link != path[-1] for path in paths)]:
        raise WoodlotError(
            f"{unreached[0]} is not reached from the main table in {MAX_HOPS} links or fewer."
        )
    routes: dict[tuple[Link, ...], Route] = {}
    for path in paths:
        link, parent = path[-1], routes.get(path[:-1])
        routes[path] = _route(_name(path, paths, parent), link, tables[link.table], parent, main)
        if parent is not None:
            parent.children += (routes[path],)
    for route in routes.values():
        _complete(route, now)
    return {route.name: route for route in routes.values()}


def paired_clocks(events: Sequence[Clock], now: Clock) -> tuple[Formula, Formula]:
    """Return the latest of an event's times, and the row's, on the coarsest scale among them."""
    clocks = [*events, now]
    numbers = [clock for clock in clocks if not is_date(clock.values)]
    if numbers and len(numbers) < len(clocks) and not all(are_years(c.values) for c in numbers):
        raise WoodlotError(
            f"The times {events[0].slot!r} and {now.slot!r} cannot be compared: one holds dates, "
            "and the other numbers that are no years."
        )
    # A bare date is not before a time on that same day, nor a month before one of its days.
    part = "year" if numbers else "day" if any(has_bare_dates(c.values) for c in events) else None
    period = None if numbers else next(filter(None, (_period(c.values) for c in events)), None)
    if not numbers and all(clock.instants for clock in clocks):
        *events, now = (clock._replace(slot=clock.instants) for clock in clocks)
    elif not numbers and now.has_several_zones and any(clock.instants for clock in events):
        raise WoodlotError(
            f"The rows' times {now.slot!r} are in several zones, and of the times "
            f"{' and '.join(repr(clock.slot) for clock in events)} only some have offsets. Give "
            "offsets to all of them, or the rows' times in the zone of those that have none."
        )

    def read(clock: Clock) -> Formula:
        reading: Reading = "date" if part or len(events) == 1 else "days"
        if not is_date(clock.values):
            return Slot(clock.slot)
        return call(part, Slot(clock.slot, reading)) if part else Slot(clock.slot, reading)

    latest, *others = map(read, events)
    for other in others:
        # A missing time gives a missing sum, and so an event that no row sees.
        later = call("if", call("at_least", latest, other), latest, other)
        latest = call("add", later, call("multiply", latest, 0.0))
    if part and period:
        elapsed = call("subtract", call(period, Slot(now.slot, "date")), 1.0)
        return latest, call("subtract", read(now), elapsed)
    return latest, read(now)


def _paths(links: Sequence[Link], path: tuple[Link, ...]) -> Iterator[tuple[Link, ...]]:
    for link in links if len(path) < MAX_HOPS else ():
        if link.parent == (path[-1].table if path else None) and link not in path:
            yield (*path, link)
            yield from _paths(links, (*path, link))


def _name(path: tuple[Link, ...], paths: list[tuple[Link, ...]], parent: Route | None) -> str:
    link = path[-1]
    rivals = [other[-1] for other in paths if other != path and other[-1].table == link.table]
    name = link.table
    if any(other.parent == link.parent and other != link for other in rivals):
        is_own_key = all(other.parent_keys == link.parent_keys for other in rivals)
        name += f" by {' and '.join(link.keys if is_own_key else link.parent_keys)}"
        if any(replace(other, time=link.time) == link != other for other in rivals):
            name += f" at {link.time or 'any time'}"
    if parent is not None and any(other.parent != link.parent or other == link for other in rivals):
        name += f" via {parent.name}"
    return name


def _route(name: str, link: Link, table: Table, parent: Route | None, main: Table) -> Route:
    own, other = Key(table, link.keys), Key(parent.table if parent else main, link.parent_keys)
    is_loose = own.meets_loosely(other)
    keys, by = (key_formulas(one.names, is_loose) for one in (own, other))
    is_lookup = not link.time and not table.n_repeats(link.keys)
    history = History(table.name, keys, by, (), is_lookup=is_lookup)
    # One row's few events may rightly find nothing, unless nearly all did in training.
    rate = float(np.mean(other.rows_in(own) >= 0)) if parent and own.is_unique else 0.0
    join = replace(history, match_rate=rate if rate > _NEARLY_ALL else 0.0)
    return Route(name, link, table, parent, is_loose, join, history)


def _complete(route: Route, now: Clock | None) -> None:
    """Give a route its time, and the keys that reach it through its parent."""
    link, parent = route.link, route.parent
    if route.time and now:
        route.clocks = (route.time.clock,)
        route.history = replace(route.history, joins=route.time.joins)
    if parent is not None:
        are_details = not (parent.is_lookup or route.is_lookup)
        if are_details and parent.table.is_unique(link.parent_keys):
            _inherit_keys(route, parent)
        else:
            _follow_last_key(route, parent)
    if route.clocks and now:
        time, cutoff = paired_clocks(route.clocks, now)
        route.history = replace(route.history, time=time, cutoff=cutoff)
        if numbers := [one for one in (*route.clocks, now) if not is_date(one.values)]:
            route.unit = "year" if are_years(numbers[0].values) else now.slot


def _inherit_keys(route: Route, parent: Route) -> None:
    """The lines of an order are events of the order's customer, no earlier than the order."""
    own, outer = route.history, parent.history
    keys = [
        Aggregate(scratch(f"{route.name}: key {at}"), "last", _as_level(key))
        for at, key in enumerate(outer.keys)
    ]
    clocks = [_looked_up(f"{route.name}: {one.slot}", one) for one in parent.clocks]
    times = (one for _, values in clocks for one in values)
    join = History(parent.table.name, own.by, own.keys, (*keys, *times), joins=outer.joins)
    inherited = key_formulas([one.name for one in keys])
    route.history = replace(own, keys=inherited, by=outer.by, joins=(*own.joins, join))
    route.clocks += tuple(clock for clock, _ in clocks)
    route.before = parent.before


def _looked_up(name: str, clock: Clock) -> tuple[Clock, tuple[Aggregate, ...]]:
    """Return a column and its instants as a join writes them under `name`, and what it asks for."""
    own = clock._replace(slot=scratch(name), instants=clock.instants and scratch(f"{name} in UTC"))
    pairs = (own.slot, clock.slot), (own.instants, clock.instants)
    return own, tuple(Aggregate(new, "last", Slot(old, "value")) for new, old in pairs if new)


def _as_level(key: Formula) -> Formula:
    return replace(key, read_as="level") if isinstance(key, Slot) else key


def _follow_last_key(route: Route, parent: Route) -> None:
    """The parent's row gives the key or, of events, the latest one: a driver's current team."""
    asked = tuple(
        Aggregate(scratch(f"{parent.name}: last {key}"), "last", Slot(key, "level"))
        for key in route.link.parent_keys
    )
    route.before = (*parent.before, replace(parent.history, aggregates=asked))
    by = key_formulas([one.name for one in asked], route.is_loose)
    route.history = replace(route.history, by=by)


def _period(times: pl.Series) -> str | None:
    """Dates that all begin a year or a month stand for those. Name the days' place in them."""
    dates = times.alias("").drop_nulls().unique()
    if len(dates) < _TELLING_DATES or (dates != dates.dt.truncate("1mo")).any():
        return None
    return "day_of_year" if (dates.dt.month() == 1).all() else "day_of_month"
