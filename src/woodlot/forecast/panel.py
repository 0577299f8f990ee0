"""A dataset as series on a clock, and the operation that looks back on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.audit.strength import association
from woodlot.data.dataset import Dataset
from woodlot.data.forecast_plan import ForecastPlan
from woodlot.data.tabulation import sample_rows
from woodlot.errors import WoodlotError, counted, notify
from woodlot.forecast import holidays
from woodlot.forecast.proposals import Proposals
from woodlot.forecast.seasons import Seasons
from woodlot.forecast.steps import checked_clock, steps_in
from woodlot.runtime.clock import Clock
from woodlot.runtime.events import table_needs
from woodlot.runtime.formulas import call
from woodlot.runtime.past import PERIOD, STEPS_AHEAD, Past, series_codes
from woodlot.runtime.slots import Slot
from woodlot.tables import Schema
from woodlot.tables.numbering import Codes

MIN_PERIODS = 6
_MAX_SPANS = 10
_MAX_TRAILING = 10
_MAX_PAST_ONLY = 20
# Refunds and corrections make a few amounts negative, which still change by factors.
_FEW_NEGATIVE = 0.01
_DATE_PARTS = ("year", "month", "day_of_month", "weekday", "day_of_year", "hour", "minute")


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
        """Infer the step, and count the horizon in it."""
        plan = dataset.forecast
        assert plan is not None
        times, series = dataset.table[plan.time], series_codes(dataset.table, plan.series)
        clock = plan.clock or checked_clock(times, series)
        periods = clock.periods(times)
        return cls(dataset, plan, clock, series, periods, steps_in(plan.horizon, clock))

    def check(self) -> None:
        """Refuse a history too short to backtest, and tell of repeated times."""
        time, step = self.plan.time, self.clock.spell(1)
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
        if n_repeats := int(np.count_nonzero(np.diff(self._cells[self._order]) == 0)):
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
        others = [one for one in table if one.name not in (*keys, *self.plan.past_only)]
        return [*keys, *(one.name for one in others if one.eq_missing(one[first]).all())]

    @cached_property
    def date_parts(self) -> list[str]:
        """The columns that only repeat a part of the date, which the calendar has anyway."""
        table, time = self.dataset.table, self.plan.time
        numbers = [one for one in table if one.dtype.is_numeric() and one.name not in self.fixed]
        if self.clock.kind == "number" or not numbers:
            return []
        parts = [call(part, Slot(time, "date")).column(table.to_dict()) for part in _DATE_PARTS]
        return [one.name for one in numbers if any(one.eq_missing(p).all() for p in parts)]

    def naive_errors(self, origin: int) -> Floats:
        """Return MASE's scales: each series' mean change over one season, up to `origin`."""
        rows = self._order[self.periods[self._order] <= origin]
        changes = np.abs(self.dataset.target.values[rows] - self._earlier(rows, self.seasons.cycle))
        is_pair, n_series = ~np.isnan(changes), self.series.max() + 1
        series = self.series[rows[is_pair]]
        with np.errstate(invalid="ignore"):
            return np.bincount(series, changes[is_pair], n_series) / np.bincount(
                series, None, n_series
            )

    def proposals(self, taken: list[str], varying: list[str]) -> tuple[Proposals, list[str]]:
        """Return all features of the history, and apart the windows of the columns `varying`."""
        table, y = self.dataset.table, self.dataset.target
        for name in {STEPS_AHEAD, holidays.NEAREST, holidays.DAYS_FROM}.intersection(taken):
            raise WoodlotError(f"A forecast makes a feature named {name!r}. Rename that column.")
        made = Proposals(self.clock, self.seasons, self.plan.series, y.name, taken)
        made.add_calendar()
        follows_holidays = self._add_holidays(made)
        made.add_recent()
        made.add_short_seasons()
        made.add_years(int(np.ptp(self.periods)) + self.horizon, self.is_positive, follows_holidays)
        for name in self._by_relevance(list(self.plan.past_only))[:_MAX_PAST_ONLY]:
            made.add_past_only(table[name])
        varying = self._by_relevance(varying)[:_MAX_TRAILING]
        return made, [one for name in varying for one in made.add_trailing(table[name])]

    def past(self, made: Proposals, names: list[str], *, tail: bool = False) -> Past:
        """Return the operation for the features `names`, with all history or the `tail` of it."""
        dataset, time, target = self.dataset, self.plan.time, self.dataset.target.name
        operations = made.operations(names)
        read = {name for columns in table_needs(operations).values() for name in columns}
        fixed = [name for name in self.fixed if name in self.plan.series]
        others = [name for name in dataset.table.columns if name in read]
        history = pl.DataFrame(
            {name: dataset.table[name] for name in (*self.fixed, *others)}
            | {target: dataset.target.values, PERIOD: self.periods.astype(np.float64)}
        )
        if tail:
            ends = np.full(self.series.max() + 1, self.periods.min())
            np.maximum.at(ends, self.series, self.periods)
            history = history.filter(self.periods > ends[self.series] - made.reach)
        schema = Schema((*dataset.schema.select([*fixed, time, *others]), dataset.target_column))
        outputs = {name: made.sources[name] for name in names}
        nothing = pl.DataFrame(), self.series[:0], pl.DataFrame()
        keys = self.plan.series
        past = Past(self.clock, keys, target, schema, *nothing, operations, outputs, self.horizon)
        return past.holding(history, self.fixed)

    @cached_property
    def _cells(self) -> Codes:
        return self.series * (np.ptp(self.periods) + 1) + self.periods

    def _add_holidays(self, made: Proposals) -> bool:
        """Return whether last year is a better guide once its holidays are aligned."""
        country, clock = self.plan.holidays, self.clock
        if clock.kind != "days" or clock.step > 7 or (country or "").lower() == "none":
            return False
        days = self.dataset.table[clock.column].dt.epoch("d").to_numpy().astype(np.intp)
        y = self.dataset.target.values
        if country is None and clock.step <= 1:
            sizes = np.bincount(self.series, np.abs(y)) / np.bincount(self.series)
            y_relative = y / ((sizes + 0.1 * sizes.mean())[self.series] + 1e-300)
            country = holidays.choose_country(days, y_relative)
        if not (country or self.seasons.year):
            return False
        covered, table = holidays.holiday_table(country, days.min(), days.max(), clock.step)
        made.add_holidays(covered, table)
        back = table[holidays.MATCHING_DAY].to_numpy()[days - covered[0]]
        rows = np.flatnonzero(back != 364)
        aligned, plain = (
            np.abs(y[rows] - self._earlier(rows, np.rint(lags / clock.step).astype(np.intp)))
            for lags in (back[rows], np.array(364))
        )
        return bool(np.nansum(aligned - plain) < 0)

    def _earlier(self, rows: Codes, lags: Codes | int) -> Floats:
        """Return the target of each row's series so many periods before it, or NaN."""
        order, wanted = self._order, self._cells[rows] - lags
        found = order[np.searchsorted(self._cells, wanted, sorter=order).clip(max=len(order) - 1)]
        is_found = (self._cells[found] == wanted) & (self.series[found] == self.series[rows])
        return np.where(is_found, self.dataset.target.values[found], np.nan)

    @cached_property
    def _order(self) -> Codes:
        return np.argsort(self._cells, kind="stable")

    def _by_relevance(self, names: list[str]) -> list[str]:
        rows = sample_rows(len(self.dataset), 20_000)
        table, target = self.dataset.table, self.dataset.target.take(rows)
        return sorted(names, key=lambda name: -association(table[name][rows], target).explained)
