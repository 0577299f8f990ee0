"""Numbers as people spell them: `1,234.5`, `1 234,5`, `$5`, `15%`, `(12)`, `１２`."""

import math
import re
from collections import Counter

import polars as pl

from woodlot.tables.parse.cells import (
    HEAD,
    Parsed,
    first_match,
    first_of,
    matches,
    unread_rows,
)

CURRENCIES = "$€£¥₹₩₽₺₪₫฿₱₦₴"
# Other words before a number, as in `class 12`, make it a label.
CURRENCY_FIRST = r"^\s*([A-Z]{1,3}\$|R[sp]\.?|kr\.?|USD|EUR|GBP|CHF|INR|JPY|CNY|CAD|AUD|BRL) ?[0-9]"
EXACT_IN_FLOAT = 2**53

_POINT_CURRENCIES = "$£¥₹₩₪฿₱₦"
# As a spreadsheet's accounting format writes zero.
_NO_MONEY = f"[{CURRENCIES}] *-|- *[{CURRENCIES}]"
_INFINITY = re.compile(r"(?i)^\s*[+−-]?(?:inf|infinity|∞)\s*$")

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
        rf"|{money} *\({amount}\)|[+-]?{digits}[eE][+-]?[0-9]+|{_NO_MONEY}) *$"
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


def groups_thousands(cells: pl.Series, mark: str) -> bool:
    """Return whether the `mark` of cells such as `1,250`, on which none votes, groups thousands.

    Money has no third decimal, but for unit prices such as `1,859 €` and `$23.125`. And whoever
    pads 1.25 to `1,250` does not write `950` without decimals.
    """

    def has(pattern: str) -> bool:
        return bool(cells.str.contains(pattern).any())

    if has(f"[{_POINT_CURRENCIES}]"):
        return mark == ","
    if has(f"[{CURRENCIES}]|{CURRENCY_FIRST}") and has(f"[0-9]{{2}}[{mark}][0-9]"):
        return True
    return has(f"[{mark}][0-9]{{2}}0") and has("^[^0-9]*[1-9][0-9]{2}[^0-9]*$")


def infinite_signs(cells: pl.Series) -> pl.Series:
    """Return 1 for each cell that is infinity, -1 for minus infinity, and else 0."""
    text = cells.cast(pl.String)
    is_infinite = matches(text, _INFINITY).cast(pl.Int8)
    return is_infinite * (1 - 2 * text.str.contains("[-−]").cast(pl.Int8).fill_null(0))


def as_printed(values: pl.Series, bits: int) -> pl.Series:
    """Round to floats of fewer `bits`, and return the shortest decimals of those, as in a CSV."""
    narrow = values.cast(getattr(pl, f"Float{bits}"))
    return finite(narrow.cast(pl.String).cast(pl.Float64)).fill_null(values.cast(pl.Float64))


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
    if largest_size(whole) < EXACT_IN_FLOAT:
        return whole
    if cells.dtype.is_float():
        return values
    # A float has already rounded these, so go back to their digits.
    exact = cells.cast(pl.String).str.strip_chars().cast(pl.Int64, strict=False)
    is_large = values.abs() >= EXACT_IN_FLOAT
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
    if first_match(pointed, _PLAIN_DECIMAL) is None:
        return Parsed(values, unread, mark)
    parsed = Parsed(values, unread, mark, signs=mark)
    # Most columns show their mark so often that their first cells settle it.
    proves = matches(pointed.head(HEAD), _PLAIN_PROOF)
    n_votes = len(cells)
    if proves.sum() < HEAD / 20:
        proves = matches(pointed, _PLAIN_PROOF)
        is_ambiguous = matches(pointed, _PLAIN_DECIMAL) & ~proves
        n_votes, parsed.n_ambiguous = int(proves.sum()), int(is_ambiguous.sum())
        parsed.ambiguous = first_of(cells, is_ambiguous)
    if witness := first_of(cells, proves):
        parsed.votes[mark], parsed.witnesses[mark] = n_votes, witness
    return parsed


def _read_formatted(cells: pl.Series, mark: str | None) -> Parsed:
    text = cells.str.replace_many(_LOOK_ALIKES)
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    voters = {".": point & ~comma, ",": comma & ~point}
    votes = +Counter({style: int(votes.sum()) for style, votes in voters.items()})
    witnesses = {style: str(first_of(cells, voters[style])) for style in votes}
    mark = mark or ("," if votes[","] > votes["."] else ".")
    readable = text.filter(point | comma)
    joined = readable.str.join().item()
    signs = "".join(sign for sign in ".,%" + CURRENCIES if sign in joined)

    by_comma = comma if mark == "," else comma & ~point
    values = _to_floats(text.set(~(point | comma).fill_null(True), None), by_comma, signs)
    is_ambiguous = point & comma & text.str.contains("[.,]")
    ambiguous = first_of(cells, is_ambiguous), int(is_ambiguous.sum())
    unread = unread_rows(cells, values)
    return Parsed(values, unread, mark, votes, witnesses, *ambiguous, signs=signs)


def _to_floats(text: pl.Series, by_comma: pl.Series, signs: str) -> pl.Series:
    """Convert cells that are known to be numbers; `by_comma` marks those with a decimal comma."""
    bare = text.str.strip_chars(f" ()+-%{CURRENCIES}")
    bare = bare.set((bare == "").fill_null(False), "0")
    digits = bare.str.replace_many({",": "", " ": "", "'": ""})
    if by_comma.any():
        swapped = bare.str.replace_many({",": ".", ".": "", " ": "", "'": ""})
        digits = swapped.zip_with(by_comma, digits)
    if "%" in signs:
        # An exponent rounds once, so 1.1% is the 0.011 that a workbook stores; dividing is not.
        digits = (digits + "e-2").zip_with(text.str.contains("%", literal=True), digits)
    size = finite(digits.cast(pl.Float64, strict=False))
    return (
        (-size)
        .zip_with(text.str.contains(r"^[^0-9]*[-(].*[0-9]|[0-9].*- *$"), size)
        .alias(text.name)
    )
