"""Proposals from other rows: group sizes, group statistics and target encodings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from woodlot.arrays import Floats
from woodlot.features.arithmetic import CountValue
from woodlot.features.dates import DatePart
from woodlot.features.groups import GroupSize, GroupStatistic
from woodlot.features.target_encoding import (
    GroupOutcome,
    NearbyOutcome,
    TargetEncoding,
)
from woodlot.mining.candidate import FEW_LEVELS, Candidate, MinedStep
from woodlot.mining.pool import Pool
from woodlot.mining.readability import DISCOUNT
from woodlot.mining.screen import pick_in_turn
from woodlot.mining.trial import Trial
from woodlot.tables.numbering import Codes

Z_OF_ENCODING = 3.0
SMOOTHINGS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
RESIDUAL_SMOOTHINGS = (1.0, 4.0, 16.0)
NEIGHBOURS = (1, 4, 16)
MAX_KEYS = 40
N_PARTNERS = 6
N_PICKS = 6
N_NEAR_CATEGORIES = 4
_BEAM_WIDTH = 3
_MIN_CODES = 5
_Z_OF_CODE = 4.0
_MIN_MISSING_SHARE = 0.02
_SMALL_GROUP = 5
_MAX_PARTNER_VALUES = 60
_MIN_AXIS_VALUES = 300
_MAX_CROSSED = 3
_MAX_DUPLICATE_COLUMNS = 30
# Crossed and numeric keys are many and hard to read, so they must score this much more.
_COMPLEX_KEY_PENALTY = 0.7

Key = tuple[Candidate, ...]


def is_key(item: Candidate) -> bool:
    """Tell whether a column has many values, of which enough recur."""
    return item.n_levels > FEW_LEVELS and _recurs(item.counts) and not _names_days(item)


def is_code(item: Candidate, target: Floats) -> bool:
    """Tell whether whole numbers are labels, whose order means nothing.

    The target then has no trend along them, and differs as much between neighbouring values as
    between any two (von Neumann's ratio).
    """
    if not (
        item.values.dtype.is_integer() and item.n_levels >= _MIN_CODES and _recurs(item.counts)
    ):
        return False
    known, counts = item.codes >= 0, item.counts
    deviations = target[known] - target[known].mean(axis=0)
    means = np.array([np.bincount(item.codes[known], one) / counts for one in deviations.T])
    variance = deviations.var(axis=0).sum() + 1e-300
    spread = (means**2 * counts).sum() / variance / (len(counts) - 1) - 1
    steps = np.diff(means) ** 2 / (1 / counts[1:] + 1 / counts[:-1])
    roughness = steps.sum() / variance / (len(counts) - 1) - 1
    positions = item.codes[known] - item.codes[known].mean()
    trend = ((positions @ deviations) ** 2).sum() / (positions @ positions) / variance
    is_ordered = trend > spread * (len(counts) - 1) / 3
    return bool(
        not is_ordered and roughness > max(spread / 3, _Z_OF_CODE * np.sqrt(3 / len(counts)))
    )


def group_statistics(keys: list[Candidate], ranked: list[Candidate]) -> Iterator[MinedStep]:
    """Propose the sizes of groups, and the most useful numbers against their group's mean."""
    for key in keys[: MAX_KEYS // 3]:
        if key.is_text or key.is_code or np.median(key.counts) <= _SMALL_GROUP:
            yield GroupSize(key.name)
    numbers = [item for item in ranked if item.is_number and item.n_levels > FEW_LEVELS]
    plain = [key for key in keys if key.is_text and (key.step is None or key.is_evident)]
    for key, number in product(plain[:3], numbers[:2]):
        if number.sources != key.sources:
            yield GroupStatistic(key.name, number.name)
            yield GroupStatistic(key.name, number.name, compare="difference")


@dataclass(eq=False)
class _Encoding:
    """A candidate target encoding, and the same encoding of the model's residuals."""

    step: TargetEncoding
    values: Floats
    readability: float = 1.0
    penalty: float = 0.0


class TargetEncodingSearch:
    """Looks for groups and neighbours whose residuals go with a row's own.

    Encoding the residuals shows whether other rows know more than the model does. The feature
    that is then proposed encodes the target, which is easier to read and serves trees as well.
    """

    def __init__(self, pool: Pool, trial: Trial) -> None:
        self.pool, self.training = pool, pool.training
        self.screen = trial.screen()
        self.stack = self.training.weighted(trial.result.residuals_by_fold)
        self.training.residuals.append(trial.result.residuals_by_fold)
        self.tried: set[frozenset[Candidate]] = set()
        self.flags: list[Candidate] = []
        self.refined: dict[_Encoding, TargetEncoding] = {}

    def run(
        self, keys: list[Candidate], ranked: list[Candidate], raw: list[Candidate]
    ) -> list[TargetEncoding]:
        """Return the encodings that are worth a trial."""
        self.flags = self._subgroups(ranked)
        encodings = [
            *self._groups(keys[:MAX_KEYS], ranked),
            *self._duplicates(raw),
            *self._neighbours(ranked),
        ]
        picked = pick_in_turn(
            encodings,
            lambda encoding: encoding.readability * self._score(encoding) - encoding.penalty,
            lambda encoding: self.screen.explain_by_slope(encoding.values),
            Z_OF_ENCODING,
            N_PICKS + sum(item.is_high_cardinality for item in raw[:MAX_KEYS]),
        )
        steps = [encoding.step for encoding in picked]
        # A key that has proved itself earns a trial within subgroups too.
        steps += [self.refined[encoding] for encoding in picked if encoding in self.refined]
        return list(map(self._tuned, dict.fromkeys(steps)))

    def _tuned(self, step: TargetEncoding) -> TargetEncoding:
        """Smooth a group's mean as much as predicts best: for near-duplicates, very little."""
        if not isinstance(step, GroupOutcome):
            return step
        training, key = self.training, tuple(self.pool.items[name] for name in step.inputs())
        codes, n_groups = _group_codes(key)
        stack = training.weighted(training.centred(training.scores)[0])
        sums = training.sums_by_key(codes, n_groups, stack)[codes, training.fold]
        own = training.scores - training.scores.mean(axis=0)
        errors = [((own - sums[:, 1:] / (sums[:, :1] + rows)) ** 2).sum() for rows in SMOOTHINGS]
        # A model that has hardly seen the feature missing would not know what to do then.
        fill = bool(np.mean(sums[:, 0] == 0) < _MIN_MISSING_SHARE)
        return step.set_params(smoothing=SMOOTHINGS[np.argmin(errors)], fill=fill)

    def _groups(self, keys: list[Candidate], ranked: list[Candidate]) -> Iterable[_Encoding]:
        """Try each key, then cross the best keys with one more column at a time."""
        found = self._by_keys((key,) for key in keys)
        beam = self._best(found, 2 * _BEAM_WIDTH, -np.inf)
        texts = [key for (key,) in beam if key.is_text]
        within = self._by_keys(pair for pair in product(texts, self.flags) if _divides(*pair))
        self.refined = {found[key[:1]]: encoding.step for key, encoding in within.items()}
        found |= within
        beam += self._best(within, _BEAM_WIDTH, -np.inf)
        partners = [item for item in ranked if _is_discrete(item)][:N_PARTNERS]
        trials: list[Key] = [*combinations(partners, 2)]
        partners += [key[0] for key in beam[:_BEAM_WIDTH] if _is_discrete(key[0])]
        for _ in range(_MAX_CROSSED - 1):
            beam = [key for key in beam if len(key) < _MAX_CROSSED]
            trials += [(*key, other) for key in beam for other in partners if _is_new(other, key)]
            crossed = self._by_keys(trials)
            found |= crossed
            beam, trials = self._best(crossed, _BEAM_WIDTH, Z_OF_ENCODING), []
        return found.values()

    def _subgroups(self, ranked: list[Candidate]) -> list[Candidate]:
        """Halve the rows, roughly, by the commonest level of the most useful category."""
        categories = [item for item in ranked if item.is_text and item.n_levels > 2]
        return self.pool.add_all(
            CountValue(item.name, item.values[int(np.argmax(item.codes == item.counts.argmax()))])
            for item in categories[:1]
            if 0.25 < item.counts.max() / len(item.codes) < 0.75
        )

    def _duplicates(self, raw: list[Candidate]) -> Iterable[_Encoding]:
        columns = tuple(sorted(raw, key=lambda item: item.values.has_nulls()))
        return self._by_keys(
            [columns] if _MAX_CROSSED < len(raw) <= _MAX_DUPLICATE_COLUMNS else []
        ).values()

    def _by_keys(self, keys: Iterable[Key]) -> dict[Key, _Encoding]:
        encodings = {}
        for key in keys:
            if frozenset(key) not in self.tried:
                self.tried.add(frozenset(key))
                codes, n_groups = _group_codes(key)
                if n_groups > FEW_LEVELS and _recurs(np.bincount(codes + 1)[1:]):
                    encodings[key] = self._group_encoding(key, codes, n_groups)
        return encodings

    def _group_encoding(self, key: Key, codes: Codes, n_groups: int) -> _Encoding:
        sums = self.training.sums_by_key(codes, n_groups, self.stack)[codes, self.training.fold]
        options = [sums[:, 1:] / (sums[:, :1] + smoothing) for smoothing in RESIDUAL_SMOOTHINGS]
        best = max(options, key=self.screen.slope_score)
        step = GroupOutcome([item.name for item in key])
        key = tuple(item for item in key if item not in self.flags)
        self.pool.propose(step)
        readability = DISCOUNT ** self.pool.difficulty_of(step)
        is_plain = len(key) == 1 and _is_discrete(key[0])
        return _Encoding(step, best, readability, 0.0 if is_plain else _COMPLEX_KEY_PENALTY)

    def _neighbours(self, ranked: list[Candidate]) -> Iterator[_Encoding]:
        """Try the closest rows in a fine-grained number or date, also within a category."""
        axes = [item for item in ranked if not item.is_text and item.n_levels > _MIN_AXIS_VALUES]
        axes = [item for item in axes if not isinstance(item.step, DatePart)]
        categories = [item for item in ranked if item.n_levels <= 2 * FEW_LEVELS]
        for axis in axes[:4]:
            # The middle width tells whether the others are worth their time.
            yield (middle := self._encoding(NearbyOutcome(axis.name, NEIGHBOURS[1])))
            if self._score(middle) < Z_OF_ENCODING / 2:
                continue
            encodings = [
                self._encoding(NearbyOutcome(axis.name, count)) for count in NEIGHBOURS[::2]
            ]
            yield from encodings
            if max(map(self._score, [middle, *encodings])) > Z_OF_ENCODING:
                for category in categories[:N_NEAR_CATEGORIES]:
                    yield self._encoding(NearbyOutcome(axis.name, 4, [category.name]))

    def _encoding(self, step: NearbyOutcome) -> _Encoding:
        self.pool.propose(step)
        table = self.pool.inputs_of(step)
        _, values = step.named_after(self.training).encode(table, self.training, self.stack)
        return _Encoding(step, np.nan_to_num(values))

    def _score(self, encoding: _Encoding) -> float:
        return self.screen.slope_score(encoding.values)

    def _best(self, encodings: dict[Key, _Encoding], count: int, threshold: float) -> list[Key]:
        scores = {key: self._score(encoding) for key, encoding in encodings.items()}
        promising = [key for key in encodings if scores[key] > threshold]
        return sorted(promising, key=lambda key: -scores[key])[:count]


def _is_discrete(item: Candidate) -> bool:
    is_small = item.is_text or item.is_code or item.n_levels <= _MAX_PARTNER_VALUES
    return is_small and _recurs(item.counts) and not _names_days(item)


def _is_new(item: Candidate, key: Key) -> bool:
    """Crossing a key with a column that it was made from would say nothing."""
    return all(item is not one and item.name not in _inputs(one) for one in key)


def _inputs(item: Candidate) -> list[str]:
    return [] if item.step is None else item.step.inputs()


def _divides(key: Candidate, flag: Candidate) -> bool:
    """Tell whether the flag varies within a fair share of the key's groups."""
    n_subgroups = len(np.unique(2 * key.codes + flag.codes))
    return bool(n_subgroups - key.n_levels > np.count_nonzero(key.counts > 1) / 5)


def _names_days(item: Candidate) -> bool:
    """Tell whether a column names days, which later rows will not share with training rows."""
    is_day = isinstance(item.step, DatePart) and item.step.part in ("day", "day of year")
    return is_day or item.values.dtype.is_temporal()


def _recurs(counts: Codes) -> bool:
    """Tell whether enough rows share their level with another."""
    return bool(counts[counts > 1].sum() >= max(20, counts.sum() / 20))


def _group_codes(key: Key) -> tuple[Codes, int]:
    codes, size = key[0].codes + 1, key[0].n_levels + 1
    for position, item in enumerate(key[1:], 2):
        codes, size = codes * (item.n_levels + 1) + item.codes + 1, size * (item.n_levels + 1)
        if size > 2**40 or position == len(key):
            distinct, codes = np.unique(codes, return_inverse=True)
            size = len(distinct)
    return np.where(key[0].codes < 0, -1, codes), size
