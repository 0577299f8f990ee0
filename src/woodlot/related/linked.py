"""The related tables of a training table, with what has been computed of them for its rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from woodlot.errors import WoodlotError, no_notices, suggestion
from woodlot.related.links import Link
from woodlot.related.routes import Clock, Route
from woodlot.runtime.events import History, fused, table_needs
from woodlot.runtime.operations import Operation, run
from woodlot.runtime.related_tables import Tables
from woodlot.tables import Schema
from woodlot.tables.numbering import Codes

# Up to this many rows, a candidate is computed once for all of them, and every fold shares it.
SHARED_UP_TO_ROWS = 50_000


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

    def with_key_columns(self, schema: Schema) -> Schema:
        """Add the keys and times to the schema of a table that lacks some, as links read them."""
        own = {one.name: one for one in self.schema if one.bound or one.name not in schema}
        return Schema(tuple(({one.name: one for one in schema} | own).values()))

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
        tables = {route.table.name: route.table.names for route in self.routes.values()}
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

        def with_originals(schema: Schema, names: list[str]) -> Schema:
            originals = (schema[name].utc_of for name in names if schema[name].bound)
            return schema.select(dict.fromkeys([*filter(None, originals), *names]))

        needed = table_needs(operations)
        return {name: with_originals(schemas[name], own) for name, own in needed.items()}

    def sentence(self, route: Route) -> str:
        """Describe a link, with the share of the rows that find anything along it."""
        verb = "Looked up" if route.is_lookup else "Aggregated"
        return f"{verb} {route}: {self.surveys[route.name].match_rate:.0%} of rows match."

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_computed": dict(self._computed)}  # Another thread may add to it.


def _renamed(operations: Sequence[Operation], name: str) -> tuple[Operation, ...]:
    *before, last = operations
    assert isinstance(last, History)
    return (*before, replace(last, aggregates=(replace(last.aggregates[0], name=name),)))
