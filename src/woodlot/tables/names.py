"""Finding a column by a name that its user chose, whatever that name holds."""

import unicodedata
from collections.abc import Iterable

import polars as pl

from woodlot.errors import WoodlotError, suggestion


def col(name: str) -> pl.Expr:
    """Return the column of exactly this name; `pl.col` reads `*` and `^a.*$` as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.selectors.matches(f"^{pl.escape_regex(name)}$").as_expr()
    return pl.col(name)


def require_column(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return the column of exactly this name, or raise an error that suggests the nearest."""
    column = frame.get_column(name, default=None)
    if column is None:
        raise _no_such_column(name, frame.columns)
    return column


def find_column(names: Iterable[str], typed: str) -> str:
    """Return the one of `names` that `typed` means: itself, else ignoring case and spacing."""
    names = list(names)
    if typed in names:
        return typed
    matches = [name for name in names if fold_name(name) == fold_name(typed)]
    if len(matches) > 1:
        raise WoodlotError(
            f"The columns {matches[0]!r} and {matches[1]!r} could both be {typed!r}. "
            "Rename or remove one of them."
        )
    if not matches:
        raise _no_such_column(typed, names)
    return matches[0]


def fold_name(name: str) -> str:
    """Return what is left of a name without its case, spaces, underscores and Unicode form."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(folded.replace("_", " ").replace("\u200b", "").replace("\ufeff", "").split())


def _no_such_column(name: str, names: list[str]) -> WoodlotError:
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    advice = suggestion(name, names) or f" Its columns are {listed}."
    return WoodlotError(f"The table has no column {name!r}.{advice}")
