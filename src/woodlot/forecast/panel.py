"""A dataset as series on a clock."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.data.dataset import Dataset
from woodlot.data.forecast_plan import ForecastPlan
from woodlot.errors import WoodlotError, counted, notify
from woodlot.forecast.seasons import Seasons
from woodlot.runtime.clock import Clock
from woodlot.runtime.past import series_codes
from woodlot.tables.numbering import Codes, count_distinct, number_rows

MIN_PERIODS = 6
_MAX_SPANS = 10
# Refunds and corrections make a few amounts negative, which still change by factors.
_FEW_NEGATIVE = 0.01
_DATE_PARTS = (
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "weekday",
    "ordinal_day",
    "hour",
    "minute",
)
_NAMED_PARTS = ("quarter", "month", "weekday")


@dataclass(frozen=True)
class Panel:
    """Each row's series and period, and the horizon in steps."""

    dataset: Dataset
    plan: ForecastPlan
    clock: Clock
    series: Codes
    periods: Codes
    horizon: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """Number the series and periods of a dataset that has a plan."""
        plan = dataset.forecast
        assert plan is not None
        series, periods = (
            series_codes(dataset.table, plan.series),
            plan.clock.periods(dataset.times),
        )
        return cls(dataset, plan, plan.clock, series, periods, plan.horizon)

    @property
    def times(self) -> pl.Series:
        """Each row's time, as a date or a number."""
        return cast(pl.Series, self.dataset.times)

    def check(self) -> None:
        """Refuse a history too short to backtest, and tell of repeated times."""
        time, step = self.clock.column, self.clock.spell(1)
        if (n_periods := len(np.unique(self.periods))) < MIN_PERIODS:
            raise WoodlotError(
                f"A forecast needs at least {MIN_PERIODS} different times in {time!r}, and there "
                f"are {n_periods}."
            )
        if self.horizon > _MAX_SPANS * (span := int(np.ptp(self.periods))):
            raise WoodlotError(
                f"A history of {self.clock.spell(span)} says nothing of a horizon of "
                f"{self.clock.spell(self.horizon)}. Give a shorter one."
            )
        if self.horizon > span * 2 / 3:
            notify(
                f"The horizon of {self.clock.spell(self.horizon)} is long for this history, so "
                "the backtests, and with them the score and the intervals, stop short of it."
            )
        if n_repeats := self._count_repeats():
            notify(
                f"In steps of {step}, the series and {time!r} of {counted(n_repeats, 'row')} "
                "repeat another's. The history takes their mean, and a forecast is for one row. "
                "If a column tells them apart, add it to series (--series)."
            )

    @cached_property
    def seasons(self) -> Seasons:
        """What repeats."""
        return Seasons.of(self.clock, self.periods, self.dataset.target.values)

    @cached_property
    def is_positive(self) -> bool:
        """Whether the target is an amount, which changes by factors."""
        y = self.dataset.target.values
        return bool(y.sum() > 0 and -y[y < 0].sum() <= _FEW_NEGATIVE * y.sum())

    @cached_property
    def fixed(self) -> list[str]:
        """The keys, and the columns that never change within a series."""
        table, keys = self.dataset.table, self.plan.series
        first = np.unique(self.series, return_index=True)[1][self.series]
        others = [
            one
            for one in table
            if one.name not in (*keys, *self.plan.past_only, *self.clock.columns)
        ]
        return [*keys, *(one.name for one in others if one.eq_missing(one[first]).all())]

    @cached_property
    def date_parts(self) -> list[str]:
        """The columns that only repeat a part of the date, which the calendar has anyway."""
        taken = (*self.fixed, *self.clock.columns, *self.plan.past_only)
        others = [one for one in self.dataset.table if one.name not in taken]
        if self.clock.kind == "number":
            return []
        dates = self.times.alias("").cast(pl.Datetime("us")).dt
        parts = {name: getattr(dates, name)() for name in _DATE_PARTS}

        def is_part(column: pl.Series) -> bool:
            if column.dtype.is_numeric() and any(
                column.eq_missing(one).all() for one in parts.values()
            ):
                return True
            # Names, or another numbering. All quarters, weekdays or months must occur.
            n_values = count_distinct(column)
            return n_values in (4, 7, 12) and any(
                n_values
                == count_distinct(parts[name])
                == len(number_rows(pl.DataFrame({"a": column, "b": parts[name]}))[0])
                for name in _NAMED_PARTS
                if not column.dtype.is_float()
            )

        return [*self.clock.columns[1:], *(one.name for one in others if is_part(one))]

    def naive_errors(self, origin: int) -> Floats:
        """Return MASE's scales: each series' mean change over one season, up to `origin`."""
        rows = self._order[self.periods[self._order] <= origin]
        changes = np.abs(self.dataset.target.values[rows] - self.earlier(rows, self.seasons.cycle))
        is_pair, n_series = ~np.isnan(changes), self.series.max() + 1
        series = self.series[rows[is_pair]]
        with np.errstate(invalid="ignore"):
            return np.bincount(series, changes[is_pair], n_series) / np.bincount(
                series, None, n_series
            )

    def _count_repeats(self) -> int:
        """The hour that occurs twice when the clocks go back is no fault of the table's."""
        rows = self._order[1:][np.diff(self._cells[self._order]) == 0]
        zone = self.dataset.schema[self.clock.column].zone
        if self.clock.kind != "days" or not zone:
            return len(rows)
        times = self.times[rows].alias("").cast(pl.Datetime("us"))
        return times.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").count()

    @cached_property
    def _cells(self) -> Codes:
        return self.series * (np.ptp(self.periods) + 1) + self.periods

    def earlier(self, rows: Codes, lags: Codes | int) -> Floats:
        """Return the target of each row's series so many periods before it, or NaN."""
        order, wanted = self._order, self._cells[rows] - lags
        found = order[np.searchsorted(self._cells, wanted, sorter=order).clip(max=len(order) - 1)]
        is_found = (self._cells[found] == wanted) & (self.series[found] == self.series[rows])
        return np.where(is_found, self.dataset.target.values[found], np.nan)

    @cached_property
    def _order(self) -> Codes:
        return np.argsort(self._cells, kind="stable")
