"""Finding rows that depend on one another, so that a random split would flatter the score.

Cheap statistics propose a key, a set of repeated attributes, copies or an order in time. A proxy
model then measures how much of its error the related rows would give away.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.audit.grouping import (
    Grouping,
    Likeness,
    repeated_attributes,
    repeats_beyond_chance,
)
from woodlot.audit.ids import is_named_as_id
from woodlot.audit.labels import holds_codes, named_kind
from woodlot.audit.proxy import (
    N_FOLDS,
    PROXY_ROWS,
    ordinal_matrix,
    out_of_fold_residuals,
    outcomes_of,
)
from woodlot.audit.strength import association
from woodlot.audit.timelines import Timeline, timelines
from woodlot.data.dataset import Dataset
from woodlot.data.tabulation import rank_codes, sample_rows
from woodlot.data.target import Target
from woodlot.tables import nameless
from woodlot.tables.numbering import Codes

Kind = Literal["subject", "copies", "time", "category", "date"]
"""A "date" is an attribute, such as a birth date, as a "category" is a brand and not a person."""

_MIN_ROWS = 50
_MIN_GROUPS = 20
_MIN_FIXING_GROUPS = 10
_MIN_NAMED_GROUPS = 6
_MAX_SUBJECT_ROWS = 20
_MAX_TRIED = 3
_BEYOND_CHANCE = 4.0
# A tenth of the squared error is 5% of the RMSE.
_MIN_FLATTERY = 0.1
# What leaves the headline as it is must hide more to be worth a second score.
_MIN_FLATTERY_ASIDE = 0.4
# The intraclass correlation that makes a key worth trying; less, if it plainly names subjects.
_MIN_LIKENESS, _MIN_NAMED_LIKENESS = 0.3, 0.1
# The intraclass correlation from which a key is said to fix the target, whatever its name.
_FIXED = {"binary": 0.9, "multiclass": 0.9, "regression": 0.99}
_MOSTLY_FIXED = 0.75
_N_SHORT_PERIODS = 30


@dataclass(frozen=True)
class Dependence:
    """Rows that give one another's target away.

    `flattery` is the share of the proxy model's squared error that a random split hides.
    """

    kind: Kind
    columns: list[str]
    flattery: float
    values: pl.Series = field(repr=False)
    """Each row's group or moment."""
    likeness: Likeness | None = None

    @property
    def leads(self) -> bool:
        """Whether new rows are taken to be unrelated to these, unless the user says otherwise."""
        return self.kind in ("subject", "copies", "time")

    @property
    def fixes_target(self) -> bool:
        """Whether a model would learn subjects by heart, and little that holds for new ones."""
        if self.kind != "subject" or self.likeness is None:
            return False
        return self.likeness.correlation >= _MOSTLY_FIXED and self.flattery >= 0.5

    def applied_to(self, dataset: Dataset) -> Dataset:
        """Return the dataset with these groups or times."""
        values = self.values.alias(
            "distinct row" if self.kind == "copies" else ", ".join(self.columns)
        )
        if self.kind in ("time", "date"):
            return replace(dataset, times=values)
        return replace(dataset, groups=values)


def find_dependence(dataset: Dataset) -> Dependence | None:
    """Return the dependence that matters most, of a sort that the dataset does not yet declare.

    The dataset should hold neither leaks nor ids of rows.
    """
    table = dataset.table
    if table.height < _MIN_ROWS or not table.width:
        return None
    outcomes = outcomes_of(dataset.target)
    proposals = _proposals(table, dataset.target, outcomes) if dataset.groups is None else []
    # Rows that look alike may differ in their related events.
    proposals = [one for one in proposals if one.kind != "copies" or dataset.related is None]
    lines = list(timelines(table))[:_MAX_TRIED] if dataset.times is None else []
    found = [
        *_confirmed(table, outcomes, proposals),
        *filter(None, (_in_time(table, outcomes, line) for line in lines)),
    ]
    notable = (each for each in found if each.leads or each.flattery >= _MIN_FLATTERY_ASIDE)
    return max(notable, key=_priority, default=None)


def find_fixing_subject(dataset: Dataset) -> Dependence | None:
    """Return the subject that fixes the target, if any. This is cheap enough for every fit."""
    table = dataset.table
    if table.height < _MIN_ROWS or not table.width:
        return None
    outcomes = outcomes_of(dataset.target)
    proposals = [
        each
        for each in _proposals(table, dataset.target, outcomes)
        if each.kind == "subject" and each.likeness.correlation >= _MOSTLY_FIXED
    ]
    found = (each for each in _confirmed(table, outcomes, proposals) if each.fixes_target)
    return max(found, key=_priority, default=None)


def passing_keys(dataset: Dataset) -> list[str]:
    """Name the repeated keys of which later rows bring new values.

    Such a key's number says when it was handed out. A model that takes it for a quantity makes
    wild predictions once the numbers and the dates no longer go together as they did.
    """
    if dataset.times is None or len(dataset) < _MIN_ROWS:
        return []
    order, outcomes = nameless(dataset.times).arg_sort(), outcomes_of(dataset.target)
    n_earlier, names = 2 * len(order) // 3, []
    for column in dataset.table:
        if not (column.dtype == pl.String or column.dtype.is_integer()):
            continue
        values = nameless(column)[order]
        is_known = values[n_earlier:].is_in(values[:n_earlier].implode()).fill_null(True)
        if is_known.sum() > 0.9 * len(is_known) or values.n_unique() < _MIN_GROUPS:
            continue
        if is_named_as_id(column.name):
            names.append(column.name)
        elif holds_codes(values) and not values.is_sorted():
            # A key's rows are more alike than the size of its number explains.
            likeness = Grouping.by([column]).likeness(outcomes)
            by_size = association(nameless(column), dataset.target).explained
            by_size *= column.dtype.is_integer()
            if likeness.z_score >= _BEYOND_CHANCE and likeness.correlation >= by_size + 0.1:
                names.append(column.name)
    return names


def _priority(found: Dependence) -> tuple[bool, bool, float]:
    # Of two findings that hide about as much, one column is easier to read than several.
    return found.fixes_target, found.leads, found.flattery + 0.05 * (len(found.columns) == 1)


@dataclass(frozen=True)
class _Proposal:
    kind: Kind
    grouping: Grouping
    likeness: Likeness
    is_label: bool = False
    """Whether one column names the groups: a text or a code, and not a measurement."""


def _proposals(table: pl.DataFrame, target: Target, outcomes: Floats) -> list[_Proposal]:
    fixed = _FIXED[target.task]
    keys = list(filter(None, (_key(column, outcomes, fixed) for column in table)))
    if table.width < 2:
        return keys
    copies = _repeats("copies", table.get_columns(), outcomes, _MOSTLY_FIXED)
    columns = repeated_attributes(table, outcomes)
    # Texts that repeat together describe a product or a route more often than a person.
    has_measure = any(each.dtype.is_numeric() and each.n_unique() >= 15 for each in columns)
    if not has_measure and 2 * sum(map(_is_rare_flag, columns)) > len(columns):
        columns = []  # Such flags describe a kind of case, and nobody in particular.
    attributes = _repeats("subject", columns, outcomes, 0.5 if has_measure else fixed)
    found = [each for each in keys if each.is_label]
    # A brand's rating or a copied measurement repeats only because the brand or the row does.
    for each in filter(None, (copies, attributes, *(key for key in keys if not key.is_label))):
        if each is copies or not any(_explains(other, each.grouping) for other in found):
            found.append(each)
    return [each for each in found if each is not copies or _are_copies(each.grouping, target)]


def _is_rare_flag(column: pl.Series) -> bool:
    return bool(np.bincount(rank_codes(column)).max() >= 0.8 * len(column))


def _are_copies(grouping: Grouping, target: Target) -> bool:
    """A few rows that agree in all but the target do so by chance."""
    n_pairs = pl.DataFrame({"group": grouping.codes, "y": target.values}).n_unique()
    return grouping.coverage >= 0.5 or n_pairs - len(grouping.sizes) <= grouping.n_repeated / 2


def _explains(proposal: _Proposal, grouping: Grouping) -> bool:
    if proposal.kind == "copies":
        return proposal.grouping.follows_from(grouping)
    return grouping.follows_from(proposal.grouping)


def _repeats(
    kind: Kind, columns: list[pl.Series], outcomes: Floats, least: float
) -> _Proposal | None:
    """Propose the rows that agree in all `columns`, if their outcomes are at `least` so alike."""
    if not columns:
        return None
    grouping = Grouping.by(columns)
    likeness = grouping.likeness(outcomes)
    if likeness.correlation < least or likeness.z_score < _BEYOND_CHANCE:
        return None
    is_fine = kind == "copies" or grouping.sizes.max() <= len(outcomes) / 10
    is_real = is_fine and grouping.n_repeated >= 5 and repeats_beyond_chance(columns, grouping)
    return _Proposal(kind, grouping, likeness) if is_real else None


def _key(column: pl.Series, outcomes: Floats, fixed: float) -> _Proposal | None:
    """Tell a subject's key from a plain category, and both from a measurement that repeats."""
    values = nameless(column)
    n_keys = values.n_unique()
    if values.dtype.is_temporal() or not _MIN_NAMED_GROUPS <= n_keys < 0.95 * len(values):
        return None
    grouping = Grouping.by([column])
    likeness, n_groups = grouping.likeness(outcomes), grouping.n_repeated
    if n_groups < _MIN_NAMED_GROUPS or likeness.z_score < _BEYOND_CHANCE:
        return None
    named, is_id = named_kind(column.name), is_named_as_id(column.name)
    is_label, is_fixed = is_id or values.dtype == pl.String, likeness.correlation >= fixed
    is_code = is_id or holds_codes(values)
    is_small = np.median(grouping.sizes[grouping.codes]) <= _MAX_SUBJECT_ROWS
    # A few plain words are kinds of device, and not devices.
    is_plain = is_label and not is_code and not is_fixed and n_groups < _MIN_GROUPS
    if named == "subject" and not is_plain and likeness.correlation >= _MIN_NAMED_LIKENESS:
        return _Proposal("subject", grouping, likeness, True)
    is_key = is_label and is_code and named != "category"
    if n_groups < (_MIN_FIXING_GROUPS if is_key and is_fixed else _MIN_GROUPS):
        return None
    is_plainly_subject = is_key and grouping.sizes.max() <= _MAX_SUBJECT_ROWS
    if likeness.correlation < (_MIN_NAMED_LIKENESS if is_plainly_subject else _MIN_LIKENESS):
        return None
    if grouping.coverage < 0.5 and not (is_label and is_fixed):
        return None
    if not is_label and _is_quantity(values, outcomes, likeness):
        return None
    # Plain words with many rows each, such as occupations, are a category even if they fix it.
    is_word = is_label and not is_code and named != "key"
    is_subject = (is_fixed and (is_small or not is_word)) or (is_small and is_code)
    if is_subject and named != "category":
        return _Proposal("subject", grouping, likeness, is_label or is_code)
    # A text that starts with a digit is a size or a time of day, of which new rows bring no others.
    is_name = is_label and not values.head(100).cast(pl.String).str.contains(r"^\d.*\D").any()
    return _Proposal("category", grouping, likeness, True) if is_name or is_code else None


def _is_quantity(numbers: pl.Series, outcomes: Floats, likeness: Likeness) -> bool:
    """Whether neighbouring numbers have alike outcomes, which those of a key do not."""
    codes = rank_codes(numbers)
    means = Grouping([], codes).sums(outcomes)[1:] / np.bincount(codes)[1:, None]
    between_neighbours = (np.diff(means, axis=0) ** 2).mean(axis=0).sum() / 2
    return bool(between_neighbours < 0.5 * likeness.correlation * outcomes.var(axis=0).sum())


def _confirmed(
    table: pl.DataFrame, outcomes: Floats, proposals: list[_Proposal]
) -> Iterator[Dependence]:
    """Keep the groupings whose rows share what the other columns cannot explain."""
    proposals.sort(key=lambda each: (each.kind == "category", -each.likeness.correlation))
    for proposal in proposals[:_MAX_TRIED]:
        grouping = proposal.grouping
        flattery = _shared_error(table, outcomes, grouping)
        if flattery >= _MIN_FLATTERY:
            # Numbered in the key's order, the groups fall into the folds that naming it would give.
            pairs = pl.DataFrame({"key": table[grouping.columns[0]], "group": grouping.codes})
            values = pairs.to_struct().rank("dense").cast(pl.Int64)
            yield Dependence(proposal.kind, grouping.columns, flattery, values, proposal.likeness)


def _shared_error(table: pl.DataFrame, outcomes: Floats, grouping: Grouping) -> float:
    """Return the share of the error on new groups that a row's group-mates would remove."""
    rng = np.random.default_rng(0)
    turn = rng.permutation(len(grouping.sizes))[grouping.codes]
    # Whole groups are drawn, but of a large one only some rows.
    kept_share = np.minimum(PROXY_ROWS / 100 / grouping.sizes, 1)[grouping.codes]
    rows = np.flatnonzero(rng.random(len(turn)) < kept_share)
    rows = rows[np.argsort(turn[rows], kind="stable")[:PROXY_ROWS]]
    is_key = len(grouping.columns) == 1
    columns = (each for each in table if not (is_key and each.name in grouping.columns))
    matrix, fold = ordinal_matrix(columns, rows), turn[rows] % N_FOLDS
    residuals = out_of_fold_residuals(matrix, outcomes[rows], fold)
    residuals -= residuals.mean(axis=0)
    grouping = grouping.take(rows)
    likeness, error = grouping.likeness(residuals), (residuals**2).sum()
    # Where next to nothing is left to explain, any share of it is no news.
    if likeness.z_score < _BEYOND_CHANCE or error < 0.01 * (outcomes[rows] ** 2).sum():
        return 0.0
    n_mates = grouping.sizes[grouping.codes, None] - 1
    told = (grouping.sums(residuals)[grouping.codes] - residuals) / (n_mates + likeness.prior_rows)
    return float(1 - ((residuals - told) ** 2).sum() / error)


def _in_time(table: pl.DataFrame, outcomes: Floats, line: Timeline) -> Dependence | None:
    """Compare the proxy's errors on the same rows, held out at random and in whole periods."""
    rows = sample_rows(table.height, PROXY_ROWS)
    moments = line.moments
    cycles = [moments.dt.weekday(), moments.dt.hour()] if moments.dtype == pl.Datetime else []
    matrix = ordinal_matrix([moments, *cycles, *table], rows)
    earlier = moments[rows].rank("min").to_numpy().astype(np.intp) - 1

    def errors(fold: Codes) -> Floats:
        return (out_of_fold_residuals(matrix, outcomes[rows], fold % N_FOLDS) ** 2).sum(axis=1)

    at_random = errors(np.random.default_rng(0).permutation(len(rows)))

    def flattery(n_periods: int) -> float:
        period = earlier * n_periods // len(rows)
        if not np.ptp(period % N_FOLDS):
            return 0.0
        in_periods = errors(period)
        excess = in_periods - at_random
        is_clear = excess.mean() > _BEYOND_CHANCE * excess.std() / np.sqrt(len(rows))
        return float(excess.sum() / in_periods.sum()) if is_clear else 0.0

    if (hidden := flattery(N_FOLDS)) < _MIN_FLATTERY:
        return None
    # An attribute such as a birth date acts smoothly, so short periods are no harder to predict.
    is_time = line.is_own or flattery(_N_SHORT_PERIODS) >= _MIN_FLATTERY
    return Dependence("time" if is_time else "date", line.columns, hidden, line.moments)
