"""The outer score: the whole fit, audit and mining included, is redone in every fold."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import clone

from woodlot.audit.checks import has_twin
from woodlot.auto.estimators import AutoModel
from woodlot.auto.learning import HOLDOUT_FROM_ROWS
from woodlot.budget import Budget
from woodlot.data import sampling
from woodlot.data.dataset import Dataset
from woodlot.data.folds import Fold
from woodlot.errors import NoUsableColumn, WoodlotError, counted, no_notices, notify
from woodlot.evaluation.metrics import METRICS, Scored
from woodlot.evaluation.outer_score import OuterScore
from woodlot.features.base import without
from woodlot.parallel import active_client, map_jobs, one_blas_thread, thread_count
from woodlot.workflow.scoring import Replicates, constant_scored

_N_FOLDS = 5
_MAX_HOLDOUT_ROWS = 100_000
_NOTICEABLE = 0.01


def outer_folds(dataset: Dataset, n_folds: int | None, seed: int) -> list[Fold]:
    """Return the folds asked for or, by default, five on a small table and one on a large one."""
    if n_folds == 0:
        return []
    if n_folds is not None and n_folds < 0:
        raise WoodlotError(f"The number of folds cannot be {n_folds}. Give 0 to skip the score.")
    only_one = n_folds == 1 or (n_folds is None and len(dataset) > HOLDOUT_FROM_ROWS)
    if only_one or n_folds is None:
        wanted = max(_N_FOLDS, len(dataset) // _MAX_HOLDOUT_ROWS)
        n_folds = max(min(wanted, dataset.most_folds()), 2)
    return dataset.folds(n_folds, seed, only_one=only_one)


def score_outside(
    model: AutoModel,
    dataset: Dataset,
    folds: list[Fold],
    budget: Budget,
    advance: Callable[[str, int, int], None],
    *,
    compare: bool = True,
) -> OuterScore:
    """Refit copies of `model` on each fold; with `compare`, also without mining or suspects."""
    # A fold's fewer rows may not prove a leak that the final model was denied.
    leaks = [each.column for each in model.audit_.excluded if each.is_leak]
    leaks = [name for name in leaks if name not in model.schema_]
    variants = {"as it is": _Variant(clone(model), leaks)}
    if compare and not _is_in_parts(dataset):
        if model.miner_.features_:
            variants["raw"] = _Variant(clone(model).set_params(mine=False, recipe=None), leaks)
        if model.audit_.suspects:
            variants["no suspects"] = _Variant(
                _without_recipe(model), leaks + model.audit_.suspects
            )
    outcomes = _run_variants(variants, dataset, folds, budget, advance)
    return _summarise(model, dataset, folds, outcomes)


def score_holdout(model: AutoModel, dataset: Dataset, fold: Fold) -> OuterScore:
    """Score a `model` that was fitted on the fold's training rows alone."""
    with one_blas_thread():
        outcome = _judge(model, dataset.take(fold[0]), dataset.table[fold[1]])
    return _summarise(model, dataset, [fold], {"as it is": outcome})


def _is_in_parts(dataset: Dataset) -> bool:
    return dataset.n_rows > len(dataset) or len(dataset) > sampling.PART_ROWS


def _summarise(
    model: AutoModel, dataset: Dataset, folds: list[Fold], outcomes: "dict[str, _Outcome]"
) -> OuterScore:
    rows = np.concatenate([test for _, test in folds])
    tested = dataset.take(rows)
    sizes = [len(test) for _, test in folds]
    replicates = Replicates.of(sizes, tested.groups, drifts=tested.times is not None)

    def scored(variant: str) -> Scored:
        outcome = outcomes[variant]
        base = model.scored(outcome.outputs, tested.target.values, tested.weights)
        return replace(base, predicted=outcome.predicted)

    main, metric = scored("as it is"), METRICS[model.metric_]
    scores = replicates.scores(main, model.task_)
    baseline = constant_scored(main, outcomes["as it is"].constants)
    outer = OuterScore(
        _describe(dataset, folds),
        len(folds),
        rows,
        main,
        scores,
        replicates.scores(baseline, model.task_),
    )
    if "raw" in outcomes:
        outer = replace(
            outer,
            without_mining=replicates.score(scored("raw"), metric),
            mining_gain=replicates.gain(main, scored("raw"), metric),
        )
    if "no suspects" in outcomes:
        outer = replace(outer, without_suspects=replicates.score(scored("no suspects"), metric))
    is_new = ~outcomes["as it is"].has_twin
    if is_new.any() and not is_new.all():
        new, every = replicates.score(main, metric, is_new), scores.get(metric.name)
        if new and every and abs(new.mean - every.mean) > _NOTICEABLE * abs(every.mean):
            outer = replace(outer, without_twins=new, n_twins=int((~is_new).sum()))
    return outer


@dataclass(frozen=True)
class _Variant:
    model: AutoModel
    dropped: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Outcome:
    outputs: NDArray[np.float64]
    predicted: NDArray[Any]
    constants: NDArray[np.float64]
    has_twin: NDArray[np.bool_]

    @classmethod
    def join(cls, parts: list["_Outcome"]) -> "_Outcome":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _without_recipe(model: AutoModel) -> AutoModel:
    """A recipe or `keep` may name a suspect, which this variant's table lacks."""
    keep = [name for name in model.keep if name not in model.audit_.suspects]
    return clone(model).set_params(recipe=None, keep=keep)


def _run_variants(
    variants: dict[str, _Variant],
    dataset: Dataset,
    folds: list[Fold],
    budget: Budget,
    advance: Callable[[str, int, int], None],
) -> dict[str, _Outcome]:
    """Small fits run side by side. Large or time-limited ones run in turn, on all threads."""
    first = variants["as it is"].model
    is_large = len(dataset) > HOLDOUT_FROM_ROWS and active_client() is None
    in_turn = first.time_limit is not None or is_large
    n_fits, n_done = len(variants) * len(folds), 0
    n_workers = 1 if in_turn else min(thread_count(first.n_jobs), n_fits)
    n_threads = thread_count(first.n_jobs) // n_workers

    def count_one() -> None:
        nonlocal n_done
        n_done += 1
        advance("Scoring on held-out rows", n_done, n_fits)

    def fit_all(jobs: list[tuple[_Variant, Fold]]) -> list[_Outcome]:
        if not _is_in_parts(dataset):
            return map_jobs(partial(_fit_fold, dataset, n_threads), jobs, n_workers, count_one)
        # No worker could hold the table, so each fit runs here and sends its trees out.
        done = []
        for job in jobs:
            done.append(_fit_fold(dataset, thread_count(first.n_jobs), job))
            count_one()
        return done

    outcomes: dict[str, _Outcome] = {}
    longest = 0.0
    for names in [[name] for name in variants] if in_turn else [list(variants)]:
        started = time.monotonic()
        if outcomes and longest > budget.left:
            notify("The time limit left no room to score the model without mining or suspects.")
            break
        jobs = [(variants[name], fold) for name in names for fold in folds]
        done = fit_all(jobs)
        for position, name in enumerate(names):
            outcomes[name] = _Outcome.join(done[position * len(folds) :][: len(folds)])
        longest = max(longest, time.monotonic() - started)
    return outcomes


def _fit_fold(dataset: Dataset, n_jobs: int, job: tuple[_Variant, Fold]) -> _Outcome:
    variant, (train_rows, test_rows) = job
    train, test = dataset.take(train_rows).without(variant.dropped), dataset.table[test_rows]
    if not np.ptp(train.target.values) or not train.table.width:
        return _unlearned(train, len(test_rows))
    model = clone(variant.model).set_params(n_jobs=n_jobs)
    with no_notices(), one_blas_thread():
        try:
            model.fit_dataset(train)
        except NoUsableColumn:
            return _unlearned(train, test.height)
        return _judge(model, train, test)


def _unlearned(train: Dataset, n_rows: int) -> _Outcome:
    constants = np.tile(train.constant(), (n_rows, 1))
    constant = constants[:, 0] if train.target.classes is None else constants.argmax(axis=1)
    return _Outcome(constants, constant, constants, np.zeros(n_rows, dtype=np.bool_))


def _judge(model: AutoModel, train: Dataset, test: pl.DataFrame) -> _Outcome:
    unlearned = _unlearned(train, test.height)
    with no_notices():
        outputs = model.outputs(test)
    predicted = model.scored(outputs, unlearned.predicted, None).predicted
    excluded = [each.column for each in model.audit_.excluded]
    twins = has_twin(without(train.table, excluded), test)
    return _Outcome(outputs, predicted, unlearned.constants, twins)


def _describe(dataset: Dataset, folds: list[Fold]) -> str:
    held_out = f"a holdout of {counted(len(folds[0][1]), 'row')}"
    parts = [f"{len(folds)}-fold cross-validation" if len(folds) > 1 else held_out]
    if dataset.groups is not None:
        parts.append(f"by {dataset.groups.name}")
    if dataset.times is not None:
        parts.append(f"forward in {dataset.times.name}")
    return ", ".join(parts)
