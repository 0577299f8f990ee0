"""Signs that rows are not independent, so that a random split may flatter the score."""

import numpy as np
import polars as pl

from woodlot.audit.strength import association, predictability
from woodlot.data.tabulation import rank_codes, sample_rows
from woodlot.data.target import Target
from woodlot.report.run import Run
from woodlot.tables import nameless

_MAX_ROWS = 50_000
_MIN_GROUPS = 20
_MAX_GROUP_ROWS = 50
_ALIKE = 0.4
# An amount with a unit, or a time of day, names nobody.
_MEASUREMENT = r"^\d[\d.,]*(:\d\d| ?\p{L}+$)"
# From this share of all importance, the model is said to rely on a column.
RELIED_ON = 0.03


def likely_group(run: Run) -> str | None:
    """Name a key with many small groups whose rows share their target, unless groups were given."""
    dataset = run.dataset
    if dataset.groups is not None:
        return None
    sample = dataset.take(
        np.random.default_rng(0).permutation(sample_rows(len(dataset), _MAX_ROWS))
    )
    likeness = {column.name: _likeness(nameless(column), sample.target) for column in sample.table}
    leaks = [each.column for each in run.model.audit_.excluded if each.is_leak]
    keys = [key for key in sample.table if likeness[key.name] >= _ALIKE and key.name not in leaks]
    keys.sort(key=lambda key: (key.dtype == pl.String, likeness[key.name]))
    return keys[-1].name if keys else None


def relied_on_date(run: Run) -> str | None:
    """Name the date that the model leans on most, unless the folds already go forward in time."""
    dataset, used = run.dataset, run.importance
    dates = [name for name, dtype in dataset.table.schema.items() if dtype.is_temporal()]
    best = max(dates, key=lambda name: used.get(name, 0), default=None)
    return best if best and used.get(best, 0) >= RELIED_ON and dataset.times is None else None


def _likeness(column: pl.Series, target: Target) -> float:
    """How alike the targets of rows with one value are, beyond what a number's size explains."""
    if column.dtype not in (pl.String, pl.Int64):
        return 0.0
    if column.n_unique() < max(_MIN_GROUPS, len(column) / _MAX_GROUP_ROWS):
        return 0.0
    if column.dtype == pl.String and column.str.contains(_MEASUREMENT).sum() > len(column) / 2:
        return 0.0
    by_size = association(column, target).explained if column.dtype == pl.Int64 else 0.0
    return predictability(rank_codes(column), target, ordered=False) - by_size
