"""The rounds of the search: parts, then combinations, then the outcomes of related rows."""

from collections.abc import Collection
from itertools import chain

from woodlot.budget import Budget
from woodlot.mining import propose_combinations, propose_groups, propose_parts
from woodlot.mining.pool import Item, Pool
from woodlot.mining.screen import pick_in_turn
from woodlot.mining.trial import Trial

# Higher than the trial's, as this screen looks at hundreds of candidates.
Z_OF_COMBINATION = 3.5
N_COMBINATIONS = 8
MAX_TRIAL_PARTS = 48
MAX_TEXT_COLUMNS = 30
MAX_FLAGGED_COLUMNS = 6
_FRUITFUL = 0.02


class Search:
    """Grows a trial's model from `raw` columns and from `ids`, which are not modelled as they are.

    A raw column that is not in the model at the start is one that is better left out.
    """

    def __init__(
        self, pool: Pool, trial: Trial, raw: list[Item], ids: list[Item], budget: Budget
    ) -> None:
        self.pool, self.trial, self.raw, self.ids = pool, trial, raw, ids
        self.budget = budget
        self.parts: list[Item] = []

    def run(self) -> bool:
        """Search, and tell whether the time was enough for every round."""
        rounds = (self._mine_parts, self._mine_combinations, self._mine_outcomes, self._take_back)
        for search_round in rounds:
            if self._is_late():
                return False
            search_round()
        return True

    def _mine_parts(self) -> None:
        """Evident parts and totals all get a trial, as many matter only beside another column."""
        mined = [item for item in (*self.ids, *self.raw) if not item.is_number]
        mined.sort(key=lambda item: item.is_text and item.n_levels <= propose_parts.FEW_LEVELS)
        for item in mined[:MAX_TEXT_COLUMNS]:
            if not self._is_late():
                self.parts += propose_parts.parts_of(item, self.pool, item in self.ids)
        evident = [item for item in self._usable_parts() if item.is_evident]
        outcome = self.pool.training.scores[:, 0]
        evident += self.pool.add_all(propose_combinations.totals(self.raw, outcome))
        screened = self.trial.screened(evident, MAX_TRIAL_PARTS // 2)
        best = sorted(evident, key=lambda item: (item not in screened, -self.trial.relation(item)))
        self._hold([item for item in evident if item in best[:MAX_TRIAL_PARTS]], screened)

    def _mine_combinations(self) -> None:
        ranked = self._ranked()
        texts = sorted(self.raw, key=lambda item: -item.is_text * item.n_levels)
        steps = chain(
            *map(propose_parts.word_flags, texts[:MAX_FLAGGED_COLUMNS]),
            propose_combinations.counts(self.raw),
            propose_groups.group_facts(self._keys(), ranked),
        )
        computed = [item for item in self._usable_parts() if item not in self.trial.items]
        computed += self.pool.add_all(steps)
        sketches = [(item.step, item.binned[0]) for item in computed if item.step]
        sketches += [*propose_combinations.pairs(ranked), *propose_combinations.crosses(ranked)]
        for step, _ in sketches:
            self.pool.propose(step)
        screen = self.trial.screen()
        picked = pick_in_turn(
            sketches,
            lambda sketch: screen.binned_score(sketch[1]),
            lambda sketch: screen.explain_by_bins(sketch[1]),
            Z_OF_COMBINATION,
            N_COMBINATIONS,
        )
        items = self.pool.add_all(step for step, _ in picked)
        self._hold(items, items)

    def _mine_outcomes(self) -> None:
        """Strong relatives hide weaker ones, so a fruitful pass earns a second."""
        for _ in range(2):
            before = self.trial.verdict.losses.sum()
            search = propose_groups.OutcomeSearch(self.pool, self.trial)
            items = self.pool.add_all(search.run(self._keys(), self._ranked(), self.raw))
            self._hold(items, items)
            if self._is_late() or self.trial.verdict.losses.sum() > (1 - _FRUITFUL) * before:
                break

    def _take_back(self) -> None:
        """A column that was left out returns if its features have missed some of what it knows."""
        left_out = [item for item in self.raw if item not in self.trial.items]
        items = self.trial.screened(left_out, len(left_out))
        self._hold(items, items)

    def _hold(self, candidates: list[Item], screened: Collection[Item]) -> None:
        if not self._is_late():
            self.trial.hold([item for item in candidates if item not in self.trial.items], screened)

    def _ranked(self) -> list[Item]:
        """The model's columns that may be mined further, the most useful first."""
        return [item for item in self.trial.ranked() if item in self.raw or item in self.parts]

    def _keys(self) -> list[Item]:
        keys = [item for item in (*self.raw, *self.parts) if propose_groups.is_key(item)]
        return sorted(keys, key=lambda item: (not item.is_text, -item.n_levels))

    def _usable_parts(self) -> list[Item]:
        return [item for item in self.parts if not (item.is_scattered or self._is_serial(item))]

    def _is_serial(self, item: Item) -> bool:
        """An id's running number says when a row was filed, which a new row will not share."""
        if not any(item.sources == column.sources for column in self.ids):
            return False
        values = item.values.drop_nulls()
        is_counter = item.is_number or str(values[0]).isdigit()
        return is_counter and (values.is_sorted() or item.n_levels > len(values) / 2)

    def _is_late(self) -> bool:
        return not self.budget.left
