"""The rounds of the search, and the trial that decides what each round keeps."""

import os
import time
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from woodlot.auto.mining import combinations, parts, relatives
from woodlot.auto.mining.pool import Item, MinedStep, Pool
from woodlot.auto.mining.screen import Screen, pick_in_turn
from woodlot.features.keys import level_codes
from woodlot.features.outcomes import GroupOutcome, Outcome, WordOutcome
from woodlot.features.probe import Probe, Verdict
from woodlot.features.training import Floats, Training

# z-scores. A screen looks at hundreds of candidates, a trial at the few that are left.
SCREEN_THRESHOLD = 3.5
TRIAL_THRESHOLD = 2.0
MIN_GAIN = 0.001
MAX_TRIAL_PARTS = 48
MAX_TEXT_COLUMNS = 30
N_COMBINATIONS = 8
DEBUG = os.environ.get("MINER_DEBUG")


class Search:
    """Grows the model's columns round by round: parts, combinations, then outcomes of relatives.

    `ids` are mined but not modelled, and `fixed` are modelled but not mined.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        training: Training,
        ids: Collection[str],
        fixed: Collection[str],
        keep: Collection[str],
        deadline: float,
    ) -> None:
        self.pool, self.probe = Pool(table, training), Probe(training)
        self.training, self.deadline = training, deadline
        everything = list(self.pool.items.values())
        self.ids = [item for item in everything if item.name in ids]
        self.raw = [item for item in everything if item.name not in {*ids, *fixed}]
        self.fixed = [item for item in everything if item.name in fixed]
        self.scattered = [item for item in self.raw if item.is_scattered and item.name not in keep]
        self.model = [item for item in self.raw if item not in self.scattered] + self.fixed
        self.parts: list[Item] = []
        self.verdict = self._judge(self.model)
        self.marginal = self._marginal_screen()

    def run(self, taken: Collection[str]) -> None:
        """Search, until the rounds or the time run out. No feature gets a name that is `taken`."""
        self.pool.taken = set(taken)
        for search_round in (self._mine_parts, self._mine_combinations, self._mine_outcomes):
            if not self._is_late():
                search_round()

    def choose_among(self, candidates: list[Item]) -> None:
        """Hold the features of an earlier search to this one's tests."""
        of_target = [item for item in candidates if isinstance(item.step, Outcome)]
        for items in ([item for item in candidates if item not in of_target], of_target):
            self._try(items, self._pick_by_bins(items, len(items)))

    def set_aside(self) -> list[Item]:
        """Return the raw columns that the model is better off without."""
        return self.scattered if self.model and not self._is_late() else []

    def gains(self) -> dict[str, float]:
        """Return, for each of the model's columns, the share of the loss that it removes."""
        names = [column.name for item in self.model for column in item.columns]
        rises = self.verdict.gains.sum(axis=0).clip(0)
        shares = rises / (self.verdict.losses.sum() + rises + 1e-300)
        return dict(zip(names, shares.tolist(), strict=False))

    def _mine_parts(self) -> None:
        mined = [item for item in (*self.ids, *self.raw) if not item.is_number]
        mined.sort(key=lambda item: item.is_text and item.n_levels <= parts.FEW_LEVELS)
        for item in mined[:MAX_TEXT_COLUMNS]:
            if not self._is_late():
                self.parts += parts.parts_of(item, self.pool, item in self.ids)
        usable = [item for item in self._usable_parts() if item.is_evident]
        usable += self.pool.add_all(combinations.totals(self.raw, self.training.scores[:, 0]))
        screened = self._pick_by_bins(usable, MAX_TRIAL_PARTS // 2)
        ranked = sorted(usable, key=lambda item: (item not in screened, -self._strength(item)))
        self._try([item for item in usable if item in ranked[:MAX_TRIAL_PARTS]], screened)

    def _mine_combinations(self) -> None:
        ranked, pool = self._ranked(), self.pool
        texts = sorted(self.raw, key=lambda item: -item.is_text * item.n_levels)[:6]
        sketches = [
            *(
                (item.step, item.binned[0])
                for item in self._usable_parts()
                if item not in self.model
            ),
            *combinations.sketched(
                pool, [flag for item in texts for flag in parts.word_flags(item)]
            ),
            *combinations.sketched(pool, combinations.counts(self.raw)),
            *combinations.sketched(pool, relatives.group_facts(self._keys(), ranked)),
            *combinations.pairs(ranked),
            *combinations.crosses(ranked),
        ]
        for step, _ in sketches:
            pool.propose(step)
        screen = self._screen()
        picked = pick_in_turn(
            sketches,
            lambda sketch: screen.binned_score(sketch[1]),
            lambda sketch: screen.explain_by_bins(sketch[1]),
            SCREEN_THRESHOLD,
            N_COMBINATIONS,
        )
        items = pool.add_all(step for step, _ in picked)
        self._try(items, items)

    def _mine_outcomes(self) -> None:
        self.training.residuals = self.verdict.residuals_by_fold
        search = relatives.OutcomeSearch(self.pool, self._screen())
        items = self.pool.add_all(search.run(self._keys(), self._ranked(), self.raw))
        self._try(items, items)

    def _try(self, candidates: list[Item], screened: list[Item]) -> None:
        """Keep the candidates that help on held-out rows, if together they lower the loss."""
        if not candidates or self._is_late():
            return
        verdict = self._judge(self.model + candidates)
        gains = _gains(self.model + candidates, verdict)
        kept = [
            item
            for item in candidates
            if self._z_score(gains[item]) > (0.5 if item in screened else TRIAL_THRESHOLD)
            and gains[item].sum() > MIN_GAIN * verdict.losses.sum()
            and (item in screened or self._z_score(gains[item]) > 3 or self._strength(item) > 3.5)
        ]
        first = verdict.losses.mean()
        if kept and kept != candidates:
            verdict = self._judge(self.model + kept)
        if DEBUG:
            base = self.verdict.losses.mean()
            print(f"  trial {first / base:.4f} kept {verdict.losses.mean() / base:.4f}")
            for item in candidates:
                print(
                    f"    {'*' if item in kept else ' '}{'s' if item in screened else ' '} z={self._z_score(gains[item]):5.1f} {gains[item].mean() / first:7.4f} {item.name}"
                )
        if kept and verdict.losses.sum() < self.verdict.losses.sum():
            self.model, self.verdict = self.model + kept, verdict

    def _judge(self, items: list[Item]) -> Verdict:
        return self.probe.judge([column for item in items for column in item.binned])

    def _gains(self) -> dict[Item, Floats]:
        return _gains(self.model, self.verdict)

    def _ranked(self) -> list[Item]:
        """The model's columns that may be mined further, the most useful first."""
        gains = self._gains()
        plain = [item for item in self.model if item in self.raw or item in self.parts]
        return sorted(plain, key=lambda item: -gains[item].sum())

    def _keys(self) -> list[Item]:
        keys = [item for item in (*self.raw, *self.parts) if relatives.is_key(item)]
        return sorted(keys, key=lambda item: (not item.is_text, -item.n_levels))

    def _usable_parts(self) -> list[Item]:
        return [item for item in self.parts if not (item.is_scattered or self._is_serial(item))]

    def _is_serial(self, item: Item) -> bool:
        """An id's running number says when a row was filed, which a new row will not share."""
        of_id = any(item.sources == column.sources for column in self.ids)
        values = item.values.drop_nulls()
        return of_id and values.is_sorted() and str(values[0]).isdigit() + item.is_number > 0

    def _screen(self) -> Screen:
        return Screen(self.verdict.residuals, self.verdict.curvatures)

    def _marginal_screen(self) -> Screen:
        scores, weights = self.training.scores, self.training.seen[:, -1:]
        return Screen(weights * scores, weights * np.ones_like(scores))

    def _strength(self, item: Item) -> float:
        return self.marginal.binned_score(item.binned[0])

    def _pick_by_bins(self, items: list[Item], limit: int) -> list[Item]:
        screen = self._screen()
        return pick_in_turn(
            items,
            lambda item: screen.binned_score(item.binned[0]),
            lambda item: screen.explain_by_bins(item.binned[0]),
            SCREEN_THRESHOLD - 0.5,
            limit,
        )

    def _z_score(self, gains: Floats) -> float:
        if self.training.groups is not None:
            gains = np.bincount(level_codes(self.training.groups) + 1, gains)
        return float(gains.mean() / (gains.std() + 1e-300) * np.sqrt(len(gains)))

    def _is_late(self) -> bool:
        return time.monotonic() > self.deadline


def _gains(items: list[Item], verdict: Verdict) -> dict[Item, Floats]:
    ends = np.cumsum([len(item.columns) for item in items])
    return {
        item: verdict.gains[:, end - len(item.columns) : end].sum(axis=1)
        for item, end in zip(items, ends, strict=True)
    }
