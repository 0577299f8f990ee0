"""What the parsers of numbers, dates and levels share."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

HEAD = 1_000
_GOLDEN_SECTION = 0.618034

_SPREADSHEET_ERRORS = r"#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)"
# Among text, NA and None may be Namibia and "no garage", so fewer spellings mean "missing".
BLANK_TEXT = re.compile(rf"^(?:|\?|NaN|nan|<NA>|\\N|{_SPREADSHEET_ERRORS})$")
_SPACES = r"[ \t\r\n\x00\u00a0]*"
BLANK_VALUE = re.compile(
    rf"(?i)^{_SPACES}(?:|\?|\.|-+|–|—|n/?a|[nk]\. ?a\.?|-?nan|nat|null|none|nil|missing|unknown"
    r"|undefined|not available|<na>|\\N|\((?:blank|empty|missing|none|null)\)"
    rf"|{_SPREADSHEET_ERRORS}){_SPACES}$"
)

NO_ROWS = pl.Series(dtype=pl.UInt32)


@dataclass
class Parsed:
    """A text column read as numbers or dates.

    A *style* is a decimal mark or a date order. Most cells can be read in only one, and vote for
    it; the ambiguous ones, such as `1,234` or `01/02/2024`, depend on which is chosen.
    """

    values: pl.Series
    unread: pl.Series
    """The positions of the cells that hold something, but nothing that could be read."""
    style: str = ""
    """The style in which `values` has the ambiguous cells."""
    votes: Counter[str] = field(default_factory=Counter)
    witnesses: dict[str, str] = field(default_factory=dict)
    """A cell that votes for each style."""
    ambiguous: str | None = None
    """One ambiguous cell."""
    n_ambiguous: int = 0
    offsets: pl.Series | None = None
    """Of dates, each cell's offset from UTC, if any has one. `values` is on the local clock."""
    signs: str = ""
    """The notable signs among the cells: for numbers any of `.,%` and currency symbols.

    For dates, the languages that their month names may be in, if not English."""
    remarks: list[str] = field(default_factory=list)
    """Assumptions that the user should hear of, each to follow the column's name."""


def matches(cells: pl.Series, pattern: re.Pattern[str]) -> pl.Series:
    """Return whether each cell holds `pattern`; False for a missing one."""
    return cells.str.contains(pattern.pattern).fill_null(False)


def first_match(cells: pl.Series, pattern: re.Pattern[str]) -> str | None:
    """Return the first cell that holds `pattern`, or None."""
    for part in (cells.head(HEAD), cells.slice(HEAD)):
        if len(part) and (found := first_of(part, part.str.contains(pattern.pattern))) is not None:
            return found
    return None


def scattered(cells: pl.Series) -> Iterator[str | None]:
    """Yield each cell once, in an order whose every beginning is spread over the whole column."""
    n_cells = len(cells)
    step = int(n_cells * _GOLDEN_SECTION)
    while n_cells and math.gcd(step, n_cells) != 1:
        step += 1
    return (cells[turn * step % n_cells] for turn in range(n_cells))


def holds_for_half(test: Callable[[str], object], sample: list[str]) -> bool:
    """Return whether at least half of the cells pass, from as few tests as will show it."""
    n_failed, half = 0, len(sample) / 2
    for n_tested, cell in enumerate(sample, 1):
        n_failed += not test(cell)
        if n_failed > half or n_tested - n_failed >= half:
            break
    return n_failed <= half


def first_of(cells: pl.Series, mask: pl.Series) -> str | None:
    """Return the first cell where `mask` is true, or None."""
    return cells[mask.arg_max() or 0] if mask.any() else None


def distinct(cells: pl.Series) -> list[str]:
    """Return each value once, in order of appearance, without the missing one."""
    return cells.drop_nulls().unique(maintain_order=True).to_list()


def recode(cells: pl.Series, mapping: dict[str, Any], dtype: type[pl.DataType]) -> pl.Series:
    """Look each cell up in `mapping`; null if it is not there."""
    new = pl.Series(list(mapping.values()), dtype=dtype)
    return cells.replace_strict(
        pl.Series(list(mapping), dtype=pl.String), new, default=None, return_dtype=dtype
    )


def respell(cells: pl.Series, spelling_of: dict[str, str | None]) -> pl.Series:
    """Like `recode` for text, but free when nothing changes."""
    is_same = all(old == new for old, new in spelling_of.items())
    return cells if is_same else recode(cells, spelling_of, pl.String)


def map_distinct(
    cells: pl.Series, function: Callable[[str], Any], dtype: type[pl.DataType]
) -> pl.Series:
    """Apply `function` once to each distinct cell."""
    return recode(cells, {cell: function(cell) for cell in distinct(cells)}, dtype)


def unread_rows(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Return the positions where a value is missing though its cell does not say "missing"."""
    if values.null_count() == cells.null_count():
        return NO_ROWS
    is_missing = values.is_null()
    failed = cells.filter(is_missing)
    # Most files have one way to say "missing".
    if is_blank(least := failed.min()) and least == failed.max():  # type: ignore[arg-type]
        return NO_ROWS
    return is_missing.arg_true().filter(~failed.str.contains(BLANK_VALUE.pattern))


def is_blank(cell: str | None) -> bool:
    """Return whether a cell among numbers or dates says "missing"."""
    return cell is None or bool(BLANK_VALUE.search(cell))


def as_text(values: pl.Series) -> pl.Series:
    """Spell values of any plain type as a file would have them: 12 for 12.0, True for true."""
    dtype, value = values.dtype, pl.first()
    if dtype == pl.String:
        return values
    if dtype == pl.Boolean:
        return recode(values.cast(pl.String), {"true": "True", "false": "False"}, pl.String)
    if dtype.is_float():
        spelled = value.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        spelled = spelled.str.replace("e([0-9])", "e+$1")  # Polars 1 leaves the sign out.
    elif dtype == pl.Datetime:
        spelled = value.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    elif dtype == pl.Time:
        spelled = value.dt.to_string("%H:%M:%S")
    elif dtype == pl.Duration:
        return as_text(values.dt.total_seconds(fractional=True))
    elif dtype == pl.Binary:
        spelled = value.bin.encode("hex")
    else:
        return values.cast(pl.String)
    return values.to_frame().select(spelled).to_series()


def as_levels(column: pl.Series) -> pl.Series:
    """Spell a column as text, so that 3 and 3.0 are one level whichever a later table holds."""
    if isinstance(column.dtype, pl.String):
        return column
    return as_text(column) if column.dtype.is_float() else column.cast(pl.String)
