"""The parts of the page about the score: how good it is, whether it holds, and what to do."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from woodlot.data.tabulation import sample_rows
from woodlot.display import format_like, format_value, percent
from woodlot.evaluation.curves import RocCurve
from woodlot.evaluation.metrics import Metric, Scored
from woodlot.report import summary
from woodlot.report.advice import TIPS
from woodlot.report.findings import CHECKS, findings
from woodlot.report.markup import chart, parts
from woodlot.report.run import Run
from woodlot.report.score_plots import plot_calibration, plot_predicted, plot_residuals, plot_roc
from woodlot.report.wording import joined, listed, named, phrase

_CURVE_ROWS = 20_000
_MAX_CLASSES = 12


def opening(run: Run) -> Iterator[Markup]:
    """The verdict, what drives the model, the warnings and the headline scores."""
    task, *lines = summary.opening(run)
    driving = [name for name, share in list(run.importance.items())[:3] if share >= 0.05]
    if driving and (run.outer is None or run.beats_baseline):
        lines.append(phrase("The model relies most on {}.", listed(driving)))
    warnings = [each for each in findings(run, CHECKS) if each.tone == "warning"]
    lines.append(joined([phrase("{}.", each.title) for each in warnings if each.place != "lead"]))
    yield parts.summary(filter(None, lines), task)
    for metric in run.headline_metrics:
        [line] = summary.score_rows(
            {metric.name: run.scores[metric.name]}, run.baseline, None, run.positive
        )
        yield parts.score_card(*line, metric.greater_is_better, _gauge(run, metric))


def confusion(run: Run) -> Iterator[Markup]:
    """The confusion matrix, with the rarest of many classes merged."""
    if run.confusion is None:
        return
    classes, counts = run.class_names, np.asarray(run.confusion.counts)
    caption = "Rows by their actual and predicted class, shaded by their share of the actual class."
    if len(classes) > _MAX_CLASSES:
        kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: _MAX_CLASSES - 1])
        merge = np.eye(len(classes))[kept]
        merge = np.vstack([merge, 1 - merge.sum(axis=0)])
        caption += " Mistakes among the rarest classes fall within their shared cell."
        classes = [*(classes[place] for place in kept), f"{len(classes) - len(kept):,} others"]
        counts = merge @ counts @ merge.T
    matrix = parts.confusion(classes, counts.tolist())
    yield parts.card("Confusion matrix", caption, matrix, "third" if len(classes) <= 3 else "")


def curves(run: Run) -> Iterator[Markup]:
    """The ROC curve and the calibration curve."""
    scored = _held_out(run)
    if scored is None or scored.proba is None:
        return
    truth, proba, positive = scored.truth, scored.proba, run.positive
    if run.model.task_ == "binary":
        traced, called = [run.model.positive_], np.full(len(truth), run.model.positive_)
        event: str = phrase("{} = {}", named(run.model.target_.name), named(positive))
        caption: str = phrase("True against false positives for {}, with all folds pooled.", event)
    else:
        traced = np.argsort(-np.bincount(truth), kind="stable")[:_MAX_CLASSES].tolist()
        event, called = "the predicted class", scored.predicted
        caption = "Each thin line is one class against the rest; the thick one is their mean."
    splits = [(truth == code, proba[:, code], scored.weights) for code in traced]
    if any(0 < marked.sum() < len(marked) for marked, _, _ in splits):
        yield chart("ROC curve", caption, lambda: plot_roc(RocCurve.of(positive, splits)))
    stated = proba[np.arange(len(truth)), called]
    caption = phrase("The predicted probability of {}, against how often it came true.", event)
    yield chart("Calibration", caption, lambda: plot_calibration(truth == called, stated))


def errors(run: Run) -> Iterator[Markup]:
    """A regression's predictions and residuals."""
    if (scored := _held_out(run)) and scored.proba is None:
        pairs = scored.truth, scored.predicted
        caption = "Each dot is a held-out row. Perfect predictions lie on the dashed line."
        yield chart("Predicted against actual", caption, lambda: plot_predicted(*pairs), "half")
        caption = "Each row's error. The squares are means, and stay near 0 if there is no bias."
        yield chart("Residuals", caption, lambda: plot_residuals(*pairs), "half")


def all_scores(run: Run) -> Iterator[Markup]:
    """Every metric, beside the baseline."""
    if rows := summary.score_rows(run.scores, run.baseline, None, run.positive):
        baseline = (
            f"is the {run.backtest.naive}" if run.backtest else "makes one prediction for every row"
        )
        caption = f"On the held-out rows. The baseline {baseline}."
        table = parts.table(["Metric", "Model", "95% interval", "Baseline"], rows)
        yield parts.card("All scores", caption, table, "half")


def leaderboard(run: Run) -> Iterator[Markup]:
    """Each learner's score and weight in the blend."""
    board = run.model.leaderboard_.rows()
    size = abs(board[0][1])
    rows = [
        (name, format_like(score, size), "" if name == "blend" else parts.meter(weight))
        for name, score, weight in board
    ]
    caption = (
        "The models that were tried, on rows held out within the training table. These scores "
        "chose the weights, so they run a little optimistic."
    )
    table = parts.table(["Model", run.metric_label, "Weight"], rows, "metered")
    yield parts.card("Leaderboard", caption, table, "half")


def checks(run: Run) -> Iterator[Markup]:
    """The evidence for and against the score."""
    yield parts.findings(findings(run, CHECKS), "evidence", "ul")


def next_steps(run: Run) -> Iterator[Markup]:
    """The advice, the most pressing first."""
    yield parts.findings(findings(run, [*CHECKS, *TIPS]), "advice", "ol")


def slices(run: Run) -> Iterator[Markup]:
    """The groups of rows with the highest error."""
    if run.slices is None:
        return
    (worst, overall), title = run.slices, "Where the model does worst"
    if not worst:
        yield parts.card(title, "No value or range of any column has clearly more error.", "")
        return
    error, write = ("Error rate", percent) if run.confusion else ("MAE", format_value)
    rows = [
        (
            phrase("{} is {}", named(each.column), each.group),
            f"{each.n_rows:,}",
            parts.meter(each.error / worst[0].error, write(each.error), warm=True),
        )
        for each in worst
    ]
    everything = ("All rows", "", parts.meter(overall / worst[0].error, write(overall)))
    table = parts.table(["Rows where", "Rows", error], [*rows, everything], "metered")
    caption = "Slices of the held-out rows whose error is higher than chance would explain."
    yield parts.card(title, caption, table)


def shifts(run: Run) -> Iterator[Markup]:
    """The columns that differ in the test file."""
    rows = [
        (
            phrase("{} is {}", named(each.column), each.group),
            percent(each.train_share),
            percent(each.test_share),
            parts.meter(each.distance, warm=True),
        )
        for each in run.shifts
    ]
    if rows:
        header = ["Column, and what grew most", "Training", "Test", "Difference"]
        caption = "The difference is the share of rows that must change for the files to match."
        table = parts.table(header, rows, "metered")
        yield parts.card("Columns that differ in the test file", caption, table)


def _held_out(run: Run) -> Scored | None:
    outer = run.outer
    return outer.scored.take(sample_rows(len(outer.rows), _CURVE_ROWS)) if outer else None


def _gauge(run: Run, metric: Metric) -> dict[str, float]:
    """Place a score, its interval and its baseline on a track from 0 to 1."""
    score = run.scores[metric.name]
    marks = {"low": score.low, "mean": score.mean, "high": score.high}
    if constant := run.baseline.get(metric.name):
        marks["baseline"] = constant.mean
    finite = [value for value in marks.values() if np.isfinite(value)]
    start = min(0.0, *finite)
    end = metric.bounds[1] if np.isfinite(metric.bounds[1]) else 1.1 * max(finite)
    return {name: float(np.interp(value, (start, end), (0, 1))) for name, value in marks.items()}
