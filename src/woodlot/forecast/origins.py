"""Origins: the last period whose targets a forecast may use, in training and in backtests."""

from dataclasses import dataclass

import numpy as np

from woodlot.tables.numbering import Codes

N_BACKTESTS = 3
# A short horizon is tested over this share of the history, from one origin after another.
_TESTED_SHARE = 0.08
_TRAINED_SHARE = 0.6


@dataclass(frozen=True)
class Backtest:
    """A model learns from the periods up to `origin`, and forecasts `rows`.

    Each row's cutoff is its first unknown period. Rows beyond the horizon are forecast from a
    later origin, by the same model with newer actuals.
    """

    origin: int
    rows: Codes
    cutoffs: Codes


def backtests(
    periods: Codes, horizon: int, n_wanted: int = N_BACKTESTS, *, whole: bool = False
) -> list[Backtest]:
    """Place origins back from the end, so that most of the history is left to learn from.

    Where that leaves no room, tests overlap if they must be `whole`, or else the later are shorter.
    """
    present = np.unique(periods)
    start, end = int(present[0]), int(present[-1])
    length = horizon * max(int(_TESTED_SHARE * (end - start) / horizon), 1)
    latest = max(end - length, start + (end - start) // 3)
    earliest = max(end - n_wanted * length, min(latest, start + _TRAINED_SHARE * (end - start)))
    spaced = np.linspace(latest if whole else end, earliest, n_wanted + (not whole))[not whole :]
    # An origin in a long gap would leave nothing to test, so it moves up to the gap's end.
    nexts = present[np.searchsorted(present, spaced, side="right").clip(1, len(present) - 1)]
    found = []
    for origin in np.unique(nexts - 1).tolist():
        rows = np.flatnonzero((periods > origin) & (periods <= origin + length))
        found.append(Backtest(origin, rows, periods[rows] - (periods[rows] - origin - 1) % horizon))
    return found


def random_cutoffs(periods: Codes, start: int, horizon: int, rng: np.random.Generator) -> Codes:
    """Give each training row an origin 1 to `horizon` steps before it, but not before `start`."""
    return periods - rng.integers(np.clip(periods - start, 1, horizon))
