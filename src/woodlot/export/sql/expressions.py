"""A user's expression in a database's SQL, with the meaning that Polars gives it.

As in Polars, a result may be infinite or NaN on the way, and only the last is made missing.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from typing import Any

import polars as pl

from woodlot.export.expressions import FLOAT_PATTERN, Term, parse_expression
from woodlot.export.lowering import Unsupported
from woodlot.export.sql import text
from woodlot.export.sql.reading import NUMERIC, finite, in_units, read_as
from woodlot.export.sql.script import Kind, Script, Value
from woodlot.runtime.slots import MICROSECONDS_PER_DAY

_KINDS: dict[type, Kind] = {bool: "truth", int: "whole", str: "text", datetime: "date"}
_TYPES = {"INT": 31, "INTEGER": 31, "BIGINT": 63}
_DATE_PARTS = ("year", "quarter", "month", "week", "day", "dow", "isodow", "doy", "hour", "minute")
_INFINITY, _NAN = "CAST('Infinity' AS DOUBLE PRECISION)", "CAST('NaN' AS DOUBLE PRECISION)"
_LOGARITHM = f"CASE WHEN {{0}} < 0 THEN {_NAN} WHEN {{0}} = 0 THEN -{_INFINITY} ELSE LN({{0}}) END"
_PERIODIC = f"CASE WHEN abs({{0}}) >= {_INFINITY} THEN {_NAN} ELSE F({{0}}) END"
_OF_A_NUMBER = {
    "ABS": "abs({0})",
    "CBRT": "cbrt({0})",
    "CEIL": "ceil({0})",
    "FLOOR": "floor({0})",
    "SIGN": f"CASE WHEN {{0}} = {_NAN} THEN {{0}} ELSE sign({{0}}) END",
    "SQRT": f"CASE WHEN {{0}} < 0 THEN {_NAN} ELSE sqrt({{0}}) END",
    "EXP": f"CASE WHEN {{0}} > 709.78 THEN {{0}} * {_INFINITY} WHEN {{0}} < -745 THEN 0 "
    "ELSE exp({0}) END",
    "LN": _LOGARITHM,
    "LOG10": f"({_LOGARITHM}) / ln(CAST(10 AS DOUBLE PRECISION))",
    "LOG2": f"({_LOGARITHM}) / ln(CAST(2 AS DOUBLE PRECISION))",
    "LOG1P": "CASE WHEN 1 + {0} = 1 THEN {0} ELSE " + _LOGARITHM.format("(1 + {0})") + " END",
    **{name: _PERIODIC.replace("F(", f"{name}(") for name in ("SIN", "COS", "TAN")},
}


def expression(script: Script, source: str, *columns: Value) -> Value:
    """Return the value of an expression over the columns that it names."""
    floats = [replace(one, kind="number") if one.kind == "whole" else one for one in columns]
    translator = _Translator(script, floats)
    value = translator.value(parse_expression(source))
    if value.kind == "truth":
        return translator.cast(value, "whole")
    return finite(script, str(value)) if value.kind == "number" else value


class _Translator:
    def __init__(self, script: Script, columns: Sequence[Value]) -> None:
        self.script, self._columns = script, columns

    def value(self, term: Term) -> Value:
        name, parts = term.name, term.parts
        if name == "column":
            return self._columns[parts[0]]
        if name == "constant":
            return self._constant(parts[0], _KINDS.get(type(parts[0]), "number"))
        if name in _OF_A_NUMBER:
            number = self.number(parts[0])
            kind = number.kind if name in ("ABS", "SIGN") else "number"
            return self.script.let(_OF_A_NUMBER[name].format(number), kind)
        if name not in _TERMS:
            raise Unsupported(f"its expression has {name}")
        return _TERMS[name](self, *parts)

    def cast(self, value: Value, kind: Kind) -> Value:
        if value.kind == kind or (value.kind in NUMERIC and kind in NUMERIC):
            return value
        if value.kind == "truth" and kind in NUMERIC:
            return text.whole(self.script, f"CAST({value} AS INTEGER)")
        if kind == "text":
            if value.kind == "truth":
                return self.script.let(f"CAST({value} AS TEXT)", "text")
            return read_as(self.script, value, "text")
        raise Unsupported(f"its expression takes a {value.kind} for a {kind}")

    def number(self, term: Term) -> Value:
        return self.cast(self.value(term), "number")

    def text(self, term: Term) -> Value:
        return self.cast(self.value(term), "text")

    def alike(self, *terms: Term) -> tuple[list[Value], Kind]:
        """Return values of one kind: the most general among them."""
        values = [None if term.parts == (None,) else self.value(term) for term in terms]
        kinds = {value.kind for value in values if value}
        order: list[Kind] = ["text", "date", "number", "whole", "truth"]
        kind = next((kind for kind in order if kind in kinds), order[2])
        return [self.cast(one, kind) if one else self._constant(None, kind) for one in values], kind

    def _constant(self, constant: Any, kind: Kind) -> Value:
        script = self.script
        return script.let(f"CAST({script.constant(constant)} AS {script.types[kind]})", kind)


def _literal(term: Term) -> Any:
    if term.name == "*" and all(part.name == "constant" for part in term.parts):
        return math.prod(part.parts[0] for part in term.parts)
    if term.name != "constant":
        raise Unsupported("its expression has a column where a database needs a constant")
    return term.parts[0]


def _arithmetic(operator: str) -> Callable[..., Value]:
    def export(self: _Translator, *terms: Term) -> Value:
        script, ((left, right), kind) = self.script, self.alike(*terms)
        if (kind, operator) == ("date", "-"):
            span = f"{script.microseconds(left)} - {script.microseconds(right)}"
            return in_units(script, span, MICROSECONDS_PER_DAY)
        left, right = self.cast(left, "number"), self.cast(right, "number")
        kind = "number" if kind == "number" or operator == "/" else "whole"
        if operator == "%":
            undefined = _NAN if kind == "number" else "NULL"
            return script.let(
                f"CASE WHEN {left} IS NULL OR {right} IS NULL THEN NULL WHEN {right} = 0 OR "
                f"abs({left}) >= {_INFINITY} OR {right} = {_NAN} THEN {undefined} "
                f"ELSE {script.remainder(left, right)} END",
                kind,
            )
        spell = {"*": script.product, "/": script.quotient}.get(operator)
        return script.let(spell(left, right) if spell else f"{left} {operator} {right}", kind)

    return export


def _comparison(operator: str) -> Callable[..., Value]:
    def export(self: _Translator, *terms: Term) -> Value:
        (left, right), kind = self.alike(*terms)
        return self.script.let(
            f"{left} {operator} {right}" + ' COLLATE "C"' * (kind == "text"), "truth"
        )

    return export


def _test(sql: str) -> Callable[..., Value]:
    return lambda self, *terms: self.script.let(sql.format(*self.alike(*terms)[0]), "truth")


def _is(truth: bool) -> Callable[..., Value]:
    def export(self: _Translator, term: Term) -> Value:
        return self.script.let(f"coalesce({self.number(term)} = {int(truth)}, FALSE)", "truth")

    return export


def _in(self: _Translator, term: Term, *items: Term) -> Value:
    (value, *others), _ = self.alike(term, *items)
    return self.script.let(" OR ".join(f"{value} = {other}" for other in others), "truth")


def _of_alike(function: str) -> Callable[..., Value]:
    def export(self: _Translator, *terms: Term) -> Value:
        values, kind = self.alike(*terms)
        return self.script.let(f"{function}({', '.join(map(str, values))})", kind)

    return export


def _extreme(operator: str) -> Callable[..., Value]:
    """Polars passes over NULL, and over NaN too."""

    def export(self: _Translator, *terms: Term) -> Value:
        values, kind = self.alike(*terms)

        def better(best: Value, other: Value) -> Value:
            wins = f"{other} {operator} {best}" + ' COLLATE "C"' * (kind == "text")
            if kind == "number":
                wins = f"({wins} AND {other} <> {_NAN}) OR ({best} = {_NAN} AND {other} = {other})"
            sql = f"CASE WHEN {wins} THEN {other} ELSE coalesce({best}, {other}) END"
            return self.script.let(sql, kind)

        return reduce(better, values)

    return export


def _if(self: _Translator, condition: Term, *choices: Term) -> Value:
    (then, otherwise), kind = self.alike(*choices)
    holds = self.cast(self.value(condition), "truth")
    return self.script.let(f"CASE WHEN {holds} THEN {then} ELSE {otherwise} END", kind)


def _power(self: _Translator, *terms: Term) -> Value:
    script, (base, exponent) = self.script, map(self.number, terms)
    size = script.let(script.product(exponent, script.let(_LOGARITHM.format(f"abs({base})"))))
    sign = f"power(CASE WHEN {base} < 0 THEN {script.constant(-1)} ELSE 1 END, {exponent})"
    return script.let(
        f"CASE WHEN {base} < 0 AND {exponent} <> floor({exponent}) THEN {_NAN} "
        f"WHEN {size} > 709.78 AND {size} <> {_NAN} THEN {sign} * {_INFINITY} "
        f"WHEN {size} < -744 THEN 0 ELSE power({base}, {exponent}) END"
    )


def _round(self: _Translator, term: Term, *decimals: Term) -> Value:
    """A half goes to the even neighbour."""
    script, number = self.script, self.number(term)
    scale = script.constant(10.0 ** _literal(decimals[0]) if decimals else 1.0)
    scaled = script.let(script.product(number, scale))
    low = script.let(f"floor({scaled})")
    is_odd = f"{low} <> 2 * floor({low} / 2)"
    goes_up = f"{scaled} - {low} > 0.5 OR ({scaled} - {low} = 0.5 AND {is_odd})"
    rounded = f"({low} + CASE WHEN {goes_up} THEN 1 ELSE 0 END) / {scale}"
    is_large = f"abs({scaled}) >= {2**52}"
    return script.let(f"CASE WHEN {is_large} THEN {number} ELSE {rounded} END", number.kind)


def _cast(self: _Translator, term: Term, target: Term) -> Value:
    script, value, name = self.script, self.value(term), _literal(target)
    if name in ("TEXT", "VARCHAR"):
        return self.cast(value, "text")
    if name in ("DATE", "TIMESTAMP"):
        return script.let(f"CAST(CAST({self.cast(value, 'date')} AS {name}) AS TIMESTAMP)", "date")
    if value.kind == "text":
        pattern = "[-+]?[0-9]{1,99}" if name in _TYPES else FLOAT_PATTERN
        is_number = text.contains(script, value, f"^{pattern}$")
        value = script.let(f"CASE WHEN {is_number} THEN CAST({value} AS DOUBLE PRECISION) END")
    number = self.cast(value, "number")
    if name not in _TYPES:
        return replace(number, kind="number")
    fits = f"abs({number}) < {script.constant(2 ** _TYPES[name])}"
    return script.let(f"CASE WHEN {fits} THEN trunc({number}) + 0 END", "whole")


def _date_part(self: _Translator, part: Term, moment: Term) -> Value:
    script, name, value = self.script, _literal(part).lower(), self.cast(self.value(moment), "date")
    if name == "epoch":
        return in_units(script, script.microseconds(value), 1e6)
    if name not in (*_DATE_PARTS, "second"):
        raise Unsupported(f"its expression asks a date for its {name!r}")
    return text.whole(script, f"floor(extract({name} FROM {value}))")


def _named_part(name: str) -> Callable[..., Value]:
    return lambda self, moment: _date_part(self, Term("constant", (name,)), moment)


def _like(flags: str) -> Callable[..., Value]:
    def export(self: _Translator, term: Term, pattern: Term) -> Value:
        wild = {"%": ".*", "_": "."}
        parts = (
            wild.get(one) or pl.escape_regex(one) for one in re.split("([%_])", _literal(pattern))
        )
        found = text.contains(self.script, self.text(term), f"(?s{flags})^{''.join(parts)}$")
        return self.script.let(found, "truth")

    return export


def _regexp_like(self: _Translator, term: Term, pattern: Term, *flags: Term) -> Value:
    source = "".join(f"(?{_literal(one)})" for one in flags) + _literal(pattern)
    return self.script.let(text.contains(self.script, self.text(term), source), "truth")


def _trim(ends: str) -> Callable[..., Value]:
    def export(self: _Translator, term: Term, *characters: Term) -> Value:
        listed = "|".join(map(pl.escape_regex, _literal(characters[0]))) if characters else r"\s"
        pattern = ends.format(f"(?:{listed})+")
        return self.script.let(text.replaced(self.script, self.text(term), pattern), "text")

    return export


def _slice(sql: str) -> Callable[..., Value]:
    """`sql` has a text, and then integers."""

    def export(self: _Translator, term: Term, *counts: Term) -> Value:
        value, numbers = self.text(term), [self.number(one) for one in counts]
        integers = [f"CAST(trunc(least(greatest({one}, -1e9), 1e9)) AS INTEGER)" for one in numbers]
        are_known = " AND ".join(f"{one} IS NOT NULL" for one in numbers)
        sliced = sql.format(value, *integers, 10**9)
        return self.script.let(f"CASE WHEN {are_known} THEN {sliced} END", "text")

    return export


def _split_part(self: _Translator, term: Term, separator: Term, place: Term) -> Value:
    script, value, index = self.script, self.text(term), int(_literal(place))
    part = text.item(script, text.split(script, value, _literal(separator)), index - (index > 0))
    return script.let(f"CASE WHEN {value} IS NOT NULL THEN coalesce({part}, '') END", "text")


def _of_texts(sql: str, kind: Kind) -> Callable[..., Value]:
    return lambda self, *terms: self.script.let(sql.format(*map(self.text, terms)), kind)


_TERMS: dict[str, Callable[..., Value]] = {
    **{operator: _arithmetic(operator) for operator in "+-*/%"},
    **{operator: _comparison(operator) for operator in ("=", "<>", "<", "<=", ">", ">=")},
    "AND": _test("{0} AND {1}"),
    "OR": _test("{0} OR {1}"),
    "NOT": _test("NOT {0}"),
    "IS NULL": _test("{0} IS NULL"),
    "IS TRUE": _is(True),
    "IS FALSE": _is(False),
    "IN": _in,
    "IF": _if,
    "COALESCE": _of_alike("coalesce"),
    "NULLIF": _of_alike("NULLIF"),
    "LEAST": _extreme("<"),
    "GREATEST": _extreme(">"),
    "POW": _power,
    "ROUND": _round,
    "CAST": _cast,
    "DATE_PART": _date_part,
    **{name.upper(): _named_part(name) for name in ("year", "month", "day", "hour")},
    "LIKE": _like(""),
    "ILIKE": _like("i"),
    "REGEXP_LIKE": _regexp_like,
    "TRIM": _trim("^{0}|{0}$"),
    "LTRIM": _trim("^{0}"),
    "RTRIM": _trim("{0}$"),
    "LEFT": _slice("left({0}, {1})"),
    "RIGHT": _slice("right({0}, {1})"),
    "SUBSTR": _slice("substr({0}, greatest({1}, 1), greatest({2} + least({1} - 1, 0), 0))"),
    "SPLIT_PART": _split_part,
    "||": _of_texts("{0} || {1}", "text"),
    "LENGTH": _of_texts("CAST(length({0}) AS DOUBLE PRECISION)", "whole"),
    "STRPOS": _of_texts("CAST(coalesce(strpos({0}, {1}), 0) AS DOUBLE PRECISION)", "whole"),
    "STARTS_WITH": _of_texts("starts_with({0}, {1})", "truth"),
    "ENDS_WITH": _of_texts("right({0}, length({1})) = {1}", "truth"),
    "UPPER": lambda self, term: self.script.let(
        self.script.cased("upper", self.text(term)), "text"
    ),
    "LOWER": lambda self, term: self.script.let(
        self.script.cased("lower", self.text(term)), "text"
    ),
}
