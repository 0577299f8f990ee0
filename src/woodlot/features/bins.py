"""Steps that cut a number into intervals."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.features.base import Feature, numbers_of, numeric_column, require_numbers
from woodlot.tables.numbering import per_number

# Up to this many, comparing with every cut is quicker than a binary search and its branches.
_FEW_CUTS = 20
_EXPONENT_BITS = 0x7FF << 52


class QuantileBins(Feature):
    """Cut a number into `n_bins` intervals (low, high] of about equal training counts.

    The outer intervals are open, repeated cuts are dropped, and missing stays missing. Levels
    read `-Inf~14` or `27~39.688`; with `labels=False` they are the numbers 0, 1, 2 and so on.
    """

    def __init__(
        self, column: str, n_bins: int = 4, labels: bool = True, name: str | None = None
    ) -> None:
        self.column = column
        self.n_bins = n_bins
        self.labels = labels
        self.name = name

    def inputs(self) -> list[str]:
        return [self.column]

    def default_name(self) -> str:
        return f"{self.column} bin"

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        if self.n_bins < 2:
            raise WoodlotError(f"n_bins is {self.n_bins}. Ask for at least 2 bins.")
        values = numbers_of(table, self.column)
        values = np.sort(values[np.isfinite(values)])
        if not len(values):
            raise WoodlotError(f"Column {self.column!r} has no value to bin. Leave it out.")
        self.cuts_ = np.unique(_quantiles(values, self.n_bins))
        edges = ["-Inf", *_spell_apart(self.cuts_), "Inf"]
        self.levels_ = [f"{low}~{high}" for low, high in pairwise(edges)]

    def compute(self, table: pl.DataFrame) -> pl.Series:
        values = require_numbers(table, self.column)
        bins = pl.Series(_count_below(self.cuts_, values.to_numpy()))
        if values.has_nulls():
            bins = bins.set(values.is_null(), None)
        return pl.Series(self.levels_).gather(bins) if self.labels else bins


class FixedWidthBins(Feature):
    """Cut a number into intervals [low, high) of one `width`, counted from `origin`.

    Levels read `20~30`; with `labels=False` they are floor((x - origin) / width).
    """

    def __init__(
        self,
        column: str,
        width: float,
        origin: float = 0.0,
        labels: bool = True,
        name: str | None = None,
    ) -> None:
        self.column = column
        self.width = width
        self.origin = origin
        self.labels = labels
        self.name = name

    def inputs(self) -> list[str]:
        return [self.column]

    def default_name(self) -> str:
        return f"{self.column} in steps of {self.width:g}"

    def learn(self, table: pl.DataFrame, y: Any) -> None:
        if not self.width > 0:
            raise WoodlotError(f"The width is {self.width}. Give a width above 0.")
        numeric_column(table, self.column)

    def compute(self, table: pl.DataFrame) -> pl.Series:
        widths = numbers_of(table, self.column) - self.origin
        widths /= self.width
        # 0.3 / 0.1 falls short of 3 by a few units in the last place, and belongs in bin 3.
        allowance = (widths.view(np.int64) & _EXPONENT_BITS).view(np.float64)
        allowance *= 4 * np.finfo(np.float64).eps
        with np.errstate(invalid="ignore"):
            widths += allowance
        bins = pl.Series(np.floor(widths, out=widths)).cast(pl.Int64, strict=False)
        return per_number(bins, self._levels, 1 + len(bins) // 64) if self.labels else bins

    def _levels(self, bins: pl.Series) -> pl.Series:
        levels = [None if step is None else self._level(step) for step in bins.to_list()]
        return pl.Series(levels, dtype=pl.String)

    def _level(self, step: int) -> str:
        return "~".join(f"{self.origin + edge * self.width:.15g}" for edge in (step, step + 1))


def _quantiles(ordered: NDArray[np.float64], n_bins: int) -> NDArray[np.float64]:
    """Return NumPy's default quantiles, but exactly on a value where they should fall on one."""
    below, remainder = np.divmod(np.arange(1, n_bins) * (len(ordered) - 1), n_bins)
    above = np.minimum(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (remainder / n_bins)


def _count_below(cuts: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.int64]:
    if len(cuts) > _FEW_CUTS:
        return np.searchsorted(cuts, values)
    return (cuts[:, None] < values).sum(axis=0, dtype=np.uint8).astype(np.int64)


def _spell_apart(cuts: NDArray[np.float64]) -> list[str]:
    """Spell cuts with three decimals, or with more where two would look the same."""
    for decimals in range(3, 18):
        spelled = [np.format_float_positional(cut, decimals, trim="-") for cut in cuts]
        if len(set(spelled)) == len(cuts):
            return spelled
    return [repr(cut) for cut in cuts.tolist()]
