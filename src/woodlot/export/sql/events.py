"""Aggregates of a related table in SQL, over the database's own table of that name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from woodlot.export.patterns import MARK
from woodlot.export.sql.reading import NUMERIC, finite, read_as, read_inputs
from woodlot.export.sql.script import Kind, Sql, Value, identifier
from woodlot.runtime.events import Aggregate, History
from woodlot.runtime.formulas import Call, Formula
from woodlot.runtime.slices import DIGITS, MAX_DECIMALS, ROUNDING
from woodlot.runtime.slots import MICROSECONDS_PER_DAY, Slot

Slots = Mapping[str, Value]

_COUNTS = {"count": "*", "distinct_times": "DISTINCT tick", "distinct": "DISTINCT {}"}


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
    # A first pass finds each window's last time and largest size.
    firsts = script.select([column for one in windows for column in one.first_pass()], query)
    statistics = [
        window.statistic(one.statistic, latest, largest, cutoff, script.constant(unit))
        for one, window, latest, largest in zip(
            operation.aggregates, windows, firsts[::2], firsts[1::2], strict=True
        )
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

    def first_pass(self) -> list[tuple[str, Kind]]:
        return [(self.of(one), "number") for one in ("max(tick)", f"max(abs({self.column}))")]

    def statistic(
        self, name: str, latest: Value, largest: Value, cutoff: Value, unit: str
    ) -> tuple[str, Kind]:
        if name == "last":
            self = replace(self, condition=f"{self.condition} AND tick = {latest}")
        column, of, n_events = self.column, self.of, self.of("count(*)")
        if name == "last" and self.kind not in NUMERIC:
            return of(f"min({column}" + ' COLLATE "C"' * (self.kind == "text") + ")"), self.kind
        if name in _COUNTS:
            return f"CAST({of(f'count({_COUNTS[name].format(column)})')} AS FLOAT8)", "number"
        # Leading and trailing bits each add up exactly, so a refund cancels its sale in any order.
        leading = f"({column} + {largest} * {2**26} - {largest} * {2**26})"
        total = f"({of(f'sum({leading})')} + {of(f'sum({column} - {leading})')})"
        mean = _rounded(f"{total} / NULLIF({n_events}, 0)")
        low, high = of(f"min({column})"), of(f"max({column})")
        pairs = f"{column}, (tick - {latest}) / {unit}"
        is_flat = f"{low} = {high} OR abs({of(f'corr({pairs})')}) < {ROUNDING}"
        slope = _rounded(of(f"regr_slope({pairs})"))
        spelled = {
            "sum": _rounded(total),
            "mean": mean,
            "min": low,
            "max": high,
            "sd": _rounded(f"{of(f'stddev_samp({column})')} * sign({high} - {low})"),
            "trend": f"CASE WHEN {of('min(tick)')} < {of('max(tick)')} "
            f"THEN CASE WHEN {is_flat} THEN 0 ELSE {slope} END END",
            "last": f"CASE WHEN {n_events} > 1 THEN {mean} ELSE {low} END",
            "since_last": of(f"min({cutoff} - tick)") + f" / {unit}",
            "since_first": of(f"max({cutoff} - tick)") + f" / {unit}",
        }
        return spelled[name], "number"


def _rounded(number: str) -> str:
    size = f"floor(log10(greatest(abs({number}), 1e-300)))"
    scale = f"power(CAST(10 AS FLOAT8), least(greatest({DIGITS - 1} - {size}, 0), {MAX_DECIMALS}))"
    return f"floor({number} * {scale} + 0.5) / {scale}"


def _events_view(
    sql: Sql, operation: History, values: list[Formula]
) -> tuple[str, dict[str, Value]]:
    """Define a view of each event's key, time and values. Return its name, and all but the key."""
    inner = type(sql)(script := type(sql.target)(sql.target), sql.related)
    schema = sql.related[operation.table_name].select(operation.table_reads())
    table = identifier(operation.table_name)
    slots = inner.run(operation.joins, read_inputs(script, table, list(schema)))
    columns = {"tick": _ticks(inner, operation.time, slots, otherwise=0.0)[0]}
    columns |= {f"value{at}": inner.formula(value, slots) for at, value in enumerate(values)}
    outputs = {"key": _key(inner, operation.keys, slots), **columns}
    script.define(name := script.unused_name("events"), table, outputs)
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
