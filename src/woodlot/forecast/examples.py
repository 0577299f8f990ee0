"""The rows that a forecast learns from and is backtested on, each seen from an origin."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from woodlot.data.folds import Fold
from woodlot.forecast.origins import backtests, random_cutoffs
from woodlot.forecast.panel import Panel
from woodlot.runtime.past import CUTOFF
from woodlot.tables.numbering import Codes

_TRAINING_ROWS = 120_000
# A short table's rows are each seen from several origins, up to this many examples.
_ENOUGH_ROWS = 40_000
_MAX_REPEATS = 4
_TESTED_ROWS = 15_000


@dataclass(frozen=True)
class Examples:
    """Rows of a panel with a cutoff each: those to train on, and then each backtest's.

    Attributes:
        origins: Those of the backtests, and lastly the panel's last period.
        n_distinct: So many examples come first, and are different rows in the table's order.
    """

    rows: Codes
    cutoffs: Codes
    origins: list[int]
    trained: list[Codes]
    tested: list[Codes]
    n_distinct: int

    @classmethod
    def of(cls, panel: Panel, seed: int, patience: int = 1) -> Self:
        """Draw the examples; with `patience`, up to so many times as many."""
        rng, periods = np.random.default_rng(seed), panel.periods
        distinct = _some(np.arange(len(periods)), patience * _TRAINING_ROWS, rng)
        repeats = min(
            patience * _ENOUGH_ROWS // len(distinct), patience * _MAX_REPEATS, panel.horizon
        )
        train = np.tile(distinct, max(repeats, 1))
        rows = [train]
        cutoffs = [random_cutoffs(periods[train], periods.min(), panel.horizon, rng)]
        tests = backtests(periods, panel.horizon)
        for test in tests:
            chosen = _some(np.arange(len(test.rows)), _TESTED_ROWS, rng)
            rows.append(test.rows[chosen])
            cutoffs.append(test.cutoffs[chosen])
        ends = np.cumsum([len(part) for part in rows])
        origins = [*(test.origin for test in tests), int(periods.max())]
        trained = [np.flatnonzero(periods[train] <= origin) for origin in origins]
        tested = np.split(np.arange(ends[-1]), ends[:-1])[1:]
        together = np.concatenate(rows), np.concatenate(cutoffs)
        return cls(*together, origins, trained, tested, len(distinct))

    @property
    def folds(self) -> list[Fold]:
        """Each backtest's training and test examples."""
        return list(zip(self.trained, self.tested, strict=False))

    def table(self, panel: Panel) -> pl.DataFrame:
        """Return the examples' columns, with their cutoffs."""
        return panel.dataset.inputs[self.rows].with_columns(pl.Series(CUTOFF, self.cutoffs))


def _some(rows: Codes, most: int, rng: np.random.Generator) -> Codes:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
