"""Reading the input table's columns as the schema would, and slots as operations ask for them."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from woodlot.export.lowering import Unsupported
from woodlot.export.sql.script import Query, Script, Value, identifier
from woodlot.export.sql.text import replaced, spelled, trimmed
from woodlot.runtime.slots import MICROSECONDS_PER_DAY, Reading
from woodlot.tables import Column
from woodlot.tables.parse import levels
from woodlot.tables.parse.cells import BLANK_TEXT, BLANK_VALUE

NUMERIC = ("number", "whole")
# Up to this many texts are searched one by one, and more in a table.
_MAX_LISTED = 300
_INFINITY = float("inf")


def read_inputs(
    script: Script,
    table: str,
    columns: Sequence[Column],
    header: Sequence[str] = (),
    conforms: bool = True,
) -> dict[str, Value]:
    """Read a table's columns; without `conforms`, as they are. `header` names all that it has."""
    needed = [source_of(column) for column in columns]
    names = script.names(list(dict.fromkeys([*header, *needed])), told=needed)
    return {
        one.name: _input(script, table, one, f"given.{identifier(names[source])}", conforms)
        for one, source in zip(columns, needed, strict=True)
    }


def source_of(column: Column) -> str:
    """Name the table's column that a column of the schema is read from."""
    return (column.bound and column.utc_of) or column.name


def _input(script: Script, table: str, column: Column, source: str, conforms: bool) -> Value:
    if column.kind == "date":
        return _dates(script, table, column, source)
    text = f"CAST({source} AS TEXT)"
    if column.kind == "number":
        number = script.input_number(source)
        if not conforms:
            return script.let(f"NULLIF({number}, {script.constant(float('nan'))})")
        number = _conformed_numbers(script, column, number)
        if not column.whole:
            return number
        return replace(number, kind="whole", digits=script.given(text, "text"))
    # Codes may have been loaded as numbers, of which DuckDB spells some with a point.
    is_float = " OR ".join(script.has_type(source, name) for name in ("DOUBLE", "FLOAT"))
    bare = replaced(script, text, r"\.0$")
    given = script.given(f"CASE WHEN {is_float} THEN {bare} ELSE {text} END", "text")
    if not conforms:
        return given
    if column.kind == "category":
        return _conformed_levels(script, column, given)
    return _tidy(script, given, column, {} if column.curly else levels.STRAIGHT)


def read_as(script: Script, value: Value, reading: Reading) -> Value:
    """Return a value as `Slot` would read it."""
    match reading, value.kind:
        case "text" | "level", "number" | "whole":
            return _spelling(script, value, keeps_point=(reading, value.kind) == ("text", "number"))
        case "text" | "level", "date":
            fraction = f"({script.microseconds(value)} % 1000000 + 1000000) % 1000000"
            digits = f"lpad(CAST({fraction} AS TEXT), 6, '0')"
            return script.let(f"substr(CAST({value} AS TEXT), 1, 19) || '.' || {digits}", "text")
        case "key", "date":
            return script.let(script.microseconds(value), "integer")
        case "days", "date":
            return in_units(script, script.microseconds(value), MICROSECONDS_PER_DAY)
        case ("number" | "days", "text") | ("number", "date") | ("date", "text" | "number"):
            raise Unsupported(f"it reads a column of {value.kind}s as {reading}s")
    return value


def in_units(script: Script, microseconds: str, unit: float) -> Value:
    """Divide an integer count of microseconds."""
    return script.let(f"CAST({microseconds} AS DOUBLE PRECISION) / {script.constant(unit)}")


def finite(script: Script, sql: str) -> Value:
    """Name a number, which is missing unless it is finite. Both databases put NaN above all."""
    number = script.let(sql)
    return script.let(f"CASE WHEN abs({number}) < {script.constant(_INFINITY)} THEN {number} END")


def position(script: Script, text: Value, texts: list[str]) -> Value:
    """Find a text among distinct ones. Positions count from 0, and others get NULL."""
    if len(texts) <= _MAX_LISTED:
        found = f"array_position({script.array(texts, 'texts')}, {text}) - 1"
        return script.let(f"CAST({found} AS DOUBLE PRECISION)")
    frame = pl.DataFrame({"level": texts, "code": pl.Series(range(len(texts)), dtype=pl.Float64)})
    table = script.table("levels", frame, "level")
    return script.select([("code", "number")], Query(table, (f"level = {text}",)))[0]


def chosen(script: Script, items: str, place: object) -> str:
    """Return the item of a list at a position that counts from 0."""
    return f"({items})[CAST({place} AS INTEGER) + 1]"


def _dates(script: Script, table: str, column: Column, source: str) -> Value:
    moment, zoned = f"CAST({source} AS TIMESTAMP)", f"CAST({source} AS TIMESTAMPTZ)"
    is_zoned, rest_of_day = script.has_type(source, "TIMESTAMP WITH TIME ZONE"), ""
    if column.zone or (column.bound and column.utc_of):
        zone = script.text((column.offset is None and column.zone) or "UTC")
        local = f"timezone({zone}, {zoned})"
        local += f" + INTERVAL '{column.offset} microseconds'" if column.offset else ""
        moment = f"CASE WHEN {is_zoned} THEN {local} ELSE {moment} END"
    if column.bound == "latest":
        timed = f"SELECT 1 FROM {table} AS given WHERE {moment} <> date_trunc('day', {moment})"
        rest = "INTERVAL '1 day' - INTERVAL '1 microsecond'"
        rest_of_day = f" + CASE WHEN EXISTS ({timed}) THEN INTERVAL '0 days' ELSE {rest} END"
    moment += rest_of_day
    if column.bound and column.utc_of:
        placed = _instant(script, column, f"(CAST({source} AS TIMESTAMP){rest_of_day})")
        moment = (
            f"CASE WHEN {is_zoned} THEN timezone('UTC', {zoned}){rest_of_day} ELSE {placed} END"
        )
    given = script.given(moment, "date")
    return script.let(f"CASE WHEN isfinite({given}) THEN {given} END", "date")


def _instant(script: Script, column: Column, local: str) -> str:
    """Restate `Column.instants`. Both databases take the later reading of a repeated hour."""
    if column.has_several_zones:
        # A failing cast is the one way to raise an error that both databases have.
        cause = script.text(f"{column.utc_of} had several zones, so give it as TIMESTAMPTZ, not ")
        return f"CAST({cause} || CAST({local} AS TEXT) AS TIMESTAMP)"
    if column.offset is not None:
        return f"{local} - INTERVAL '{column.offset} microseconds'"
    hour = "INTERVAL '1 hour'"
    later, earlier = (
        f"timezone('UTC', timezone({script.text(column.zone)}, {one}))"
        for one in (local, f"{local} - {hour}")
    )
    return later if column.bound == "latest" else f"least({later}, {earlier} + {hour})"


def _conformed_numbers(script: Script, column: Column, number: Value) -> Value:
    sql = str(number)
    if column.float_bits == 32:
        printed = f"CAST(CAST(CAST({number} AS REAL) AS TEXT) AS DOUBLE PRECISION)"
        sql = f"CASE WHEN abs({number}) BETWEEN 1e-44 AND 3.4e38 THEN {printed} ELSE {number} END"
    if column.infinities:
        low, high, below, above = map(script.constant, (-_INFINITY, _INFINITY, *column.infinities))
        sql = f"CASE {number} WHEN {low} THEN {below} WHEN {high} THEN {above} ELSE {sql} END"
    return finite(script, sql)


def _spelling(script: Script, number: Value, keeps_point: bool) -> Value:
    """Spell a double as Polars does: plainly from 1e-5 to 1e16, and beyond as 1.5e-7."""
    own, size = f"CAST({number} AS TEXT)", f"abs({number})"
    is_whole = f"{number} = floor({number}) AND {size} < 1e16"
    integer = f"CAST(CAST({number} AS BIGINT) AS TEXT)"
    integer = f"CASE WHEN {own} IN ('-0', '-0.0') THEN '-0' ELSE {integer} END"
    small = script.text(r"^(-?)([0-9])\.?([0-9]*)e-05$"), script.text(r"\10.0000\2\3")
    fraction = f"replace(regexp_replace({own}, {', '.join(small)}), 'e-0', 'e-')"
    exact = ""
    if number.digits is not None:
        is_integer = script.matches(number.digits, "'^-?[0-9]+$'")
        exact = f"WHEN {size} >= {2**53} AND {is_integer} THEN {number.digits} "
    point = " || '.0'" * keeps_point
    return script.let(
        f"CASE {exact}WHEN {is_whole} THEN {integer}{point} ELSE {fraction} END", "text"
    )


def _tidy(script: Script, text: Value, column: Column, changes: dict[str, str]) -> Value:
    visible = str(text)
    for old, new in levels.INVISIBLE.items():
        if old != "\0":
            visible = f"replace({visible}, chr({ord(old)}), {script.text(new)})"
    tidied = script.normalized(trimmed(script, replaced(script, visible, r"\r\n?", "\n")))
    tidied = f"NULLIF({replaced(script, tidied, BLANK_TEXT.pattern)}, '')"
    for old, new in changes.items():
        tidied = f"replace({tidied}, {script.text(old)}, {script.text(new)})"
    is_untidy = script.matches(text, spelled(script, levels.UNTIDY.pattern, any_match=True))
    tidy = script.let(f"CASE WHEN {is_untidy} THEN {tidied} ELSE {text} END", "text")
    if not (width := column.code_width):
        return tidy
    is_code = script.matches(tidy, "'^[0-9]+$'") + f" AND length({tidy}) < {width}"
    return script.let(
        f"CASE WHEN {is_code} THEN lpad({tidy}, {width}, '0') ELSE {tidy} END", "text"
    )


def _conformed_levels(script: Script, column: Column, text: Value) -> Value:
    """Only a cell that is no level as it stands is tidied, and looked for in other spellings."""
    known = list(column.levels)
    is_strange = f"{position(script, text, known)} IS NULL"
    tidy = _tidy(script, script.let(f"CASE WHEN {is_strange} THEN {text} END", "text"), column, {})
    # Keys are made from the levels by the same rules as from a cell, and the earlier level wins.
    index = {key: level for key, level in column.level_index.items() if isinstance(key, str)}
    place = position(script, _level_key(script, tidy), list(index))
    respelled = chosen(script, script.array(index.values(), "texts"), place)
    if decimals := {key: one for key, one in column.level_index.items() if key not in index}:
        is_decimal = script.matches(tidy, script.text(f"^{levels.DECIMAL.pattern}$"))
        number = f"CASE WHEN {is_decimal} THEN CAST({tidy} AS DOUBLE PRECISION) END"
        same = f"array_position({script.array(decimals)}, {number}) - 1"
        respelled += f", {chosen(script, script.array(decimals.values(), 'texts'), same)}"
    unseen = str(tidy)
    if not column.complete:
        is_blank = script.matches(tidy, spelled(script, BLANK_VALUE.pattern, any_match=True))
        unseen = f"CASE WHEN NOT {is_blank} THEN {tidy} END"
    return script.let(
        f"CASE WHEN NOT {is_strange} THEN {text} "
        f"WHEN {position(script, tidy, known)} IS NOT NULL THEN {tidy} "
        f"ELSE coalesce({respelled}, {unseen}) END",
        "text",
    )


def _level_key(script: Script, text: Value) -> Value:
    """Restate `level_keys`, but for compatibility characters such as ﬁ and ²."""
    plain, wide = ("".join(map(chr, range(start, start + 94))) for start in (0x21, 0xFF01))
    text = script.let(f"translate({text}, {script.text(wide)}, {script.text(plain)})", "text")
    key = f"replace(replace({script.simple_lower(text)}, 'ß', 'ss'), 'ς', 'σ')"
    for old, new in levels.STRAIGHT.items():
        key = f"replace({key}, {script.text(old)}, {script.text(new)})"
    key = replaced(script, key, r"\s+", " ")
    for pattern, new in [
        (r"^(-?)0*([1-9][0-9]*|0)(?:\.00?)?$", r"\1\2"),
        (r"([^ -@\[-`{-~])\.$", r"\1"),
        (r"^'([-=+@])", r"\1"),
        ("^true$", "1"),
        ("^false$", "0"),
    ]:
        key = f"regexp_replace({key}, {script.text(pattern)}, {script.text(new)})"
    return script.let(key, "text")
