"""Steps that cut a number into intervals."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.errors import WoodlotError
from woodlot.features.base import Feature, Operations, numbers_of, slot
from woodlot.runtime.formulas import call
from woodlot.runtime.lookups import AsOf
from woodlot.runtime.slots import Slot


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

    def default_name(self) -> str:
        return f"{self.column} bin"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        if self.n_bins < 2:
            raise WoodlotError(f"n_bins is {self.n_bins}. Ask for at least 2 bins.")
        values = numbers_of(table, self.column)
        values = np.sort(values[np.isfinite(values)])
        if not len(values):
            raise WoodlotError(f"Column {self.column!r} has no value to bin. Leave it out.")
        cuts = np.unique(_quantiles(values, self.n_bins))
        edges = pairwise(["-Inf", *_spell_apart(cuts), "Inf"])
        bins = [f"{low}~{high}" if self.labels else at for at, (low, high) in enumerate(edges)]
        starts = np.append(-np.inf, np.nextafter(cuts, np.inf))
        return [AsOf(Slot(self.column), starts, pl.DataFrame({self.output(): [*bins, None]}))]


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

    def default_name(self) -> str:
        return f"{self.column} in steps of {self.width:g}"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        if not self.width > 0:
            raise WoodlotError(f"The width is {self.width}. Give a width above 0.")
        grid = float(self.origin), float(self.width)
        bins = call("whole", call("bin", slot(table, self.column), *grid))
        return self._computed_by(call("bin_label", bins, *grid) if self.labels else bins)


def _quantiles(ordered: NDArray[np.float64], n_bins: int) -> NDArray[np.float64]:
    """Return NumPy's default quantiles, but exactly on a value where they should fall on one."""
    below, remainder = np.divmod(np.arange(1, n_bins) * (len(ordered) - 1), n_bins)
    above = np.minimum(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (remainder / n_bins)


def _spell_apart(cuts: NDArray[np.float64]) -> list[str]:
    """Spell cuts with three decimals, or with more where two would look the same."""
    for decimals in range(3, 18):
        spelled = [np.format_float_positional(cut, decimals, trim="-") for cut in cuts]
        if len(set(spelled)) == len(cuts):
            return spelled
    return [repr(cut) for cut in cuts.tolist()]
