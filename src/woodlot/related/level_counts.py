"""How often each level occurs in each row's history, as a sparse matrix."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from woodlot.errors import WoodlotError, no_notices
from woodlot.related.linked import Related
from woodlot.related.routes import Field, Route
from woodlot.runtime.operations import run
from woodlot.runtime.slices import first_not_before
from woodlot.runtime.slots import Slot
from woodlot.tables.numbering import Codes, number_sorted
from woodlot.trees.jit import frozen

MAX_PAIRS = 25_000_000
"""This alone pairs each row with each of its events, so it is for short histories."""
_MIN_ROWS = 5


class LevelCounts(NamedTuple):
    """`counts` is (rows, levels). `sizes` counts each row's events, of rare levels too."""

    levels: list[str]
    counts: csr_array
    sizes: Codes


def can_count_levels(related: Related, route: Route) -> bool:
    """Tell whether the histories of all training rows are short enough, and in memory."""
    return route.table.long is None and related.surveys[route.name].n_pairs <= MAX_PAIRS


def level_counts(related: Related, route: Route, field: Field) -> LevelCounts:
    """Count the levels that a few rows or more have in their histories."""
    if not can_count_levels(related, route):
        raise WoodlotError(
            f"A score needs its table in memory, and at most {MAX_PAIRS:,} pairs of a row and an "
            "event."
        )
    history, tables = route.history, related.tables
    with no_notices():
        rows = run(route.before, related.keys.to_dict(), tables)
        columns = run(field.joins, route.table.rows.to_dict(), tables)
    index = history.sorted_events(tables)
    events, low, high, cutoffs = index.histories(history, rows)
    sizes = first_not_before(frozen(index.times[events]), low, high, frozen(cutoffs)) - low
    levels, codes = number_sorted(Slot(field.slot, "level").column(columns)[events])
    ends = sizes.cumsum()
    paired = codes[np.repeat(low + sizes - ends, sizes) + np.arange(sizes.sum())] + 1
    shape = len(sizes), len(levels) + 1
    counts = csr_array((np.ones(len(paired)), paired, np.append(0, ends)), shape)
    counts.sum_duplicates()
    common = np.flatnonzero(np.bincount(counts.indices, minlength=shape[1])[1:] >= _MIN_ROWS)
    return LevelCounts(levels[common].to_list(), counts[:, common + 1], sizes)
