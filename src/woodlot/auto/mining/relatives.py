"""Proposals from other rows: the size, statistics and outcome of a row's group or neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from woodlot.auto.mining.parts import FEW_LEVELS, has_phrases
from woodlot.auto.mining.pool import Item, MinedStep, Pool
from woodlot.auto.mining.screen import Screen, pick_in_turn
from woodlot.features.arithmetic import CountValue
from woodlot.features.groups import GroupSize, GroupStatistic
from woodlot.features.keys import Codes
from woodlot.features.outcomes import GroupOutcome, NearbyOutcome, Outcome, WordOutcome
from woodlot.features.training import Floats

MODE = "plain"
N_KEYS = 12
N_PARTNERS = 6
N_PICKS = 6
THRESHOLD = 3.0
HANDICAP = 0.7
SMOOTHINGS = (1.0, 4.0, 16.0)
NEIGHBOURS = (2, 16)
_BEAM = 3
_SMALL_GROUP = 5
_MAX_PARTNER_VALUES = 60
_MAX_CROSSED = 4
_MAX_TWIN_COLUMNS = 30


def is_key(item: Item) -> bool:
    """Tell whether a column has many values, of which enough recur."""
    return item.n_levels > FEW_LEVELS and _recurs(item.counts)


def group_facts(keys: list[Item], ranked: list[Item]) -> Iterator[MinedStep]:
    """Propose the sizes of groups, and the most useful numbers against their group's mean."""
    numbers = [item for item in ranked if item.is_number and item.n_levels > FEW_LEVELS][:3]
    for key in keys[:N_KEYS]:
        if key.is_text or np.median(key.counts) <= _SMALL_GROUP:
            yield GroupSize(key.name)
    for key in [key for key in keys if key.is_text][:4]:
        for number in numbers:
            if number.sources != key.sources:
                yield GroupStatistic(key.name, number.name)
                yield GroupStatistic(key.name, number.name, compare="difference")


@dataclass(eq=False)
class _Lead:
    """A way to find a row's relatives, and what their residuals say about the row."""

    step: Outcome
    values: Floats
    score: float
    # Of two leads that explain about as much, the one that is easier to read should win.
    appeal: float = 1.0
    handicap: float = 0.0


class OutcomeSearch:
    """Looks for relatives whose residuals go with a row's own."""

    def __init__(self, pool: Pool, screen: Screen) -> None:
        self.pool, self.screen, self.training = pool, screen, pool.training
        assert self.training.residuals is not None
        self.stack = self.training.weighted(self.training.residuals)
        self.tried: set[frozenset[Item]] = set()

    def run(self, keys: list[Item], ranked: list[Item], raw: list[Item]) -> list[Outcome]:
        """Return outcome steps worth a trial, each plain and adjusted."""
        partners = [item for item in ranked if _is_discrete(item)][:N_PARTNERS]
        leads = [
            *self._groups(keys, partners, self._subgroups(ranked)),
            *self._twins(raw),
            *self._neighbours(ranked),
            *(self._computed(WordOutcome(item.name, adjusted=True)) for item in _texts(raw)),
        ]
        picked = pick_in_turn(
            leads,
            lambda lead: lead.appeal * self.screen.slope_score(lead.values) - lead.handicap,
            lambda lead: self.screen.explain_by_slope(lead.values),
            THRESHOLD,
            N_PICKS,
        )
        steps = [lead.step for lead in picked]
        plain = {"adjusted": False, "name": None}
        if MODE == "adj":
            return steps
        if MODE == "plain":
            steps, s2 = [], steps
        else:
            s2 = [s for s in steps if MODE != "nonear" or not isinstance(s, NearbyOutcome)]
        return steps + [type(step)(**step.get_params() | plain) for step in s2]

    def _subgroups(self, ranked: list[Item]) -> list[Item]:
        """Split the rows by the commonest level of the most useful categories."""
        categories = [item for item in ranked if item.is_text and item.n_levels > 2][:1]
        modes = [
            item.values[int(np.argmax(item.codes == item.counts.argmax()))] for item in categories
        ]
        return self.pool.add_all(map(CountValue, [item.name for item in categories], modes))

    def _groups(self, keys: list[Item], partners: list[Item], subgroups: list[Item]) -> list[_Lead]:
        """Try each key, then cross the best keys with one more column at a time."""
        found = self._by_keys([(key,) for key in keys[: 3 * N_KEYS]])
        beam = sorted(found, key=lambda key: -found[key].score)[: 2 * _BEAM]
        partners = list(
            dict.fromkeys([*partners, *(key for (key,) in beam[:_BEAM] if _is_discrete(key))])
        )
        found |= self._by_keys(
            [(key, flag) for (key,) in beam if key.is_text for flag in subgroups]
        )
        trials = [*combinations(partners[:N_PARTNERS], 2)]
        for _ in range(_MAX_CROSSED - 1):
            trials += [(*key, other) for key in beam for other in partners if other not in key]
            crossed = self._by_keys(trials)
            found |= crossed
            promising = [key for key in crossed if crossed[key].score > THRESHOLD]
            beam, trials = sorted(promising, key=lambda key: -crossed[key].score)[:_BEAM], []
        return list(found.values())

    def _twins(self, raw: list[Item]) -> list[_Lead]:
        columns = sorted(raw, key=lambda item: item.values.has_nulls())
        if not 2 < len(columns) <= _MAX_TWIN_COLUMNS:
            return []
        return list(self._by_keys([tuple(columns)]).values())

    def _by_keys(self, keys: list[tuple[Item, ...]]) -> dict[tuple[Item, ...], _Lead]:
        leads = {}
        for key in keys:
            if frozenset(key) in self.tried:
                continue
            self.tried.add(frozenset(key))
            codes, n_groups = _group_codes(key)
            if n_groups <= FEW_LEVELS or not _recurs(np.bincount(codes + 1)[1:]):
                continue
            sums = self.training.sums_by_key(codes, n_groups, self.stack)[codes, self.training.fold]
            options = [sums[:, 1:] / (sums[:, :1] + smoothing) for smoothing in SMOOTHINGS]
            scores = [self.screen.slope_score(values) for values in options]
            best = int(np.argmax(scores))
            step = GroupOutcome([item.name for item in key], SMOOTHINGS[best], adjusted=True)
            self.pool.propose(GroupOutcome(step.keys))
            leads[key] = _Lead(
                step,
                options[best],
                scores[best],
                _appeal(key),
                HANDICAP * (not all(map(_is_discrete, key)) or len(key) > 1),
            )
        return leads

    def _neighbours(self, ranked: list[Item]) -> Iterator[_Lead]:
        """Try the rows that are closest in a fine-grained number or date, also within a category."""
        lines = [item for item in ranked if not item.is_text and item.n_levels > 300][:4]
        categories = [item for item in ranked if item.n_levels <= 2 * FEW_LEVELS][:3]
        for line in lines:
            for count in NEIGHBOURS:
                lead = self._computed(NearbyOutcome(line.name, count, adjusted=True))
                yield lead
            if lead.score > THRESHOLD:
                for category in categories:
                    yield self._computed(NearbyOutcome(line.name, 4, [category.name], True))

    def _computed(self, step: Outcome) -> _Lead:
        columns = self.pool.add(step).columns
        values = np.nan_to_num(np.column_stack([column.to_numpy() for column in columns]))
        return _Lead(step, values, self.screen.slope_score(values))


def _is_discrete(item: Item) -> bool:
    return (not item.is_number or item.n_levels <= _MAX_PARTNER_VALUES) and _recurs(item.counts)


def _appeal(key: tuple[Item, ...]) -> float:
    if len(key) > _MAX_CROSSED:
        return 1.0
    return float(0.94 ** (len(key) - 1 + sum(item.step is not None for item in key)))


def _texts(raw: list[Item]) -> list[Item]:
    return sorted(filter(has_phrases, raw), key=lambda item: -item.n_levels)[:4]


def _recurs(counts: Codes) -> bool:
    """Tell whether enough rows share their level with another."""
    return bool(counts[counts > 1].sum() >= max(20, counts.sum() / 20))


def _group_codes(key: tuple[Item, ...]) -> tuple[Codes, int]:
    codes, size = key[0].codes + 1, key[0].n_levels + 1
    for position, item in enumerate(key[1:], 2):
        codes, size = codes * (item.n_levels + 1) + item.codes + 1, size * (item.n_levels + 1)
        if size > 2**40 or position == len(key):
            distinct, codes = np.unique(codes, return_inverse=True)
            size = len(distinct)
    return np.where(key[0].codes < 0, -1, codes), size
