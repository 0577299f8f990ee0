"""Proposals from several columns of a row: sums, counts, arithmetic on pairs, and crosses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, compress
from operator import itemgetter

import numpy as np

from woodlot.arrays import Floats
from woodlot.data.privacy import MIN_ROWS
from woodlot.features.arithmetic import Arithmetic, CountValue, Cross
from woodlot.features.dates import DatePart
from woodlot.features.extract import TextLength
from woodlot.features.proxy import BinnedColumn
from woodlot.features.row_statistics import STATISTICS, RowStatistic
from woodlot.mining.candidate import FEW_LEVELS, MAX_PLAIN_LEVELS, BinnedStep, Candidate, MinedStep

N_PAIRED = 10
N_CROSSED = 6
_MAX_FAMILIES = 8
_MAX_TERMS = 12
_MAX_SERIES = 60
_N_CORRELATED_PAIRS = 40
_NUMBER_OR_MONTH = re.compile(
    r"[0-9]+|(?i:(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
)
_OPERATIONS = {"sum": np.add, "difference": np.subtract, "product": np.multiply, "ratio": np.divide}
_MAX_SCALE_RATIO = 6
_N_SCREEN_BINS = 32


def totals(raw: list[Candidate], target: Floats) -> Iterator[MinedStep]:
    """Propose sums of related numbers, and the time between dates."""
    for family in _families([item for item in raw if _is_summable(item)])[:_MAX_FAMILIES]:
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
        if item.n_levels in (2, 3, 4) and not item.values.dtype.is_temporal():
            alike[tuple(item.values.drop_nulls().unique().sort())].append(item)
    for levels, items in alike.items():
        if len(items) > 2:
            is_common = np.sum([item.counts for item in items], axis=0) >= MIN_ROWS * len(items)
            common = list(compress(levels, is_common))
            # Of two answers, one count gives the other.
            for level in common[1:] if len(levels) == len(common) == 2 else common:
                yield CountValue([item.name for item in items], level)


def series_statistics(raw: list[Candidate]) -> Iterator[MinedStep]:
    """Propose statistics across columns whose names differ only in a number or a month."""
    series = defaultdict(list)
    for item in raw:
        if item.is_number and (marks := list(_NUMBER_OR_MONTH.finditer(item.name))):
            mark = marks[-1]
            stem = item.name[: mark.start()], item.name[mark.end() :]
            series[stem].append((int(mark[0]) if mark[0].isdigit() else 0, item))
    families = [[item for _, item in sorted(one, key=itemgetter(0))] for one in series.values()]
    for family in [one for one in families if _is_series(one)][:_MAX_FAMILIES]:
        yield from (RowStatistic([item.name for item in family], one) for one in STATISTICS)


def _is_series(family: list[Candidate]) -> bool:
    """Columns such as `x1` to `x20` are numbered too, but do not measure one thing."""
    if not 3 <= len(family) <= _MAX_SERIES:
        return False
    ranks = np.array([item.binned[0].codes for item in family])
    with np.errstate(all="ignore"):
        neighbours = np.nan_to_num(np.diagonal(np.corrcoef(ranks), 1))
    scales = list(map(_scale, family))
    return bool(np.median(neighbours) > 0.1 or max(scales) < 1.5 * min(scales))


def pairs(ranked: list[Candidate]) -> Iterator[BinnedStep]:
    """Propose arithmetic on the most useful numbers, and on those that rise and fall together."""
    numbers = [item for item in ranked if _is_quantity(item) and item.n_levels > 2]
    scales = {item: _scale(item) for item in numbers}
    chosen: dict[tuple[Candidate, Candidate], tuple[str, ...]]
    chosen = dict.fromkeys(_correlated_pairs(numbers), ("difference", "ratio"))
    chosen |= dict.fromkeys(combinations(numbers[:N_PAIRED], 2), tuple(_OPERATIONS))
    for pair, operations in chosen.items():
        # The larger goes first, as a person would write it.
        first, second = sorted(pair, key=lambda item: -scales[item])
        share_a_scale = scales[first] < _MAX_SCALE_RATIO * scales[second]
        for operation in operations:
            if share_a_scale or operation in ("product", "ratio"):
                # A part over its whole, such as a bill over a limit, is never undefined.
                is_part = operation == "ratio" and np.all(first.numbers) > np.all(second.numbers)
                left, right = (second, first) if is_part else (first, second)
                with np.errstate(all="ignore"):
                    result = _OPERATIONS[operation](left.numbers, right.numbers)
                step = Arithmetic([left.name, right.name], operation)
                yield step, [BinnedColumn.of_numbers(result, _N_SCREEN_BINS)]


def _correlated_pairs(numbers: list[Candidate]) -> list[tuple[Candidate, Candidate]]:
    """Return the most correlated pairs. Trees cannot see how two such numbers differ."""
    numbers = [item for item in numbers if item.n_levels > FEW_LEVELS]
    if len(numbers) <= N_PAIRED:
        return []
    with np.errstate(all="ignore"):
        alike = np.nan_to_num(np.triu(np.corrcoef([item.binned[0].codes for item in numbers]), 1))
    best = np.argsort(-alike, axis=None, kind="stable")[:_N_CORRELATED_PAIRS]
    places = zip(*np.unravel_index(best, alike.shape), strict=True)
    return [(numbers[one], numbers[other]) for one, other in places if alike[one, other] > 0.5]


def crosses(ranked: list[Candidate]) -> Iterator[BinnedStep]:
    """Propose pairs of the most useful small categories."""
    small = [item for item in ranked if item.n_levels <= (FEW_LEVELS if item.is_text else 4)]
    for first, second in combinations(small[:N_CROSSED], 2):
        if first.n_levels * second.n_levels <= MAX_PLAIN_LEVELS:
            codes = (first.codes + 1) * (second.n_levels + 1) + second.codes + 1
            yield Cross([first.name, second.name]), [BinnedColumn(codes.astype(np.uint8), True)]


def _is_quantity(item: Candidate) -> bool:
    """Tell whether arithmetic on a column could mean something, which on a weekday it cannot."""
    # A small count can pass for a code.
    is_label = item.is_code and item.n_levels > FEW_LEVELS
    return item.is_number and not (is_label or isinstance(item.step, DatePart | TextLength))


def _is_summable(item: Candidate) -> bool:
    return _is_quantity(item) and item.n_levels > 2 and bool((item.values >= 0).all())


def _scale(item: Candidate) -> float:
    """The usual size of a column's values that are not zero."""
    sizes = np.abs(item.numbers)
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0


def _families(amounts: list[Candidate]) -> list[list[Candidate]]:
    """Find amounts of one scale that are often zero side by side, or that share a word."""
    often_zero: list[list[Candidate]] = [[]]
    by_word = defaultdict(list)
    for item in amounts:
        if (item.values == 0).sum() < len(item.values) / 5:
            often_zero.append([])
        else:
            often_zero[-1].append(item)
        for word in dict.fromkeys(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", item.name)):
            by_word[word.lower()].append(item)
    runs = [run for group in (*by_word.values(), *often_zero) for run in _runs_of_one_scale(group)]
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
