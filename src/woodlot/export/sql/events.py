"""Aggregates of a related table in SQL, over the database's own table of that name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from woodlot.export.patterns import MARK
from woodlot.export.sql.reading import NUMERIC, finite, read_as, read_inputs
from woodlot.export.sql.script import Kind, Sql, Value, identifier
from woodlot.runtime.events import Aggregate, History
from woodlot.runtime.formulas import Call, Formula
from woodlot.runtime.slots import MICROSECONDS_PER_DAY, Slot

Slots = Mapping[str, Value]

_COUNTS = {"count": "*", "moments": "DISTINCT tick", "distinct": "DISTINCT {}"}
_OF_NUMBERS = {
    "sum": "sum({})",
    "mean": "avg({})",
    "min": "min({})",
    "max": "max({})",
    "sd": "stddev_samp({})",
    "trend": "regr_slope({}, {})",
}


def history(sql: Sql, operation: History, slots: Slots) -> Slots:
    """Return the aggregates of each row's events."""
    script = sql.target
    values = list(dict.fromkeys(one.value for one in operation.aggregates if one.value))
    view, columns = _events_view(sql, operation, values)
    cutoff, unit = _ticks(sql, operation.cutoff, slots, otherwise=float("inf"))
    query = script.events(view, columns, _key(sql, operation.by, slots))
    query = replace(query, conditions=(*query.conditions, f"tick < {cutoff}"))

    def limit(span: Formula | float) -> Value:
        given = sql.formula(span, slots) if isinstance(span, Call | Slot) else script.constant(span)
        ticks = f"CASE WHEN {given} < 0 THEN 0 ELSE {given} END * {script.constant(unit)}"
        return script.let(f"{cutoff} - {ticks if unit == 1 else f'round({ticks})'}")

    def window(one: Aggregate) -> _Window:
        column = "tick" if one.value is None else f"value{values.index(one.value)}"
        conditions = [f"{column} IS NOT NULL", f"tick < {limit(one.end)}"]
        conditions += [] if one.start is None else [f"tick >= {limit(one.start)}"]
        return _Window(column, columns[column].kind, " AND ".join(conditions))

    windows = list(map(window, operation.aggregates))
    # The last value takes a pass of its own, which finds the last time.
    latest = script.select([(one.of("max(tick)"), "number") for one in windows], query)
    statistics = [
        window.statistic(one.statistic, last, cutoff, script.constant(unit))
        for one, window, last in zip(operation.aggregates, windows, latest, strict=True)
    ]
    written = {}
    for one, value in zip(operation.aggregates, script.select(statistics, query), strict=True):
        if one.statistic in (*_COUNTS, "sum"):
            value = script.let(f"coalesce({value}, 0)")
        written[one.name] = finite(script, str(value)) if value.kind == "number" else value
    return written


@dataclass(frozen=True)
class _Window:
    """The events that an aggregate sees, and their column that it reads."""

    column: str
    kind: Kind
    condition: str

    def of(self, aggregate: str) -> str:
        return f"{aggregate} FILTER (WHERE {self.condition})"

    def statistic(self, name: str, latest: Value, cutoff: Value, unit: str) -> tuple[str, Kind]:
        column, of = self.column, self.of
        if name in _COUNTS:
            return f"CAST({of(f'count({_COUNTS[name].format(column)})')} AS FLOAT8)", "number"
        if name.startswith("since_"):
            return of(
                f"{'min' if name == 'since_last' else 'max'}({cutoff} - tick)"
            ) + f" / {unit}", "number"
        if name == "last":
            ties = replace(self, condition=f"{self.condition} AND tick = {latest}")
            if self.kind in NUMERIC:
                return ties.statistic("mean", latest, cutoff, unit)
            return ties.of(
                f"min({column}" + ' COLLATE "C"' * (self.kind == "text") + ")"
            ), self.kind
        sql = of(_OF_NUMBERS[name].format(column, f"(tick - {cutoff}) / {unit}"))
        return sql, "number"


def _events_view(
    sql: Sql, operation: History, values: list[Formula]
) -> tuple[str, dict[str, Value]]:
    """Define a view of each event's key, time and values. Return its name, and all but the key."""
    inner = type(sql)(script := type(sql.target)(sql.target), sql.related)
    schema = sql.related[operation.table_name].select(operation.table_reads())
    slots = inner.run(operation.joins, read_inputs(script, list(schema)))
    columns = {"tick": _ticks(inner, operation.time, slots, otherwise=0.0)[0]}
    columns |= {f"value{at}": inner.formula(value, slots) for at, value in enumerate(values)}
    outputs = {"key": _key(inner, operation.keys, slots), **columns}
    script.define(name := script.unused_name("events"), identifier(operation.table_name), outputs)
    return name, columns


def _key(sql: Sql, keys: tuple[Formula, ...], slots: Slots) -> Value:
    levels = (read_as(sql.target, sql.formula(key, slots), "level") for key in keys)
    return sql.target.let(f" || {sql.target.text(MARK)} || ".join(map(str, levels)) or "''", "text")


def _ticks(sql: Sql, clock: Formula | None, slots: Slots, otherwise: float) -> tuple[Value, float]:
    script = sql.target
    if clock is None:
        return script.let(script.constant(otherwise)), 1
    if (value := sql.formula(clock, slots)).kind != "date":
        return value, 1
    return script.let(
        f"CAST({script.microseconds(value)} AS DOUBLE PRECISION)"
    ), MICROSECONDS_PER_DAY
