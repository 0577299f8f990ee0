"""Proposals from several columns of a row: sums, counts, arithmetic on pairs, and crosses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from woodlot.arrays import Floats
from woodlot.features.arithmetic import Arithmetic, CountValue, Cross
from woodlot.features.dates import DatePart
from woodlot.features.extract import TextLength
from woodlot.features.proxy import BinnedColumn
from woodlot.mining.pool import FEW_LEVELS, MAX_PLAIN_LEVELS, Candidate, MinedStep

N_PAIRED = 10
N_CROSSED = 6
_MAX_FAMILIES = 8
_MAX_TERMS = 12
_OPERATIONS = {"sum": np.add, "difference": np.subtract, "product": np.multiply, "ratio": np.divide}
_MAX_SCALE_RATIO = 6
_N_SCREEN_BINS = 32

BinnedStep = tuple[MinedStep, list[BinnedColumn]]
"""A step, with its values computed only as far as the screen needs."""


def totals(raw: list[Candidate], target: Floats) -> Iterator[MinedStep]:
    """Propose sums of related numbers, and the time between dates."""
    for family in _families([item for item in raw if _is_amount(item)])[:_MAX_FAMILIES]:
        yield Arithmetic([item.name for item in family])
        # Parts that pull the target in opposite directions would cancel in the whole sum.
        rises = [_rises_with(item, target) for item in family]
        if 2 <= sum(rises) <= len(family) - 2:
            for side in (True, False):
                pairs = zip(family, rises, strict=True)
                yield Arithmetic([item.name for item, rise in pairs if rise == side])
    dates = [item.name for item in raw if item.values.dtype.is_temporal()]
    for earlier, later in combinations(dates[:5], 2):
        yield Arithmetic([later, earlier], "difference")


def counts(raw: list[Candidate]) -> Iterator[MinedStep]:
    """Propose counts of missing values, and of one answer among columns that share their levels."""
    incomplete = [item.name for item in raw if item.values.has_nulls()]
    if len(incomplete) > 1:
        yield CountValue(incomplete)
    alike = defaultdict(list)
    for item in raw:
        if item.n_levels <= 3 and not item.values.dtype.is_temporal():
            alike[tuple(item.values.drop_nulls().unique().sort())].append(item.name)
    for levels, names in alike.items():
        if len(names) > 2 and levels:
            yield CountValue(names, levels[-1])


def pairs(ranked: list[Candidate]) -> Iterator[BinnedStep]:
    """Propose arithmetic on pairs of the most useful numbers, computed only as far as bins."""
    numbers = [item for item in ranked if is_quantity(item) and item.n_levels > 2][:N_PAIRED]
    values = {item: item.values.to_numpy().astype(float) for item in numbers}
    scales = {item: _scale(item) for item in numbers}
    for first, second in combinations(numbers, 2):
        is_alike = 1 / _MAX_SCALE_RATIO < scales[first] / scales[second] < _MAX_SCALE_RATIO
        for operation, combine in _OPERATIONS.items():
            if is_alike or operation in ("product", "ratio"):
                # The larger goes first, as a person would write it.
                pair = sorted([first, second], key=lambda item: -scales[item])
                with np.errstate(all="ignore"):
                    result = combine(values[pair[0]], values[pair[1]])
                step = Arithmetic([item.name for item in pair], operation)
                yield step, [BinnedColumn.of_numbers(result, _N_SCREEN_BINS)]


def crosses(ranked: list[Candidate]) -> Iterator[BinnedStep]:
    """Propose pairs of the most useful small categories."""
    small = [item for item in ranked if item.n_levels <= (FEW_LEVELS if item.is_text else 4)]
    for first, second in combinations(small[:N_CROSSED], 2):
        if first.n_levels * second.n_levels <= MAX_PLAIN_LEVELS:
            codes = (first.codes + 1) * (second.n_levels + 1) + second.codes + 1
            yield Cross([first.name, second.name]), [BinnedColumn(codes.astype(np.uint8), True)]


def is_quantity(item: Candidate) -> bool:
    """Tell whether arithmetic on a column could mean something, which on a weekday it cannot."""
    return item.is_number and not isinstance(item.step, DatePart | TextLength)


def _is_amount(item: Candidate) -> bool:
    return item.is_number and item.n_levels > 2 and bool((item.values >= 0).all())


def _scale(item: Candidate) -> float:
    """The usual size of a column's values that are not zero."""
    sizes = np.abs(item.values.drop_nulls().to_numpy().astype(float))
    return float(np.median(sizes[sizes > 0]))


def _families(amounts: list[Candidate]) -> list[list[Candidate]]:
    """Find amounts of one scale that are often zero side by side, or that share a word."""
    candidates: list[list[Candidate]] = [[]]
    by_word = defaultdict(list)
    for item in amounts:
        if (item.values == 0).sum() < len(item.values) / 5:
            candidates.append([])
        else:
            candidates[-1].append(item)
        for word in dict.fromkeys(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", item.name)):
            by_word[word.lower()].append(item)
    runs = [run for group in (*by_word.values(), *candidates) for run in _runs_of_one_scale(group)]
    families: list[list[Candidate]] = []
    for run in sorted(runs, key=len, reverse=True):
        is_new = all(len(set(run) & set(family)) <= len(run) / 2 for family in families)
        if 2 <= len(run) <= _MAX_TERMS and is_new:
            families.append(run)
    return families


def _runs_of_one_scale(items: list[Candidate]) -> list[list[Candidate]]:
    runs: list[list[Candidate]] = []
    scales: list[float] = []
    for item in items:
        scales.append(_scale(item))
        if not runs or max(scales) > _MAX_SCALE_RATIO * min(scales):
            runs.append([])
            scales = scales[-1:]
        runs[-1].append(item)
    return runs


def _rises_with(item: Candidate, target: Floats) -> bool:
    values = item.values.fill_null(0).to_numpy()
    return bool(np.sum(values * (target - target.mean())) > 0)
