"""PostgreSQL's script: a function that scores one row, and a view that calls it.

As one query, a model would pass the limit on columns, and the server's JIT compiler would spend
minutes on its trees. A function also lets a filter on the view apply before any row is scored.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Literal

from woodlot.export.sql.script import (
    VIEW,
    Query,
    Script,
    Step,
    Value,
    identifier,
    resolved,
    total,
)

# The natural logarithms of the largest and the smallest double, rounded inwards.
_OVERFLOW, _UNDERFLOW = 709.78, -744


class Postgres(Script):
    """Spells a script for PostgreSQL."""

    engine = "postgres"
    types = {  # noqa: RUF012
        **dict.fromkeys(["number", "whole"], "FLOAT8"),
        **{"integer": "BIGINT", "text": "TEXT", "date": "TIMESTAMP", "truth": "BOOLEAN"},
        **{"texts": "TEXT[]", "numbers": "FLOAT8[]", "integers": "INTEGER[]"},
    }
    list_brackets = "{}"
    max_name_bytes = 63
    opening = f"""SET client_encoding = 'UTF8';
BEGIN;
SET LOCAL client_min_messages = warning;
DO $$ DECLARE earlier NAME; BEGIN
  FOR earlier IN SELECT left(proname, -6) FROM pg_proc
    WHERE proname ~ '^{VIEW}(_events_[0-9]+)?_score$' AND pronamespace = (
      SELECT oid FROM pg_namespace WHERE nspname = current_schema)
    ORDER BY substring(proname FROM '[0-9]+')::integer DESC NULLS FIRST
  LOOP EXECUTE format('DROP VIEW IF EXISTS %1$s; DROP FUNCTION %1$s_score', earlier); END LOOP;
END $$;"""

    def fold(self, name: str) -> str:
        return name

    def quoted(self, text: str) -> str:
        # An E string means the same whatever `standard_conforming_strings` is.
        return "E" * ("\\" in text) + "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"

    def double(self, digits: str) -> str:
        return f"{digits}::float8"

    def indexing(self, table: str, key: str, order: str) -> str:
        if not (columns := ", ".join(filter(None, (key, order)))):
            return ""
        # Only a hash index takes keys of any length.
        method = "btree" if order else "hash"
        return f"\nCREATE INDEX ON {table} USING {method} ({columns});\nANALYZE {table};"

    def input_number(self, column: str) -> Value:
        text = self.given(f"CAST({column} AS TEXT)", "text")
        return self.let(
            f"CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE CAST({text} AS FLOAT8) END"
        )

    def has_type(self, column: str, name: str) -> str:
        return f"CAST(pg_typeof({column}) AS TEXT) = '{name.lower()}'"

    def microseconds(self, moment: object) -> str:
        return f"CAST(extract(epoch FROM {moment}) * 1000000 AS BIGINT)"

    def product(self, left: object, right: object) -> str:
        return self._within_range(left, "*", right)

    def quotient(self, left: object, right: object) -> str:
        by_zero = f"{left} * {self.constant(float('inf'))}"
        otherwise = self._within_range(left, "/", f"NULLIF({right}, 0)")
        return f"CASE WHEN {right} = 0 THEN {by_zero} ELSE {otherwise} END"

    def remainder(self, left: object, right: object) -> str:
        # Only NUMERIC has the operator, and a cast to it would keep 15 digits. A double's bits
        # give it exactly, as a whole number times a power of 2.
        def exact(number: object) -> str:
            bits = f"CAST(CAST('x' || encode(float8send({number}), 'hex') AS BIT(64)) AS BIGINT)"
            power = f"power(CAST(2 AS NUMERIC), greatest(({bits} >> 52) & 2047, 1))"
            whole = f"(({bits} & {2**52 - 1}) + least(({bits} >> 52) & 2047, 1) * {2**52})"
            return f"{whole} * {power}"

        scaled = f"CAST(mod({exact(left)}, {exact(right)}) AS NUMERIC(1000, 360))"
        return f"(sign({left}) * CAST({scaled} / power(CAST(2 AS NUMERIC), 1075) AS FLOAT8))"

    def dot(self, values: Sequence[Value], weights: Iterable[float]) -> str:
        pairs = zip(values, weights, strict=True)
        return total([f"{value} * {self.constant(weight)}" for value, weight in pairs])

    def significant(self, number: object) -> str:
        return f"CAST(CAST(CAST({number} AS NUMERIC) AS FLOAT8) AS TEXT)"

    def is_among(self, item: object, items: str) -> str:
        return f"({item} = ANY({items}))"

    def matches(self, text: object, pattern: str) -> str:
        return f"({text} ~ {pattern})"

    def first_match(self, text: object, pattern: str, group: int) -> str:
        return f"(regexp_match({text}, {pattern}))[1]"

    def all_matches(self, text: Value, pattern: str) -> str:
        found = f"ARRAY(SELECT (regexp_matches({text}, {pattern}, 'g'))[1])"
        return f"CASE WHEN {text} IS NOT NULL THEN {found} END"

    def mapped(self, items: Value, function: Callable[[str], str]) -> str:
        changed = f"ARRAY(SELECT {function('item')} FROM unnest({items}) AS item)"
        return f"CASE WHEN {items} IS NOT NULL THEN {changed} END"

    def distinct_items(self, items: Value) -> str:
        return f"(SELECT DISTINCT unnest({items}) AS item) AS items"

    def counting(self, last: str) -> str:
        return f"ARRAY(SELECT generate_series(1, {last}))"

    def summed(self, numbers: Value) -> str:
        return f"(SELECT sum(item) FROM unnest({numbers}) AS item)"

    def characters(self, text: object) -> str:
        return f"string_to_array({text}, NULL)"

    def normalized(self, text: object) -> str:
        return f"normalize({text}, NFC)"

    def simple_lower(self, text: Value) -> str:
        return self.cased("lower", text)

    def cased(self, function: Literal["upper", "lower"], text: Value) -> str:
        return f'{function}({text} COLLATE "und-x-icu")'

    def walk(self, nodes: str, n_trees: int, cells: Value, child: str) -> Query:
        # OFFSET keeps the planner from joining the whole table, where the index finds one node.
        node = (
            f"LATERAL (SELECT *, {cells}[feature] AS cell FROM {nodes} "
            "WHERE id = walk.id OFFSET 0) AS node"
        )
        prelude = f"""WITH RECURSIVE walk(id) AS (
    SELECT generate_series(0, {n_trees - 1})
    UNION ALL
    SELECT {child} FROM walk, {node} WHERE feature IS NOT NULL)
  """
        return Query(f"walk, {node}", ("feature IS NULL",), is_aggregate=True, prelude=prelude)

    def events(self, view: str, columns: Mapping[str, Value], key: Value) -> Query:
        # The view groups all events once, and hands them to each call. Keys are computed, so a
        # search of the table itself could use no index.
        self._grouped.append(
            "(SELECT jsonb_object_agg(key, own) FROM (SELECT key, "
            "jsonb_agg(to_jsonb(event) - 'key') AS own "
            f"FROM {view} AS event WHERE key IS NOT NULL GROUP BY key) AS grouped)"
        )
        declared = ", ".join(f"{name} {self.types[one.kind]}" for name, one in columns.items())
        source = f"jsonb_to_recordset(${len(self._grouped) + 1} -> {key}) AS event({declared})"
        return Query(source, is_aggregate=True)

    def define(
        self, name: str, table: str, outputs: Mapping[str, Value], keeps_columns: bool = False
    ) -> None:
        cells = ",\n  ".join(f"CAST({sql} AS TEXT)" for sql in self.inputs.values())
        arguments = ",\n  ".join([f"CAST(ARRAY[{cells}] AS TEXT[])", *self._grouped])
        statements = [
            self._function(f"{name}_score", list(outputs.values())),
            f"CREATE VIEW {name} AS SELECT {'given.*, ' * keeps_columns}scored.*\n"
            f"FROM {table} AS given, LATERAL {name}_score({arguments}) AS scored;",
        ]
        # `*` can leave no column out, so one that has an output's name makes way afterwards.
        for place, output in enumerate(outputs):
            attempt = (
                f"ALTER VIEW {name} RENAME {identifier(output)} TO {identifier('input_' + output)}"
            )
            code = f"BEGIN {attempt}; EXCEPTION WHEN undefined_column THEN END"
            statements += [f"DO {_block(code)};"] * keeps_columns
            statements += [
                f"ALTER VIEW {name} RENAME {VIEW}_output_{place} TO {identifier(output)};"
            ]
        self.statements.append("\n".join(statements))

    @cached_property
    def _grouped(self) -> list[str]:
        return []

    def _function(self, name: str, outputs: list[Value]) -> str:
        steps = self.needed(outputs)
        values = [*self.inputs, *(value for step in steps for value in step.values)]
        lines = ["DECLARE", *(f"  {value} {self.types[value.kind]};" for value in values), "BEGIN"]
        lines += [f"  {value} := cells[{place}];" for place, value in enumerate(self.inputs, 1)]
        lines += map(_statement, steps)
        lines += [f"  RETURN QUERY SELECT {', '.join(map(str, outputs))};", "END"]
        columns = (f"{VIEW}_output_{at} {self.types[one.kind]}" for at, one in enumerate(outputs))
        body = _block(resolved("\n" + "\n".join(lines) + "\n"))
        return (
            f"CREATE FUNCTION {name}(cells TEXT[]{', JSONB' * len(self._grouped)})\n"
            f"RETURNS TABLE ({', '.join(columns)})\n"
            "LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1\nSET search_path FROM CURRENT "
            "SET jit = off SET extra_float_digits = 3 SET plan_cache_mode = force_generic_plan\n"
            "SET enable_hashjoin = off SET enable_mergejoin = off\n"
            f"AS {body};"
        )

    def _within_range(self, left: object, operator: str, right: object) -> str:
        """PostgreSQL raises an error where a result would become infinite or 0."""
        sizes = (f"ln(greatest(abs({one}), 5e-324::float8))" for one in (left, right))
        size = (" + " if operator == "*" else " - ").join(sizes)
        sign = f"sign({left}) * sign({right})"
        return (
            f"CASE WHEN {size} > {_OVERFLOW} THEN {sign} * {self.constant(float('inf'))} "
            f"WHEN {size} < {_UNDERFLOW} THEN {sign} * 0 ELSE {left} {operator} {right} END"
        )


def _statement(step: Step) -> str:
    targets, columns = ", ".join(map(str, step.values)), ", ".join(step.values.values())
    if (query := step.query) is None:
        return f"  {targets} := ({columns});"
    conditions, order = query.conditions, ""
    if query.latest is not None:
        column, value = query.latest
        conditions, order = (
            (*conditions, f"{column} <= {value}"),
            f" ORDER BY {column} DESC LIMIT 1",
        )
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return f"  {query.prelude}SELECT {columns} INTO {targets}\n  FROM {query.source}{where}{order};"


def _block(code: str) -> str:
    """Quote code between marks that no text within it holds."""
    mark = next(mark for number in count() if (mark := f"$code{number}$") not in code + "$")
    return f"{mark}{code}{mark}"
