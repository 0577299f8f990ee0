"""A user's SQL expression, held to an allow-list so that it can only compute on its own row.

Polars parses the SQL, but it would also open files, aggregate and read the clock. So it never
sees the user's text: it gets one rebuilt from checked tokens, with placeholders for the columns.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, suggestion
from woodlot.runtime.slots import typed

MAX_LENGTH = 10_000
MAX_OPERATIONS = 200
MAX_DEPTH = 20
_MAX_SIZE = 5_000

_PLAIN_FUNCTIONS = """ABS CAST CBRT CEIL COALESCE COS DAY EXP FLOOR GREATEST HOUR LEAST LENGTH LN
    LOG10 LOG1P LOG2 LOWER MONTH POW POWER ROUND SIN SQRT TAN TRY_CAST UPPER YEAR"""
# Polars writes these out with several copies of an argument, so nesting them multiplies the work.
_COPYING_FUNCTIONS = """DATE_PART ENDS_WITH IF LEFT LTRIM MOD NULLIF REGEXP_LIKE RIGHT RTRIM SIGN
    SPLIT_PART STARTS_WITH STRPOS SUBSTR TRIM"""
FUNCTIONS = dict.fromkeys(_PLAIN_FUNCTIONS.split(), 1) | dict.fromkeys(
    _COPYING_FUNCTIONS.split(), 4
)
# Polars 1 lacks these or computes them otherwise, which would change a saved model's predictions.
_SINCE_POLARS_2 = re.compile(
    r"%|\b(?:MOD|GREATEST|LEAST|STRPOS|IN|YEAR|MONTH|DAY|HOUR|TIMESTAMP)\b"
)
_KEYWORDS = re.compile("AND|AS|BETWEEN|CASE|ELSE|END|ILIKE|IN|IS|LIKE|NOT|OR|THEN|WHEN")
_CONSTANTS = ("TRUE", "FALSE", "NULL")
_TYPES = ("BIGINT", "DATE", "DOUBLE", "FLOAT", "INT", "INTEGER", "TEXT", "TIMESTAMP", "VARCHAR")
_ISO_DATE = re.compile("'[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-9]{2})?'")
TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<string>'(?:[^']|'')*') | (?P<quoted>"(?:[^"]|"")*") | (?P<word>[^\W0-9]\w*)
    |(?P<sign><=|>=|<>|!=|==|\|\||[-+*/%<>=(),]) | (?P<other>\S))""",
    re.VERBOSE,
)


@lru_cache(maxsize=256)
def parse(sql: str) -> tuple[pl.Expr, list[str]]:
    """Return the expression over placeholders, and the names of the columns that they stand for."""
    try:
        checked, names = rebuild(sql)
        return pl.sql_expr(checked), names
    except (WoodlotError, pl.exceptions.PolarsError) as error:
        reason = _first_line(error)
        if not isinstance(error, WoodlotError):
            reason = "it is not valid SQL. Check its operators, brackets and arguments."
        raise WoodlotError(f"Cannot use {_quoted(sql)}: {reason}") from None


def evaluate(sql: str, *columns: pl.Series) -> pl.Series:
    """Compute `sql` on the columns that it names, given in the order of `parse`."""
    formula, names = parse(sql)
    n_rows = len(columns[0])
    # Whole numbers become floats, which neither overflow nor depend on how a file spells them.
    arguments = {
        f"c{position}": column.cast(pl.Float64) if column.dtype.is_numeric() else column
        for position, column in enumerate(columns)
    }
    try:
        rows = pl.DataFrame(arguments | {"one": np.ones(n_rows)})
        # Polars rounds some operations differently on a single row.
        rows = rows.vstack(rows).rechunk() if n_rows == 1 else rows
        return typed(rows.with_columns(value=formula)["value"].slice(0, n_rows))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = re.sub(r"\bc([0-9]+)\b", lambda m: _nth(names, m), _first_line(error))
        raise WoodlotError(f"Cannot compute {_quoted(sql)}: {reason}") from None


@dataclass
class _Bracket:
    """An open bracket or CASE, with the size that its content will have once written out."""

    copies: int = 1
    size: int = 0
    operand: int = 0
    in_between: bool = False
    is_list: bool = False

    def end_operand(self) -> None:
        self.size, self.operand = self.size + self.operand, 0


@dataclass
class _SizeLimit:
    """Counts the depth and size of an expression, token by token."""

    open: list[_Bracket] = field(default_factory=lambda: [_Bracket()])
    operations: int = 0

    def add(self, token: str, is_value: bool, previous: str) -> None:
        inner = self.open[-1]
        inner.operand += 1
        is_literal = token[0] in "'0123456789" or token in ",-)"
        if inner.is_list and not is_literal:
            raise WoodlotError("IN takes a list of plain numbers or texts.")
        if token in ("(", "CASE"):
            self.open.append(_Bracket(FUNCTIONS.get(previous, 1), is_list=previous == "IN"))
        elif token in (")", "END"):
            if len(self.open) == 1:
                raise WoodlotError(f"{token} closes nothing.")
            self.open.pop().end_operand()
            self.open[-1].operand += inner.size * inner.copies
        elif token in ("BETWEEN", "IN", "LIKE", "ILIKE", "%"):
            inner.operand *= 2
            inner.in_between |= token == "BETWEEN"
        elif token == "AND" and inner.in_between:
            inner.in_between = False
        elif token in ("AND", "OR", "WHEN", "THEN", "ELSE", ","):
            inner.end_operand()
        self.operations += not (is_value or token in "(),")
        if len(self.open) > MAX_DEPTH + 1 or self.open[-1].operand > _MAX_SIZE:
            raise WoodlotError(
                f"it nests too deeply (the limit is {MAX_DEPTH} brackets, fewer around text "
                "functions). Split it into several features."
            )
        if self.operations > MAX_OPERATIONS:
            raise WoodlotError(
                f"it has over {MAX_OPERATIONS} operations. Split it into several features."
            )


def rebuild(sql: str) -> tuple[str, list[str]]:
    """Return the SQL with columns as c0, c1, ..., and the columns' names."""
    if len(sql) > MAX_LENGTH:
        raise WoodlotError(f"it is longer than {MAX_LENGTH:,} characters.")
    matches = list(TOKEN.finditer(sql.strip()))
    texts = [match[0].strip() for match in matches]
    names: list[str] = []
    tokens, limit, after_value = [""], _SizeLimit(), False
    for match, text, following in zip(matches, texts, [*texts[1:], ""], strict=False):
        token, is_value = _translate(match.lastgroup, text, tokens[-1], following, names)
        if (token == "*" and not after_value) or (is_value and after_value):
            raise WoodlotError(
                f"{text} is out of place. Put a column name with spaces in double quotes."
            )
        is_text = match.lastgroup == "string" and token == text
        if pl.__version__.startswith("1.") and not is_text and _SINCE_POLARS_2.search(token):
            raise WoodlotError(f"{text} needs Polars 2. Run: pip install --upgrade polars")
        if tokens[-1] == "CASE" and token != "WHEN":
            raise WoodlotError("write CASE WHEN a = 1 THEN ..., with WHEN right after CASE.")
        limit.add(token, is_value, tokens[-1])
        tokens.append(token)
        after_value = is_value or token in (")", "END")
    if len(limit.open) > 1:
        raise WoodlotError("a bracket or a CASE is not closed.")
    if not names:
        raise WoodlotError("it names no column.")
    # The brackets keep a trailing `AS name` or a second expression from parsing.
    return f"({' '.join(tokens)})", names


def _translate(
    kind: str | None, text: str, previous: str, following: str, names: list[str]
) -> tuple[str, bool]:
    """Return the token to pass on, and whether it is a value. A new column joins `names`."""
    word = text.upper()
    if kind == "other":
        raise WoodlotError(f"{text} is not allowed here, or its closing quote is missing.")
    if kind == "number":
        # With an exponent, a fraction is a float. Without, Polars rounds it as a decimal.
        is_whole = text.isdigit() and len(text) < 19
        number = text if is_whole else f"{float(text):.17e}".replace("inf", "1e999")
        # By a column, division is exact. By a constant, it multiplies by a rounded reciprocal.
        return (f"(one * {number})" if previous == "/" else number), True
    if _ISO_DATE.fullmatch(text) and following.upper() != "AS":
        return f"CAST({text} AS TIMESTAMP)", True
    if kind in ("string", "sign"):
        return text, kind == "string"
    if previous == "AS":
        if word not in _TYPES:
            raise WoodlotError(f"there is no type {text}. Choose from: {', '.join(_TYPES)}.")
        return word, True
    if kind == "word" and (word in _CONSTANTS or _KEYWORDS.fullmatch(word)):
        return word, word in _CONSTANTS
    if following == "(":
        if word not in FUNCTIONS:
            advice = " Use LN or LOG10." if word == "LOG" else suggestion(word, FUNCTIONS)
            advice += f" They are: {', '.join(sorted(FUNCTIONS))}."
            raise WoodlotError(f"{text} is not among the functions allowed on a row.{advice}")
        return word, False
    name = text[1:-1].replace('""', '"') if kind == "quoted" else text
    if name not in names:
        names.append(name)
    return f"c{names.index(name)}", True


def _nth(names: list[str], placeholder: re.Match[str]) -> str:
    index = int(placeholder[1])
    return names[index] if index < len(names) else placeholder[0]


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def _quoted(sql: str) -> str:
    return f"the expression {sql if len(sql) <= 80 else sql[:77] + '...'!r}"
