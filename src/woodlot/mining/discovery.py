"""Running the search on a sample of the rows, and writing its result as a recipe."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from sklearn.base import clone

from woodlot.budget import Budget, Cost
from woodlot.errors import no_notices
from woodlot.export.portable import Portable
from woodlot.features.base import read, without
from woodlot.features.origin import Origin
from woodlot.features.recipe import Recipe, named_columns
from woodlot.features.target_encoding import TargetEncoding
from woodlot.features.training import Training
from woodlot.mining.candidate import Candidate
from woodlot.mining.pool import Pool
from woodlot.mining.proposers import PROPOSERS
from woodlot.mining.search import Search
from woodlot.mining.trial import Trial
from woodlot.runtime.embedding import TextModel
from woodlot.runtime.slots import typed
from woodlot.tables.numbering import Codes

MIN_ROWS = 30
# A larger table can afford, and make use of, a larger sample: a tenth of it, within these bounds.
SAMPLE_ROWS = (12_000, 50_000)
_MAX_SAMPLE_CELLS = 3_000_000
_MIN_ROWS_UNDER_TIME_LIMIT = 2_000
_AMPLE_ROWS_PER_LEVEL = 100


@dataclass
class Mined:
    """An unfitted recipe, the gain of each column that it makes, and every candidate's name."""

    recipe: Recipe
    gains: dict[str, float] = field(default_factory=dict)
    proposed: list[str] = field(default_factory=list)


def find_features(
    given: Recipe,
    raw: pl.DataFrame,
    training: Training,
    ids: Collection[str],
    keep: Collection[str],
    mine: bool,
    budget: Budget,
    text_model: TextModel | None = None,
    portable: Portable | None = None,
) -> Mined:
    """Extend a recipe by a search or, if it came from one, test its features again.

    `ids` are among the columns that `given` drops, but may be mined. `keep` are never set aside.
    """
    choose_again = given.origin is not None and given.origin.may_have_seen_more_of(raw)
    if not choose_again and (raw.height < MIN_ROWS or not budget.left):
        return Mined(given)
    rows = _sample(raw.width, training, budget)
    training, fitted = training.take(rows), clone(given)
    with no_notices():
        table = fitted.fit_with(raw[rows], training, training.required_target().values)
    usable = without(table, [name for name in given.drop if name not in ids])
    pool = Pool(
        [typed(column) for column in usable], training, [*raw.columns, *table.columns], portable
    )
    if choose_again:
        return _choose_again(given, fitted, pool)

    modelled = [item for item in pool.items.values() if item.name not in given.drop]
    own = [item for item in modelled if item.name in fitted.derived_]
    searching = mine and given.origin is None
    others = [item for item in modelled if item not in own]
    left_out = [item for item in others if searching and _is_better_left_out(item, raw, keep)]
    trial = Trial([item for item in others if item not in left_out], training)
    if own:
        trial.admit(own)
    if not searching:
        return Mined(given, trial.gains, list(given.mined))
    minable = [item for item in modelled if item.name not in fitted.cross_fitted_]
    id_items = [item for item in pool.items.values() if item not in modelled]
    search = Search(pool, trial, minable, id_items, budget, raw.height, text_model)
    if not (search.run(PROPOSERS) and trial.items):
        left_out = []
    recipe = _extended(given, pool.with_helpers(trial.items), left_out, trial.items)
    recipe.origin = Origin.of(without(raw, given.drop) if others else raw)
    return Mined(recipe, trial.gains, list(pool.proposed))


def _extended(
    given: Recipe, found: list[Candidate], left_out: list[Candidate], model: list[Candidate]
) -> Recipe:
    return clone(given).set_params(
        steps=[*given.steps, *(clone(item.step) for item in found)],
        drop=[*given.drop, *(item.name for item in (*left_out, *found) if item not in model)],
        mined=[item.name for item in found],
    )


def _is_better_left_out(item: Candidate, raw: pl.DataFrame, keep: Collection[str]) -> bool:
    """Levels that are rare in a sample may have ample rows in the whole table."""
    if item.name in keep or not item.is_high_cardinality:
        return False
    n_levels = read(raw, item.name, "value").approx_n_unique()
    return bool(raw.height < _AMPLE_ROWS_PER_LEVEL * n_levels)  # type: ignore[operator]


def _choose_again(given: Recipe, fitted: Recipe, pool: Pool) -> Mined:
    """Hold the mined features to the search's tests on these rows, which may be a fold's."""
    items = {name: item for name, item in pool.items.items() if name not in given.drop}
    candidates = [
        Candidate(step.name, [items.pop(name).columns[0] for name in step.outputs()], (), step)
        for step in fitted.steps_
        if getattr(step, "name", None) in given.mined and set(step.outputs()) <= set(items)
    ]
    trial = Trial(list(items.values()), pool.training)
    of_target = [item for item in candidates if isinstance(item.step, TargetEncoding)]
    for family in ([item for item in candidates if item not in of_target], of_target):
        trial.accept(family, trial.screened(family, len(family)))
    needed = {item.name for item in trial.items}
    positions: list[int] = []
    for position, step in reversed(list(enumerate(given.steps))):
        name = getattr(step, "name", None)
        if name in needed or name not in given.mined:
            positions.insert(0, position)
            needed.update(named_columns(step))
    recipe = clone(given).set_params(
        steps=[given.steps[position] for position in positions],
        places=[given.places[position] for position in positions if position < len(given.places)],
        drop=[*given.drop, *(item.name for item in candidates if item not in trial.items)],
    )
    return Mined(recipe, trial.gains, list(given.mined))


def _sample(n_columns: int, training: Training, budget: Budget) -> Codes:
    wanted = min(np.clip(training.n_rows // 10, *SAMPLE_ROWS), _MAX_SAMPLE_CELLS // n_columns)
    # In whole seconds, so that a generous limit draws the same rows each time.
    affordable = max(np.rint(np.floor(budget.left) / Cost.MINED_ROW), _MIN_ROWS_UNDER_TIME_LIMIT)
    size, rows = int(min(wanted, affordable)), training.reference
    if size >= len(rows):
        return rows
    return np.sort(np.random.default_rng(training.seed).choice(rows, size, replace=False))
