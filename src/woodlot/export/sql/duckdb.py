"""DuckDB's script: a chain of common table expressions, each of which adds columns to all rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal

import polars as pl

from woodlot.export.patterns import character_class
from woodlot.export.sql.script import VIEW, Query, Script, Step, Value, identifier, resolved

_ROWS = "\0rows\0"


class DuckDB(Script):
    """Spells a script for DuckDB."""

    engine = "re2"
    types = {  # noqa: RUF012
        **dict.fromkeys(["number", "whole"], "DOUBLE"),
        **{"integer": "BIGINT", "text": "TEXT", "date": "TIMESTAMP", "truth": "BOOLEAN"},
        **{"texts": "TEXT[]", "numbers": "DOUBLE[]", "integers": "BIGINT[]"},
    }
    list_brackets = "[]"
    opening = "BEGIN;"

    def fold(self, name: str) -> str:
        return name.encode().lower().decode()

    def quoted(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def double(self, digits: str) -> str:
        return digits if "e" in digits else f"{digits}e0"

    def indexing(self, table: str, key: str, order: str) -> str:
        return ""

    def input_number(self, column: str) -> Value:
        # A FLOAT or a DECIMAL is the number that it prints as, which a direct cast may miss.
        is_exact = f"typeof({column}) IN ('DOUBLE', 'BIGINT', 'INTEGER', 'BOOLEAN')"
        printed = f"CAST(CAST({column} AS TEXT) AS DOUBLE)"
        choice = f"CASE WHEN {is_exact} THEN CAST({column} AS DOUBLE) ELSE {printed} END"
        return self.given(choice, "number")

    def has_type(self, column: str, name: str) -> str:
        return f"typeof({column}) = '{name}'"

    def microseconds(self, moment: object) -> str:
        return f"epoch_us({moment})"

    def product(self, left: object, right: object) -> str:
        return f"{left} * {right}"

    def quotient(self, left: object, right: object) -> str:
        by_zero = f"{left} * {self.constant(float('inf'))}"
        return f"CASE WHEN {right} = 0 THEN {by_zero} ELSE {left} / NULLIF({right}, 0) END"

    def remainder(self, left: object, right: object) -> str:
        return f"({left} % {right})"

    def dot(self, values: Sequence[Value], weights: Iterable[float]) -> str:
        return f"list_dot_product({self.let(self.array(values), 'numbers')}, {self.array(weights)})"

    def significant(self, number: object) -> str:
        return f"printf('%.15g', {number})"

    def is_among(self, item: object, items: str) -> str:
        return f"list_contains({items}, {item})"

    def matches(self, text: object, pattern: str) -> str:
        return f"regexp_matches({text}, {pattern})"

    def first_match(self, text: object, pattern: str, group: int) -> str:
        # `regexp_extract` would not tell an empty match from none.
        return f"regexp_extract_all({text}, {pattern}, {group})[1]"

    def all_matches(self, text: Value, pattern: str) -> str:
        return f"regexp_extract_all({text}, {pattern})"

    def mapped(self, items: object, function: Callable[[str], str]) -> str:
        return f"list_transform({items}, lambda item: {function('item')})"

    def distinct_items(self, items: Value) -> str:
        return f"unnest({self.let(f'list_distinct({items})', 'texts')}) AS items(item)"

    def counting(self, last: str) -> str:
        return f"generate_series(1, {last})"

    def summed(self, numbers: Value) -> str:
        return f"list_sum({numbers})"

    def characters(self, text: object) -> str:
        return f"string_split({text}, '')"

    def normalized(self, text: object) -> str:
        return f"nfc_normalize({text})"

    def simple_lower(self, text: Value) -> str:
        return f"lower({text})"

    def cased(self, function: Literal["upper", "lower"], text: Value) -> str:
        # DuckDB changes one character into one, whatever stands beside it.
        special, becomes = _expanding(function)
        place = f"list_position({self.array(special, 'texts')}, item)"
        expanded = f"coalesce(({self.array(becomes, 'texts')})[{place}], item)"
        prepared = self.mapped(self.characters(text), lambda _: expanded)
        prepared = f"array_to_string({prepared}, '')"
        if function == "lower":
            cased, ignored, other = (
                character_class(one, "re2")
                for one in (r"[\p{Cased}--\p{CI}]", r"\p{CI}", r"[^\p{Cased}\p{CI}]")
            )
            final_sigma = self.text(f"({cased}{ignored}*)Σ({ignored}*(?:{other}|$))")
            prepared = rf"regexp_replace({prepared}, {final_sigma}, '\1ς\2', 'g')"
        is_ascii = f"strlen({text}) = length({text})"
        return f"{function}(CASE WHEN {is_ascii} THEN {text} ELSE {prepared} END)"

    def walk(self, nodes: str, n_trees: int, cells: Value, child: str) -> Query:
        prelude = f"""WITH RECURSIVE walk(row, id) AS (
    SELECT row, CAST(range AS INTEGER) FROM {_ROWS}, range({n_trees})
    UNION ALL
    SELECT row, {child} FROM (
      SELECT row, node.*, {cells}[feature] AS cell
      FROM walk JOIN {nodes} AS node USING (id) JOIN {_ROWS} USING (row)
      WHERE feature IS NOT NULL) AS node)
  """
        conditions = "walk.row = stage.row", "node.id = walk.id", "node.feature IS NULL"
        return Query(f"walk, {nodes} AS node", conditions, is_aggregate=True, prelude=prelude)

    def events(self, view: str, columns: Mapping[str, Value], key: Value) -> Query:
        return Query(view, (f"key = {key}",), is_aggregate=True)

    def define(
        self, name: str, table: str, outputs: Mapping[str, Value], keeps_columns: bool = False
    ) -> None:
        first = [
            "row_number() OVER () AS row",
            *(f"{sql} AS {one}" for one, sql in self.inputs.items()),
        ]
        last = [f"{value} AS {identifier(output)}" for output, value in outputs.items()]
        if keeps_columns:
            # As one struct, the table's columns cannot be taken for any of ours.
            first.insert(1, "struct_pack(*COLUMNS(*)) AS given")
            moved = (f"{identifier(one)} AS {identifier('input_' + one)}" for one in outputs)
            last.insert(0, f"given.* RENAME ({', '.join(moved)})")
        stages = self._stages(outputs.values())
        parts = [f"{VIEW}_stage_0 AS (SELECT {_listed(first)}\n  FROM {table} AS given)"]
        parts += [part for depth, steps in enumerate(stages) for part in _stage(steps, depth)]
        chain, order = ",\n".join(parts), " ORDER BY row" * keeps_columns
        self.statements.append(
            resolved(
                f"CREATE OR REPLACE VIEW {name} AS WITH\n{chain}\n"
                f"SELECT {_listed(last)}\nFROM {VIEW}_stage_{len(stages)}{order};"
            )
        )

    def _stages(self, outputs: Iterable[Value]) -> list[list[Step]]:
        """Put each step in the first stage that has all that it reads.

        A stage with a query is stored whole, so what no query needs waits until after the last.
        """
        stages: dict[int, list[Step]] = defaultdict(list)
        ready: dict[int, int] = defaultdict(int)
        steps = self.needed(outputs)
        early = self.needed(value for step in steps if step.query for value in step.values)
        for group in (early, steps):
            first = max(ready.values(), default=0)
            for step in group:
                if numbers := [one.number for one in step.values if not ready[one.number]]:
                    depth = max([first, *(ready[number] for number in step.reads())])
                    stages[depth].append(step)
                    ready.update(dict.fromkeys(numbers, depth + 1))
        return [stages[depth] for depth in sorted(stages)]


def _stage(steps: list[Step], depth: int) -> Iterator[str]:
    rows, columns, joins = f"{VIEW}_stage_{depth}", ["stage.*"], ""
    for step in steps:
        named = [f"{sql} AS {value}" for value, sql in step.values.items()]
        if (query := step.query) is None:
            columns += named
            continue
        source, conditions = f"{rows} AS stage, {query.source}", query.conditions
        if query.latest is not None:
            conditions = (*conditions, f"{query.latest[1]} >= {query.latest[0]}")
            source = f"{rows} AS stage ASOF JOIN {query.source} ON {' AND '.join(conditions)}"
        elif conditions:
            source += f" WHERE {' AND '.join(conditions)}"
        name = f"{VIEW}_found_{next(iter(step.values)).number}"
        yield (
            f"{name} AS ({query.prelude.replace(_ROWS, rows)}SELECT stage.row, {', '.join(named)}\n"
            f"  FROM {source}{' GROUP BY stage.row' * query.is_aggregate})"
        )
        columns += map(str, step.values)
        joins += f"\n  LEFT JOIN {name} ON {name}.row = stage.row"
    yield f"{VIEW}_stage_{depth + 1} AS (SELECT {_listed(columns)}\n  FROM {rows} AS stage{joins})"


def _listed(columns: list[str]) -> str:
    return ",\n  ".join(columns)


@cache
def _expanding(function: str) -> tuple[pl.Series, pl.Series]:
    """Return the characters whose other case is several characters, and those."""
    characters = pl.Series([chr(code) for code in (*range(0xD800), *range(0xE000, 0x10000))])
    changed = getattr(characters.str, f"to_{function}case")()
    is_longer = changed.str.len_chars() > 1
    return characters.filter(is_longer), changed.filter(is_longer)
