"""From examples to a fitted miner, encoder and blend: one pass, within a time limit."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.auto.miner import FeatureMiner
from woodlot.blend.lineup import ModelChoice, lineup
from woodlot.blend.problem import OutOfFold, Problem, Rows
from woodlot.blend.weighting import Blend, fit_blend
from woodlot.budget import Budget
from woodlot.data.dataset import Examples
from woodlot.data.folds import Fold
from woodlot.data.target import Target
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.evaluation.metrics import Metric
from woodlot.models.matrix import MatrixEncoder
from woodlot.parallel import one_blas_thread
from woodlot.tables import nameless

PART_ROWS = 1_000_000
"""A longer table is mined on a sample of this size, and the rest is learned from part by part."""
MAX_PARTS = 25
"""A hundred trees draw no more rows than these hold. Rows beyond them are not learned from."""
HOLDOUT_FROM_ROWS = 50_000
_N_FOLDS = 4
_MAX_HOLDOUT_ROWS = 50_000
_TIMED_ROWS = 20_000
_ENCODING_TIME_SHARE = 0.2

Encode = Callable[[Examples], Rows]
Parts = AbstractContextManager[list[Callable[[], Rows]]]


class Rest(Protocol):
    """The rows of a long table that are not in its sample."""

    @property
    def n_rows(self) -> int: ...

    def parts(self, encode: Encode, n_parts: int, n_wanted: int) -> Parts:
        """Deal the rows at random into `n_parts`, and yield loaders of the first `n_wanted`."""


@dataclass(frozen=True, kw_only=True)
class Sample(Examples):
    """The examples to mine and validate on, of a table that has a `rest` to learn from too."""

    rest: Rest

    def take(self, rows: NDArray[np.intp]) -> "Sample":
        """Return some rows of the sample, with the same rest."""
        return Sample(**vars(super().take(rows)), rest=self.rest)


@dataclass(frozen=True)
class Learned:
    """A fit's results, with the by-products that a model does not keep."""

    examples: Examples
    """The rows that were mined: all, unless there are more than `PART_ROWS`."""
    features: pl.DataFrame
    """Their features, with those made from the target cross-fitted."""
    encoder: MatrixEncoder
    problem: Problem
    blend: Blend
    attempts: dict[str, OutOfFold]
    held_out: Floats


def learn(
    examples: Examples, miner: FeatureMiner, model: ModelChoice, metric: Metric, deadline: float
) -> Learned:
    """Fit `miner` and a blend behind it. `deadline` is in `time.monotonic` seconds."""
    seed = miner.random_state
    sample = examples if isinstance(examples, Sample) else _sample(examples, seed)
    with one_blas_thread(), ExitStack() as stack:
        features = miner.fit_transform(
            sample.table, sample.labels, sample.weights, sample.groups, sample.times
        )
        encoder = MatrixEncoder().fit(features)
        unit_weight = 1.0 if sample.weights is None else float(sample.weights.mean())
        encode = partial(_encode, miner, encoder, metric.name, unit_weight)
        more_rows = stack.enter_context(_more_rows(sample, encode, model, deadline))
        problem = Problem(
            _rows(encoder.transform(features), sample, metric.name, unit_weight),
            np.asarray(encoder.n_levels_),
            sample.target.n_classes,
            _inner_folds(sample, seed),
            independent=sample.groups is None and sample.times is None,
            forward=sample.times is not None,
            absolute_error=metric.name == "mae",
            from_target=tuple(
                i for i, name in enumerate(features.columns) if name in miner.recipe_.cross_fitted_
            ),
            more_rows=more_rows,
            seed=seed,
            n_jobs=miner.n_jobs,
            budget=Budget(deadline),
        )
        blend, attempts, held_out = fit_blend(problem, lineup(model, problem), metric)
    return Learned(sample, features, encoder, problem, blend, attempts, held_out)


def check_target(target: Target, metric: str) -> None:
    """Refuse a target that `metric` is not defined on."""
    if metric == "rmsle" and (target.values < 0).any():
        raise WoodlotError(f"RMSLE needs a target from 0 up; {target.name!r} is not.")


def _rows(matrix: Floats, examples: Examples, metric: str, unit_weight: float) -> Rows:
    y, weights = examples.target.values, examples.weights
    check_target(examples.target, metric)
    return Rows(
        matrix,
        np.log1p(y) if metric == "rmsle" else y,
        np.ones(len(y)) if weights is None else weights / unit_weight,
    )


def _encode(
    miner: FeatureMiner, encoder: MatrixEncoder, metric: str, unit_weight: float, part: Examples
) -> Rows:
    with no_notices():
        return _rows(encoder.transform(miner.transform(part.table)), part, metric, unit_weight)


def _more_rows(sample: Examples, encode: Encode, model: ModelChoice, deadline: float) -> Parts:
    """Encode as much of a sample's rest as the budget and the time allow."""
    if not isinstance(sample, Sample):
        return nullcontext([])
    n_parts = math.ceil(sample.rest.n_rows / PART_ROWS)
    n_wanted = 0 if model == "tree" else min(n_parts, MAX_PARTS - 1)
    if deadline < math.inf:
        started, timed = time.monotonic(), sample.take(np.arange(min(_TIMED_ROWS, len(sample))))
        encode(timed)
        part_seconds = (time.monotonic() - started) * PART_ROWS / len(timed)
        allowed = _ENCODING_TIME_SHARE * max(deadline - time.monotonic(), 0)
        n_wanted = min(n_wanted, int(allowed / part_seconds))
    if n_wanted < n_parts:
        n_used = len(sample) + sample.rest.n_rows * n_wanted // n_parts
        notify(f"The model learns from a sample of about {round(n_used, -3):,} rows.")
    return sample.rest.parts(encode, n_parts, n_wanted) if n_wanted else nullcontext([])


@dataclass(frozen=True)
class _RestInMemory:
    examples: Examples
    shuffled_rows: NDArray[np.intp]

    @property
    def n_rows(self) -> int:
        return len(self.shuffled_rows)

    def parts(self, encode: Encode, n_parts: int, n_wanted: int) -> Parts:
        def load(rows: NDArray[np.intp]) -> Rows:
            return encode(self.examples.take(np.sort(rows)))

        wanted = np.array_split(self.shuffled_rows, n_parts)[:n_wanted]
        return nullcontext([partial(load, rows) for rows in wanted])


def _sample(examples: Examples, seed: int) -> Examples:
    """Cut a long table down to a sample with every class, whole groups and the latest times."""
    if len(examples) <= PART_ROWS:
        return examples
    rng = np.random.default_rng(seed)
    key = rng.random(len(examples))
    if examples.times is not None:
        key = -nameless(examples.times).rank("dense").to_numpy().astype(np.float64)
    elif examples.groups is not None:
        groups = nameless(examples.groups)
        key = np.where(groups.is_null().to_numpy(), key, groups.hash(seed).to_numpy() / 2.0**64)
    in_first = key <= np.partition(key, PART_ROWS - 1)[PART_ROWS - 1]
    if examples.target.classes is not None:
        values = examples.target.values
        is_absent = np.bincount(values[in_first], minlength=examples.target.n_classes) == 0
        in_first |= is_absent[values]
    rest = rng.permutation(np.flatnonzero(~in_first))
    if len(rest) < PART_ROWS / 4:
        return examples
    first = examples.take(np.flatnonzero(in_first))
    return Sample(**vars(first), rest=_RestInMemory(examples, rest))


def _inner_folds(examples: Examples, seed: int) -> list[Fold]:
    """Four folds, or one holdout on a large table."""
    if examples.most_folds() < 2:
        # One group or moment holds all the rows, so there is no boundary to respect.
        examples = Examples(examples.table, examples.target)
    is_large = len(examples) > HOLDOUT_FROM_ROWS
    wanted = max(8, len(examples) // _MAX_HOLDOUT_ROWS) if is_large else _N_FOLDS
    n_folds = min(wanted, examples.most_folds())
    try:
        return examples.folds(n_folds, seed, only_one=is_large)
    except WoodlotError:
        # No fold respects both groups and time. These only choose settings, so time alone will do.
        return replace(examples, groups=None).folds(n_folds, seed, only_one=is_large)
