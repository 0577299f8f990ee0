"""The functions of text in SQL."""

from collections.abc import Callable

from woodlot.export.lowering import Exporter, Unsupported
from woodlot.export.patterns import MARK, Pattern
from woodlot.export.sql.script import Script, Value

# PostgreSQL raises an error at a number too large for a double, which takes more digits than this.
_NUMBER = r"^-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)$"
_MAX_DIGITS = 300


def spelled(script: Script, pattern: str, any_match: bool = False) -> str:
    """Quote one of Polars' patterns, which has no word boundary, for the database."""
    return script.text(Pattern(pattern).spelled(script.engine, any_match))


def replaced(script: Script, text: object, pattern: str, new: str = "") -> str:
    """Replace each match of a pattern that has no word boundary."""
    return f"regexp_replace({text}, {spelled(script, pattern)}, {_replacement(script, new)}, 'g')"


def trimmed(script: Script, text: object) -> str:
    """Remove white space from both ends."""
    return replaced(script, text, r"^\s+|\s+$")


def contains(script: Script, text: Value, source: str) -> str:
    """Test whether a pattern matches anywhere."""
    pattern = Pattern(source)
    quoted = script.text(pattern.spelled(script.engine, any_match=True))
    return script.matches(_marked(script, text, pattern), quoted)


def _replacement(script: Script, new: str) -> str:
    return script.text(new.replace("\\", "\\\\"))


def _marked(script: Script, text: object, pattern: Pattern) -> str:
    """Put two marks at each word boundary: one match may end there, and the next begin."""
    if not pattern.needs_marks:
        return str(text)
    words = script.text(Pattern(r"(\w+)", 1).spelled(script.engine, any_match=True))
    around = script.text(rf"{MARK * 2}\1{MARK * 2}")
    marked = f"regexp_replace({text}, {words}, {around}, 'g')"
    return str(script.let(marked, "text")) if isinstance(text, Value) else marked


def _unmarked(script: Script, pattern: Pattern) -> Callable[[object], str]:
    if not pattern.needs_marks:
        return str
    return lambda text: f"replace({text}, {script.text(MARK)}, '')"


def _consuming(source: str) -> Pattern:
    if (pattern := Pattern(source)).may_be_empty:
        raise Unsupported(f"its pattern {source!r} matches the empty text")
    return pattern


def _extracted(script: Script, text: object, source: str, group: int) -> str:
    pattern = Pattern(source, group)
    quoted = script.text(pattern.spelled(script.engine))
    found = script.first_match(_marked(script, text, pattern), quoted, min(group, 1))
    return _unmarked(script, pattern)(found)


def _matches(script: Script, text: Value, source: str) -> Value:
    pattern = _consuming(source)
    marked = script.let(_marked(script, text, pattern), "text") if pattern.needs_marks else text
    found = script.all_matches(marked, script.text(pattern.spelled(script.engine)))
    items = script.let(found, "texts")
    if not pattern.needs_marks:
        return items
    return script.let(script.mapped(items, _unmarked(script, pattern)), "texts")


def _replace(script: Script, text: Value, source: str, new: str) -> Value:
    pattern = _consuming(source)
    arguments = f"{script.text(pattern.spelled(script.engine))}, {_replacement(script, new)}, 'g'"
    changed = f"regexp_replace({_marked(script, text, pattern)}, {arguments})"
    return script.let(_unmarked(script, pattern)(changed), "text")


def _parsed(script: Script, text: object, decimal: str) -> str:
    digits = f"replace({replaced(script, text, f'[^-0-9{decimal}]')}, ',', '.')"
    is_number = script.matches(digits, spelled(script, _NUMBER, any_match=True))
    is_short = f"length({text}) < {_MAX_DIGITS}"
    return f"CASE WHEN {is_short} AND {is_number} THEN CAST({digits} AS DOUBLE PRECISION) END"


def _total(script: Script, items: Value, pattern: str, decimal: str) -> Value:
    found = script.mapped(items, lambda item: _extracted(script, item, pattern, 0))
    numbers = script.mapped(script.let(found, "texts"), lambda item: _parsed(script, item, decimal))
    summed = script.summed(script.let(numbers, "numbers"))
    return script.let(f"CASE WHEN {_count(items)} > 0 THEN coalesce({summed}, 0) END")


def _count(items: Value) -> str:
    """PostgreSQL gives an empty list no length."""
    return f"CASE WHEN {items} IS NOT NULL THEN coalesce(array_length({items}, 1), 0) END"


def split(script: Script, text: Value, separator: str) -> Value:
    """Return the parts between separators."""
    parts = f"string_to_array({text}, {script.text(separator)})"
    return script.let(parts if separator else script.characters(text), "texts")


def item(script: Script, items: Value, index: int) -> Value:
    """Return a list's item, counted from 0 or from -1 at the end."""
    place = index + 1 if index >= 0 else f"NULLIF(greatest({_count(items)} + ({index + 1}), 0), 0)"
    return script.let(f"{items}[{place}]", "text")


def _join(script: Script, items: Value, start: int, count: int, separator: str) -> Value:
    first = start if start >= 0 else f"{_count(items)} + ({start})"
    span = f"greatest({first}, 0) + 1 : greatest({first} + {min(count, 2**30)}, 0)"
    return script.let(f"array_to_string({items}[{span}], {script.text(separator)})", "text")


def _concat(script: Script, separator: str, *texts: Value | str) -> Value:
    return script.let(f" || {script.text(separator)} || ".join(map(script.constant, texts)), "text")


def _prefix(script: Script, text: Value, length: int) -> Value:
    unindented = replaced(script, text, r"^\s+")
    return script.let(f"substr({unindented}, 1, {min(length, 2**30)})", "text")


def whole(script: Script, integer: str) -> Value:
    """Name an integer as a number."""
    return script.let(f"CAST({integer} AS DOUBLE PRECISION)", "whole")


TEXT_FUNCTIONS: dict[str, Exporter] = {
    "extract": lambda script, *arguments: script.let(_extracted(script, *arguments), "text"),
    "contains": lambda script, text, pattern: whole(
        script, f"CAST({contains(script, text, pattern)} AS INTEGER)"
    ),
    "count_matches": lambda script, *arguments: whole(script, _count(_matches(script, *arguments))),
    "replace": _replace,
    "matches": _matches,
    "split": split,
    "item": item,
    "join": _join,
    "concat": _concat,
    "strip": lambda script, text: script.let(f"NULLIF({trimmed(script, text)}, '')", "text"),
    "prefix": _prefix,
    "upper": lambda script, text: script.let(script.cased("upper", text), "text"),
    "lower": lambda script, text: script.let(script.cased("lower", text), "text"),
    "length": lambda script, text: whole(script, f"length({text})"),
    "number": lambda script, text, decimal: script.let(_parsed(script, text, decimal)),
    "total": _total,
}
