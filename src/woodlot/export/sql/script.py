"""A model's SQL in the making: values in the order of their need, and the tables that they read."""

import math
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from woodlot.errors import notify
from woodlot.export.columns import distinct_names
from woodlot.export.lowering import Lowering, Unsupported
from woodlot.export.patterns import Engine

VIEW = "predictions"

Kind = Literal[
    "number", "whole", "integer", "text", "date", "truth", "texts", "numbers", "integers"
]
"""A "whole" number is a double that is spelled without a point. An "integer" has 64 bits."""

# No literal holds a NUL, so a user's text is never taken for a value's name.
_MENTION = re.compile("\0([0-9]+)\0")
_CONTROL = re.compile("([\x01-\x1f\x7f\x85\u2028\u2029])")


@dataclass(frozen=True)
class Value:
    """Something that each row has. In an f-string it stands for itself."""

    number: int
    kind: Kind
    n_levels: int = 0
    """Of a category's code."""
    digits: "Value | None" = None
    """Of an input's number, its own spelling, which may be longer than a double holds."""

    def __str__(self) -> str:
        return f"\0{self.number}\0"


@dataclass(frozen=True)
class Query:
    """Where a row finds values: in the one matching row of `source`, or in aggregates of all.

    `latest` is a column and a value: the match with the greatest one not above that is taken.
    `prelude` holds the recursive tables that `source` names. Without a match, values are NULL.
    """

    source: str
    conditions: tuple[str, ...] = ()
    is_aggregate: bool = False
    latest: tuple[str, Value] | None = None
    prelude: str = ""


@dataclass(frozen=True)
class Step:
    """The SQL of one value, or of several from a query."""

    values: dict[Value, str]
    query: Query | None = None

    def reads(self) -> set[int]:
        """Return the numbers of the values that it mentions."""
        parts = list(self.values.values())
        if query := self.query:
            parts += [query.source, query.prelude, *query.conditions, *map(str, query.latest or ())]
        return {int(number) for part in parts for number in _MENTION.findall(part)}


class Script:
    """Collects steps and tables. A subclass spells them for one database."""

    engine: Engine
    types: Mapping[str, str]
    max_name_bytes: int | None = None

    opening: str
    """The statements that begin the script's transaction."""

    def __init__(self, parent: Self | None = None) -> None:
        """A script with a `parent` is for another view in the same file."""
        self.steps: list[Step] = []
        self.statements: list[str] = [] if parent is None else parent.statements
        self.inputs: dict[Value, str] = {}
        self._known: dict[tuple[str, Kind], Value] = {}
        self._n_values = 0

    def let(self, sql: str, kind: Kind = "number") -> Value:
        """Name an expression, so that it is computed once however often it is mentioned."""
        if (sql, kind) not in self._known:
            self._known[sql, kind] = value = self._new(kind)
            self.steps.append(Step({value: sql}))
        return self._known[sql, kind]

    def select(self, columns: Iterable[tuple[str, Kind]], query: Query) -> list[Value]:
        """Name the columns of a query."""
        values = {self._new(kind): sql for sql, kind in columns}
        self.steps.append(Step(values, query))
        return list(values)

    def given(self, sql: str, kind: Kind) -> Value:
        """Name an expression over the input table's own columns."""
        self.inputs[value := self._new(kind)] = sql
        return value

    def names(self, names: list[str], told: Container[str]) -> dict[str, str]:
        """Map names to those in the database, with a notice where one of `told` differs."""
        held = dict(zip(names, distinct_names(names, self.fold, self.max_name_bytes), strict=True))
        for name, own in held.items():
            if name != own and name in told:
                notify(f"The database cannot hold the name {name!r}, so that column is {own!r}.")
        return held

    def unused_name(self, purpose: str) -> str:
        """Name the table or view that the next statement makes."""
        return f"{VIEW}_{purpose}_{len(self.statements) + 1}"

    def table(self, purpose: str, frame: pl.DataFrame, key: str = "", order: str = "") -> str:
        """Store constants that are found by `key` or in `order`, and return the table's name."""
        name = self.unused_name(purpose)
        columns = ",\n  ".join(f"{self._unnested(one)} AS {one.name}" for one in frame)
        creation = f"DROP TABLE IF EXISTS {name};\nCREATE TABLE {name} AS SELECT\n  {columns};"
        self.statements.append(creation + self.indexing(name, key, order))
        return name

    def constant(self, value: Any) -> str:
        """Spell a Python constant, or mention a value."""
        if isinstance(value, Value):
            return str(value)
        if value is None or isinstance(value, bool | np.bool_):
            return "NULL" if value is None else str(value).upper()
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, date):
            return f"CAST('{value}' AS TIMESTAMP)"
        if not math.isfinite(value):
            spelled = repr(float(value)).replace("inf", "Infinity")
            return f"CAST('{spelled}' AS DOUBLE PRECISION)"
        spelled = self.double(repr(float(value)))
        return f"({spelled})" if spelled[0] == "-" else spelled

    def text(self, text: str) -> str:
        """Quote text. Control characters go by their codes, which no editor or shell changes."""
        parts = [
            f"chr({ord(part)})" if at % 2 else self.quoted(without_nul(part))
            for at, part in enumerate(_CONTROL.split(text))
        ]
        return parts[0] if len(parts) == 1 else f"concat_ws('', {_in_groups(parts)})"

    def array(self, items: Iterable[Any], kind: Kind = "numbers") -> str:
        """Spell a list of constants or values, of which the first is number 1."""
        return f"CAST(ARRAY[{', '.join(map(self.constant, items))}] AS {self.types[kind]})"

    def needed(self, outputs: Iterable[Value]) -> list[Step]:
        """Return the steps that lead to the outputs."""
        wanted, steps = {value.number for value in outputs}, []
        for step in reversed(self.steps):
            if values := {one: sql for one, sql in step.values.items() if one.number in wanted}:
                steps.append(Step(values, step.query))
                wanted |= steps[-1].reads()
        return steps[::-1]

    def _new(self, kind: Kind) -> Value:
        self._n_values += 1
        return Value(self._n_values, kind)

    def _unnested(self, column: pl.Series) -> str:
        if column.dtype == pl.String:
            return f"unnest({self.array(column, 'texts')})"
        # A parser takes one long text far quicker than a million literals.
        if column.dtype == pl.List:
            items = column.cast(pl.List(pl.String)).list.join(",")
            cells, kind = self.list_brackets[0] + items + self.list_brackets[1], "INTEGER[]"
        else:
            cells = column.cast(pl.String).str.replace("inf", "Infinity")
            kind = {pl.Boolean: "BOOLEAN", pl.Int32: "INTEGER", pl.Int64: "BIGINT"}.get(
                type(column.dtype), "DOUBLE PRECISION"
            )
        joined = cells.fill_null("-").str.join(" ").item()
        texts = f"string_to_array('{joined}', ' ')" if len(column) else self.array([], "texts")
        return f"CAST(NULLIF(unnest({texts}), '-') AS {kind})"

    # What each database spells in its own way.

    list_brackets: str

    def fold(self, name: str) -> str:
        """Return what two names that the database takes for the same have in common."""
        raise NotImplementedError

    def quoted(self, text: str) -> str:
        """Quote text that has no control character."""
        raise NotImplementedError

    def double(self, digits: str) -> str:
        """Make a finite number's digits a double."""
        raise NotImplementedError

    def indexing(self, table: str, key: str, order: str) -> str:
        """Return the statements that make a new table quick to search."""
        raise NotImplementedError

    def input_number(self, column: str) -> Value:
        """Read a column of any numeric type, or of truth values."""
        raise NotImplementedError

    def has_type(self, column: str, name: str) -> str:
        """Test a column's declared type."""
        raise NotImplementedError

    def microseconds(self, moment: object) -> str:
        """Count the microseconds since 1970, as an integer."""
        raise NotImplementedError

    def product(self, left: object, right: object) -> str:
        """Multiply as IEEE 754 does, without an error at either end of the range."""
        raise NotImplementedError

    def quotient(self, left: object, right: object) -> str:
        """Divide as IEEE 754 does."""
        raise NotImplementedError

    def remainder(self, left: object, right: object) -> str:
        """Return the remainder, with `left`'s sign. `left` is finite, and `right` is not 0."""
        raise NotImplementedError

    def dot(self, values: Sequence[Value], weights: Iterable[float]) -> str:
        """Sum the products of values and constants."""
        raise NotImplementedError

    def significant(self, number: object) -> str:
        """Spell a number with at most 15 significant digits."""
        raise NotImplementedError

    def is_among(self, item: object, items: str) -> str:
        """Test whether a list holds an item."""
        raise NotImplementedError

    def matches(self, text: object, pattern: str) -> str:
        """Test whether a quoted pattern matches anywhere."""
        raise NotImplementedError

    def first_match(self, text: object, pattern: str, group: int) -> str:
        """Return the first match or its only group, or else NULL."""
        raise NotImplementedError

    def all_matches(self, text: Value, pattern: str) -> str:
        """Return the list of matches."""
        raise NotImplementedError

    def mapped(self, items: Value, function: Callable[[str], str]) -> str:
        """Return the list of a function of each item."""
        raise NotImplementedError

    def distinct_items(self, items: Value) -> str:
        """Return a table of a list's distinct items, in the column `item`."""
        raise NotImplementedError

    def counting(self, last: str) -> str:
        """Return the list of the integers from 1 to `last`."""
        raise NotImplementedError

    def summed(self, numbers: Value) -> str:
        """Sum a list."""
        raise NotImplementedError

    def characters(self, text: object) -> str:
        """Return the list of a text's characters."""
        raise NotImplementedError

    def normalized(self, text: object) -> str:
        """Return text in Unicode's composed form."""
        raise NotImplementedError

    def simple_lower(self, text: Value) -> str:
        """Return lower case by any rules."""
        raise NotImplementedError

    def cased(self, function: Literal["upper", "lower"], text: Value) -> str:
        """Change case by Unicode's full rules, by which ß becomes SS."""
        raise NotImplementedError

    def walk(self, nodes: str, n_trees: int, cells: Value, child: str) -> Query:
        """Take a row from each root of the table `nodes` to a leaf, which the query calls `node`.

        `child` is where a row goes from `node`, if `cell` is its value in that node's column.
        """
        raise NotImplementedError

    def events(self, view: str, columns: Mapping[str, Value], key: Value) -> Query:
        """Aggregate those rows of a view of these columns whose column `key` is the row's."""
        raise NotImplementedError

    def define(
        self, name: str, table: str, outputs: Mapping[str, Value], keeps_columns: bool = False
    ) -> None:
        """Add the statements that make a view of the outputs, after `table`'s columns if kept."""
        raise NotImplementedError


Sql = Lowering[Script, Value, list[Value]]


def identifier(name: str) -> str:
    """Quote a name."""
    return '"' + without_nul(name).replace('"', '""') + '"'


def without_nul(text: str) -> str:
    """Refuse text that SQL cannot hold."""
    if "\0" in text:
        raise Unsupported(f"the text {text[:40]!r} holds a NUL character")
    return text


def resolved(sql: str) -> str:
    """Replace each mention of a value by its name."""
    return _MENTION.sub(r"v\1", sql)


def total(terms: Sequence[str]) -> str:
    """Sum terms in a balanced tree, since a database limits an expression's depth."""
    if len(terms) <= 16:
        return f"({' + '.join(terms) or 0})"
    return f"({total(terms[: len(terms) // 2])}\n  + {total(terms[len(terms) // 2 :])})"


def _in_groups(parts: list[str]) -> str:
    """PostgreSQL lets a function have 100 arguments."""
    if len(parts) < 99:
        return ", ".join(parts)
    groups = (_in_groups(parts[start : start + 98]) for start in range(0, len(parts), 98))
    return _in_groups([f"concat_ws('', {group})" for group in groups])
