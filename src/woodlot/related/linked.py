"""The related tables of a training table, with what has been computed of them for its rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from woodlot.data.tabulation import sample_rows
from woodlot.errors import WoodlotError, no_notices, notify, suggestion
from woodlot.related.inference import Linker
from woodlot.related.links import Link
from woodlot.related.routes import Clock, Route, plan_routes
from woodlot.related.table import Table
from woodlot.runtime.events import Aggregate, History, Tables, fused, table_needs, ticks_of
from woodlot.runtime.operations import Operation, run
from woodlot.runtime.related import naming_table
from woodlot.tables import Column, ReadOptions, Schema, find_column
from woodlot.tables.collection import declared_keys, name_of, named_tables, same_table
from woodlot.tables.numbering import Codes

# Up to this many rows, a candidate is computed once for all of them, and every fold shares it.
SHARED_UP_TO_ROWS = 50_000
_SURVEYED_ROWS = 5_000


@dataclass(frozen=True)
class Survey:
    """What a route finds for a sample of the rows. Spans are in days, or in a clock's units."""

    match_rate: float
    mean_count: float
    n_pairs: float
    """Of a training row and an event that it sees."""
    has_ties: bool
    usual_recency: float
    usual_span: float


@dataclass(frozen=True, eq=False, repr=False)
class Related:
    """Tables, and the routes to them from the rows of `main`, which has its keys and times.

    Attributes:
        rows: Which rows of `main` are meant, in a fold or a sample; None for all.
        hidden: The columns that give no features, as `table.column`, or `table.*` for all.
    """

    main: pl.DataFrame
    schema: Schema
    now: Clock | None
    links: list[Link]
    routes: dict[str, Route]
    tables: Tables
    surveys: dict[str, Survey] = field(default_factory=dict)
    rows: Codes | None = None
    hidden: frozenset[str] = frozenset()
    _computed: dict[tuple[Operation, ...], pl.Series] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        main: Table,
        time: str | None,
        related: Any,
        links: Iterable[Link] | None,
        options: ReadOptions | None,
        own_sources: Sequence[Any],
    ) -> Self:
        """Read and link the tables of `related`.

        `own_sources` are the main table's and any test table's, which a folder may hold too.
        """
        links = [links] if isinstance(links, Link) else list(links or ())
        given = named_tables(related, options)
        main = replace(main, name=name_of(own_sources[0], options))
        if links:
            wanted = _tables_of(links, given)
        else:
            is_own = (
                any(same_table(t, one, options) for one in own_sources) for t in given.values()
            )
            wanted = [name for name, own in zip(given, is_own, strict=True) if not own]
        tables = {name: Table.read(name, given[name]) for name in wanted}
        if links:
            links = Linker(main, tables, time).complete(
                [_exact(one, main, tables) for one in links]
            )
        else:
            sources = {name: given[name].source for name in wanted}
            declared = declared_keys(sources | {main.name: own_sources[0]})
            links = Linker(main, tables, time, declared).infer()
        return cls._of(main, time, list(dict.fromkeys(links)), tables)

    @classmethod
    def _of(
        cls, main: Table, time: str | None, links: list[Link], tables: dict[str, Table]
    ) -> Self:
        clock = None if time is None else main.schema[time]
        for name, table in tables.items():
            own = [link for link in links if link.table == name]
            keys = [key for link in own for key in link.keys]
            keys += [key for link in links if link.parent == name for key in link.parent_keys]
            times = [link.time for link in own if link.time]
            tables[name] = table.in_roles(keys, times, clock)
        now = None if time is None else Clock(time, main.rows[time])
        keys = [key for link in links if link.parent is None for key in link.parent_keys]
        shared = {name for link in links for name in tables[link.table].possible_keys}
        keys += [name for name in main.possible_keys if name in shared]
        rows = pl.DataFrame({name: main.rows[name] for name in filter(None, [*keys, time])})
        sources = Tables({link.table: tables[link.table].source for link in links})
        related = cls(
            rows,
            main.schema.select(rows.columns),
            now,
            links,
            plan_routes(links, tables, now),
            sources,
        )
        for route in related.routes.values():
            related.surveys[route.name] = related._survey(route)
            _tell_of(route, related.surveys[route.name], clock)
        return related

    def take(self, rows: Codes) -> Self:
        """Return the same for some of the rows."""
        rows = rows if self.rows is None else self.rows[rows]
        if self.main.height <= SHARED_UP_TO_ROWS:
            return replace(self, rows=rows)
        return replace(self, main=self.main[rows], _computed={})

    @property
    def n_rows(self) -> int:
        """The number of rows that are meant."""
        return self.main.height if self.rows is None else len(self.rows)

    @property
    def keys(self) -> pl.DataFrame:
        """Those rows of `main`."""
        return self.main if self.rows is None else self.main[self.rows]

    @property
    def times(self) -> pl.Series | None:
        """Those rows' times."""
        return self.now and self.keys[self.now.slot].alias("")

    def with_keys(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add the key and time columns to a table of the same rows that lacks some of them."""
        return pl.DataFrame(table.to_dict() | self.keys.to_dict())

    def hiding(self, names: Collection[str]) -> Self:
        """Return the same with more `hidden` columns."""
        return replace(self, hidden=self.hidden.union(names))

    def route(self, name: str) -> Route:
        """Return a route, or say which there are."""
        if name not in self.routes:
            advice = suggestion(name, self.routes) or f" Choose from: {', '.join(self.routes)}."
            raise WoodlotError(f"No link leads to {name!r}.{advice}")
        return self.routes[name]

    @property
    def labels(self) -> list[str]:
        """Each table's columns as `table.column`, and `table.*` for its rows."""
        tables = {route.table.name: route.table.schema.names for route in self.routes.values()}
        return [f"{table}.{name}" for table, names in tables.items() for name in ("*", *names)]

    def columns(self, requests: Sequence[Sequence[Operation]]) -> list[pl.Series]:
        """Return, for each list of operations, the one aggregate that its last operation writes."""
        nameless = [_renamed(operations, "") for operations in requests]
        new = list(dict.fromkeys(one for one in nameless if one not in self._computed))
        names = [f"⟨request {at}⟩" for at in range(len(new))]
        operations = fused(
            each for pair in zip(new, names, strict=True) for each in _renamed(*pair)
        )
        with no_notices():
            made = run(operations, self.main.to_dict(), self.tables)
        self._computed.update(zip(new, (made[name].alias("") for name in names), strict=True))
        found = (self._computed[one] for one in nameless)
        return [column if self.rows is None else column[self.rows] for column in found]

    def schemas(self, operations: Iterable[Operation]) -> dict[str, Schema]:
        """Return the schemas of the tables and columns that the operations read."""
        schemas = {route.table.name: route.table.schema for route in self.routes.values()}
        return {name: schemas[name].select(own) for name, own in table_needs(operations).items()}

    def sentences(self) -> list[str]:
        """Describe each link, with the share of the rows that find anything along it."""
        return [
            f"{'Looked up' if route.is_lookup else 'Aggregated'} {name} {spelled(route.link)}: "
            f"{self.surveys[name].match_rate:.0%} of rows match."
            for name, route in self.routes.items()
        ]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_computed": dict(self._computed)}  # Another thread may add to it.

    def _survey(self, route: Route) -> Survey:
        """Measure a route, and have its operation tell of later tables that differ much."""
        statistics: Any = ("count", "moments", "since_last", "since_first")
        sample = self.take(sample_rows(self.main.height, _SURVEYED_ROWS))
        asked = [route.asking(Aggregate("", statistic)) for statistic in statistics]
        counts, moments, recency, span = (one.to_numpy() for one in sample.columns(asked))
        rate, is_timed = float(np.mean(counts > 0)), bool(route.clocks and counts.any())
        route.history = replace(route.history, match_rate=rate)
        if is_timed:
            route.history = replace(route.history, longest_gap=self._longest_gap(route))
        usual = (float(np.nanmedian(one)) if is_timed else 0.0 for one in (recency, span))
        return Survey(
            rate,
            float(counts.mean()),
            counts.mean() * self.main.height,
            bool(counts.sum() > 1.1 * moments.sum()),
            *usual,
        )

    def _longest_gap(self, route: Route) -> float:
        """Return twice the longest that the table went without an event, up to the rows' times."""
        history, last = route.history, -np.inf
        assert history.time is not None
        assert history.cutoff is not None
        with no_notices():
            events = run(history.key_joins, route.table.rows.to_dict(), self.tables)
        ticks, unit = ticks_of(history.time.column(events).drop_nulls().unique().sort())
        if route.table.long is None:
            last = np.nanmax(ticks_of(history.cutoff.column(self.main.to_dict()))[0])
        return 2 * float(np.diff(ticks, append=max(last, *ticks[-1:])).max(initial=1.0)) / unit


def spelled(link: Link) -> str:
    """Say how a link's rows are found: `on id = orders.product_id, before the row by placed_at`."""
    parent = "" if link.parent is None else f"{link.parent}."
    pairs = zip(link.keys, link.parent_keys, strict=True)
    keys = (own if own == parent + other else f"{own} = {parent}{other}" for own, other in pairs)
    return f"on {' and '.join(keys)}" + (f", earlier by {link.time}" if link.time else "")


def _tables_of(links: list[Link], given: Mapping[str, Any]) -> list[str]:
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
        time = link.time and find_column(table.rows.columns, link.time)
        if time and table.rows[time].dtype == pl.String:
            raise WoodlotError(f"The time {time!r} holds neither dates nor numbers.")
    return Link(link.table, keys, link.parent, parent_keys, time)


def _tell_of(route: Route, survey: Survey, now: Column | None) -> None:
    if not survey.match_rate:
        notify(f"No row finds anything in {route.name!r} {spelled(route.link)}. Check that link.")
    own = route.table.schema[route.link.time] if route.link.time else None
    if own and now and own.kind == now.kind == "date" and own.zone and not now.zone:
        notify(
            f"The times in {route.name!r} are in the zone {own.zone}, and those of the rows in no "
            "one zone. They are compared as they stand, so give both on one clock."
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


def _renamed(operations: Sequence[Operation], name: str) -> tuple[Operation, ...]:
    *before, last = operations
    assert isinstance(last, History)
    return (*before, replace(last, aggregates=(replace(last.aggregates[0], name=name),)))
