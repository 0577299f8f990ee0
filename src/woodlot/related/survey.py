"""Measuring what a route finds, for its windows and for the notices at prediction."""

from dataclasses import replace
from typing import Any

import numpy as np

from woodlot.data.tabulation import sample_rows
from woodlot.errors import no_notices
from woodlot.related.linked import Related, Survey
from woodlot.related.routes import Route
from woodlot.runtime.events import Aggregate, ticks_of
from woodlot.runtime.operations import run

_SURVEYED_ROWS = 5_000


def survey(related: Related, route: Route) -> Survey:
    """Measure a route, and have its operation tell of later tables that differ much."""
    statistics: Any = ("count", "distinct_times", "since_last", "since_first")
    sample = related.take(sample_rows(related.n_rows, _SURVEYED_ROWS))
    asked = [route.asking(Aggregate("", statistic)) for statistic in statistics]
    counts, n_times, recency, span = (one.to_numpy() for one in sample.columns(asked))
    rate, is_timed = float(np.mean(counts > 0)), bool(route.clocks and counts.any())
    gap = _longest_gap(related, route) if is_timed else None
    route.history = replace(route.history, match_rate=rate, longest_gap=gap)
    usual = (float(np.nanmedian(one)) if is_timed else 0.0 for one in (recency, span))
    has_ties = bool(counts.sum() > 1.1 * n_times.sum())
    return Survey(rate, float(counts.mean()), counts.mean() * related.n_rows, has_ties, *usual)


def _longest_gap(related: Related, route: Route) -> float:
    """Return twice the longest that the table went without an event, up to the rows' times."""
    history, last = route.history, -np.inf
    assert history.time is not None
    assert history.cutoff is not None
    with no_notices():
        events = run(history.key_joins, route.table.rows.to_dict(), related.tables)
    ticks, unit = ticks_of(history.time.column(events).drop_nulls().unique().sort())
    if route.table.long is None:
        last = np.nanmax(ticks_of(history.cutoff.column(related.main.to_dict()))[0])
    return 2 * float(np.diff(ticks, append=max(last, *ticks[-1:])).max(initial=1.0)) / unit
