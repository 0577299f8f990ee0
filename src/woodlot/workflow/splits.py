"""Which rows are held out for the score: at random, or so that none has a relative in training."""

import math
from dataclasses import dataclass

import numpy as np

from woodlot.audit.checks import Audit, audit
from woodlot.audit.dependence import Dependence, find_dependence
from woodlot.auto import learning
from woodlot.data.dataset import Dataset
from woodlot.data.folds import Fold
from woodlot.errors import WoodlotError, counted

_N_FOLDS = 5
_MAX_HOLDOUT_ROWS = 100_000
# Folds stop once they have tested this many independent rows, and this many outside the commonest
# class. An accuracy or AUC is then known to about a point either way.
_ENOUGH_ROWS = 4_000
_ENOUGH_RARER_ROWS = 400


@dataclass(frozen=True)
class Split:
    """Folds, and the rows with the groups and times that the folds respect."""

    dataset: Dataset
    folds: list[Fold]
    n_parts: int
    """The parts that the rows were dealt into, of which `folds` may test only the first."""

    @classmethod
    def of(cls, dataset: Dataset, n_folds: int | None, seed: int) -> "Split":
        """Make the folds asked for or, by default, as many of five as the interval needs."""
        is_default = n_folds is None
        only_one = n_folds == 1 or (is_default and len(dataset) > learning.HOLDOUT_FROM_ROWS)
        if only_one or n_folds is None:
            wanted = max(_N_FOLDS, len(dataset) // _MAX_HOLDOUT_ROWS)
            n_folds = max(min(wanted, dataset.most_folds()), 2)
        folds = dataset.folds(n_folds, seed, only_one=only_one)
        if is_default and dataset.times is None:
            folds = folds[: math.ceil(n_folds * _share_to_test(dataset))]
        return cls(dataset, folds, n_folds)

    @property
    def method(self) -> str:
        """Such as "5-fold cross-validation, by patient"."""
        n_folds = len(self.folds)
        if n_folds == 1:
            parts = [f"a holdout of {counted(len(self.folds[0][1]), 'row')}"]
        elif n_folds < self.n_parts and self.dataset.times is None:
            parts = [f"{n_folds} folds of {self.n_parts}-fold cross-validation"]
        else:
            parts = [f"{n_folds}-fold cross-validation"]
        if self.dataset.groups is not None:
            parts.append(f"by {self.dataset.groups.name}")
        if self.dataset.times is not None:
            parts.append(f"forward in {self.dataset.times.name}")
        return ", ".join(parts)


def _share_to_test(dataset: Dataset) -> float:
    n_units = len(dataset) if dataset.groups is None else dataset.groups.n_unique()
    share = _ENOUGH_ROWS / n_units
    if dataset.target.classes is not None:
        n_rarer = n_units * (1 - np.bincount(dataset.target.values).max() / len(dataset))
        share = max(share, _ENOUGH_RARER_ROWS / max(n_rarer, 1))
    return share


@dataclass(frozen=True)
class Plan:
    """The headline's split and, where rows depend on one another, one holdout the other way."""

    audit: Audit
    """Of all rows. The search for dependence needs it, and a fit on them need not repeat it."""
    headline: Split
    dependence: Dependence | None = None
    other: Split | None = None
    is_cautious: bool = False
    """Whether it is the headline that keeps related rows together."""

    @property
    def n_fits(self) -> int:
        """The fits that the scores take, without those that judge mining or suspects."""
        return len(self.headline.folds) + (self.other is not None)


def plan_score(
    dataset: Dataset, n_folds: int | None, seed: int, keep: list[str], like_these: bool
) -> Plan | None:
    """Look for dependence between rows, and decide how to score. Zero folds give no plan."""
    if n_folds == 0:
        return None
    if n_folds is not None and n_folds < 0:
        raise WoodlotError(f"The number of folds cannot be {n_folds}. Give 0 to skip the score.")
    as_given = Split.of(dataset, n_folds, seed)
    audited = audit(dataset.table, dataset.target, keep)
    found = find_dependence(dataset.without([each.column for each in audited.excluded]))
    if found is None:
        return Plan(audited, as_given)
    apart = found.applied_to(dataset)
    # A user who names groups or times has said what new rows will be like.
    if found.leads and not like_these and dataset.groups is None and dataset.times is None:
        n_folds = n_folds and min(n_folds, apart.most_folds())
        headline, other = Split.of(apart, n_folds, seed), Split.of(dataset, 1, seed)
        return Plan(audited, headline, found, other, is_cautious=True)
    try:
        return Plan(audited, as_given, found, Split.of(apart, 1, seed))
    except WoodlotError:
        return Plan(audited, as_given)  # No holdout respects both groups and time.
