"""The functions of a formula in ONNX, and the readings of a slot."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from woodlot.export.lowering import Exporter, Unsupported
from woodlot.export.onnx.graph import INT64, STRING, Graph, Tensor
from woodlot.export.patterns import Pattern
from woodlot.runtime.slots import MICROSECONDS_PER_DAY, Reading
from woodlot.tables.parse.cells import as_levels

_WORD = r"\S+"
_SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace() and not 0x1C <= code < 0x20]
_BY_PATTERN = "ONNX cannot take a match out of a text"
_BY_CHARACTER = "ONNX cannot take a text apart into characters"


def read_as(tensor: Tensor, reading: Reading) -> Tensor:
    """Return a tensor as `Slot` would read it."""
    match reading, tensor.kind:
        case ("level", "number" | "whole") | ("text", "whole"):
            return _digits(tensor) if tensor.kind == "whole" else tensor.of_kind("spelled")
        case "days", "date":
            return tensor / MICROSECONDS_PER_DAY
        case (
            ("text" | "level", "number" | "date")
            | ("number" | "days", "text")
            | ("number", "date")
            | ("date", "text" | "number")
        ):
            raise Unsupported(f"it reads a column of {tensor.kind}s as {reading}s")
    return tensor


def position(tensor: Tensor, keys: pl.Series) -> Tensor:
    """Find values among distinct keys, of which one may be missing. Others get -1."""
    if tensor.kind == "text":
        return _among(tensor, keys.cast(pl.String).replace("", None).fill_null(""))
    numbers = keys.alias("").cast(pl.Float64, strict=False)
    is_number = as_levels(numbers).eq_missing(keys) if tensor.kind == "spelled" else None
    return _among(tensor, numbers.fill_null(np.nan), is_number)


def _among(tensor: Tensor, keys: pl.Series, is_usable: pl.Series | None = None) -> Tensor:
    places = np.arange(len(keys)) if is_usable is None else np.flatnonzero(is_usable)
    places = places[keys[places].is_first_distinct().to_numpy()]
    return tensor.position(keys[places].to_numpy()).pick(np.append(places, -1.0))


def _digits(number: Tensor) -> Tensor:
    """A fraction in a column of whole numbers is an unseen level, however it is spelled."""
    is_whole = number.equals(number.op("Floor")) & (number.op("Abs") < 1e16)
    digits = is_whole.where(number, 0.0).cast(INT64).cast(STRING)
    return is_whole.where(digits, number.is_missing().where("", "?")).of_kind("text")


def _text(tensor: Tensor) -> Tensor:
    if tensor.kind != "text":
        raise Unsupported("ONNX cannot spell a fraction as Python does")
    return tensor


def _arithmetic(combine: Callable[[Any, Any], Any]) -> Exporter:
    return lambda graph, *operands: reduce(combine, operands).finite()


def _extreme(beats: Callable[[Tensor, Tensor], Tensor]) -> Exporter:
    def better(best: Tensor, other: Tensor) -> Tensor:
        return (best.is_missing() | beats(other, best)).where(other, best)

    return lambda graph, *numbers: reduce(better, numbers)


def _modulo(left: Tensor, right: Any) -> Tensor:
    rest = left.op("Mod", right, fmod=1)
    return (rest * right < 0).where(rest + right, rest)


def _sum_known(graph: Graph, *numbers: Tensor) -> Tensor:
    total = reduce(operator.add, (one.is_missing().where(0.0, one) for one in numbers))
    return reduce(operator.and_, map(Tensor.is_missing, numbers)).where(np.nan, total).finite()


def _whole(graph: Graph, number: Tensor) -> Tensor:
    size = number.op("Abs")
    return (size < 2.0**63).where(number.op("Sign") * size.op("Floor")).of_kind("whole")


def _coalesce(graph: Graph, first: Tensor, *others: Any) -> Tensor:
    if first.kind == "date":
        others = tuple(one if isinstance(one, Tensor) else _microseconds(one) for one in others)
    if "spelled" in (getattr(one, "kind", "") for one in (first, *others)):
        _text(first.of_kind("spelled"))
    kind = "number" if first.kind == "whole" else first.kind
    for other in others:
        first = first.is_missing().where(other, first).of_kind(kind)
    return first


def _microseconds(moment: Any) -> float:
    return pl.Series([moment]).dt.epoch("us").item()


def _flag(truth: Tensor) -> Tensor:
    return truth.cast().of_kind("whole")


def _equals(graph: Graph, value: Tensor, constant: str | float) -> Tensor:
    if isinstance(constant, str):
        value = _text(read_as(value, "text"))
    return _flag(
        read_as(value, "value" if isinstance(constant, str) else "number").equals(constant)
    )


def _if(graph: Graph, condition: Tensor, *choices: Any) -> Tensor:
    return condition.equals(1).where(*(np.nan if one is None else one for one in choices)).finite()


def _bin(graph: Graph, number: Tensor, origin: float, width: float) -> Tensor:
    widths = ((number - origin) / width).finite()
    size = widths.op("Abs").op("Max", 1e-280)
    # Rump's formula for the power of 2 that is next below a number.
    scaled = size.op("Min", 1e280) * (2.0**52 + 1)
    return (widths + (scaled - scaled * (1 - 2.0**-53)).op("Abs") * 2.0**-50).op("Floor")


def _calendar(moment: Tensor) -> dict[str, Tensor]:
    """Count from 1 March of the year 0, so that a leap day comes last in each cycle of years."""
    day = (moment // 1e6) // 86_400
    era, of_era = (day + 719_468) // 146_097, (day + 719_468) % 146_097
    years = (of_era - of_era // 1_460 + of_era // 36_524 - of_era // 146_096) // 365
    since_march = of_era - (365 * years + years // 4 - years // 100)
    months = (5 * since_march + 2) // 153
    is_next_year = months >= 10
    is_leap = (years % 4).equals(0) & (~(years % 100).equals(0) | years.equals(0))
    minute_of_day = ((moment // 1e6) // 60) % 1_440
    return {
        "year": era * 400 + years + is_next_year.cast(),
        "month": (months + 2) % 12 + 1,
        "day_of_month": since_march - (153 * months + 2) // 5 + 1,
        "weekday": (day + 3) % 7 + 1,
        "day_of_year": since_march + is_next_year.where(-305.0, is_leap.cast() + 60),
        "hour": minute_of_day // 60,
        "minute": minute_of_day % 60,
        "minute_of_day": minute_of_day,
        "day": day,
    }


def _date_part(name: str) -> Exporter:
    return lambda graph, moment: _calendar(moment)[name].of_kind("whole")


def _contains(graph: Graph, text: Tensor, source: str) -> Tensor:
    if (pattern := Pattern(source)).needs_marks:
        raise Unsupported(r"ONNX knows \b for ASCII text only")
    found = _text(text).op("RegexFullMatch", pattern=f"(?s).*(?:{pattern.spelled('re2')}).*")
    return text.is_missing().where(np.nan, found.cast()).of_kind("whole")


Items = tuple[Tensor, Tensor]
"""A list for each row: a matrix of texts, and which of its cells are items."""


def _split(graph: Graph, text: Tensor, separator: str) -> Items:
    if not separator:
        raise Unsupported(_BY_CHARACTER)
    parts, counts = _parts(_text(text), separator)
    return parts, _ranks(parts.equals(parts)) <= counts.cast().widened()


def _parts(text: Tensor, separator: str) -> list[Tensor]:
    """A last part that is not empty keeps the matrix from having no column."""
    ended = text.op("StringConcat", f"{separator}.")
    parts, counts = text.graph.ops("StringSplit", 2, ended, delimiter=separator)
    return [parts, counts.cast() - 1]


def _words(graph: Graph, text: Tensor, pattern: str, group: int = 0) -> Items:
    if pattern != _WORD or group:
        raise Unsupported(_BY_PATTERN)
    # A space of its own keeps an empty text from having no part.
    parts = _text(text).op("StringConcat", "  ").widened()
    for space in sorted(_SPACES, key=lambda one: one != " "):
        parts = graph.ops("StringSplit", 2, parts, delimiter=space)[0]
        parts = graph.op("Concat", parts.op("Flatten"), _blanks(text), axis=1)
    return parts, ~parts.equals("")


def _blanks(text: Tensor) -> Tensor:
    return text.is_missing().where("", "").widened()


def _ranks(is_item: Tensor, reverse: bool = False) -> Tensor:
    return is_item.cast().op("CumSum", np.array(1), reverse=int(reverse))


def _item(graph: Graph, items: Items, index: int) -> Tensor:
    parts, is_item = items
    rank = index + 1 if index >= 0 else -index
    is_wanted = (is_item & _ranks(is_item, index < 0).equals(rank)).cast()
    found = parts.op("GatherElements", is_wanted.op("ArgMax", axis=1), axis=1).columns(0)
    return (is_wanted.summed() > 0).where(found, "").of_kind("text")


def _count_words(graph: Graph, text: Tensor, pattern: str) -> Tensor:
    count = _words(graph, text, pattern)[1].cast().summed()
    return text.is_missing().where(np.nan, count).of_kind("whole")


def _strip(graph: Graph, text: Tensor) -> Tensor:
    trimmed = graph.ops("StringSplit", 2, _text(text), maxsplit=0)[0]
    return graph.joined([trimmed, _blanks(text)]).columns(0).of_kind("text")


def _concat(graph: Graph, separator: str, *texts: Tensor) -> Tensor:
    joined = reduce(
        lambda a, b: a.op("StringConcat", separator).op("StringConcat", b), map(_text, texts)
    )
    return reduce(operator.or_, map(Tensor.is_missing, texts)).where("", joined).of_kind("text")


FUNCTIONS: dict[str, Exporter] = {
    "add": _arithmetic(operator.add),
    "subtract": _arithmetic(operator.sub),
    "multiply": _arithmetic(operator.mul),
    "divide": _arithmetic(operator.truediv),
    "modulo": _arithmetic(_modulo),
    "sum_known": _sum_known,
    "greatest": _extreme(operator.gt),
    "least": _extreme(operator.lt),
    "kilometres": "ONNX Runtime has no arcsine in double precision",
    "whole": _whole,
    "coalesce": _coalesce,
    "if": _if,
    "is_missing": lambda graph, value: _flag(value.is_missing()),
    "equals": _equals,
    "at_least": lambda graph, left, right: (
        (left - right).is_missing().where(np.nan, (left >= right).cast()).of_kind("whole")
    ),
    "bin": _bin,
    "bin_label": "ONNX cannot spell a fraction as Python does; give the bins labels=False",
    "days_between": lambda graph, later, earlier: (later - earlier) / MICROSECONDS_PER_DAY,
    **{name: _date_part(name) for name in _calendar(Graph().input("", "date"))},
    "contains": _contains,
    "split": _split,
    "matches": _words,
    "extract": lambda graph, *arguments: _item(graph, _words(graph, *arguments), 0),
    "count_matches": _count_words,
    "item": _item,
    "strip": _strip,
    "concat": _concat,
    "join": "ONNX cannot join a list of texts",
    **dict.fromkeys(["replace", "number", "total"], _BY_PATTERN),
    **dict.fromkeys(["prefix", "length"], _BY_CHARACTER),
    **dict.fromkeys(["upper", "lower"], "ONNX changes case by the machine's locale"),
}
