"""The outer score: the whole fit, audit and mining included, is redone in every fold."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import clone

from woodlot.audit.checks import has_twin
from woodlot.auto import learning
from woodlot.auto.base import AutoModel
from woodlot.budget import Budget
from woodlot.data import sampling
from woodlot.data.dataset import Dataset
from woodlot.data.folds import Fold
from woodlot.errors import NoUsableColumn, no_notices, notify
from woodlot.evaluation.intervals import Replicates, Score
from woodlot.evaluation.metrics import METRICS, Scored, constant_scored
from woodlot.evaluation.outer_score import BothWays, Figures, OuterScore
from woodlot.parallel import active_client, map_jobs, one_blas_thread, thread_count
from woodlot.workflow.splits import Plan, Split

Progress = Callable[[str, int, int], None]
"""Takes the name of a stage, and how many of how many steps of it are done."""

# The share by which duplicates must move the score, for the score without them to be shown.
_MIN_DUPLICATES_EFFECT = 0.01
# For each kind of dependence, when the score on unrelated rows applies, and when the other does.
_APPLIES = {
    "key": ("for a new {}", "for a known {}"),
    "subject": ("for new subjects", "for known subjects"),
    "copies": ("for rows that copy no training row", "for rows that repeat as often as these"),
    "time": ("for later times", "for times within the training period"),
    "date": ("for a later {}", "for a {} within the training period"),
}


@dataclass(frozen=True)
class _Variant:
    """An unfitted model to cross-validate, without the columns `dropped`."""

    model: AutoModel
    folds: list[Fold]
    dropped: list[str]

    def changed(self, dropped: list[str], **settings: Any) -> "_Variant":
        model = clone(self.model).set_params(**settings)
        return _Variant(model, self.folds, self.dropped + dropped)


@dataclass(frozen=True)
class _Predictions:
    """For held-out rows: the model's, the baseline's, and whether each copies a training row."""

    outputs: NDArray[np.float64]
    predicted: NDArray[Any]
    constants: NDArray[np.float64]
    is_duplicate: NDArray[np.bool_]

    @classmethod
    def join(cls, parts: list["_Predictions"]) -> "_Predictions":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def score_in_folds(
    model: AutoModel,
    dataset: Dataset,
    plan: Plan,
    budget: Budget,
    progress: Progress,
    *,
    compare: bool = True,
) -> OuterScore:
    """Refit copies of `model` on each fold; with `compare`, also without mining or suspects."""
    if plan.dependence:
        # The rows outside a long table's sample may be relatives of the held-out ones.
        dataset = replace(dataset, rest=None)
    # A fold's fewer rows may not prove a leak that the final model was denied.
    leaks = [each.column for each in model.audit_.excluded if each.is_leak]
    leaks = [name for name in leaks if name not in model.schema_]
    main = _Variant(_with_same_positive(model), plan.headline.folds, leaks)
    variants = {"main": main}
    if plan.other:
        variants["other way"] = replace(main, folds=plan.other.folds)
    if compare and not _is_in_parts(dataset):
        if model.miner_.features_:
            variants["raw"] = main.changed([], mine=False, recipe=None)
        if suspects := model.audit_.suspects:
            # A recipe or `keep` may name a suspect, which this variant's table lacks.
            keep = [name for name in model.keep if name not in suspects]
            variants["no suspects"] = main.changed(suspects, recipe=None, keep=keep)
    predictions = _run_variants(variants, dataset, budget, progress)
    ablations = predictions.get("raw"), predictions.get("no suspects")
    outer = _summarise(model, plan.headline, predictions["main"], *ablations)
    other = predictions.get("other way")
    scores = _summarise(model, plan.other, other).scores if plan.other and other else {}
    return replace(outer, dependence=_both_ways(plan, outer.scores, scores))


def score_holdout(model: AutoModel, split: Split) -> OuterScore:
    """Score a `model` that was fitted on the training rows of the split's one fold."""
    [(train, test)], dataset = split.folds, split.dataset
    with one_blas_thread():
        own = _predict_held_out(model, dataset.take(train), dataset.take(test).inputs)
    return _summarise(model, split, own)


def _both_ways(plan: Plan, headline: dict[str, Score], other: dict[str, Score]) -> BothWays | None:
    if (found := plan.dependence) is None or plan.other is None:
        return None
    is_key = found.kind in ("subject", "category") and len(found.columns) == 1
    labels = _APPLIES["key" if is_key else found.kind]
    ways = [(plan.headline.method, headline), (plan.other.method, other)]
    unrelated, like_these = (
        Figures(label.format(found.columns[0]), *way)
        for label, way in zip(labels, ways if plan.is_cautious else ways[::-1], strict=True)
    )
    leading: Any = "unrelated" if plan.is_cautious else "like_these"
    return BothWays(found.kind, found.columns, leading, unrelated, like_these)


def _with_same_positive(model: AutoModel) -> AutoModel:
    """Of two classes that are about as common, a fold's rows could make the other one the rarer."""
    if model.task_ != "binary":
        return clone(model)
    return clone(model).set_params(positive=model.classes_[model.positive_])


def _is_in_parts(dataset: Dataset) -> bool:
    return dataset.n_rows > len(dataset) or len(dataset) > sampling.PART_ROWS


def _summarise(
    model: AutoModel,
    split: Split,
    predictions: _Predictions,
    raw: _Predictions | None = None,
    no_suspects: _Predictions | None = None,
) -> OuterScore:
    """Score the held-out predictions, and those made without mining and without the suspects."""
    rows = np.concatenate([test for _, test in split.folds])
    tested, sizes = split.dataset.take(rows), [len(test) for _, test in split.folds]
    replicates = Replicates.of(sizes, tested.groups, drifts=tested.times is not None)

    def scored(own: _Predictions) -> Scored:
        base = model.scored(own.outputs, tested.target.values, tested.weights)
        return replace(base, predicted=own.predicted)

    main, metric = scored(predictions), METRICS[model.metric_]
    scores = replicates.scores(main, model.task_)
    baseline = replicates.scores(constant_scored(main, predictions.constants), model.task_)
    outer = OuterScore(split.method, len(sizes), rows, main, scores, baseline)
    if raw is not None:
        plain = scored(raw)
        gain = replicates.gain(main, plain, metric)
        outer = replace(outer, without_mining=replicates.score(plain, metric), mining_gain=gain)
    if no_suspects is not None:
        outer = replace(outer, without_suspects=replicates.score(scored(no_suspects), metric))
    is_new = ~predictions.is_duplicate
    if is_new.any() and not is_new.all():
        new, every = replicates.score(main, metric, is_new), scores.get(metric.name)
        if new and every and abs(new.mean - every.mean) > _MIN_DUPLICATES_EFFECT * abs(every.mean):
            outer = replace(outer, without_twins=new, n_twins=int((~is_new).sum()))
    return outer


def _run_variants(
    variants: dict[str, _Variant],
    dataset: Dataset,
    budget: Budget,
    progress: Progress,
) -> dict[str, _Predictions]:
    """Small fits run side by side. Large or time-limited ones run in turn, on all threads."""
    first = variants["main"].model
    is_large = len(dataset) > learning.HOLDOUT_FROM_ROWS and active_client() is None
    in_turn = first.time_limit is not None or is_large
    n_fits, n_done = sum(len(variant.folds) for variant in variants.values()), 0
    n_workers = 1 if in_turn else min(thread_count(first.n_jobs), n_fits)
    n_threads = thread_count(first.n_jobs) // n_workers

    def count_one() -> None:
        nonlocal n_done
        n_done += 1
        progress("Scoring on held-out rows", n_done, n_fits)

    def fit_all(jobs: list[tuple[_Variant, Fold]]) -> list[_Predictions]:
        if not _is_in_parts(dataset):
            return map_jobs(partial(_fit_fold, dataset, n_threads), jobs, n_workers, count_one)
        # No worker could hold the table, so each fit runs here and sends its trees out.
        done = []
        for job in jobs:
            done.append(_fit_fold(dataset, thread_count(first.n_jobs), job))
            count_one()
        return done

    predictions: dict[str, _Predictions] = {}
    seconds_a_fit = 0.0
    for names in [[name] for name in variants] if in_turn else [list(variants)]:
        started = time.monotonic()
        jobs = [(variants[name], fold) for name in names for fold in variants[name].folds]
        if predictions and seconds_a_fit * len(jobs) > budget.left:
            notify("The time limit left no room for the further scores, such as without mining.")
            break
        done = iter(fit_all(jobs))
        for name in names:
            predictions[name] = _Predictions.join([next(done) for _ in variants[name].folds])
        seconds_a_fit = max(seconds_a_fit, (time.monotonic() - started) / len(jobs))
    return predictions


def _fit_fold(dataset: Dataset, n_jobs: int, job: tuple[_Variant, Fold]) -> _Predictions:
    variant, (train_rows, test_rows) = job
    train, test = dataset.take(train_rows).without(variant.dropped), dataset.take(test_rows).inputs
    if not np.ptp(train.target.values) or not train.table.width:
        return _constant_predictions(train, len(test_rows))
    model = clone(variant.model).set_params(n_jobs=n_jobs)
    with no_notices(), one_blas_thread():
        try:
            model.fit_dataset(train, ranks=False)
        except NoUsableColumn:
            return _constant_predictions(train, test.height)
        return _predict_held_out(model, train, test)


def _constant_predictions(train: Dataset, n_rows: int) -> _Predictions:
    constants = np.tile(train.constant(), (n_rows, 1))
    constant = constants[:, 0] if train.target.classes is None else constants.argmax(axis=1)
    return _Predictions(constants, constant, constants, np.zeros(n_rows, dtype=np.bool_))


def _predict_held_out(model: AutoModel, train: Dataset, test: pl.DataFrame) -> _Predictions:
    constant = _constant_predictions(train, test.height)
    with no_notices():
        outputs = model.program_.with_related(train.tables).run(test, model.n_jobs)
    predicted = model.scored(outputs, constant.predicted, None).predicted
    excluded = [each.column for each in model.audit_.excluded]
    is_duplicate = has_twin(train.without(excluded).inputs, test)
    return _Predictions(outputs, predicted, constant.constants, is_duplicate)
