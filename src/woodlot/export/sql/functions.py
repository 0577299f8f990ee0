"""The functions of numbers and dates in SQL."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from woodlot.export.lowering import Exporter
from woodlot.export.sql.reading import NUMERIC, finite, in_units, read_as
from woodlot.export.sql.script import Script, Value
from woodlot.export.sql.text import whole
from woodlot.runtime.functions import EARTH_DIAMETER
from woodlot.runtime.slots import MICROSECONDS_PER_DAY

DATE_PARTS = {
    "year": "year",
    "month": "month",
    "day_of_month": "day",
    "weekday": "isodow",
    "day_of_year": "doy",
    "hour": "hour",
    "minute": "minute",
}


def _arithmetic(combine: Callable[[Script, object, object], str]) -> Exporter:
    def export(script: Script, *operands: Any) -> Value:
        def step(left: str, right: str) -> str:
            return str(script.let(combine(script, left, right)))

        return finite(script, reduce(step, map(script.constant, operands)))

    return export


def _sum_known(script: Script, *numbers: Value) -> Value:
    known = " + ".join(f"coalesce({number}, 0)" for number in numbers)
    any_known = f"coalesce({', '.join(map(str, numbers))}) IS NOT NULL"
    return finite(script, f"CASE WHEN {any_known} THEN {known} END")


def _modulo(script: Script, left: object, right: object) -> str:
    """The result has the divisor's sign."""
    rest = script.let(f"CASE WHEN {right} <> 0 THEN {script.remainder(left, right)} END")
    return f"CASE WHEN sign({rest}) = -sign({right}) THEN {rest} + {right} ELSE {rest} END"


def _coalesce(script: Script, first: Value, *others: Any) -> Value:
    is_whole = all(isinstance(one, int) or getattr(one, "kind", "") == "whole" for one in others)
    kind = "number" if first.kind == "whole" and not is_whole else first.kind
    return script.let(f"coalesce({', '.join(map(script.constant, (first, *others)))})", kind)


def _flag(script: Script, condition: str) -> Value:
    return whole(script, f"CASE WHEN {condition} THEN 1 ELSE 0 END")


def _equals(script: Script, value: Value, constant: str | float) -> Value:
    if isinstance(constant, str):
        value = read_as(script, value, "text")
    elif value.kind not in NUMERIC:
        value = script.let(f"CAST({value} AS DOUBLE PRECISION)")
    return _flag(script, f"{value} = {script.constant(constant)}")


def _if(script: Script, condition: Value, then: Any, otherwise: Any) -> Value:
    then, otherwise = script.constant(then), script.constant(otherwise)
    return finite(script, f"CASE WHEN {condition} = 1 THEN {then} ELSE {otherwise} END")


def _bin(script: Script, number: Value, origin: float, width: float) -> Value:
    gap = script.let(f"{number} - {script.constant(origin)}")
    widths = finite(script, script.quotient(gap, script.constant(width)))
    size = script.let(f"greatest(abs({widths}), 1e-280)")
    # A logarithm may round across a whole number, so the power of 2 is checked against the size.
    near = script.let(f"power({script.constant(2)}, floor(ln({size}) / ln({script.constant(2)})))")
    power = (
        f"{near} * CASE WHEN {near} > {size} THEN 0.5 WHEN {near} <= {size} / 2 THEN 2 ELSE 1 END"
    )
    return script.let(f"floor({widths} + {power} * {script.constant(2.0**-50)})")


def _bin_label(script: Script, step: Value, origin: float, width: float) -> Value:
    start, size = script.constant(origin), script.constant(width)
    low, high = (script.significant(f"{start} + ({step} + {edge}) * {size}") for edge in (0, 1))
    return script.let(f"{low} || '~' || {high}", "text")


def _extreme(name: str) -> Exporter:
    return lambda script, *numbers: script.let(f"{name}({', '.join(map(str, numbers))})")


def _kilometres(script: Script, *degrees: Any) -> Value:
    """Angles of next to 0 are 0, since PostgreSQL refuses a product that underflows."""
    north, east, other_north, other_east = angles = [
        script.let(
            f"CASE WHEN abs({one}) < 1e-30 THEN 0 WHEN abs({one}) <= 360 THEN radians({one}) END"
        )
        for one in map(script.constant, degrees)
    ]
    across = f"cos({north}) * cos({other_north}) * power(sin(({other_east} - {east}) / 2), 2)"
    share = f"greatest(least(power(sin(({other_north} - {north}) / 2), 2) + {across}, 1), 0)"
    is_known = f"{' + '.join(map(str, angles))} IS NOT NULL"
    return script.let(f"CASE WHEN {is_known} THEN {EARTH_DIAMETER} * asin(sqrt({share})) END")


def _date_part(sql: str) -> Exporter:
    return lambda script, moment: whole(script, sql.format(moment))


FUNCTIONS: dict[str, Exporter] = {
    "add": _arithmetic(lambda script, left, right: f"{left} + {right}"),
    "subtract": _arithmetic(lambda script, left, right: f"{left} - {right}"),
    "multiply": _arithmetic(lambda script, left, right: script.product(left, right)),
    "divide": _arithmetic(lambda script, left, right: script.quotient(left, right)),
    "modulo": _arithmetic(_modulo),
    "sum_known": _sum_known,
    "greatest": _extreme("greatest"),
    "least": _extreme("least"),
    "kilometres": _kilometres,
    "whole": lambda script, number: script.let(
        f"CASE WHEN abs({number}) < {script.constant(2**63)} THEN trunc({number}) + 0 END", "whole"
    ),
    "coalesce": _coalesce,
    "if": _if,
    "is_missing": lambda script, value: _flag(script, f"{value} IS NULL"),
    "equals": _equals,
    "at_least": lambda script, left, right: whole(
        script, f"CAST({left} >= {script.constant(right)} AS INTEGER)"
    ),
    "bin": _bin,
    "bin_label": _bin_label,
    "days_between": lambda script, later, earlier: in_units(
        script,
        f"{script.microseconds(later)} - {script.microseconds(earlier)}",
        MICROSECONDS_PER_DAY,
    ),
    **{name: _date_part(f"extract({part} FROM {{0}})") for name, part in DATE_PARTS.items()},
    "minute_of_day": _date_part("extract(hour FROM {0}) * 60 + extract(minute FROM {0})"),
    "day": _date_part("CAST({0} AS DATE) - DATE '1970-01-01'"),
}
