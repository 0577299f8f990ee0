"""The audit of related tables: look-ups from the future, and columns that give the target away."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from woodlot.audit.checks import JUDGED_ROWS, Audit, Exclusion, audit
from woodlot.data.tabulation import sample_rows
from woodlot.data.target import Target
from woodlot.features.base import without
from woodlot.features.related import RelatedAggregate, compute_together, field_of
from woodlot.features.related_candidates import plain_steps
from woodlot.related.inference import MAX_LATE_SHARE
from woodlot.related.linked import Related
from woodlot.runtime.slots import is_date

# The chance that a row with a value is later than a row without, from which that is no accident.
_FILLED_LATER = 0.9
_MIN_ROWS = 50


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
    exclusions: dict[str, Exclusion] = {}
    for step, column in zip(steps, columns, strict=True):
        route = related.route(step.table)
        label = f"{route.table.name}.*" if step.of is None else field_of(route, step.of).label
        reason = found.get(column.name)
        if reason is not None and not route.is_lookup:
            reason = f"It gives the feature {column.name!r}. {reason}"
        reason = reason or _of_the_future(step, column.alias(""), related)
        if reason is not None and label not in keep:
            exclusions.setdefault(label, Exclusion(label, reason, is_leak=True))
    return list(exclusions.values())


def _of_the_future(step: RelatedAggregate, values: pl.Series, related: Related) -> str | None:
    times = related.times
    if times is None:
        return None
    if is_date(values) and is_date(times):
        n_late = (values > times).sum()
        if n_late > MAX_LATE_SHARE * values.count():
            share = n_late / values.count()
            return (
                f"It is later than the row's time for {share:.0%} of the rows, so the table was "
                "filled in afterwards. Check its other columns too."
            )
    if not related.route(step.table).is_lookup:
        return None
    [counts] = compute_together([RelatedAggregate(step.table, "count")], related)
    is_matched = counts.to_numpy() > 0
    is_filled = values.is_not_null().to_numpy()[is_matched]
    if min(is_filled.sum(), (~is_filled).sum()) < _MIN_ROWS:
        return None
    ranks = times.filter(is_matched).rank().to_numpy()
    later = 0.5 + (np.mean(ranks[is_filled]) - np.mean(ranks[~is_filled])) / len(ranks)
    if later < _FILLED_LATER:
        return None
    return "It is filled mostly for later rows, so having a value may tell of a row's future."
