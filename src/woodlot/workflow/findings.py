"""Everything that the report shows about a run, worked out without fitting the model again."""

import platform
from importlib.metadata import version
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from markupsafe import Markup

from woodlot.audit.profile import ColumnProfile, profile
from woodlot.data.tabulation import sample_rows
from woodlot.errors import counted, no_notices
from woodlot.evaluation.curves import RocCurve
from woodlot.evaluation.metrics import METRICS
from woodlot.features.base import without
from woodlot.report.content import (
    AmountResults,
    ClassResults,
    Contender,
    Page,
    ScoreLine,
    Shift,
    Slices,
)
from woodlot.report.page import render_page
from woodlot.report.wording import named
from woodlot.workflow import drivers, remarks
from woodlot.workflow.advice import advice
from woodlot.workflow.slices import MAX_ROWS, shifted_columns, worst_slices

if TYPE_CHECKING:
    from woodlot.workflow.result import RunResult

_LIBRARIES = ("woodlot", "polars", "numpy", "numba", "scikit-learn", "lightgbm")
_CURVE_ROWS = 20_000
_MAX_CURVES = 12
_MAX_NOTICES = 200


def render_report(result: "RunResult") -> str:
    """Return the run's report as one HTML page."""
    with no_notices():
        return render_page(gather(result))


def gather(result: "RunResult") -> Page:
    """Work out the page's contents."""
    model = result.model
    columns, profiles = drivers.column_bars(model), _profiles(result)
    slices, shifts = _slices(result), _shifts(result)
    headline = remarks.headline_metrics(result)
    metrics = dict.fromkeys([*headline, *(METRICS[name] for name in result.scores)])
    return Page(
        target=model.target_.name,
        facts=_facts(result),
        summary=remarks.summary(result, columns, shifts),
        scores=[_score_line(result, metric.name) for metric in metrics],
        n_headline_scores=len(headline),
        results=_results(result),
        leaderboard=_leaderboard(result),
        leaderboard_metric=METRICS[model.metric_],
        checks=remarks.checks(result, shifts),
        slices=slices,
        shifts=shifts,
        feature_bars=drivers.feature_bars(model),
        column_bars=columns,
        importance_method=_importance_method(result),
        discoveries=drivers.discoveries(model),
        mining_note=remarks.mining_note(result),
        effects=drivers.effects(model, result.features),
        sketch=drivers.sketch(model, result.features),
        advice=advice(result, profiles, columns, slices, shifts),
        columns=profiles,
        roles=_roles(result),
        notices=result.notices[:_MAX_NOTICES],
        command=result.command,
        settings={"seed": str(result.seed), "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
    )


def _facts(result: "RunResult") -> list[str]:
    train, model = result.train, result.model
    target, members = train.examples.target, model.blend_.members
    return [
        PurePath(train.name).name,
        counted(train.n_rows, "row"),
        counted(train.cells.width, "column"),
        f"{target.n_classes:,} classes" if target.n_classes else "regression",
        f"blend of {len(members)} models" if len(members) > 1 else members[0].name,
    ]


def _score_line(result: "RunResult", name: str) -> ScoreLine:
    baseline = result.baseline.get(name)
    return ScoreLine(METRICS[name], result.scores[name], baseline.mean if baseline else None)


def _results(result: "RunResult") -> ClassResults | AmountResults | None:
    if result.outer is None:
        return None
    scored = result.outer.scored.take(sample_rows(len(result.outer.rows), _CURVE_ROWS))
    confusion, truth, proba = result.confusion, scored.truth, scored.proba
    if confusion is None or proba is None:
        return AmountResults(truth, scored.predicted)
    if result.model.task_ == "binary":
        traced = [result.model.positive_]
        event = Markup("{} = {}").format(
            named(result.model.target_.name), named(confusion.positive)
        )
        roc_caption = Markup("Cases of {} found against false alarms, with all folds pooled.")
        stated = Markup("The stated probability of {}").format(event)
        roc_caption, called = roc_caption.format(event), np.full(len(truth), traced[0])
    else:
        traced = np.argsort(-np.bincount(truth), kind="stable")[:_MAX_CURVES].tolist()
        roc_caption = Markup(
            "Each thin line is one class against the rest; the thick one is their mean."
        )
        stated, called = Markup("The probability of the predicted class"), scored.predicted
    splits = [(truth == code, proba[:, code], scored.weights) for code in traced]
    has_curve = any(0 < marked.sum() < len(marked) for marked, _, _ in splits)
    return ClassResults(
        confusion,
        RocCurve.of(confusion.positive, splits) if has_curve else None,
        roc_caption,
        truth == called,
        proba[np.arange(len(truth)), called],
        stated + ", against how often it came true.",
    )


def _leaderboard(result: "RunResult") -> list[Contender]:
    return [
        Contender(name, score, None if name == "blend" else weight)
        for name, score, weight in result.model.leaderboard_.iter_rows()
    ]


def _importance_method(result: "RunResult") -> str:
    if result.model.model == "tree":
        return "Each feature's share of the tree's drop in impurity."
    return "Shares of the rise in the forest's out-of-bag error when a feature is shuffled."


def _slices(result: "RunResult") -> Slices | None:
    if result.outer is None:
        return None
    chosen = sample_rows(len(result.outer.rows), MAX_ROWS)
    scored, rows = result.outer.scored.take(chosen), result.outer.rows[chosen]
    is_share = scored.proba is not None
    errors = (
        scored.truth != scored.predicted if is_share else np.abs(scored.truth - scored.predicted)
    )
    table = _usable(result)[rows]
    if len(result.mined) == len(result.train.examples):
        # A slice by the other rows' outcomes is nothing that a reader could act on.
        skipped = [*table.columns, *result.model.recipe_.cross_fitted_]
        table = table.hstack([each[rows] for each in without(result.features, skipped)])
    worst = worst_slices(table, errors.astype(np.float64), len(result.outer.rows) / len(rows))
    return Slices(worst, float(errors.mean()), is_share)


def _shifts(result: "RunResult") -> list[Shift]:
    return [] if result.test is None else shifted_columns(_usable(result), result.test)


def _usable(result: "RunResult") -> pl.DataFrame:
    return without(
        result.train.examples.table, [each.column for each in result.model.audit_.excluded]
    )


def _profiles(result: "RunResult") -> list[ColumnProfile]:
    """Profile the target and then the columns, by their association with it."""
    examples = result.mined
    labels = examples.labels
    target = labels if examples.target.classes is None else labels.cast(pl.String)
    columns = profile(None, examples.table, examples.target)
    return [
        *profile(None, target.to_frame()),
        *sorted(columns, key=lambda each: -(each.association or 0)),
    ]


def _roles(result: "RunResult") -> dict[str, str]:
    model = result.model
    used = {source for feature in model.features_ for source in feature.sources}
    return (
        {
            each.column: "parts only" if each.column in used else "left out"
            for each in result.excluded
        }
        | dict.fromkeys(model.audit_.suspects, "suspect")
        | {model.target_.name: "target"}
    )
