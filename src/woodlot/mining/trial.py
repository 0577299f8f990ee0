"""The trial that a candidate must pass: it has to help on rows that the model has not seen."""

from collections.abc import Collection

import numpy as np

from woodlot.arrays import Floats
from woodlot.features.proxy import ProxyModel, ProxyResult
from woodlot.features.training import Training
from woodlot.mining.candidate import Candidate
from woodlot.mining.screen import Screen, pick_in_turn

# The z-score that a candidate's held-out contribution needs. It needs less the more is already
# known: that it explains residuals, or that it goes with the target.
Z_IF_SCREENED = 0.5
Z_IF_RELATED = 2.0
Z_OTHERWISE = 3.0
Z_OF_SCREEN = 3.0
Z_OF_RELATION = 3.5
MIN_CONTRIBUTION = 0.001
# The share of the loss that a feature must save for each point of its difficulty.
PRICE_OF_DIFFICULTY = 0.003
# Of a wider table, the proxy model takes the columns that go best with the target.
MAX_COLUMNS = 100


class Trial:
    """The model's columns so far, and the proxy model's result on them.

    `gains` splits the fall in held-out loss, as a share of the first loss, among the columns that
    were added. Those added together share their fall by their contributions.
    """

    def __init__(self, items: list[Candidate], training: Training) -> None:
        self.training, self.proxy = training, ProxyModel(training)
        self._target_screen = self.target_screen()
        if len(items) > MAX_COLUMNS:
            items = sorted(items, key=self.relation, reverse=True)[:MAX_COLUMNS]
        self.items, self.result = items, self._cross_validate(items)
        self.first_loss = self.result.losses.sum() + 1e-300
        self.gains: dict[str, float] = {}

    def target_screen(self) -> Screen:
        """Return a screen on the target itself."""
        training = self.training
        weights = training.seen[:, -1:] * np.ones_like(training.scores)
        return Screen(weights * training.scores, weights, training.units)

    def screen(self) -> Screen:
        """Return a screen on what the model leaves unexplained."""
        return Screen(self.result.residuals, self.result.hessians, self.training.units)

    def screened(self, items: list[Candidate], limit: int) -> list[Candidate]:
        """Return those that explain residuals, each beyond the better ones."""
        screen = self.screen()
        return pick_in_turn(
            items,
            lambda item: screen.binned_score(item.binned),
            lambda item: screen.explain_by_bins(item.binned),
            Z_OF_SCREEN,
            limit,
        )

    def relation(self, item: Candidate) -> float:
        """Return the z-score of a column against the target itself."""
        return self._target_screen.binned_score(item.binned)

    def ranked(self) -> list[Candidate]:
        """Return the model's items, the most useful first."""
        contributions = _by_item(self.items, self.result)
        return sorted(self.items, key=lambda item: -contributions[item].sum())

    def accept(self, candidates: list[Candidate], screened: Collection[Candidate]) -> None:
        """Add the candidates that contribute on held-out rows, if together they lower the loss."""
        if not candidates:
            return
        result = self._cross_validate(self.items + candidates)
        contributions = _by_item(self.items + candidates, result)
        # Features that repeat others take credit from them, and add only what the loss falls by.
        loss, credits = result.losses.sum(), {one: contributions[one].sum() for one in candidates}
        fall = max(self.result.losses.sum() - loss, 0.0)
        realised = min(fall / (sum(max(one, 0.0) for one in credits.values()) + 1e-300), 1.0)
        passed = [
            item
            for item in candidates
            if credits[item] > MIN_CONTRIBUTION * loss
            and realised * credits[item] >= PRICE_OF_DIFFICULTY * item.difficulty * loss
            and self._z_score(contributions[item]) > self._threshold(item, item in screened)
        ]
        if passed and passed != candidates:
            result = self._cross_validate(self.items + passed)
        if len(passed) > 1 and not self._is_better(result):
            # One misleading feature must not sink its family's best.
            passed = passed[:1]
            result = self._cross_validate(self.items + passed)
        if passed and self._is_better(result):
            self.admit(passed, result)

    def contributions(self, candidates: list[Candidate]) -> dict[Candidate, float]:
        """Return the share of the held-out loss that each would save, beside all the others."""
        result = self._cross_validate(self.items + candidates)
        by_item = _by_item(self.items + candidates, result)
        return {item: by_item[item].sum() / (result.losses.sum() + 1e-300) for item in candidates}

    def accept_together(self, candidates: list[Candidate]) -> None:
        """Add all of the candidates if they lower the loss, and else none."""
        if candidates and self._is_better(result := self._cross_validate(self.items + candidates)):
            self.admit(candidates, result)

    def admit(self, items: list[Candidate], result: ProxyResult | None = None) -> None:
        """Add `items` without a test, and note what they gain."""
        result = result or self._cross_validate(self.items + items)
        names = [column.name for item in items for column in item.columns]
        parts = result.contributions[:, -len(names) :].sum(axis=0).clip(1e-12)
        fall = max(self.result.losses.sum() - result.losses.sum(), 0.0) / self.first_loss
        self.gains |= dict(zip(names, (fall * parts / parts.sum()).tolist(), strict=True))
        self.items, self.result = self.items + items, result

    def _cross_validate(self, items: list[Candidate]) -> ProxyResult:
        return self.proxy.cross_validate([column for item in items for column in item.binned])

    def _is_better(self, result: ProxyResult) -> bool:
        return bool(result.losses.sum() < self.result.losses.sum())

    def _threshold(self, item: Candidate, is_screened: bool) -> float:
        if is_screened:
            return Z_IF_SCREENED
        return Z_IF_RELATED if self.relation(item) > Z_OF_RELATION else Z_OTHERWISE

    def _z_score(self, contributions: Floats) -> float:
        # The rows of one group are not independent evidence.
        by_unit = np.bincount(self.training.units, contributions)
        return float(by_unit.mean() / (by_unit.std() + 1e-300) * np.sqrt(len(by_unit)))


def _by_item(items: list[Candidate], result: ProxyResult) -> dict[Candidate, Floats]:
    ends = np.cumsum([len(item.columns) for item in items])
    return {
        item: result.contributions[:, end - len(item.columns) : end].sum(axis=1)
        for item, end in zip(items, ends, strict=True)
    }
