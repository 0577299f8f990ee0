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
        clock: A `runtime.clock.Clock`: the time's columns and its step.
        horizon: In those steps.
        series: The columns that tell one series from another; none for a single series.
        past_only: Columns that the future rows lack.
        holidays: A country's code or "none"; by default the calendar that the table follows.
    """

    clock: Any
    series: tuple[str, ...]
    horizon: int
    past_only: tuple[str, ...] = ()
    holidays: str | None = None
