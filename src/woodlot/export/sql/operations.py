"""A program's operations in SQL."""

from collections.abc import Mapping

import polars as pl

from woodlot.export.lowering import Exporter, compute, filling
from woodlot.export.patterns import MARK
from woodlot.export.sql.events import history
from woodlot.export.sql.script import Kind, Query, Sql, Value, total
from woodlot.runtime.embedding import EmbeddingScore
from woodlot.runtime.events import History
from woodlot.runtime.lookups import AsOf, Lookup, TokenSum
from woodlot.runtime.operations import Compute, Fill, Python, Watch
from woodlot.runtime.past import Past
from woodlot.runtime.slots import is_date

Slots = Mapping[str, Value]

# Stand-ins for a missing key, since `=` can use an index and IS NOT DISTINCT FROM cannot.
_MISSING_KEY = {"text": MARK, "integer": -(2**63) + 1, "number": float("nan")}


def _lookup(sql: Sql, lookup: Lookup, slots: Slots) -> Slots:
    script, keys, conditions = sql.target, [], []
    for place, (formula, column) in enumerate(zip(lookup.by, lookup.keys, strict=True)):
        key = sql.formula(formula, slots)
        kind = "number" if key.kind == "whole" else key.kind
        missing = _MISSING_KEY[kind]
        keys.append(column.cast(pl.Series([missing]).dtype).fill_null(missing).alias(f"key{place}"))
        spelled = missing if kind == "integer" else script.constant(missing)
        conditions.append(f"key{place} = {script.let(f'coalesce({key}, {spelled})', kind)}")
    return _found(sql, "lookup", keys, lookup.values, conditions)


def _as_of(sql: Sql, as_of: AsOf, slots: Slots) -> Slots:
    keys, conditions = [pl.Series("start", as_of.starts)], []
    if as_of.group is not None:
        keys.insert(0, pl.Series("key0", as_of.groups))
        conditions.append(f"key0 = {sql.formula(as_of.group, slots)}")
    # Of entries that start together, the last counts.
    is_last = pl.DataFrame(keys).select(pl.struct(pl.all()).is_last_distinct()).to_series()
    values = as_of.values.filter(is_last.extend_constant(True, 1))
    latest = "start", sql.formula(as_of.position, slots)
    return _found(sql, "as_of", [key.filter(is_last) for key in keys], values, conditions, latest)


def _found(
    sql: Sql,
    purpose: str,
    keys: list[pl.Series],
    values: pl.DataFrame,
    conditions: list[str],
    latest: tuple[str, Value] | None = None,
) -> Slots:
    """Find a row's values among all but the last row of `values`, which is for the others."""
    script, kinds = sql.target, [_kind(column) for column in values]
    if not len(keys[0]) or not kinds:
        casts = (
            f"CAST({script.constant(one[-1])} AS {script.types[_kind(one)]})" for one in values
        )
        return dict(zip(values.columns, map(script.let, casts, kinds), strict=True))
    stored = [
        one.head(-1).cast(pl.String if _kind(one) in ("text", "date") else pl.Float64)
        for one in values
    ]
    frame = pl.DataFrame([*keys, *(one.alias(f"value{at}") for at, one in enumerate(stored))])
    equal = keys[: len(conditions)]
    most_varied = max(equal, key=pl.Series.n_unique).name if equal else ""
    table = script.table(purpose, frame, most_varied, latest[0] if latest else "")
    columns = [(f"CAST(value{at} AS {script.types[kind]})", kind) for at, kind in enumerate(kinds)]
    is_found, *found = script.select(
        [("TRUE", "truth"), *columns], Query(table, tuple(conditions), latest=latest)
    )
    return {
        column.name: script.let(
            f"CASE WHEN {is_found} THEN {value} ELSE {script.constant(column[-1])} END", value.kind
        )
        for column, value in zip(values, found, strict=True)
    }


def _kind(column: pl.Series) -> Kind:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return "number" if column.dtype.is_float() else "whole"
    return "date" if is_date(column) else "text"


def _token_sum(sql: Sql, operation: TokenSum, slots: Slots) -> Slots:
    script, words = sql.target, sql.formula(operation.split, slots)
    if operation.pairs:
        places = script.let(script.counting(f"array_length({words}, 1) - 1"), "integers")
        pairs = script.mapped(places, lambda at: f"{words}[{at}] || ' ' || {words}[{at} + 1]")
        words = script.let(f"{words} || {pairs}", "texts")
    terms = script.distinct_items(words)
    weights = {f"weight{at}": column for at, column in enumerate(operation.weights.T)}
    table = script.table("tokens", pl.DataFrame({"token": operation.tokens} | weights), "token")
    queries = [Query(f"{terms}, {table}", ("token = item",), is_aggregate=True)]
    if length := operation.subwords:
        starts = f"unnest({script.counting(f'length(item) + 3 - {length}')}) AS starts(place)"
        conditions = (
            f"token = '#' || substr('<' || item || '>', place, {length})",
            "strpos(item, ' ') = 0",
            f"NOT EXISTS (SELECT 1 FROM {table} AS known WHERE known.token = item)",
        )
        queries.append(Query(f"{terms}, {starts}, {table}", conditions, is_aggregate=True))
    sums = [script.select([(f"sum({one})", "number") for one in weights], q) for q in queries]
    norm = "1"
    if operation.normalised:
        size = "CAST(sum(length(item)) AS DOUBLE PRECISION)"
        (characters,) = script.select([(size, "number")], Query(terms, is_aggregate=True))
        norm = f"sqrt(greatest({characters}, 1))"
    return {
        name: script.let(
            f"{total([f'coalesce({one}, 0)' for one in own])} / {norm} + {script.constant(bias)}"
        )
        for name, bias, *own in zip(operation.outputs, operation.bias, *sums, strict=True)
    }


OPERATIONS: dict[type, Exporter] = {
    Compute: compute,
    Watch: lambda sql, watch, slots: {},
    Lookup: _lookup,
    AsOf: _as_of,
    TokenSum: _token_sum,
    Fill: filling,
    History: history,
    EmbeddingScore: "it runs a pretrained text model",
    Past: "it reads the history of a series",
    Python: "it runs Python code",
}
