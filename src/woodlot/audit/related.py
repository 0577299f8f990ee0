"""The audit of related tables: look-ups from the future, and columns that give the target away."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from woodlot.audit.checks import JUDGED_ROWS, Audit, Exclusion, audit
from woodlot.data.tabulation import sample_rows
from woodlot.data.target import Target
from woodlot.features.base import without
from woodlot.features.related import RelatedAggregate, compute_together, field_of
from woodlot.features.related_candidates import plain_steps
from woodlot.related.clocks import MAX_LATE_SHARE, late_share
from woodlot.related.linked import Related
from woodlot.related.routes import Field, Route
from woodlot.related.table import are_years
from woodlot.runtime.slots import is_date

# The chance that a row with a value is later than a row without, from which that is no accident.
_FILLED_LATER = 0.9
_FILLED_LATER_REASON = (
    "It is filled mostly for later rows, so having a value may tell of a row's future."
)
_MIN_ROWS = 50
# Two columns are filled together if their gaps differ in less than this share of the rarer case.
_UNLIKE_GAPS = 0.1


def with_related_findings(
    found: Audit,
    table: pl.DataFrame,
    related: Related,
    target: Target | None,
    keep: Collection[str],
) -> Audit:
    """Extend the audit of the main `table`. Its rows are no duplicates if their keys differ."""
    ids = [one.column for one in found.excluded if one.minable]
    columns = [
        *related.with_keys(without(table, ids)),
        *([pl.Series(target.values)] if target else []),
    ]
    n_distinct = pl.DataFrame({str(at): one for at, one in enumerate(columns)}).n_unique()
    excluded = [*found.excluded, *_exclusions(related, target, keep)]
    return replace(found, excluded=excluded, n_duplicates=table.height - n_distinct)


def _exclusions(related: Related, target: Target | None, keep: Collection[str]) -> list[Exclusion]:
    """Find the columns, as `table.column`, that no feature should read."""
    rows = sample_rows(related.n_rows, JUDGED_ROWS // 5)
    related, steps = related.take(rows), list(plain_steps(related))
    columns = compute_together(steps, related)
    found = {}
    if target is not None:
        # The audit lets a table's only column be, so it gets a second.
        table = pl.DataFrame([*columns, pl.zeros(len(rows), eager=True).alias("")])
        found = {
            one.column: one.reason
            for one in audit(table, target.take(rows)).excluded
            if one.is_leak
        }
    reasons: dict[str, str] = {}
    for step, column in zip(steps, columns, strict=True):
        route = related.route(step.table)
        field = None if step.of is None else field_of(route, step.of)
        label = f"{route.table.name}.*" if field is None else field.label
        if (reason := found.get(column.name)) is not None:
            own = "" if route.is_lookup else f"It gives the feature {column.name!r}. "
            reasons.setdefault(label, own + reason)
        if field is not None and related.times is not None:
            reasons = _later_dates(field, column, related.times) | reasons
            if route.is_lookup and _is_filled_later(route, column, related):
                reasons.setdefault(label, _FILLED_LATER_REASON)
    return [
        Exclusion(label, why, is_leak=True) for label, why in reasons.items() if label not in keep
    ]


def _later_dates(field: Field, values: pl.Series, times: pl.Series) -> dict[str, str]:
    """Find a date after the rows' times, and the columns that were filled in together with it."""
    is_past_years = (
        are_years(field.values) and np.nanmax(field.values.to_numpy()) <= date.today().year
    )
    share = late_share(values, times) if is_date(values) or is_past_years else None
    if share is None or share <= MAX_LATE_SHARE:
        return {}
    table, reasons = field.route.table, {}
    is_missing = field.values.is_null().to_numpy()
    for column in table.rows:
        differs = column.alias("").is_null().to_numpy() != is_missing
        if differs.sum() < _UNLIKE_GAPS * min(is_missing.sum(), (~is_missing).sum()):
            reasons[f"{table.name}.{column.name}"] = (
                f"It is filled where {field.column!r} is, which can be later than the row's time."
            )
    reasons[field.label] = (
        f"It is later than the row's time for {share:.0%} of the rows, so the table was filled in "
        "afterwards. Check its other columns too."
    )
    return reasons


def _is_filled_later(route: Route, values: pl.Series, related: Related) -> bool:
    [counts] = compute_together([RelatedAggregate(route.name, "count")], related)
    is_matched = counts.to_numpy() > 0
    is_filled = values.alias("").is_not_null().to_numpy()[is_matched]
    if related.times is None or min(is_filled.sum(), (~is_filled).sum()) < _MIN_ROWS:
        return False
    ranks = related.times.filter(is_matched).rank().to_numpy()
    gap = np.nanmean(ranks[is_filled]) - np.nanmean(ranks[~is_filled])
    return bool(0.5 + gap / len(ranks) >= _FILLED_LATER)
