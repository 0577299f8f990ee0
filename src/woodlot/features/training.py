"""What the steps that learn from other rows share: one set of folds, and the target by fold."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array

from woodlot.arrays import Floats
from woodlot.data.target import Target
from woodlot.errors import WoodlotError, counted
from woodlot.related.linked import Related
from woodlot.tables import nameless, to_series
from woodlot.tables.numbering import Codes, number_groups

N_FOLDS = 12
FOLDS_PER_BLOCK = 3
MAX_OUTPUTS = 5


@dataclass(frozen=True)
class Training:
    """The training rows, dealt into folds. A row's features come from the rows its fold can see.

    A fold sees neither itself, nor its own groups, nor its own or a later time. All steps use the
    same folds: comparing two means over different folds would reveal a row's own outcome.
    Arrays "by fold" have `N_FOLDS + 1` columns, of which the last is for new rows, which see all.

    `max_reference` caps the rows that are learned from, and with them the size of the model.
    """

    n_rows: int
    target: Target | None = None
    weights: Floats | None = None
    groups: pl.Series | None = None
    times: pl.Series | None = None
    seed: int = 0
    n_jobs: int | None = None
    max_reference: int | None = None
    related: Related | None = None
    # The proxy model's residuals by fold, left here for the others by the first step to ask.
    residuals: list[Floats] = field(default_factory=list, init=False)

    @classmethod
    def of(
        cls, n_rows: int, target: Target | None, sample_weight: Any, groups: Any, times: Any
    ) -> Self:
        """Check that there is one of each per row."""
        given = {"sample_weight": sample_weight, "groups": groups, "times": times}
        columns = {
            name: nameless(to_series(value)) for name, value in given.items() if value is not None
        }
        lengths = {name: len(column) for name, column in columns.items()}
        for name, length in (lengths | ({"y": len(target.values)} if target else {})).items():
            if length != n_rows:
                raise WoodlotError(
                    f"{name} has {counted(length, 'value')} for {counted(n_rows, 'row')}."
                )
        if "times" in columns and columns["times"].null_count():
            raise WoodlotError("Some rows have no time. Fill or remove them.")
        weights = None
        if "sample_weight" in columns:
            weights = columns["sample_weight"].cast(pl.Float64, strict=False).to_numpy()
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                raise WoodlotError("Sample weights must be numbers of 0 or more, and not all zero.")
        return cls(n_rows, target, weights, columns.get("groups"), columns.get("times"))

    def take(self, rows: Codes) -> Self:
        """Return the same for some of the rows."""
        return replace(
            self,
            n_rows=len(rows),
            target=None if self.target is None else self.target.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups.gather(rows),
            times=None if self.times is None else self.times.gather(rows),
            related=self.related and self.related.take(rows),
        )

    @property
    def is_exchangeable(self) -> bool:
        """Whether any training row may stand in for a new one."""
        return self.groups is None and self.times is None

    @property
    def is_sampled(self) -> bool:
        """Whether some rows are not learned from."""
        return self.max_reference is not None and self.n_rows > self.max_reference

    def of_reference(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the reference rows of `values`, without a copy if they are all."""
        return values[self.reference] if self.is_sampled else values

    def with_weight(self, codes: Codes) -> Codes:
        """Return the reference rows' `codes`, with -1 for the rows that have no weight."""
        codes = self.of_reference(codes)
        return codes if self.weights is None else np.where(self.reference_weights > 0, codes, -1)

    @cached_property
    def units(self) -> Codes:
        """The number of each row's group. A row without one is a group of its own."""
        return np.arange(self.n_rows) if self.groups is None else number_groups(self.groups)

    @cached_property
    def fold(self) -> Codes:
        """The fold of each row."""
        n_periods, n_parts = self._layout
        n_units = self.n_rows if self.groups is None else self.units.max() + 1
        fold = np.tile(np.arange(n_parts), -(-n_units // n_parts))[:n_units]
        np.random.default_rng(self.seed).shuffle(fold)
        if self.groups is not None:
            fold = fold[self.units]
        if self.times is not None:
            earlier = self.times.rank("min").to_numpy().astype(np.intp) - 1
            fold += earlier * n_periods // self.n_rows * n_parts
        return fold

    @cached_property
    def block(self) -> Codes:
        """For each fold, its block: neighbouring folds that one fit of the proxy model serves."""
        size = FOLDS_PER_BLOCK if 1 in self._layout else 1
        return np.arange(N_FOLDS) // size

    @cached_property
    def reference(self) -> Codes:
        """The rows that steps learn from, in order."""
        if self.max_reference is None or not self.is_sampled:
            return np.arange(self.n_rows)
        rng = np.random.default_rng(self.seed + 1)
        return np.sort(rng.choice(self.n_rows, self.max_reference, replace=False))

    @cached_property
    def reference_weights(self) -> Floats:
        """The weights of the reference rows, scaled to a mean of 1."""
        if self.weights is None:
            return np.ones(len(self.reference))
        weights = self.weights[self.reference]
        return weights / max(weights.mean(), 1e-300)

    @cached_property
    def visible(self) -> NDArray[np.bool_]:
        """(folds, by fold): whether the rows of the first fold are seen by the second."""
        n_periods, n_parts = self._layout
        own_period, own_part = np.divmod(np.arange(N_FOLDS), n_parts)
        period, part = own_period[:, None], own_part[:, None]
        visible = ((period < own_period) | (n_periods == 1)) & ((part != own_part) | (n_parts == 1))
        return np.column_stack([visible, np.ones(N_FOLDS, dtype=bool)])

    @cached_property
    def seen(self) -> Floats:
        """(reference rows, by fold): the row's weight where the fold sees it, else 0."""
        seen = self.visible.astype(float).take(self.of_reference(self.fold), axis=0)
        if self.weights is not None:
            seen *= self.reference_weights[:, None]
        return seen

    @cached_property
    def classes(self) -> Codes:
        """The classes that get an outcome column: the second of two, or the most frequent."""
        target = self.required_target()
        if target.task != "multiclass":
            return np.ones(1, dtype=np.intp)
        counts = np.bincount(target.values)
        largest = np.argsort(-counts, kind="stable")[:MAX_OUTPUTS]
        n_common = np.count_nonzero(counts[largest] >= self.n_rows / 100)
        return np.sort(largest[: max(n_common, 2)])

    @cached_property
    def outcomes(self) -> Floats:
        """(reference rows, outputs): the target's value, or 0 and 1 for each of `classes`."""
        target = self.required_target()
        values = target.values[self.reference, None]
        return (values if target.task == "regression" else values == self.classes).astype(float)

    @cached_property
    def scores(self) -> Floats:
        """`outcomes` for a model: values are standardised, after a root or log if skewed."""
        if self.required_target().task != "regression":
            return self.outcomes
        values = self.outcomes / max(np.abs(self.outcomes).max(), 1e-300)
        scales = [values]
        if values.min() >= 0:
            scales.append(np.sqrt(values))
        if values.min() > 0:
            scales.append(np.log(values))
        standardised = [(scale - scale.mean()) / (scale.std() or 1.0) for scale in scales]
        return min(standardised, key=lambda scale: round(abs(float(np.mean(scale**3))), 1))

    def required_target(self) -> Target:
        """Return the target, or refuse to go on without one."""
        if self.target is None:
            raise WoodlotError("An outcome feature learns from the target. Pass y to fit.")
        return self.target

    def centred(self, values: Floats) -> tuple[Floats, Floats]:
        """Return `values` (reference rows, outputs) less the mean that each fold sees, and it."""
        means = self.means(values)
        return values[:, None] - means, means

    def means(self, values: Floats) -> Floats:
        """Return the weighted mean of `values` (reference rows, outputs) that each fold sees."""
        weights, together = self.reference_weights, np.zeros(len(values), dtype=np.intp)
        totals = [self.seen_sums(weights * column, together, 1)[0] for column in values.T]
        sizes = self.seen_sums(weights, together, 1).T
        return np.column_stack(totals) / np.maximum(sizes, 1e-300)

    def seen_sums(self, values: Floats, groups: Codes, n_groups: int) -> Floats:
        """Add up the reference rows' `values` that each fold sees, into (groups, by fold)."""
        by_own_fold = coo_array(
            (values, (groups, self.of_reference(self.fold))), (n_groups, N_FOLDS)
        )
        return by_own_fold @ self.visible.astype(float)

    def weighted(self, values: Floats) -> Floats:
        """Stack the weights on weighted `values` (reference rows, by fold or 1, outputs)."""
        seen = self.seen[:, :, None]
        stack = np.empty((*self.seen.shape, 1 + values.shape[2]))
        stack[:, :, :1] = seen
        np.multiply(seen, values, out=stack[:, :, 1:])
        return stack

    def own(self, by_fold: Floats, codes: Codes) -> Floats:
        """Return each row's entry in (by fold, groups + 1). Code -1 finds the last column, which
        must be the same for all folds."""
        places = self.fold * by_fold.shape[1]
        places += codes
        return by_fold.take(places)

    def sums_by_key(self, codes: Codes, n_keys: int, stack: Floats) -> Floats:
        """Add up `stack` (reference rows, ...) by the code of each row. Code -1 finds zeros."""
        codes = self.of_reference(codes)
        entries = np.where(codes < 0, n_keys, codes), np.arange(len(codes) + 1)
        membership = csc_array(((codes >= 0).astype(float), *entries), (n_keys + 1, len(codes)))
        return (membership @ stack.reshape(len(codes), -1)).reshape(-1, *stack.shape[1:])

    @property
    def _layout(self) -> tuple[int, int]:
        """The folds, as so many periods of time by so many parts of the rows or groups."""
        if self.times is None:
            return 1, N_FOLDS
        return (N_FOLDS, 1) if self.groups is None else (N_FOLDS // 3, 3)
