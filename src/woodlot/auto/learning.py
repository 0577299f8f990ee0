"""From a dataset to a fitted miner, encoder and blend: one pass, within a time limit."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.audit.checks import Audit
from woodlot.auto.miner import FeatureMiner
from woodlot.blend.fitting import fit_blend
from woodlot.blend.lineup import HIGH_EFFORT_LEARNERS, BlendSettings, ModelChoice
from woodlot.blend.problem import OutOfFold, Problem, Rows
from woodlot.budget import Budget
from woodlot.data import sampling
from woodlot.data.dataset import Dataset, Loaders
from woodlot.data.folds import Fold
from woodlot.data.target import Target
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.evaluation.metrics import Metric
from woodlot.models.matrix import MatrixEncoder
from woodlot.parallel import one_blas_thread
from woodlot.runtime.layers import Blend
from woodlot.runtime.related_tables import Tables

MAX_PARTS = 25
"""A hundred trees draw no more rows than these hold. Rows beyond them are not learned from."""
HOLDOUT_FROM_ROWS = 50_000
_N_FOLDS = {"normal": 4, "high": 8}
_MAX_HOLDOUT_ROWS = 50_000
_TIMED_ROWS = 20_000
_ENCODING_TIME_SHARE = 0.2


@dataclass(frozen=True)
class Learned:
    """A fit's results, with the by-products that a model does not keep."""

    dataset: Dataset
    """The rows that were mined: all, unless there are more than `PART_ROWS`."""
    features: pl.DataFrame
    """Their features, with those made from the target cross-fitted."""
    encoder: MatrixEncoder
    problem: Problem
    blend: Blend
    results: dict[str, OutOfFold]
    held_out: Floats

    def distinct(self) -> tuple[Dataset, pl.DataFrame]:
        """Return the rows that were learned from, each once, and their features."""
        return self.dataset, self.features

    def predict_out_of_fold(self, matrix: Floats, rows: NDArray[np.intp]) -> Floats:
        """Return what the blend gives tested `rows` out of fold, if they hold these values."""
        members = self.blend.members
        predicted = [self.results[member.name].predict(matrix, rows) for member in members]
        return np.tensordot([member.weight for member in members], predicted, 1)


def learn(
    dataset: Dataset,
    found: Audit,
    miner: FeatureMiner,
    settings: BlendSettings,
    metric: Metric,
    budget: Budget,
) -> Learned:
    """Fit `miner` and a blend behind it."""
    seed = miner.random_state
    sample = sampling.sampled(dataset, seed)
    with one_blas_thread(), ExitStack() as stack:
        features = miner.fit_dataset(sample, found)
        encoder = MatrixEncoder().fit(features)
        unit_weight = 1.0 if sample.weights is None else float(sample.weights.mean())
        encode = partial(_encode, miner, sample.tables, encoder, metric.name, unit_weight)
        more_rows = stack.enter_context(_more_rows(sample, encode, settings.model, budget))
        folds, *repeats = _fold_sets(sample, seed, settings)
        problem = Problem(
            _rows(encoder.transform(features), sample, metric.name, unit_weight),
            np.asarray(encoder.n_levels_),
            sample.target.n_classes,
            folds,
            independent=sample.groups is None and sample.times is None,
            forward=sample.times is not None,
            absolute_error=metric.name == "mae",
            from_target=tuple(
                i for i, name in enumerate(features.columns) if name in miner.recipe_.cross_fitted_
            ),
            mined=tuple(i for i, name in enumerate(features.columns) if name not in sample.table),
            repeats=repeats,
            more_rows=more_rows,
            seed=seed,
            n_jobs=miner.n_jobs,
            budget=budget,
        )
        blend, results, held_out = fit_blend(problem, settings.lineup(problem), metric)
    return Learned(sample, features, encoder, problem, blend, results, held_out)


def check_target(target: Target, metric: str) -> None:
    """Refuse a target that `metric` is not defined on."""
    if metric == "rmsle" and (target.values < 0).any():
        raise WoodlotError(f"RMSLE needs a target from 0 up; {target.name!r} is not.")


def _rows(matrix: Floats, dataset: Dataset, metric: str, unit_weight: float) -> Rows:
    y, weights = dataset.target.values, dataset.weights
    check_target(dataset.target, metric)
    return Rows(
        matrix,
        np.log1p(y) if metric == "rmsle" else y,
        np.ones(len(y)) if weights is None else weights / unit_weight,
    )


def _encode(
    miner: FeatureMiner,
    tables: Tables | None,
    encoder: MatrixEncoder,
    metric: str,
    unit_weight: float,
    part: Dataset,
) -> Rows:
    with no_notices():
        features = miner.features_of(part.inputs, tables)
        return _rows(encoder.transform(features), part, metric, unit_weight)


def _more_rows(
    sample: Dataset, encode: Callable[[Dataset], Rows], model: ModelChoice, budget: Budget
) -> Loaders[Rows]:
    """Encode as much of a sample's rest as `MAX_PARTS` and the time allow."""
    if sample.rest is None:
        return nullcontext([])
    n_parts = math.ceil(sample.rest.n_rows / sampling.PART_ROWS)
    n_wanted = 0 if model == "tree" else min(n_parts, MAX_PARTS - 1)
    if budget.is_limited:
        started, timed = time.monotonic(), sample.take(np.arange(min(_TIMED_ROWS, len(sample))))
        encode(timed)
        part_seconds = (time.monotonic() - started) * sampling.PART_ROWS / len(timed)
        n_wanted = min(n_wanted, int(_ENCODING_TIME_SHARE * budget.left / part_seconds))
    if n_wanted < n_parts:
        n_used = len(sample) + sample.rest.n_rows * n_wanted // n_parts
        notify(f"The model learns from a sample of about {round(n_used, -3):,} rows.")
    return sample.rest.parts(encode, n_parts, n_wanted) if n_wanted else nullcontext([])


def _fold_sets(dataset: Dataset, seed: int, settings: BlendSettings) -> list[list[Fold]]:
    """Return the folds, and at high effort as many other cuts of the rows as it has learners."""
    has_repeats = (
        settings.effort == "high" and dataset.times is None and len(dataset) <= HOLDOUT_FROM_ROWS
    )
    seeds = range(seed, seed + 1 + has_repeats * len(HIGH_EFFORT_LEARNERS))
    return [_inner_folds(dataset, one, _N_FOLDS[settings.effort]) for one in seeds]


def _inner_folds(dataset: Dataset, seed: int, n_wanted: int) -> list[Fold]:
    """A large table gets one holdout."""
    if dataset.most_folds() < 2:
        # One group or moment holds all the rows, so there is no boundary to respect.
        dataset = replace(dataset, groups=None, times=None)
    is_large = len(dataset) > HOLDOUT_FROM_ROWS
    wanted = max(8, len(dataset) // _MAX_HOLDOUT_ROWS) if is_large else n_wanted
    n_folds = min(wanted, dataset.most_folds())
    try:
        return dataset.folds(n_folds, seed, only_one=is_large)
    except WoodlotError:
        # No fold respects both groups and time. These only choose settings, so time alone will do.
        return replace(dataset, groups=None).folds(n_folds, seed, only_one=is_large)
