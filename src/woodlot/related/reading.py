"""Reading the related tables of a training table, linking them, and telling what is amiss."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError, counted, notify, suggestion
from woodlot.related.clocks import ClockFinder
from woodlot.related.inference import Linker
from woodlot.related.linked import Related
from woodlot.related.links import Link, LinksInDoubt
from woodlot.related.routes import Clock, Route, plan_routes
from woodlot.related.survey import survey
from woodlot.related.table import Table
from woodlot.runtime.related import naming_table
from woodlot.runtime.related_tables import Tables
from woodlot.tables import Column, ReadOptions, find_column
from woodlot.tables.collection import NamedTable, declared_keys, name_of, named_tables, same_table


def read_related(
    main: Table,
    time: str | None,
    related: Any,
    links: Sequence[Link],
    options: ReadOptions | None,
    own_sources: Sequence[Any],
) -> Related:
    """Read the tables of `related`, and link them by `links` or else by inference.

    `own_sources` are the main table's and any test table's, which a folder may hold too.
    """
    given, is_inferred = named_tables(related, options), not links
    main = replace(main, name=name_of(own_sources[0], options))
    names = _tables_of(links, given) or [
        name
        for name, table in given.items()
        if not any(same_table(table, source, options) for source in own_sources)
    ]
    tables = dict(_read(names, given, is_inferred))
    doubted: set[str] = set()
    if is_inferred:
        sources = {name: given[name].source for name in tables} | {main.name: own_sources[0]}
        links, doubted = Linker(main, tables, time, declared_keys(sources)).infer()
    else:
        links = [_exact(link, main, tables) for link in links]
    choices = [[link] for link in links]
    if time is not None:
        finder = ClockFinder(main, tables, time, links)
        choices = list(map(finder.of_inferred if is_inferred else finder.of_given, links))
    return _linked(main, time, _settled(choices, doubted), tables)


def _read(
    names: list[str], given: Mapping[str, NamedTable], is_inferred: bool
) -> Iterator[tuple[str, Table]]:
    for name in names:
        try:
            yield name, Table.read(name, given[name])
        except WoodlotError as error:
            # Folders and databases hold empty tables and other things, which nobody asked for.
            if not (is_inferred and given[name].is_one_of_many):
                raise
            notify(f"{error} It is left out.")


def _settled(choices: list[list[Link]], doubted: set[str]) -> list[Link]:
    """Return the links, or ask about the tables that have a choice of keys or times."""
    doubted = doubted.union(some[0].table for some in choices if len(some) > 1)
    links = list(dict.fromkeys(link for some in choices for link in some))
    if not doubted:
        return links
    names = dict.fromkeys(link.table for link in links if link.table in doubted)
    by_table = {name: [link for link in links if link.table == name] for name in names}
    raise LinksInDoubt([link for link in links if link.table not in doubted], by_table)


def _linked(main: Table, time: str | None, links: list[Link], tables: dict[str, Table]) -> Related:
    def keys_of(name: str | None) -> list[str]:
        own = (key for link in links if link.table == name for key in link.keys)
        return [*own, *(key for link in links if link.parent == name for key in link.parent_keys)]

    clock = None if time is None else main.schema[time]
    tables = {link.table: tables[link.table] for link in links}
    for name, table in tables.items():
        times = [link.time.removeprefix(f"{name}.") for link in links if link.time]
        tables[name] = table.in_roles(keys_of(name), times, clock)
    # These let a feature ask for the events that are like the row, as in having its carrier.
    shared = {name for table in tables.values() for name in table.possible_keys}
    names = [*keys_of(None), *(name for name in main.possible_keys if name in shared), time]
    now = None
    if clock is not None:
        main = main.at_times(clock.name, tables.values())
        instants = main.instants(clock.name) or (clock.name if clock.zone == "UTC" else "")
        now = Clock(clock.name, main.rows[clock.name], instants, clock.has_several_zones)
        names.append(instants or None)
    rows = pl.DataFrame({name: main.rows[name] for name in names if name is not None})
    routes = plan_routes(links, main, tables, now)
    sources = Tables({name: table.source for name, table in tables.items()})
    related = Related(rows, main.schema.select(rows.columns), now, links, routes, sources)
    for name, route in routes.items():
        related.surveys[name] = survey(related, route)
        _tell_of(route, related.surveys[name].match_rate, clock)
    return related


def _tables_of(links: Sequence[Link], given: Mapping[str, Any]) -> list[str]:
    if strangers := [link for link in links if not isinstance(link, Link)]:
        raise WoodlotError(f"links takes woodlot.Link objects, not {strangers[0]!r}.")
    names = list(
        dict.fromkeys(name for link in links for name in (link.table, link.parent) if name)
    )
    for name in names:
        if name not in given:
            advice = suggestion(name, given) or f" There are: {', '.join(given)}."
            raise WoodlotError(f"A link names {name!r}, which is no related table.{advice}")
    return names


def _exact(link: Link, main: Table, tables: Mapping[str, Table]) -> Link:
    """Spell a link's columns as their tables do."""
    table, parent = tables[link.table], tables[link.parent] if link.parent else main
    try:
        parent_keys = [find_column(parent.rows.columns, name) for name in link.parent_keys]
    except WoodlotError as error:
        raise WoodlotError(f"The parent of {link}: {error}") from None
    with naming_table(link.table):
        keys = [find_column(table.rows.columns, name) for name in link.keys]
        clocks = {
            f"{name}.{column.name}": column
            for name, other in tables.items()
            if other is not table
            for column in other.rows
        } | table.rows.to_dict()
        time = link.time and find_column(clocks, link.time)
        if time and clocks[time].dtype == pl.String:
            raise WoodlotError(f"The time {time!r} holds neither dates nor numbers.")
    return Link(link.table, keys, link.parent, parent_keys, time)


def _tell_of(route: Route, match_rate: float, now: Column | None) -> None:
    if not match_rate:
        notify(f"No row finds anything in {route}. Check that link.")
    if route.is_lookup and (n_repeats := route.table.n_repeats(route.link.keys)):
        notify(
            f"In {route.name!r}, a key is repeated in {counted(n_repeats, 'row')}. Where such rows "
            "differ, a look-up takes the mean of their numbers and the least of their texts."
        )
    own = route.time.route.table.schema[route.time.column] if route.time else None
    if own and now and own.kind == now.kind == "date" and own.zone and not now.has_offsets:
        notify(
            f"The times in {route.name!r} are in the zone {own.zone}, and those of the rows in "
            "none. They are compared as they stand, so give both on one clock."
        )
    if route.is_lookup or route.clocks or route.link.time == "":
        return
    if now is not None:
        notify(
            f"{route.name!r} has no time, so a row sees all of its key's rows there. If any came "
            "after the row's own time, the score is too good."
        )
    elif route.link.time or route.table.dates:
        notify(
            f"{route.name!r} holds dated events, but the main table has no time, so a row sees all "
            "of its key's events. If any came after the outcome, the score is too good. Name the "
            "column that says when each row is predicted in time_column (--time-column)."
        )
