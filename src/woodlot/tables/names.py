"""Finding a column by a name that its user chose, whatever that name holds."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from numbers import Integral

import polars as pl

from woodlot.errors import WoodlotError, suggestion

# A column without a name is the same column wherever it stands.
_SPACING = re.compile(r"[\s_\u200b\ufeff]|(?<=[^\W\d])[-.](?=[^\W\d])|^unnamed: \d+$")


class MissingColumn(WoodlotError):
    """A table lacks the columns `names`."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


def col(name: str) -> pl.Expr:
    """Return the column of exactly this name; `pl.col` reads `*` and `^a.*$` as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.selectors.matches(f"^{pl.escape_regex(name)}$").as_expr()
    return pl.col(name)


def nameless(column: pl.Series) -> pl.Series:
    """Drop a column's name: the methods of a series named `^a.*$` read that as a pattern too."""
    return column.alias("")


def require_column(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return the column of exactly this name, or raise an error that suggests the nearest."""
    column = frame.get_column(name, default=None)
    if column is None:
        raise _no_such_column(name, frame.columns)
    return column


def find_column(names: Iterable[str], label: object) -> str:
    """Return the one of `names` that `label` means: itself, else ignoring case and spacing."""
    names, typed = list(names), str(label)
    if typed in names:
        return typed
    # The columns 0, 1, ... of an array or a pandas frame are named x0, x1, ...
    if isinstance(label, Integral) and f"x{label}" in names:
        return f"x{label}"
    matches = [name for name in names if _fold(name) == _fold(typed)]
    if len(matches) > 1:
        raise WoodlotError(
            f"The columns {matches[0]!r} and {matches[1]!r} could both be {typed!r}. "
            "Rename or remove one of them."
        )
    if not matches:
        raise _no_such_column(typed, names)
    return matches[0]


def optional_column(frame: pl.DataFrame, name: str | None) -> pl.Series | None:
    """Return the column that `find_column` finds, under `name`, or None."""
    try:
        return None if name is None else frame[find_column(frame.columns, name)].alias(name)
    except WoodlotError:
        return None


def match_names(wanted: list[str], headers: list[str]) -> list[str]:
    """Return the header that stands for each wanted name. Exact matches are served first."""
    present, needed = set(headers), set(wanted)
    if needed <= present:
        return wanted
    spare = defaultdict(list)
    for header in headers:
        if header not in needed:
            spare[_fold(header)].append(header)
    matched, absent = [], []
    for name in wanted:
        candidates = [name] if name in present else spare.pop(_fold(name), [])
        if candidates:
            matched.append(find_column(candidates, name))
        else:
            absent.append(name)
    if absent:
        unused = [header for group in spare.values() for header in group]
        advice = suggestion(absent[0], unused) or " Add it, or train without it."
        others = f" It also lacks {_listed(absent[1:])}." if absent[1:] else ""
        raise MissingColumn(
            f"The table has no column {absent[0]!r}, which training had.{advice}{others}", absent
        )
    return matched


def distinct_names(names: list[str]) -> list[str]:
    """Number the repeats of a name as pandas does, `score`, `score.1`, past any that is taken."""
    taken, n_seen, distinct = set(names), Counter[str](), []
    for name in names:
        numbered = name
        while n_seen[name] and numbered in taken:
            numbered = f"{name}.{n_seen[name]}"
            n_seen[name] += numbered in taken
        n_seen[name] += 1
        taken.add(numbered)
        distinct.append(numbered)
    return distinct


def check_repeats(cells: pl.DataFrame, headers: list[str], needed: Collection[str]) -> None:
    """Refuse a later table that has two different columns under a header that training had once."""
    wanted = set(map(_fold, needed))
    for header, name in zip(headers, cells.columns, strict=True):
        is_spare = name != header and _fold(header) in wanted and _fold(name) not in wanted
        if is_spare and (nameless(cells[name]) != nameless(cells[header]).fill_null("")).any():
            raise WoodlotError(
                f"Two different columns are named {header!r}, and the model reads one. "
                "Rename or remove the other."
            )


def _fold(name: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", name).casefold())


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")


def _no_such_column(name: str, names: list[str]) -> WoodlotError:
    advice = suggestion(name, names) or f" Its columns are {_listed(names)}."
    return MissingColumn(f"The table has no column {name!r}.{advice}", [name])
