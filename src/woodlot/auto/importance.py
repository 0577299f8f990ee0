"""Permutation importance: the rise in a blend's out-of-fold loss when a column is shuffled.

A shuffled source column takes all of its features with it. Its importance is then divided among
them, by what shuffling each alone costs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from woodlot.arrays import Floats
from woodlot.auto.learning import Learned
from woodlot.errors import no_notices
from woodlot.runtime.layers import apply_layers
from woodlot.runtime.lookups import TokenSum
from woodlot.runtime.operations import needed_for, run
from woodlot.runtime.program import Program

# Every column is tried on a few rows, and only those that may matter on many.
_FEW_ROWS, _MANY_ROWS = 120, 1_000
_MAX_CONTENDERS = 12
_NEGLIGIBLE_SHARE = 0.01
# From this rank correlation, either column can stand in for the other, so both are shuffled.
_CORRELATED = 0.9

Group = tuple[str, ...]
Positions = NDArray[np.intp]


@dataclass(frozen=True)
class FeatureImportance:
    """A column of the model's table, the raw columns that it came from, and how much it matters.

    `importance` is the feature's share of the rise in the model's loss, on rows that it did not
    learn from, when raw columns are shuffled. `sd` is that share's standard error.
    """

    name: str
    sources: tuple[str, ...]
    shares: tuple[float, ...]
    """Each source's part in the importance."""
    importance: float
    sd: float

    def as_row(self) -> dict[str, Any]:
        """Return the feature's line in a table."""
        sources = ", ".join(source for source in self.sources if source != self.name)
        return {"feature": self.name, "from": sources, "importance": self.importance, "sd": self.sd}


def rank_features(learned: Learned, program: Program) -> list[FeatureImportance]:
    """Return the features of `program`, the most important first."""
    shuffler = _Shuffler(learned, program)
    names = program.encoding.names
    sources = list(dict.fromkeys(source for name in names for source in program.shares[name]))
    shares = np.array([[program.shares[name].get(one, 0.0) for one in sources] for name in names])
    rises, errors = _column_rises(shuffler, sources)

    is_shared = ((shares > 0).sum(axis=0) > 1) & (rises > _NEGLIGIBLE_SHARE * rises.sum())
    rivals, alone = np.flatnonzero(shares[:, is_shared].any(axis=1)), np.zeros(len(names))
    alone[rivals] = shuffler.feature_rises(rivals).clip(0)
    parts = shares * (alone[:, None] + 1e-3 * rises + 1e-300)
    parts /= parts.sum(axis=0) * (rises.sum() or 1.0)
    ranked = []
    for name, own, spread in zip(names, parts * rises, parts * errors, strict=True):
        split = (
            dict(zip(sources, own / own.sum(), strict=True)) if own.any() else program.shares[name]
        )
        by_source = {source: float(split[source]) for source in program.shares[name]}
        size, sd = float(own.sum()), float(np.linalg.norm(spread))
        ranked.append(
            FeatureImportance(name, tuple(by_source), tuple(by_source.values()), size, sd)
        )
    return sorted(ranked, key=lambda feature: -feature.importance)


def _column_rises(shuffler: "_Shuffler", sources: list[str]) -> tuple[Floats, Floats]:
    """Return the rise in the loss for each source column, and its standard error."""
    clusters = _correlated(shuffler.table, sources)
    groups = [(source,) for source in sources] + clusters
    rises, errors = shuffler.column_rises(groups, _FEW_ROWS)
    hopes = rises + 2 * errors
    contenders = np.argsort(-hopes, kind="stable")[:_MAX_CONTENDERS]
    contenders = contenders[hopes[contenders] > _NEGLIGIBLE_SHARE * rises.clip(0).sum()]
    again = [groups[position] for position in contenders]
    rises[contenders], errors[contenders] = shuffler.column_rises(again, _MANY_ROWS)
    # Noise alone would give each idle column a little, and many of them a lot.
    rises = np.sqrt((rises.clip(0) ** 2 - errors**2).clip(0))
    for cluster, together in zip(clusters, rises[len(sources) :], strict=True):
        members = [sources.index(name) for name in cluster]
        rises[members] += max(together - rises[members].sum(), 0.0) / len(members)
    return rises[: len(sources)], errors[: len(sources)]


def _correlated(table: pl.DataFrame, sources: list[str]) -> list[Group]:
    """Return the sets of numeric columns that say nearly the same."""
    names = [name for name in sources if name in table.columns and table[name].dtype.is_numeric()]
    if len(names) < 2:
        return []
    step = table.height // _MANY_ROWS + 1
    ranks = [table[name][::step].alias("").rank().fill_null(strategy="mean") for name in names]
    with np.errstate(all="ignore"):
        correlations = np.corrcoef([column.cast(pl.Float64).to_numpy() for column in ranks])
    _, labels = connected_components(np.abs(correlations) >= _CORRELATED)
    shared = np.flatnonzero(np.bincount(labels) > 1)
    return [tuple(names[at] for at in np.flatnonzero(labels == label)) for label in shared]


class _Shuffler:
    """Gives held-out rows the values of others, and measures what that costs the blend."""

    def __init__(self, learned: Learned, program: Program) -> None:
        self.table, self._problem = learned.dataset.table, learned.problem
        self._learned, self._program = learned, program
        self._rng = np.random.default_rng(learned.problem.seed)
        self._held_out = np.empty((len(self._problem.rows.y), learned.held_out.shape[1]))
        self._held_out[self._problem.tested] = learned.held_out

    def column_rises(self, groups: Sequence[Group], n_rows: int) -> tuple[Floats, Floats]:
        """Return the mean rise in the loss for each group of source columns, and its error."""
        rows, donors, weights = self._sample(n_rows)
        sources = [set(self._program.shares[name]) for name in self._program.encoding.names]
        is_moved = np.array([[not own.isdisjoint(group) for own in sources] for group in groups])
        matrix = self._problem.rows.matrix
        shuffled = np.where(is_moved.reshape(-1, 1, len(sources)), matrix[donors], matrix[rows])
        self._remake_mixed_features(shuffled, groups, rows, donors)
        rises = self._rises(shuffled, rows)
        means = rises @ weights
        return means, np.sqrt((rises - means[:, None]) ** 2 @ weights**2)

    def feature_rises(self, features: Positions) -> Floats:
        """Return the mean rise in the loss for each of some features alone."""
        rows, donors, weights = self._sample(_FEW_ROWS)
        matrix = self._problem.rows.matrix
        is_moved = features[:, None, None] == np.arange(matrix.shape[1])
        return self._rises(np.where(is_moved, matrix[donors], matrix[rows]), rows) @ weights

    def _sample(self, n_rows: int) -> tuple[Positions, Positions, Floats]:
        """Return rows, a donor for each, and weights that undo the favour shown to some rows.

        Those are the rare classes and the extreme predictions, where most of the rise lies.
        """
        tested, known = self._problem.tested, self._problem.rows
        if self._problem.n_classes:
            chances = 1 / np.sqrt(np.bincount(known.y[tested]))[known.y[tested]]
        else:
            predicted = self._learned.held_out[:, 0]
            chances = 1 + (predicted - predicted.mean()) ** 2 / (predicted.var() or 1.0)
        # Evenly spaced draws repeat no row before they must.
        order = self._rng.permutation(len(tested))
        ends = np.cumsum(chances[order])
        drawn = order[ends.searchsorted((np.arange(n_rows) + 0.5) * ends[-1] / n_rows)]
        weights = known.weights[tested[drawn]] / chances[drawn]
        return tested[drawn], self._rng.choice(tested, n_rows), weights / (weights.sum() or 1.0)

    def _remake_mixed_features(
        self, shuffled: Floats, groups: Sequence[Group], rows: Positions, donors: Positions
    ) -> None:
        """Compute again the features of several columns, of which only some were shuffled."""
        program, columns = self._program, self.table.to_dict()
        mixed = [
            name
            for name, sources in program.shares.items()
            if len(sources) > 1 and sources.keys() <= columns.keys()
        ]
        matrix = self._problem.rows.matrix
        for name in [one for one in mixed if _is_text_score(program, one)]:
            # Scored again, its other columns would have seen the row. So move only a share of it.
            mixed.remove(name)
            at, shares = program.encoding.names.index(name), program.shares[name]
            moved = np.array([[sum(shares.get(one, 0.0) for one in group)] for group in groups])
            own, other = matrix[rows, at], matrix[donors, at]
            shuffled[:, :, at] = own + moved.reshape(-1, 1) * (other - own)
        if not (mixed and groups):
            return
        stacked = {
            name: column[np.concatenate([donors if name in one else rows for one in [(), *groups]])]
            for name, column in columns.items()
            if any(name in program.shares[feature] for feature in mixed)
        }
        with no_notices():
            made = run(needed_for(program.operations, mixed), stacked)
        remade = replace(program, encoding=program.encoding.select(mixed)).matrix(made)
        before, *after = remade.reshape(-1, len(rows), len(mixed))
        positions = [program.encoding.names.index(name) for name in mixed]
        own = matrix[rows][:, positions]
        # Where nothing moved, the cross-fitted value stays: a new one would have seen the row.
        shuffled[:, :, positions] = np.where(_are_same(np.array(after), before), own, after)

    def _rises(self, shuffled: Floats, rows: Positions) -> Floats:
        """Return (variants, rows) for `shuffled`, which is (variants, rows, features)."""
        is_changed = ~_are_same(shuffled, self._problem.rows.matrix[rows]).all(axis=2)
        changed, rises = rows[np.nonzero(is_changed)[1]], np.zeros(is_changed.shape)
        if len(changed):
            predicted = self._learned.predict_out_of_fold(shuffled[is_changed], changed)
            before = self._losses(self._held_out[changed], changed)
            rises[is_changed] = self._losses(predicted, changed) - before
        return rises

    def _losses(self, blended: Floats, rows: Positions) -> Floats:
        calibration = self._program.layers[1:] if self._problem.n_classes else ()
        return self._problem.losses(apply_layers(calibration, blended), rows)


def _is_text_score(program: Program, name: str) -> bool:
    return any(isinstance(one, TokenSum) for one in needed_for(program.operations, [name]))


def _are_same(first: Floats, second: Floats) -> NDArray[np.bool_]:
    return (first == second) | (np.isnan(first) & np.isnan(second))
