"""Running the search on a sample of the rows, and writing its result as a recipe."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from sklearn.base import clone

from woodlot.auto.mining.pool import Item
from woodlot.auto.mining.search import Search
from woodlot.errors import no_notices
from woodlot.features.base import typed, without
from woodlot.features.keys import Codes
from woodlot.features.origin import Origin
from woodlot.features.recipe import Recipe, named_columns
from woodlot.features.training import Training

MIN_ROWS = 30
# A larger table can afford, and make use of, a larger sample: a tenth of it, within these bounds.
SAMPLE_ROWS = (12_000, 50_000)
_MAX_SAMPLE_CELLS = 3_000_000


@dataclass
class Findings:
    """An unfitted recipe, the gain of each column that it makes, and the names of all candidates."""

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
    deadline: float,
) -> Findings:
    """Extend a recipe by a search or, if it came from one, test its features again.

    `ids` are among the columns that `given` drops, but may be mined. `keep` are never set aside.
    """
    choose_again = given.origin is not None and given.origin.may_have_seen_more_of(raw)
    if not choose_again and (raw.height < MIN_ROWS or time.monotonic() > deadline):
        return Findings(given)
    rows = _sample(raw, training)
    sample, training = raw[rows], training.take(rows)
    fitted = clone(given)
    with no_notices():
        table = fitted.fit_with(sample, training, training.required_target().values)
    table = pl.DataFrame([typed(column) for column in table])
    unused = [name for name in given.drop if name not in ids]
    if choose_again:
        return _choose_again(given, fitted, without(table, given.drop), training)
    search = Search(without(table, unused), training, ids, fitted.cross_fitted_, keep, deadline)
    if not mine or given.origin is not None:
        return Findings(given, search.gains(), list(given.mined))
    search.run(taken=raw.columns)
    found = search.pool.with_helpers(search.model)
    hidden = [item.name for item in (*search.set_aside(), *found) if item not in search.model]
    recipe = clone(given).set_params(
        steps=[*given.steps, *(clone(item.step) for item in found)],
        drop=[*given.drop, *hidden],
        mined=[item.name for item in found],
        origin=Origin.of(without(raw, unused) if len(unused) < raw.width else raw),
    )
    return Findings(recipe, search.gains(), list(search.pool.proposed))


def _choose_again(
    given: Recipe, fitted: Recipe, table: pl.DataFrame, training: Training
) -> Findings:
    """Hold the mined features to the search's tests on these rows, which may be a fold's."""
    candidates = [
        Item(step.name, [table[name] for name in step.outputs()], (), step)
        for step in fitted.steps_
        if getattr(step, "name", None) in given.mined and set(step.outputs()) <= set(table.columns)
    ]
    others = without(table, [column.name for item in candidates for column in item.columns])
    search = Search(others, training, (), (), others.columns, np.inf)
    search.choose_among(candidates)
    needed = {item.name for item in search.model}
    positions: list[int] = []
    for position, step in reversed(list(enumerate(given.steps))):
        name = getattr(step, "name", None)
        if name in needed or name not in given.mined:
            positions.insert(0, position)
            needed.update(named_columns(step))
    hidden = [item.name for item in candidates if item not in search.model]
    if not search.model:
        return Findings(given, {}, list(given.mined))
    recipe = clone(given).set_params(
        steps=[given.steps[position] for position in positions],
        places=[given.places[position] for position in positions if position < len(given.places)],
        drop=[*given.drop, *hidden],
    )
    return Findings(recipe, search.gains(), list(given.mined))


def _sample(raw: pl.DataFrame, training: Training) -> Codes:
    size = int(min(np.clip(raw.height // 10, *SAMPLE_ROWS), _MAX_SAMPLE_CELLS // raw.width))
    rows = training.reference
    if size >= len(rows):
        return rows
    return np.sort(np.random.default_rng(training.seed).choice(rows, size, replace=False))
