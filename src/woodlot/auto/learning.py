"""From examples to a fitted miner, encoder and blend: one pass, within a time limit."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.auto.blend import Blend, fit_blend
from woodlot.auto.examples import Examples
from woodlot.auto.lineup import ModelChoice, lineup
from woodlot.auto.miner import FeatureMiner
from woodlot.errors import no_notices, notify
from woodlot.evaluation.folds import Fold
from woodlot.evaluation.metrics import Metric
from woodlot.models.matrix import MatrixEncoder
from woodlot.models.training import Floats, Problem, Rows, Trial
from woodlot.parallel import one_blas_thread

PART_ROWS = 1_000_000
"""A longer table is mined on a sample of this size, and the rest is learned from part by part."""
HOLDOUT_FROM_ROWS = 50_000
_N_FOLDS = 4
_MAX_HOLDOUT_ROWS = 50_000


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
    trials: dict[str, Trial]
    held_out: Floats


def learn(
    examples: Examples, miner: FeatureMiner, model: ModelChoice, metric: Metric, deadline: float
) -> Learned:
    """Fit `miner` and a blend behind it. `deadline` is in `time.monotonic` seconds."""
    seed = miner.random_state
    first, *later = _parts(examples, seed)
    sample = examples.take(first) if later else examples
    if later and model == "tree":
        notify(f"The tree is grown on a sample of {len(sample):,} rows.")
    with one_blas_thread():
        features = miner.fit_transform(
            sample.table, sample.labels, sample.weights, sample.groups, sample.times
        )
        encoder = MatrixEncoder().fit(features)
        problem = Problem(
            _rows(encoder.transform(features), sample, metric),
            np.asarray(encoder.n_levels_),
            sample.target.n_classes,
            _inner_folds(sample, seed),
            independent=sample.groups is None and sample.times is None,
            forward=sample.times is not None,
            absolute_error=metric.name == "mae",
            more_rows=[partial(_encode, examples, rows, miner, encoder, metric) for rows in later],
            seed=seed,
            n_jobs=miner.n_jobs,
            deadline=deadline,
        )
        blend, trials, held_out = fit_blend(problem, lineup(model, problem), metric)
    return Learned(sample, features, encoder, problem, blend, trials, held_out)


def _rows(matrix: Floats, examples: Examples, metric: Metric) -> Rows:
    y, weights = examples.target.values, examples.weights
    return Rows(
        matrix,
        np.log1p(y) if metric.name == "rmsle" else y,
        np.ones(len(y)) if weights is None else weights / weights.mean(),
    )


def _encode(
    examples: Examples,
    rows: NDArray[np.intp],
    miner: FeatureMiner,
    encoder: MatrixEncoder,
    metric: Metric,
) -> Rows:
    part = examples.take(rows)
    with no_notices():
        return _rows(encoder.transform(miner.transform(part.table)), part, metric)


def _parts(examples: Examples, seed: int) -> list[NDArray[np.intp]]:
    """Cut rows into shuffled parts. The first has every class, whole groups, the latest time."""
    if len(examples) <= PART_ROWS:
        return [np.arange(len(examples))]
    rng = np.random.default_rng(seed)
    key = rng.random(len(examples))
    if examples.times is not None:
        key = -examples.times.rank("dense").to_numpy().astype(np.float64)
    elif examples.groups is not None:
        by_group = examples.groups.hash(seed).to_numpy() / 2.0**64
        key = np.where(examples.groups.is_null().to_numpy(), key, by_group)
    in_first = key <= np.partition(key, PART_ROWS - 1)[PART_ROWS - 1]
    if examples.target.classes is not None:
        values = examples.target.values
        is_absent = np.bincount(values[in_first], minlength=examples.target.n_classes) == 0
        in_first |= is_absent[values]
    rest = rng.permutation(np.flatnonzero(~in_first))
    if len(rest) < PART_ROWS / 4:
        return [np.arange(len(examples))]
    later = np.array_split(rest, -(-len(rest) // PART_ROWS))
    return [np.flatnonzero(in_first), *map(np.sort, later)]


def _inner_folds(examples: Examples, seed: int) -> list[Fold]:
    """Four folds, or one holdout on a large table."""
    if examples.most_folds() < 2:
        # One group or moment holds all the rows, so there is no boundary to respect.
        examples = Examples(examples.table, examples.target)
    is_large = len(examples) > HOLDOUT_FROM_ROWS
    wanted = max(8, len(examples) // _MAX_HOLDOUT_ROWS) if is_large else _N_FOLDS
    return examples.folds(min(wanted, examples.most_folds()), seed, only_one=is_large)
