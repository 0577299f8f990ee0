"""Numbers as people spell them: `1,234.5`, `1 234,5`, `$5`, `15%`, `(12)`, `１２`."""

import math
import re
from collections import Counter

import polars as pl

from woodlot.tables.parse.cells import HEAD, Parsed, first_match, first_of, unread_rows

CURRENCIES = "$€£¥₹₩₽₺₪₫฿₱₦₴"
_EXACT_IN_FLOAT = 2**53

_LOOK_ALIKES = {chr(0xFEE0 + ord(sign)): sign for sign in "0123456789.,+-%$()"} | {
    "−": "-",
    "–": "-",
    "’": "'",
    "￥": "¥",
    **dict.fromkeys("\t\r\n\x00\u00a0\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u200b\u200e\ufeff", ""),
}


def _number_pattern(decimal: str, thousands: str) -> str:
    digits = rf"(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    groups = rf"(?:[{thousands} '][0-9]{{3}})+"
    if thousands == ",":
        groups += "|(?:,[0-9]{2})+,[0-9]{3}"  # The Indian lakh and crore.
    amount = rf"(?:{digits}|[1-9][0-9]{{0,2}}(?:{groups})(?:[{decimal}][0-9]+)?)"
    money = f"[{CURRENCIES}]"
    unsigned = rf"(?:{money} ?{amount}|{amount}(?: ?(?:{money}|%))?)"
    return (
        rf"^ *(?:[+-]?{unsigned}|{money} ?[+-]{amount}|{unsigned}-|\({unsigned}\)"
        rf"|{money} *\({amount}\)|[+-]?{digits}[eE][+-]?[0-9]+) *$"
    )


_WITH_POINT = _number_pattern(".", ",")
_WITH_COMMA = _number_pattern(",", ".")
_TO_PLAIN_SIGNS = str.maketrans(_LOOK_ALIKES)
_PLAIN_POINT = re.compile(r"\.")
_PLAIN_DECIMAL = re.compile(r"[0-9]\.|\.[0-9]")
# A point that cannot be a thousands mark.
_PLAIN_PROOF = re.compile(
    r"[0-9]\.(?:$|[eE])|\.(?:[0-9]{1,2}$|[0-9]{4}|[0-9]+[eE])"
    r"|(?:[0-9]{4}|^[+-]?(?:0[0-9]*)?)\.[0-9]"
)


def read_numbers(cells: pl.Series, mark: str | None = None) -> Parsed:
    """Read text as Int64 if it is bare digits, else as Float64.

    `mark` is the decimal mark of ambiguous cells; by default the votes'.
    """
    if mark != "," and (parsed := _read_plain(cells, cells, ".")):
        return parsed
    if mark != "." and first_match(cells, _PLAIN_POINT) is None:
        pointed = cells.str.replace(",", ".", literal=True)
        if parsed := _read_plain(cells, pointed, ","):
            return parsed
    return _read_formatted(cells, mark)


def is_number(cell: str) -> bool:
    """Return whether a cell is a number with either decimal mark."""
    text = cell.translate(_TO_PLAIN_SIGNS)
    return bool(re.match(_WITH_POINT, text) or re.match(_WITH_COMMA, text))


def without_unit(cells: pl.Series, unit: str) -> pl.Series:
    """Take `unit` off the end of the cells that have it after a digit."""
    if not unit:
        return cells
    return cells.str.replace(rf"(?i)([0-9])\s*{pl.escape_regex(unit)}\s*$", "${1}")


def finite(values: pl.Series) -> pl.Series:
    """Return floats with null in place of NaN and infinity."""
    if math.isfinite(values.sum()):
        return values
    return values.set(~values.is_finite().fill_null(True), None)


def largest_size(values: pl.Series) -> float:
    """Return the largest absolute value, or 0 if there is none."""
    return max(abs(float(bound or 0)) for bound in (values.min(), values.max()))  # type: ignore[arg-type]


def whole_numbers(values: pl.Series, cells: pl.Series) -> pl.Series:
    """Return `values` as Int64 if that loses nothing. `cells` is where they came from."""
    if values.dtype == pl.Int64 or values.sum() % 1:
        return values
    whole = values.cast(pl.Int64, strict=False)
    if not whole.cast(pl.Float64).equals(values):
        return values
    if largest_size(whole) < _EXACT_IN_FLOAT:
        return whole
    if cells.dtype.is_float():
        return values
    # A float has already rounded these, so go back to their digits.
    exact = cells.cast(pl.String).str.strip_chars().cast(pl.Int64, strict=False)
    is_large = values.abs() >= _EXACT_IN_FLOAT
    return values if (exact.is_null() & is_large).any() else exact.zip_with(is_large, whole)


def _read_plain(cells: pl.Series, pointed: pl.Series, mark: str) -> Parsed | None:
    """Read cells that hold only digits and `mark`, which `pointed` spells as a point; else None."""
    if first_match(pointed.head(HEAD), _PLAIN_POINT) is None:
        values = pointed.cast(pl.Int64, strict=False)
        if not len(unread := unread_rows(cells, values)):
            return Parsed(values, unread, mark)
    values = finite(pointed.cast(pl.Float64, strict=False))
    if len(unread := unread_rows(cells, values)):
        return None
    example = first_match(pointed, _PLAIN_DECIMAL)
    if example is None:
        return Parsed(values, unread, mark)
    if first_match(pointed, _PLAIN_PROOF) is None:
        return Parsed(values, unread, mark, ambiguous=example.replace(".", mark), signs=mark)
    return Parsed(values, unread, mark, Counter({mark: len(cells)}), signs=mark)


def _read_formatted(cells: pl.Series, mark: str | None) -> Parsed:
    text = cells.str.replace_many(_LOOK_ALIKES)
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    votes = +Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})
    mark = mark or ("," if votes[","] > votes["."] else ".")
    readable = text.filter(point | comma)
    joined = readable.str.join().item()
    signs = "".join(sign for sign in ".,%" + CURRENCIES if sign in joined)

    by_comma = comma if mark == "," else comma & ~point
    values = _to_floats(text.set(~(point | comma).fill_null(True), None), by_comma, signs)
    ambiguous = first_of(cells, point & comma & text.str.contains("[.,]"))
    return Parsed(values, unread_rows(cells, values), mark, votes, ambiguous, signs)


def _to_floats(text: pl.Series, by_comma: pl.Series, signs: str) -> pl.Series:
    """Convert cells that are known to be numbers; `by_comma` marks those with a decimal comma."""
    bare = text.str.strip_chars(f" ()+-%{CURRENCIES}")
    digits = bare.str.replace_many({",": "", " ": "", "'": ""})
    if by_comma.any():
        swapped = bare.str.replace_many({",": ".", ".": "", " ": "", "'": ""})
        digits = swapped.zip_with(by_comma, digits)
    if "%" in signs:
        # An exponent rounds once, so 1.1% is the 0.011 that a workbook stores; dividing is not.
        digits = (digits + "e-2").zip_with(text.str.contains("%", literal=True), digits)
    size = finite(digits.cast(pl.Float64, strict=False))
    return (-size).zip_with(text.str.contains(r"^[^0-9]*[-(]|- *$"), size).alias(text.name)
