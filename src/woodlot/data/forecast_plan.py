"""What a user asks of a forecast."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

Horizon = int | str | timedelta
"""A number of steps, or a length of time such as "91 days"."""


@dataclass(frozen=True)
class ForecastPlan:
    """Names columns of a dataset's table, which holds the time as well.

    Attributes:
        series: The columns that tell one series from another; none for a single series.
        past_only: Columns that the future rows lack.
        holidays: A country's code or "none"; by default the calendar that the table follows.
        clock: A `runtime.clock.Clock`, the step of time; by default it is inferred.
    """

    time: str
    series: tuple[str, ...]
    horizon: Horizon
    past_only: tuple[str, ...] = ()
    holidays: str | None = None
    clock: Any = None
