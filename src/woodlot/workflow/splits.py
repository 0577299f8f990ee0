"""Which rows are held out for the score: at random, or so that none has a relative in training."""

from dataclasses import dataclass

from woodlot.audit.checks import audit
from woodlot.audit.dependence import Dependence, find_dependence
from woodlot.auto import learning
from woodlot.data.dataset import Dataset
from woodlot.data.folds import Fold
from woodlot.errors import WoodlotError, counted

_N_FOLDS = 5
_MAX_HOLDOUT_ROWS = 100_000


@dataclass(frozen=True)
class Split:
    """Folds, and the rows with the groups and times that the folds respect."""

    dataset: Dataset
    folds: list[Fold]

    @classmethod
    def of(cls, dataset: Dataset, n_folds: int | None, seed: int) -> "Split":
        """Make the folds asked for or, by default, five on a small table and one on a large one."""
        only_one = n_folds == 1 or (n_folds is None and len(dataset) > learning.HOLDOUT_FROM_ROWS)
        if only_one or n_folds is None:
            wanted = max(_N_FOLDS, len(dataset) // _MAX_HOLDOUT_ROWS)
            n_folds = max(min(wanted, dataset.most_folds()), 2)
        return cls(dataset, dataset.folds(n_folds, seed, only_one=only_one))

    @property
    def method(self) -> str:
        """Such as "5-fold cross-validation, by patient"."""
        held_out = f"a holdout of {counted(len(self.folds[0][1]), 'row')}"
        parts = [f"{len(self.folds)}-fold cross-validation" if len(self.folds) > 1 else held_out]
        if self.dataset.groups is not None:
            parts.append(f"by {self.dataset.groups.name}")
        if self.dataset.times is not None:
            parts.append(f"forward in {self.dataset.times.name}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Plan:
    """The headline's split and, where rows depend on one another, one holdout the other way."""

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
    excluded = [each.column for each in audit(dataset.table, dataset.target, keep).excluded]
    found = find_dependence(dataset.without(excluded))
    if found is None:
        return Plan(as_given)
    apart = found.applied_to(dataset)
    # A user who names groups or times has said what new rows will be like.
    if found.leads and not like_these and dataset.groups is None and dataset.times is None:
        n_folds = n_folds and min(n_folds, apart.most_folds())
        return Plan(Split.of(apart, n_folds, seed), found, Split.of(dataset, 1, seed), True)
    try:
        return Plan(as_given, found, Split.of(apart, 1, seed))
    except WoodlotError:
        return Plan(as_given)  # No holdout respects both groups and time.
