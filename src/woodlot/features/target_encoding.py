"""Steps that describe a row by how similar training rows fared. All are cross-fitted."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from woodlot.arrays import Floats
from woodlot.features.base import as_names, enclosed, numbers_of, require_positive, unnamed
from woodlot.features.dates import MICROSECONDS_PER_DAY, is_date
from woodlot.features.groups import CrossFitted, Keyed
from woodlot.features.probe import BinnedColumn, Probe
from woodlot.features.training import N_FOLDS, Training
from woodlot.tables.keys import Codes, KeyIndex, stable_order
from woodlot.tables.numbering import per_distinct
from woodlot.tables.objects import without_nan

WORD = r"[\p{L}\p{N}]+(?:\.[0-9]+)*"
MAX_WORDS = 50_000
_RIDGE_ITERATIONS = 12
# In wide gaps between training values.
_REACH = 2


class Outcome(CrossFitted):
    """A feature made of the target. With more than two classes, the largest get a column each."""

    uses_target = True

    def describe(self) -> str:
        """Say whose outcome the feature holds."""
        raise NotImplementedError

    def spread(self, table: pl.DataFrame, training: Training, stack: Floats) -> Floats:
        """Learn from `stack`, the weights and weighted deviations by fold, and cross-fit."""
        raise NotImplementedError

    def default_name(self) -> str:
        return self.name_for(self.target_)

    def name_for(self, target: str) -> str:
        """Describe the feature, given the target's name."""
        return f"{target} {self.describe()}"

    def outputs(self) -> list[str]:
        stem = self.name or self.default_name()
        return [f"{stem}: {label}" for label in self.labels_] or [stem]

    def cross_fit(self, table: pl.DataFrame, training: Training) -> Floats:
        target = training.required_target()
        self.target_, self.labels_ = target.name, []
        if target.task == "multiclass" and target.classes is not None:
            self.labels_ = [str(label) for label in target.classes[training.classes]]
        return self._cross_fit_outcomes(table, training)

    def _cross_fit_outcomes(self, table: pl.DataFrame, training: Training) -> Floats:
        """Spread the deviations of all folds at once, unless the step has a leaner way."""
        deviations, priors = self._deviations(table, training)
        self.prior_ = priors[-1]
        values = self.spread(table, training, training.weighted(deviations))
        return values + priors.take(training.fold, axis=0)

    def _deviations(self, table: pl.DataFrame, training: Training) -> tuple[Floats, Floats]:
        """Return, by fold, the reference rows' outcomes less a prior, and that prior."""
        raise NotImplementedError


class GroupOutcome(Outcome, Keyed):
    """The mean outcome of the other training rows with the same `keys`; missing if there are none.

    `smoothing` adds that many rows of the overall mean to each group, and `fill` gives that mean
    to a row without a group. A second key gives the outcome within a subgroup.
    """

    def __init__(
        self,
        keys: str | Sequence[str],
        smoothing: float = 1.0,
        fill: bool = False,
        name: str | None = None,
    ) -> None:
        self.keys = keys
        self.smoothing = smoothing
        self.fill = fill
        self.name = name

    def describe(self) -> str:
        return f"among others with {self._same()}"

    def _cross_fit_outcomes(self, table: pl.DataFrame, training: Training) -> Floats:
        if self.smoothing:
            require_positive("smoothing", self.smoothing)
        priors = training.means(training.outcomes)
        # Group 0 gathers the rows without a key, and is then emptied.
        groups = self._learn_keys(table, training) + 1
        n_groups, known = len(self.keys_) + 1, training.of_reference(groups)
        weights, home = training.reference_weights, training.of_reference(training.fold)
        sums = np.empty((N_FOLDS + 1, n_groups, 1 + priors.shape[1]))
        sums[:, :, 0] = training.seen_sums(weights, known, n_groups).T
        # One fold at a time, so that no array has a cell for each row and fold.
        for fold, sees in enumerate(training.visible.T):
            seen = sees.take(home) * weights
            for output, outcomes in enumerate(training.outcomes.T):
                deviations = seen * (outcomes - priors[fold, output])
                sums[fold, :, 1 + output] = np.bincount(known, deviations, n_groups)
        sums[:, 0] = 0
        self.prior_ = priors[-1]
        self.values_ = self._means(np.roll(sums[-1], -1, axis=0)) + self.prior_
        own = sums.reshape(-1, sums.shape[2]).take(training.fold * n_groups + groups, axis=0)
        return self._means(own) + priors.take(training.fold, axis=0)

    def _means(self, sums: Floats) -> Floats:
        means = _shrunken(sums, self.smoothing)
        return np.nan_to_num(means) if self.fill else means


class NearbyOutcome(Outcome, Keyed):
    """How far the outcome is above expectation in the training rows closest in a number or date.

    It takes `neighbours` rows on either side, and all that tie; with `keys`, only in the row's
    group. The expectation is a quick model's of the table's other columns. So a row far from all
    training rows, as a future one is, can get 0 and be predicted from those columns alone.
    """

    def __init__(
        self,
        column: str,
        neighbours: int = 5,
        keys: str | Sequence[str] = (),
        name: str | None = None,
    ) -> None:
        self.column = column
        self.neighbours = neighbours
        self.keys = keys
        self.name = name

    def describe(self) -> str:
        within = f" with {self._same()}" if self.keys else ""
        nearest = f"the {2 * self.neighbours} nearest in {enclosed(self.column)}"
        return f"above expected among {nearest}{within}"

    def inputs(self) -> list[str]:
        return [self.column, *as_names(self.keys)]

    def spread(self, table: pl.DataFrame, training: Training, stack: Floats) -> Floats:
        require_positive("neighbours", self.neighbours)
        if self.keys:
            self._learn_keys(table, training)
        values = self._values(table)[training.reference]
        self.marks_ = np.unique(values[np.isfinite(values)])
        # With times, training rows are as far from what they see as new rows will be.
        self.reach_: float | None = None
        if training.times is None and len(self.marks_) > 1:
            self.reach_ = _REACH * float(np.quantile(np.diff(self.marks_), 0.95))
        places = self._places(table)
        known = training.of_reference(places)
        order = stable_order(known)[np.count_nonzero(known < 0) :]
        known, n_sums = known[order], stack.shape[2]
        ordered = stack.take(order, axis=0).reshape(-1, n_sums)
        # Rows are looked up several times faster in the order of their places.
        rows = np.argsort(places)
        folds = training.fold[rows]
        result = np.empty((table.height, n_sums - 1))
        for fold in range(N_FOLDS + 1):
            seen = np.flatnonzero(ordered[fold :: N_FOLDS + 1, 0] > 0)
            self.places_, self.totals_ = known[seen], np.zeros((len(seen) + 1, n_sums))
            ordered.take(seen * (N_FOLDS + 1) + fold, axis=0).cumsum(axis=0, out=self.totals_[1:])
            served = rows[folds == fold]
            result[served] = self._around(places[served])
        return result

    def look_up(self, table: pl.DataFrame) -> Floats:
        return self._around(self._places(table))

    def _deviations(self, table: pl.DataFrame, training: Training) -> tuple[Floats, Floats]:
        if not training.residuals:
            columns = [BinnedColumn.of(column) for column in table[training.reference]]
            training.residuals.append(Probe(training).residuals_by_fold(columns))
        return training.residuals[0], np.zeros(training.residuals[0].shape[1:])

    def _values(self, table: pl.DataFrame) -> Floats:
        column = unnamed(table, self.column)
        if is_date(column):
            return column.dt.epoch("us").to_numpy() / MICROSECONDS_PER_DAY
        return numbers_of(table, self.column)

    @property
    def _span(self) -> int:
        return 2 * len(self.marks_) + 1

    def _places(self, table: pl.DataFrame) -> Codes:
        """Put the rows on one line, group after group. A known value is odd, a gap even."""
        # Searching for each value once, and in order, more than pays for the sort.
        values, which = np.unique(self._values(table), return_inverse=True)
        group = self._find(table) if self.keys else np.zeros(len(which), dtype=np.intp)
        find = self.marks_.searchsorted
        is_near = np.isfinite(values)
        if self.reach_ is not None:
            is_near &= find(values - self.reach_) < find(values + self.reach_, side="right")
        within = find(values) + find(values, side="right")
        return np.where(is_near[which] & (group >= 0), group * self._span + within[which], -1)

    def _around(self, places: Codes) -> Floats:
        find = self.places_.searchsorted
        if self.keys:
            start = places // self._span * self._span
            first, end = find(start), find(start + self._span)
        else:
            first, end = np.zeros_like(places), np.where(places < 0, 0, len(self.places_))
        low = np.maximum(find(places) - self.neighbours, first)
        high = np.minimum(find(places + 1) + self.neighbours, end)
        return np.nan_to_num(_shrunken(self.totals_.take(high, 0) - self.totals_.take(low, 0), 0.0))


class WordOutcome(Outcome):
    """A score for the words of a text: the sum of their weights in a ridge regression.

    `smoothing` is the ridge penalty. An amount is standardised first, after a root or a log if it
    is skewed.
    """

    def __init__(self, column: str, smoothing: float = 5.0, name: str | None = None) -> None:
        self.column = column
        self.smoothing = smoothing
        self.name = name

    def describe(self) -> str:
        return f"by the words of {enclosed(self.column)}"

    def inputs(self) -> list[str]:
        return [self.column]

    def spread(self, table: pl.DataFrame, training: Training, stack: Floats) -> Floats:
        require_positive("smoothing", self.smoothing)
        rows, words = split_words(unnamed(table, self.column))
        learned = words.filter(np.isin(rows, training.reference)) if training.is_sampled else words
        counts = learned.value_counts(name="n")
        self.words_ = counts.sort("n", "word", descending=True)["word"].head(MAX_WORDS)
        rows, codes = self._known(rows, words)
        holds = csr_array((np.ones(len(rows)), (rows, codes)), (table.height, len(self.words_)))
        weights = _ridge(holds[training.reference], stack, self.smoothing)
        self.weights_ = weights[:, -1].copy()
        return _add_up(rows, weights[codes, training.fold[rows]], table.height)

    def look_up(self, table: pl.DataFrame) -> Floats:
        rows, codes = self._known(*split_words(unnamed(table, self.column)))
        return _add_up(rows, self.weights_[codes], table.height) + self.prior_

    def _deviations(self, table: pl.DataFrame, training: Training) -> tuple[Floats, Floats]:
        return training.centred(training.scores)

    def _known(self, rows: Codes, words: pl.Series) -> tuple[Codes, Codes]:
        codes = self._vocabulary.find(words)
        return rows[codes >= 0], codes[codes >= 0]

    @cached_property
    def _vocabulary(self) -> KeyIndex:
        return KeyIndex(self.words_)


_WORDS = pl.first().str.to_lowercase().str.extract_all(WORD).list.unique(maintain_order=True)


def split_words(texts: pl.Series) -> tuple[Codes, pl.Series]:
    """Return each text's distinct words in lower case, and the row of each."""
    texts = without_nan(texts).cast(pl.String)
    lists = per_distinct(texts, lambda some: some.to_frame().select(word=_WORDS).to_series())
    rows = np.repeat(np.arange(len(texts)), lists.list.len().fill_null(0).to_numpy())
    return rows, lists.explode().drop_nulls()


def _shrunken(sums: Floats, smoothing: float) -> Floats:
    """Turn (weight, totals...) into means that lean toward 0, and NaN where there is no weight."""
    weight = sums[:, :1]
    return sums[:, 1:] / np.where(weight > 1e-9, weight + smoothing, np.nan)


def _add_up(rows: Codes, values: Floats, n_rows: int) -> Floats:
    return np.column_stack([np.bincount(rows, column, n_rows) for column in values.T])


def _ridge(holds: csr_array, stack: Floats, penalty: float) -> Floats:
    """Solve the ridge regressions of all folds and outputs at once, by conjugate gradients.

    Each keeps its own step sizes, so no fold's weights depend on rows that it cannot see.
    """
    n_rows, shape = len(stack), (holds.shape[1], stack.shape[1], stack.shape[2] - 1)
    seen = np.repeat(stack[:, :, 0], shape[2], axis=1)
    by_word = holds.T.tocsr()
    diagonal = by_word @ seen + penalty
    rest = by_word @ stack[:, :, 1:].reshape(n_rows, -1)
    weights, direction = np.zeros_like(rest), rest / diagonal
    size = np.einsum("wf,wf->f", rest, direction)
    for _ in range(_RIDGE_ITERATIONS):
        image = by_word @ (seen * (holds @ direction)) + penalty * direction
        step = size / np.maximum(np.einsum("wf,wf->f", direction, image), 1e-300)
        weights += step * direction
        rest -= step * image
        scaled, previous = rest / diagonal, size
        size = np.einsum("wf,wf->f", rest, scaled)
        direction = scaled + size / np.maximum(previous, 1e-300) * direction
    return weights.reshape(shape)
