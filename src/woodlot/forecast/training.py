"""What a forecast's learners are given: the rows up to an origin, and where their features are."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.blend.problem import Problem, Rows
from woodlot.budget import Budget
from woodlot.forecast.examples import Examples
from woodlot.forecast.features import past_of
from woodlot.forecast.lookback import Lookback, past
from woodlot.forecast.panel import Panel
from woodlot.runtime.forecasts import Positions
from woodlot.runtime.past import CUTOFF, STEPS_AHEAD
from woodlot.tables.numbering import Codes


@dataclass(frozen=True)
class Layout:
    """Where the matrix holds which kind of feature. See `Lookback`."""

    forecasts: Positions
    recent: Positions
    last: int
    level: int
    spreads: Positions
    ahead: int
    period: int
    keys: Positions
    known: Positions
    past_only: Positions
    horizon: int
    second_year: float
    """The first period that has one a year before it."""
    repeats_year: bool
    """Whether all of the year, if it is a season, has occurred with a last year before it."""
    is_positive: bool
    n_distinct: int
    """Rows from this position on repeat earlier ones, from other origins."""


@dataclass(frozen=True)
class Training:
    """The rows up to one origin.

    Attributes:
        levels: The level of each row's series at that origin, and its spread, as two columns.
        patience: Trees take so many times the rounds, in steps that are smaller by as much.
    """

    problem: Problem
    layout: Layout
    used: Codes
    levels: Floats
    patience: int = 1
    budget: Budget = field(default_factory=Budget)

    @property
    def rows(self) -> Rows:
        """The rows `used`."""
        return self.problem.rows.take(self.used)

    @property
    def mean(self) -> float:
        """Their mean target."""
        return float(self.problem.rows.y[self.used].mean())


def levels_at_origins(panel: Panel, made: Lookback, examples: Examples) -> list[Floats]:
    """Return `Training.levels` for each origin's training examples."""
    names, series = [made.level, made.spreads[-1]], panel.series
    first = np.unique(series, return_index=True)[1]
    cutoffs = pl.Series(CUTOFF, np.repeat(examples.origins, len(first)) + 1)
    table = panel.dataset.table[np.tile(first, len(examples.origins))].with_columns(cutoffs)
    found = past_of(panel, made, names).made(table.to_dict())
    levels = np.column_stack([found[name].to_numpy() for name in names]).reshape(-1, len(first), 2)
    pairs = zip(levels, examples.trained, strict=True)
    return [own[series[examples.rows[trained]]] for own, trained in pairs]


def layout_of(names: list[str], made: Lookback, panel: Panel, n_distinct: int) -> Layout:
    """Find the kinds of features among the matrix's columns `names`."""

    def positions(wanted: Collection[str]) -> Codes:
        return np.array([at for at, name in enumerate(names) if name in wanted], np.int64)

    lagging = {past(name) for name in panel.plan.past_only}
    return Layout(
        forecasts=positions(made.forecasts),
        recent=positions([*made.recent_means, made.level]),
        keys=positions(panel.plan.series),
        last=names.index(made.naive["last value"]),
        level=names.index(made.level),
        spreads=positions(made.spreads),
        ahead=names.index(STEPS_AHEAD),
        period=names.index(made.known[0]),
        known=positions([name for name in names if name in made.known or name not in made.sources]),
        past_only=positions([name for name, source in made.sources.items() if source in lagging]),
        horizon=panel.horizon,
        second_year=panel.periods.min() + np.floor(panel.seasons.year),
        repeats_year=bool(np.ptp(panel.periods) + 1 >= 2 * np.floor(panel.seasons.year)),
        is_positive=panel.is_positive,
        n_distinct=n_distinct,
    )
