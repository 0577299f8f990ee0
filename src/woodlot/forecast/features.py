"""Choosing a panel's features, and the operation that makes them from its history."""

import numpy as np
import polars as pl

from woodlot.audit.strength import association
from woodlot.data.tabulation import sample_rows
from woodlot.errors import WoodlotError
from woodlot.forecast import covariates, holidays
from woodlot.forecast.lookback import Lookback
from woodlot.forecast.panel import Panel
from woodlot.forecast.proposals import Proposals
from woodlot.runtime.events import table_needs
from woodlot.runtime.past import PERIOD, STEPS_AHEAD, Past
from woodlot.tables import Schema

_MAX_TRAILING = 10
_MAX_PAST_ONLY = 20


def propose(panel: Panel, taken: list[str], varying: list[str]) -> tuple[Lookback, list[str]]:
    """Return all features of the history, and apart the windows of the columns `varying`."""
    table, y = panel.dataset.table, panel.dataset.target
    for name in {STEPS_AHEAD, holidays.NEAREST, holidays.DAYS_FROM}.intersection(taken):
        raise WoodlotError(f"A forecast makes a feature named {name!r}. Rename that column.")
    made = Proposals(panel.clock, panel.seasons, panel.plan.series, y.name, taken)
    covariates.add_calendar(made)
    follows_holidays = _add_holidays(panel, made)
    made.add_recent()
    made.add_short_seasons()
    made.add_years(int(np.ptp(panel.periods)) + panel.horizon, panel.is_positive, follows_holidays)
    for name in _by_relevance(panel, list(panel.plan.past_only))[:_MAX_PAST_ONLY]:
        covariates.add_past_only(made, table[name])
    varying = _by_relevance(panel, varying)[:_MAX_TRAILING]
    return made, [one for name in varying for one in covariates.add_trailing(made, table[name])]


def past_of(panel: Panel, made: Lookback, names: list[str], *, tail: bool = False) -> Past:
    """Return the operation for the features `names`, with all history or the `tail` of it."""
    dataset, target = panel.dataset, panel.dataset.target.name
    operations = made.operations(names)
    read = {name for columns in table_needs(operations).values() for name in columns}
    fixed = [name for name in panel.fixed if name in panel.plan.series]
    others = [name for name in dataset.table.columns if name in read]
    history = pl.DataFrame(
        {name: dataset.table[name] for name in (*panel.fixed, *others)}
        | {target: dataset.target.values, PERIOD: panel.periods.astype(np.float64)}
    )
    if tail:
        ends = np.full(panel.series.max() + 1, panel.periods.min())
        np.maximum.at(ends, panel.series, panel.periods)
        history = history.filter(panel.periods > ends[panel.series] - made.reach)
    schema = Schema(
        (*dataset.schema.select([*fixed, *panel.clock.columns, *others]), dataset.target_column)
    )
    outputs = {name: made.sources[name] for name in names}
    nothing = pl.DataFrame(), panel.series[:0], pl.DataFrame()
    keys = panel.plan.series
    past = Past(panel.clock, keys, target, schema, *nothing, operations, outputs, panel.horizon)
    return past.holding(history, panel.fixed)


def _add_holidays(panel: Panel, made: Lookback) -> bool:
    """Return whether last year is a better guide once its holidays are aligned."""
    country, clock = panel.plan.holidays, panel.clock
    if clock.kind != "days" or clock.step > 7 or (country or "").lower() == "none":
        return False
    days = panel.times.alias("").dt.epoch("d").to_numpy().astype(np.intp)
    y = panel.dataset.target.values
    if country is None and clock.step <= 1:
        sizes = np.bincount(panel.series, np.abs(y)) / np.bincount(panel.series)
        y_relative = y / ((sizes + 0.1 * sizes.mean())[panel.series] + 1e-300)
        country = holidays.choose_country(days, y_relative)
    if not (country or panel.seasons.year):
        return False
    covered, table = holidays.holiday_table(country, days.min(), days.max(), clock.step)
    covariates.add_holidays(made, covered, table)
    back = table[holidays.MATCHING_DAY].to_numpy()[days - covered[0]]
    rows = np.flatnonzero(back != 364)
    aligned, plain = (
        np.abs(y[rows] - panel.earlier(rows, np.rint(lags / clock.step).astype(np.intp)))
        for lags in (back[rows], np.array(364))
    )
    return bool(np.nansum(aligned - plain) < 0)


def _by_relevance(panel: Panel, names: list[str]) -> list[str]:
    rows = sample_rows(len(panel.dataset), 20_000)
    table, target = panel.dataset.table, panel.dataset.target.take(rows)
    return sorted(names, key=lambda name: -association(table[name][rows], target).explained)
