"""The seasons and windows of a table, in steps."""

from dataclasses import dataclass

import numpy as np

from woodlot.arrays import Floats
from woodlot.runtime.clock import DAYS_IN, Clock
from woodlot.tables.numbering import Codes

_WINDOW_DAYS = (1, 7, 28, 91, 182, 364)
_MIN_AUTOCORRELATION = 0.3


@dataclass(frozen=True)
class Seasons:
    """What repeats, and over which lengths the recent past is averaged.

    Attributes:
        short: The seasons below a year, such as {"day": 24, "week": 168}.
        year: The steps in a year, which need not be whole; 0 if the history is shorter.
        windows: Rising, from one step to the length over which a series' level is taken.
    """

    short: dict[str, int]
    year: float
    windows: list[int]

    @classmethod
    def of(cls, clock: Clock, periods: Codes, values: Floats) -> "Seasons":
        """Read them from the calendar, or on a clock of numbers from the autocorrelation."""
        span, year = int(np.ptp(periods)) + 1, 0.0
        if clock.kind == "number":
            cycle = _strongest_cycle(mean_by_period(periods, values))
            short = {"season": cycle} if cycle else {}
            windows = [cycle, 2 * cycle, 4 * cycle, 8 * cycle] if cycle else [6, 12, 24]
        else:
            lengths = {name: DAYS_IN[name] / clock.step for name in ("hour", "day", "week")}
            short = {
                name: round(length)
                for name, length in lengths.items()
                if 1.5 < length <= span / 2 and abs(length - round(length)) < 1e-6
            }
            windows = [round(days / clock.step) for days in _WINDOW_DAYS] + list(short.values())
            if 1.5 < DAYS_IN["year"] / clock.step < span - 1:
                year = DAYS_IN["year"] / clock.step
        longest = round(364 / clock.step) if year else span / 2
        if not year and not short:
            windows += [6, 12]
        return cls(short, year, sorted({1, 3} | {one for one in windows if 1 < one <= longest}))

    @property
    def stride(self) -> int:
        """The steps by which a lag can move and stay on its weekday and hour."""
        return max(self.short.values(), default=1)

    @property
    def cycle(self) -> int:
        """The lag of the seasonal naive forecast that scales MASE."""
        return min(self.short.values(), default=round(self.year) or 1)


def mean_by_period(periods: Codes, values: Floats) -> Floats:
    """Return the mean of each period from the first, with NaN where it has no row."""
    places = periods - periods.min()
    with np.errstate(invalid="ignore"):
        return np.bincount(places, values) / np.bincount(places)


def _strongest_cycle(means: Floats) -> int:
    """Return the shortest lag that is about as good as any at repeating the changes, or 0."""
    changes = np.nan_to_num(np.diff(means))
    changes -= changes.mean()
    power = np.abs(np.fft.rfft(changes, 2 * len(changes))) ** 2
    covariances = np.fft.irfft(power)[: len(changes) // 3 + 1]
    least = max(_MIN_AUTOCORRELATION, 3 / len(changes) ** 0.5) * (changes @ changes)
    # A smooth series is like itself at short lags, and a cycle's peak comes after a trough.
    found = np.where(np.minimum.accumulate(covariances) < 0, covariances, 0.0)
    if found.max(initial=0) <= least:
        return 0
    is_peak = found >= np.maximum(np.append(found[1:], 0), 0.8 * found.max())
    return int(is_peak.argmax())
